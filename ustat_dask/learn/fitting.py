"""`minimize`: from a risk and its samples to fitted parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils.aliases import Dims, Keys, Path, Seed
from .._utils.messages import counted, listed, positive_integer, positive_number, warn
from .._utils.options import seed_of
from .._utils.views import Lines, as_html, as_text
from ..engine.blas import one_blas_thread
from ..engine.progress import bar
from ..inference import saving
from ..inference.result import Result
from ..samples.sample import PerSample, Sample, SampleLike
from ..statistics.arguments import Options
from . import erm, sgd
from .candidates import SideBySide
from .checkpoints import Checkpoint
from .comparison import Comparison, Contrasted, Joint, OnDrawnTuples, by_a_plan
from .confinement import Confined
from .objectives import (
    MAX_TUPLES,
    Constraints,
    Objective,
    Penalty,
    Projection,
    Training,
    samples_of,
)
from .risks.contract import Differentiable, as_parameters


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """What `minimize` found.

    Attributes
    ----------
    x : ndarray
        The parameters, in the shape of `x0`.
    risk : Result
        The risk at `x`, without the penalty, on fresh tuples of the training rows. It is no test
        error. Its errors are NaN if nearly all of those tuples have one loss, such as 0.
    history : Series
        The penalised risk by step: on the fixed tuples, or for SGD the mean over recent batches.
    converged : bool or None
        False if ERM ran out of steps. None for SGD, which takes all of its steps.
    method : str
        "erm" or "sgd".
    seed : int
        Pass it as `rng` to replay the fit.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
    >>> fit = ud.learn.minimize(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0)
    >>> print(f"from {fit.history.iloc[0]:.1f} to {fit.risk:.1f}", fit.converged)
    from 0.7 to 0.1 True
    """

    x: np.ndarray
    risk: Result
    history: pd.Series
    converged: bool | None
    method: str
    seed: int

    def save(self, path: saving.PathLike) -> None:
        """Write the fit to one file, atomically.

        Parameters
        ----------
        path : str or path
            A NumPy .npz file, in a folder that exists. An older file is replaced.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
        >>> fit = ud.learn.minimize(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0)
        >>> fit.save("fit.npz")
        """
        history = self.history.index.to_numpy(), self.history.to_numpy()
        saving.write(path, "Fit", {**vars(self), "history": history})

    @classmethod
    def load(cls, path: saving.PathLike) -> Self:
        """Read a fit. Loading runs no code from the file.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote.

        Returns
        -------
        Fit
            As it was saved.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
        >>> fit = ud.learn.minimize(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0)
        >>> fit.save("fit.npz")
        >>> ud.learn.Fit.load("fit.npz").risk == fit.risk
        True
        """
        held = saving.read(path, "Fit", [field.name for field in fields(cls)])
        return cls(**{**held, "history": _history(*held["history"])})

    def _lines(self) -> Lines:
        steps = counted(int(self.history.index[-1]), "step")
        if self.converged is False:
            steps += ", not converged"
        risk = f"{self.risk.estimate:.6g}, standard error {self.risk.standard_error:.3g}"
        return [
            ("risk", f"{risk}, from {self.risk._units}" if self.risk._units else risk),
            ("x", np.array2string(self.x, precision=4, threshold=8).replace("\n", "")),
            ("method", f"{self.method}, {steps}"),
            ("seed", str(self.seed)),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html(f"Fit of {self.risk.kernel}", self._lines())


def _history(steps: object, values: object) -> pd.Series:
    return pd.Series(values, pd.Index(steps, name="step"), name="objective")


def minimize(
    risk: Differentiable,
    *samples: SampleLike,
    x0: ArrayLike,
    method: str = "erm",
    penalty: Penalty | None = None,
    project: Projection | None = None,
    steps: int | None = None,
    n_tuples: int | None = None,
    tolerance: float | None = None,
    batch_size: int | None = None,
    step_size: float | Callable[[int], float] | None = None,
    schedule: str | None = None,
    average: bool | None = None,
    design: str = "replacement",
    rng: Seed = None,
    checkpoint: Path | None = None,
    callback: Callable[[np.ndarray, int], object] | None = None,
    within: Keys | None = None,
    between: PerSample = None,
    cluster: PerSample | Literal[False] = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> Fit:
    """Minimise the mean of a loss over tuples of distinct rows.

    Standardise the features first: unlike the estimators, it takes them as they are.

    Parameters
    ----------
    risk : risk
        A `Risk`, or an object from `ustat_dask.learn.risks`.
    *samples : array, table, path, or tuple of these
        As for `ustat`.
    x0 : array
        The parameters to start from, of any shape.
    method : {"erm", "sgd"}, default "erm"
        "erm", empirical risk minimisation, fixes the tuples and runs L-BFGS, or projected gradients
        with `project`. "sgd", stochastic gradient descent, draws fresh tuples for every step.
    penalty : float or callable, optional
        A number a, for `a |x|^2 / 2`, or a function of x that returns a value and its gradient.
    project : callable, optional
        A function of x that returns the nearest allowed parameters.
    steps : int, optional
        The most for ERM, by default 200. The number for SGD, by default 2,000.
    n_tuples : int, optional
        For ERM. By default one a row, but at least 32,768 and about 64 MiB at most.
    tolerance : float, optional
        ERM stops at a step whose relative gain is less. The default is 1e-8.
    batch_size : int, optional
        The tuples of one step of SGD. The default is 64.
    step_size : float or callable, optional
        For SGD: a number for `schedule`, or a function of the step's number t that gives its size.
        By default the size adapts itself.
    schedule : {"sqrt", "inverse", "constant"}, optional
        A number as `step_size` is divided by the root of t (the default), by t, or not at all.
    average : bool, optional
        By default SGD returns its mean over the second half of the steps. False gives its last x.
    design : {"replacement", "subsample"}, default "replacement"
        "subsample" takes every tuple of a few rows, for comparison: it does worse.
    rng : int or numpy.random.Generator, optional
        The seed. `Fit.seed` replays a fit.
    checkpoint : str or path, optional
        A file in which the fit keeps its state, and from which it resumes.
    callback : callable, optional
        Called with the parameters and the step, after each step of ERM or pass of SGD.
    within : array, or several, optional
        A key for each row, such as a query or a user: only the tuples whose rows share it count,
        all alike, and no other is drawn. The parts from `split` take the key of the whole table.
    between : array, or one per sample, optional
        A key for each row: only the tuples whose rows all differ in it count, or are drawn.
    cluster : array, or one array or None per sample, optional
        An id for each row, as for `ustat`. It changes only the error of `Fit.risk`.
    nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    Fit
        The parameters, their risk, and the history of the fit.

    See Also
    --------
    objective : The same risk, for an optimiser of your own.

    Examples
    --------
    Only the first feature tells these classes apart:

    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
    >>> fit = ud.learn.minimize(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0)
    >>> print(abs(fit.x).round())
    [1. 0.]
    """
    own: dict[str, dict[str, object]] = {
        "erm": {"n_tuples": n_tuples, "tolerance": tolerance},
        "sgd": {
            "batch_size": batch_size,
            "step_size": step_size,
            "schedule": schedule,
            "average": average,
        },
    }
    if method not in own:
        raise ValueError(f"method must be one of {listed(own)}, not {method!r}")
    other = "sgd" if method == "erm" else "erm"
    if misplaced := [name for name, value in own[other].items() if value is not None]:
        raise ValueError(f"{listed(misplaced)} can apply only to method={other!r}")
    steps = {"erm": 200, "sgd": 2000}[method] if steps is None else steps
    steps = positive_integer("steps", steps, sgd.MAX_STEPS if method == "sgd" else None)
    size = positive_integer("batch_size", 64 if batch_size is None else batch_size, sgd.MAX_BATCH)
    if n_tuples is not None:
        positive_integer("n_tuples", n_tuples, MAX_TUPLES)
    constraints, stored = Constraints(penalty, project), Checkpoint(checkpoint)
    start = constraints.projected(as_parameters(x0, "x0"))
    options = Options(
        within=within,
        between=between,
        average=None if within is None else "tuples",
        cluster=cluster,
        nan_policy=nan_policy,
        dim=dim,
        progress=progress,
    )
    held, seed = samples_of(samples, options), seed_of(stored.seed(rng))
    training = Training(risk, start, held, seed, progress, between is not None)
    report = callback or (lambda x, step: None)
    settings: dict[str, Any] = {"method": method, "design": design}
    if method == "erm":
        settings["n_tuples"] = count = training.tuples(n_tuples)
        gain = 1e-8 if tolerance is None else positive_number("tolerance", tolerance)
        record = stored.resume(training, constraints, settings)
        with Objective(training, design, count, constraints) as function:
            replay = erm.Replay(function, stored, record)
            path = solve(training, replay, start, constraints, steps, gain, report)
    else:
        rate = sgd.rate_of(step_size, schedule)
        descent = sgd.Descent(training.risk, constraints, rate, steps, average is not False)
        settings |= descent.settings | {"batch_size": size}
        state = stored.resume(training, constraints, settings)
        path = sgd.descend(training, descent, design, size, stored, state, report)
    found = _on_fresh_tuples(training, path.x, held, options)
    return Fit(
        x=path.x,
        risk=_final_risk(found, training.risk, constraints, path.x, method),
        history=_history(path.steps, path.values),
        converged=bool(path.converged) if method == "erm" else None,
        method=method,
        seed=seed,
    )


@one_blas_thread()
def solve(
    training: Training,
    replay: erm.Replay,
    start: np.ndarray,
    constraints: Constraints,
    steps: int,
    tolerance: float,
    report: erm.Report,
    steps_name: str = "steps",
) -> erm.Path:
    """ERM with a progress bar, a last checkpoint and a warning that names the user's argument."""
    with bar(f"{training.risk.name}, ERM", training.job.progress) as draw:

        def shown(x: np.ndarray, step: int) -> None:
            draw(step / steps)
            report(x, step)

        path = erm.solve(replay, start, constraints, steps, tolerance, shown)
    replay.finish()
    if not path.converged:
        cause = f"raise {steps_name}"
        if not path.steps[-1]:
            cause = "no step against the gradient lowers the risk"
        warn(f"{training.risk.name} did not converge in {counted(path.steps[-1], 'step')}: {cause}")
    return path


def _on_fresh_tuples(
    training: Training, x: np.ndarray, samples: Sequence[Sample], options: Options
) -> Comparison:
    """The risk at x, and at the start."""
    both, seed = SideBySide([training.risk.at(x), training.risk]), training.problem.seed
    if isinstance(training.problem.statistic, Confined):
        return by_a_plan(both, ["fit", "start"], samples, options, None, seed + 1)
    job = training.job.by_cluster()
    statistic = Contrasted(both).replaced(sample_names=job.statistic.sample_names)
    problem = replace(training.round(1), statistic=statistic, dependence=job.dependence(statistic))
    scheme = Joint(problem, "replacement", training.tuples(None))
    return OnDrawnTuples(scheme, job.run(scheme, f"{both.name}, final risk"))


def _final_risk(
    found: Comparison, risk: Differentiable, constraints: Constraints, x: np.ndarray, method: str
) -> Result:
    """The fit's risk on fresh tuples, where it must not be clearly worse than its start."""
    after, before = (constraints.penalised(at, 0.0, 0 * at)[0] for at in (x, risk.x))
    change, first = found.difference(0, 1), float(found.result(1)) + before
    worse = float(change) + after - before - 4 * np.nan_to_num(change.monte_carlo_error)
    fact = f"{risk.name} rose from {first:.4g} to {found.result(0).estimate + after:.4g}"
    if method == "sgd" and worse > abs(first):
        raise ValueError(f"the fit diverged: {fact}. Lower step_size")
    if worse > 0.01 * abs(first):
        cure = "lower step_size" if method == "sgd" else "raise n_tuples, or add a penalty"
        warn(f"on fresh tuples, {fact}; {cure}")
    for warning in found.warnings:
        warn(warning)
    return found.result(0)

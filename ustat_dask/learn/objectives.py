"""A risk on its samples, and its value and gradient on a fixed set of tuples."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._utils import memory
from .._utils.aliases import Dims, Keys, Seed
from .._utils.messages import positive_integer
from .._utils.options import seed_of
from ..designs.groups.averaging import Average
from ..designs.scheme import Problem
from ..engine.job import Job
from ..kernels.means import Mean, kernel_of
from ..samples.sample import PerSample, Sample, SampleLike
from ..statistics.arguments import Options
from ..statistics.parser import samples_for_a_kernel
from .batches import Batches
from .confinement import Confined
from .kept_tuples import KeptTuples
from .risks.contract import Differentiable, as_parameters, as_risk

MAX_TUPLES = 10**9
"""ERM visits all its tuples in every step."""
_LEAST_TUPLES = 2**15
_TUPLES_BYTES, _WIDE_TUPLES_BYTES = 64 * memory.MIB, 256 * memory.MIB

Penalty: TypeAlias = float | Callable[[np.ndarray], tuple[float, np.ndarray]]
"""The weight of a ridge, or a function of the parameters that gives a value and its gradient."""
Projection: TypeAlias = Callable[[np.ndarray], ArrayLike]
"""From any parameters to the nearest that are allowed."""


@dataclass(frozen=True)
class Constraints:
    """What is added to the risk, and the set that the parameters stay in."""

    penalty: Penalty | None = None
    project: Projection | None = None

    def __post_init__(self) -> None:
        weight = self.penalty
        valid = isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf
        if not (weight is None or callable(weight) or valid):
            raise ValueError(f"penalty must be a function or a number of at least 0: {weight!r}")
        if not (self.project is None or callable(self.project)):
            raise TypeError(f"project must be a function of the parameters, not {self.project!r}")

    def penalised(self, x: np.ndarray, value: float, gradient: np.ndarray) -> tuple[float, Any]:
        if not self.penalty:
            return value, gradient
        if not callable(self.penalty):
            return value + self.penalty / 2 * np.vdot(x, x), gradient + self.penalty * x
        extra: object = self.penalty(x)
        if not isinstance(extra, tuple) or [np.shape(own) for own in extra] != [(), x.shape]:
            raise ValueError(f"penalty must return a number and a gradient of the shape {x.shape}")
        return value + extra[0], gradient + extra[1]

    def projected(self, x: np.ndarray) -> np.ndarray:
        if self.project is None:
            return x
        inside = np.asarray(self.project(x.copy()), np.float64)
        if inside.shape != x.shape or not np.isfinite(inside).all():
            raise ValueError(f"project must return finite parameters of the shape {x.shape}")
        return inside


def samples_of(items: Sequence[object], options: Options) -> list[Sample]:
    refuse_names(within=options.within, between=options.between, cluster=options.cluster)
    return samples_for_a_kernel(items, None, options)[0]


def refuse_names(**columns: object) -> None:
    """Learning has no `data`, so a text can only be the path of an array."""
    for option, given in columns.items():
        if isinstance(given, str) and "://" not in given and not Path(given).expanduser().exists():
            raise TypeError(
                f"{option} takes a value for each row here, not a name: pass table[{given!r}]"
            )


class Training:
    """A risk that has been tried on its samples, whose rows have been counted."""

    def __init__(
        self,
        risk: object,
        x0: np.ndarray,
        samples: Sequence[Sample],
        seed: int,
        show: bool | None,
        between: bool = False,
    ) -> None:
        """Rows may have a key of `between`, in which those of a tuple must differ."""
        kernel, within = as_risk(risk).at(x0), len(samples[0].keys) if samples else 0
        statistic = Confined(kernel, between, within) if between or within else Mean(kernel)
        self.job = Job(statistic, samples, seed, show)
        self.problem: Problem = self.job.calibrated(self.job.problem())

    @property
    def risk(self) -> Differentiable:
        return as_risk(kernel_of(self.problem.statistic))

    def refine(self, risk: Differentiable) -> None:
        """Go on with a variant of the risk that takes the same rows."""
        self.problem = replace(self.problem, statistic=Mean(risk))

    def round(self, number: int) -> Problem:
        """Each has random streams of its own."""
        return replace(self.problem, round=number)

    def tuples(self, asked: object, per_row: float = 1) -> int:
        """The tuples of a fit: by default one per row, while small workers keep room for
        a shuffle.
        """
        if asked is not None:
            return positive_integer("n_tuples", asked, MAX_TUPLES)
        each = self.risk.traits.row_bytes + 8 * sum(self.risk.degrees)
        least = min(_LEAST_TUPLES, _WIDE_TUPLES_BYTES // each)
        return max(min(int(per_row * sum(self.problem.sizes)), _TUPLES_BYTES // each), least, 1)


class Objective:
    """The penalised risk and its gradient as a function of the parameters, on fixed tuples.

    `objective` makes one. `close` it, or use it in a `with` block, to free the workers' memory at
    once.

    Attributes
    ----------
    n_tuples : int
        The tuples that every call visits.
    seed : int
        Pass it as `rng` to draw the same tuples.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
    >>> with ud.learn.objective(risk, *classes, x0=np.zeros(2), n_tuples=1000, rng=0) as function:
    ...     function.n_tuples
    1000
    """

    def __init__(
        self, training: Training, design: str, n_tuples: int, constraints: Constraints
    ) -> None:
        self._scheme = Batches(training.problem, design, n_tuples)
        self._risk, self._constraints = training.risk, constraints
        self.tuples = KeptTuples(training.job, self._scheme)
        self.n_tuples, self.seed = self._scheme.n_tuples, training.problem.seed

    def __call__(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        """Evaluate the penalised risk.

        Parameters
        ----------
        x : array
            The parameters, in the shape of `x0` or flat, as SciPy passes them.

        Returns
        -------
        value : float
            The mean loss plus the penalty.
        gradient : ndarray
            In the shape of `x`.

        Examples
        --------
        A score of 0 for every row has the logistic loss log 2:

        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
        >>> function = ud.learn.objective(risk, *classes, x0=np.zeros(2), n_tuples=1000, rng=0)
        >>> value, gradient = function([0, 0])
        >>> round(value, 3), gradient.shape
        (0.693, (2,))
        """
        given, shape = np.asarray(x, np.float64), self._risk.x.shape
        if given.shape not in (shape, (self._risk.x.size,)):
            raise ValueError(f"the parameters have the shape {given.shape}, and x0 had {shape}")
        x, scale = given.reshape(shape), self._scheme.scale
        loss, gradient = self.tuples.reduce(_total, self._risk, x)
        value, gradient = self._constraints.penalised(x, scale * loss, scale * gradient)
        check_finite(self._risk.name, x, value, gradient, "")
        return float(value), gradient.reshape(given.shape)

    def close(self) -> None:
        """Free the memory that holds the tuples.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
        >>> function = ud.learn.objective(risk, *classes, x0=np.zeros(2), n_tuples=1000, rng=0)
        >>> function.close()
        """
        self.tuples.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@np.errstate(all="ignore")
def _total(risk: Differentiable, x: np.ndarray, slots: Any) -> Any:
    return risk.total(x, slots)


def check_finite(name: str, x: np.ndarray, value: float, gradient: np.ndarray, when: str) -> None:
    if np.isfinite(value) and np.isfinite(np.vdot(gradient, gradient)):
        return
    size = np.abs(x).max()
    if not size < 1e8:
        raise ValueError(
            f"the fit of {name} diverged{when}: the parameters reached {size:.3g}. The steps are "
            "too large, or the risk has no minimum; lower step_size, or add a penalty"
        )
    what = "gradient" if np.isfinite(value) else "loss"
    raise ValueError(
        f"the {what} of {name} is NaN or infinite{when}, with parameters up to {size:.3g}: it is "
        "undefined on some tuple, or the fit diverged"
    )


def objective(
    risk: Differentiable,
    *samples: SampleLike,
    x0: ArrayLike,
    n_tuples: int | None = None,
    penalty: Penalty | None = None,
    design: str = "replacement",
    rng: Seed = None,
    within: Keys | None = None,
    between: PerSample = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> Objective:
    """Draw tuples once, for an optimiser of your own.

    Parameters
    ----------
    risk, *samples, x0, n_tuples, penalty, design, rng, within, between, nan_policy, dim, progress
        As for `minimize`.

    Returns
    -------
    Objective
        A function of the parameters that returns the penalised risk and its gradient.

    Examples
    --------
    >>> from scipy import optimize
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> risk, classes = ud.learn.risks.Ranking(), ud.split(X, y)
    >>> with ud.learn.objective(risk, *classes, x0=np.zeros(2), penalty=0.1, rng=0) as function:
    ...     found = optimize.minimize(function, np.zeros(2), jac=True)
    >>> print(abs(found.x).round())
    [1. 0.]
    """
    average: Average | None = None if within is None else "tuples"
    options = Options(
        within=within, between=between, average=average, nan_policy=nan_policy, dim=dim
    )
    constraints, held = Constraints(penalty), samples_of(samples, options)
    start, seed = as_parameters(x0, "x0"), seed_of(rng)
    training = Training(risk, start, held, seed, progress, between is not None)
    return Objective(training, design, training.tuples(n_tuples), constraints)

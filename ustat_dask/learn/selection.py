"""Choosing among candidates on one common set of tuples."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.aliases import Array, Dims, Key, Seed
from .._utils.messages import counted, listed, positive_integer, positive_number, warn
from .._utils.options import seed_of
from .._utils.views import titled
from ..designs.scheme import Problem
from ..engine.job import Job
from ..inference.result import Result
from ..kernels.contract import Kernel
from ..kernels.registry import as_kernel
from ..samples.sample import PerSample, SampleLike
from ..statistics.arguments import Options, is_labelled
from .candidates import Judged
from .comparison import Candidates, Comparison, Joint, SideBySide
from .objectives import samples_of

MAX_CANDIDATES = 200
_TUPLES_A_ROW = 8
_LEAST_TUPLES, _MOST_TUPLES = 2**18, 10**7

Candidate: TypeAlias = Kernel | BaseEstimator | Callable[..., ArrayLike] | Array


class Selection:
    """The candidates of `select`, side by side.

    Attributes
    ----------
    best : hashable
        The name of the candidate with the best criterion; of equals, the first.
    table : DataFrame
        By candidate: its `estimate` and `standard_error`, its `penalty`, the `criterion` that they
        give, and that criterion's `gap` to the best with its paired `gap_error`.
    results : dict of Result
        Each candidate's statistic, by name.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> scorers = {"signal": X[:, 0], "noise": X[:, 1]}
    >>> chosen = ud.learn.select(scorers, *ud.split(X, y), kernel="auc", n_tuples=20_000, rng=0)
    >>> chosen.table.estimate.round(1).to_dict()
    {'signal': 1.0, 'noise': 0.5}
    """

    best: Hashable
    table: pd.DataFrame
    results: dict[Hashable, Result]

    def __init__(
        self, names: Sequence[Hashable], found: Comparison, penalties: np.ndarray, sign: int
    ) -> None:
        self._found = found
        self.results = {name: found.result(a) for a, name in enumerate(names)}
        estimates = np.array([result.estimate for result in self.results.values()])
        criteria = estimates + sign * penalties
        best = int(np.argmin(sign * criteria))
        self.best = names[best]
        columns = {
            "estimate": estimates,
            "standard_error": [result.standard_error for result in self.results.values()],
            "penalty": penalties,
            "criterion": criteria,
            "gap": np.abs(criteria - criteria[best]),
            "gap_error": [found.difference(a, best).standard_error for a in range(len(names))],
        }
        self.table = pd.DataFrame(columns, pd.Index(names, name="candidate", tupleize_cols=False))

    def difference(self, one: Hashable, other: Hashable) -> Result:
        """One candidate's statistic minus another's, without their penalties.

        Parameters
        ----------
        one, other : hashable
            The names of two candidates.

        Returns
        -------
        Result
            The difference with its paired error. Its `test(0)` takes no account of the selection.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> scorers = {"signal": X[:, 0], "noise": X[:, 1]}
        >>> chosen = ud.learn.select(scorers, *ud.split(X, y), kernel="auc", rng=0)
        >>> print(chosen.difference("signal", "noise").test(0).pvalue < 0.001)
        True
        """
        names = list(self.results)
        if strangers := [name for name in (one, other) if name not in names]:
            raise ValueError(f"there is no candidate {listed(strangers)}, only {listed(names)}")
        return self._found.difference(names.index(one), names.index(other))

    def __repr__(self) -> str:
        return f"best: {self.best!r}\n{self.table.to_string()}"

    def _repr_html_(self) -> str:
        return titled(f"Best: {self.best!r}", self.table.to_html(float_format="{:.4g}".format))


def select(
    candidates: Mapping[Key, Candidate] | Sequence[Candidate],
    *samples: SampleLike,
    kernel: str | None = None,
    maximize: bool | None = None,
    penalty: Mapping[Key, float] | ArrayLike | None = None,
    vc_dimension: Mapping[Key, float] | ArrayLike | None = None,
    kernel_range: tuple[float, float] | None = None,
    n_tuples: int | None = None,
    rng: Seed = None,
    cluster: PerSample = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> Selection:
    """Judge up to 200 candidates on the same independent tuples, in one run.

    Parameters
    ----------
    candidates : dict or list
        By name, or by position. Without `kernel` they are kernels, such as `risk.at(x)`. With it
        they are fitted models, functions of a batch of rows, or arrays with a value per row.
    *samples : array, table, path, or tuple of these
        Those of the kernel, with features in place of the scores. "scatter" takes features alone.
    kernel : {"auc", "vus", "kendall", "scatter", "triplet"}, optional
        What judges the candidates: a rank statistic for scorers, "scatter" for partitions, or
        "triplet" for maps.
    maximize : bool, optional
        By default true for scorers, and false for all else.
    penalty : dict or sequence of float, optional
        Per candidate, a number that counts against it.
    vc_dimension : dict or sequence of float, optional
        In place of `penalty`: per candidate, from the simplest, the dimension of the class that it
        was the best of. It gives the penalty of Clemencon, Colin and Bellet (2016).
    kernel_range : (float, float), optional
        The least and the greatest value, which `vc_dimension` needs for a kernel without bounds.
    n_tuples : int, optional
        By default 8 a row, but from 262,144 to 10 million.
    rng : int or numpy.random.Generator, optional
        The seed.
    cluster : array, or one array or None per sample, optional
        An id for each row, as for `ustat`. It changes only the errors, those of differences too.
    nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    Selection
        The best candidate, and how far the others lie behind it.

    Examples
    --------
    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> scorers = {"signal": X[:, 0], "noise": X[:, 1]}
    >>> chosen = ud.learn.select(scorers, *ud.split(X, y), kernel="auc", n_tuples=20_000, rng=0)
    >>> chosen.best
    'signal'
    """
    items: Any = candidates.items() if isinstance(candidates, Mapping) else enumerate(candidates)
    named: dict[Hashable, Any] = dict(items)
    if not 0 < len(named) <= MAX_CANDIDATES:
        raise ValueError(f"select takes 1 to {MAX_CANDIDATES} candidates, not {len(named):,}")
    if penalty is not None and vc_dimension is not None:
        raise ValueError("give penalty or vc_dimension, not both")
    if kernel is None and any(hasattr(candidate, "fit") for candidate in named.values()):
        raise TypeError("models need a kernel to judge them, such as kernel='auc' or 'vus'")
    given = _by_candidate("penalty", penalty, named)
    dimensions = _by_candidate("vc_dimension", vc_dimension, named)
    if kernel is None:
        judged: Candidates = SideBySide(list(map(as_kernel, named.values())))
    else:
        judged = Judged(kernel, named, dim)
        if any(hasattr(candidate, "dims") for candidate in named.values()):
            # `dim` may be meant for the candidates alone: parts of a split have settled theirs.
            dim = dim if any(map(is_labelled, samples)) else None
    held = samples_of(samples, Options(cluster=cluster, nan_policy=nan_policy, dim=dim))
    job = Job(judged, held, seed_of(rng), progress).by_cluster()
    problem = job.calibrated(job.problem())
    if n_tuples is None:
        n_tuples = min(max(_TUPLES_A_ROW * sum(problem.sizes), _LEAST_TUPLES), _MOST_TUPLES)
    scheme = Joint(problem, "replacement", positive_integer("n_tuples", n_tuples))
    penalties = np.zeros(len(named)) if given is None else given
    if dimensions is not None:
        bounds = problem.statistic.bounds if kernel_range is None else kernel_range
        penalties = _complexity(problem, scheme.n_tuples, dimensions, bounds)
    if maximize is None:
        maximize = problem.statistic.name in ("auc", "vus", "kendall") and kernel is not None
    found = Comparison(scheme, job.run(scheme, f"select among {len(named)}"))
    chosen = Selection(list(named), found, penalties, -1 if maximize else 1)
    job.check_underflow(
        chosen.table.estimate.to_numpy(), chosen.table.standard_error.to_numpy() ** 2
    )
    for caution in found.cautions:
        warn(caution)
    blank = chosen.table.index[chosen.table.isna().any(axis=1)].tolist()
    if blank and not found.cautions:
        warn(
            f"{counted(len(blank), 'candidate')} ({listed(blank)}) hardly vary over the tuples "
            "drawn, or hardly differ from the best, so some errors are NaN; raise n_tuples"
        )
    return chosen


def _by_candidate(name: str, given: Any, named: Mapping[Hashable, Any]) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, Mapping | pd.Series):
        given = [given[key] for key in named] if set(given.keys()) == set(named) else []
    values = np.asarray(given, float)
    if values.shape != (len(named),) or not np.isfinite(values).all():
        raise ValueError(f"{name} needs a finite number for each candidate: {listed(named)}")
    return values


def _complexity(
    problem: Problem, n_tuples: int, dimensions: np.ndarray, bounds: tuple[float, float]
) -> np.ndarray:
    """The published last term fails when tuples far outnumber rows, so ours counts the rows too."""
    low, high = bounds
    if math.isinf(high - low):
        raise ValueError(f"vc_dimension needs the kernel_range of {problem.statistic.name}")
    width, most = positive_number("the width of kernel_range", high - low), max(-low, high)
    if dimensions.min() <= 0:
        raise ValueError("each vc_dimension must be positive")
    samples = list(zip(problem.sizes, problem.statistic.degrees))
    kappa, log_total = min(n // d for n, d in samples), math.log(1 + problem.n_total)
    data = np.sqrt(2 * dimensions * math.log1p(kappa) / kappa)
    draw = np.sqrt(2 * (math.log(2) + dimensions * log_total) / n_tuples)
    variance = 1 / n_tuples + sum(d * d / n for n, d in samples)
    ranks = np.arange(1, len(dimensions) + 1)
    return 2 * most * (data + draw) + width * np.sqrt(variance * np.log(ranks))

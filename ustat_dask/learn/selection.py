"""Choosing among candidates on one common set of tuples."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._utils.aliases import Array, Dims, Key, Keys, Seed
from .._utils.errors import PastLimit
from .._utils.messages import counted, listed, positive_integer, positive_number, warn
from .._utils.options import seed_of
from .._utils.views import Column, Table
from ..designs.exact.base import exact_of
from ..designs.groups.averaging import Average
from ..engine.job import Job
from ..inference import printing
from ..inference.moments import MOST_COMPARED, are_compared
from ..inference.result import Result
from ..kernels.registry import as_kernel
from ..samples.sample import PerSample, Sample, SampleLike
from ..statistics.arguments import Options, is_labelled
from ..tuples.contract import Kernel
from .candidates import Judged, SideBySide
from .comparison import Comparison, Contrasted, Joint, OnDrawnTuples, by_a_plan
from .objectives import samples_of

MAX_CANDIDATES = 200
_TUPLES_A_ROW = 8
_LEAST_TUPLES, _MOST_TUPLES = 2**18, 10**7

Candidate: TypeAlias = Kernel | BaseEstimator | Callable[..., ArrayLike] | Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Result):
    """The candidates of `select`, side by side.

    It is a `Result` along "model", as for several scores, with `to_frame`, `pairwise` and the rest.

    Attributes
    ----------
    best : hashable
        The name of the candidate with the best criterion; of equals, the first.
    table : DataFrame
        By candidate: its `estimate`, `standard_error`, and 95% interval from `low` to `high`; its
        `penalty`, the `criterion` that this gives, and that criterion's `gap` to the best with its
        paired `gap_error`. `pvalue` tests that its statistic equals that of the best, and
        `pvalue_adjusted` allows for all pairs of candidates, and so for the choice of the best.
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
    _found: Comparison
    _average: Average | None = None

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

    def _shown(self) -> Table:
        """The table of any result, with how far each candidate is behind."""
        table = printing.table_of(self, "adjusted")
        rows = self.table.iloc[printing.shown_rows(len(self.table))]
        decimals = printing.decimals_for(rows.estimate.to_numpy(), rows.standard_error.to_numpy())
        columns = [
            Column(name, list(map(printing.rounded, rows[name], decimals)))
            for name in (["penalty", "gap"] if self.table.penalty.any() else ["gap"])
        ]
        pvalues = list(map(printing.pvalue_text, rows.pvalue_adjusted))
        columns = [*table.columns, *columns, Column("adjusted p-value", pvalues)]
        columns.sort(key=lambda column: column.kind == "text")
        below = [*table.below, *([("average", self._average)] if self._average else [])]
        return table._replace(
            title=f"{table.title}, best: {self.best!r}", columns=columns, below=below
        )

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()


def _chosen(
    names: Sequence[Hashable], found: Comparison, penalties: np.ndarray, sign: int
) -> Selection:
    together, count = found.together(names), len(names)
    table = together.to_frame()[["estimate", "standard_error", "low", "high"]]
    table.index = pd.Index(names, name="candidate", tupleize_cols=False)
    criteria = table.estimate.to_numpy() + sign * penalties
    best = int(np.argmin(sign * criteria))
    gaps = [found.difference(a, best) for a in range(count)]
    pvalues = np.array([gap.test(0).pvalue if gap.standard_error > 0 else np.nan for gap in gaps])
    adjusted = np.minimum(pvalues * math.comb(count, 2), 1)
    if are_compared(count):  # Holm's rule is sharper than Bonferroni's, but needs every pair
        pairs = np.full((count, count), np.nan)
        pairs[np.triu_indices(count, 1)] = together.pairwise().pvalue_adjusted
        adjusted = np.fmin(pairs[best], pairs[:, best])
    table = table.assign(
        penalty=penalties,
        criterion=criteria,
        gap=np.abs(criteria - criteria[best]),
        gap_error=[gap.standard_error for gap in gaps],
        pvalue=pvalues,
        pvalue_adjusted=adjusted,
    )
    results = {name: found.result(a) for a, name in enumerate(names)}
    return Selection(**vars(together), best=names[best], table=table, results=results, _found=found)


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
    within: Keys | None = None,
    average: Average | None = None,
    between: PerSample = None,
    cluster: PerSample | Literal[False] = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> Selection:
    """Judge up to 200 candidates on the same tuples, in one run.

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
        Draw so many tuples. Without it "auc", "vus" and "kendall" are exact, for up to 64
        candidates. Otherwise the default is 8 a row, but from 262,144 to 10 million; beside
        `within` or `between` it is as for `ustat`.
    rng : int or numpy.random.Generator, optional
        The seed.
    within, between : array, optional
        As for `ustat`: only the tuples inside a group count, or only those across groups. They
        take up to 64 candidates.
    average : {"groups", "rows", "tuples"}, default "tuples"
        The weight of a group of `within`, as for `ustat`.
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
        judged: Kernel = SideBySide(list(map(as_kernel, named.values())))
    else:
        judged = Judged(kernel, named, dim)
        if any(hasattr(candidate, "dims") for candidate in named.values()):
            # `dim` may be meant for the candidates alone: parts of a split have settled theirs.
            dim = dim if any(map(is_labelled, samples)) else None
    options = Options(
        within=within,
        between=between,
        average="tuples" if within is not None and average is None else average,
        cluster=cluster,
        nan_policy=nan_policy,
        dim=dim,
        progress=progress,
    )
    if dimensions is not None:
        bounds = _checked_range(judged, kernel_range, dimensions, options)
    held = samples_of(samples, options)
    if n_tuples is not None:
        n_tuples = positive_integer("n_tuples", n_tuples)
    found = _compared(judged, list(named), held, options, n_tuples, seed_of(rng))
    penalties = np.zeros(len(named)) if given is None else given
    if dimensions is not None:
        penalties = _complexity(found.result(0), judged, dimensions, bounds)
    if maximize is None:
        maximize = kernel in ("auc", "vus", "kendall")
    chosen = _chosen(list(named), found, penalties, -1 if maximize else 1)
    for warning in found.warnings:
        warn(warning)
    blank = chosen.table.index[
        chosen.table[["standard_error", "gap_error"]].isna().any(axis=1)
    ].tolist()
    if blank and not found.warnings and chosen.design != "complete":
        warn(
            f"{counted(len(blank), 'candidate')} ({listed(blank)}) hardly vary over the tuples "
            "drawn, or hardly differ from the best, so some errors are NaN; raise n_tuples"
        )
    return replace(chosen, _average=options.average)


def _compared(
    judged: Kernel,
    names: Sequence[Hashable],
    samples: Sequence[Sample],
    options: Options,
    n_tuples: int | None,
    seed: int,
) -> Comparison:
    confined = options.within is not None or options.between is not None
    if confined and len(names) > MOST_COMPARED:
        raise PastLimit(f"within and between take {MOST_COMPARED} candidates, not {len(names)}")
    if confined or (n_tuples is None and exact_of(judged) and len(names) <= MOST_COMPARED):
        return by_a_plan(judged, names, samples, options, n_tuples, seed)
    job = Job(Contrasted(judged), samples, seed, options.progress).by_cluster()
    problem = job.calibrated(job.problem())
    default = min(max(_TUPLES_A_ROW * sum(problem.sizes), _LEAST_TUPLES), _MOST_TUPLES)
    scheme = Joint(problem, "replacement", n_tuples or default)
    found = OnDrawnTuples(scheme, job.run(scheme, f"select among {len(names)}"))
    each = np.array(
        [[own.estimate, own.standard_error] for own in map(found.result, range(len(names)))]
    )
    job.check_underflow(each[:, 0], each[:, 1] ** 2)
    return found


def _by_candidate(name: str, given: object, named: Mapping[Hashable, object]) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, Mapping | pd.Series):
        given = [given[key] for key in named] if set(given.keys()) == set(named) else []
    values = np.asarray(given, float)
    if values.shape != (len(named),) or not np.isfinite(values).all():
        raise ValueError(f"{name} needs a finite number for each candidate: {listed(named)}")
    return values


def _checked_range(
    judged: Kernel, given: tuple[float, float] | None, dimensions: np.ndarray, options: Options
) -> tuple[float, float]:
    if options.within is not None or options.between is not None:
        raise ValueError("the bound of vc_dimension holds for all tuples, not within or between")
    low, high = judged.bounds if given is None else given
    if math.isinf(high - low):
        raise ValueError(f"vc_dimension needs the kernel_range of {judged.name}")
    positive_number("the width of kernel_range", high - low)
    if dimensions.min() <= 0:
        raise ValueError("each vc_dimension must be positive")
    return low, high


def _complexity(
    found: Result, judged: Kernel, dimensions: np.ndarray, bounds: tuple[float, float]
) -> np.ndarray:
    """The published last term fails when tuples far outnumber rows, so ours counts the rows too."""
    (low, high), drawn = bounds, math.inf if found.design == "complete" else found.n_tuples
    samples = list(zip(found.sizes, judged.degrees or [1] * len(found.sizes)))
    kappa, log_total = min(n // d for n, d in samples), math.log(1 + found.n_total)
    data = np.sqrt(2 * dimensions * math.log1p(kappa) / kappa)
    draw = np.sqrt(2 * (math.log(2) + dimensions * log_total) / drawn)
    variance = 1 / drawn + sum(d * d / n for n, d in samples)
    ranks = np.arange(1, len(dimensions) + 1)
    return 2 * max(-low, high) * (data + draw) + (high - low) * np.sqrt(variance * np.log(ranks))

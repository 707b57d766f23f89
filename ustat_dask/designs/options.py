"""The designs as users name them, and what each chooses for itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._utils import memory
from .._utils.errors import InputError, Option
from .._utils.messages import listed, positive_integer
from ..inference.statistic import BoundStatistic
from . import independent, partition, replicates, subsample
from .balanced import BalancedTuples
from .balanced_pairs import MAX_LABELS, BalancedPairs, pairs_per_partner
from .binned.scheme import MOST_POOL_ROWS
from .complete import complete
from .exact.base import Exact, exact_of
from .scheme import Estimator, Problem
from .spaces import ignoring_labels, share_apart, space_of

_LEAST_POOL_ROWS = 16
_LEAST_SHARE, _LEAST_SHARE_ON_TILES = 0.9, 0.5
"""If fewer tuples count, drawing just those by label does better."""


@dataclass(frozen=True)
class Rounds:
    """The sizes of the rounds of a run that aims at an error."""

    per_row: int
    """The tuples that give each row one."""
    nanoseconds: float
    """Of one tuple."""
    first: int = 2
    """This and `most` are in tuples for each row."""
    most: int = 128
    least_cap: int = 10**8
    least: int = 2**15
    """Tuples in the first."""
    limit: int = independent.MAX_TUPLES
    margin: float = 2.0
    """A round is this much larger than the errors of the last, with their noise, ask for."""
    most_growth: float = math.inf
    """From one round to the next."""
    advice: str = ""
    """What to do at the cap, if `n_tuples` cannot raise it."""

    @property
    def start(self) -> int:
        return max(self.first * self.per_row, self.least)

    @property
    def cap(self) -> int:
        return min(max(self.most * self.per_row, self.least_cap), self.limit)


@dataclass(frozen=True)
class Design:
    name: ClassVar[str]
    completes_few: ClassVar[bool] = False

    @property
    def fixes_tuples(self) -> bool:
        """Whether it leaves their number to neither `n_tuples` nor an error to aim at."""
        return False

    def takes_all(self, sizes: np.ndarray) -> np.ndarray:
        """Whether it takes every tuple of small groups that have these rows in each sample."""
        return np.full(len(sizes), self.completes_few)

    def check(self, statistic: BoundStatistic) -> None:
        """Refuse a statistic that it cannot serve."""

    def rounds(self, problem: Problem) -> Rounds:
        return Rounds(sum(problem.sizes), problem.statistic.nanoseconds)

    def drawable(self, problem: Problem, n_tuples: int) -> int:
        """How many of these tuples it can draw."""
        return n_tuples

    def build(self, problem: Problem, budget: int) -> Estimator:
        return independent.Independent(problem, self.name, budget)


@dataclass(frozen=True)
class Auto(Design):
    """`complete` when that is cheap, else `balanced` for pairs and `replacement` for the rest.

    It takes `partition` in place of `replacement` where that would read the store many times.

    Examples
    --------
    >>> ud.ustat("gini", [1, 2, 4, 8], design=ud.designs.Auto()).design
    'complete'
    """

    name = "auto"
    completes_few = True


@dataclass(frozen=True)
class Complete(Design):
    """Every tuple, so that there is no Monte Carlo error.

    Examples
    --------
    >>> ud.ustat("gini", [1, 2, 4, 8], design=ud.designs.Complete()).n_tuples
    6
    """

    name = "complete"
    completes_few = True

    @property
    def fixes_tuples(self) -> bool:
        return True

    def build(self, problem: Problem, budget: int) -> Estimator:
        return complete(problem)


@dataclass(frozen=True)
class Replacement(Design):
    """Independent tuples, drawn with replacement.

    Examples
    --------
    >>> design = ud.designs.Replacement()
    >>> ud.ustat("gini", np.arange(100), design=design, n_tuples=1000, rng=0).n_tuples
    1000
    """

    name = "replacement"


@dataclass(frozen=True)
class _Distinct(Design):
    random_count: ClassVar[bool]

    def drawable(self, problem: Problem, n_tuples: int) -> int:
        return min(n_tuples, space_of(problem).size)

    def build(self, problem: Problem, budget: int) -> Estimator:
        count = independent.distinct_count(problem, self.name, budget, self.random_count)
        return independent.Independent(problem, self.name, count, distinct=True)


@dataclass(frozen=True)
class WithoutReplacement(_Distinct):
    """Distinct tuples, drawn at random.

    Examples
    --------
    All 4,950 pairs of 100 rows leave no Monte Carlo error:

    >>> design = ud.designs.WithoutReplacement()
    >>> ud.ustat("gini", np.arange(100), design=design, n_tuples=4950, rng=0).monte_carlo_error
    0.0
    """

    name = "without_replacement"
    random_count = False


@dataclass(frozen=True)
class Bernoulli(_Distinct):
    """Each tuple with one probability, so that `n_tuples` are drawn on average.

    Examples
    --------
    >>> design = ud.designs.Bernoulli()
    >>> 900 < ud.ustat("gini", np.arange(100), design=design, n_tuples=1000, rng=0).n_tuples < 1100
    True
    """

    name = "bernoulli"
    random_count = True


@dataclass(frozen=True, kw_only=True)
class Balanced(Design):
    """Every row against rows of a random pool, corrected for the pool's own error.

    Parameters
    ----------
    replicates : int, optional
        The number of independent pools, from 4 to 64. How their estimates differ gives the Monte
        Carlo error. The default is 32, or fewer where the tuples are few or the pools large.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> result = ud.ustat("distance", X, design=ud.designs.Balanced(replicates=16), rng=0)
    >>> result.monte_carlo_error < result.standard_error / 4
    True
    """

    name = "balanced"
    replicates: int | None = None

    def __post_init__(self) -> None:
        if self.replicates is not None:
            count = positive_integer("replicates", self.replicates)
            least, most = replicates.MIN_REPLICATES, replicates.MAX_REPLICATES
            if not least <= count <= most:
                raise ValueError(f"replicates must be from {least} to {most}")
            object.__setattr__(self, "replicates", count)

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Whether it does better than independent tuples."""
        statistic = problem.statistic
        pairs = statistic.on_tiles is not None or sum(statistic.degrees) == 2
        least_share = _LEAST_SHARE if statistic.on_tiles is None else _LEAST_SHARE_ON_TILES
        return pairs and _has_pools(problem) and share_apart(problem) >= least_share

    def rounds(self, problem: Problem) -> Rounds:
        pairs = problem.statistic.on_tiles
        if pairs is None or not _has_pools(problem):
            return Rounds(sum(problem.sizes), problem.statistic.nanoseconds, first=64, most=512)
        return Rounds(
            math.ceil(pairs_per_partner(pairs, problem.sizes)),
            problem.statistic.tile_nanoseconds,
            first=96,
            most=2048,
            least_cap=10**9,
            limit=replicates.MAX_TUPLES // 2,
        )

    def build(self, problem: Problem, budget: int) -> Estimator:
        if not _has_pools(problem):
            scheme = super().build(problem, budget)
            scheme.note = "A pool would seldom hold the labels needed: tuples are drawn by label."
            return scheme
        replicates.check_count(budget)
        problem = ignoring_labels(problem)
        if (pairs := problem.statistic.on_tiles) is not None:
            return BalancedPairs(problem, pairs, budget, self.replicates)
        return BalancedTuples(problem, budget, self.replicates)


def _has_pools(problem: Problem) -> bool:
    """A kernel that is 0 across labels needs a pool for each."""
    pairs = problem.statistic.on_tiles
    if problem.statistic.support in ("all", "different labels"):
        return True
    labels = len(problem.layouts[0].group_sizes)
    if pairs is None or labels > MAX_LABELS:
        return False
    row_bytes = max(problem.row_bytes[0], 8 * pairs.features)
    return labels * _LEAST_POOL_ROWS * row_bytes <= memory.POOL_BYTES


@dataclass(frozen=True)
class Partition(Design):
    """Tuples within the partitions of one random shuffle of the rows.

    It suits any degrees, and further tuples move no row.

    Examples
    --------
    >>> label = np.arange(5000) % 2
    >>> X = np.random.default_rng(0).normal(label[:, None], size=(5000, 3))
    >>> result = ud.ustat("triplet", (X, label), design=ud.designs.Partition(), rng=0)
    >>> result.monte_carlo_error < result.standard_error / 4
    True
    """

    name = "partition"

    def rounds(self, problem: Problem) -> Rounds:
        rows, cost = max(problem.sizes), problem.statistic.nanoseconds
        return Rounds(rows, cost, first=8, most=1024, margin=1.3)

    def build(self, problem: Problem, budget: int) -> Estimator:
        independent.check_count(budget)
        return partition.PartitionTuples(ignoring_labels(problem), budget)


@dataclass(frozen=True)
class Binned(Design):
    """A histogram of every row, for rank statistics. No row moves.

    A random pool of rows corrects for what the bins hide, and gives the Monte Carlo error.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    >>> result = ud.kendall_tau(x, x + noise, design=ud.designs.Binned(), rng=0)
    >>> print(f"{result:.2f}", result.monte_carlo_error < result.standard_error / 4)
    0.50 True
    """

    name = "binned"
    completes_few = True

    def rounds(self, problem: Problem) -> Rounds:
        """Rounds whose budget is the rows of the pool.

        A later one gains most from its better bins.
        """
        root = max(math.isqrt(sum(problem.sizes)), 2**10)
        advice = "design='complete' is exact"
        return Rounds(root, 0, first=32, most=2**13, least_cap=0, most_growth=4, advice=advice)

    def build(self, problem: Problem, budget: int) -> Estimator:
        exact = self._exact(problem.statistic)
        if sum(problem.sizes) > min(budget, MOST_POOL_ROWS):
            return exact.binned(problem, budget)
        scheme = complete(problem)
        scheme.note = "A pool would hold every row, so they are sorted, which is exact."
        return scheme

    def check(self, statistic: BoundStatistic) -> None:
        self._exact(statistic)

    def _exact(self, statistic: BoundStatistic) -> Exact:
        if (exact := exact_of(statistic)) is None or not exact.can_bin:
            raise InputError(
                Option("design", "binned"), " is for the means over all tuples that only compare "
                "values: the whole auc, vus, Kendall's tau, the concordance and roc_curve; not ",
                statistic.name,
                " with weights" if exact is None and statistic.weighted else "",
            )  # fmt: skip
        return exact


@dataclass(frozen=True, kw_only=True)
class Subsample(Design):
    """Every tuple of some random rows from each sample.

    Parameters
    ----------
    sizes : int or sequence of int, optional
        How many rows of each sample. By default, as many as `n_tuples` or the error aimed at needs.
    replace : bool, default False
        Draw the rows with replacement. A row drawn twice then counts twice in a sample of degree
        1, and once in any other, where it would otherwise meet itself.

    Examples
    --------
    >>> ud.ustat("gini", np.arange(1000), design=ud.designs.Subsample(sizes=100), rng=0).n_tuples
    4950
    """

    name = "subsample"
    sizes: Sequence[int] | int | None = None
    replace: bool = False

    def __post_init__(self) -> None:
        if self.sizes is not None:
            given = self.sizes if hasattr(self.sizes, "__iter__") else [self.sizes]
            sizes = tuple(positive_integer("each of the sizes", size) for size in given)
            object.__setattr__(self, "sizes", sizes)

    @property
    def fixes_tuples(self) -> bool:
        return self.sizes is not None

    def build(self, problem: Problem, budget: int) -> Estimator:
        given = self.sizes if isinstance(self.sizes, tuple) else None
        sizes = given or subsample.sizes_for(problem, budget)
        return subsample.SubsampleTiles(problem, sizes, self.replace)


BY_NAME: dict[str, type[Design]] = {
    kind.name: kind
    for kind in (
        Auto,
        Complete,
        Replacement,
        WithoutReplacement,
        Bernoulli,
        Subsample,
        Balanced,
        Partition,
        Binned,
    )
}


def as_design(design: Design | str) -> Design:
    if isinstance(design, Design):
        return design
    if not isinstance(design, str):
        raise TypeError(f"design must be a name or an object from ustat_dask.designs: {design!r}")
    if design not in BY_NAME:
        raise ValueError(f"unknown design {design!r}; choose {listed(BY_NAME, len(BY_NAME))}")
    return BY_NAME[design]()

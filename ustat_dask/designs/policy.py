"""Which scheme to run, and whether to run a larger one after it.

A run without a fixed budget goes in rounds. Each round draws afresh and replaces the one before,
whose errors have only sized it, so that the stopping rule biases nothing that matters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import InputError, Option, PastLimit, Undefined
from .._utils.messages import counted
from . import independent, replicates, subsample
from .balanced import BalancedTuples
from .balanced_pairs import MAX_CLUSTERS, BalancedPairs, pairs_per_partner
from .complete import complete, complete_nanoseconds
from .independent import Independent
from .options import Auto, Balanced, Complete, Design, Replacement, Subsample
from .scheme import Estimate, Problem, Scheme
from .sorting import most_rows
from .spaces import space_of

CHEAP_NANOSECONDS = 2e9
ERROR_SHARE = 0.25
"""The Monte Carlo error aimed at, as a share of the standard error."""
_LEAST_TUPLES = 2**15
_MARGIN = 2.0
_RARE_GROWTH = 8
_LEAST_ROWS_FOR_DEGENERACY = 100


class Step(NamedTuple):
    design: Design
    budget: int
    why: str


class Verdict(NamedTuple):
    """What to make of the last round."""

    degenerate: np.ndarray
    converged: bool
    cap: int | None = None
    """The tuples at which work stopped short of its aim."""


@dataclass(frozen=True)
class Policy:
    design: Design
    n_tuples: int | None
    tolerance: float | None

    def __post_init__(self) -> None:
        if isinstance(self.design, Complete) and self.n_tuples is not None:
            raise InputError(
                Option("design", "complete"),
                " takes every tuple, so ",
                Option("n_tuples"),
                " cannot apply",
            )
        if self._sizes is not None and (self.n_tuples, self.tolerance) != (None, None):
            raise ValueError("Subsample(sizes=...) fixes the tuples; drop n_tuples and tolerance")

    @property
    def _sizes(self) -> object:
        return getattr(self.design, "sizes", None)

    @property
    def adaptive(self) -> bool:
        if isinstance(self.design, Complete) or self._sizes is not None:
            return False
        return self.n_tuples is None or self.tolerance is not None

    def first(self, problem: Problem) -> Step:
        design, why = self.design, "as asked"
        if isinstance(design, Auto):
            if not self.adaptive:
                design, why = Replacement(), "n_tuples alone asks for independent tuples"
            elif _suits_balanced(problem):
                design, why = Balanced(), "a pair statistic with too many tuples to visit"
            else:
                design, why = Replacement(), "too many tuples to visit"
        if not self.adaptive:
            return Step(design, self.n_tuples or 0, why)
        if self._chose(design) and self.cap(problem, design) < 8 * _unit(problem, design):
            design, why = Replacement(), "n_tuples is too few for every row to meet a pool"
        per_row = 96 if _on_tiles(problem, design) else 64 if isinstance(design, Balanced) else 2
        budget = max(per_row * _unit(problem, design), _LEAST_TUPLES)
        return self._or_complete(problem, Step(design, min(budget, self.cap(problem, design)), why))

    def _chose(self, design: Design) -> bool:
        """Whether `auto` chose `balanced`, and so may still change its mind."""
        return isinstance(self.design, Auto) and isinstance(design, Balanced)

    def cap(self, problem: Problem, design: Design) -> int:
        """The most tuples in one round."""
        if self.n_tuples is not None:
            cap = self.n_tuples
        elif _on_tiles(problem, design):
            cap = min(max(2048 * _unit(problem, design), 10**9), replicates.MAX_TUPLES // 2)
        else:
            per_row = 512 if isinstance(design, Balanced) else 128
            cap = min(max(per_row * _unit(problem, design), 10**8), independent.MAX_TUPLES)
        if design.name in ("without_replacement", "bernoulli"):
            return min(cap, space_of(problem).size)
        return cap

    def _or_complete(self, problem: Problem, step: Step) -> Step:
        if not isinstance(self.design, Auto):
            return step
        kernel = problem.kernel
        if kernel.has_scan:
            return Step(Complete(), 0, "it takes one scan")
        if (algorithm := kernel.exact()) and sum(problem.sizes) <= most_rows(algorithm):
            return Step(Complete(), 0, "it takes O(n log n) time")
        each = kernel.tile_nanoseconds if _on_tiles(problem, step.design) else kernel.nanoseconds
        cheap = complete_nanoseconds(problem) <= max(CHEAP_NANOSECONDS, 2 * step.budget * each)
        if cheap and (self.n_tuples is None or problem.n_total <= self.n_tuples):
            return Step(Complete(), 0, "every tuple costs little more than a sample of them")
        return step

    def after(
        self, problem: Problem, step: Step, scheme: Scheme, found: Estimate
    ) -> Step | Verdict:
        """The next round, or the verdict on this one."""
        degenerate = _degenerate(problem, found) & (self.adaptive or found.exact)
        if found.exact or not self.adaptive:
            return Verdict(degenerate, True)
        if self._chose(step.design) and (found.rare.any() or _near_a_bound(problem, found)):
            budget = min(16 * sum(problem.sizes), self.cap(problem, Replacement()))
            why = "the event is rare, or the estimate near a bound of the kernel's range"
            return self._or_complete(problem, Step(Replacement(), budget, why))
        cap = self.cap(problem, step.design)
        # Noise hides a small first-order variance until every row has had some tuples.
        enough = min(16 * _unit(problem, step.design), cap)
        growth = self._growth(found, degenerate, enough / step.budget)
        if growth <= 1:
            return Verdict(degenerate, self.tolerance is not None or not degenerate.any())
        if step.budget >= cap or (getattr(scheme, "pool_is_capped", False) and problem.round):
            return Verdict(degenerate & (step.budget >= enough), False, found.n_tuples)
        budget = math.ceil(min(step.budget * growth, cap))
        return self._or_complete(problem, step._replace(budget=budget))

    def _growth(self, found: Estimate, degenerate: np.ndarray, until_enough: float) -> float:
        """By how much the budget must grow for the worst statistic; at most 1 if not at all."""
        mc = found.mc_variance
        share = ERROR_SHARE**2 / (1 - ERROR_SHARE**2)
        aim = share * found.data_variance if self.tolerance is None else self.tolerance**2
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            growth = np.where(mc <= aim, 0.0, _MARGIN * mc / np.maximum(aim, 0))
        if self.tolerance is None:
            growth = np.where(np.isnan(found.data_variance), 0.0, growth)
            growth = np.where(degenerate, until_enough, growth)
        return float(np.where(found.rare | np.isnan(mc), _RARE_GROWTH, growth).max())


def build(problem: Problem, step: Step) -> Scheme:
    design, budget, _ = step
    if problem.kernel.support != "all" and not space_of(problem).size:
        needs = "two rows with one label" + (
            " and a third with another" * (len(problem.kernel.slots) > 2)
        )
        raise Undefined(f"sample 1 has no comparable tuple: {problem.kernel.name} needs {needs}")
    if isinstance(design, Complete):
        return complete(problem)
    if isinstance(design, Subsample):
        sizes = design.sizes or subsample.sizes_for(problem, budget)
        return subsample.SubsampleTiles(problem, design, sizes)
    if not isinstance(design, Balanced):
        return Independent(problem, design.name, budget)
    if not _has_pools(problem):
        scheme = Independent(problem, design.name, budget)
        scheme.note = "A pool would seldom hold the labels needed: tuples are drawn by label."
        return scheme
    if budget > replicates.MAX_TUPLES:
        raise PastLimit(
            f"{counted(budget, 'tuple')} are past the limit of {replicates.MAX_TUPLES:.0e}"
        )
    kind = BalancedPairs if problem.kernel.terms else BalancedTuples
    return kind(problem, budget, design.replicates)


def _has_pools(problem: Problem) -> bool:
    kernel = problem.kernel
    if kernel.support == "all":
        return True
    clusters = len(problem.layouts[0].group_sizes)
    smallest_pools = clusters * 16 * max(problem.row_bytes[0], 8 * kernel.features)
    return bool(kernel.terms) and clusters <= MAX_CLUSTERS and smallest_pools <= memory.POOL_BYTES


def _suits_balanced(problem: Problem) -> bool:
    return (bool(problem.kernel.terms) or len(problem.kernel.slots) == 2) and _has_pools(problem)


def _on_tiles(problem: Problem, design: Design) -> bool:
    return isinstance(design, Balanced) and bool(problem.kernel.terms) and _has_pools(problem)


def _unit(problem: Problem, design: Design) -> int:
    """The tuples that give each row one."""
    if _on_tiles(problem, design):
        return math.ceil(pairs_per_partner(problem))
    return sum(problem.sizes)


def _degenerate(problem: Problem, found: Estimate) -> np.ndarray:
    """Where the first-order variance is not clearly positive."""
    if found.exact and min(problem.sizes) < _LEAST_ROWS_FOR_DEGENERACY:
        return np.zeros(len(found.value), bool)
    return (found.data_variance < found.doubt) & ~found.rare


def _near_a_bound(problem: Problem, found: Estimate) -> bool:
    low, high = problem.kernel.bounds
    reach = 4 * np.sqrt(found.mc_variance)
    return bool(((found.value - reach <= low) | (found.value + reach >= high)).any())

"""Which scheme to run, and whether to run a larger one after it.

A run without a fixed budget goes in rounds. Each round draws afresh and replaces the one before,
whose errors have only sized it, so that the stopping rule biases nothing that matters.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.errors import InputError, Option, Undefined
from ..inference.estimate import Estimate, Status
from . import partition
from .complete import shortcut
from .different_labels import NO_TUPLE
from .options import Auto, Balanced, Binned, Complete, Design, Partition, Replacement
from .scheme import Estimator, Problem
from .spaces import space_of
from .tiles import all_tiles_nanoseconds

CHEAP_NANOSECONDS = 2e9
ERROR_SHARE = 0.25
"""The Monte Carlo error aimed at, as a share of the standard error."""
_PATIENT_NANOSECONDS = 2e10
"""Up to this cost, a round may look for an effect that only Monte Carlo noise hides."""
RARE_GROWTH = 8
LEAST_ROWS_FOR_DEGENERACY = 100
_LEAST_PARTNERS = 8
"""With fewer tuples for each row, pools do no better than independent tuples."""
_ENOUGH_PER_ROW = 16
"""Noise hides a small first-order variance until every row has had so many tuples."""
_ERRORS_TO_A_BOUND = 4
_ERRORS_TO_AN_EFFECT = 4


class Step(NamedTuple):
    design: Design
    budget: int
    why: str


@dataclass(frozen=True)
class Policy:
    design: Design
    n_tuples: int | None
    tolerance: float | None

    def __post_init__(self) -> None:
        if isinstance(self.design, Complete | Binned) and self.n_tuples is not None:
            raise InputError(
                Option("design", self.design.name),
                " takes every tuple, so ",
                Option("n_tuples"),
                " cannot apply",
            )
        sized = self.design.fixes_tuples and not isinstance(self.design, Complete)
        if sized and (self.n_tuples, self.tolerance) != (None, None):
            raise ValueError("Subsample(sizes=...) fixes the tuples; drop n_tuples and tolerance")

    @property
    def adaptive(self) -> bool:
        if self.design.fixes_tuples:
            return False
        return self.n_tuples is None or self.tolerance is not None

    def first(self, problem: Problem) -> Step:
        design, why = self.design, "as asked"
        if isinstance(design, Auto):
            if not self.adaptive:
                design, why = Replacement(), "n_tuples alone asks for independent tuples"
            elif Balanced.suits(problem):
                design, why = Balanced(), "a pair statistic with too many tuples to visit"
            else:
                design, why = Replacement(), "too many tuples to visit"
        if not self.adaptive:
            return self._or_partition(problem, Step(design, self.n_tuples or 0, why))
        least = _LEAST_PARTNERS * design.rounds(problem).per_row
        if self._chose(design) and self.cap(problem, design) < least:
            design, why = Replacement(), "n_tuples is too few for every row to meet a pool"
        rounds = design.rounds(problem)
        budget = min(rounds.start, self.cap(problem, design))
        return self._or_complete(problem, Step(design, budget, why))

    def _chose(self, design: Design) -> bool:
        """Whether `auto` chose `balanced`, and so may still change its mind."""
        return isinstance(self.design, Auto) and isinstance(design, Balanced)

    def cap(self, problem: Problem, design: Design) -> int:
        """The most tuples in one round."""
        return design.drawable(problem, self.n_tuples or design.rounds(problem).cap)

    def _or_complete(self, problem: Problem, step: Step) -> Step:
        if not isinstance(self.design, Auto):
            return step
        if (why := shortcut(problem)) is not None:
            return Step(Complete(), 0, why)
        sampled = step.budget * step.design.rounds(problem).nanoseconds
        cheap = all_tiles_nanoseconds(problem) <= max(CHEAP_NANOSECONDS, 2 * sampled)
        if cheap and (self.n_tuples is None or problem.n_total <= self.n_tuples):
            return Step(Complete(), 0, "every tuple costs little more than a sample of them")
        return self._or_partition(problem, step)

    def _or_partition(self, problem: Problem, step: Step) -> Step:
        if not isinstance(self.design, Auto) or not isinstance(step.design, Replacement):
            return step
        design, budget = Partition(), step.budget
        if self.adaptive:
            rounds = design.rounds(problem)
            budget = min(max(budget, rounds.first * rounds.per_row), self.cap(problem, design))
        if not (partition.takes_waves(problem, step.budget) and partition.suits(problem, budget)):
            return step
        return Step(design, budget, "independent tuples would move rows again and again")

    def after(
        self, problem: Problem, step: Step, scheme: Estimator, found: Estimate
    ) -> Step | Status:
        """The next round, or the status on this one."""
        degenerate = _degenerate(problem, found) & (self.adaptive or found.exact)
        if found.exact or not self.adaptive:
            return Status(degenerate, True)
        if self._chose(step.design) and (found.rare.any() or _near_a_bound(problem, found)):
            budget = min(_ENOUGH_PER_ROW * sum(problem.sizes), self.cap(problem, Replacement()))
            why = "the event is rare, or the estimate near a bound of the kernel's range"
            return self._or_complete(problem, Step(Replacement(), budget, why))
        cap, rounds = self.cap(problem, step.design), step.design.rounds(problem)
        enough = min(_ENOUGH_PER_ROW * rounds.per_row, cap)
        growth = min(
            self._growth(found, degenerate, enough / step.budget, rounds.margin), rounds.most_growth
        )
        if self.tolerance is None and _may_hide_an_effect(problem, found, degenerate):
            affordable = min(_PATIENT_NANOSECONDS / max(rounds.nanoseconds, 1), cap) / step.budget
            if scheme.can_grow and affordable >= 2:
                growth = max(growth, min(affordable, RARE_GROWTH))
        if growth <= 1:
            return Status(degenerate, self.tolerance is not None or not degenerate.any())
        if step.budget >= cap or (problem.round and not scheme.can_grow):
            return Status(
                degenerate & (step.budget >= enough), False, int(found.n_tuples), rounds.advice
            )
        budget = math.ceil(min(step.budget * growth, cap))
        return self._or_complete(problem, step._replace(budget=budget))

    def _growth(
        self, found: Estimate, degenerate: np.ndarray, until_enough: float, margin: float
    ) -> float:
        """The factor by which the budget must grow for the worst statistic; at most 1 if
        by none.
        """
        mc, aim = found.mc_variance, np.maximum(usual_aim(found.data_variance), found.negligible)
        aim = aim if self.tolerance is None else np.full_like(aim, self.tolerance**2)
        growth = growth_for(mc, aim, margin)
        if self.tolerance is None:
            growth = np.where(np.isnan(found.data_variance), 0.0, growth)
            growth = np.where(degenerate, until_enough, growth)
        return float(np.where(found.rare | np.isnan(mc), RARE_GROWTH, growth).max())


def usual_aim(data_variance: np.ndarray) -> np.ndarray:
    """The Monte Carlo variance whose root is `ERROR_SHARE` of the standard error."""
    return ERROR_SHARE**2 / (1 - ERROR_SHARE**2) * data_variance


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def growth_for(mc_variance: np.ndarray, aim: np.ndarray, margin: float) -> np.ndarray:
    """The factor on the tuples that would meet an aim, with a margin; 0 where it is met."""
    return np.where(mc_variance <= aim, 0.0, margin * mc_variance / aim)


def build(problem: Problem, step: Step) -> Estimator:
    statistic = problem.statistic
    if statistic.support != "all" and not space_of(problem).size:
        if statistic.support == "different labels":
            raise Undefined(NO_TUPLE)
        needs = "two rows with one label"
        if statistic.support == "same and other label":
            needs += " and a third with another"
        raise Undefined(f"sample 1 has no comparable tuple: {statistic.name} needs {needs}")
    scheme = step.design.build(problem, step.budget)
    scheme.check_size()
    return scheme


def _degenerate(problem: Problem, found: Estimate) -> np.ndarray:
    """Where the first-order variance is not clearly positive."""
    if found.exact and min(problem.sizes) < LEAST_ROWS_FOR_DEGENERACY:
        return np.zeros(len(found.value), bool)
    return (found.data_variance < found.noise_floor) & ~found.rare


def _may_hide_an_effect(problem: Problem, found: Estimate, degenerate: np.ndarray) -> bool:
    """A degenerate kernel's error is nearly all the draw's, so more tuples keep lowering it."""
    hidden = np.abs(found.value) < _ERRORS_TO_AN_EFFECT * np.sqrt(found.mc_variance)
    return problem.statistic.traits.degenerate_at_zero and bool((degenerate & hidden).any())


def _near_a_bound(problem: Problem, found: Estimate) -> bool:
    low, high = problem.statistic.bounds
    reach = _ERRORS_TO_A_BOUND * np.sqrt(found.mc_variance)
    return bool(((found.value - reach <= low) | (found.value + reach >= high)).any())

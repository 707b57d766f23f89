"""The height of the ROC curve at some false-positive rates, with its error.

At a rate, a row has passed the threshold, or has not, or has in part if it ties with it. The
height is the share of the positives that have. A negative that has passed moves the threshold, and
so lowers the height by the slope of the curve.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from ..._utils.sorting import sort_order
from ..._utils.sums import either, merged
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.moments import Powers, Weighting
from ...inference.statistic import BoundStatistic
from ...inference.tag_sums import Influence, TagSums
from ...ranks.sums import sums_by_rank
from ...samples.records import Records, picked
from ..exact.base import Exact
from .algorithm import is_point, keys_of
from .ordering import Around, Ordering
from .passing import SAME_RATE, passed_by_unit, passed_under_both
from .rank_sums import against_baseline, labelled

_SLOPE_ERRORS = 2
"""The slope is taken across so many standard errors of the rate, each way."""


@np.errstate(divide="ignore", invalid="ignore")
def slope_ends(rates: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The lower and the upper rates between which the curve's slope is taken."""
    reach = np.maximum(_SLOPE_ERRORS * np.sqrt(rates * (1 - rates) / negatives), 1 / negatives)
    return np.clip([rates - reach, rates + reach], 0, 1)


class Reading(NamedTuple):
    """What a curve reports at its points, as a function of the heights."""

    values: np.ndarray
    gain: np.ndarray | float = 1.0
    """Their derivative by the heights."""
    tilt: np.ndarray | float = 0.0
    """Their derivative by the logarithm of the weight of class 0, or negated, of class 1."""


class Height(Enum):
    """What a curve gives at its points.

    All but the first are read from the ROC curve with its classes swapped and its scores turned
    round. A rate is then 1 less the recall, and a height 1 less the false-positive rate.
    """

    TPR = auto()
    FPR = auto()
    PRECISION = auto()


@np.errstate(divide="ignore", invalid="ignore")
def read_as(
    height: Height, heights: np.ndarray, rates: np.ndarray, odds: float | np.ndarray
) -> Reading:
    """`odds` is the weight of the negatives over that of the positives."""
    if height is Height.TPR:
        return Reading(heights)
    if height is Height.FPR:
        return Reading(1 - heights, np.full(heights.shape, -1.0), np.zeros(heights.shape))
    odds = odds / (1 - rates)
    precision = 1 / (1 + odds * (1 - heights))
    return Reading(precision, odds * precision**2, precision * (1 - precision))


class Passed(NamedTuple):
    """Sums over the rows of one class, with the scores and then the rates on the last two axes."""

    sums: np.ndarray
    """With p for how far a row has passed: the sums of
     w p, w^2 p, w^2 p^2, and w^2 p times the baseline's p."""
    beside: np.ndarray
    """Of w p just before each rate, and at both ends of its slope."""
    thresholds: np.ndarray
    """From `_lowest`, or with swapped classes from `_lowest_left`."""
    squares: float
    """Of the weights."""
    by_tag: TagSums | None
    """Of w p, and with the weights for rows."""

    def merge(self, other: "Passed") -> "Passed":
        return Passed(
            self.sums + other.sums,
            self.beside + other.beside,
            np.minimum(self.thresholds, other.thresholds),
            self.squares + other.squares,
            either(self.by_tag, other.by_tag),
        )


class CurveSums(NamedTuple):
    classes: dict[int, Passed]

    def merge(self, other: "CurveSums") -> "CurveSums":
        return CurveSums(merged(self.classes, other.classes))


class Curve(Ordering):
    """The curve's heights. Its records also have each score as a float, for the thresholds.

    A record that stands for many rows has the sum of the "squares" of their weights.
    """

    slope_ends: np.ndarray

    def __init__(
        self,
        statistic: BoundStatistic,
        exact: Exact,
        dependence: Dependence,
        rates: np.ndarray,
        height: Height,
    ) -> None:
        super().__init__(statistic, exact, dependence)
        self.rates, self.height = rates, height
        self.sent_bytes += 16 * self.stages
        self.working_bytes += 32 + 64 * self.stages

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = super().prepared(totals, keys)
        prepared.slope_ends = slope_ends(self.rates, prepared.counts[0])
        return prepared

    def spans(
        self, keys: np.ndarray, records: Records, point: bool, context: Around | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The false-positive rate before each row's ties and after, for a key range in order."""
        rising, _, ties = context or (*self._ends, np.zeros(2))
        if point:
            below, tied = np.zeros(len(keys)), ties[0]
        else:
            negatives = (records["classes"] == 0) * self.scales[0] * records.get("weights", 1.0)
            below, tied, _ = sums_by_rank(keys, negatives, np.array([0, len(keys)]))
        total = self.weights[0] * self.scales[0]
        passed = total - rising[1] - below
        return np.maximum(passed - tied, 0) / total, np.maximum(passed, 0) / total

    def solve(  # type: ignore[override]
        self, stage: int, key_range: int, records: Records, context: Around | None
    ) -> Records | CurveSums:
        keys, records = self.in_order(stage, key_range, records)
        start, end = self.spans(keys, records, is_point(key_range), context)
        records |= {f"start {stage}": start, f"end {stage}": end}
        if stage + 1 < self.stages:
            return records
        scores = [
            {name: records[f"{name} {j}"] for name in ("start", "end")} for j in range(self.stages)
        ]
        return self.summed(records, scores)

    def solve_score(self, j: int, records: Records) -> Records:
        order, keys = sort_order(records[keys_of(j)])
        spans = np.empty((2, len(keys)))
        spans[:, order] = self.spans(keys, labelled(records, order), False, None)
        return {"start": spans[0], "end": spans[1]}

    def summed(self, records: Records, scores: Sequence[Records]) -> CurveSums:  # type: ignore[override]
        by_class = {k: np.flatnonzero(records["classes"] == k) for k in (0, 1)}
        return CurveSums(
            {
                k: self._passed(k, picked(records, rows), [picked(own, rows) for own in scores])
                for k, rows in by_class.items()
                if len(rows)
            }
        )

    def _passed(self, k: int, records: Records, scores: Sequence[Records]) -> Passed:
        weights = records.get("weights", np.ones(len(records["classes"]))) / self.weights[k]
        squares = records["squares"] / self.weights[k] ** 2 if "squares" in records else weights**2
        rates, shape = self.rates, (len(scores), len(self.rates))
        sums, beside, thresholds = (
            np.zeros((4, *shape)),
            np.empty((3, *shape)),
            np.empty((2, *shape)),
        )

        def add_up(units: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            """The sums by unit. Those over all rows come with them."""
            by_unit = np.zeros((count, *shape))
            for j, own in enumerate(scores):
                rows = own["start"], own["end"], weights, squares
                by_unit[:, j], sums[1:3, j] = passed_by_unit(*rows, rates, units, count)
            sums[0] = by_unit.sum(axis=0)
            return by_unit.reshape(count, -1, 1), np.bincount(units, weights, count)

        by_tag = None
        if "tags" in records:
            by_tag = self.dependence.sums_by_unit(k, records["tags"], add_up)
        else:
            add_up(np.zeros(len(weights), np.int32), 1)
        for j, own in enumerate(scores):
            rows = own["start"], own["end"], weights
            if self.statistic.traits.paired:
                baseline = scores[-1]["start"], scores[-1]["end"]
                sums[3, j] = passed_under_both(*rows[:2], *baseline, squares, rates)
            if k:
                beside[:, j] = [
                    _heights(*rows, at) for at in (rates - 2 * SAME_RATE, *self.slope_ends)
                ]
            if k and self.height is not Height.TPR:
                beside[0, j] = _heights(own["end"], own["end"], weights, rates)
            found = _lowest if self.height is Height.TPR else _lowest_left
            thresholds[:, j] = found(own, records[f"score {j}"], rates)
        return Passed(sums, beside if k else np.zeros(()), thresholds, squares.sum(), by_tag)

    def _reading(self, state: CurveSums) -> Reading:
        heights = rounded(state.classes[1].sums[0])
        return read_as(self.height, heights, self.rates, self.weights[1] / self.weights[0])

    def _lines(self, state: CurveSums) -> list[tuple[np.ndarray, np.ndarray]]:
        """Per class, a row's influence over its share, as a factor on p and a constant."""
        (_, lower, upper), (_, gain, tilt) = state.classes[1].beside, self._reading(state)
        slope = (upper - lower) / np.diff(self.slope_ends, axis=0)
        factors = -gain * slope, gain * np.ones(slope.shape)
        return [
            (factor, sign * tilt - factor * state.classes[k].sums[0])
            for k, (factor, sign) in enumerate(zip(factors, (1, -1)))
        ]

    def finish(self, state: CurveSums) -> Estimate:  # type: ignore[override]
        influence, classes = [], [state.classes[0], state.classes[1]]
        for own, (a, b), count in zip(classes, self._lines(state), self.counts):
            _, first, second, both = own.sums
            squares = a**2 * second + 2 * a * b * first + b**2 * own.squares
            squares = np.where(squares > 1e-12 * a**2 * own.squares, squares, 0)
            if self.statistic.traits.paired:
                both = a * (a[-1] * both + b[-1] * first)
                both += b * (a[-1] * first[-1] + b[-1] * own.squares)
                apart = (squares + squares[-1])[:-1]
                squares = apart - 2 * both[:-1]
                squares = np.where(squares > 1e-12 * (apart + own.squares), squares, 0)
            root = np.sqrt(squares).ravel()
            higher = np.zeros(len(root)), np.full(len(root), 1 / count)
            influence.append(Powers(count, root, *higher, Weighting.even(1 / own.squares)))
        values = against_baseline(self.statistic, self._reading(state).values).ravel()
        worth = [round(1 / own.squares, 9) for own in classes]
        found = Estimate.complete(values, influence, [int(n) for n in self.counts], (1, 1), worth)
        thresholds, reached = np.minimum(classes[0].thresholds, classes[1].thresholds)
        beside = thresholds, rounded(classes[1].beside[0]), reached
        return with_extras(found, self.statistic, self.rates, self.height, beside)

    def influence(self, part: CurveSums, whole: CurveSums) -> Influence:  # type: ignore[override]
        lines, found = self._lines(whole), {}
        for k, own in part.classes.items():
            if (by_tag := own.by_tag) is not None:
                a, b = lines[k]
                moved = by_tag.sums.reshape(-1, *a.shape) * a + np.multiply.outer(by_tag.masses, b)
                sums = against_baseline(self.statistic, moved.swapaxes(0, 1)).swapaxes(0, 1)
                found[k] = by_tag._replace(sums=sums.reshape(len(sums), 1, -1))
        return found


def with_extras(
    found: Estimate,
    statistic: BoundStatistic,
    rates: np.ndarray,
    height: Height,
    beside: Sequence[np.ndarray],
) -> Estimate:
    """`beside` has the thresholds, the heights just before the rates, and the thresholds' rates.

    With swapped classes, those heights are the thresholds' own.
    """
    if height is Height.PRECISION:  # a share of the rows that pass, which may be very few
        positives, _ = found.effective_sizes or found.sizes
        passing = positives * np.resize(1 - rates, found.value.shape[-1])
        passing = passing if statistic.traits.paired else passing / found.value
        found = replace(found, effective_sizes=[passing, passing])
    if statistic.traits.paired:
        return found
    thresholds, left, reached = (own.reshape(found.value.shape) for own in beside)
    if height is Height.PRECISION:
        return replace(found, extras={"threshold": thresholds, "threshold_recall": 1 - reached})
    if height is Height.FPR:
        own_rates = {"threshold_tpr": 1 - reached, "threshold_fpr": 1 - left}
        return replace(found, extras={"threshold": thresholds, **own_rates})
    reached = np.maximum(-reached, 0)
    return replace(
        found, extras={"threshold": thresholds, "tpr_left": left, "threshold_fpr": reached}
    )


def rounded(heights: np.ndarray) -> np.ndarray:
    """The shares of all positives add up to 1 only nearly."""
    return np.where(heights > 1 - 1e-10, 1.0, heights)


def _heights(
    start: np.ndarray, end: np.ndarray, weights: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    order, heights = np.argsort(rates), np.empty(len(rates))
    units = np.zeros(len(start), np.int32)
    (heights[order],), _ = passed_by_unit(start, end, weights, weights, rates[order], units, 1)
    return heights


def _lowest(spans: Records, scores: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Of the rows that have passed whole: the lowest score, and the highest end, negated."""
    least = _least_by_rate(spans["end"], [scores, -spans["end"]], rates)
    return np.minimum.accumulate(least[:, :-1], axis=1)


def _lowest_left(spans: Records, scores: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Of the rows that have not passed whole: the lowest score, and the lowest start."""
    least = _least_by_rate(spans["end"], [scores, spans["start"]], rates)
    return np.minimum.accumulate(least[:, :0:-1], axis=1)[:, ::-1]


def _least_by_rate(end: np.ndarray, columns: list[np.ndarray], rates: np.ndarray) -> np.ndarray:
    least, whole = np.full((2, len(rates) + 1), np.inf), np.searchsorted(rates, end - SAME_RATE)
    for own, column in zip(least, columns):
        np.minimum.at(own, whole, column)
    return least

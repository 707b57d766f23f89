"""The heights of the ROC curve at some false-positive rates."""

from dataclasses import dataclass

import numpy as np

from ..._utils.jit import in_place, read_only
from ..._utils.sorting import sort_order
from ..._utils.sums import segment_numbers
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.moments import bessel
from ...inference.statistic import BoundStatistic
from ...ranks.sums import sums_by_rank
from ..binned.curve import BinnedCurve
from ..binned.scheme import BinnedScans
from ..groups.segments import VALUES_AT_ONCE, Segments, Swept
from ..scheme import Estimator, Problem
from ..sorted.curve import (
    Curve,
    Height,
    read_as,
    rounded,
    slope_ends,
    with_extras,
)
from ..sorted.passing import SAME_RATE, all_passed_at, passed_at
from ..sorted.rank_sums import against_baseline
from ..sorted.scheme import Sorted


@dataclass(frozen=True)
class Heights(Sorted):
    rates: tuple[float, ...] = ()
    """Rising."""
    height: Height = Height.TPR

    can_bin = True

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Curve:
        return Curve(statistic, self, dependence, np.array(self.rates), self.height)

    def binned(self, problem: Problem, pool_rows: int) -> Estimator:
        algorithm = self.algorithm(problem.statistic, problem.dependence)
        return BinnedScans(problem, pool_rows, BinnedCurve(algorithm))

    def values_a_row(self, statistic: BoundStatistic) -> int:
        return 4 * self.orders * len(self.rates)

    def takes(self, segments: Segments) -> np.ndarray:
        fits = segments.tops[-1] * self.values_a_row(segments.statistic) <= 4 * VALUES_AT_ONCE
        return np.full(segments.count, fits)

    @np.errstate(divide="ignore", invalid="ignore")
    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        statistic, records, (edges,) = segments.statistic, segments.records, segments.edges
        rates, samples = np.array(self.rates), 2 * segments.numbers + records["classes"]
        weights = records.get("weights", np.ones(edges[-1]))
        masses = np.bincount(samples, weights, 2 * segments.count)
        defined = chosen & ((masses > 0) & (masses < np.inf)).reshape(-1, 2).all(axis=1)
        shares = weights / masses[samples]
        ends = slope_ends(rates, segments.sizes[:, :1]).swapaxes(0, 1).copy()
        found = np.zeros((self.orders, segments.count, 4, len(rates)))
        influence = np.zeros((self.orders, edges[-1] * by_row, len(rates)))
        for j, keys in enumerate(self.numbers(segments.rows[0])):
            order, keys = sort_order(keys, edges)
            positive, own = records["classes"].take(order), shares.take(order)
            _, tied, above = sums_by_rank(keys, own * (1 - positive), edges)
            rows = above, tied, positive, own, order, read_only(records[f"score {j}"])
            points = rates, ends, self.height is not Height.TPR
            _trace(*rows, read_only(edges), defined, *points, found[j], influence[j])
        found[:, :, [0, 2]] = rounded(found[:, :, [0, 2]])
        if self.height is not Height.TPR:
            odds = (masses[1::2] / masses[::2])[:, None]
            found[:, :, 0], gain, tilt = read_as(self.height, found[:, :, 0], rates, odds)
            if by_row:
                influence *= np.take(gain, segments.numbers, axis=1)
                signed = np.where(records["classes"], -shares, shares)[:, None]
                influence += signed * np.take(tilt, segments.numbers, axis=1)

        def side_by_side(by_score: np.ndarray) -> np.ndarray:
            return np.moveaxis(by_score, 0, 1).reshape(by_score.shape[1], statistic.shape[0])

        def conclude(estimate: Estimate) -> Estimate:
            beside = np.moveaxis(found[:, defined, 1:], (2, 1), (0, 1))
            return with_extras(estimate, statistic, rates, self.height, list(beside))

        values, influence = (
            side_by_side(against_baseline(statistic, own)) for own in (found[:, :, 0], influence)
        )
        variance = None
        if self.height is Height.PRECISION and by_row:
            squares = influence**2 * bessel(segments.sizes).ravel()[samples, None]
            variance = np.add.reduceat(squares, edges[:-1])
        return Swept(values, defined, influence, shares, variance=variance, conclude=conclude)


@dataclass(frozen=True)
class SwappedHeights(Heights):
    """Its statistic has the classes swapped and the scores turned round."""

    can_bin = False


@in_place
def _trace(
    starts: np.ndarray,
    widths: np.ndarray,
    positive: np.ndarray,
    shares: np.ndarray,
    order: np.ndarray,
    scores: np.ndarray,
    edges: np.ndarray,
    defined: np.ndarray,
    rates: np.ndarray,
    slope_ends: np.ndarray,
    swapped: bool,
    found: np.ndarray,
    influence: np.ndarray,
) -> None:
    """Fill in each segment's height, what `with_extras` takes, and any influence values.

    The rows are in the order of their scores, and `order` has their places.
    """
    for s in range(len(defined)):
        first, last = edges[s], edges[s + 1]
        for r in range(len(rates) if defined[s] else 0):
            rate, lower, upper = rates[r], slope_ends[s, 0, r], slope_ends[s, 1, r]
            height = left = rise = reached = 0.0
            lowest = last
            for i in range(last - 1, first - 1, -1):
                start, width = starts[i], widths[i]
                if start > upper + SAME_RATE:
                    break
                passed = passed_at(start, width, rate)
                is_whole = start + width - SAME_RATE <= rate
                lowest = i if is_whole else lowest
                if positive[i]:
                    height += shares[i] * passed
                    before = passed_at(start, width, rate - 2 * SAME_RATE)
                    left += shares[i] * (1.0 * is_whole if swapped else before)
                    rise += shares[i] * (
                        passed_at(start, width, upper) - passed_at(start, width, lower)
                    )
                else:
                    reached += shares[i] * passed
            found[s, 0, r], found[s, 1, r], found[s, 2, r] = height, np.inf, left
            if swapped:
                left_over = max(lowest - 1, first)
                found[s, 1, r], found[s, 3, r] = scores[order[left_over]], starts[left_over]
            elif lowest < last:
                found[s, 1, r] = scores[order[lowest]]
                found[s, 3, r] = -min(starts[lowest] + widths[lowest], 1.0)
            slope, height = rise / (upper - lower), 1.0 if height > 1 - 1e-10 else height
            for i in range(first, last if len(influence) else first):
                passed = passed_at(starts[i], widths[i], rate)
                moved = passed - height if positive[i] else slope * (reached - passed)
                influence[np.uint64(order[i]), r] = shares[i] * moved


@_trace.in_numpy(80, lambda starts, *rest: len(starts) * len(rest[7]))
def _(*arguments: np.ndarray) -> None:
    starts, widths, positive, shares, order, scores, edges, defined = arguments[:8]
    rates, slope_ends, swapped, found, influence = arguments[8:]
    numbers, rows = segment_numbers(edges), defined.repeat(np.diff(edges))
    firsts, lasts = edges[:-1][defined], edges[1:][defined]

    def total(passed: np.ndarray, k: int) -> np.ndarray:
        return np.bincount(numbers[::-1], (shares * passed * (positive == k))[::-1], len(defined))

    for r, rate in enumerate(rates):
        lower, upper = slope_ends[:, :, r].T
        passed, before, low, high = (
            all_passed_at(starts, widths, own)
            for own in (rate, rate - 2 * SAME_RATE, lower[numbers], upper[numbers])
        )
        height, whole = total(passed, 1), starts + widths - SAME_RATE <= rate
        lowest = lasts - np.bincount(numbers[whole], minlength=len(defined))[defined]
        at = np.maximum(lowest - 1, firsts) if swapped else np.minimum(lowest, lasts - 1)
        threshold, reached = scores[order[at]].astype(float), starts[at]
        if not swapped:
            threshold[lowest == lasts] = np.inf
            reached = np.where(lowest < lasts, -np.minimum(reached + widths[at], 1.0), 0)
        own = height[defined], threshold, total(whole if swapped else before, 1)[defined], reached
        found[defined, :, r] = np.column_stack(own)
        if len(influence):
            slope = total(high - low, 1) / (upper - lower)
            of_negative = slope[numbers] * (total(passed, 0)[numbers] - passed)
            moved = np.where(positive, passed - rounded(height)[numbers], of_negative)
            influence[order[rows], r] = (shares * moved)[rows]

"""How far rows have passed the threshold at some rising false-positive rates.

A row's ties take up the rates from its `start` to its `end`, and between those it passes in part.
"""

from collections.abc import Iterator

import numpy as np

from ..._utils.jit import also_in_loops, in_place, read_only

SAME_RATE = 1e-13
"""Rates that differ by less are the same."""


@also_in_loops
def passed_at(start: float, width: float, rate: float) -> float:
    """How far one row has passed at a rate, if its ties take up `width` of the rate."""
    if start + width - SAME_RATE <= rate:
        return 1.0
    return (rate - start) / width if rate > start + SAME_RATE else 0.0


@np.errstate(divide="ignore", invalid="ignore")
def all_passed_at(start: np.ndarray, width: np.ndarray, rate: np.ndarray | float) -> np.ndarray:
    """`passed_at`, for many rows."""
    in_part = np.where(rate > start + SAME_RATE, (rate - start) / width, 0.0)
    return np.where(start + width - SAME_RATE <= rate, 1.0, in_part)


def passed_by_unit(
    start: np.ndarray,
    end: np.ndarray,
    weights: np.ndarray,
    weight_squares: np.ndarray,
    rates: np.ndarray,
    units: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """With p for how far a row has passed: the sums of w p by unit, and of w^2 p and w^2 p^2."""
    whole, steps = np.searchsorted(rates, end - SAME_RATE), len(rates) + 1
    places = whole if count == 1 else units.astype(np.int64) * steps + whole
    by_unit = _up_to(np.bincount(places, weights, count * steps).reshape(count, steps))
    squares = np.tile(_up_to(np.bincount(whole, weight_squares, steps)), (2, 1))
    rows = np.flatnonzero(np.append(-np.inf, rates).take(whole) > start + SAME_RATE)
    first = np.searchsorted(rates, start[rows] + SAME_RATE, "right")
    tied = (own[rows] for own in (whole, start, end, weights, weight_squares, units.astype(int)))
    _add_in_part(first, *tied, read_only(rates), by_unit, squares)
    return by_unit, squares


def _up_to(steps: np.ndarray) -> np.ndarray:
    return steps[..., :-1].cumsum(axis=-1, dtype=float)


def _each_rate(first: np.ndarray, whole: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each rate at which some rows pass in part, with those rows."""
    for r in range(first.min(initial=2**62), whole.max(initial=0)):
        yield r, np.flatnonzero((first <= r) & (r < whole))


def _parts(first: np.ndarray, whole: np.ndarray, *rest: np.ndarray) -> float:
    return float((whole - first).sum())


@in_place
def _add_in_part(
    first: np.ndarray,
    whole: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    weights: np.ndarray,
    weight_squares: np.ndarray,
    units: np.ndarray,
    rates: np.ndarray,
    by_unit: np.ndarray,
    squares: np.ndarray,
) -> None:
    for i in range(len(first)):
        for r in range(np.uint64(first[i]), np.uint64(whole[i])):
            passed = (rates[r] - start[i]) / (end[i] - start[i])
            by_unit[units[i], r] += weights[i] * passed
            squares[0, r] += weight_squares[i] * passed
            squares[1, r] += weight_squares[i] * passed * passed


@_add_in_part.in_numpy(20, _parts)
def _(*arguments: np.ndarray) -> None:
    first, whole, start, end, weights, weight_squares, units, rates, by_unit, squares = arguments
    for r, rows in _each_rate(first, whole):
        passed = (rates[r] - start[rows]) / (end[rows] - start[rows])
        np.add.at(by_unit[:, r], units[rows], weights[rows] * passed)
        once = weight_squares[rows] * passed
        squares[:, r] += once.sum(), (once * passed).sum()


def passed_under_both(
    start: np.ndarray,
    end: np.ndarray,
    other_start: np.ndarray,
    other_end: np.ndarray,
    weight_squares: np.ndarray,
    rates: np.ndarray,
) -> np.ndarray:
    """The sum of w^2 times how far a row has passed under each of two scores."""
    first, whole = (
        np.searchsorted(rates, np.maximum(*own) - SAME_RATE)
        for own in ((start, other_start), (end, other_end))
    )
    sums = _up_to(np.bincount(whole, weight_squares, len(rates) + 1))
    tied = np.flatnonzero(first < whole)
    rows = first, whole, start, end - start, other_start, other_end - other_start, weight_squares
    _add_both_in_part(*(own[tied] for own in rows), read_only(rates), sums)
    return sums


@in_place
def _add_both_in_part(
    first: np.ndarray,
    whole: np.ndarray,
    start: np.ndarray,
    width: np.ndarray,
    other_start: np.ndarray,
    other_width: np.ndarray,
    weight_squares: np.ndarray,
    rates: np.ndarray,
    sums: np.ndarray,
) -> None:
    for i in range(len(first)):
        for r in range(first[i], whole[i]):
            one = passed_at(start[i], width[i], rates[r])
            sums[r] += weight_squares[i] * one * passed_at(other_start[i], other_width[i], rates[r])


@_add_both_in_part.in_numpy(40, _parts)
def _(*arguments: np.ndarray) -> None:
    first, whole, start, width, other_start, other_width, weight_squares, rates, sums = arguments
    for r, rows in _each_rate(first, whole):
        one = all_passed_at(start[rows], width[rows], rates[r])
        other = all_passed_at(other_start[rows], other_width[rows], rates[r])
        sums[r] += (weight_squares[rows] * one * other).sum()

"""The chance that one row of each class is in order: the AUC, and the VUS."""

import math
from dataclasses import dataclass

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ..._utils.sorting import group_by, sort_order
from ...inference.dependence import Dependence
from ...inference.no_association import of_two_classes, run_lengths, spread_of
from ...inference.statistic import BoundStatistic
from ...samples.records import picked
from ...samples.rows import Rows, join
from ..binned.rank_sums import BinnedRankSums
from ..binned.scheme import BinnedScans
from ..groups.segments import Segments, Swept
from ..scheme import Estimator, Problem
from ..sorted.algorithm import Algorithm
from ..sorted.ordering import Ordering, has_null, project_masses, project_two
from ..sorted.rank_sums import against_baseline, classes_and_weights, tally_of
from ..sorted.scheme import Sorted
from ..sorted.two_classes import TwoClasses
from .base import Exact
from .between import Apart

_MOST_COUNTED = 128
"""The pairs of a segment of so many rows are counted sooner than its rows are sorted."""


@dataclass(frozen=True)
class Increasing(Sorted):
    can_bin = sorts_classes = True

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        bare = self.orders == 1 and not statistic.weighted and not dependence.tagged
        kind = TwoClasses if bare and len(statistic.degrees) == 2 else Ordering
        return kind(statistic, self, dependence)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        return _sweep_classes(segments, self, by_row)

    def binned(self, problem: Problem, pool_rows: int) -> Estimator:
        algorithm = Ordering(problem.statistic, self, problem.dependence)
        return BinnedScans(problem, pool_rows, BinnedRankSums(algorithm))

    def with_weights(self) -> Exact:
        return self

    def between(self) -> Exact:
        """The algorithm for two classes, as the agreement of the score with the class."""
        return Apart(self.numbers, self.orders + 1, self.key_bytes)

    def sums_over(self, own: Rows, others: Rows, k: int) -> np.ndarray:
        line = np.sort(others[0])
        below = (np.searchsorted(line, own[0], "left") + np.searchsorted(line, own[0], "right")) / 2
        return below if k else others.size - below


def _sweep_classes(segments: Segments, exact: Exact, by_row: bool) -> Swept:
    statistic, records = segments.statistic, segments.records
    scores = [join(own) for own in zip(*map(exact.numbers, segments.rows))]
    places, edges = None, segments.edges[0]
    if len(segments.rows) > 1:  # the classes of a segment must lie together
        places, edges = group_by(segments.numbers, segments.count)
        records, scores = picked(records, places), [keys[places] for keys in scores]
    masses = np.zeros((segments.count, len(statistic.degrees)))
    values, influence = (
        np.zeros((len(scores), len(masses))),
        np.zeros((len(scores), edges[-1] * by_row)),
    )
    spreads = np.zeros(values.shape)
    if masses.shape[1] == 2 and not (by_row or statistic.weighted):
        for j, keys in enumerate(scores):
            values[j], spreads[j] = _bare_aucs(keys, records["classes"], edges, has_null(statistic))
        values /= np.maximum(2.0 * segments.sizes[:, 0] * segments.sizes[:, 1], 1)
        swept = Swept(against_baseline(statistic, values).T, segments.has_tuples, np.zeros((0, 0)))
        return _with_null(swept, segments, spreads, None)
    for j, keys in enumerate(scores):
        order, keys = sort_order(keys, edges)
        given = read_only(keys), order, *classes_and_weights(records), edges
        _increasing(*given, masses, values[j], influence[j])
        if has_null(statistic):
            spreads[j] = _spreads(read_only(keys), edges)
    if places is not None and by_row:
        influence[:, places] = influence.copy()
    swept = Swept(
        against_baseline(statistic, values).T,
        np.all([(own > 0) & (own < np.inf) for own in masses.T], axis=0),
        against_baseline(statistic, influence).T,
    )
    if not statistic.weighted:
        return _with_null(swept, segments, spreads, None)
    weights, classes = segments.records["weights"], segments.records["classes"]
    with np.errstate(invalid="ignore"):
        shares = weights / masses[segments.numbers, classes]
    return _with_null(swept, segments, spreads, shares)._replace(shares=shares, weights=weights)


@np.errstate(divide="ignore")
def _with_null(
    swept: Swept, segments: Segments, spreads: np.ndarray, shares: np.ndarray | None
) -> Swept:
    if not has_null(segments.statistic):
        return swept
    negatives, positives = segments.sizes.T
    squares = 1 / negatives + 1 / positives
    if shares is not None:
        squares = np.bincount(segments.numbers, shares**2, segments.count)
    return swept._replace(null_variance=of_two_classes(spreads, negatives + positives, squares).T)


def _bare_aucs(
    keys: np.ndarray, classes: np.ndarray, edges: np.ndarray, with_spreads: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Per segment, twice the pairs whose positive scores higher, and once those that tie.

    Beside that, the spread of its ranks.
    """
    sizes, (halves, spreads) = np.diff(edges), np.zeros((2, len(edges) - 1))
    _count_pairs(
        read_only(keys), read_only(classes), edges, np.empty((2, _MOST_COUNTED), keys.dtype), halves
    )
    if with_spreads:
        _count_ties(read_only(keys), edges, spreads)
    if (long := sizes > _MOST_COUNTED).any():
        rows, edges = long.repeat(sizes), np.append(0, np.cumsum(sizes[long]))
        order, keys = sort_order(keys[rows], edges)
        halves[long] = _count_sorted(keys, classes[rows].take(order), edges)
        spreads[long] = _spreads(read_only(keys), edges)
    return halves, spreads


@compiled
def _spreads(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The spread of each segment's ranks, from its sorted keys."""
    spreads, ties = np.zeros(len(edges) - 1), np.empty(len(keys), np.uint32)
    for s in range(len(spreads)):
        first, last = edges[s], edges[s + 1]
        if last > first:
            run_lengths(keys[first:last], ties[first:last])
            spreads[s] = spread_of(ties[first:last], float(last - first))
    return spreads


@per_row
def _count_ties(keys: np.ndarray, edges: np.ndarray, spreads: np.ndarray) -> None:
    for s in range(len(spreads)):
        first, last, cubes = np.uint64(edges[s]), np.uint64(edges[s + 1]), 0
        if not 0 < last - first <= _MOST_COUNTED:
            continue
        for i in range(first, last):
            key, before = keys[i], 0
            for earlier in range(first, i):
                before += keys[earlier] == key
            cubes += 1 + 3 * before * (before + 1)
        spreads[s] = 1 - cubes / float(last - first) ** 3


@per_row
def _count_pairs(
    keys: np.ndarray, positive: np.ndarray, edges: np.ndarray, room: np.ndarray, halves: np.ndarray
) -> None:
    negatives, positives = room[0], room[1]
    for s in range(len(halves)):
        if edges[s + 1] - edges[s] > _MOST_COUNTED:
            continue
        n = m = np.uint64(0)
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            negatives[n] = positives[m] = keys[i]
            n, m = n + np.uint64(1 - positive[i]), m + np.uint64(positive[i])
        count = 0
        for high in range(m):
            key = positives[high]
            for low in range(n):
                count += (negatives[low] < key) + (negatives[low] <= key)
        halves[s] = count


@compiled
def _count_sorted(keys: np.ndarray, positive: np.ndarray, edges: np.ndarray) -> np.ndarray:
    halves = np.zeros(len(edges) - 1)
    for s in range(len(halves)):
        count = below = seen = tied_positives = 0
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            same = i > edges[s] and keys[i] == keys[i - np.uint64(1)]
            below, tied_positives = below if same else seen, tied_positives * same
            count += below + seen if positive[i] else tied_positives
            seen, tied_positives = seen + 1 - positive[i], tied_positives + positive[i]
        halves[s] = count
    return halves


@compiled
def _increasing(
    keys: np.ndarray,
    order: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray | None,
    edges: np.ndarray,
    masses: np.ndarray,
    values: np.ndarray,
    influence: np.ndarray,
) -> None:
    """Fill in `masses` and `values` for each segment, and `influence` if it has room."""
    count = masses.shape[1]
    in_order = np.empty(len(keys), np.uint8)
    weighing = np.empty(0 if weights is None else len(keys))
    scales, others, ends, outside = np.ones(count), np.empty(count), np.eye(count + 1), np.zeros(2)
    for s in range(len(values)):
        first, last, mass = edges[s], edges[s + 1], masses[s]
        labels = in_order[first:last]
        own_weights = None if weights is None else weighing[first:last]
        mass[:] = 0
        for i in range(last - first):
            row = np.uint64(order[first + i])
            labels[i] = classes[row]
            if weights is not None:
                weighing[first + i] = weights[row]
            mass[labels[i]] += 1.0 if weights is None else weights[row]
        if not (mass.min() > 0 and mass.max() < np.inf):
            continue
        tuples = 1.0
        for k in range(count):
            if weights is not None or count > 2:  # powers of two keep whole counts exact
                scales[k] = math.ldexp(1.0, -math.frexp(mass[k])[1])
            tuples *= mass[k] * scales[k]
        if count > 2:
            ranks, tied = tally_of(keys[first:last], labels, own_weights, count)
            by_rank = project_masses(tied * scales, ends[0].copy(), ends[-1].copy())
            projections = np.empty(len(labels))
            for i in range(len(labels)):
                projections[i] = by_rank[ranks[i], labels[i]]
        else:
            projections = project_two(keys[first:last], labels, own_weights, scales, outside)
        others[:] = 0
        for i in range(len(labels)):
            others[labels[i]] += projections[i] * (1.0 if weights is None else weighing[first + i])
        values[s] = min(others[-1] * scales[-1] / tuples, 1.0)
        for i in range(len(labels) if len(influence) else 0):
            k, weight = labels[i], 1.0 if weights is None else weighing[first + i]
            gap = projections[i] - others[k] / mass[k]
            influence[np.uint64(order[first + i])] = gap * weight * scales[k] / tuples

"""The chance that one row of each class is in order: the AUC, and the VUS."""

from dataclasses import dataclass

import numpy as np

from ..._utils.jit import per_row, read_only
from ..._utils.sorting import group_by, sort_order
from ..._utils.sums import run_edges, segment_numbers, segment_sums
from ...inference.dependence import Dependence
from ...inference.no_association import of_two_classes, spreads_of
from ...inference.statistic import BoundStatistic
from ...samples.records import Records, picked
from ...samples.rows import Rows, join
from ..binned.rank_sums import BinnedRankSums
from ..binned.scheme import BinnedScans
from ..groups.segments import Segments, Swept
from ..scheme import Estimator, Problem
from ..sorted.algorithm import Algorithm
from ..sorted.broadcast import Broadcasting
from ..sorted.ordering import Ordering, has_null
from ..sorted.projections import project_masses, project_two
from ..sorted.rank_sums import against_baseline, labelled, tally_of
from ..sorted.scheme import Sorted, Sorting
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

    def scheme(self, problem: Problem) -> Estimator:
        scheme = super().scheme(problem)
        if isinstance(scheme, Sorting) and isinstance(scheme.algorithm, TwoClasses):
            return Broadcasting(problem, scheme.algorithm)
        return scheme

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        return _sweep_classes(segments, self, by_row)

    def binned(self, problem: Problem, pool_rows: int) -> Estimator:
        algorithm = Ordering(problem.statistic, self, problem.dependence)
        return BinnedScans(problem, pool_rows, BinnedRankSums(algorithm))

    def with_weights(self) -> Exact:
        return self

    def between(self) -> Exact:
        """The algorithm for two classes, as the agreement of the score with the class."""
        return Apart(self.numbers, self.orders + 1)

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
    masses = segments.sizes.astype(float)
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
    firsts = segment_numbers(edges) * masses.shape[1]
    if statistic.weighted:
        masses.flat[:] = np.bincount(firsts + records["classes"], records["weights"], masses.size)
    for j, keys in enumerate(scores):
        order, keys = sort_order(keys, edges)
        values[j], moves = _increasing(keys, labelled(records, order), edges, firsts, masses)
        if by_row:
            influence[j, order] = moves
        if has_null(statistic):
            spreads[j] = spreads_of(keys, edges)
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
    sizes, found = np.diff(edges), np.zeros((2, len(edges) - 1))
    room = np.empty((2, _MOST_COUNTED), np.uint64)
    _count_short(read_only(keys), read_only(classes), read_only(edges), with_spreads, found, room)
    if (long := sizes > _MOST_COUNTED).any():
        found[:, long] = _count_sorted(keys, classes, sizes, long)
    return found[0], found[1]


def _count_sorted(
    keys: np.ndarray, classes: np.ndarray, sizes: np.ndarray, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows = slice(None) if chosen.all() else chosen.repeat(sizes)
    edges = np.append(0, np.cumsum(sizes[chosen]))
    order, keys = sort_order(keys[rows], edges)
    classes, doubled = classes[rows].take(order), np.full((len(edges) - 1, 2), 2.0)
    halves = project_two(keys, {"classes": classes}, edges, doubled) * classes
    return segment_sums(halves, edges), spreads_of(keys, edges)


@per_row
def _count_short(
    keys: np.ndarray,
    positive: np.ndarray,
    edges: np.ndarray,
    with_spreads: bool,
    found: np.ndarray,
    room: np.ndarray,
) -> None:
    negatives, positives = room[0], room[1]
    for s in range(len(edges) - 1):
        first, last = np.uint64(edges[s]), np.uint64(edges[s + 1])
        if not 0 < last - first <= _MOST_COUNTED:
            continue
        n = m = np.uint64(0)
        for i in range(first, last):
            negatives[n] = positives[m] = keys[i]
            n, m = n + np.uint64(1 - positive[i]), m + np.uint64(positive[i])
        count = cubes = 0
        for high in range(m):
            key = positives[high]
            for low in range(n):
                count += (negatives[low] < key) + (negatives[low] <= key)
        for i in range(first, last if with_spreads else first):
            key, before = keys[i], 0
            for earlier in range(first, i):
                before += keys[earlier] == key
            cubes += 1 + 3 * before * (before + 1)
        found[0, s], found[1, s] = count, with_spreads * (1 - cubes / float(last - first) ** 3)


@_count_short.in_numpy(100, lambda keys, *rest: len(keys))
def _(*arguments: np.ndarray) -> None:
    keys, positive, edges, with_spreads, found, _ = arguments
    short = np.diff(edges) <= _MOST_COUNTED
    found[:, short] = _count_sorted(keys, positive, np.diff(edges), short)
    found[1] *= with_spreads


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _increasing(
    keys: np.ndarray, records: Records, edges: np.ndarray, firsts: np.ndarray, masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's value and each row's influence, which are 0 if a class has no mass.

    The rows are in order. `firsts` has, for each, the place of its segment's first mass.
    """
    classes, weights, count = records["classes"], records.get("weights"), masses.shape[1]
    defined = ((masses > 0) & (masses < np.inf)).all(axis=1)
    scales = np.ldexp(1.0, -np.frexp(masses)[1])  # powers of two keep whole counts exact
    if count == 2:
        projections = project_two(keys, records, edges, scales)
    else:
        runs, ends = run_edges(keys, edges), np.eye(count + 1)[[0, -1]]
        (ranks, tied), of_runs = tally_of(runs, records, count), np.searchsorted(runs, edges)
        tied *= scales.repeat(np.diff(of_runs), axis=0)
        projections = project_masses(tied, ends[0], ends[1], of_runs)[ranks, classes]
    parts, factors = firsts + classes, scales / (masses * scales).prod(axis=1, keepdims=True)
    totals = np.bincount(
        parts, projections if weights is None else projections * weights, masses.size
    ).reshape(masses.shape)
    projections -= (totals / masses).take(parts)
    projections *= factors.take(parts)
    if weights is not None:
        projections *= weights
    if not defined.all():
        projections[~defined.repeat(np.diff(edges))] = 0
    values = totals[:, -1] * scales[:, -1] / (masses * scales).prod(axis=1)
    return np.where(defined, np.minimum(values, 1.0), 0), projections

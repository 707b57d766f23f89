"""The rank statistics of all segments, from one sort of each score."""

import math

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ..._utils.sorting import group_by, sort_order
from ..._utils.sums import segment_sums
from ...kernels.contract import Exact
from ...ranks.sweep import COLUMN, Sweep
from ...samples.rows import join
from ..sorted.agreements import signs_of, with_levels
from ..sorted.algorithm import keys_of, picked
from ..sorted.line import against_baseline, classes_and_weights, tally_of
from ..sorted.ordering import project_masses, project_two
from ..sorted.plane import pair_columns, pair_counts, with_active
from ..sorted.sweeping import unit_scales, within_rounding
from .segments import Segments, Swept

_MOST_COUNTED = 128
"""The pairs of a segment of so many rows are counted sooner than its rows are sorted."""


@np.errstate(divide="ignore", invalid="ignore")
def run_sweep(segments: Segments, exact: Exact, sweep: Sweep) -> Swept:
    """A statistic that is defined by a sweep."""
    statistic, records, (rows,), (edges,) = (
        segments.statistic,
        segments.records,
        segments.rows,
        segments.edges,
    )
    defined, weights, shares = segments.has_tuples, records.get("weights"), None
    if weights is not None:
        samples = segments.numbers * len(statistic.degrees) + records["classes"]
        masses = np.bincount(samples, weights, segments.sizes.size)
        defined = defined & ((masses > 0) & (masses < np.inf)).reshape(segments.count, -1).all(1)
        scales = unit_scales(masses, segments.sizes.ravel())
        records, shares = (
            records | {"weights": weights * scales[samples]},
            weights / masses[samples],
        )
    counts = {}
    if statistic.counted_input is not None:
        positives = segment_sums(records[COLUMN + statistic.counted_input].astype(float), edges)
        defined = defined & (positives > 0) & (positives < np.diff(edges))
        counts["positives"] = positives.astype(np.int64)
    scores = exact.numbers(rows)
    values, influence = np.empty((len(scores), segments.count)), np.empty((len(scores), edges[-1]))
    for j, keys in enumerate(scores):
        order, keys = sort_order(keys, edges)
        values[j], influence[j, order] = sweep.solved(keys, picked(records, order), edges)
    values[:, ~defined] = np.nan
    values = within_rounding(against_baseline(statistic, values), statistic.bounds)
    defined = defined & ~np.isnan(values).any(axis=0)
    swept = Swept(
        values.T, defined, against_baseline(statistic, influence).T, shares, weights, counts=counts
    )
    if statistic.degrees == (2,) and shares is not None:  # a row weighs as much as its pairs
        pairs = shares * (1 - shares)
        total = segment_sums(pairs, edges)[segments.numbers]
        swept = swept._replace(shares=2 * pairs / total, weights=pairs)
    return swept


def sweep_classes(segments: Segments, exact: Exact, by_row: bool) -> Swept:
    """The AUC or the VUS."""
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
    if masses.shape[1] == 2 and not (by_row or statistic.weighted):
        values = np.array([_bare_aucs(keys, records["classes"], edges) for keys in scores])
        values /= np.maximum(2.0 * segments.sizes[:, 0] * segments.sizes[:, 1], 1)
        return Swept(against_baseline(statistic, values).T, segments.has_tuples, np.zeros((0, 0)))
    for j, keys in enumerate(scores):
        order, keys = sort_order(keys, edges)
        given = read_only(keys), order, *classes_and_weights(records), edges
        _increasing(*given, masses, values[j], influence[j])
    if places is not None and by_row:
        influence[:, places] = influence.copy()
    swept = Swept(
        against_baseline(statistic, values).T,
        np.all([(own > 0) & (own < np.inf) for own in masses.T], axis=0),
        against_baseline(statistic, influence).T,
    )
    if not (statistic.weighted and by_row):
        return swept
    weights, classes = segments.records["weights"], segments.records["classes"]
    with np.errstate(invalid="ignore"):
        return swept._replace(shares=weights / masses[segments.numbers, classes], weights=weights)


def _bare_aucs(keys: np.ndarray, classes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Per segment, twice the pairs whose positive scores higher, and once those that tie."""
    sizes, halves = np.diff(edges), np.zeros(len(edges) - 1)
    _count_pairs(
        read_only(keys), read_only(classes), edges, np.empty((2, _MOST_COUNTED), keys.dtype), halves
    )
    if (long := sizes > _MOST_COUNTED).any():
        rows, edges = long.repeat(sizes), np.append(0, np.cumsum(sizes[long]))
        order, keys = sort_order(keys[rows], edges)
        halves[long] = _count_sorted(keys, classes[rows].take(order), edges)
    return halves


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
    """It fills the last three; `influence` only if it has room."""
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


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def sweep_agreement(segments: Segments, exact: Exact, by_row: bool) -> Swept:
    """Kendall's tau or the concordance."""
    statistic, (rows,), (edges,) = segments.statistic, segments.rows, segments.edges
    sizes = np.diff(edges)
    records = {keys_of(stage): keys for stage, keys in enumerate(exact.numbers(rows))}
    records = with_active(records | segments.records)
    everyone, scales = sizes, np.ones(len(sizes))
    if statistic.weighted:
        everyone, exponents = np.frexp(segment_sums(records["weights"], edges))
        scales = np.ldexp(1.0, -exponents)
        records["weights"] = records["weights"] * scales.repeat(sizes)
    records = with_levels(records, edges)
    scores = [signs_of(records, records[keys_of(j)], edges) for j in range(1, exact.orders)]
    columns = pair_columns(statistic, records, scores, everyone.repeat(sizes))
    totals = np.array([[segment_sums(own, edges) for own in each] for each in columns])
    totals, pairs = np.moveaxis(totals, -1, 0), (sizes * (sizes - 1.0))[:, None, None]
    defined = segments.has_tuples & ~statistic.undefined(totals / pairs)
    means = totals[defined] / pairs[defined]
    values, directions = np.zeros(totals.shape[:2]), np.zeros(totals.shape)
    values[defined] = statistic.finalize(means)
    directions[defined] = statistic.gradient(means) * 2 / pairs[defined]
    influence = np.zeros((len(columns), edges[-1] * by_row))
    for j, c in np.ndindex(totals.shape[1:]) if by_row else ():
        centres, factors = totals[:, j, c] / sizes, directions[:, j, c].copy()
        _add_centred(columns[j][c], edges, centres, factors, influence[j])
    counts = (segment_sums(records[name], edges).astype(np.int64) for name in ("active", "pairs"))
    swept = Swept(values, defined, influence.T, counts=pair_counts(statistic, *counts))
    if (counted := statistic.counted_column) is None:
        return swept
    swept = swept._replace(tuple_weights=totals[:, 0, counted] / 2 / scales**2)
    if not by_row:
        return swept
    shares = columns[0][counted] * (2 / totals[:, 0, counted]).repeat(sizes)
    return swept._replace(shares=shares, weights=columns[0][0] if statistic.weighted else None)


@compiled
def _add_centred(
    column: np.ndarray,
    edges: np.ndarray,
    centres: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    for s in range(len(centres)):
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            out[i] += (column[i] - centres[s]) * factors[s]

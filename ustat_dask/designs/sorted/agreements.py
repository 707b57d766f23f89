"""The pairs that each row is in, and how many of them y orders as x does.

A row's level is its place among the distinct values of x. A pair counts if its rows differ in
level and the lower one is active. Every function takes segments, and lets no pair cross their
edges. With weights, a row counts its partners by theirs.
"""

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ..._utils.prefix_sums import add, below, room_for
from ..._utils.sorting import sort_order
from ...samples.records import Records, without
from .algorithm import keys_of

_OF_A_ROW = "levels", "active", "weights"


def with_levels(records: Records, edges: np.ndarray, nets: bool = False) -> Records:
    """The records with "levels" in place of x, the "pairs" of each row, and maybe its "nets".

    Those are its partners in higher levels, less those in lower ones.
    """
    order, x = sort_order(records[keys_of(0)], edges)
    levels = _levels(x, order, read_only(records["active"]), read_only(edges))
    records = without(records, keys_of(0)) | {"levels": levels}
    records["pairs"] = _partners_of(records, edges, None, 1)
    if "weights" in records:
        records["pair weights"] = _partners_of(records, edges, records["weights"], 1)
    if nets:
        records["nets"] = _partners_of(records, edges, records.get("weights"), -1)
    return records


def signs_of(records: Records, y: np.ndarray, edges: np.ndarray) -> Records:
    """Per row, its "signs", and the "ties" that it has in y, itself included."""
    order, y = sort_order(y, edges)
    in_order = {name: records[name].take(order) for name in _OF_A_ROW if name in records}
    signs = _partners_of(in_order, edges, in_order.get("weights"), -1)
    ties, (levels, active) = np.empty_like(signs), (in_order[name] for name in _OF_A_ROW[:2])
    _sweep(
        y, levels, active, read_only(edges), in_order.get("weights"), not active.all(), signs, ties
    )
    found = {"signs": np.empty_like(signs), "ties": np.empty_like(signs)}
    _put_back(order, signs, ties, *found.values())
    return found


def _partners_of(
    records: Records, edges: np.ndarray, weights: np.ndarray | None, sign: int
) -> np.ndarray:
    """A row's partners in higher levels, plus `sign` times those in lower ones."""
    out = np.empty(edges[-1], np.int32 if weights is None else np.float64)
    weights = None if weights is None else read_only(weights)
    _partners(*map(read_only, (records["levels"], records["active"], edges)), weights, sign, out)
    return out


@compiled
def _levels(x: np.ndarray, order: np.ndarray, active: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each row's level in x. At one x, rows that are not active stand above those that are."""
    levels = np.empty(len(x), np.int32)
    for s in range(len(edges) - 1):
        level, first, last = 0, np.uint64(edges[s]), np.uint64(edges[s + 1])
        while first < last:
            stop = _end_of_run(x, first, last)
            both = False
            for i in range(first + np.uint64(1), stop):
                both |= active[np.uint64(order[i])] != active[np.uint64(order[first])]
            for i in range(first, stop):
                row = np.uint64(order[i])
                levels[row] = level + (both and not active[row])
            level, first = level + 1 + both, stop
    return levels


@per_row
def _end_of_run(keys: np.ndarray, first: np.uint64, last: np.uint64) -> np.uint64:
    stop = first + np.uint64(1)
    while stop < last and keys[stop] == keys[first]:
        stop += np.uint64(1)
    return stop


@per_row
def _count_levels(levels: np.ndarray, first: int, last: int) -> int:
    highest = 0
    for i in range(np.uint64(first), np.uint64(last)):
        highest = max(highest, levels[i])
    return highest + 1


@compiled
def _partners(
    levels: np.ndarray,
    active: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray | None,
    sign: int,
    out: np.ndarray,
) -> None:
    masses = np.empty((_count_levels(levels, 0, len(levels)), 2), out.dtype)
    for s in range(len(edges) - 1):
        first, last = np.uint64(edges[s]), np.uint64(edges[s + 1])
        count = _count_levels(levels, edges[s], edges[s + 1])
        for level in range(count):
            masses[level, 0] = masses[level, 1] = 0
        for i in range(first, last):
            mass = 1 if weights is None else weights[i]
            masses[np.uint64(levels[i]), 0] += mass * active[i]
            masses[np.uint64(levels[i]), 1] += mass
        lower = higher = 0
        for level in range(count):
            mirrored = np.uint64(count - 1 - level)
            masses[level, 0], lower = lower, lower + masses[level, 0]
            masses[mirrored, 1], higher = higher, higher + masses[mirrored, 1]
        for i in range(first, last):
            own = np.uint64(levels[i])
            out[i] = masses[own, 1] * active[i] + sign * masses[own, 0]


@compiled
def _sweep(
    y: np.ndarray,
    levels: np.ndarray,
    active: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray | None,
    censored: bool,
    signs: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Sweep up y. `signs` starts as if every partner lay above the row in y.

    A partner turns one step when the sweep reaches the row, and another when it has passed it.
    """
    everyone = np.empty(room_for(_count_levels(levels, 0, len(levels))), signs.dtype)
    actives = np.empty_like(everyone) if censored else everyone
    for s in range(len(edges) - 1):
        first, last, seen = np.uint64(edges[s]), np.uint64(edges[s + 1]), 0
        count = _count_levels(levels, edges[s], edges[s + 1])
        for place in range(room_for(count)):
            everyone[place] = actives[place] = 0
        while first < last:
            stop, tied = _end_of_run(y, first, last), 0
            steps = 2 if stop - first == 1 else 1  # a row is no partner of its own
            for i in range(first, stop):
                lower, up_to = below(actives, everyone, count, levels[i])
                signs[i] += steps * (lower - active[i] * (seen - up_to))
            for i in range(first, stop):
                mass = 1 if weights is None else weights[i]
                add(everyone, count, levels[i], mass)
                if censored:
                    add(actives, count, levels[i], mass * active[i])
                tied += mass
            seen, ties[first] = seen + tied, tied
            for i in range(first, stop if steps == 1 else first):
                lower, up_to = below(actives, everyone, count, levels[i])
                signs[i], ties[i] = signs[i] + lower - active[i] * (seen - up_to), tied
            first = stop


@compiled
def _put_back(
    order: np.ndarray, one: np.ndarray, other: np.ndarray, first: np.ndarray, second: np.ndarray
) -> None:
    for i in range(len(order)):
        first[np.uint64(order[i])], second[np.uint64(order[i])] = one[i], other[i]

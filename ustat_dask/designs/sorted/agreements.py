"""The pairs that each row is in, and how many of them y orders as x does.

A row's level is its place among the distinct values of x. A pair counts if its rows differ in
level and the lower one is active. Every function takes segments, and lets no pair cross their
edges. With weights, a row counts its partners by theirs. With a "force", a pair also weighs that of
its lower row.
"""

import numpy as np

from ..._utils.jit import also_in_loops, in_place, read_only
from ..._utils.prefix_sums import add, below, room_for
from ..._utils.sorting import sort_order
from ..._utils.sums import run_edges, segment_numbers
from ...ranks.sums import earlier_sums, sums_by_rank
from ...samples.records import Records, without
from .algorithm import keys_of


def with_levels(records: Records, edges: np.ndarray) -> Records:
    """The records with "levels" in place of x, and the "pairs" and the "nets" of each row.

    Those are its partners in higher levels, less those in lower ones.
    """
    order, x = sort_order(records[keys_of(0)], edges)
    levels = np.empty(len(x), np.int32)
    _levels(x, order, read_only(records["active"]), read_only(edges), levels)
    records = without(records, keys_of(0)) | {"levels": levels}
    records["pairs"], records["nets"] = _partners_of(records, edges, None)
    if "weights" in records:
        records["pair weights"], records["nets"] = _partners_of(records, edges, records["weights"])
    return records


def with_given_levels(records: Records, levels: np.ndarray, edges: np.ndarray) -> Records:
    """The records with other "levels", and the "nets" that those give."""
    records = records | {"levels": levels.astype(np.int32)}
    return records | {"nets": _partners_of(records, edges, records.get("weights"))[1]}


def signs_of(records: Records, y: np.ndarray, edges: np.ndarray) -> Records:
    """Per row, its "signs", and the "ties" that it has in y, itself included."""
    order, y = sort_order(y, edges)
    levels, signs, active = records["levels"], records["nets"], _force_of(records)
    censored, weights = "force" in records or not active.all(), records.get("weights")
    rows = levels.take(order), active.take(order) if censored else active.copy()
    signs, ties, most = signs.take(order), np.empty_like(signs), int(levels.max(initial=0)) + 1
    weights = None if weights is None else weights.take(order)
    trees = np.empty((1 + censored, room_for(most)), signs.dtype)
    _sweep(y, *rows, weights, read_only(edges), signs, ties, trees)
    found = {"signs": np.empty_like(signs), "ties": np.empty_like(signs)}
    _put_back(order, signs, ties, *found.values())
    return found


def _force_of(records: Records) -> np.ndarray:
    """For each row, the factor on the pairs in which it is the lower."""
    return records["force" if "force" in records else "active"]


def _partners_of(records: Records, edges: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """A row's partners in higher levels plus those in lower ones, and then less those."""
    out = np.empty((2, edges[-1]), np.int32 if weights is None else np.float64)
    weights = None if weights is None else read_only(weights)
    room = np.empty((int(records["levels"].max(initial=0)) + 1, 2), out.dtype)
    active = records["active"] if weights is None else _force_of(records)
    _partners(*map(read_only, (records["levels"], active, edges)), weights, out, room)
    return out


@in_place
def _levels(
    x: np.ndarray, order: np.ndarray, active: np.ndarray, edges: np.ndarray, levels: np.ndarray
) -> None:
    """Each row's level in x. At one x, rows that are not active stand above those that are."""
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


@_levels.in_numpy(30)
def _(*arguments: np.ndarray) -> None:
    x, order, active, edges, levels = arguments
    runs = run_edges(x, edges)
    ranks, late = segment_numbers(runs), ~active[order]
    both = np.bincount(ranks, late, len(runs) - 1) % np.diff(runs) > 0
    lowest = np.append(0, np.cumsum(1 + both))
    of_segments = lowest[np.searchsorted(runs, edges[:-1])].repeat(np.diff(edges))
    levels[order] = lowest[ranks] - of_segments + (both[ranks] & late)


@also_in_loops
def _end_of_run(keys: np.ndarray, first: np.uint64, last: np.uint64) -> np.uint64:
    stop = first + np.uint64(1)
    while stop < last and keys[stop] == keys[first]:
        stop += np.uint64(1)
    return stop


@also_in_loops
def _count_levels(levels: np.ndarray, first: np.uint64, last: np.uint64) -> int:
    highest = 0
    for i in range(first, last):
        highest = levels[i] if levels[i] > highest else highest
    return highest + 1


@in_place
def _partners(
    levels: np.ndarray,
    active: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray | None,
    out: np.ndarray,
    room: np.ndarray,
) -> None:
    for s in range(len(edges) - 1):
        first, last = np.uint64(edges[s]), np.uint64(edges[s + 1])
        count = _count_levels(levels, first, last)
        for level in range(count):
            room[level, 0] = room[level, 1] = 0
        for i in range(first, last):
            mass = 1 if weights is None else weights[i]
            room[np.uint64(levels[i]), 0] += mass * active[i]
            room[np.uint64(levels[i]), 1] += mass
        lower = higher = 0
        for level in range(count):
            mirrored = np.uint64(count - 1 - level)
            room[level, 0], lower = lower, lower + room[level, 0]
            room[mirrored, 1], higher = higher, higher + room[mirrored, 1]
        for i in range(first, last):
            own = np.uint64(levels[i])
            above, under = room[own, 1] * active[i], room[own, 0]
            out[0, i], out[1, i] = above + under, above - under


@_partners.in_numpy(60, lambda levels, *rest: len(levels))
def _(*arguments: np.ndarray) -> None:
    levels, active, edges, weights, out, _ = arguments
    order, keys = sort_order(levels, edges)
    active, masses = active[order], np.ones(len(keys)) if weights is None else weights[order]
    lower, higher = _around(keys, active, masses, edges)
    out[:, order] = higher * active + lower, higher * active - lower


def _around(
    levels: np.ndarray, active: np.ndarray, masses: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For rows in the order of their levels: the active mass below each, and all that above."""
    return sums_by_rank(levels, masses * active, edges)[0], sums_by_rank(levels, masses, edges)[2]


@in_place
def _sweep(
    y: np.ndarray,
    levels: np.ndarray,
    active: np.ndarray,
    weights: np.ndarray | None,
    edges: np.ndarray,
    signs: np.ndarray,
    ties: np.ndarray,
    room: np.ndarray,
) -> None:
    """Sweep up y. `signs` starts as if every partner lay above the row in y.

    A partner turns one step when the sweep reaches the row, and another when it has passed it.
    """
    everyone, actives, censored = room[0], room[-1], len(room) > 1
    for s in range(len(edges) - 1):
        first, last, seen = np.uint64(edges[s]), np.uint64(edges[s + 1]), 0
        count = _count_levels(levels, first, last)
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


@_sweep.in_numpy(60, lambda y, levels, *rest: len(y) * int(levels.max(initial=1)).bit_length())
def _(*arguments: np.ndarray) -> None:
    y, levels, active, weights, edges, signs, ties, _ = arguments
    runs, masses = run_edges(y, edges), np.ones(len(y), np.int64) if weights is None else weights
    ties[:] = sums_by_rank(y, masses, edges)[1]
    order, keys = sort_order(levels, runs)  # rows that tie in y, by level
    levels, active, masses = levels[order], active[order], masses[order]
    lower = earlier_sums(levels, masses * active, edges)
    higher = earlier_sums(levels.max(initial=0) - levels, masses, edges)
    tied_lower, tied_higher = _around(keys, active, masses, runs)
    steps = 2 * lower - tied_lower - active * (2 * higher + tied_higher)
    signs[order] += steps.astype(signs.dtype)


@in_place
def _put_back(
    order: np.ndarray, one: np.ndarray, other: np.ndarray, first: np.ndarray, second: np.ndarray
) -> None:
    for i in range(len(order)):
        first[np.uint64(order[i])], second[np.uint64(order[i])] = one[i], other[i]


@_put_back.in_numpy(5)
def _(order: np.ndarray, one: np.ndarray, other: np.ndarray, *outs: np.ndarray) -> None:
    outs[0][order], outs[1][order] = one, other

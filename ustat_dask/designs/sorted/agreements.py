"""For rows in the order of x: the pairs that each is in, and how many of them y orders alike.

Every function takes segments, and lets no pair cross their edges. With weights, a row counts its
partners by theirs.
"""

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ..._utils.sorting import run_starts, sort_order
from .algorithm import Records, keys_of, picked, without

_FEW_WORDS = 24


def in_x_order(records: Records, edges: np.ndarray) -> Records:
    """The records less their x, with "starts" true at each run of tied rows, and "places"."""
    x, active, rest = records[keys_of(0)], records["active"], without(records, keys_of(0))
    if active.all():
        order, x = sort_order(x, edges)
        rest = picked(without(rest, "active"), order) | {"active": active}
        return rest | {"starts": run_starts(x, edges), "places": order}
    events_first, _ = sort_order((~active).astype(x.dtype), edges)
    order, x = sort_order(x[events_first], edges)
    order = events_first[order]
    rest = picked(rest, order)
    return rest | {"starts": run_starts(x, edges) | run_starts(rest["active"]), "places": order}


def pairs_of(records: Records, edges: np.ndarray) -> Records:
    """Per row, the "pairs" that count; with weights also the "pair weights"."""
    given = read_only(records["starts"]), read_only(records["active"]), read_only(edges)
    found = {"pairs": _pairs(*given, None, np.empty(edges[-1], np.int64))}
    if "weights" in records:
        found["pair weights"] = _pairs(*given, read_only(records["weights"]), np.empty(edges[-1]))
    return found


def signs_of(records: Records, y: np.ndarray, edges: np.ndarray) -> Records:
    """Per row, its "signs", and the "ties" that it has in y, itself included."""
    order, in_order = sort_order(y, edges)
    places = _places(order, run_starts(in_order, edges), read_only(edges))
    given = read_only(records["starts"]), places, read_only(records["active"]), read_only(edges)
    if "weights" in records:
        signs, ties = _weighted_signs(*given, read_only(records["weights"]))
        return {"signs": signs, "ties": ties}
    return {
        "signs": _signs(*given, not records["active"].all()),
        "ties": places[:, 2] - places[:, 1],
    }


@compiled
def _pairs(
    starts: np.ndarray,
    active: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray | None,
    pairs: np.ndarray,
) -> np.ndarray:
    for s in range(len(edges) - 1):
        seen = earlier = 0
        for i in range(edges[s], edges[s + 1]):
            earlier = seen if starts[i] else earlier
            pairs[i] = earlier
            seen += active[i] * (1 if weights is None else weights[i])
        seen = later = 0
        for i in range(edges[s + 1] - 1, edges[s] - 1, -1):
            pairs[i] += later * active[i]
            seen += 1 if weights is None else weights[i]
            later = seen if starts[i] else later
    return pairs


@compiled
def _places(order: np.ndarray, starts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Per row: its place in its segment's order, and the range of places of its ties."""
    places = np.empty((len(order), 3), np.int32)
    for s in range(len(edges) - 1):
        rows, begins = order[edges[s] : edges[s + 1]], starts[edges[s] : edges[s + 1]]
        low, high = 0, len(rows)
        for place in range(len(rows)):
            low = place if begins[place] else low
            places[np.uint64(rows[place]), 0], places[np.uint64(rows[place]), 1] = place, low
        for step in range(len(rows)):
            place = len(rows) - 1 - step
            places[np.uint64(rows[np.uint64(place)]), 2] = high
            high = place if begins[np.uint64(place)] else high
    return places


# A set of places is one bit a place, with a Fenwick tree over the words, so that it stays in cache.
# For few words, plain running counts are faster: their loop always takes as many steps.
@per_row
def _insert(bits: np.ndarray, tree: np.ndarray, place: int) -> None:
    bits[place >> 6] |= np.uint64(1) << np.uint64(place & 63)
    node = (place >> 6) + 1
    if len(tree) <= _FEW_WORDS:
        for later in range(len(tree)):
            tree[later] += later >= node
        return
    while node < len(tree):
        tree[np.uint64(node)] += 1
        node += node & -node


@per_row
def _below(bits: np.ndarray, tree: np.ndarray, place: int) -> int:
    word = bits[place >> 6] & ((np.uint64(1) << np.uint64(place & 63)) - np.uint64(1))
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + (
        (word >> np.uint64(2)) & np.uint64(0x3333333333333333)
    )
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    count = np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))
    node = place >> 6
    if len(tree) <= _FEW_WORDS:
        return int(count + tree[np.uint64(node)])
    while node:
        count += tree[np.uint64(node)]
        node &= node - 1
    return int(count)


@compiled
def _signs(
    starts: np.ndarray, places: np.ndarray, active: np.ndarray, edges: np.ndarray, censored: bool
) -> np.ndarray:
    signs, most = np.empty(len(starts), np.int64), (len(starts) >> 6) + 2
    bits, trees = np.empty((2, most), np.uint64), np.empty((2, most), np.int32)
    for s in range(len(edges) - 1):
        own, words = slice(edges[s], edges[s + 1]), ((edges[s + 1] - edges[s]) >> 6) + 2
        for word in range(words):
            bits[0, word] = bits[1, word] = trees[0, word] = trees[1, word] = 0
        seen = bits[0], trees[0, :words], bits[int(censored)], trees[int(censored), :words]
        _sweep(starts[own], places[own], active[own], censored, seen, signs[own])
    return signs


@per_row
def _sweep(
    starts: np.ndarray,
    places: np.ndarray,
    active: np.ndarray,
    censored: bool,
    seen: tuple,
    signs: np.ndarray,
) -> None:
    """Sweep up x, a run of ties at a time. What lies above a row is what has not been seen."""
    n, (bits, tree, active_bits, active_tree) = len(starts), seen
    first = actives = under = up_to = 0
    for stop in range(1, n + 1):
        if stop < n and not starts[stop]:
            continue
        for i in range(first, stop):
            low, high = places[i, 1], places[i, 2]
            under = _below(active_bits, active_tree, low)
            up_to = _below(active_bits, active_tree, high) if high - low > 1 else under
            signs[i] = under - (actives - up_to)
        for i in range(first, stop):
            _insert(bits, tree, places[i, 0])
            if censored and active[i]:
                _insert(active_bits, active_tree, places[i, 0])
            actives += active[i]
        for i in range(first, stop):
            if active[i]:
                low, high = places[i, 1], places[i, 2]
                if censored or stop - first > 1:
                    under = _below(bits, tree, low)
                    up_to = _below(bits, tree, high) - 1 if high - low > 1 else under
                signs[i] += (n - high) - (stop - up_to - 1) - (low - under)
        first = stop


@compiled
def _weighted_signs(
    starts: np.ndarray,
    places: np.ndarray,
    active: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A sweep up x meets each row with the active ones below, and one down with all above."""
    signs, ties, room = np.zeros(len(starts)), np.empty(len(starts)), np.empty(len(starts) + 1)
    for s in range(len(edges) - 1):
        first, last = edges[s], edges[s + 1]
        tree, n = room[: last - first + 1], last - first
        for upward in True, False:
            tree[:], total, waiting = 0.0, 0.0, 0
            for step in range(n):
                i = first + step if upward else last - 1 - step
                while waiting < step and starts[i if upward else i + 1]:
                    passed = first + waiting if upward else last - 1 - waiting
                    weight, waiting = weights[passed] * (active[passed] or not upward), waiting + 1
                    total += weight
                    _add_weight(tree, places[passed, 0], weight)
                net = _weight_below(tree, places[i, 1]) + _weight_below(tree, places[i, 2]) - total
                signs[i] += net if upward else -net * active[i]
        tree[:] = 0.0
        for i in range(first, last):
            tree[places[i, 1]] += weights[i]
        for i in range(first, last):
            ties[i] = tree[places[i, 1]]
    return signs, ties


@per_row
def _add_weight(tree: np.ndarray, place: int, weight: float) -> None:
    node = place + 1
    while node < len(tree):
        tree[node] += weight
        node += node & -node


@per_row
def _weight_below(tree: np.ndarray, place: int) -> float:
    weight, node = 0.0, np.int64(place)
    while node:
        weight += tree[node]
        node &= node - 1
    return weight

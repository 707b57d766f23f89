"""Agreement between two orders of the rows: Kendall's tau and Harrell's concordance.

A pair counts if its rows differ in x and the lower one is active (every row is, but for censored
times). Each row gets `pairs`, the number of such pairs it is in, and `signs`, the sum over them
of +1 where y agrees with x and -1 where it does not. A second y is a baseline, whose signs are
subtracted. `untied` counts the rows that differ from a row in y.

The first stage sorts by x and settles the pairs within a slab. From then on a row keeps only
its slab's `band`. A stage per y sorts by that, settles the pairs of different bands within a
slab, and takes those across slabs from counts by band and slab.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ..._utils.sorting import sort_order
from ...inference.dependence import Dependence, Influence
from ...inference.estimate import Estimate
from ...inference.statistic import Statistic
from ...inference.summaries import Summary
from ...kernels.contract import Exact
from ...samples.rows import Rows, take
from .algorithm import KEYS, Algorithm, Records, is_point, picked, without

_SIGN_OF_STAGE = {1: 1, 2: -1}


class PairSums(NamedTuple):
    totals: np.ndarray
    """Of each column over all ordered pairs. They are whole numbers, so ratios come out exact."""
    summary: Summary

    def merge(self, other: "PairSums") -> "PairSums":
        return PairSums(self.totals + other.totals, self.summary.merge(other.summary))


class Plane(Algorithm):
    """Its records have the keys of x, those of one y or two, and whether each row is active.

    The statistic's columns are among "value" (the signs), "pairs" and "untied".
    """

    max_receivers = 512  # the counts by band and slab grow with their square

    def __init__(self, statistic: Statistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.sent_bytes = 9 + 10 * (self.stages - 1) + self.tag_bytes
        self.working_bytes = 160 + 4 * self.tag_bytes

    def records(self, k: int, rows: Rows) -> Records:
        records = without(super().records(k, rows), "classes")
        return records if "active" in records else records | {"active": np.ones(len(rows[0]), bool)}

    def summarises(self, stage: int) -> bool:
        return stage > 0

    def summarise(self, stage: int, slab: int, records: Records, receivers: int) -> np.ndarray:
        active, bands = records["active"], records["bands"]
        counts = [np.bincount(b, minlength=3 * receivers) for b in (bands, bands[active])]
        return np.array(counts, np.int32)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Any]:
        total: Any = sum(counts.astype(np.int64) for counts in summaries.values())
        pairs = _by_band(total)
        below, contexts = np.zeros_like(total), []
        for counts in summaries.values():
            signs = _by_band(2 * below + counts - total) * [[1], [-1]]
            contexts.append(
                (signs.astype(np.int32), pairs, int(total[0].sum()), int(counts[0].sum()))
            )
            below += counts
        return contexts

    def solve_whole(self, records: Records) -> PairSums:
        records, starts = _in_x_order(records)
        signs, ties = self._signs_within(starts, records)
        return self._summed(records, signs, _pairs(starts, records["active"]), len(starts) - ties)

    def solve(self, stage: int, slab: int, records: Records, context: Any) -> Any:
        if stage == 0:
            return self._solve_x(slab, records)
        (signs_by_band, pairs_by_band, n, ties) = context
        within: np.ndarray | int = 0
        if not is_point(slab):
            order, bands = sort_order(records["bands"].astype(np.uint32))
            records = picked(records, order)
            within, ties = _signs(_starts(bands), records[KEYS[stage]], records["active"])
        active, bands = records["active"], records["bands"]
        found = within + _across(signs_by_band, bands, active)
        signs = records["signs"] + _SIGN_OF_STAGE[stage] * found
        if stage + 1 < self.stages:
            return without(records, KEYS[stage]) | {"signs": signs}
        pairs = records["pairs"] + _across(pairs_by_band, bands, active)
        return self._summed(records, signs, pairs, n - ties)

    def _solve_x(self, slab: int, records: Records) -> Records:
        count = len(records["active"])
        bands = np.full(count, 3 * (slab // 2), np.uint16)
        if is_point(slab):  # at one time, events come before censorings
            records, bands = without(records, KEYS[0]), bands + 1 + ~records["active"]
            pairs, signs = np.zeros((2, count), np.int32)
        else:
            records, starts = _in_x_order(records)
            pairs = _pairs(starts, records["active"]).astype(np.int32)
            signs = self._signs_within(starts, records)[0].astype(np.int32)
        return records | {"bands": bands, "pairs": pairs, "signs": signs}

    def _signs_within(self, starts: np.ndarray, records: Records) -> tuple[np.ndarray, np.ndarray]:
        signs, ties = _signs(starts, records[KEYS[1]], records["active"])
        if self.stages > 2:
            signs -= _signs(starts, records[KEYS[2]], records["active"])[0]
        return signs, ties

    def _summed(
        self, records: Records, signs: np.ndarray, pairs: np.ndarray, untied: np.ndarray | int
    ) -> PairSums:
        by_name = {"value": signs, "pairs": pairs, "untied": untied}
        counts = tuple(
            np.broadcast_to(by_name[name], len(signs)) for name in self.statistic.column_names
        )
        totals = np.array([[own.sum(dtype=np.int64) for own in counts]], float)
        summary = Summary.of_columns(
            self.dependence, 0, partial(take, counts), len(signs), records.get("tags")
        )
        return PairSums(totals, summary)

    def _solved(self, state: PairSums) -> tuple[np.ndarray, np.ndarray]:
        """The statistic, and the direction of the influence values."""
        n = int(state.summary.moments.size)
        means = state.totals / (n * (n - 1))
        return self.statistic.finalize(means), self.statistic.gradient(means) * (2 / (n * (n - 1)))

    def finish(self, state: PairSums) -> Estimate:
        (value, direction), moments = self._solved(state), state.summary.moments
        return Estimate.complete(value, [moments.powers(direction)], [int(moments.size)], [2])

    def influence(self, part: PairSums, whole: PairSums) -> Influence:
        return {0: part.summary.influence(whole.summary, self._solved(whole)[1])}


def _in_x_order(records: Records) -> tuple[Records, np.ndarray]:
    """The records less their x, and where each run of tied rows starts."""
    x, active, rest = records[KEYS[0]], records["active"], without(records, KEYS[0])
    if active.all():
        order, x = sort_order(x)
        return picked(without(rest, "active"), order) | {"active": active}, _starts(x)
    events_first = np.argsort(~active, kind="stable")
    order, x = sort_order(x[events_first])
    rest = picked(rest, events_first[order])
    return rest, _starts(x) | _starts(rest["active"])


def _signs(starts: np.ndarray, y: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows in the order of x: their signs, and how many rows tie with each in y."""
    order, in_order = sort_order(y)
    places = _places(order, _starts(in_order))
    signs = _sweep(starts, places, read_only(active), not active.all())
    return signs, places[:, 2] - places[:, 1]


def _starts(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _by_band(counts: np.ndarray) -> np.ndarray:
    """From counts of all rows and of active rows: the active ones in lower bands, all in higher."""
    everyone, active = counts
    return np.array([np.cumsum(active) - active, everyone.sum() - np.cumsum(everyone)])


def _across(by_band: np.ndarray, bands: np.ndarray, active: np.ndarray) -> np.ndarray:
    lower, higher = by_band.astype(np.int64)
    return lower[bands] + higher[bands] * active


@compiled
def _pairs(starts: np.ndarray, active: np.ndarray) -> np.ndarray:
    n = len(starts)
    pairs = np.empty(n, np.int64)
    seen = earlier = 0
    for i in range(n):
        earlier = seen if starts[i] else earlier
        pairs[i] = earlier
        seen += active[i]
    later = 0
    for i in range(n - 1, -1, -1):
        pairs[i] += later * active[i]
        later = n - i if starts[i] else later
    return pairs


@compiled
def _places(order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Per row: its place in the order, and the range of places of its ties."""
    places = np.empty((len(order), 3), np.int32)
    low = 0
    for high in range(1, len(order) + 1):
        if high == len(order) or starts[high]:
            for place in range(low, high):
                row = order[place]
                places[row, 0], places[row, 1], places[row, 2] = place, low, high
            low = high
    return places


# A set of places is one bit a place, with a Fenwick tree over the words, so that it stays in cache.
@per_row
def _insert(bits: np.ndarray, tree: np.ndarray, place: int) -> None:
    bits[place >> 6] |= np.uint64(1) << np.uint64(place & 63)
    node = (place >> 6) + 1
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
    while node:
        count += tree[np.uint64(node)]
        node &= node - 1
    return int(count)


@compiled
def _sweep(
    starts: np.ndarray, places: np.ndarray, active: np.ndarray, censored: bool
) -> np.ndarray:
    """Sweep up x, a run of ties at a time. What lies above a row is what has not been seen."""
    n = len(starts)
    words = (n >> 6) + 1
    bits, tree = np.zeros(words, np.uint64), np.zeros(words + 1, np.int32)
    active_bits, active_tree = (bits.copy(), tree.copy()) if censored else (bits, tree)
    signs = np.empty(n, np.int64)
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
    return signs

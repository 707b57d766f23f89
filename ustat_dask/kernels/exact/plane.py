"""Agreement between two orders of the rows: Kendall's tau and Harrell's concordance.

A pair counts if its rows differ in x and the lower one is active (every row is, but for censored
times). Each row gets `pairs`, the number of such pairs it is in, and `signs`, the sum over them
of +1 where y agrees with x and -1 where it does not.

The first stage sorts by x and settles the pairs within a slab. From then on a row keeps only
its slab's `band`. A stage per y sorts by that, settles the pairs of different bands within a
slab, and takes those across slabs from a table of counts by band and slab.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._utils.errors import Undefined
from ..._utils.jit import compiled, per_row, read_only
from ..._utils.sorting import sort_order
from ...samples.rows import Rows, take
from .algorithm import Algorithm, Solved, Table, is_point

Measure = Literal["tau-a", "tau-b", "concordance"]


class Columns(NamedTuple):
    """Sums and centred products of three numbers a row."""

    n: int
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def of(cls, *columns: np.ndarray) -> "Columns":
        return cls(
            len(columns[0]),
            *_products(*(read_only(c.astype(np.int64, copy=False)) for c in columns)),
        )

    def merge(self, other: "Columns") -> "Columns":
        n, gap = self.n + other.n, other.sums / other.n - self.sums / self.n
        between = np.outer(gap, gap) * (self.n * other.n / n)
        return Columns(n, self.sums + other.sums, self.products + other.products + between)

    def variance(self, gradient: Any) -> float:
        """Of a pair statistic whose projection is this combination of the columns."""
        terms = np.outer(gradient, gradient) * self.products
        squares = terms.sum() if terms.sum() > 1e-14 * np.abs(terms).sum() else 0.0
        return 4 * squares / (self.n * (self.n - 1))


class Plane(Algorithm):
    """A table is the keys of x, those of one y or two, and whether each row is active."""

    max_receivers = 512  # the table of counts grows with their square
    working_bytes = 160

    def __init__(self, table: Callable[[int, Rows], Table], measure: Measure, ys: int = 1) -> None:
        self._table, self.measure, self.stages = table, measure, 1 + ys
        self.sent_bytes = 9 + 10 * ys

    def table(self, k: int, rows: Rows) -> Table:
        return self._table(k, rows)

    def summarises(self, stage: int) -> bool:
        return stage > 0

    def summarise(self, stage: int, slab: int, table: Table, receivers: int) -> np.ndarray:
        active, bands = table[self.stages - stage :][:2]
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

    def solve_whole(self, table: Table) -> Columns:
        (*ys, active), starts = self._in_x_order(table)
        signs, ties = zip(*(self._signs(starts, y, active) for y in ys))
        return self._state(signs, _pairs(starts, active), len(active) - ties[0])

    def solve(self, stage: int, slab: int, table: Table, context: Any) -> Any:
        if stage == 0:
            return self._solve_x(slab, table)
        waiting = self.stages - stage
        (signs_by_band, pairs_by_band, n, ties) = context
        within: Any = 0
        if not is_point(slab):
            order, bands = sort_order(table[waiting + 1].astype(np.uint32))
            table = take(table, order)
            within, ties = self._signs(_starts(bands), table[0], table[waiting])
        active, bands, pairs, *signs = table[waiting:]
        signs[stage - 1] = signs[stage - 1] + within + _across(signs_by_band, bands, active)
        if waiting > 1:
            return (*table[1:waiting], active, bands, pairs, *signs)
        untied = np.broadcast_to(n - ties, len(active))
        return self._state(signs, pairs + _across(pairs_by_band, bands, active), untied)

    def _solve_x(self, slab: int, table: Table) -> Table:
        count = len(table[0])
        bands = np.full(count, 3 * (slab // 2), np.uint16)
        if is_point(slab):  # at one time, events come before censorings
            _, *ys, active = table
            return (*ys, active, bands + 1 + ~active, *np.zeros((1 + len(ys), count), np.int32))
        (*ys, active), starts = self._in_x_order(table)
        signs = [self._signs(starts, y, active)[0].astype(np.int32) for y in ys]
        return (*ys, active, bands, _pairs(starts, active).astype(np.int32), *signs)

    def _in_x_order(self, table: Table) -> tuple[Table, np.ndarray]:
        """The table less its x, and where each run of tied rows starts."""
        if table[-1].all():
            order, x = sort_order(table[0])
            return (*take(table[1:-1], order), table[-1]), _starts(x)
        events_first = np.argsort(~table[-1], kind="stable")
        order, x = sort_order(table[0][events_first])
        rest = take(table[1:], events_first[order])
        return rest, _starts(x) | _starts(rest[-1])

    def _signs(
        self, starts: np.ndarray, y: np.ndarray, active: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For rows in the order of x: their signs, and how many rows tie with each in y."""
        order, in_order = sort_order(y)
        places = _places(order, _starts(in_order))
        signs = _sweep(starts, places, read_only(active), self.measure == "concordance")
        return signs, places[:, 2] - places[:, 1]

    def _state(self, signs: Any, pairs: np.ndarray, untied: np.ndarray) -> Columns:
        return Columns.of(signs[0], pairs, signs[1] if len(signs) > 1 else untied)

    def finish(self, state: Columns) -> Solved:
        n, (signs, pairs, third) = state.n, state.sums
        if self.measure == "tau-a":
            return Solved(signs / (n * (n - 1)), state.variance([1 / (n - 1), 0, 0]))
        if self.measure == "tau-b":
            if not pairs or not third:
                raise Undefined(f"{'y' if pairs else 'x'} is constant, so tau-b is undefined")
            scale = np.sqrt(pairs * third)
            tau = signs / scale
            return Solved(
                tau, state.variance(n * np.array([1 / scale, -tau / 2 / pairs, -tau / 2 / third]))
            )
        if not pairs:
            raise Undefined(
                "no pair is comparable, so the concordance is undefined: "
                "it needs an event before another row's time"
            )
        # Risk should fall as time rises, so the concordance is (1 - signs / pairs) / 2.
        paired = self.stages > 2
        gain = (third if paired else pairs) - signs
        slope = (paired * third - signs) / pairs
        return Solved(
            gain / (2 * pairs), state.variance(np.array([-1, -slope, paired]) * n / (2 * pairs))
        )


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


@compiled
def _products(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = np.array([float(a.sum()), float(b.sum()), float(c.sum())])
    mean_a, mean_b, mean_c = sums / len(a)
    aa = ab = ac = bb = bc = cc = 0.0
    for i in range(len(a)):
        x, y, z = a[i] - mean_a, b[i] - mean_b, c[i] - mean_c
        aa, ab, ac = aa + x * x, ab + x * y, ac + x * z
        bb, bc, cc = bb + y * y, bc + y * z, cc + z * z
    return sums, np.array([[aa, ab, ac], [ab, bb, bc], [ac, bc, cc]])

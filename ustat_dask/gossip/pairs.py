"""A pair statistic as sums over meetings of two blocks.

A meeting gives the kernel's sum over the pairs of distinct rows, and their number. The ratio of
their averages over all meetings is the U-statistic, whatever the sizes of the blocks. Windows
scale both up to the whole blocks.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from .._utils.jit import compiled, read_only
from .._utils.sums import add_at
from ..samples.rows import Picked
from ..tuples.contract import Kernel, batch_of, evaluate, not_finite, slots_of, width_of
from ..tuples.tile_kernels import Term, TileKernel
from .row_store import FIRST, ORIGIN, SIZE, RowStore, Windows, window_start

_PAIRS_AT_ONCE = 2**16
_OWN_MEETINGS = 256


class Side(NamedTuple):
    """One party to each of some meetings: a block of the store, and its window's draw index."""

    store: RowStore
    blocks: np.ndarray
    draw_indices: np.ndarray

    def part(self, which: slice) -> "Side":
        return Side(self.store, self.blocks[which], self.draw_indices[which])


def alone(store: RowStore, draw_index: int) -> Side:
    return Side(store, np.zeros(1, np.int64), np.array([draw_index]))


class MeetingPairs(NamedTuple):
    """The pairs of some meetings."""

    term: int
    slots: tuple[Picked, Picked]
    meeting: np.ndarray
    """Per pair."""
    scale: np.ndarray
    """Per meeting, the pairs that one of its pairs stands for."""


def terms_of(kernel: Kernel, means_too: bool = False) -> tuple[Term, ...]:
    """`means_too` admits a kernel of one row."""
    if isinstance(kernel, TileKernel) and len(kernel.terms) > 1:
        return kernel.terms
    if sum(kernel.degrees) == 2 or (sum(kernel.degrees) == 1 and means_too):
        return (Term(slots_of(kernel.degrees)[0], slots_of(kernel.degrees)[-1], 1.0),)
    if sum(kernel.degrees) == 1:
        raise ValueError(f"the kernel {kernel.name} takes one row: use algorithm='boyd' for a mean")
    raise ValueError(
        f"gossip takes pair kernels, of degrees (2,) or (1, 1), but {kernel.name} has the degrees "
        f"{kernel.degrees}: a node meets one visitor at a time. Use ustat_dask.ustat"
    )


class Pairs:
    def __init__(self, kernel: Kernel, windows: Windows, largest: int) -> None:
        """`largest` is the most rows that a node has of one sample."""
        self.kernel, self.windows = kernel, windows
        self.terms = terms_of(kernel, means_too=True)
        self.sampled = largest > windows.length
        self.most_pairs = min(largest, windows.length) ** 2
        self.width = len(self.terms) * (width_of(kernel) + 1)
        """Of what a meeting gives: per term, the sums and then the count."""

    def batches(self, left: Side, right: Side) -> Iterator[MeetingPairs]:
        for number, (p, q, _) in enumerate(self.terms):
            # Across two samples, each block plays both parts.
            for one, other in [(left, right), (right, left)][: 1 + (p != q)]:
                i, j, meeting, scale = _list_pairs(
                    self.windows,
                    (p, read_only(one.store.blocks[p]), one.blocks, one.draw_indices),
                    (q, read_only(other.store.blocks[q]), other.blocks, other.draw_indices),
                )
                for start in range(0, len(i), batch_of(self.kernel)):
                    cut = slice(start, start + batch_of(self.kernel))
                    slots = Picked(one.store.rows[p], i[cut]), Picked(other.store.rows[q], j[cut])
                    yield MeetingPairs(number, slots, meeting[cut], scale)

    def observe(self, left: Side, right: Side) -> np.ndarray:
        """One row a meeting."""
        seen = np.zeros((len(left.blocks), self.width))
        step = max(_PAIRS_AT_ONCE // self.most_pairs, 1)
        for start in range(0, len(seen), step):
            cut = slice(start, start + step)
            for term, slots, meeting, scale in self.batches(left.part(cut), right.part(cut)):
                values = read_only(self.values(slots))
                _add_up(seen[cut], term * (width_of(self.kernel) + 1), values, meeting, scale)
        return seen

    def values(self, slots: tuple[Picked, Picked]) -> np.ndarray:
        if len(self.terms) == 1:
            return evaluate(self.kernel, slots)
        return self.finite(cast(TileKernel, self.kernel).pair_values(*slots)).reshape(
            len(slots[0].at), -1
        )

    def finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ValueError(not_finite(self.kernel))
        return values

    def within(self, store: RowStore, blocks: np.ndarray) -> np.ndarray:
        """What each block gives by itself: exactly for a mean, or for a block that is small."""
        if sum(self.kernel.degrees) == 1:
            return self._row_sums(store, blocks)
        draws = _OWN_MEETINGS if self.sampled else 1
        each, draw_indices = np.repeat(blocks, draws), np.tile(np.arange(draws), len(blocks))
        seen = self.observe(
            Side(store, each, draw_indices), Side(store, each, draw_indices + draws)
        )
        return seen.reshape(len(blocks), draws, -1).mean(axis=1)

    def _row_sums(self, store: RowStore, blocks: np.ndarray) -> np.ndarray:
        _, first, size = store.blocks[0, blocks].T
        block = np.repeat(np.arange(len(size)), size)
        at = np.arange(len(block)) + (first - (np.cumsum(size) - size))[block]
        sums = np.zeros((len(size), width_of(self.kernel)))
        for start in range(0, len(at), batch_of(self.kernel)):
            cut = slice(start, start + batch_of(self.kernel))
            add_at(sums, block[cut], evaluate(self.kernel, [Picked(store.rows[0], at[cut])]))
        return np.column_stack([sums, size])

    def estimate(self, shares: np.ndarray) -> np.ndarray:
        """The estimate from shares on the last axis. It is NaN until a share holds some pair."""
        if np.isinf(shares).any():
            raise ValueError(f"{self.kernel.name} overflows float64 on these samples; rescale them")
        by_term = shares.reshape(*shares.shape[:-1], len(self.terms), -1)
        counts = np.where(by_term[..., -1:] > 0, by_term[..., -1:], np.nan)
        weights = np.array([term.weight for term in self.terms])[:, None]
        means = (weights * by_term[..., :-1] / counts).sum(axis=-2)
        return means.reshape((*shares.shape[:-1], *self.kernel.shape))


@compiled
def _list_pairs(windows: Windows, left: tuple, right: tuple) -> tuple:
    (p, a_blocks, a_which, a_draw_indices), (q, b_blocks, b_which, b_draw_indices) = left, right
    length, meetings, total = windows.length, len(a_which), 0
    for m in range(meetings):
        total += min(a_blocks[a_which[m], SIZE], length) * min(b_blocks[b_which[m], SIZE], length)
    i, j, meeting = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.int64)
    scale, count = np.ones(meetings), 0
    for m in range(meetings):
        a, b = a_which[m], b_which[m]
        a_size, b_size = a_blocks[a, SIZE], b_blocks[b, SIZE]
        at_home = p == q and a_blocks[a, ORIGIN] == b_blocks[b, ORIGIN]
        if a_size == 1 and b_size == 1:
            i[count], j[count], meeting[count] = a_blocks[a, FIRST], b_blocks[b, FIRST], m
            count += not at_home
            continue
        a_start = window_start(windows, p, a_blocks[a, ORIGIN], a_size, a_draw_indices[m])
        b_start = window_start(windows, q, b_blocks[b, ORIGIN], b_size, b_draw_indices[m])
        scale[m] = max(a_size / length, 1) * max(b_size / length, 1)
        for s in range(a_start, a_start + min(a_size, length)):
            for t in range(b_start, b_start + min(b_size, length)):
                if not (at_home and (s == t or abs(s - t) == a_size)):
                    i[count], j[count] = a_blocks[a, FIRST] + s, b_blocks[b, FIRST] + t
                    meeting[count] = m
                    count += 1
    return i[:count], j[:count], meeting[:count], scale


@compiled
def _add_up(
    seen: np.ndarray, column: int, values: np.ndarray, meeting: np.ndarray, scale: np.ndarray
) -> None:
    width = values.shape[1]
    for t in range(len(meeting)):
        m = meeting[t]
        for c in range(width):
            seen[m, column + c] += scale[m] * values[t, c]
        seen[m, column + width] += scale[m]

"""The rows of some nodes, laid out so that a bounded sample of a block is one slice of it.

A large block is shuffled once, and followed by its own first rows. A sample is then a window
that starts anywhere, and holds every row with the same chance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled
from ..samples.rows import Rows, concatenate, take

MAX_VISITOR_ROWS = 1024
MAX_VISITOR_BYTES = 2**20
ORIGIN, FIRST, SIZE = range(3)


class Windows(NamedTuple):
    seed: int
    length: int


class RowStore(NamedTuple):
    rows: tuple[Rows, ...]
    """Per sample; a sample with no row may have no field."""
    blocks: np.ndarray
    """Per sample and block: its node, where its first row is or would be, and its size."""

    def visitor_bytes(self, windows: Windows) -> np.ndarray:
        """Per block: the rows of a window, their node and draw index, and the sizes of
        the block.
        """
        rows = np.minimum(self.blocks[..., SIZE], windows.length)
        return np.array([row_bytes(own) for own in self.rows]) @ rows + 8 * (2 + len(self.rows))


class Visitor(NamedTuple):
    store: RowStore
    """Of one block, of which it holds just the window."""
    draw_index: int

    @property
    def origin(self) -> int:
        return int(self.store.blocks[0, 0, ORIGIN])


def row_bytes(rows: Rows) -> int:
    return sum(field[:1].nbytes for field in rows)


@compiled
def window_start(windows: Windows, k: int, origin: int, size: int, draw_index: int) -> int:
    if size <= windows.length:
        return 0
    state = np.uint64(windows.seed)
    for part in (k, origin, draw_index):  # SplitMix64
        state = state + np.uint64(part) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return np.int64(state % np.uint64(size))  # type: ignore[return-value]


def stored(
    rows: Sequence[Rows], counts: np.ndarray, nodes: np.ndarray, windows: Windows
) -> RowStore:
    """A store of each sample's rows, node after node, with their counts by sample and node."""
    blocks = np.empty((*counts.shape, 3), np.int64)
    stored = counts + (counts > windows.length) * (windows.length - 1)
    blocks[..., ORIGIN], blocks[..., SIZE] = nodes, counts
    blocks[..., FIRST] = np.cumsum(stored, axis=1) - stored
    shelved = list(rows)
    for k in np.flatnonzero((stored > counts).any(axis=1)).tolist():
        order = []
        for node, end, size, room in zip(nodes, np.cumsum(counts[k]), counts[k], stored[k]):
            key = np.random.SeedSequence(windows.seed, spawn_key=(1, k, int(node)))
            own = np.random.default_rng(key).permutation(size) if room > size else np.arange(size)
            order.append(end - size + np.resize(own, room))
        shelved[k] = take(rows[k], np.concatenate(order))
    return RowStore(tuple(shelved), blocks)


def visitor(store: RowStore, draw_index: int, windows: Windows) -> Visitor:
    """A visitor from the store of one node."""
    blocks, rows = store.blocks.copy(), []
    for k, (origin, _, size) in enumerate(store.blocks[:, 0].tolist()):
        start = window_start(windows, k, origin, size, draw_index)
        rows.append(take(store.rows[k], slice(start, start + min(size, windows.length))))
        blocks[k, 0, FIRST] = -start
    return Visitor(RowStore(tuple(rows), blocks), draw_index)


def own_rows(store: RowStore) -> list[Rows]:
    """The rows of each sample in the store of one node, each once."""
    return [take(rows, slice(size)) for rows, size in zip(store.rows, store.blocks[:, 0, SIZE])]


def pool_of(store: RowStore, windows: Windows) -> Visitor:
    """The first of `own_rows`, which are in random order if there are more."""
    rows = tuple(take(own, slice(windows.length)) for own in own_rows(store))
    return Visitor(RowStore(rows, store.blocks), 0)


def one_node(store: RowStore, block: int, windows: Windows) -> RowStore:
    blocks, rows = store.blocks[:, block : block + 1].copy(), []
    for own, (_, first, size) in zip(store.rows, blocks[:, 0].tolist()):
        wrapped = windows.length if size > windows.length else 0
        rows.append(take(own, slice(first, first + size + wrapped)))
    blocks[..., FIRST] = 0
    return RowStore(tuple(rows), blocks)


def gathered(visitors: Sequence[Visitor], windows: Windows) -> RowStore:
    blocks = np.concatenate([v.store.blocks for v in visitors], axis=1)
    lengths = np.minimum(blocks[..., SIZE], windows.length)
    blocks[..., FIRST] += np.cumsum(lengths, axis=1) - lengths
    by_sample = zip(*(v.store.rows for v in visitors))
    return RowStore(tuple(joined(parts) for parts in by_sample), blocks)


def joined(parts: Sequence[Rows]) -> Rows:
    return concatenate([part for part in parts if part])

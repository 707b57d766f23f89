"""The blocks that hold some row numbers."""

from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled, read_only
from .._utils.sorting import group_by
from ..samples.layout import Layout


class Route(NamedTuple):
    places: dict[int, np.ndarray]
    """Per block, in rising order, the positions in it of the rows it must send."""
    order: np.ndarray
    """The index, among the numbers asked for, of each row as the blocks send them."""

    @property
    def arrival(self) -> np.ndarray:
        """The inverse of `order`."""
        arrival = np.empty_like(self.order)
        arrival[self.order] = np.arange(len(arrival))
        return arrival


def locate(layout: Layout, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's block, and its position there."""
    return _locate(read_only(numbers), *map(read_only, layout.directory))


def route(layout: Layout, numbers: np.ndarray) -> Route:
    blocks, positions = locate(layout, numbers)
    order, edges = group_by(blocks, len(layout.counts))
    positions = positions[order]
    asked = np.flatnonzero(np.diff(edges)).tolist()
    return Route({block: positions[edges[block] : edges[block + 1]] for block in asked}, order)


@compiled
def _locate(
    numbers: np.ndarray, edges: np.ndarray, segment_blocks: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    # A coarse list of segments replaces a binary search, whose branches no processor can predict.
    bits = 0
    while edges[-1] >> bits > min(16 * len(shifts), len(numbers)) + 1:
        bits += 1
    guide = np.searchsorted(edges, np.arange((edges[-1] >> bits) + 2) << bits, side="right") - 1
    blocks, positions = np.empty(len(numbers), np.int64), np.empty(len(numbers), np.int32)
    for i in range(len(numbers)):
        number = numbers[i]
        segment, last = guide[number >> bits], guide[(number >> bits) + 1]
        if last > segment:
            segment += np.searchsorted(edges[segment + 1 : last + 1], number, side="right")
        blocks[i], positions[i] = segment_blocks[segment], number - shifts[segment]
    return blocks, positions

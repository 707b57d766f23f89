"""The blocks that hold some row numbers."""

from typing import NamedTuple

import numpy as np

from .._utils.jit import in_place, read_only
from .._utils.sorting import group_by
from ..samples.layout import Layout


class Route(NamedTuple):
    positions: np.ndarray
    """Block by block, the positions in it of the rows that it must send."""
    edges: np.ndarray
    """Of each block's positions."""
    order: np.ndarray
    """The index, among the numbers asked for, of each row as the blocks send them."""

    @property
    def blocks(self) -> list[int]:
        """Those that must send any."""
        return np.flatnonzero(np.diff(self.edges)).tolist()

    def places(self, block: int) -> np.ndarray:
        return self.positions[self.edges[block] : self.edges[block + 1]]

    @property
    def arrival(self) -> np.ndarray:
        """The inverse of `order`."""
        arrival = np.empty_like(self.order)
        arrival[self.order] = np.arange(len(arrival))
        return arrival


def locate(layout: Layout, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's block, and its position there."""
    edges, segment_blocks, shifts = layout.directory
    # A coarse list of segments replaces a binary search, whose branches no processor can predict.
    bits = (int(edges[-1]) // (min(16 * len(shifts), len(numbers)) + 1)).bit_length()
    guide = np.searchsorted(edges, np.arange((edges[-1] >> bits) + 2) << bits, "right") - 1
    found = np.empty(len(numbers), np.int64), np.empty(len(numbers), np.int32)
    _locate(
        read_only(numbers),
        tuple(map(read_only, (edges, segment_blocks, shifts))),
        guide,
        bits,
        found,
    )
    return found


def route(layout: Layout, numbers: np.ndarray) -> Route:
    blocks, positions = locate(layout, numbers)
    order, edges = group_by(blocks, len(layout.counts))
    return Route(positions[order], edges, order)


@in_place
def _locate(
    numbers: np.ndarray, directory: tuple, guide: np.ndarray, bits: int, found: tuple
) -> None:
    (edges, segment_blocks, shifts), (blocks, positions) = directory, found
    for i in range(len(numbers)):
        number = numbers[i]
        segment, last = guide[number >> bits], guide[(number >> bits) + 1]
        while segment < last:
            middle = (segment + last + 1) >> 1
            segment, last = (middle, last) if edges[middle] <= number else (segment, middle - 1)
        blocks[i], positions[i] = segment_blocks[segment], number - shifts[segment]


@_locate.in_numpy(30, lambda numbers, *rest: len(numbers))
def _(numbers: np.ndarray, directory: tuple, guide: np.ndarray, bits: int, found: tuple) -> None:
    (edges, segment_blocks, shifts), (blocks, positions) = directory, found
    segments = np.searchsorted(edges, numbers, "right") - 1
    blocks[:], positions[:] = segment_blocks[segments], numbers - shifts[segments]

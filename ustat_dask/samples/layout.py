"""Where each row of a sample lives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .rows import join

LabelCounts = Sequence[tuple[np.ndarray, np.ndarray]]
"""Per block, its distinct labels and the rows of each."""


def rows_with(label: object, counts: LabelCounts) -> list[int]:
    """The rows with this label in each block."""
    return [rows[held == label].sum() for held, rows in counts]


def runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of sorted labels, and the edges of their runs."""
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    edges = np.concatenate([[0], changes, [len(labels)]]) if len(labels) else np.zeros(1, int)
    return labels[edges[:-1]], edges


@dataclass(frozen=True, eq=False)
class Layout:
    """Numbers a sample's rows from 0, label by label, and within a label in storage order.

    A segment is the rows of one label in one block; without labels, a block is one segment.
    Segments are listed block by block, as a block that is sorted by label holds them.
    """

    counts: np.ndarray
    """Rows per block."""
    segment_block: np.ndarray
    segment_group: np.ndarray
    segment_count: np.ndarray
    labels: np.ndarray | None = None
    """Per group."""

    @classmethod
    def of_counts(cls, counts: Sequence[int]) -> "Layout":
        array = np.asarray(counts, np.int64)
        filled = np.flatnonzero(array)
        return cls(array, filled, np.zeros(len(filled), np.int64), array[filled])

    @classmethod
    def of_labels(cls, blocks: LabelCounts) -> "Layout":
        if not blocks:
            return cls.of_counts([])
        distinct, groups = np.unique(join([labels for labels, _ in blocks]), return_inverse=True)
        return cls(
            np.array([counts.sum() for _, counts in blocks], np.int64),
            np.repeat(np.arange(len(blocks)), [len(counts) for _, counts in blocks]),
            groups,
            np.concatenate([counts for _, counts in blocks]).astype(np.int64),
            distinct,
        )

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def filled(self) -> list[int]:
        return np.flatnonzero(self.counts).tolist()

    @cached_property
    def group_sizes(self) -> np.ndarray:
        return np.bincount(self.segment_group, self.segment_count).astype(np.int64)

    @cached_property
    def segment_first(self) -> np.ndarray:
        """The number of each segment's first row."""
        first = np.empty_like(self.segment_count)
        counts = self.segment_count[self._by_number]
        first[self._by_number] = np.cumsum(counts) - counts
        return first

    @cached_property
    def segment_offset(self) -> np.ndarray:
        """The position of each segment's first row in its block."""
        block_starts = np.cumsum(self.counts) - self.counts
        return np.cumsum(self.segment_count) - self.segment_count - block_starts[self.segment_block]

    @cached_property
    def directory(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The segments' edges, their blocks, and number minus position, in the order of row
        numbers.
        """
        order = self._by_number
        edges = np.append(self.segment_first[order], self.size)
        return edges, self.segment_block[order], (self.segment_first - self.segment_offset)[order]

    @cached_property
    def _by_number(self) -> np.ndarray:
        return np.argsort(self.segment_group, kind="stable")

    def segments(self, block: int) -> range:
        return range(*np.searchsorted(self.segment_block, [block, block + 1]))

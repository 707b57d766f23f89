"""Graph nodes that read a block of a sample inside the task that uses it.

A chunk that is a key of its own stays in memory until its last user has run. Nested in its
user it is gone when that task ends, whatever else reads it.
"""

import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Alias, List, Task, TaskRef

from .. import _memory
from ..samples.fields import Field
from ..samples.layout import Layout
from ..samples.rows import Cleaner, Rows, concatenate
from ..samples.sample import Sample
from .graph import Graph, active_client


class FieldReader:
    def __init__(self, graph: Graph, field: Field) -> None:
        self.graph, self.field = graph, field
        self.edges = list(accumulate(field.chunks or (), initial=0))
        self._slices: dict[tuple[int, int], TaskRef] = {}
        self.keys = graph.adopt(field.data) if field.lazy else []

    def chunk(self, index: int, rows: slice = slice(None), shared: bool = False) -> Task:
        """Some rows of one chunk, joined across the chunks of the features."""

        def node(keys: Any) -> Any:
            if isinstance(keys, list):
                return List(*map(node, keys))
            source = TaskRef(keys) if shared else self._nested(keys)
            return Task(None, _copied_rows, source, rows)

        return Task(None, _join_features, node(self.keys[index]))

    def pieces(self, start: int, stop: int) -> List:
        if not self.field.lazy:
            if (start, stop) not in self._slices:
                piece = _rows_of(self.field.data, slice(start, stop))
                self._slices[start, stop] = self.graph.constant("rows", piece)
            return List(self._slices[start, stop])
        edges, pieces = self.edges, []
        for index in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
            top, size = edges[index], edges[index + 1] - edges[index]
            rows = slice(max(start - top, 0), min(stop - top, size))
            if size:
                whole = rows == slice(0, size)
                shared = not whole and self._stored_bytes(size) > _memory.CHUNK_BYTES
                pieces.append(self.chunk(index, slice(None) if whole else rows, shared))
        return List(*pieces)

    def _stored_bytes(self, rows: int) -> int:
        """Of the largest of the chunks that hold these rows."""
        data = self.field.data
        parts = np.prod(data.numblocks[1:]) if isinstance(data, da.Array) else 1
        return int(rows * self.field.row_bytes / parts)

    def _nested(self, key: Any) -> Any:
        tasks = self.graph.tasks
        node = tasks[key]
        while isinstance(node, Alias) and node.target != key and node.target in tasks:
            key, node = node.target, tasks[node.target]
        # The output of a peer-to-peer shuffle must run on the worker that received it.
        if isinstance(node, Task) and not any(
            getattr(tasks.get(needed), "block_fusion", False) for needed in node.dependencies
        ):
            return node
        return TaskRef(key)


class SampleReader:
    def __init__(self, graph: Graph, sample: Sample, layout: Layout | None = None) -> None:
        self.graph, self.sample, self.layout = graph, sample, layout
        self.reads = 0
        self._fields = [FieldReader(graph, field) for field in sample.stored]

    def block(self, index: int) -> Task:
        self.reads += 1
        count = None if self.layout is None else int(self.layout.counts[index])
        return self._range(*self.sample.blocks[index], count)

    @property
    def at_hand(self) -> bool:
        """True if tasks can share the user's own arrays, so that no row needs to move."""
        return self.sample.in_memory and active_client() is None

    def whole(self) -> TaskRef:
        """All rows in the order of their numbers."""
        assert self.layout is not None
        if self.at_hand:
            self.reads += len(self.layout.filled)
            rows = self._range(0, self.sample.blocks[-1][1], self.layout.size)
            return self.graph.add("read", _gathered, self.sample.cleaner, rows)
        self.graph.bytes_moved += self.layout.size * self.sample.row_bytes
        blocks: list[Any] = [self.block(block) for block in self.layout.filled]
        if len(blocks) > 1:
            blocks = [self.graph.add("read", tuple, block) for block in blocks]
        return self.graph.add("gather", _gathered, self.sample.cleaner, *blocks)

    def _range(self, start: int, stop: int, count: int | None) -> Task:
        pieces = List(*(field.pieces(start, stop) for field in self._fields))
        return Task(None, _cleaned, self.sample.cleaner, start, pieces, count)


Readers = Sequence[SampleReader]


def _gathered(cleaner: Cleaner, *blocks: Rows) -> Rows:
    return blocks[0] if len(blocks) == 1 else cleaner.in_label_order(concatenate(blocks))


def _rows_of(chunk: Any, rows: slice) -> Any:
    return chunk.iloc[rows] if hasattr(chunk, "iloc") else chunk[rows]


def _copied_rows(chunk: Any, rows: slice) -> Any:
    """A view would keep the whole chunk alive."""
    return chunk if rows == slice(None) else _rows_of(chunk, rows).copy()


def _join_features(parts: Any, axis: int = 1) -> Any:
    if not isinstance(parts, list):
        return parts
    joined: Sequence[Any] = [_join_features(part, axis + 1) for part in parts]
    if len(joined) == 1:
        return joined[0]
    masked = any(isinstance(part, np.ma.MaskedArray) for part in joined)
    return (np.ma.concatenate if masked else np.concatenate)(joined, axis)


def _cleaned(cleaner: Cleaner, start: int, pieces: Sequence[Any], count: int | None) -> Rows:
    rows = cleaner(start, pieces)
    if count is not None and any(len(field) != count for field in rows):
        raise ValueError(
            f"{cleaner.name} changed during the run, or its chunks are not of the sizes declared: "
            f"the block from row {start} has {len(rows[0])} rows instead of {count}"
        )
    return rows

"""Graph nodes that read a block of a sample inside the task that uses it.

A chunk that is a key of its own stays in memory until its last user has run. Nested in its
user it is gone when that task ends, whatever else reads it. The chunks of all the fields of a
block are nested together, so that an ancestor that they share is computed once for them.
"""

import bisect
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, product
from typing import Any, NamedTuple, TypeVar

import dask.array as da
import numpy as np
from dask.task_spec import Alias, List, Task, TaskRef
from dask.typing import Key

from .._utils import memory
from .._utils.compat import Tasks, fused, is_shuffle_barrier
from .._utils.errors import InputChanged, present
from ..io import chunks
from ..samples.fields import Field
from ..samples.layout import Layout
from ..samples.lazy_work import PERSIST, LazyWork, ancestry
from ..samples.rows import Cleaner, Rows, concatenate
from ..samples.sample import Sample
from ..samples.values import Piece
from . import fingerprints
from .graph import Graph

_MOST_NESTED_INPUTS = 3
"""A task with more is a step of a reduction, whose branches should run side by side."""
_WHOLE = slice(None)
_Value = TypeVar("_Value")

Clean = Callable[[int, Sequence[Sequence[Any]]], Any]
"""From the first row of a block and the pieces of each stored field."""


class _Cut(NamedTuple):
    """Some rows of one stored chunk."""

    key: Key
    field: int
    """Its number in the checksums."""
    position: tuple[int, ...]
    rows: slice
    shared: bool = False
    """The chunk is too large to be read again for each of its parts."""


class _Taken(NamedTuple):
    piece: Piece
    read: fingerprints.Read


class _Stores(NamedTuple):
    """The arrays of a sample's lazy fields, where tasks read them straight from their stores."""

    token: str
    """Of the checksums."""
    arrays: Sequence[tuple[int, chunks.Reader, list[np.ndarray]] | None]
    """Per field: its number in the checksums, its array, and the edges of its chunks by axis."""
    shapes: tuple[tuple[int, ...], ...]

    def read(self, folder: str | None, start: int, stop: int) -> list[list[Piece]]:
        fields = [list(_stored_pieces(*own, start, stop)) if own else [] for own in self.arrays]
        return _reported(self.token, folder, self.shapes, *fields)


def _stored_pieces(
    field: int, array: chunks.Reader, edges: list[np.ndarray], start: int, stop: int
) -> Iterator[_Taken]:
    for index, rows in _rows_by_chunk(edges[0], start, stop):
        for position in product([index], *(range(len(own) - 1) for own in edges[1:])):
            box = tuple(slice(*own[at : at + 2].tolist()) for own, at in zip(edges, position))
            yield _take(array[box], field, position, rows, is_stored=True)


def _rows_by_chunk(
    edges: Sequence[int] | np.ndarray, start: int, stop: int
) -> Iterator[tuple[int, slice]]:
    """The chunks that hold some rows, each with the part of it that they are."""
    for index in range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)):
        top, size = edges[index], edges[index + 1] - edges[index]
        rows = slice(max(start - top, 0), min(stop - top, size))
        if size:
            yield index, _WHOLE if rows == slice(0, size) else rows


class FieldReader:
    def __init__(self, graph: Graph, field: Field, work: LazyWork | None) -> None:
        self.graph, self.field, self._row_bytes = graph, field, field.row_bytes
        self.edges = list(accumulate(field.chunks or (), initial=0))
        self._slices: dict[tuple[int, int], TaskRef] = {}
        self.keys: list[Any] = []
        self.feature_chunks: tuple[int, ...] = ()
        """How many there are along each axis of the features."""
        if work is not None and field.lazy:
            self.keys, self.number = (
                graph.adopt(work).keys[field.token],
                len(graph.checksums.fields),
            )
            graph.checksums.fields.append((work, field.token, field.name))
            if isinstance(field.data, da.Array):
                self.feature_chunks = field.data.numblocks[1:]
            if field.chunks is not None:
                if len(field.chunks) != len(self.keys):
                    raise InputChanged(f"{field.name} has other partitions than it had; {PERSIST}")
                largest = self._stored_bytes(max(field.chunks, default=0)), field.name
                graph.largest_chunk = max(graph.largest_chunk, largest)

    def chunk(self, index: int, rows: slice = _WHOLE, shared: bool = False) -> Iterator[_Cut]:
        """The same rows of each chunk of the features."""
        for position in product(*map(range, self.feature_chunks)):
            key = self.keys[index]
            for at in position:
                key = key[at]
            yield _Cut(key, self.number, (index, *position), rows, shared)

    def cuts(self, start: int, stop: int) -> Iterator[_Cut]:
        for index, rows in _rows_by_chunk(self.edges, start, stop):
            size = self.edges[index + 1] - self.edges[index]
            shared = rows != _WHOLE and self._stored_bytes(size) > memory.CHUNK_BYTES
            yield from self.chunk(index, rows, shared)

    def in_memory(self, start: int, stop: int) -> TaskRef:
        if (start, stop) not in self._slices:
            piece = _rows_of(self.field.data, slice(start, stop))
            self._slices[start, stop] = self.graph.constant("rows", piece)
        return self._slices[start, stop]

    def _stored_bytes(self, rows: int) -> int:
        """The bytes of the largest of the chunks that hold these rows."""
        return rows * self._row_bytes // math.prod(self.feature_chunks)


class Reader(ABC):
    """Gives a graph the rows of one sample."""

    block_rows: int
    """Of the largest block; so is `block_bytes`."""
    block_bytes: int
    in_memory: bool
    """True if tasks can share the arrays as they are, so that no row needs to move."""

    def __init__(
        self, graph: Graph, layout: Layout | None, cleaner: Cleaner, row_bytes: int
    ) -> None:
        self.graph, self.layout, self.cleaner, self.row_bytes = graph, layout, cleaner, row_bytes
        self.table: Hashable = object()
        """It is the same for the readers of the parts of one table."""

    @abstractmethod
    def block(self, index: int, once: bool = False) -> Task:
        """A block's node.

        In a pass that uses each `once`, the parts of one table share the read.
        """

    @property
    def filled(self) -> list[int]:
        """The blocks that have rows."""
        return present(self.layout).filled

    @property
    def read_bytes(self) -> int:
        """The memory of a read, in which a block is there compressed, decoded and joined."""
        return 3 * self.block_bytes

    def whole(self) -> TaskRef:
        """All rows in the order of their numbers."""
        self.graph.bytes_moved += present(self.layout).size * self.row_bytes
        blocks: list[Any] = [self.block(block, True) for block in present(self.layout).filled]
        if len(blocks) > 1:
            blocks = [self.graph.add("read", as_it_is, block) for block in blocks]
        return self.graph.add("gather", _gathered, self.cleaner, *blocks)


class SampleReader(Reader):
    def __init__(self, graph: Graph, sample: Sample, layout: Layout | None = None) -> None:
        super().__init__(graph, layout, sample.cleaner, sample.row_bytes)
        self.sample, self.in_memory = sample, sample.in_memory and graph.client is None
        self._work = next((field.work for field in sample.stored if field.lazy), None)
        self._fields = [FieldReader(graph, field, self._work) for field in sample.stored]
        # Each pass nests the same node, which is built once.
        self._reads: dict[tuple[int, int], Task] = {}
        self._nodes: dict[Hashable, Task] = {}
        if sample.table is not None:
            self.table = sample.table, *(field.lazy and field.token for field in sample.stored)
        graph.readers[self.table] += 1

    def block(self, index: int, once: bool = False) -> Task:
        count = None if self.layout is None else int(self.layout.counts[index])
        return self._range(*self.sample.blocks[index], count, self.cleaner, once)

    def block_by(self, clean: Clean, index: int) -> Task:
        """A block that is used once, with another function in place of the sample's cleaner."""
        return self._range(*self.sample.blocks[index], None, clean, True)

    def chunk_lengths(self, index: int) -> Task:
        """Per field, the rows of this chunk; None for a field with fewer chunks."""
        cuts = [list(f.chunk(index)) if index < len(f.keys) else [] for f in self._fields]
        return Task(None, _lengths, self._read(cuts))

    @property
    def chunks(self) -> int:
        """The number of chunks of the field that has the most."""
        return max(len(field.keys) for field in self._fields)

    @cached_property
    def block_rows(self) -> int:  # type: ignore[override]
        return max((stop - start for start, stop in self.sample.blocks), default=0)

    @cached_property
    def block_bytes(self) -> int:  # type: ignore[override]
        return self.block_rows * sum(field.row_bytes for field in self.sample.stored)

    def whole(self) -> TaskRef:
        if not self.in_memory or self.layout is None:
            return super().whole()
        rows = self._range(0, self.sample.length, self.layout.size, self.cleaner, True)
        return self.graph.add("read", _gathered, self.cleaner, rows)

    def _range(self, start: int, stop: int, count: int | None, clean: Clean, shared: bool) -> Task:
        read: Task | TaskRef | None
        if shared and self.graph.readers[self.table] > 1:
            read = self._shared_read(start, stop)
        else:
            read = self._own_read(start, stop)
        place = start, stop, count, id(clean), getattr(read, "key", None)
        if place not in self._nodes:
            held = [None if f.field.lazy else f.in_memory(start, stop) for f in self._fields]
            name = self.sample.name
            self._nodes[place] = Task(None, _cleaned, clean, name, start, count, read, *held)
        return self._nodes[place]

    def _shared_read(self, start: int, stop: int) -> TaskRef | None:
        reads, place = self.graph.shared_reads, (self.table, start, stop)
        if place not in reads or self in reads[place][1]:
            own = self._own_read(start, stop)
            reads[place] = None if own is None else self.graph.add("read", as_it_is, own), set()
        reads[place][1].add(self)
        return reads[place][0]

    def _own_read(self, start: int, stop: int) -> Task | None:
        self.graph.reads[self.table] += (stop - start) / self.sample.length
        if self.sample.in_memory:
            return None
        if (start, stop) not in self._reads and present(self._work).readers:
            self._reads[start, stop] = Task(None, _Stores.read, *self._stores, start, stop)
        if (start, stop) not in self._reads:
            cuts = [list(f.cuts(start, stop)) if f.field.lazy else [] for f in self._fields]
            self._reads[start, stop] = self._read(cuts)
        return self._reads[start, stop]

    def _read(self, cuts: Sequence[Sequence[_Cut]]) -> Task:
        """A node that gives each field's pieces, and reports their fingerprints."""
        tasks, users = self._ancestors
        cuts = [[cut._replace(key=_target(tasks, cut.key)) for cut in own] for own in cuts]
        wanted = [cut.key for own in cuts for cut in own if not cut.shared]
        nested = _own_ancestors(tasks, users, wanted)
        head = _reported, self.graph.checksums.token, self.graph.report_folder()
        shapes = tuple(field.feature_chunks for field in self._fields)

        def taken(cut: _Cut, key: Key | None, chunk: Task | TaskRef) -> Task:
            return Task(key, _take, chunk, cut.field, cut.position, cut.rows)

        if (
            len(set(wanted)) == len(wanted)
            and nested.keys() <= set(wanted)
            and not any(nested.keys() & node.dependencies for node in nested.values())
        ):  # the usual case needs no inner graph: each chunk is one task
            fields = (
                List(*(taken(c, None, nested.get(c.key) or TaskRef(c.key)) for c in own))
                for own in cuts
            )
            return Task(None, *head, shapes, *fields)
        pieces = [
            [taken(cut, ("ustat-piece", f, i), TaskRef(cut.key)) for i, cut in enumerate(own)]
            for f, own in enumerate(cuts)
        ]
        fields = (List(*(TaskRef(piece.key) for piece in own)) for own in pieces)
        last = Task("ustat-pieces", *head, shapes, *fields)
        return fused([*nested.values(), *(piece for own in pieces for piece in own), last])

    @cached_property
    def _stores(self) -> tuple[TaskRef, TaskRef | None]:
        """The first arguments of `_Stores.read`."""
        readers, graph = present(self._work).readers, self.graph
        arrays = [
            (f.number, readers[f.field.token], [np.cumsum([0, *n]) for n in f.field.data.chunks])
            if f.field.lazy
            else None
            for f in self._fields
        ]
        shapes = tuple(field.feature_chunks for field in self._fields)
        stores = graph.constant("stores", _Stores(graph.checksums.token, arrays, shapes))
        return stores, graph.report_folder()

    @cached_property
    def _ancestors(self) -> tuple[Tasks, Counter[Key]]:
        """The tasks behind the fields that are read, and how many of them use each."""
        keys = [field.keys for field in self._fields]
        tasks = ancestry(self.graph.adopt(present(self._work)).tasks, keys)
        # An alias that nothing uses only renames a field's chunk.
        used = Counter(key for node in tasks.values() for key in getattr(node, "dependencies", ()))
        for key, node in tasks.items():
            if isinstance(node, Alias) and not used[key]:
                used[node.target] -= 1
        return tasks, used


Readers = Sequence[Reader]


def _target(tasks: Tasks, key: Key) -> Key:
    node = tasks.get(key)
    return node.target if isinstance(node, Alias) and node.target in tasks else key


def _own_ancestors(tasks: Tasks, users: Counter[Key], wanted: Sequence[Key]) -> Tasks:
    """The tasks behind some chunks that nothing else uses, so that one task can run them all."""
    own: Tasks = {}
    inner_users: Counter[Key] = Counter()
    ready = [key for key in dict.fromkeys(wanted) if not users[key]]
    while ready:
        key = ready.pop()
        node = tasks.get(key)
        if not isinstance(node, Task | Alias) or key in node.dependencies:
            continue
        inputs = [needed for needed in node.dependencies if needed in tasks]
        # The output of a peer-to-peer shuffle must run on the worker that received it.
        if any(is_shuffle_barrier(tasks[needed]) for needed in inputs):
            continue
        own[key] = node
        if len(inputs) <= _MOST_NESTED_INPUTS:
            inner_users.update(inputs)
            ready += [needed for needed in inputs if inner_users[needed] == users[needed]]
    return own


def as_it_is(value: _Value) -> _Value:
    """A task that gives a nested node a key of its own."""
    return value


def _gathered(cleaner: Cleaner, *blocks: Rows) -> Rows:
    return blocks[0] if len(blocks) == 1 else cleaner.in_label_order(concatenate(blocks))


def _rows_of(chunk: Any, rows: slice) -> Piece:
    return chunk.iloc[rows] if hasattr(chunk, "iloc") else chunk[rows]


def _take(
    chunk: Piece, field: int, position: tuple[int, ...], rows: slice, is_stored: bool = False
) -> _Taken:
    # A view would keep the whole chunk alive.
    piece = chunk if rows == _WHOLE else _rows_of(chunk, rows).copy()
    return _Taken(piece, (field, position, fingerprints.fingerprint(chunk, is_stored)))


def _reported(
    token: str, folder: str | None, shapes: Sequence[tuple[int, ...]], *fields: Sequence[_Taken]
) -> list[list[Piece]]:
    fingerprints.report(token, folder, [taken.read for own in fields for taken in own])
    return [_joined([taken.piece for taken in own], shape) for own, shape in zip(fields, shapes)]


def _joined(pieces: list[Piece], shape: tuple[int, ...]) -> list[Piece]:
    """Join pieces across the chunks of their features, from the last axis to the first."""
    for axis in range(len(shape), 0, -1):
        if (count := shape[axis - 1]) > 1:
            masked = any(isinstance(piece, np.ma.MaskedArray) for piece in pieces)
            join: Any = np.ma.concatenate if masked else np.concatenate
            pieces = [join(pieces[i : i + count], axis) for i in range(0, len(pieces), count)]
    return pieces


def _lengths(fields: list[list[Piece]]) -> list[int | None]:
    return [len(pieces[0]) if pieces else None for pieces in fields]


def _cleaned(
    clean: Clean,
    name: str,
    start: int,
    count: int | None,
    read: list[list[Piece]] | None,
    *held: Piece | None,
) -> Any:
    pieces = [read[f] if read and own is None else [own] for f, own in enumerate(held)]
    lengths = {sum(map(len, own)) for own in pieces}  # type: ignore[arg-type]
    rows = clean(start, pieces) if len(lengths) == 1 else None
    if rows is None or (count is not None and len(rows[0]) != count):
        raise InputChanged(
            f"{name} changed during the run, or its chunks are not of the sizes declared: "
            f"the block from row {start} has another number of rows; {PERSIST}"
        )
    return rows


class KeyedReader(SampleReader):
    """Its blocks are `Keyed`: each row has the tag of its group."""

    def block(self, index: int, once: bool = False) -> Task:
        return self.block_by(self.sample.key_cleaner, index)

"""The graph of each shape of scheme, one module a shape.

A module's `waves` adds the scheme's tasks and yields the keys of their states, a wave at a time.
Whoever takes a wave ends it in a barrier. Its `working_memory` estimates the largest task.
"""

from collections.abc import Iterator
from types import ModuleType

from dask.task_spec import TaskRef

from ..._utils import memory
from ...designs.scheme import Dealing, Relay, Scan, Scans, Scheme, Tiles, TupleBlocks
from ...designs.sorted.scheme import Sorting
from ..graph import Graph
from ..reading import Readers
from . import dealing, relay, scan, scans, sorting, tiles, tuple_blocks

_MODULES = {
    Scan: scan,
    Scans: scans,
    Dealing: dealing,
    Relay: relay,
    TupleBlocks: tuple_blocks,
    Tiles: tiles,
    Sorting: sorting,
}


def _module(scheme: Scheme) -> ModuleType:
    return next(_MODULES[kind] for kind in type(scheme).__mro__ if kind in _MODULES)


def waves(
    graph: Graph, scheme: Scheme, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    """`shared` is the key of the scheme."""
    return _module(scheme).waves(graph, scheme, shared, readers)


def build(graph: Graph, scheme: Scheme, readers: Readers) -> TaskRef:
    """Add the scheme's tasks, and return the key of its merged state."""
    graph.design = graph.constant("design", scheme)
    states = waves(graph, scheme, graph.design, readers)
    return graph.merge([graph.barrier(graph.merge(wave), *graph.holding) for wave in states])


def peak_memory(scheme: Scheme, readers: Readers) -> int:
    """An estimate for the largest task: the blocks it reads, what it sends, and its own work."""
    largest_chunk, _ = readers[0].graph.largest_chunk
    return max(_module(scheme).working_memory(scheme, readers), memory.CHUNK_COPIES * largest_chunk)

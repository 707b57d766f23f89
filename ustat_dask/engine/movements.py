"""The graph of each shape of scheme: a scan, a broadcast before a scan, an exchange, tiles."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from .. import _memory
from ..designs.routing import route
from ..designs.scheme import Picked, Scan, Scheme, Tiles, TupleBlocks
from ..samples.layout import Layout
from ..samples.rows import Rows, concatenate, take
from .exchange import Parcel, Received, exchange
from .graph import Graph
from .reading import SampleReader

Readers = Sequence[SampleReader]


def build(graph: Graph, scheme: Scheme, readers: Readers) -> TaskRef:
    """Add the scheme's tasks, and return the key of its merged state."""
    shared = graph.constant("design", scheme)
    if isinstance(scheme, Scan):
        return _scan(graph, scheme, shared, readers)
    if isinstance(scheme, TupleBlocks):
        return _tuple_blocks(graph, scheme, shared, readers)
    assert isinstance(scheme, Tiles)
    return _tiles(graph, scheme, shared, readers)


def count_tasks(scheme: Scheme) -> int:
    """Roughly, for the one shape whose graph can be too large to build."""
    if not isinstance(scheme, TupleBlocks):
        return 0
    problem = scheme.problem
    far = [k for k in range(len(problem.sizes)) if not problem.fits_a_task(k)]
    waves = math.ceil(scheme.n_blocks / _wave(scheme, far))
    blocks = sum(len(problem.layouts[k].filled) for k in far)
    return scheme.n_blocks * (3 if far else 1) + 2 * waves * blocks


def peak_memory(scheme: Scheme, readers: Readers) -> int:
    """An estimate for the largest task: the blocks it reads, what it sends, and its own work."""
    problem = scheme.problem
    # A block is there compressed, decoded and joined.
    reads = [
        3
        * max(stop - start for start, stop in r.sample.blocks)
        * sum(f.row_bytes for f in r.sample.stored)
        for r in readers
    ]
    if isinstance(scheme, Scan):
        return max(reads) + scheme.task_bytes
    small = [k for k in range(len(readers)) if problem.fits_a_task(k)]
    held = sum(problem.sizes[k] * problem.row_bytes[k] for k in small)
    far = [k for k in range(len(readers)) if k not in small]
    if isinstance(scheme, TupleBlocks):
        sent = min(_memory.WAVE_BYTES, scheme.n_tuples * problem.kernel.row_bytes) if far else 0
        return held + max(max(reads) + 4 * sent, scheme.task_bytes)
    at_once = sum(reads[k] * problem.kernel.degrees[k] for k in far)
    return held + max(reads) + at_once // 3 + scheme.task_bytes


def _call(scheme: Scheme, method: str, *arguments: Any) -> Any:
    return getattr(scheme, method)(*arguments)


def _scan(graph: Graph, scheme: Scan, shared: TaskRef, readers: Readers) -> TaskRef:
    pool = None
    if scheme.pool_rows:
        numbers = graph.add("draw-pool", _call, shared, "pool_numbers")
        rows = fetch(graph, "pool", readers, _layouts(shared), numbers)
        pool = graph.barrier(graph.add("pool", _call, shared, "make_pool", rows, numbers))
        graph.bytes_moved += int(np.dot(scheme.pool_rows, scheme.problem.row_bytes))
    states = [
        graph.add("pool-tuples", _call, shared, "visit_pool", pool, job)
        for job in range(scheme.pool_jobs)
    ]
    name = "scan" if pool is None else "meet-pool"
    for k in scheme.scanned:
        for block in scheme.problem.layouts[k].filled:
            rows = readers[k].block(block)
            states.append(graph.add(name, _call, shared, "visit", pool, k, block, rows))
    return graph.merge(states)


def _layouts(shared: TaskRef) -> Task:
    return Task(None, _layouts_of, shared)


def _layouts_of(scheme: Scheme) -> Sequence[Layout]:
    return scheme.problem.layouts


def fetch(
    graph: Graph,
    name: str,
    readers: Readers,
    layouts: Any,
    numbers: Any,
    blocks: Sequence[Sequence[int]] | None = None,
) -> Task:
    """A node with the rows of some numbers per sample, which one task can hold.

    `blocks` are the ones to read, if not all.
    """
    routes = graph.add(f"locate-{name}", _routes, layouts, numbers)
    pieces = []
    for k, reader in enumerate(readers):
        assert reader.layout is not None
        wanted = reader.layout.filled if blocks is None else blocks[k]
        picks = [graph.add(f"pick-{name}", _pick, routes, k, b, reader.block(b)) for b in wanted]
        pieces.append(List(*picks))
    return Task(None, _assemble, routes, List(*pieces))


def _routes(layouts: Sequence[Layout], numbers: Sequence[np.ndarray]) -> list[Any]:
    return list(map(route, layouts, numbers))


def _pick(routes: Sequence[Any], k: int, block: int, rows: Rows) -> Rows:
    return take(rows, routes[k].places.get(block, np.zeros(0, int)))


def _assemble(routes: Sequence[Any], pieces: Sequence[Sequence[Rows]]) -> list[Rows]:
    return [take(concatenate(parts), r.arrival) for r, parts in zip(routes, pieces)]


def _tuple_blocks(graph: Graph, scheme: TupleBlocks, shared: TaskRef, readers: Readers) -> TaskRef:
    problem = scheme.problem
    whole = {
        k: reader.whole()
        for k, reader in enumerate(readers)
        if problem.fits_a_task(k) or reader.at_hand
    }
    held = List(*(whole.get(k) for k in range(len(readers))))
    far = [k for k in range(len(readers)) if k not in whole]
    if not far:
        blocks = range(scheme.n_blocks)
        return graph.merge(
            [graph.add("tuples", _evaluate, shared, b, held, [], []) for b in blocks]
        )
    for ref in whole.values():
        graph.barrier(ref)
    holders = [(k, block) for k in far for block in problem.layouts[k].filled]
    directory = graph.constant("holders", holders)
    waves = math.ceil(scheme.n_blocks / _wave(scheme, far))
    states = []
    for wave in range(waves):
        blocks = range(scheme.n_blocks * wave // waves, scheme.n_blocks * (wave + 1) // waves)
        requests = [Task(None, _request, shared, directory, b) for b in blocks]
        asked = exchange(graph, "draw-tuples", requests, len(holders))
        replies = [Task(None, _reply, a, readers[k].block(b)) for a, (k, b) in zip(asked, holders)]
        arrived = exchange(graph, "send-rows", replies, len(blocks))
        partial = [
            graph.add("tuples", _evaluate, shared, b, held, directory, rows)
            for b, rows in zip(blocks, arrived)
        ]
        states.append(graph.barrier(graph.merge(partial)))
    degrees = problem.kernel.degrees
    graph.bytes_moved += scheme.n_tuples * sum(degrees[k] * (problem.row_bytes[k] + 4) for k in far)
    return graph.merge(states)


def _wave(scheme: TupleBlocks, far: Sequence[int]) -> int:
    """Tuple blocks per exchange."""
    loads = [scheme.load(k) * max(scheme.problem.row_bytes[k], 16) for k in far]
    return (
        max(int(_memory.WAVE_BYTES / (scheme.block_tuples * max(loads))), 1)
        if far
        else scheme.n_blocks
    )


def _request(
    scheme: TupleBlocks, holders: Sequence[tuple[int, int]], block: int
) -> Iterator[tuple[int, Parcel]]:
    numbers = scheme.numbers(block)
    routes = {k: route(scheme.problem.layouts[k], numbers[k]) for k in {k for k, _ in holders}}
    for holder, (k, stored) in enumerate(holders):
        if stored in routes[k].places:
            yield holder, [routes[k].places[stored]]


def _reply(requests: Received, rows: Rows) -> Iterator[tuple[int, Parcel]]:
    return ((asker, take(rows, places)) for asker, (places,) in requests)


def _evaluate(
    scheme: TupleBlocks,
    block: int,
    whole: Sequence[Rows | None],
    holders: Sequence[tuple[int, int]],
    arrived: Received,
) -> Any:
    # Drawing the tuples again costs less than moving them.
    numbers = scheme.numbers(block)
    picked = []
    for k, rows in enumerate(whole):
        if rows is None:
            rows = concatenate([tuple(parcel) for h, parcel in arrived if holders[h][0] == k])
            picked.append(Picked(rows, route(scheme.problem.layouts[k], numbers[k]).arrival))
        else:
            picked.append(Picked(rows, numbers[k]))
    return scheme.evaluate(numbers, picked)


def _tiles(graph: Graph, scheme: Tiles, shared: TaskRef, readers: Readers) -> TaskRef:
    gathered: dict[int, Any] = {}
    unread: list[TaskRef] = []
    if scheme.drawn() is not None:
        rows = fetch(
            graph, "subsample", readers, _layouts(shared), Task(None, _call, shared, "drawn")
        )
        subsample = graph.add("subsample", list, rows)
        gathered = {k: Task(None, _item, subsample, k) for k in range(len(readers))}
        graph.bytes_moved += sum(u.size * scheme.problem.row_bytes[u.sample] for u in scheme.units)
    else:
        for k, reader in enumerate(readers):
            used = {unit.block for unit in scheme.units if unit.sample == k}
            if None in used:
                gathered[k] = reader.whole()
            else:  # a NaN is an error whether or not its row is drawn
                skipped = sorted(set(scheme.problem.layouts[k].filled) - used)  # type: ignore[type-var]
                unread += [graph.add("check", len, reader.block(block)) for block in skipped]  # type: ignore[arg-type]
    states = []
    for job in range(len(scheme.jobs)):
        units = [scheme.units[u][:2] for u in scheme.units_of(job)]
        sources = {
            (k, block): gathered[k] if block is None else readers[k].block(block)
            for k, block in dict.fromkeys(units)
        }
        which = [list(sources).index(unit) for unit in units]
        states.append(graph.add("tile", _tile, shared, job, which, *sources.values()))
    state = graph.merge(states)
    return graph.add("checked", _item, List(state, *unread), 0) if unread else state


def _tile(scheme: Tiles, job: int, which: Sequence[int], *sources: Rows) -> Any:
    return scheme.evaluate(job, [sources[source] for source in which])


def _item(items: Sequence[Any], index: int) -> Any:
    return items[index]

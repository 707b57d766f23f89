"""The graph of each shape of scheme: a scan, a broadcast before a scan, an exchange, tiles."""

import math
from collections.abc import Iterator, Sequence
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from .._utils import memory
from ..designs.routing import Route, route
from ..designs.scheme import Relay, Scan, Scheme, Tiles, TupleBlocks
from ..designs.sorting import Sorting
from ..samples.layout import Layout
from ..samples.rows import Picked, Rows, concatenate, take
from . import sorting
from .blas import one_blas_thread
from .exchange import exchange
from .graph import MAX_TASKS, Graph, call
from .parcels import Parcel, Received
from .reading import Readers


def build(graph: Graph, scheme: Scheme, readers: Readers) -> TaskRef:
    """Add the scheme's tasks, and return the key of its merged state."""
    shared = graph.constant("design", scheme)
    if isinstance(scheme, Scan):
        return _scan(graph, scheme, shared, readers)
    if isinstance(scheme, Relay):
        return _relay(graph, scheme, shared, readers)
    if isinstance(scheme, TupleBlocks):
        return _tuple_blocks(graph, scheme, shared, readers)
    if isinstance(scheme, Sorting):
        return sorting.build(graph, scheme, shared, readers)
    assert isinstance(scheme, Tiles)
    return _tiles(graph, scheme, shared, readers)


def count_tasks(scheme: Scheme) -> int:
    """Roughly, for the one shape whose graph can be too large to build."""
    if not isinstance(scheme, TupleBlocks):
        return 0
    problem = scheme.problem
    far = [k for k in range(len(problem.sizes)) if not problem.fits_a_task(k)]
    blocks = sum(len(problem.layouts[k].filled) for k in far)
    least_waves = len(scheme.block_tuples) / max(blocks, 1)
    if len(scheme.block_tuples) < MAX_TASKS and far:
        least_waves = len(_waves(scheme, far))
    return len(scheme.block_tuples) * (3 if far else 1) + int(2 * least_waves * blocks)


def peak_memory(scheme: Scheme, readers: Readers) -> int:
    """An estimate for the largest task: the blocks it reads, what it sends, and its own work."""
    largest_chunk, _ = readers[0].graph.largest_chunk
    return max(_working_memory(scheme, readers), memory.CHUNK_COPIES * largest_chunk)


def _working_memory(scheme: Scheme, readers: Readers) -> int:
    problem = scheme.problem
    # A block is there compressed, decoded and joined.
    reads = [
        3
        * max(stop - start for start, stop in r.sample.blocks)
        * sum(f.row_bytes for f in r.sample.stored)
        for r in readers
    ]
    if isinstance(scheme, Sorting) and sorting.in_one_task(scheme, readers):
        return scheme.rows * scheme.algorithm.working_bytes
    if isinstance(scheme, Scan | Sorting):
        return max(reads) + scheme.task_bytes
    small = [k for k in range(len(readers)) if problem.fits_a_task(k)]
    held = sum(problem.sizes[k] * problem.row_bytes[k] for k in small)
    far = [k for k in range(len(readers)) if k not in small]
    if isinstance(scheme, TupleBlocks):
        sent = min(memory.WAVE_BYTES, scheme.n_tuples * problem.kernel.row_bytes) if far else 0
        return held + max(max(reads) + 4 * sent, scheme.task_bytes)
    at_once = sum(reads[k] * problem.kernel.degrees[k] for k in far)
    return held + max(reads) + at_once // 3 + scheme.task_bytes


@one_blas_thread()
def _step(scheme: Scheme, method: str, *arguments: Any) -> Any:
    """Every step that evaluates a kernel goes through here."""
    return call(scheme, method, *arguments)


def _scan(graph: Graph, scheme: Scan, shared: TaskRef, readers: Readers) -> TaskRef:
    pool = None
    if scheme.pool_rows:
        numbers = graph.add("draw-pool", call, shared, "pool_numbers")
        rows = fetch(graph, "pool", readers, _layouts(shared), numbers)
        pool = graph.barrier(graph.add("pool", call, shared, "make_pool", rows, numbers))
        graph.bytes_moved += int(np.dot(scheme.pool_rows, scheme.problem.row_bytes))
    states = [
        graph.add("pool-tuples", _step, shared, "visit_pool", pool, job)
        for job in range(scheme.pool_jobs)
    ]
    name = "scan" if pool is None else "meet-pool"
    for k in scheme.scanned:
        for block in scheme.problem.layouts[k].filled:
            rows = readers[k].block(block)
            states.append(graph.add(name, _step, shared, "visit", pool, k, block, rows))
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
    states = []
    for wave in _tuple_waves(graph, scheme, shared, readers):
        states.append(graph.barrier(graph.merge([graph.place("tuples", node) for node in wave])))
    return graph.merge(states)


def _relay(graph: Graph, scheme: Relay, shared: TaskRef, readers: Readers) -> TaskRef:
    state: Any = Task(None, getattr, shared, "state")
    for wave in _tuple_waves(graph, scheme, shared, readers):
        for node in wave:  # nested, a block's rows arrive only when its turn has come
            state = graph.add("steps", _step, shared, "advance", state, node)
        graph.barrier(state)
    return state


def each_block(graph: Graph, scheme: TupleBlocks, readers: Readers) -> list[TaskRef]:
    """The states of the tuple blocks, not merged."""
    states: list[TaskRef] = []
    for wave in _tuple_waves(graph, scheme, graph.constant("design", scheme), readers):
        states += [graph.place("tuples", node) for node in wave]
        graph.barrier(*states[-len(wave) :])
    return states


def _tuple_waves(
    graph: Graph, scheme: TupleBlocks, shared: TaskRef, readers: Readers
) -> Iterator[list[Task]]:
    """Per exchange, nodes that evaluate its tuple blocks. Each wave should end in a barrier."""
    problem = scheme.problem
    whole = {
        k: reader.whole()
        for k, reader in enumerate(readers)
        if problem.fits_a_task(k) or reader.at_hand
    }
    held = List(*(whole.get(k) for k in range(len(readers))))
    far = [k for k in range(len(readers)) if k not in whole]
    if not far:
        yield [Task(None, _evaluate, shared, b, held) for b in range(len(scheme.block_tuples))]
        return
    for ref in whole.values():
        graph.barrier(ref)
    graph.bytes_moved += sum(int(_moved(scheme, k).sum()) * (problem.row_bytes[k] + 4) for k in far)
    holders = [(k, block) for k in far for block in problem.layouts[k].filled]
    directory = graph.constant("holders", np.array(holders).T.copy())
    for wave, most_bytes in _waves(scheme, far):
        requests: Any = [Task(None, _request, shared, directory, b) for b in wave]
        asked: Any = exchange(graph, "draw-tuples", requests, len(holders), 1)
        asked = [graph.add("requests", list, node) for node in asked]
        replies = [Task(None, _reply, a, readers[k].block(b)) for a, (k, b) in zip(asked, holders)]
        nodes = []
        for b, arrived in zip(wave, exchange(graph, "send-rows", replies, len(wave), most_bytes)):
            home = scheme.home(b)
            host = None if home is None else problem.kernel.slots[home.slot]
            own = readers[host].block(home.block) if home and host in far else None
            nodes.append(Task(None, _evaluate, shared, b, held, directory, arrived, own))
        yield nodes


def _moving_slots(scheme: TupleBlocks, block: int, k: int) -> list[int]:
    home = scheme.home(block)
    slots = enumerate(scheme.kernel.slots)
    return [s for s, sample in slots if sample == k and (home is None or s != home.slot)]


def _moved(scheme: TupleBlocks, k: int) -> np.ndarray:
    """Per tuple block, the rows that it fetches from sample k."""
    blocks = range(len(scheme.block_tuples))
    return scheme.block_tuples * [len(_moving_slots(scheme, block, k)) for block in blocks]


def _waves(scheme: TupleBlocks, far: Sequence[int]) -> list[tuple[list[int], float]]:
    """The tuple blocks of each exchange, and the most bytes that a stored block sends in it."""
    row_bytes = scheme.problem.row_bytes
    sent = [_moved(scheme, k) * scheme.busiest(k) * max(row_bytes[k], 16) for k in far]
    load = np.cumsum(np.max(sent, axis=0))
    count = min(max(math.ceil(load[-1] / memory.WAVE_BYTES), 1), len(load))
    cuts = np.searchsorted(load, load[-1] * np.arange(1, count) / count, side="right")
    waves = np.split(np.arange(len(load)), cuts)
    return [(wave.tolist(), load[-1] / count) for wave in waves if len(wave)]


def _route(scheme: TupleBlocks, block: int, tuples: np.ndarray, k: int) -> Route:
    return route(scheme.problem.layouts[k], tuples[_moving_slots(scheme, block, k)].ravel())


def _request(scheme: TupleBlocks, holders: np.ndarray, block: int) -> Iterator[tuple[int, Parcel]]:
    """`holders` has their samples, in order, and their stored blocks."""
    tuples, (samples, blocks) = scheme.tuples(block), holders
    for k in range(samples[0], samples[-1] + 1):
        first, last = np.searchsorted(samples, [k, k + 1])
        places = _route(scheme, block, tuples, k).places if last > first else {}
        asked = first + np.searchsorted(blocks[first:last], list(places))
        yield from zip(asked.tolist(), ([own] for own in places.values()))


def _reply(requests: Received, rows: Rows) -> Iterator[tuple[int, Parcel]]:
    return ((asker, take(rows, places)) for asker, (places,) in requests)


def _evaluate(
    scheme: TupleBlocks,
    block: int,
    whole: Sequence[Rows | None],
    holders: Any = None,
    arrived: Sequence[tuple[int, Parcel]] = (),
    own: Rows | None = None,
) -> Any:
    # Drawing the tuples again costs less than moving them.
    tuples, home = scheme.tuples(block), scheme.home(block)
    picked = {
        s: Picked(rows, tuples[s])
        for s, k in enumerate(scheme.kernel.slots)
        if (rows := whole[k]) is not None
    }
    if home is not None and own is not None:
        picked[home.slot] = Picked(own, tuples[home.slot] - home.first)
    for k in {int(holders[0, holder]) for holder, _ in arrived}:
        rows = concatenate([tuple(parcel) for h, parcel in arrived if holders[0, h] == k])
        places = _route(scheme, block, tuples, k).arrival.reshape(-1, tuples.shape[1])
        picked.update(
            {s: Picked(rows, at) for s, at in zip(_moving_slots(scheme, block, k), places)}
        )
    return _step(scheme, "evaluate", block, tuples, [picked[s] for s in range(len(tuples))])


def _tiles(graph: Graph, scheme: Tiles, shared: TaskRef, readers: Readers) -> TaskRef:
    gathered: dict[int, Any] = {}
    unread: list[TaskRef] = []
    if scheme.drawn() is not None:
        rows = fetch(
            graph, "subsample", readers, _layouts(shared), Task(None, call, shared, "drawn")
        )
        subsample = graph.add("subsample", list, rows)
        gathered = {k: Task(None, getitem, subsample, k) for k in range(len(readers))}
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
    return graph.add("checked", getitem, List(state, *unread), 0) if unread else state


def _tile(scheme: Tiles, job: int, which: Sequence[int], *sources: Rows) -> Any:
    return _step(scheme, "evaluate", job, [sources[source] for source in which])

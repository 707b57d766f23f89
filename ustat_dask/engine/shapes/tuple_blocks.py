"""Blocks of independent tuples: one exchange carries the requests for rows, another the rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ..._utils import memory
from ..._utils.errors import Option, PastLimit
from ..._utils.messages import counted
from ...designs.routing import Route, route
from ...designs.scheme import ByValues, Scheme, TupleBlocks
from ...samples.rows import Picked, Rows, concatenate, take
from ..exchange import exchange
from ..graph import MAX_TASKS, Graph
from ..parcels import Parcel, Received
from ..reading import Readers
from . import meetings
from .steps import held_bytes, step, visits

_READS_A_MOVE = 3
"""Moving a byte between tasks costs as much as reading so many."""


def waves(
    graph: Graph, scheme: TupleBlocks, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    if scheme.scanned:
        yield visits(graph, scheme.scanned, shared, readers, None)
    far = _far(scheme, readers)
    if isinstance(scheme, ByValues) and far and _meeting_pays(scheme, far):
        yield meetings.states(graph, scheme, shared, readers, far)
        return
    for wave in evaluations(graph, scheme, shared, readers):
        yield [graph.place("tuples", node) for node in wave]


def _far(scheme: TupleBlocks, readers: Readers) -> list[int]:
    """The samples that no task holds whole."""
    fits = scheme.problem.fits_a_task
    return [k for k, reader in enumerate(readers) if not (fits(k) or reader.at_hand)]


def _meeting_pays(scheme: ByValues, far: Sequence[int]) -> bool:
    problem = scheme.problem
    moved = sum(int(_moved(scheme, k).sum()) * problem.row_bytes[k] for k in far)
    read = len(_cut_in_waves(scheme, far)) * sum(
        problem.sizes[k] * problem.row_bytes[k] for k in far
    )
    return meetings.cost(scheme, far) < read + _READS_A_MOVE * moved


def working_memory(scheme: TupleBlocks, readers: Readers) -> int:
    problem, sent, far = scheme.problem, 0, _far(scheme, readers)
    if isinstance(scheme, ByValues) and far and _meeting_pays(scheme, far):
        return held_bytes(problem) + meetings.working_memory(scheme, readers, far)
    if not all(map(problem.fits_a_task, range(len(readers)))):
        sent = min(memory.WAVE_BYTES, scheme.n_tuples * problem.statistic.row_bytes)
    sending = max(reader.read_bytes for reader in readers) + 4 * sent
    return held_bytes(problem) + max(sending, scheme.task_bytes)


def check_size(scheme: Scheme) -> None:
    """This is the one shape whose graph can be too large to build."""
    if not isinstance(scheme, TupleBlocks):
        return
    problem = scheme.problem
    far = [k for k in range(len(problem.sizes)) if not problem.fits_a_task(k)]
    blocks = sum(len(problem.layouts[k].filled) for k in far)
    least_waves = len(scheme.block_tuples) / max(blocks, 1)
    if len(scheme.block_tuples) < MAX_TASKS and far:
        least_waves = len(_cut_in_waves(scheme, far))
    tasks = len(scheme.block_tuples) * (3 if far else 1) + int(2 * least_waves * blocks)
    if tasks > MAX_TASKS:
        raise PastLimit(
            f"{counted(scheme.n_tuples, 'tuple')} would take {counted(tasks, 'task')}, past the "
            f"limit of {MAX_TASKS:,}; ask for fewer, or use ",
            Option("design", "balanced"),
        )


def each_block(graph: Graph, scheme: TupleBlocks, readers: Readers) -> list[TaskRef]:
    """The states of the tuple blocks, not merged."""
    states: list[TaskRef] = []
    for wave in waves(graph, scheme, graph.constant("design", scheme), readers):
        states += wave
        graph.barrier(*wave)
    return states


def evaluations(
    graph: Graph, scheme: TupleBlocks, shared: TaskRef, readers: Readers
) -> Iterator[list[Task]]:
    """Per exchange, nodes that evaluate its tuple blocks. Each wave should end in a barrier."""
    problem = scheme.problem
    far = _far(scheme, readers)
    whole = {k: reader.whole() for k, reader in enumerate(readers) if k not in far}
    held = List(*(whole.get(k) for k in range(len(readers))))
    if not far:
        yield [Task(None, _evaluate, shared, b, held) for b in range(len(scheme.block_tuples))]
        return
    for ref in whole.values():
        graph.barrier(ref)
    graph.bytes_moved += sum(int(_moved(scheme, k).sum()) * (problem.row_bytes[k] + 4) for k in far)
    holders = [(k, block) for k in far for block in problem.layouts[k].filled]
    directory = graph.constant("holders", np.array(holders).T.copy())
    for wave, most_bytes in _cut_in_waves(scheme, far):
        requests: Any = [Task(None, _request, shared, directory, b) for b in wave]
        asked: Any = exchange(graph, "draw-tuples", requests, len(holders), 1)
        asked = [graph.add("requests", list, node) for node in asked]
        replies = [
            Task(None, _reply, a, readers[k].shared_block(b)) for a, (k, b) in zip(asked, holders)
        ]
        nodes = []
        for b, arrived in zip(wave, exchange(graph, "send-rows", replies, len(wave), most_bytes)):
            home = scheme.home(b)
            host = None if home is None else problem.statistic.slots[home.slot]
            own = readers[host].block(home.block) if home and host in far else None
            nodes.append(Task(None, _evaluate, shared, b, held, directory, arrived, own))
        yield nodes


def _moving_slots(scheme: TupleBlocks, block: int, k: int) -> list[int]:
    home = scheme.home(block)
    slots = enumerate(scheme.statistic.slots)
    return [s for s, sample in slots if sample == k and (home is None or s != home.slot)]


def _moved(scheme: TupleBlocks, k: int) -> np.ndarray:
    """Per tuple block, the rows that it fetches from sample k."""
    blocks = range(len(scheme.block_tuples))
    return scheme.block_tuples * [len(_moving_slots(scheme, block, k)) for block in blocks]


def _cut_in_waves(scheme: TupleBlocks, far: Sequence[int]) -> list[tuple[list[int], float]]:
    """The tuple blocks of each exchange, and the most bytes that a stored block sends in it."""
    row_bytes = scheme.problem.row_bytes
    sent = [_moved(scheme, k) * scheme.busiest(k) * max(row_bytes[k], 16) for k in far]
    load = np.cumsum(np.max(sent, axis=0))
    count = min(max(math.ceil(load[-1] / memory.WAVE_BYTES), 1), len(load))
    cuts = np.searchsorted(load, load[-1] * np.arange(1, count) / count, side="right")
    parts = np.split(np.arange(len(load)), cuts)
    return [(wave.tolist(), load[-1] / count) for wave in parts if len(wave)]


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
        for s, k in enumerate(scheme.statistic.slots)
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
    return step(scheme, "evaluate", block, tuples, [picked[s] for s in range(len(tuples))])

"""Tiles: one task for each combination of ranges of rows."""

from collections.abc import Iterator, Sequence
from operator import getitem
from typing import Any

from dask.task_spec import List, Task, TaskRef

from ...designs.scheme import Tiles
from ...samples.rows import Rows
from ..graph import Graph, call
from ..reading import Readers
from .steps import fetch, held_bytes, layouts_of, step


def waves(
    graph: Graph, scheme: Tiles, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    gathered: dict[int, Task | TaskRef] = {}
    unread: list[TaskRef] = []
    if scheme.drawn() is not None:
        numbers = Task(None, call, shared, "drawn")
        rows = fetch(graph, "subsample", readers, layouts_of(shared), numbers)
        subsample = graph.add("subsample", list, rows)
        gathered = {k: Task(None, getitem, subsample, k) for k in range(len(readers))}
        graph.bytes_moved += sum(r.size * scheme.problem.row_bytes[r.sample] for r in scheme.ranges)
    else:
        for k, reader in enumerate(readers):
            used = {own.block for own in scheme.ranges if own.sample == k}
            if None in used:
                gathered[k] = reader.whole()
            else:  # a NaN is an error whether or not its row is drawn
                skipped = [block for block in reader.filled if block not in used]
                unread += [graph.add("check", len, reader.block(block)) for block in skipped]
    states = []
    for job in range(len(scheme.jobs)):
        places = [(scheme.ranges[r].sample, scheme.ranges[r].block) for r in scheme.ranges_of(job)]
        sources = {
            (k, block): gathered[k] if block is None else readers[k].block(block)
            for k, block in dict.fromkeys(places)
        }
        which = [list(sources).index(place) for place in places]
        states.append(graph.add("tile", _tile, shared, job, which, *sources.values()))
    if unread:
        states[0] = graph.add("checked", getitem, List(states[0], *unread), 0)
    yield states


def _tile(scheme: Tiles, job: int, which: Sequence[int], *sources: Rows) -> Any:
    return step(scheme, "evaluate", job, [sources[source] for source in which])


def working_memory(scheme: Tiles, readers: Readers) -> int:
    problem, reads = scheme.problem, [reader.read_bytes for reader in readers]
    far = [k for k in range(len(readers)) if not problem.fits_a_task(k)]
    at_once = sum(readers[k].block_bytes * problem.statistic.degrees[k] for k in far)
    return held_bytes(problem) + max(reads) + at_once + scheme.task_bytes

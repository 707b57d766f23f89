"""Several scans: one task for each stored block in each, and one between them that learns."""

from collections.abc import Iterator

from dask.task_spec import TaskRef

from ...designs.scheme import Scans
from ..graph import Graph
from ..reading import Readers
from .steps import step


def waves(
    graph: Graph, scheme: Scans, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    known: TaskRef | None = None
    graph.bytes_moved += scheme.broadcast_bytes
    for number, (visit, blocks, learn, job, jobs) in enumerate(scheme.stages, 1):
        states = [graph.add(_title(job), step, shared, job, known, j) for j in range(jobs)]
        states += [
            graph.add(_title(visit), step, shared, visit, known, k, b, readers[k].shared_block(b))
            for k, b in blocks
        ]
        if learn:
            states = [graph.add(_title(learn), step, shared, learn, known, graph.merge(states))]
        if number < len(scheme.stages):
            known = graph.barrier(states[0])
    yield states


def _title(method: str) -> str:
    return method.replace("_", "-")


def working_memory(scheme: Scans, readers: Readers) -> int:
    return max(reader.read_bytes for reader in readers) + scheme.task_bytes

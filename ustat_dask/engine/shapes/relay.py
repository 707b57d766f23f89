"""A relay: tuple blocks that pass one state on, each to the next."""

from collections.abc import Iterator

from dask.task_spec import Task, TaskRef

from ...designs.scheme import Relay
from ..graph import Graph
from ..reading import Readers
from .steps import step
from .tuple_blocks import evaluations, working_memory

__all__ = ["waves", "working_memory"]


def waves(
    graph: Graph, scheme: Relay, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    """Only the last state counts."""
    first, states = Task(None, getattr, shared, "state"), list[TaskRef]()
    for wave in evaluations(graph, scheme, shared, readers):
        if states:
            graph.barrier(states[-1])
        for node in wave:  # nested, a block's rows arrive only when its turn has come
            before = states[-1] if states else first
            states.append(graph.add("steps", step, shared, "advance", before, node))
    yield states[-1:]

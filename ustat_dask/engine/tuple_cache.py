"""Tuple blocks that are drawn once and visited many times."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from dask.task_spec import TaskRef

from .._utils import memory
from ..designs.scheme import Revisited
from .blas import one_blas_thread
from .graph import Graph, client_for
from .job import Job
from .shapes.tuple_blocks import check_size, each_block


class Kept:
    """On a cluster the workers keep the blocks, spill them, and draw again those that they lose.

    A local scheduler cannot spill, so past a limit it draws all of them again for each visit.
    """

    def __init__(self, job: Job, scheme: Revisited) -> None:
        check_size(scheme)
        self._job, self._scheme, self._client = job, scheme, client_for(job.samples)
        self._lifetime, self._closed = ExitStack(), False
        self._blocks: list[Any] | None = None
        if self._client is not None or scheme.kept_bytes <= memory.KEPT_BYTES:
            graph = Graph(self._client)
            blocks = each_block(graph, scheme, job.readers(graph, scheme.problem))
            with ExitStack() as lifetime:
                label, cost = f"{job.statistic.name}, draw tuples", scheme.n_tuples * 20
                self._blocks = graph.keep(blocks, label, job.progress, lifetime, cost)
                self._lifetime = lifetime.pop_all()

    def reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The merged `function(*arguments, block)` of all blocks."""
        if self._closed:
            raise ValueError("these tuples have been released")
        if self._blocks is None:
            return self._job.run(self._scheme.visited(function, *arguments), quiet=True)
        if self._client is None and len(self._blocks) == 1:
            return _visit(_Visit(function, arguments), self._blocks[0])
        graph = Graph(self._client)
        shared = graph.constant("parameters", _Visit(function, arguments))
        states = [graph.add("visit", _visit, shared, self._ref(graph, b)) for b in self._blocks]
        label = f"{self._job.statistic.name}, visit"
        return graph.run(graph.merge(states), label, False, self._scheme.nanoseconds)

    def _ref(self, graph: Graph, block: Any) -> TaskRef:
        if self._client is None:
            return graph.constant("kept", block)
        graph.tasks[block.key] = block
        return TaskRef(block.key)

    def close(self) -> None:
        self._closed, self._blocks = True, None
        self._lifetime.close()


class _Visit:
    """A function with its arguments, as one object in which Dask looks for no keys."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments


@one_blas_thread()
def _visit(visit: _Visit, block: Any) -> Any:
    return visit.function(*visit.arguments, block)

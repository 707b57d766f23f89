"""The `Runner` of the client, which adds a design's steps to a Dask graph."""

from collections.abc import Callable, Sequence
from types import MethodType
from typing import TypeVar, cast

from dask.task_spec import List, Task, TaskRef

from .._utils.sums import Mergeable
from ..designs.runner import Ref, Runner
from ..samples.layout import Layout
from ..samples.messages import Received, Sent
from ..samples.rows import Rows
from .blas import on_one_blas_thread
from .graph import Graph
from .kept import fetched, loaded, stored
from .reading import Reader
from .shuffle import shuffle

_Value = TypeVar("_Value")
_State = TypeVar("_State", bound=Mergeable)


def node(ref: Ref[object]) -> TaskRef:
    """What the graph has for a result that is a task of its own."""
    return cast(TaskRef, ref)


class GraphRunner(Runner):
    def __init__(self, graph: Graph, readers: Sequence[Reader], layouts: Sequence[Layout]) -> None:
        self.graph, self.readers, self.storage, self.layouts = graph, readers, readers, layouts
        self._shared: dict[int, tuple[object, TaskRef]] = {}
        self._kept: list[Task] = []

    def shared(self, owner: object) -> TaskRef:
        """The key of an object whose methods are steps. It is in the graph once."""
        if id(owner) not in self._shared:
            self._shared[id(owner)] = owner, self.graph.constant("design", owner)
        return self._shared[id(owner)][1]

    def _call(
        self, step: Callable[..., object], arguments: Sequence[object]
    ) -> tuple[Callable[..., object], list[object]]:
        """The function behind a step, and then all its arguments."""
        given = list(map(_searched, arguments))
        if isinstance(step, MethodType):
            return step.__func__, [self.shared(step.__self__), *given]
        return step, given

    def task(
        self, step: Callable[..., _Value], *arguments: object, multiplies: bool = True
    ) -> Ref[_Value]:
        name = step.__name__.strip("_").replace("_", "-")
        function, given = self._call(step, arguments)
        if multiplies:
            function, given = on_one_blas_thread, [function, *given]
        return cast(Ref[_Value], self.graph.add(name, function, *given))

    def nested(self, step: Callable[..., _Value], *arguments: object) -> Ref[_Value]:
        function, given = self._call(step, arguments)
        return cast(Ref[_Value], Task(None, function, *given))

    def constant(self, value: _Value) -> Ref[_Value]:
        return cast(Ref[_Value], self.graph.constant("constant", value))

    def block(self, k: int, block: int, once: bool = True) -> Ref[Rows]:
        return cast(Ref[Rows], self.readers[k].block(block, once))

    def whole(self, k: int) -> Ref[Rows]:
        return cast(Ref[Rows], self.readers[k].whole())

    def merge(self, states: Sequence[Ref[_State]]) -> Ref[_State]:
        return cast(Ref[_State], self.graph.merge(list(map(node, states))))

    def barrier(self, *results: Ref[object]) -> None:
        self.graph.barrier(*map(node, results), *self.graph.holding)

    def shuffle(
        self,
        name: str,
        senders: Sequence[Ref[Sent]],
        receivers: int,
        most_bytes: float,
        in_memory: bool = False,
    ) -> list[Ref[Received]]:
        nodes = cast(Sequence[Task], senders)
        return cast(
            list[Ref[Received]], shuffle(self.graph, name, nodes, receivers, most_bytes, in_memory)
        )

    def kept(self, make: Callable[[], list[Ref[Rows]]], spill: bool) -> list[Ref[Rows]]:
        graph = self.graph
        if graph.carried is None:  # with nowhere to keep them, they are made again
            return make()
        self._kept = self._kept or [fetched(graph, own) for own in graph.carried.results]
        if not self._kept:
            folder = graph.carried_folder() if spill and graph.client is None else None
            graph.holding = [graph.add("keep", stored, rows, folder) for rows in make()]
            self._kept = [Task(None, loaded, ref) for ref in graph.holding]
        return cast(list[Ref[Rows]], self._kept)


def _searched(argument: object) -> object:
    return List(*map(_searched, argument)) if type(argument) is list else argument

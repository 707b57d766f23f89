"""Parts of the rows that one run has made, and that many later runs visit."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Generic, TypeVar, cast

from dask.task_spec import TaskRef

from .._utils.sums import Mergeable
from ..designs.scheme import Scheme
from .blas import on_one_blas_thread
from .graph import Graph
from .graph_runner import node
from .job import Job
from .kept import Folder, fetched

_Part = TypeVar("_Part")
_State = TypeVar("_State", bound=Mergeable)


class Parts(Generic[_Part]):
    """Workers keep them, spill them, and make again those that they lose."""

    def __init__(
        self,
        job: Job,
        graph: Graph,
        parts: Sequence[TaskRef],
        label: str,
        lifetime: ExitStack,
        nanoseconds: float,
        folder: Folder | None = None,
    ) -> None:
        """The graph makes the parts, or on a local scheduler writes them to the `folder`."""
        self._name, self._client, self._folder = job.statistic.name, graph.client, folder
        self._cost = nanoseconds
        self._parts = graph.keep(
            parts, f"{self._name}, {label}", job.progress, lifetime, nanoseconds
        )

    def reduce(self, function: Callable[[_Part], _State]) -> _State:
        """The merged states of all parts."""
        if self._client is None and len(self._parts) == 1 and self._folder is None:
            return on_one_blas_thread(function, cast(_Part, self._parts[0]))
        graph = Graph(self._client)
        shared = graph.constant("parameters", function)
        states = [
            graph.add("visit", on_one_blas_thread, shared, fetched(graph, own))
            for own in self._parts
        ]
        return graph.run(graph.merge(states), f"{self._name}, visit", False, self._cost)


def states_of(job: Job, scheme: Scheme, label: str, lifetime: ExitStack) -> Parts[_Part]:
    """The results of a scheme's last steps, not merged."""
    scheme.check_size()
    on, states = job.runner(job.graph(), scheme.problem), list[TaskRef]()
    for wave in scheme.run(on):
        states += map(node, wave)
        on.barrier(*wave)
    return Parts(job, on.graph, states, label, lifetime, scheme.nanoseconds)

"""A table's rows, brought together by their groups once, and then visited many times."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TypeVar

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from .._utils.sums import Mergeable
from ..designs.groups.routes import SURVEYED_PER_TASK, Routes
from ..samples.keys import Keyed
from ..samples.rows import Rows, concatenate, join
from .blas import one_blas_thread
from .job import Job
from .kept import Folder, Stored, fetched, stored
from .reading import SampleReader
from .shapes import groups

_State = TypeVar("_State", bound=Mergeable)
Arrange = Callable[[Rows, np.ndarray], Rows]
"""From the rows of some whole groups, and the tags of their groups, what is to be kept."""

_ROW_NANOSECONDS = 100


class GroupedRows:
    """Workers keep the parts, and spill them. A local run keeps a large table's in files."""

    def __init__(self, job: Job, arrange: Arrange, lifetime: ExitStack) -> None:
        (table,), graph = job.samples, job.graph()
        self._job, self._client, self._cost = job, graph.client, table.length * _ROW_NANOSECONDS
        arrived = groups.arrivals(graph, self._routes(), [SampleReader(graph, table)])
        large = not table.in_memory and table.length * table.row_bytes > memory.KEPT_BYTES
        self._folder = Folder() if large and graph.client is None else None
        shared, path = graph.constant("design", arrange), self._folder and self._folder.path
        parts = [graph.add("groups", _arranged, shared, own, path) for own in arrived.whole]
        label = f"{job.statistic.name}, groups"
        self._parts = graph.keep(parts, label, job.progress, lifetime, self._cost)

    def _routes(self) -> Routes:
        (table,) = self._job.samples
        rows = max(2 * memory.SLAB_BYTES // (4 * table.row_bytes + 64), 1)
        if table.length <= rows:
            return Routes()
        rate = min(SURVEYED_PER_TASK / rows, 1)
        survey = groups.survey([table], rate, self._job.progress)
        routes = Routes.of(survey, rate, rows, table.length if table.in_memory else rows)
        if routes.oversized:
            raise PastLimit(
                "a group of ", Option("within"), f" has far more than the {rows:,} rows that a "
                "task can hold; with ", Option("n_tuples"), " a group may have any size",
            )  # fmt: skip
        return routes

    def reduce(self, function: Callable[[Rows], _State]) -> _State:
        """The merged states of all parts. A part without rows is ()."""
        if self._client is None and len(self._parts) == 1 and self._folder is None:
            return _visit(function, self._parts[0])
        graph = self._job.graph()
        shared = graph.constant("parameters", function)
        states = [graph.add("visit", _visit, shared, fetched(graph, own)) for own in self._parts]
        return graph.run(
            graph.merge(states), f"{self._job.statistic.name}, visit", False, self._cost
        )


def _arranged(arrange: Arrange, lots: Sequence[tuple[int, Keyed]], folder: str | None) -> Stored:
    if not (filled := [own for _, own in lots if len(own.rows[0])]):
        return ()
    tags = join([own.keys["strata"] for own in filled])
    return stored(arrange(concatenate([own.rows for own in filled]), tags), folder)


@one_blas_thread()
def _visit(function: Callable[[Rows], _State], part: Rows) -> _State:
    return function(part)

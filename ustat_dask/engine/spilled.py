"""A group or stratum that no task can hold, as a job of its own on rows that were spilled."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import TYPE_CHECKING, NamedTuple, Self

from dask.task_spec import Task

from ..designs.groups.scheme import Grouping
from ..designs.scheme import Problem
from ..inference.dependence import Dependence
from ..inference.statistic import BoundStatistic
from ..inference.windows import TimeWindows
from ..samples.form import Counts, Form
from ..samples.layout import Layout
from ..samples.rows import Rows, Tag
from .graph import Graph
from .job import Job
from .kept import Kept, fetched, stored
from .reading import Reader

if TYPE_CHECKING:
    from distributed import Client


class Block(NamedTuple):
    kept: Kept
    counts: Counts

    @classmethod
    def of(cls, form: Form, rows: Rows, folder: str | None) -> "Block":
        return cls(stored(form.cleaner.in_label_order(rows), folder), form.counted(rows))

    @property
    def size(self) -> int:
        return int(self.counts[1].sum())


class KeptReader(Reader):
    def __init__(
        self,
        graph: Graph,
        form: Form,
        blocks: Sequence[Block],
        layout: Layout,
        retagged: Callable[[Rows], Rows],
    ) -> None:
        super().__init__(graph, layout, form.cleaner, form.row_bytes)
        self._blocks, self._retagged = blocks, graph.constant("tags", retagged)
        self.block_rows = max(block.size for block in blocks)
        self.block_bytes = self.block_rows * form.row_bytes
        self.in_memory = all(isinstance(block.kept, tuple) for block in blocks)

    def block(self, index: int, once: bool = False) -> Task:
        rows = fetched(self.graph, self._blocks[index].kept)
        return Task(None, call, self._retagged, rows)


class KeptJob(Job):
    def __init__(
        self,
        grouping: Grouping,
        blocks: Sequence[Sequence[Block]],
        dependence: Dependence,
        windows: TimeWindows | None,
        client: "Client | None",
        progress: bool | None,
    ) -> None:
        self.statistic, self.seed, self.progress = grouping.statistic, grouping.seed, progress
        self._forms, self._blocks, self._client = grouping.forms, blocks, client
        self._dependence, self._windows, self._series = dependence, windows, grouping.time.series

    def tagged(self, tag: Tag | None) -> Self:
        """The rows have their tags already, and can only be read without them."""
        other = copy.copy(self)
        other._dependence = Dependence() if tag is None else self._dependence
        return other

    def graph(self) -> Graph:
        return Graph(self._client)

    def dependence(self, statistic: BoundStatistic) -> Dependence:
        return self._dependence.for_width(statistic.width)

    @property
    def forms(self) -> Sequence[Form]:
        return self._forms

    def layouts(self, thorough: bool) -> list[Layout]:
        each = zip(self.forms, self._blocks)
        return [form.layout([block.counts for block in own]) for form, own in each]

    def readers(self, graph: Graph, problem: Problem) -> list[Reader]:
        retagged = (
            partial(_retagged, self._dependence.tagged, self._windows, own) for own in self._series
        )
        each = zip(self.forms, self._blocks, problem.layouts, retagged)
        return [KeptReader(graph, *own) for own in each]


def _retagged(tagged: bool, windows: TimeWindows | None, series: int, rows: Rows) -> Rows:
    if not tagged:
        return rows.without("tags")
    return rows if windows is None else rows.having(tags=windows.ranks(series, rows.named["tags"]))

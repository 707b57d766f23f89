"""One group or stratum as a job of its own, on rows that have been read and set aside."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from dask.task_spec import Task

from ..designs.groups.outcome import Alone
from ..designs.policy import Policy
from ..designs.scheme import Problem
from ..inference.dependence import Dependence, EachRow, TimeOrder
from ..inference.statistic import BoundStatistic
from ..samples.layout import Layout
from ..samples.rows import Rows, Tag
from .graph import Graph
from .job import Job
from .kept import Kept, fetched, stored
from .reading import Form, Reader
from .rounds import LastRound, draws, run_rounds
from .schedulers import inline

if TYPE_CHECKING:
    from distributed import Client


class Block(NamedTuple):
    kept: Kept
    size: int
    labels: tuple[np.ndarray, np.ndarray] | None
    """For a kernel of labels, those that it has and their counts."""

    @classmethod
    def of(cls, form: Form, rows: Rows, folder: str | None = None) -> "Block":
        labels = None
        if "label" in form.roles:
            labels = np.unique(rows[form.roles.index("label")], return_counts=True)
        return cls(stored(form.cleaner.in_label_order(rows), folder), len(rows[0]), labels)


class KeptReader(Reader):
    def __init__(
        self, graph: Graph, form: Form, blocks: Sequence[Block], layout: Layout, tagged: bool
    ) -> None:
        super().__init__(graph, layout, form.cleaner, form.row_bytes)
        self._blocks, self._fields = blocks, len(form.roles) + tagged
        self.block_rows = max(block.size for block in blocks)
        self.block_bytes = self.block_rows * form.row_bytes
        self.at_hand = all(isinstance(block.kept, tuple) for block in blocks)

    def block(self, index: int) -> Task:
        return Task(None, _first, fetched(self.graph, self._blocks[index].kept), self._fields)


def _first(rows: Rows, count: int) -> Rows:
    return rows[:count]


class Setting(NamedTuple):
    """What every segment of a run shares."""

    statistic: BoundStatistic
    forms: tuple[Form, ...]
    policy: Policy
    seed: int

    def solve(self, samples: Sequence[Rows], dependence: Dependence) -> Alone:
        """Inside a task."""
        blocks = [[Block.of(form, rows)] for form, rows in zip(self.forms, samples)]
        with inline():
            alone = as_alone(KeptJob(self, blocks, dependence, None, False).last_round())
        if not isinstance(dependence, EachRow):
            return alone
        influence = dict(alone.influence)
        for k, rows in enumerate(samples):  # a row that no tuple drew has the influence 0
            zeros = np.zeros((len(rows[0]), *influence[k].sums.shape[1:]))
            influence[k] = influence[k].merge(dependence.sums(k, rows[-1], zeros, np.zeros(1)))
        return alone._replace(influence=influence)


class KeptJob(Job):
    def __init__(
        self,
        setting: Setting,
        blocks: Sequence[Sequence[Block]],
        dependence: Dependence,
        client: "Client | None",
        progress: bool | None,
    ) -> None:
        self.statistic, self.seed, self.progress = setting.statistic, setting.seed, progress
        self._setting, self._blocks, self._client = setting, blocks, client
        self._dependence = dependence

    def last_round(self) -> LastRound:
        return run_rounds(self, self._setting.policy, self.problem())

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
        return self._setting.forms

    def layouts(self, thorough: bool) -> list[Layout]:
        return [
            Layout.of_labels([block.labels for block in own if block.labels is not None])
            if "label" in form.roles
            else Layout.of_counts([block.size for block in own])
            for form, own in zip(self.forms, self._blocks)
        ]

    def readers(self, graph: Graph, problem: Problem) -> list[Reader]:
        each = zip(self.forms, self._blocks, problem.layouts)
        return [KeptReader(graph, *own, self._dependence.tagged) for own in each]


def as_alone(last: LastRound) -> Alone:
    _, scheme, state, found, verdict, cautions = last
    dependence, statistic = scheme.problem.dependence, scheme.statistic
    influence = scheme.influence(state, state) if dependence.tagged else {}
    if isinstance(dependence, TimeOrder):  # as for any rows, the tags are to be positions
        influence = {
            k: own._replace(tags=dependence.start_of(dependence.series[k], own.tags))
            for k, own in influence.items()
        }
    if not isinstance(dependence, EachRow):
        found = scheme.with_dependence(found, state)
    drew, cautions = draws(scheme), (*statistic.traits.cautions, *cautions)
    return Alone(statistic, found, verdict, scheme.name, drew, influence, cautions)

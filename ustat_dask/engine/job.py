"""A statistic and its samples: counting their rows, calibrating, and the graph of a scheme."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from dask.task_spec import TaskRef

from .._utils.errors import BadValue, Undefined
from .._utils.messages import counted
from ..designs.routing import route
from ..designs.scheme import Problem, Scheme
from ..inference.dependence import Clusters, Dependence, TimeOrder, most_tags
from ..inference.findings import SMALLEST_ROOT
from ..inference.statistic import BoundStatistic
from ..samples.coordinates import check_time_order
from ..samples.layout import Layout
from ..samples.rows import Rows, Tag
from ..samples.sample import Sample
from . import counting, shapes
from .graph import Carried, Graph, building
from .reading import Form, Reader, SampleReader
from .shapes.steps import fetch
from .shapes.tuple_blocks import check_size

_Made = TypeVar("_Made")


class Built(NamedTuple):
    scheme: Scheme
    graph: Graph
    output: TaskRef
    readers: list[Reader]


class Job:
    def __init__(
        self, statistic: BoundStatistic, samples: Sequence[Sample], seed: int, progress: bool | None
    ) -> None:
        self.statistic, bound = statistic.bind(samples)
        if not self.statistic.sample_names:
            self.statistic = self.statistic.replaced(sample_names=tuple(s.name for s in bound))
        self.samples = counting.measured(bound, progress)
        self.seed, self.progress = seed, progress

    def tagged(self, tag: Tag | None) -> Self:
        """The same, with rows that carry this tag: "id" for clusters, "position" for time."""
        if all(sample.tag == tag for sample in self.samples):
            return self
        other = copy.copy(self)
        other.samples = [replace(s, tag=tag, place=k) for k, s in enumerate(self.samples)]
        return other

    def dependent(self, serial: bool) -> Self:
        """Tagged for the error that the call asks for."""
        if not serial:
            return self.by_cluster()
        for sample in self.samples if self.statistic.time_field is None else ():
            check_time_order(sample)
        return self.tagged("position")

    def by_cluster(self) -> Self:
        """Tagged with the ids of its clusters, if any sample has them."""
        return self.tagged("id") if any(s.ids is not None for s in self.samples) else self

    @property
    def tables(self) -> list[int]:
        """For each of the statistic's samples, the number of the table that holds its rows."""
        numbers: dict[Hashable, int] = {}
        tables = [
            numbers.setdefault(s.table or k, len(numbers)) for k, s in enumerate(self.samples)
        ]
        return tables * len(self.statistic.degrees) if len(tables) == 1 else tables

    @property
    def table_lengths(self) -> list[int]:
        return list({table: s.length for table, s in zip(self.tables, self.samples)}.values())

    def dependence(self, statistic: BoundStatistic) -> Dependence:
        tag = self.samples[0].tag
        if tag is None:
            return Dependence()
        if tag == "id":
            return Clusters(most_tags(statistic.width))
        return TimeOrder(tuple(self.tables), tuple(self.table_lengths), most_tags(statistic.width))

    @property
    def forms(self) -> Sequence[Form]:
        return [Form.of(sample) for sample in self.samples]

    def graph(self) -> Graph:
        return Graph.over(self.samples)

    def layouts(self, thorough: bool) -> list[Layout]:
        return counting.layouts(self.tagged(None).samples, thorough, self.progress)

    def problem(self, thorough: bool = True) -> Problem:
        """Unless it is `thorough`, rows with NaN are still counted."""
        statistic, layouts, forms = self.statistic, self.layouts(thorough), self.forms
        for form, layout, degree in zip(forms, layouts, statistic.degrees):
            if layout.size < degree:
                raise Undefined(
                    f"{form.cleaner.name} has {counted(layout.size, 'row')}"
                    f"{' without NaN' if form.cleaner.omit else ''}, but {statistic.name} needs "
                    f"at least {degree}: the statistic is undefined"
                )
        row_bytes = tuple(form.row_bytes for form in forms)
        return Problem(
            statistic, tuple(layouts), row_bytes, self.seed, 0, self.dependence(statistic)
        )

    def calibrated(self, problem: Problem) -> Problem:
        numbers = problem.statistic.pilot(problem.sizes)
        if numbers is None:
            return problem
        statistic = self.rows(problem, numbers, problem.statistic.calibrate)
        return replace(problem, statistic=statistic, dependence=self.dependence(statistic))

    def rows(
        self, problem: Problem, numbers: Sequence[np.ndarray], use: Callable[[list[Rows]], _Made]
    ) -> _Made:
        """What a task makes of a few rows per sample, without tags. Only their blocks are read."""
        graph = self.graph()
        blocks = [list(route(at, n).places) for at, n in zip(problem.layouts, numbers)]
        readers = self.tagged(None).readers(graph, problem)
        rows = fetch(graph, "pilot", readers, problem.layouts, numbers, blocks)
        label = f"{problem.statistic.name}, pilot"
        return graph.run(graph.add("calibrate", use, rows), label, self.progress)

    @building()
    def build(self, scheme: Scheme, carried: Carried | None = None) -> Built:
        check_size(scheme)
        graph = self.graph()
        graph.carried = carried
        readers = self.readers(graph, scheme.problem)
        return Built(scheme, graph, shapes.build(graph, scheme, readers), readers)

    def run(self, scheme: Scheme, label: str | None = None, quiet: bool = False) -> Any:
        """The scheme's merged state."""
        return self.run_built(self.build(scheme), label, quiet)

    def run_built(self, built: Built, label: str | None = None, quiet: bool = False) -> Any:
        scheme, graph, output, _ = built
        if label is None:
            label = f"{self.statistic.name}, {scheme.name}"
            label += f", round {scheme.problem.round + 1}" if scheme.problem.round else ""
        return graph.run(output, label, False if quiet else self.progress, scheme.nanoseconds)

    def check_underflow(
        self,
        value: np.ndarray | float,
        variance: np.ndarray | float,
        problem: Problem | None = None,
    ) -> None:
        """A result that is 0, or has no error, may come from differences too small to square."""
        vanished = (np.abs(value) < SMALLEST_ROOT) & ~(np.asarray(variance) > SMALLEST_ROOT**2)
        for k, form in enumerate(self.forms) if vanished.any() else ():
            if not form.subtracted:
                continue
            problem = problem or self.problem()
            if counting.is_too_small(self.readers(self.graph(), problem)[k], form.subtracted):
                raise BadValue(
                    f"{self.statistic.name} underflows float64 on these samples; rescale them"
                )

    def readers(self, graph: Graph, problem: Problem) -> list[Reader]:
        return [SampleReader(graph, s, at) for s, at in zip(self.samples, problem.layouts)]

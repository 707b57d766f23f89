"""A statistic and its samples: counting their rows, and the graphs of its schemes."""

import copy
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from dask.task_spec import TaskRef

from .._utils import memory
from ..designs.policy import Policy, Step
from ..designs.rounds import LastRound, run_rounds
from ..designs.runner import Ref, Runner
from ..designs.scheme import Estimator, Problem, Scheme
from ..designs.work import Work
from ..inference.dependence import Dependence, most_tags
from ..inference.kinds import of_tag
from ..inference.statistic import BoundStatistic
from ..inference.time_order import TimeOrder
from ..samples.coordinates import check_time_order
from ..samples.form import Form
from ..samples.layout import Layout
from ..samples.rows import Tag
from ..samples.sample import Sample
from . import counting
from .graph import Carried, Graph, building
from .graph_runner import GraphRunner, node
from .reading import Reader, SampleReader

_Value = TypeVar("_Value")


class Built(NamedTuple):
    """The graph of a scheme."""

    scheme: Scheme
    runner: GraphRunner
    output: TaskRef

    @property
    def graph(self) -> Graph:
        return self.runner.graph

    @property
    def bytes_moved(self) -> int:
        return self.graph.bytes_moved + self.runner.bytes_moved

    @property
    def peak_memory(self) -> int:
        """An estimate for the largest task."""
        largest_chunk, _ = self.graph.largest_chunk
        return max(self.scheme.peak_bytes(self.runner), memory.CHUNK_COPIES * largest_chunk)


class Job(Work):
    def __init__(
        self, statistic: BoundStatistic, samples: Sequence[Sample], seed: int, progress: bool | None
    ) -> None:
        self.statistic, bound = statistic.bind(samples)
        if not self.statistic.sample_names:
            self.statistic = self.statistic.replaced(sample_names=tuple(s.name for s in bound))
        self.samples = counting.measured(bound, progress)
        self.seed, self.progress = seed, progress

    def tagged(self, tag: Tag | None) -> Self:
        """The job with rows that carry this tag."""
        if all(sample.tag == tag for sample in self.samples):
            return self
        other = copy.copy(self)
        other.samples = [replace(s, tag=tag, place=k) for k, s in enumerate(self.samples)]
        return other

    def dependent(self, serial: bool) -> Self:
        """Tagged for the error that the call asks for."""
        if not serial:
            return self.by_cluster()
        if self.samples[0].times is not None:
            return self.tagged("time")
        for sample in self.samples if self.statistic.time_field is None else ():
            check_time_order(sample)
        return self.tagged("position")

    def by_cluster(self) -> Self:
        """Tagged with the ids of its clusters, if any sample has them."""
        if any(s.crossed is not None for s in self.samples):
            return self.tagged("crossed")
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
        if tag != "position":
            return of_tag(tag, statistic.width)
        return TimeOrder(tuple(self.tables), tuple(self.table_lengths), most_tags(statistic.width))

    @property
    def forms(self) -> Sequence[Form]:
        return [Form.of(sample) for sample in self.samples]

    def graph(self) -> Graph:
        return Graph.over(self.samples)

    def layouts(self, thorough: bool) -> list[Layout]:
        return counting.layouts(self.tagged(None).samples, thorough, self.progress)

    def readers(self, graph: Graph, problem: Problem) -> list[Reader]:
        return [SampleReader(graph, s, at) for s, at in zip(self.samples, problem.layouts)]

    def runner(self, graph: Graph, problem: Problem) -> GraphRunner:
        return GraphRunner(graph, self.readers(graph, problem), problem.layouts)

    def compute(
        self, problem: Problem, passes: Callable[[Runner], Ref[_Value]], label: str
    ) -> _Value:
        on = self.tagged(None).runner(self.graph(), problem)
        return on.graph.run(node(passes(on)), label, self.progress)

    @building()
    def build(self, scheme: Scheme, carried: Carried | None = None) -> Built:
        scheme.check_size()
        on = self.runner(self.graph(), scheme.problem)
        on.graph.carried = carried
        return Built(scheme, on, node(on.total(scheme.run(on))))

    def run(self, scheme: Scheme, label: str | None = None, quiet: bool = False) -> Any:
        """The scheme's merged state."""
        return self.run_built(self.build(scheme), label, quiet)

    def run_built(self, built: Built, label: str | None = None, quiet: bool = False) -> object:
        scheme = built.scheme
        if label is None:
            label = f"{self.statistic.name}, {scheme.name}"
            label += f", round {scheme.problem.round + 1}" if scheme.problem.round else ""
        show = False if quiet else self.progress
        return built.graph.run(built.output, label, show, scheme.nanoseconds)

    def first_graph(self, policy: Policy, scheme: Estimator) -> Built:
        again = policy.adaptive or scheme.revisits
        return self.build(scheme, Carried(ExitStack()) if again else None)

    def last_round(
        self, policy: Policy, problem: Problem, planned: tuple[Step, Built] | None = None
    ) -> LastRound:
        """`planned` is a first round on this problem that has been built, but not run."""
        carried: Carried | None = None

        def run(step: Step, scheme: Estimator) -> object:
            nonlocal carried
            if scheme.problem.round:
                return self.run_built(self.build(scheme, carried))
            built = (planned and _reused(*planned, step, scheme)) or self.first_graph(
                policy, scheme
            )
            if carried := built.graph.carried:
                lifetime.enter_context(carried.lifetime)
            return self.run_built(built)

        with ExitStack() as lifetime:
            return run_rounds(self, policy, problem, run)


def _reused(planned: Step, built: Built, step: Step, scheme: Estimator) -> Built | None:
    """Calibration changes no task, unless it finds that the kernel has several values."""
    if planned != step or built.scheme.statistic.width != scheme.statistic.width:
        return None
    if scheme.problem.warm_start is not None:  # a pilot has changed which blocks are read
        return None
    built.graph.replace(built.runner.shared(built.scheme), scheme)
    return built._replace(scheme=scheme)

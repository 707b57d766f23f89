"""A kernel and its samples: counting their rows, calibrating, and the graph of a scheme."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import TaskRef

from .._utils.errors import BadValue, Option, PastLimit, Undefined
from .._utils.messages import counted
from ..designs.routing import route
from ..designs.scheme import Problem, Scheme
from ..inference.conclusion import SMALLEST_ROOT
from ..kernels.contract import Kernel
from ..samples.rows import Rows
from ..samples.sample import Sample
from . import counting, movements
from .graph import MAX_TASKS, Graph
from .reading import SampleReader


class Built(NamedTuple):
    scheme: Scheme
    graph: Graph
    output: TaskRef
    readers: list[SampleReader]


class Job:
    def __init__(
        self, kernel: Kernel, samples: Sequence[Sample], seed: int, progress: bool | None
    ) -> None:
        self.kernel, bound = kernel.bind(samples)
        self.samples = counting.measured(bound, progress)
        self.seed, self.progress = seed, progress

    def problem(self, thorough: bool = True) -> Problem:
        """Unless it is `thorough`, rows with NaN are still counted."""
        layouts = counting.layouts(self.samples, thorough, self.progress)
        for sample, layout, degree in zip(self.samples, layouts, self.kernel.degrees):
            if layout.size < degree:
                raise Undefined(
                    f"{sample.name} has {counted(layout.size, 'row')}"
                    f"{' without NaN' if sample.omit else ''}, but {self.kernel.name} needs at "
                    f"least {degree}: the statistic is undefined"
                )
        row_bytes = tuple(sample.row_bytes for sample in self.samples)
        return Problem(self.kernel, tuple(layouts), row_bytes, self.seed)

    def calibrated(self, problem: Problem) -> Problem:
        kernel = problem.kernel
        numbers = kernel.pilot(problem.sizes)
        if numbers is None:
            return problem
        return replace(problem, kernel=self.rows(problem, numbers, kernel.calibrate))

    def rows(
        self, problem: Problem, numbers: Sequence[Any], use: Callable[[list[Rows]], Any]
    ) -> Any:
        """What a task makes of a few rows per sample. Only their blocks are read."""
        graph = Graph.over(self.samples)
        blocks = [list(route(at, n).places) for at, n in zip(problem.layouts, numbers)]
        readers = self.readers(graph, problem)
        rows = movements.fetch(graph, "pilot", readers, problem.layouts, numbers, blocks)
        label = f"{problem.kernel.name}, pilot"
        return graph.run(graph.add("calibrate", use, rows), label, self.progress)

    def build(self, scheme: Scheme) -> Built:
        check_size(scheme)
        graph = Graph.over(self.samples)
        readers = self.readers(graph, scheme.problem)
        return Built(scheme, graph, movements.build(graph, scheme, readers), readers)

    def run(self, scheme: Scheme, label: str | None = None, quiet: bool = False) -> Any:
        """The scheme's merged state."""
        _, graph, output, _ = self.build(scheme)
        if label is None:
            label = f"{self.kernel.name}, {scheme.name}"
            label += f", round {scheme.problem.round + 1}" if scheme.problem.round else ""
        return graph.run(output, label, False if quiet else self.progress, scheme.nanoseconds)

    def check_underflow(self, value: np.ndarray | float, variance: np.ndarray | float) -> None:
        """A result that is 0, or has no error, may come from differences too small to square."""
        vanished = (np.abs(value) < SMALLEST_ROOT) & ~(np.asarray(variance) > SMALLEST_ROOT**2)
        for sample in self.samples if vanished.any() else ():
            if counting.is_too_small(sample):
                raise BadValue(
                    f"{self.kernel.name} underflows float64 on these samples; rescale them"
                )

    def readers(self, graph: Graph, problem: Problem) -> list[SampleReader]:
        return [SampleReader(graph, s, at) for s, at in zip(self.samples, problem.layouts)]


def check_size(scheme: Scheme) -> None:
    tasks = movements.count_tasks(scheme)
    if tasks > MAX_TASKS:
        raise PastLimit(
            f"{counted(scheme.n_tuples, 'tuple')} would take {counted(tasks, 'task')}, past the "
            f"limit of {MAX_TASKS:,}; ask for fewer, or use ",
            Option("design", "balanced"),
        )

"""A computation that is decided but not yet done."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from dask.task_spec import TaskRef
from dask.utils import format_bytes

from .._messages import counted, warn
from ..designs import policy
from ..designs.policy import Policy, Step, Verdict
from ..designs.routing import route
from ..designs.scheme import Problem, Scheme
from ..inference.errors import conclude
from ..inference.result import Result
from ..kernels.contract import Kernel
from ..samples.sample import Sample
from . import census, movements
from .graph import MAX_TASKS, Graph
from .reading import SampleReader


class _Round(NamedTuple):
    step: Step
    scheme: Scheme
    graph: Graph
    output: TaskRef
    readers: list[SampleReader]


class Plan:
    """What `ustat` would do. Print it, `visualize` its graph, or `run` it.

    The figures are those of the first round. A run that aims at an error may take larger ones.
    """

    def __init__(
        self,
        kernel: Kernel,
        samples: Sequence[Sample],
        policy: Policy,
        seed: int,
        progress: bool | None,
    ) -> None:
        self._kernel, self._policy, self._seed, self._progress = kernel, policy, seed, progress
        self._samples = census.measured(samples, progress)
        self._omits = any(sample.omit for sample in samples)

    @property
    def design(self) -> str:
        return self._preview.scheme.name

    @property
    def n_tuples(self) -> int:
        return self._preview.scheme.n_tuples

    @property
    def passes(self) -> int:
        """The most times that a sample is read."""
        layouts = self._preview.scheme.problem.layouts
        return max(
            math.ceil(r.reads / len(at.filled)) for r, at in zip(self._preview.readers, layouts)
        )

    @property
    def bytes_moved(self) -> int:
        """Between tasks. What is broadcast counts once, though every worker gets it."""
        return self._preview.graph.bytes_moved

    @property
    def n_tasks(self) -> int:
        return len(self._preview.graph.delayed(self._preview.output).dask)

    @property
    def peak_memory(self) -> int:
        """An estimate, in bytes, for the largest task."""
        return movements.peak_memory(self._preview.scheme, self._preview.readers)

    def visualize(self, filename: str | None = None, **options: Any) -> Any:
        """Draw the task graph with `dask.visualize`, which needs Graphviz."""
        graph = self._preview.graph.delayed(self._preview.output)
        return graph.visualize(filename=filename, **options)

    def run(self) -> Result:
        problem = self._counted
        step = self._policy.first(problem)
        _check_size(policy.build(problem, step))
        calibrated = self._calibrated(problem)
        if calibrated is not problem.kernel:
            problem = replace(problem, kernel=calibrated)
            step = self._policy.first(problem)
        while True:
            _, scheme, graph, output, _ = self._round(problem, step)
            label = f"{problem.kernel.name}, {scheme.name}"
            label += f", round {problem.round + 1}" if problem.round else ""
            found = scheme.finish(graph.run(output, label, self._progress, scheme.nanoseconds))
            after = self._policy.after(problem, step, scheme, found)
            if isinstance(after, Verdict):
                asked = self._policy.n_tuples
                if (
                    scheme.name == "balanced"
                    and asked is not None
                    and scheme.n_tuples > 1.25 * asked
                ):
                    warn(
                        f"balanced lets every row meet its pools, which took "
                        f"{counted(scheme.n_tuples, 'tuple')} instead of the {asked:,} asked for"
                    )
                return conclude(problem, scheme.name, found, after)
            problem, step = replace(problem, round=problem.round + 1), after

    @cached_property
    def _counted(self) -> Problem:
        return self._problem(thorough=True)

    @cached_property
    def _preview(self) -> _Round:
        if self._omits:
            # Dropping rows with NaN takes a pass over the values, which a plan can do without.
            try:
                problem = self._problem(thorough=False)
                return self._round(problem, self._policy.first(problem))
            except ValueError:
                pass  # the refusal may rest on rows that will be dropped
        return self._round(self._counted, self._policy.first(self._counted))

    def _problem(self, thorough: bool) -> Problem:
        layouts = census.layouts(self._samples, thorough, self._progress)
        for sample, layout, degree in zip(self._samples, layouts, self._kernel.degrees):
            if layout.size < degree:
                raise ValueError(
                    f"{sample.name} has {counted(layout.size, 'row')}"
                    f"{' without NaN' if sample.omit else ''}, but {self._kernel.name} needs at "
                    f"least {degree}: the statistic is undefined"
                )
        row_bytes = tuple(sample.row_bytes for sample in self._samples)
        return Problem(self._kernel, tuple(layouts), row_bytes, self._seed)

    def _readers(self, graph: Graph, problem: Problem) -> list[SampleReader]:
        return [SampleReader(graph, s, at) for s, at in zip(self._samples, problem.layouts)]

    def _calibrated(self, problem: Problem) -> Kernel:
        numbers = problem.kernel.pilot(problem.sizes)
        if numbers is None:
            return problem.kernel
        graph = Graph()
        blocks = [list(route(at, n).places) for at, n in zip(problem.layouts, numbers)]
        readers = self._readers(graph, problem)
        rows = movements.fetch(graph, "pilot", readers, problem.layouts, numbers, blocks)
        output = graph.add("calibrate", problem.kernel.calibrate, rows)
        return graph.run(output, f"{problem.kernel.name}, pilot", self._progress)

    def _round(self, problem: Problem, step: Step) -> _Round:
        scheme = _check_size(policy.build(problem, step))
        graph = Graph()
        readers = self._readers(graph, problem)
        return _Round(step, scheme, graph, movements.build(graph, scheme, readers), readers)

    def to_dict(self) -> dict[str, Any]:
        step, scheme, *_ = self._preview
        names = "design", "n_tuples", "passes", "bytes_moved", "n_tasks", "peak_memory"
        return {
            "kernel": self._kernel.name,
            "sizes": list(scheme.problem.sizes),
            "why": step.why,
            "n_total": scheme.problem.n_total,
            **{name: getattr(self, name) for name in names},
            "seed": self._seed,
        }

    def __repr__(self) -> str:
        step, scheme, *_ = self._preview
        problem = scheme.problem
        lines = [("kernel", self._kernel.name)]
        for sample, layout in zip(self._samples, problem.layouts):
            rows = counted(layout.size, "row") + (" at most" if sample.omit else "")
            size = format_bytes(layout.size * sample.row_bytes)
            lines.append((sample.name, f"{rows}, {size}, {counted(len(layout.filled), 'block')}"))
        lines.append(("design", f"{scheme.name}: {step.why}. {scheme.note}".strip()))
        drawn = counted(scheme.n_tuples, "tuple").rpartition(" ")[0]
        lines.append(("tuples", f"{drawn} of {counted(problem.n_total, 'tuple')}"))
        if self._policy.adaptive and scheme.name != "complete":
            tolerance = self._policy.tolerance
            aim = "a quarter of the standard error" if tolerance is None else f"{tolerance:g}"
            cap = counted(self._policy.cap(problem, step.design), "tuple")
            lines.append(("aim", f"Monte Carlo error below {aim}, in rounds of up to {cap}"))
        extra = " (and one to drop rows with NaN)" if self._omits else ""
        if self._kernel.pilot(problem.sizes) is not None:
            extra += " (after a pilot on a few rows)"
        lines += [
            ("passes", f"{self.passes}{extra}"),
            ("bytes moved", format_bytes(self.bytes_moved)),
            ("tasks", f"{self.n_tasks:,}"),
            ("peak memory", f"about {format_bytes(self.peak_memory)} per task"),
            ("seed", str(self._seed)),
        ]
        width = max(len(name) for name, _ in lines)
        return "\n".join(f"{name:<{width}}  {text}" for name, text in lines)


def _check_size(scheme: Scheme) -> Scheme:
    tasks = movements.count_tasks(scheme)
    if tasks > MAX_TASKS:
        raise ValueError(
            f"{counted(scheme.n_tuples, 'tuple')} would take {counted(tasks, 'task')}, past the "
            f"limit of {MAX_TASKS:,}; ask for fewer, or use design='balanced'"
        )
    return scheme

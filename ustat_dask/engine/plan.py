"""A computation that is decided but not yet done."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from dask.utils import format_bytes

from .._utils.errors import PastLimit
from .._utils.messages import counted, warn
from .._utils.views import as_html, as_text
from ..designs import policy
from ..designs.options import Complete
from ..designs.policy import Policy, Step, Verdict
from ..designs.ratio import as_ratio
from ..designs.scheme import Problem
from ..designs.sorting import Sorting
from ..inference.conclusion import conclude
from ..inference.result import Result
from ..kernels.weighted import Weighted
from . import movements
from .job import Built, Job, check_size


class Plan:
    """What `ustat` would do. Print it, `visualize` its graph, or `run` it.

    The figures are those of the first round. A run that aims at an error may take larger ones.
    """

    def __init__(self, job: Job, policy: Policy, seeded: bool = True) -> None:
        """Unless the user has `seeded` it, a run that draws nothing reports the seed 0."""
        self._job, self._policy, self._seeded = job, policy, seeded

    @property
    def design(self) -> str:
        return self._built.scheme.name

    @property
    def n_tuples(self) -> int:
        return self._built.scheme.n_tuples

    @property
    def passes(self) -> int:
        """The most times that a sample is read."""
        scheme, _, _, readers = self._built
        layouts = scheme.problem.layouts
        return max(math.ceil(r.reads / len(at.filled)) for r, at in zip(readers, layouts))

    @property
    def bytes_moved(self) -> int:
        """Between tasks. What is broadcast counts once, though every worker gets it."""
        return self._built.graph.bytes_moved

    @property
    def n_tasks(self) -> int:
        return len(self._collection().dask)

    @property
    def peak_memory(self) -> int:
        """An estimate, in bytes, for the largest task."""
        return movements.peak_memory(self._built.scheme, self._built.readers)

    def visualize(self, filename: str | None = None, **options: Any) -> Any:
        """Draw the task graph with `dask.visualize`, which needs Graphviz."""
        return self._collection().visualize(filename=filename, **options)

    def run(self) -> Result:
        result, cautions = self._solve()
        for caution in cautions:
            warn(caution)
        return result

    def _quietly(self) -> Result:
        """For a caller that wants no error bar, and so no warning about it."""
        return self._solve()[0]

    def _solve(self) -> tuple[Result, list[str]]:
        problem = self._counted
        step = self._policy.first(problem)
        scheme = policy.build(problem, step)
        check_size(scheme)
        if (calibrated := self._job.calibrated(problem)) is not problem:
            problem, step = calibrated, self._policy.first(calibrated)
            scheme = policy.build(problem, step)
        while True:
            found = scheme.finish(self._job.run(scheme))
            if isinstance(problem.kernel, Weighted) and not isinstance(scheme, Sorting):
                found = as_ratio(problem.kernel, found)
            after = self._policy.after(problem, step, scheme, found)
            if isinstance(after, Verdict):
                self._job.check_underflow(found.value, found.data_variance)
                problem = replace(problem, seed=self._seed_of(problem, step))
                return conclude(problem, scheme.name, found, after, self._policy.n_tuples)
            problem, step = replace(problem, round=problem.round + 1), after
            scheme = policy.build(problem, step)

    def _seed_of(self, problem: Problem, step: Step) -> int:
        draws_nothing = isinstance(step.design, Complete) and not problem.round
        return 0 if draws_nothing and not self._seeded else problem.seed

    def _collection(self) -> Any:
        return self._built.graph.delayed(self._built.output)

    @property
    def _omits(self) -> bool:
        return any(sample.omit for sample in self._job.samples)

    @cached_property
    def _counted(self) -> Problem:
        return self._job.problem()

    @cached_property
    def _first(self) -> tuple[Step, Built]:
        def first(problem: Problem) -> tuple[Step, Built]:
            step = self._policy.first(problem)
            return step, self._job.build(policy.build(problem, step))

        if self._omits:
            # Dropping rows with NaN takes a pass over the values, which a plan can do without.
            try:
                return first(self._job.problem(thorough=False))
            except PastLimit:
                pass  # the refusal may rest on rows that will be dropped
        return first(self._counted)

    @property
    def _built(self) -> Built:
        return self._first[1]

    def to_dict(self) -> dict[str, Any]:
        problem = self._built.scheme.problem
        names = "design", "n_tuples", "passes", "bytes_moved", "n_tasks", "peak_memory"
        return {
            "kernel": problem.kernel.name,
            "sizes": list(problem.sizes),
            "why": self._first[0].why,
            "n_total": problem.n_total,
            **{name: getattr(self, name) for name in names},
            "seed": self._seed_of(problem, self._first[0]),
        }

    def _lines(self) -> list[tuple[str, str]]:
        step, (scheme, *_) = self._first
        problem = scheme.problem
        lines = [("kernel", problem.kernel.name)]
        for sample, layout in zip(self._job.samples, problem.layouts):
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
        if problem.kernel.pilot(problem.sizes) is not None:
            extra += " (after a pilot on a few rows)"
        return [
            *lines,
            ("passes", f"{self.passes}{extra}"),
            ("bytes moved", format_bytes(self.bytes_moved)),
            ("tasks", f"{self.n_tasks:,}"),
            ("peak memory", f"about {format_bytes(self.peak_memory)} per task"),
            ("seed", str(self._seed_of(problem, step))),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Plan", self._lines())

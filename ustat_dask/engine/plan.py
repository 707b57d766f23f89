"""A computation that is decided but not yet done."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from dask.utils import format_bytes

from .._utils.aliases import Json, PerRow, Values
from .._utils.errors import PastLimit
from .._utils.messages import counted, warn
from .._utils.views import as_html, as_text
from ..designs import policy
from ..designs.policy import Policy, Step
from ..designs.rounds import draws
from ..designs.scheme import Problem, Scheme
from ..inference.conclusion import conclude
from ..inference.dependence import EachRow
from ..inference.result import Result
from ..samples.lazy_work import ancestry
from .graph import Graph
from .influence import influence_values
from .job import Built, Job
from .labelling import labelled
from .omitted import Omitted, omitted
from .timing import duration, estimated_seconds

_ERRORS = {"id": "from clusters of rows", "position": "from rows in time order"}


class Plan:
    """What `ustat` would do. Print it, `visualize` its graph, or `run` it.

    `ustat_dask.plan` makes one. Its figures are those of the first round: a run that aims at an
    error may take larger ones.

    Attributes
    ----------
    design : str
        The design that will run.
    n_tuples : int
        The tuples that it will use.
    passes : int
        The most times that a sample is read. The parts of a `split` table count as one.
    bytes_moved : int
        Between tasks. What is broadcast counts once, though every worker gets it.
    n_tasks : int
        In its Dask graph.
    peak_memory : int
        An estimate, in bytes, for the largest task.
    seconds : float
        A rough time, from a pilot that reads one block and times the kernel on a few of its rows.
        It is NaN with groups, or where the pilot fails.

    Examples
    --------
    >>> plan = ud.plan("distance", np.zeros((100_000, 3)))
    >>> plan.design, plan.passes
    ('balanced', 2)
    """

    def __init__(
        self, job: Job, policy: Policy, seeded: bool = True, influence: bool = False
    ) -> None:
        # Unless the user has `seeded` it, a run that draws nothing reports the seed 0.
        self._job, self._policy, self._seeded, self._influence = job, policy, seeded, influence
        self._has_run = False
        self._finish: Callable[[Result], Result] | None = None

    @property
    def design(self) -> str:
        return self._built.scheme.name

    @property
    def n_tuples(self) -> int:
        return self._built.scheme.n_tuples

    @property
    def passes(self) -> int:
        """The most times that a sample, or the table of some parts, is read."""
        return math.ceil(round(max(self._built.graph.reads.values()), 6))

    @property
    def bytes_moved(self) -> int:
        """Between tasks. What is broadcast counts once, though every worker gets it."""
        return self._built.bytes_moved

    @cached_property
    def n_tasks(self) -> int:
        return len(ancestry(self._built.graph.tasks, [self._built.output.key]))

    @property
    def peak_memory(self) -> int:
        """An estimate, in bytes, for the largest task."""
        return self._built.peak_memory

    @property
    def seconds(self) -> float:
        return self._seconds

    @cached_property
    def _seconds(self) -> float:
        try:
            return estimated_seconds(self._job, self._built)
        except ValueError:  # bad rows are for the run to name
            return math.nan

    def visualize(self, filename: str | None = None, **options: object) -> object:
        """Draw the task graph. It needs the `plot` extra and the Graphviz program.

        Parameters
        ----------
        filename : str, optional
            The file to write, such as "graph.svg".
        **options
            Those of `dask.visualize`.

        Returns
        -------
        object
            An image that a notebook shows, or None outside one.

        Examples
        --------
        >>> import shutil
        >>> if shutil.which("dot"):
        ...     _ = ud.plan("gini", [1, 2, 4, 8]).visualize("graph.svg")
        """
        return self._collection().visualize(filename=filename, **options)

    def run(self) -> Result:
        """Do the work.

        Returns
        -------
        Result
            What the statistic's function gives for the same arguments.

        Examples
        --------
        >>> ud.plan("gini", [1, 2, 4]).run().estimate
        2.0
        """
        result, cautions = self._solve()
        for caution in cautions:
            warn(caution)
        return result if self._finish is None else self._finish(result)

    def _quietly(self) -> Result:
        """For a caller that wants no error bar, and so no warning about it."""
        return self._solve()[0]

    def _solve(self) -> tuple[Result, list[str]]:
        result, cautions, by_group = self._estimated()
        if self._omits:
            lost = omitted(self._job, int(np.sum(result.counts["n"])))
            counts = {**result.counts, "dropped": by_group(lost)}
            result = replace(result, counts=counts, _omitted=lost.description)
            cautions += lost.cautions(self._job.samples)
        return labelled(result, self._job), cautions

    def _estimated(self) -> tuple[Result, list[str], Callable[[Omitted], Values]]:
        """The result, its warnings, and what lays out the dropped rows as its other counts are."""
        step, scheme, state, found, verdict, of_rounds = self._job.last_round(
            self._policy, self._counted, self._unused_round()
        )
        problem, found = scheme.problem, scheme.with_dependence(found, state)
        seed = self._seed_of(scheme)
        result, cautions = conclude(problem.statistic, found, verdict, scheme.name, seed)
        if self._influence:
            result = replace(result, influence=self._influence_of(problem, step, state))
        return result, [*cautions, *of_rounds], attrgetter("rows")

    def _unused_round(self) -> tuple[Step, Built] | None:
        """The round that was printed, if it is fit to run."""
        if "_first" not in vars(self) or self._built.scheme.problem is not self._counted:
            return None
        return self._first if self._take(self._built.graph) else None

    def _take(self, graph: Graph) -> bool:
        """A graph runs once, and only on the scheduler that it was built for."""
        fit, self._has_run = not self._has_run, True
        return fit and graph.client is self._job.graph().client

    def _influence_of(
        self, problem: Problem, step: Step, state: object
    ) -> PerRow | tuple[PerRow, ...]:
        scheme = policy.build(replace(problem, dependence=EachRow()), step)
        arrays = influence_values(self._job.tagged("position"), scheme, state)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _seed_of(self, scheme: Scheme) -> int:
        return scheme.problem.seed if self._seeded or draws(scheme) else 0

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
            return step, self._job.first_graph(self._policy, policy.build(problem, step))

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

    def to_dict(self) -> dict[str, Json]:
        """The plan as plain values for JSON.

        Returns
        -------
        dict
            The attributes, and "kernel", "sizes", "why", "n_total" and "seed".

        Examples
        --------
        >>> ud.plan("variance", [1, 2, 4]).to_dict()["why"]
        'it takes one scan'
        """
        problem = self._built.scheme.problem
        names = "design", "n_tuples", "passes", "bytes_moved", "n_tasks", "peak_memory"
        return {
            "kernel": problem.statistic.name,
            "sizes": list(problem.sizes),
            "why": self._first[0].why,
            "n_total": problem.n_total,
            **{name: getattr(self, name) for name in names},
            "seed": self._seed_of(self._built.scheme),
        }

    def _lines(self) -> list[tuple[str, str]]:
        step, (scheme, *_) = self._first
        problem = scheme.problem
        lines = [("kernel", problem.statistic.name)]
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
            rounds = (
                "in rounds" if step.design.rounds(problem).advice else f"in rounds of up to {cap}"
            )
            lines.append(("aim", f"Monte Carlo error below {aim}, {rounds}"))
        rounds_too = (
            " for the first round" if self._policy.adaptive and scheme.name != "complete" else ""
        )
        extra = " (and one to drop rows with NaN)" if self._omits else ""
        if problem.statistic.pilot(problem.sizes) is not None:
            extra += " (after a pilot on a few rows)"
        if self._influence:
            extra += " (and as many again for the influence values)"
        if (tag := self._job.samples[0].tag) is not None:
            lines.append(("standard error", _ERRORS[tag]))
        return [
            *lines,
            ("passes", f"{self.passes}{extra}"),
            ("bytes moved", format_bytes(self.bytes_moved)),
            ("tasks", f"{self.n_tasks:,}"),
            ("peak memory", f"about {format_bytes(self.peak_memory)} per task"),
            ("seed", str(self._seed_of(scheme))),
            *(
                []
                if math.isnan(self.seconds)
                else [("time", f"about {duration(self.seconds)}{rounds_too}")]
            ),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Plan", self._lines())

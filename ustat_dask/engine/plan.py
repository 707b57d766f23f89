"""A computation that is decided but not yet done."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

from dask.utils import format_bytes

from .._utils.aliases import Json
from .._utils.jit import large_run
from .._utils.messages import counted, warn
from .._utils.views import Lines, as_html, as_text
from ..samples.lazy_work import ancestry
from .pages import reuse_large_arrays
from .run import Run
from .timing import duration

_Answer = TypeVar("_Answer", covariant=True)
_Other = TypeVar("_Other")
_ERRORS = {
    "id": "from clusters of rows",
    "crossed": "from crossed clusters of rows",
    "position": "from rows in time order",
    "time": "from rows in time order",
}


class Plan(Generic[_Answer]):
    """What a statistic would do. Print it, `visualize` its graph, or `run` it.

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

    def __init__(self, run: Run, solve: Callable[[], tuple[_Answer, list[str]]]) -> None:
        """`run` tells the cost. `solve` does the work, and gives the answer with its warnings."""
        self._run, self._solve = run, solve

    @property
    def design(self) -> str:
        return self._run.built.scheme.name

    @property
    def n_tuples(self) -> int:
        return self._run.built.scheme.n_tuples

    @property
    def passes(self) -> int:
        return self._run.passes

    @property
    def bytes_moved(self) -> int:
        return self._run.built.bytes_moved

    @cached_property
    def n_tasks(self) -> int:
        built = self._run.built
        return len(ancestry(built.graph.tasks, [built.output.key]))

    @property
    def peak_memory(self) -> int:
        return self._run.peak_memory

    @property
    def seconds(self) -> float:
        return self._run.seconds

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
        built = self._run.built
        return built.graph.delayed(built.output).visualize(filename=filename, **options)

    def run(self) -> _Answer:
        """Do the work.

        Returns
        -------
        Result, or another answer
            What the statistic's function gives for the same arguments.

        Examples
        --------
        >>> ud.plan("gini", [1, 2, 4]).run().estimate
        2.0
        """
        if is_large := self._run.sorts_many_rows:
            reuse_large_arrays()
        with large_run(is_large):
            answer, warnings = self._solve()
        for warning in warnings:
            warn(warning)
        return answer

    def _quietly(self) -> _Answer:
        """The answer, for a caller that wants no error bar, and so no warning about it."""
        return self._solve()[0]

    def _then(self, finish: Callable[[_Answer], _Other]) -> "Plan[_Other]":
        """The same work, with a last step on its answer."""

        def solve() -> tuple[_Other, list[str]]:
            answer, warnings = self._solve()
            return finish(answer), warnings

        return Plan(self._run, solve)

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
        run, problem = self._run, self._run.built.scheme.problem
        names = "design", "n_tuples", "passes", "bytes_moved", "n_tasks", "peak_memory"
        return {
            "kernel": problem.statistic.name,
            "sizes": list(problem.sizes),
            "why": run.why,
            "n_total": problem.n_total,
            **{name: getattr(self, name) for name in names},
            "seed": run.seed_of(run.built.scheme),
        }

    def _lines(self) -> Lines:
        run, scheme = self._run, self._run.built.scheme
        problem, aim = scheme.problem, run.aim
        lines = [("kernel", problem.statistic.name), *run.lines_of_groups]
        for sample, layout in zip(run.job.samples, problem.layouts):
            rows = counted(layout.size, "row") + (" at most" if sample.omit else "")
            size = format_bytes(layout.size * sample.row_bytes)
            lines.append((sample.name, f"{rows}, {size}, {counted(len(layout.filled), 'block')}"))
        lines.append(("design", f"{scheme.name}: {run.why}. {scheme.note}".strip()))
        drawn = counted(scheme.n_tuples, "tuple").rpartition(" ")[0]
        lines.append(("tuples", f"{drawn} of {counted(problem.n_total, 'tuple')}"))
        if aim:
            lines.append(("aim", aim))
        if (tag := run.job.samples[0].tag) is not None:
            lines.append(("standard error", _ERRORS[tag]))
        lines += [
            ("passes", f"{self.passes}{''.join(f' ({own})' for own in run.other_passes)}"),
            ("bytes moved", format_bytes(self.bytes_moved)),
            ("tasks", f"{self.n_tasks:,}"),
            ("peak memory", f"about {format_bytes(self.peak_memory)} per task"),
            ("seed", str(run.seed_of(scheme))),
        ]
        if not math.isnan(self.seconds):
            of_rounds = " for the first round" if aim else ""
            lines.append(("time", f"about {duration(self.seconds)}{of_rounds}"))
        return lines

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Plan", self._lines())

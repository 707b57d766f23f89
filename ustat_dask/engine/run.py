"""What a `Plan` knows of the work behind it, before any of that is done."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from .._utils.errors import PastLimit
from .._utils.views import Lines
from ..designs.exact.base import exact_of
from ..designs.scheme import Problem, Scheme
from .job import Built, Job
from .timing import estimated_seconds

_Value = TypeVar("_Value")
_MANY_ROWS = 10**6


class Run(ABC):
    job: Job

    @property
    @abstractmethod
    def built(self) -> Built:
        """The graph of its first round."""

    @property
    def why(self) -> str:
        """The reason for its design."""
        return "the statistic has this one"

    @property
    def aim(self) -> str:
        """What its rounds aim at, if it goes in rounds."""
        return ""

    @property
    def lines_of_groups(self) -> Lines:
        return []

    def seed_of(self, scheme: Scheme) -> int:
        return scheme.problem.seed

    @property
    def passes(self) -> int:
        return math.ceil(round(max(self.built.graph.reads.values()), 6))

    @property
    def other_passes(self) -> Sequence[str]:
        """Words for those that the graph does not hold."""
        problem, others = self.built.scheme.problem, []
        if self.omits:
            others.append("and one to drop rows with NaN")
        if problem.statistic.pilot(problem.sizes) is not None:
            others.append("after a pilot on a few rows")
        return others

    @property
    def peak_memory(self) -> int:
        return self.built.peak_memory

    @cached_property
    def seconds(self) -> float:
        try:
            return estimated_seconds(self.job, self.built)
        except ValueError:  # bad rows are for the run to name
            return math.nan

    @property
    def sorts_many_rows(self) -> bool:
        """If so, each call of a loop gets only a small part of its work."""
        many = sum(self.job.table_lengths) >= _MANY_ROWS
        return many and exact_of(self.job.statistic) is not None

    @property
    def omits(self) -> bool:
        return any(sample.omit for sample in self.job.samples)

    @cached_property
    def counted(self) -> Problem:
        """The problem, without any rows that are dropped."""
        return self.job.problem()

    def on_its_problem(self, make: Callable[[Problem], _Value]) -> _Value:
        """Dropping rows with NaN takes a pass over the values, which a plan can do without."""
        if self.omits:
            try:
                return make(self.job.problem(thorough=False))
            except PastLimit:
                pass  # the refusal may rest on rows that will be dropped
        return make(self.counted)


class OneScheme(Run):
    """A run without rounds or groups, such as a test."""

    def __init__(self, job: Job, scheme_for: Callable[[Problem], Scheme]) -> None:
        self.job, self._scheme_for = job, scheme_for

    @cached_property
    def built(self) -> Built:
        return self.on_its_problem(lambda problem: self.job.build(self._scheme_for(problem)))

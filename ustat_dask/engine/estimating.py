"""A run that estimates its statistic under a policy, and gives a `Result`."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from .._utils.aliases import PerRow, Values
from .._utils.messages import counted
from ..designs import policy as policies
from ..designs.policy import Policy, Step
from ..designs.rounds import draws
from ..designs.scheme import Problem, Scheme
from ..inference.conclusion import conclude
from ..inference.dependence import EachRow
from ..inference.result import Result
from .graph import Graph
from .influence import influence_values
from .job import Built, Job
from .labelling import labelled
from .omitted import Omitted, omitted
from .run import Run

Estimated = tuple[Result, list[str], Callable[[Omitted], Values]]
"""A result, its warnings, and what lays out the dropped rows as its other counts are."""


class Estimating(Run):
    def __init__(self, job: Job, policy: Policy, seeded: bool, influence: bool) -> None:
        """Unless the user has `seeded` it, a run that draws nothing reports the seed 0."""
        self.job, self._policy, self._seeded, self._influence = job, policy, seeded, influence
        self._has_run = False

    @property
    @abstractmethod
    def _first(self) -> tuple[Step, Built]: ...

    @abstractmethod
    def _estimated(self) -> Estimated: ...

    def solve(self) -> tuple[Result, list[str]]:
        result, warnings, by_group = self._estimated()
        if self.omits:
            lost = omitted(self.job, int(np.sum(result.counts["n"])))
            counts = {**result.counts, "dropped": by_group(lost)}
            result = replace(result, counts=counts, _omitted=lost.description)
            warnings += lost.warnings(self.job.samples)
        return labelled(result, self.job), warnings

    @property
    def built(self) -> Built:
        return self._first[1]

    @property
    def why(self) -> str:
        return self._first[0].why

    @property
    def aim(self) -> str:
        (step, (scheme, *_)), policy = self._first, self._policy
        if not policy.adaptive or scheme.name == "complete":
            return ""
        aim = "a quarter of the standard error"
        aim = aim if policy.tolerance is None else f"{policy.tolerance:g}"
        cap = counted(policy.cap(scheme.problem, step.design), "tuple")
        rounds = "" if step.design.rounds(scheme.problem).advice else f" of up to {cap}"
        return f"Monte Carlo error below {aim}, in rounds{rounds}"

    @property
    def other_passes(self) -> Sequence[str]:
        again = ["and as many again for the influence values"] if self._influence else []
        return [*super().other_passes, *again]

    def seed_of(self, scheme: Scheme) -> int:
        return scheme.problem.seed if self._seeded or draws(scheme) else 0

    def _take(self, graph: Graph) -> bool:
        """A graph runs once, and only on the scheduler that it was built for."""
        fit, self._has_run = not self._has_run, True
        return fit and graph.client is self.job.graph().client


class OneGroup(Estimating):
    """All rows are one group, so they need not move to it. It takes the rounds of a large one."""

    @cached_property
    def _first(self) -> tuple[Step, Built]:
        def first(problem: Problem) -> tuple[Step, Built]:
            step = self._policy.first(problem)
            return step, self.job.first_graph(self._policy, policies.build(problem, step))

        return self.on_its_problem(first)

    def _estimated(self) -> Estimated:
        step, scheme, state, found, status, of_rounds = self.job.last_round(
            self._policy, self.counted, self._unused_round()
        )
        problem, found = scheme.problem, scheme.with_dependence(found, state)
        seed = self.seed_of(scheme)
        result, warnings = conclude(problem.statistic, found, status, scheme.name, seed)
        if self._influence:
            result = replace(result, influence=self._influence_of(problem, step, state))
        return result, [*warnings, *of_rounds], attrgetter("rows")

    def _unused_round(self) -> tuple[Step, Built] | None:
        """The round that was printed, if it is fit to run."""
        if "_first" not in vars(self) or self.built.scheme.problem is not self.counted:
            return None
        return self._first if self._take(self.built.graph) else None

    def _influence_of(
        self, problem: Problem, step: Step, state: object
    ) -> PerRow | tuple[PerRow, ...]:
        scheme = policies.build(replace(problem, dependence=EachRow()), step)
        arrays = influence_values(self.job.tagged("position"), scheme, state)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

"""The groups that `binned` finishes by scans alone. The others are left for the shuffle."""

from contextlib import suppress
from typing import cast

import numpy as np
from dask.task_spec import Task

from .._utils.errors import Undefined
from ..designs import policy as policies
from ..designs.binned.groups import BinnedGroups, ByGroup, TooManyGroups
from ..designs.binned.scheme import BinnedScans, BinnedSums
from ..designs.groups.outcome import Alone, Outcome, Pooled, Remarks
from ..designs.groups.scheme import Grouping
from ..designs.groups.solved import Solved
from ..designs.policy import Policy, Step
from ..designs.rounds import LastRound
from ..inference.estimate import Verdict
from .graph import building
from .graph_runner import GraphRunner, node
from .job import Built, Job
from .reading import SampleReader


class _KeyedReader(SampleReader):
    def block(self, index: int, once: bool = False) -> Task:
        return self.block_by(self.sample.key_cleaner, index)


@building()
def built_for(job: Job, policy: Policy) -> tuple[Step, Built] | None:
    """The graph of the scans, if all rows together would be counted in bins."""
    problem = job.problem(thorough=False)
    step = policy.first(problem)
    if not isinstance(whole := policies.build(job.calibrated(problem), step), BinnedScans):
        return None
    graph, scheme = job.graph(), BinnedGroups(whole)
    readers = [_KeyedReader(graph, *own) for own in zip(job.samples, problem.layouts)]
    on = GraphRunner(graph, readers, problem.layouts)
    return step, Built(scheme, on, node(on.total(scheme.run(on))))


def binned_outcome(job: Job, grouping: Grouping) -> Outcome:
    """Of the groups whose Monte Carlo error meets its aim."""
    if (first := built_for(job, grouping.policy)) is None:
        return Outcome([], [], Pooled())
    step, built = first
    try:
        sums = cast(ByGroup[BinnedSums], job.run_built(built))
    except TooManyGroups:
        return Outcome([], [], Pooled())
    scheme, done = cast(BinnedGroups, built.scheme).each, dict[int, Alone]()
    for tag, state in sums.states.items():
        with suppress(Undefined):
            found = scheme.finish(state)
            verdict = grouping.policy.after(scheme.problem, step, scheme, found)
            if isinstance(verdict, Verdict) and verdict.converged:
                done[tag] = Alone.of(LastRound(step, scheme, state, found, verdict, ()))
    if not done:
        return Outcome([], [], Pooled())
    sizes = np.array([own.found.sizes for own in done.values()])
    solved = Solved(
        {"groups": np.array(list(done), np.uint64)}, sizes, dict(enumerate(done.values()))
    )
    return grouping.concluded(solved, Remarks())._replace(labels=sums.labels)

"""The groups that `binned` finishes by scans alone. The others are left for the shuffle."""

from contextlib import suppress
from typing import cast

import numpy as np

from .._utils.errors import Undefined
from ..designs import policy as policies
from ..designs.binned.groups import BinnedGroups, ByGroup, TooManyGroups
from ..designs.binned.scheme import BinnedScans, BinnedSums
from ..designs.groups.results import GroupResults, OverTasks, Remarks, SegmentEstimate
from ..designs.groups.scheme import Grouping
from ..designs.groups.solved import Solved
from ..designs.policy import Policy, Step
from ..designs.rounds import LastRound
from ..inference.estimate import Status
from .graph import building
from .graph_runner import GraphRunner, node
from .job import Built, Job
from .reading import KeyedReader


@building()
def built_for(job: Job, policy: Policy) -> tuple[Step, Built] | None:
    """The graph of the scans, if all rows together would be counted in bins."""
    problem = job.problem(thorough=False)
    step = policy.first(problem)
    if not isinstance(whole := policies.build(job.calibrated(problem), step), BinnedScans):
        return None
    graph, scheme = job.graph(), BinnedGroups(whole)
    readers = [KeyedReader(graph, *own) for own in zip(job.samples, problem.layouts)]
    on = GraphRunner(graph, readers, problem.layouts)
    return step, Built(scheme, on, node(on.total(scheme.run(on))))


def binned_results(job: Job, grouping: Grouping) -> GroupResults:
    """The results of the groups whose Monte Carlo error meets its aim."""
    if (first := built_for(job, grouping.policy)) is None:
        return GroupResults([], [], OverTasks())
    step, built = first
    try:
        sums = cast(ByGroup[BinnedSums], job.run_built(built))
    except TooManyGroups:
        return GroupResults([], [], OverTasks())
    scheme, done = cast(BinnedGroups, built.scheme).each, dict[int, SegmentEstimate]()
    for tag, state in sums.states.items():
        with suppress(Undefined):
            found = scheme.finish(state)
            status = grouping.policy.after(scheme.problem, step, scheme, found)
            if isinstance(status, Status) and status.converged:
                done[tag] = SegmentEstimate.of(LastRound(step, scheme, state, found, status, ()))
    if not done:
        return GroupResults([], [], OverTasks())
    sizes = np.array([own.found.sizes for own in done.values()])
    solved = Solved(
        {"groups": np.array(list(done), np.uint64)}, sizes, dict(enumerate(done.values()))
    )
    return grouping.concluded(solved, Remarks())._replace(labels=sums.labels)

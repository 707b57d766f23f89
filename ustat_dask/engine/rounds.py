"""Running a job in rounds, until its policy is content."""

from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import NamedTuple

from .._utils.messages import counted
from ..designs import policy as policies
from ..designs.policy import Policy, Step
from ..designs.scheme import Dealing, Estimator, Problem, Scheme
from ..designs.spaces import with_tuples_that_count
from ..inference.estimate import Estimate, Verdict
from .graph import Carried
from .job import Built, Job
from .shapes.tuple_blocks import check_size

_OVERSPENT = 1.25


class LastRound(NamedTuple):
    step: Step
    scheme: Estimator
    state: object
    found: Estimate
    """With the error of independent rows."""
    verdict: Verdict
    cautions: tuple[str, ...]


def draws(scheme: Scheme) -> bool:
    """Whether the seed has any say in the result."""
    return scheme.name != "complete" or scheme.problem.round > 0


def first_graph(job: Job, policy: Policy, scheme: Estimator) -> Built:
    again = policy.adaptive or (isinstance(scheme, Dealing) and scheme.passes > 1)
    return job.build(scheme, Carried(ExitStack()) if again else None)


def run_rounds(
    job: Job, policy: Policy, problem: Problem, planned: tuple[Step, Built] | None = None
) -> LastRound:
    """`planned` is a first round on this problem that has been built, but not run."""
    step = policy.first(problem)
    scheme = policies.build(problem, step)
    check_size(scheme)
    if (calibrated := job.calibrated(problem)) is not problem:
        problem, step = calibrated, policy.first(calibrated)
        scheme = policies.build(problem, step)
    built = (planned and _reused(*planned, step, scheme)) or first_graph(job, policy, scheme)
    carried = built.graph.carried
    with carried.lifetime if carried else nullcontext():
        while True:
            state = job.run_built(built)
            found = scheme.finish(state)
            # Rounds go by the error of independent rows, so no kind of error moves the estimate.
            after = policy.after(problem, step, scheme, found)
            if isinstance(after, Verdict):
                break
            problem = replace(problem, round=problem.round + 1, lesson=scheme.lesson(state))
            step, scheme = after, policies.build(problem, after)
            built = job.build(scheme, carried)
    job.check_underflow(found.value, found.data_variance, problem)
    found = with_tuples_that_count(problem, found)
    return LastRound(step, scheme, state, found, after, _overspent(scheme, policy.n_tuples))


def _reused(planned: Step, built: Built, step: Step, scheme: Estimator) -> Built | None:
    """Calibration changes no task, unless it finds that the kernel has several values."""
    if planned != step or built.scheme.statistic.width != scheme.statistic.width:
        return None
    assert built.graph.design is not None
    built.graph.replace(built.graph.design, scheme)
    return built._replace(scheme=scheme)


def _overspent(scheme: Estimator, asked: int | None) -> tuple[str, ...]:
    uses_all = scheme.name in ("balanced", "partition")
    if not uses_all or asked is None or scheme.n_tuples <= _OVERSPENT * asked:
        return ()
    return (
        f"{scheme.name} lets every row take part, which took "
        f"{counted(scheme.n_tuples, 'tuple')} instead of the {asked:,} asked for",
    )

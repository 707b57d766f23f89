"""Running a job in rounds, until its policy is content."""

from dataclasses import replace
from typing import NamedTuple

from .._utils.messages import counted
from ..designs import policy as policies
from ..designs.options import Complete
from ..designs.policy import Policy, Step
from ..designs.scheme import Estimator, Problem
from ..inference.estimate import Estimate, Verdict
from .job import Job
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


def draws(problem: Problem, step: Step) -> bool:
    """Whether the seed has any say in the result."""
    return not isinstance(step.design, Complete) or problem.round > 0


def run_rounds(job: Job, policy: Policy, problem: Problem) -> LastRound:
    step = policy.first(problem)
    scheme = policies.build(problem, step)
    check_size(scheme)
    if (calibrated := job.calibrated(problem)) is not problem:
        problem, step = calibrated, policy.first(calibrated)
        scheme = policies.build(problem, step)
    while True:
        state = job.run(scheme)
        found = scheme.finish(state)
        # Rounds go by the error of independent rows, so no kind of error moves the estimate.
        after = policy.after(problem, step, scheme, found)
        if isinstance(after, Verdict):
            break
        problem, step = replace(problem, round=problem.round + 1), after
        scheme = policies.build(problem, step)
    job.check_underflow(found.value, found.data_variance, problem)
    return LastRound(step, scheme, state, found, after, _overspent(scheme, policy.n_tuples))


def _overspent(scheme: Estimator, asked: int | None) -> tuple[str, ...]:
    if scheme.name != "balanced" or asked is None or scheme.n_tuples <= _OVERSPENT * asked:
        return ()
    return (
        f"balanced lets every row meet its pools, which took "
        f"{counted(scheme.n_tuples, 'tuple')} instead of the {asked:,} asked for",
    )

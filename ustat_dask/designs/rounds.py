"""Running a statistic in rounds, until its policy is content."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from .._utils.messages import counted
from ..inference.estimate import Estimate, Status
from . import policy as policies
from .policy import Policy, Step
from .scheme import Estimator, Problem, Scheme
from .spaces import with_tuples_that_count
from .work import Work

_OVERSPENT = 1.25


class LastRound(NamedTuple):
    step: Step
    scheme: Estimator
    state: object
    found: Estimate
    """With the error of independent rows."""
    status: Status
    warnings: tuple[str, ...]


def draws(scheme: Scheme) -> bool:
    """Whether the seed has any say in the result."""
    return scheme.name != "complete" or scheme.problem.round > 0


def run_rounds(
    work: Work, policy: Policy, problem: Problem, run: Callable[[Step, Estimator], object]
) -> LastRound:
    """`run` gives the merged state of one round."""
    step = policy.first(problem)
    scheme = policies.build(problem, step)  # what is past a limit is refused before the pilot
    if (calibrated := work.calibrated(problem)) is not problem:
        problem, step = calibrated, policy.first(calibrated)
        scheme = policies.build(problem, step)
    if scheme.has_pilot and (start := work.compute(problem, scheme.pilot, "pilot")) is not None:
        problem = replace(problem, warm_start=start)
        scheme = policies.build(problem, step)
    while True:
        state = run(step, scheme)
        found = scheme.finish(state)
        # Rounds go by the error of independent rows, so no kind of error moves the estimate.
        after = step if scheme.was_misled(state) else policy.after(problem, step, scheme, found)
        if isinstance(after, Status):
            break
        problem = replace(problem, round=problem.round + 1, warm_start=scheme.warm_start(state))
        step, scheme = after, policies.build(problem, after)
    work.check_underflow(found.value, found.data_variance, problem)
    found = with_tuples_that_count(problem, found)
    return LastRound(step, scheme, state, found, after, _overspent(scheme, policy.n_tuples))


def _overspent(scheme: Estimator, asked: int | None) -> tuple[str, ...]:
    uses_all = scheme.name in ("balanced", "partition")
    if not uses_all or asked is None or scheme.n_tuples <= _OVERSPENT * asked:
        return ()
    return (
        f"{scheme.name} lets every row take part, which took "
        f"{counted(scheme.n_tuples, 'tuple')} instead of the {asked:,} asked for",
    )

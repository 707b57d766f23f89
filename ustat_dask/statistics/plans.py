"""The plan that suits a statistic, its samples and the options."""

from collections.abc import Sequence

from ..designs.groups.averaging import UnitKind
from ..designs.policy import Policy
from ..engine.estimating import Estimating, OneGroup
from ..engine.job import Job
from ..engine.many_groups import ManyGroups
from ..engine.plan import Plan
from ..inference.result import Result
from ..inference.statistic import BoundStatistic
from ..samples.grid import preserved
from ..samples.sample import Sample
from .arguments import Options
from .keys import check_group_names


def planned(
    statistic: BoundStatistic,
    samples: Sequence[Sample],
    options: Options,
    policy: Policy,
    seed: int = 0,
    seeded: bool = True,
) -> Plan[Result]:
    job = Job(statistic, samples, seed, options.progress)
    job = job.dependent(options.serial)
    run: Estimating
    if any(sample.is_keyed for sample in samples):
        run = _by_groups(job, options, policy, seeded)
    else:
        run = OneGroup(job, policy, seeded, options.influence)
    return Plan(run, run.solve)


def _by_groups(job: Job, options: Options, policy: Policy, seeded: bool) -> ManyGroups:
    policy.design.check(job.statistic)
    own = [dim for dim, _ in job.statistic.axes] or ["statistic"]
    check_group_names(job.samples[0].groupby, preserved(options.preserve_dims), own)
    if options.average is None:
        return ManyGroups(job, policy, seeded, options.influence, None)
    if options.cluster is not False:
        units: UnitKind = (
            "strata" if options.cluster is None and options.times is None else "clusters"
        )
        return ManyGroups(job, policy, seeded, options.influence, (options.average, units))
    job = job if options.serial else job.tagged("id")  # without ids, each row is its own cluster
    return ManyGroups(job, policy, seeded, options.influence, (options.average, "rows"))

"""From a statistic, its samples and the options, to the plan that suits them."""

from collections.abc import Sequence
from typing import Any

from .._utils.options import omits
from ..designs.groups.averaging import UnitKind
from ..designs.policy import Policy
from ..engine.group_plan import GroupPlan
from ..engine.job import Job
from ..engine.plan import Plan
from ..inference.statistic import BoundStatistic
from ..samples.cells import OnGrid
from ..samples.fields import Field, as_fields
from ..samples.grid import on_grid, preserved
from ..samples.sample import Extras, Sample
from .arguments import Options
from .keys import check_group_names


def samples_of(
    items: Sequence[Sequence[Any]],
    field_names: Sequence[Sequence[str]],
    names: Sequence[tuple[str, bool]],
    dims: Sequence[Any],
    extras: Sequence[Extras],
    options: Options,
) -> list[Sample]:
    """Each sample has its fields and extras as `items`, a name, and whether it is a tuple."""
    omit = omits(options.nan_policy)
    each: Sequence[tuple[list[Field], OnGrid | None]]
    if kept := preserved(options.preserve_dims):
        each = on_grid(items, field_names, dims, kept)
    else:
        own_names = (name for name, _ in names)
        each = [(fields, None) for fields in map(as_fields, items, field_names, dims, own_names)]
    return [
        own.set_apart(Sample(name, tuple(fields), compound, omit, grid=grid))
        for (fields, grid), (name, compound), own in zip(each, names, extras)
    ]


def planned(
    statistic: BoundStatistic,
    samples: Sequence[Sample],
    options: Options,
    policy: Policy,
    seed: int = 0,
    seeded: bool = True,
) -> Plan:
    job = Job(statistic, samples, seed, options.progress)
    job = job.dependent(options.serial)
    if not any(sample.is_keyed for sample in samples):
        return Plan(job, policy, seeded, options.influence)
    policy.design.check(job.statistic)
    own = [dim for dim, _ in statistic.axes] or ["statistic"]
    check_group_names(samples[0].groupby, preserved(options.preserve_dims), own)
    if options.average is None:
        return GroupPlan(job, policy, seeded, options.influence, None)
    if options.cluster is not False:
        units: UnitKind = "strata" if options.cluster is None else "clusters"
        return GroupPlan(job, policy, seeded, options.influence, (options.average, units))
    job = job if options.serial else job.tagged("id")  # without ids, each row is its own cluster
    return GroupPlan(job, policy, seeded, options.influence, (options.average, "rows"))

"""The plan of a kernel under any design, on the sources or on the parts of one."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import replace

from .._utils.errors import UnlistedLabels
from .._utils.messages import listed
from ..engine.plan import Plan
from ..kernels.ranks import VUS
from ..kernels.registry import as_kernel
from ..samples.sample import SampleLike, beside
from ..statistics.general import plan_ustat, policy_of
from ..statistics.splitting import split
from .labels import label_counts, others_than, parse_labels
from .sources import Source, options_of


def kernel_plan(arguments: Namespace, sources: list[Source]) -> Plan:
    by = sources[0].by
    if by is None or arguments.labels is None:
        return _plan(arguments, sources, None, ())
    labels = parse_labels(arguments.labels, by)
    try:
        plan = _plan(arguments, sources, labels, ())
        # The engine counts the labels anyway, so only a table with others is scanned for them.
        _ = plan.design
    except UnlistedLabels:
        return _plan(arguments, sources, labels, others_than(labels, by, label_counts(by)))
    return plan


def _plan(
    arguments: Namespace,
    sources: list[Source],
    labels: Sequence[Hashable] | None,
    left_out: Sequence[Hashable],
) -> Plan:
    kernel = as_kernel(arguments.statistic)
    if kernel.roles == ("vector",):
        sources = [source.as_features() for source in sources]
    if isinstance(kernel, VUS) and arguments.baseline is not None:
        kernel = kernel.against_baseline()
    first, weights = sources[0], [source.weight for source in sources]
    samples: list[SampleLike] = [source.sample for source in sources]
    options = options_of(arguments, sources)
    if first.by is not None:
        parts = split(first.sample, first.by, labels, dim=arguments.dim)
        if arguments.statistic == "auc" and len(parts) != 2:
            held = listed(part.label for part in parts)
            raise ValueError(f"auc takes 2 classes, but --by {arguments.by!r} has {held}")
        samples = [beside(part, left_out) for part in parts]
        weights, options = weights * len(parts), replace(options, dim=None)
    policy = policy_of(arguments.design, arguments.tuples, arguments.tolerance)
    return plan_ustat(kernel, tuple(samples), policy, arguments.seed, weights, options)

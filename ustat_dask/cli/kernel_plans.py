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
from ..statistics.general import ustat
from ..statistics.quantiles.function import quantile
from ..statistics.splitting import split
from ..statistics.two_sample import TwoSampleResult, two_sample_test
from .labels import label_counts, others_than, parse_labels
from .sources import Source, options_of, plan_by_flags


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
    kernel = as_kernel(arguments.kernel or arguments.statistic)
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
    if arguments.statistic == "quantile":
        q = arguments.q or [0.5]
        return plan_by_flags(
            quantile, options, kernel, *samples, q=q if q[1:] else q[0], n_tuples=arguments.tuples
        )
    return plan_by_flags(
        ustat, options, kernel, *samples, n_tuples=arguments.tuples, weights=weights
    )


def two_samples(arguments: Namespace, sources: list[Source]) -> TwoSampleResult:
    options, first = options_of(arguments, sources), sources[0]
    samples: list[SampleLike] = [source.as_features().sample for source in sources]
    if first.by is not None:
        labels = None if arguments.labels is None else parse_labels(arguments.labels, first.by)
        others = () if labels is None else others_than(labels, first.by, label_counts(first.by))
        parts = split(samples[0], first.by, labels, dim=arguments.dim)  # type: ignore[arg-type]
        samples = [beside(part, others) for part in parts]
    if len(samples) != 2:
        raise ValueError("two_sample_test takes two sources, or one with two labels of --by")
    return two_sample_test(
        *samples,
        kernel=arguments.kernel or "energy",
        n_tuples=arguments.tuples,
        rng=arguments.seed,
        cluster=options.cluster,
        serial=arguments.serial,
        nan_policy=arguments.nan_policy,
        dim=arguments.dim if first.by is None else None,
    )

"""`ustat run`: from flags to samples, and to a result as text."""

import json
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from .._utils.errors import UnlistedLabels
from .._utils.messages import listed, positive_integer, warn
from ..engine.plan import Plan
from ..kernels.ranks import VUS
from ..kernels.registry import BUILT_IN, as_kernel
from ..samples.sample import beside
from ..statistics import rank_plans
from ..statistics.arguments import Options
from ..statistics.general import plan_ustat, policy_of
from ..statistics.splitting import split
from .report import MOST_ROWS_LISTED, report
from .sources import Source, read_source

_CONNECT_SECONDS = 10
_RANK_STATISTICS = {
    "kendall_tau": ((2,), "two --value: x and y"),
    "concordance": ((2, 3), "two or three --value: time, risk and event"),
}


def run(arguments: Namespace) -> str:
    if arguments.by is None and arguments.labels is not None:
        raise ValueError("--labels needs --by")
    if arguments.by is not None and len(arguments.sources) > 1:
        raise ValueError(f"--by splits one source, but there are {len(arguments.sources)}")
    if arguments.baseline is not None and arguments.statistic not in ("auc", "vus", "concordance"):
        raise ValueError(
            f"--baseline applies to auc, vus and concordance, not to {arguments.statistic}"
        )
    if arguments.influence is not None:
        arguments.influence = positive_integer("--influence", arguments.influence, MOST_ROWS_LISTED)
    with _connected(arguments.scheduler):
        return _answer(arguments)


def _connected(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # the TypeError is for want of a TLS context
        hint = "; it needs a certificate in Dask's settings" if address.startswith("tls:") else ""
        raise OSError(f"no Dask scheduler answers at {address}{hint}") from error
    if not client.nthreads():
        warn(f"the scheduler at {address} has no worker yet; the run waits for one")
    return client


def _text(plan: Plan, arguments: Namespace) -> str:
    if arguments.plan:
        return json.dumps(plan.to_dict(), allow_nan=False) if arguments.json else repr(plan)
    return report(plan.run(), arguments)


def _answer(arguments: Namespace) -> str:
    if arguments.statistic not in (*BUILT_IN, *_RANK_STATISTICS):
        known = listed(sorted([*BUILT_IN, *_RANK_STATISTICS]), 20)
        raise ValueError(f"unknown statistic {arguments.statistic!r}; choose {known}")
    sources = [read_source(source, arguments) for source in arguments.sources]
    if arguments.statistic in _RANK_STATISTICS:
        return _text(_rank_plan(arguments, sources), arguments)
    labels = None if arguments.labels is None else sources[0].parse_labels(arguments.labels)
    try:
        return _text(_kernel_plan(arguments, sources, labels), arguments)
    except UnlistedLabels:
        # The engine counts the labels anyway, so only a table with others is scanned for them.
        assert labels is not None
        sources = [sources[0].with_labels(labels)]
    return _text(_kernel_plan(arguments, sources, labels), arguments)


def _kernel_plan(arguments: Namespace, sources: list[Source], labels: list[Any] | None) -> Plan:
    kernel = as_kernel(arguments.statistic)
    if kernel.roles == ("vector",):
        sources = [source.as_features() for source in sources]
    if isinstance(kernel, VUS) and arguments.baseline is not None:
        if len(sources[0].fields) > 1:
            raise ValueError(f"{kernel.name} with --baseline takes one --value, the score")
        kernel = kernel.against_baseline()
        sources = [source._replace(fields=(*source.fields, source.baseline)) for source in sources]
    first, weights = sources[0], [source.weight for source in sources]
    samples: Any = [source.sample for source in sources]
    dim = [source.dim for source in sources] if len(sources) > 1 else first.dim
    if arguments.by is not None:
        samples, dim = split(first.sample, first.by, labels, dim=dim), None
        if arguments.statistic == "auc" and len(samples) != 2:
            held = listed(part.label for part in samples)
            raise ValueError(f"auc takes 2 classes, but --by {arguments.by!r} has {held}")
        samples = [beside(part, first.left_out) for part in samples]
        weights *= len(samples)
    policy = policy_of(arguments.design, arguments.tuples, arguments.tolerance)
    ids = [source.cluster for source in sources] if len(sources) > 1 else first.cluster
    options = _options(arguments, dim, None if arguments.cluster is None else ids)
    return plan_ustat(kernel, samples, policy, arguments.seed, weights, options)


def _options(arguments: Namespace, dim: Any, cluster: Any) -> Options:
    return Options(
        cluster=cluster,
        serial=arguments.serial,
        influence=arguments.influence is not None,
        nan_policy=arguments.nan_policy,
        dim=dim,
    )


def _rank_plan(arguments: Namespace, sources: list[Source]) -> Plan:
    name, (source, *others) = arguments.statistic, sources
    if arguments.design not in ("auto", "complete") or arguments.tuples is not None:
        raise ValueError(f"{name} is exact, so --design and --tuples cannot apply")
    if source.weight is not None:
        raise ValueError(f"{name} takes no --weight")
    counts, usage = _RANK_STATISTICS[name]
    if others or len(source.fields) not in counts or source.by is not None:
        raise ValueError(f"{name} takes one source with {usage}")
    options = _options(arguments, source.dim, source.cluster)
    if name == "kendall_tau":
        x, y = source.fields
        return rank_plans.plan_kendall_tau(x, y, "b", None, None, options)
    time, risk, event = (*source.fields, None)[:3]
    return rank_plans.plan_concordance(time, risk, event, None, source.baseline, options)

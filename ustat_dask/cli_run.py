"""`ustat run`: from flags to samples, and to a result as text."""

import json
import math
from argparse import Namespace
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from ._messages import listed, warn
from .cli_sources import Source, parse_labels, read_source
from .engine.plan import Plan
from .kernels.registry import BUILT_IN
from .statistics import metrics
from .statistics.arguments import Options
from .statistics.general import plan_ustat, policy_of
from .statistics.splitting import split

_CONNECT_SECONDS = 10
_OTHER_LABELS = "which labels leaves out"
_METRICS = {
    "kendall_tau": ((2,), "two --value: x and y"),
    "concordance": ((2, 3), "two or three --value: time, risk and event"),
}
_FLAGS = {
    "nan_policy='omit'": "--nan-policy omit",
    "nan_policy": "--nan-policy",
    "n_tuples": "--tuples",
    "design=": "--design ",
    "with dim": "with --dim",
    "with labels": "with --labels, the negative or lowest first",
    "rng must": "--seed must",
}


def run(arguments: Namespace) -> str:
    if arguments.by is None and arguments.labels is not None:
        raise ValueError("--labels needs --by")
    if arguments.by is not None and len(arguments.sources) > 1:
        raise ValueError(f"--by splits one source, but there are {len(arguments.sources)}")
    try:
        with _cluster(arguments.scheduler):
            return _answer(arguments)
    except (ValueError, TypeError) as error:
        message = str(error)
        for argument, flag in _FLAGS.items():
            message = message.replace(argument, flag)
        raise ValueError(message) from error


def _cluster(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # the TypeError is for want of a TLS context
        hint = "; it needs a certificate in Dask's settings" * address.startswith("tls:")
        raise OSError(f"no Dask scheduler answers at {address}{hint}") from error
    if not client.nthreads():
        warn(f"the scheduler at {address} has no worker yet; the run waits for one")
    return client


def _text(plan: Plan, arguments: Namespace) -> str:
    if arguments.plan:
        return json.dumps(plan.to_dict(), allow_nan=False) if arguments.json else repr(plan)
    result = plan.run()
    if arguments.baseline is None:
        return json.dumps(result.to_dict(), allow_nan=False) if arguments.json else repr(result)
    pvalue = result.test(0).pvalue
    if arguments.json:
        pvalue = None if math.isnan(pvalue) else pvalue
        return json.dumps({**result.to_dict(), "pvalue": pvalue}, allow_nan=False)
    return f"{result!r}\n{'p-value':<18} {pvalue:.4g} (two-sided, of no difference)"


def _answer(arguments: Namespace) -> str:
    if arguments.statistic not in (*BUILT_IN, *_METRICS):
        known = listed(sorted([*BUILT_IN, *_METRICS]), 20)
        raise ValueError(f"unknown statistic {arguments.statistic!r}; choose {known}")
    sources = [read_source(source, arguments) for source in arguments.sources]
    labels = None if arguments.labels is None else parse_labels(arguments.labels, sources[0].by)
    planner = _kernel_plan
    if arguments.statistic in _METRICS or arguments.baseline is not None:
        planner = _metric_plan
    try:
        return _text(planner(arguments, sources, labels), arguments)
    except ValueError as error:
        # The engine counts the labels anyway, so only a table with others is scanned for them.
        if labels is None or _OTHER_LABELS not in str(error):
            raise
    return _text(planner(arguments, [sources[0].with_labels(labels)], labels), arguments)


def _kernel_plan(arguments: Namespace, sources: list[Source], labels: list[Any] | None) -> Plan:
    if BUILT_IN[arguments.statistic].roles == ("vector",):
        sources = [source.as_features() for source in sources]
    first, weights = sources[0], [source.weight for source in sources]
    samples: Any = [source.sample for source in sources]
    dim = [source.dim for source in sources] if len(sources) > 1 else first.dim
    if arguments.by is not None:
        samples, dim = split(first.sample, first.by, labels, dim=dim), None
        if arguments.statistic == "auc" and len(samples) != 2:
            held = listed(part.label for part in samples)
            raise ValueError(f"auc takes 2 classes, but --by {arguments.by!r} has {held}")
        samples = [replace(part, _labels=part._labels + first.left_out) for part in samples]
        weights *= len(samples)
    policy = policy_of(arguments.design, arguments.tuples, arguments.tolerance)
    options = Options(nan_policy=arguments.nan_policy, dim=dim)
    return plan_ustat(arguments.statistic, samples, policy, arguments.seed, weights, options)


def _metric_plan(arguments: Namespace, sources: list[Source], labels: list[Any] | None) -> Plan:
    name = arguments.statistic
    fields, by, baseline, weight, dim, _ = sources[0].without_left_out()
    if baseline is not None and name not in ("auc", "vus", "concordance"):
        raise ValueError(f"--baseline applies to auc, vus and concordance, not to {name}")
    job = name if name in _METRICS else f"{name} with --baseline"
    if arguments.design not in ("auto", "complete") or arguments.tuples is not None:
        raise ValueError(f"{job} is exact, so --design and --tuples cannot apply")
    if weight is not None and name != "auc":
        raise ValueError(f"{job} takes no --weight")
    counts, usage = _METRICS.get(name, ((1,), "one --value, the score, and --by"))
    if len(sources) > 1 or len(fields) not in counts or (by is None) != (name in _METRICS):
        raise ValueError(f"{job} takes one source with {usage}")
    options = Options(nan_policy=arguments.nan_policy, dim=dim)
    if name == "kendall_tau":
        return metrics.plan_kendall_tau(fields[0], fields[1], "b", options)
    if name == "concordance":
        time, risk, event = (*fields, None)[:3]
        return metrics.plan_concordance(time, risk, event, baseline, options)
    if name == "vus":
        return metrics.plan_vus(by, fields[0], labels, baseline, options)
    if labels is None:
        with suppress(ValueError):  # unless the labels are of the usual kinds, the higher wins
            return metrics.plan_auc(by, fields[0], None, weight, baseline, options)
        labels = [part.label for part in split(fields[0], by, dim=dim)]
    if len(labels) != 2:
        raise ValueError(f"auc takes 2 classes, not {listed(labels)}")
    return metrics.plan_auc(by, fields[0], labels[1], weight, baseline, options, labels=labels)

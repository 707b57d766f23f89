"""`ustat run`: from flags to samples, and to a result as text."""

import csv
import json
from argparse import Namespace
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
import zarr

from ._messages import listed, warn
from .engine.plan import Plan
from .kernels.registry import BUILT_IN
from .samples import stores
from .statistics import metrics
from .statistics.general import plan_ustat
from .statistics.splitting import split

_CONNECT_SECONDS = 10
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
    "with labels": "with --labels",
    "rng must": "--seed must",
}


def run(arguments: Namespace) -> str:
    if arguments.by is None and arguments.labels is not None:
        raise ValueError("--labels needs --by")
    if arguments.by is not None and len(arguments.sources) > 1:
        raise ValueError(f"--by splits one source, but there are {len(arguments.sources)}")
    try:
        with _cluster(arguments.scheduler):
            plan = _plan(arguments)
            outcome = plan if arguments.plan else plan.run()
            return (
                json.dumps(outcome.to_dict(), allow_nan=False) if arguments.json else repr(outcome)
            )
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
    except OSError as error:
        raise OSError(f"no Dask scheduler answers at {address}") from error
    if not client.nthreads():
        warn(f"the scheduler at {address} has no worker yet; the run waits for one")
    return client


class _Table(NamedTuple):
    fields: tuple[Any, ...]
    by: Any = None
    baseline: Any = None
    weight: Any = None

    def as_features(self) -> "_Table":
        """Several columns as one matrix, for a kernel that takes nothing else."""
        if len(self.fields) == 1 or any(field.ndim != 1 for field in self.fields):
            return self
        if len({field.shape + field.dims for field in self.fields}) > 1:
            raise ValueError("the variables of --value do not share one dimension")
        return self._replace(fields=(xr.concat(self.fields, "feature").rename(None),))

    @property
    def sample(self) -> Any:
        return self.fields if len(self.fields) > 1 else self.fields[0]


def _plan(arguments: Namespace) -> Plan:
    if arguments.statistic not in (*BUILT_IN, *_METRICS):
        known = listed(sorted([*BUILT_IN, *_METRICS]), 20)
        raise ValueError(f"unknown statistic {arguments.statistic!r}; choose {known}")
    tables = [_table(source, arguments) for source in arguments.sources]
    labels = None if arguments.labels is None else _labels(arguments.labels, tables[0].by)
    if arguments.statistic in _METRICS or arguments.baseline is not None:
        return _metric_plan(arguments, tables, labels)
    dim, weights = arguments.dim, [table.weight for table in tables]
    if BUILT_IN[arguments.statistic].roles == ("vector",):
        if dim is None and all(table.fields[0].ndim == 1 for table in tables) and arguments.value:
            dim = [table.fields[0].dims[0] for table in tables]
            dim = dim if len(dim) > 1 else dim[0]
        tables = [table.as_features() for table in tables]
    samples: Any = [table.sample for table in tables]
    if arguments.by is not None:
        samples, dim = split(samples[0], tables[0].by, labels, dim=dim), None
        weights *= len(samples)
    return plan_ustat(
        arguments.statistic,
        samples,
        arguments.design,
        arguments.tuples,
        arguments.tolerance,
        arguments.seed,
        weights,
        arguments.nan_policy,
        dim,
        (),
        None,
    )


def _metric_plan(arguments: Namespace, tables: list[_Table], labels: list[Any] | None) -> Plan:
    name, (fields, by, baseline, weight) = arguments.statistic, tables[0]
    if baseline is not None and name not in ("auc", "vus", "concordance"):
        raise ValueError(f"--baseline applies to auc, vus and concordance, not to {name}")
    job = name if name in _METRICS else f"{name} with --baseline"
    if arguments.design not in ("auto", "complete") or arguments.tuples is not None:
        raise ValueError(f"{job} is exact, so --design and --tuples cannot apply")
    if weight is not None and name != "auc":
        raise ValueError(f"{job} takes no --weight")
    counts, usage = _METRICS.get(name, ((1,), "one --value, the score, and --by"))
    if len(tables) > 1 or len(fields) not in counts or (by is None) != (name in _METRICS):
        raise ValueError(f"{job} takes one source with {usage}")
    options = arguments.nan_policy, arguments.dim, (), None
    if name == "kendall_tau":
        return metrics.plan_kendall_tau(fields[0], fields[1], "b", *options)
    if name == "concordance":
        time, risk, event = (*fields, None)[:3]
        return metrics.plan_concordance(time, risk, event, baseline, *options)
    if name == "vus":
        return metrics.plan_vus(by, fields[0], labels, baseline, *options)
    labels = labels or [part.label for part in split(fields[0], by, dim=arguments.dim)]
    if len(labels) != 2:
        raise ValueError(f"auc takes 2 classes, not {listed(labels)}")
    return metrics.plan_auc(by, fields[0], labels[1], weight, baseline, *options, labels=labels)


def _table(source: str, arguments: Namespace) -> _Table:
    node, name = stores.open_node(source)
    values, others = arguments.value, [arguments.by, arguments.baseline, arguments.weight]
    if isinstance(node, zarr.Array):
        if values or any(others):
            raise ValueError(f"{name!r} is a single array, so it has no variables to name")
        return _Table((stores.lazy(node, name),))
    if not values:
        values = [key for key in stores.lazy(node, name).data_vars if key not in others]
        if len(values) != 1:
            raise ValueError(f"{name!r} has the variables {listed(values, 30)}; pick with --value")
    variables = stores.lazy(node, name, [*values, *(key for key in others if key is not None)])
    return _Table(tuple(variables[value] for value in values), *map(variables.get, others))


def _labels(text: str, by: Any) -> list[Any]:
    words = [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]
    kind = by.dtype.kind
    try:
        if kind == "b":
            return [{"true": True, "1": True, "false": False, "0": False}[w.lower()] for w in words]
        labels = np.array(words).astype(
            by.dtype if kind in "iufmM" else "S" if kind == "S" else str
        )
        return list(labels) if kind in "mM" else labels.tolist()
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"--labels {text} does not fit {by.name!r}, which is {by.dtype}") from None

"""`ustat run`: from flags to samples, and to a result as text."""

import csv
import json
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

import numpy as np
import zarr

from ._messages import listed, warn
from .samples import stores
from .statistics.general import plan, ustat
from .statistics.splitting import split

_CONNECT_SECONDS = 10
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
            outcome = _compute(arguments)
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


def _compute(arguments: Namespace) -> Any:
    dim = arguments.dim
    tables = [_table(source, arguments) for source in arguments.sources]
    samples: Any = [values for values, _ in tables]
    if arguments.by is not None:
        ((values, by),) = tables
        labels = None if arguments.labels is None else _labels(arguments.labels, by)
        samples, dim = split(values, by, labels, dim=dim), None
    return (plan if arguments.plan else ustat)(
        arguments.statistic,
        *samples,
        design=arguments.design,
        n_tuples=arguments.tuples,
        tolerance=arguments.tolerance,
        rng=arguments.seed,
        nan_policy=arguments.nan_policy,
        dim=dim,
    )


def _table(source: str, arguments: Namespace) -> tuple[Any, Any]:
    """A source's sample, and its labels if it is to be split."""
    node, name = stores.open_node(source)
    values, by = arguments.value, arguments.by
    if isinstance(node, zarr.Array):
        if values or by:
            raise ValueError(f"{name!r} is a single array, so --value and --by cannot apply")
        return stores.lazy(node, name), None
    if not values:
        values = [key for key in stores.lazy(node, name).data_vars if key != by]
        if len(values) != 1:
            raise ValueError(f"{name!r} has the variables {listed(values, 30)}; pick with --value")
    variables = stores.lazy(node, name, values if by is None else [*values, by])
    fields = tuple(variables[value] for value in values)
    return fields if len(fields) > 1 else fields[0], variables.get(by)


def _labels(text: str, by: Any) -> list[Any]:
    words = [word.strip() for word in next(csv.reader([text], skipinitialspace=True), [])]
    kind = by.dtype.kind
    try:
        if kind == "b":
            return [{"true": True, "1": True, "false": False, "0": False}[w.lower()] for w in words]
        return list(
            np.array(words).astype(by.dtype if kind in "iufmM" else "S" if kind == "S" else str)
        )
    except (KeyError, ValueError, OverflowError):
        raise ValueError(f"--labels {text} does not fit {by.name!r}, which is {by.dtype}") from None

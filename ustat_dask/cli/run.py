"""`ustat run`: from flags to a result, as text and as files."""

import json
import re
import time
from argparse import Namespace
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import dask
import dask.threaded

from .._utils.errors import PastLimit
from .._utils.messages import positive_integer, warn
from ..engine.plan import Plan
from ..statistics.trends.function import trend
from . import output
from .checks import (
    OF_CLASSES,
    OF_EMBEDDINGS,
    OF_PAIRS,
    SWEPT,
    check_flags,
    sampling_flags,
    sorting_flags,
)
from .embedding_plans import independence, plan_of_embeddings
from .kernel_plans import kernel_plan, two_samples
from .rank_plans import curve, plan_of_classes, plan_of_pairs
from .report import MOST_ROWS_LISTED, curve_report, result_report, test_report
from .sources import Source, options_of, plan_by_flags, read_source

_CONNECT_SECONDS = 10


def run(arguments: Namespace) -> str:
    check_flags(arguments)
    if arguments.statistic != "trend":  # its seasons need no --average
        options_of(arguments, [])
    if arguments.influence is not None:
        arguments.influence = positive_integer("--influence", arguments.influence, MOST_ROWS_LISTED)
    output.check_paths(arguments)
    with connected(arguments.scheduler):
        return _answer(arguments, [read_source(own, arguments) for own in arguments.sources])


def connected(address: str | None) -> AbstractContextManager[object]:
    if address is None:  # left open, Dask would import all of its cluster code to look for a client
        return dask.config.set(scheduler=dask.config.get("scheduler", None) or dask.threaded.get)
    from distributed import Client

    address = _address(address)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # the TypeError is for want of a TLS context
        hint = "; it needs a certificate in Dask's settings" if address.startswith("tls:") else ""
        raise OSError(f"no Dask scheduler answers at {address}{hint}") from error
    if not client.nthreads():
        warn(f"the scheduler at {address} has no worker yet; the run waits for one")
    return client


def _address(given: str) -> str:
    """An address, or the one in a scheduler file. Dask would wait for that file without end."""
    path = Path(given).expanduser()
    if "://" in given or (re.search(r":\d+$", given) and not path.is_file()):
        return given
    deadline = time.monotonic() + _CONNECT_SECONDS  # a job script may just have started it
    while True:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            if isinstance(address := json.loads(path.read_bytes())["address"], str):
                return address
        if time.monotonic() > deadline:
            break
        time.sleep(0.1)
    if path.exists():
        raise ValueError(f"the file {given!r} holds no scheduler's address")
    raise OSError(f"there is no scheduler file {given!r}, and an address is like tcp://host:8786")


def _answer(arguments: Namespace, sources: list[Source]) -> str:
    if arguments.statistic == "roc_curve":
        report = curve_report(curve(arguments, sources[0]), sources)
    elif arguments.statistic == "independence_test":
        report = test_report(independence(arguments, sources), sources)
    elif arguments.statistic == "two_sample_test":
        report = test_report(two_samples(arguments, sources), sources)
    elif arguments.plan:
        return _plan_text(arguments, sources)
    else:
        result = _plan(arguments, sources).run()
        report = result_report(result, sources, arguments)
    output.write(report, arguments)
    return report.as_json() if arguments.json else report.text


def _plan_text(arguments: Namespace, sources: list[Source]) -> str:
    plan = _plan(arguments, sources)
    return json.dumps(plan.to_dict(), allow_nan=False) if arguments.json else repr(plan)


def _plan(arguments: Namespace, sources: list[Source]) -> Plan:
    if arguments.statistic in OF_EMBEDDINGS:
        return plan_of_embeddings(arguments, sources)
    if arguments.statistic == "trend":
        options = options_of(Namespace(**vars(arguments) | {"within": []}), sources)
        y, x = sources[0].values
        return plan_by_flags(
            trend, options, y, x, arguments.per, within=sources[0].named("within") or None
        )
    if arguments.statistic in OF_PAIRS:
        return plan_of_pairs(arguments, sources[0])
    if arguments.statistic in OF_CLASSES and arguments.by and not sampling_flags(arguments):
        try:
            return plan_of_classes(arguments, sources[0])
        except PastLimit:  # a kernel can draw tuples from more rows than can be sorted
            if sorting_flags(arguments) or arguments.statistic in SWEPT:
                raise
    return kernel_plan(arguments, sources)

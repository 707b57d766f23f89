"""`ustat warm`: compile the loops of the usual calls, here or on every worker of a cluster."""

import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import dask.array as da
import numpy as np

from .._utils.jit import compiling_after
from .._utils.messages import counted
from ..engine import schedulers
from ..engine.workers import check_cluster
from ..statistics.average_precision import average_precision
from ..statistics.curves import roc_curve
from ..statistics.general import ustat
from ..statistics.ranks import auc, kendall_tau
from ..statistics.survival import concordance
from ..statistics.trends.function import trend
from .scheduler import connected

_ROWS = 2**17
"""The fewest that are sorted in several key ranges, as larger input is."""


def warm(arguments: Namespace) -> str:
    started = time.perf_counter()
    with connected(arguments.scheduler):
        if (client := schedulers.active_client()) is None:
            compile_loops()
            place = "this machine"
        else:
            check_cluster(client)
            workers = list(client.nthreads())
            client.gather([client.submit(compile_loops, workers=[w], pure=False) for w in workers])
            place = counted(len(workers), "worker")
    return f"The loops are ready on {place}, after {time.perf_counter() - started:.0f} s."


def compile_loops() -> None:
    with compiling_after(0), schedulers.inline(), warnings.catch_warnings(action="ignore"):
        for call in _usual_calls():
            call()


def _usual_calls() -> Iterator[Callable[[], object]]:
    rng = np.random.default_rng(0)
    y, user, weight = rng.random(_ROWS) < 0.5, rng.integers(999, size=_ROWS), rng.random(_ROWS)
    x, score = rng.normal(size=(2, _ROWS))
    lazy = partial(da.from_array, chunks=_ROWS // 4)
    for dtype in "f4", "f8":
        yield partial(auc, lazy(y), lazy(score.astype(dtype)))
        rows = rng.normal(size=(2000, 16)).astype(dtype)
        for design in "complete", "balanced":
            yield partial(ustat, "distance", rows, design=design, rng=0)
    yield partial(auc, lazy(y), lazy(score), design="binned", rng=0)
    yield partial(auc, y, score.round(2))
    yield partial(auc, y, score, cluster=user.astype(str))
    yield partial(auc, y, score, within=np.arange(_ROWS) // 30, average="rows")
    many = partial(np.tile, reps=16)  # so that groups are shared among tasks
    yield partial(auc, many(y), many(score), groupby=many(user))
    for options in {}, {"sample_weight": weight}, {"cluster": user}, {"groupby": user}:
        yield partial(auc, y, score, **options)  # type: ignore[arg-type]
        yield partial(auc, y, {"a": score, "b": x}, **options)  # type: ignore[arg-type]
        yield partial(average_precision, y, score, **options)  # type: ignore[arg-type]
        yield partial(roc_curve, y, score.round(2), [0.1], **options)  # type: ignore[arg-type]
        yield partial(kendall_tau, x, score, **options)  # type: ignore[arg-type]
        yield partial(concordance, x, risk=score, event=y, **options)  # type: ignore[arg-type]
    for points in 100, 3000:
        yield partial(trend, score[:points], np.arange(points))

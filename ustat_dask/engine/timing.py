"""How long a round will take, from a pilot on one block of each sample."""

import time
from collections.abc import Callable
from typing import NamedTuple

import dask
import numpy as np
from dask.system import CPU_COUNT
from dask.task_spec import Task

from ..designs.balanced_pairs import BalancedPairs
from ..designs.exact.base import exact_of
from ..designs.pair_sums import row_sums
from ..designs.scheme import Problem
from ..designs.tiles import AllTiles
from ..inference.statistic import BoundStatistic
from ..samples.rows import Picked, Rows, take
from .blas import one_blas_thread
from .job import Built, Job

_ROWS, _TUPLES = 1024, 4096
_SECONDS_A_BYTE_MOVED = 1e-8


class Timed(NamedTuple):
    read: float
    """The seconds of a row."""
    slowness: float
    """The kernel's time, over what its rough cost says."""


def estimated_seconds(job: Job, built: Built) -> float:
    scheme, graph, problem = built.scheme, job.graph(), built.scheme.problem
    first = [
        graph.add(
            "pilot", _first_rows, Task(None, time.perf_counter), reader.block(reader.filled[0])
        )
        for reader in job.tagged(None).readers(graph, job.problem(thorough=False))
    ]
    by_formula = exact_of(problem.statistic) is not None and scheme.name in ("complete", "binned")
    on_tiles = (
        isinstance(scheme, AllTiles | BalancedPairs) and problem.statistic.on_tiles is not None
    )
    given = graph.constant("design", problem), by_formula, on_tiles
    timed = graph.run(graph.add("pilot", _timed, *given, *first), "time a pilot", False)
    rows_read = max(built.graph.reads.values()) * sum(job.table_lengths)
    work = rows_read * timed.read + scheme.nanoseconds * 1e-9 * timed.slowness
    work += built.bytes_moved * _SECONDS_A_BYTE_MOVED
    threads = dask.config.get("num_workers", None) or CPU_COUNT
    if graph.client is not None:
        threads = max(sum(graph.client.nthreads().values()), 1)
    return float(work / min(threads, len(built.graph.tasks)))


def _first_rows(started: float, rows: Rows) -> tuple[float, Rows]:
    """Dask evaluates a task's arguments in order, so the clock was read before the block."""
    seconds = (time.perf_counter() - started) / max(len(rows[0]), 1)
    return seconds, rows.mapped(lambda own: own[:_ROWS].copy())


@one_blas_thread()
def _timed(
    problem: Problem, by_formula: bool, on_tiles: bool, *samples: tuple[float, Rows]
) -> Timed:
    seconds, rows = zip(*samples)
    statistic, read = problem.statistic, float(np.mean(seconds))
    counts = [len(own[0]) for own in rows]
    if by_formula or type(statistic).columns is BoundStatistic.columns or min(counts) < 16:
        return Timed(read, 1.0)
    if (numbers := statistic.pilot(counts)) is not None:
        statistic = statistic.calibrate(
            [take(*own) if len(own[1]) else Rows() for own in zip(rows, numbers)]
        )
    if on_tiles:
        cost = problem.statistic.tile_nanoseconds * counts[0] ** 2 / 2
        return Timed(read, _best(lambda: row_sums(statistic, rows[0], None)) / cost)
    tuples = np.arange(min(_TUPLES, 4 * statistic.batch))
    slots = [Picked(rows[k], (tuples + s) % counts[k]) for s, k in enumerate(statistic.slots)]
    return Timed(
        read,
        _best(lambda: statistic.in_batches(slots)) / len(tuples) / problem.statistic.nanoseconds,
    )


def _best(work: Callable[[], object]) -> float:
    """The best time of two tries, in nanoseconds. The first may compile."""
    times = []
    for _ in range(2):
        started = time.perf_counter_ns()
        work()
        times.append(time.perf_counter_ns() - started)
    return min(times)


def duration(seconds: float) -> str:
    for unit, length in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"

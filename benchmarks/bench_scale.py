"""Graph size, build time and the scheduler's load, at 10^3, 10^4 and 10^5 chunks."""

import logging
import re
import time
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cloudpickle
import numpy as np
import zarr
from distributed import Client, SubprocessCluster
from harness import main, report, scratch, timed

import ustat_dask as ud
from ustat_dask._utils import memory
from ustat_dask.cli.warm import compile_loops

CHUNK_BYTES = 10**8


def _counts(scale):
    return [max(int(10**power * scale), 4) for power in (3, 4, 5)]


def _unwritten(path, chunks, *row):
    """A plan reads no values, so metadata will do."""
    rows = CHUNK_BYTES // (4 * int(np.prod(row)))
    zarr.create_array(path, shape=(chunks * rows, *row), chunks=(rows, *row), dtype="f4")
    with warnings.catch_warnings(action="ignore"):
        return ud.open(path)


def graphs(scale):
    """Chunks of 100 MB, so the largest store has 10 TB. Shuffles are planned for a cluster."""
    with scratch() as folder, _client():
        for chunks in _counts(scale):
            rows = _unwritten(folder / f"rows{chunks}", chunks, 64)
            values = _unwritten(folder / f"values{chunks}", chunks)
            plans = {
                "variance": ("variance", values, {}),
                "distance, auto": ("distance", rows, {}),
                "distance, replacement, a tuple per 100 rows": (
                    "distance",
                    rows,
                    {"design": "replacement", "n_tuples": len(rows) // 100},
                ),
            }
            for name, (kernel, sample, options) in plans.items():
                report(f"{name}, {chunks:,} chunks", **_planned(kernel, sample, options))


def _planned(kernel, sample, options):
    started = time.perf_counter()
    plan = ud.plan(kernel, sample, **options)
    return {
        "tasks": plan.n_tasks,
        "build_seconds": time.perf_counter() - started,
        "graph_MB": len(
            cloudpickle.dumps(plan._run.built.graph.delayed(plan._run.built.output).dask)
        )
        / 1e6,
        "passes": plan.passes,
        "moved_GB": plan.bytes_moved / 1e9,
        "task_MB": round(plan.peak_memory / 1e6),
    }


@contextmanager
def _client(workers=2):
    """The scheduler has a process of its own, so that its time and memory are its alone."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = SubprocessCluster(
        n_workers=workers, threads_per_worker=1, silence_logs=logging.ERROR, **local
    )
    with cluster, Client(cluster) as client:
        client.wait_for_workers(workers)
        yield client


def _peak_megabytes():
    """Not by getrusage, which counts the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1000


def scheduler(scale):
    """Real runs, with tiny chunks that are kept from being merged."""
    rows = 16
    small = patch.multiple(memory, BLOCK_BYTES=rows * 16, GATHER_BYTES=rows * 16)
    with scratch() as folder, small, warnings.catch_warnings(action="ignore"):
        for chunks in _counts(scale):
            X = np.random.default_rng(0).standard_normal((chunks * rows, 4), np.float32)
            zarr.create_array(path := folder / str(chunks), data=X, chunks=(rows, 4))
            options = {"design": "balanced", "n_tuples": 32 * len(X), "rng": 0}
            with _client() as client:
                ud.ustat("distance", X[: 4 * rows], design="balanced", n_tuples=5000)
                before = client.run_on_scheduler(time.process_time)
                seconds, _ = timed(ud.plan("distance", path, **options).run)
                load = client.run_on_scheduler(time.process_time) - before
                report(
                    f"distance, balanced, {chunks:,} chunks",
                    seconds=seconds,
                    scheduler_CPU_seconds=load,
                    ms_a_chunk=1000 * load / chunks,
                    scheduler_peak_MB=client.run_on_scheduler(_peak_megabytes),
                )


def shuffles(scale):
    """Real runs on eight worker processes. Blocks are small, so that a machine can hold 2,000."""
    rows = 10_000
    sizes = {"BLOCK_BYTES": rows * 16, "GATHER_BYTES": 0, "RANGE_BYTES": rows * 160}
    sizes |= dict.fromkeys(["TUPLE_BLOCK_BYTES", "WAVE_BYTES"], rows * 64)
    with scratch() as folder, patch.multiple(memory, **sizes), _client(8) as client:
        client.run(compile_loops)
        for blocks in (max(int(count * scale), 4) for count in (250, 2000)):
            x = np.random.default_rng(0).normal(size=(3, blocks * rows))
            columns = x[0], x[0] + x[1], x[0] + x[2] > 0, (x[2] * blocks * 100).astype("i4")
            paths = [folder / f"{blocks}-{c}" for c in range(len(columns))]
            for path, values in zip(paths, columns):
                zarr.create_array(path, data=values, chunks=(rows,))
            a, b, y, user = map(ud.open, paths)
            calls = {
                "auc": partial(ud.auc, y, a),
                "kendall_tau": partial(ud.kendall_tau, a, b),
                "GAUC": partial(ud.auc, y, a, within=user, average="rows"),
                "independent tuples": partial(
                    ud.ustat, "kendall", (a, b), design="replacement", n_tuples=len(a), rng=0
                ),
            }
            for name, call in calls.items():
                before = client.run_on_scheduler(time.process_time)
                seconds, _ = timed(call)
                load = client.run_on_scheduler(time.process_time) - before
                report(
                    f"{name}, {blocks:,} blocks",
                    seconds=seconds,
                    ms_a_block=1000 * seconds / blocks,
                    scheduler_CPU_seconds=load,
                    worker_peak_MB=max(client.run(_peak_megabytes).values()),
                )


if __name__ == "__main__":
    main(__doc__, graphs, scheduler, shuffles)

"""What the benchmarks share: timing, a small cluster, stores, and a table of figures."""

import argparse
import contextlib
import logging
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="shrink the work, for a smoke test"
    )
    parser.add_argument("only", nargs="*", help="the parts to run; default: all")
    return parser.parse_args()


def main(description, *parts):
    chosen = options(description)
    for part in parts:
        if not chosen.only or part.__name__ in chosen.only:
            part(chosen.scale)


def report(work, **figures):
    print(
        f"{work}: " + ", ".join(f"{k.replace('_', ' ')} {_text(v)}" for k, v in figures.items()),
        flush=True,
    )


def _text(value):
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def timed(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def race(*functions, repeats=3):
    """Each function's best time and last result. They take turns, to share the machine's moods."""
    rounds = [[timed(function) for function in functions] for _ in range(repeats)]
    return [(min(seconds for seconds, _ in runs), runs[-1][1]) for runs in zip(*rounds)]


def peak_megabytes(function):
    """Of the arrays that it makes."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] // 10**6
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="ustat-bench-") as folder:
        yield Path(folder)


def write_store(path, shape, chunk_rows, dtype, make):
    """A Zarr array with the default codec, from `make(rng, start, rows)` per chunk."""
    store = zarr.create_array(
        path,
        shape=shape,
        chunks=(chunk_rows, *shape[1:]),
        dtype=dtype,
        config={"write_empty_chunks": True},
    )
    for start in range(0, shape[0], chunk_rows):
        rows = min(chunk_rows, shape[0] - start)
        store[start : start + rows] = make(np.random.default_rng(start), start, rows)
    return str(path)


def normal_store(path, rows, features=64, chunk_rows=100_000):
    def make(rng, start, count):
        return rng.standard_normal((count, features), np.float32)

    return write_store(path, (rows, features), chunk_rows, "f4", make)


def dask_sum(*paths):
    return lambda: sum(da.from_zarr(path).sum() for path in paths).compute()


def _cluster(workers, memory_limit):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )


@contextlib.contextmanager
def processes(workers):
    """A client of so many worker processes of one thread."""
    # By default, a cluster gives up on a worker that dies twice within 15 seconds.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, _cluster(workers, "2GB") as cluster, Client(cluster) as client:
        yield client


class Workers:
    """Two worker processes of one thread each, whose restarts and peak memory are watched."""

    def __init__(self, memory_limit):
        self.cluster = _cluster(2, memory_limit)
        self.client = Client(self.cluster)
        self.pids = self._pids()
        self.peak = 0
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()

    def _pids(self):
        return {nanny.pid for nanny in self.cluster.workers.values()}

    def _watch(self):
        processes = [psutil.Process(pid) for pid in self.pids]
        while not self._stop.wait(0.02):
            with contextlib.suppress(psutil.NoSuchProcess):
                self.peak = max(self.peak, *(process.memory_info().rss for process in processes))

    @property
    def restarts(self):
        return len(self.pids - self._pids())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._stop.set()
        self._watcher.join()
        self.client.close()
        self.cluster.close()

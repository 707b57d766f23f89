"""Killed workers, damaged stores and Ctrl-C. A full disk takes a mount: see deploy/tests."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import dask
import numpy as np
import pytest
import zarr
from distributed.diagnostics.plugin import SchedulerPlugin
from helpers import ROOT, chunked, key_ranges_of, long_except, small_memory

import ustat_dask as ud
from ustat_dask.learn import minimize, risks

X = np.sort(np.random.default_rng(0).normal(size=(3000, 10)), axis=0)


@pytest.fixture
def store(tmp_path):
    zarr.create_array(tmp_path / "rows.zarr", data=X, chunks=(500, 10))
    return tmp_path / "rows.zarr"


@contextmanager
def once_after(cluster, task, action):
    """Call `action` with the first worker that finishes a task of this name."""
    done = []

    class Trigger(SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "memory" and dask.utils.key_split(key) == task and not done:
                done.append(action(kwargs["worker"]))

    cluster.scheduler.add_plugin(Trigger(), name="trigger")
    try:
        yield
    finally:
        cluster.scheduler.remove_plugin("trigger")
    assert done


def distance(rows, design):
    n_tuples = None if design == "complete" else 20_000
    with small_memory(20_000):
        return ud.ustat("distance", rows, design=design, n_tuples=n_tuples, rng=7)


def variance(store):
    with small_memory(2000):
        return ud.ustat("variance", ud.open(store)[:, 0], rng=0)


def ranks(which):
    rng = np.random.default_rng(0)
    time, risk, other = (chunked(np.round(rng.normal(size=3000), 1), 700) for _ in range(3))
    with key_ranges_of(4):
        if which == "auc":
            with mock.patch("ustat_dask._utils.memory.RANGE_BYTES", 8000):  # too little for a class
                return ud.auc(time > 0, risk)
        if which == "broadcast":
            return ud.auc(time > 1, risk)
        if which == "paired auc":
            return ud.auc(time > 0, risk, baseline=other)
        return ud.concordance(time, risk=risk, event=other > -1, baseline=other)


def fitted(store, method):
    options = {"n_tuples": 2000, "tolerance": 0.01}
    if method == "sgd":
        options = {"steps": 100, "batch_size": 20}
    classes = ud.split(ud.open(store), np.arange(3000) % 1000 > 300)
    with small_memory(50_000):
        fit = minimize(risks.Ranking(), *classes, x0=np.zeros(10), method=method, rng=0, **options)
    return fit.x.tolist(), fit.risk


WORK = {
    "a scan": (variance, "ustat-scan"),
    "tiles": (lambda store: distance(store, "complete"), "ustat-tile"),
    "a broadcast": (lambda store: distance(store, "balanced"), "ustat-make-pool"),
    "a scan with a pool": (lambda store: distance(store, "balanced"), "ustat-meet-pool"),
    "a shuffle": (lambda store: distance(store, "replacement"), "ustat-send-rows"),
    "its end": (lambda store: distance(store, "replacement"), "ustat-sum-kernel"),
    "auc": (lambda _: ranks("auc"), "ustat-solve"),
    "auc with a small class": (lambda _: ranks("broadcast"), "ustat-make-line"),
    "paired auc": (lambda _: ranks("paired auc"), "ustat-solve"),
    "paired concordance": (lambda _: ranks("paired concordance"), "ustat-solve"),
    "ERM": (lambda store: fitted(store, "erm"), "ustat-visit"),
    "SGD": (lambda store: fitted(store, "sgd"), "ustat-take-steps"),
}


@pytest.mark.parametrize("during", long_except(WORK, "tiles", "a shuffle"))
def test_a_killed_worker_changes_nothing(client, cluster, store, during):
    (work, task), pids = WORK[during], client.run(os.getpid)
    with dask.config.set(scheduler="sync"):
        expected = work(store)
    with once_after(cluster, task, lambda worker: os.kill(pids[worker], signal.SIGKILL)):
        assert work(store) == expected
    client.wait_for_workers(2, timeout=60)


@pytest.mark.parametrize("design", ["balanced", "replacement"])
@pytest.mark.parametrize("damage", [lambda chunk: chunk.write_bytes(b"junk"), os.remove])
def test_a_damaged_chunk_is_an_error(client, store, design, damage):
    rows = ud.open(store)
    damage(store / "c/4/0")
    with pytest.raises(ValueError, match="a chunk of .*rows.zarr.* cannot be read"):
        distance(rows, design)


def test_a_store_resized_between_two_passes(client, cluster, store):
    expected, array = distance(store, "balanced"), zarr.open_array(store)
    grown = pytest.warns(UserWarning, match="now has .3100, 10.*of the old part")
    with grown, once_after(cluster, "ustat-make-pool", lambda _: array.append(X[:100])):
        assert distance(store, "balanced") == expected
    # Within its last chunk, so that no file goes.
    shrunk = pytest.raises(ValueError, match="now has .3050, 10.*open it again")
    with shrunk, once_after(cluster, "ustat-make-pool", lambda _: array.resize((3050, 10))):
        distance(store, "balanced")


def test_too_many_chunks_are_refused(tmp_path):
    zarr.create_array(tmp_path / "crumbs.zarr", shape=(10**9,), chunks=(10,), dtype="f4")
    with pytest.raises(ValueError, match="100,000,000 chunks, past the limit"):
        ud.open(tmp_path / "crumbs.zarr")


INTERRUPTED = """
import contextlib, os, signal, sys, time
import dask, dask.array as da, distributed, numpy as np, ustat_dask as ud
from helpers import small_memory

# A suite that a script starts in the background inherits SIGINT as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
scratch, progress, *address = sys.argv[1:]
dask.config.set(temporary_directory=scratch)
client, me, once = address and distributed.Client(*address), os.getpid(), scratch + ".once"

def slow(rows, block_id):
    if block_id[0] > 2:
        with contextlib.suppress(FileExistsError):  # two tasks may get here together
            os.mkdir(once)
            os.kill(me, signal.SIGINT)
    time.sleep(0.3)
    return rows

rows = da.ones((20_000, 10), chunks=(500, 10)).map_blocks(slow, meta=np.empty((0, 0)))
try:
    with small_memory(40_000):
        ud.ustat("distance", rows, design="replacement", n_tuples=9000, progress=bool(progress))
except KeyboardInterrupt:
    time.sleep(0.6)
    print("interrupted", flush=True)
    input()  # as in a notebook, the process and its traceback live on
"""


@pytest.mark.parametrize(
    ("remote", "progress"),
    long_except([(False, ""), (True, ""), (True, "bar")], (False, ""), (True, "bar")),
)
def test_ctrl_c_leaves_nothing(client, cluster, tmp_path, remote, progress):
    (scratch := tmp_path / "scratch").mkdir()
    line = [sys.executable, "-c", INTERRUPTED, scratch, progress]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def left():
        spilled = client.run(
            lambda dask_worker: [n for n in os.listdir(dask_worker.local_directory) if "shuf" in n]
        )
        return [*cluster.scheduler.tasks, *scratch.iterdir(), *filter(None, spilled.values())]

    line += [cluster.scheduler_address] * remote
    with subprocess.Popen(line, cwd=ROOT / "tests", **pipes) as user:
        try:
            assert user.stdout.readline() == "interrupted\n"
            deadline = time.monotonic() + 20
            while left() and time.monotonic() < deadline:
                time.sleep(0.1)
            assert not left()
        finally:
            user.kill()

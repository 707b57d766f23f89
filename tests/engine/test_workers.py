"""A cluster that cannot run our tasks says so before the work starts."""

import json
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster

import ustat_dask as ud
from ustat_dask.cli import main
from ustat_dask.engine import workers


def pretend(version):
    """Give this process another version of the package, or with None, none at all."""

    def change():
        package = sys.modules.get("ustat_dask") or sys.modules.get("hidden")
        sys.modules["hidden"] = package = package or __import__("ustat_dask")
        package.__version__ = version
        sys.modules["ustat_dask"] = version and package

    return change


@pytest.mark.parametrize(("version", "state"), [("0.0.1", "at version 0.0.1"), (None, "not inst")])
def test_a_worker_without_our_version(client, version, state):
    odd = min(client.nthreads())
    client.run(pretend(version), workers=[odd])
    try:
        with pytest.raises(ImportError, match=f"{state}.* on the workers '{odd}'; install"):
            ud.ustat("variance", [1.0, 2.0, 4.0])
    finally:
        client.run(pretend(ud.__version__), workers=[odd])
    workers.check_cluster(client)


def test_a_scheduler_at_another_version(client, monkeypatch):
    monkeypatch.setattr(workers, "__version__", "9")
    with pytest.raises(ImportError, match="on the scheduler; install version 9"):
        workers.check_cluster(client)


def test_a_frozen_worker_is_waited_for_once(client, monkeypatch):
    monkeypatch.setattr(workers, "_ANSWER_SECONDS", 0.5)
    frozen = min(client.run(os.getpid).values())
    os.kill(frozen, signal.SIGSTOP)
    try:
        started = time.monotonic()
        workers.check_cluster(client)
        assert time.monotonic() - started < 4
        monkeypatch.setattr(workers, "_versions", None)
        workers.check_cluster(client)
    finally:
        os.kill(frozen, signal.SIGCONT)


def test_workers_that_come_later():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=0, **options) as empty, Client(empty) as client:
        threading.Timer(0.2, empty.scale, [1]).start()
        workers.check_cluster(client)
        assert set(client.nthreads()) < workers._asked[client] and client.nthreads()


def test_a_table_on_a_cluster(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ustat_dask.io.files._IN_MEMORY_BYTES", 0)
    x = np.random.default_rng(0).normal(size=50)
    np.savetxt("t.csv", x, header="x", comments="")
    line = ["run", "variance", "t.csv", "--json", "--scheduler", cluster.scheduler_address]
    assert main(line) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(x.var(ddof=1))

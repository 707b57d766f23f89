"""A cluster that cannot run our tasks says so before the work starts."""

import json
import os
import signal
import sys
import threading
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster

import ustat_dask as ud
from ustat_dask._utils.sources import DIGEST
from ustat_dask.cli import main
from ustat_dask.engine import progress, workers


def pretend(digest):
    """Give this process other code of the same version, or with None, no package at all."""

    def change():
        package = sys.modules.get("ustat_dask") or sys.modules.get("hidden")
        sys.modules["hidden"] = package = package or __import__("ustat_dask")
        sys.modules["ustat_dask._utils.sources"].DIGEST = digest
        sys.modules["ustat_dask"] = digest and package

    return change


@pytest.fixture
def odd(client):
    """The address of a worker that gets its own code back afterwards."""
    address = min(client.nthreads())
    yield address
    client.run(pretend(DIGEST), workers=[address])
    workers.check_cluster(client)


@pytest.mark.parametrize(("digest", "state"), [("0ld", r"\(code 0ld\)"), (None, "not installed")])
def test_a_worker_without_our_code(client, odd, digest, state):
    client.run(pretend(digest), workers=[odd])
    with pytest.raises(ImportError, match=f"{state} on the workers '{odd}', .*code {DIGEST}"):
        ud.ustat("variance", [1.0, 2.0, 4.0])


def test_a_scheduler_with_other_code(client, monkeypatch):
    monkeypatch.setattr(workers, "_OURS", "9")
    with pytest.raises(ImportError, match="on the scheduler, but this process runs 9"):
        workers.check_cluster(client)


@pytest.mark.parametrize("show", [False, True])
def test_a_frozen_worker_is_waited_for_once_and_judged_when_it_answers(
    client, odd, monkeypatch, show
):
    monkeypatch.setattr(workers, "_ANSWER_SECONDS", 0.2)
    client.run(pretend("0ld"), workers=[odd])
    frozen = client.run(os.getpid)[odd]
    never = client.submit(abs, 1, resources={"absent": 1}, pure=False)
    os.kill(frozen, signal.SIGSTOP)
    try:
        workers.check_cluster(client)
        with mock.patch.object(workers, "_ask", None):
            workers.check_cluster(client)
    finally:
        os.kill(frozen, signal.SIGCONT)
    with pytest.raises(ImportError, match="code 0ld"):
        progress.wait([never], "a run", show, lambda: workers.check_answers(client))


def test_a_worker_that_joins_during_a_run_is_checked_before_the_result(client, odd, monkeypatch):
    client.run(pretend("0ld"), workers=[odd])
    everyone = client.nthreads()
    lists = [everyone, {at: n for at, n in everyone.items() if at != odd}]
    with monkeypatch.context() as patch, pytest.raises(ImportError, match="code 0ld"):
        patch.setattr(client, "nthreads", lists.pop)
        ud.ustat("variance", [1.0, 2.0, 4.0])
    assert not lists


def test_workers_that_come_later():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard": False}
    with LocalCluster(n_workers=0, **options) as empty, Client(empty) as client:
        threading.Timer(0.2, empty.scale, [1]).start()
        workers.check_cluster(client)
        assert set(client.nthreads()) < workers._answers[client].keys() and client.nthreads()


@pytest.mark.parametrize("by_file", [False, True])
def test_a_table_on_a_cluster(cluster, tmp_path, monkeypatch, capsys, by_file):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ustat_dask.io.files._IN_MEMORY_BYTES", 0)
    x = np.random.default_rng(0).normal(size=50)
    np.savetxt("t.csv", x, header="x", comments="")
    identity = cluster.scheduler.identity(n_workers=0)  # what `dask scheduler` writes at its start
    (tmp_path / "scheduler").write_text(json.dumps(identity))
    place = "scheduler" if by_file else cluster.scheduler_address
    assert main(["run", "variance", "t.csv", "--json", "--scheduler", place]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(x.var(ddof=1))


@pytest.mark.parametrize("text", [None, "", "[]", '{"id": 1}', '{"address": 1}'])
def test_a_scheduler_file_without_an_address(tmp_path, monkeypatch, capsys, text):
    monkeypatch.setattr("ustat_dask.cli.scheduler._CONNECT_SECONDS", 0.1)
    path = tmp_path / "scheduler.json"
    if text is not None:
        path.write_text(text)
    assert main(["run", "variance", "t.csv", "--scheduler", str(path)]) == 1
    expected = "there is no scheduler file" if text is None else "holds no scheduler's address"
    assert expected in capsys.readouterr().err

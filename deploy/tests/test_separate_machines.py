"""Workers that share nothing but the store: no loopback, shared memory or scratch disk."""

import subprocess

import dask
import networkx as nx
import numpy as np
import pytest
import zarr
from distributed import Client

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask._utils import memory
from ustat_dask.learn import KPartiteRanker

HUB = "10.77.0.1"
X = np.random.default_rng(0).normal(size=(40_000, 16))


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


@pytest.fixture(scope="module")
def machines():
    """Two network namespaces on a bridge, inside the one that these tests run in."""
    sh(f"ip link add hub type bridge; ip address add {HUB}/24 dev hub; ip link set hub up")
    for k in 2, 3:
        sh(f"""ip netns add m{k}
            ip link add v{k} type veth peer name eth0 netns m{k}
            ip link set v{k} master hub up
            ip -n m{k} address add 10.77.0.{k}/24 dev eth0
            ip -n m{k} link set eth0 up
            ip -n m{k} link set lo up""")
    yield {f"m{k}": f"10.77.0.{k}" for k in (2, 3)}
    sh("ip netns delete m2; ip netns delete m3; ip link delete hub")


@pytest.fixture
def apart(machines, serve, tmp_path):
    """Start workers with scratch disks of a given size, and return their client."""

    def start(disk):
        serve(
            "dask", "scheduler", "--host", HUB, "--no-dashboard", "--dashboard-address", f"{HUB}:0"
        )
        (scratch := tmp_path / "scratch").mkdir()
        for name, host in machines.items():
            script = f"""mount -t tmpfs tmpfs /dev/shm
                mount -t tmpfs -o size={disk} tmpfs {scratch}
                exec dask worker {HUB}:8786 --host {host} --nthreads 1 --no-nanny \
                    --dashboard-address {host}:0 --local-directory {scratch}"""
            serve("ip", "netns", "exec", name, "unshare", "--ipc", "--mount", "sh", "-ec", script)
        client = Client(f"{HUB}:8786", timeout=60)
        client.wait_for_workers(2, timeout=60)
        return client

    return start


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """A store that is too large for one task."""
    for name in "BLOCK", "GATHER", "KEY_RANGE":
        monkeypatch.setattr(memory, f"{name}_BYTES", 200_000)
    monkeypatch.setattr(memory, "TUPLE_BLOCK_BYTES", 4_000_000)
    zarr.create_array(tmp_path / "rows.zarr", data=X, chunks=(5000, 16))
    return ud.open(tmp_path / "rows.zarr")


def exchanged(rows):
    return ud.ustat("distance", rows, design="replacement", n_tuples=100_000, rng=0)


def test_every_movement_crosses_the_network(apart, machines, rows):
    def work(run):
        y, graph = rows[:, 0] + rows[:, 1] > 0, nx.cycle_graph(6)
        options = {"graph": graph, "steps": 200, "algorithm": "gosta-sync", "rng": 0}
        return (
            exchanged(rows),
            ud.ustat("distance", rows, design="balanced", rng=0),
            ud.auc(y, rows[:, 0]),
            KPartiteRanker(tol=0.01, random_state=0).fit(rows, y).coef_.tolist(),
            run("gini", X[:600, 0], **options).estimates.values,
        )

    with dask.config.set(scheduler="sync"):
        *expected, gossiped = work(gossip.simulate)
    with apart("200m") as client:
        workers = client.scheduler_info()["workers"].values()
        assert {worker["host"] for worker in workers} == set(machines.values())
        *found, estimates = work(gossip.run)
    assert found == expected
    assert estimates == pytest.approx(gossiped)


def test_a_full_disk_on_the_workers(apart, rows):
    with apart("1m") as client:
        with pytest.raises(OSError, match="local_directory is full"):
            exchanged(rows)
        assert ud.ustat("variance", rows[:, 0]).estimate == pytest.approx(X[:, 0].var(ddof=1))
        assert len(client.nthreads()) == 2


def test_a_full_disk_on_a_laptop(rows, tmp_path):
    (scratch := tmp_path / "small").mkdir()
    sh(f"mount -t tmpfs -o size=1m tmpfs {scratch}")
    try:
        full = pytest.raises(OSError, match="temporary_directory is full")
        with dask.config.set(temporary_directory=str(scratch)), full:
            exchanged(rows)
        assert not list(scratch.iterdir())
    finally:
        sh(f"umount {scratch}")

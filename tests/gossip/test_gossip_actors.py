"""Gossip on worker processes, with faults."""

import asyncio
import os
import signal
import time
from contextlib import contextmanager
from functools import partial

import cloudpickle
import dask.array as da
import networkx as nx
import numpy as np
import pytest
import zarr
from distributed import get_task_stream

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.gossip import actors, estimation
from ustat_dask.gossip.programs import KernelAveraging, State
from ustat_dask.gossip.rules import Rule

x = np.sort(np.random.default_rng(0).lognormal(size=240))
GOSTA = "gosta-async"
GRAPH = nx.circulant_graph(8, [1, 2])
NODES = {k: x[k * 30 : k * 30 + 4 + 3 * k] for k in GRAPH}


def gini(nodes):
    return ud.ustat("gini", np.concatenate([NODES[k] for k in nodes])).estimate


def alternating(client):
    addresses = sorted(client.scheduler_info()["workers"])
    return {k: addresses[k % 2] for k in GRAPH}


def held(client):
    """The actors on the workers, the coroutines that they run, and the scheduler's tasks."""

    async def count(dask_worker):
        ours = [t for t in asyncio.all_tasks() if "gossip" in t.get_coro().cr_code.co_filename]
        return len(dask_worker.state.actors) + len(
            [t for t in ours if t is not asyncio.current_task()]
        )

    tasks = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
    return tasks + sum(client.run(count).values())


def assert_released(client):
    deadline = time.monotonic() + 20
    while held(client) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not held(client)


@contextmanager
def once_under_way(monkeypatch, action):
    """Act in the client when every node has made some exchanges."""
    acted = []

    def draw(fraction):
        if fraction > 0.02 and not acted:
            acted.append(action())

    @contextmanager
    def bar(title, show):
        yield draw

    monkeypatch.setattr(estimation, "bar", bar)
    yield
    assert acted


@pytest.mark.parametrize("algorithm", ["gosta-sync", "u2", "master"])
def test_a_global_clock_gives_what_the_simulator_gives(client, algorithm):
    samples = da.from_array(x, chunks=70), x[::3] + 1
    options = {"graph": GRAPH, "steps": 150, "algorithm": algorithm, "rng": 1, "visitor_rows": 16}
    found = gossip.run("energy", *samples, **options)
    expected = gossip.simulate("energy", *samples, **options)
    np.testing.assert_allclose(found.trace, expected.trace, rtol=1e-9)
    assert (found.messages, found.bytes_sent) == (expected.messages, expected.bytes_sent)
    assert_released(client)


@pytest.mark.long
def test_nodes_read_their_own_stores_and_the_scheduler_stays_out(client, tmp_path):
    paths = {k: str(tmp_path / f"{k}.zarr") for k in GRAPH}
    for k, path in paths.items():
        zarr.create_array(path, data=NODES[k], chunks=(5,))

    def spy(dask_scheduler):
        proxy, dask_scheduler.relayed = dask_scheduler.handlers["proxy"], set()

        async def watched(msg, **options):
            dask_scheduler.relayed.add(msg["function"])
            return await proxy(msg=msg, **options)

        dask_scheduler.handlers["proxy"] = watched

    client.run_on_scheduler(spy)
    with get_task_stream() as stream:
        found = gossip.run(
            "gini",
            nodes=paths,
            graph=GRAPH,
            algorithm=GOSTA,
            steps=4000,
            workers=alternating(client),
        )
    assert found.estimates.values == pytest.approx(gini(GRAPH), rel=0.1)
    assert found.messages >= 8000
    assert (
        len(stream.data) <= 8 + 2 + 2
    )  # nodes, worker actors, and the tasks that stay beside those
    relayed = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.relayed)
    assert relayed == {"adopt", "prepare", "start", "statuses", "traces", "stop"}


def ledger():
    class Ledger(KernelAveraging):
        """Node k starts with all of share k. Its estimate is its share, then its visitor."""

        def start(self):
            return State(np.eye(8)[self.node], self._first_visitors(), None)

        def settled(self, state, offer, slot):
            time.sleep(0.01 * (state.exchanges % 23 == 5))
            share = (state.share + offer.share) / 2
            return self._hosting(state, offer, slot)._replace(share=share)

        def estimate(self, state):
            return np.append(state.share, [state.visitors[0].origin, state.exchanges])

    return lambda rule, pairs, store, network: Ledger(Rule(False, True, 1), pairs, store)


def unreliable(dask_worker, on):
    """Make some calls late, and break the line of others after they were applied."""
    execute, calls = dask_worker.actor_execute, iter(range(10**9))

    async def handler(comm, actor, function, args=(), kwargs=None):
        number = next(calls) if function == "receive" else 1
        await asyncio.sleep(0.2 * (number % 97 == 0))
        reply = await execute(actor, function, args, kwargs)
        if number % 53 == 0:
            comm.abort()
        return reply

    dask_worker.handlers["actor_execute"] = handler if on else execute


def test_nothing_is_lost_or_doubled_by_late_or_broken_calls(client, monkeypatch):
    monkeypatch.setattr(estimation, "_program", ledger())
    monkeypatch.setattr(estimation.Call, "result", lambda call, outcome, pairs: outcome)
    client.run(unreliable, on=True)
    try:
        options = {"graph": nx.complete_graph(8), "steps": 800, "workers": alternating(client)}
        outcome = gossip.run("gini", nodes=NODES, algorithm=GOSTA, **options)
    finally:
        client.run(unreliable, on=False)
    last = outcome.trace[-1]
    assert not outcome.lost
    assert last[:, :8].sum(axis=0) == pytest.approx(np.ones(8), abs=1e-12)
    assert sorted(last[:, 8]) == list(range(8))
    assert last[:, 9].sum() == 2 * 800


def test_boyd_on_actors(client):
    found = gossip.run(ud.kernel(degrees=1)(np.log), x, graph=GRAPH, steps=400, algorithm="boyd")
    assert found.estimates.values == pytest.approx(np.log(x).mean(), abs=1e-6)


def test_a_failing_kernel_names_its_node(client):
    @ud.kernel(degrees=2)
    def picky(a, b):
        if (a > 100).any():
            raise ArithmeticError("too large")
        return a * b

    with pytest.raises(ArithmeticError, match="on node 7: too large"):
        gossip.run(picky, nodes=NODES | {7: [101.0]}, graph=GRAPH, algorithm=GOSTA, steps=10**6)
    with pytest.raises(ValueError, match="on node 3.*no Zarr array"):
        gossip.run("gini", nodes=NODES | {3: "absent.zarr"}, graph=GRAPH, algorithm=GOSTA, steps=10)
    with pytest.raises(ValueError, match="no worker 'elsewhere'"):
        gossip.run("gini", x, graph=GRAPH, steps=10, workers=["elsewhere"])
    assert_released(client)


def test_actors_need_a_client():
    with pytest.raises(ValueError, match="open a distributed.Client"):
        gossip.run("gini", x, graph=GRAPH, steps=10)


def test_an_interrupt_releases_the_actors(client, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), once_under_way(monkeypatch, interrupt):
        gossip.run("gini", x, graph=GRAPH, steps=10_000)
    assert_released(client)


def test_a_node_stuck_in_its_kernel_is_lost(client):
    @ud.kernel(degrees=2)
    def sticky(a, b):
        time.sleep(6 * ((a > 100).any() and (b < 100).any()))
        return np.abs(a - b)

    nodes, graph = {0: NODES[5], 1: NODES[6], 2: [101.0, 102.0]}, nx.complete_graph(3)
    with pytest.warns(UserWarning, match=r"lost 1 node \(2\)"):
        found = gossip.run(sticky, nodes=nodes, graph=graph, algorithm=GOSTA, steps=300, timeout=2)
    assert found.estimates.values[:2] == pytest.approx(gini([5, 6]), rel=0.05)


@pytest.mark.long
def test_after_a_freeze_each_part_estimates_its_own_rows(client, monkeypatch):
    (first, _), (second, pid) = sorted(client.run(os.getpid).items())
    options = {"graph": nx.path_graph(8), "steps": 3000, "algorithm": "gosta-sync", "timeout": 3}
    workers = {k: second if k in (3, 6) else first for k in range(8)}
    try:
        with (
            pytest.warns(UserWarning, match="fell into 3 parts"),
            once_under_way(monkeypatch, partial(os.kill, pid, signal.SIGSTOP)),
        ):
            found = gossip.run("gini", nodes=NODES, workers=workers, rng=0, **options)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert found.lost_nodes == (3, 6)
    for part in [0, 1, 2], [4, 5], [7]:
        assert found.estimates.values[part] == pytest.approx(gini(part), rel=0.07)
    assert_released(client)


def test_after_a_kill_the_survivors_estimate_their_rows(client, monkeypatch):
    workers = alternating(client)
    pid = client.run(os.getpid)[workers[1]]
    with (
        pytest.warns(UserWarning, match="rows of the survivors"),
        once_under_way(monkeypatch, partial(os.kill, pid, signal.SIGKILL)),
    ):
        found = gossip.run(
            "gini", nodes=NODES, graph=GRAPH, algorithm=GOSTA, steps=3000, workers=workers
        )
    assert found.lost_nodes == (1, 3, 5, 7)
    assert found.estimates[1::2].isnull().all()
    assert found.estimates.values[::2] == pytest.approx(gini([0, 2, 4, 6]), rel=0.08)
    assert "lost: 1, 3, 5, 7" in repr(found)
    client.wait_for_workers(2, timeout=60)  # the nanny could restart it during the run


@ud.kernel(degrees=(1, 1))
def gap(a, b):
    return b - a


@pytest.mark.parametrize("dtype", [float, np.int64])
def test_no_row_reaches_the_client(client, monkeypatch, dtype):
    """No node holds both samples, so trying the kernel takes rows from two workers."""
    values = (2**60 + x * 2**40).astype(dtype)
    own = values.reshape(8, 30)
    nodes = {k: (own[k], own[k][:0])[:: 1 if k % 2 else -1] for k in GRAPH}
    heard, ask = [], actors.Actors.ask

    def overheard(*arguments):
        heard.append(cloudpickle.dumps(answers := ask(*arguments)))
        return answers

    monkeypatch.setattr(actors.Actors, "ask", overheard)
    for kernel in gap, "energy":
        options = {
            "nodes": nodes,
            "graph": GRAPH,
            "steps": 100,
            "algorithm": "gosta-sync",
            "rng": 0,
        }
        found = gossip.run(kernel, workers=alternating(client), **options)
        np.testing.assert_allclose(found.trace, gossip.simulate(kernel, **options).trace, rtol=1e-9)
    secrets = [v.tobytes() for value in values for v in (value, value.astype(float))]
    assert heard and not [secret for secret in secrets if secret in b"".join(heard)]


@pytest.mark.long
def test_an_adaptive_cluster_retires_no_worker(client, monkeypatch):
    def idle():
        return client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.workers_to_close(target=0)
        )

    during = []
    with once_under_way(monkeypatch, lambda: during.append(idle())):
        gossip.run("gini", nodes=NODES, graph=GRAPH, algorithm=GOSTA, steps=2000)
    assert_released(client)
    assert during == [[]] and len(idle()) == 2

"""Gossip that ends, against `ustat` and against the statistic of the binned values."""

import os
import pickle
import signal
import time
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import quiet
from scipy import stats
from test_gossip import CASES, EDGES, RING, cut, x
from test_gossip_actors import GRAPH, NODES, alternating, assert_released, gini, once_under_way

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.gossip.actors import Actors
from ustat_dask.gossip.sums import Message

BINS = np.linspace(-4, 5, 257)
SITES = nx.cycle_graph(5)


def uneven(samples):
    return {k: tuple(cut(s, *ends) for s in samples) for k, ends in enumerate(pairwise(EDGES))}


def hospitals(rng, sizes=(40, 300, 1500, 5000, 20_000)):
    """The first has no case, and the others differ in their scores."""
    tables = {}
    for k, size in enumerate(sizes):
        ill = rng.random(size) < 0.05 * k
        tables[k] = pd.DataFrame(
            {"ill": ill, "score": rng.normal(ill + 0.2 * k), "age": ill + rng.normal(size=size)}
        )
    return tables


@pytest.mark.parametrize("case", CASES)
def test_once_equals_ustat_where_blocks_fit_a_message(case):
    kernel, samples = CASES[case]
    with quiet():
        expected = ud.ustat(kernel, *samples, design="complete")
        found = gossip.simulate(kernel, nodes=uneven(samples), graph=RING, algorithm="once", rng=0)
    assert found.converged and found.steps == found.trace.step[-1] < 1000
    for k in RING:
        assert found.estimates.values[k] == pytest.approx(expected.estimate, rel=1e-7)
        assert found.standard_errors.values[k] == pytest.approx(expected.standard_error, rel=1e-6)
    for method in "normal", "adjusted":
        ends = np.array(found.confidence_interval(0.9, method))[:, 2]
        np.testing.assert_allclose(ends, expected.confidence_interval(0.9, method), rtol=1e-6)


@pytest.mark.parametrize("case", ["gini", "kendall", "auc", "energy", "user"])
def test_pools_leave_no_bias_and_the_error_allows_for_them(case):
    kernel, samples = CASES[case]
    shuffle = np.random.default_rng(0).permutation(600)
    samples = [
        tuple(f[shuffle] for f in s) if isinstance(s, tuple) else s[shuffle] for s in samples
    ]
    options = {"graph": nx.path_graph(3), "algorithm": "once", "visitor_rows": 6}
    with quiet():
        expected = ud.ustat(kernel, *samples, design="complete").estimate
        runs = [gossip.simulate(kernel, *samples, rng=seed, **options) for seed in range(100)]
    errors = np.array([own.estimates.values[0] for own in runs]) - expected
    claimed = np.mean([own._errors.monte_carlo_error.values[0] ** 2 for own in runs], axis=0)
    assert np.all(abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / 10)
    assert errors.std(axis=0) == pytest.approx(np.sqrt(claimed), rel=0.35)


def test_once_on_large_blocks():
    values, graph = np.random.default_rng(0).lognormal(size=320_000), nx.cycle_graph(16)
    graph.add_edges_from([(0, 8), (4, 12), (2, 7)])
    with quiet():
        found = gossip.simulate("gini", values, graph=graph, algorithm="once", steps=2000, rng=0)
    expected = ud.ustat("gini", values)
    assert abs(found.estimates - expected.estimate).max() < 0.25 * expected.standard_error
    assert found.standard_errors.values == pytest.approx(expected.standard_error, rel=0.1)


@pytest.mark.parametrize("kernel", ["auc", "kendall"])
def test_histograms_give_the_binned_statistic_and_bound_its_cost(kernel):
    tables, bins = hospitals(np.random.default_rng(0)), np.linspace(-1, 2, 13)
    table = pd.concat(tables.values(), ignore_index=True)
    binned = table.assign(score=np.digitize(table.score, bins), age=np.digitize(table.age, bins))
    if kernel == "auc":
        names, options = "score", {"by": "ill"}
        exact, expected = (ud.auc(own.ill, own.score) for own in (table, binned))
    else:
        names, options = ("score", "age"), {}
        exact, expected = (ud.ustat(kernel, (own.score, own.age)) for own in (table, binned))
    with pytest.warns(UserWarning, match="binning may have moved"):
        found = gossip.simulate(
            kernel, names, nodes=tables, graph=SITES, algorithm="histograms", bins=bins, **options
        )
    assert abs(found.estimates - expected.estimate).max() < 0.02 * expected.standard_error
    assert found.standard_errors.values == pytest.approx(expected.standard_error, rel=1e-3)
    assert (abs(found.estimates - exact.estimate) < found.binning_bounds).all()
    assert "binning" in repr(found) and "converged" in repr(found)


def test_the_binning_bounds_are_reached():
    options = {"graph": nx.path_graph(2), "algorithm": "histograms", "bins": [10], "masked": False}
    with quiet():
        auc = gossip.simulate("auc", [1, 2], [3, 4], **options)
        tau = gossip.simulate("kendall", ([1, 2, 11, 12], [1, 2, 3, 4]), **options)
    for found in auc, tau:
        assert (found.estimates + found.binning_bounds).values == pytest.approx(1)


def test_a_cap_on_the_steps_is_told_and_no_spread_passes_for_an_interval():
    with pytest.warns(UserWarning, match="6 nodes had not finished after 20 steps"):
        found = gossip.simulate("gini", x, graph=RING, algorithm="once", steps=20, rng=0)
    assert found.converged is False and "not converged" in repr(found)
    assert found.confidence_interval().low.isnull().all()
    plain = gossip.simulate("gini", x, graph=RING, steps=2000, rng=0)
    assert plain.converged is None and plain.standard_errors.isnull().all()
    assert " to " not in repr(plain) and "none; algorithm='once'" in repr(plain)
    with pytest.raises(ValueError, match="gosta-async gives no error bar"):
        plain.confidence_interval()


TABLES = hospitals(np.random.default_rng(1), [9] * 5)


@pytest.mark.parametrize(
    ("kernel", "samples", "options", "message"),
    [
        ("gini", [x], {"algorithm": "gosta-async"}, "needs steps"),
        ("gini", [x], {"bins": BINS}, "bins apply only"),
        ("gini", [x], {"graph": nx.path_graph(5000)}, "4,096 nodes at most"),
        ("gini", [x], {"by": "ill"}, "by names a column"),
        ("gini", [x], {"algorithm": "histograms", "bins": BINS}, "not gini"),
        *(
            ("auc", [x, x], {"algorithm": "histograms", "bins": bins}, message)
            for bins, message in [
                (256, "agree beforehand"),
                ([2, 1], "rising"),
                ([0, np.nan], "rising"),
                (np.arange(10**5), "limit of 65,536"),
            ]
        ),
        ("auc", ["ill", "score"], {"nodes": TABLES}, "classes as by"),
        ("auc", ["scor"], {"nodes": TABLES, "by": "ill"}, "on node 0.*'scor'"),
        (
            "auc",
            ["score"],
            {"nodes": TABLES, "by": "ill", "labels": ["no", "yes"]},
            "other values than the labels 'no', 'yes'",
        ),
    ],
)
def test_refusals(kernel, samples, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gossip.simulate(kernel, *samples, **{"graph": SITES, "algorithm": "once", **options})


def test_a_node_whose_values_are_all_missing_is_named():
    nodes = {k: own.assign(score=own.score.mask([k == 3] * 9)) for k, own in TABLES.items()}
    options = {"graph": SITES, "algorithm": "once", "nan_policy": "omit"}
    with pytest.warns(UserWarning, match="the node 3 has no row"):
        found = gossip.simulate("kendall", ("score", "age"), nodes=nodes, **options)
    assert found.sizes == (36,) and "tau-a" in repr(found)


def test_once_stops_by_itself_on_actors(client):
    found = gossip.run("gini", nodes=NODES, graph=GRAPH, algorithm="once")
    assert found.converged and found.messages >= 2 * found.steps > 0
    assert found.estimates.values == pytest.approx(gini(GRAPH), rel=1e-7)
    assert found.trace.isel(step=-1, drop=True).equals(found.estimates)
    assert_released(client)


def listen(dask_worker):
    """Keep every message that reaches a node on this worker, and every answer."""
    from ustat_dask.gossip.node import Node

    receive, dask_worker.overheard = Node.receive, []

    async def kept(node, message):
        answer = await receive(node, message)
        dask_worker.overheard += [message, answer]
        return answer

    Node.receive, Node.unheard = kept, receive


def stop_listening(dask_worker):
    from ustat_dask.gossip.node import Node

    Node.receive = Node.unheard
    return dask_worker.overheard


def messages_in(content):
    """What travels beside them must be plain numbers and names, and no array."""
    if isinstance(content, Message):
        return [content]
    if isinstance(content, tuple):
        return [leaf for own in content for leaf in messages_in(own)]
    assert content is None or isinstance(content, np.bool_ | int | float | str)
    return []


def test_only_masked_counts_travel_between_nodes_that_open_their_own_files(
    client, tmp_path, monkeypatch
):
    tables = hospitals(np.random.default_rng(0))
    paths = {k: str(tmp_path / f"{k}.{'csv' if k % 2 else 'parquet'}") for k in tables}
    for k, table in tables.items():
        (table.to_csv if k % 2 else table.to_parquet)(paths[k], index=False)
    monkeypatch.setattr("ustat_dask.samples.table.picker_of", None)  # the client opens nothing
    client.run(listen)
    try:
        found = gossip.run("auc", "score", by="ill", nodes=paths, graph=SITES)
    finally:
        heard = [own for each in client.run(stop_listening).values() for own in each]
    table = pd.concat(tables.values())
    exact = ud.auc(table.ill.values, table.score.values)
    assert found.converged and found.steps < 400
    assert abs(found.estimates - exact.estimate).max() < 0.05 * exact.standard_error
    messages = [own for each in heard for own in messages_in(pickle.loads(each))]
    assert len(messages) >= 2 * found.steps
    partials = [own.partial for own in messages if own.partial is not None]
    assert len(partials) >= 4 * 3
    assert all((abs(own.astype(float)) > 2**24).all() for own in partials)  # 1 in 2^39 is less


def test_a_long_meeting_is_no_silence(client):
    @ud.kernel(degrees=2, symmetric=True)
    def slow(a, b):
        time.sleep(0.05)
        return np.abs(a - b)

    nodes = {0: np.arange(2000.0), 1: np.arange(512.0)}
    found = gossip.run(slow, nodes=nodes, graph=nx.path_graph(2), algorithm="once", timeout=2)
    assert found.converged and not found.lost_nodes


def test_after_a_kill_the_survivors_finish_on_their_rows(client, monkeypatch):
    workers = alternating(client)
    pid = client.run(os.getpid)[workers[1]]
    with (
        pytest.warns(UserWarning, match="rows of the survivors"),
        once_under_way(monkeypatch, lambda: os.kill(pid, signal.SIGKILL)),
    ):
        found = gossip.run("gini", nodes=NODES, graph=GRAPH, algorithm="once", workers=workers)
    assert found.converged and found.lost_nodes == (1, 3, 5, 7)
    assert found.estimates.values[::2] == pytest.approx(gini([0, 2, 4, 6]), rel=1e-7)
    assert found.standard_errors.isnull().values.tolist() == [False, True] * 4
    client.wait_for_workers(2, timeout=60)


def test_a_worker_that_dies_while_the_actors_start_is_a_loss(client, monkeypatch):
    workers, wait = alternating(client), Actors._wait
    pid = client.run(os.getpid)[workers[1]]

    def with_a_kill(actors, ready):
        monkeypatch.setattr(Actors, "_wait", wait)
        wait(actors, ready)
        os.kill(pid, signal.SIGKILL)
        deadline = time.monotonic() + 20
        while actors._futures[1].status != "error" and time.monotonic() < deadline:
            time.sleep(0.01)
        wait(actors, ready)

    monkeypatch.setattr(Actors, "_wait", with_a_kill)
    with pytest.warns(UserWarning, match="rows of the survivors"):
        found = gossip.run("gini", nodes=NODES, graph=GRAPH, algorithm="once", workers=workers)
    assert found.estimates.values[::2] == pytest.approx(gini([0, 2, 4, 6]), rel=1e-7)
    client.wait_for_workers(2, timeout=60)


@pytest.mark.long
@pytest.mark.parametrize("options", [{"visitor_rows": 8}, {"bins": BINS}])
def test_intervals_cover(options):
    algorithm, covered = "histograms" if "bins" in options else "once", 0
    for seed in range(1000):
        rng, nodes = np.random.default_rng(seed), {}
        for k, size in enumerate([40, 100, 300, 800, 2000]):
            nodes[k] = rng.normal(size=size), rng.normal(1, size=size // 5 * (k > 0))
        with quiet():  # one network in 1,000 seems to disagree by chance
            found = gossip.simulate(
                "auc", nodes=nodes, graph=SITES, algorithm=algorithm, rng=seed, **options
            )
        low, high = found.confidence_interval()
        covered += bool(low[0] <= stats.norm.cdf(0.5**0.5) <= high[0])
    print(algorithm, covered)
    assert 930 <= covered <= 970

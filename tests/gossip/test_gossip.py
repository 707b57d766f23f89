"""The simulator, against the published rules written out plainly and against `ustat`."""

import runpy
import sys
from itertools import pairwise
from pathlib import Path

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import quiet

import ustat_dask as ud
from ustat_dask import gossip, plot
from ustat_dask.gossip.network import as_network

matplotlib.use("agg")
rng = np.random.default_rng(0)
x = np.sort(rng.lognormal(size=600))
X, labels = np.sort(rng.normal(size=(600, 3)), axis=0), rng.integers(3, size=600)
RING = nx.circulant_graph(6, [1, 3])
EDGES = [0, 1, 4, 30, 30, 330, 600]


@ud.kernel(degrees=2)
def lopsided(a, b):
    return np.stack([a * b**2, a > 2 * b], axis=1)


@ud.kernel(degrees=(1, 1), jit=True)
def gap(a, b):
    return max(b - a, 0.0)


@quiet()
def exact(kernel, *samples):
    return ud.ustat(kernel, *samples, design="complete").estimate


def published(algorithm, values, graph, steps, seed):
    """Every node updates at every tick, on the sums and the counts of pairs."""
    n, each = len(values), 2 if algorithm == "u2" else 1
    edges = np.concatenate([batch for _, batch in as_network(graph).schedule(seed, each * steps)])
    table = np.dstack([np.abs(values[:, None] - values), 1 - np.eye(n)])
    z, wakes, first, second = np.zeros((n, 2)), np.zeros(n), np.arange(n), np.arange(n)
    for t, drawn in enumerate(edges.reshape(steps, each, 2), 1):
        if algorithm != "gosta-async":
            z += (table[first, second] - z) / t
        ends = drawn[0]
        if algorithm != "u2":
            z[ends] = z[ends].mean(axis=0)
        if algorithm == "gosta-async":
            wakes[ends] += 1
            z[ends] += (table[ends, second[ends]] - z[ends]) / wakes[ends, None]
        for visitors, ends in zip((second, first), drawn):
            visitors[ends] = visitors[ends[::-1]]
    return z[:, 0] / z[:, 1]


@pytest.mark.parametrize("algorithm", ["gosta-async", "gosta-sync", "u2"])
def test_the_published_rules(algorithm):
    graph, values = nx.lollipop_graph(4, 5), x[::70]
    found = gossip.simulate("gini", values, graph=graph, steps=9000, algorithm=algorithm, rng=3)
    expected = published(algorithm, values, graph, 9000, 3)
    assert found.estimates.values == pytest.approx(expected, rel=1e-9)
    assert found.trace.sel(step=9000, drop=True).equals(found.estimates)
    assert found.messages == 18_000 * (1 + (algorithm == "u2"))
    assert found.bytes_sent == found.messages * (32 + 16 * (algorithm != "u2"))


GOSTA = "gosta-async"
CASES = {
    "gini": ("gini", [x]),
    "variance": ("variance", [np.log(x) + 1e9]),
    "scatter": ("scatter", [(X, np.array(["a", "b", "c"])[labels])]),
    "kendall": ("kendall", [(x, X[:, 0] + labels)]),
    "auc": ("auc", [x, np.round(x[::-1]) + 0.5]),
    "vus": ("vus", [x, x + 1]),
    "energy": ("energy", [X, X[::-1] + 1]),
    "mmd": (ud.kernels.MMD(bandwidth=2.0), [X, X + 2]),
    "user": (lopsided, [np.sqrt(x)]),
    "jit": (gap, [x, x + 1]),
}


def cut(sample, start, stop):
    return tuple(f[start:stop] for f in sample) if isinstance(sample, tuple) else sample[start:stop]


@pytest.mark.parametrize("case", CASES)
def test_unequal_sorted_blocks_converge_to_u(case):
    kernel, samples = CASES[case]
    nodes = {k: tuple(cut(s, *ends) for s in samples) for k, ends in enumerate(pairwise(EDGES))}
    found = gossip.simulate(
        kernel, nodes=nodes, graph=RING, algorithm=GOSTA, steps=100_000, rng=0, visitor_rows=8
    )
    for estimate in found.estimates.values:
        assert estimate == pytest.approx(exact(kernel, *samples), rel=0.03)


@pytest.mark.parametrize("case", CASES)
def test_the_master_is_exact_once_all_is_sent(case):
    kernel, samples = CASES[case]
    options = {"graph": RING, "algorithm": "master", "visitor_rows": 100}
    found = gossip.simulate(kernel, *samples, steps=1000, **options)
    assert found.estimates.values[3] == pytest.approx(exact(kernel, *samples), rel=1e-9)
    assert found.messages == 6 * 7


@pytest.mark.parametrize("algorithm", ["gosta-async", "gosta-sync", "u2", "master"])
def test_samples_of_blocks_leave_no_bias(algorithm):
    """Two rows of five, on two nodes, is where a fixed or a periodic window would show."""
    values, options = x[::60], {"algorithm": algorithm, "visitor_rows": 2, "rng": 0}
    steps, graph = (20_000 if algorithm == "master" else 300_000), nx.path_graph(2)
    graph = nx.path_graph(3) if algorithm == "u2" else graph  # its two visitors must part
    found = gossip.simulate("gini", values, graph=graph, steps=steps, **options)
    assert found.estimates.values == pytest.approx(exact("gini", values), rel=0.025)


def test_messages_are_bounded_in_rows_and_bytes():
    def mean_bytes(rows):
        found = gossip.simulate("distance", rows, graph=nx.path_graph(2), steps=2, rng=0)
        return found.bytes_sent / found.messages

    assert mean_bytes(np.zeros((10_000, 4))) == 64 * 32 + 24 + 16
    assert mean_bytes(np.zeros((40, 2**14))) == 2**20 + 24 + 16


def test_one_row_a_node_across_two_samples():
    low, high = x[:400:20], x[200::40]
    found = gossip.simulate("auc", low, high, graph=nx.complete_graph(30), steps=200_000, rng=0)
    assert found.estimates.values == pytest.approx(exact("auc", low, high), rel=0.01)


def test_outcomes_beside_scores():
    rng, graph = np.random.default_rng(0), nx.path_graph(2)
    y, score = np.arange(100) > 70, rng.normal(size=100) + (np.arange(100) > 70)
    halves = {0: slice(50), 1: slice(50, 100)}
    for pair in (y, score), (score, y):
        nodes = {k: tuple(column[own] for column in pair) for k, own in halves.items()}
        with pytest.raises(ValueError, match="on node 0: one sample looks like outcomes"):
            gossip.simulate("auc", nodes=nodes, graph=graph, algorithm=GOSTA, steps=100)
    nodes = {k: ud.split(score[own], y[own], labels=[False, True]) for k, own in halves.items()}
    found = gossip.simulate("auc", nodes=nodes, graph=graph, algorithm=GOSTA, steps=1000, rng=0)
    assert found.estimates.values == pytest.approx(ud.auc(y, score).estimate, abs=0.01)


def test_boyd():
    mean = ud.kernel(degrees=1)(lambda a: a)
    nodes = {k: x[start:stop] for k, (start, stop) in enumerate(pairwise(EDGES))}
    found = gossip.simulate(mean, nodes=nodes, graph=RING, steps=1000, algorithm="boyd")
    assert found.estimates.values == pytest.approx(x.mean(), rel=1e-12)
    with pytest.warns(UserWarning, match="only the pairs within a node"):
        found = gossip.simulate("gini", x[:60], graph=RING, steps=1000, algorithm="boyd")
    within = np.mean([exact("gini", block) for block in x[:60].reshape(6, 10)])
    assert found.estimates.values == pytest.approx(within)
    with pytest.raises(ValueError, match="no node has one"):
        gossip.simulate("gini", x[:6], graph=RING, steps=10, algorithm="boyd")


def test_any_labels_stores_and_missing_rows(tmp_path):
    names = ["<b>", (0, 1), 2.5, 1, frozenset([3]), "$x"]
    graph, nodes = nx.relabel_nodes(nx.MultiGraph(RING), dict(enumerate(names))), {}
    graph.add_edges_from([(1, 1), (1, 2.5)])
    for k, (name, block) in enumerate(zip(names, x.reshape(6, 100))):
        nodes[name] = tmp_path / f"{k}.zarr"
        zarr.create_array(nodes[name], data=np.append(block, np.nan), chunks=(30,))
    options = {"graph": graph, "steps": 42, "algorithm": "master", "visitor_rows": 100}
    found = gossip.simulate("gini", nodes=nodes, nan_policy="omit", **options)
    assert found.estimates.node.values.tolist() == names
    assert found.estimates.sel(node="<b>") == pytest.approx(exact("gini", x))
    with pytest.raises(ValueError, match="on node '<b>'.*NaN"):
        gossip.simulate("gini", nodes=nodes, **options)
    plot.gossip_network(found, graph, 1.0).figure.canvas.draw()


def test_a_seed_replays_and_a_bar_shows(capsys):
    first = gossip.simulate("gini", x, graph=RING, steps=500, progress=True)
    assert "gini, gosta-async [###" in capsys.readouterr().err
    again = gossip.simulate("gini", x, graph=RING, steps=500, rng=first.seed)
    assert again.trace.equals(first.trace)
    assert "1,000 messages" in repr(first)
    assert "1,000 messages" in first._repr_html_()
    with pytest.warns(UserWarning, match="no pair has reached"):
        assert gossip.simulate("gini", x[:6], graph=RING, steps=1).estimates.isnull().all()


def test_a_failing_kernel_names_its_node():
    @ud.kernel(degrees=2)
    def picky(a, b):
        if (a > 100).any():
            raise KeyError("too large")
        return a * b

    nodes = {name: np.arange(20.0) for name in "abc"} | {"d": [101.0]}
    with pytest.raises(KeyError, match="on node 'd'.*too large"):
        gossip.simulate(picky, nodes=nodes, graph=nx.path_graph("abcd"), algorithm=GOSTA, steps=100)


FRAME = pd.DataFrame(X[:5], columns=list("abc"))
PAIR = nx.path_graph(2)


@pytest.mark.parametrize(
    ("kernel", "samples", "options", "message"),
    [
        ("gini", [x], {"graph": nx.DiGraph(RING)}, "directed"),
        ("gini", [x], {"graph": nx.Graph()}, "empty"),
        ("gini", [x], {"graph": nx.empty_graph(3)}, "empty of edges"),
        ("gini", [x], {"graph": nx.Graph([(0, 1), (2, 3)])}, "disconnected.*node 0 to 2, 3"),
        ("gini", [x], {"graph": np.eye(3)}, "NetworkX"),
        ("triplet", [(X, labels)], {}, r"pair kernels.*degrees \(3,\)"),
        ("vus", [x, x, x], {}, r"degrees \(1, 1, 1\)"),
        (ud.kernel(degrees=1)(abs), [x], {}, "boyd"),
        ("gini", [x], {"algorithm": "gosta"}, "unknown algorithm"),
        ("gini", [x], {"algorithm": "u2", "graph": PAIR}, "single edge"),
        ("gini", [x], {"steps": 0}, "steps"),
        ("gini", [x], {"visitor_rows": 10**6}, "visitor_rows"),
        ("gini", [x[:5]], {}, "6 nodes.*only 5 rows"),
        ("gini", [], {}, "either samples"),
        ("gini", [x], {"nodes": dict.fromkeys(RING, x)}, "either samples"),
        ("gini", [], {"nodes": {0: x}}, "lacks the graph's node 1, 2"),
        ("gini", [], {"nodes": dict.fromkeys(range(7), x)}, "6, which the graph lacks"),
        ("gini", [], {"nodes": {0: [1.0], 1: []}, "graph": PAIR}, "undefined"),
        ("auc", [], {"nodes": {0: [1.0, 2.0], 1: x}, "graph": PAIR}, "node 0.*tuple of them"),
        ("mmd", [], {"nodes": dict.fromkeys(RING, (X, X))}, "bandwidth"),
        ("distance", [], {"nodes": {0: X, 1: X[:, :2]}, "graph": PAIR}, "0 and 1.*row shape"),
        ("distance", [], {"nodes": {0: FRAME, 1: FRAME[list("cba")]}, "graph": PAIR}, "features"),
        ("scatter", [], {"nodes": {0: (X, labels), 1: (X[:1], ["0"])}, "graph": PAIR}, "type"),
    ],
)
def test_refusals(kernel, samples, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gossip.simulate(
            kernel, *samples, **{"graph": RING, "algorithm": GOSTA, "steps": 10, **options}
        )


def test_spectral_gaps():
    assert gossip.spectral_gap(nx.complete_graph(9)) == pytest.approx(1 / 8)
    for n in 12, 4000:
        expected = (1 - np.cos(2 * np.pi / n)) / n
        assert gossip.spectral_gap(nx.cycle_graph(n)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("graph", [nx.grid_2d_graph(3, 3), nx.complete_graph(9)])
def test_the_bound(graph):
    values, steps = x[::70], np.array([10, 100, 1000])
    H = np.abs(values[:, None] - values) * 9 / 8
    h, ct = H.mean(axis=1), nx.laplacian_spectrum(graph)[1] / (2 * len(graph.edges)) * steps
    expected = np.linalg.norm(h - h.mean()) / ct
    expected += (2 / ct + np.exp(-ct)) * np.linalg.norm(H - h[:, None])
    assert gossip.bias_bound("gini", values, graph=graph, steps=steps) == pytest.approx(expected)
    options = {"graph": graph, "steps": 1000, "algorithm": "gosta-sync"}
    mean = sum(gossip.simulate("gini", values, rng=s, **options).estimates for s in range(40)) / 40
    assert np.linalg.norm(mean - exact("gini", values)) < expected[-1]


def test_the_error_plot_shows_the_trace():
    found = gossip.simulate("gini", x[::100], graph=RING, steps=2000, rng=0)
    ax = plot.gossip_error({"$ and $^": found}, ud.ustat("gini", x[::100]), against="messages")
    ax.figure.canvas.draw()
    error = abs(found.estimates / exact("gini", x[::100]) - 1).mean()
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([4000, float(error)])


@pytest.mark.long
def test_the_example(data, tmp_path, monkeypatch, capsys):
    small = ["--rows", "80", "--steps", "20000", "--seeds", "1"]
    monkeypatch.setattr(sys, "argv", ["example", str(data), str(tmp_path), *small])
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/gossip_experiments.py"), {}, "__main__"
    )
    assert "at equal messages" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 3

"""No row leaves a node by default, neither to another node nor in a message to the client."""

import pickle
import traceback

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from test_gossip_actors import assert_released

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.gossip.holdings import OwnSamples, Trial
from ustat_dask.learn import risks

PAIR, BINS = nx.path_graph(2), np.linspace(0, 1, 99)
GOOD = "ill,score\n" + "".join(f"{row % 2},{row / 40}\n" for row in range(40))
CELL = "Smith4711"


def sites(folder, text):
    paths = {k: str(folder / f"site-{k}.csv") for k in PAIR}
    for k, own in enumerate([GOOD, text]):
        (folder / f"site-{k}.csv").write_text(own)
    return {"by": "ill", "nodes": paths, "graph": PAIR, "bins": BINS, "masked": False}


def all_of(error):
    return "".join(traceback.format_exception(error))


def test_with_nodes_only_a_named_algorithm_sends_rows(tmp_path):
    found = gossip.simulate("auc", "score", **sites(tmp_path, GOOD))
    assert (found.algorithm, found.converged) == ("histograms", True)
    assert found.estimates.values == pytest.approx(0.525)  # 210 of a site's 400 pairs
    nodes = dict.fromkeys(PAIR, np.arange(9.0))
    for function in gossip.simulate, gossip.run:
        for kernel in "gini", "energy", risks.Ranking(), ud.kernel(degrees=2)(np.minimum):
            with pytest.raises(ValueError, match="raw rows.*'once', 'gosta-async', .*'master'"):
                function(kernel, nodes=nodes, graph=PAIR, steps=10)
    assert gossip.simulate("gini", nodes[0], graph=PAIR, steps=10).algorithm == "gosta-async"


def test_boyd_tries_a_kernel_on_the_rows_of_one_node(client, monkeypatch):
    trials, of = [], Trial.of
    monkeypatch.setattr(Trial, "of", lambda *given: trials.append(of(*given)) or trials[-1])
    mean, nodes = ud.kernel(degrees=1)(np.abs), {0: [1.0], 1: [2.0, 6.0]}
    found = gossip.run(mean, nodes=nodes, graph=PAIR, steps=10, algorithm="boyd")
    assert found.estimates.values == pytest.approx(3)
    assert [own.owners for own in trials] == [[1]]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"{GOOD}1,{CELL}\n", "'score', line 42"),
        (f"{GOOD}{CELL},0.5\n", "'ill'.*other values than the labels 0, 1"),
        (f"{GOOD}4711,0.5\n", "'ill'.*other values than the labels 0, 1"),
        (f"{GOOD}1,0.5,{CELL}\n", "line 42"),
        (f'{GOOD}1,0.5,"{CELL}\', line 4711"\n', "line 42"),
        (GOOD.replace("ill,score", f"{CELL},x"), "'score'.*has no column"),
        (f"{GOOD}1,NA\n", "'score'.*row 40"),
    ],
    ids=["text", "label", "number", "ragged", "quoted", "no header", "gap"],
)
def test_a_bad_cell_is_told_by_its_place(text, place, client, tmp_path):
    options = sites(tmp_path, text)
    with pytest.raises((TypeError, ValueError), match=f"on node 1: .*{place}") as caught:
        gossip.run("auc", "score", **options)
    logs = repr((client.get_worker_logs(), client.get_scheduler_logs()))
    assert "4711" not in str(caught.value).replace(str(tmp_path), "")
    assert CELL not in all_of(caught.value) + logs
    with pytest.raises(caught.type) as simulated:
        gossip.simulate("auc", "score", **options)
    assert str(simulated.value) == str(caught.value)


def test_a_warning_reaches_the_client_without_its_cell(client, tmp_path):
    with pytest.warns(UserWarning, match="on node 1: .*line 3, skipped above it") as caught:
        gossip.run("auc", "score", **sites(tmp_path, f"Report on {CELL}\n\n{GOOD}"))
    assert not [own for own in caught if CELL in str(own.message)]


@pytest.mark.parametrize("first", [0.0, 4711.25], ids=["in the run", "in the trial"])
def test_a_kernel_cannot_quote_a_row_by_mistake(first, client):
    @ud.kernel(degrees=2)
    def looked_up(a, b):
        return np.array([{0.0: 1.0}[float(value)] for value in a])

    nodes = {0: np.append(first, np.zeros(9)), 1: [4711.25]}
    with pytest.raises(KeyError, match="on node [01]: .*stays on the node") as caught:
        gossip.run(looked_up, nodes=nodes, graph=PAIR, algorithm="once")
    assert "4711.25" not in all_of(caught.value)
    assert_released(client)


def test_an_outline_names_no_category():
    grades = pd.Series(pd.Categorical([CELL, "b"], [CELL, "b"], ordered=True))
    held = OwnSamples(ud.kernels.Kendall(), (grades, [1, 2]), False, None).read()
    assert CELL.encode() not in pickle.dumps(held.outline())
    nodes = {0: (grades, [1, 2]), 1: (grades.cat.reorder_categories(["b", CELL]), [1, 2])}
    with pytest.raises(ValueError, match="differ in the categories"):
        gossip.simulate("kendall", nodes=nodes, graph=PAIR, algorithm="once")

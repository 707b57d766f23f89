"""HTML views, spans, and the notebooks at a small size."""

import html
from pathlib import Path

import nbclient
import nbformat
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ustat_dask as ud
from ustat_dask import gossip, learn

EXAMPLES = Path(__file__).parents[2] / "examples"
NAME = "<img src=x>&$a$"


def test_views_keep_names_as_text():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = pd.DataFrame({NAME: rng.normal(y), "b": rng.normal(size=60)})

    def gap(a, b):
        return abs(a - b)

    gap.__name__ = NAME
    named = ud.kernel(degrees=2)(gap)
    for shown in (
        ud.plan(named, X.b),
        ud.ustat(named, X.b),
        gossip.simulate(named, X.b, graph=nx.complete_graph(3), steps=50),
        learn.KPartiteRanker(n_tuples=500).fit(X, y),
        learn.MinimumVolumeSet(0.5).fit(X),
        learn.select({NAME: "gini", "other": "variance"}, X.b, n_tuples=5000),
    ):
        assert html.escape(NAME) in shown._repr_html_()
        assert "<img" not in shown._repr_html_()


def test_each_computation_is_a_named_span(client, cluster):
    x = np.random.default_rng(0).normal(size=500)
    spans = cluster.scheduler.extensions["spans"].spans_search_by_name

    def unnamed():
        return {group for span in spans.get(("default",), ()) for group in span.groups}

    before = unnamed()
    ud.ustat("gini", x, design="replacement", n_tuples=999)
    assert ("ustat gini, replacement",) in spans
    assert unnamed() <= before


@pytest.mark.long
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, monkeypatch):
    monkeypatch.setenv("USTAT_SCALE", "0.02")
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=EXAMPLES, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "<table" in shown
    if path.stem in ("out_of_core", "learning"):
        assert "<progress" in shown
        assert (">dashboard</a>" in shown) == (path.stem == "out_of_core")

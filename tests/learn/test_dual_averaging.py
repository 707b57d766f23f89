"""Decentralised learning reaches the centralised fit."""

import networkx as nx
import numpy as np
import pytest
from helpers import long_except
from test_minimize import CENTRED, LEAST_SQUARES, PAIRWISE, ZERO, X, squared, y

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.learn import Risk, minimize, risks

GRAPH = nx.lollipop_graph(4, 2)
UNEQUAL = dict(zip(GRAPH, zip(*(np.split(v, [30, 900, 1000, 1500, 1990]) for v in (X, y)))))


@pytest.mark.parametrize("synchronous", long_except([False, True], False))
def test_sorted_unequal_blocks_reach_least_squares(synchronous):
    rule = gossip.DualAveraging(x0=ZERO, step_size=0.5, synchronous=synchronous)
    options = {"graph": GRAPH, "steps": 4000, "visitor_rows": 8, "rng": 0}
    found = gossip.simulate(PAIRWISE, nodes=UNEQUAL, algorithm=rule, **options)
    assert found.estimates.dims == ("node", "parameter")
    assert abs(found.estimates - LEAST_SQUARES).max() < 0.12


def test_a_penalty_and_a_projection():
    rule = gossip.DualAveraging(x0=ZERO, penalty=1.0, project=lambda w: np.maximum(w, 0))
    options = {"graph": nx.complete_graph(4), "steps": 2000, "visitor_rows": 8, "rng": 0}
    found = gossip.simulate(PAIRWISE, (X, y), algorithm=rule, **options).estimates.values
    free = CENTRED[:, [0, 2]]
    ridge = np.linalg.solve(2 * free.T @ free / 1999 + np.eye(2), 2 * free.T @ y / 1999)
    assert np.abs(found - [ridge[0], 0, ridge[1]]).max() < 0.1


@pytest.mark.long
def test_on_actors(client):
    parts, risk = ud.split(X, y > 5), risks.Ranking()
    central = minimize(risk, *parts, x0=ZERO, penalty=0.1, rng=0).x
    options = {"graph": GRAPH, "visitor_rows": 16, "rng": 0}
    rule = gossip.DualAveraging(x0=ZERO, penalty=0.1)
    found = gossip.run(risk, *parts, algorithm=rule, steps=1500, **options)
    # The rule shrinks its iterates towards x0 for long, so the direction is right first.
    lengths = np.linalg.norm(found.estimates, axis=1) * np.linalg.norm(central)
    assert (found.estimates.values @ central / lengths).min() > 0.995
    assert abs(found.estimates - central).max() < 0.3


def test_actors_on_a_global_clock_give_what_the_simulator_gives(client):
    parts, risk = ud.split(X, y > 5), risks.Ranking()
    options = {"graph": GRAPH, "visitor_rows": 16, "rng": 0}
    rule = gossip.DualAveraging(x0=ZERO, synchronous=True)
    both = [
        f(risk, *parts, algorithm=rule, steps=60, **options) for f in (gossip.run, gossip.simulate)
    ]
    np.testing.assert_allclose(both[0].trace, both[1].trace, rtol=1e-9, atol=1e-12)


def test_errors():
    options = {"graph": GRAPH, "steps": 3000, "visitor_rows": 4}
    with pytest.raises(TypeError, match="the risk must be"):
        gossip.simulate("gini", y, algorithm=gossip.DualAveraging(x0=ZERO), **options)
    rule = gossip.DualAveraging(x0=np.eye(3))
    with pytest.raises(ValueError, match="pair kernels"):
        gossip.simulate(risks.TripletHinge(), (X, y > 5), algorithm=rule, **options)
    wrong = Risk(squared, lambda w, a, b: w[:2], degrees=2)
    with pytest.raises(ValueError, match="on node 0.*has the shape"):
        gossip.simulate(wrong, (X, y), algorithm=gossip.DualAveraging(x0=ZERO), **options)
    for step_size in 100, 6:
        rule = gossip.DualAveraging(x0=ZERO, step_size=step_size)
        with pytest.raises(ValueError, match="diverged"):
            gossip.simulate(PAIRWISE, (3 * X, y), algorithm=rule, rng=0, **options)


@pytest.mark.parametrize("function", [gossip.simulate, gossip.run])
def test_a_run_ends_by_itself_near_the_least_risk(function, client):
    rule = gossip.DualAveraging(x0=ZERO, step_size=0.5)
    found = function(PAIRWISE, (X, y), graph=nx.complete_graph(3), algorithm=rule, rng=0)
    assert found.converged and "converged" in repr(found) and found.steps < 60_000
    first, least = (np.var(y - X @ w) for w in (ZERO, LEAST_SQUARES))
    assert max(np.var(y - X @ w) for w in found.estimates.values) - least < 0.02 * (first - least)


def test_a_run_says_that_it_has_not_converged(monkeypatch):
    options = {"graph": GRAPH, "algorithm": gossip.DualAveraging(x0=ZERO, step_size=1e-3), "rng": 0}
    assert gossip.simulate(PAIRWISE, (X, y), steps=300, **options).converged is False
    monkeypatch.setattr("ustat_dask.gossip.call._MOST_LEARNING_STEPS", 100)
    with pytest.warns(UserWarning, match="had not converged after 600 steps"):
        assert gossip.simulate(PAIRWISE, (X, y), **options).converged is False

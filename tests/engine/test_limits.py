"""Numbers too small for float64, and work too large to end, get a quick and clear refusal."""

import dask.array as da
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import chunked, quiet

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, MetricLearner, MinimumVolumeSet, minimize, risks

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.arange(60) % 2
RING = nx.cycle_graph(3)
product = ud.kernel(degrees=2)(lambda a, b: a * b)

TINY = {
    "energy": lambda x: ud.ustat("energy", x[:30], x[30:]),
    "distance, sampled": lambda x: ud.ustat("distance", chunked(x, 20), design="balanced"),
    "variance": lambda x: ud.ustat("variance", x[:, 0]),
    "gini": lambda x: ud.ustat("gini", x[:, 0]),
    "weighted": lambda x: ud.ustat("distance", x, weights=Y + 1),
    "triplet": lambda x: ud.ustat("triplet", (x, Y)),
    "mmd": lambda x: ud.ustat("mmd", x[:30], x[30:]),
    "test": lambda x: ud.two_sample_test(x[:30], x[30:]),
    "one cell": lambda x: ud.ustat(
        "variance", xr.DataArray(np.c_[X, x][:, :4], dims=("t", "f")), dim="t", preserve_dims="f"
    ),
    "own kernel": lambda x: ud.ustat(product, np.sqrt(np.abs(x[:, 0]))),
    "own kernel that gives 0": lambda x: ud.ustat(product, x[:, 0]),
    "beside a constant": lambda x: ud.ustat("distance", np.c_[x, np.ones(60)]),
    "ranker": lambda x: KPartiteRanker().fit(x, Y),
    "metric": lambda x: MetricLearner().fit(x, Y),
    "region": lambda x: MinimumVolumeSet().fit(x),
    "select": lambda x: ud.learn.select({"a": Y}, x, kernel="scatter", n_tuples=999),
    "exposure": lambda x: ud.exposure.Exposure(pd.DataFrame(abs(x)), {"Hg": {0: [1, 2]}}).mean(),
    "gossip": lambda x: ud.gossip.simulate("distance", x, graph=RING, steps=9),
}


@pytest.mark.parametrize("call", TINY)
def test_underflow_is_an_error(call):
    with pytest.raises(ValueError, match="underflow.* float64.*rescale"):
        TINY[call](X * 1e-300)


@pytest.mark.parametrize(("kernel", "power"), [("variance", 2), ("gini", 1), ("distance", 1)])
def test_small_numbers_give_the_scaled_result_or_an_error(kernel, power):
    usual, refused = ud.ustat(kernel, X[:, 0]), []
    for exponent in range(10, 320, 5):
        try:
            small = ud.ustat(kernel, X[:, 0] * 10.0**-exponent)
        except ValueError:
            refused.append(exponent)
            continue
        for name in "estimate", "standard_error":
            expected = getattr(usual, name) * 10.0 ** (-exponent * power)
            assert getattr(small, name) == pytest.approx(expected, rel=1e-9, abs=0)
    assert refused == list(range(refused[0], 320, 5)) and refused[0] > 60


def test_zeros_and_some_tiny_numbers_are_no_underflow():
    with quiet():
        assert ud.ustat("variance", np.zeros(9)).estimate == 0
    chances = np.sort(10.0 ** -np.arange(0, 300, 5.0))
    assert ud.ustat("variance", chunked(chances, 5)).estimate == pytest.approx(chances.var(ddof=1))


def test_a_chance_too_small_for_an_error_bar():
    labels = np.arange(220) // 2
    with pytest.warns(UserWarning, match="its error underflows float64, and is NaN"):
        found = ud.vus(labels, np.arange(220) == 219)
    assert 0 < found.estimate < 1e-170 and np.isnan(found.standard_error)


def never(block):
    raise AssertionError("a chunk was read")


@pytest.mark.parametrize("metric", [ud.auc, ud.vus, ud.kendall_tau])
def test_too_many_rows_are_refused_unread(metric):
    rows = da.zeros(10**12, chunks=10**10).map_blocks(never, meta=np.zeros(0))
    with pytest.raises(ValueError, match="1,000,000,000,000 rows is past the limit"):
        metric(rows, rows, nan_policy="omit")


def sgd(**options):
    return minimize(risks.Ranking(), X[:30], X[30:], x0=np.zeros(3), method="sgd", **options)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("steps", lambda: ud.gossip.simulate("gini", X[:, 0], graph=RING, steps=10**18)),
        ("steps", lambda: ud.gossip.run("gini", X[:, 0], graph=RING, steps=10**18)),
        ("steps", lambda: sgd(steps=10**18)),
        ("steps", lambda: MetricLearner(steps=10**18).fit(X, Y)),
        ("batch_size", lambda: sgd(batch_size=10**9)),
        ("batch_size", lambda: MetricLearner(batch_size=10**9).fit(X, Y)),
        ("n_tuples", lambda: KPartiteRanker(n_tuples=10**10).fit(X, Y)),
        ("n_tuples", lambda: minimize(risks.Ranking(), X, X, x0=np.zeros(3), n_tuples=10**10)),
    ],
)
def test_endless_work_is_refused(name, call):
    with pytest.raises(ValueError, match=f"{name} is .*, past the limit of"):
        call()


def test_a_ranker_that_does_not_converge_names_its_argument():
    with pytest.warns(UserWarning, match="raise max_iter"):
        KPartiteRanker(max_iter=1, random_state=0).fit(X + Y[:, None], Y)

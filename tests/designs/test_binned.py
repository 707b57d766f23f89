from unittest import mock

import dask
import numpy as np
import pytest
from helpers import chunked, long_except, quiet, small_memory, tasks_of
from scipy import stats
from sklearn.metrics import roc_auc_score

import ustat_dask as ud
from ustat_dask._utils import memory
from ustat_dask.designs.binned import dominance as plane
from ustat_dask.designs.binned import rank_sums as line

N = 50_000


def table(seed=0, n=N):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return {
        "x": x,
        "y": x + rng.normal(size=n),
        "z": (x + 2 * rng.normal(size=n)).astype("f4"),
        "tied": np.round(x + rng.normal(size=n), 1),
        "spiked": np.maximum(x + rng.normal(size=n), 0),
        "two": (x + rng.normal(size=n) > 1).astype(int),
        "three": np.digitize(x + rng.normal(size=n), [-1, 1]),
        "event": rng.random(n) < 0.7,
        "w": rng.lognormal(size=n),
        "user": (x.argsort().argsort() // 40),
    }


DATA = table()
CALLS = {
    "auc": lambda y, **o: ud.auc("two", y, **o),
    "vus": lambda y, **o: ud.vus("three", y, **o),
    "tau-b": lambda y, **o: ud.kendall_tau("spiked", y, **o),
    "tau-a": lambda y, **o: ud.kendall_tau("x", y, variant="a", **o),
    "concordance": lambda y, **o: ud.concordance("x", risk=y, event="event", **o),
}
OPTIONS = {
    "plain": ("y", {}),
    "models": (["y", "z", "tied"], {}),
    "weights": ("y", {"sample_weight": "w"}),
    "baseline": ("y", {"baseline": "z"}),
    "cluster": (["y", "z"], {"cluster": "user"}),
    "serial": ("y", {"serial": True}),
}


@pytest.fixture
def few_bins(monkeypatch):
    """So coarse that the binned values alone would be far off."""
    monkeypatch.setattr(line, "_MOST_BINS", 6)
    monkeypatch.setattr(plane, "_MOST_BINS", 6)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_the_sort(name, option):
    score, options = OPTIONS[option]
    exact = CALLS[name](score, data=DATA, **options)
    binned = CALLS[name](score, data=DATA, design="binned", rng=1, **options)
    assert (binned.design, binned.converged, binned.n_tuples) == ("binned", True, exact.n_total)
    error = np.asarray(binned.monte_carlo_error)
    assert np.all(np.abs(binned.estimate - exact.estimate) <= 4 * error + 1e-12)
    assert np.all(error < np.asarray(exact.standard_error) / 4)
    np.testing.assert_allclose(binned.standard_error, exact.standard_error, rtol=0.04)
    if isinstance(score, list):
        pairs = [own.pairwise()["standard_error"] for own in (binned, exact)]
        np.testing.assert_allclose(*pairs, rtol=0.04)


def test_it_agrees_with_peers_on_a_cluster_as_on_threads(client):
    lazy = {name: chunked(DATA[name], 7000) for name in ("two", "x", "y")}
    with small_memory(2**16):
        auc = ud.auc("two", "y", data=lazy, design="binned", rng=0)
        tau = ud.kendall_tau("x", "y", data=lazy, tolerance=1e-4, rng=0)
        with dask.config.set(scheduler="threads"):
            assert ud.auc("two", "y", data=lazy, design="binned", rng=0).estimate == auc.estimate
    assert auc.estimate == pytest.approx(roc_auc_score(DATA["two"], DATA["y"]), abs=2e-5)
    assert tau.design == "binned" and tau.monte_carlo_error < 1e-4
    assert tau.estimate == pytest.approx(stats.kendalltau(DATA["x"], DATA["y"])[0], abs=4e-4)


@pytest.mark.parametrize("name", long_except(list(CALLS), "auc", "concordance"))
def test_it_is_unbiased_and_its_error_is_honest_with_poor_bins(name, few_bins):
    data, weights = table(1, 34_000), "w" if name in ("vus", "tau-a") else None
    exact = CALLS[name]("y", data=data, sample_weight=weights).estimate
    runs = [
        CALLS[name]("y", data=data, sample_weight=weights, tolerance=1, rng=seed)
        for seed in range(40)
    ]
    misses = np.array([run.estimate - exact for run in runs])
    claimed = np.sqrt(np.mean([run.monte_carlo_error**2 for run in runs]))
    assert claimed > 1e-4 and abs(misses.mean()) < 3.5 * claimed / 40**0.5
    assert 0.7 < misses.std() / claimed < 1.35


@pytest.mark.parametrize("name", ["auc", "tau-a"])
def test_a_sorted_store_gets_better_bins_in_a_second_round(name):
    data = table(2, 400_000)
    order = np.argsort(data["y"])
    lazy = {key: chunked(data[key][order], 8000) for key in ("x", "y", "two")}
    exact = CALLS[name]("y", data=data)
    with small_memory(2**16):
        first = CALLS[name]("y", data=lazy, tolerance=1, rng=0)
        last = CALLS[name]("y", data=lazy, design="binned", rng=0)
    assert last.monte_carlo_error < min(first.monte_carlo_error, exact.standard_error / 4)
    for run in first, last:
        assert abs(run.estimate - exact.estimate) < 4 * run.monte_carlo_error


def test_a_few_values_need_no_correction():
    binned = ud.auc("two", "three", data=DATA, design="binned")
    assert binned.monte_carlo_error == 0
    assert binned.estimate == pytest.approx(roc_auc_score(DATA["two"], DATA["three"]), rel=1e-12)


def test_a_rare_class_and_a_perfect_score():
    rare = np.arange(N) < 12
    binned = ud.auc(rare, DATA["y"], design="binned", rng=0)
    assert abs(binned.estimate - roc_auc_score(rare, DATA["y"])) < 4 * binned.monte_carlo_error
    with quiet():
        perfect = ud.auc(DATA["y"] > 0.3, DATA["y"], design="binned", rng=0)
    assert perfect.converged and 1 - 1e-6 < perfect.estimate <= 1


def test_influence_values_and_kernels():
    exact, binned = (
        ud.kendall_tau("x", "y", data=DATA, influence=True, design=design, rng=0).influence
        for design in ("complete", "binned")
    )
    assert (binned - exact).std() < 0.02 * exact.std()
    result = ud.ustat("auc", *ud.split("y", "two", data=DATA), design="binned", rng=0)
    assert result.estimate == pytest.approx(roc_auc_score(DATA["two"], DATA["y"]), abs=2e-5)


@pytest.mark.parametrize("option", ["plain", "models", "weights", "cluster"])
def test_the_curve_is_within_its_bound(option):
    score, options = OPTIONS[option]
    options = {"data": DATA, "fpr": [0, 1e-4, 0.01, 0.1, 1 / 3, 0.5, 0.9, 1], **options}
    exact = ud.roc_curve("two", score, **options)
    for aim in {"tolerance": 0.5}, {"design": "binned"}, {"tolerance": 1e-9}:
        binned = ud.roc_curve("two", score, rng=0, **aim, **options)
        bound = binned.get("monte_carlo_error", 0)
        assert (abs(binned.tpr - exact.tpr) <= bound + 1e-12).all()
        assert np.all(bound <= aim.get("tolerance", exact.standard_error / 4 + 2e-4))
        inner = {"fpr": [0.01, 0.1, 0.5]}
        errors = (own.standard_error.sel(inner) for own in (binned, exact))
        np.testing.assert_allclose(*errors, rtol=0.05)


def test_the_thresholds_of_the_curve_have_the_rates_that_it_says():
    binned = ud.roc_curve("two", "y", data=DATA, design="binned", rng=0)
    negatives = np.sort(DATA["y"][DATA["two"] == 0])
    reached = 1 - np.searchsorted(negatives, binned.threshold) / len(negatives)
    np.testing.assert_allclose(binned.threshold_fpr, reached, atol=1e-12)


def test_few_rows_are_sorted_and_a_costly_sort_names_the_design(monkeypatch):
    assert ud.auc([0, 0, 1, 1], [1, 3, 2, 4], design="binned").design == "complete"
    many = np.broadcast_to(np.float32(0), 2 * 10**7)
    assert "'binned'" in repr(ud.plan("kendall", (many, many)))
    monkeypatch.setattr(memory, "BLOCK_BYTES", 2**16)
    assert ud.plan("kendall", (DATA["x"], DATA["y"]), design="binned").passes == 2


def test_a_tolerance_out_of_reach_warns(monkeypatch):
    for module in "binned.scheme", "options":
        monkeypatch.setattr(f"ustat_dask.designs.{module}.MOST_POOL_ROWS", 2**15)
    with pytest.warns(UserWarning, match="design='complete' is exact"):
        assert not ud.auc("two", "y", data=DATA, tolerance=1e-12, rng=0).converged


def test_refusals():
    with pytest.raises(ValueError, match="only compare values.*not gini"):
        ud.ustat("gini", DATA["x"], design="binned")
    with pytest.raises(ValueError, match="not auc to fpr"):
        ud.auc("two", "y", data=DATA, design="binned", max_fpr=0.1)
    with pytest.raises(ValueError, match="not 'balanced'"):
        ud.auc("two", "y", data=DATA, design="balanced")
    with pytest.raises(ValueError, match="n_tuples cannot apply"):
        ud.ustat("kendall", (DATA["x"], DATA["y"]), design="binned", n_tuples=10)
    with pytest.raises(ValueError, match="constant"):
        ud.kendall_tau(np.ones(N), DATA["y"], design="binned")
    assert ud.auc("two", "y", data=DATA, tolerance=0.1, groupby="event").design == "complete"


GROUPED = {
    "auc": lambda **k: ud.auc("two", "y", **k),
    "two models": lambda **k: ud.auc("two", ["x", "y"], **k),
    "clustered": lambda **k: ud.auc("two", "y", cluster=np.arange(N) // 7, **k),
    "kendall_tau": lambda **k: ud.kendall_tau("x", "y", **k),
}


@pytest.mark.parametrize("name", GROUPED)
def test_large_groups_are_counted_and_the_others_sorted(name):
    group = np.where(np.arange(N) < 12, 2 + np.arange(N) // 11, np.arange(N) % 2)
    with quiet(), tasks_of(N // 8, N // 8), mock.patch.object(memory, "BLOCK_BYTES", 2**18):
        found = GROUPED[name](data=DATA, groupby=group, design="binned", rng=0)
        exact = GROUPED[name](data=DATA, groupby=group)
    assert found.design == "binned" and found.counts["n"].equals(exact.counts["n"])
    assert (found.monte_carlo_error[:2] > 0).all() and found.estimate[3].isnull().all()
    assert (found.monte_carlo_error[:3] <= found.standard_error[:3].fillna(0) / 4).all()
    assert (abs(found.estimate - exact.estimate) <= 5 * found.monte_carlo_error + 1e-12)[:3].all()
    np.testing.assert_allclose(found.standard_error[:3], exact.standard_error[:3], rtol=0.05)


def test_many_groups_are_sorted():
    with quiet(), tasks_of(N // 8, N // 8), mock.patch.object(memory, "BLOCK_BYTES", 2**18):
        found = ud.auc("two", "y", data=DATA, groupby=np.arange(N) % 300, design="binned")
        assert found == ud.auc("two", "y", data=DATA, groupby=np.arange(N) % 300, rng=found.seed)

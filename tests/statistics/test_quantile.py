import json

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, quiet, small_memory
from scipy import stats
from scipy.spatial.distance import pdist

import ustat_dask as ud
from ustat_dask.cli import main
from ustat_dask.statistics.quantiles import schemes


@ud.kernel(degrees=(1, 1))
def shift(x, y):
    return y - x


def test_few_tuples_give_what_numpy_does():
    rng, q = np.random.default_rng(0), [0.05, 0.5, 0.9]
    X, label = rng.normal(size=(300, 3)), rng.integers(4, size=300)
    found = ud.quantile("distance", chunked(X, 70), q=q)
    np.testing.assert_allclose(found.estimate, np.quantile(pdist(X), q))
    assert (
        found.design == "complete" and "cell" not in repr(found) and len(found.pairwise("q")) == 3
    )
    same = pdist(X)[pdist(label[:, None]) == 0]
    assert ud.quantile("scatter", (X, label)).estimate == pytest.approx(np.median(same))
    x, y = X[:40, 0], X[:, 1]
    assert ud.quantile(shift, x, y).estimate == pytest.approx(np.median(y - x[:, None]))
    by_label = ud.quantile("distance", X, groupby=label).to_frame()
    alone = ud.quantile("distance", X[label == 2]).to_frame()
    np.testing.assert_allclose(by_label.iloc[2, :4].astype(float), alone.iloc[0, :4].astype(float))


def test_drawn_tuples_have_an_honest_error_on_a_sorted_store(monkeypatch):
    x = np.sort(np.random.default_rng(0).lognormal(size=2000))
    exact = ud.quantile("gini", x, q=0.8)
    monkeypatch.setattr(schemes, "MOST_EXACT", 0)
    with small_memory(2**16):
        runs = [
            ud.quantile("gini", chunked(x, 500), q=0.8, n_tuples=10**5, rng=s) for s in range(30)
        ]
    misses = np.array([(run.estimate - exact.estimate) / run.monte_carlo_error for run in runs])
    assert abs(misses.mean()) < 0.6 and 0.6 < misses.std() < 1.4
    assert runs[0].standard_error == pytest.approx(exact.standard_error, rel=0.15)


def test_ties_and_negative_values_on_a_cluster(client):
    x, y = np.random.default_rng(0).integers(5, size=(2, 20_000))
    with quiet():
        found = ud.quantile(shift, chunked(x, 3000), chunked(y - 7, 3000), q=[0.05, 0.5], rng=0)
    assert found.design == "partition" and found.estimate.values.tolist() == [-10, -7]
    assert found.confidence_interval().low.values.tolist() == [-10, -7]


@pytest.mark.parametrize("copies", [1, 3])
def test_the_interval_covers(copies):
    rng, truth, covered = np.random.default_rng(0), 2**0.5 * stats.norm.ppf(0.75), []
    for _ in range(400):
        x = rng.normal(size=80).repeat(copies)
        ids = np.arange(80).repeat(copies) if copies > 1 else None
        low, high = ud.quantile("gini", x, cluster=ids).confidence_interval()
        covered.append(low < truth < high)
    assert 0.915 < np.mean(covered) < 0.98


def test_clusters_widen_a_drawn_interval():
    x, ids = np.random.default_rng(0).normal(size=2000).repeat(4), np.arange(8000) // 4
    plain, clustered = (ud.quantile("gini", x, cluster=own, rng=0) for own in (None, ids))
    assert clustered.estimate == plain.estimate
    assert clustered.standard_error / plain.standard_error == pytest.approx(2, rel=0.1)


def test_bad_input():
    for q in 0, 50, [0.5, 0.5], np.nan:
        with pytest.raises(ValueError, match="q must hold distinct shares"):
            ud.quantile("gini", [1, 2, 3], q=q)
    with pytest.raises(ValueError, match="one value a tuple"):
        ud.quantile(ud.kernels.OfDistance(lambda d: (d, d)), [1, 2, 3])
    with pytest.raises(ValueError, match="no tuple"):
        ud.quantile("scatter", ([1, 2, 3], [1, 2, 3]))


def test_the_command_line(tmp_path, capsys):
    pd.DataFrame({"a": [1, 2, 4, 7]}).to_csv(path := tmp_path / "t.csv", index=False)
    assert main(f"run quantile {path} --kernel gini --q 0.2,0.5 --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == [2, 3]

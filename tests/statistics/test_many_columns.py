"""Matrices of correlations, and more scores than can be compared."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import key_ranges_of, quiet
from scipy import sparse, stats

import ustat_dask as ud
from ustat_dask.samples import sparse as sparse_columns


def table(n=60, columns=4):
    values = np.random.default_rng(0).normal(size=(n, columns)).cumsum(axis=1).round()
    return pd.DataFrame(values, columns=[f"c{j}" for j in range(columns)])


@pytest.mark.parametrize("method", ["kendall", "spearman"])
@pytest.mark.parametrize("ranges", [1, 4])
def test_gaps_are_dropped_pair_by_pair(method, ranges):
    t = table().mask(np.random.default_rng(1).random((60, 4)) < [0, 0, 0.2, 0.2])
    with key_ranges_of(ranges):
        found = ud.correlation(
            xr.Dataset.from_dataframe(t).chunk(25), method=method, nan_policy="omit"
        )
    np.testing.assert_allclose(found.estimate, t.corr(method), atol=1e-12)
    np.testing.assert_array_equal(found.counts["n"], (1 * t.notna()).T @ (1 * t.notna()))


def test_each_entry_has_the_error_of_its_own_call():
    t, user = table(columns=19), np.arange(60) // 3
    found = ud.correlation(t, cluster=user).to_frame()
    for x, y in ("c0", "c1"), ("c18", "c0"), ("c7", "c9"):
        own = ud.kendall_tau(t[x], t[y], cluster=user).to_frame().iloc[0]
        assert found.loc[x, y].tolist()[:4] == pytest.approx(own.tolist()[:4])
    assert found.loc["c3", "c3"].tolist()[:4] == [1, 0, 1, 1]


def test_keys_are_no_columns_and_a_constant_spoils_only_its_own():
    t = table().assign(site=np.arange(60) % 2, flat=1.0)
    t.loc[t.site == 1, "c2"] = 0
    with pytest.warns(UserWarning, match="undefined"):
        found = ud.correlation(t, method="spearman", groupby="site")
    for site, rows in t.groupby("site"):
        np.testing.assert_allclose(
            found.estimate.sel(site=site), rows.drop(columns="site").corr("spearman")
        )
    assert set(found.to_frame().note.xs("flat", level="y")) == {"undefined"}


def test_an_adjustment_counts_each_pair_once():
    found = ud.correlation(table(20).to_numpy()).test(0, adjust="bonferroni")
    np.testing.assert_allclose(found.pvalue_adjusted, np.minimum(6 * found.pvalue, 1))
    assert np.isnan(np.diag(found.pvalue)).all()


@pytest.mark.parametrize(
    ("method", "expected"), [("spearman", 0.8818981264), ("kendall", 0.7185159275)]
)
def test_iris(data, method, expected):
    t = pd.read_csv(path := data / "tables/iris.csv")
    found = ud.correlation(list(t.columns[:4]), data=path, method=method)
    assert found.estimate[0, 2] == pytest.approx(expected, abs=1e-9)


def screen(n=120, columns=70):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.4
    X = rng.integers(-2, 5, (n, columns)) * (rng.random((n, columns)) < 0.2 + 0.1 * y[:, None])
    X[:, 3] = 0
    return y, X.astype("f4"), np.arange(n) // 8


FORMS = {
    "frame": lambda X: pd.DataFrame(X).add_prefix("g"),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "blocks": lambda X: da.from_array(X, (50, 40)).map_blocks(sparse.csr_array),
}
OPTIONS = {
    "plain": lambda donor: {},
    "cluster": lambda donor: {"cluster": donor},
    "crossed": lambda donor: {"cluster": ud.crossed(donor, np.arange(120) % 11)},
    "groups": lambda donor: {"groupby": donor % 2, "baseline": donor % 5},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("option", OPTIONS)
def test_wide_and_sparse_scores_give_the_results_of_narrow_calls(form, option, monkeypatch):
    monkeypatch.setattr(sparse_columns, "_MOST_COLUMNS", 32)
    y, X, donor = screen()
    options = OPTIONS[option](donor)
    with quiet():
        found = ud.auc(y, FORMS[form](X), **options).to_dataset()
        halves = [
            ud.auc(y, dict(enumerate(own.T)), **options).to_dataset() for own in np.hsplit(X, 2)
        ]
    for name in "estimate", "standard_error", "low", "high":
        np.testing.assert_allclose(
            found[name], np.concatenate([own[name] for own in halves], -1), atol=1e-9
        )


def test_a_sparse_screen_against_scipy():
    y, X, _ = screen()
    found = ud.auc(np.where(np.arange(120) < 3, np.nan, y), sparse.csr_array(X), nan_policy="omit")
    y, X = y[3:], X[3:]
    np.testing.assert_allclose(
        found.estimate, stats.mannwhitneyu(X[y], X[~y])[0] / y.sum() / (~y).sum()
    )
    assert found.test(0.5, adjust="fdr").pvalue_adjusted.sizes == {"model": 70}
    with pytest.raises(ValueError, match="not kept for more than 64"):
        found.pairwise()


def test_kendall_of_sparse_columns_marks_a_constant_one():
    _, X, donor = screen()
    with pytest.warns(UserWarning, match="NaN, for 1 score.*constant"):
        found = ud.kendall_tau(donor, sparse.csc_array(X))
    np.testing.assert_allclose(
        found.estimate, [stats.kendalltau(donor, own)[0] for own in X.T], atol=1e-12
    )


@pytest.mark.parametrize("form", ["frame", "csr"])
def test_a_gap_in_one_of_many_scores(form):
    y, X, _ = screen()
    X[5, 66] = np.nan
    with pytest.raises(ValueError, match=r"66.* has a NaN or missing value in row 5"):
        ud.auc(y, FORMS[form](X))
    found = ud.auc(y, FORMS[form](X), nan_policy="omit")
    assert np.flatnonzero(found.counts["dropped"]).tolist() == [66]
    assert found.estimate[65] == pytest.approx(ud.auc(y, X[:, 65]).estimate)


def test_many_names_beside_data():
    y, X, donor = screen()
    t = FORMS["frame"](X)
    found = ud.auc("y", list(t), data=t.assign(y=y, donor=donor), cluster="donor")
    assert found == ud.auc(y, t, cluster=donor)

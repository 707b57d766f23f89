"""The ROC curve and the area under a part of it."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import chunked, key_ranges_of, quiet
from scipy import stats
from sklearn import metrics

import ustat_dask as ud

RNG = np.random.default_rng(0)
N = 150
Y, USER, W = RNG.random(N) < 0.4, RNG.integers(40, size=N), RNG.lognormal(size=N)
SCORES = {"smooth": RNG.normal(Y), "tied": RNG.normal(Y).round(), "coarse": RNG.normal(Y).round(1)}
LAYOUTS = {
    "in memory": (np.asarray, nullcontext),
    "in key ranges": (lambda x: chunked(x, 40), lambda: key_ranges_of(7)),
}


def given(put, weighted):
    scores = {name: put(own) for name, own in SCORES.items()}
    return (put(Y), scores), {"sample_weight": put(W) if weighted else None}


def height(score, rates, w=None):
    fpr, tpr, _ = metrics.roc_curve(Y, score, sample_weight=w, drop_intermediate=False)
    return np.interp(np.asarray(rates) + 1e-12, fpr, tpr)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_fpr", [0.001, 0.23, 0.9])
def test_partial_area_and_its_influence(layout, weighted, max_fpr):
    (put, context), w = LAYOUTS[layout], W if weighted else np.ones(N)
    arguments, options = given(put, weighted)
    with context(), quiet():
        result = ud.auc(*arguments, max_fpr=max_fpr, influence=True, **options)

    def areas(w):
        each = SCORES.values()
        return np.array(
            [metrics.roc_auc_score(Y, s, sample_weight=w, max_fpr=max_fpr) for s in each]
        )

    assert result.estimate.values == pytest.approx(areas(w))
    for row, step in zip(range(6), np.eye(N) * 1e-6):
        slope = (areas(w * (1 + step)) - areas(w * (1 - step))) / 2e-6
        assert np.asarray(result.influence)[row] == pytest.approx(slope, abs=1e-7)


def test_the_whole_rate_is_the_auc():
    assert ud.auc(Y, SCORES, max_fpr=1) == ud.auc(Y, SCORES)
    nearly = ud.auc(Y, SCORES, max_fpr=1 - 1e-9, cluster=USER)
    xr.testing.assert_allclose(nearly.covariance, ud.auc(Y, SCORES, cluster=USER).covariance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_point_is_on_the_curve(layout, weighted):
    put, context = LAYOUTS[layout]
    arguments, options = given(put, weighted)
    for rates in None, [0.5, 0.013, 0.1]:
        with context():
            curve = ud.roc_curve(*arguments, rates, **options)
        assert rates is None or list(curve.fpr) == rates
        for name, score in SCORES.items():
            expected = height(score, curve.fpr, W if weighted else None)
            assert curve.tpr.sel(model=name).values == pytest.approx(expected)


@pytest.mark.parametrize("name", SCORES)
def test_the_default_points_are_the_corners_and_enclose_the_auc(name):
    score = SCORES[name]
    curve = ud.roc_curve(Y, score)
    passed = score >= curve.threshold.values[:, None]
    assert passed[:, ~Y].mean(axis=1) == pytest.approx(curve.fpr.values)
    assert passed[:, Y].mean(axis=1) == pytest.approx(curve.tpr.values)
    area = np.diff(curve.fpr) @ (curve.tpr.values[:-1] + curve.tpr_left.values[1:]) / 2
    assert area == pytest.approx(metrics.roc_auc_score(Y, score))


def test_a_long_curve_has_few_points():
    y = RNG.random(20_000) < 0.5
    assert 2000 < ud.roc_curve(y, RNG.normal(y)).sizes["fpr"] <= 2048


@pytest.mark.parametrize("layout", LAYOUTS)
def test_errors_against_the_influence_values(layout):
    (put, context), score, rate = LAYOUTS[layout], SCORES["smooth"], 20 / (~Y).sum()
    reach = 2 * np.sqrt(rate * (1 - rate) / (~Y).sum())
    slope = np.diff(height(score, [rate - reach, rate + reach])).item() / (2 * reach)
    passed = score > np.sort(score[~Y])[-21]
    influence = np.where(
        Y, (passed - passed[Y].mean()) / Y.sum(), -slope * (passed - rate) / (~Y).sum()
    )
    with context():
        plain, clustered = (
            ud.roc_curve(put(Y), put(score), rate, cluster=own) for own in (None, put(USER))
        )
    variance = sum(influence[own].var(ddof=1) * own.sum() for own in (Y, ~Y))
    assert plain.standard_error.item() == pytest.approx(np.sqrt(variance))
    by_user = np.sqrt((np.bincount(USER, influence) ** 2).sum() * 40 / 39)
    assert clustered.standard_error.item() == pytest.approx(by_user, rel=0.01)


def test_a_curve_for_each_group():
    with quiet():
        curves = ud.roc_curve(Y, SCORES, [0.2, 0.4], groupby={"half": USER < 20}, cluster=USER)
    assert curves.tpr.dims == ("half", "model", "fpr")
    rows = USER < 20
    alone = ud.roc_curve(
        Y[rows], {n: s[rows] for n, s in SCORES.items()}, [0.2, 0.4], cluster=USER[rows]
    )
    xr.testing.assert_allclose(curves.sel(half=True, drop=True), alone)


def test_the_band_covers():
    rng, sets = np.random.default_rng(1), 600
    y = np.arange(sets * 1500) % 3 == 0
    curves = ud.roc_curve(y, rng.normal(y), 0.1, groupby=np.arange(len(y)) // 1500)
    truth = stats.norm.sf(stats.norm.isf(0.1) - 1)
    assert 0.93 <= ((curves.low < truth) & (truth < curves.high)).mean() <= 0.97


@pytest.mark.parametrize("rates", [-0.1, [0.1, 0.1], 10, np.nan, np.linspace(0, 1, 3000)])
def test_bad_rates(rates):
    with pytest.raises(ValueError, match="fpr"):
        ud.roc_curve(Y, SCORES, rates)


@pytest.mark.parametrize("rate", [0, 10, np.nan])
def test_bad_max_fpr(rate):
    with pytest.raises(ValueError, match="max_fpr"):
        ud.auc(Y, SCORES, max_fpr=rate)


def test_a_threshold_among_ties_tells_its_own_rate():
    y, score = np.arange(40) % 2, np.arange(40) // 8
    point = ud.roc_curve(y, score, fpr=0.3).squeeze()
    assert point.threshold_fpr == pytest.approx((score[y == 0] >= point.threshold.item()).mean())
    assert point.threshold_fpr < 0.3


def test_a_cluster_of_several_columns():
    table = {"y": [0, 1, 0, 1], "s": [1, 2, 3, 4], "a": [1, 1, 2, 2], "b": [1, 2, 1, 2]}
    with pytest.raises(ValueError, match="join them into one"):
        ud.roc_curve("y", "s", data=table, cluster=["a", "b"])


def test_curves_by_several_keys_can_be_saved(tmp_path):
    rng = np.random.default_rng(0)
    y, score = np.arange(400) % 2, rng.normal(size=400)
    ages, sites = pd.cut(rng.uniform(0, 2, 400), [0, 1, 2]), rng.choice(["a", "b"], 400)
    for keys in ages, {"age": ages, "site": sites}:
        curve = ud.roc_curve(y, score, [0.2, 0.5], groupby=keys)
        curve.to_netcdf(tmp_path / "c.nc")
        xr.testing.assert_equal(xr.load_dataset(tmp_path / "c.nc"), curve)
    assert curve.site.values.tolist() == list("abab")


def test_too_many_curves_are_refused():
    rows = np.arange(200_000)
    with pytest.raises(ValueError, match="past the limit of 20,000,000 values; ask for fewer"):
        ud.roc_curve(rows % 2, rows, np.linspace(0, 1, 2048), groupby=rows // 4)

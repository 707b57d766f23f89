"""ROC points at true-positive rates and at cut-offs, and the thresholds of verification."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import key_ranges_of
from scipy.spatial.distance import pdist
from sklearn import metrics

import ustat_dask as ud

RNG = np.random.default_rng(0)
Y = RNG.random(200) < 0.4
T = pd.DataFrame(
    {"y": Y, "a": RNG.normal(Y).round(1), "b": RNG.normal(Y / 2), "site": np.arange(200) % 2}
)
LAZY = xr.Dataset.from_dataframe(T).chunk(60)


@pytest.mark.parametrize("ranges", [1, 5])
def test_at_true_positive_rates(ranges):
    rates = [0.901, 0.301]
    with key_ranges_of(ranges):
        curve = ud.roc_curve("y", "a", tpr=rates, data=LAZY)
    fpr, tpr, thresholds = metrics.roc_curve(T.y, T.a, drop_intermediate=False)
    np.testing.assert_allclose(curve.fpr, np.interp(rates, tpr, fpr))
    np.testing.assert_allclose(curve.threshold, thresholds[np.searchsorted(tpr, rates)])
    np.testing.assert_allclose(curve.threshold_tpr, tpr[np.searchsorted(tpr, rates)])
    by_site = ud.roc_curve("y", "a", tpr=rates, data=T.assign(site=0), groupby="site")
    for own in curve, by_site.squeeze():
        np.testing.assert_allclose(own.threshold_fpr, fpr[np.searchsorted(tpr, rates)])
    mirrored = ud.roc_curve(~T.y, -T.a, 1 - np.array(rates))
    np.testing.assert_allclose(curve.standard_error, mirrored.standard_error)
    np.testing.assert_allclose(curve.low, 1 - mirrored.high.values)


@pytest.mark.parametrize("ranges", [1, 5])
def test_at_cut_offs(ranges):
    with key_ranges_of(ranges):
        curve = ud.roc_curve("y", ["a", "b"], threshold=[0.7, -0.3], data=LAZY.astype("f4"))
    assert curve.tpr.dims == ("model", "threshold")
    for model in "ab":
        for cut in 0.7, -0.3:
            own, passed = curve.sel(model=model, threshold=cut), (T[model] >= cut).groupby(T.y)
            assert [own.fpr, own.tpr] == pytest.approx(passed.mean().tolist())
            assert [own.fpr_standard_error, own.standard_error] == pytest.approx(
                passed.sem().tolist()
            )


@pytest.mark.parametrize("points", [{"tpr": [0.8]}, {"threshold": [0, 1]}])
def test_groups_and_a_baseline(points):
    found = ud.roc_curve("y", "a", baseline="b", data=T, groupby="site", **points)
    for site, rows in T.groupby("site"):
        alone = ud.roc_curve("y", "a", baseline="b", data=rows, **points)
        new, old = (ud.roc_curve("y", own, data=rows, **points) for own in "ab")
        np.testing.assert_allclose(found.fpr.sel(site=site), new.fpr - old.fpr)
        np.testing.assert_allclose(found.standard_error.sel(site=site), alone.standard_error)


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ({"fpr": 0.1, "tpr": 0.9}, "give one of"),
        ({"tpr": 0}, "above 0"),
        ({"threshold": "a"}, "a number"),
    ],
)
def test_bad_points(points, words):
    with pytest.raises(ValueError, match=words):
        ud.roc_curve(T.y, T.a, **points)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_thresholds_of_verification_give_its_rates(metric):
    person = np.arange(400) // 4
    X = RNG.normal(size=(100, 8))[person] + RNG.normal(size=(400, 8)) / 2
    frame = ud.verification(X, person, metric, far=0.01).to_frame()
    genuine, distances = pdist(person[:, None]) == 0, pdist(X, metric)
    eer, tar = (
        distances <= (1 - own if metric == "cosine" else own) for own in frame.threshold[1:]
    )
    assert np.isnan(frame.threshold["auc"])
    assert tar[~genuine].mean() == pytest.approx(0.01, abs=5e-5)
    assert tar[genuine].mean() == pytest.approx(frame.estimate["tar@0.01"], abs=2e-3)
    assert eer[~genuine].mean() == pytest.approx(frame.estimate["eer"], abs=5e-5)


def test_named_values_and_a_mapping():
    @ud.kernel(degrees=1, names=["first", "second"])
    def powers(x):
        return np.stack([x, x * x], axis=1)

    moments = ud.ustat(powers, T.b, influence=True)
    found = moments.apply(lambda a, b: {"variance": b - a * a, "endless": b / (a - a)})
    assert moments.estimate.sel(statistic="first") == pytest.approx(T.b.mean())
    assert found.estimate.sel(statistic="variance") == pytest.approx(T.b.var(ddof=0))
    assert found.to_frame().note.tolist() == ["", "undefined"]
    np.testing.assert_allclose(
        found.influence[:, 0], ((T.b - T.b.mean()) ** 2 - T.b.var(ddof=0)) / 200
    )


@pytest.mark.parametrize("groupby", [None, np.zeros(1020, int)])
def test_a_rate_at_its_bound_goes_by_the_rows_of_its_own_class(groupby):
    y = np.arange(1020) < 20
    point = ud.roc_curve(y, y + np.arange(1020) / 2000, threshold=0.9, groupby=groupby)
    assert point.fpr_high.item() == pytest.approx(1 - 0.025 ** (1 / 1000))  # Clopper and Pearson
    assert point.low.item() == pytest.approx(0.025 ** (1 / 20))

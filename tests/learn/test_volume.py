"""Minimum-volume sets against closed forms and against their own boxes."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

from ustat_dask.learn import MinimumVolumeSet, dyadic

CLOUDS = {
    "six dimensions": lambda rng, n: rng.normal(size=(n, 6)),
    "skewed": lambda rng, n: rng.lognormal(0, 3, (n, 2)),
    "atoms": lambda rng, n: rng.lognormal(size=(n, 2)) * (rng.random((n, 2)) < [0.1, 0.8]),
    "constant column": lambda rng, n: rng.normal(size=(n, 3)) * [1, 0, 1] + 7,
    "flat": lambda rng, n: rng.random((n, 3)),
    "far from 0": lambda rng, n: rng.normal(size=(n, 2)) - 1e9,
    "integers": lambda rng, n: rng.poisson(200, (n, 2)),
}


def normal(n, features=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n, features))


@pytest.mark.parametrize(
    ("cloud", "least"),
    [
        (lambda n, seed: normal(n, 1, seed), 2 * stats.norm.ppf(0.975)),
        (lambda n, seed: normal(n, 2, seed) * [1e-3, 50], 0.05 * np.pi * stats.chi2.ppf(0.95, 2)),
        (
            lambda n, seed: normal(n, 2, seed) + 9 * (np.arange(n) % 2)[:, None],
            2 * np.pi * stats.chi2.ppf(0.95, 2),
        ),
        (lambda n, seed: np.random.default_rng(seed).exponential(size=(n, 1)), np.log(20)),
        (lambda n, seed: normal(n, 2, seed).round(1), np.pi * stats.chi2.ppf(0.95, 2)),
    ],
)
def test_volume_is_near_the_least(cloud, least):
    fitted = MinimumVolumeSet().fit(cloud(200_000, 0))
    assert fitted.volume_ == pytest.approx(least, rel=0.04)
    assert fitted.mass_of(cloud(100_000, 1)) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("name", CLOUDS)
def test_hard_clouds(name):
    rng = np.random.default_rng(0)
    points, fresh = CLOUDS[name](rng, 50_000), CLOUDS[name](rng, 4000)
    fitted = MinimumVolumeSet(0.9).fit(points)
    assert 0.9 <= fitted.mass_ == fitted.contains(points).mean() < 0.903
    assert fitted.mass_of(fresh) == pytest.approx(0.9, abs=0.02)
    low, high = fitted.boxes_[:, 0], fitted.boxes_[:, 1]
    varying = np.ptp(points, axis=0) > 0
    assert fitted.volume_ == pytest.approx((high - low)[:, varying].prod(axis=1).sum(), rel=1e-4)
    within = ((fresh[:, None] >= low) & (fresh[:, None] <= high)).all(axis=2).any(axis=1)
    inside = fitted.contains(fresh)
    assert within[inside].all() and (name == "integers" or (within == inside).all())


def test_an_outlier_costs_nothing():
    points = normal(20_000)
    plain = MinimumVolumeSet().fit(points).volume_
    points[0] = 1e150, -1e150
    assert MinimumVolumeSet().fit(points).volume_ == pytest.approx(plain, rel=0.05)


def test_a_constant_column_is_part_of_the_set():
    fitted = MinimumVolumeSet().fit(normal(2000) * [1, 0])
    assert fitted.contains([[0, 0], [0, 1e-9]]).tolist() == [True, False]
    with pytest.warns(UserWarning, match="points coincide"):
        dot = MinimumVolumeSet(0.5).fit(np.ones((100, 2)))
    assert (dot.volume_, dot.mass_) == (0, 1)
    assert dot.predict([[1, 1], [1, 2]]).tolist() == [1, -1]


def test_the_penalty_prevents_overfitting_and_depth_can_be_limited():
    points, fresh = normal(5000, 4), normal(20_000, 4, 1)
    assert MinimumVolumeSet(penalty=0).fit(points).mass_of(fresh) < 0.1
    assert MinimumVolumeSet().fit(points).mass_of(fresh) > 0.93
    sides = np.ptp(MinimumVolumeSet(penalty=0, max_depth=3).fit(points).boxes_, axis=1)
    assert sides.min() >= np.ptp(points, axis=0).min() / 8.001


def test_lazy_clouds_give_the_same_set(out_of_core, monkeypatch, tmp_path):
    monkeypatch.setattr(dyadic, "MAX_BOXES", 500)
    points = normal(3000)
    points = points[points[:, 0].argsort()]
    frame = pd.DataFrame(points, columns=["a", "b"])
    fitted = MinimumVolumeSet().fit(frame)
    assert len(fitted._region().grid.count(points).keys) <= 500
    da.from_array(points, (700, 1)).to_zarr(tmp_path / "points.zarr")
    array = xr.DataArray(points.T, {"name": ["a", "b"]}, ("name", "row")).chunk(row=900)
    sources = [
        (tmp_path / "points.zarr", None),
        (dd.from_pandas(frame, npartitions=4), None),
        (frame.to_xarray().chunk(1000), None),
        (array, "row"),
    ]
    for source, dim in sources:
        assert np.array_equal(MinimumVolumeSet().fit(source, dim=dim).boxes_, fitted.boxes_)
        assert np.array_equal(fitted.contains(source, dim=dim).compute(), fitted.contains(points))
        assert fitted.mass_of(source, dim=dim) == fitted.mass_


def test_columns_match_by_name():
    frame = pd.DataFrame(normal(2000) * [1, 100], columns=["a", "b"])
    fitted = MinimumVolumeSet().fit(frame)
    assert fitted.mass_of(frame[["b", "a"]].assign(note="x")) == fitted.mass_
    assert fitted.mass_of(xr.DataArray(frame[["b", "a"]]), dim="dim_0") == fitted.mass_
    with pytest.raises(ValueError, match="lack 'b'"):
        fitted.contains(frame.rename(columns={"b": "c"}))
    assert not hasattr(fitted.fit(frame.to_numpy()), "feature_names_in_")


def test_phi_is_reported_and_applied_on_request():
    points = normal(100_000, 1)
    phi = 2 * np.sqrt(4 * np.log(100_001) / 1e5) + np.sqrt(np.log(20) / 1e5)
    for choice, sign in (None, 0), ("subtract", -1), ("add", 1):
        fitted = MinimumVolumeSet(0.8, apply_phi=choice, vc_dimension=2, delta=0.1).fit(points)
        assert fitted.phi_ == pytest.approx(phi)
        assert fitted.mass_ == pytest.approx(0.8 + sign * phi, abs=0.001)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array, np.ma.masked_invalid])
def test_missing_values(wrap):
    points = normal(500)
    points[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        MinimumVolumeSet().fit(wrap(points))
    with pytest.raises(ValueError, match="NaN"):
        np.asarray(MinimumVolumeSet().fit(points[4:]).contains(wrap(points)))
    fitted = MinimumVolumeSet(nan_policy="omit").fit(wrap(points))
    assert fitted.n_points_ == 499 and not np.asarray(fitted.contains(wrap(points)))[3]


@pytest.mark.parametrize(
    ("options", "points", "message"),
    [
        ({"mass": 1}, normal(9), "mass must lie"),
        ({"penalty": -1}, normal(9), "penalty"),
        ({"apply_phi": True}, normal(9), "apply_phi"),
        ({"apply_phi": "add"}, normal(9), "too small for the bound"),
        ({}, normal(9, 21), "limit of 20"),
        ({}, normal(9) * 1e200, "overflows"),
        ({}, da.ones(9), "reshape"),
    ],
)
def test_refusals(options, points, message):
    with pytest.raises(ValueError, match=message):
        MinimumVolumeSet(**options).fit(points)


def test_saving_and_views(tmp_path):
    frame = pd.DataFrame(normal(2000), columns=["<b>", "y"])
    assert "MinimumVolumeSet" in MinimumVolumeSet()._repr_html_()
    fitted = MinimumVolumeSet(0.8).fit(frame)
    fitted.save(tmp_path / "set")
    loaded = MinimumVolumeSet.load(tmp_path / "set")
    assert (loaded.get_params(), loaded.volume_) == (fitted.get_params(), fitted.volume_)
    assert np.array_equal(loaded.contains(frame), fitted.contains(frame))
    assert "&lt;b&gt;" in loaded._repr_html_() and "<b>" not in loaded._repr_html_()


def test_scikit_learn_conventions():
    check_estimator(MinimumVolumeSet(), on_skip=None)

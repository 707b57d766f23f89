"""One statistic per grid cell."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import quiet, small_memory

import ustat_dask as ud

RNG = np.random.default_rng(0)
COORDS = {"lat": [10.0, 20, 30], "lon": ["w", "e"]}
FIELD = xr.DataArray(RNG.normal(size=(3, 40, 2)), COORDS, ("lat", "time", "lon"))
OTHER = xr.DataArray(RNG.normal(size=(40, 2)), {"lon": COORDS["lon"]}, ("time", "lon"))
LABEL = xr.DataArray(np.arange(40) % 2, dims="time")
GAPPY = FIELD.where(RNG.random(FIELD.shape) > 0.2)
GRID = {"dim": "time", "preserve_dims": ("lat", "lon")}


@ud.kernel(degrees=2)
def both(a, b):
    return np.stack([a * b, a > b + 1], axis=1)


CALLS = {
    "gini": lambda f, o, y, **k: ud.ustat("gini", f, **k),
    "kendall": lambda f, o, y, **k: ud.ustat("kendall", (f, o), **k),
    "mmd": lambda f, o, y, **k: ud.ustat("mmd", f, o + 3, **k),
    "scatter": lambda f, o, y, **k: ud.ustat("scatter", (f, y), **k),
    "vector": lambda f, o, y, **k: ud.ustat(both, f, **k),
    "sampled": lambda f, o, y, **k: ud.ustat("distance", f, n_tuples=300, rng=0, **k),
    "weighted": lambda f, o, y, **k: ud.ustat("gini", f, weights=abs(o), **k),
    "auc": lambda f, o, y, **k: ud.auc(y, f, baseline=o, **k),
    "vus": lambda f, o, y, **k: ud.vus(y, f, **k),
    "kendall_tau": lambda f, o, y, **k: ud.kendall_tau(f, o, **k),
    "concordance": lambda f, o, y, **k: ud.concordance(o, risk=f, event=y, **k),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "field", [FIELD, GAPPY, FIELD.chunk(time=7, lat=2)], ids=["plain", "gaps", "chunked"]
)
def test_each_cell_is_its_own_statistic(name, field):
    with quiet():
        result = CALLS[name](field, OTHER, LABEL, nan_policy="omit", **GRID)
        assert result.estimate.dims[:2] == ("lat", "lon")
        for lat in COORDS["lat"]:
            for lon in COORDS["lon"]:
                at = {"lat": lat, "lon": lon}
                columns = field.sel(at).values, OTHER.sel(lon=lon).values, LABEL.values
                cell = CALLS[name](*columns, nan_policy="omit")
                assert result.estimate.sel(at).values == pytest.approx(cell.estimate)
                assert result.standard_error.sel(at).values == pytest.approx(cell.standard_error)
                assert result.confidence_interval().low.sel(at).values == pytest.approx(
                    cell.confidence_interval().low
                )
                assert result.test(0.1).pvalue.sel(at).values == pytest.approx(
                    cell.test(0.1).pvalue
                )
    assert json.loads(json.dumps(result.to_dict()))["coords"]["lon"] == ["w", "e"]
    assert "3 lat x 2 lon" in repr(result)


def test_cells_too_long_for_a_task():
    expected = ud.kendall_tau(FIELD, OTHER, **GRID).estimate
    with small_memory(1000):
        xr.testing.assert_allclose(
            ud.kendall_tau(FIELD.chunk(time=15), OTHER, **GRID).estimate, expected
        )


def test_no_task_per_cell():
    field = xr.DataArray(RNG.normal(size=(12, 200, 100)), dims=("time", "lat", "lon")).chunk(time=3)
    plan = ud.plan("variance", field, **GRID)
    assert plan.n_tasks < 200
    assert "200 lat x 100 lon" in repr(plan)
    np.testing.assert_allclose(plan.run().estimate, field.var("time", ddof=1))


def test_a_field_without_the_dimension_is_the_same_in_every_row():
    error = ud.kernel(degrees=1)(lambda row: abs(row[0] - row[1]))
    truth = FIELD.mean("time")
    result = ud.ustat(error, (FIELD, truth), **GRID)
    np.testing.assert_allclose(result.estimate, abs(FIELD - truth).mean("time"))
    one = ud.ustat(error, (FIELD[0, :, 0], truth[0, 0]))
    assert one.estimate == pytest.approx(result.estimate[0, 0].item())


def test_an_undefined_cell_is_nan_with_a_warning():
    masked = FIELD.where(FIELD.lat != 20)
    with pytest.raises(ValueError, match="at lat=20.0, lon=w: sample 1 has a NaN"):
        ud.ustat("gini", masked, **GRID)
    with pytest.warns(UserWarning, match="undefined, and NaN, in 2 cells; at lat=20.0, lon=w"):
        result = ud.ustat("gini", masked, nan_policy="omit", **GRID)
    assert np.isnan(result.estimate).values.tolist() == [[False] * 2, [True] * 2, [False] * 2]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([FIELD, FIELD[::-1]], GRID, "disagree on the preserved dimension 'lat'"),
        ([FIELD, FIELD[:2]], GRID, "disagree on the preserved dimension 'lat'"),
        (
            [FIELD, FIELD],
            {"dim": "time", "preserve_dims": "depth"},
            "no sample has the dimension 'depth'",
        ),
        ([FIELD, FIELD], {"dim": "lat", "preserve_dims": "lat"}, "cannot be both"),
        ([FIELD, FIELD], {"preserve_dims": "lat"}, "name that of the rows"),
        ([FIELD, FIELD[..., ::-1]], {"dim": "time", "preserve_dims": "lat"}, "same order"),
    ],
)
def test_bad_grids(samples, options, message):
    with pytest.raises(ValueError, match=message):
        ud.ustat("energy", *samples, **options)

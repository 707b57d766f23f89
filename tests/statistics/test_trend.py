import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import chunked
from scipy import stats

import ustat_dask as ud
from ustat_dask.cli import main
from ustat_dask.statistics.trends import series


def noisy(seed, n):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return 0.1 * x + rng.standard_t(2, n), x


def all_slopes(y, x, season):
    i, j = np.nonzero((x[:, None] < x) & (season[:, None] == season))
    return (y[j] - y[i]) / (x[j] - x[i])


def test_the_published_values(data):
    rhine = ud.trend("sediment", "year", data=data / "trends" / "maxau.csv")
    found = rhine.estimate, *rhine.confidence_interval(), rhine.statistic
    assert found == pytest.approx((-0.2876138824, -0.4196476782, -0.1519025875, -3.844451666))
    seasonal = ud.trend("temperature", "year", data=data / "trends" / "nottem.csv", within="month")
    assert (seasonal.estimate, seasonal.statistic) == pytest.approx((0.05, 2.091891959))


@pytest.mark.parametrize("most", [0, series.MOST_SLOPES])
@pytest.mark.parametrize("tied", ["nothing", "y", "x"])
@pytest.mark.parametrize("n", [5, 40, 400])
def test_it_agrees_with_scipy(n, tied, most, monkeypatch):
    monkeypatch.setattr(series, "MOST_SLOPES", most)
    y, x = noisy(n, n)
    y, x = (np.round(own) if name == tied else own for name, own in (("y", y), ("x", x)))
    found = ud.trend(chunked(y, 150), chunked(x, 150))
    for level in 0.5, 0.9, 0.95, 0.99:
        ours = found.estimate, found.intercept, *found.confidence_interval(level)
        assert ours == pytest.approx(tuple(stats.theilslopes(y, x, level)), abs=1e-12)
    assert found.tau == pytest.approx(stats.kendalltau(x, y).statistic)


@pytest.mark.parametrize("most", [0, series.MOST_SLOPES])
@pytest.mark.parametrize("slope", [0, 1, -0.3])
def test_seasons_and_ties_in_both(slope, most, monkeypatch):
    monkeypatch.setattr(series, "MOST_SLOPES", most)
    x, noise, season = np.random.default_rng(0).integers([12, 3, 4], size=(900, 3)).T
    y, slopes = (
        slope * x + noise + 10 * season,
        all_slopes(slope * x + noise + 10 * season, x, season),
    )
    found = ud.trend(y, x, within=season.astype(str))
    assert found.estimate == pytest.approx(np.median(slopes), abs=1e-12)
    assert found.n_total == len(slopes)
    s, plain = np.sign(all_slopes(y, x, 0 * x)).sum(), ud.trend(y, x)
    z = stats.norm.isf(stats.kendalltau(x, y, alternative="greater" if s > 0 else "less").pvalue)
    assert abs(plain.statistic) == pytest.approx(z * (abs(s) - 1) / abs(s))


def test_a_long_series_and_a_perfect_line():
    y, x = noisy(0, 20_000)
    slope = ud.trend(y, x).estimate
    assert abs(stats.kendalltau(x, y - slope * x).statistic) < 2e-8
    whole = np.round(y + 0.9 * np.round(x)), np.round(x)  # millions of pairs share the slope 1
    assert ud.trend(*whole).estimate == 1
    assert tuple(ud.trend(3 * np.arange(5000), np.arange(5000)).confidence_interval()) == (3, 3)


@pytest.mark.parametrize("options", [{}, {"serial": True}, {"cluster": np.arange(90) // 3}])
def test_each_cell_is_its_own_series(options):
    values = np.random.default_rng(0).normal(size=(90, 2, 3)).cumsum(axis=0).round(1)
    values[::7, 0, 0], values[:, 1, 2] = np.nan, 4
    grid, time = (
        xr.DataArray(values, dims=("t", "a", "b")),
        xr.DataArray(np.arange(90) ** 1.1, dims="t"),
    )
    on_grid = {k: xr.DataArray(v, dims="t") if np.ndim(v) else v for k, v in options.items()}
    with pytest.warns(UserWarning, match="in 1 cell; at a=1, b=2: y is constant"):
        found = ud.trend(
            grid.chunk(t=40), time, dim="t", preserve_dims=("a", "b"), nan_policy="omit", **on_grid
        )
    frame, names = found.to_frame(), ["estimate", "low", "high", "intercept", "tau", "pvalue"]
    for cell in (0, 0), (1, 1):
        alone = ud.trend(values[:, *cell], time.values, nan_policy="omit", **options).to_frame()
        np.testing.assert_allclose(frame.loc[cell, names].astype(float), alone[names].iloc[0])
    assert frame.note.iloc[-1] == "undefined" and "pvalue fdr" in repr(found)
    fdr = stats.false_discovery_control(frame.pvalue[:-1])
    np.testing.assert_allclose(found.to_dataset().pvalue_fdr.values.ravel()[:-1], fdr)


def test_groups_on_a_cluster(client):
    (y, x), group = noisy(1, 300), np.arange(300) % 3
    found = ud.trend(chunked(y, 70), chunked(x, 70), groupby=group)
    expected = [stats.theilslopes(y[group == g], x[group == g]).slope for g in range(3)]
    np.testing.assert_allclose(found.estimate, expected)
    assert len(found.pairwise("group")) == 3


@pytest.mark.parametrize(
    ("calendar", "days"), [("standard", 365.2425), ("360_day", 360), ("noleap", 365)]
)
def test_dates_of_any_calendar(calendar, days):
    if calendar != "standard":
        pytest.importorskip("cftime")
    time = xr.date_range("1970-01-11", periods=50, freq="10D", calendar=calendar)
    y = xr.DataArray(np.arange(1, 51.0), {"time": time})
    for x in y.time, y.time.values:
        found = ud.trend(y, x, per="year")
        assert (found.estimate, found.intercept) == pytest.approx((days / 10, 0), abs=1e-9)
    assert ud.trend(y, y.time, "week").estimate == pytest.approx(0.7)


def test_long_integers_keep_their_gaps():
    assert ud.trend([0, 2, 4, 6], 2**60 + np.arange(4)).estimate == 2


@pytest.mark.parametrize("correlation", [0.5, 0.8])
def test_serial_holds_the_level(correlation):
    values = np.random.default_rng(0).normal(size=(300, 1000))
    for t in range(1, 300):
        values[t] += correlation * values[t - 1]
    y, x = xr.DataArray(values[100:], dims=("t", "run")), xr.DataArray(np.arange(200), dims="t")
    found, naive = (
        ud.trend(y, x, dim="t", preserve_dims="run", serial=own) for own in (True, False)
    )
    low, high = found.confidence_interval()
    assert 0.03 < (found.pvalue < 0.05).mean() < 0.08 < 0.2 < (naive.pvalue < 0.05).mean()
    assert ((low < 0) & (high > 0)).mean() > 0.92


def test_its_test_rejects_what_its_interval_leaves_out():
    found = ud.trend(*noisy(2, 60))
    for level in 0.3, 0.8, 0.95, 0.9999:
        for end in found.confidence_interval(level):
            assert found.test(end).pvalue == pytest.approx(1 - level)


@pytest.mark.parametrize(
    ("y", "x", "per", "message"),
    [
        ([1, 1, 1], [1, 2, 3], None, "y is constant"),
        ([1, 2, 3], [5, 5, 5], None, "x is constant"),
        ([1, 2, 3], [1, 2, np.inf], None, "infinite"),
        ([1, 2, 3], [1, 2, 3], "year", "per applies to dates"),
        ([1, 2, 3], pd.date_range("2020", periods=3), None, "per must name the unit"),
        ([1, 2, 3], ["a", "b", "c"], None, "holds text"),
    ],
)
def test_bad_input(y, x, per, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.trend(y, x, per)


def test_the_command_line(tmp_path, capsys):
    days = pd.date_range("2000", periods=60, freq="MS")
    table = pd.DataFrame({"v": noisy(0, 60)[0], "day": days, "month": days.month})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    words = f"run trend {path} --value v --value day --per year --within month --json"
    assert main(words.split()) == 0
    expected, found = (
        ud.trend(table.v, days, "year", within=days.month),
        json.loads(capsys.readouterr().out),
    )
    assert found["estimate"] == pytest.approx(expected.estimate)
    assert found["counts"]["pvalue"] == pytest.approx(expected.pvalue)

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import chunked, long_except
from scipy import signal, stats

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
    rhine = ud.trend("sediment", "year", data=data / "trends" / "maxau.csv", serial=False)
    found = rhine.estimate, *rhine.confidence_interval(), rhine.statistic
    assert found == pytest.approx((-0.2876138824, -0.4196476782, -0.1519025875, -3.844451666))
    seasonal = ud.trend(
        "temperature", "year", data=data / "trends" / "nottem.csv", within="month", serial=False
    )
    assert (seasonal.estimate, seasonal.statistic) == pytest.approx((0.05, 2.091891959))


@pytest.mark.parametrize("most", [0, series.MOST_SLOPES])
@pytest.mark.parametrize("tied", ["nothing", "y", "x"])
@pytest.mark.parametrize("n", [5, 40, 400])
def test_it_agrees_with_scipy(n, tied, most, monkeypatch):
    monkeypatch.setattr(series, "MOST_SLOPES", most)
    y, x = noisy(n, n)
    y, x = (np.round(own) if name == tied else own for name, own in (("y", y), ("x", x)))
    found = ud.trend(chunked(y, 150), chunked(x, 150), serial=False)
    slopes = all_slopes(y, x, 0 * x)
    for level in 0.5, 0.9, 0.95, 0.99:
        low, high = found.confidence_interval(level)
        # SciPy clips an end that Sen's ranks do not reach.
        ours = found.estimate, found.intercept, max(low, slopes.min()), min(high, slopes.max())
        assert ours == pytest.approx(tuple(stats.theilslopes(y, x, level)), abs=1e-12)
        assert np.isfinite(high - low) or (n == 5 and level >= 0.9)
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
    s, plain = np.sign(all_slopes(y, x, 0 * x)).sum(), ud.trend(y, x, serial=False)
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
    values[::7, 0, 0], values[1:, 1, 2] = np.nan, np.nan
    grid, time = (
        xr.DataArray(values, dims=("t", "a", "b")),
        xr.DataArray(np.arange(90) ** 1.1, dims="t"),
    )
    on_grid = {k: xr.DataArray(v, dims="t") if np.ndim(v) else v for k, v in options.items()}
    with pytest.warns(UserWarning, match="in 1 cell; at a=1, b=2: .* 1 row"):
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
    for level in 0.5, 0.9, 0.95, 0.999:
        for end in found.confidence_interval(level):
            assert found.test(end).pvalue == pytest.approx(1 - level)


@pytest.mark.parametrize("level", [0.6, 0.8, 0.93, 0.9999])
def test_the_ends_of_any_level_are_exact_or_wider(level):
    y, x = noisy(2, 60)
    low, high = ud.trend(y, x, serial=False).confidence_interval(level)
    _, _, exact_low, exact_high = stats.theilslopes(y, x, level)
    assert low <= exact_low < exact_high <= high


def test_a_series_too_short_for_an_interval():
    found = ud.trend([1, 2.5, 3.1], [0, 1, 2])
    assert found.confidence_interval() == (-np.inf, np.inf)
    assert found.test(0).pvalue > 0.05
    assert "too few rows to bound the interval" in repr(found)


def of_autoregressive(points, correlation, slope=0.0, **options):
    x, noise = np.arange(points), np.random.default_rng(0).normal(size=(2000, 100 + points))
    y = signal.lfilter([1], [1, -correlation], noise)[:, 100:] + slope * x
    return ud.trend(y.ravel(), np.tile(x, 2000), groupby=np.arange(2000).repeat(points), **options)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.6, 0.8])
@pytest.mark.parametrize("points", long_except([30, 60, 200, 500], 30))
def test_the_default_finds_no_trend_in_autocorrelated_noise(points, correlation):
    assert (of_autoregressive(points, correlation).pvalue < 0.05).mean() <= 0.075


def test_the_default_keeps_its_power_and_is_the_wider_of_two():
    default, textbook, serial = (
        of_autoregressive(60, 0, 0.02, serial=s) for s in (None, False, True)
    )
    assert (default.pvalue < 0.05).mean() >= (textbook.pvalue < 0.05).mean() - 0.07
    noted = default.to_frame().note.to_numpy() == "allows for autocorrelation"
    assert 0.05 < noted.mean() < 0.3
    np.testing.assert_allclose(default.pvalue[~noted], textbook.pvalue[~noted])
    np.testing.assert_allclose(
        default.pvalue[noted], np.maximum(serial.pvalue, textbook.pvalue)[noted]
    )
    lows = [own.confidence_interval().low[noted] for own in (default, textbook, serial)]
    np.testing.assert_allclose(lows[0], np.minimum(*lows[1:]))


def test_rounding_is_no_autocorrelation():
    x = np.arange(200)
    assert ud.trend(0.1 * x + 7, x).pvalue == ud.trend(x, x, serial=False).pvalue


@pytest.mark.parametrize(
    ("y", "x", "per", "message"),
    [
        ([1, 2, 3], [-1e308, 0, 1e308], None, "differences of x overflow"),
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


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
def test_centuries_of_dates(unit):
    times = pd.to_datetime(["1700", "1850", "2000"]).as_unit(unit)
    assert ud.trend([0, 1, 2], times, "century").estimate == pytest.approx(2 / 3, rel=1e-4)
    lags = pd.to_timedelta([-60_000, 0, 60_000], "D").as_unit(unit)
    assert ud.trend([0, 1, 2], lags, "day").estimate == pytest.approx(1 / 60_000)
    assert ud.trend([0, 1, 2], [-(2**63), 0, 2**63 - 1]).estimate == pytest.approx(2.0**-63)


@pytest.mark.parametrize("stations", [1, 4])
def test_serial_goes_by_the_times(stations):
    rng = np.random.default_rng(0)
    wave = signal.lfilter([1], [1, -0.8], rng.normal(size=200))
    x = np.arange(200).repeat(stations)
    y = wave[x] + 0.1 * rng.normal(size=len(x))
    expected = ud.trend(y, x, serial=True)
    assert expected.standard_error > 2 * ud.trend(y, x, serial=False).standard_error
    melted = np.arange(len(x)).reshape(200, stations).T.ravel()
    for order in rng.permutation(len(x)), melted:
        own_y, own_x = y[order], x[order]
        on_a_grid = xr.DataArray([own_y], dims=["cell", "t"]), xr.DataArray(own_x, dims="t")
        for found in (
            ud.trend(own_y, own_x, serial=True),
            ud.trend(own_y, own_x, serial=True, groupby=np.zeros(len(x))),
            ud.trend(*on_a_grid, serial=True, dim="t", preserve_dims="cell"),
        ):
            assert np.ravel(found.standard_error) == pytest.approx([expected.standard_error])
            assert np.ravel(found.pvalue) == pytest.approx([expected.pvalue])


def test_serial_refuses_dates_out_of_order_elsewhere():
    values = pd.Series(noisy(0, 50)[0], pd.date_range("2000", periods=50, name="time"))
    shuffled = values.sample(frac=1, random_state=0)
    for own in shuffled, shuffled.to_xarray():
        with pytest.raises(ValueError, match="out of order; sort"):
            ud.ustat("gini", own, serial=True)
    with pytest.raises(ValueError, match="out of order; sort"):
        ud.kendall_tau(shuffled.index, shuffled.to_numpy(), serial=True)


@pytest.mark.parametrize("case", ["near times", "tiny values", "tiny times", "huge values"])
def test_a_long_series_at_the_ends_of_float64(case, monkeypatch):
    y, x = noisy(0, 300)[0], np.arange(300.0)
    x[1] = 1e-310 if case == "near times" else 1
    y *= {"tiny values": 1e-318, "huge values": 1e300}.get(case, 1)
    x *= 1e-315 if case == "tiny times" else 1

    def outcome():
        try:
            return ud.trend(y, x).estimate
        except ValueError as error:
            return str(error)

    short = outcome()
    monkeypatch.setattr(series, "MOST_SLOPES", 0)
    assert outcome() == (short if isinstance(short, str) else pytest.approx(short, rel=1e-9))
    if case == "near times":
        with np.errstate(over="ignore"):
            assert short == pytest.approx(np.median(all_slopes(y, x, np.zeros(300))))


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("n", [30, 3000])
def test_a_constant_series_has_no_trend(n, serial):
    found = ud.trend(np.full(n, 7.0), np.arange(n), serial=serial)
    assert (found.estimate, found.pvalue, found.intercept) == (0, 1, 7)
    assert "Mann-Kendall" in repr(found)
    cells = xr.DataArray([np.zeros(n), noisy(0, n)[0]], {"t": np.arange(n)}, ["cell", "t"])
    found = ud.trend(cells, "t", serial=serial, dim="t", preserve_dims="cell")
    assert (found.estimate[0], found.pvalue[0]) == (0, 1)


def test_coordinates_by_name_and_units():
    time = pd.date_range("1990", periods=60, freq="MS")
    values = np.random.default_rng(0).normal(size=(60, 2))
    coords = {"time": time, "lat": [1, 2], "height": 2.0}
    heat = xr.DataArray(values, coords, ["time", "lat"], attrs={"units": "K"})
    options = {"per": "decade", "dim": "time", "preserve_dims": "lat"}
    found = ud.trend(heat, "time", within="time.month", **options)
    assert found == ud.trend(heat, heat.time, within=heat.time.dt.month, **options)
    dataset = found.to_dataset()
    for own in found.estimate, found.confidence_interval().low, dataset.standard_error:
        assert (own.attrs["units"], own.height) == ("K per decade", 2)
    assert "units" not in {*dataset.pvalue.attrs, *found.test(0).pvalue.attrs}
    assert "K per decade" in repr(ud.trend(heat[:, 0], "time", "decade"))
    early, late = heat[:24, 0], heat[24:, 1]
    by_name = ud.ustat("auc", early, late, groupby="time.quarter")
    assert by_name == ud.ustat(
        "auc", early, late, groupby=[early["time.quarter"], late["time.quarter"]]
    )
    assert "lat" not in by_name.estimate.coords
    assert ud.ustat("variance", early).to_dict()["units"] == "(K)^2"

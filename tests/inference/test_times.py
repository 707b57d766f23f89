"""`serial=times`, and the groups of `within` as a series."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, key_ranges_of, quiet, small_memory, tasks_of
from numpy.testing import assert_allclose
from scipy import signal

import ustat_dask as ud
from ustat_dask.inference import times

RNG = np.random.default_rng(0)
N = 1200
A, B = signal.lfilter([1], [1, -0.7], RNG.normal(size=(2, N)))
Y, ORDER, DAY = A + B > 0, RNG.permutation(N), np.arange(N) // 6

CALLS = {
    "auc": lambda to, **o: ud.auc(to(Y), to(A), **o),
    "average_precision": lambda to, **o: ud.average_precision(to(Y), to(A), **o),
    "kendall_tau": lambda to, **o: ud.kendall_tau(to(A), to(B), **o),
    "distance": lambda to, **o: ud.ustat("distance", to(np.c_[A, B]), design="complete", **o),
    "distance_correlation": lambda to, **o: ud.distance_correlation(to(A), to(A + B), **o),
}


def numbers(result):
    return np.ravel([result.standard_error, *result.confidence_interval()])


def shuffled(values):
    return values[ORDER]


def by_cosines(sums):
    count, at = int(0.4 * len(sums) ** (2 / 3)), (np.arange(len(sums)) + 0.5) / len(sums)
    return np.mean([2 * (sums @ np.cos(np.pi * j * at)) ** 2 for j in range(1, count + 1)])


@pytest.mark.parametrize("name", CALLS)
def test_times_in_any_order_give_the_error_of_sorted_rows(name):
    expected, uneven = numbers(CALLS[name](np.asarray, serial=True)), ORDER**2 - 5000
    assert_allclose(numbers(CALLS[name](shuffled, serial=uneven)), expected)
    assert_allclose(numbers(CALLS[name](shuffled, serial=uneven, groupby=0 * DAY)), expected)
    with small_memory(4000), nullcontext() if name == "distance" else key_ranges_of(3):
        found = CALLS[name](lambda own: chunked(shuffled(own), 300), serial=uneven)
    assert_allclose(numbers(found), expected)


def test_a_curve_and_a_test_take_times():
    curves = (
        ud.roc_curve(Y, A, 0.2, serial=True),
        ud.roc_curve(Y[ORDER], A[ORDER], 0.2, serial=ORDER),
    )
    assert_allclose(*(own.standard_error for own in curves))
    stored = ud.independence_test(A, B, serial=True, rng=0).pvalue
    assert_allclose(ud.independence_test(A, B, serial=np.arange(N), rng=0).pvalue, stored)
    assert ud.two_sample_test(A, B, serial=[DAY, DAY], rng=0).pvalue > 0.05


@pytest.mark.parametrize("unit", ["i8", "f4", "M8[D]", "M8[M]", "M8[ns]", "m8[h]"])
def test_the_rows_of_one_time_are_one_unit(unit):
    influence = ud.kendall_tau(A, B, influence=True).influence
    table = pd.DataFrame({"a": A, "b": B}).iloc[ORDER]
    found = ud.kendall_tau("a", "b", data=table, serial=(DAY - 50)[ORDER].astype(unit))
    assert_allclose(found.standard_error**2, by_cosines(np.bincount(DAY, influence)))


def test_each_group_is_a_series_of_its_own_times():
    table = pd.DataFrame({"a": A, "b": B, "day": DAY, "site": DAY % 3}).iloc[ORDER]
    each = [ud.kendall_tau("a", "b", data=own, serial="day") for _, own in table.groupby("site")]
    expected = np.array(list(map(numbers, each))).T.ravel()
    assert_allclose(
        numbers(ud.kendall_tau("a", "b", data=table, serial="day", groupby="site")), expected
    )
    with tasks_of(100, 150):
        found = ud.kendall_tau("a", "b", data=table, serial="day", groupby="site")
    assert_allclose(numbers(found), expected)


def test_too_many_times_are_joined_whatever_the_chunks(monkeypatch):
    exact = ud.auc(Y, A, serial=True).standard_error
    monkeypatch.setattr(times, "_MOST_TIMES", 1000)
    joined = numbers(CALLS["auc"](shuffled, serial=ORDER))
    assert joined[0] != exact
    assert 0.6 * exact < joined[0] < 1.4 * exact
    assert_allclose(numbers(CALLS["auc"](shuffled, serial=ORDER, groupby=0 * DAY)), joined)
    with small_memory(4000), key_ranges_of(3):
        found = CALLS["auc"](lambda own: chunked(shuffled(own), 300), serial=ORDER)
    assert_allclose(numbers(found), joined)


def test_very_many_times_give_about_the_error_of_sorted_rows():
    x = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=300_000))
    order = np.random.default_rng(1).permutation(len(x))
    expected = ud.ustat("variance", x, serial=True).standard_error
    assert_allclose(
        ud.ustat("variance", x[order], serial=order).standard_error, expected, rtol=0.01
    )


def test_the_groups_of_within_are_a_series():
    each = ud.ustat("gini", A, groupby=DAY).estimate.values
    expected, options = by_cosines((each - each.mean()) / len(each)), {"average": "groups"}
    for x, day, serial in (A, DAY, True), (A[ORDER], DAY[ORDER], DAY[ORDER]):
        assert_allclose(
            ud.ustat("gini", x, within=day, serial=serial, **options).standard_error ** 2, expected
        )
        with tasks_of(100, 150):
            found = ud.ustat("gini", x, within=day, serial=serial, **options)
        assert_allclose(found.standard_error**2, expected)
    assert "groups in time order" in repr(found)


@pytest.mark.parametrize(("of_days", "of_stations"), [(1, 0), (0, 1), (0.5, 0.2)])
def test_a_panel_of_sampled_stations_that_share_their_days_is_covered(of_days, of_stations):
    rng, shape = np.random.default_rng(0), (400, 12, 100)
    group, station, day = np.indices(shape).reshape(3, -1)
    x = of_days * rng.normal(size=(400, 1, 100)) + rng.normal(size=shape)
    x = x * (1 + of_stations * rng.uniform(-0.5, 0.5, (400, 12, 1)))
    options = {"groupby": group, "within": station, "average": "groups", "serial": day}
    low, high = ud.ustat("gini", x.ravel(), **options).confidence_interval()
    truth = 2 * ((1 + of_days**2) / np.pi) ** 0.5
    assert 0.92 <= ((low < truth) & (truth < high)).mean() <= 0.99


def test_memory_changes_nothing_for_a_panel():
    options = {"within": np.arange(N) % 12, "average": "groups", "serial": np.arange(N) // 12}
    expected = numbers(ud.auc(Y, A, **options))
    with tasks_of(50, 60):
        assert_allclose(numbers(ud.auc(Y, A, **options)), expected)


def test_fixed_groups_with_times():
    options = {"within": DAY % 4, "average": "tuples", "cluster": False}
    expected = numbers(ud.auc(Y, A, serial=True, **options))
    assert_allclose(numbers(ud.auc(Y, A, serial=np.arange(N), **options)), expected)
    with tasks_of(100, 150):
        assert_allclose(ud.auc(Y, A, serial=np.arange(N), **options).standard_error, expected[0])


def test_bad_times():
    with pytest.raises(ValueError, match="serial.*missing value in row 3"):
        ud.auc(Y, A, serial=np.where(np.arange(N) == 3, np.nan, DAY))
    with pytest.raises(TypeError, match="serial.*text"):
        ud.auc(Y, A, serial=DAY.astype(str))
    with pytest.raises(TypeError, match="serial must be True, False or a time"):
        ud.auc(Y, A, serial=3)
    with pytest.raises(ValueError, match="those of a trend are its x"):
        ud.trend(A, DAY, serial=DAY)
    with pytest.warns(UserWarning, match="too little time"):
        assert np.isnan(ud.auc(Y, A, serial=0 * DAY).standard_error)
    with quiet():
        assert np.isnan(ud.auc(Y, A, serial=0 * DAY, groupby=DAY % 2).standard_error).all()

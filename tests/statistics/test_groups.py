"""`groupby`: each group's result is that of a call on its rows alone."""

from contextlib import nullcontext
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import CASES, chunked, long_except, quiet, tasks_of

import ustat_dask as ud
from ustat_dask.designs.groups.scheme import Grouping

RNG = np.random.default_rng(0)
N = 400
GROUP = RNG.choice(list("abcdefg"), N, p=[0.55, 0.2, 0.1, 0.07, 0.05, 0.02, 0.01])
Y, LEVEL = RNG.random(N) < 0.4, RNG.integers(3, size=N)
A, B, C = (np.round(RNG.normal(Y * gap + LEVEL / 2), 1) for gap in (1, 0.5, 0))
TIME, USER = RNG.integers(20, size=N) - 2 * A, RNG.integers(60, size=N)
WEIGHT = RNG.lognormal(size=N) * (RNG.random(N) > 0.05)
LOG = pd.DataFrame(
    {
        "group": GROUP,
        "y": Y,
        "level": LEVEL,
        "a": A,
        "b": B,
        "c": C,
        "time": TIME.round(),
        "user": USER,
        "w": WEIGHT,
    }
)

METRICS = {
    "auc": lambda **k: ud.auc("y", "a", **k),
    "models": lambda **k: ud.auc("y", ["a", "b", "c"], **k),
    "weighted": lambda **k: ud.auc("y", ["a", "b"], baseline="c", sample_weight="w", **k),
    "partial": lambda **k: ud.auc("y", ["a", "b"], max_fpr=0.3, **k),
    "vus": lambda **k: ud.vus("level", ["a", "b"], labels=[0, 1, 2], sample_weight="w", **k),
    "tau": lambda **k: ud.kendall_tau("time", ["a", "b"], baseline="c", **k),
    "tau-a": lambda **k: ud.kendall_tau("time", "a", variant="a", sample_weight="w", **k),
    "concordance": lambda **k: ud.concordance("time", risk=["a", "b"], event="y", **k),
    "weighted c": lambda **k: ud.concordance("time", risk="a", event="y", sample_weight="w", **k),
    "weighted kernel": lambda **k: ud.ustat("distance", ["a", "b"], weights="w", **k),
}
ERRORS = {"rows": {}, "clusters": {"cluster": "user"}, "serial": {"serial": True}}
LAYOUTS = {"one task": None, "many tasks": 400, "oversized": 60}


def stored(layout, table=LOG):
    return table if layout == "one task" else dd.from_pandas(table, npartitions=5)


def limited(layout):
    return nullcontext() if LAYOUTS[layout] is None else tasks_of(40, LAYOUTS[layout])


def assert_same(grouped, label, alone, adjusted=True):
    def at(values):
        return values.sel({grouped._group_dim: label}).values

    close = {"abs": 1e-9, "nan_ok": True}
    assert at(grouped.estimate) == pytest.approx(np.asarray(alone.estimate), **close)
    assert at(grouped.standard_error) == pytest.approx(np.asarray(alone.standard_error), **close)
    for method in ["normal", "adjusted"][: 1 + adjusted]:
        low = np.asarray(alone.confidence_interval(method=method).low)
        mine = at(grouped.confidence_interval(method=method).low)
        assert mine == pytest.approx(low, abs=1e-6, nan_ok=True)
    for name in alone.counts.keys() - {"mean_of_comparable"}:
        assert at(grouped.counts[name]) == alone.counts[name]
    if np.size(alone.estimate) > 1:
        assert at(grouped.covariance) == pytest.approx(alone.covariance.values, **close)


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("layout", long_except(list(LAYOUTS), "one task", "oversized"))
def test_each_group_is_a_call_of_its_own(layout, name, error):
    call = METRICS[name]
    with quiet():
        with limited(layout):
            result = call(
                data=stored(layout), groupby="group", influence=error == "rows", **ERRORS[error]
            )
        assert list(result.estimate.group) == list("abcdefg")
        influence = np.asarray(result.influence)
        for label, rows in LOG.groupby("group"):
            try:
                alone = call(data=rows, influence=True, **ERRORS[error])
            except ValueError:
                assert result.estimate.sel(group=label).isnull().all()
                assert error != "rows" or np.isnan(influence[rows.index]).all()
                continue
            assert_same(result, label, alone)
            if error == "rows":
                assert influence[rows.index] == pytest.approx(alone.influence, abs=1e-9)


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("layout", long_except(list(LAYOUTS), "one task"))
def test_every_kernel_by_group(layout, name, error):
    case, rng = CASES[name], np.random.default_rng(1)
    samples = case.make(rng, 70)
    sizes = [len(own[0] if isinstance(own, tuple) else own) for own in samples]
    keys = [rng.choice(4, n, p=[0.6, 0.25, 0.13, 0.02]) for n in sizes]
    ids = [rng.integers(9, size=n) for n in sizes]

    def run(samples, ids, **options):
        kinds = {"rows": {}, "clusters": {"cluster": ids}, "serial": {"serial": True}}
        return ud.ustat(case.kernel, *samples, design="complete", **kinds[error], **options)

    def rows(sample, own):
        return tuple(f[own] for f in sample) if isinstance(sample, tuple) else sample[own]

    with quiet():
        with nullcontext() if layout == "one task" else tasks_of(10, LAYOUTS[layout] // 4):
            lazy = samples if layout == "one task" else [chunked(own, 25) for own in samples]
            result = run(lazy, ids, groupby=keys if len(keys) > 1 else keys[0])
        for label in range(3):
            masks = [own == label for own in keys]
            alone = run(list(map(rows, samples, masks)), list(map(rows, ids, masks)))
            assert_same(result, label, alone)
            assert result.counts["n"][label] == sum(map(np.sum, masks))


@pytest.mark.parametrize("design", ["replacement", "balanced", "subsample"])
def test_a_named_design_draws_in_each_group_what_it_would_alone(design):
    options = {"design": design, "n_tuples": 3000, "rng": 3, "cluster": "user"}
    with quiet():
        result = ud.ustat("gini", "a", data=LOG, groupby="y", **options)
        for label, rows in LOG.groupby("y"):
            assert_same(result, label, ud.ustat("gini", "a", data=rows, **options))
    assert (result.design, result.seed) == (design, 3)


@pytest.mark.parametrize("name", [*METRICS, "gini", "variance", "distance"])
def test_many_groups_take_no_call_each(name):
    call = METRICS.get(name, lambda **k: ud.ustat(name, "a", **k))
    with (
        mock.patch.object(Grouping, "_alone", autospec=True, side_effect=Grouping._alone) as alone,
        quiet(),
    ):
        result = call(data=LOG, groupby="user")
    assert result.estimate.sizes["user"] == 60
    assert alone.call_count <= 1  # it finds why the first undefined group is


def test_the_parts_of_a_table_take_its_keys():
    with quiet():
        parts = ud.ustat("auc", *ud.split(A, Y), groupby=LOG.group, cluster=USER)
        table = ud.auc(Y, A, groupby=LOG.group, cluster=USER)
    xr.testing.assert_allclose(parts.standard_error, table.standard_error)
    xr.testing.assert_allclose(parts.estimate, table.estimate)


DAYS = pd.Series(pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")[LEVEL])
KEYS = {
    "negative numbers": pd.Series(1 - LEVEL),
    "large numbers": pd.Series(2**62 + LEVEL),
    "fractions": pd.Series(LEVEL / 4),
    "booleans": pd.Series(LEVEL > 0),
    "text": pd.Series(np.array(["é", "=1+1", "a b"])[LEVEL]),
    "categories": pd.Series(pd.Categorical.from_codes(LEVEL, ["low", "mid", "high", "unused"])),
    "bins": pd.cut(pd.Series(TIME), [-20, 5, 10, 100]),
    "zoned dates": DAYS,
    "periods": DAYS.dt.tz_localize(None).dt.to_period("D"),
}


@pytest.mark.parametrize("name", KEYS)
def test_groups_have_the_labels_and_the_order_that_pandas_gives(name):
    key = KEYS[name].rename("key")
    expected = LOG.a.groupby(key, observed=True).var()
    frame = ud.ustat("variance", LOG.a, groupby=key).to_frame()
    assert list(frame.index) == list(expected.index)
    assert frame.estimate.values == pytest.approx(expected.values)


@pytest.mark.parametrize("table", [LOG, pl.from_pandas(LOG), dd.from_pandas(LOG, npartitions=3)])
def test_several_keys(table):
    frame = ud.ustat("variance", "a", data=table, groupby=["y", "level"]).to_frame()
    expected = LOG.groupby(["y", "level"]).a.var()
    assert (frame.index.names, list(frame.index)) == (["y", "level"], list(expected.index))
    assert frame.estimate.values == pytest.approx(expected.values)
    for keys in [LOG.y, LOG.level], LOG[["y", "level"]], {"y": Y, "level": LEVEL}:
        pd.testing.assert_frame_equal(ud.ustat("variance", A, groupby=keys).to_frame(), frame)


def test_undefined_groups_are_marked_and_counted_once():
    y, score = [0, 1, 1, 0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6, np.nan, 7, 8]
    with pytest.warns(
        UserWarning, match="undefined, and NaN, in 3 groups; at group=b: the class 1"
    ) as caught:
        frame = ud.auc(y, score, groupby=list("aaaabbcdd"), nan_policy="omit").to_frame()
    assert len(caught) == 1
    assert frame.n.tolist() == [4, 2, 0, 2]
    assert frame.note.tolist()[1:] == ["undefined"] * 3
    assert frame.estimate.isna().tolist() == [False, True, True, True]


def test_missing_keys_follow_the_policy():
    key = LOG.group.where(USER > 5)
    with pytest.raises(ValueError, match=r"groupby \('group'\) has a NaN or missing value in row"):
        ud.auc(Y, A, groupby=key)
    with quiet():
        dropped = ud.auc(Y, A, groupby=key, nan_policy="omit")
        assert dropped == ud.auc("y", "a", data=LOG[USER > 5], groupby="group")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_groups_that_share_clusters_are_compared_as_such(layout):
    table = LOG.assign(a=A + np.sin(USER) * Y * 2, half=LEVEL > 0)
    with limited(layout):
        options = {"data": stored(layout, table), "groupby": "half", "influence": True}
        clustered = ud.auc("y", "a", cluster="user", **options)
        sums = pd.Series(np.asarray(clustered.influence) * (1 - 2 * table.half)).groupby(USER).sum()
    (error,) = clustered.pairwise(along="half").standard_error
    assert error == pytest.approx(np.sqrt(60 / 59 * (sums**2).sum()), rel=0.02)
    assert error < 0.9 * np.hypot(*clustered.standard_error.values)


def test_independent_groups_are_compared_as_such():
    result = ud.auc("y", "a", data=LOG, groupby="level")
    error = result.pairwise(along="level").standard_error.iloc[0]
    assert error == pytest.approx(np.hypot(*result.standard_error.values[:2]))
    with pytest.raises(ValueError, match="with serial, groups may depend"):
        ud.auc("y", "a", data=LOG, groupby="level", serial=True).pairwise(along="level")


def test_groups_in_each_cell_of_a_grid():
    field = xr.DataArray(np.c_[A, B, C], {"lat": [1, 2, 3]}, ("time", "lat"))
    season = xr.DataArray(LEVEL, dims="time", name="season")
    result = ud.ustat("variance", field, dim="time", preserve_dims="lat", groupby=season)
    np.testing.assert_allclose(result.estimate, field.groupby(season).var(ddof=1).T)
    assert result.estimate.dims == ("lat", "season")


def test_a_plan_has_no_task_for_each_group():
    rows = chunked(RNG.normal(size=400_000), 100_000)
    plan = ud.plan("gini", rows, groupby=chunked(np.arange(400_000) % 100_000, 100_000))
    assert plan.n_tasks < 60
    assert "by sample 1, groupby" in repr(plan)
    assert plan.run().estimate.size == 100_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": GROUP[:-1]}, "differ in length.*groupby has 399"),
        ({"groupby": "country"}, "groupby: .*no column 'country'"),
        ({"groupby": "y"}, "no group has a value; at y=True: the class False"),
        ({"groupby": np.c_[LEVEL, USER]}, "one value a row is needed"),
        ({"groupby": []}, "empty list"),
        ({"groupby": {"model": "group"}}, "key named 'model'"),
        ({"groupby": np.full(N, np.nan), "nan_policy": "omit"}, "no row has a group"),
    ],
)
def test_bad_groups(options, message):
    with pytest.raises(ValueError, match=message):
        ud.auc("y", ["a", "b"], data=LOG, **options)

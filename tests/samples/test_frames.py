"""Tables of every library agree on names, order, gaps and vectors. Objects count by value."""

import datetime
import decimal
import fractions

import cftime
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import chunked, quiet
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, MetricLearner, MinimumVolumeSet, select


def lazily(frame):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, 2)


LIBRARIES = {
    "pandas": lambda frame: frame,
    "dask": lazily,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": pl.from_pandas,
}
every_library = pytest.mark.parametrize("table", LIBRARIES.values(), ids=LIBRARIES)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = X[:, 0] + RNG.normal(size=60) > 0
FRAME = pd.DataFrame(X, columns=["a", "b"])
SHUFFLED = [2, 0, 3, 1, 4]
TAU = stats.kendalltau(range(5), SHUFFLED).statistic


@every_library
def test_names_are_compared(table):
    with pytest.raises(ValueError, match="features 'a', 'b' and .* 'b', 'a'"):
        ud.ustat("energy", table(FRAME), table(FRAME[["b", "a"]]))
    ranker = KPartiteRanker(random_state=0).fit(table(FRAME), Y)
    assert ranker.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names"):
        ranker.predict(table(FRAME[["b", "a"]]))
    region = MinimumVolumeSet(0.5).fit(table(FRAME))
    assert region.mass_of(table(FRAME[["b", "a"]])) == region.mass_
    survey = ud.exposure.Exposure(table(FRAME.abs()), {"Hg": {"b": 2.0}})
    assert survey.mean().estimate == pytest.approx(2 * FRAME.b.abs().mean())


@every_library
def test_gaps_and_long_integers(table):
    long = pd.array([2**60 + k for k in SHUFFLED] + [None], "Int64")
    t = table(pd.DataFrame({"x": np.arange(6), "y": long, "ok": pd.array([True, False, None] * 2)}))
    assert ud.kendall_tau(t["x"], t["y"], nan_policy="omit").estimate == pytest.approx(TAU)
    assert ud.auc(t["ok"], t["x"], nan_policy="omit").estimate == 0.25
    with pytest.raises(ValueError, match="missing value in row 5"):
        ud.kendall_tau(t["x"], t["y"])


@pytest.mark.parametrize(
    "falling",
    [
        pa.DictionaryArray.from_arrays(SHUFFLED, [5, 4, 3, 2, 1], ordered=True),
        pl.Series(list("edcba"), dtype=pl.Enum(list("edcba")))[SHUFFLED],
        pd.Categorical.from_codes(SHUFFLED, [5, 4, 3, 2, 1], ordered=True),
        pd.Series(pa.DictionaryArray.from_arrays(SHUFFLED, [5, 4, 3, 2, 1], ordered=True),
                  dtype=pd.ArrowDtype(pa.dictionary(pa.int64(), pa.int64(), True))),
    ],
    ids=["arrow", "polars", "pandas", "arrow in pandas"],
)  # fmt: skip
def test_a_stored_order_is_kept(falling):
    assert ud.kendall_tau(falling, pd.Series(range(5))).estimate == pytest.approx(TAU)
    field = xr.DataArray([range(5), range(5, 0, -1)], dims=("place", "time"))
    grid = ud.kendall_tau(falling, field, dim="time", preserve_dims="place")
    assert grid.estimate.values == pytest.approx([TAU, -TAU])
    with quiet():
        assert ud.vus(falling, SHUFFLED).estimate == 1


def test_what_a_library_adds_to_a_table_is_no_feature():
    indexed = pa.Table.from_pandas(FRAME.set_axis(np.arange(60) ** 2))
    assert ud.ustat("distance", indexed) == ud.ustat("distance", X)
    assert ud.ustat("energy", FRAME, pl.DataFrame(X + 3)) == ud.ustat("energy", X, X + 3)


def test_a_column_without_an_index_is_paired_by_position():
    scores = pd.Series(X[:, 0], index=np.arange(60)[::-1])
    for labels in pl.Series(Y), pa.array(Y), pd.Categorical(Y), pd.Index(Y):
        assert ud.auc(labels, scores).estimate == pytest.approx(roc_auc_score(Y, scores))


@every_library
def test_a_column_of_vectors(table):
    t = table(pd.DataFrame({"v": list(X), "c": X[:, 0] ** 2}))
    assert ud.ustat("distance", t["v"]).estimate == pytest.approx(pdist(X).mean())
    assert ud.ustat("distance", t).estimate == pytest.approx(pdist(np.c_[X, X[:, 0] ** 2]).mean())
    assert KPartiteRanker(random_state=0).fit(t["v"], Y).coef_ == pytest.approx(
        KPartiteRanker(random_state=0).fit(X, Y).coef_
    )
    gappy = table(pd.DataFrame({"v": [None, None, None, [0, 0], [1, None], [3, 4]]}))["v"]
    assert ud.ustat("distance", gappy, nan_policy="omit").estimate == 5
    with pytest.raises(ValueError, match="rows of different shapes"):
        ud.ustat("distance", table(pd.DataFrame({"v": [[0, 0], [1, 1], [3]]}))["v"])


def test_vectors_elsewhere():
    vectors = pd.Series([[0, 0], [3, 4]])
    fixed = pl.Series(vectors.tolist(), dtype=pl.Array(pl.Int8, 2))
    for sample in vectors, vectors.to_numpy(), fixed:
        assert ud.ustat("distance", sample).estimate == 5
    images = np.array([[[0, 0], [0, 0]], [[3, 0], [0, 4]]])
    for sample in pd.Series(list(images)), pl.Series(images), pa.array(images.tolist()):
        assert ud.ustat("distance", sample).estimate == 5
    with pytest.raises(TypeError, match="dataframe.convert-string"):
        ud.ustat("distance", dd.from_pandas(vectors, 1))


OBJECTS = {
    "calendar": [cftime.Datetime360Day(2001, 2, 26 + k) for k in range(5)],
    "timedelta": [datetime.timedelta(days=k, microseconds=1) for k in range(5)],
    "nanoseconds": [pd.Timestamp(k) for k in range(5)],
    "zoned": [
        datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=-k)))
        for k in range(5)
    ],
    "period": list(pd.period_range("2020-11", periods=5, freq="M")),
    "decimal": [decimal.Decimal("0.5"), 1, fractions.Fraction(3, 2), 2.0, decimal.Decimal(3)],
    "long": [2**60 + k for k in range(5)],
    "long decimal": [decimal.Decimal(2**60), *(2**60 + k for k in range(1, 5))],
}


@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("hold", [list, pd.Series, lambda v: chunked(np.array(v, object), 2)])
def test_objects_are_ranked_as_their_values(kind, hold):
    values = [OBJECTS[kind][k] for k in SHUFFLED]
    assert ud.kendall_tau(hold(values), range(5)).estimate == pytest.approx(TAU)
    assert ud.ustat("auc", hold(values[:2]), hold(values[2:])).estimate == pytest.approx(5 / 6)


def test_objects_are_averaged_as_their_values():
    assert ud.ustat("gini", OBJECTS["decimal"]).estimate == pytest.approx(1.2)
    assert ud.ustat("gini", np.array(OBJECTS["long"], object)).estimate == 2
    assert ud.ustat("gini", OBJECTS["long decimal"]).estimate == 2


def test_objects_that_cannot_be_compared():
    with pytest.raises(TypeError, match="not on one scale"):
        ud.ustat("auc", OBJECTS["calendar"], [cftime.DatetimeNoLeap(2001, 2, 27)])
    with pytest.raises(TypeError, match="not on one scale"):
        ud.ustat("auc", [datetime.date(2001, 1, 1)], [1.0])
    with pytest.raises(ValueError, match="cannot tell apart"):
        ud.kendall_tau([2**60, 2**60 + 1, 0.5], [1, 2, 3])


def test_bins_as_labels(tmp_path):
    bins = pd.qcut(20 * X[:, 0] + X[:, 1], 3)
    expected = ud.vus(bins.codes, X[:, 1]).estimate
    assert ud.vus(bins, X[:, 1]).estimate == expected
    assert ud.vus(bins, X[:, 1], labels=bins.categories).estimate == expected
    parts = ud.split(X[:, 1], bins)
    assert [part.label for part in parts] == list(bins.categories)
    assert ud.ustat("vus", *parts).estimate == expected
    halves = pd.qcut(X[:, 0], 2)
    assert ud.auc(halves, X[:, 1]).estimate == pytest.approx(roc_auc_score(halves.codes, X[:, 1]))
    KPartiteRanker(random_state=0).fit(X, pd.Series(bins)).save(tmp_path / "ranker")
    assert KPartiteRanker.load(tmp_path / "ranker").score(X, bins) > 0.9


@pytest.mark.parametrize("estimator", [KPartiteRanker, MetricLearner])
def test_a_mask_is_a_gap_for_the_estimators(estimator):
    masked = np.ma.masked_equal([[1.0], [2], [3], [-999]], -999)
    labels = np.array([0, 1, 0, 1])
    for rows, y in (
        (masked, labels),
        (list(masked), labels),
        (masked.data, np.ma.array(labels, mask=[0, 0, 0, 1])),
    ):
        for fit in estimator().fit, estimator().partial_fit:
            with pytest.raises(ValueError, match="missing value in row .; drop or impute"):
                fit(rows, y)
    with quiet():
        model = estimator(random_state=0).fit(X[:, :1], Y)
    with pytest.raises(ValueError, match="NaN"):
        getattr(model, "predict", getattr(model, "transform", None))(masked)


def test_a_mask_is_a_gap_in_a_grid():
    field = xr.DataArray([[*range(5), 9]] * 2, dims=("place", "time"))
    masked = np.ma.masked_equal([*SHUFFLED, -999], -999)
    grid = ud.kendall_tau(masked, field, dim="time", preserve_dims="place", nan_policy="omit")
    assert grid.estimate.values == pytest.approx([TAU, TAU])


def test_index_levels_are_compared_by_name():
    square = xr.DataArray([[1, 2], [3, 4]], dims=("a", "b"))
    one, other = square.stack(row=["a", "b"]), square.T.stack(row=["b", "a"])
    for x, y in (one, other), (one.to_series(), other.to_series()):
        with pytest.raises(ValueError, match="disagree"):
            ud.kendall_tau(x, y)
    with pytest.raises(ValueError, match="disagree"):
        ud.kendall_tau(one.expand_dims(t=3), other.expand_dims(t=3), preserve_dims="row")
    with pytest.raises(ValueError, match="the features 'a', 'b'"):
        ud.ustat("energy", one.expand_dims(t=3), other.expand_dims(t=3), dim="t")


def test_several_dimensions_as_the_rows():
    cube = xr.DataArray(RNG.normal(size=(5, 4, 3)), dims=("time", "place", "f"))
    rows, both = cube.values.reshape(20, 3), ["time", "place"]
    assert ud.ustat("distance", cube.chunk(2), dim=both).estimate == pytest.approx(
        pdist(rows).mean()
    )
    assert ud.ustat("energy", cube, cube.T + 3, dim=both) == ud.ustat("energy", rows, rows + 3)
    x, y = cube.isel(f=0), cube.isel(f=1, place=0)
    expected = stats.kendalltau(x.values.ravel(), y.values.repeat(4)).statistic
    assert ud.kendall_tau(x.T, y, dim=both).estimate == pytest.approx(expected)
    grid = ud.ustat("variance", cube, dim=both, preserve_dims="f")
    assert grid.estimate.values == pytest.approx(rows.var(axis=0, ddof=1))
    with pytest.warns(UserWarning, match="gives each sample one of these dimensions"):
        assert ud.ustat("energy", x[:4], x[:4] + 9, dim=both).sizes == (4, 4)


SURVIVAL = np.array([(True, 1.0), (False, 2.0)], [("dead", bool), ("days", float)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ud.ustat("gini", pl.LazyFrame({"a": [1]})), r"is a LazyFrame.*collect\(\)"),
        (lambda: ud.ustat("gini", {1: 2}.values()), "is a dict_values, not an array; pass a list"),
        (lambda: ud.auc(Y, X), r"of predict_proba, pass \[:, 1\]"),
        (lambda: ud.concordance(SURVIVAL, risk=[1, 2]), r"y\['days'\].*event=y\['dead'\]"),
    ],
)
def test_messages_name_the_cure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_result_as_a_score_and_as_text():
    model, scorer = LogisticRegression(), make_scorer(ud.auc, response_method="predict_proba")
    expected = cross_val_score(model, X, Y, scoring="roc_auc", cv=2)
    assert cross_val_score(model, X, Y, scoring=scorer, cv=2) == pytest.approx(expected)
    result = ud.auc([0, 1, 1, 0, 1], SHUFFLED)
    assert (f"{result:.2f}", f"{result}") == ("0.67", repr(result))


def test_a_grid_names_its_p_values():
    grid = ud.ustat("variance", xr.DataArray(X, dims=("t", "f")), dim="t", preserve_dims="f")
    assert (grid.test(1).statistic.name, grid.test(1).pvalue.name) == ("statistic", "pvalue")
    assert [end.name for end in grid.confidence_interval()] == ["low", "high"]


def test_select_takes_labelled_candidates():
    rows = xr.DataArray(X, dims=("row", "f"))
    maps = {"plain": rows.T, "first": rows[:, :1]}
    labelled = select(maps, (rows, Y), kernel="triplet", dim="row", n_tuples=5000, rng=0)
    bare = select({"plain": X, "first": X[:, :1]}, (X, Y), kernel="triplet", n_tuples=5000, rng=0)
    pd.testing.assert_frame_equal(labelled.table, bare.table)
    parts = ud.split(rows, Y, dim="row")
    assert select({"a": rows[:, :1], "b": rows[:, 1:]}, *parts, kernel="auc", dim="row").best == "a"

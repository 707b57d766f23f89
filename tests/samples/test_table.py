"""`data=`: names become columns, whatever holds the table."""

from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray as xr
import zarr
from dask.base import is_dask_collection
from dask.callbacks import Callback
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import roc_auc_score

import ustat_dask as ud
from ustat_dask.io.tables.delimited import Delimited
from ustat_dask.samples.fields import as_fields
from ustat_dask.samples.sample import title
from ustat_dask.samples.table import Columns, as_features, with_columns

RNG = np.random.default_rng(0)
LOG = pd.DataFrame(RNG.normal(size=(60, 4)), columns=list("abcd")).assign(click=np.arange(60) % 2)
ARRAYS = {key: column.to_numpy() for key, column in LOG.items()}
DATASET = xr.Dataset({key: ("time", own) for key, own in ARRAYS.items()}, {"time": np.arange(60)})
LONG = 2**60


def saved(write, path):
    write(path)
    return path


def store(path, dataset=DATASET):
    dataset.to_zarr(path, consolidated=False)


TABLES = {
    "pandas": lambda _: LOG.set_axis(np.arange(60) // 2),
    "index": lambda _: LOG.set_index(["click", "a"]),
    "dask": lambda _: dd.from_pandas(LOG, npartitions=3).clear_divisions(),
    "dask index": lambda _: dd.from_pandas(LOG.set_index("a"), npartitions=3, sort=False),
    "polars": lambda _: pl.from_pandas(LOG),
    "lazy polars": lambda _: pl.from_pandas(LOG).lazy(),
    "arrow": lambda _: pa.table(LOG),
    "arrow stream": lambda _: pa.table(LOG).to_reader(),
    "dataset": lambda _: DATASET.set_coords("a").chunk(time=25),
    "arrays": lambda _: ARRAYS,
    "mixed": lambda _: {**ARRAYS, "a": da.from_array(ARRAYS["a"], 25), "b": list(ARRAYS["b"])},
    "group": lambda folder: zarr.open_group(saved(store, folder / "t.zarr"), mode="r"),
    "zarr": lambda folder: saved(store, folder / "t.zarr"),
    "netcdf": lambda folder: saved(DATASET.to_netcdf, folder / "t.nc"),
    "csv": lambda folder: str(saved(LOG.to_csv, folder / "t.csv")),
    "parquet": lambda folder: saved(LOG.to_parquet, folder / "t.parquet"),
}


@pytest.fixture(params=TABLES)
def table(request, tmp_path):
    return TABLES[request.param](tmp_path)


def column(data, name):
    return with_columns(data, {"x": name})["x"]


def test_columns_keep_their_names_and_values(table):
    y, scores = with_columns(table, {"y": "click", "scores": ["b", "a"]}).values()
    assert isinstance(scores, Columns)
    assert [title(own) for own in (y, *scores.values())] == [" ('click')", " ('b')", " ('a')"]
    assert ud.auc(y, scores["a"]).estimate == pytest.approx(roc_auc_score(LOG.click, LOG.a))
    (field,) = as_fields([as_features(scores)], ["X"], None, "X")
    assert field.feature_labels == (["b", "a"],)
    np.testing.assert_allclose(np.asarray(field.data), LOG[["b", "a"]])


@pytest.mark.filterwarnings("ignore:energy looks degenerate")
def test_split_takes_a_list_of_names_as_features(table):
    x, y = (LOG.loc[LOG.click == label, ["a", "b"]] for label in (0, 1))
    expected = 2 * cdist(x, y).mean() - pdist(x).mean() - pdist(y).mean()
    parts = ud.split(["a", "b"], "click", data=table)
    assert ud.ustat("energy", *parts, design="complete").estimate == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["pandas", "dask", "dataset", "csv"])
def test_two_lists_of_names_pair_their_features_in_order(kind, tmp_path):
    data, options = TABLES[kind](tmp_path), {"rng": 0, "n_resamples": 19, "n_tuples": 5000}
    found = ud.two_sample_test(["a", "b"], ["c", "d"], data=data, **options)
    expected = ud.two_sample_test(LOG[["a", "b"]].values, LOG[["c", "d"]].values, **options)
    assert found.statistic == pytest.approx(expected.statistic)
    with pytest.raises(ValueError, match="the same, in the same order"):
        ud.two_sample_test(["a", "b"], ["b", "a"], data=data)


def test_a_missing_column_is_named_with_its_argument(table):
    with pytest.raises(ValueError, match=r"^y_score: .* no \w+ 'nwe', only .*'b'"):
        with_columns(table, {"y_true": "click", "y_score": ["a", "nwe"]})


@pytest.mark.parametrize("kind", ["dask", "dask index", "dataset", "zarr", "netcdf"])
def test_lazy_stays_lazy(kind, tmp_path):
    data, runs = TABLES[kind](tmp_path), []
    with Callback(start=runs.append):
        matrix = as_features(column(data, ["a", "b"]))
    assert is_dask_collection(matrix) and not runs


def test_names_are_found_in_containers_and_all_else_stays():
    stay = [None, False, Path("a"), ARRAYS["a"], DATASET, LOG, [], [1, 2], [[1], [2]], (LOG.a,)]
    for given in stay:
        assert column(LOG, given) is given
    assert with_columns(None, {"x": "a"}) == {"x": "a"}
    (a, pair), gap, own = column(LOG, [("a", ["b", "c"]), None, ARRAYS["d"]])
    assert (a.name, list(pair), gap) == ("a", ["b", "c"], None) and own is ARRAYS["d"]
    assert column(LOG, {"old": "a"})["old"].equals(LOG.a)


@pytest.mark.parametrize("values", [["x", "a", "y"], ["x", None, "y"], [("x", 1)] * 3])
@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_list_as_long_as_the_table_holds_values(kind, values, tmp_path):
    data, given = TABLES[kind](tmp_path), values * 20
    assert column(data, given) is given
    assert with_columns(data, {"x": "a", "by": given})["by"] is given
    with pytest.raises(ValueError, match="no column 'x'"):
        column(data, given[:-1])


def test_names_given_twice_or_held_twice(tmp_path):
    path = saved(LOG.to_csv, tmp_path / "t.csv")
    assert list(column(path, ["A", "b"])) == ["A", "b"]
    for data, names in (LOG, ["a", "a"]), (path, ["a", "A"]):
        with pytest.raises(ValueError, match="x names the column 'a' twice"):
            column(data, names)
    doubled = LOG.set_axis(["a", "a", "c", "d", "click"], axis=1)
    arrow = pa.table(list(ARRAYS.values()), names=list(doubled))
    for data in doubled, arrow, saved(doubled.to_csv, path):
        np.testing.assert_allclose(column(data, "c"), LOG.c)
        with pytest.raises(ValueError, match="named 'a'"):
            column(data, "a")


def test_a_file_is_parsed_once_and_only_named_columns_matter(tmp_path, monkeypatch):
    path, passes, batches = tmp_path / "t.csv", [], Delimited.batches
    path.write_text("a,b,odd\n1,2,3\n4,5,oops\n6,7,8\n")
    monkeypatch.setattr(Delimited, "batches", lambda *all_: passes.append(1) or batches(*all_))
    with_columns(path, {"x": "a", "y": ["a", "b"]}, numeric=["x", "y"])
    assert len(passes) == 1
    with pytest.raises(ValueError, match="line 3, column 'odd' holds 'oops'"):
        with_columns(path, {"x": ("a", "odd")}, numeric=["x"])


def test_strange_columns_matter_only_if_named(tmp_path):
    arrow = pa.table({"a": [1, 2], "odd": [{"k": 1}, {"k": 2}]})
    pa.parquet.write_table(arrow, path := tmp_path / "t.parquet")
    failing = pl.LazyFrame({"a": [1, 2], "b": ["x", "y"]}).with_columns(pl.col("b").cast(int))
    times = xr.Dataset({"a": ("n", [1, 2]), "t": ("n", [1, 2], {"units": "moons since never"})})
    times.to_netcdf(tmp_path / "t.nc")
    store(tmp_path / "t.zarr", times)
    for data in arrow, path, failing, tmp_path / "t.nc", tmp_path / "t.zarr":
        assert np.asarray(column(data, "a")).tolist() == [1, 2]
    with pytest.raises(ValueError, match="x: .*'odd' is left out: it is struct"):
        column(path, "odd")
    assert column(pl.DataFrame({"a": [1], "^.*$": [2]}), "^.*$").tolist() == [2]


def test_order_gaps_and_long_integers_are_kept(tmp_path):
    grades = pd.Categorical(["low", "high", "low", "high", "low"], ["low", "high"], ordered=True)
    values, gaps = LONG + np.array([0, 1, 2, 3, 0]), np.arange(5) == 4
    frame = pd.DataFrame({"grade": grades, "long": pd.arrays.IntegerArray(values, gaps)})
    polars = pl.from_pandas(frame).cast({"grade": pl.Enum(["low", "high"])})
    masked = {"grade": grades, "long": np.ma.masked_array(values, gaps)}
    for data in frame, pa.table(frame), polars, masked, dd.from_pandas(frame, npartitions=2):
        parts = ud.split("long", "grade", data=data)
        assert [part.label for part in parts] == ["low", "high"]
        assert ud.ustat("auc", *parts, nan_policy="omit").estimate == 0.75
    path = saved(frame.to_parquet, tmp_path / "t.parquet")
    assert [part.label for part in ud.split("grade", "grade", data=path)] == ["low", "high"]


def test_a_column_of_vectors_needs_no_dim(tmp_path):
    X = LOG[["a", "b"]].to_numpy()
    frame = pd.DataFrame({"X": list(X)})
    lines = [f"0 1:{a!r} 2:{b!r}\n" for a, b in X.tolist()]
    (tmp_path / "t.svm").write_text("".join(lines))
    parquet = saved(frame.to_parquet, tmp_path / "t.parquet")
    for data in frame, pl.DataFrame({"X": X}), {"X": X}, parquet, tmp_path / "t.svm":
        found = column(data, "X")
        (field,) = as_fields([found], ["X"], None, "X")
        assert title(found) == " ('X')"
        np.testing.assert_allclose(np.asarray(field.data, float), X)


@pytest.mark.parametrize("name", ["t.zarr", "t.nc"])
def test_a_grid_keeps_its_coordinates_and_dates(name, tmp_path):
    days = pd.date_range("2020-01-01", periods=30)
    grid = xr.Dataset({"sst": (("time", "lat"), ARRAYS["a"].reshape(30, 2))})
    grid = grid.assign_coords(time=days, lat=[10.0, 20.0])
    store(tmp_path / name, grid) if name == "t.zarr" else grid.to_netcdf(tmp_path / name)
    sst, time = column(tmp_path / name, ("sst", "time"))
    assert sst.lat.values.tolist() == [10, 20] and (time.values == days).all()
    with pytest.raises(ValueError, match="'sst' does not hold one value a row"):
        as_features(column(tmp_path / name, ["sst", "time"]))


def test_features_that_do_not_pair_up_are_refused():
    for other, message in (LOG.b[::-1], "indexes .* disagree"), (ARRAYS["b"][1:], "in length"):
        with pytest.raises(ValueError, match=message):
            as_features(column({"a": LOG.a, "b": other}, ["a", "b"]))
    turned = {"a": DATASET.a, "b": DATASET.b[::-1]}
    with pytest.raises(ValueError, match="'time' coordinates of 'a', 'b' disagree"):
        as_features(column(turned, ["a", "b"]))


@pytest.mark.parametrize(
    "data", [ARRAYS["a"], LOG.a, DATASET.a, [1], pl.Series([1]), dd.from_pandas(LOG.a)], ids=type
)
def test_what_is_no_table_is_refused(data):
    with pytest.raises(TypeError, match="data must be a table"):
        column(data, "a")


def test_errors_point_to_the_cure(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1,crème\n", encoding="cp1252")
    with pytest.raises(ValueError, match="encoding.*option of ustat_dask.open"):
        column(path, "a")
    with pytest.raises(ValueError, match="give the table as data="):
        ud.split("score", [0, 1])
    with pytest.raises(ValueError, match="by must name one column"):
        ud.split("a", ["click", "b"], data=LOG)

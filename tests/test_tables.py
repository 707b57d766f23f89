"""Files as people save them give the clean table, or a message that names the cause."""

import datetime
import decimal
import gzip
import json
import os
import re

import dask
import dask.dataframe as dd
import h5netcdf
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import ustat_dask as ud
from ustat_dask.cli import main

CLEAN = "id,group,x\n1,é,0.5\n2,b,-1.25\n3,é,\n4,b,8\n5,b,1e-3\n6,é,2\n"
COLUMNS = {
    "id": [1, 2, 3, 4, 5, 6],
    "group": list("ébébbé"),
    "x": [0.5, -1.25, np.nan, 8, 0.001, 2],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_pieces(monkeypatch):
    """A few hundred rows make many batches and several chunks."""
    for name, size in {
        "delimited._BLOCK_BYTES": 1024,
        "delimited._BATCH_CELLS": 1,
        "parquet._BATCH_BYTES": 10_000,
        "svmlight._TEXT_BYTES": 1000,
        "svmlight._DENSE_BYTES": 500,
        "writing._CHUNK_ROWS": 256,
    }.items():
        monkeypatch.setattr(f"ustat_dask.samples.tables.{name}", size)


def saved(content, name="t.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def assert_columns(dataset, columns):
    assert list(dataset.data_vars) == list(columns)
    for name, values in columns.items():
        pd.testing.assert_series_equal(pd.Series(dataset[name].values), pd.Series(values))


def long_table(last, rows=600):
    return "n,x\n" + "".join(f"{i},{i % 7}\n" for i in range(rows)) + last


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("T.CSV", "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n")),
        ("t.tsv", CLEAN.replace(",", "\t").replace("\n", "\r")),
        ("t.txt", CLEAN.replace(",", "\t").replace("\n", "\r\n", 3).strip()),
        ("t.CSV.GZ", gzip.compress(CLEAN.encode())),
        ("é [1]*'; --.csv", "\n" + CLEAN.replace("\n3", "\n\n   \n,,\n3") + ",,\n\n"),
        ("t.csv", CLEAN.replace(",", " , ").replace("é", "e\u0301", 1)),
        ("t.csv", '"' + CLEAN.replace(",", '","').replace("\n", '",\n"')[:-1]),
        ("t.csv", CLEAN.replace(",\n", ",NA\n")),
        ("t.csv", pd.DataFrame(COLUMNS).to_csv()),
    ],
    ids=range(9),
)
def test_ways_to_save_a_table(name, content):
    saved("other\n1\n", "é 1'; --.csv")
    assert_columns(ud.open(saved(content, name)), COLUMNS)


@pytest.mark.parametrize(
    ("title", "separator"),
    [
        ("Trial 7\n", ";"),
        ("Trial, final\n\n", ";"),
        ("Trial, final\n", ";"),
        ("Trial, final, Lyon;;\n;;\n", ";"),
        ("Trial; final\nLyon; 2024\n", "\t"),
        ("Trial;;\n;;\n", ";"),
        ("# a, b, c\n", "\t"),
    ],
)
def test_a_title_is_skipped_aloud(title, separator):
    with pytest.warns(UserWarning, match="skipped above it: '(Trial|#)"):
        assert_columns(ud.open(saved(title + CLEAN.replace(",", separator))), COLUMNS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n;x\n1;0,5\n2;1,5\n", "line 2, column 'x' holds '0,5'.*decimal point"),
        ("x\n0,5\n1,5\n", "line 2 has 2 cells.*decimal comma"),
        ('n,x\n1,7\n2,"1,200"\n', "line 3, column 'x' holds '1,200'.*thousands"),
        ("x\n1\n2\n0x1F\n", "line 4, column 'x' holds '0x1F'"),
        ("n,x\n,kg\n1,2\n3,4\n", "line 2, column 'x' holds 'kg'"),
        (long_table("\n \n9,#DIV/0!\n"), "line 604, column 'x' holds '#DIV/0!'"),
        (long_table("n,x\n1,2\n"), "line 602, column 'x' holds 'x'"),
        (long_table("1,2,3\n"), "line 602 has 3 cells, but the header in line 1 has 2"),
        ("n,x,y\n1,2\n1,2,3\n4,5,6\n", "line 2 has 2 cells"),
        (long_table("Total,1795\nSource: us,\n"), "line 602 holds 'Total'"),
        (long_table("é,1\n").encode("cp1252"), "line 602 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
        ('x,note\n1,a\n2,"b\n3,c\n4,d\n', "line 3 has a quotation mark"),
        ('x,note\n1,"a\n2,b\n3,"c\n4,d\n', "line 2 has a quotation mark"),
        (long_table("").replace("\n", ",\n") + "1,2,3\n", "line 602 has a value in column 3"),
        ("x,y,x\n1,2,3\n", "columns 1 and 3 are both named 'x'"),
        ("1,2\n3,4\n", "line 1 holds only numbers"),
        ("n,y\n1,2\n", "no column 'x', only 'n', 'y'"),
        ("n,x", "has no rows"),
        ("\n", "is empty"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_ambiguous_is_refused(in_pieces, capsys, content, message):
    assert main(["run", "variance", saved(content), "--value", "x"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("zip,x\n10001,1\n02134,2\n", "line 3, column 'zip' holds '02134'"),
        ("n;x\n1;1.200\n2;950\n", "not as a thousands separator"),
        ("n,x\nNA,1\nZA,2\n", "'NA', which is kept as text"),
        ("n,x\nyes,1\nYes.,2\n", "line 3, column 'n' holds 'Yes.', which is kept apart from 'yes'"),
        ("x\n1\n\n2\n", "line 3 is blank"),
        ("5,a\n6,b\n", "taken for the header"),
        (long_table(",1795\n"), "line 602, column 'x' is the sum"),
        (f"n,x\n{2**60},1\n,2\n", "column 'n' is text"),
    ],
    ids=range(8),
)
def test_what_is_doubtful_is_said(content, message):
    with pytest.warns(UserWarning, match=message):
        ud.open(saved(content))


def test_years_as_names_below_a_title():
    with pytest.warns(UserWarning, match="header"):
        dataset = ud.open(saved("Sales\nshop,2019,2020\na,1,2\nb,3,4\n"))
    assert dataset["2020"].values.tolist() == [2, 4]


def test_types_that_change_late(in_pieces):
    early = [f"{i},{i},{i},,,true,{2**62 + i}" for i in range(600)]
    late = '0.5,,3b,"two\nlines",2024-02-29,,1'
    with pytest.warns(UserWarning, match="line 602, column 'c' holds '3b'"):
        dataset = ud.open(saved("\n".join(["a,b,c,d,e,f,g", *early, late])))
    expected = {
        "a": [*range(600), 0.5],
        "b": [*range(600), np.nan],
        "c": [*map(str, range(600)), "3b"],
        "d": [np.nan] * 600 + ["two\nlines"],
        "e": np.array(["NaT"] * 600 + ["2024-02-29"], "M8[us]"),
        "f": [1] * 600 + [np.nan],
        "g": [*range(2**62, 2**62 + 600), 1],
    }
    assert_columns(dataset, expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.csv.gz", "not a whole gzip"),
        ("t.parquet", "as Parquet"),
        ("t.nc", "as NetCDF"),
        ("t.xlsx", "save it as CSV"),
    ],
)
def test_damaged_and_foreign_files(name, message):
    with pytest.raises(ValueError, match=message):
        ud.open(saved(gzip.compress(long_table("", 5000).encode())[:-20], name))


def test_parquet(in_pieces):
    vectors = np.random.default_rng(0).normal(size=(600, 3)).astype("f4")
    columns = {
        "small": pa.array([*range(599), None], pa.int16()),
        "kind": pa.array(["a", None, "é"] * 200).dictionary_encode(),
        "price": [decimal.Decimal("0.07")] * 600,
        "day": [datetime.date(9999, 12, 31)] * 600,
        "X": list(vectors),
        "nested": [{"a": 1}] * 600,
    }
    pq.write_table(pa.table(columns), "t [1].parquet", row_group_size=250)
    with pytest.warns(UserWarning, match="'nested' is left out"):
        dataset = ud.open("t [1].parquet")
    np.testing.assert_array_equal(dataset.X, vectors, strict=True)
    expected = {
        "small": [*range(599), np.nan],
        "kind": ["a", np.nan, "é"] * 200,
        "price": [0.07] * 600,
        "day": np.full(600, "9999-12-31", "M8[ms]"),
    }
    assert_columns(dataset.drop_vars("X"), expected)


def test_a_folder_of_parquet_files():
    frame = pd.DataFrame({"x": np.arange(24.0), "site": ["a"] * 12 + ["b"] * 12})
    dd.from_pandas(frame, 12).to_parquet("t.parquet", partition_on="site")
    assert_columns(ud.open("t.parquet"), frame.to_dict("list"))


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight(in_pieces, zero_based):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(200, 6)) * (np.arange(200)[:, None] > [150, 0, 0, 0, 0, 190]) / 4
    y, queries = rng.choice([-1, 1], 200), np.arange(200) // 9
    dump_svmlight_file(X, y, "train", zero_based=zero_based, query_id=queries, comment="a: b")
    dataset = ud.open("train")
    for name, values in {"X": X, "label": y, "qid": queries}.items():
        np.testing.assert_array_equal(dataset[name], values, strict=True)
    with open("train", "a") as file:
        file.write("1 qid:1 1:0,5\n")
    with pytest.raises(ValueError, match="line 205 is not svmlight"):
        ud.open("train")


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_netcdf(capsys, engine):
    written = xr.Dataset({"x": ("t", [1.5, np.nan, 4.0, 0.0]), "site": ("t", list("abab"))})
    packing = {"x": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}}
    written.to_netcdf("é.NC", engine=engine, encoding=packing)
    assert ud.open("é.NC").x.chunks is not None
    line = "run auc é.NC --value x --by site --labels b,a --nan-policy omit --json"
    assert main(line.split()) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == 1
    assert main(["convert", "é.NC", "s.zarr"]) == 0
    assert "warning" not in capsys.readouterr().err
    for copy in xr.open_zarr("s.zarr"), ud.open("s.zarr"):
        np.testing.assert_array_equal(copy.x, written.x)
        assert copy.site.values.tolist() == list("abab")


@pytest.mark.parametrize(
    ("shape", "warning"), [(("k",), "not '/site'"), ((), "a group cannot be read: dimension 'k'")]
)
def test_netcdf_groups_are_never_dropped_in_silence(capsys, shape, warning):
    xr.Dataset({"x": ("t", [1.0, 2.0])}).to_netcdf("t.nc", engine="h5netcdf")
    with h5netcdf.File("t.nc", "a") as file:
        group = file.create_group("site")
        group.dimensions = {"k": 3}
        group.create_variable("k", shape, "f8")  # xarray refuses a scalar named as a dimension
        group.create_variable("depth", ("k",), "f8")
    assert main(["convert", "t.nc", "s.zarr"]) == 0
    assert warning in capsys.readouterr().err
    assert ud.open("s.zarr").x.values.tolist() == [1, 2]


def test_a_large_table_is_lazy_and_an_index_is_no_value(in_pieces, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("ustat_dask.samples.tables.files._IN_MEMORY_BYTES", 0)
    x = pd.Series(np.random.default_rng(0).normal(size=600), name="x")
    x.to_csv("t.csv")
    with dask.config.set(temporary_directory=str(tmp_path)):
        assert ud.open("t.csv").x.chunks == ((256, 256, 88),)
    assert len(os.listdir()) == 2
    assert main(["run", "variance", "t.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(x.var(), rel=1e-12)


def test_flights(data, capsys):
    flights = pd.read_csv(data / "tables/flights.csv.gz", usecols=["dep_delay", "arr_delay"])
    flights["late"] = (flights.arr_delay > 15).astype("boolean").mask(flights.arr_delay.isna())
    flights.to_csv("flights.csv", index=False)
    line = "run auc flights.csv --value dep_delay --by late --nan-policy omit --json"
    assert main(line.split()) == 0
    printed = json.loads(capsys.readouterr().out)
    called = ud.auc(flights.late, flights.dep_delay, nan_policy="omit")
    assert printed["estimate"] == pytest.approx(0.8989514816127271, rel=1e-14)
    assert printed["estimate"] == pytest.approx(called.estimate, rel=1e-14)
    assert printed["standard_error"] == pytest.approx(called.standard_error, rel=1e-12)

    path = data / "tables/flights.csv.gz"
    flags = "--value dep_delay --by origin --labels JFK,LGA --nan-policy omit --json"
    assert main(["run", "auc", str(path), *flags.split()]) == 0
    two = pd.read_csv(path, usecols=["dep_delay", "origin"]).query("origin != 'EWR'")
    called = ud.auc(two.origin, two.dep_delay, pos_label="LGA", nan_policy="omit")
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(called.estimate)


def test_real_files_read_as_their_usual_readers_read_them(data):
    wine = data / "wine/winequality-red.csv"
    assert_columns(ud.open(wine), pd.read_csv(wine, sep=";").to_dict("list"))
    for name in "svmguide3/svmguide3.t", "mq2008/S1.txt.gz":
        X, y = load_svmlight_file(data / name)
        dataset = ud.open(data / name)
        assert np.array_equal(dataset.X, X.toarray()) and np.array_equal(dataset.label, y)
    forecast = data / "netcdf/CESM-DP-LE.SST.global.nc"
    xr.testing.assert_identical(ud.open(forecast), xr.load_dataset(forecast))

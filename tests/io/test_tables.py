"""Files as people save them give the clean table, or a message that names the cause."""

import datetime
import decimal
import errno
import gzip
import json
import os
import re
import sys
from contextlib import nullcontext

import dask
import dask.dataframe as dd
import h5netcdf
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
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
        "delimited._BLOCK_ROWS": 1,
        "parquet._BATCH_BYTES": 10_000,
        "svmlight._TEXT_BYTES": 1000,
        "svmlight._DENSE_BYTES": 500,
        "writing._CHUNK_ROWS": 256,
    }.items():
        monkeypatch.setattr(f"ustat_dask.io.tables.{name}", size)


def saved(content, name="t.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def assert_columns(dataset, columns):
    assert list(dataset.data_vars) == list(columns)
    for name, values in columns.items():
        pd.testing.assert_series_equal(pd.Series(dataset[name].values), pd.Series(values))


def as_r_writes(separator, quote):
    """write.table leaves the rows' names out of the header."""
    header, *rows = (line.split(",") for line in CLEAN.replace(",\n", ",NA\n").splitlines())
    lines = [[f"{quote}{name}{quote}" for name in header]]
    lines += [[f"{quote}r{n}{quote}", n, f"{quote}{group}{quote}", x] for n, group, x in rows]
    return "".join(separator.join(line) + "\n" for line in lines)


def printed(capsys, line):
    assert main(["run", *line.split(), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)["estimate"]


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
        ("t.csv", CLEAN.replace(",", ";").replace(".", ",")),
        ("t.tsv", CLEAN.replace(",", "\t").replace(".", ",")),
        ("t.csv", CLEAN.replace("\n", ",\n").replace("x,", "x")),
        ("t.txt", as_r_writes(" ", '"')),
        ("t.csv", as_r_writes(" ", '"')),
        ("t.csv", as_r_writes(",", '"')),
        ("t.txt", as_r_writes(" ", "")),
        ("t.tsv", as_r_writes("\t", "")),
        ("t.txt", CLEAN.replace(",\n", ",NA\n").replace(",", " ")),
    ],
    ids=range(18),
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
    ],
)
def test_a_title_is_skipped_aloud(title, separator):
    with pytest.warns(UserWarning, match="skipped above it: 'Trial"):
        assert_columns(ud.open(saved(title + CLEAN.replace(",", separator))), COLUMNS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n;x\n1;1,200\n2;950\n", "line 2, column 'x' holds '1,200'.*--decimal"),
        ("n;x\n0.5;1,5\n2;2,5\n", "line 2, column 'x' holds '1,5'.*--decimal"),
        ("n,x\n1,7\n2,***\n", "line 3, column 'x' holds '[*]+'.*--na-value"),
        ("x\n13/01/2024\n01/14/2024\n", "line 3, column 'x' holds '01/14/2024', which is no date"),
        ("n,x\n1,0,5\n2,1,5\n", "line 2 has 3 cells.*decimal comma .see --decimal"),
        ("x\n1 200\n2 300\n", "line 2, column 'x' holds '1 200'"),
        ("n,x\n1,01/02/2024\n2,03/04/2024\n", "'01/02/2024', whose day and month cannot"),
        (long_table("1,word\n" * 900), "line 602, column 'x' holds 'word'"),
        ("Xx,X,x.\n1,2,3\n", "'X', 'x.'; 'x' could be either"),
        ("x\n0,5\n1,5\n", "line 2 has 2 cells.*decimal comma"),
        ('n,x\n1,7\n2,"1,200"\n', "line 3, column 'x' holds '1,200'.*thousands"),
        ("x\n1\n2\n0x1F\n", "line 4, column 'x' holds '0x1F'"),
        ("n,x\n,kg\n1,2\n3,4\n", "line 2, column 'x' holds 'kg'"),
        (long_table("\n \n9,#DIV/0!\n"), "line 604, column 'x' holds '#DIV/0!'"),
        (long_table("n,x\n1,2\n"), "line 602, column 'x' holds 'x'"),
        (long_table("1,2,3\n"), "line 602 has 3 cells, but the header in line 1 has 2"),
        ("n,x,y\n1,2\n1,2,3\n4,5,6\n", "line 2 has 2 cells"),
        (long_table("Total,1795\nSource: us,\n"), "line 602 holds 'Total'"),
        (long_table("é,1\n").encode("cp1252"), "line 602 is not UTF-8.*--encoding cp1252"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8.*--encoding utf-16"),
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
        (
            "day,x\n14-Mar-01,1\n14-Mar-70,2\n",
            "line 3.*'14-Mar-70', which is no date or of no sure",
        ),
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
        ("t.xlsx", "as a workbook"),
        ("t.dta", "as a Stata file"),
        ("t.sav", "save it as CSV"),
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
    monkeypatch.setattr("ustat_dask.io.files._IN_MEMORY_BYTES", 0)
    x = pd.Series(np.random.default_rng(0).normal(size=600), name="x")
    x.to_csv("t.csv")
    with dask.config.set(temporary_directory=str(tmp_path)):
        assert ud.open("t.csv").x.chunks == ((256, 256, 88),)
    assert len(os.listdir()) == 2
    assert main(["run", "variance", "t.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(x.var(), rel=1e-12)


@pytest.mark.long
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_an_encoding_is_named(capsys, encoding):
    saved(CLEAN.encode(encoding))
    assert_columns(ud.open("t.csv", encoding=encoding), COLUMNS)
    saved("food,c\ncrème,1\ntea,3\n".encode(encoding))
    assert printed(capsys, f"gini t.csv --value c --encoding {encoding}") == 2
    assert main(["convert", "t.csv", "s.zarr", "--encoding", encoding]) == 0
    assert ud.open("s.zarr").food.values.tolist() == ["crème", "tea"]


def test_options_that_cannot_apply():
    pd.DataFrame(COLUMNS).to_parquet("t.parquet")
    with pytest.raises(ValueError, match="encoding applies to text tables"):
        ud.open("t.parquet", encoding="cp1252")
    with pytest.raises(ValueError, match="encoding 'ansi-ish' is not known"):
        ud.open(saved(CLEAN), encoding="ansi-ish")
    with pytest.raises(ValueError, match="such as encoding='cp1252'"):
        ud.open(saved(CLEAN.encode("cp1252")))


@pytest.mark.parametrize(
    ("content", "flags", "gini"),
    [
        ("c;d\n0,5;1\n2,5;1\n", "", 2),
        ("c;d\n1,200;0,5\n3,200;1\n", "", 2),
        ("c;d\n1,200;1\n3,200;1\n", "--decimal ,", 2),
        ("c;d\n1.200;1\n3.200;1\n", "--decimal .", 2),
        ('c,d\n"0,5",1\n"2,5",1\n', "--decimal ,", 2),
        ("c\n0,5\n2,5\n", "--decimal ,", 2),
        ("C ,d\n1,1\n3,1\n", "", 2),
    ],
)
def test_decimal_marks_and_names_as_typed(capsys, content, flags, gini):
    assert printed(capsys, f"gini {saved(content)} --value c {flags}") == pytest.approx(gini)


@pytest.mark.parametrize(
    "spelling",
    ["%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", '"%B %d, %Y"', "%d/%m/%Y", "%m/%d/%Y %H:%M"],
)
def test_dates(in_pieces, spelling):
    days = pd.DatetimeIndex(["2024-01-02"] * 300 + ["2024-01-13", "2023-12-31"]).as_unit("us")
    rows = "".join(f"{day.strftime(spelling)},1\n" for day in days)
    np.testing.assert_array_equal(
        ud.open(saved("day,x\n" + rows + ",1\n")).day, np.append(days, np.datetime64("NaT", "us"))
    )


@pytest.mark.filterwarnings("ignore:.*the column is text")
@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.3", "1.2.4"],
        ["1.10.12", "1.13.12"],
        ["MARCH1", "SEPT2"],
        ["2011-12", "2012-13"],
        ["30.02.2024", "13.01.2024"],
        ["12:30", "13:00"],
    ],
)
def test_what_only_looks_like_a_date_stays_text(cells):
    assert ud.open(saved("\n".join(["x", *cells]))).x.values.tolist() == cells


@pytest.mark.parametrize(
    "lines", [["city", "New York", "San Jose"], ["full name", "Ann Lee", "Bo Wu"]]
)
def test_spaces_within_one_column_are_no_separator(lines):
    assert_columns(ud.open(saved("\n".join(lines), "t.txt")), {lines[0]: lines[1:]})


def test_text_past_a_limit():
    with pytest.raises(ValueError, match="line 302 is past the limit of 4,194,304 characters"):
        ud.open(saved(long_table("1," + "9" * 2**24, 300)))
    with pytest.raises(ValueError, match="100,000 columns; the limit is 65,536"):
        ud.open(saved(",".join(f"c{i}" for i in range(100_000)) + "\n" + "1," * 99_999 + "1\n"))


def test_a_full_temporary_disk(monkeypatch, tmp_path):
    def full(*_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    monkeypatch.setattr(zarr.Array, "append", full)
    message = f"parsing 't.csv' needs room in '{tmp_path}'.*temporary_directory is full"
    with dask.config.set(temporary_directory=str(tmp_path)), pytest.raises(OSError, match=message):
        ud.open(saved(CLEAN))
    assert os.listdir() == ["t.csv"]


def test_an_empty_column_of_labels(capsys):
    saved("x,y\n1,\n2,\n")
    for labels in "a,b", "0,1":
        assert (
            main(["run", "auc", "t.csv", "--by", "y", "--labels", labels, "--nan-policy=omit"]) == 1
        )
        assert "has no label: it is empty" in capsys.readouterr().err


def part(path, **columns):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_partitions_are_typed_as_cells_are():
    part("t/y=false/dose=0.5/day=2024-01-05/site=a%2Fb/p.parquet", x=[1, 2])
    part("t/y=true/dose=2/day=__HIVE_DEFAULT_PARTITION__/site=c/p.parquet", x=[0.5], more=["a"])
    saved("", "t/_SUCCESS")
    expected = {
        "x": [1, 2, 0.5],
        "more": [np.nan, np.nan, "a"],
        "y": [False, False, True],
        "dose": [0.5, 0.5, 2],
        "day": np.array(["2024-01-05", "2024-01-05", "NaT"], "M8[us]"),
        "site": ["a/b", "a/b", "c"],
    }
    assert_columns(ud.open("t"), expected)
    part("zips/zip=01/p.parquet", x=[1])
    with pytest.warns(UserWarning, match="zip=01, which is read as a number"):
        ud.open("zips")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/0", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_refused(log):
    part("t.parquet/k=1/old.parquet", x=[1])
    os.makedirs(os.path.dirname(f"t.parquet/{log}"))
    saved("{}", f"t.parquet/{log}")
    for path in "t.parquet", "t.parquet/k=1":
        with pytest.raises(ValueError, match="has a log.*deleted rows"):
            ud.open(path)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_text_keeps_its_order(capsys, library):
    order, grades, x = (
        ["low", "mid", "high"],
        ["high", "low", None, "mid", "high", "low"],
        [4, 0, 9, 2, 1, 3],
    )
    frame = pd.DataFrame({"grade": pd.Categorical(grades, order, ordered=True), "x": x})
    if library == "pandas":
        frame.to_parquet("t.parquet", row_group_size=2)
    else:
        pl.DataFrame({"grade": pl.Series(grades, dtype=pl.Enum(order)), "x": x}).write_parquet(
            "t.parquet"
        )
    assert main(["convert", "t.parquet", "s.zarr"]) == 0
    capsys.readouterr()
    known = frame.dropna()
    tau, vus = (
        ud.kendall_tau(known.grade.cat.codes, known.x),
        ud.vus(known.grade.cat.codes, known.x),
    )
    for source in "t.parquet", "s.zarr":
        t = ud.open(source)
        assert ud.kendall_tau(t.grade, t.x, nan_policy="omit") == tau
        assert ud.vus(t.grade, t.x, nan_policy="omit") == vus
        assert printed(capsys, f"vus {source} --by grade --nan-policy omit") == vus.estimate


def test_an_order_that_parquet_has_lost_is_said():
    pd.DataFrame({"g": pd.Categorical([1, 2], [2, 1], ordered=True)}).to_parquet("t.parquet")
    with pytest.warns(UserWarning, match="'g' was saved as ordered categories"):
        ud.open("t.parquet")


UNMARKED = {
    "default fill": ("f4", 9.969209968386869e36, {}),
    "default fill of integers": ("i4", -(2**31) + 1, {}),
    "packed default fill": ("i2", -(2**15) + 1, {"scale_factor": 1.0, "add_offset": 5.0}),
    "range": ("f4", -9, {"valid_range": np.array([0, 50], "f4")}),
    "integer range": ("i2", 99, {"valid_max": np.int16(50)}),
    "packed range": ("i2", 60, {"valid_range": np.array([0, 4], "i2"), "add_offset": 100.0}),
}


def said_if_out_of_range(gap):
    return pytest.warns(UserWarning, match="1 value outside") if "range" in gap else nullcontext()


@pytest.mark.parametrize("gap", UNMARKED)
def test_netcdf_gaps_that_xarray_does_not_mask(capsys, gap):
    dtype, value, attrs = UNMARKED[gap]
    with h5netcdf.File("t.nc", "w") as file:
        file.dimensions = {"t": 4}
        file.create_variable("x", ("t",), dtype, data=np.array([1, 2, 4, value], dtype))
        file["x"].attrs.update(attrs)
    assert main(["convert", "t.nc", "s.zarr"]) == 0
    capsys.readouterr()
    with xr.open_dataset("t.nc") as own:
        for x in ud.open("t.nc").x, own.x, ud.open("s.zarr").x:
            with said_if_out_of_range(gap):
                assert ud.ustat("gini", x, nan_policy="omit").estimate == 2
            with pytest.raises(ValueError, match="missing value in row 3"):
                ud.ustat("gini", x)
    assert printed(capsys, "gini t.nc --nan-policy omit") == 2
    both = printed(capsys, "distance t.nc --value x --value x --nan-policy omit")
    assert both == pytest.approx(2 * 2**0.5)


def test_a_time_that_cannot_be_decoded_stops_nothing(monkeypatch):
    def written(**attrs):
        dataset = xr.Dataset({"x": ("t", [1.0, 3.0])}, {"t": ("t", [0, 1], attrs)})
        dataset.to_netcdf("t.nc", engine="scipy")
        dataset.to_zarr("s.zarr", mode="w", consolidated=False)
        return "t.nc", "s.zarr"

    for source in written(units="months since 1960-01-01"):
        with pytest.warns(UserWarning, match="t' is left as numbers in 'months since"):
            assert ud.open(source).t.values.tolist() == [0, 1]
    source, _ = written(units="days since 1960-02-29", calendar="360_day")
    assert ud.open(source).t.values[1].day == 30
    monkeypatch.setitem(sys.modules, "cftime", None)
    with pytest.warns(
        UserWarning, match=r"calendar '360_day' needs cftime.*pip install ..\[netcdf"
    ):
        ud.open(source)


def test_netcdfs_fill_values_are_data_elsewhere():
    pq.write_table(pa.table({"x": pa.array([65533, 65535], pa.uint16())}), "t.parquet")
    assert main(["convert", "t.parquet", "s.zarr"]) == 0
    for dataset in ud.open("t.parquet"), ud.open("s.zarr"), xr.open_zarr("s.zarr"):
        assert ud.ustat("gini", dataset.x).estimate == 2


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    "content",
    ['"y" "x"\n"1" 0 0,5\n"2" 1 -1,25\n', '"y" "x"\n0 0,5\n1 -1,25\n', '"x"\n"1" 0,5\n"2" -1,25\n'],
)
def test_spaces_between_cells_and_decimal_commas(content, decimal):
    saved(content)
    assert ud.open("t.csv", decimal=decimal).x.values.tolist() == [0.5, -1.25]


def test_the_gap_of_a_german_spreadsheet():
    saved("y;x\n0;0,5\n1;#NV\n")
    np.testing.assert_equal(ud.open("t.csv").x.values, [0.5, np.nan])

"""The cells of a file mean what they would in a frame: keys, gaps, numbers and dates."""

import datetime
import json
import os
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

import ustat_dask as ud
from ustat_dask.cli import main

X = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="t.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(content)
    return name


def keyed(keys):
    return saved("k,x\n" + "".join(f"{key},{x}\n" for key, x in zip(keys, X)))


def rows_by_group(data, **options):
    return ud.ustat("gini", "x", groupby="k", data=data, **options).to_frame().n.to_dict()


def run(capsys, line):
    assert main([*line.split(), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def parts(*tables, **options):
    os.makedirs("t.parquet")
    for at, table in enumerate(tables):
        pq.write_table(pa.table(table), f"t.parquet/{at}.parquet", **options)
    return "t.parquet"


@pytest.mark.parametrize(("one", "other"), [("1.1", "1.10"), ("1E2", "100"), ("01", "1")])
def test_two_spellings_of_a_number_are_two_keys(capsys, one, other):
    keys = [one, other] * 3
    path, expected = keyed(keys), {one: 3, other: 3}
    assert main(["convert", path, "s.zarr"]) == 0
    capsys.readouterr()
    for data in path, "s.zarr", ud.open(path), xr.open_zarr("s.zarr"):
        assert rows_by_group(data) == expected
    assert len(run(capsys, "run gini t.csv --value x --groupby k")["rows"]) == 2
    table = ud.open(path)
    assert rows_by_group(table.where(table.x > 1, drop=True)) == {one: 2, other: 3}
    for option in "cluster", "between":
        found = ud.ustat("gini", table.x, **{option: table.k})
        assert found == ud.ustat("gini", X, **{option: keys})
    assert ud.ustat("scatter", (table.x, table.k)) == ud.ustat("scatter", (X, keys))
    assert ud.trend("x", table.x**2, within="k", data=table).n_tuples == 6
    assert ud.silhouette(table.x, table.k) == ud.silhouette(X, keys)
    assert ud.drift(table, one, groupby="k").index[0] == (other, "x")
    assert len(np.unique(table.k)) == 1  # as a quantity, it is one number
    table["k"] *= 0
    assert rows_by_group(table) == {0: 6}
    for key in one, other:
        os.makedirs(f"parts/k={key}")
        pq.write_table(pa.table({"x": X[:3]}), f"parts/k={key}/0.parquet")
    assert rows_by_group("parts") == expected


def test_spellings_that_meet_far_apart_among_many(monkeypatch):
    monkeypatch.setattr("ustat_dask.io.tables.delimited._BLOCK_BYTES", 1024)
    monkeypatch.setattr("ustat_dask.io.tables.delimited._BLOCK_ROWS", 1)
    ids = [*(f"{i}.1" for i in range(900)), "0.10"]
    saved("k,x\n" + "".join(f"{key},{at % 7}\n" for at, key in enumerate(ids)))
    for kept in 10**6, 50:
        monkeypatch.setattr("ustat_dask.io.tables.spellings._MOST_KEPT", kept)
        assert ud.ustat("gini", "x", cluster="k", data="t.csv").counts["clusters"] == 901


@pytest.mark.parametrize("mark", ["NA", "NULL", "\\N"])
def test_gaps_among_text(capsys, mark):
    keyed(['"a"', '"a"', mark, mark, f'"{mark}"', f'"{mark}"'])
    assert rows_by_group("t.csv", nan_policy="omit") == {"a": 2, mark: 2}
    keyed(["a", "a", mark, mark, "b", "b"])
    with pytest.warns(UserWarning, match="line 4, column 'k'.*--na-value"):
        assert len(rows_by_group("t.csv", nan_policy="omit")) == 3
    assert len(rows_by_group(ud.open("t.csv", na_values=[]))) == 3
    assert rows_by_group(ud.open("t.csv", na_values=mark), nan_policy="omit") == {"a": 2, "b": 2}
    flags = f"--value x --groupby k --nan-policy omit --na-value {mark}"
    assert len(run(capsys, f"run gini t.csv {flags}")["rows"]) == 2


@pytest.mark.parametrize(
    ("cells", "marks"),
    [
        (['"1,403.68"', ".", "2"], None),
        (["1403.68", "#NULL!", "2"], None),
        (["1403.68", "***", "2"], "***"),
        (["1403.68", "-9999.0", "2"], [-9999]),
    ],
)
def test_gaps_and_thousands_among_numbers(cells, marks):
    np.testing.assert_array_equal(ud.open(keyed(cells), na_values=marks).k, [1403.68, np.nan, 2])


@pytest.mark.parametrize("between", [".", " ", "\u202f", "'"])
def test_thousands_beside_decimal_commas(between):
    saved(f"k;x\n1{between}403,68;1\n2{between}000{between}000;1\n")
    assert ud.open("t.csv").k.values.tolist() == [1403.68, 2e6]


@pytest.mark.parametrize("count", [1, 5, 30, 300])
@pytest.mark.parametrize("comment", ["# station: a, b\n", '# 5" of rain\n', "#\n", "# a,b\n"])
def test_comments_above_the_header(comment, count):
    table = ud.open(saved(comment * count + "k,x\n1,2\n3,4\n5,6\n"))
    assert table.to_dataframe().to_dict("list") == {"k": [1, 3, 5], "x": [2, 4, 6]}


def test_a_header_that_is_a_comment_and_a_row_of_formats():
    assert ud.open(saved("# made by us\n#id,x\na,1\nb,2\n"))["#id"].values.tolist() == ["a", "b"]
    saved("# USGS\n#\nagency\tflow\n5s\t14n\nUSGS\t3.5\nUSGS\tIce\n", "t.txt")
    with pytest.warns(UserWarning, match="line 6, column 'flow' holds 'Ice'"):
        ud.open("t.txt")
    np.testing.assert_array_equal(ud.open("t.txt", na_values="Ice").flow, [3.5, np.nan])


@pytest.mark.parametrize(
    ("cell", "date"),
    [
        ("1949-01", "1949-01-01"),
        ("Mar 2001", "2001-03-01"),
        ("14Mar2001", "2001-03-14"),
        ("14MAR2001:13:05:00", "2001-03-14T13:05"),
        ("14-Mar-01", "2001-03-14"),
        ("March 14 2001", "2001-03-14"),
        ('"Wed, 14 Mar 2001 10:00:00 GMT"', "2001-03-14T10:00"),
        ("3/14/01", "2001-03-14"),
        ("01/01/2001", "2001-01-01"),
        ("02.03.2001", "2001-03-02"),
        ("03/14/2001 12:00:00 AM", "2001-03-14"),
        ("03/14/2001 1:30 pm", "2001-03-14T13:30"),
        ("2001-03-14 00:00:00 UTC", "2001-03-14"),
        ("2001/03/14 00:30:00 +0900", "2001-03-13T15:30"),
        ("2001-03-14 00:00:00.000000001", "2001-03-14T00:00:00.000000001"),
    ],
)
def test_ways_to_write_a_date(cell, date):
    np.testing.assert_array_equal(ud.open(keyed([cell, ""])).k, np.array([date, "NaT"], "M8"))


def test_a_workbook(capsys):
    frame = pd.DataFrame(
        {
            "k": ["1.1", "1.10", None] * 2,
            "x": [0.1 + 0.2, *X[1:]],
            "day": pd.date_range("2024-01-01", periods=6, unit="us"),
            "town": list("éabéab"),
        }
    )
    with pd.ExcelWriter("t.xlsx") as book:
        frame.to_excel(book, sheet_name="Data", index=False, startrow=1, startcol=1)
        pd.DataFrame({"about": ["A trial"]}).to_excel(book, sheet_name="Notes", index=False)
    table = ud.open("t.xlsx")
    assert list(table.data_vars) == list(frame)
    np.testing.assert_allclose(table.x, frame.x, rtol=1e-15)
    np.testing.assert_array_equal(table.day, frame.day)
    assert rows_by_group("t.xlsx", nan_policy="omit") == {"1.1": 2, "1.10": 2}
    with pd.ExcelWriter("t.xlsx", mode="a") as book:
        pd.DataFrame({"x": [1, 4]}).to_excel(book, sheet_name="More", index=False)
    assert main(["run", "gini", "t.xlsx"]) == 1
    assert "has the sheets 'Data', 'More'; pick with --sheet" in capsys.readouterr().err
    assert run(capsys, "run gini t.xlsx --sheet more")["estimate"] == 3
    with pytest.raises(ValueError, match="sheet applies to workbooks"):
        ud.open(keyed("ab"), sheet="Data")


def test_numbers_typed_as_text_in_a_workbook():
    pd.DataFrame({"x": [0.5, "\u22121.234,5", 2]}).to_excel("t.xlsx", index=False)
    assert ud.open("t.xlsx", decimal=",").x.values.tolist() == [0.5, -1234.5, 2]


def test_a_stata_file():
    grades = pd.Categorical(["low", "high", "low", "high"], ["low", "high"], ordered=True)
    frame = pd.DataFrame({"grade": grades, "x": [1, 2, np.nan, 4], "k": ["a", "", "a", "b"]})
    frame.to_stata("t.dta", write_index=False)
    table = ud.open("t.dta")
    np.testing.assert_array_equal(table.x, frame.x)
    assert table.k.isnull().values.tolist() == [False, True, False, False]
    assert ud.kendall_tau(table.grade, [1, 3, 4, 2]) == ud.kendall_tau(grades.codes, [1, 3, 4, 2])


def test_a_stata_measurement_with_a_labelled_code():
    pain = pd.DataFrame({"pain": np.int8([1, 2, 99])})
    pain.to_stata("t.dta", write_index=False, value_labels={"pain": {99: "refused"}})
    assert ud.open("t.dta").pain.values.tolist() == [1, 2, 99]
    for mark in 99, "refused":
        np.testing.assert_array_equal(ud.open("t.dta", na_values=mark).pain, [1, 2, np.nan])


def test_codes_typed_as_text_in_a_workbook_keep_their_spelling():
    pd.DataFrame({"k": ["1.10", "1.2", "01"] * 2, "x": X}).to_excel("t.xlsx", index=False)
    assert set(rows_by_group("t.xlsx")) == {"1.10", "1.2", "01"}


@pytest.mark.parametrize("header", ["# year month mean\n", " year month   mean\n"])
def test_columns_aligned_with_spaces(header):
    saved(
        f"# NOAA, monthly\n{header}  1950    9      0.14\n  1950   10     -0.01\n# end\n", "t.txt"
    )
    expected = {"year": [1950, 1950], "month": [9, 10], "mean": [0.14, -0.01]}
    assert ud.open("t.txt").to_dataframe().to_dict("list") == expected


def test_drift_tells_codes_apart():
    for name, tens in ("v1.csv", 10), ("v2.csv", 90):
        saved("k\n" + "1.10\n" * tens + "1.1\n" * (100 - tens), name)
    for reference in "v1.csv", {"k": ["1.10"] * 10 + ["1.1"] * 90}:
        assert ud.drift("v2.csv", reference).effect["k"] == pytest.approx(0.8)
    assert ud.drift("v2.csv", {"k": np.full(100, 1.1)}).effect["k"] == 0


def test_parquet_keeps_far_dates_and_long_integers():
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"day": days}), "old.parquet", **options)
    assert ud.open("old.parquet").day.values.tolist() == days
    near = datetime.datetime(2024, 1, 1)
    table = ud.open(
        parts(
            {"day": days, "n": pa.array([2**63 + 5, 1], pa.uint64()), "only": [1.5, 2.5]},
            {"day": pa.array([near], pa.timestamp("ns")), "n": [-1], "only": [None]},
        )
    )
    assert table.day.values.tolist() == [*days, near]
    assert table.n.values.tolist() == [2**63 + 5, 1, -1]
    np.testing.assert_array_equal(table.only, [1.5, 2.5, np.nan])


def test_times_that_no_unit_keeps_are_refused():
    far, fine = [datetime.datetime(9999, 12, 31)], pa.array([1], pa.timestamp("ns"))
    with pytest.raises(ValueError, match="'day' holds values that no one type keeps"):
        ud.open(parts({"day": far}, {"day": fine}))


def test_one_instant_in_two_zones_is_one_key():
    noon = pd.Timestamp("2024-01-01 12:00", tz="UTC")
    zones = ({"k": [noon.tz_convert(zone)], "x": [at]} for at, zone in enumerate(["CET", "Japan"]))
    assert rows_by_group(parts(*zones)) == {noon: 2}


def test_the_month_of_a_zoned_time_is_that_of_its_clock():
    times = pd.to_datetime(["2024-01-31 23:00", "2024-02-01 01:00"] * 3).tz_localize("Japan")
    pd.DataFrame({"t": times, "x": X}).to_parquet("t.parquet")
    found = ud.ustat("gini", "x", groupby="t.month", data="t.parquet")
    assert found.to_frame().n.to_dict() == {1: 3, 2: 3}


def test_an_order_without_its_dictionary_is_not_trusted():
    grades = pd.Categorical(["high", "low", "mid"] * 2, ["low", "mid", "high"], ordered=True)
    pd.DataFrame({"k": grades, "x": X}).to_parquet("t.parquet", use_dictionary=False)
    with pytest.warns(UserWarning, match="saved as ordered categories, but without"):
        table = ud.open("t.parquet")
    with pytest.raises(ValueError, match="labels"):
        ud.vus(table.k, table.x)


def test_periods_uuids_and_times_of_day_are_keys():
    ids, months = [uuid.UUID(int=1), uuid.UUID(int=2)], pd.period_range("1949-01", periods=2)
    clock = [datetime.time(9), datetime.time(9, 0, 1)]
    for column, given, labels in [
        (pa.array([own.bytes for own in ids], pa.uuid()), ids, map(str, ids)),
        (pa.array(clock), clock, map(str, clock)),
        (pa.array(months), months.to_timestamp(), months.to_timestamp()),
    ]:
        pq.write_table(pa.table({"k": column.take([0, 1] * 3), "x": X}), "t.parquet")
        expected = dict.fromkeys(labels, 3)
        assert (
            rows_by_group("t.parquet") == rows_by_group({"k": list(given) * 3, "x": X}) == expected
        )


@pytest.mark.parametrize("path", ["t.nc", "t.zarr"])
def test_the_command_decodes_times(capsys, path):
    times = pd.date_range("1990", periods=48, freq="MS")
    values = np.random.default_rng(0).normal(size=48) + np.arange(48) / 10
    series = xr.Dataset({"v": ("time", values), "lag": ("time", times - times[0])}, {"time": times})
    series.to_netcdf(path) if path == "t.nc" else series.to_zarr(path, consolidated=False)
    np.testing.assert_array_equal(ud.open(path).lag, series.lag)
    line = f"run trend {path} --value v --value time --per decade"
    expected = ud.trend(values, times, "decade")
    assert run(capsys, line)["estimate"] == pytest.approx(expected.estimate)
    expected = ud.trend(values, times, "decade", within=times.month)
    assert run(capsys, f"{line} --within time.month")["estimate"] == pytest.approx(
        expected.estimate
    )


def test_a_stale_valid_range_is_named():
    rain = xr.DataArray(np.arange(10) / 1e5, dims="t", attrs={"valid_range": [0.0, 1.0]})
    xr.Dataset({"pr": rain}).to_netcdf("p.nc")
    table = xr.load_dataset("p.nc")
    table["pr"] *= 86400
    table.to_zarr("p.zarr", consolidated=False)
    for stale in table.pr, table.pr.chunk(3), ud.open("p.zarr").pr:
        with pytest.warns(UserWarning, match="has 8 values outside its valid_range"):
            assert ud.ustat("gini", stale, nan_policy="omit").counts["dropped"] == 8

"""Reports reopen with their values, and never harm what lies at their path."""

import codecs
import csv
import datetime
import importlib.util
import json
import os
import stat

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ustat_dask as ud
from ustat_dask.io.reports import check_report_path, write_report

SUFFIXES = "csv", "tsv", "parquet", "json", "zarr", "nc"
FACTS = {"source": "log.csv", "columns": {"score": ["a", "b"]}, "seed": 2**100, "serial": False}
ESTIMATES = [0.1 + 0.2, -1 / 3e17, np.nan]


def frame_of(index):
    n, note = pd.array([5, None, 2**40], "Int64"), ["", "few clusters", "undefined"]
    return pd.DataFrame({"estimate": ESTIMATES, "n": n, "note": note}, index)


LEVELS = [["é", "é", "b,c"], ["old", "new", "old"]]
FRAME = frame_of(pd.MultiIndex.from_arrays(LEVELS, names=["country", "model"]))


def reopened(path):
    if path.suffix == ".json":
        return pd.DataFrame(json.loads(path.read_text())["rows"])
    return ud.open(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_report_reopens_with_every_digit(suffix, tmp_path):
    for frame in FRAME.iloc[:1], FRAME:  # the second replaces the first
        write_report(path := tmp_path / f"r.{suffix}", frame, None, FACTS)
    found = reopened(path)
    np.testing.assert_array_equal(found["estimate"], ESTIMATES)
    np.testing.assert_array_equal(found["n"], [5, np.nan, 2**40])
    assert [np.asarray(found[key]).tolist() for key in ("country", "model")] == LEVELS
    assert np.asarray(found["note"])[1] == "few clusters"
    assert list(tmp_path.iterdir()) == [path]


def test_facts_go_into_the_metadata(tmp_path):
    for suffix in SUFFIXES:
        write_report(tmp_path / f"r.{suffix}", FRAME, None, FACTS)
    expected = {**FACTS, "ustat_dask_format": 1}
    parquet, text = pd.read_parquet(tmp_path / "r.parquet"), (tmp_path / "r.json").read_text()
    pd.testing.assert_frame_equal(parquet, FRAME, check_dtype=False, check_index_type=False)
    for facts in parquet.attrs, json.loads(text), xr.open_zarr(tmp_path / "r.zarr").attrs:
        assert {key: facts[key] for key in expected} == expected
    assert "NaN" not in text and '"n": 5,' in text
    attrs = xr.load_dataset(tmp_path / "r.nc").attrs
    assert (attrs["source"], json.loads(attrs["columns"])) == ("log.csv", FACTS["columns"])
    assert (
        (tmp_path / "r.csv")
        .read_bytes()
        .startswith(codecs.BOM_UTF8 + b"country,model,estimate,n,note\r\n")
    )


DAYS = pd.date_range("2020-01-01", periods=3)
LABELS = {
    "long": ([-1, 2**60, 2**60 + 1], [-1, 2**60, 2**60 + 1]),
    "is new": ([True, False, True], [True, False, True]),
    "day": (DAYS, DAYS),
    "date": ([datetime.date(2020, 1, day) for day in (1, 2, 3)], DAYS),
    "zoned": (DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"), DAYS),
    "km/h": (pd.Categorical([3, 1, 2]), [3, 1, 2]),
    "bin": (pd.interval_range(0, 3), ["(0, 1]", "(1, 2]", "(2, 3]"]),
    "n": ([1, "x", 2.5], ["1", "x", "2.5"]),
}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", "zarr", "nc"])
def test_labels_of_every_kind(suffix, tmp_path):
    index = pd.MultiIndex.from_arrays([given for given, _ in LABELS.values()], names=list(LABELS))
    write_report(path := tmp_path / f"r.{suffix}", frame_of(index), None, {})
    found = pd.read_csv(path) if suffix == "csv" else reopened(path)
    for name, (_, expected) in LABELS.items():
        key = {"n": "n_", "km/h": "km%2Fh" if suffix == "nc" else name}.get(name, name)
        values = np.asarray(found[key])
        if expected is DAYS:
            values = pd.to_datetime(values, utc=True).tz_convert(None)
        assert values.tolist() == list(expected), name


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_a_dataset_is_written_in_place_of_the_frame(suffix, tmp_path):
    groups = pd.MultiIndex.from_arrays([pd.Categorical(LEVELS[0]), DAYS], names=["site", "day"])
    values = np.arange(6.0).reshape(3, 2)
    variables = {
        "estimate": values,
        "note": np.full((3, 2), "", object),
        "n": np.zeros((3, 2), int),
    }
    dataset = xr.Dataset(
        {key: (("group", "model"), own) for key, own in variables.items()},
        xr.Coordinates.from_pandas_multiindex(groups, "group"),
        {"seed": None},
    ).assign_coords(model=["old", "new"], kind="auc")
    before = dataset.copy(deep=True)
    write_report(path := tmp_path / f"r.{suffix}", FRAME, dataset, FACTS)
    found = ud.open(path)
    np.testing.assert_array_equal(found.estimate.sel(model="new"), values[:, 1])
    assert found.site.values.tolist() == LEVELS[0] and not found.n.values.any()
    assert (found.day.values == DAYS).all()
    xr.testing.assert_identical(dataset, before)


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
def test_text_like_a_formula_stays_text(suffix, separator, tmp_path):
    risky, safe = ["=1+1", "+a", "-5", "@a", "\ta", "\ra", "  =a"], ["a=b", "a\r=b", "a\n=b"]
    index = pd.MultiIndex.from_arrays([pd.Categorical(risky + safe), [-1] * 10], names=["=k", "k"])
    write_report(path := tmp_path / f"r.{suffix}", pd.DataFrame({"-x": -0.5}, index), None, {})
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert header == ["'=k", "k", "'-x"]
    assert rows == [[label, "-1", "-0.5"] for label in [f"'{own}" for own in risky] + safe]


def test_json_spells_out_infinity(tmp_path):
    write_report(path := tmp_path / "r.json", pd.DataFrame({"low": [-np.inf]}), None, {})
    assert json.loads(path.read_text())["rows"] == [{"low": "-Infinity"}]


@pytest.mark.parametrize(("suffix", "writer"), [("csv", "to_csv"), ("zarr", "to_zarr")])
def test_a_failed_write_leaves_the_older_report(suffix, writer, tmp_path, monkeypatch):
    write_report(path := tmp_path / f"r.{suffix}", FRAME, None, {})
    kind = pd.DataFrame if suffix == "csv" else xr.Dataset
    write = getattr(kind, writer)

    def failing(*arguments, **options):
        write(*arguments, **options)
        raise OSError("full")

    monkeypatch.setattr(kind, writer, failing)
    with pytest.raises(OSError, match="full"):
        write_report(path, FRAME.iloc[:1], None, {})
    assert list(tmp_path.iterdir()) == [path] and len(ud.open(path).estimate) == 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_new_report_keeps_the_mode_of_the_old_and_the_links_to_it(suffix, tmp_path):
    path, link = tmp_path / f"r.{suffix}", tmp_path / f"latest.{suffix}"
    write_report(path, FRAME.iloc[:1], None, {})
    path.chmod(mode := 0o700 if path.is_dir() else 0o600)
    os.utime(path, (0, 0))
    link.symlink_to(path)
    write_report(link, FRAME, None, {})
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (mode, True)
    assert len(reopened(path)["estimate"]) == 3 and path.stat().st_mtime > 0


def test_a_read_only_report_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "r.csv").touch(0o444)
    monkeypatch.setattr(os, "access", lambda path, _: os.stat(path).st_mode & 0o200)  # even as root
    with pytest.raises(PermissionError, match="is read-only, so it is never replaced"):
        write_report(path, FRAME, None, {})


def test_places_that_are_refused(tmp_path, monkeypatch):
    xr.Dataset({"x": ("n", [1])}).to_zarr(tmp_path / "data.zarr", consolidated=False)
    (tmp_path / "parts.parquet").mkdir()
    (tmp_path / "file.zarr").touch()
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    refusals = {
        "r.xlsx": "must end in one of '.csv'",
        "absent/r.csv": "there is no folder",
        "data.zarr": "never replaced",
        "file.zarr": "never replaced",
        "parts.parquet": "is a folder",
        "r.nc": "needs the netcdf extra",
    }
    for name, message in refusals.items():
        with pytest.raises(ValueError, match=message):
            check_report_path(tmp_path / name)
    with pytest.raises(ValueError, match="never replaced"):
        write_report(tmp_path / "data.zarr", FRAME, None, {})

"""Globs, lists, URLs and filters, against pandas on the same rows."""

import gc
import os
import traceback

import dask
import fsspec
import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from sklearn.metrics import roc_auc_score

import ustat_dask as ud
from ustat_dask.io import copies
from ustat_dask.io.tables import parquet_columns

RNG, ROWS = np.random.default_rng(0), 1200
LOG = pd.DataFrame({"y": RNG.integers(2, size=ROWS), "day": np.arange(ROWS) // 100})
LOG["score"], LOG["town"] = RNG.normal(LOG.y), RNG.choice(["Lyon", "Nice", "Évry"], ROWS)
LOG["time"] = pd.Timestamp("2026-01-01", tz="CET") + pd.to_timedelta(np.arange(ROWS), "h")
PARTS = [LOG[top : top + 100] for top in range(0, ROWS, 100)]


@pytest.fixture(autouse=True)
def as_if_large(tmp_path, monkeypatch):
    """Small files would be loaded whole."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ustat_dask.io.files._IN_MEMORY_BYTES", 0)
    (tmp_path / "scratch").mkdir()
    with dask.config.set(temporary_directory=str(tmp_path / "scratch")):
        yield
    copies.release()
    MemoryFileSystem.store.clear()


def written(folder, suffix="parquet"):
    paths = [f"{folder}/part-{number}.{suffix}" for number in range(len(PARTS))]
    for path, part in zip(paths, PARTS):
        with fsspec.open(path, "wb") as file:
            if suffix == "parquet":
                part.to_parquet(file, index=False, row_group_size=50)
            elif suffix == "nc":
                file.write(part[["y", "score"]].to_xarray().to_netcdf(engine="scipy"))
            else:
                part.to_csv(file, index=False)
    return paths


def auc(data, **options):
    return ud.auc("y", "score", data=data, **options)


@pytest.mark.parametrize("folder", ["log", "memory://bucket/log"])
@pytest.mark.parametrize("suffix", ["parquet", "csv", "nc"])
def test_a_glob_and_a_list(folder, suffix):
    paths = written(folder, suffix)
    for source in paths, f"{folder}/*.{suffix}":
        np.testing.assert_allclose(ud.open(source).score, LOG.score)  # part-10 follows part-9
        assert auc(source).estimate == pytest.approx(roc_auc_score(LOG.y, LOG.score))
    with pytest.raises(ValueError, match="twice"):
        ud.open([paths[0], f"{folder}/*.{suffix}"])
    with pytest.raises(OSError, match="matches no file"):
        ud.open(f"{folder}/other*.{suffix}")


def test_parquet_is_read_in_place_and_only_where_needed(monkeypatch, client):
    written("log")
    found, expected = (auc(own, groupby="town", cluster="day") for own in ("log", LOG))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_index_type=False)
    assert not [own for own in os.listdir("scratch") if "ustat" in own]


FILTERS = [
    [("day", ">=", 9)],
    [("day", "in", [1, 5]), ("town", "!=", "Nice")],
    [[("day", "==", 0)], [("score", ">", 1.5), ("town", "not in", ["Lyon"])]],
    [("time", "<", pd.Timestamp("2026-01-09", tz="CET"))],
]


@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("layout", ["parquet", "csv", "folders"])
def test_filters_are_those_of_pandas(filters, layout):
    LOG.to_parquet("whole.parquet")
    if layout == "folders":
        LOG.to_parquet(source := "log", partition_cols=["day"])
    else:
        source = written("log", layout)
    expected = pd.read_parquet("whole.parquet", filters=filters)
    np.testing.assert_allclose(ud.open(source, filters=filters).score, expected.score)


def test_filters_skip_folders_and_row_groups(monkeypatch):
    LOG.to_parquet("log", partition_cols=["day"])
    for path in fsspec.filesystem("file").glob("log/day=3/*"):
        os.truncate(path, 10)
    assert ud.open("log", filters=[("day", "<", 2)]).score.size == 200
    LOG.to_parquet("one.parquet", row_group_size=100)
    read, rows = parquet_columns.read, []
    monkeypatch.setattr(
        parquet_columns,
        "read",
        lambda file, span, *rest, **more: rows.append(span.rows) or read(file, span, *rest, **more),
    )
    np.testing.assert_array_equal(
        ud.open("one.parquet", filters=[("day", "==", 4)]).score, PARTS[4].score
    )
    assert rows == [100]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("day", ">", 99)], "no row"),
        ([("score", "==", 0.123)], "no row"),
        ([("week", ">", 1)], "week"),
        ([("day", ">", "Monday")], "does not fit"),
        ([("day", "~", 1)], "~"),
    ],
)
def test_filters_that_cannot_serve(suffix, filters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        auc(ud.open(written("log", suffix), filters=filters))


def test_parts_that_are_half_written_changed_or_of_other_types():
    paths = written("log")
    opened = ud.open("log")
    PARTS[3].assign(score=0.5).to_parquet(paths[3], index=False)
    with pytest.raises((OSError, ValueError), match=r"part-3.*changed"):
        auc(opened)
    PARTS[3].assign(score="high").to_parquet(paths[3], index=False)
    with pytest.raises((ValueError, TypeError), match="score"):
        auc("log")
    os.truncate(paths[3], 500)
    with pytest.raises((OSError, ValueError), match="part-3"):
        auc("log")
    opened = ud.open(paths[:3])
    os.remove(paths[1])
    with pytest.raises(OSError, match="part-1"):
        auc(opened)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_part_whose_column_was_renamed_is_named(suffix):
    paths = written("log", suffix)
    getattr(PARTS[3].rename(columns={"score": "v2"}), f"to_{suffix}")(paths[3], index=False)
    with pytest.warns(UserWarning, match="'score' is absent from 'log/part-3"):
        assert auc(paths, nan_policy="omit").counts["dropped"] == 100


class Failing(MemoryFileSystem):
    """A server that quotes its password when it fails."""

    protocol, is_down = "failing", False

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("failing://"))

    def info(self, path, **options):
        if self.is_down and "part-7" in path:
            raise RuntimeError(f"503 for {self.storage_options['password']}")
        return super().info(path, **options)


def test_a_server_that_fails_midway_shows_no_secret(monkeypatch):
    fsspec.register_implementation("failing", Failing, clobber=True)
    written("memory://log")
    secret = "hunter" + "2-and-more"
    opened = ud.open("failing://log/*.parquet", {"password": secret})
    shown = [opened, dict(opened.score.data.dask), auc(opened)]
    monkeypatch.setattr(Failing, "is_down", True)
    with pytest.raises(OSError, match=r"part-7.*503") as caught:
        auc(opened)
    assert secret not in repr(shown) + "".join(traceback.format_exception(caught.value))


def test_a_parsed_copy_is_reused_until_the_file_changes_and_goes_when_unused(monkeypatch):
    def held():
        gc.collect()
        return [own for own in os.listdir("scratch") if "ustat" in own]

    LOG.to_csv("log.csv", index=False)
    before = auc("log.csv").estimate
    (first,) = held()
    assert auc("log.csv").estimate == before and held() == [first]
    LOG.assign(score=-LOG.score).to_csv("log.csv", index=False)
    assert auc("log.csv").estimate == pytest.approx(1 - before)
    assert len(held()) == 1 and held() != [first]
    opened = ud.open("log.csv")
    copies.release()
    assert len(held()) == 1 and auc(opened).estimate == pytest.approx(1 - before)
    del opened
    assert not held()

import errno
import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import exit_code

import ustat_dask as ud
from ustat_dask.cli import main
from ustat_dask.io.tables import writing

FRAME = pd.DataFrame(
    {
        "zeros": np.zeros(700, int),
        "x": np.random.default_rng(0).normal(size=700),
        "flag": np.arange(700) % 3 == 0,
        "word": ["é", None, "", 'a,"b"'] * 175,
        "when": np.arange(700).astype("M8[h]").astype("M8[us]"),
    }
)
CONVERT = ["convert", "t.csv", "s.zarr"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(writing, "_CHUNK_ROWS", 256)
    FRAME.to_csv("t.csv", index=False)


@pytest.fixture
def old_store():
    xr.Dataset({"old": ("row", [1, 2, 3])}).to_zarr("s.zarr", consolidated=False)
    return lambda: ud.open("s.zarr").old.values.tolist() == [1, 2, 3]


def test_plain_xarray_opens_the_store(capsys):
    assert main(CONVERT) == 0
    assert "700 float64: 'x'" in capsys.readouterr().out
    read = xr.open_zarr("s.zarr")[list(FRAME)].to_dataframe().reset_index(drop=True)
    pd.testing.assert_frame_equal(read, FRAME.replace("", None), check_exact=True)
    for _, array in zarr.open_group("s.zarr", mode="r").arrays():
        assert array.attrs["ustat_dask_format"] == 1
        assert array.nchunks_initialized == array.nchunks == 3


def test_names_stay_text():
    names = ["km/h", "km%2Fh", "..", "zarr.json", "X", "x", "row", "# of", "<b>'; drop", "é" * 300]
    pd.DataFrame([range(len(names))], columns=names).to_csv("t.csv", index=False)
    assert main(["convert", "t.csv", "é #1; [a].zarr"]) == 0
    dataset = ud.open("é #1; [a].zarr").compute()
    os.rename("é #1; [a].zarr", "s.zarr")
    assert [dataset[name].values.item() for name in names] == list(range(len(names)))
    assert len(xr.open_zarr("s.zarr").data_vars) == len(names)
    assert sorted(os.listdir()) == ["s.zarr", "t.csv"]


def test_overwriting(old_store, capsys):
    assert main(CONVERT) == 1
    assert "--overwrite" in capsys.readouterr().err and old_store()
    assert main([*CONVERT, "--overwrite"]) == 0
    assert set(ud.open("s.zarr")) == set(FRAME)
    assert sorted(os.listdir()) == ["s.zarr", "t.csv"]


def test_only_a_store_is_ever_replaced(old_store):
    os.mkdir("papers")
    Path("papers/thesis").write_text("mine")
    Path("s.zarr/t.csv").write_text("x\n1\n")
    for table, store in ("t.csv", "papers"), ("t.csv", "t.csv"), ("s.zarr/t.csv", "s.zarr"):
        assert main(["convert", table, store, "--overwrite"]) == 1
    assert Path("papers/thesis").exists() and Path("s.zarr/t.csv").exists()


def test_a_full_disk(old_store, capsys, monkeypatch):
    def fill(array, values):
        if array.size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        append(array, values)

    append = zarr.Array.append
    monkeypatch.setattr(zarr.Array, "append", fill)
    assert main([*CONVERT, "--overwrite"]) == 1
    assert "'s.zarr' was not written: No space left" in capsys.readouterr().err
    assert old_store() and sorted(os.listdir()) == ["s.zarr", "t.csv"]


def convert_until(ending):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup may have started the suite
    zarr.create_group = lambda *_, **__: (os.kill(os.getpid(), ending), time.sleep(30))
    main([*CONVERT, "--overwrite"])


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_killed_just_before_the_end(old_store, ending):
    assert exit_code(convert_until, ending)
    assert old_store()
    left = [path for path in Path().iterdir() if path.name not in ("s.zarr", "t.csv")]
    assert len(left) == (ending == signal.SIGKILL)
    for folder in (*left, *(path / "new" for path in left)):
        with pytest.raises(ValueError, match="no Zarr array or group"):
            ud.open(folder)


def test_names_that_windows_reserves():
    Path("t.csv").write_text("con,AUX.x,com1,control\n1,2,3,4\n")
    assert main(CONVERT) == 0
    assert sorted(os.listdir("s.zarr")) == ["%41UX.x", "%63om1", "%63on", "control", "zarr.json"]
    assert ud.open("s.zarr")["con"].values.tolist() == [1]


def test_zarrs_default_format_changes_nothing():
    with zarr.config.set({"default_zarr_format": 2}):
        assert main(CONVERT) == 0
        assert set(ud.open("t.csv")) == set(FRAME)
    assert zarr.open_group("s.zarr", mode="r").metadata.zarr_format == 3


def test_a_failed_swap_keeps_the_old_store(old_store, monkeypatch):
    rename = os.rename

    def failing(source, target):
        if os.path.basename(source) == "new":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        rename(source, target)

    monkeypatch.setattr(os, "rename", failing)
    assert main([*CONVERT, "--overwrite"]) == 1
    assert old_store() and sorted(os.listdir()) == ["s.zarr", "t.csv"]

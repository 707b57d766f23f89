"""Calls from several threads leave Dask's settings as they were."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ustat_dask as ud
from ustat_dask._utils import compat
from ustat_dask.samples.lazy_work import LazyWork


@pytest.mark.parametrize("with_client", [False, True])
def test_the_shuffle_is_restored(request, monkeypatch, with_client):
    if with_client:  # one that is open, but not in use
        request.getfixturevalue("client")
    frame = dd.from_pandas(pd.DataFrame({"k": np.arange(8)}), 2)
    optimised, inside = compat.optimised, [threading.Event(), threading.Event()]
    first_is_done = threading.Event()

    def overlapping(*arguments):
        """If it can, the second call enters before the first leaves, and leaves after it."""
        second = inside[0].is_set()
        inside[second].set()
        first_is_done.wait(60) if second else inside[1].wait(0.2)
        return optimised(*arguments)

    monkeypatch.setattr(compat, "optimised", overlapping)
    before = copy.deepcopy(dask.config.config)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(LazyWork([frame.shuffle("k")], None).shuffled_on_disk, None)
        inside[0].wait(60)
        second = pool.submit(LazyWork([frame.shuffle("k") + 1], None).shuffled_on_disk, None)
        first.add_done_callback(lambda _: first_is_done.set())
        assert first.result() and second.result()
    assert dask.config.config == before


def test_netcdf_is_chunked_without_a_setting(tmp_path, monkeypatch):
    xr.Dataset({"x": ("t", np.zeros(1000))}).to_netcdf(tmp_path / "t.nc", engine="scipy")
    monkeypatch.setattr("ustat_dask.io.netcdf._CHUNK_BYTES", 800)
    changes = []
    monkeypatch.setattr(dask.config, "set", lambda *a, **k: changes.append((a, k)) or nullcontext())
    assert ud.open(tmp_path / "t.nc").x.chunks == ((100,) * 10,)
    assert not changes

"""Real worker processes."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Future
from helpers import SAMPLED, chunked, python, small_memory

import ustat_dask as ud

X = np.sort(np.random.default_rng(0).normal(size=(3000, 10)), axis=0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "rows.zarr"
    zarr.create_array(path, data=X, chunks=(500, 10))
    return path


def run(rows, design):
    n_tuples = None if design == "complete" else 20_000
    with small_memory(20_000):
        return ud.ustat("distance", rows, design=design, n_tuples=n_tuples, rng=7)


@pytest.mark.parametrize("design", ["complete", *SAMPLED])
def test_a_seed_gives_one_result_on_every_scheduler(client, store, design):
    result = run(store, design)
    for scheduler in "sync", "threads":
        with dask.config.set(scheduler=scheduler):
            assert run(store, design) == result


def test_the_number_of_workers_changes_nothing(client, cluster, store):
    expected = run(store, "replacement")
    cluster.scale(1)
    while len(client.nthreads()) > 1:
        time.sleep(0.1)
    assert run(store, "replacement") == expected
    cluster.scale(2)


@pytest.mark.parametrize("design", ["replacement", "balanced"])
def test_rows_in_memory_or_on_the_workers(client, design):
    with dask.config.set(scheduler="sync"):
        expected = run(X, design), run(chunked(X, 500), design)
    assert run(X, design) == expected[0]
    assert run(chunked(X, 500).persist(), design) == expected[1]
    columns = da.from_array(X, chunks=(3000, 2))
    assert run(columns.rechunk((500, 10), method="p2p"), design) == expected[1]


def test_grids_and_tests_on_workers(client):
    field = xr.DataArray(X.reshape(300, 10, 10), dims=("time", "lat", "lon")).chunk(time=50)
    grid = ud.kendall_tau(field, field[:, 0] ** 2, dim="time", preserve_dims=("lat", "lon"))
    with small_memory(20_000):
        test = ud.two_sample_test(chunked(X[::2], 500), chunked(X[1::2], 500), n_tuples=9000, rng=0)
        with dask.config.set(scheduler="sync"):
            assert ud.two_sample_test(X[::2], X[1::2], n_tuples=9000, rng=0) == test
    with dask.config.set(scheduler="sync"):
        cell = ud.kendall_tau(field[:, 3, 4], field[:, 0, 4] ** 2)
    assert grid.estimate[3, 4] == cell.estimate


def test_only_partial_sums_reach_the_client(client, store, monkeypatch):
    sizes, result = [], Future.result

    def measured(future, *arguments):
        sizes.append(len(pickle.dumps(value := result(future, *arguments))))
        return value

    monkeypatch.setattr(Future, "result", measured)
    for design in "complete", *SAMPLED:
        run(store, design)
    assert 0 < max(sizes) < 4000


def test_errors_reach_the_caller(client):
    rows = X.copy()
    rows[2222, 3] = np.nan
    for design in "replacement", "balanced":
        with pytest.raises(ValueError, match="sample 1 has a NaN .* row 2222"):
            run(chunked(rows, 500), design)


def test_progress(client, store, capsys):
    ud.ustat("distance", store, design="balanced", progress=True)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "step 2 of 2" in shown.err
    assert "100%" in shown.err


def test_kernels_of_a_notebook_run_on_the_workers(client, store, tmp_path):
    script = f"""
import os, numpy as np, ustat_dask as ud
from distributed import Client
import numba

SCALE = 2.0

@numba.njit
def helper(x):
    return SCALE * abs(x)

@ud.kernel(degrees=2, jit=True)
def compiled(a, b):
    return helper(a[0] - b[0])

@ud.kernel(degrees=2)
def where(a, b):
    return np.stack([SCALE * abs(a - b)[:, 0], np.full(len(a), os.getpid() != CLIENT)], axis=1)

CLIENT = os.getpid()
with Client({client.scheduler.address!r}):
    rows = ud.open({str(store)!r})
    print(ud.ustat(compiled, rows, n_tuples=999, rng=0).estimate)
    print(*ud.ustat(where, rows, n_tuples=999, rng=0).estimate)
"""
    compiled, plain, remote = map(float, python("-c", script).split())
    with dask.config.set(scheduler="sync"):
        expected = 2 * ud.ustat("gini", X[:, 0], n_tuples=999, rng=0).estimate
    assert (compiled, plain, remote) == pytest.approx((expected, expected, 1))


def test_the_deployment_script(store):
    script = Path(__file__).parents[1] / "deploy" / "run_on_scheduler.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [script, "distance", store, "--seed", "1"],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.strip() == repr(ud.ustat("distance", X, rng=1)), done.stderr

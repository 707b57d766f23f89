"""Real worker processes."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import joblib
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Future
from helpers import SAMPLED, chunked, quiet, small_memory, tasks_of
from scipy.spatial.distance import pdist
from sklearn.model_selection import GridSearchCV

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


@pytest.mark.filterwarnings("ignore:in some groups")
@pytest.mark.parametrize("options", [{"groupby": "site"}, {"within": "site", "average": "tuples"}])
def test_groups_on_workers(client, options):
    """The first site is too large for a task, so its rows wait on the workers."""
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    columns = {"x": x, "y": y + x > 0, "site": np.arange(3000) % 50 * (np.arange(3000) % 3 == 0)}
    with tasks_of(400, 400):
        lazy = {name: chunked(own, 700) for name, own in columns.items()}
        result = ud.auc("y", "x", data=lazy, influence=True, **options)
        influence = result.influence.compute()
    with dask.config.set(scheduler="sync"):
        expected = ud.auc("y", "x", data=columns, influence=True, **options)
    np.testing.assert_allclose(result.estimate, expected.estimate)
    np.testing.assert_allclose(result.standard_error, expected.standard_error)
    np.testing.assert_allclose(influence, expected.influence, atol=1e-12)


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


def test_kernels_of_a_notebook_run_on_the_workers(client, store, capsys):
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
    with quiet():  # about the constant column
        exec(script, {"__name__": "__main__"})
    compiled, plain, remote = map(float, capsys.readouterr().out.split())
    with dask.config.set(scheduler="sync"):
        expected = 2 * ud.ustat("gini", X[:, 0], n_tuples=999, rng=0).estimate
    assert (compiled, plain, remote) == pytest.approx((expected, expected, 1))


@pytest.mark.long
def test_the_deployment_script(store):
    script = Path(__file__).parents[2] / "deploy" / "run_on_scheduler.sh"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [script, "distance", store, "--seed", "1"],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.startswith(repr(ud.ustat("distance", X, rng=1)) + "\nsource"), done.stderr


def variance_in_a_task(seed):
    values = np.random.default_rng(seed).normal(size=100)
    found = ud.ustat("variance", chunked(values, 30) if seed % 2 else values)
    return found.estimate / values.var(ddof=1)


def test_calls_from_inside_tasks_end(client):
    futures = client.map(variance_in_a_task, range(6))
    assert [future.result(timeout=90) for future in futures] == pytest.approx([1] * 6)
    per_block = chunked(X[:, 0], 500).map_blocks(
        lambda block: np.array([ud.ustat("gini", block).estimate]), chunks=(1,), dtype=float
    )
    expected = [pdist(block[:, None]).mean() for block in X[:, 0].reshape(6, 500)]
    assert client.compute(per_block).result(timeout=90) == pytest.approx(expected)


def test_a_grid_search_on_dask_ends(client):
    y = np.arange(300) % 2
    rows = X[:300] + y[:, None]
    search = GridSearchCV(ud.learn.KPartiteRanker(random_state=0), {"alpha": [0.1, 1]}, cv=2)
    with quiet(), joblib.parallel_config("dask"):
        search.set_params(n_jobs=2, refit=False, error_score="raise").fit(rows, y)
    assert search.best_score_ > 0.9


def test_a_fit_leaves_dasks_configuration_alone(client):
    seen, parts = [], ud.split(X[:200], np.arange(200) % 2)

    class Watched(dask.config.set):
        def __init__(self, *arguments, **options):
            seen.extend(options)
            super().__init__(*arguments, **options)

    with mock.patch.object(dask.config, "set", Watched):
        ud.learn.objective(ud.learn.risks.Ranking(), *parts, x0=np.zeros(10))(np.ones(10))
    assert "scheduler" not in seen


def test_a_chunk_that_no_worker_can_read_is_refused(client, tmp_path):
    limit = max(w["memory_limit"] for w in client.scheduler_info()["workers"].values())
    rows = limit // 8
    array = zarr.create_array(tmp_path, shape=(rows,), chunks=(rows,), dtype="f8")
    with quiet():
        opened = ud.open(tmp_path)
    for source in opened, opened[:1000], da.from_zarr(array):
        assert ud.plan("variance", source).peak_memory >= 2 * array.nbytes
        with pytest.raises(
            ValueError, match="has a chunk of .* the largest worker .* in chunks of"
        ):
            ud.ustat("variance", source)

"""Each private API that we use still behaves as we assume, and no other module uses one."""

import ast
import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from dask.task_spec import Task, TaskRef
from distributed import Event
from sklearn.base import BaseEstimator

from ustat_dask._utils import compat
from ustat_dask.engine import peer_shuffle as peer_shuffle

ROOT = Path(compat.__file__).parents[1]
FRAME = pd.DataFrame({"key": np.arange(40) % 3, "x": np.arange(40)})


def test_no_other_module_uses_a_private_name():
    sources = {path: ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}
    nodes = [
        (p, n) for p, tree in sources.items() if "compat" not in p.name for n in ast.walk(tree)
    ]
    ours = {"_asdict", "_replace", "_getframe"}  # all are documented
    for _, node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            ours.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            ours.add(getattr(node, "attr", getattr(node, "id", None)))
    for path, node in nodes:
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
            assert node.attr in ours, (path, node.attr)
        if isinstance(node, ast.ImportFrom) and not node.level:
            assert not re.search(r"\._|(zarr|numba|xarray|pandas)\.core", node.module), path


def test_collections_are_optimised_together():
    z = da.ones((4, 2), chunks=(4, 2)).map_blocks(np.copy)
    t = dd.from_pandas(FRAME, 1).map_partitions(lambda part: part)
    for columns, fuse, expected in (
        ([z[:, 0], z[:, 1] + 1], True, [4, 8]),
        ([t.key, t.x + 1], False, [39, 820]),
    ):
        tasks, keys = compat.optimised(columns, fuse)
        assert [dask.get(tasks, own)[0].sum() for own in keys] == expected
        uses = [key for node in tasks.values() for key in node.dependencies]
        assert len(uses) == len(set(uses)) + 1  # one ancestor has two users


def test_tuples_become_nodes():
    nodes = compat.as_nodes({"b": (abs, "a")}, outside=["a"])
    assert nodes["b"]({"a": -2}) == 2


def test_tasks_fuse():
    task = compat.fused([Task("b", abs, TaskRef("a")), Task("c", str, TaskRef("b"))])
    assert (task.dependencies, task({"a": -2})) == ({"a"}, "2")


def test_a_frame_without_its_rows():
    pd.testing.assert_frame_equal(compat.empty_frame(dd.from_pandas(FRAME, 2)), FRAME[:0])


@pytest.mark.parametrize("backwards", [False, True])
def test_a_disk_shuffle_is_found_and_put_in_order(backwards):
    shuffled = dd.from_pandas(FRAME, 8).shuffle("key", npartitions=8, shuffle_method="disk")
    tasks, (keys,) = compat.optimised([shuffled], True)
    assert len(compat.disk_shuffles(tasks)) == 1
    parts = dask.threaded.get(compat.with_ordered_shuffles(tasks, backwards), keys)
    assert sum(map(len, parts)) == 40
    for part in parts:
        assert list(part.columns) == ["key", "x"]
        assert part.x.tolist() == sorted(part.x, key=lambda x: (-(x // 5) if backwards else 0, x))
    (store,) = compat.disk_shuffles(tasks)
    assert (
        compat.with_ordered_shuffles(tasks | {"odd": Task("odd", id, TaskRef(store))}, False)
        is None
    )


def test_the_shape_of_a_peer_to_peer_shuffle():
    inputs = [("frame", i) for i in range(12)]
    tasks, outputs = peer_shuffle._shuffle(inputs, 3)
    transfers, barrier, received = compat.peer_shuffle(tasks, inputs, outputs)
    assert (len(transfers), len(received)) == (12, 3)
    assert [key for key, node in tasks.items() if compat.is_shuffle_barrier(node)] == [barrier.key]
    first, last = transfers[0].key, outputs[0]
    for surprise in (
        {first: (abs, inputs[0])},
        {first: Task(first, max, TaskRef(inputs[0]), TaskRef(inputs[1]))},
        {last: Task(last, abs, TaskRef(inputs[0]))},
        {barrier.key: Task(barrier.key, max, *map(TaskRef, barrier.dependencies))},
    ):
        assert compat.peer_shuffle(tasks | surprise, inputs, outputs) is None


def test_the_client_behind_the_scheduler(client):
    assert compat.client_behind(dask.base.get_scheduler()) is client
    assert compat.client_behind(dask.threaded.get) is None


def test_progress_on_a_cluster(client):
    first, counts = client.map(abs, range(8), pure=False), []
    last = client.submit(lambda rows: Event("drawn").wait(60) and len(rows), first)
    with ThreadPoolExecutor(1) as aside:  # the bar's own event loop may not block on the client

        def draw(done, total):
            counts.append((done, total))
            if done == 8:
                aside.submit(Event("drawn", client).set)

        compat.follow_progress([last], draw)
    Event("drawn", client).clear()
    assert (last.result(), counts[-1]) == (8, (8, 9))


def test_actors_call_each_other(client):
    class Echo:
        async def twice(self, value):
            return 2 * value

        async def relay(self, address, key):
            try:
                return await compat.call_actor(address, key, "twice", 21), list(
                    compat.actors_here()
                )
            except ConnectionError:
                return "absent"

    here, there = client.nthreads()
    actors = [
        client.submit(Echo, actor=True, key=k, workers=[w]) for k, w in zip("ab", (here, there))
    ]
    first, _ = (actor.result() for actor in actors)
    answer, keys = first.relay(there, "b").result()
    assert (answer, list(keys)) == (42, ["a"])
    assert first.relay(there, "c").result() == "absent"


def test_zarrs_event_loop():
    array = zarr.create_array({}, data=np.ones(2))
    assert compat.on_zarr_loop(array.store.exists("zarr.json"))
    assert compat.on_zarr_loop(asyncio.sleep(0, "done")) == "done"


def test_whether_a_variable_is_loaded(tmp_path):
    xr.Dataset({"x": ("t", [1.0])}).to_netcdf(tmp_path / "t.nc", engine="scipy")
    with xr.open_dataset(tmp_path / "t.nc") as dataset:
        assert not compat.is_loaded(dataset.x.variable)
        assert compat.is_loaded(dataset.load().x.variable)


def test_an_estimators_view():
    class Shown(compat.NotebookView, BaseEstimator):
        view = None

        def _html(self):
            return self.view

    assert "<style>" in Shown()._repr_html_()
    Shown.view = "<p>fitted</p>"
    assert Shown()._repr_mimebundle_()["text/html"] == "<p>fitted</p>"


def total(values):
    found = values[0] * 0
    for value in values:
        found += value
    return found


def test_a_function_without_reference_counts():
    compiled = numba.njit(**compat.NO_REFERENCE_COUNTS)(total)
    assert compiled(np.arange(4)) == 6
    assert "NRT_incref(" not in compiled.inspect_llvm(compiled.signatures[0])


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """Each call gives the function as a new process would have it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def fresh(stamp="one"):
        dispatcher = numba.njit(total)
        compat.cache_on_disk(dispatcher, stamp, lambda: True)
        return dispatcher

    return fresh


def loaded(dispatcher, values):
    assert dispatcher(values) == 6
    return bool(dispatcher.stats.cache_hits)


def test_machine_code_is_kept_by_signature_and_stamp(cached, tmp_path):
    integers, floats = np.arange(4), np.arange(4.0)
    assert [loaded(cached(), v) for v in (integers, floats, integers, floats)] == [0, 0, 1, 1]
    one, other = tmp_path.rglob("*.nbc")
    codes = one.read_bytes(), other.read_bytes()
    one.write_bytes(codes[1])  # as two racing processes could leave Numba's own files
    other.write_bytes(codes[0][:-99])
    assert not loaded(cached(), integers) and not loaded(cached(), floats)
    assert not loaded(cached("two"), integers)


def test_machine_code_on_disk_is_seen_without_loading_it(cached):
    integers, floats = ((numba.typeof(own),) for own in (np.arange(4), np.arange(4.0)))
    assert not compat.is_on_disk(cached(), integers)
    cached().compile(integers)
    fresh = cached()
    assert compat.is_on_disk(fresh, integers) and not fresh.signatures
    assert not compat.is_on_disk(fresh, floats)


def test_a_function_without_a_way_in_from_c():
    lean, usual = numba.njit(**compat.ONLY_FROM_PYTHON)(total), numba.njit(total)
    assert lean(np.arange(4)) == usual(np.arange(4)) == 6
    assert "@cfunc." in usual.inspect_llvm(usual.signatures[0])
    assert "@cfunc." not in lean.inspect_llvm(lean.signatures[0])


def test_a_cache_that_cannot_be_written_stops_nothing(cached, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert not loaded(cached(), np.arange(4))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_steps_that_order_rows_are_found(tmp_path, client):
    dd.from_pandas(pd.DataFrame({"k": np.arange(40) % 7, "v": 1.0}), 4).to_parquet(tmp_path)
    t = dd.read_parquet(tmp_path)
    one = t.repartition(npartitions=1)

    def found(frame):
        steps = compat.order_steps(compat.optimised([frame], fuse=True)[0])
        return {kind for kind, keys in steps._asdict().items() if keys} - {"parquet_reads"}

    assert compat.order_steps(compat.optimised([t + 1], fuse=True)[0]).parquet_reads
    assert found(t + 1) == found(t.merge(one, on="k")) == set()
    for method in "disk", "tasks", "p2p":
        assert found(t.shuffle("k", shuffle_method=method)) == {"shuffles"}
        assert found(t.merge(t + 1, on="k", shuffle_method=method)) == {"shuffles"}
        assert found(t.sort_values("k", shuffle_method=method)) == {"shuffles", "sorts"}
    assert found(one.merge(t + 1, on="k")) == {"merges"}
    assert "merges" in found(t.merge(t + 1, on="k", broadcast=True))

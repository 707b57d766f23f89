import functools
import hashlib
import http.server
import threading
import time
import traceback
import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import SAMPLED, long_except, python, quiet
from scipy.spatial.distance import pdist

import ustat_dask as ud
from ustat_dask.io import secrets
from ustat_dask.io.chunks import FORMAT_ATTRIBUTE

X = np.random.default_rng(0).normal(size=(40, 6))
both_formats = pytest.mark.parametrize("zarr_format", [2, 3])


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("v2_zarrpython_blosc", 90124324),
        ("v2_blosc_fortran", 4950),
        ("v3_zarrs_sharded/group/array", 2016),
        ("v3_sharded_index_start", 8386560),
        ("v3_sharded_index_end", 8386560),
    ],
)
def test_stores_of_other_tools(data, name, total):
    row_sum = ud.kernel(degrees=1)(lambda x: x.reshape(len(x), -1).sum(axis=1, dtype=float))
    with quiet():
        array = ud.open(data / "zarr" / name)
    assert array.sum(dtype=float).compute() == total
    assert ud.ustat(row_sum, array).estimate * len(array) == pytest.approx(total, rel=1e-14)


@pytest.mark.parametrize(
    "options", [{"zarr_format": 2}, {"zarr_format": 3}, {"shards": (14, 4)}], ids=str
)
def test_by_path_and_url(tmp_path, options):
    path = tmp_path / "é x.zarr"
    zarr.create_array(path, data=X, chunks=(7, 2), **options)
    for source in path, str(path), f"file://{path}", ud.open(path), zarr.open(path, mode="r"):
        assert ud.ustat("distance", source).estimate == pytest.approx(pdist(X).mean())


def test_over_http(tmp_path):
    xr.Dataset({"X": (("row", "f"), X)}).chunk(row=10).to_zarr(tmp_path / "s.zarr", zarr_format=2)
    (tmp_path / "s.zarr/X/3.0").unlink()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            with pytest.warns(UserWarning, match="absent chunks .'3.0'"):
                dataset = ud.open(f"http://127.0.0.1:{server.server_port}/s.zarr")
            result = ud.ustat("distance", dataset.X, dim="row", nan_policy="omit")
        finally:
            server.shutdown()
    assert result.estimate == pytest.approx(pdist(X[:30]).mean())


@both_formats
def test_a_group_reads_as_xarray_reads_it(tmp_path, zarr_format):
    written = xr.Dataset(
        {
            "packed": ("time", [1.5, np.nan, 0.0]),
            "flagged": ("time", [1.5, np.nan, 2.0]),
            "yes": ("time", [True, False, True]),
            "name": ("time", np.array(["a", "bb", "é"], object)),
            "scalar": 3.0,
        },
        {"time": np.arange(3).astype("M8[D]").astype("M8[ns]"), "depth": ("time", [4, 5, 6])},
    )
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.1, "_FillValue": -99},
        "flagged": {"_FillValue": -9999.0},
    }
    written.to_zarr(tmp_path, zarr_format=zarr_format, encoding=encoding, consolidated=False)
    opened = ud.open(tmp_path)
    assert opened.packed.chunks is not None
    xr.testing.assert_equal(opened.compute(), xr.open_zarr(tmp_path, consolidated=False).compute())


def test_labels_survive_a_fill_value_of_zero(tmp_path):
    group = zarr.open_group(tmp_path, zarr_format=2)
    for name, values in {"label": [0, 1, 0, 1], "score": [1, 2, 3, 4]}.items():
        group.create_array(
            name, data=np.array(values), fill_value=0, attributes={"_ARRAY_DIMENSIONS": ["row"]}
        )
    dataset = ud.open(tmp_path)
    assert dataset.label.values.tolist() == [0, 1, 0, 1]
    assert ud.ustat("auc", *ud.split(dataset.score, dataset.label)).estimate == 0.75
    misread = xr.open_zarr(tmp_path, consolidated=False)
    with pytest.raises(ValueError, match="every 0 as missing"):
        ud.ustat("gini", misread.label, nan_policy="omit")
    assert ud.ustat("gini", misread.score).estimate == 5 / 3


@both_formats
def test_a_bare_array_is_decoded(tmp_path, zarr_format):
    attributes = {"scale_factor": 0.1, "_FillValue": -99}
    zarr.create_array(
        tmp_path, data=np.array([15, -99, 0, 30]), attributes=attributes, zarr_format=zarr_format
    )
    for source in tmp_path, zarr.open(tmp_path, mode="r"):
        assert ud.ustat("gini", source, nan_policy="omit").estimate == pytest.approx(2)


def test_unnamed_axes_have_rows_first(tmp_path):
    group = zarr.open_group(tmp_path)
    group["a"], group["b"] = X, X[:25] + 2
    dataset = ud.open(tmp_path)
    assert ud.ustat("energy", dataset.a, dataset.b, rng=0) == ud.ustat(
        "energy", X, X[:25] + 2, rng=0
    )


def test_a_long_coordinate_stays_lazy(tmp_path, monkeypatch):
    monkeypatch.setattr("ustat_dask.io.stores._INDEX_ROWS", 10)
    table = xr.Dataset({"x": ("t", X[:, 0]), "y": ("t", X[:, 1])}, {"t": np.arange(1, 41)})
    table.to_zarr(tmp_path, consolidated=False)
    dataset = ud.open(tmp_path)
    assert dataset.t.chunks is not None
    assert ud.ustat("kendall", (dataset.x, dataset.y), rng=0) == ud.ustat(
        "kendall", (table.x, table.y), rng=0
    )


def test_stale_consolidated_metadata_is_ignored(tmp_path):
    xr.Dataset({"x": ("row", [1.0, 2.0])}).to_zarr(tmp_path, zarr_format=2, consolidated=True)
    zarr.open_array(tmp_path / "x").append(np.array([4.0]))
    assert ud.ustat("gini", ud.open(tmp_path).x).estimate == 2


def test_absent_chunks(tmp_path):
    array = zarr.create_array(tmp_path, data=X, chunks=(10, 6))
    (tmp_path / "c/2/0").unlink()
    with pytest.warns(UserWarning, match="absent chunks .'c/2/0'"):
        ud.open(tmp_path)
    array.attrs[FORMAT_ATTRIBUTE] = 1
    with pytest.raises(ValueError, match="damaged: the chunks 'c/2/0' are absent"):
        ud.open(tmp_path)
    array.attrs[FORMAT_ATTRIBUTE] = 2
    with pytest.raises(ValueError, match="format version 2"):
        ud.open(tmp_path)


def test_a_corrupt_chunk_is_an_error(tmp_path):
    zarr.create_array(tmp_path, data=X, chunks=(10, 6))
    (tmp_path / "c/2/0").write_bytes(b"not a chunk")
    with pytest.raises(ValueError, match="cannot be read"):
        ud.ustat("distance", tmp_path)


def test_a_wrong_path_creates_nothing(tmp_path):
    for name in "typo.zarr", "typo.csv", ".":
        with pytest.raises(ValueError, match="no Zarr array or group"):
            ud.open(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_no_design_alters_a_store(tmp_path, out_of_core):
    def fingerprint():
        files = (path for path in sorted(tmp_path.rglob("*")) if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    zarr.create_array(tmp_path, data=X, chunks=(10, 6))
    before = fingerprint()
    for design in SAMPLED:
        with quiet():
            ud.ustat("distance", tmp_path, design=design, n_tuples=700)
    assert fingerprint() == before


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (20, 6)}], ids=str)
def test_a_chunk_that_goes_after_opening_is_an_error(tmp_path, options):
    array = zarr.create_array(tmp_path, data=X, chunks=(10, 6), **options)
    opened = ud.open(tmp_path)
    (tmp_path / array.metadata.encode_chunk_key((1, 0))).unlink()
    with pytest.raises(ValueError, match="1.0' is absent here"):
        opened.compute()


def test_a_store_that_a_worker_cannot_see_is_an_error(tmp_path):
    zarr.create_array(tmp_path / "s", data=np.array([0, 0, 1, 2]), chunks=(2,))
    with pytest.warns(UserWarning, match="absent chunks"):
        opened = ud.open(tmp_path / "s")
    assert opened.sum().compute() == 3
    (tmp_path / "s").rename(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="workers must see the store"):
        opened.compute()


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("zip://a::http://me:hunter22@host/a.zip?key=k", "zip://a::http://host/a.zip"),
        ("simplecache::zip::s3://KEY:hun/ter22@bucket/a", "simplecache::zip::s3://bucket/a"),
        (
            "zip://::blockcache::ftp://me:hun::ter22@[::1]:21/a",
            "zip://::blockcache::ftp://[::1]:21/a",
        ),
        ("http://me:hun#ter22@host/a", "http://***"),
        ("http://me:h@n?ter22@host/a", "http://***"),
        ("http://me:[hunter22@host/a", "http://host/a"),
        ("https://host/@me/a.zarr", "https://host/@me/a.zarr"),
    ],
)
def test_a_name_holds_no_credentials(url, name):
    assert secrets.public_name(url) == name
    for known in secrets.secrets_of(url, None), secrets.secrets_of("", {"fo": url}):
        assert "ter22" not in secrets.cause(OSError(f"no {url.rpartition('://')[2]}"), known)


@pytest.mark.parametrize("chain", ["", "simplecache::", "zip::", "zip://s::simplecache::"])
def test_errors_quote_no_credentials(chain):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"{chain}http://me:hunter22@127.0.0.1:{server.server_port}/s.zarr?token=open-sesame"
        try:
            expected = "127.0.0.1.*s.zarr'" if chain else "cannot be opened: 403"
            with pytest.raises((OSError, ValueError), match=expected) as caught:
                ud.open(url)
        finally:
            server.shutdown()
    shown = "".join(traceback.format_exception(caught.value))
    assert "hunter22" not in shown and "open-sesame" not in shown


@contextmanager
def busy_server(folder, most=20, refuse_first=0):
    """It has no index pages, and answers 429 past `most` requests at once."""
    places, refusals = threading.Semaphore(most), iter(range(refuse_first))

    class Busy(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            refused = "/c/" in self.path and next(refusals, None) is not None
            if refused or not places.acquire(blocking=False):
                return self.send_error(429)
            try:
                time.sleep(0.01)
                return super().do_GET()
            finally:
                places.release()

        def list_directory(self, path):
            self.send_error(404)

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), functools.partial(Busy, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("refuse_first", long_except([0, 15], 15))
def test_a_busy_server_does_not_damage_a_store(tmp_path, refuse_first):
    values, ours = np.arange(240.0), {FORMAT_ATTRIBUTE: 1}
    zarr.create_array(tmp_path / "s", data=values, chunks=(2,), attributes=ours)
    with busy_server(tmp_path, refuse_first=refuse_first) as url:
        for source in f"{url}/s", zarr.open_array(f"{url}/s", mode="r"):
            assert ud.ustat("variance", source).estimate == pytest.approx(values.var(ddof=1))
        (tmp_path / "s/c/7").unlink()
        with pytest.raises(ValueError, match="damaged: the chunks 'c/7' are absent"):
            ud.open(f"{url}/s")


def test_a_server_that_stays_busy_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("ustat_dask.io.chunks._RETRY_SECONDS", (0,))
    zarr.create_array(tmp_path / "s", data=X, attributes={FORMAT_ATTRIBUTE: 1})
    with busy_server(tmp_path, refuse_first=99) as url, pytest.raises(OSError, match="read: 429"):
        ud.open(f"{url}/s")


def test_a_faulty_variable_fails_only_when_it_is_read(tmp_path):
    group = zarr.open_group(tmp_path)
    group["x"] = np.array([1.0, 3.0])
    group.create_array("crumbs", shape=(10**9,), chunks=(10,), dtype="f4")
    group.create_array(
        "lost", shape=(4,), chunks=(2,), dtype="f4", attributes={FORMAT_ATTRIBUTE: 1}
    )
    group.create_array("sparse", shape=(2002,), chunks=(2,), dtype="f4")[:4] = 1
    dataset = ud.open(tmp_path)
    assert ud.ustat("gini", dataset.x).estimate == 2
    with pytest.raises(ValueError, match="100,000,000 chunks, past the limit"):
        ud.ustat("variance", dataset.crumbs)
    with pytest.raises(ValueError, match="lost' is damaged"):
        ud.ustat("variance", dataset.lost)
    with pytest.raises(ValueError, match="'c/.' is absent here"):
        dataset.lost.compute()
    with pytest.warns(UserWarning, match="sparse' has absent chunks"):
        ud.ustat("variance", dataset.sparse[:6])


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_store_that_may_not_be_listed(tmp_path, monkeypatch):
    xr.Dataset({"x": ("row", [1.0, 3.0])}).to_zarr(tmp_path, consolidated=True)
    get = zarr.storage.LocalStore.get

    async def denied(*_):
        raise PermissionError("Access Denied")
        yield

    async def get_or_deny(store, key, *arguments, **options):
        if (found := await get(store, key, *arguments, **options)) is None:
            raise PermissionError("Access Denied")
        return found

    for name, method in {"list_dir": denied, "list_prefix": denied, "get": get_or_deny}.items():
        monkeypatch.setattr(zarr.storage.LocalStore, name, method)
    assert ud.ustat("gini", ud.open(tmp_path).x).estimate == 2


def test_a_packed_gap_marker_of_zero(tmp_path):
    written = xr.Dataset({"x": ("t", [1, np.nan, 3, 4, np.nan])})
    packing = {"dtype": "u2", "_FillValue": 0, "scale_factor": 0.5, "add_offset": -100}
    written.to_zarr(tmp_path, zarr_format=2, encoding={"x": packing})
    np.testing.assert_array_equal(ud.open(tmp_path).x, written.x)
    assert ud.ustat("gini", xr.open_zarr(tmp_path).x, nan_policy="omit").estimate == 2


def test_gaps_that_attributes_mark(tmp_path):
    marks = {"_FillValue": "NaN", "valid_range": [0, 50]}
    zarr.create_array(tmp_path, data=np.array([1, 2, 4, -9, np.nan]), attributes=marks)
    np.testing.assert_array_equal(ud.open(tmp_path), [1, 2, 4, np.nan, np.nan])


def test_the_bounds_of_a_time_are_times(tmp_path):
    attrs = {"units": "days since 2000-01-01", "bounds": "edges"}
    dataset = xr.Dataset({"edges": (("t", "end"), [[0, 1], [1, 2]])}, {"t": ("t", [0, 1], attrs)})
    dataset.to_zarr(tmp_path, consolidated=False)
    assert ud.open(tmp_path).edges.values[1, 1] == pd.Timestamp("2000-01-03")


def test_chunks_behind_a_link(tmp_path):
    zarr.create_array(tmp_path / "s", data=X, chunks=(10, 6), attributes={FORMAT_ATTRIBUTE: 1})
    (tmp_path / "s/c").rename(tmp_path / "elsewhere")
    (tmp_path / "s/c").symlink_to(tmp_path / "elsewhere")
    np.testing.assert_array_equal(ud.open(tmp_path / "s"), X)


@pytest.mark.parametrize("inner", ["", "rows.zarr/"])
def test_a_zipped_store(tmp_path, inner, client):
    xr.Dataset({"X": (("row", "f"), X)}).chunk(row=10).to_zarr(tmp_path / "s", consolidated=False)
    with zipfile.ZipFile(tmp_path / "rows.zarr.zip", "w") as archive:
        for file in filter(lambda path: path.is_file(), (tmp_path / "s").rglob("*")):
            archive.write(file, f"{inner}{file.relative_to(tmp_path / 's')}")
    found = ud.ustat("distance", tmp_path / "rows.zarr.zip", dim="row")
    assert found.estimate == pytest.approx(pdist(X).mean())


@pytest.mark.skipif(not hasattr(zarr.Array, "read_chunk_sizes"), reason="needs a newer Zarr")
def test_chunks_of_different_sizes(tmp_path):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        zarr.create_array(tmp_path, shape=X.shape, chunks=[[5, 25, 10], [6]], dtype="f8")[:] = X
        assert ud.open(tmp_path).chunks[0] == (5, 25, 10)
        assert ud.ustat("distance", tmp_path).estimate == pytest.approx(pdist(X).mean())
    with pytest.raises(ValueError, match="rectilinear_chunks"):
        ud.open(tmp_path)


@pytest.mark.long
def test_dask_arrays_as_expressions(tmp_path):
    zarr.create_array(tmp_path, data=X, chunks=(10, 6))
    script = f"""
import dask; dask.config.set({{"array.query-planning": True}})
import ustat_dask as ud, zarr
rows = ud.open({str(tmp_path)!r})
print(ud.ustat("distance", rows).estimate, ud.kendall_tau(rows[:, 0], rows[:, 1]).estimate)
zarr.open_array({str(tmp_path)!r}).resize((35, 6))
try:
    ud.ustat("distance", rows)
except ValueError as error:
    print(error)
"""
    numbers, error = python("-c", script).splitlines()
    expected = pdist(X).mean(), ud.kendall_tau(X[:, 0], X[:, 1]).estimate
    assert list(map(float, numbers.split())) == pytest.approx(expected)
    assert "open it again" in error

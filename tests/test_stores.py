import functools
import hashlib
import http.server
import threading
import traceback

import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import SAMPLED, quiet
from scipy.spatial.distance import pdist

import ustat_dask as ud
from ustat_dask.samples.stores import FORMAT_ATTRIBUTE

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
    monkeypatch.setattr("ustat_dask.samples.stores._INDEX_ROWS", 10)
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


def test_errors_quote_no_credentials():
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://me:hunter22@127.0.0.1:{server.server_port}/s.zarr?token=open-sesame"
        try:
            with pytest.raises(OSError, match="cannot be opened: 403") as caught:
                ud.open(url)
        finally:
            server.shutdown()
    shown = "".join(traceback.format_exception(caught.value))
    assert "hunter22" not in shown and "open-sesame" not in shown

"""Every kind of container gives the same rows, lazily, and bad ones get a clear error."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import chunked, small_memory
from scipy import sparse
from scipy.spatial.distance import pdist

import ustat_dask as ud

X = np.random.default_rng(0).normal(size=(60, 4))
LABELS = np.arange(60) % 3
FRAME = pd.DataFrame(X, columns=list("abcd"))
DISTANCE = pdist(X).mean()
SCATTER = (pdist(X) * (pdist(LABELS[:, None]) == 0)).mean()


def unknown_chunks(array):
    padded = chunked(np.concatenate([array, array]), 25)
    return padded[da.arange(120, chunks=25) < 60]


CONTAINERS = {
    "list": lambda: X.tolist(),
    "fortran": lambda: np.asfortranarray(X),
    "big-endian": lambda: X.astype(">f8"),
    "three axes": lambda: X.reshape(60, 2, 2),
    "masked": lambda: np.ma.masked_array(X),
    "objects": lambda: X.astype(object),
    "frame": lambda: FRAME,
    "nullable frame": lambda: FRAME.astype({"a": "Float64", "b": "float64[pyarrow]"}),
    "dask": lambda: da.from_array(X, chunks=((0, 7, 0, 53), 3)),
    "dask, three axes": lambda: da.from_array(X.reshape(60, 2, 2), chunks=(7, 1, 1)),
    "dask, shared ancestors": lambda: (x := chunked(X, 7)) - x.mean(axis=0),
    "dask, persisted": lambda: chunked(X, 7).persist(),
    "unknown chunks": lambda: unknown_chunks(X),
    "dask frame": lambda: dd.from_pandas(FRAME, npartitions=4),
    "filtered dask frame": lambda: (
        f := dd.from_pandas(pd.concat([FRAME, FRAME + 99]), npartitions=5, sort=False)
    )[f.a < 50],
    "zarr": lambda: zarr.create_array({}, data=X, chunks=(7, 3)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("block_bytes", [64, 2**20])
def test_containers(container, block_bytes):
    with small_memory(block_bytes * 8):
        assert ud.ustat(
            "distance", CONTAINERS[container](), design="complete"
        ).estimate == pytest.approx(DISTANCE)


def test_a_large_chunk_is_cut(monkeypatch):
    monkeypatch.setattr("ustat_dask._utils.memory.CHUNK_BYTES", 700)
    with small_memory(700):
        for chunks in (60, 4), (60, 1):
            rows = da.from_array(X, chunks)
            assert "3 blocks" in repr(ud.plan("distance", rows))
            assert ud.ustat("distance", rows).estimate == pytest.approx(DISTANCE)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.astype(str),
        LABELS.astype(str).astype(np.dtypes.StringDType()),
        pd.Series(LABELS).astype(str),
        pd.Categorical(np.array(["a", "bbb", "cc"])[LABELS]),
        LABELS.astype("M8[D]"),
        chunked(LABELS, 11),
        unknown_chunks(LABELS),
        dd.from_pandas(pd.Series(LABELS).astype(str), npartitions=3),
    ],
    ids=lambda labels: type(labels).__name__,
)
@pytest.mark.parametrize("options", [{}, {"design": "without_replacement", "n_tuples": 1770}])
def test_fields_align_by_position(labels, options):
    with small_memory(600):
        result = ud.ustat("scatter", (chunked(X, 17), labels), **options)
    assert result.estimate == pytest.approx(SCATTER)


def test_xarray_needs_its_row_dimension():
    array = xr.DataArray(X.T, dims=("feature", "time"))
    with pytest.raises(ValueError, match="'feature', 'time'; name that of the rows with dim"):
        ud.ustat("distance", array)
    with pytest.raises(ValueError, match="no dimension 'tme'"):
        ud.ustat("distance", array, dim="tme")
    assert ud.ustat("distance", array.chunk(time=9), dim="time").estimate == pytest.approx(DISTANCE)
    settled = ud.ustat("scatter", (array, xr.DataArray(LABELS, dims="time")))
    assert settled.estimate == pytest.approx(SCATTER)


def test_a_dimension_per_sample():
    x, y = xr.DataArray(X, dims=("i", "f")), xr.DataArray(X.T + 3, dims=("f", "j"))
    expected = ud.ustat("energy", X, X + 3).estimate
    assert ud.ustat("energy", x, y, dim=("i", "j")).estimate == pytest.approx(expected)


def test_features_of_two_samples_must_agree():
    x = xr.DataArray(X, dims=("i", "f"), coords={"f": list("abcd")})
    with pytest.raises(ValueError, match="same order"):
        ud.ustat("energy", x, x.sel(f=list("dcba")), dim="i")
    cube = xr.DataArray(X.reshape(60, 2, 2), dims=("i", "u", "v"))
    with pytest.raises(ValueError, match="same order"):
        ud.ustat("energy", cube, cube.transpose("i", "v", "u"), dim="i")


def test_split_gives_samples_in_label_order():
    order = pd.Categorical(
        np.array(["z", "m", "a"])[LABELS], ["z", "m", "a", "unused"], ordered=True
    )
    expected = ud.ustat("vus", *(X[k == LABELS, 0] for k in range(3))).estimate
    for by, labels in (LABELS, None), (order, None), (2 - LABELS, [2, 1, 0]):
        assert ud.ustat("vus", *ud.split(X[:, 0], by, labels)).estimate == pytest.approx(expected)
    assert [part.label for part in ud.split(X, order)] == ["z", "m", "a"]


def test_split_of_fields_with_labels_of_their_own(out_of_core):
    half = np.arange(60) % 2
    part, _ = ud.split((chunked(X, 13), LABELS), half)
    assert ud.ustat("scatter", part, rng=0) == ud.ustat("scatter", (X[::2], LABELS[::2]), rng=0)


def test_split_and_missing_labels():
    by = np.where(np.arange(60) == 5, np.nan, LABELS % 2)
    parts = ud.split(X[:, 0], by)
    with pytest.raises(ValueError, match="by has a NaN .* row 5"):
        ud.ustat("auc", *parts)
    assert ud.ustat("auc", *parts, nan_policy="omit").sizes == (39, 20)


def test_split_refuses_labels_that_lose_or_invent_rows():
    with pytest.raises(ValueError, match="also holds 2"):
        ud.ustat("auc", *ud.split(X[:, 0], LABELS, [0, 1]))
    with pytest.raises(ValueError, match="no row has the label '1'"):
        ud.ustat("auc", *ud.split(X[:, 0], LABELS % 2, [0, "1"]))


def test_split_and_plan_read_no_values():
    def forbidden(block):
        raise AssertionError("the values were read")

    values = chunked(X, 10).map_blocks(forbidden, meta=X[:0])
    parts = ud.split(values, chunked(LABELS % 2, 25))
    assert ud.plan("energy", *parts).to_dict()["sizes"][0] == 40
    assert ud.plan("mmd", *parts, nan_policy="omit").to_dict()["sizes"][0] == 40


def test_a_printed_plan_reads_one_block_for_its_time():
    read = []

    def noted(block):
        read.append(len(block))
        return block

    with small_memory(500):
        plan = ud.plan("distance", chunked(X, 20).map_blocks(noted, meta=X[:0]), nan_policy="omit")
        assert "at most" in repr(plan) and "time" in repr(plan)
    assert plan.seconds > 0 and len(read) == 1


def test_a_plan_of_known_chunks_computes_nothing():
    def scheduler(*arguments, **options):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=scheduler):
        ud.split(chunked(X, 10), chunked(LABELS, 10), [0, 1, 2])
        assert ud.plan("distance", chunked(X, 10)).n_tuples == 1770


def test_inputs_are_left_alone():
    rows = X.copy()

    @ud.kernel(degrees=2)
    def vandal(a, b):
        a += 1
        return a[:, 0]

    with pytest.raises(ValueError, match="read-only"):
        ud.ustat(vandal, rows)
    ud.ustat("scatter", (rows, LABELS))
    assert np.array_equal(rows, X)
    assert rows.flags.writeable


S = FRAME.a
T = xr.DataArray(X[:, 0], coords={"t": range(60)})


@pytest.mark.parametrize(
    ("kernel", "samples", "message"),
    [
        ("gini", [["1", "2"]], "sample 1 holds text"),
        ("gini", [[1, "2", 3]], "sample 1 holds Python objects"),
        ("gini", [[1, None, 3]], "sample 1 has a NaN or missing value in row 1"),
        ("gini", [np.ma.masked_equal([1, 2, 3], 3)], "missing value in row 2"),
        ("gini", [pd.array([1, None, 3])], "missing value in row 1"),
        ("gini", [[1, np.inf, 3]], "sample 1 has an infinite value"),
        ("gini", [[1j, 2]], "complex numbers"),
        ("gini", [[1e308, -1e308, 0]], "overflows"),
        ("gini", [[]], "sample 1 has 0 rows"),
        ("gini", [3.0], "sample 1 has no rows"),
        ("gini", [(1, 2, 3)], "give values as a list"),
        ("gini", [X], r"shape \(4,\), but one value a row"),
        ("gini", [{"a": 1}], "no rows"),
        ("variance", [[1e200, -1e200, 0]], "overflows"),
        ("distance", [[[1e200], [-1e200], [0]]], "overflows"),
        ("distance", [[[1, 2], [3]]], "rows of different shapes"),
        ("distance", [X[:, :0]], "no features"),
        ("distance", [FRAME.assign(name="x")], "sample 1, column 'name' holds text"),
        ("distance", [sparse.csr_array(X)], "sparse"),
        ("distance", [np.zeros((2, 200_000))], "the limit is"),
        ("distance", [X, X], "takes 1 sample"),
        ("distance", [xr.Dataset({"a": T, "b": T})], "Dataset with the variables 'a', 'b'"),
        ("scatter", [X], r"has 1 field, but scatter takes 2 \(the tuple \(X, cluster\)\)"),
        ("scatter", [(X, LABELS[1:])], "differ in length .*field 1 has 60, .*field 2 has 59 rows"),
        ("scatter", [(X[1:], unknown_chunks(LABELS))], "differ in length"),
        ("scatter", [(X[:3], ["a", np.nan, "a"])], "field 2 has a NaN"),
        ("kendall", [(S, S[::-1])], "indexes of its fields disagree"),
        (
            "kendall",
            [(S[::-1], dd.from_pandas(S, npartitions=2))],
            "indexes of its fields disagree",
        ),
        ("kendall", [(T, T[::-1])], "'t' coordinates of its fields disagree"),
        ("kendall", [(S, S.astype(str).astype("category"))], "holds text"),
        ("auc", [S, LABELS.astype("M8[D]")], "not on one scale"),
        ("auc", [ud.split(S, LABELS % 2)], r"\*split"),
        ("energy", [X, X[:, :3]], "same features"),
        ("energy", [FRAME, FRAME[list("dcba")]], "same order"),
        ("mmd", [np.ones(5), np.ones(5)], "no default bandwidth"),
        ("vus", [S], "2 samples or more"),
    ],
)
def test_bad_samples(kernel, samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.ustat(kernel, *samples)


def test_chunks_that_lie_about_their_size():
    lying = chunked(X, 20).map_blocks(lambda block: block[1:])
    with pytest.raises(ValueError, match="changed during the run"):
        ud.ustat("distance", lying)

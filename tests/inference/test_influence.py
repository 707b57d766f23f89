import gc

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from helpers import chunked, small_memory

import ustat_dask as ud

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=3000)
SCORE = RNG.normal(Y)


def test_it_is_about_what_the_estimate_loses_without_the_row():
    result = ud.kendall_tau(Y, SCORE, influence=True)
    for row in np.argsort(-np.abs(result.influence))[:3]:
        without = ud.kendall_tau(np.delete(Y, row), np.delete(SCORE, row))
        assert result.estimate - without.estimate == pytest.approx(result.influence[row], rel=0.01)
    assert ud.kendall_tau(Y, SCORE).influence is None


def test_rows_of_other_labels_have_none_and_rows_of_no_weight_have_0():
    weights = np.where(np.arange(3000) % 5, 1.0, 0.0)
    low, _, high = ud.split(SCORE, Y)
    influence = ud.ustat("auc", low, high, weights=[weights] * 2, influence=True).influence
    assert np.array_equal(np.isnan(influence), Y == 1)
    assert np.array_equal(influence == 0, (Y != 1) & (weights == 0))


def test_a_row_that_was_not_drawn_has_0():
    gaps = np.where(Y == 1, np.nan, SCORE)
    design = ud.designs.Subsample(sizes=100)
    result = ud.ustat("gini", gaps, design=design, nan_policy="omit", influence=True, rng=0)
    assert np.array_equal(np.isnan(result.influence), Y == 1)
    assert np.count_nonzero(np.nan_to_num(result.influence)) == 100


def test_values_on_workers_say_how_to_outlive_their_client(cluster, tmp_path):
    with Client(cluster):
        lazy = ud.ustat("variance", chunked(SCORE, 700), influence=True).influence
        lazy.to_zarr(tmp_path / "kept.zarr")
    part, expected = lazy[5:] * 2, ud.ustat("variance", SCORE, influence=True).influence
    assert da.from_zarr(tmp_path / "kept.zarr").compute() == pytest.approx(expected)
    for use in lazy.compute, part.compute, lambda: ud.ustat("gini", part):
        with pytest.raises(ValueError, match="their Client closed; save them with to_zarr"):
            use()
        with Client(cluster), pytest.raises(ValueError, match="to_zarr"):
            use()


def test_lazy_values_wait_in_files_that_go_with_them(tmp_path):
    with small_memory(8000), dask.config.set(temporary_directory=str(tmp_path)):
        lazy = ud.vus(chunked(Y, 700), chunked(SCORE, 700), influence=True).influence
    assert isinstance(lazy, da.Array) and lazy.npartitions == len(list(tmp_path.glob("*/*"))) > 1
    part, expected = lazy[1000:] * 2, ud.vus(Y, SCORE, influence=True).influence
    del lazy
    gc.collect()
    assert part.compute() == pytest.approx(2 * expected[1000:])
    del part
    gc.collect()
    assert not list(tmp_path.iterdir())

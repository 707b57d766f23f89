"""The ways in which a run reads or moves less: each gives what the plain way does."""

import math
from collections import Counter
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import zarr
from helpers import quiet, small_memory
from scipy import stats
from scipy.spatial.distance import pdist

import ustat_dask as ud
from ustat_dask.designs.sorted import broadcast
from ustat_dask.engine import graph, pages


def scored(share, digits, rows=6000):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < share
    return y, rng.normal(y).round(digits)


@pytest.mark.parametrize("digits", [0, 2, 15])
@pytest.mark.parametrize("share", [0.05, 0.97])
@pytest.mark.parametrize("form", ["table", "samples", "sorted"])
def test_a_small_class_is_broadcast(out_of_core, monkeypatch, share, digits, form):
    monkeypatch.setattr(broadcast, "_KEYS_AT_ONCE", 64)
    y, score = scored(share, digits)
    if form == "sorted":
        y, score = y[score.argsort()], np.sort(score)
    given = (score[~y], score[y]) if form == "samples" else (y, score)
    lazy = [da.from_array(own, 500) for own in given]
    plan = ud.plan("auc", *lazy) if form == "samples" else ud.plan(ud.auc, *lazy)
    assert "is broadcast" in repr(plan) and plan.bytes_moved == 8 * min(y.sum(), (~y).sum())
    found, expected = plan.run(), ud.auc(y, score)
    wins = stats.mannwhitneyu(score[y], score[~y]).statistic
    assert found.estimate == pytest.approx(wins / y.sum() / (~y).sum(), rel=1e-14)
    assert found.confidence_interval() == pytest.approx(expected.confidence_interval(), rel=1e-10)
    assert found.test(0.5).pvalue == pytest.approx(expected.test(0.5).pvalue, rel=1e-8)


def test_a_broadcast_drops_rows_with_gaps(out_of_core, client):
    y, score = scored(0.05, 1)
    score[::7] = np.nan
    found = ud.auc(da.from_array(y, 500), da.from_array(score, 500), nan_policy="omit")
    expected = ud.auc(y[~np.isnan(score)], score[~np.isnan(score)])
    assert (found.estimate, found.sizes) == (pytest.approx(expected.estimate), expected.sizes)


@pytest.mark.parametrize("chunks", [None, 50_000])
@pytest.mark.parametrize("kind", ["few values", "few in half", "dense", "too many to count"])
def test_ties_that_are_counted(kind, chunks):
    y, score = scored(0.4, 2, 400_000)
    if kind == "few in half":
        score[200_000:] = np.random.default_rng(1).normal(size=200_000)
    elif kind == "dense":
        score = np.random.default_rng(1).integers(60_000 + 500 * y)
    elif kind == "too many to count":
        score[::2] = np.random.default_rng(1).normal(size=200_000)
    wins = stats.mannwhitneyu(score[y], score[~y]).statistic
    with small_memory(2**17) if chunks else quiet():
        found = ud.auc(*(da.from_array(own, chunks) if chunks else own for own in (y, score)))
    assert found.estimate == pytest.approx(wins / y.sum() / (~y).sum(), rel=1e-14)
    by_rows = ud.auc(y, score, sample_weight=np.ones(len(y)))
    assert found.standard_error == pytest.approx(by_rows.standard_error, rel=1e-9)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_task_that_takes_several_blocks_gives_the_same_bits(request, tmp_path, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    rows = np.random.default_rng(0).normal(size=(3000, 4))
    zarr.create_array(tmp_path / "x", data=rows, chunks=(20, 2))
    options = {"design": "balanced", "n_tuples": 10**5, "rng": 0}
    with small_memory(640):
        apart = ud.plan("distance", tmp_path / "x", **options)
        tasks, expected = apart.n_tasks, apart.run()
        with (
            mock.patch.object(graph, "MOST_TASKS", 10),
            mock.patch("ustat_dask.designs.runner.MOST_TASKS", 10),
        ):
            joined = ud.plan("distance", tmp_path / "x", **options)
            assert joined.n_tasks < tasks / 10
            found = joined.run()
        through_dask = ud.ustat("distance", da.from_array(rows, (20, 2)), **options)
    for own in found, through_dask:
        assert (own.estimate, own.standard_error) == (expected.estimate, expected.standard_error)


def counting_reads(rows, chunk):
    reads = Counter()

    def read(block, block_id=None):
        reads[block_id[0]] += 1
        return block

    return da.from_array(rows, (chunk, -1)).map_blocks(read, meta=rows[:0]), reads


BLOCKS, ROWS = 128, 600


def estimated(rows, seed=0, **options):
    lazy, reads = counting_reads(rows, ROWS)
    with small_memory(ROWS * rows[0].nbytes):
        found = ud.ustat("distance", lazy, design="balanced", n_tuples=10**6, rng=seed, **options)
    return found, reads.total() / BLOCKS


@pytest.mark.parametrize(("order", "passes"), [("shuffled", 1.2), ("sorted", 2.1), ("odd", 3.2)])
def test_pools_come_from_a_few_blocks_only_if_all_are_alike(order, passes):
    rows = np.random.default_rng(0).normal(size=(BLOCKS * ROWS, 1))
    if order == "sorted":
        rows.sort(axis=0)
    elif order == "odd":  # one block, which the pilot does not see
        rows[7 * ROWS : 8 * ROWS] += 30
    found, read = estimated(rows)
    assert passes - 0.15 < read <= passes
    assert abs(found.estimate - ud.ustat("gini", rows[:, 0]).estimate) < 4 * found.monte_carlo_error


@pytest.mark.long
@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_pools_from_a_few_blocks_are_unbiased_even_if_the_checks_are_blind(monkeypatch, order):
    monkeypatch.setattr("ustat_dask.designs.block_means.BlockMeans.differ", lambda self: False)
    rows = np.random.default_rng(0).normal(size=(BLOCKS * ROWS, 1))
    rows = np.sort(rows, axis=0) if order == "sorted" else rows
    runs = [estimated(rows, seed)[0] for seed in range(100)]
    misses = np.array([own.estimate for own in runs]) - ud.ustat("gini", rows[:, 0]).estimate
    assert abs(misses.mean()) < 3 * misses.std() / math.sqrt(len(runs))
    reported = math.sqrt(np.mean([own.monte_carlo_error**2 for own in runs]))
    assert reported == pytest.approx(misses.std(), rel=0.2)


def test_a_store_that_is_rewritten_between_two_reads_is_noticed(tmp_path):
    rows = np.random.default_rng(0).normal(size=(6000, 3))
    array = zarr.create_array(tmp_path / "x", data=rows, chunks=(3000, 3))
    opened = ud.open(tmp_path / "x")
    with small_memory(72_000):
        plan = ud.plan("distance", opened, design="complete")
        assert plan.run().estimate == pytest.approx(pdist(rows).mean())
        array[:3000] = rows[2999::-1]
        with pytest.raises(ValueError, match="changed during the run"):
            plan.run()


def test_the_allocator_is_left_as_it_was_found(monkeypatch):
    calls = []
    monkeypatch.setattr(pages, "_worker_settings", lambda: {-1: 65536})
    monkeypatch.setattr(pages, "_set", calls.append)
    monkeypatch.setattr(pages, "ctypes", mock.Mock())
    with pytest.raises(ZeroDivisionError), pages.reusing_pages():
        with pages.reusing_pages():
            pass
        assert {-1: 65536} not in calls
        raise ZeroDivisionError
    assert calls[-1] == {-1: 65536}


@pytest.mark.parametrize(("limit", "keeps"), [(700e6, False), (1e9, True), (None, True)])
def test_a_worker_with_little_room_keeps_no_pages(monkeypatch, limit, keeps):
    worker = mock.Mock(**{"monitor.get_process_memory.return_value": 400e6})
    worker.memory_manager.memory_limit = limit
    monkeypatch.setattr("distributed.get_worker", lambda: worker)
    monkeypatch.setattr(pages, "_worker_settings", lambda: {pages._TRIM_THRESHOLD: 65536})
    monkeypatch.setattr(pages, "_set", settings := mock.Mock())
    with pages.reusing_pages():
        assert settings.called == keeps

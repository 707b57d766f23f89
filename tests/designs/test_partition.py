"""What `partition` adds to the tests that every sampled design passes."""

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import chunked, long_except, quiet, small_memory

import ustat_dask as ud


@ud.kernel(degrees=3, symmetric=True)
def spread(a, b, c):
    return np.maximum(a, np.maximum(b, c)) - np.minimum(a, np.minimum(b, c))


@ud.kernel(degrees=(2, 1))
def between(a, b, y):
    return (a < y) & (y < b)


def exact_spread(x):
    """A row is the largest of as many triples as there are pairs below it."""
    below = np.arange(len(x))
    pairs = below * (below - 1) / 2
    return np.sort(x) @ (pairs - pairs[::-1]) / pairs.sum()


def exact_between(x, y):
    below = np.searchsorted(np.sort(x), y)
    return (below * (len(x) - below)).mean() / (len(x) * (len(x) - 1))


def exact_triplet(x, labels):
    errors = 0
    for i, distances in enumerate(np.abs(x[:, None] - x)):
        same = labels == labels[i]
        errors += np.searchsorted(np.sort(distances[~same]), distances[same]).sum()
    return errors / (len(x) * (len(x) - 1) * (len(x) - 2))


RNG = np.random.default_rng(0)
X, Y, FEW = (np.sort(RNG.normal(size=n)) for n in (1500, 1100, 40))
LABELS = np.digitize(X + RNG.normal(size=len(X)), [-1.5, -0.5, 0, 0.5, 2])
CASES = {
    "degree 3": (spread, [X], exact_spread(X)),
    "two samples": (between, [X, Y], exact_between(X, Y)),
    "one is small": (between, [X, FEW], exact_between(X, FEW)),
    "labels": ("triplet", [(X, LABELS)], exact_triplet(X, LABELS)),
}


@pytest.mark.parametrize("per_row", long_except([8, 160], 8))
@pytest.mark.parametrize("name", CASES)
def test_it_is_unbiased_and_honest_on_sorted_rows_in_many_partitions(name, per_row):
    kernel, samples, exact = CASES[name]
    with small_memory(2**15):
        runs = [
            ud.ustat(kernel, *samples, design="partition", n_tuples=per_row * len(X), rng=seed)
            for seed in range(40)
        ]
    misses = np.array([run.estimate - exact for run in runs])
    claimed = np.sqrt(np.mean([run.monte_carlo_error**2 for run in runs]))
    assert abs(misses.mean()) < 3.5 * claimed / 40**0.5
    # Partitions are tiny here, and the error of the shuffle itself is only bounded.
    assert (0.6 if per_row == 8 else 0.35) < misses.std() / claimed < 1.35


def counting_reads(x, reads):
    def read(block):
        reads.append(len(block))
        return block

    return da.map_blocks(read, chunked(x, 1000), meta=x[:0])


def test_further_rounds_read_and_move_no_row():
    x, reads = np.sort(np.random.default_rng(1).normal(size=8000)), []
    with small_memory(2**17), quiet():
        plan = ud.plan(spread, counting_reads(x, reads), design="partition", tolerance=1e-3, rng=0)
        result = plan.run()
    assert result.n_tuples > plan.n_tuples and result.converged and plan.passes == 1
    assert sum(reads) == 2 * len(x)  # the one block is also read for the pilot
    assert abs(result.estimate - exact_spread(x)) < 4 * result.monte_carlo_error


def test_rounds_on_a_cluster_give_the_same_and_leave_nothing(client):
    x = chunked(np.sort(np.random.default_rng(1).normal(size=8000)), 1000)
    with small_memory(2**16):
        options = {"design": "partition", "tolerance": 1e-3, "rng": 0}
        there = ud.ustat(spread, x, **options)
        assert there.n_tuples > 8 * len(x)
        client.nthreads()  # by its answer, the releases have been sent
        assert not client.futures
        with dask.config.set(scheduler="threads"):
            assert ud.ustat(spread, x, **options).estimate == there.estimate


def test_auto_takes_it_in_place_of_waves():
    large, labels = da.zeros((10**7, 16), chunks=(250_000, 16)), np.arange(10**6) % 10
    assert ud.plan(spread, large[:, 0]).design == "partition"
    assert ud.plan(spread, large[:, 0], n_tuples=10**8).design == "partition"
    assert ud.plan(spread, large[:, 0], n_tuples=10**6).design == "replacement"
    assert ud.plan(spread, large[: 10**6, 0]).design == "replacement"
    assert ud.plan(spread, large[:, 0], design="replacement").passes > 1
    assert ud.plan("triplet", (large[: 10**6], labels)).design == "partition"
    # A partition would hold few rows of each label.
    assert ud.plan("triplet", (large[: 10**6], np.arange(10**6) // 5)).design == "replacement"

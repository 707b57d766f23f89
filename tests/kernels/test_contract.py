"""What every kernel must do under every design, against brute force."""

import math
from functools import cache
from itertools import cycle, product

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import (
    CASES,
    SAMPLED,
    brute_force,
    chunked,
    long_except,
    quiet,
    small_memory,
    sorted_samples,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import ustat_dask as ud

every_kernel = pytest.mark.parametrize("name", CASES)
every_sampled_design = pytest.mark.parametrize("design", SAMPLED)


def sweep(designs):
    """Every pair. `make test` has each kernel under one design, taken in turn."""
    pairs = long_except(list(product(designs, CASES)), *zip(cycle(designs), CASES))
    return pytest.mark.parametrize(("design", "name"), pairs)


@cache
def small(name):
    case = CASES[name]
    samples = case.make(np.random.default_rng(1), 9)
    return case, samples, brute_force(case.function, case.degrees, *samples)


def any_chunking(draw, sample):
    """Uneven and empty chunks, different for each field, and cuts across the features."""
    if isinstance(sample, tuple):
        return tuple(any_chunking(draw, field) for field in sample)
    cuts = sorted(draw(st.lists(st.integers(0, len(sample)), max_size=3)))
    features = [draw(st.integers(1, n)) for n in sample.shape[1:]]
    return da.from_array(sample, chunks=(tuple(np.diff([0, *cuts, len(sample)])), *features))


@every_kernel
@pytest.mark.parametrize("design", ["auto", "complete"])
def test_complete_equals_brute_force(name, design):
    case, samples, (value, error) = small(name)
    with quiet():
        result = ud.ustat(case.kernel, *samples, design=design)
    sizes = tuple(len(s[0] if isinstance(s, tuple) else s) for s in samples)
    assert result.estimate == pytest.approx(value, rel=1e-12)
    assert result.standard_error == pytest.approx(error, rel=1e-10)
    assert np.shape(result.estimate) == np.shape(value)
    assert np.all(result.monte_carlo_error == 0)
    assert (result.design, result.sizes, result.converged) == ("complete", sizes, True)
    assert result.n_tuples == result.n_total == math.prod(map(math.comb, sizes, case.degrees))


@every_kernel
@given(data=st.data())
def test_complete_ignores_the_chunking(name, data):
    case, samples, (value, error) = small(name)
    samples = [any_chunking(data.draw, sample) for sample in samples]
    with small_memory(400), quiet(), dask.config.set(scheduler="sync"):
        result = ud.ustat(case.kernel, *samples, design="complete")
    assert result.estimate == pytest.approx(value, rel=1e-12)
    assert result.standard_error == pytest.approx(error, rel=1e-10)


@every_kernel
@pytest.mark.parametrize("design", [own for own in SAMPLED if own != "partition"])  # by its hands
@settings(max_examples=3)
@given(data=st.data())
def test_a_draw_is_the_same_whether_rows_are_gathered_or_moved(name, design, data):
    case, samples, _ = small(name)
    lazy = [any_chunking(data.draw, sample) for sample in samples]
    options = {"design": design, "n_tuples": 9, "rng": 3}
    with quiet(), dask.config.set(scheduler="sync"):
        expected = ud.ustat(case.kernel, *samples, **options)
        with small_memory(100):
            result = ud.ustat(case.kernel, *lazy, **options)
    assert result.estimate == pytest.approx(expected.estimate, rel=1e-10, abs=1e-12)
    assert result.standard_error == pytest.approx(expected.standard_error, rel=1e-6, nan_ok=True)


@sweep(SAMPLED)
def test_the_mean_over_seeds_is_the_complete_value(name, design):
    case, samples, (value, _) = small(name)
    n_tuples = 5 if name == "mean" else 8 if name == "scatter" else 30
    with quiet():
        estimates = np.array(
            [
                ud.ustat(case.kernel, *samples, design=design, n_tuples=n_tuples, rng=seed).estimate
                for seed in range(300)
            ]
        )
    reach = 4 * estimates.std(axis=0) / math.sqrt(len(estimates)) + 1e-12
    assert np.all(np.abs(estimates.mean(axis=0) - value) <= reach)


@every_kernel
@pytest.mark.parametrize("design", ["without_replacement", "bernoulli", "subsample"])
def test_a_draw_of_every_tuple_is_complete(name, design):
    case, samples, (value, error) = small(name)
    with quiet():
        everything = ud.ustat(case.kernel, *samples).n_total
        if name in ("triplet", "vector", "jit"):  # these draw ordered tuples
            everything *= math.prod(map(math.factorial, case.degrees))
        result = ud.ustat(case.kernel, *samples, design=design, n_tuples=everything, rng=0)
    assert result.estimate == pytest.approx(value, rel=1e-12)
    assert result.standard_error == pytest.approx(error, rel=1e-9)
    assert np.all(result.monte_carlo_error == 0)


@sweep(SAMPLED[::-1])
def test_errors_match_the_spread_on_sorted_rows(name, design):
    case = CASES[name]
    n = 3000 if name == "mean" else 150 if sum(case.degrees) > 2 else 400
    samples = sorted_samples(case.make(np.random.default_rng(2), n))
    n_tuples = 500 if name == "mean" else 40_000 if design == "subsample" else 6000
    if design == "subsample" and sum(case.degrees) == 4:
        n_tuples = 10**6
    with quiet():
        exact = ud.ustat(case.kernel, *samples, design="complete")
        results = [
            ud.ustat(case.kernel, *samples, design=design, n_tuples=n_tuples, rng=seed)
            for seed in range(200)
        ]
    spread = np.sqrt(np.mean([(r.estimate - exact.estimate) ** 2 for r in results], axis=0))
    reported = np.sqrt(np.mean([r.monte_carlo_error**2 for r in results], axis=0))
    total = np.sqrt(np.mean([r.standard_error**2 for r in results], axis=0))
    assert reported == pytest.approx(spread, rel=0.25, abs=1e-12)
    assert total == pytest.approx(np.hypot(exact.standard_error, reported), rel=0.1)


@pytest.mark.parametrize("design", [*SAMPLED, "auto"])
def test_no_bias_on_a_sorted_store(design, out_of_core):
    x = np.sort(np.random.default_rng(0).lognormal(size=20_000))
    exact = (2 * np.arange(len(x)) - len(x) + 1) @ x / math.comb(len(x), 2)
    within_chunks = np.mean([np.abs(c - c[:, None]).mean() for c in x.reshape(20, -1)])
    result = ud.ustat("gini", chunked(x, 1000), design=design, n_tuples=160_000, rng=0)
    assert abs(result.estimate - exact) < 4 * result.monte_carlo_error
    # The same check would fail by far if tuples were drawn within chunks.
    assert abs(within_chunks - exact) > 8 * result.monte_carlo_error

"""Sampling weights, for every kernel and design."""

import math
from itertools import product

import numpy as np
import pytest
from helpers import CASES, SAMPLED, brute_force, chunked, long_except, quiet, small_memory
from scipy import stats

import ustat_dask as ud


def length(sample):
    return len(sample[0] if isinstance(sample, tuple) else sample)


def weighted_case(name, n):
    rng = np.random.default_rng(4)
    samples = CASES[name].make(rng, n)
    weights = [rng.uniform(0.2, 3, length(sample)) for sample in samples]
    return CASES[name], samples, weights


@pytest.mark.parametrize("name", CASES)
def test_complete_equals_brute_force(name):
    case, samples, weights = weighted_case(name, 7)
    rows = [list(zip(*s)) if isinstance(s, tuple) else s for s in samples]
    paired = list(zip(rows, weights))

    def mean(centre):
        def term(*rows):
            return (np.array(case.function(*(r for r, _ in rows)), float) - centre) * math.prod(
                w for _, w in rows
            )

        return brute_force(term, case.degrees, *paired)

    total, _ = brute_force(lambda *rows: math.prod(w for _, w in rows), case.degrees, *paired)
    value = mean(0)[0] / total
    error = mean(value)[1] / total
    with quiet():
        results = [ud.ustat(case.kernel, *samples, weights=weights)]
        with small_memory(200):
            lazy = [chunked(sample, 4) for sample in samples]
            scaled = [chunked(w * 1e30, 3) for w in weights]
            results.append(ud.ustat(case.kernel, *lazy, weights=scaled, design="complete"))
    for result in results:
        assert result.estimate == pytest.approx(value, rel=1e-10)
        assert result.standard_error == pytest.approx(error, rel=1e-8)


@pytest.mark.parametrize(
    ("name", "design"),
    long_except(
        list(product(["distance", "scatter", "auc", "vector"], SAMPLED)),
        *zip(["vector", "scatter", "auc", "distance", "distance"], SAMPLED),
    ),
)
def test_sampled_errors_match_the_spread(name, design):
    case, samples, weights = weighted_case(name, 200)
    if name == "scatter":  # with clusters of one size it is nearly degenerate
        samples = [(samples[0][0], np.arange(200) % 5 == 0)]
    exact = ud.ustat(case.kernel, *samples, weights=weights, design="complete")
    tuples = 30_000 if (name, design) == ("vector", "subsample") else 6000
    results = [
        ud.ustat(case.kernel, *samples, weights=weights, design=design, n_tuples=tuples, rng=seed)
        for seed in range(120)
    ]
    errors = np.array([r.estimate - exact.estimate for r in results])
    reported = np.sqrt(np.mean([r.monte_carlo_error**2 for r in results], axis=0))
    assert np.all(np.abs(errors.mean(axis=0)) < 0.35 * reported)
    assert errors.std(axis=0) == pytest.approx(reported, rel=0.25)
    data = np.mean([r.standard_error**2 - r.monte_carlo_error**2 for r in results], axis=0)
    assert np.sqrt(data) == pytest.approx(exact.standard_error, rel=0.15)


def test_weights_undo_informative_sampling():
    covered = 0
    for seed in range(400):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=500)
        chance = 0.2 + 0.8 * stats.norm.cdf(2 * x)
        kept = rng.random(500) < chance
        low, high = ud.ustat("gini", x[kept], weights=1 / chance[kept]).confidence_interval()
        covered += low < 2 / math.sqrt(math.pi) < high
    assert 0.91 < covered / 400 < 0.98


def test_some_samples_and_split_tables():
    rng = np.random.default_rng(0)
    x, w, by = rng.normal(size=50), rng.uniform(size=50), np.arange(50) % 2
    expected = ud.auc(by, x, sample_weight=np.where(by, w, 1)).estimate
    for samples, weights in [
        ((x[::2], x[1::2]), (None, w[1::2])),
        (ud.split(x, by), (None, w)),
        (ud.split(x, by), (None, ud.split(w, by)[1])),
    ]:
        assert ud.ustat("auc", *samples, weights=weights).estimate == pytest.approx(expected)


def test_values_far_from_zero_keep_their_error():
    x, w = np.random.default_rng(0).uniform(size=(2, 200))
    near, far = (
        ud.ustat(ud.kernel(degrees=2)(lambda a, b, c=c: c + a * b), x, weights=w) for c in (0, 1e9)
    )
    assert far.standard_error == pytest.approx(near.standard_error, rel=1e-6)


@pytest.mark.parametrize("options", [{}, {"n_tuples": 50}])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([None, [1, -1, 1]], "sample 2, weights has a negative value"),
        ([None, [1, np.nan, 1]], "sample 2, weights has a NaN"),
        ([[1, np.inf, 1], None], "sample 1, weights has an infinite"),
        ([[1, 1, 1], [0, 0, 0]], "weights of sample 2 are all zero"),
        ([None, [1, 1]], "differ in length"),
        ([None, ["a", "b", "c"]], "holds text"),
        ([1, 1, 1], "one array or None for each of the 2 samples"),
    ],
)
@pytest.mark.parametrize("kernel", ["auc", "energy"])
def test_bad_weights(kernel, weights, message, options):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.ustat(kernel, [1, 2, 3], [2, 3, 5], weights=weights, **options)

"""Coverage, the aims of `auto`, and what is reported where sampling misleads."""

import dataclasses
import json
import math

import numpy as np
import pytest
from helpers import SAMPLED, chunked, long_except, quiet, small_memory
from scipy import stats
from scipy.spatial.distance import pdist

import ustat_dask as ud


@ud.kernel(degrees=2, symmetric=True, bounds=(0, math.inf))
def gap(a, b):
    return abs(a - b)


def exact_gini(x):
    return (2 * np.arange(len(x)) - len(x) + 1) @ np.sort(x) / math.comb(len(x), 2)


@pytest.mark.parametrize(
    ("shape", "design"),
    long_except(
        [(shape, design) for shape in ("tiles", "tuples") for design in ("complete", *SAMPLED)],
        ("tiles", "complete"),
        ("tiles", "balanced"),
        ("tuples", "replacement"),
    ),
)
def test_intervals_cover(shape, design):
    kernel = "distance" if shape == "tiles" else gap
    options = {} if design == "complete" else {"n_tuples": 4000}
    covered = 0
    for seed in range(600):
        x = np.sort(np.random.default_rng(seed).normal(size=250))
        low, high = ud.ustat(kernel, x, design=design, rng=seed, **options).confidence_interval()
        covered += low <= 2 / math.sqrt(math.pi) <= high
    assert 0.92 <= covered / 600 <= 0.975


def test_errors_of_tuples_grouped_by_their_first_block():
    x = np.sort(np.random.default_rng(0).lognormal(size=2000))
    exact = ud.ustat(gap, x, design="complete")
    with small_memory(1600):
        plans = [ud.plan(gap, x, n_tuples=30_000, rng=seed) for seed in range(150)]
        assert ud.plan(gap, chunked(x, 200), n_tuples=30_000).bytes_moved < 30_000 * 12 * 1.2
        results = [plan.run() for plan in plans]
    scores = [(r.estimate - exact.estimate) / r.monte_carlo_error for r in results]
    assert abs(np.mean(scores)) < 0.3
    assert np.std(scores) == pytest.approx(1, rel=0.2)
    expected = np.hypot(exact.standard_error, results[0].monte_carlo_error)
    assert np.sqrt(np.mean([r.standard_error**2 for r in results])) == pytest.approx(
        expected, rel=0.1
    )


@pytest.mark.parametrize("period", [2, 64, 500])
def test_balanced_is_not_fooled_by_a_periodic_store(period):
    rng = np.random.default_rng(0)
    x = rng.normal(size=32_000) + 10 * (np.arange(32_000) % period < period / 2)
    errors = [
        ud.ustat("distance", rows, design="balanced", rng=0).monte_carlo_error
        for rows in (x, rng.permutation(x))
    ]
    assert errors[0] < 2 * errors[1]


@pytest.mark.parametrize(("kernel", "design"), [("distance", "balanced"), (gap, "balanced")])
def test_auto_meets_the_quarter_rule(kernel, design):
    x = np.random.default_rng(0).normal(size=100_000)
    result = ud.ustat(kernel, x, rng=0)
    assert (result.design, result.converged) == (design, True)
    assert 0 < result.monte_carlo_error <= result.standard_error / 4
    assert abs(result.estimate - exact_gini(x)) < 4 * result.monte_carlo_error


def test_auto_draws_independent_triples():
    spread = ud.kernel(degrees=3)(lambda a, b, c: (a - b) * (a - c))
    x = np.random.default_rng(0).normal(size=20_000)
    result = ud.ustat(spread, x, rng=0)
    assert (result.design, result.converged) == ("replacement", True)
    assert result.monte_carlo_error <= result.standard_error / 4
    assert abs(result.estimate - x.var(ddof=1)) < 4 * result.monte_carlo_error


def test_tolerance_and_its_cap():
    x = np.random.default_rng(0).normal(size=50_000)
    result = ud.ustat(gap, x, design="replacement", tolerance=5e-4, rng=0)
    assert result.converged
    assert result.monte_carlo_error <= 5e-4
    with pytest.warns(UserWarning, match="stopped at its cap"):
        result = ud.ustat(gap, x, tolerance=1e-6, n_tuples=300_000, rng=0)
    assert not result.converged
    assert result.n_tuples <= 300_000


@pytest.mark.parametrize("design", SAMPLED)
def test_a_rare_event_never_reports_an_error_of_zero(design):
    x = np.zeros(20_000)
    x[:5] = 1
    missed = 0
    for seed in range(10):
        with quiet():
            result = ud.ustat(gap, x, design=design, n_tuples=1000, rng=seed)
        assert result.standard_error != 0
        assert result.monte_carlo_error != 0
        missed += math.isnan(result.standard_error)
    assert missed
    with pytest.warns(UserWarning, match="fewer than 30"):
        ud.ustat(gap, np.zeros(100), design=design, n_tuples=1000)


def test_auto_grows_for_a_rare_event():
    x = np.zeros(40_000)
    x[:5] = 1
    with quiet():
        result = ud.ustat(gap, x, rng=0)
    assert abs(result.estimate - exact_gini(x)) <= 4 * result.monte_carlo_error + 1e-18
    assert result.standard_error > 0


@pytest.mark.parametrize("design", ["replacement", "balanced", "auto"])
def test_scatter_draws_within_many_small_clusters(design):
    rows = np.random.default_rng(0).normal(size=(20_000, 2))
    exact = np.linalg.norm(rows[:10_000] - rows[10_000:], axis=1).sum() / math.comb(20_000, 2)
    labels = np.tile(np.arange(10_000), 2)
    result = ud.ustat("scatter", (rows, labels), design=design, n_tuples=20_000, rng=0)
    assert result.estimate == pytest.approx(exact, rel=0.015)


def test_balanced_scatter_with_clusters_of_every_size():
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(6), [1, 2, 3, 20, 500, 2500]))
    rows = rng.normal(size=(len(labels), 3)) * (1 + labels[:, None] % 2)
    exact = (pdist(rows) * (pdist(labels[:, None]) == 0)).mean()
    results = [
        ud.ustat("scatter", (rows, labels), design="balanced", rng=seed) for seed in range(40)
    ]
    scores = np.array([(r.estimate - exact) / r.monte_carlo_error for r in results])
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.4


def test_balanced_broadcasts_small_samples():
    rng = np.random.default_rng(0)
    samples = [rng.lognormal(size=5000), *rng.lognormal(size=(9, 20))]
    total = ud.kernel(degrees=(1,) * 10)(lambda q, *c: q * sum(c))
    means = np.mean(samples[0]), np.sum(np.mean(samples[1:], axis=1))
    variance = means[1] ** 2 * np.var(samples[0], ddof=1) / 5000
    variance += means[0] ** 2 * np.var(samples[1:], axis=1, ddof=1).sum() / 20
    balanced, independent = (
        ud.ustat(total, *samples, design=design, n_tuples=160_000, rng=0)
        for design in ("balanced", "replacement")
    )
    assert abs(balanced.estimate - math.prod(means)) < 4 * balanced.monte_carlo_error
    assert balanced.monte_carlo_error < independent.monte_carlo_error
    assert balanced.standard_error == pytest.approx(math.sqrt(variance), rel=0.05)


@pytest.mark.parametrize("degrees", [(1, 1), (2, 1)])
def test_subsample_with_replacement(degrees):
    kernel = ud.kernel(degrees=degrees)(lambda *rows: np.abs(rows[0] - rows[1]) + rows[-1])
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    design = ud.designs.Subsample(sizes=(50, 80), replace=True)
    exact = ud.ustat(kernel, x, y).estimate
    results = [ud.ustat(kernel, x, y, design=design, rng=seed) for seed in range(300)]
    scores = np.array([(r.estimate - exact) / r.monte_carlo_error for r in results])
    assert abs(scores.mean()) < 0.25
    assert scores.std() == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("n", [500, 60_000])
@pytest.mark.parametrize(
    "kernel", ["energy", ud.kernel(degrees=(1, 1))(lambda a, b: a * b)], ids=str
)
def test_a_degenerate_kernel_is_marked(kernel, n):
    x, y = np.random.default_rng(1).normal(size=(2, n))
    with pytest.warns(UserWarning, match="looks degenerate"):
        result = ud.ustat(kernel, x, y, rng=0)
    assert result.approximate
    assert result.converged == (result.design == "complete")
    assert abs(result.estimate) < 4 * result.standard_error


def test_a_balanced_estimate_outside_the_range_is_kept():
    x = np.zeros(400)
    x[:4] = 1
    both = ud.kernel(degrees=2, symmetric=True, bounds=(0, 1))(lambda a, b: a * b)
    with pytest.warns(UserWarning) as caught:
        results = [ud.ustat(both, x, design="balanced", n_tuples=3200, rng=s) for s in range(300)]
    assert min(r.estimate for r in results) < 0
    assert any("outside the kernel's range" in str(warning.message) for warning in caught)
    assert not any(r.confidence_interval().low < 0 for r in results)


def test_auto_leaves_balanced_near_a_bound():
    close = ud.kernel(degrees=2, symmetric=True, bounds=(0, 1))(lambda a, b: abs(a - b) < 1e-6)
    x = np.random.default_rng(0).uniform(size=30_000)
    assert ud.plan(close, x).design == "balanced"
    with quiet():
        assert ud.ustat(close, x, rng=0).design == "replacement"


def test_result():
    x = np.random.default_rng(0).normal(size=80)
    result = ud.ustat("gini", x)
    z = (result.estimate - 1) / result.standard_error
    assert result.test(1, method="normal").statistic == pytest.approx(z)
    assert result.test(1, method="normal").pvalue == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert result.test(1, "greater", method="normal").pvalue == pytest.approx(stats.norm.sf(z))
    assert result.test(1, "less", method="normal").pvalue == pytest.approx(stats.norm.cdf(z))
    interval = stats.norm.interval(0.9, result.estimate, result.standard_error)
    assert result.confidence_interval(confidence_level=0.9, method="normal") == pytest.approx(
        interval
    )
    assert float(result) == json.loads(json.dumps(result.to_dict()))["estimate"] == result.estimate
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.estimate = 0
    with pytest.raises(TypeError):
        _, _ = result
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.confidence_interval(95)
    with pytest.raises(ValueError, match="two_sample_test"):
        ud.ustat("energy", x, x + 3).test(0)
    assert ud.ustat("auc", [1, 3], [2]).to_dict()["standard_error"] is None


def test_few_replicates_widen_the_interval():
    x = np.random.default_rng(0).normal(size=500)
    product = ud.kernel(degrees=2, symmetric=True)(lambda a, b: np.sin(50 * (a + b)))
    result = ud.ustat(product, x, design=ud.designs.Balanced(replicates=4), n_tuples=4000, rng=0)
    low, high = result.confidence_interval()
    assert 2.2 < (high - low) / 2 / result.standard_error <= stats.t.ppf(0.975, 3) + 1e-9

import numpy as np
import pytest
from helpers import chunked, long_except, small_memory
from scipy.spatial.distance import cdist

import ustat_dask as ud


@ud.kernel(degrees=2, symmetric=True)
def laplace(a, b):
    return np.exp(-np.abs(a - b).sum(axis=1))


def sorted_rows(rng, n, shift=0.0):
    rows = rng.normal(shift, size=(n, 2))
    return rows[np.argsort(rows[:, 0])]


@pytest.mark.parametrize("kernel", long_except(["energy", "mmd", laplace], "energy"), ids=str)
def test_level_on_sorted_rows_and_power(kernel):
    def pvalue(seed, shift):
        rng = np.random.default_rng(seed)
        x, y = sorted_rows(rng, 60), sorted_rows(rng, 90, shift)
        return ud.two_sample_test(
            x, y, kernel=kernel, n_tuples=600, n_resamples=99, rng=seed
        ).pvalue

    pvalues = np.array([pvalue(seed, 0) for seed in range(500)])
    assert 0.025 <= (pvalues <= 0.05).mean() <= 0.075
    assert pvalues.mean() == pytest.approx(0.5, abs=0.05)
    assert np.mean([pvalue(seed, 1) <= 0.05 for seed in range(20)]) > 0.9


def test_the_statistic_is_unbiased_for_the_energy_distance():
    rng = np.random.default_rng(0)
    x, y = sorted_rows(rng, 40), sorted_rows(rng, 70, 1)
    exact = 2 * cdist(x, y).mean() - cdist(x, x).sum() / (40 * 39) - cdist(y, y).sum() / (70 * 69)
    results = [
        ud.two_sample_test(x, y, method="cyclic", n_resamples=9, rng=seed) for seed in range(400)
    ]
    values = np.array([result.statistic for result in results])
    assert abs(values.mean() - exact) < 4 * values.std() / 20
    assert (results[0].sizes, results[0].n_tuples) == ((40, 40), 40 * 19)


def test_out_of_core_gives_the_same_test():
    rng = np.random.default_rng(0)
    x, y = sorted_rows(rng, 3000), sorted_rows(rng, 2000, 0.05)
    with small_memory(2000):
        result = ud.two_sample_test(x, y, n_tuples=20_000, n_resamples=1500)
        again = ud.two_sample_test(
            chunked(x, 700), chunked(y, 900), n_tuples=20_000, n_resamples=1500, rng=result.seed
        )
    assert again == result
    assert result.n_tuples == 20_000


def test_constant_samples_give_no_evidence():
    assert ud.two_sample_test(np.ones(50), np.ones(50)).pvalue == 1


def test_a_distance_given_as_a_similarity():
    x = np.random.default_rng(0).normal(size=200)
    with pytest.warns(UserWarning, match="looks like a distance"):
        ud.two_sample_test(x, x + 2, kernel=ud.kernel(degrees=2)(lambda a, b: abs(a - b)))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((9, 3)), {}, "same features"),
        (np.ones((2, 2)), {}, "y has 2 rows"),
        (np.full((9, 2), np.nan), {}, "y has a NaN"),
        (np.ones((9, 2)), {"kernel": "distance"}, "similarity"),
        (np.ones((9, 2)), {"n_resamples": 0}, "n_resamples"),
        (np.ones((9, 2)), {"n_tuples": 10**13}, "n_tuples must be from"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(ValueError, match=message):
        ud.two_sample_test(np.eye(9, 2), y, **options)

from itertools import permutations, product

import numpy as np
import pytest
from helpers import SAMPLED, chunked, lopsided, quiet, small_memory
from scipy.spatial.distance import pdist

import ustat_dask as ud

RNG = np.random.default_rng(0)
KEY = RNG.choice(list("abcdefgh"), 600, p=[0.3, 0.2] + [0.5 / 6] * 6)
X = RNG.normal(size=(600, 3)) + (KEY == "a")[:, None]
APART = np.not_equal(*KEY[np.array(np.triu_indices(600, 1))])


@pytest.mark.parametrize("design", ["complete", *SAMPLED])
@pytest.mark.parametrize("kernel", ["distance", "plain"])
def test_every_design_gives_the_mean_over_pairs_that_differ(design, kernel):
    @ud.kernel(degrees=2)
    def plain(a, b):
        return np.linalg.norm(a - b, axis=1)

    count = None if design == "complete" else 30_000
    with small_memory(8000), quiet():
        result = ud.ustat(
            plain if kernel == "plain" else kernel,
            chunked(X, 150),
            between=chunked(KEY, 150),
            design=design,
            n_tuples=count,
            rng=0,
        )
    assert abs(result.estimate - pdist(X)[APART].mean()) <= 4 * result.monte_carlo_error + 1e-12
    assert result.n_total == APART.sum() and "8 clusters" in repr(result)


def test_every_tuple_of_two_samples_is_ranked_once_and_drawn_alike():
    x, y, of_x, of_y = (
        X[:7, 0],
        X[7:12, 0],
        np.array([1, 1, 1, 2, 3, 3, 5]),
        np.array([0, 1, 3, 3, 4]),
    )
    values = [
        (np.sin(x[i] - 2 * x[j]) * y[k], x[i] > y[k])
        for (i, j), k in product(permutations(range(7), 2), range(5))
        if len({of_x[i], of_x[j], of_y[k]}) == 3
    ]
    options = {"between": [of_x, of_y], "cluster": False, "rng": 0}
    with quiet():
        for how in (
            {"design": "complete"},
            {"design": "without_replacement", "n_tuples": len(values)},
        ):
            result = ud.ustat(lopsided, x, y, **options, **how)
            np.testing.assert_allclose(result.estimate, np.mean(values, axis=0))
        drawn = ud.ustat(lopsided, x, y, **options, n_tuples=200_000)
    assert (abs(drawn.estimate - np.mean(values, axis=0)) < 4 * drawn.monte_carlo_error).all()


def test_no_tuple_is_wasted_where_one_key_has_nearly_all_rows():
    key, seen = np.where(np.arange(20_000) < 20, np.arange(20_000), 99), []

    @ud.kernel(degrees=2)
    def gap(a, b):
        seen.append(len(a))
        return abs(a - b)

    x = np.random.default_rng(0).normal(size=len(key))
    with quiet():
        result = ud.ustat(gap, x, between=key, n_tuples=50_000, rng=0)
    assert 50_000 <= sum(seen) < 50_100
    rare = np.abs(x[:20, None] - x)
    exact = (rare.sum() - rare[:, :20].sum() / 2) / (20 * 19_980 + 190)
    assert abs(result.estimate - exact) < 4 * result.monte_carlo_error


def test_with_weights_and_within():
    weights, (i, j) = RNG.lognormal(size=600), np.triu_indices(600, 1)
    result = ud.ustat("distance", X, between=KEY, weights=weights)
    assert result.estimate == pytest.approx(
        np.average(pdist(X), weights=APART * weights[i] * weights[j])
    )
    for groups in 3, 100:
        group = np.arange(600) ** 2 % groups
        with quiet():
            result = ud.ustat("distance", X, between=KEY, within=group, average="tuples")
        assert result.estimate == pytest.approx(pdist(X)[APART & (group[i] == group[j])].mean())


def test_intervals_cover_with_the_groups_as_units():
    covered = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        person = np.arange(150).repeat(rng.integers(1, 5, 150))
        x = 0.8 * rng.normal(size=150)[person] + 0.6 * rng.normal(size=len(person))
        low, high = ud.ustat("distance", x, between=person).confidence_interval()
        covered += low < 2 / np.sqrt(np.pi) < high
    assert 0.89 < covered / 150 < 0.99


def test_kernels_of_labels_show_their_mean_over_comparable_tuples():
    result = ud.ustat("scatter", (X, KEY))
    assert result.counts["mean_of_comparable"] == pytest.approx(pdist(X)[~APART].mean())
    assert "comparable tuples" in repr(result)
    assert result.estimate == pytest.approx((pdist(X) * ~APART).mean())


def test_refusals():
    with pytest.raises(ValueError, match="no tuple has rows that all differ"):
        ud.ustat("distance", X, between=np.zeros(600))
    with pytest.raises(TypeError, match="numbers in one sample and text"):
        ud.ustat("energy", X, X, between=[KEY, np.arange(600)])
    with pytest.raises(ValueError, match="one key"):
        ud.ustat("distance", X, between={"a": KEY, "b": KEY})

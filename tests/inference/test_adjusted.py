import math
from functools import partial

import influence_oracles as oracle
import numpy as np
import pytest
from helpers import ROOT, SAMPLED, chunked, key_ranges_of, quiet

import ustat_dask as ud
from ustat_dask.learn import Fit, minimize, risks

RNG = np.random.default_rng(0)
Y = np.arange(60) % 6 == 0
SCORE, W = RNG.normal(2 * Y), RNG.lognormal(size=60)
X = RNG.lognormal(0, 1.5, 300)


def adjusted(result, level=0.95):
    return result.confidence_interval(level, method="adjusted")


@pytest.mark.parametrize("key_ranges", [1, 4])
@pytest.mark.parametrize("weights", [None, W])
def test_halls_interval_of_an_auc(weights, key_ranges):
    influence = oracle.of_classes(Y, SCORE, weights)
    with key_ranges_of(key_ranges):
        result = ud.auc(chunked(Y, 25), chunked(SCORE, 25), sample_weight=weights)
    by_class = None if weights is None else [W[~Y], W[Y]]
    expected = oracle.hall_interval(
        result.estimate, [influence[~Y], influence[Y]], (0, 1), by_class
    )
    assert adjusted(result) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
@pytest.mark.parametrize("name", ["gini", "distance", "variance"])
def test_halls_interval_at_any_scale(name, scale):
    power = 2 if name == "variance" else 1
    values = np.abs(X[:, None] - X) ** power / power
    means = values.sum(axis=1) / (len(X) - 1)
    expected = oracle.hall_interval(
        means.mean(), [2 * (means - means.mean()) / len(X)], (0, np.inf)
    )
    found = np.array(adjusted(ud.ustat(name, scale * X))) / scale**power
    assert found == pytest.approx(expected, rel=1e-8)


def test_halls_interval_of_a_ratio():
    result = ud.kendall_tau(np.round(SCORE), np.round(W + 2 * Y))
    influence = oracle.of_tau_b(np.round(SCORE), np.round(W + 2 * Y))
    assert adjusted(result) == pytest.approx(oracle.hall_interval(result.estimate, [influence]))


@pytest.mark.parametrize("design", SAMPLED)
def test_sampled_designs_see_the_skew(design):
    result = ud.ustat("gini", X, design=design, n_tuples=40_000, rng=0)
    exact = ud.ustat("gini", X)
    reach, expected = (np.subtract(adjusted(own), own.estimate) for own in (result, exact))
    assert reach == pytest.approx(expected, rel=0.25)
    assert reach[1] > -1.3 * reach[0]


@pytest.mark.parametrize("design", ["replacement", "balanced"])
def test_sampled_designs_see_uneven_weights(design):
    run = partial(ud.ustat, "auc", SCORE[~Y], SCORE[Y] - 2, weights=[W[~Y], W[Y]])
    result = run(design=design, n_tuples=200_000, rng=0)
    assert adjusted(result, 0.8) == pytest.approx(adjusted(run(), 0.8), abs=0.02)


def test_on_large_gaussian_samples_it_is_the_normal_interval():
    result = ud.ustat("gini", np.random.default_rng(0).normal(size=100_000))
    ends = pytest.approx(result.confidence_interval(), abs=0.02 * result.standard_error)
    assert adjusted(result) == ends
    assert "adjusted" not in repr(result) + result._repr_html_()


def test_views_add_it_where_it_differs():
    result = ud.ustat("gini", X)
    assert f"95% adjusted       {adjusted(result).low:.2f} to " in repr(result)
    assert "95% adjusted" in result._repr_html_()
    assert result.to_dict("adjusted")["confidence_interval"] == list(adjusted(result))


@pytest.mark.parametrize("scores", [SCORE, Y, 0 * W])
def test_the_test_rejects_what_the_interval_leaves_out(scores):
    with quiet():
        result = ud.auc(Y, scores)
    (low, high), test = adjusted(result, 0.8), partial(result.test, method="adjusted")
    assert (test(low).pvalue, test(low, "greater").pvalue) == pytest.approx((0.2, 0.1))
    assert high == 1 or test(high, "less").pvalue == pytest.approx(0.1)
    assert test(result.estimate).pvalue > 0.8


@pytest.mark.parametrize(
    ("options", "trials"),
    [
        ({}, 10),
        ({"cluster": np.arange(60) // 12}, 5),
        ({"sample_weight": np.where(np.arange(60) < 30, 0.1, 0)}, 5),
    ],
)
def test_perfect_separation(options, trials):
    with pytest.warns(UserWarning, match="perfect separation.*method='adjusted'"):
        result = ud.auc(Y, Y + W / 100, **options)
    assert result.confidence_interval() == pytest.approx((1, 1))
    # If a share 1 - low of the positives scored lowest, all of ours would escape so often.
    low, high = adjusted(result)
    assert (low**trials, high) == pytest.approx((0.025, 1))
    assert "95% adjusted" in repr(result)


def test_it_covers_where_the_normal_interval_does_not():
    truth, covered = 2 * math.exp(2) * math.erf(1), np.zeros(2)
    for seed in range(600):
        result = ud.ustat("gini", np.random.default_rng(seed).lognormal(0, 2, 400))
        covered += [
            low <= truth <= high for low, high in (result.confidence_interval(), adjusted(result))
        ]
    assert covered[0] / 600 < 0.85 and 0.9 <= covered[1] / 600 <= 0.98


def test_it_is_saved_and_older_files_say_that_they_lack_it(tmp_path):
    parts = ud.split(np.c_[SCORE, W], Y)
    fit = minimize(
        risks.Ranking(), *parts, x0=[0, 0], penalty=0.1, cluster=np.arange(60) // 2, rng=0
    )
    fit.save(tmp_path / "fit.npz")
    loaded = Fit.load(tmp_path / "fit.npz")
    assert (adjusted(loaded.risk), repr(loaded.risk)) == (adjusted(fit.risk), repr(fit.risk))
    old = Fit.load(ROOT / "tests/learn/released/06903e5/fit.npz").risk
    assert "95% interval" in repr(old)
    with pytest.raises(ValueError, match="saved by an earlier release"):
        adjusted(old)


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method must be 'normal' or 'adjusted'"):
        ud.ustat("gini", X).confidence_interval(method="hall")

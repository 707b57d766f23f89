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
@pytest.mark.parametrize("ids", [None, RNG.lognormal(1, 1, 60).astype(int)])
def test_the_interval_of_an_auc(weights, key_ranges, ids):
    influence, w = oracle.of_classes(Y, SCORE, weights), np.ones(60) if weights is None else W
    with key_ranges_of(key_ranges):
        result = ud.auc(chunked(Y, 25), chunked(SCORE, 25), sample_weight=weights, cluster=ids)
    units = np.arange(60) if ids is None else np.unique(ids, return_inverse=True)[1]
    sums, masses = (
        np.array([np.bincount(units, own * k) for k in (~Y, Y)]) for own in (influence, w)
    )
    expected = oracle.logit_interval(result.estimate, sums, masses / masses.sum(1)[:, None], (0, 1))
    # Rows with weights keep only two moments of their shares, and a jackknife about its mean.
    exact = ids is not None or weights is None
    assert list(adjusted(result)) == pytest.approx(expected, rel=1e-9 if exact else 0.03)
    grouped = ud.auc(Y, SCORE, sample_weight=weights, cluster=ids, groupby=0 * Y)
    assert np.ravel(adjusted(grouped)) == pytest.approx(list(adjusted(result)))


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


def test_the_interval_of_a_ratio():
    result = ud.kendall_tau(np.round(SCORE), np.round(W + 2 * SCORE))
    influence = oracle.of_tau_b(np.round(SCORE), np.round(W + 2 * SCORE))
    expected = oracle.logit_interval(
        result.estimate, influence[None], np.full((1, 60), 1 / 60), (-1, 1)
    )
    assert list(adjusted(result)) == pytest.approx(expected)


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
    ends = pytest.approx(
        result.confidence_interval(method="normal"), abs=0.02 * result.standard_error
    )
    assert adjusted(result) == ends
    assert "adjusted" not in repr(result) + result._repr_html_()


def test_it_is_the_default_of_every_view():
    result = ud.ustat("gini", X)
    low, high = adjusted(result)
    assert f"95% interval       {low:.2f} to {high:.2f}" in repr(result)
    assert f"{low:.2f} to {high:.2f}" in result._repr_html_()
    assert result.confidence_interval() == (low, high)
    assert result.to_dict()["confidence_interval"] == [low, high]
    assert result.to_frame().low.item() == result.to_dataset().low == low
    assert result.test(high).pvalue == pytest.approx(0.05)


def test_the_band_of_a_curve():
    default, normal = (
        ud.roc_curve(Y, SCORE, [0.2, 1], **own) for own in ({}, {"method": "normal"})
    )
    assert normal.low[0] == pytest.approx(normal.tpr[0] - 1.959964 * normal.standard_error[0])
    assert default.low[0] < normal.low[0] and default.low[1] == default.high[1] == 1


def test_a_small_group_of_real_data_gets_a_sensible_interval(data):
    frame = ud.auc("recidivism", "score", data=data / "roc/compas.csv", groupby="race").to_frame()
    assert frame.loc["Asian", ["low", "high"]].tolist() == pytest.approx([0.6, 0.96], abs=0.03)


def test_a_degenerate_kernel_does_not_reject_too_often():
    product = ud.kernel(degrees=(2,))(lambda a, b: a * b)
    x = np.random.default_rng(0).normal(size=(300, 200))
    with quiet():
        grouped = ud.ustat(product, x.ravel(), groupby=np.arange(300).repeat(200)).test(0).pvalue
        assert [ud.ustat(product, own).test(0).pvalue for own in x[:9]] == pytest.approx(
            grouped[:9], rel=1e-4
        )
    assert (grouped < 0.05).mean() <= 0.065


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
    result = ud.auc(Y, Y + W / 100, **options)
    assert result.confidence_interval(method="normal") == pytest.approx((1, 1))
    # If a share 1 - low of the positives scored lowest, all of ours would escape so often.
    low, high = adjusted(result)
    assert (low**trials, high) == pytest.approx((0.025, 1))


def test_it_covers_where_the_normal_interval_does_not():
    truth, covered = 2 * math.exp(2) * math.erf(1), np.zeros(2)
    for seed in range(600):
        result = ud.ustat("gini", np.random.default_rng(seed).lognormal(0, 2, 400))
        covered += [
            low <= truth <= high
            for low, high in (result.confidence_interval(method="normal"), adjusted(result))
        ]
    assert covered[0] / 600 < 0.85 and 0.9 <= covered[1] / 600 <= 0.98


def test_it_is_saved_and_older_files_keep_their_interval(tmp_path):
    parts = ud.split(np.c_[SCORE, W], Y)
    fit = minimize(
        risks.Ranking(), *parts, x0=[0, 0], penalty=0.1, cluster=np.arange(60) // 2, rng=0
    )
    fit.save(tmp_path / "fit.npz")
    loaded = Fit.load(tmp_path / "fit.npz")
    assert (adjusted(loaded.risk), repr(loaded.risk)) == (adjusted(fit.risk), repr(fit.risk))
    old = Fit.load(ROOT / "tests/learn/released/06903e5/fit.npz").risk
    assert "95% interval" in repr(old)
    assert adjusted(old) == pytest.approx(old.confidence_interval(method="normal"))


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method must be 'normal' or 'adjusted'"):
        ud.ustat("gini", X).confidence_interval(method="hall")


def test_a_perfectly_separated_group_is_not_certainly_better():
    y, score = np.append([0, 0, 1, 1], Y), np.append([1, 2, 3, 4], SCORE - Y)
    found = ud.auc(y, score, groupby=np.arange(64) > 3)
    assert found.pairwise("group", method="normal").pvalue.item() < 0.05
    assert min(found.pairwise("group").pvalue.item(), found.test_equal("group").pvalue) > 0.3

"""Several scores at once, and the covariance of a result's values."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import SAMPLED, chunked, increasing, key_ranges_of, quiet
from scipy import stats

import ustat_dask as ud

RNG = np.random.default_rng(0)
N = 60
Y, LEVEL, USER = RNG.random(N) < 0.4, np.arange(N) % 3, RNG.integers(15, size=N)
SHARED, W = RNG.normal(size=N), RNG.lognormal(size=N) * (np.arange(N) > 1)
SCORES = {
    name: np.round(SHARED + RNG.normal(Y + LEVEL / 2), digits)
    for name, digits in zip("abc", (0, 1, 3))
}
TIME = RNG.integers(8, size=N) - SHARED.round()


def auc(score, w):
    return np.average(
        np.vectorize(increasing)(score[~Y, None], score[Y]) * 1.0, weights=np.outer(w[~Y], w[Y])
    )


def vus(score, w):
    grid, weights = (np.ix_(*(own[k == LEVEL] for k in range(3))) for own in (score, w))
    values = np.vectorize(increasing, otypes=[float])(*grid)
    return np.average(values, weights=weights[0] * weights[1] * weights[2])


def signs(x):
    return np.sign(x[:, None] - x)


def tau(score, w):
    both, x, y = np.outer(w, w), signs(TIME), signs(score)
    return (both * x * y).sum() / np.sqrt((both * x**2).sum() * (both * y**2).sum())


COMPARABLE = Y[:, None] & ((TIME[:, None] < TIME) | (TIME[:, None] == TIME) & ~Y)


def concordance(score, w):
    return np.average((signs(score) + 1) / 2, weights=np.outer(w, w) * COMPARABLE)


CALLS = {
    auc: (Y, lambda put, s, **k: ud.auc(put(Y), s, **k)),
    vus: (LEVEL, lambda put, s, **k: ud.vus(put(LEVEL), s, **k)),
    tau: (np.zeros(N), lambda put, s, **k: ud.kendall_tau(put(TIME), s, **k)),
    concordance: (
        np.zeros(N),
        lambda put, s, **k: ud.concordance(put(TIME), risk=s, event=put(Y), **k),
    ),
}


def influence_by_weights(statistic, w):
    """The derivative in each row's log weight."""
    steps = np.eye(N) * 1e-5
    return np.array([(statistic(w * (1 + h)) - statistic(w * (1 - h))) / 2e-5 for h in steps])


@pytest.mark.parametrize(
    "oracle", [auc, tau, concordance, pytest.param(vus, marks=pytest.mark.long)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_estimates_and_covariance_against_the_definition(oracle, weighted):
    (classes, call), w = CALLS[oracle], W if weighted else np.ones(N)

    def all_three(w):
        return np.array([oracle(own, w) for own in SCORES.values()])

    influence, counted = influence_by_weights(all_three, w), (w > 0) | (not classes.any())
    parts = [influence[(classes == k) & counted] for k in np.unique(classes)]
    covariance = sum(own.T @ own * len(own) / (len(own) - 1) for own in parts)
    contrast = np.array([[1, 0, -1], [0, 1, -1]])
    for put, layout in (
        (np.asarray, nullcontext),
        (lambda x: chunked(x, 17), lambda: key_ranges_of(5)),
    ):
        scores = {name: put(own) for name, own in SCORES.items()}
        options = {"sample_weight": put(W)} if weighted else {}
        with layout():
            result = call(put, scores, influence=True, **options)
            baseline = scores.pop("c")
            paired = call(put, scores, baseline=baseline, **options)
        assert result.estimate.values == pytest.approx(all_three(w))
        assert np.asarray(result.influence) == pytest.approx(influence, abs=1e-8)
        assert result.covariance.values == pytest.approx(covariance, rel=1e-6)
        assert paired.estimate.values == pytest.approx(contrast @ all_three(w))
        assert paired.covariance.values == pytest.approx(
            contrast @ covariance @ contrast.T, rel=1e-6
        )
        if oracle is concordance:
            assert (result.counts["events"], result.counts["comparable_pairs"]) == (
                Y.sum(),
                COMPARABLE.sum(),
            )


@pytest.mark.parametrize("oracle", CALLS)
@pytest.mark.parametrize("error", [{"cluster": USER}, {"serial": True}])
def test_a_pair_is_the_paired_difference(oracle, error):
    call = CALLS[oracle][1]
    together = call(np.asarray, SCORES, **error)
    assert (together.pairwise().pvalue >= together.pairwise(method="normal").pvalue - 1e-3).all()
    assert together.test_equal().pvalue >= together.test_equal(method="normal").pvalue
    pair = call(np.asarray, SCORES, **error).pairwise(method="normal").loc["a", "c"]
    paired = call(np.asarray, SCORES["a"], baseline=SCORES["c"], **error)
    expected = [paired.estimate, paired.standard_error, paired.test(0, method="normal").pvalue]
    assert pair[["estimate", "standard_error", "pvalue"]].tolist() == pytest.approx(expected)


def test_scores_in_memory_side_by_side():
    with key_ranges_of(4):
        apart = [CALLS[own][1](np.asarray, SCORES, cluster=USER) for own in (auc, concordance)]
    for oracle, result in zip((auc, concordance), apart):
        whole = CALLS[oracle][1](np.asarray, SCORES, cluster=USER)
        xr.testing.assert_allclose(result.covariance, whole.covariance)


def test_the_ways_to_give_several_scores():
    table = pd.DataFrame(SCORES)
    expected = ud.auc(Y, SCORES)
    assert list(expected.estimate.model) == ["a", "b", "c"]
    for scores in table, pl.from_pandas(table), xr.Dataset(table):
        assert ud.auc(Y, scores) == expected
    assert ud.auc("y", ["a", "b", "c"], data=table.assign(y=Y)) == expected
    assert ud.auc(Y, table[["a"]]) == ud.auc(Y, SCORES["a"])
    assert ud.auc("y", ["a"], data=table.assign(y=Y)).estimate.dims == ("model",)
    with pytest.raises(ValueError, match="predict_proba"):
        ud.auc(Y, table.values[:, :2])


def test_all_models_use_the_rows_that_all_have():
    gappy = SCORES | {"b": np.where(USER < 3, np.nan, SCORES["b"])}
    with pytest.raises(ValueError, match=r"y_score \('b'\) has a NaN"):
        ud.auc(Y, gappy)
    kept = {name: own[USER >= 3] for name, own in SCORES.items()}
    assert ud.auc(Y, gappy, nan_policy="omit") == ud.auc(Y[USER >= 3], kept)


@pytest.mark.parametrize("oracle", CALLS)
@pytest.mark.parametrize("options", [{}, {"cluster": USER, "sample_weight": W}])
def test_two_scores_that_rank_alike_have_no_test(oracle, options):
    scores = SCORES | {"twin": np.exp(SCORES["a"])}
    result = CALLS[oracle][1](np.asarray, scores, **options)
    twins = result.pairwise().loc["a", "twin"]
    assert (twins.estimate, twins.standard_error) == (0, 0)
    assert "both rank alike" in twins.note
    assert np.isnan(twins.pvalue)
    without = CALLS[oracle][1](np.asarray, SCORES, **options).test_equal()
    assert result.test_equal().pvalue == pytest.approx(without.pvalue)


def test_a_constant_score_is_named():
    with pytest.raises(ValueError, match=r"y \('flat'\) is constant"):
        ud.kendall_tau(TIME, SCORES | {"flat": np.ones(N)})


@ud.kernel(degrees=2, symmetric=True)
def two_and_their_gap(x, y):
    one, other = np.abs(x - y), np.sqrt(np.abs(x - y)) + x * y / 4
    return np.stack([one, other, one - other], axis=1)


@pytest.mark.parametrize("design", ["complete", *SAMPLED])
@pytest.mark.parametrize(
    "options", [{}, {"cluster": np.arange(500) // 5}, {"weights": np.arange(1, 501)}]
)
def test_a_pair_of_a_kernels_values_has_the_error_of_their_gap(design, options):
    x = np.sort(np.random.default_rng(1).normal(1, size=500).reshape(50, 10)).ravel()
    budget = {} if design == "complete" else {"n_tuples": 20_000, "rng": 0}
    result = ud.ustat(two_and_their_gap, x, design=design, **budget, **options)
    pair = result.pairwise().loc[0, 1]
    assert (pair.estimate, pair.standard_error) == pytest.approx(
        (result.estimate[2], result.standard_error[2])
    )


def test_equal_models_seldom_have_a_winner():
    """Each data set is a group: 60 users of 10 rows, whose scores err alike."""
    rng, sets = np.random.default_rng(2), 1000
    user = np.arange(sets * 600) // 10
    y = rng.random(len(user)) < rng.beta(1, 2, sets * 60)[user]
    scores = {m: rng.normal(y + rng.normal(size=sets * 60)[user]) for m in "ab"}
    with quiet():
        pairs = ud.auc(y, scores, cluster=user, groupby=user // 60).pairwise()
    assert 0.035 <= (pairs.pvalue < 0.05).mean() <= 0.07
    assert stats.kstest(pairs.pvalue, "uniform").pvalue > 0.001


def test_any_name_of_a_model():
    y, score = [0, 1, 0, 1, 1, 0], np.array([1, 2, 3, 4, 5, 6])
    for names in [("tree", 3), ("tree", 5)], [1, "b"]:
        frame = ud.auc(y, dict(zip(names, [score, -score]))).to_frame()
        assert list(frame.index) == names
        assert list(frame.estimate) == pytest.approx([5 / 9, 4 / 9])


def test_scores_without_names_or_table():
    y, score = [0, 1, 0, 1, 1, 0], np.arange(6)
    with pytest.raises(TypeError, match="name them in a mapping"):
        ud.auc(y, [score, -score])
    with pytest.raises(ValueError, match="need their table, as data="):
        ud.auc(y, ["old", "new"])

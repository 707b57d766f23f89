"""A test of no association claims no more than the permutation variance allows."""

from itertools import permutations

import numpy as np
import pytest
import xarray as xr
from helpers import chunked, key_ranges_of, quiet, small_memory
from numpy.testing import assert_allclose
from scipy import stats

import ustat_dask as ud

RNG = np.random.default_rng(0)
RARE, FLAG = np.arange(5000) < 250, (np.arange(5000) >= 4980).astype(int)
X, SCORE = (
    RNG.integers(6, size=600),
    np.where(RNG.random(600) < 0.6, 0, RNG.normal(size=600).round(1)),
)
EVENT, W = RNG.random(600) < 0.6, RNG.lognormal(size=600)

CALLS = {
    "auc": lambda x, s, e, **o: ud.auc(x > 3, s, **o),
    "kendall_tau": lambda x, s, e, **o: ud.kendall_tau(x, s, **o),
    "tau-a": lambda x, s, e, **o: ud.kendall_tau(x, s, variant="a", **o),
    "concordance": lambda x, s, e, **o: ud.concordance(x, risk=s, event=e, **o),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_is_the_variance_over_all_permutations(name):
    x, score, event = np.array([[1, 2, 2, 4, 5, 6], [0, 0, 0, 1, 2, 2], [1, 1, 0, 0, 1, 1]])
    dealt, group = np.ravel(list(permutations(score))), np.arange(720).repeat(6)
    every = CALLS[name](np.tile(x, 720), dealt, np.tile(event, 720), groupby=group)
    assert_allclose(every._null_error, every.estimate.std().item())
    assert_allclose(CALLS[name](x, score, event)._null_error, every.estimate.std().item())


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("several", [False, True])
def test_chunks_and_groups_change_nothing(name, weights, several):
    def error(to, **options):
        score = {"a": to(SCORE), "b": to(-np.abs(SCORE))} if several else to(SCORE)
        return np.ravel(CALLS[name](X, score, EVENT, sample_weight=weights, **options)._null_error)

    expected = error(np.asarray)
    assert (expected > 0).all()
    assert_allclose(error(np.asarray, groupby=0 * X), expected)
    with small_memory(2000), key_ranges_of(5):
        assert_allclose(error(lambda own: chunked(own, 100)), expected)


@pytest.mark.parametrize("name", CALLS)
def test_with_weights_it_is_near_the_variance_over_permutations(name):
    dealt = RNG.permuted(np.tile(SCORE, (1000, 1)), axis=1).ravel()
    x, event, w, group = *(np.tile(own, 1000) for own in (X, EVENT, W)), np.arange(1000).repeat(600)
    every = CALLS[name](x, dealt, event, sample_weight=w, groupby=group)
    assert_allclose(every._null_error.mean(), every.estimate.std(), rtol=0.08)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("several", [False, True])
def test_bins_give_it_too(name, several):
    x, score, event = (np.tile(own, 100) for own in (X, SCORE, EVENT))
    score = {"a": score, "b": -np.abs(score)} if several else score
    binned = CALLS[name](x, score, event, design="binned", rng=0)
    assert binned.design == "binned"
    assert_allclose(binned._null_error, CALLS[name](x, score, event)._null_error, rtol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": np.arange(5000) % 1000}, {"within": np.arange(5000) % 50, "average": "rows"}],
)
def test_a_rare_flag_is_no_evidence(options):
    peer = stats.mannwhitneyu(FLAG[RARE], FLAG[~RARE], use_continuity=False).pvalue
    for result, null in (
        (ud.auc(RARE, FLAG, **options), 0.5),
        (ud.kendall_tau(RARE, FLAG, **options), 0),
    ):
        if result.kernel == "auc" or "within" not in options:
            assert_allclose(result.test(null).pvalue, peer, rtol=0.1 if options else 1e-9)
        low, high = result.confidence_interval()
        assert low < null < high
    assert ud.ustat("auc", FLAG[~RARE], FLAG[RARE]).test(0.5).pvalue == pytest.approx(peer)


def test_no_p_value_is_below_mann_and_whitneys():
    y, score = (
        np.arange(60) < 20,
        RNG.normal(np.outer(np.linspace(0, 2, 500), np.arange(60) < 20)).round(),
    )
    found = ud.auc(np.tile(y, 500), score.ravel(), groupby=np.arange(500).repeat(60))
    peer = stats.mannwhitneyu(score[:, y], score[:, ~y], use_continuity=False, axis=1).pvalue
    pvalue, (low, high) = found.test(0.5).pvalue, found.confidence_interval()
    assert (pvalue >= peer * (1 - 1e-9)).all()
    assert ((pvalue > 0.05) == ((low < 0.5) & (high > 0.5))).all()
    assert_allclose(found.test(low).pvalue, 0.05)


def test_noise_flags_do_not_pass_a_false_discovery_rate():
    flags = xr.DataArray(RNG.random((2000, 5000), "f4") < 0.004, dims=("flag", "row"))
    found = ud.auc(xr.DataArray(RARE, dims="row"), flags, dim="row", preserve_dims="flag")
    test = found.test(0.5, adjust="fdr")
    assert (test.pvalue_adjusted < 0.05).sum() <= 2
    assert_allclose(test.pvalue_adjusted, stats.false_discovery_control(test.pvalue))
    assert (found.test(0.5, method="normal", adjust="fdr").pvalue_adjusted < 0.05).sum() > 500


def test_adjust_takes_all_cells_and_passes_over_the_undefined():
    y = xr.DataArray(RNG.random((2, 3, 50)) < [[[0.0]] + [[0.5]] * 2] * 2, dims=("a", "b", "row"))
    with quiet():
        found = ud.auc(y, y + RNG.normal(size=y.shape), dim="row", preserve_dims=("a", "b"))
    test = found.test(0.5, adjust="bonferroni")
    xr.testing.assert_allclose(test.pvalue_adjusted, np.minimum(4 * test.pvalue, 1))
    assert found.test(0.5).pvalue_adjusted is None
    with pytest.raises(ValueError, match="adjust must be"):
        found.test(0.5, adjust="sidak")


def test_power_with_few_rows():
    y = np.tile(np.arange(32) < 9, 2000)
    found = ud.auc(y, RNG.normal(1.5 * y), groupby=np.arange(2000).repeat(32))
    assert (found.test(0.5).pvalue < 0.05).mean() >= 0.8

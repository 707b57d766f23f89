import math

import numpy as np
import pytest
import xarray as xr

import ustat_dask as ud

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=2000)
SCORES, GROUP = {"a": RNG.normal(Y), "b": RNG.normal(Y / 2)}, RNG.integers(3, size=2000)


def test_a_difference_is_that_of_a_baseline_also_by_group():
    for options in {}, {"groupby": GROUP}, {"cluster": np.arange(2000) // 4}:
        applied = ud.auc(Y, SCORES, **options).apply(lambda a, b: a - b)
        paired = ud.auc(Y, SCORES["a"], baseline=SCORES["b"], **options)
        np.testing.assert_allclose(applied.estimate, paired.estimate)
        np.testing.assert_allclose(
            *(own.confidence_interval(method="normal") for own in (applied, paired))
        )
        assert len(applied.to_frame()) == len(paired.to_frame()) and "f(auc)" in repr(applied)


def test_several_outputs_keep_their_covariance():
    both = ud.auc(Y, SCORES).apply(lambda a, b: (np.log(a), np.log(b)), name="log auc")
    ratio = ud.auc(Y, SCORES).apply(lambda a, b: a / b).apply(np.log)
    assert both.pairwise()["standard_error"].item() == pytest.approx(ratio.standard_error, 1e-6)


def test_the_interval_of_a_ratio_covers():
    kernel, covered = ud.kernels.OfDistance(lambda d: (d, d < 1)), 0
    for seed in range(200):
        x = np.random.default_rng(seed).normal(size=200)
        low, high = ud.ustat(kernel, x).apply(lambda mean, near: mean / near).confidence_interval()
        covered += low < 2 / np.sqrt(np.pi) / math.erf(0.5) < high
    assert 0.9 < covered / 200 < 0.99


def test_refusals():
    with pytest.raises(TypeError, match="2 values, so apply needs a function of 2 arguments"):
        ud.auc(Y, SCORES).apply(np.log)
    with pytest.raises(ValueError, match="not finite at"):
        ud.auc(Y, SCORES["a"]).apply(lambda auc: np.log(-auc))


def test_a_kernel_of_two_values_by_group():
    @ud.kernel(degrees=(2,))
    def gaps(a, b):
        return np.stack([np.abs(a - b), (a - b) ** 2], axis=-1)

    x = np.random.default_rng(0).normal(size=(2, 30))
    alone = [ud.ustat(gaps, own).apply(np.divide) for own in x]
    for together in (
        ud.ustat(gaps, x.ravel(), groupby=np.arange(60) // 30),
        ud.ustat(gaps, xr.DataArray(x, dims=["cell", "t"]), dim="t", preserve_dims="cell"),
    ):
        ratio = together.apply(np.divide)
        assert ratio.estimate.values == pytest.approx([own.estimate for own in alone])
        assert ratio.standard_error.values == pytest.approx([own.standard_error for own in alone])


@pytest.mark.parametrize("options", [{}, {"groupby": GROUP}])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.99])
def test_a_monotone_function_carries_the_ends(options, level):
    result = ud.ustat("gini", np.exp(2 * SCORES["a"]), **options)
    ends = np.array(result.confidence_interval(level))
    np.testing.assert_allclose(result.apply(np.log).confidence_interval(level), np.log(ends))
    np.testing.assert_allclose(result.apply(np.log).apply(np.exp).confidence_interval(level), ends)
    np.testing.assert_allclose(result.apply(np.negative).confidence_interval(level), -ends[::-1])
    np.testing.assert_allclose(result.apply(np.log).test(np.log(ends[1])).pvalue, 1 - level)


def test_ends_past_the_domain_and_functions_that_turn():
    tau = ud.kendall_tau([1, 2, 3, 4, 5, 6, 7], [3, 1, 7, 2, 6, 4, 5])
    low, high = tau.confidence_interval()
    assert low < 0 < tau.estimate
    assert tau.apply(math.log).confidence_interval() == pytest.approx((-np.inf, np.log(high)))
    square = tau.apply(np.square)
    assert square.confidence_interval().low < square.estimate < square.confidence_interval().high


def test_a_function_of_a_quantile_carries_its_order_statistics():
    median = ud.quantile("gini", SCORES["a"][:100])
    ends = median.apply(np.log).confidence_interval(method="normal")
    assert ends == pytest.approx(np.log(median.confidence_interval(method="normal")).tolist())


def test_a_quantile_among_ties_says_so():
    grades = np.random.default_rng(0).integers(3, size=500)
    assert "tied values" in repr(ud.quantile("gini", grades))

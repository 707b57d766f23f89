import numpy as np
import pytest
from helpers import chunked, quiet, small_memory
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import polynomial_kernel

import ustat_dask as ud
from ustat_dask.kernels import MMD, OfDistance, OfDot

RNG = np.random.default_rng(0)
X, Y = RNG.normal(0.3, size=(1300, 20)), RNG.normal(0.5, size=(700, 20))
WEIGHTS = RNG.lognormal(size=len(X))
PAIRS = np.triu_indices(len(X), 1)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_functions_agree_with_scipy(dtype):
    rows = (10 * X).astype(dtype)
    distances, cosines = pdist(rows.astype(float)), 1 - pdist(rows.astype(float), "cosine")
    for kernel, values in [
        (OfDistance(np.log), [np.log(distances)]),
        (OfDistance(lambda d: np.stack([d, d * d], axis=-1)), [distances, distances**2]),
        (OfDot(np.square), [(rows.astype(float) @ rows.T)[PAIRS] ** 2]),
        (OfDot(np.arccos, normalize=True), [np.arccos(cosines)]),
        ("cosine", [cosines]),
    ]:
        result = ud.ustat(kernel, rows)
        assert result.design == "complete"
        np.testing.assert_allclose(result.estimate, np.squeeze(np.mean(values, axis=1)), rtol=2e-6)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("design", ["complete", "balanced"])
def test_the_function_gets_whole_tiles_also_with_weights(design, weights):
    sizes = []

    def bump(distances):
        sizes.append(len(distances))
        return np.exp(-distances / 4)

    with small_memory(2**16):
        result = ud.ustat(OfDistance(bump), chunked(X, 400), design=design, weights=weights, rng=0)
    products = None if weights is None else weights[PAIRS[0]] * weights[PAIRS[1]]
    exact = np.average(np.exp(-pdist(X) / 4), weights=products)
    assert abs(result.estimate - exact) <= 4 * result.monte_carlo_error + 1e-12
    assert result.monte_carlo_error < result.standard_error / 4 and max(sizes) > 3000


def test_kid_agrees_with_three_gram_matrices():
    def within(rows):
        return polynomial_kernel(rows)[np.triu_indices(len(rows), 1)].mean()

    expected = within(X) + within(Y) - 2 * polynomial_kernel(X, Y).mean()
    for kernel in "kid", MMD(base="polynomial"), MMD(base=OfDot(lambda p: (p / 20 + 1) ** 3)):
        assert ud.ustat(kernel, X, Y).estimate == pytest.approx(expected, rel=1e-10)
    assert ud.two_sample_test(X, Y, kernel="kid", n_tuples=10**4, rng=0).pvalue < 0.01


def test_mmd_of_several_bandwidths_at_once():
    base = OfDistance(lambda d: (np.exp(-(d**2) / 18), np.exp(-(d**2) / 72)))
    together = ud.ustat(MMD(base=base), X, Y)
    apart = [ud.ustat(MMD(bandwidth), X, Y) for bandwidth in (3, 6)]
    np.testing.assert_allclose(together.estimate, [own.estimate for own in apart])
    np.testing.assert_allclose(together.standard_error, [own.standard_error for own in apart])


def test_cosine_takes_two_scans_at_any_scale_and_in_groups():
    plan = ud.plan("cosine", chunked(np.ones((10**6, 4)), 10**5))
    assert (plan.design, plan.passes) == ("complete", 2)
    expected = (1 - pdist(X, "cosine")).mean()
    for scale in 1e-200, 1e200:
        assert ud.ustat("cosine", X * scale).estimate == pytest.approx(expected)
    for kernel in "cosine", OfDot(lambda c: c, normalize=True):
        halves = ud.ustat(kernel, X, groupby=np.arange(len(X)) % 2)
        odd = ud.ustat("cosine", X[1::2])
        assert halves.estimate[1] == pytest.approx(odd.estimate)
        assert halves.standard_error[1] == pytest.approx(odd.standard_error)


@pytest.mark.parametrize("design", ["complete", "balanced", "replacement"])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("cosine", "row of zeros"),
        (OfDot(np.sqrt), "NaN or infinity for the inner product"),
        (OfDistance(np.sum), r"returned the shape \(\)"),
        (OfDistance(lambda d: d[:3]), "must return that shape"),
        (OfDistance(lambda d: d - d.mean()), "depends on the others"),
        (OfDistance(lambda d: d, bounds=(0, 1)), "outside its bounds"),
    ],
)
def test_bad_input(kernel, message, design):
    rows = np.vstack([X[:50], np.zeros(20)])
    with pytest.raises(ValueError, match=message), np.errstate(invalid="ignore"):
        ud.ustat(kernel, rows, design=design, rng=0)


def test_a_base_must_say_what_it_is_a_function_of():
    with pytest.raises(TypeError, match="OfDistance or OfDot"):
        MMD(base=np.exp)
    with pytest.raises(ValueError, match="bandwidth"):
        MMD(1.0, base="polynomial")


def test_auto_draws_on_while_noise_hides_a_small_effect(monkeypatch):
    monkeypatch.setattr("ustat_dask.designs.policy.CHEAP_NANOSECONDS", 0)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20_000, 5)), rng.normal(0.012, size=(20_000, 5))
    with quiet():
        drawn, exact = (ud.ustat("energy", x, y, design=own, rng=0) for own in ("auto", "complete"))
    assert drawn.monte_carlo_error < exact.estimate / 4

from itertools import combinations

import numpy as np
import pytest
from helpers import chunked, small_memory
from scipy.optimize import minimize

from ustat_dask._utils.jit import read_only
from ustat_dask.learn import KPartiteRanker, all_pairs


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_the_fit_minimises_the_loss_of_all_pairs(loss, client):
    rng, y = np.random.default_rng(0), np.repeat([2, 0, 1], [30, 300, 70])
    X = rng.normal(size=(400, 3)) + y[:, None] * [1, -0.5, 0] + 1e6
    by_class = [X[y == k] - 1e6 for k in range(3)]

    def risk(w):
        margins = [(high @ w)[:, None] - low @ w for low, high in combinations(by_class, 2)]
        each = (np.maximum(1 - m, 0) if loss == "hinge" else np.logaddexp(0, -m) for m in margins)
        return np.mean([own.mean() for own in each])

    with small_memory(2**11):
        model = KPartiteRanker(loss=loss, alpha=1e-9).fit(chunked(X, 90), chunked(y, 90))
    best = minimize(risk, np.zeros(3), method="Nelder-Mead")
    np.testing.assert_allclose(model.coef_, best.x, atol=0.02)
    assert model.loss_curve_[-1] == pytest.approx(best.fun, abs=1e-3)


def test_a_checkpoint_of_drawn_tuples_goes_on_with_them(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    drawn, default = (
        KPartiteRanker(n_tuples=own, checkpoint=tmp_path / "c.npz").fit(X, y)
        for own in (2**15, None)
    )
    np.testing.assert_array_equal(default.coef_, drawn.coef_)


@pytest.mark.parametrize("features", [4, 8])
def test_the_bits_do_not_depend_on_where_the_arrays_lie(features):
    rng, found = np.random.default_rng(0), set()
    table = rng.normal(size=(300, features)), np.arange(300) % 2, np.ones(300)
    memory = np.append(rng.normal(size=features), np.zeros(200))
    for start in range(features, 100):
        sums, scratch = np.zeros((2, 601, features + 1)), memory[start : start + features]
        given = map(read_only, (*table, memory[:features], np.zeros(features)))
        all_pairs._spread(*given, scratch, sums)
        found.add(sums.tobytes())
    assert len(found) == 1

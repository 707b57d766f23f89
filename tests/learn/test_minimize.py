"""`minimize` and `objective`, against closed forms and complete risks."""

from itertools import permutations

import numpy as np
import pytest
from dask.callbacks import Callback
from helpers import chunked, quiet
from scipy import optimize

import ustat_dask as ud
from ustat_dask._utils import memory
from ustat_dask.learn import Risk, minimize, objective, risks

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
y = X @ [1.0, -2.0, 0.5] + 5 + rng.normal(size=2000)
X, y = X[np.argsort(y)], np.sort(y)
CENTRED = X - X.mean(axis=0)
LEAST_SQUARES = np.linalg.lstsq(CENTRED, y - y.mean())[0]
ZERO = np.zeros(3)


def residual(w, a, b):
    return (a[0] - b[0]) @ w - (a[1] - b[1])


def squared(w, a, b):
    return residual(w, a, b) ** 2 / 2


def slope(w, a, b):
    return residual(w, a, b)[:, None] * (a[0] - b[0])


# Over all pairs it is the variance of the residuals, so least squares minimises it.
PAIRWISE = Risk(squared, slope, degrees=2, symmetric=True)


@pytest.mark.parametrize("method", ["erm", "sgd"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_sorted_sample_gives_least_squares(method, lazy, out_of_core):
    sample = chunked((X, y), 500) if lazy else (X, y)
    options = {"n_tuples": 20_000} if method == "erm" else {"steps": 600, "batch_size": 32}
    fit = minimize(PAIRWISE, sample, x0=ZERO, method=method, rng=0, **options)
    assert fit.x == pytest.approx(LEAST_SQUARES, abs=0.05)
    complete = np.var(y - X @ fit.x, ddof=1)
    assert abs(fit.risk.estimate - complete) < 4 * fit.risk.monte_carlo_error
    assert fit.risk.standard_error == pytest.approx(complete * np.sqrt(2 / 2000), rel=0.5)
    assert fit.history.iloc[-1] < fit.history.iloc[0] / 3
    assert fit.converged is (True if method == "erm" else None)


@pytest.mark.parametrize("method", ["erm", "sgd"])
def test_penalties_and_projections(method):
    covariance = CENTRED.T @ CENTRED / 1999
    ridge = np.linalg.solve(2 * covariance + np.eye(3), 2 * CENTRED.T @ y / 1999)
    options = {"x0": ZERO, "method": method, "rng": 0}
    for penalty in 1.0, lambda w: (w @ w / 2, w):
        assert minimize(PAIRWISE, (X, y), penalty=penalty, **options).x == pytest.approx(
            ridge, abs=0.04
        )
    positive = minimize(PAIRWISE, (X, y), project=lambda w: np.maximum(w, 0), **options).x
    assert positive == pytest.approx(optimize.nnls(CENTRED, y - y.mean())[0], abs=0.05)
    assert positive.min() >= 0


@pytest.mark.parametrize(
    "options",
    [
        {"step_size": 0.05, "schedule": "constant"},
        {"step_size": 0.3},
        {"step_size": 0.6, "schedule": "inverse", "average": False},
        {"step_size": lambda t: 1 / (t + 1)},
    ],
)
def test_schedules(options):
    fit = minimize(PAIRWISE, (X, y), x0=ZERO, method="sgd", steps=500, rng=0, **options)
    assert fit.x == pytest.approx(LEAST_SQUARES, abs=0.04)


def test_a_loss_of_degrees_2_and_1_with_a_matrix_of_parameters():
    a, b = rng.normal(size=(9, 2)), rng.normal(1, size=(7, 2))

    def target(a1, a2, b1):
        return a1[:, :, None] * (a2 - 2 * b1)[:, None]

    risk = Risk(
        lambda m, *rows: ((m - target(*rows)) ** 2).sum(axis=(1, 2)),
        lambda m, *rows: 2 * (m - target(*rows)).mean(axis=0),
        degrees=(2, 1),
    )
    mean = np.mean([np.outer(p, q - 2 * r) for p, q in permutations(a, 2) for r in b], axis=0)
    fit = minimize(risk, a, b, x0=np.zeros((2, 2)), n_tuples=200_000, rng=0)
    assert fit.x == pytest.approx(mean, abs=0.03)


def test_the_objective_serves_another_optimiser():
    with objective(PAIRWISE, (X, y), x0=ZERO, n_tuples=50_000, rng=0) as function:
        value, gradient = function(ZERO)
        found = optimize.minimize(function, ZERO, jac=True, method="CG")
    assert value == pytest.approx(y.var(ddof=1), rel=0.03)
    assert gradient == pytest.approx(-2 * CENTRED.T @ y / 1999, abs=0.1)
    own = minimize(PAIRWISE, (X, y), x0=ZERO, n_tuples=50_000, rng=0)
    assert found.x == pytest.approx(own.x, abs=1e-4)
    with pytest.raises(ValueError, match="released"):
        function(ZERO)


def test_tuples_that_cannot_be_kept_are_drawn_again(out_of_core, monkeypatch):
    def value():
        return objective(PAIRWISE, chunked((X, y), 500), x0=ZERO, n_tuples=9000, rng=0)([1, 2, 3])

    kept = value()
    monkeypatch.setattr(memory, "KEPT_BYTES", 0)
    np.testing.assert_equal(value(), kept)


def test_one_pass_feeds_many_steps():
    tasks = []
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        minimize(PAIRWISE, chunked((X, y), 500), x0=ZERO, method="sgd", steps=2000, rng=0)
    assert 0 < len(tasks) < 40


LABELS = np.arange(12) % 3
ROWS = rng.normal(size=(12, 2)) + LABELS[:, None] / 2


def gap(m, a, b):
    return (a - b) @ m @ (a - b)


def pair_hinge(m):
    return np.mean(
        [
            max(0, 1 - (1 if LABELS[i] == LABELS[j] else -1) * (2 - gap(m, ROWS[i], ROWS[j])))
            for i, j in permutations(range(12), 2)
        ]
    )


def triplet_hinge(m):
    return np.mean(
        [
            max(0, 1 + gap(m, ROWS[i], ROWS[j]) - gap(m, ROWS[i], ROWS[k]))
            * (LABELS[i] == LABELS[j] != LABELS[k])
            for i, j, k in permutations(range(12), 3)
        ]
    )


def ranking(loss):
    def complete(w):
        scores = [ROWS[k == LABELS] @ w for k in range(3)]
        margins = [np.subtract.outer(scores[b], scores[a]) for a, b in ((0, 1), (0, 2), (1, 2))]
        return np.mean(loss(np.array(margins)))

    return complete


MATRIX = np.array([[0.9, 0.2], [0.2, 0.5]])
BUILT_IN = {
    "pairs": (risks.PairHinge(), pair_hinge, MATRIX),
    "factored": (risks.PairHinge(factored=True), lambda f: pair_hinge(f.T @ f), MATRIX[:1]),
    "triplets": (risks.TripletHinge(), triplet_hinge, MATRIX),
    "hinge": (risks.Ranking("hinge"), ranking(lambda m: np.maximum(1 - m, 0)), MATRIX[0]),
    "logistic": (risks.Ranking(), ranking(lambda m: np.logaddexp(0, -m)), MATRIX[0]),
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_risks_against_brute_force(name):
    risk, complete, x = BUILT_IN[name]
    samples = ud.split(ROWS, LABELS) if x.ndim == 1 else [(ROWS, LABELS)]
    with quiet():
        exact = ud.ustat(risk.at(x), *samples, design="complete").estimate
    assert exact == pytest.approx(complete(x), rel=1e-12)
    value, gradient = objective(risk, *samples, x0=x, n_tuples=300_000, rng=0)(x)
    slopes = optimize.approx_fprime(x.ravel(), lambda flat: complete(flat.reshape(x.shape)))
    assert value == pytest.approx(exact, rel=0.01)
    assert gradient.ravel() == pytest.approx(slopes, abs=0.01)


def test_a_subsample_has_every_tuple_of_its_rows():
    options = {"x0": MATRIX, "design": "subsample", "n_tuples": 66, "rng": 0}
    value, _ = objective(risks.PairHinge(), (ROWS, LABELS), **options)(MATRIX)
    assert value == pytest.approx(pair_hinge(MATRIX), rel=1e-12)


def test_duplicate_rows_and_met_margins_give_no_nan():
    rows, labels = np.repeat([[0.0, 0.0], [9.0, 9.0]], 20, axis=0), np.repeat([0, 1], 20)
    for risk in risks.PairHinge(), risks.PairHinge(factored=True), risks.TripletHinge():
        value, gradient = objective(risk, (rows, labels), x0=np.eye(2), rng=0)(np.eye(2))
        assert (value, gradient.any()) == (0, False)
        for method in "erm", "sgd":
            fit = minimize(risk, (rows, labels), x0=np.eye(2), method=method, steps=5, rng=0)
            assert (fit.risk.estimate, fit.x.tolist()) == (0, np.eye(2).tolist())


def test_psd():
    assert risks.psd([[1.0, 4.0], [0.0, 1.0]]) == pytest.approx(np.full((2, 2), 1.5))


def undefined_far_out(w, a, b):
    return slope(w, a, b) * (np.nan if w[0] > 0.5 else 1)


@pytest.mark.parametrize("method", ["erm", "sgd"])
@pytest.mark.parametrize(
    ("risk", "message"),
    [
        (Risk(squared, undefined_far_out, degrees=2), "gradient of squared is NaN"),
        (Risk(squared, lambda *a: slope(*a)[:, :2], degrees=2), r"has the shape \(7, 2\)"),
        (Risk(squared, lambda *a: slope(*a).T, degrees=2), r"has the shape \(3, 7\)"),
        (Risk(squared, lambda *a: slope(*a).sum(axis=0), degrees=2), "mean and not their sum"),
        (Risk(squared, lambda *a: -slope(*a), degrees=2), "does not match its loss"),
        (Risk(lambda *a: -squared(*a), lambda *a: -slope(*a), degrees=2), "diverged"),
        (squared, "Risk"),
    ],
)
def test_a_bad_risk_is_an_error(risk, message, method):
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(risk, (X, y), x0=ZERO, method=method, rng=0)


@pytest.mark.parametrize("steps", [10, 2000])
def test_steps_that_are_too_large_are_an_error(steps):
    options = {"method": "sgd", "step_size": 3, "schedule": "constant", "steps": steps}
    with pytest.raises(ValueError, match="diverged.*step_size"):
        minimize(PAIRWISE, (X, y), x0=ZERO, rng=0, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "adam"}, "method must be"),
        ({"batch_size": 5}, "only to method='sgd'"),
        ({"method": "sgd", "n_tuples": 5}, "only to method='erm'"),
        ({"method": "sgd", "schedule": "sqrt"}, "needs a number"),
        ({"method": "sgd", "batch_size": 10**8}, "past the limit"),
        ({"penalty": -1}, "penalty must be"),
        ({"project": lambda w: w[:2]}, "project must return"),
        ({"design": "balanced"}, "learning takes the design"),
        ({"x0": [0, np.nan, 0]}, "finite"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(PAIRWISE, (X, y), **{"x0": ZERO, **options})


def test_running_out_of_steps_warns():
    with pytest.warns(UserWarning, match="did not converge in 1 step"):
        assert not minimize(PAIRWISE, (X * [1, 30, 0.1], y), x0=ZERO, steps=1, rng=0).converged


@pytest.mark.parametrize("method", ["erm", "sgd"])
def test_a_fit_shows_progress_and_replays(method, capsys):
    fit = minimize(PAIRWISE, (X, y), x0=ZERO, method=method, progress=True)
    assert f"squared, {method.upper()} [###" in capsys.readouterr().err
    again = minimize(PAIRWISE, (X, y), x0=ZERO, method=method, rng=fit.seed)
    assert (again.x.tolist(), again.risk) == (fit.x.tolist(), fit.risk)

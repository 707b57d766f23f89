"""`select`: candidates on common tuples."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import chunked
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import ustat_dask as ud
from ustat_dask.learn import risks, select


def table(seed, n=600):
    y = np.sort(np.arange(n) % 2)
    return np.random.default_rng(seed).normal(size=(n, 2)) + np.outer(y, [1.0, 0.5]), y


SCORERS = {"first": lambda X: X[:, 0], "both": lambda X: X @ [1, 0.5]}


def test_scorers_agree_with_delong(out_of_core):
    X, y = table(0)
    model = LogisticRegression().fit(X, y)
    candidates = {**SCORERS, "model": model, "array": chunked(-X[:, 1], 250)}
    parts = ud.split(chunked(X, 200), y)
    chosen = select(candidates, *parts, kernel="auc", n_tuples=40_000, rng=0)
    assert chosen.best in ("both", "model")
    scores = X[:, 0], X @ [1, 0.5], model.decision_function(X), -X[:, 1]
    for found, score in zip(chosen.results.values(), scores):
        exact = ud.auc(y, score)
        assert abs(found.estimate - exact.estimate) < 4 * found.monte_carlo_error
        assert found.standard_error == pytest.approx(exact.standard_error, rel=0.15)
    gain, exact = chosen.difference("both", "first"), ud.auc(y, scores[1], baseline=scores[0])
    assert abs(gain.estimate - exact.estimate) < 4 * gain.monte_carlo_error
    assert gain.standard_error == pytest.approx(exact.standard_error, rel=0.2)
    assert gain.standard_error < 0.6 * chosen.results["both"].standard_error


@pytest.mark.long
def test_paired_intervals_cover():
    truth = stats.norm.cdf(math.hypot(1, 0.5) / 2**0.5) - stats.norm.cdf(1 / 2**0.5)
    covered = 0
    for seed in range(400):
        chosen = select(SCORERS, *ud.split(*table(seed)), kernel="auc", n_tuples=3000, rng=seed)
        low, high = chosen.difference("both", "first").confidence_interval()
        covered += low <= truth <= high
    assert 0.92 <= covered / 400 <= 0.98


def test_the_number_of_clusters():
    centres = np.repeat(8 * np.eye(4), 150, axis=0)
    X = centres + np.random.default_rng(0).normal(size=centres.shape)
    models = {k: KMeans(k, n_init=4, random_state=0).fit(X) for k in range(1, 8)}
    options = {"kernel": "scatter", "n_tuples": 50_000, "rng": 0}
    chosen = select(models, X, penalty={k: 1.1 * math.log(k) for k in models}, **options)
    assert chosen.best == 4
    labelled = select({k: model.labels_ for k, model in models.items()}, X, **options)
    assert labelled.best == 7
    assert labelled.table.estimate.tolist() == chosen.table.estimate.tolist()
    exact = ud.ustat("scatter", (X, models[3].labels_), design="complete").estimate
    assert abs(chosen.results[3].estimate - exact) < 4 * chosen.results[3].monte_carlo_error


def test_maps_risks_and_rank_agreement():
    X, y = table(0)
    maps = {"plain": lambda X: X, "across": lambda X: X @ [[0.5], [-1]]}
    assert select(maps, (X, y), kernel="triplet", n_tuples=30_000, rng=0).best == "plain"
    assert select(SCORERS, (X, X @ [1, 0.1]), kernel="kendall", n_tuples=9000).best == "first"
    fits = [risks.Ranking().at(w) for w in ([0.1, 1], [1, 0.5], [-1, 0])]
    assert select(fits, *ud.split(X, y), n_tuples=9000, rng=0).best == 1


def test_the_complexity_penalty():
    options = {"kernel": "auc", "n_tuples": 5000, "rng": 0}
    chosen = select(SCORERS, *ud.split(*table(0)), vc_dimension=[2, 3], **options)
    expected = [
        2 * math.sqrt(2 * v * math.log(301) / 300)
        + 2 * math.sqrt(2 * (math.log(2) + v * math.log(1 + 300**2)) / 5000)
        + math.sqrt((1 / 5000 + 2 / 300) * math.log(m))
        for m, v in ((1, 2), (2, 3))
    ]
    assert chosen.table.penalty.tolist() == pytest.approx(expected)
    assert chosen.best == "first"


@pytest.mark.parametrize(
    ("candidates", "options", "message"),
    [
        ({}, {}, "1 to 200 candidates"),
        (SCORERS, {"kernel": "mmd"}, "kernel must be one of"),
        (SCORERS, {"penalty": {"first": 1}}, "for each candidate"),
        ({"short": np.zeros(5)}, {}, "differ in length"),
        ({"wide": lambda X: X}, {}, "'wide' gave the shape"),
        ({"gappy": lambda X: X[:, 0] * np.nan}, {}, "'gappy' gave NaN"),
    ],
)
def test_bad_candidates(candidates, options, message):
    with pytest.raises(ValueError, match=message):
        select(candidates, *ud.split(*table(0)), **{"kernel": "auc", **options})


@pytest.mark.parametrize("kernel", ["auc", "vus", "kendall"])
def test_rank_statistics_are_exact_and_give_the_table_of_several_scores(kernel, out_of_core):
    X, y = table(0)
    y = y + (kernel != "auc") * (X @ [1, 0.5] > 1)
    scores = {"first": X[:, 0], "both": X @ [1, 0.5], "rounded": X[:, 1].round().astype("i1")}
    rows = chunked(X, 200)
    samples = [(rows, y)] if kernel == "kendall" else ud.split(rows, y)
    chosen = select({**SCORERS, "rounded": scores["rounded"]}, *samples, kernel=kernel)
    exact = {"auc": ud.auc, "vus": ud.vus, "kendall": partial(ud.kendall_tau, variant="a")}
    expected = exact[kernel](y, scores)
    columns = ["estimate", "standard_error", "low", "high"]
    np.testing.assert_allclose(chosen.to_frame()[columns], expected.to_frame()[columns])
    np.testing.assert_allclose(chosen.table[columns], expected.to_frame()[columns])
    pairs = expected.pairwise()
    pd.testing.assert_frame_equal(chosen.pairwise(), pairs)
    assert chosen.best == "both"
    behind = pairs.loc[[("first", "both"), ("both", "rounded")]]
    np.testing.assert_allclose(chosen.table.pvalue_adjusted.dropna(), behind.pvalue_adjusted)
    np.testing.assert_allclose(chosen.table.gap_error.iloc[[0, 2]], behind.standard_error)
    assert "best: 'both'" in repr(chosen) and "adjusted p-value" in chosen._repr_html_()


@pytest.mark.parametrize("count", [1, 3, 70])
def test_drawn_tuples_give_that_table_too(count):
    X, y = table(0)
    candidates = [X @ [1, slope] for slope in np.linspace(-3, 3, count)]
    chosen = select(candidates, *ud.split(X, y), kernel="auc", n_tuples=50_000, rng=0)
    assert chosen.to_frame().estimate.tolist() == [float(own) for own in chosen.results.values()]
    assert f"best: {chosen.best}" in repr(chosen)
    others = chosen.table.drop(chosen.best)
    assert (others.pvalue_adjusted >= others.pvalue * (1 - 1e-6)).all()
    if count == 3:
        error = chosen.pairwise().standard_error[0, 2]
        assert error == pytest.approx(chosen.difference(0, 2).standard_error)

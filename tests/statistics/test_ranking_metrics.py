"""The metrics of ranked lists, against every order of their ties; and plain means."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quiet, tasks_of
from scipy import stats
from sklearn.datasets import load_svmlight_files
from sklearn.metrics import ndcg_score

import ustat_dask as ud

METRICS = [
    "ndcg",
    "ndcg@2",
    "mrr",
    "mrr@2",
    "map",
    "map@3",
    "recall@2",
    "precision@3",
    "precision@9",
]


def run(queries=40):
    rng = np.random.default_rng(0)
    query = rng.permutation(np.arange(queries).repeat(rng.integers(1, 7, queries)))
    grade, new, old = (
        rng.choice([0, 0, 0, 1, 2], len(query)),
        *rng.integers(3, size=(2, len(query))),
    )
    t = {"query": query, "grade": grade, "new": new, "old": old}
    return pd.DataFrame(t | {"user": query // 3, "w": 1.0 + query % 4})


def of_one_order(grades, metric):
    name, _, k = metric.partition("@")
    first, places = grades[: int(k or 99)], np.arange(1, 1 + min(len(grades), int(k or 99)))
    hits, best = first > 0, np.sort(grades)[::-1][: len(first)]
    return {
        "ndcg": first @ (1 / np.log2(1 + places)) / (best @ (1 / np.log2(1 + places))),
        "mrr": (hits / places).max(),
        "map": (hits * hits.cumsum() / places).sum() / np.count_nonzero(grades),
        "recall": hits.sum() / np.count_nonzero(grades),
        "precision": hits.sum() / int(k or 1),
    }[name]


def of_queries(t, score, metrics=METRICS):
    found = {}
    for query, rows in t.groupby("query"):
        grades, scores = rows.grade.to_numpy(), rows[score].to_numpy()
        orders = [
            list(o) for o in permutations(range(len(rows))) if (np.diff(scores[list(o)]) <= 0).all()
        ]
        if grades.any():
            found[query] = [np.mean([of_one_order(grades[o], m) for o in orders]) for m in metrics]
    return pd.DataFrame.from_dict(found, "index")


def call(t, score="new", **options):
    return ud.ranking_metrics(
        "grade", score, data=t, **{"within": "query", "metrics": METRICS} | options
    )


@pytest.mark.parametrize("task_rows", [1000, 20, 3])
def test_ties_give_the_mean_over_their_orders(task_rows):
    t = run()
    new, old = of_queries(t, "new"), of_queries(t, "old")
    with tasks_of(task_rows, task_rows):
        found = call(xr.Dataset.from_dataframe(t).chunk(50), ["new", "old"])
    np.testing.assert_allclose(found.estimate, np.column_stack([new.mean(), old.mean()]))
    np.testing.assert_allclose(found.standard_error, np.column_stack([new.sem(), old.sem()]))
    np.testing.assert_allclose(found.pairwise().standard_error, (new - old).sem(), atol=1e-8)
    assert (found.counts["groups_used"], found.counts["groups_left_out"]) == (
        len(new),
        40 - len(new),
    )


def test_a_baseline_with_clusters():
    t = run()
    gaps = of_queries(t, "new") - of_queries(t, "old")
    sums = (gaps - gaps.mean()).groupby(gaps.index // 3).sum() / len(gaps)
    found = call(t, baseline="old", cluster="user")
    np.testing.assert_allclose(found.estimate, gaps.mean(), atol=1e-12)
    np.testing.assert_allclose(found.standard_error, np.sqrt(len(sums) * sums.var()), atol=1e-12)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("average", ["groups", "rows"])
def test_what_a_query_weighs(weights, average):
    t = run()
    each, by_query = of_queries(t, "new"), t.groupby("query")
    mass = by_query.w.first() ** bool(weights) * by_query.size() ** (average == "rows")
    found = call(t, sample_weight=weights, average=average)
    np.testing.assert_allclose(found.estimate, np.average(each, 0, mass[each.index]))


def test_groups_and_times():
    t = run().eval("site = query % 2")
    each = of_queries(t, "new")
    np.testing.assert_allclose(
        call(t, groupby="site").estimate, each.groupby(each.index % 2).mean()
    )
    np.testing.assert_allclose(call(t, serial="query").estimate, each.mean())


def test_exponential_gain_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    grades, scores = rng.integers(4, size=(30, 50)), rng.normal(size=(30, 50)).round(1)
    options = {"within": np.arange(1500) // 50, "metrics": "ndcg@10", "gain": "exponential"}
    found = ud.ranking_metrics(grades.ravel(), scores.ravel(), **options)
    assert float(found) == pytest.approx(ndcg_score(2**grades - 1, scores, k=10))


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"grade": 0}, {}, "no row of the query is relevant"),
        ({"grade": -1}, {}, "grades start at 0"),
        ({"grade": 2000}, {"gain": "exponential"}, "too high"),
        ({}, {"metrics": ["ndcg@0"]}, "at least 1"),
        ({}, {"metrics": ["recall"]}, "as in recall@10"),
        ({}, {"metrics": ["mrr", "mrr"]}, "distinct"),
        ({}, {"within": None}, "needs within"),
        ({}, {"cluster": "old"}, "differs within a query"),
        ({}, {"cluster": False}, "queries are the units"),
        ({}, {"sample_weight": "old"}, "differ within a query"),
    ],
)
def test_bad_input(change, options, words):
    with pytest.raises(ValueError, match=words):
        call(run().assign(**change), **options)


@pytest.mark.parametrize("task_rows", [20_000, 3000])
def test_mq2008(data, task_rows):
    parts = load_svmlight_files(sorted((data / "mq2008").glob("S*")), query_id=True)
    X, grade, query = (
        np.concatenate([own.toarray() if k == 0 else own for own in parts[k::3]]) for k in range(3)
    )
    with tasks_of(task_rows, task_rows):
        found = ud.ranking_metrics(grade, {39: X[:, 38], 25: X[:, 24]}, within=query)
    expected = [0.7005757002, 0.4067561305 * 784 / 564]
    np.testing.assert_allclose(found.estimate.sel(statistic="ndcg@10"), expected, atol=1e-9)


def test_means_of_several_columns():
    t = run()
    found = ud.mean(["new", "old"], data=t)
    np.testing.assert_allclose(found.estimate, t[["new", "old"]].mean())
    np.testing.assert_allclose(found.standard_error, t[["new", "old"]].sem())
    assert found.pairwise().standard_error.item() == pytest.approx(stats.sem(t.new - t.old))


def test_a_rate_of_0_has_an_interval():
    with quiet():
        low, high = ud.mean(np.zeros(30, bool)).confidence_interval()
    assert (low, high) == pytest.approx(stats.binomtest(0, 30).proportion_ci())

"""The ranker under scikit-learn's scorers and searches, against the same classes as 0 and 1."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from test_estimators import classes
from test_queries import queries

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, select

X, y = classes((90, 60))
NAMES = np.array(["low", "high"])[y]
ORDERED = pd.Series(pd.Categorical(NAMES, ["low", "high"], ordered=True))


def scorer(metric, method="decision_function", **options):
    return make_scorer(metric, response_method=method, **options)


@pytest.mark.parametrize(
    ("labels", "given"), [(None, ORDERED), (["low", "high"], NAMES), ([1, 0], 1 - y)]
)
def test_roc_auc_never_flips(labels, given):
    def scores(model, y):
        return cross_validate(model, X, y, scoring="roc_auc", cv=StratifiedKFold(3))["test_score"]

    expected, model = scores(KPartiteRanker(), y), KPartiteRanker(labels=labels)
    assert expected.min() > 0.7
    assert_allclose(scores(model, given), expected)
    search = GridSearchCV(make_pipeline(FunctionTransformer(), model), {}, cv=StratifiedKFold(2))
    assert_allclose(scores(search, given), expected)


def test_each_scorer_gets_the_scores_of_its_own_positive_class():
    model = KPartiteRanker().fit(X, ORDERED)
    rising = X @ model.coef_ + model.intercept_
    assert_allclose(model.decision_function(X), rising)
    for own in [
        scorer(roc_auc_score, "predict"),
        scorer(ud.auc, pos_label="high"),
        scorer(ud.auc, "predict", pos_label="low"),
        scorer(ud.vus),
        scorer(ud.auc),
        scorer(lambda y, s, pos_label: roc_auc_score(y == pos_label, s), pos_label="high"),
    ]:
        assert float(own(model, X, ORDERED)) == pytest.approx(roc_auc_score(y, rising))
    with pytest.raises(ValueError, match="could take either of 'low', 'high' as positive"):
        scorer(lambda y, scores: roc_auc_score(y, scores))(model, X, ORDERED)
    precision = scorer(average_precision_score, pos_label="low")(model, X, ORDERED)
    assert precision == pytest.approx(average_precision_score(1 - y, -rising))


def test_scores_that_another_model_computes_with_are_not_turned():
    ranker = KPartiteRanker().fit(X, ORDERED)
    feature = FunctionTransformer(ranker.predict), FunctionTransformer(np.vstack)
    model = make_pipeline(*feature, LogisticRegression()).fit(X, ORDERED)
    assert get_scorer("roc_auc")(model, X, ORDERED) == pytest.approx(ranker.score(X, ORDERED))


def test_scorers_that_share_a_call_must_agree():
    scoring = {"theirs": "roc_auc", "ours": scorer(ud.auc, pos_label="high")}
    options = {"scoring": scoring, "cv": StratifiedKFold(2), "error_score": "raise"}
    with pytest.raises(ValueError, match="differ in which of 'low', 'high' is positive"):
        cross_validate(KPartiteRanker(), X, ORDERED, **options)
    scoring["ours"] = scorer(ud.vus)
    found = cross_validate(KPartiteRanker(), X, ORDERED, **options)
    assert_allclose(found["test_theirs"], found["test_ours"])


@pytest.mark.parametrize("kernel", ["auc", "kendall"])
def test_select_turns_a_classifier_to_the_order_of_the_classes(kernel):
    def judged(y):
        models = {"theirs": LogisticRegression().fit(X, y), "ours": KPartiteRanker().fit(X, y)}
        samples = ud.split(X, y) if kernel == "auc" else [(X, y)]
        return select(models, *samples, kernel=kernel).table.estimate

    assert_allclose(judged(ORDERED), judged(y))


@pytest.mark.parametrize("piped", [False, True])
def test_a_search_without_routing_scores_within_the_queries(piped):
    X, y, query = queries()
    model = make_pipeline(StandardScaler(), KPartiteRanker()) if piped else KPartiteRanker()
    search = GridSearchCV(model, {}, cv=GroupKFold(2), return_train_score=True)
    search.fit(X, y, groups=query, **{"kpartiteranker__" * piped + "within": query})
    train, test = next(GroupKFold(2).split(X, y, query))
    model = KPartiteRanker().fit(X[train], y[train], within=query[train])
    for name, rows in {"train": train, "test": test}.items():
        expected = model.score(X[rows], y[rows], within=query[rows])
        assert search.cv_results_[f"split0_{name}_score"][0] == pytest.approx(expected)


@pytest.mark.parametrize(("labels", "given"), [(None, ORDERED), (["low", "high"], list(ORDERED))])
def test_sorted_classes_do_not_turn_a_streamed_ranker(labels, given):
    ranker = KPartiteRanker(labels=labels).partial_fit(X, given, classes=["high", "low"])
    assert roc_auc_score(y, ranker.predict(X)) > 0.7

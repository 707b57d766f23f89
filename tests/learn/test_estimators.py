"""KPartiteRanker and MetricLearner."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import chunked, quiet
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, MetricLearner, reservoir

BEST = np.array([1.0, -0.5, 0.25, 0.0])


def classes(sizes, seed=0):
    """Sorted by label. `BEST` gives the best score."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), 4)) + y[:, None] * BEST, y


def hidden(n, seed=0):
    """Two features tell three classes apart, and six louder ones do not."""
    rng, y = np.random.default_rng(seed), np.sort(np.arange(n) % 3)
    signal = np.array([[0, 0], [5, 0], [0, 5]])[y] + rng.normal(size=(n, 2))
    return np.hstack([signal, 20 * rng.normal(size=(n, 6))]) + 1000, y


def quick_metric(**options):
    return MetricLearner(
        **{"loss": "pairs", "steps": 150, "batch_size": 128, "random_state": 0, **options}
    )


def accuracy(model, X, y):
    return cross_val_score(KNeighborsClassifier(), model.transform(X), y).mean()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        KPartiteRanker(),
        KPartiteRanker(n_tuples=2000),
        quick_metric(steps=20),
        MetricLearner(steps=5, batch_size=16),
    ],
    ids=str,
)
def test_scikit_learns_checks(model):
    assert "failed" not in {check["status"] for check in check_estimator(model)}


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("sizes", [(2000, 2000), (20_000, 60), (5000, 800, 100, 300)])
def test_the_ranker_nears_the_best_score_on_awkward_features(sizes, loss):
    mixing = np.array([[1, 1, 0, 0], [1, 1.01, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]])
    mixing = mixing * [1e6, 1e-4, 1, 50]
    offset = [1e9, 0, -1e6, 3]
    X, y = classes(sizes)
    model = KPartiteRanker(loss=loss, random_state=0).fit(X @ mixing + offset, y)
    X, y = classes([5000] * len(sizes), seed=1)
    assert model.score(X @ mixing + offset, y) > ud.vus(y, X @ BEST).estimate - 0.012


def test_score_is_the_auc_and_labels_give_the_order():
    X, y = classes((300, 200))
    model = KPartiteRanker(random_state=0).fit(X, y)
    assert model.score(X, y) == pytest.approx(roc_auc_score(y, model.decision_function(X)))
    names = np.array(["well", "ill"])[y]
    with pytest.raises(ValueError, match="no order of their own"):
        KPartiteRanker().fit(X, names)
    named = KPartiteRanker(labels=["well", "ill"], random_state=0).fit(X, names)
    ordered = KPartiteRanker(random_state=0).fit(X, pd.Categorical(names, ["well", "ill"], True))
    assert named.coef_.tolist() == ordered.coef_.tolist() == model.coef_.tolist()
    assert named.score(X, names) == ordered.score(X, names) == model.score(X, y)


def test_constant_and_repeated_features_do_no_harm():
    X, y = classes((500, 500))
    wide = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    model = KPartiteRanker(random_state=0).fit(wide, y)
    assert model.coef_[-1] == 0
    assert model.score(wide, y) == pytest.approx(ud.auc(y, X @ BEST).estimate, abs=0.005)


@pytest.mark.parametrize("loss", ["pairs", "triplets"])
@pytest.mark.parametrize("rank", [None, 2])
def test_the_metric_finds_the_features_that_matter(loss, rank):
    model = quick_metric(loss=loss, n_components=rank, steps=400).fit(*hidden(900))
    X, y = hidden(600, seed=1)
    assert cross_val_score(KNeighborsClassifier(), X, y).mean() < 0.5
    assert accuracy(model, X, y) > 0.95
    assert model.transform(X).shape == (600, rank or 8)
    assert np.linalg.eigvalsh(model.metric_).min() > -1e-12
    gap, mapped = X[0] - X[1], model.transform(X[:2])
    assert gap @ model.metric_ @ gap == pytest.approx(((mapped[0] - mapped[1]) ** 2).sum())


def test_pipelines_and_grid_search():
    X, y = classes((200, 150, 100))
    ranker = make_pipeline(StandardScaler(), KPartiteRanker(n_tuples=3000, random_state=0))
    shuffled = np.random.default_rng(0).permutation(len(y))
    search = GridSearchCV(ranker, {"kpartiteranker__loss": ["hinge", "logistic"]}, cv=3)
    assert search.fit(X[shuffled], y[shuffled]).best_score_ > 0.5
    near = make_pipeline(quick_metric(), KNeighborsClassifier())
    search = GridSearchCV(near, {"metriclearner__n_components": [1, 2]}, cv=3).fit(*hidden(450))
    assert search.best_params_ == {"metriclearner__n_components": 2}


def test_cross_validation_of_a_table_sorted_by_label():
    X, y = classes((200, 150, 100))
    model = KPartiteRanker(n_tuples=3000, random_state=0)
    assert cross_val_score(model, X, y, cv=StratifiedKFold()).min() > 0.45
    with pytest.raises(ValueError, match="no row has the label"):
        cross_val_score(model, X, y, error_score="raise")


def test_scores_of_different_folds_can_be_pooled():
    X, y = classes((600, 400))
    scores = cross_val_predict(KPartiteRanker(random_state=0), X + 1000, y, cv=StratifiedKFold())
    assert roc_auc_score(y, scores) == pytest.approx(roc_auc_score(y, X @ BEST), abs=0.01)


def forms(X, y):
    frame = pd.DataFrame(X, columns=list("abcd"))
    table = dd.from_pandas(frame.assign(y=y), npartitions=3)
    array = xr.DataArray(X.T, dims=("feature", "row"))
    return {
        "pandas": (frame, pd.Series(y)),
        "dask": chunked((X, y), 200),
        "dask frame": (table[list("abcd")], table.y),
        "xarray": (array, xr.DataArray(y, dims="row")),
        "lazy xarray": (array.chunk(row=200), xr.DataArray(y, dims="row").chunk(row=150)),
    }


@pytest.mark.parametrize("form", forms(*classes((1, 1))))
@pytest.mark.parametrize("model", [KPartiteRanker(random_state=0), quick_metric()], ids=str)
def test_every_kind_of_input_gives_one_model(model, form):
    X, y = classes((300, 200, 100))
    method = "transform" if hasattr(model, "transform") else "decision_function"
    expected = getattr(model.fit(X, y), method)(X)
    given, labels = forms(X, y)[form]
    model.fit(given, labels)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a prediction computed")):
        found = getattr(model, method)(given)
    assert dask.is_dask_collection(found) == dask.is_dask_collection(given)
    np.testing.assert_allclose(dask.compute(found)[0], expected, rtol=1e-6, atol=1e-9)


def test_a_store_sorted_by_label_trains_as_well_as_a_shuffled_one(out_of_core):
    (X, y), (fresh, truth) = classes((1500, 1000, 500)), classes((3000,) * 3, seed=1)
    best = ud.vus(truth, fresh @ BEST).estimate
    for order in np.arange(3000), np.random.default_rng(0).permutation(3000):
        model = KPartiteRanker(n_tuples=3000, random_state=0)
        assert model.fit(*chunked((X[order], y[order]), 500)).score(fresh, truth) > best - 0.005
    model = quick_metric(batch_size=64).fit(*chunked(hidden(900), 150))
    assert accuracy(model, *hidden(600, seed=1)) > 0.95


def test_partial_fit_on_batches_of_one_class(monkeypatch):
    monkeypatch.setattr(reservoir, "BYTES", 60_000)
    (X, y), ranker = classes((2000, 1000, 200)), KPartiteRanker(random_state=0)
    ranker.partial_fit(X[:400], y[:400], classes=[0, 1, 2])
    with pytest.raises(NotFittedError, match="only one class so far"):
        ranker.decision_function(X)
    for rows in np.split(np.arange(400, 3200), 7):
        ranker.partial_fit(X[rows], y[rows])
    assert ranker.score(X, y) > ud.vus(y, X @ BEST).estimate - 0.01
    with pytest.raises(ValueError, match="also holds 7"):
        ranker.partial_fit(X[:2], [7, 7])
    (X, y), metric = hidden(1500), quick_metric()
    for rows in np.split(np.arange(1500), 5):
        metric.partial_fit(X[rows], y[rows])
    assert accuracy(metric, X, y) > 0.95


@pytest.mark.parametrize("model", [KPartiteRanker(), quick_metric()], ids=str)
def test_bad_input_leaves_no_model(model):
    X, y = classes((30, 30))
    gappy = np.where(np.arange(60)[:, None] == 41, np.nan, X)
    for given, message in [
        ((X, 0 * y), "only one class"),
        ((gappy, y), "NaN .* row 41; drop or impute"),
        (chunked((gappy, y), 20), "NaN .* row 41"),
        ((X, y[1:]), "differ in length"),
        ((X * 1e200, y), "overflow"),
    ]:
        with quiet():
            model.fit(X, y)
        with pytest.raises(ValueError, match=message):
            model.fit(*given)
        with pytest.raises(NotFittedError):
            model.save("never.npz")

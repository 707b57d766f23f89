"""Learning within groups and between them, against loops over the tuples that count."""

from itertools import combinations, permutations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from helpers import chunked, small_memory
from scipy import optimize
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, Risk, group_pairs, minimize, risks, select


def queries(n=600, count=40, classes=3, seed=0):
    """Easy queries have more good rows and a higher second feature, useless inside them."""
    rng = np.random.default_rng(seed)
    query = rng.choice(count, n, p=np.arange(1, count + 1) / (count * (count + 1) / 2))
    ease = rng.normal(size=count)[query]
    X = rng.normal(size=(n, 3)) + 3 * ease[:, None] * [0, 1, 0]
    merit = X[:, 0] + 2 * ease + rng.normal(size=n)
    return X, np.digitize(merit, [0, 2][: classes - 1]), query


def risk_by_loops(X, y, query, weights, loss="logistic"):
    def risk(w):
        means = []
        for low, high in combinations(np.unique(y), 2):
            i, j = np.nonzero((y[:, None] == high) & (y == low) & (query[:, None] == query))
            margins = (X[i] - X[j]) @ w
            each = np.maximum(1 - margins, 0) if loss == "hinge" else np.logaddexp(0, -margins)
            means.append(np.average(each, weights=weights[i] * weights[j]))
        return np.mean(means)

    return optimize.minimize(risk, np.zeros(X.shape[1]), method="Nelder-Mead")


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_ranker_minimises_the_weighted_loss_of_the_pairs_that_count(loss, grouped, monkeypatch):
    monkeypatch.setattr(group_pairs, "_MOST_VISITED_PAIRS", 100)
    X, y, query = queries()
    weights = np.random.default_rng(1).exponential(size=len(y)) * (np.arange(len(y)) % 9 > 0)
    within = query if grouped else None
    model = KPartiteRanker(loss=loss, alpha=1e-9).fit(X + 1e6, y, weights, within=within)
    best = risk_by_loops(X, y, query * grouped, weights, loss)
    np.testing.assert_allclose(model.coef_, best.x, atol=0.05)
    assert model.loss_curve_[-1] == pytest.approx(best.fun, abs=1e-3)
    scores = model.decision_function(X + 1e6)
    means = [np.average(scores[y == k], weights=weights[y == k]) for k in range(3)]
    assert np.mean(means) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("scheduler", ["local", "client"])
def test_queries_may_be_strewn_over_a_store(scheduler, request, monkeypatch):
    if scheduler == "client":
        request.getfixturevalue("client")
    X, y, query = queries(3000, 300)
    expected = KPartiteRanker().fit(X, y, within=query)
    names = np.char.add("q", query.astype(str))
    with small_memory(2**13):
        monkeypatch.setattr(ud._utils.memory, "KEPT_BYTES", 1)
        found = KPartiteRanker().fit(chunked(X, 500), chunked(y, 700), within=chunked(names, 400))
        with pytest.raises(ValueError, match="a group of within has far more.*n_tuples"):
            KPartiteRanker().fit(chunked(X, 500), y, within=query % 2)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-6)


def test_a_feature_of_the_query_gets_no_weight_and_drawn_tuples_agree():
    X, y, query = queries(classes=2)
    X = np.column_stack([X, 0.1 * query])
    everything = KPartiteRanker().fit(X, y, within=query)
    drawn = KPartiteRanker(n_tuples=10**5, random_state=0).fit(X, y, within=query)
    assert everything.coef_[3] == 0
    np.testing.assert_allclose(drawn.coef_, everything.coef_, atol=0.15)
    assert KPartiteRanker().fit(X, y).coef_[1] > 0.2 > abs(everything.coef_[1])


@pytest.mark.parametrize("form", ["numbers", "text", "categories", "dask", "frame", "xarray"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_score_is_the_mean_share_of_a_querys_pairs_in_order(form, weighted):
    X, y, query = queries()
    X, grades = X.round(), ["poor", "fair", "good"]  # so that scores tie
    weights = np.random.default_rng(1).exponential(size=len(y)) if weighted else np.ones(len(y))
    names, model = np.array(grades)[y], KPartiteRanker(labels=None if form == "numbers" else grades)
    s, shares = model.fit(X, y if form == "numbers" else names, within=query).predict(X), []
    for own in np.unique(query):
        i, j = np.nonzero((y[:, None] > y) & (query[:, None] == own) & (query == own))
        if len(i):
            shares.append(np.average(np.sign(s[i] - s[j]) + 1, weights=weights[i] * weights[j]) / 2)
    assert 20 < len(shares) < len(np.unique(query))
    table = dd.from_pandas(pd.DataFrame(X).assign(y=names), npartitions=3)
    given = {
        "numbers": (X, y),
        "text": (X, names.tolist()),
        "categories": (X, pd.Categorical(names, grades, ordered=True)),
        "dask": chunked((X, names), 250),
        "frame": (table[[0, 1, 2]], table.y),
        "xarray": (xr.DataArray(X, dims=("row", "x")), xr.DataArray(names, dims="row")),
    }[form]
    found = model.score(*given, weights if weighted else None, within=query)
    assert found == pytest.approx(np.mean(shares))


def test_a_score_within_queries_needs_not_every_grade_but_knows_each():
    X, y, query = queries()
    model, two = KPartiteRanker().fit(X, y, within=query), y != 1
    expected = ud.auc(y[two] > 0, model.predict(X[two]), within=query[two], average="groups")
    assert model.score(X[two], y[two], within=query[two]) == pytest.approx(expected.estimate)
    with pytest.raises(ValueError, match="also holds 3"):
        model.score(X, y + 1, within=query)
    with pytest.raises(ValueError, match="group|pair"):
        model.score(X, y, within=y)


def test_tiny_weights_do_not_flatten_the_fit():
    X, y, _ = queries()
    tiny = KPartiteRanker().fit(X, y, np.full(len(y), 1e-9))
    np.testing.assert_allclose(tiny.coef_, KPartiteRanker().fit(X, y).coef_, atol=1e-6)


@pytest.mark.filterwarnings("ignore:the error comes from the spread of fewer")
def test_a_grid_search_over_a_pipeline_passes_the_queries_on(tmp_path):
    X, y, query = queries(classes=2)
    pipeline, folds = make_pipeline(StandardScaler(), KPartiteRanker()), GroupKFold(3)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"kpartiteranker__alpha": [0.01, 1]}, cv=folds)
        search.fit(pd.DataFrame(X), y, within=query, groups=query)
    train, test = next(folds.split(X, y, query))
    scaled = StandardScaler().fit(X[train]).transform(X)
    model = KPartiteRanker(alpha=0.01).fit(scaled[train], y[train], within=query[train])
    expected = ud.auc(y[test], model.predict(scaled[test]), within=query[test], average="groups")
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected.estimate)
    model.save(tmp_path / "model.npz")
    with pytest.warns(UserWarning, match="fitted within groups, but is scored across"):
        KPartiteRanker.load(tmp_path / "model.npz").score(X, y)


def test_refusals(tmp_path):
    X, y, query = queries()
    ones, path = np.ones(len(y)), tmp_path / "c.npz"
    fitted = KPartiteRanker(checkpoint=path).fit(X, y, within=query)
    np.testing.assert_array_equal(fitted.coef_, fitted.fit(X, y, within=query).coef_)
    ranking = risks.Ranking(), *ud.split(X, y)
    with pytest.raises(TypeError, match="within takes a value for each row here"):
        minimize(*ranking, x0=ones[:3], within="query")
    for message, call in {
        "no group of within has rows of two": lambda: KPartiteRanker().fit(X, y, within=y),
        "drop n_tuples": lambda: KPartiteRanker(n_tuples=9).fit(X, y, ones),
        "zero on every row of the class 0": lambda: KPartiteRanker().fit(X, y, y),
        "negative": lambda: KPartiteRanker().fit(X, y, -ones),
        "differ in length": lambda: KPartiteRanker().fit(X, y, within=query[1:]),
        "would break them up": lambda: fitted.partial_fit(X, y),
        "another fit.*within": lambda: KPartiteRanker(checkpoint=path).fit(X, y, within=query // 2),
        "another fit.*weight": lambda: KPartiteRanker(checkpoint=path).fit(X, y),
        "share the key of within": lambda: minimize(*ranking, x0=ones[:3], within=y),
        "differ in the key": lambda: minimize(*ranking, x0=ones[:3], between=ones),
        "and all differ": lambda: minimize(*ranking, x0=ones[:3], within=query, between=query),
        "subsample": lambda: minimize(*ranking, x0=ones[:3], within=query, design="subsample"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


KEYS = [["within"], ["between"], ["within", "between"]]


def keys_and_tuples(names, degree, n):
    rng = np.random.default_rng(0)
    keys = {
        "within": rng.choice(["a", "bb", "c"], n, p=[0.6, 0.3, 0.1]),
        "between": rng.choice(5, n),
    }
    keys = {name: keys[name] for name in names}
    tuples = np.array(list(permutations(range(n), degree)))
    for name, key in keys.items():
        distinct = np.array([len(set(own)) for own in key[tuples].tolist()])
        tuples = tuples[distinct == (1 if name == "within" else degree)]
    return keys, tuples.T


@pytest.mark.parametrize("method", ["erm", "sgd"])
@pytest.mark.parametrize("names", KEYS)
@pytest.mark.filterwarnings("ignore:the error comes from the spread of fewer")
def test_minimize_sees_only_the_tuples_that_count(names, method, out_of_core):
    keys, (i, j) = keys_and_tuples(names, 2, 90)
    values = np.random.default_rng(1).normal(size=90)
    values += 3 * (keys.get("within", 0) == "a") + keys.get("between", 0)
    allowed, strays = set(zip(values[i], values[j])), []

    def gradient(x, a, b):
        strays.append(len(a) > 8 and not set(zip(a, b)) <= allowed)
        return 2 * (x - abs(a - b))[:, None]

    risk = Risk(lambda x, a, b: (x - abs(a - b)) ** 2, gradient, degrees=2)
    fit = minimize(risk, chunked(values, 25), x0=[0.0], method=method, rng=0, **keys)
    gaps = abs(values[i] - values[j])
    assert fit.x[0] == pytest.approx(gaps.mean(), rel=0.02)
    assert fit.risk.estimate == pytest.approx(np.mean((gaps - fit.x) ** 2))
    assert not any(strays)


@pytest.mark.parametrize("names", KEYS)
@pytest.mark.filterwarnings("ignore:the error comes from the spread of fewer")
def test_no_triplet_is_drawn_in_vain(names):
    keys, (i, j, k) = keys_and_tuples(names, 3, 40)
    label, X = np.arange(40) % 7, np.random.default_rng(1).normal(size=(40, 1))
    seen = []

    class Watched(risks.TripletHinge):
        def batch_total(self, x, slots):
            first, friend, stranger = (slot.field(1) for slot in slots)
            seen.append(((first == friend) & (first != stranger)).all())
            return super().batch_total(x, slots)

    fit = minimize(Watched(), (X, label), x0=[[1.0]], n_tuples=10**5, penalty=0.01, rng=0, **keys)
    losses = np.maximum(1 + (X[i] - X[j]) ** 2 - (X[i] - X[k]) ** 2, 0)[:, 0]
    expected = np.mean(losses * ((label[i] == label[j]) & (label[i] != label[k])))
    assert fit.history.iloc[0] - 0.005 == pytest.approx(expected, rel=0.04)
    assert all(seen)


def test_minimize_on_the_classes_of_a_table_finds_the_ranker():
    X, y, query = queries(classes=2)
    fit = minimize(
        risks.Ranking(), *ud.split(X, y), x0=np.zeros(3), within=query, n_tuples=10**5, rng=0
    )
    np.testing.assert_allclose(fit.x, risk_by_loops(X, y, query, np.ones(len(y))).x, atol=0.05)
    assert "groups" in repr(fit)
    options = {"x0": np.zeros(3), "within": query, "n_tuples": 10**5, "rng": 0}
    with ud.learn.objective(risks.Ranking(), *ud.split(X, y), **options) as function:
        assert function(fit.x)[0] == pytest.approx(fit.history.iloc[-1])


@pytest.mark.parametrize("option", ["within", "between"])
def test_select_counts_the_same_pairs_as_a_loop(option):
    X, y, query = queries(classes=2)
    candidates = {"merit": lambda rows: rows[:, 0], "ease": X[:, 1]}
    chosen = select(candidates, *ud.split(X, y), kernel="auc", **{option: query})
    i, j = np.nonzero((y[:, None] > y) & ((query[:, None] == query) == (option == "within")))
    np.testing.assert_allclose(chosen.table.estimate, (X[i] > X[j]).mean(axis=0)[:2])
    assert chosen.best == ("merit" if option == "within" else "ease")
    if option == "within":
        scores = {"merit": X[:, 0], "ease": X[:, 1]}
        expected = ud.auc(y, scores, within=query, average="tuples").pairwise()
        pd.testing.assert_frame_equal(chosen.pairwise(), expected)

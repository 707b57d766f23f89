"""Every statistic under every option, against its definition. A hole is a strict failure."""

from itertools import combinations

import numpy as np
import pytest
import xarray as xr
from calls import CALLS, numbers, table
from helpers import key_ranges_of, quiet, tasks_of
from influence_oracles import cluster_error, serial_error
from scipy import stats
from sklearn import metrics

import ustat_dask as ud

T = table()


def differences(values):
    return np.subtract.outer(*[np.asarray(values)] * 2)


def auc(t, s, pairs):
    counted = pairs * np.outer(t.y, 1 - t.y)
    return (counted * (np.sign(differences(s)) + 1) / 2).sum() / counted.sum()


def vus(t, s, w):
    (a, u), (b, v), (c, z) = ((s[t.grade == k], w[t.grade == k]) for k in range(3))
    a, b, c = np.ix_(a, b, c)
    rising = (a <= b) * (b <= c) / np.choose(1 * (a == b) + (b == c), [1, 2, 6])
    return np.einsum("abc,a,b,c", rising, u, v, z) / (u.sum() * v.sum() * z.sum())


def tau_b(t, s, pairs):
    a, b = np.sign(differences(t.x)), np.sign(differences(s))
    return (pairs * a * b).sum() / np.sqrt((pairs * a * a).sum() * (pairs * b * b).sum())


def concordance(t, s, pairs):
    event, sooner = t.event.to_numpy(), differences(t.x)
    counted = pairs * (event[:, None] & ((sooner > 0) | ((sooner == 0) & ~event)))
    return (counted * (np.sign(differences(s)) + 1) / 2).sum() / counted.sum()


def uncensored(t, w):
    time, lost = -t.x.to_numpy(), ~t.event.to_numpy()
    steps = {
        s: w[time > s].sum() / w[(time > s) | (lost & (time == s))].sum()
        for s in set(time) - {time.max()}
    }
    return np.array([np.prod([step for s, step in steps.items() if s < own]) for own in time])


def uno(t, s, w):
    return concordance(t, s, np.outer(w * (t.x >= 0.3) / uncensored(t, w) ** 2, w))


def survival_auc(t, s, w):
    weights = w * np.where(t.x >= 1, t.event / uncensored(t, w), 1)
    return metrics.roc_auc_score(t.x >= 1, s, sample_weight=weights)


def spearman(t, s, w):
    (a, both), (_, b) = np.cov([np.sign(differences(own)) @ w for own in (t.x, s)], aweights=w)
    return both / np.sqrt(a * b)


def height(t, s, w):
    fpr, tpr, _ = metrics.roc_curve(t.y, s, sample_weight=w)
    return np.interp(0.3, fpr, tpr)


def precision(t, s, w):
    fpr, tpr, _ = metrics.roc_curve(t.y, s, sample_weight=w)
    found, false = 0.61 * w @ t.y, np.interp(0.61, tpr, fpr) * w @ (1 - t.y)
    return found / (found + false)


def distance_correlation(t, s, w):
    def centred(values):
        d, n = np.abs(differences(values)), len(values)
        d = d - d.sum(0) / (n - 2) - d.sum(1)[:, None] / (n - 2) + d.sum() / (n - 1) / (n - 2)
        return d - np.diag(np.diag(d))

    a, b = centred(s), centred(t.x)
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def verification(t, s, w):
    i, j = np.triu_indices(len(t), 1)
    distances = abs(s[i] - s[j]).round(12)  # or rounding would break their ties
    return metrics.roc_auc_score(t.person.values[i] == t.person.values[j], -distances)


def mean_of(kernel):
    return lambda t, s, pairs: (pairs * kernel(t, differences(s))).sum() / pairs.sum()


OF_PAIRS = {
    "auc": auc,
    "kendall_tau": tau_b,
    "concordance": concordance,
    "gini": mean_of(lambda t, d: abs(d)),
    "distance": mean_of(lambda t, d: abs(d)),
    "variance": mean_of(lambda t, d: d**2 / 2),
    "kendall": mean_of(lambda t, d: np.sign(d) * np.sign(differences(t.x))),
}
OF_ROWS = {
    "partial auc": lambda t, s, w: metrics.roc_auc_score(t.y, s, sample_weight=w, max_fpr=0.37),
    "average_precision": lambda t, s, w: metrics.average_precision_score(t.y, s, sample_weight=w),
    "vus": vus,
    "mean": lambda t, s, w: np.average(s, weights=w),
    "spearman": spearman,
    "uno": uno,
    "survival_auc": survival_auc,
    "wins": lambda t, s, w: 2 * auc(t, s, np.outer(w, w)) - 1,
    "roc_curve": height,
    "pr_curve": precision,
    "quantile": lambda t, s, w: np.median([abs(a - b) for a, b in combinations(s, 2)]),
    "trend": lambda t, s, w: stats.theilslopes(s, t.old).slope,
    "silhouette": lambda t, s, w: metrics.silhouette_score(s[:, None], t.grade, metric="l1"),
    "distance_correlation": distance_correlation,
    "verification": verification,
}
CLASSES = {"auc": "y", "partial auc": "y", "vus": "grade", "wins": "y"}
"""Those whose samples are the classes of a column."""
SMOOTH = {*OF_PAIRS, "partial auc", "average_precision", "vus", "mean", "spearman", "wins"}
"""Their influence values are their derivatives by the rows' weights."""
SCORED = {
    "auc",
    "partial auc",
    "vus",
    "kendall_tau",
    "concordance",
    "roc_curve",
    "pr_curve",
    "average_precision",
    "mean",
    "uno",
    "survival_auc",
}

OTHERS = "quantile", "trend", "silhouette", "distance_correlation", "verification"
HOLES = {
    "weights": {*OTHERS},
    "within": {"quantile"},
    "between": {*OF_ROWS},
    "serial": {"verification"},
    "influence": {"quantile", "trend", "spearman"},
    "grid": {"wins"},
}


def value(name, t, score=None, w=None, between=False):
    s = t[score or ("old" if name == "verification" else "new")].to_numpy()
    w = np.ones(len(t)) if w is None else np.asarray(w)
    if name in OF_ROWS:
        return OF_ROWS[name](t, s, w)
    apart = differences(t.user if between else np.arange(len(t))) != 0
    return OF_PAIRS[name](t, s, np.outer(w, w) * apart)


def influence(function, w):
    steps = np.exp(1e-5 * np.eye(len(w)))
    return np.array([function(w * step) - function(w / step) for step in steps]) / 2e-5


def error(name, psi, ids):
    classes = T[CLASSES[name]] if name in CLASSES else 0 * T.y
    members = [np.flatnonzero(classes == k) for k in np.unique(classes)]
    return cluster_error([psi[own] for own in members], [np.asarray(ids)[own] for own in members])


def row_error(name, psi):
    classes = T[CLASSES[name]] if name in CLASSES else 0 * T.y
    return np.sqrt(sum(len(own) * own.var() for _, own in T.assign(v=psi).v.groupby(classes)))


def call(name, /, t=T, **options):
    with quiet():
        return CALLS[name](t, **options)


def first(result):
    return np.array(numbers(result))[:, 0]


def each(option, names=CALLS):
    hole = pytest.mark.xfail(raises=(TypeError, ValueError), strict=True)
    cases = [pytest.param(n, marks=[hole] * (n in HOLES.get(option, ()))) for n in names]
    return pytest.mark.parametrize("name", cases)


def check(name, result, function, w=None, ids=None):
    (estimate, spread), w = first(result), np.ones(len(T)) if w is None else np.asarray(w)
    assert estimate == pytest.approx(function(w), abs=1e-3 if name == "verification" else 1e-12)
    if name in SMOOTH:
        psi = influence(function, w)
        assert spread == pytest.approx(
            row_error(name, psi) if ids is None else error(name, psi, ids)
        )


@each("plain")
def test_plain(name):
    check(name, call(name), lambda w: value(name, T, w=w))


@each("weights")
def test_weights(name):
    check(name, call(name, weights=T.w), lambda w: value(name, T, w=w), T.w)


@each("baseline", sorted(SCORED))
def test_baseline(name):
    found = call(name, baseline=T.old)
    check(name, found, lambda w: value(name, T, w=w) - value(name, T, "old", w))


@each("cluster")
def test_cluster(name):
    check(name, call(name, cluster=T.person), lambda w: value(name, T, w=w), ids=T.person)


@each("between")
def test_between(name):
    found = call(name, between=T.user)
    check(name, found, lambda w: value(name, T, w=w, between=True), ids=T.user)


@each("serial")
def test_serial(name):
    estimate, spread = first(call(name, serial=True))
    assert estimate == pytest.approx(first(call(name))[0])
    if name in SMOOTH:
        psi = influence(lambda w: value(name, T, w=w), np.ones(len(T)))
        assert spread == pytest.approx(serial_error(psi))


@each("influence")
def test_influence(name):
    found = call(name, influence=True)
    psi = np.reshape(found.influence, (len(T), -1))[:, 0]
    if name in SMOOTH:
        expected = influence(lambda w: value(name, T, w=w), np.ones(len(T)))
        np.testing.assert_allclose(psi, expected, atol=1e-8)
    elif name != "verification":  # its units are the identities
        assert first(found)[1] == pytest.approx(row_error(name, psi), rel=0.05)


@each("groupby")
def test_groupby(name):
    found = np.reshape(numbers(call(name, groupby=T.site)), (2, 2, -1))[..., 0]
    for site, rows in T.groupby("site"):
        close = 1e-3 if name == "verification" else 1e-12
        assert found[0, site] == pytest.approx(value(name, rows), abs=close)
        assert found[1, site] == pytest.approx(first(call(name, rows))[1])


@each("within", [name for name in CALLS if name != "trend"])  # its seasons pool their slopes
def test_within(name):
    values = [value(name, rows) for _, rows in T.groupby("site")]
    found = first(call(name, within=T.site, average="groups"))
    close = 1e-3 if name == "verification" else 1e-12
    assert found == pytest.approx([np.mean(values), stats.sem(values)], abs=close)


@each("grid")
def test_grid(name):
    t = xr.Dataset.from_dataframe(T)
    t["both"] = xr.concat([t.new, t.old], "cell")
    found = call_on_grid(name, t)
    for cell, score in enumerate(["new", "old"]):
        close = 1e-3 if name == "verification" else 1e-12
        assert found[cell] == pytest.approx(value(name, T, score), abs=close)


def call_on_grid(name, t):
    with quiet():
        found = CALLS[name](t, "both", dim="index", preserve_dims="cell")
    return np.reshape(numbers(found)[0], (2, -1))[:, 0]


@each("chunks")
@pytest.mark.parametrize("weighted", [False, True])
def test_memory_changes_no_answer(name, weighted):
    t = xr.Dataset.from_dataframe(T).chunk(20)
    weighted = weighted and name not in HOLES["weights"]
    expected = numbers(call(name, cluster=T.person, **({"weights": T.w} if weighted else {})))
    with key_ranges_of(5):
        found = call(name, t, cluster=t.person, **({"weights": t.w} if weighted else {}))
    np.testing.assert_allclose(numbers(found), expected, rtol=1e-9)


@each("within", [name for name in CALLS if name not in ("trend", "verification")])
@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_strata_that_no_task_holds(name, weighted, serial):
    t, options = xr.Dataset.from_dataframe(T).chunk(20), {"average": "tuples", "cluster": False}
    weighted = weighted and name not in HOLES["weights"]

    def found(t):
        weights = {"weights": t.w} if weighted else {}
        return numbers(call(name, t, within=t.site, serial=serial, **options, **weights))

    expected = found(T)
    with tasks_of(10, 10):
        np.testing.assert_allclose(found(t), expected, rtol=1e-9)


@each("serial")
def test_series_that_no_task_holds(name):
    t = xr.Dataset.from_dataframe(T).chunk(20)
    expected = numbers(call(name, groupby=T.user % 2, serial=True))
    with tasks_of(10, 10):
        found = numbers(call(name, t, groupby=t.user % 2, serial=True))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("name", sorted(OF_PAIRS))
@pytest.mark.parametrize("ranges", [1, 4])
def test_between_with_weights_and_out_of_core(name, ranges):
    t = xr.Dataset.from_dataframe(T).chunk(20)
    with key_ranges_of(ranges):
        found = call(name, t, between=t.person, weights=t.w)

    def expected(w):
        return OF_PAIRS[name](T, T.new.to_numpy(), np.outer(w, w) * (differences(T.person) != 0))

    check(name, found, expected, T.w, T.person)


@pytest.mark.parametrize("name", ["auc", "kendall_tau", "concordance"])
def test_between_with_a_baseline(name):
    def expected(w):
        return value(name, T, w=w, between=True) - value(name, T, "old", w, True)

    check(name, call(name, between=T.user, baseline=T.old), expected, ids=T.user)


def test_the_error_of_a_difference_of_curves_is_that_of_their_influence_values():
    new, old = (call("roc_curve", name=own, influence=True) for own in ("new", "old"))
    found = call("roc_curve", baseline=T.old)
    psi = (new.influence - old.influence).sel(fpr=0.3).values
    assert found.standard_error.item() == pytest.approx(row_error("auc", psi))


TESTS = {
    "two_sample_test": lambda t, **options: ud.two_sample_test(
        *ud.split(t.new, t.y), rng=0, **options
    ),
    "independence_test": lambda t, **options: ud.independence_test(t.new, t.x, rng=0, **options),
}


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("clustered", [False, True])
def test_a_test_by_group(name, clustered):
    found = TESTS[name](T, groupby=T.site, cluster=T.user if clustered else None)
    assert list(found.to_frame().index) == [0, 1]
    for site, rows in T.groupby("site"):
        alone = TESTS[name](rows, cluster=rows.user if clustered else None)
        assert found.to_frame().loc[site].tolist() == pytest.approx([alone.statistic, alone.pvalue])


def test_a_test_on_a_grid():
    t = xr.Dataset.from_dataframe(T)
    both = xr.concat([t.new, t.old], "cell")
    found = ud.independence_test(both, t.x, rng=0, dim="index", preserve_dims="cell")
    alone = [ud.independence_test(T[own], T.x, rng=0).pvalue for own in ("new", "old")]
    assert found.pvalue.values == pytest.approx(alone)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (ud.roc_curve, (T.y, T.new)),
        (ud.two_sample_test, (T.new, T.old)),
        (ud.independence_test, (T.new, T.old)),
        (ud.drift, (T[:30], T[30:])),
    ],
)
def test_a_plan_of_what_gives_no_result(function, arguments):
    plan = ud.plan(function, *arguments, rng=0)
    assert plan.passes >= 1 and "tasks" in repr(plan)
    assert str(plan.run()) == str(function(*arguments, rng=0))

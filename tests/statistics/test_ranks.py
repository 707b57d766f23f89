"""The exact rank statistics against brute force, published values and peers."""

import math
from itertools import combinations

import dask
import numpy as np
import pandas as pd
import pytest
from helpers import brute_force, chunked, increasing, key_ranges_of, quiet
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

import ustat_dask as ud
from ustat_dask.designs.sorted.dominance import Dominance


@pytest.fixture(params=["memory", "chunked"])
def stored(request):
    """In chunks, real tables take some six key ranges."""
    if request.param == "memory":
        yield lambda column: column
    else:
        with key_ranges_of(receivers=6):
            yield lambda column: chunked(column, len(column) // 3 + 1)


def test_asah(data, stored):
    table = pd.read_csv(data / "roc/aSAH.csv")
    outcome, wfns, ndka, s100b = (stored(table[c]) for c in ("outcome", "wfns", "ndka", "s100b"))
    for score, value, variance in [
        (wfns, 0.823678861788618, 0.00146991470882363),
        (ndka, 0.611957994579946, 0.0031908105493913),
    ]:
        result = ud.auc(outcome, score, pos_label="Poor")
        assert (result.estimate, result.standard_error**2) == pytest.approx(
            (value, variance), rel=1e-12
        )
        assert (result.sizes, result.n_total) == ((72, 41), 72 * 41)
    paired = ud.auc(outcome, wfns, pos_label="Poor", baseline=s100b)
    test = paired.test(0, method="normal")
    assert (test.statistic, test.pvalue) == pytest.approx(
        (2.20898359144091, 0.0271757822291882), rel=1e-11
    )
    assert paired.confidence_interval(method="normal") == pytest.approx(
        (0.0104061769564846, 0.174214419249478), rel=1e-11
    )


def test_eoc(data, stored):
    table = pd.read_csv(data / "roc/EOC.csv")
    result = ud.vus(stored(table["D.full"]), stored(table["CA125"]))
    assert result.estimate == pytest.approx(0.5662535838, abs=1e-10)
    assert round(result.standard_error, 4) == 0.0377


def test_lung(data, stored):
    table = pd.read_csv(data / "survival/lung.csv")
    time, risk = stored(table.time), stored(0.017045 * table.age - 0.513219 * table.sex)
    result = ud.concordance(time, risk=risk, event=stored(table.status == 2))
    assert result.estimate == pytest.approx(0.6028530029, abs=1e-10)
    # R divides the sum of squares by n where we divide by n - 1.
    assert round(result.standard_error * math.sqrt(227 / 228), 3) == 0.025
    with pytest.raises(ValueError, match="event holds 2"):
        ud.concordance(time, risk=risk, event=stored(table.status))


def test_flights(data, stored):
    table = pd.read_csv(data / "tables/flights.csv.gz", usecols=["dep_delay", "arr_delay"])
    late = (table.arr_delay > 15).where(table.arr_delay.notna()).astype(float)
    result = ud.auc(stored(late), stored(table.dep_delay), nan_policy="omit")
    assert sum(result.sizes) == 327_346
    assert result.estimate == pytest.approx(0.8989514816127271, rel=1e-14)


def ratio_of_pairs(score, counts, n):
    """A ratio of sums over pairs, and its error by the delta method, from n x n matrices."""
    top, bottom = np.zeros((2, n, n))
    for i, j in combinations(range(n), 2):
        top[i, j] = top[j, i] = score(i, j)
        bottom[i, j] = bottom[j, i] = counts(i, j)
    value = top.sum() / bottom.sum()
    influence = (top - value * bottom).sum(axis=1) / bottom.sum(axis=1).mean()
    return value, 2 * influence.std(ddof=1) / math.sqrt(n)


@st.composite
def tables(draw):
    """Three columns with any amount of ties, in key ranges and chunks of any size."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n = draw(st.integers(12, 40))
    levels = [draw(st.sampled_from([2, 5, 1000])) for _ in range(3)]
    dtype = draw(st.sampled_from(["f4", "f8", "i2", "i8"]))
    columns = [
        (rng.permutation(np.arange(n) % 2) + rng.integers(-k, k, n) // 2 * 2).astype(dtype)
        for k in levels
    ]
    if draw(st.booleans()):
        columns[0].sort()
    return rng, columns, draw(st.integers(1, 7)), draw(st.integers(5, n))


def solved(function, receivers, rows, *columns, **options):
    options = {k: chunked(v, rows) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    with key_ranges_of(receivers), quiet(), dask.config.set(scheduler="sync"):
        result = function(*(chunked(column, rows) for column in columns), **options)
    return result.estimate, result.standard_error


@settings(max_examples=12)
@given(tables())
def test_kendall_tau(table):
    _, (x, y, _), receivers, rows = table
    sx, sy = (np.sign(v[:, None] - v).astype(float) for v in (x, y))
    n = len(x)
    a = ratio_of_pairs(lambda i, j: sx[i, j] * sy[i, j], lambda i, j: 1, n)
    assert solved(ud.kendall_tau, receivers, rows, x, y, variant="a") == pytest.approx(a, abs=1e-12)

    def weighted_tau(w):
        return (w @ (sx * sy) @ w) / math.sqrt((w @ sx**2 @ w) * (w @ sy**2 @ w))

    slopes = [(weighted_tau(1 + e) - weighted_tau(1 - e)) / 2e-6 for e in np.eye(n) * 1e-6]
    b = stats.kendalltau(x, y).statistic, np.std(slopes, ddof=1) * math.sqrt(n)
    assert solved(ud.kendall_tau, receivers, rows, x, y) == pytest.approx(b, abs=1e-7)


@settings(max_examples=12)
@given(tables())
def test_concordance(table):
    rng, (time, risk, other), receivers, rows = table
    event = rng.random(len(time)) < 0.7

    def first(i, j):
        return event[i] and (time[i] < time[j] or (time[i] == time[j] and not event[j]))

    def score(r):
        return lambda i, j: sum(first(a, b) * increasing(r[b], r[a]) for a, b in [(i, j), (j, i)])

    def comparable(i, j):
        return first(i, j) or first(j, i)

    expected = ratio_of_pairs(score(risk), comparable, len(time))
    found = solved(ud.concordance, receivers, rows, time, risk=risk, event=event)
    assert found == pytest.approx(expected, abs=1e-12)
    expected = ratio_of_pairs(lambda *p: score(risk)(*p) - score(other)(*p), comparable, len(time))
    found = solved(ud.concordance, receivers, rows, time, risk=risk, event=event, baseline=other)
    assert found == pytest.approx(expected, abs=1e-12)


@settings(max_examples=16)
@given(tables(), st.integers(2, 4))
def test_vus_and_auc(table, classes):
    rng, (score, other, _), receivers, rows = table
    score, other = score[:24], other[:24]
    labels = rng.permutation(np.arange(len(score)) % classes)
    samples = [(score[labels == k], other[labels == k]) for k in range(classes)]

    def gain(*rows, baseline=0):
        return increasing(*(r[0] for r in rows)) - baseline * increasing(*(r[1] for r in rows))

    function = ud.auc if classes == 2 else ud.vus
    expected = brute_force(gain, (1,) * classes, *samples)
    assert solved(function, receivers, rows, labels, score) == pytest.approx(expected, abs=1e-12)
    expected = brute_force(lambda *r: gain(*r, baseline=1), (1,) * classes, *samples)
    found = solved(function, receivers, rows, labels, score, baseline=other)
    assert found == pytest.approx(expected, abs=1e-12)


@given(tables())
def test_weighted_auc(table):
    rng, (score, _, _), receivers, rows = table
    labels, weights = np.arange(len(score)) % 2, rng.lognormal(size=len(score))
    value = roc_auc_score(labels, score, sample_weight=weights)
    (a, u), (b, v) = ((score[labels == k], weights[labels == k]) for k in (0, 1))
    excess = ((a[:, None] < b) + (a[:, None] == b) / 2 - value) * np.outer(
        u / u.mean(), v / v.mean()
    )
    error = math.sqrt(
        sum(excess.mean(axis).var(ddof=1) / excess.shape[1 - axis] for axis in (0, 1))
    )
    found = solved(ud.auc, receivers, rows, labels, score, sample_weight=weights * 1e-200)
    assert found == pytest.approx((value, error), abs=1e-12)


@given(tables())
def test_gini_and_energy_on_a_line(table):
    _, (x, y, _), receivers, rows = table
    for kernel, samples in ("gini", [x]), ("energy", [x, y + 1]):
        with quiet():
            padded = [np.column_stack([sample, 0 * sample]) for sample in samples]
            tiles = ud.ustat("distance" if kernel == "gini" else kernel, *padded)
        found = solved(lambda *s, kernel=kernel: ud.ustat(kernel, *s), receivers, rows, *samples)
        assert found == pytest.approx((tiles.estimate, tiles.standard_error), rel=1e-9)


@pytest.mark.parametrize("kind", ["spread", "three values", "clumped", "sorted"])
def test_many_rows_against_peers(stored, kind):
    rng = np.random.default_rng(0)
    labels = rng.random(60_000) < (0.0001 if kind == "sorted" else 0.3)
    x = rng.normal(labels)
    x = {
        "spread": x,
        "sorted": x,
        "three values": np.clip(x.round(), -1, 1),
        "clumped": 1 + x * 1e-13,
    }[kind]
    x[:2] = -np.inf, 1e300
    if kind == "sorted":
        x, labels = np.sort(x), labels[np.argsort(x)]
    y = stats.rankdata(x) + rng.normal(0, 20_000, len(x))
    assert ud.auc(stored(labels), stored(x)).estimate == pytest.approx(
        roc_auc_score(labels, stats.rankdata(x)), rel=1e-13
    )
    assert ud.kendall_tau(stored(x), stored(y)).estimate == pytest.approx(
        stats.kendalltau(x, y).statistic, rel=1e-13
    )


@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_no_task_gets_much_more_than_a_key_range(levels, monkeypatch):
    sizes, solve = [], Dominance.solve
    monkeypatch.setattr(
        Dominance, "solve", lambda *a: sizes.append(len(a[3]["active"])) or solve(*a)
    )
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.integers(levels, size=20_000)), rng.integers(levels, size=20_000)
    with key_ranges_of(10):
        ud.kendall_tau(chunked(x, 2000), chunked(y, 2000), variant="a")
    assert sum(sizes) == 40_000
    assert max(sizes) < 3500


def test_narrow_weights(stored):
    weights = np.array([2**24, 1, 1], "f4")
    result = ud.auc(stored([0, 1, 0]), stored([3, 2, 1]), sample_weight=stored(weights))
    assert result.estimate == 1 / (2**24 + 1)


def test_hard_inputs(stored):
    assert ud.auc(stored([1, 1, 0, 0]), stored([np.inf, 1, np.inf, -np.inf])).estimate == 0.625
    assert ud.auc(stored([1, 1, -1, -1]), stored([0.0, -0.0, -0.0, 0.0])).standard_error == 0
    assert ud.vus(stored([0, 0, 1, 1, 2, 2]), stored([1, 2, 2, 3, 2, 4])).estimate == pytest.approx(
        25 / 48
    )
    assert (
        ud.kendall_tau(stored([1, 2, 3, 4]), stored([1, np.nan, 4, 3]), nan_policy="omit").estimate
        == 1 / 3
    )
    assert math.isnan(ud.auc(stored([1, 0, 0, 0]), stored([2, 1, 3, 0])).standard_error)
    dates = np.array([3, 1, 2, 4], "M8[D]")
    assert (
        ud.kendall_tau(stored(dates), stored(np.array([2**64 - 1, 0, 1, 2], "u8"))).estimate
        == 2 / 3
    )
    assert (
        ud.auc(stored(["case", "case", "c", "c"]), stored([4, 3, 2, 1]), pos_label="case").estimate
        == 1
    )
    assert ud.concordance(stored(np.arange(99)), risk=stored(np.arange(99))).estimate == 0
    same = ud.auc(stored([0, 1, 0, 1]), stored([1, 2, 3, 4]), baseline=stored([1, 2, 3, 4]))
    assert (same.estimate, same.test(0).pvalue) == (0, 1)


S = pd.Series([1.0, 2, 3, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ud.auc([1, 1, 1], [1, 2, 3]), "only one class, 1"),
        (lambda: ud.auc([], []), "no class"),
        (lambda: ud.auc([0, 1, 2], [1, 2, 3]), "3 classes"),
        (lambda: ud.auc([1, 2], [1, 2]), "name the positive one with pos_label"),
        (lambda: ud.auc(["a", "b"], [1, 2], pos_label="c"), "pos_label is 'c'"),
        (lambda: ud.auc([0, 1], [1, np.nan]), "y_score has a NaN"),
        (lambda: ud.auc([0, 1, None], [1, 2, 3]), "y_true has a NaN"),
        (
            lambda: ud.auc([0, 0, 1], [1, 2, np.nan], nan_policy="omit"),
            "class 1 of y_true has no rows",
        ),
        (lambda: ud.auc([0, 1], [[0.2, 0.8], [0.4, 0.6]]), "y_score has rows of shape"),
        (lambda: ud.auc([0, 1], [1, 2, 3]), "differ in length"),
        (lambda: ud.auc((S > 2)[::-1], S), "indexes of its fields disagree"),
        (lambda: ud.auc([0, 1], [1, 2], sample_weight=[1, -1]), "sample_weight has a negative"),
        (
            lambda: ud.auc([0, 1], [1, 2], sample_weight=[1, np.inf]),
            "sample_weight has an infinite",
        ),
        (lambda: ud.auc([0, 1], [1, 2], sample_weight=[1, np.nan], nan_policy="omit"), "has a NaN"),
        (lambda: ud.auc([0, 1], [1, 2], sample_weight=[1, 0]), "class 1 of y_true are all zero"),
        (lambda: ud.vus(["a", "b", "c"], [1, 2, 3]), "no order of their own"),
        (lambda: ud.vus([0, 1, 2], [1, 2, 3], labels=[0, 1]), "also holds 2"),
        (lambda: ud.vus([0, 0], [1, 2]), "only one class"),
        (lambda: ud.kendall_tau([1, 1, 1], [1, 2, 3]), "x is constant"),
        (lambda: ud.kendall_tau([1], [1]), "at least 2"),
        (lambda: ud.kendall_tau(S, S, variant="c"), "variant"),
        (lambda: ud.kendall_tau(S, list("abcd")), "y holds text"),
        (lambda: ud.concordance(S, risk=S, event=[0, 0, 0, 1]), "no pair is comparable"),
        (lambda: ud.concordance(S, risk=None), "risk has no rows"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_scorer_never_flips_on_ordered_labels():
    rng = np.random.default_rng(0)
    high = rng.random(300) < 0.5
    X = rng.normal(size=(300, 1)) + high[:, None]
    y = pd.Series(pd.Categorical(np.where(high, "high", "low"), ["low", "high"], ordered=True))
    expected = cross_val_score(LogisticRegression(), X, y, scoring="roc_auc")
    assert expected.min() > 0.6 and ud.auc(y, X[:, 0]).estimate > 0.6
    for function in ud.auc, ud.vus, lambda y, scores: ud.auc(y, scores).estimate:
        for method in "predict_proba", "decision_function":
            scorer = make_scorer(function, response_method=method)
            found = cross_val_score(LogisticRegression(), X, y, scoring=scorer)
            assert found == pytest.approx(expected)
    for metric, options in (ud.auc, {"pos_label": "high"}), (ud.vus, {"labels": ["low", "high"]}):
        scorer = make_scorer(metric, response_method="predict_proba", **options)
        assert cross_val_score(LogisticRegression(), X, y, scoring=scorer) == pytest.approx(
            expected
        )
    model = LogisticRegression().fit(X, y)
    partial = make_scorer(ud.auc, response_method="predict_proba", max_fpr=0.2)(model, X, y)
    assert partial == pytest.approx(roc_auc_score(high, model.predict_proba(X)[:, 0], max_fpr=0.2))
    hidden = make_scorer(
        lambda y, s: ud.auc(y, s, pos_label="high"), response_method="predict_proba"
    )
    with pytest.raises(ValueError, match="pass pos_label='high' to make_scorer"):
        hidden(LogisticRegression().fit(X, y), X, y)


def test_a_difference_says_what_minus_what():
    table = {"y": [0, 0, 1, 1, 0, 1], "new": [1, 2, 4, 3, 5, 6], "old": [1, 5, 4, 3, 2, 0]}
    printed = repr(ud.auc("y", "new", baseline="old", data=table))
    assert "y_score ('new') minus baseline ('old')" in printed

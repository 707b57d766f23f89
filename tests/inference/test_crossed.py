"""Crossed clusters, and clusters that cut across the groups of `within`."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, key_ranges_of, quiet, small_memory, tasks_of
from numpy.testing import assert_allclose
from scipy import stats

import ustat_dask as ud
from ustat_dask.inference import dependence

RNG = np.random.default_rng(0)
N = 900
USER, ITEM = RNG.integers(40, size=N), RNG.integers(12, size=N)
Y = RNG.random(N) < 0.4
A, B = (
    RNG.normal(Y * RNG.normal(1, 1, 40)[USER] + Y * RNG.normal(size=12)[ITEM]) for _ in range(2)
)
W = RNG.lognormal(size=N)
BOTH = ud.crossed(USER, ITEM)

CALLS = {
    "auc": lambda to, **o: ud.auc(to(Y), to(A), **o),
    "weighted difference": lambda to, **o: ud.auc(to(Y), to(A), baseline=B, sample_weight=W, **o),
    "average_precision": lambda to, **o: ud.average_precision(to(Y), to(A), **o),
    "kendall_tau": lambda to, **o: ud.kendall_tau(to(A), to(B), **o),
    "variance": lambda to, **o: ud.ustat("variance", to(A), **o),
    "distance": lambda to, **o: ud.ustat("distance", to(np.c_[A, B]), design="complete", **o),
    "drawn": lambda to, **o: ud.ustat("gini", to(A), design="balanced", n_tuples=10**5, rng=0, **o),
    "silhouette": lambda to, **o: ud.silhouette(to(np.c_[A, B]), Y, **o),
}


def numbers(result):
    return np.ravel([result.standard_error, *result.confidence_interval()])


def by_the_rule(variance_with):
    one, other, both = map(variance_with, (USER, ITEM, USER * 100 + ITEM))
    return np.maximum(one + other - both, np.maximum(one, other))


@pytest.mark.parametrize("name", CALLS)
def test_the_variance_is_that_of_both_kinds_less_that_of_the_cells(name):
    expected = by_the_rule(lambda ids: CALLS[name](np.asarray, cluster=ids).standard_error ** 2)
    assert_allclose(CALLS[name](np.asarray, cluster=BOTH).standard_error ** 2, expected)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - {"drawn"}))
def test_chunks_and_groups_change_nothing(name):
    expected = numbers(CALLS[name](np.asarray, cluster=BOTH))
    with small_memory(4000), nullcontext() if name == "distance" else key_ranges_of(3):
        assert_allclose(numbers(CALLS[name](lambda own: chunked(own, 200), cluster=BOTH)), expected)
    assert_allclose(numbers(CALLS[name](np.asarray, cluster=BOTH, groupby=0 * USER)), expected)


def test_a_curve():
    def variance(ids):
        return ud.roc_curve(Y, A, [0.2, 0.5], cluster=ids).standard_error.values ** 2

    assert_allclose(variance(BOTH), by_the_rule(variance))


def test_a_comparison_is_that_with_a_baseline():
    (pair,) = ud.auc(Y, {"a": A, "b": B}, cluster=BOTH).pairwise().standard_error
    assert_allclose(pair, ud.auc(Y, A, baseline=B, cluster=BOTH).standard_error)


def test_each_way_is_folded_on_its_own(monkeypatch):
    exact = ud.auc(Y, A, cluster=BOTH)
    monkeypatch.setattr(dependence, "MOST_CLUSTERS", 256)
    folded = ud.auc(Y, A, cluster=BOTH)
    assert "40 x 12 crossed clusters" in repr(folded)
    assert_allclose(folded.standard_error, exact.standard_error, rtol=0.05)
    with small_memory(4000), key_ranges_of(3):
        assert_allclose(numbers(ud.auc(chunked(Y, 200), A, cluster=BOTH)), numbers(folded))


def test_names_text_and_gaps():
    table = pd.DataFrame({"y": Y, "a": A, "user": USER.astype(str), "item": ITEM})
    named = ud.crossed("user", "item")
    assert_allclose(
        numbers(ud.auc("y", "a", data=table, cluster=named)), numbers(ud.auc(Y, A, cluster=BOTH))
    )
    gapped = table.assign(item=table.item.mask(table.index == 5))
    with pytest.raises(ValueError, match="item.*missing value in row 5"):
        ud.auc("y", "a", data=gapped, cluster=named)
    found = ud.auc("y", "a", data=gapped, cluster=named, nan_policy="omit")
    assert_allclose(numbers(found), numbers(ud.auc("y", "a", data=table.drop(5), cluster=named)))


def test_separate_samples_take_a_pair_each():
    each = [ud.crossed(USER[own], ITEM[own]) for own in (~Y, Y)]
    assert_allclose(
        numbers(ud.ustat("auc", A[~Y], A[Y], cluster=each)), numbers(ud.auc(Y, A, cluster=BOTH))
    )


@pytest.mark.parametrize("given", [["user", "item"], ("user", "item"), [USER, ITEM]])
def test_two_keys_name_the_cure(given):
    with pytest.raises(ValueError, match="ustat_dask.crossed"):
        ud.auc(Y, A, data={"user": USER, "item": ITEM}, cluster=given)


def test_what_cannot_be_crossed_says_why():
    with pytest.raises(TypeError, match="cannot be crossed here.*not been derived"):
        ud.independence_test(A, B, cluster=BOTH)
    with pytest.raises(ValueError, match="pass one of the two ids"):
        ud.auc(Y, A, cluster=BOTH, groupby=np.arange(N) % 2).pairwise("group")


def test_fixed_groups_take_their_error_from_the_clusters_of_their_rows():
    site = np.arange(N) % 3
    options = {"within": site, "average": "rows"}
    influence = ud.auc(Y, A, cluster=False, influence=True, **options).influence
    sums = pd.Series(influence).groupby(ITEM).sum()
    found = ud.auc(Y, A, cluster=ITEM, **options)
    assert_allclose(found.standard_error**2, 12 / 11 * (sums**2).sum())


@pytest.mark.parametrize("average", ["groups", "rows", "tuples"])
@pytest.mark.parametrize("ids", [ITEM, BOTH, np.where(USER < 20, USER % 12, ITEM)])
@pytest.mark.parametrize("within", [USER, USER % 2])
def test_memory_changes_nothing_across_groups(average, ids, within):
    def call():
        with quiet():
            return numbers(ud.auc(Y, {"a": A, "b": B}, within=within, average=average, cluster=ids))

    expected = call()
    with tasks_of(100, 150):
        assert_allclose(call(), expected)


def test_van_dykes_readers_and_cases(data):
    rows = pd.read_csv(data / "clustered/vandyke.csv")
    wide = rows.pivot(index=["reader", "case", "truth"], columns="treatment", values="rating")
    table = wide.add_prefix("treatment ").reset_index()
    options = {"within": "reader", "average": "groups", "cluster": ud.crossed("reader", "case")}
    found = ud.auc("truth", "treatment 1", baseline="treatment 2", data=table, **options)
    test = found.test(0, method="normal")
    assert_allclose([found.estimate, found.standard_error], [-0.04380032206, 0.02068250479])
    assert_allclose([test.pvalue, 2 * stats.t.cdf(test.statistic, 15.06610794)], 0.05123303082)
    pairs = ud.auc("truth", ["treatment 1", "treatment 2"], data=table, **options).pairwise()
    assert_allclose(pairs.standard_error, 0.02068250479)
    assert_allclose([found.test(0).pvalue, *pairs.pvalue], 0.0512, atol=0.01)


@pytest.mark.parametrize(("users", "rows"), [(100, 1500), (500, 2000)])
def test_users_and_items_of_a_mean_within_users_cover(users, rows):
    rng, sets = np.random.default_rng(1), 600
    group = np.arange(sets).repeat(rows)
    user, item = (group * n + rng.integers(n, size=len(group)) for n in (users, 20))
    y = rng.random(len(group)) < 0.4
    skill = 1 + 0.5 * rng.normal(size=sets * users)[user] + 0.5 * rng.normal(size=sets * 20)[item]
    both, score = ud.crossed(user, item), rng.normal(y * skill)
    found = ud.auc(y, score, groupby=group, within=user, average="rows", cluster=both)
    low, high = found.confidence_interval()
    truth = stats.norm.cdf(2.5**-0.5)
    assert 0.92 < ((low < truth) & (truth < high)).mean() < 0.975

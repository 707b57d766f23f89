"""`within`: one result from the tuples whose rows share a group."""

from contextlib import nullcontext
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import long_except, quiet, tasks_of
from sklearn.metrics import roc_auc_score

import ustat_dask as ud

AVERAGES = ["groups", "rows", "tuples"]
LAYOUTS = {"one task": None, "spread": 400, "oversized": 40}


def log_of(rng, users, rows=12, heavy=0.0):
    """Users differ in their rate of clicks, in their scores, and in how well these rank."""
    user = rng.integers(users, size=users * rows) * (rng.random(users * rows) >= heavy)
    y = rng.random(len(user)) < rng.beta(2, 4, users)[user]
    skill, level = rng.normal(1, 0.7, users)[user], rng.normal(size=users)[user]
    a, b = np.round(rng.normal(y * skill + level, size=(2, len(user))), 1)
    time, weight = rng.integers(15, size=len(y)) - a.round(), rng.lognormal(0, 0.5, len(y))
    columns = {"user": user, "y": y, "a": a, "b": b, "time": time, "w": weight, "town": user // 3}
    return pd.DataFrame(columns | {"country": rng.choice(["fr", "de"], len(y), p=[0.8, 0.2])})


LOG = log_of(np.random.default_rng(0), 30, heavy=0.25)


def run(layout, call, *arguments, **options):
    table = LOG if layout == "one task" else dd.from_pandas(LOG, npartitions=4)
    with nullcontext() if layout == "one task" else tasks_of(30, LAYOUTS[layout]):
        return call(*arguments, data=table, **options)


def by_loop(table, average, weighted=False):
    """Per user with both classes: the weight, and the AUC of each score."""
    found = {}
    for user, rows in table.groupby("user"):
        if rows.y.nunique() == 2:
            w = rows.w if weighted else np.ones(len(rows))
            weights = {"groups": 1, "rows": w.sum(), "tuples": w[rows.y].sum() * w[~rows.y].sum()}
            aucs = [roc_auc_score(rows.y, rows[name], sample_weight=w) for name in "ab"]
            found[user] = [weights[average], *aucs]
    return pd.DataFrame.from_dict(found, "index", columns=["weight", "a", "b"])


def mean_and_covariance(users, clusters):
    mean = np.average(users[["a", "b"]], axis=0, weights=users.weight)
    influence = (users[["a", "b"]] - mean).mul(users.weight / users.weight.sum(), axis=0)
    sums = influence.groupby(clusters).sum().values
    return mean, sums.T @ sums * len(sums) / (len(sums) - 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize(("weights", "cluster"), [(None, None), ("w", "town")])
def test_sampled_groups_against_a_loop(layout, average, weights, cluster):
    options = {"within": "user", "average": average, "sample_weight": weights, "cluster": cluster}
    result = run(layout, ud.auc, "y", ["a", "b"], **options)
    users = by_loop(LOG, average, weights is not None)
    mean, covariance = mean_and_covariance(users, users.index // (3 if cluster else 1))
    assert result.estimate.values == pytest.approx(mean)
    assert result.covariance.values == pytest.approx(covariance)
    assert (result.counts["groups_used"], result.counts["groups_left_out"]) == (
        len(users),
        30 - len(users),
    )
    assert result.counts["n"] == LOG.user.isin(users.index).sum()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gauc_of_several_models_per_country_is_one_call(layout):
    result = run(layout, ud.auc, "y", ["a", "b"], groupby="country", within="user", average="rows")
    influence = []
    for country, rows in LOG.groupby("country"):
        users = by_loop(rows, "rows")
        mean, covariance = mean_and_covariance(users, users.index)
        assert result.estimate.sel(country=country).values == pytest.approx(mean)
        assert result.covariance.sel(country=country).values == pytest.approx(covariance)
        own = users.weight * (users.a - mean[0]) / users.weight.sum()
        influence.append(own * np.sqrt(len(own) / (len(own) - 1)))
    error = np.sqrt((influence[0].sub(influence[1], fill_value=0) ** 2).sum())
    assert result.pairwise(along="country").standard_error.loc["a"].item() == pytest.approx(error)


def pair_sums(kernel):
    """Per row, the sums of a kernel and of the pairs that count, within the row's user."""
    sums = np.zeros((len(LOG), 2))
    for _, rows in LOG.groupby("user"):
        for one, other in combinations(rows.itertuples(), 2):
            sums[[one.Index, other.Index]] += kernel(one, other)
    return sums


def concordant(one, other):
    first, second = sorted([one, other], key=lambda row: (row.time, not row.y))
    counts = first.y and (first.time < second.time or not second.y)
    return np.array([(first.a > second.a) + (first.a == second.a) / 2, 1]) * counts


FIXED = {
    "concordance": (concordant, ud.concordance, ["time"], {"risk": "a", "event": "y"}),
    "gini": (lambda r, s: np.array([abs(r.a - s.a), 1]), ud.ustat, ["gini", "a"], {}),
    "weighted": (
        lambda r, s: np.array([np.sign(r.a - s.a) * np.sign(r.b - s.b), 1]) * r.w * s.w,
        ud.kendall_tau,
        ["a", "b"],
        {"variant": "a", "sample_weight": "w"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", FIXED)
def test_fixed_groups_by_tuples_follow_the_ratio_rule(layout, name):
    kernel, call, arguments, options = FIXED[name]
    options = options | {"within": "user", "average": "tuples", "cluster": False}
    result = run(layout, call, *arguments, influence=True, **options)
    values, pairs = pair_sums(kernel).T
    mean = values.sum() / pairs.sum()
    influence = 2 * (values - mean * pairs) / pairs.sum()
    assert result.estimate == pytest.approx(mean)
    # The rows of an oversized group are taken to hold equal shares of its tuples.
    rough = layout == "oversized" and name != "gini"
    n = result.counts["n"]
    error = np.sqrt((influence**2).sum() * n / (n - 1))
    assert result.standard_error == pytest.approx(error, rel=0.02 if rough else 1e-9)
    found = np.nan_to_num(np.asarray(result.influence))
    assert found == pytest.approx(influence, abs=1e-3 if rough else 1e-12)
    serial = run(layout, call, *arguments, serial=True, **options)
    cosines = np.cos(np.pi * np.outer(np.arange(1, 21), np.arange(len(LOG)) + 0.5) / len(LOG))
    error = np.sqrt(2 * ((cosines @ influence) ** 2).mean())
    assert serial.standard_error == pytest.approx(error, rel=0.02 if rough else 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fixed_groups_add_their_own_variances(layout):
    result = run(layout, ud.auc, "y", ["a", "b"], within="town", average="rows", cluster=False)
    with quiet():
        towns = ud.auc("y", ["a", "b"], data=LOG, groupby="town")
    shares = towns.counts["n"] / len(LOG)
    assert result.estimate.values == pytest.approx((towns.estimate * shares).sum("town").values)
    expected = (towns.covariance * shares**2).sum("town", skipna=False)
    assert result.covariance.values == pytest.approx(expected.values)


def test_a_fixed_group_with_one_positive_has_no_error_of_its_own():
    with pytest.warns(UserWarning, match="too few rows for an error of its own"):
        result = ud.auc("y", "a", data=LOG, within="user", average="groups", cluster=False)
    assert np.isnan(result.standard_error)


def test_a_sampled_design_within_groups():
    options = {"data": LOG, "within": "town", "average": "tuples"}
    exact = ud.ustat("distance", ["a", "b"], **options)
    drawn = ud.ustat("distance", ["a", "b"], n_tuples=500, rng=0, **options)
    assert 0 < abs(drawn.estimate - exact.estimate) < 4 * drawn.monte_carlo_error
    assert (drawn.n_tuples, drawn.n_total) == (5000, exact.n_total)


@pytest.mark.parametrize("layout", ["one task", "spread"])
def test_values_far_from_zero_keep_their_error(layout):
    mean = ud.kernel(degrees=1)(lambda x: x)
    near, far = (
        run(layout, ud.ustat, mean, LOG.a.values + s, within="user", average="rows")
        for s in (0, 1e9)
    )
    assert far.standard_error == pytest.approx(near.standard_error, rel=1e-5)


@pytest.mark.parametrize("average", long_except(AVERAGES, "rows"))
def test_intervals_cover(average):
    """The data sets are the groups of one call, and all of them together give the truth."""
    log = log_of(np.random.default_rng(1), 200 * 600, rows=8)
    options = {"data": log, "within": "user", "average": average}
    truth = ud.auc("y", "a", **options).estimate
    low, high = ud.auc("y", "a", groupby=log.user // 200, **options).confidence_interval()
    assert 0.93 <= ((low < truth) & (truth < high)).mean() <= 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": "user"}, "within needs average"),
        ({"within": "user", "average": "macro"}, "not 'macro'"),
        ({"average": "rows"}, "which is not given"),
        ({"within": "y", "average": "rows"}, "no group has a value.*has no rows"),
        ({"within": np.arange(5), "average": "rows"}, "differ in length"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        ud.auc("y", "a", data=LOG, **options)


def test_one_group_gives_no_error():
    with pytest.warns(UserWarning, match="errors are NaN"):
        result = ud.auc("y", "a", data=LOG, within=np.zeros(len(LOG)), average="rows")
    assert np.isnan(result.standard_error)
    assert result.estimate == pytest.approx(roc_auc_score(LOG.y, LOG.a))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_past_the_range_of_their_products(scale):
    with pytest.raises(ValueError, match="rescale"):
        ud.auc(LOG.y, LOG.a, sample_weight=LOG.w * scale, within=LOG.user, average="tuples")


def test_one_group_has_no_error():
    with pytest.warns(UserWarning, match="only one group of within") as caught:
        result = ud.auc(LOG.y, LOG.a, within=np.zeros(len(LOG)), average="rows")
    assert len(caught) == 1
    assert result.estimate == pytest.approx(roc_auc_score(LOG.y, LOG.a))
    assert np.isnan(result.standard_error)


def test_a_multiindex_is_several_keys():
    keys = pd.MultiIndex.from_frame(LOG[["user", "country"]])
    expected = ud.auc("y", "a", data=LOG, within=["user", "country"], average="rows")
    assert ud.auc(LOG.y, LOG.a, within=keys, average="rows") == expected

"""Statistics that one sweep defines: average precision, a user's own, and weighted gaps."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, key_ranges_of, quiet, tasks_of
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, make_scorer, roc_auc_score

import ustat_dask as ud
from ustat_dask.ranks.sums import sums_by_rank
from ustat_dask.statistics.average_precision import DEFINITION
from ustat_dask.statistics.partial_auc import partial_auc

RNG, ROWS = np.random.default_rng(0), 400
Y = RNG.random(ROWS) < 0.3
SCORE, OTHER = RNG.normal(Y).round(1), RNG.normal(Y)
WEIGHT = RNG.uniform(size=ROWS) * (RNG.random(ROWS) < 0.8)
SITE, USER = RNG.integers(5, size=ROWS), RNG.integers(80, size=ROWS)
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def placements(rows):
    w, y = rows.weight, rows["ill"]
    well, ill = rows.sums(w * (1 - y), w * y)
    placed = np.where(
        y, (well.below + well.tied / 2) / well.total, (ill.above + ill.tied / 2) / ill.total
    )
    share = w / np.where(y, ill.total, well.total)
    (value,) = rows.totals(share * y * placed)
    return value, share * (placed - value)


def mean(rows):
    total, mass = rows.totals(rows.weight * rows["x"], rows.weight)
    return total / mass, rows.weight * (rows["x"] - total / mass) / mass


OWN_AUC = ud.Statistic("own auc", placements, {"ill": "class", "marker": "order"}, bounds=(0, 1))
MEAN = ud.Statistic("mean", mean, {"x": "number"})
OPTIONS = {
    "plain": {},
    "weights": {"sample_weight": WEIGHT},
    "huge weights": {"sample_weight": WEIGHT * 1e200},
    "baseline": {"baseline": OTHER, "cluster": USER},
    "serial": {"serial": True},
    "groups": {"groupby": SITE, "sample_weight": WEIGHT, "cluster": USER},
    "strata": {"within": USER, "average": "rows"},
    "fixed": {"within": SITE, "average": "tuples", "cluster": False, "sample_weight": WEIGHT},
    "strata of groups": {"groupby": SITE % 2, "within": USER, "average": "groups"},
}


def same(found, expected):
    for name in "estimate", "standard_error":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.floats(-9, 9)), min_size=1, max_size=30))
def test_both_forms_of_the_sums_agree_with_a_loop(rows):
    keys, masses = map(np.array, zip(*sorted(rows)))
    keys, n = keys.astype(np.uint64), len(keys)
    expected = [[masses[c(keys, k)].sum() for k in keys] for c in (np.less, np.equal, np.greater)]
    np.testing.assert_allclose(sums_by_rank(keys, masses, np.array([0, n])), expected, atol=1e-12)
    twice = sums_by_rank(np.tile(keys, 2), np.tile(masses, 2), np.array([0, n, n, 2 * n]))
    np.testing.assert_allclose(twice, np.tile(expected, 2), atol=1e-12)


@seeded
@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 4), st.integers(0, 3)), max_size=25),
    st.integers(1, 6),
    st.sampled_from([0.1, 0.25, 0.5, 0.9]),
)
def test_tied_and_weightless_rows_as_in_scikit_learn(rows, key_ranges, rate):
    y, score, w = map(np.array, zip(*rows, (True, 2, 1), (False, 2, 2)))
    with quiet(), key_ranges_of(min(key_ranges, len(y))):
        precision = ud.average_precision(y, chunked(score, 7), sample_weight=w)
        area = ud.auc(y, chunked(score, 7), sample_weight=w, max_fpr=rate)
    assert precision.estimate == pytest.approx(average_precision_score(y, score, sample_weight=w))
    assert area.estimate == pytest.approx(roc_auc_score(y, score, sample_weight=w, max_fpr=rate))


@pytest.mark.parametrize("option", OPTIONS)
def test_a_users_auc_is_the_built_in_one(option):
    with quiet():
        same(OWN_AUC(Y, SCORE, **OPTIONS[option]), ud.auc(Y, SCORE, **OPTIONS[option]))


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("statistic", [ud.average_precision, OWN_AUC], ids=["precision", "own"])
def test_out_of_core(statistic, option):
    with quiet():
        expected = statistic(Y, {"a": SCORE, "b": -SCORE}, **OPTIONS[option])
        with key_ranges_of(4), tasks_of(60, 60):
            scores = {"a": chunked(SCORE, 90), "b": chunked(-SCORE, 90)}
            same(statistic(chunked(Y, 90), scores, **OPTIONS[option]), expected)


def test_on_a_cluster(client):
    local = ud.Statistic("local", lambda rows: placements(rows), OWN_AUC.inputs)
    with key_ranges_of(3):
        same(local(chunked(Y, 90), chunked(SCORE, 90)), ud.auc(Y, SCORE))


def test_a_score_that_is_read():
    with key_ranges_of(3):
        found = MEAN(chunked(SCORE.astype("f4"), 90), baseline=OTHER)
    gaps = pd.Series(SCORE.astype("f4") - OTHER)
    assert (found.estimate, found.standard_error) == pytest.approx((gaps.mean(), gaps.sem()))


def test_labels_gaps_and_counts():
    table = pd.DataFrame({"kind": np.where(Y, "bad", "good"), "s": np.where(SITE, SCORE, np.nan)})
    with quiet():
        found = ud.average_precision("kind", "s", data=table, pos_label="bad", nan_policy="omit")
    assert found.estimate == pytest.approx(average_precision_score(Y[SITE > 0], SCORE[SITE > 0]))
    assert found.counts["positives"] == Y[SITE > 0].sum()
    by_site = ud.average_precision(Y, SCORE, groupby=SITE).to_frame()
    assert by_site.positives.tolist() == np.bincount(SITE, Y).tolist()


def test_a_group_without_positives_is_marked():
    with pytest.warns(UserWarning, match="only one class"):
        found = ud.average_precision(Y & (SITE > 0), SCORE, groupby=SITE)
    assert np.isnan(found.estimate.values).tolist() == [True, False, False, False, False]


def test_a_group_without_negatives_is_left_out():
    y, score, user = [1, 1, 1, 0, 1, 0, 0, 0], [1, 2, 3, 4] * 2, np.arange(8) // 2 % 3
    with quiet():
        found = ud.average_precision(y[:6], score[:6], within=user[:6], average="groups")
    assert (found.estimate, found.counts["groups_left_out"]) == (0.5, 1)


def test_perfect_separation_rests_on_the_positives():
    y, score = np.arange(2020) % 1010 >= 1000, np.arange(2020) % 1010
    with quiet():
        found = ud.average_precision(y[:1010], score[:1010])
        grouped = ud.average_precision(y, score, groupby=np.arange(2020) // 1010)
        lows = [own.confidence_interval(method="adjusted").low for own in (found, grouped)]
    assert np.hstack(lows) == pytest.approx([0.025 ** (1 / 10)] * 3)


def test_a_plan_by_groups_shows_the_largest():
    y, site = np.arange(900) % 2, np.arange(900) < 600
    plan = ud.plan(ud.auc, y, np.arange(900), groupby=site).to_dict()
    assert plan["sizes"] == pytest.approx([600], rel=0.1)  # from a survey of the keys
    assert plan["n_tuples"] == pytest.approx(plan["sizes"][0] ** 2 / 4, rel=0.01)


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        (lambda rows: mean(rows)[::-1], "differs from row to row"),
        (lambda rows: mean(rows)[0], "must return a pair"),
        (lambda rows: (rows["x"].mean(), mean(rows)[1]), "beside another group"),
        (lambda rows: rows.totals(rows["x"][1:]), "Multiply by a mask"),
        (lambda rows: (mean(rows)[0], np.sqrt(rows["x"])), "influence value NaN"),
        (lambda rows: (mean(rows)[0] + 9, mean(rows)[1]), "outside its bounds"),
    ],
)
def test_a_broken_sweep_gives_no_number(sweep, words):
    with pytest.raises(ValueError, match=words):
        ud.Statistic("s", sweep, {"x": "number"}, bounds=(-5, 5))(SCORE)


def test_the_check_finds_a_hard_cut_off():
    def top(hard, rows):
        w, x = rows.weight, rows["x"]
        (mass,) = rows.sums(w)
        inside = np.clip((0.1 * mass.total - mass.above) / mass.tied, 0, 1)
        at_cut = (mass.above <= 0.1 * mass.total) & (inside < 1)
        inside = 1.0 * (inside > 0.5) if hard else inside
        total, weight, cut = rows.totals(w * x * inside, w * inside, x * at_cut * w / mass.tied)
        value = total / weight
        moved = inside * (x - value) if hard else inside * (x - cut) + 0.1 * (cut - value)
        return value, w * moved / weight

    hard, soft = (ud.Statistic("top", partial(top, own), MEAN.inputs) for own in (True, False))
    ud.testing.check_statistic(soft, OTHER)
    with pytest.raises(AssertionError, match="jumps"):
        ud.testing.check_statistic(hard, OTHER)


def test_as_a_scorer():
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression().fit(OTHER[:, None], Y)
    scorer = make_scorer(ud.average_precision, response_method="decision_function")
    assert float(scorer(model, OTHER[:, None], Y)) == pytest.approx(
        average_precision_score(Y, OTHER)
    )


def test_the_interval_of_average_precision_covers():
    rng, sets, rows = np.random.default_rng(1), 1500, 1000
    y = rng.random(sets * rows) < 0.2
    score = rng.normal(y)
    truth = average_precision_score(y, score)
    low, high = ud.average_precision(
        y, score, groupby=np.arange(len(y)) // rows
    ).confidence_interval()
    assert 0.93 < ((low < truth) & (truth < high)).mean() < 0.965


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ud.average_precision(Y, SCORE, sample_weight=1 - Y), ValueError, "no positive"),
        (lambda: ud.average_precision(SITE, SCORE), ValueError, "average_precision takes two"),
        (lambda: ud.average_precision(Y, SCORE, between=USER), TypeError, "no mean over tuples"),
        (lambda: ud.average_precision(Y, SCORE, design="binned"), ValueError, "not average_prec"),
        (lambda: ud.average_precision(Y, SCORE, groups=SITE), TypeError, "no option 'groups'"),
        (lambda: OWN_AUC(SITE * 0, SCORE), ValueError, "ill holds only one class"),
        (lambda: OWN_AUC(Y), TypeError, "takes the inputs 'ill'"),
        (lambda: MEAN(SCORE, pos_label=1), TypeError, "no input of two labels"),
        (lambda: MEAN(np.append(SCORE, np.inf)), ValueError, "inf"),
        (lambda: MEAN(SCORE, sample_weight=0 * SCORE), ValueError, "all zero"),
        (lambda: ud.Statistic("s", mean, {"x": "class"}), ValueError, "last input is the score"),
        (lambda: ud.Statistic("s", mean, {"x": "score"}), ValueError, "the roles are"),
        (lambda: ud.Statistic("s", mean, {"data": "number"}), ValueError, "as an option is"),
        (lambda: ud.Statistic("s", mean, {"x": "order"})(SCORE), KeyError, "role is 'number'"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("statistic", [DEFINITION, OWN_AUC, partial_auc(0.3)], ids=lambda s: s.name)
def test_sound_sweeps_pass_the_check(statistic):
    assert ud.testing.check_statistic(statistic, Y, SCORE) is None


def test_the_check_names_each_fault():
    def fault_of(sweep, role="class", **options):
        with pytest.raises(AssertionError) as caught:
            statistic = ud.Statistic("s", sweep, {"ill": role, "marker": "order"}, **options)
            ud.testing.check_statistic(statistic, Y, OTHER)
        return str(caught.value)

    def changed(change):
        return lambda rows: change(rows, *placements(rows))

    assert "derivative" in fault_of(changed(lambda rows, value, psi: (value, psi * 1.001)))
    assert "another group" in fault_of(changed(lambda r, value, psi: (value, psi / len(psi))))
    assert "scale" in fault_of(changed(lambda rows, value, psi: (value, psi * rows.weight)))
    assert "equally often" in fault_of(
        changed(lambda r, value, psi: (value, psi + 0 * r.totals(1)[0] if r["ill"].any() else psi))
    )
    assert "bounds" in fault_of(placements, bounds=(0, 0.1))
    renamed = lambda rows: DEFINITION.sweep(Renamed(rows))  # noqa: E731
    assert "its role is 'binary'" in fault_of(renamed)


class Renamed:
    def __init__(self, rows):
        self.weight, self.sums, self.rows = rows.weight, rows.sums, rows

    def __getitem__(self, name):
        return self.rows["ill"]


@pytest.mark.parametrize(
    ("kernel", "heavy"), [("gini", 1e12), ("variance", 1e12), ("kendall", 1e7)]
)
@pytest.mark.parametrize("even", [True, False])
def test_weighted_kernels_are_exact_without_visiting_pairs(kernel, heavy, even):
    weights = WEIGHT if even else np.append(heavy, WEIGHT[1:])
    x = OTHER + 1e6
    gaps, pairs = np.subtract.outer(x, x), np.outer(weights, weights) * (1 - np.eye(ROWS))
    signs = np.sign(gaps) * np.sign(np.subtract.outer(SCORE, SCORE))
    values = {"gini": abs(gaps), "variance": gaps**2 / 2, "kendall": signs}[kernel]
    sample = (x, SCORE) if kernel == "kendall" else x
    with quiet(), key_ranges_of(4):
        plan = ud.plan(kernel, chunked(sample, 90), weights=weights)
        assert plan.to_dict()["why"] == "it takes O(n log n) time"
        assert plan.run().estimate == pytest.approx(np.average(values, weights=pairs), rel=1e-9)


def test_a_plan_of_any_statistic():
    for function, columns in (
        (ud.average_precision, (Y, SCORE)),
        (OWN_AUC, (Y, SCORE)),
        (ud.kendall_tau, (OTHER, SCORE)),
        (ud.trend, (SCORE, OTHER)),
        (ud.silhouette, (OTHER, SITE)),
    ):
        planned, called = ud.plan(function, *columns).run(), function(*columns)
        assert type(planned) is type(called)
        same(planned, called)

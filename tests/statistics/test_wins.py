"""Wins and losses, against a loop over pairs and against BuyseTest."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quiet, small_memory
from scipy import stats

import ustat_dask as ud

OUTCOMES = [
    ud.outcome("days", event="died", margin=2),
    ud.outcome("pain", margin=0.2, better="lower"),
]


def trial(n=70):
    rng = np.random.default_rng(0)
    arm = rng.random(n) < 0.5
    t = {"arm": arm, "days": rng.poisson(4 + arm), "died": rng.random(n) < 0.6}
    t |= {"pain": rng.integers(8, size=n) / 10, "w": rng.lognormal(size=n)}
    return pd.DataFrame(t | {"site": np.arange(n) % 2, "ward": np.arange(n) // 5})


def decided(a, b):
    """The outcome that decides, negated for a loss."""
    for sign, one, other in (1, a, b), (-1, b, a):
        if other.died and one.days - other.days >= 2:
            return sign
    gap = round(10 * (b.pain - a.pain))
    return 2 * np.sign(gap) * (abs(gap) >= 2)


def contests(t):
    return np.array(
        [[decided(a, b) for b in t[~t.arm].itertuples()] for a in t[t.arm].itertuples()]
    )


def measures(won, lost):
    return np.array([won - lost, won / lost, (1 + won - lost) / (1 - won + lost)])


def weighted(t, w):
    pairs, found = np.outer(w[t.arm], w[~t.arm]), contests(t)
    return measures(*(np.average(own, weights=pairs) for own in (found > 0, found < 0)))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("chunked", [False, True])
def test_values_errors_and_influence(weights, chunked):
    t = trial(40)
    w, data = (
        t.w.to_numpy() ** bool(weights),
        xr.Dataset.from_dataframe(t).chunk(9) if chunked else t,
    )
    with small_memory(400 if chunked else 2**25):
        found = ud.wins("arm", OUTCOMES, data=data, sample_weight=weights, influence=True)
    moves = (
        np.array([weighted(t, w * s) - weighted(t, w / s) for s in np.exp(1e-5 * np.eye(40))])
        / 2e-5
    )
    np.testing.assert_allclose(found.estimate, weighted(t, w))
    np.testing.assert_allclose(found.influence, moves, atol=1e-6)
    variance = sum(len(own) * own.var(0, ddof=1) for own in (moves[t.arm], moves[~t.arm]))
    np.testing.assert_allclose(found.standard_error, np.sqrt(variance), rtol=1e-5)


def test_strata_pool_their_pairs_and_subgroups_keep_theirs():
    t = trial()
    each = [contests(rows).ravel() for _, rows in t.groupby("site")]
    pooled = ud.wins("arm", OUTCOMES, data=t, within="site", cluster=False)
    both, apart = np.concatenate(each), ud.wins("arm", OUTCOMES, data=t, groupby="site")
    np.testing.assert_allclose(pooled.estimate, measures((both > 0).mean(), (both < 0).mean()))
    np.testing.assert_allclose(
        apart.estimate, [measures((o > 0).mean(), (o < 0).mean()) for o in each]
    )
    for name, code in {
        "wins_on_days": 1,
        "losses_on_days": -1,
        "wins_on_pain": 2,
        "losses_on_pain": -2,
    }.items():
        assert pooled.counts[name] == (both == code).sum()
        assert apart.counts[name].values.tolist() == [(own == code).sum() for own in each]


def test_ratios_have_intervals_and_tests_on_the_log_scale():
    found = ud.wins("arm", OUTCOMES, data=trial())
    frame = found.to_frame(method="normal")
    ratio = frame.loc["win_ratio"]
    error = ratio.standard_error / ratio.estimate
    assert [ratio.low, ratio.high] == pytest.approx(
        ratio.estimate * np.exp(stats.norm.interval(0.95, 0, error))
    )
    assert ratio.pvalue == pytest.approx(2 * stats.norm.sf(abs(np.log(ratio.estimate)) / error))
    ends = found.to_frame()[["low", "high"]]
    np.testing.assert_allclose(
        ends.loc["win_odds"], np.exp(2 * np.arctanh(ends.loc["net_benefit"]))
    )
    np.testing.assert_allclose(found.test(ends.low.values).pvalue, 0.05)


@pytest.mark.parametrize("design", ["balanced", "replacement"])
def test_drawn_pairs(design):
    t = trial(6000)
    exact = ud.wins("arm", OUTCOMES, data=t)
    drawn = ud.wins("arm", OUTCOMES, data=t, design=design, rng=0)
    assert exact.design == "complete" and drawn.n_tuples < exact.n_tuples
    assert (abs(drawn.estimate - exact.estimate) < 4 * drawn.monte_carlo_error).all()
    np.testing.assert_allclose(drawn.standard_error, exact.standard_error, rtol=0.1)


def test_a_censoring_outlives_an_event_at_its_time():
    found = ud.wins([1, 1, 0, 0], ud.outcome([5, 5, 5, 5], event=[0, 0, 1, 0]))
    assert (found.counts["wins_on_outcome_1"], found.counts["losses_on_outcome_1"]) == (2, 0)


def test_text_arms_durations_and_ordered_grades():
    t = trial()
    grades = pd.Categorical.from_codes(
        (10 * t.pain).round().astype(int), list("hgfedcba"), ordered=True
    )
    outcomes = [
        ud.outcome(pd.to_timedelta(t.days, "D"), event=t.died, margin=pd.Timedelta("48h")),
        ud.outcome(pd.Series(grades), margin=2, better="lower"),
    ]
    found = ud.wins(np.where(t.arm, "drug", "placebo"), outcomes, pos_label="drug")
    np.testing.assert_allclose(found.estimate, weighted(t, np.ones(70)))


@pytest.mark.parametrize("better", ["higher", "lower"])
def test_no_loss_or_no_win_is_marked(better):
    found = ud.wins([0, 0, 0, 1, 1, 1], ud.outcome([1, 2, 3, 3, 4, 5], better=better)).to_frame()
    assert found.note["win_ratio"] and np.isnan(found.low["win_ratio"])
    assert abs(found.estimate["net_benefit"]) == pytest.approx(8 / 9)


def test_a_subgroup_without_an_arm_is_marked():
    with quiet():
        found = ud.wins("arm", OUTCOMES, data=trial().query("site == 0 or arm"), groupby="site")
    assert set(found.to_frame().note[1]) == {"undefined"}


@pytest.mark.parametrize(
    ("arm", "outcomes", "words"),
    [
        (np.ones(70), OUTCOMES, "treated holds only one class"),
        ("ward", OUTCOMES, "takes two"),
        ("arm", [], "from 1 to 32"),
        ("arm", ["days"], "must be a list such as"),
        ("arm", [ud.outcome("days", margin=-1)], "0 or more"),
        ("arm", [ud.outcome("days", event="ward")], "the event of days holds"),
    ],
)
def test_bad_input(arm, outcomes, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ud.wins(arm, outcomes, data=trial())


@pytest.mark.parametrize("chunk", [619, 100])
def test_the_colon_trial(data, chunk):
    t = xr.Dataset.from_dataframe(pd.read_csv(data / "trials/colon_trial.csv")).chunk(chunk)

    def call(margin, **options):
        death = ud.outcome("death_time", event="death", margin=margin)
        with small_memory(chunk * 60):
            return ud.wins(
                "treated",
                [death, ud.outcome("recurrence_time", event="recurrence")],
                data=t,
                **options,
            )

    found = call(0, influence=True)
    np.testing.assert_allclose(found.estimate[:2], [0.1456349206, 1.46842671], atol=1e-8)
    assert np.linalg.norm(np.asarray(found.influence)[:, 1]) == pytest.approx(0.170464356)
    assert list(found.counts.values())[-5:] == [95_760, 39_355, 27_974, 4363, 1798]
    assert call(180).estimate[1] == pytest.approx(1.516914191, abs=1e-8)


def test_ratios_are_compared_and_tested_on_the_log_scale():
    treated, group = np.arange(660) % 2, np.arange(660) // 600
    values = np.random.default_rng(0).normal(1.2 * treated * group)
    found = ud.wins(treated, ud.outcome(values), groupby=group)
    ratios, errors = (
        own.sel(statistic="win_ratio") for own in (found.estimate, found.standard_error)
    )
    ratio, error = float(ratios[0] / ratios[1]), np.hypot(*(errors / ratios).values)
    pair = found.pairwise("group", method="normal").loc["win_ratio"].iloc[0]
    assert pair.estimate == pytest.approx(ratio)
    assert pair.high == pytest.approx(ratio * np.exp(stats.norm.ppf(0.975) * error))
    assert pair.pvalue == pytest.approx(2 * stats.norm.cdf(np.log(ratio) / error))
    equal = found.test_equal("group", "normal").pvalue.sel(statistic="win_ratio")
    assert equal == pytest.approx(pair.pvalue)
    assert found.test([0, 1, 1]).pvalue.values.ravel() == pytest.approx(found.to_frame().pvalue)
    with pytest.raises(ValueError, match="different scales"):
        found.pairwise()


def test_the_number_needed_to_treat_takes_the_interval_along():
    treated = np.arange(400) % 2
    found = ud.wins(treated, ud.outcome(np.random.default_rng(0).normal(treated / 2)))
    low, high = (float(own[0]) for own in found.confidence_interval())
    needed = found.apply(lambda benefit, ratio, odds: 1 / benefit).confidence_interval()
    assert needed == pytest.approx((1 / high, 1 / low))

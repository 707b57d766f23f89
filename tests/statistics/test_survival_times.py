"""Uno's C and the AUC at a horizon, against loops over pairs and against R."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import key_ranges_of, quiet

import ustat_dask as ud


def cohort(n=90, seed=0):
    rng = np.random.default_rng(seed)
    risk, other = rng.normal(size=(2, n)).round(1)
    time, lost = np.ceil(rng.exponential([4 * np.exp(-risk), [6] * n]))
    t = {"time": np.minimum(time, lost), "event": time <= lost, "risk": risk, "other": other}
    return pd.DataFrame(
        t | {"w": rng.lognormal(size=n) * (rng.random(n) < 0.9), "site": np.arange(n) % 2}
    )


def uncensored(t, w):
    """Kaplan and Meier's curve of censoring, just before each row's time."""
    found = np.ones(len(t))
    for time in np.unique(t.time):
        lost, later = w[(t.time == time) & ~t.event].sum(), w[t.time > time].sum()
        found[t.time > time] *= later / (later + lost) if later else 1
    return found


def share_in_order(risk, pairs):
    """With each row's influence, for pairs whose weights are known."""
    won = (np.sign(np.subtract.outer(*[risk.to_numpy()] * 2)) + 1) / 2
    value = (pairs * won).sum() / pairs.sum()
    gaps = pairs * (won - value) / pairs.sum()
    return value, gaps.sum(0) + gaps.sum(1)


def c_index(t, w, horizon, power, risk="risk"):
    time, event = t.time.to_numpy(), t.event.to_numpy()
    sooner = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    first = w * event * (time <= horizon) / uncensored(t, w) ** power
    return share_in_order(t[risk], sooner * np.outer(first, w))


def area(t, w, horizon, risk="risk"):
    cases = w * (t.event & (t.time <= horizon)) / uncensored(t, w)
    return share_in_order(t[risk], np.outer(cases, w * (t.time > horizon)))


CASES = {
    "uno": (ud.concordance, {"weighting": "uno"}, lambda t, w, r: c_index(t, w, np.inf, 2, r)),
    "uno to 5": (
        ud.concordance,
        {"weighting": "uno", "horizon": 5},
        lambda t, w, r: c_index(t, w, 5, 2, r),
    ),
    "harrell to 5": (ud.concordance, {"horizon": 5}, lambda t, w, r: c_index(t, w, 5, 0, r)),
    "auc at 5": (ud.survival_auc, {"horizons": 5}, lambda t, w, r: area(t, w, 5, r)),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("ranges", [1, 7, 30])
def test_values_and_influence(name, weighted, ranges):
    (function, fixed, expected), t = CASES[name], cohort()
    w, data = (
        t.w.to_numpy() if weighted else np.ones(len(t)),
        xr.Dataset.from_dataframe(t).chunk(25),
    )
    options = {"event": "event", "data": data, "sample_weight": "w" if weighted else None} | fixed
    with key_ranges_of(ranges):
        found = function("time", risk="risk", baseline="other", influence=True, **options)
    (new, moves), (old, others) = (expected(t, w, own) for own in ("risk", "other"))
    assert float(found) == pytest.approx(new - old)
    np.testing.assert_allclose(np.ravel(found.influence), moves - others, atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_each_group_has_its_own_curve_of_censoring(name):
    (function, fixed, expected), t = CASES[name], cohort()
    found = function("time", risk=["risk", "other"], event="event", data=t, groupby="site", **fixed)
    for site, rows in t.groupby("site"):
        for risk in "risk", "other":
            value, moves = expected(rows, np.ones(len(rows)), risk)
            own = {"site": site, "model": risk}
            assert found.estimate.sel(own).item() == pytest.approx(value)
            assert found.standard_error.sel(own).item() == pytest.approx(
                np.sqrt(45 * moves.var(ddof=1))
            )


@pytest.mark.parametrize("ranges", [1, 5])
def test_horizons_keep_their_order_beside_models(ranges):
    t, horizons = cohort(), [6, 2, 4]
    with key_ranges_of(ranges):
        data = xr.Dataset.from_dataframe(t).chunk(25)
        found = ud.survival_auc(
            "time", risk=["risk", "other"], event="event", horizons=horizons, data=data
        )
    expected = [[area(t, np.ones(90), h, r)[0] for r in ("risk", "other")] for h in horizons]
    np.testing.assert_allclose(found.estimate, expected)
    assert found.estimate.dims == ("horizon", "model") and len(found.pairwise()) == 3


def test_durations_and_narrow_floats():
    t = cohort()
    expected = ud.survival_auc(t.time, risk=t.risk, event=t.event, horizons=3).estimate.item()
    for time, horizon in (
        (pd.to_timedelta(t.time, "D"), pd.Timedelta("3D")),
        ((t.time / 10).astype("f4"), 0.3),
    ):
        found = ud.survival_auc(time, risk=t.risk, event=t.event, horizons=horizon)
        assert found.estimate.item() == pytest.approx(expected)
    with pytest.raises(ValueError, match="horizons must be a duration"):
        ud.survival_auc(pd.to_timedelta(t.time, "D"), risk=t.risk, horizons=3)


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        (ud.concordance, {"horizon": 99}, "followed as long as that"),
        (ud.concordance, {"horizon": 99, "weighting": "uno"}, "followed as long as that"),
        (ud.concordance, {"horizon": [1, 2]}, "is one time"),
        (ud.concordance, {"weighting": "Uno"}, "'harrell' or 'uno'"),
        (ud.concordance, {"weighting": "uno", "between": "site"}, "there is no between"),
        (ud.survival_auc, {"horizons": [2, 99]}, "followed for longer"),
        (ud.survival_auc, {"horizons": 0.5}, "an event by it"),
        (ud.survival_auc, {"horizons": [2, 2]}, "distinct"),
        (ud.survival_auc, {"horizons": np.nan}, "must be a number"),
    ],
)
def test_bad_input(function, options, words):
    with pytest.raises(ValueError, match=words):
        function("time", risk="risk", event="event", data=cohort(), **options)


def test_a_group_that_ends_before_the_horizon_is_marked():
    t = cohort().query("site == 0 or time < 4")
    with quiet():
        found = ud.survival_auc(
            "time", risk="risk", event="event", horizons=4, data=t, groupby="site"
        )
    assert found.to_frame().note.tolist() == ["", "undefined"]


@pytest.mark.parametrize("ranges", [1, 6])
def test_the_colon_values_of_r(data, ranges):
    t = xr.Dataset.from_dataframe(pd.read_csv(data / "survival/colon.csv")).chunk(200)
    with key_ranges_of(ranges):
        uno = ud.concordance(t.time, risk=t.risk, event=t.event, weighting="uno", horizon=1826)
        areas = ud.survival_auc(t.time, risk=t.risk, event=t.event, horizons=[1826, 365])
    assert uno.estimate == pytest.approx(0.6612768673, abs=1e-9)
    assert uno.standard_error * np.sqrt(910 / 911) == pytest.approx(0.01350810676, rel=1e-6)
    np.testing.assert_allclose(areas.estimate, [0.7009840139, 0.6502994012], atol=1e-9)
    np.testing.assert_allclose(areas.standard_error, [0.01743025005, 0.03164467472], rtol=2e-4)

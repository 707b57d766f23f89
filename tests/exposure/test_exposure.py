"""Exposure against full enumeration, and its error bars against fresh samples."""

import warnings
from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from ustat_dask.exposure import Exposure, schemes

MEASURED = {
    "lead": {"rice": [0.1, 0.4, 0.2, 0.9], "fish": [0.0, 1.5, 0.7]},
    "tin": {"fish": [2.0, 0.3, 0.5, 1.1, 0.0], "milk": [0.2, 0.25]},
}
LIMITS = {"lead": 1.0, "tin": 1.2}
OPTIONS = {"body_weight": "kg", "weights": "w"}


def survey(n=40, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({food: rng.gamma(2, 40, n) for food in ("fish", "milk", "rice")})
    table["fish"] *= rng.random(n) < 0.7
    return table.assign(kg=rng.uniform(40, 90, n), w=rng.uniform(0.2, 3, n))


def enumerated(table):
    """Per substance, every exposure: an axis for the consumers, then one a pair."""
    pairs = [(s, food) for s in MEASURED for food in table if food in MEASURED[s]]
    shape = len(table), *(len(MEASURED[s][food]) for s, food in pairs)
    exposures = {s: np.zeros(shape) for s in MEASURED}
    for at in product(*map(range, shape[1:])):
        for (s, food), i in zip(pairs, at):
            exposures[s][:, *at] += table[food] * MEASURED[s][food][i]
    return {s: (e.T / table.kg.to_numpy()).T for s, e in exposures.items()}, pairs


def complete(values, weights):
    """The weighted mean, and the variance from each sample by its projections."""
    shares = weights.to_numpy() / weights.sum()
    averaged = np.tensordot(shares, values, 1)
    mean, n = averaged.mean(), len(values)
    rows = values.reshape(n, -1).mean(axis=1)
    variances = [((shares * (rows - mean)) ** 2).sum() * n / (n - 1)]
    for axis, size in enumerate(averaged.shape):
        projection = np.moveaxis(averaged, axis, 0).reshape(size, -1).mean(axis=1)
        variances.append(projection.var(ddof=1) / size)
    return mean, np.array(variances)


@pytest.fixture(scope="module")
def small():
    table = survey()
    return table, Exposure(table, MEASURED, **OPTIONS), *enumerated(table)


def test_means_and_shares_are_those_of_every_tuple(small):
    table, model, exposures, _ = small
    for substance, values in exposures.items():
        mean, variances = complete(values, table.w)
        result = model.mean(substance)
        assert result.estimate == pytest.approx(mean, rel=1e-12)
        assert result.standard_error == pytest.approx(variances.sum() ** 0.5, rel=1e-12)
        assert (result.design, result.monte_carlo_error) == ("complete", 0)
        assert result.n_tuples == result.n_total
    rice = np.average(table.rice / table.kg, weights=table.w) * 0.4
    assert model.shares().loc["rice", "lead"] == pytest.approx(rice / model.mean("lead").estimate)
    assert model.shares().loc["rice", "tin"] == 0
    assert model.shares().sum().tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("how", ["any", "all"])
def test_exceedance_and_its_breakdown_match_enumeration(small, how):
    table, model, exposures, pairs = small
    event = getattr(np, how)([exposures[s] > LIMITS[s] for s in LIMITS], axis=0)
    share, variances = complete(event, table.w)
    # The order of the limits is not that of the model.
    result = model.exceedance(dict(reversed(LIMITS.items())), how=how, n_tuples=10**6, rng=0)
    assert abs(result.estimate - share) < 4 * result.monte_carlo_error < 0.002
    assert result.n_total == event.size
    parts = result.breakdown
    assert parts.share.is_monotonic_decreasing and parts.share.sum() == pytest.approx(1)
    found = parts[parts.source == "measurements"].set_index(["substance", "food"]).standard_error
    errors = [parts[parts.source == "survey"].standard_error.item(), *found[pairs]]
    assert errors == pytest.approx(np.sqrt(variances), abs=0.001)
    assert (parts.standard_error**2).sum() == pytest.approx(result.standard_error**2)


def test_monte_carlo_error_is_the_spread_about_the_complete_statistic(small):
    table, model, exposures, _ = small
    share, variances = complete(exposures["lead"] > 1, table.w)
    runs = [model.exceedance({"lead": 1}, n_tuples=500, rng=seed) for seed in range(300)]
    scores = [(run.estimate - share) / run.monte_carlo_error for run in runs]
    assert abs(np.mean(scores)) < 0.2 and 0.85 < np.std(scores) < 1.15
    data = np.mean([run.standard_error**2 - run.monte_carlo_error**2 for run in runs])
    assert data == pytest.approx(variances.sum(), rel=0.05)


def test_a_list_of_limits_is_each_limit_on_the_same_tuples(small, monkeypatch):
    model, limits, options = small[1], [1.5, 0.2, 0.8, 0.2], {"n_tuples": 20_000, "rng": 1}
    curve = model.exceedance({"lead": limits}, **options)
    drawn = model.sample(20_000, rng=1)
    for at, limit in enumerate(limits):
        one = model.exceedance({"lead": limit}, **options)
        assert curve.estimate[at] == one.estimate == (drawn.lead > limit).mean()
        assert curve.standard_error[at] == pytest.approx(one.standard_error)
    assert set(curve.breakdown.limit) == set(limits)
    monkeypatch.setattr("ustat_dask._utils.memory.MIB", 1)
    assert model.exceedance({"lead": limits}, **options) == curve


def test_quantiles_match_enumeration(small):
    table, model, exposures, _ = small
    values = exposures["tin"].reshape(len(table), -1)
    weights = np.repeat(table.w.to_numpy(), values.shape[1])
    q = np.array([0.25, 0.5, 0.7])
    result = model.quantile(q, "tin", n_tuples=400_000, rng=0)
    reach = 4 * np.sqrt(q * (1 - q) / 400_000)
    low, high = (
        np.quantile(values.ravel(), q + gap, weights=weights, method="inverted_cdf")
        for gap in (-reach, reach)
    )
    assert (low <= result.estimate).all() and (result.estimate <= high).all()
    assert np.isin(result.estimate, values).all()


def test_quantiles_at_an_atom_and_far_below_the_maximum():
    rng = np.random.default_rng(0)
    amounts = np.concatenate([np.zeros(600), 1 + rng.random(399), [1e30]])
    model = Exposure(pd.DataFrame({"fish": amounts}), {"tin": {"fish": 1.0}})
    result = model.quantile([0.05, 0.8], rng=0)
    assert result.estimate[0] == result.standard_error[0] == 0
    assert result.estimate[1] == np.quantile(amounts, 0.8, method="inverted_cdf")
    # The density there is 0.4.
    assert result.standard_error[1] == pytest.approx((0.16 / 1000) ** 0.5 / 0.4, rel=0.3)


def test_a_limit_is_not_exceeded_by_itself():
    model = Exposure(pd.DataFrame({"fish": [1, 2, 3, 4] * 50}), {"tin": {"fish": [0.5, 0.5]}})
    assert model.exceedance({"tin": 1}, rng=0).estimate == pytest.approx(0.5, abs=0.01)


@pytest.mark.long
def test_intervals_cover():
    rng, repeats = np.random.default_rng(0), 200

    def fresh(n, size):
        table = pd.DataFrame({"a": rng.gamma(4, 1, n), "b": rng.gamma(4, 1, n)})
        return table.assign(w=1 / table.a.clip(2, 6)), dict(zip("ab", rng.random((2, size))))

    table, measured = fresh(10**6, 10**6)
    values = table.a * measured["a"] + table.b * measured["b"]
    limit = np.quantile(values, 0.9, weights=table.w, method="inverted_cdf")
    truths, covered = (np.average(values, weights=table.w), 0.1, limit), np.zeros(3)
    for seed in range(repeats):
        table, measured = fresh(400, 60)
        model, options = Exposure(table, {"x": measured}, weights="w"), {"n_tuples": 4000}
        results = (
            model.mean(),
            model.exceedance({"x": limit}, rng=seed, **options),
            model.quantile(0.9, rng=seed, **options),
        )
        intervals = [result.confidence_interval() for result in results]
        covered += [low <= truth <= high for (low, high), truth in zip(intervals, truths)]
    assert covered / repeats == pytest.approx([0.95] * 3, abs=0.04)


def test_the_default_budget_meets_its_aim_and_its_seed_replays(monkeypatch):
    monkeypatch.setattr("ustat_dask.exposure.data._FEW_TUPLES", 0)
    model = Exposure(survey(3000), {"tin": {"fish": 1.0, "milk": np.arange(2000) / 1000}})
    result = model.exceedance({"tin": 300})
    assert result.converged and result.monte_carlo_error <= result.standard_error / 4
    assert model.exceedance({"tin": 300}, rng=result.seed) == result


@pytest.mark.parametrize(("limit", "share"), [(1e6, 0), (0, 1)])
def test_an_event_never_seen_has_an_interval(limit, share):
    model = Exposure(survey(1000), {"tin": {"milk": [1, 2]}})
    with pytest.warns(UserWarning, match="errors are NaN"):
        result = model.exceedance({"tin": limit}, n_tuples=None if limit else 10**5, rng=0)
    low, high = result.confidence_interval()
    assert result.estimate == share and np.isnan(result.standard_error)
    assert high - low == pytest.approx(1 - 0.025 ** (1 / 1000), rel=0.03)


def test_a_rare_event_grows_the_run_and_warns_of_few_consumers(monkeypatch):
    monkeypatch.setattr("ustat_dask.exposure.data._FEW_TUPLES", 0)
    table = pd.DataFrame({"fish": [1.0] * 1997 + [10.0] * 3})
    model = Exposure(table, {"tin": {"fish": [0.1] * 9 + [1]}})
    with pytest.warns(UserWarning, match="fewer than 30 consumers"):
        result = model.exceedance({"tin": 5}, rng=0)
    assert abs(result.estimate - 1.5e-4) < 4 * result.monte_carlo_error
    assert result.n_tuples > 2e5 and result.approximate and result.standard_error > 1e-4
    assert 0 < result.confidence_interval().low < 1.5e-4 < result.confidence_interval().high


def test_one_light_consumer_gives_no_narrower_interval_than_none():
    table = pd.DataFrame({"fish": [1.0] * 999 + [10.0], "w": [1.0] * 999 + [0.05]})
    model = Exposure(table, {"tin": {"fish": [0.9, 1]}}, weights="w")
    with pytest.warns(UserWarning, match="binomial"):
        one, none = (model.exceedance(limit, n_tuples=2 * 10**6, rng=0) for limit in (5, 50))
    assert one.confidence_interval().high > none.confidence_interval().high > 0.003


def test_mixed_units_are_refused():
    table = pd.DataFrame({"substance": "tin", "food": "fish", "concentration": [1, 900]})
    with pytest.raises(ValueError, match="'tin' .* several units"):
        Exposure(pd.DataFrame({"fish": [1.0, 2.0]}), table.assign(unit=["mg/kg", "ug/kg"]))


def test_weights_are_sampling_weights(small):
    table, model, *_ = small
    unheard = pd.concat([table, table.assign(fish=1e9, w=0)], ignore_index=True)
    for other in table.assign(w=table.w * 1e200), unheard:
        scaled = Exposure(other, MEASURED, **OPTIONS)
        for ask in lambda m: m.mean("tin"), lambda m: m.exceedance({"tin": 1}, rng=0):
            assert ask(scaled).estimate == pytest.approx(ask(model).estimate)
            assert ask(scaled).standard_error == pytest.approx(ask(model).standard_error)


def test_sorted_stores_give_the_same_answers_on_any_scheduler(out_of_core, tmp_path):
    table = survey(1200).sort_values("fish", ignore_index=True)
    table.loc[:199, "w"] = 0
    store = tmp_path / "survey.zarr"
    with warnings.catch_warnings(action="ignore"):
        dataset = xr.Dataset.from_dataframe(table).chunk(index=100)
        dataset.to_zarr(store, consolidated=False, write_empty_chunks=True)
    exposures, _ = enumerated(table)
    share, variances = complete(exposures["tin"] > 1, table.w)
    mean, spread = complete(exposures["tin"][200:], table.w[200:])
    for source in store, dd.from_pandas(table, npartitions=7):
        model = Exposure(source, MEASURED, **OPTIONS)
        assert model.mean("tin").estimate == pytest.approx(mean, rel=1e-12)
        assert model.mean("tin").standard_error == pytest.approx(spread.sum() ** 0.5, rel=1e-12)
        result = model.exceedance({"tin": 1}, n_tuples=10**5, rng=0)
        assert abs(result.estimate - share) < 4 * result.monte_carlo_error
        assert result.standard_error == pytest.approx(variances.sum() ** 0.5, rel=0.05)
        with dask.config.set(scheduler="sync"):
            assert model.exceedance({"tin": 1}, n_tuples=10**5, rng=0) == result
        assert len(model.sample(3, rng=0)) == 3


def test_tasks_share_a_small_survey_on_a_cluster(small, client, monkeypatch):
    table, _, exposures, _ = small
    monkeypatch.setattr(schemes, "_JOB_TUPLES", 2**13)
    model = Exposure(dd.from_pandas(table, npartitions=2), MEASURED, **OPTIONS)
    result = model.exceedance({"tin": 1}, n_tuples=10**5, rng=0)
    share, variances = complete(exposures["tin"] > 1, table.w)
    assert abs(result.estimate - share) < 4 * result.monte_carlo_error
    assert result.standard_error == pytest.approx(variances.sum() ** 0.5, rel=0.05)
    with dask.config.set(scheduler="sync"):
        assert model.exceedance({"tin": 1}, n_tuples=10**5, rng=0) == result


def test_a_region_of_exposures(small, tmp_path):
    table, model, exposures, _ = small
    fitted = model.minimum_volume_set(0.9, substances=["tin", "lead"], n_tuples=50_000, rng=0)
    points = pd.DataFrame({s: values.ravel() for s, values in exposures.items()})
    mass, variances = complete(fitted.contains(points).reshape(exposures["tin"].shape), table.w)
    fresh = fitted.test_mass_
    assert abs(fresh.estimate - mass) < 4 * fresh.monte_carlo_error
    assert fresh.standard_error == pytest.approx(variances.sum() ** 0.5, rel=0.05)
    assert mass == pytest.approx(0.9, abs=0.01) and fresh.n_tuples == 10**6
    assert model.mass_of(fitted, n_tuples=50_000, rng=0).estimate != fitted.mass_
    # The smallest sample has two rows.
    draw = np.sqrt((np.log(1 + 40 * 120) + np.log(80)) / 50_000)
    assert fitted.phi_ == pytest.approx(2 * np.log(3) ** 0.5 + (np.log(40) / 2) ** 0.5 + draw)
    with pytest.raises(ValueError, match="too small for the bound"):
        model.minimum_volume_set(apply_phi="subtract")
    fitted.save(tmp_path / "region")
    assert type(fitted).load(tmp_path / "region").test_mass_ == fresh

"""A survey of households: `cluster`, and the adjusted interval."""

import dask.dataframe as dd
import influence_oracles as oracle
import numpy as np
import pandas as pd
import pytest
from scipy import special

from ustat_dask.exposure import Exposure

RNG = np.random.default_rng(0)
HOMES = RNG.permutation(np.arange(1200) // 4)
SURVEY = pd.DataFrame(
    {
        "fish": RNG.lognormal(size=300)[HOMES] + RNG.random(1200) / 10,
        "weight": RNG.uniform(1, 3, 1200),
        "home": [f"home {number}" for number in HOMES],
    }
)
MEASURED = RNG.lognormal(0, 0.3, 200)
MERCURY = {"mercury": {"fish": MEASURED}}
SHARES = (SURVEY.weight / SURVEY.weight.sum()).to_numpy()


def brute_force(values):
    """From a value for each consumer and measurement: their mean, and both samples' influence."""
    mean = SHARES @ values.mean(axis=1)
    return mean, SHARES * (values.mean(axis=1) - mean), (SHARES @ values - mean) / len(MEASURED)


def error(values):
    _, consumers, measurements = brute_force(values)
    of_measurements = np.sqrt(len(MEASURED)) * measurements.std(ddof=1)
    return np.hypot(oracle.cluster_error([consumers], [HOMES]), of_measurements)


@pytest.mark.parametrize("kind", ["pandas", "dask", "xarray", "array of ids"])
def test_households(kind, out_of_core, monkeypatch):
    monkeypatch.setattr("ustat_dask.exposure.data._FEW_TUPLES", 0)
    survey = {"dask": dd.from_pandas(SURVEY, npartitions=3), "xarray": SURVEY.to_xarray()}.get(
        kind, SURVEY
    )
    cluster = HOMES if kind == "array of ids" else "home"
    foods = ["fish"] if kind == "array of ids" else None
    model = Exposure(survey, MERCURY, foods=foods, weights="weight", cluster=cluster)
    plain = Exposure(survey, MERCURY, foods=["fish"], weights="weight")
    exposures = np.outer(SURVEY.fish, MEASURED)
    assert model.mean().standard_error == pytest.approx(error(exposures), rel=1e-10)
    above, independent = (own.exceedance([1, 3], rng=0) for own in (model, plain))
    assert np.array_equal(above.estimate, independent.estimate)
    assert above.standard_error == pytest.approx([error(exposures > t) for t in (1, 3)], rel=0.05)
    assert "from 300 clusters" in repr(above)
    wide, narrow = (own.quantile(0.5, rng=0) for own in (model, plain))
    assert wide.estimate == narrow.estimate and wide.standard_error > 1.4 * narrow.standard_error


def test_the_adjusted_interval():
    model, exposures = (
        Exposure(SURVEY, MERCURY, foods=["fish"], weights="weight"),
        np.outer(SURVEY.fish, MEASURED),
    )
    mean, *influence = brute_force(exposures)
    weights = [SURVEY.weight.to_numpy(), np.ones(len(MEASURED))]
    reach = np.subtract(model.mean().confidence_interval(), mean)
    assert reach == pytest.approx(
        oracle.hall_interval(mean, influence, weights=weights) - mean, rel=0.02
    )
    share = model.exceedance(5, n_tuples=10**6, rng=0)
    low, high = special.logit(share.confidence_interval()) - special.logit(share.estimate)
    normal = 1.96 * share.standard_error / share.estimate / (1 - share.estimate)
    assert -low == pytest.approx(high) and normal < high < 1.2 * normal


def test_a_limit_that_none_passes_has_as_many_trials_as_clusters():
    model = Exposure(SURVEY, MERCURY, foods=["fish"], cluster="home")
    with pytest.warns(UserWarning, match="binomial"):
        high = model.exceedance(1e6, n_tuples=10**6, rng=0).confidence_interval().high
    assert (1 - high) ** 300 == pytest.approx(0.025, rel=0.01)


def test_bad_ids():
    with pytest.raises(ValueError, match="cluster: the survey has no column 'house'"):
        Exposure(SURVEY, MERCURY, foods=["fish"], cluster="house")
    with pytest.raises(ValueError, match="cluster has a NaN or missing value in row 7"):
        Exposure(SURVEY, MERCURY, foods=["fish"], cluster=SURVEY.home.mask(SURVEY.index == 7))
    with pytest.warns(UserWarning, match="the survey lies in one cluster"):
        alone = Exposure(SURVEY, MERCURY, foods=["fish"], cluster=0 * HOMES).mean()
    assert np.isnan(alone.standard_error)

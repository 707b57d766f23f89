"""Groups, strata, the chronic model and the foods of a tail, against loops and fresh surveys."""

import itertools
import json
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import quiet
from scipy import stats
from test_exposure import MEASURED, OPTIONS, complete, enumerated, survey

from ustat_dask.cli import main
from ustat_dask.exposure import Exposure

TABLE = survey(360).assign(
    age=np.random.default_rng(1).choice(["child", "adult", "old"], 360),
    sex=np.arange(360) % 2,
    stratum=np.arange(360) // 30,
    psu=np.arange(360) // 10 % 3,
)
TABLE["rice"] *= 1 + TABLE.stratum / 6 + TABLE.psu / 4 + (TABLE.age == "child")
EXPOSURES = enumerated(TABLE)[0]["lead"][:, :, :, 0, 0]  # by consumer, fish and rice
FOODS = ["fish", "milk", "rice"]
DESIGNS = {
    "plain": {},
    "clusters": {"cluster": TABLE.stratum * 3 + TABLE.psu},
    "strata": {"strata": "stratum"},
    "both": {"strata": "stratum", "cluster": "psu"},
}


def influence(part, whole, members=True):
    """A ratio of weighted sums, and the influence of each consumer and each food's measurements."""
    weights = (TABLE.w * members).to_numpy()[:, None, None]
    part, whole = part * weights, whole * weights * np.ones(EXPOSURES.shape)
    ratio = part.sum() / whole.sum()
    residuals = (part - ratio * whole) / whole.sum()
    return ratio, [residuals.sum(axis=axes) for axes in [(1, 2), (0, 2), (0, 1)]]


def error(consumers, *measurements, design):
    """As survey packages have it: clusters about the mean of their stratum."""
    strata = TABLE.stratum * (design in ("strata", "both"))
    clusters = TABLE.stratum * 3 + TABLE.psu if design in ("clusters", "both") else TABLE.index
    sums = pd.Series(consumers).groupby([strata, clusters]).sum().groupby(level=0)
    return np.sqrt(
        (sums.var() * sums.size()).sum() + sum(len(m) * m.var(ddof=1) for m in measurements)
    )


def model_of(design, table=TABLE, **options):
    return Exposure(table, MEASURED, foods=FOODS, **OPTIONS, **DESIGNS[design], **options)


@pytest.mark.parametrize("n_tuples", [None, 400_000])
@pytest.mark.parametrize("design", DESIGNS)
def test_groups_and_their_differences(design, n_tuples):
    model, options = model_of(design), {"n_tuples": n_tuples, "rng": 0, "groupby": "age"}
    above = EXPOSURES > 1.5
    fish = (TABLE.fish / TABLE.kg).to_numpy()[:, None, None] * np.array([0, 1.5, 0.7])[:, None]
    with quiet():
        foods = model.shares(above={"lead": 1.5}, **options)
        questions = [
            (model.mean("lead", groupby="age"), EXPOSURES, 1, ()),
            (model.exceedance({"lead": [1.5, 2]}, **options), above, 1, (1.5,)),
            (foods, fish * above, EXPOSURES * above, ("fish",)),
        ]
    for result, part, whole, point in questions:
        assert (result.design == "complete") == (n_tuples is None or not point)
        frame, found = result.to_frame(), {}
        for age in "adult", "child":
            value, found[age] = influence(part, whole, TABLE.age == age)
            row = frame.loc[(age, *point)] if point else frame.loc[age]
            assert row.estimate == pytest.approx(value, abs=0.005 if n_tuples else 1e-12)
            assert row.standard_error == pytest.approx(error(*found[age], design=design), rel=0.02)
            assert row.n == (TABLE.age == age).sum()
        gaps = map(np.subtract, found["adult"], found["child"])
        pair = result.pairwise("age").loc[(*point, "adult", "child")]
        assert pair.standard_error == pytest.approx(error(*gaps, design=design), rel=0.05)
        assert "child" in repr(result) and set(result.breakdown.index) == set(TABLE.age)


@pytest.mark.parametrize("design", DESIGNS)
def test_few_combinations_are_exact(design, out_of_core):
    model = model_of(design, dd.from_pandas(TABLE, 4) if design != "clusters" else TABLE)
    share, sources = influence(EXPOSURES > 1.5, 1)
    result = model.exceedance({"lead": 1.5})
    assert (result.design, result.monte_carlo_error, result.n_tuples) == ("complete", 0, 360 * 12)
    assert result.estimate == pytest.approx(share, rel=1e-12)
    assert result.standard_error == pytest.approx(error(*sources, design=design), rel=1e-9)
    mean = model.mean("lead")
    assert mean.standard_error == pytest.approx(error(*influence(EXPOSURES, 1)[1], design=design))
    assert design != "both" or "36 clusters in 12 strata" in repr(mean)
    weights, q = TABLE.w.repeat(12), [0.1, 0.5, 0.9]
    expected = np.quantile(EXPOSURES.ravel(), q, weights=weights, method="inverted_cdf")
    with quiet():
        np.testing.assert_allclose(model.quantile(q, "lead").estimate, expected, rtol=1e-14)


def test_clusters_keep_their_own_tuples_when_some_consumers_are_never_drawn():
    table = pd.DataFrame({"fish": np.arange(2000) // 20 % 2, "w": np.arange(2000) % 4 == 0})
    model = Exposure(table, {"tin": {"fish": 1}}, weights="w", cluster=np.arange(2000) // 20)
    drawn = model.exceedance(0.5, n_tuples=10**5, rng=0)
    assert drawn.standard_error == pytest.approx(np.sqrt(0.25 / 99), rel=0.02)


def small_survey():
    i = np.arange(120)
    fish = i * 37 % 23 + i // 10 * 7 % 5 * 3
    return pd.DataFrame({"fish": fish, "w": 1 + i % 3, "stratum": i // 30, "psu": i // 10})


def small_model(table, **design):
    return Exposure(table, {"tin": {"fish": 1}}, foods=["fish"], weights="w", **design)


# The figures of the next two are from svymean, with confint on degf, of R's survey 4.5.
def test_a_group_has_the_degrees_of_freedom_of_its_own_clusters():
    table = small_survey()
    model = small_model(table, cluster="psu", strata="stratum")
    row = model.mean(groupby=table.psu.isin([0, 1, 3, 4, 6])).to_frame(method="normal").iloc[1]
    expected = [2.11248027411, 7.230318610924, 25.40885664681]
    assert row[["standard_error", "low", "high"]].tolist() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("design", "absent", "error", "low"),
    [
        ({"cluster": "psu", "strata": "stratum"}, None, 1.340321999608, 12.78973300388),
        ({"cluster": "psu", "strata": "stratum"}, 5, 1.413872784805, 13.07806636906),
        ({"cluster": "psu"}, None, 1.272313215307, 13.12420040217),
        ({"strata": "stratum"}, None, 0.7868046819378, 14.39917410114),
    ],
)
def test_a_cluster_without_weight_stays_in_the_design(design, absent, error, low):
    table = small_survey().query("psu != @absent").reset_index(drop=True)
    model = small_model(table.assign(w=table.w * (table.psu != 4)), **design)
    found = model.mean()
    assert (found.standard_error, found.confidence_interval(method="normal").low) == pytest.approx(
        (error, low)
    )
    if "strata" not in design:
        assert model.exceedance(15).standard_error == pytest.approx(0.06324351110375)


def test_a_stratum_without_weight_may_have_one_cluster():
    table, design = small_survey().query("psu < 10"), {"cluster": "psu", "strata": "stratum"}
    found = small_model(table.assign(w=table.w * (table.psu < 9)), **design).mean()
    expected = small_model(table.query("psu < 9"), **design).mean()
    assert found.confidence_interval() == pytest.approx(expected.confidence_interval())


def test_several_keys_and_groups_in_a_store(tmp_path, out_of_core):
    with warnings.catch_warnings(action="ignore"):
        TABLE.to_xarray().chunk(index=100).to_zarr(tmp_path / "s.zarr", write_empty_chunks=True)
    model = model_of("both", tmp_path / "s.zarr")
    result = model.mean("lead", groupby=["age", "sex"])
    own = (TABLE.age == "old") & (TABLE.sex == 1)
    assert result.to_frame().estimate["old", 1] == pytest.approx(influence(EXPOSURES, 1, own)[0])
    assert len(result.pairwise("sex")) == 3
    shares = model.shares(groupby=["age", "sex"]).loc["old", 1]
    with quiet():
        alone = Exposure(TABLE[own], MEASURED, foods=model.foods, **OPTIONS).shares()
    pd.testing.assert_frame_equal(shares, alone)


def test_the_chronic_model():
    model, sampled = model_of("plain", concentration="mean"), model_of("plain")
    chronic = EXPOSURES.mean(axis=(1, 2))
    assert model.mean("lead").standard_error == pytest.approx(
        sampled.mean("lead").standard_error, rel=1e-14
    )
    assert model.exceedance({"lead": 1.5}).estimate == pytest.approx(
        complete(chronic > 1.5, TABLE.w)[0]
    )
    expected = np.quantile(chronic, 0.8, weights=TABLE.w, method="inverted_cdf")
    assert model.quantile(0.8, "lead").estimate == pytest.approx(expected)
    assert np.isin(model.sample(50, rng=0).lead.round(9), chronic.round(9)).all()
    # With one food, a quantile is as uncertain as the mean concentration.
    values = np.random.default_rng(0).lognormal(size=40)
    large = Exposure(survey(10**5), {"tin": {"rice": values}}, concentration="mean").quantile(0.95)
    relative = values.std(ddof=1) / np.sqrt(40) / values.mean()
    assert large.standard_error / large.estimate == pytest.approx(relative, rel=0.01)


def test_a_group_with_nobody_above_the_limit():
    table = pd.DataFrame({"fish": np.arange(400.0), "half": np.arange(400) // 200})
    model = Exposure(table, {"tin": {"fish": [0.9, 1.1] * 20}}, foods=["fish"])
    with pytest.warns(UserWarning, match="in the group 0: no exposure lies"):
        result, foods = (
            model.exceedance(300, groupby="half"),
            model.shares(above=300, groupby="half"),
        )
    assert result.confidence_interval().high.sel(half=0) == pytest.approx(1 - 0.025 ** (1 / 200))
    assert result.to_frame().high[0] == pytest.approx(
        result.confidence_interval().high.item(0), rel=1e-14
    )
    np.testing.assert_array_equal(foods.estimate, [[np.nan], [1]])


def test_a_rare_share_of_a_national_survey_has_a_useful_interval():
    table = pd.DataFrame({"fish": np.random.default_rng(0).random(6000)})
    design = {"strata": np.arange(6000) // 400, "cluster": np.arange(6000) % 2}
    model = Exposure(table, {"tin": {"fish": 1}}, **design)
    with pytest.warns(UserWarning, match="binomial"):
        high = model.exceedance([0.99, table.fish.nlargest(2).min(), 1]).confidence_interval().high
    assert high[0] > high[1] > high[2] >= 0.999 * (1 - 0.025 ** (1 / 6000))


@pytest.mark.long
def test_a_rare_exceedance_of_a_small_survey_is_covered():
    rng, covered, limit = np.random.default_rng(0), 0, np.exp(stats.norm.isf(0.007))
    design = {"strata": np.arange(1200) // 80, "cluster": np.arange(1200) // 40, "weights": "w"}
    for _ in range(2000):
        z = 0.05**0.5 * rng.normal(size=30).repeat(40) + 0.95**0.5 * rng.normal(size=1200)
        table = pd.DataFrame({"fish": np.exp(z), "w": rng.lognormal(0, 0.8, 1200)})
        with quiet():
            found = Exposure(table, {"tin": {"fish": 1}}, **design).exceedance(limit)
        low, high = found.confidence_interval()
        covered += low <= 0.007 <= high
    print(covered / 20)
    assert 0.93 <= covered / 2000 <= 0.985


def test_refusals():
    model, chronic = model_of("plain"), model_of("plain", concentration="mean")
    for message, call in {
        "stratum 7 has only one cluster": lambda: model_of(
            "both", TABLE.assign(psu=TABLE.psu * (TABLE.stratum != 7))
        ),
        "strata has a NaN or missing value in row 3": lambda: model_of(
            "strata", TABLE.assign(stratum=TABLE.stratum.mask(TABLE.index == 3))
        ),
        "groupby: the survey has no column 'agee'": lambda: model.mean("tin", groupby="agee"),
        "256 groups at most": lambda: model.mean("tin", groupby="kg"),
        "differ in length": lambda: model.mean("tin", groupby=np.arange(5)),
        "no exposure lies above": lambda: model.shares(above={"tin": 1e9}),
        "one limit of one substance": lambda: model.shares(above={"tin": 1, "lead": 1}),
        "'sampled' or 'mean'": lambda: model_of("plain", concentration="chronic"),
        "drop n_tuples": lambda: chronic.quantile(0.5, "tin", n_tuples=9),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.fixture
def files(tmp_path):
    rows = [(s, food, v) for s in MEASURED for food, own in MEASURED[s].items() for v in own]
    measured = pd.DataFrame(rows, columns=["substance", "food", "concentration"])
    measured.assign(unit="mg/kg").to_csv(tmp_path / "measured.csv", index=False)
    TABLE.to_csv(tmp_path / "survey.csv", index=False)
    return [str(tmp_path / name) for name in ("survey.csv", "measured.csv")]


def test_results_carry_the_unit(files):
    pd.read_csv(files[1]).rename(columns=str.title).to_csv(files[1], index=False)
    result = Exposure(*files, foods=FOODS, **OPTIONS).mean("tin")
    assert result.unit == "mg/kg x amount / body weight" == result.to_frame().unit.item()
    assert result.unit in repr(result) and result.to_dataset().attrs["unit"] == result.unit


@pytest.mark.parametrize("grouped", [False, True])
def test_the_command_writes_a_report(files, tmp_path, capsys, grouped):
    words = [
        "--body-weight",
        "kg",
        "--weight",
        "w",
        "--strata",
        "stratum",
        "--cluster",
        "psu",
        "--limit",
        "lead=1.5",
    ]
    words += ["--output", str(tmp_path / "report.csv")]
    words += ["--groupby", "age", "--output-pairs", str(tmp_path / "pairs.parquet")] * grouped
    assert main(["exposure", *files, *words]) == 0
    shown = capsys.readouterr().out
    assert "mg/kg x amount / body weight" in shown
    for substance, food in itertools.product(MEASURED, FOODS):
        assert (f"{substance} in {food}" in shown) == (food not in MEASURED[substance])
    report = pd.read_csv(tmp_path / "report.csv")
    expected = model_of("both").exceedance({"lead": 1.5}, groupby="age" if grouped else None)
    rows = report[report.question == "share above"]
    np.testing.assert_allclose(rows[["estimate", "low"]], expected.to_frame()[["estimate", "low"]])
    assert len(report) == (2 * 3 + 1 + 2) * (3 if grouped else 1)
    if grouped:
        pairs = pd.read_parquet(tmp_path / "pairs.parquet").query("question == 'share above'")
        np.testing.assert_allclose(pairs.pvalue_adjusted, expected.pairwise("age").pvalue_adjusted)
    assert main(["exposure", *files, *words, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["rows"]) == len(report)
    assert main(["exposure", *files, "--limit", "1.5"]) == 1
    assert "SUBSTANCE=NUMBER" in capsys.readouterr().err


@pytest.mark.parametrize("keys", [["age"], ["sex", "age"]])
def test_the_command_sorts_ages_by_their_numbers(files, capsys, keys):
    ages = ["<1", "1-2", "3-9", "10-17", "65+"]
    table = TABLE.assign(age=np.take(ages, np.arange(360) // 2 % 5))
    table.to_csv(files[0], index=False)
    words = ["--body-weight", "kg", "--weight", "w", "--q", "0.5", "--pairwise", "--json"]
    assert main(["exposure", *files, *words, *(f"--groupby={key}" for key in keys)]) == 0
    found = json.loads(capsys.readouterr().out)
    rows = pd.DataFrame(found["rows"]).query("question == 'mean' and substance == 'lead'")
    assert rows.age.tolist() == ages * len(keys)
    expected = model_of("plain", table).mean("lead", groupby=keys)
    np.testing.assert_allclose(rows.set_index(keys).estimate.sort_index(), expected.estimate)
    if keys == ["age"]:
        pair = next(own for own in found["pairs"] if (own["first"], own["second"]) == (*ages[2:4],))
        other = expected.pairwise("age").loc["10-17", "3-9"]
        assert (-pair["estimate"], pair["pvalue"]) == pytest.approx((other.estimate, other.pvalue))


def test_the_command_warns_only_of_shares_that_it_shows(files, capsys, monkeypatch):
    def warnings_at(limit):
        words = ["--body-weight", "kg", "--weight", "w", "--limit", f"lead={limit}"]
        assert main(["exposure", *files, *words]) == 0
        shown = capsys.readouterr()
        assert "warning" in shown.err
        return "food's share" in shown.out, "foods" in shown.err

    rare = np.quantile(EXPOSURES, 0.998)
    assert (warnings_at(rare), warnings_at(1e9)) == ((True, True), (False, False))
    monkeypatch.setattr("ustat_dask.cli.exposure.MOST_ROWS", 3)
    assert warnings_at(rare) == (False, False)


def fresh(rng, each=10, measurements=60):
    """Thirty strata of two clusters. Children eat more, and weigh more in the survey."""
    stratum, psu = np.divmod(np.arange(60).repeat(each), 2)
    level = (1 + stratum / 15) * rng.gamma(20, 1 / 20, 60).repeat(each)
    child = rng.random(len(level)) < 0.4
    a, b = rng.gamma(4, 1 / 4, (2, len(level))) * level
    table = pd.DataFrame({"a": a * (1 + child / 2), "b": b, "stratum": stratum, "psu": psu})
    values = rng.gamma(3, 1 / 3, (2, measurements))
    return table.assign(child=child, w=1.0 + child), dict(zip("ab", values))


@pytest.mark.long
@pytest.mark.parametrize("concentration", ["sampled", "mean"])
def test_intervals_cover(concentration):
    rng, repeats = np.random.default_rng(0), 1000
    table = pd.concat([fresh(rng)[0] for _ in range(3000)])
    a, b = rng.gamma(3, 1 / 3, (2, len(table))) if concentration == "sampled" else (1, 1)
    values, w = (table.a * a + table.b * b).to_numpy(), table.w.to_numpy()
    limit, child = np.quantile(values, 0.8, weights=w, method="inverted_cdf"), table.child
    tail = w * (values > limit)
    truths = {
        "mean": np.average(values, weights=w),
        "share above": 0.2,
        "quantile": limit,
        "food's share": np.sum(tail * table.a * a) / np.sum(tail * values),
        "difference of means": values[~child].mean() - values[child].mean(),
        "difference of shares": np.mean(values[~child] > limit) - np.mean(values[child] > limit),
    }
    covered = pd.Series(0, list(truths))
    for seed in range(repeats):
        table, measured = fresh(rng)
        design = {"weights": "w", "strata": "stratum", "cluster": "psu", "foods": ["a", "b"]}
        model = Exposure(table, {"x": measured}, concentration=concentration, **design)
        options = {"n_tuples": 20_000, "rng": seed} if concentration == "sampled" else {}
        with quiet():
            frames = [
                model.mean().to_frame(),
                model.exceedance(limit, **options).to_frame(),
                model.quantile(0.8, **options).to_frame(),
                model.shares(above=limit, **options).to_frame(),
                model.mean(groupby="child").pairwise("child"),
                model.exceedance(limit, groupby="child", **options).pairwise("child"),
            ]
        covered += [f.low.iloc[0] <= t <= f.high.iloc[0] for f, t in zip(frames, truths.values())]
    print(covered / repeats)
    assert covered.between(0.92 * repeats, 0.97 * repeats).all(), covered.to_dict()

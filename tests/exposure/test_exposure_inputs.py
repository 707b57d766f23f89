"""What Exposure takes, what it refuses, and how it shows itself."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback

from ustat_dask.exposure import Exposure

TABLE = pd.DataFrame(
    {"rice": [100, 0, 250], "fish": [0.0, 30, 10], "tea": [1.0, 2, 3], "kg": [50.0, 60, 100]}
)
MEASURED = {"lead": {"fish": [1.0, 3.0], "rice": [0.0, 0.1, 0.2]}, "tin": {"fish": [0.0, 4.0]}}
LEAD = (10 / 50 + 60 / 60 + 45 / 100) / 3
LONG = pd.DataFrame(
    [(s, food, v) for s, foods in MEASURED.items() for food in foods for v in foods[food]],
    columns=["substance", "food", "concentration"],
)
MATRIX = xr.DataArray(TABLE.drop(columns="kg"), dims=("person", "food"))
KG = xr.DataArray(TABLE.kg, dims="person")


@pytest.mark.parametrize(
    ("survey", "body_weight"),
    [
        (TABLE[["kg", "tea", "fish", "rice"]], "kg"),
        (TABLE.astype({"rice": "uint8", "fish": "Float32"}), "kg"),
        (TABLE.drop(columns="kg"), [50, 60, 100]),
        (TABLE.drop(columns="kg"), da.from_array(TABLE.kg.to_numpy(), 2)),
        (dd.from_pandas(TABLE, npartitions=2), "kg"),
        (dd.from_pandas(TABLE, npartitions=3).drop(columns="kg"), TABLE.kg),
        (TABLE.to_xarray(), "kg"),
        (TABLE.to_xarray().set_coords("kg").chunk(2), "kg"),
        (MATRIX.T.chunk(1), KG),
        (xr.Dataset({"grams": MATRIX, "kg": KG}), "kg"),
    ],
)
def test_foods_match_by_name(survey, body_weight):
    for contamination in MEASURED, LONG[::-1]:
        model = Exposure(survey, contamination, body_weight=body_weight)
        assert model.mean("lead").estimate == pytest.approx(LEAD)
        assert set(model.foods) == {"rice", "fish", "tea"}


def test_a_lazy_survey_is_not_read_until_a_question_is_asked():
    ran = []
    with Callback(start=ran.append):
        model = Exposure(dd.from_pandas(TABLE, npartitions=2), MEASURED)
        assert "4 foods" in repr(model) and len(model.summary()) == 8
    assert not ran


def test_the_summary_lists_what_was_not_measured():
    model = Exposure(TABLE.assign(name="x"), MEASURED, foods=["rice", "fish", "tea"])
    counts = model.summary().measurements
    assert list(counts[counts == 0].index) == [("lead", "tea"), ("tin", "rice"), ("tin", "tea")]
    assert "not measured, so 0: 'rice', 'tea'" in repr(model)


def test_views_keep_names_as_text():
    model = Exposure(TABLE.rename(columns={"tea": "<i>"}), {"<b>": {"<i>": [1, 2, 4]}})
    for html in model._repr_html_(), model.mean()._repr_html_():
        assert "&lt;b&gt;" in html and "<b>" not in html and "<i>" not in html
    assert "<b> in <i> 6" in repr(model.mean()) and "survey 3" in repr(model.mean())
    assert "limit" in repr(model.exceedance({"<b>": [2, 3]}, rng=0))


@pytest.mark.parametrize(("choice", "share"), [("zero", 0), ("half", 0.5), ("limit", 1)])
def test_non_detects(choice, share):
    tin = LONG[LONG.substance == "tin"]
    ways = [
        (tin.assign(detection_limit=[0.6, np.nan]), None),
        (tin.assign(concentration=[np.nan, 4], detected=[False, True]), {"tin": 0.6}),
        (tin.assign(concentration=[0.6, 4], detected=[False, True], detection_limit=0.6), None),
        ({"tin": MEASURED["tin"]}, {"tin": {"fish": [0.6, 9]}}),
    ]
    for contamination, limits in ways:
        model = Exposure(TABLE, contamination, non_detects=choice, detection_limits=limits)
        assert model.mean().estimate == pytest.approx(40 / 3 * (4 + 0.6 * share) / 2)
        assert model.summary().non_detects["tin", "fish"] == 1


def test_one_measurement_warns_and_a_known_value_does_not():
    known = Exposure(TABLE, {"tin": {"fish": 2}}).mean()
    assert known.standard_error == pytest.approx(2 * TABLE.fish.sem()) and not known.approximate
    with pytest.warns(UserWarning, match="'tin', 'fish'"):
        single = Exposure(TABLE, {"tin": {"fish": [2]}}).mean()
    assert single.approximate and single.breakdown.standard_error.isna().sum() == 1
    assert np.isnan(Exposure(TABLE[1:2], MEASURED).mean("tin").standard_error)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fish": [1, 2, -1]}, "'fish' has a negative value in row 2"),
        ({"tea": [1, 2, np.nan]}, "'tea' has a NaN or missing value in row 2"),
        ({"rice": pd.array([1, None, 2], "Int64")}, "'rice' has a NaN"),
        ({"rice": [1, np.inf, 2]}, "'rice' has an infinite"),
        ({"tea": list("abc")}, "'tea' holds text"),
        ({"kg": [50, 0, 60]}, r"body_weight \('kg'\) has a 0 in row 1"),
        ({"w": [1, -1, 1]}, "weights .* negative"),
        ({"w": 0}, "weights are all 0"),
        ({"fish": 1e308}, "overflow"),
    ],
)
def test_bad_surveys(change, message, lazy):
    table = TABLE.assign(**{"w": 1, **change})
    table = dd.from_pandas(table, npartitions=2) if lazy else table
    with pytest.raises((ValueError, TypeError), match=message):
        Exposure(table, MEASURED, body_weight="kg", weights="w").mean("lead")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"contamination": {"tin": {"cod": [1, 2]}}}, "measurements of 'cod', which the survey"),
        ({"contamination": {"tin": {"fish": [1, -2]}}}, "'tin' in 'fish' has a negative"),
        ({"contamination": {"tin": {"fish": [1, None]}}}, "'tin' in 'fish' has a NaN"),
        ({"contamination": {"tin": {"fish": ["<0.1", "2"]}}}, "'fish' holds text"),
        ({"contamination": {"tin": {"fish": [[1, 2]]}}}, "'fish' must be a list"),
        ({"contamination": {"tin": {"fish": []}}}, "no measurement of 'tin'"),
        ({"contamination": {"fish": [1, 2]}}, "must be {substance: {food"),
        ({"contamination": LONG.drop(columns="food")}, "lacks the columns 'food'"),
        ({"contamination": LONG.assign(food=None)}, "no food in row 0"),
        ({"contamination": LONG.assign(concentration=np.nan)}, "'lead' in 'fish' has a NaN"),
        ({"contamination": LONG.assign(detection_limit=1)}, "'rice' has non-detects; choose"),
        ({"contamination": LONG.assign(detected=2)}, "True or False"),
        ({"non_detects": "half"}, "'rice' has non-detects, .* needs their limits"),
        ({"non_detects": "third"}, "non_detects must be"),
        ({"non_detects": "half", "detection_limits": {"lead": [1, 1]}}, "3 measurements but 2"),
        ({"non_detects": "half", "detection_limits": {"lead": 0}}, "limit of 'lead' in 'rice'"),
        ({"detection_limits": {"tin": {"rice": 1}}}, "'tin' in 'rice', which has no"),
        ({"consumption": TABLE.to_numpy()}, "must name its foods"),
        ({"consumption": TABLE[:0]}, "0 rows"),
        ({"consumption": TABLE[["rice", "fish", "fish"]]}, "more than one column named 'fish'"),
        ({"consumption": MATRIX.drop_vars("food")}, "as its coordinate"),
        ({"body_weight": "mass"}, "no column 'mass'"),
        ({"body_weight": 70}, "one value a consumer"),
        ({"body_weight": [70, 80]}, "differ in length"),
        ({"weights": TABLE.kg[::-1]}, "indexes"),
        ({"foods": ["rice"]}, "measurements of 'fish'"),
        ({"foods": ["rice", "fish", "kg"], "body_weight": "kg"}, "given twice"),
    ],
)
def test_bad_models(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Exposure(**{"consumption": TABLE, "contamination": MEASURED, **arguments})


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.mean(), "name one of the substances 'lead', 'tin'"),
        (lambda m: m.mean("zinc"), "no substance 'zinc'"),
        (lambda m: m.exceedance(0.5), "limits must be"),
        (lambda m: m.exceedance({}), "name some"),
        (lambda m: m.exceedance({"lead": 1, "tin": 1}), "'any' or 'all'"),
        (lambda m: m.exceedance({"lead": [1, 2], "tin": 1}, how="any"), "one limit each"),
        (lambda m: m.exceedance({"lead": np.nan}), "limit of 'lead' must be finite"),
        (lambda m: m.exceedance({"lead": 1}, n_tuples=0), "n_tuples"),
        (lambda m: m.quantile(95, "tin"), "between 0 and 1"),
        (lambda m: m.quantile("tin", 0.5), "q must be a number"),
        (lambda m: m.sample(10**10), "too many to gather"),
        (lambda m: m.minimum_volume_set(95), "mass must lie"),
        (lambda m: m.minimum_volume_set(substances="tin"), "list of names"),
    ],
)
def test_bad_questions(ask, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ask(Exposure(TABLE, MEASURED))

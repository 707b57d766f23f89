"""What the forest plot and the ROC plot draw, read back from their axes."""

from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import roc_auc_score

import ustat_dask as ud

INDEX = pd.MultiIndex.from_product([["fr", r"$\bad$"], ["_old", "$new^$"]], names=["site", "model"])
ESTIMATES = np.array([0.6, 0.7, np.nan, 0.8])
FRAME = pd.DataFrame(
    {"estimate": ESTIMATES, "low": ESTIMATES - 0.1, "high": ESTIMATES + 0.05}, INDEX
).assign(note=["", "", "undefined", "few clusters"])


@pytest.fixture(autouse=True)
def figures():
    matplotlib.use("Agg")
    yield
    ud.plot.axes.pyplot().close("all")


def shown(texts):
    return [text.get_text().replace(r"\$", "$") for text in texts]


def test_models_stand_side_by_side_within_their_group():
    asked = []
    result = SimpleNamespace(kernel="auc", to_frame=lambda *own: asked.append(own) or FRAME)
    ax = ud.plot.intervals(result, 0.9, "adjusted")
    ax.figure.canvas.draw()  # fails on a label that is taken for mathematics
    assert (asked, ax.get_xlabel()) == ([(0.9, "adjusted")], "auc, with 90% interval")
    assert shown(ax.get_yticklabels()) == ["fr", r"$\bad$"]
    assert shown(ax.get_legend().get_texts()) == ["_old", "$new^$", "has a note"]
    bars = np.array([bar for own in ax.collections for bar in own.get_segments()])
    np.testing.assert_allclose(bars[..., 0], [[0.5, 0.65], [0.6, 0.75], [0.7, 0.85]])
    assert bars[:, 0, 1].round().tolist() == [0, 0, 1] and bars[0, 0, 1] < bars[1, 0, 1]
    hollow = [x for line in ax.lines if line.get_mfc() == "white" for x in line.get_xdata()]
    np.testing.assert_array_equal(hollow, [np.nan, 0.8])
    assert ax.get_xlim()[0] > 0


def test_differences_get_a_line_at_zero():
    pairs = FRAME.rename_axis(["first", "second"]).assign(pvalue=0.5, note="")
    ax = ud.plot.intervals(pairs)
    assert shown(ax.get_yticklabels())[0] == "fr \N{MINUS SIGN} _old"
    assert list(ax.lines[-1].get_xdata()) == [0, 0] and ax.get_xlim()[0] <= 0
    assert ax.get_legend() is None


def test_a_label_stays_with_its_row_in_any_order():
    days = pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-01", "2020-01-02"])
    index = pd.MultiIndex.from_arrays([days, [1] * 4, list("abab")], names=["day", "k", "model"])
    ax = ud.plot.intervals(FRAME.set_axis(index))
    labels = shown(ax.get_yticklabels())
    drawn = {x: labels[round(y)] for line in ax.lines for x, y in line.get_xydata() if x > 0}
    assert drawn == {0.6: "2020-01-02, 1", 0.7: "2020-01-01, 1", 0.8: "2020-01-02, 1"}


DAYS = pd.date_range("2020-01-01", periods=300)


@pytest.mark.parametrize(
    "days",
    [DAYS, DAYS.tz_localize("Asia/Tokyo"), DAYS.to_period(), DAYS.date, pd.CategoricalIndex(DAYS)],
)
def test_dates_get_a_line_with_a_band_for_each_model(days):
    index = pd.MultiIndex.from_product([days, ["a", "b"]], names=["day", "model"])
    values = np.where(np.isin(np.arange(600), [2, 6]), np.nan, np.arange(600.0))
    frame = pd.DataFrame({"estimate": values, "low": values - 1, "high": values + 2}, index)
    ax = ud.plot.intervals(frame.sample(frac=1, random_state=0))
    ax.figure.canvas.draw()
    lines = [line for line in ax.lines if line.get_linestyle() == "-"]
    drawn = dict(zip(shown(ax.get_legend().get_texts()), lines))
    for model, expected in ("a", values[::2]), ("b", values[1::2]):
        np.testing.assert_array_equal(drawn[model].get_xdata(), DAYS)
        np.testing.assert_array_equal(drawn[model].get_ydata(), expected)
    bands = [own for own in ax.collections if not hasattr(own, "get_segments")]
    edges = set(bands[lines.index(drawn["b"])].get_paths()[0].vertices[:, 1])
    assert edges == {*(values[1::2] - 1), *(values[1::2] + 2)}
    (lone,) = (line for line in ax.lines if line not in lines)
    assert lone.get_ydata().tolist() == [0, 4] and ax.get_xlabel() == "day"


def test_the_dates_of_a_climate_model_are_drawn_as_years():
    months = xr.date_range("2000-01-01", periods=4, freq="MS", calendar="360_day", name="time")
    ax = ud.plot.intervals(FRAME.set_axis(months))
    np.testing.assert_allclose(ax.lines[0].get_xdata(), 2000 + np.arange(4) / 12)
    assert shown(ax.get_legend().get_texts()) == ["has a note"]


def curve_of(y, score):
    """From the definition, for scores without ties."""
    negatives, positives = np.sort(score[y == 0])[::-1], score[y == 1]
    tpr = np.array([(positives > cut).mean() for cut in [*negatives, -np.inf]])
    rates = {"tpr": tpr, "tpr_left": np.r_[0, tpr[:-1]], "low": tpr * 0.9, "high": tpr**0.5}
    fpr = np.linspace(0, 1, len(tpr))
    return xr.Dataset({key: ("fpr", own) for key, own in rates.items()}, {"fpr": fpr})


Y = np.arange(40) % 2
SCORES = np.random.default_rng(0).normal(size=(2, 40)) + Y
CURVES = xr.concat([curve_of(Y, s) for s in SCORES], pd.Index(["_a", "$b^$"], name="model"))


def test_the_area_under_each_drawn_line_is_its_auc():
    ax = ud.plot.roc(CURVES.expand_dims(site=["fr"]).transpose("fpr", ...))
    ax.figure.canvas.draw()
    diagonal, *lines = ax.lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    assert areas == pytest.approx([roc_auc_score(Y, score) for score in SCORES])
    assert diagonal.get_xydata().tolist() == [[0, 0], [1, 1]] and len(ax.collections) == 2
    assert shown(ax.get_legend().get_texts()) == [
        f"fr, {name} (AUC {roc_auc_score(Y, score):.3f})"
        for name, score in zip(["_a", "$b^$"], SCORES)
    ]


def test_the_legend_claims_no_more_digits_than_the_curve_has():
    y = np.arange(3000) % 2
    score = np.random.default_rng(0).normal(size=3000) + y

    def entry(score, **options):
        return shown(ud.plot.roc(ud.roc_curve(y, score, **options)).get_legend().get_texts())[0]

    area, tied = roc_auc_score(y, score), roc_auc_score(y, score > 0)
    assert entry(score) == f"ROC curve (AUC {area:.3f})"
    assert entry(score, fpr=np.linspace(0, 1, 101)) == f"ROC curve (AUC {area:.2f})"
    assert entry(1.0 * (score > 0)) == f"ROC curve (AUC {tied:.2f} as drawn)"
    assert entry(score, fpr=[0, 0.1, 0.2]) == "ROC curve"


def test_one_curve_without_left_limits_and_one_that_is_undefined():
    one = CURVES.isel(model=0).drop_vars("tpr_left")
    np.testing.assert_array_equal(ud.plot.roc(one).lines[1].get_ydata(), one.tpr)
    ax = ud.plot.roc(CURVES.where(CURVES.model != "_a"))
    assert shown(ax.get_legend().get_texts())[0] == "_a (undefined)"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: ud.plot.intervals(pd.concat([FRAME] * 51)), "204 rows"),
        (lambda: ud.plot.intervals(FRAME.drop(columns="low")), "no column 'low'"),
        (lambda: ud.plot.intervals(FRAME, 0.9), "has its intervals already"),
        (lambda: ud.plot.intervals(FRAME.low), "not a Series"),
        (lambda: ud.plot.roc(CURVES.expand_dims(site=16)), "32 curves"),
        (lambda: ud.plot.roc(CURVES.drop_vars("high")), "no 'high'"),
        (lambda: ud.plot.roc(CURVES.isel(fpr=[1, 0])), "must rise"),
        (lambda: ud.plot.roc(FRAME), "not a DataFrame"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()

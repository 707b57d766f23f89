"""Krippendorff's alpha, against its definition and his worked example."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quiet, small_memory

import ustat_dask as ud


def cubes(a, b):
    return abs(a - b) ** 3


LEVELS = ["nominal", "ordinal", "interval", cubes]


def ratings(items=30):
    rng = np.random.default_rng(0)
    item = rng.permutation(np.arange(items).repeat(rng.integers(1, 5, items)))
    value = np.round(rng.normal(size=items)[item] + rng.normal(size=len(item)) / 2)
    return pd.DataFrame({"item": item, "value": value, "w": 1.0 + item % 3, "site": item % 2})


def alpha(t, level, w, itself=False):
    kept = t.item.duplicated(keep=False).to_numpy()
    value, item, w = t.value.to_numpy()[kept], t.item.to_numpy()[kept], w[kept]
    if level == "ordinal":
        value = np.sign(np.subtract.outer(value, value)) @ w
    gaps = np.subtract.outer(value, value)
    far = gaps != 0 if level == "nominal" else abs(gaps) ** (3 if level is cubes else 2)
    same = item[:, None] == item
    within = np.average((far * same).sum(1) / (same.sum(1) - 1), weights=w)
    return 1 - within / np.average(far, weights=np.outer(w, w) - np.diag(w * w) * (not itself))


def error(t, level, w):
    """From the derivatives by each item's weight, and Gwet's term for items of unequal size."""
    items = [t.item.to_numpy() == own for own in t.item[t.item.duplicated()].unique()]
    steps = np.exp(1e-5 * np.array(items))
    moves = [(alpha(t, level, w * s, True) - alpha(t, level, w / s, True)) / 2e-5 for s in steps]
    mass, sizes = items @ w / (items @ w).sum(), np.sum(items, axis=1)
    unequal = mass - mass / sizes / (mass / sizes).sum()
    moves -= unequal * (alpha(t, level, w) - alpha(t, level, w, True))
    return np.sqrt(len(moves) * np.var(moves, ddof=1))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_the_definition(level, weights):
    t, options = ratings(), {"level": level, "sample_weight": weights}
    with small_memory(300):
        whole = ud.agreement(
            "value", "item", data=xr.Dataset.from_dataframe(t).chunk(20), **options
        )
    groups = ud.agreement("value", "item", data=t, groupby="site", **options).to_frame()
    found = [whole.to_frame().iloc[0], *(own for _, own in groups.iterrows())]
    for own, rows in zip(found, [t, t[t.site == 0], t[t.site == 1]]):
        w = rows.w.to_numpy() ** bool(weights)
        assert own.estimate == pytest.approx(alpha(rows, level, w))
        assert own.standard_error == pytest.approx(error(rows, level, w))
        assert own.lone_ratings == (rows.item.value_counts() == 1).sum()


def test_text_coarser_clusters_strata_and_influence():
    t = ratings()
    expected, options = ud.agreement(t.value, t.item), {"cluster": t.item // 2, "influence": True}
    found = ud.agreement(
        t.value.map("{:+.0f}".format).replace("-0", "+0"), t.item.astype(str), **options
    )
    sums = pd.Series(found.influence)[t.item.duplicated(keep=False)].groupby(t.item // 2).sum()
    assert found.estimate == pytest.approx(expected.estimate)
    assert found.standard_error == pytest.approx(np.sqrt(len(sums) * sums.var()))
    with quiet():
        strata = ud.agreement(t.value, t.item, within=t.site, average="groups")
    assert strata.estimate == pytest.approx(
        ud.agreement(t.value, t.item, groupby=t.site).estimate.mean()
    )


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"item": lambda t: t.index}, {}, "an item with two ratings"),
        ({"value": 0.1}, {"level": "interval"}, "ratings that differ"),
        ({"value": 0.1}, {}, "ratings that differ"),
        ({"value": "a"}, {"level": "interval"}, "holds text"),
        ({}, {"level": "ratio"}, "or a function"),
        ({}, {"level": lambda a, b: a - b}, "not negative"),
        ({}, {"level": lambda a, b: max(b - a, 0)}, "the same both ways"),
        ({}, {"cluster": "value"}, "differs within an item"),
    ],
)
def test_bad_input(change, options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        ud.agreement("value", "item", data=ratings().assign(**change), **options)


def test_the_worked_example(data):
    path = data / "raters/krippendorff.csv"
    found = [
        ud.agreement("value", "item", data=path, level=own, nan_policy="omit") for own in LEVELS[:3]
    ]
    assert [own.estimate for own in found] == pytest.approx(
        [0.7434210526, 0.8153875038, 0.8491071429]
    )
    assert found[0].standard_error == pytest.approx(0.145573887)

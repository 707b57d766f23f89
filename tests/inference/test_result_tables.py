"""Frames, Datasets, comparisons and views of results with several rows, built by hand."""

import datetime
import html
import itertools
import json
import warnings
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ustat_dask as ud
from ustat_dask.inference.flags import Flag

Z = stats.norm.isf(0.025)
MODELS = ["old", "new", "wide"]
KEYS = pd.MultiIndex.from_tuples(
    [("fr", 1), ("de", 1), ("fr", 2), ("us", 1), ("us", 3), ("de", 2)], names=["country", "day"]
)


def single(**fields):
    """With the tails of a normal estimate, for which the two methods agree."""
    plain = {"_bounds": (-np.inf, np.inf), "_skew": 0.0, "_adjusted_freedom": np.inf}
    plain |= {"_inflation": 1.0, "_null_error": 0.0}
    return replace(ud.auc([0, 0, 0, 1, 1, 1], [1, 2, 4, 3, 5, 6]), **plain | fields)


def built(estimate, error=None, *, covariance=None, group=None, **fields):
    """A result on the axes of `estimate`."""
    if error is None:
        error = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))

    def like(values):
        spread = np.broadcast_to(values, np.shape(estimate)).astype(float)
        return estimate.copy(data=spread) if isinstance(estimate, xr.DataArray) else spread

    plain = {"monte_carlo_error": 0, "_skew": 0, "_trials": 100, "standard_error": error}
    freedom = fields.pop("freedom", np.inf)
    plain |= {"_freedom": freedom, "_adjusted_freedom": freedom}
    known = {"_bounds": (-np.inf, np.inf), "_covariance": covariance, "_group_dim": group}
    known |= {"counts": {}, "_doubts": 0} | {name: like(own) for name, own in plain.items()}
    return single(estimate=estimate, **known | fields)


def along(dim, labels, values):
    if isinstance(labels, pd.MultiIndex):
        return xr.DataArray(values, xr.Coordinates.from_pandas_multiindex(labels, dim), [dim])
    return xr.DataArray(values, {dim: labels}, [dim])


def models(values, covariance, **fields):
    estimate = along("model", MODELS[: len(values)], np.array(values, float))
    return built(estimate, covariance=np.array(covariance, float), **fields)


def groups(values, errors, labels=None, name="site", **fields):
    labels = np.arange(len(values)) if labels is None else labels
    estimate = along(name, labels, np.array(values, float))
    counts = {"n": estimate.copy(data=10 + np.arange(len(values)))}
    return built(estimate, errors, group=name, **{"counts": counts} | fields)


def board(**fields):
    """Three models in six groups of two keys."""
    rng = np.random.default_rng(0)
    n = along("group", KEYS, [100, 2000, 300, 400, 500, 600])
    estimate = (0 * n + along("model", MODELS, np.zeros(3))).copy(data=rng.uniform(size=(6, 3)))
    roots = rng.normal(size=(6, 3, 9)) / 50
    counts = {"n": n, "positives": 0 * n + 50, "clusters": n.where(n < 2000) / 10}
    return built(estimate, covariance=roots @ roots.mT, group="group", counts=counts, **fields)


def grid():
    lat = ("y", "x"), np.arange(6.0).reshape(3, 2)
    estimate = xr.DataArray(np.arange(6.0).reshape(3, 2), {"lat": lat, "x": [5, 7]}, ("y", "x"))
    return built(estimate, 0.5, counts={"n": (0 * estimate + 40).T})


LABELS = {
    "text": ["b", "é\n", "a"],
    "floats": [0.5, np.nan, 2.0],
    "booleans": [False, True],
    "dates": pd.date_range("2024-01-01", periods=2),
    "zoned": pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
    "days": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
    "categories": pd.CategoricalIndex(["b", "a"]),
    "bins": pd.interval_range(0, 2),
    "months": pd.period_range("2024-01", periods=2, freq="M"),
    "nullable": pd.Index([1, 2], dtype="Int64"),
    "mixed": pd.Index([1, "a"], dtype=object),
}


def labelled(kind, several):
    labels = LABELS[kind]
    if several:
        labels = pd.MultiIndex.from_product([labels, [True, False]], names=["a key/s", "n"])
    return groups(np.arange(len(labels)), 0.5, labels, "group" if several else "note")


def test_a_single_result_is_one_row():
    result = single(counts={"n": 6, "events": 3.0, "clusters": np.nan})
    frame = result.to_frame(0.9, "adjusted")
    assert list(frame.index) == ["auc"]
    assert list(frame)[4:] == ["n", "events", "clusters", "note"]
    assert list(frame.dtypes[4:7]) == [np.int64, np.int64, pd.Int64Dtype()]
    assert tuple(frame.loc["auc", ["low", "high"]]) == result.confidence_interval(0.9, "adjusted")
    assert single(counts={}).to_frame().n.item() == 6


def test_each_row_has_its_own_labels_and_counts():
    result = board()
    frame = result.to_frame(method="normal")
    assert frame.index.names == ["country", "day", "model"]
    for (country, day, model), row in frame.iterrows():
        own = {"group": (country, day), "model": model}
        assert row.estimate == result.estimate.sel(own)
        assert row.high == pytest.approx(row.estimate + Z * float(result.standard_error.sel(own)))
        assert row.n == result.counts["n"].sel(group=(country, day))
    assert frame.clusters.isna().sum() == 3
    assert list(grid().to_frame().index) == list(itertools.product(range(3), [5, 7]))
    assert list(built(np.ones(2), 0.1).to_frame().index) == [0, 1]


def test_a_frame_is_a_copy():
    result = groups([1, 2], 0.1)
    frame = result.to_frame()
    frame.iloc[0, 0] = 7
    assert result.estimate[0] == 1


def test_pvalues_and_notes_of_differences():
    flags = np.array([0, Flag.ALIKE, 0, 0, Flag.FEW_CLUSTERS, 0])
    skew = np.array([0, 0, 0, 1, 1, 0.0])
    result = built(
        np.array([2, 0, 1, 1, 1, np.nan]), [1, 0, 0, 1, 1, np.nan],
        _paired=True, _doubts=flags, _skew=skew,
    )  # fmt: skip
    frame = result.to_frame(method="normal")
    np.testing.assert_allclose(frame.pvalue[:3], [2 * stats.norm.sf(2), np.nan, np.nan])
    assert list(frame.note) == [
        *("", "both rank alike", "an error of 0 gives no test"),
        *("", "few clusters", "undefined"),
    ]


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("kind", LABELS)
def test_any_labels_and_names(kind, several):
    result = labelled(kind, several)
    frame = result.to_frame().reset_index()
    assert list(frame)[: 1 + several] == (["a key/s", "n_"] if several else ["note_"])
    assert list(frame.n) == list(10 + np.arange(len(frame)))
    assert list(map(str, frame.iloc[:: 1 + several, 0])) == list(map(str, LABELS[kind]))
    facts = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert facts["counts"] == {"n": list(frame.n)}
    assert len(repr(result).splitlines()) == len(frame) + 4
    assert result == labelled(kind, several)
    name = "a key/s" if several else "note"
    assert (result.pairwise(name).estimate < 0).all()
    assert np.size(result.test_equal(name).pvalue) == 1 + several
    if several:
        assert result.test_equal("n").pvalue.sizes == {name: len(LABELS[kind])}


def stored_results():
    yield from (pytest.param(labelled(k, s), id=f"{k}-{s}") for k in LABELS for s in (False, True))
    yield pytest.param(board(design="balanced", seed=2**70), id="board")
    yield pytest.param(grid(), id="grid")
    yield pytest.param(single(), id="single")
    yield pytest.param(built(np.zeros(2), np.nan), id="fill-values")


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
@pytest.mark.parametrize("result", list(stored_results()))
def test_a_dataset_round_trips(result, suffix, tmp_path):
    dataset, path = result.to_dataset(), tmp_path / f"result.{suffix}"
    np.testing.assert_array_equal(dataset.low.values.ravel(), result.to_frame().low)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        if suffix == "zarr":
            dataset.to_zarr(path, consolidated=False)
            back = xr.open_zarr(path, consolidated=False)
        else:
            dataset.to_netcdf(path)
            back = xr.load_dataset(path)
        xr.testing.assert_identical(back.compute(), dataset)
        opened = ud.open(path).compute()
    for name, variable in dataset.variables.items():
        np.testing.assert_array_equal(opened[name].values, variable.values, err_msg=name)


def test_a_dataset_says_how_it_was_made():
    dataset = board(design="balanced", seed=2**70, _units="50 clusters").to_dataset(0.9)
    assert dataset.attrs == {
        **{"statistic": "auc", "design": "balanced", "confidence_level": 0.9, "method": "adjusted"},
        **{"error_from": "50 clusters", "seed": str(2**70), "ustat_dask_format": 1},
    }
    assert list(zip(dataset.country.values, dataset.day.values)) == list(KEYS)
    assert "monte_carlo_error" in dataset
    assert "seed" not in board().to_dataset().attrs
    assert grid().to_dataset().lat.dims == ("y", "x")


def test_models_are_compared_as_by_delong():
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(70, 3)) + rng.normal(size=(70, 1))
    wins = (scores[:30, None] + [0.5, 1, 1.5] > scores[30:]).astype(float)
    covariance = np.cov(wins.mean(1).T) / 30 + np.cov(wins.mean(0).T) / 40
    aucs = wins.mean((0, 1))
    result = models(aucs, covariance)
    assert result.covariance.sel(model="old", other="wide") == covariance[0, 2]
    pairs = result.pairwise(method="normal")
    for (i, first), (j, second) in itertools.combinations(enumerate(MODELS), 2):
        gaps = wins[..., i] - wins[..., j]
        error = np.sqrt(gaps.mean(1).var(ddof=1) / 30 + gaps.mean(0).var(ddof=1) / 40)
        expected = gaps.mean(), error, 2 * stats.norm.sf(abs(gaps.mean()) / error)
        found = pairs.loc[(first, second), ["estimate", "standard_error", "pvalue"]]
        assert tuple(found) == pytest.approx(expected)
    contrast = np.array([[1, -1, 0], [0, 1, -1]])
    wald = contrast @ aucs @ np.linalg.solve(contrast @ covariance @ contrast.T, contrast @ aucs)
    found = result.test_equal(method="normal")
    assert (found.statistic, found.pvalue) == pytest.approx((wald, stats.chi2.sf(wald, 2)))


def test_paired_means_give_students_and_hotellings_tests():
    x = np.random.default_rng(2).normal([0, 0.3, 0.9], size=(12, 3))
    result = models(x.mean(0), np.cov(x.T) / 12, freedom=11)
    student, row = stats.ttest_rel(x[:, 0], x[:, 2]), result.pairwise().loc["old", "wide"]
    assert (row.pvalue, row.low, row.high) == pytest.approx(
        (student.pvalue, *student.confidence_interval())
    )
    # Hotelling's test is that of regressing a column of ones on the differences.
    residual = np.linalg.lstsq(np.diff(x), np.ones(12))[1][0]
    expected = stats.f.sf((12 - residual) / 2 / (residual / 10), 2, 10)
    assert result.test_equal().pvalue == pytest.approx(expected)


def test_independent_means_give_welchs_tests():
    rng = np.random.default_rng(3)
    samples = [rng.normal(0, 1 + at, n) for at, n in enumerate([5, 9, 30, 7])]
    means, errors = [x.mean() for x in samples], [stats.sem(x) for x in samples]
    result = groups([*means, np.nan], [*errors, np.nan], freedom=[4, 8, 29, 6, np.nan])
    pairs = result.pairwise("site")
    for i, j in itertools.combinations(range(4), 2):
        expected = stats.ttest_ind(samples[i], samples[j], equal_var=False).pvalue
        assert pairs.pvalue[i, j] == pytest.approx(expected)
    assert pairs.note[0, 4] == "undefined"
    # scipy.stats.f_oneway(*samples, equal_var=False), which SciPy has from 1.16
    assert result.test_equal("site").pvalue == pytest.approx(0.37768535854743746)


def test_adjustments_count_only_the_rows_with_a_pvalue():
    result = groups([0, 1, 2.5, 2.6, np.nan], [0.5, 0.5, 0.5, 0.5, np.nan])
    raw = result.pairwise("site", None).dropna().pvalue_adjusted.to_numpy()
    expected = {
        "bonferroni": [6 * p for p in raw],
        "holm": [max((raw >= q).sum() * q for q in raw[raw <= p]) for p in raw],
        "fdr": [min(6 * q / (raw <= q).sum() for q in raw[raw >= p]) for p in raw],
    }
    for adjust, values in expected.items():
        found = result.pairwise("site", adjust).pvalue_adjusted
        np.testing.assert_allclose(found.dropna(), np.minimum(values, 1))
        assert groups([1, np.nan], 1).pairwise("site", adjust).pvalue_adjusted.isna().all()


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("name", ["model", "group", "country", "day"])
def test_comparisons_along_any_key(name, correlated):
    rng = np.random.default_rng(4)
    correlation = np.stack([np.corrcoef(rng.normal(size=(6, 20))) for _ in MODELS], axis=-1)
    result = board(_group_correlation=correlation if correlated else None)
    rows = result.to_frame().reset_index()
    between = correlation if correlated else np.eye(6)[..., None].repeat(3, axis=2)
    full = np.einsum("ghm,mk->gmhk", between, np.eye(3)).reshape(18, 18)
    full *= np.outer(rows.standard_error, rows.standard_error)
    if name == "model":
        full = np.einsum("gmk,gh->gmhk", result._covariance, np.eye(6)).reshape(18, 18)
    rows["group"] = list(zip(rows.country, rows.day))
    own = ["country", "day"] if name == "group" else [name]
    shared = [key for key in ("country", "day", "model") if key not in own]
    pairs = result.pairwise(name)
    assert pairs.index.names == [*shared, "first", "second"]
    left = dict(zip(pairs.index, zip(pairs.estimate, pairs.standard_error)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        walds = result.test_equal(name).statistic.to_series()
    assert len(caught) == (name == "country")  # only one has a third day
    for labels, family in rows.groupby(shared):
        for i, j in itertools.combinations(family.index, 2):
            error = np.sqrt(full[i, i] + full[j, j] - 2 * full[i, j])
            expected = rows.estimate[i] - rows.estimate[j], error
            assert left.pop((*labels, rows[name][i], rows[name][j])) == pytest.approx(expected)
        contrast = np.diff(np.eye(18)[family.index], axis=0)
        gaps = contrast @ rows.estimate
        wald = gaps @ np.linalg.solve(contrast @ full @ contrast.T, gaps) if len(gaps) else np.nan
        found = walds[labels if len(labels) > 1 else labels[0]]
        assert found == pytest.approx(wald, nan_ok=True)
    assert not left


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_scores_that_rank_alike(scale):
    covariance = np.array([[4, 1, 1], [1, 2, 2 - 1e-15], [1, 2 - 1e-15, 2]]) * scale**2
    result = models(np.array([1, 4, 4]) * scale, covariance)
    pairs, found = result.pairwise(), result.test_equal()
    assert list(pairs.note) == ["", "", "both rank alike"]
    assert list(pairs.pvalue_adjusted.isna()) == [False, False, True]
    assert (found.statistic, found.pvalue) == pytest.approx((2.25, 2 * stats.norm.sf(1.5)))
    shifted = models(np.array([1, 4, 5]) * scale, covariance)
    assert shifted.pairwise().note.iloc[2] == "an error of 0 gives no test"
    assert np.isnan(shifted.pairwise().pvalue.iloc[2])
    with pytest.warns(UserWarning, match="the error of their difference is 0"):
        assert np.isnan(shifted.test_equal().pvalue)
    with pytest.warns(UserWarning, match="rank alike"):
        assert np.isnan(models([scale, scale], covariance[1:, 1:]).test_equal().pvalue)


@pytest.mark.parametrize("correlation", [None, np.eye(4)[..., None]])
def test_groups_with_very_unequal_or_no_errors(correlation):
    def statistic(values, errors):
        return groups(values, errors, _group_correlation=correlation).test_equal("site").statistic

    assert statistic([1e9, 0, 2e-9, np.nan], [1e9, 1e-9, 1e-9, np.nan]) == pytest.approx(3)
    with pytest.warns(UserWarning, match="2 estimates with an error of 0 as exact"):
        assert statistic([1, 0.8, 1, 0.7], [0, 0.1, 0, 0.1]) == pytest.approx(13)
    with pytest.warns(UserWarning, match="the error of their difference is 0"):
        assert np.isnan(statistic([1, 0.8, 0, 0.7], [0, 0.1, 0, 0.1]))
    with pytest.warns(UserWarning, match="leaves out 2 estimates with no standard error"):
        assert statistic([0, 2, 9, 9], [1, 1, np.nan, np.nan]) == pytest.approx(2)
    with pytest.warns(UserWarning, match="fewer than two"):
        assert np.isnan(statistic([np.nan] * 4, np.nan))


def test_too_few_clusters_give_no_test():
    with pytest.warns(UserWarning, match="too few rows or clusters"):
        assert np.isnan(models([1, 2, 3], np.eye(3), freedom=1).test_equal().pvalue)


def test_very_many_groups():
    values = np.random.default_rng(5).normal(size=300_000)
    result = groups(values, 1)
    assert result.test_equal("site").statistic == pytest.approx(values.var() * len(values))
    with pytest.raises(ValueError, match="44,999,850,000 pairs, past the limit"):
        result.pairwise("site")
    lines = repr(result).splitlines()
    assert len(lines) < 30
    assert lines[12].startswith("...")
    assert lines[22].split()[::6] == ["299999", "300,009"]
    assert "20 of 300,000 rows" in lines[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: single().pairwise(), "no models to compare; give several scores"),
        (lambda: groups([1, 2], 1).pairwise(), "along may be 'site'"),
        (lambda: board().test_equal("city"), "'model', 'group', 'country', 'day'"),
        (lambda: grid().pairwise("x"), "share their rows"),
        (lambda: groups([1], 1).pairwise("site"), "only one"),
        (lambda: board(_group_correlation="shared users").test_equal("day"), "shared users"),
        (lambda: built(np.zeros(65), 1).pairwise(), "not kept for more than 64 values"),
        (lambda: built(np.zeros(3), 1).covariance, "holds no covariance"),
        (lambda: single().covariance, "needs several scores"),
        (lambda: board().pairwise(adjust="sidak"), "adjust must be"),
        (lambda: board().pairwise(confidence_level=95), "between 0 and 1"),
        (lambda: board().to_frame(method="exact"), "method must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_printed_table():
    n = along("site", ["Lyon", "東京", "a\nb"], [1200, 40, 3])
    counts = {"n": n, "events": 0 * n + 3}
    result = groups(
        [0.71234, -0.05, np.nan], [0.0123, 0.11, np.nan], n.site.values,
        counts=counts, _units="clusters", _paired=True,
    )  # fmt: skip
    assert repr(result).splitlines() == [
        "auc",
        "site  estimate     95% interval  standard error      n  p-value  note",
        "Lyon     0.712   0.688 to 0.736           0.012  1,200  <0.0001",
        "東京    -0.050  -0.266 to 0.166           0.110     40   0.6494",
        r"a\nb       nan                              nan      3           undefined",
        "",
        "events      3 in each group",
        "error from  clusters",
        "design      complete, 9 tuples",
    ]
    assert "95% normal" in result._printed("normal")
    assert "3 y x 2 x" in repr(grid())
    assert "note" not in repr(grid())


def test_digits_suit_each_error():
    rows = repr(built(np.array([1234567.891, 1.2345e-14]), [0.5, 2e-17])).splitlines()[2:4]
    assert [row.split()[1] for row in rows] == ["1234567.89", "1.2345e-14"]
    assert "1e-09" in repr(built(np.array([1e-9, 2]), [0, 0.1]))


def test_html_is_a_table_that_keeps_text():
    name = "<img src=x>&$a$"
    shown = groups([1, 2], 0.1, [name, "b"], name, kernel=name, _units=name)._repr_html_()
    assert shown.count(html.escape(name)) == 4
    rows = ElementTree.fromstring(shown).findall("table/tbody/tr")
    assert [cell.text for cell in rows[0]] == [name, "1.00", "0.80 to 1.20", "0.10", "10"]


def test_the_lines_of_a_single_result():
    counts = {"n": 6, "events": 4, "comparable_pairs": 1200, "groups_used": 3, "groups_left_out": 0}
    result = single(counts=counts, _paired=True, estimate=0.2, standard_error=0.1)
    lines = dict(result._lines())
    assert [lines[name.replace("_", " ")] for name in list(counts)[1:]] == ["4", "1,200", "3", "0"]
    assert lines["p-value"].startswith("0.0455 ")
    assert not {"seed", "Monte Carlo error"} & set(lines)
    assert {"seed", "monte_carlo_error"} <= set(result.to_dict())
    assert {"seed", "Monte Carlo error"} <= set(dict(single(design="balanced")._lines()))


def test_json_and_equality():
    facts = board().to_dict()
    assert facts["coords"] == {"group": [list(key) for key in KEYS], "model": MODELS}
    assert facts["levels"] == {"group": ["country", "day"]}
    assert json.dumps(facts["counts"]["clusters"]) == "[10, null, 30, 40, 50, 60]"
    assert single(counts={}) == single(counts={"n": 6, "positives": 3})

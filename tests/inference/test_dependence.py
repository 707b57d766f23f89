"""`cluster` and `serial`: against brute force, published values, and the errors of all tuples."""

import datetime
import pickle
import uuid
from contextlib import ExitStack
from decimal import Decimal
from functools import cache, partial

import dask
import dask.dataframe as dd
import influence_oracles as oracle
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from distributed import Future
from helpers import CASES, SAMPLED, chunked, key_ranges_of, quiet, small_memory
from scipy import stats

import ustat_dask as ud
from ustat_dask.inference import dependence
from ustat_dask.learn import minimize, risks, select

RNG = np.random.default_rng(0)
N = 40
Y, GRADE, IDS = RNG.integers(2, size=N), RNG.integers(3, size=N), RNG.integers(9, size=N)
A, B = np.round(RNG.normal(Y, size=(2, N)) * 2)
W = RNG.lognormal(size=N)
NAMES = np.array(["", "a", "ab", "ba", "é", "èé", "漢字", "字", "a🙂b"])
EVENT = RNG.random(N) < 0.7

RANKS = {
    "auc": (lambda c: partial(ud.auc, c(Y), c(A)), Y, lambda: oracle.of_classes(Y, A)),
    "weighted, paired auc": (
        lambda c: partial(ud.auc, c(Y), c(A), baseline=c(B), sample_weight=c(W)),
        Y,
        lambda: oracle.of_classes(Y, A, W) - oracle.of_classes(Y, B, W),
    ),
    "paired vus": (
        lambda c: partial(ud.vus, c(GRADE), c(A), baseline=c(B)),
        GRADE,
        lambda: oracle.of_classes(GRADE, A) - oracle.of_classes(GRADE, B),
    ),
    "tau-b": (lambda c: partial(ud.kendall_tau, c(A), c(B)), 0 * Y, lambda: oracle.of_tau_b(A, B)),
    "paired concordance": (
        lambda c: partial(ud.concordance, c(A), risk=c(B), baseline=c(W), event=c(EVENT)),
        0 * Y,
        lambda: oracle.of_concordance(A, B, EVENT) - oracle.of_concordance(A, W, EVENT),
    ),
}


def rows_of(sample):
    return len(sample[0] if isinstance(sample, tuple) else sample)


def as_list(influence):
    return [np.asarray(own) for own in (influence if isinstance(influence, tuple) else [influence])]


@pytest.fixture(params=["in memory", "chunked"])
def stored(request):
    """How to store an array: as it is, or in chunks that take every out-of-core path."""
    with ExitStack() as stack:
        if request.param == "in memory":
            yield lambda array: array
            return
        for limit in small_memory(64), key_ranges_of(3), dask.config.set(scheduler="sync"):
            stack.enter_context(limit)
        yield lambda array: chunked(array, max(rows_of(array) // 3, 1))


@cache
def small(name, weighted):
    rng, case = np.random.default_rng(1), CASES[name]
    samples = case.make(rng, 7)
    weights = [rng.lognormal(size=rows_of(s)) for s in samples] if weighted else None
    ids = [rng.permutation(np.arange(rows_of(s)) % 4) + k for k, s in enumerate(samples)]
    return samples, weights, ids, oracle.of_kernel(case.function, case.degrees, samples, weights)


@pytest.mark.parametrize(
    ("name", "weighted"),
    [*((name, False) for name in CASES), *((name, True) for name in ("vus", "scatter", "vector"))],
)
def test_every_kernel_against_brute_force(name, weighted, stored):
    samples, weights, ids, influence = small(name, weighted)
    run = partial(ud.ustat, CASES[name].kernel, *map(stored, samples), design="complete")
    run = partial(run, weights=weights and list(map(stored, weights)))
    with quiet():
        clustered, serial = run(cluster=list(map(stored, ids)), influence=True), run(serial=True)
    assert np.all(clustered.estimate == pytest.approx(serial.estimate, rel=1e-13))
    assert clustered.standard_error == pytest.approx(oracle.cluster_error(influence, ids), rel=1e-9)
    assert serial.standard_error == pytest.approx(oracle.serial_error(*influence), rel=1e-9)
    for found, expected in zip(as_list(clustered.influence), influence, strict=True):
        assert found == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", RANKS)
def test_every_rank_statistic_against_brute_force(name, stored):
    call, classes, brute_force = RANKS[name]
    run, influence = call(stored), brute_force()
    plain, clustered, serial = (
        run(influence=True),
        run(cluster=stored(IDS)),
        run(serial=True, influence=True),
    )
    members = [classes == label for label in np.unique(classes)]
    expected = oracle.cluster_error(
        [influence[own] for own in members], [IDS[own] for own in members]
    )
    assert plain.estimate == pytest.approx(clustered.estimate, rel=1e-14) == serial.estimate
    assert clustered.standard_error == pytest.approx(expected, rel=1e-10)
    assert serial.standard_error == pytest.approx(oracle.serial_error(influence), rel=1e-10)
    for result in plain, serial:
        assert np.asarray(result.influence) == pytest.approx(influence, abs=1e-13)
    for result, freedom in (clustered, 8), (serial, 4):
        reach = stats.t.ppf(0.75, freedom) * result.standard_error
        assert result.confidence_interval(0.5, method="normal").high == pytest.approx(
            result.estimate + reach
        )


def test_published_values(data, stored):
    mra, cells = (pd.read_csv(data / f"clustered/{name}.csv") for name in ("mra", "mitoses"))
    ill, one, two, patient = (
        stored(mra[c].to_numpy()) for c in ("disease", "reader1", "reader2", "patient")
    )
    first, second = (ud.auc(ill, reader, cluster=patient) for reader in (one, two))
    difference = ud.auc(ill, one, baseline=two, cluster=patient)
    assert (first.estimate, second.estimate) == pytest.approx(
        (0.9837164751, 0.9851532567), abs=5e-11
    )
    errors = first.standard_error, second.standard_error, difference.standard_error
    assert errors == pytest.approx((0.01083628749, 0.009686443255, 0.006576874590), rel=5e-10)
    cells = cells[cells["mode"] == "microscope"]
    for unit, error in ("slide", 0.05208233013), ("region", 0.03055975013), ("cell", 0.02981006181):
        truth, seen, ids = (stored(cells[c].to_numpy()) for c in ("truth", "observer1", unit))
        result = ud.auc(truth, seen, cluster=ids)
        assert (result.estimate, result.standard_error) == pytest.approx(
            (0.7640974308, error), rel=2e-10
        )


def in_clusters(name, n):
    """Rows that come in runs of five copies, so that the error is over twice that of the rows."""
    samples = CASES[name].make(np.random.default_rng(3), n // 5)
    repeated = [
        tuple(f.repeat(5, axis=0) for f in s) if isinstance(s, tuple) else s.repeat(5, axis=0)
        for s in samples
    ]
    return repeated, [np.arange(rows_of(s)) // 5 for s in repeated]


@cache
def of_all_tuples(name, weighted):
    samples, ids = in_clusters(name, 150 if name == "vector" else 500)
    weights = [1 + own % 3 for own in ids] if weighted else None
    run = partial(ud.ustat, CASES[name].kernel, *samples, weights=weights)
    complete = partial(run, design="complete")
    return run, ids, complete(cluster=ids, influence=True), complete(serial=True)


@pytest.mark.parametrize("design", SAMPLED)
@pytest.mark.parametrize(
    ("name", "weighted"),
    [("distance", False), ("scatter", False), ("auc", True), ("vector", False)],
)
def test_sampled_designs_find_the_error_of_all_tuples(name, weighted, design):
    run, ids, exact, serial = of_all_tuples(name, weighted)
    tuples = exact.n_total * 3 // 4 if design == "subsample" else 30_000
    for expected, option in (exact, {"cluster": ids}), (serial, {"serial": True}):
        drawn = [run(design=design, n_tuples=tuples, rng=seed, **option) for seed in range(4)]
        of_data = np.mean([r.standard_error**2 - r.monte_carlo_error**2 for r in drawn], axis=0)
        assert np.sqrt(of_data) == pytest.approx(expected.standard_error, rel=0.15)
    plain = run(design=design, n_tuples=tuples, rng=3, influence=True)
    assert np.array_equal(plain.estimate, drawn[-1].estimate)
    assert np.array_equal(plain.monte_carlo_error, drawn[-1].monte_carlo_error)
    for found, truth in zip(as_list(plain.influence), as_list(exact.influence), strict=True):
        assert (found * truth).sum(axis=0) == pytest.approx((truth**2).sum(axis=0), rel=0.3)


@pytest.mark.parametrize("design", SAMPLED)
def test_sampled_designs_out_of_core(design):
    (x, y), (x_ids, y_ids) = in_clusters("auc", 2000)
    y, y_ids = y[:60], y_ids[:60]  # whole in every pool of balanced
    exact = ud.ustat("auc", x, y, cluster=(x_ids, y_ids), influence=True)
    run = partial(ud.ustat, "auc", chunked(x, 700), chunked(y, 25), design=design, rng=0)
    with small_memory(4096), dask.config.set(scheduler="sync"):
        result = run(
            n_tuples=40_000, cluster=(x_ids.astype(str), y_ids.astype(str)), influence=True
        )
        assert result.estimate == run(n_tuples=40_000).estimate
    assert result.standard_error == pytest.approx(exact.standard_error, rel=0.1)
    assert np.corrcoef(result.influence[1], exact.influence[1])[0, 1] > 0.95
    assert result.influence[0].sum().compute() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("serial", [False, True])
def test_intervals_cover(serial):
    ids, covered = np.arange(1000) // 5, np.zeros(2)
    option = {"serial": True} if serial else {"cluster": ids}
    for seed in range(400):
        rng = np.random.default_rng(seed)
        labels = (rng.random(200) < 0.4)[ids]
        scores = labels + 0.8 * rng.normal(size=200)[ids] + 0.6 * rng.normal(size=1000)
        intervals = (ud.auc(labels, scores, **own).confidence_interval() for own in ({}, option))
        covered += [low <= stats.norm.cdf(0.5**0.5) <= high for low, high in intervals]
    assert covered[0] / 400 < 0.8 and 0.92 <= covered[1] / 400 <= 0.98


def test_rounds_do_not_depend_on_the_kind_of_error():
    (X,), (ids,) = in_clusters("distance", 3000)
    run = partial(ud.ustat, "distance", X, design="replacement", rng=0)
    assert run().estimate == run(cluster=ids).estimate == run(serial=True).estimate


@pytest.mark.parametrize(
    "ids",
    [
        IDS.astype(np.uint8),
        IDS * 0.5,
        IDS + 2**62,
        [10**30 + int(i) for i in IDS],
        np.array([f"user {i}" * (1 + i) for i in IDS]),
        np.array([f"é{i}".encode() for i in IDS]),
        np.array([f"{i}" for i in IDS], np.dtypes.StringDType()),
        [int(i) if i % 2 else f"{i - 1}" for i in IDS],
        [uuid.UUID(int=int(i)) for i in IDS],
        pd.Series([(int(i) % 3, f"{i // 3}") for i in IDS]),
        [(int(i) % 3, int(i) // 3) for i in IDS],
        pd.MultiIndex.from_arrays([IDS % 3, IDS // 3]),
        [Decimal(int(i)) / 4 for i in IDS],
        [datetime.date(2020, 1, 1 + int(i)) for i in IDS],
        np.datetime64("2020-01-01T00:00:00.000000000") + IDS,
        pd.Series(pd.to_datetime(IDS, unit="D", utc=True)),
        pd.Series(IDS, dtype="Int64"),
        pd.Series(IDS.astype(str), dtype="string[pyarrow]"),
        pd.Series(IDS.astype(str), dtype="category"),
        pd.Series(["first", *NAMES[IDS]], range(-1, N), "string[pyarrow]").iloc[1:],
        pl.Series(IDS.astype(str)),
        pd.DataFrame({"user": IDS}),
        dd.from_pandas(pd.Series(IDS.astype(str)), npartitions=3),
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_ids_of_any_type(ids):
    expected = ud.auc(Y, A, cluster=IDS).standard_error
    assert ud.auc(Y, A, cluster=ids).standard_error == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (IDS.astype(np.int16), IDS.astype(float)),
        (IDS.astype("U1"), pd.Series(IDS.astype("U20"), dtype="category")),
        (IDS.astype("M8[D]"), IDS.astype("M8[D]").astype("M8[ns]")),
        (IDS, IDS.astype(object)),
        (NAMES[IDS], pd.Series(NAMES[IDS], dtype="string[pyarrow]")),
    ],
)
def test_equal_ids_of_two_samples_are_one_cluster(one, other):
    expected = ud.auc(Y, A, cluster=IDS).standard_error
    separate = ud.ustat("auc", A[Y == 0], A[Y == 1], cluster=(one[Y == 0], other[Y == 1]))
    parts = ud.ustat("auc", *ud.split(A, Y), cluster=other)
    assert (separate.standard_error, parts.standard_error) == pytest.approx((expected, expected))


def test_a_sample_without_ids_has_a_cluster_for_each_row():
    found, expected = (
        ud.ustat("auc", A, B, cluster=(IDS, own)) for own in (None, np.arange(N) + 99)
    )
    assert found.standard_error == pytest.approx(expected.standard_error)


def test_parts_of_a_table_are_one_series():
    parts = ud.ustat("auc", *ud.split(A, Y), serial=True, influence=True)
    assert parts.standard_error == pytest.approx(ud.auc(Y, A, serial=True).standard_error)
    assert parts.influence == pytest.approx(oracle.of_classes(Y, A))


def test_dropped_rows(stored):
    gaps, ids = np.where(np.arange(N) % 7 == 0, np.nan, A), np.where(np.arange(N) == 3, None, IDS)
    influence, kept = np.full(N, np.nan), ~np.isnan(gaps)
    influence[kept] = oracle.of_classes(Y[kept], A[kept])
    result = ud.auc(stored(Y), stored(gaps), serial=True, influence=True, nan_policy="omit")
    assert np.asarray(result.influence) == pytest.approx(influence, nan_ok=True)
    assert result.standard_error == pytest.approx(oracle.serial_error(influence))
    with pytest.raises(ValueError, match="cluster has a NaN or missing value in row 3"):
        ud.auc(stored(Y), stored(A), cluster=stored(ids))
    result, kept = (
        ud.auc(stored(Y), stored(A), cluster=stored(ids), nan_policy="omit"),
        np.arange(N) != 3,
    )
    expected = ud.auc(Y[kept], A[kept], cluster=IDS[kept])
    assert (result.estimate, result.standard_error) == pytest.approx(
        (expected.estimate, expected.standard_error)
    )


@pytest.mark.parametrize("places", [np.arange(960, 1000), np.r_[100:120, 700:720]])
def test_long_gaps_in_time_are_closed(places):
    padded = np.full(1000, np.nan)
    padded[places] = W
    result = ud.ustat("gini", padded, serial=True, nan_policy="omit")
    expected = ud.ustat("gini", W, serial=True)
    for method in "normal", "adjusted":
        ends = pytest.approx(expected.confidence_interval(method=method))
        assert result.confidence_interval(method=method) == ends


def test_rows_within_one_run_of_a_long_series_have_no_error():
    padded = np.r_[W[:5], np.full(200_000, np.nan)]
    with pytest.warns(UserWarning, match="span too little time"):
        assert np.isnan(ud.ustat("gini", padded, serial=True, nan_policy="omit").standard_error)


def test_many_clusters_are_folded_whatever_the_chunks(monkeypatch):
    rng = np.random.default_rng(0)
    ids = rng.integers(20_000, size=60_000)
    y = rng.random(20_000)[ids] < 0.4
    score = y + rng.normal(size=20_000)[ids]
    exact = ud.auc(y, score, cluster=ids)
    monkeypatch.setattr(dependence, "MOST_CLUSTERS", 4096)
    folded = ud.auc(y, score, cluster=ids)
    with key_ranges_of(20):
        lazy = ud.auc(chunked(y, 20_000), chunked(score, 20_000), cluster=chunked(ids, 7000))
    assert lazy.standard_error == pytest.approx(folded.standard_error, rel=1e-10)
    assert folded.standard_error == pytest.approx(exact.standard_error, rel=0.07)
    assert "from over 4,096 clusters" in repr(folded)


def test_a_long_series_is_summed_in_runs():
    x = np.random.default_rng(0).normal(size=40_000).cumsum() % 20
    influence = ((x - x.mean()) ** 2 - x.var()) / (len(x) - 1)
    result = ud.ustat("variance", x, serial=True)
    assert result.standard_error == pytest.approx(oracle.serial_error(influence), rel=2e-3)


@pytest.mark.parametrize("lazy", [False, True])
def test_grids(lazy):
    scores = xr.DataArray(np.c_[A, B, np.where(Y, np.nan, W)], dims=("case", "model"))
    scores = scores.chunk(case=15) if lazy else scores
    labels, ids = (xr.DataArray(own, dims="case") for own in (Y, IDS))
    options = {"dim": "case", "preserve_dims": "model", "nan_policy": "omit"}
    with pytest.warns(UserWarning, match="undefined, and NaN, in 1 cell"):
        grid = ud.auc(labels, scores, cluster=ids, influence=True, **options)
    serial = ud.ustat("gini", scores, serial=True, **options)
    gini = ud.ustat("gini", scores, cluster=IDS, **options)
    assert (grid.influence.dims, grid.influence.chunks is not None) == (("model", "case"), lazy)
    assert grid.influence[2].isnull().all()
    for cell, own in enumerate([A, B]):
        alone = ud.auc(Y, own, cluster=IDS, influence=True)
        ends = [end[cell] for end in grid.confidence_interval(method="adjusted")]
        assert ends == pytest.approx(alone.confidence_interval(method="adjusted"))
        assert grid.influence[cell].values == pytest.approx(alone.influence)
        expected = ud.ustat("gini", own, serial=True).standard_error
        assert serial.standard_error[cell].item() == pytest.approx(expected, rel=1e-12)
        alone = ud.ustat("gini", own, cluster=IDS)
        assert float(gini.standard_error[cell]) == pytest.approx(alone.standard_error, rel=1e-12)


def test_select_and_minimize():
    rng = np.random.default_rng(0)
    X, ids = rng.normal(size=(300, 2)).repeat(5, axis=0), np.arange(1500) // 5
    y = (X[:, 0] + rng.normal(size=300).repeat(5)) > 0
    parts, scores = ud.split(X, y), {f"mix {j}": X[:, 0] + j * X[:, 1] for j in range(5)}
    chosen = select(scores, *parts, kernel="auc", cluster=ids, rng=0)
    assert chosen.table.estimate.equals(select(scores, *parts, kernel="auc", rng=0).table.estimate)
    exact = ud.auc(y, scores["mix 0"], baseline=scores["mix 2"], cluster=ids)
    difference = chosen.difference("mix 0", "mix 2")
    assert difference.standard_error == pytest.approx(exact.standard_error, rel=0.05)
    ends = difference.confidence_interval(method="adjusted")
    assert ends == pytest.approx(exact.confidence_interval(method="adjusted"), abs=0.005)
    fit, plain = (
        minimize(risks.Ranking(), *parts, x0=[0, 0], rng=0, cluster=c) for c in (ids, None)
    )
    exact = ud.ustat(risks.Ranking().at(fit.x), *parts, design="complete", cluster=ids)
    assert np.array_equal(fit.x, plain.x) and fit.risk.estimate == plain.risk.estimate
    assert fit.risk.standard_error == pytest.approx(exact.standard_error, rel=0.1)
    assert "from 300 clusters" in repr(fit)


def test_no_row_reaches_the_client(client, monkeypatch):
    sizes, result = [], Future.result

    def measured(future, *arguments):
        sizes.append(len(pickle.dumps(value := result(future, *arguments))))
        return value

    y, score, ids = (
        np.tile(Y, 500),
        np.random.default_rng(0).normal(size=500 * N),
        np.tile(IDS, 500),
    )
    with dask.config.set(scheduler="sync"):
        expected = ud.auc(y, score, cluster=ids, influence=True)
    monkeypatch.setattr(Future, "result", measured)
    with key_ranges_of(2), small_memory(2**17):
        lazy = [chunked(own, 7000) for own in (y, score, ids)]
        found = ud.auc(*lazy[:2], cluster=lazy[2], influence=True)
    assert 0 < max(sizes) < 8000
    assert found.standard_error == pytest.approx(expected.standard_error)
    assert found.influence.npartitions > 1
    assert found.influence.compute() == pytest.approx(expected.influence)


def test_a_sample_in_one_cluster_has_no_error():
    with pytest.warns(UserWarning, match="the class 1 of y_true lies in one cluster"):
        result = ud.auc(Y, A, cluster=np.where(Y, -1, IDS))
    assert np.isnan([result.standard_error, *result.confidence_interval(method="adjusted")]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": IDS, "serial": True}, "cluster or serial, not both"),
        ({"cluster": IDS[1:]}, "differ in length"),
        ({"cluster": np.c_[IDS, IDS]}, "ustat_dask.crossed"),
        ({"cluster": (IDS, IDS)}, "cluster holds 2 arrays"),
        ({"cluster": "user"}, r"cluster .*pass the column itself, as in table\['user'\]"),
        ({"cluster": True}, "an id for each row"),
        ({"cluster": (IDS + 2**25).astype("f4")}, "rounds different ids to one"),
        ({"cluster": [object() for _ in IDS]}, "differ from one process to the next"),
        ({"cluster": pd.Series(IDS, index=np.arange(N)[::-1])}, "index"),
        (
            {"cluster": pd.Series([None, *NAMES[IDS][1:]], dtype="string[pyarrow]")},
            "value in row 0",
        ),
        ({"serial": 1}, "serial must be True, False or a time"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.auc(Y, pd.Series(A), **options)


def test_ambiguous_calls():
    with pytest.raises(ValueError, match="for each of the 2 samples"):
        ud.ustat("auc", A, B, cluster=IDS)
    field = xr.DataArray(A.reshape(8, 5), dims=("time", "place"))
    with pytest.raises(ValueError, match="serial needs rows along one dimension"):
        ud.ustat("gini", field, dim=["time", "place"], serial=True)

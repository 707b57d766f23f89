"""Whole tables: many models, groups and strata. Their speed, and how often their errors hold."""

import threading
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import psutil
import xarray as xr
from harness import Workers, dask_sum, main, race, report, scratch, timed, write_store
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import ustat_dask as ud

BINNED = {"design": "binned", "rng": 0}


def _users(rng, rows, users, uneven):
    """Shuffled. If uneven, a user's share of the rows falls as 1 / rank."""
    if not uneven:
        return rng.integers(users, size=rows)
    return rng.permutation(users)[(users ** rng.random(rows)).astype(int) - 1]


def _by_polars(table):
    positives, rows = pl.col("y").sum().cast(float), pl.len().cast(float)
    ranks = pl.col("score").rank().filter(pl.col("y")).sum()
    auc = (ranks - positives * (positives + 1) / 2) / (positives * (rows - positives))
    return table.group_by("user").agg(auc.alias("auc"))["auc"].drop_nans().mean()


def within(scale):
    rows, users = int(1e7 * scale), int(5e5 * scale)
    for case in "even", "uneven and tied", "text ids":
        rng = np.random.default_rng(0)
        user, y = _users(rng, rows, users, "uneven" in case), rng.random(rows) < 0.2
        score = rng.normal(y).round(1 if "tied" in case else 15)
        table = pl.DataFrame({"user": user, "y": y, "score": score})
        if case == "text ids":
            table = table.with_columns(user="user-" + pl.col("user").cast(pl.String))
        (ours, result), (theirs, expected) = race(
            lambda t=table: ud.auc("y", "score", data=t, within="user", average="groups"),
            lambda t=table: _by_polars(t),
        )
        assert abs(result.estimate - expected) < 1e-10
        report(f"mean AUC within users, {case}", seconds=ours, times_polars=theirs / ours)


def models(scale):
    rows, rng = int(5e6 * scale), np.random.default_rng(0)
    y, user = rng.random(rows) < 0.2, rng.integers(rows // 20, size=rows)
    for case, digits, cluster in ("smooth", 15, None), ("tied", 1, None), ("clusters", 15, user):
        scores = {name: rng.normal(y).round(digits) for name in "abcde"}
        (ours, _), (theirs, _) = race(
            lambda s=scores, ids=cluster: ud.auc(y, s, cluster=ids).pairwise(),
            lambda s=scores: roc_auc_score(y, s["a"]),
        )
        report(f"five models and ten pairs, {case}", seconds=ours, of_one_by_sklearn=ours / theirs)


def grid(scale):
    shape = 480, max(int(90 * scale), 2), 180
    for case in "smooth", "tied, with gaps":
        rng = np.random.default_rng(0)
        values = rng.normal(size=shape).astype("f4")
        if case != "smooth":
            values = np.where(rng.random(shape) < 0.1, np.nan, values.round(1))
        field = xr.DataArray(values, {"time": np.arange(480)}, ("time", "lat", "lon"), "sst")
        with scratch() as folder:
            field.chunk(time=60).to_zarr(folder / "sst.zarr", consolidated=False)
            sst = ud.open(folder / "sst.zarr").sst
            options = {"dim": "time", "preserve_dims": ("lat", "lon"), "nan_policy": "omit"}
            ((ours, result),) = race(lambda s=sst, o=options: ud.kendall_tau(s.time, s, **o))
            theirs, expected = timed(lambda s=sst: _by_scipy(s.values))
        np.testing.assert_allclose(result.estimate, expected, atol=1e-6)
        report(f"Kendall per cell, {case}", seconds=ours, times_scipy=theirs / ours)


def _by_scipy(values):
    def tau(series):
        (times,) = np.nonzero(~np.isnan(series))
        return stats.kendalltau(times, series[times]).statistic

    return np.apply_along_axis(tau, 0, values)


def many_groups(scale):
    rows, rng = int(4e7 * scale), np.random.default_rng(0)
    group, y = rng.integers(rows // 4, size=rows, dtype="i4"), rng.random(rows) < 0.5
    score = rng.normal(y).astype("f4")
    seconds, result = timed(lambda: ud.auc(y, score, groupby=group))
    report("an AUC for each group", groups=result.estimate.size, seconds=seconds)


def sweeps(scale):
    rows, rng = int(3e6 * scale), np.random.default_rng(0)
    group, y = rng.permutation(np.arange(rows) // 30), rng.random(rows) < 0.3
    for case, digits in ("smooth", 15), ("tied", 1):
        score = rng.normal(y).round(digits)
        (auc, _), (grouped, _), (curves, _), (ours, result), (theirs, expected) = race(
            lambda s=score: ud.auc(y, s, groupby=group),
            lambda s=score: ud.average_precision(y, s, groupby=group),
            lambda s=score: ud.roc_curve(y, s, [0.01, 0.05, 0.1, 0.2, 0.5], groupby=group),
            lambda s=score: ud.average_precision(y, s),
            lambda s=score: average_precision_score(y, s),
        )
        assert abs(result.estimate - expected) < 1e-10
        figures = {"times_sklearn": theirs / ours, "by_groups_over_auc": grouped / auc}
        report(f"average precision, {case}", seconds=ours, **figures)
        report(f"five rates of the curve by groups, {case}", seconds=curves, over_auc=curves / auc)


def small_groups(scale):
    groups, rng = int(2000 * scale), np.random.default_rng(0)
    group = rng.permutation(np.arange(30 * groups) // 30)
    label, X = rng.integers(3, size=len(group)), rng.normal(size=(len(group), 4))
    calls = {
        "quantile": lambda: ud.quantile("distance", X, groupby=group),
        "silhouette": lambda: ud.silhouette(X, label, groupby=group),
        "distance_correlation": lambda: ud.distance_correlation(X, X[:, 0] ** 2, groupby=group),
    }
    for name, (seconds, _) in zip(calls, race(*calls.values())):
        report(f"{name} of groups of 30 rows", milliseconds_a_group=1000 * seconds / groups)


def _log_store(folder, rows):
    def clicked(start, count):
        return np.random.default_rng([start, 1]).random(count) < 0.2

    makers = {
        "user": ("i8", lambda rng, start, n: rng.integers(rows // 20, size=n)),
        "y": ("bool", lambda rng, start, n: clicked(start, n)),
        "score": ("f4", lambda rng, start, n: rng.standard_normal(n, "f4") + clicked(start, n)),
        "region": ("i1", lambda rng, start, n: rng.integers(50, size=n)),
        "town": ("i1", lambda rng, start, n: (51 ** rng.random(n)).astype(int)),
        "country": ("i1", lambda rng, start, n: rng.choice(3, n, p=[0.8, 0.15, 0.05])),
    }
    chunk = min(2_000_000, rows)
    return {name: write_store(folder / name, (rows,), chunk, *own) for name, own in makers.items()}


def out_of_core(scale):
    """In GAUC the truth is known. The largest country is several times a worker's memory."""
    cases = {
        "GAUC": ("user", lambda key: {"within": key, "average": "rows"}),
        "AUC by country": ("country", lambda key: {"groupby": key}),
        "binned AUC of 50 even groups": ("region", lambda key: {"groupby": key, **BINNED}),
        "binned AUC of 50 uneven groups": ("town", lambda key: {"groupby": key, **BINNED}),
    }
    with scratch() as folder, Workers("1GB") as workers:
        paths = _log_store(folder, int(3e8 * scale))
        y, score = da.from_zarr(paths["y"]), da.from_zarr(paths["score"])
        for name, (key, options) in cases.items():
            column = da.from_zarr(paths[key])
            ud.auc(y[:10_000], score[:10_000], **options(column[:10_000] % 3))  # it compiles
            ((one_sum, _),) = race(dask_sum(paths[key], paths["y"], paths["score"]))
            seconds, result = timed(lambda k=column, o=options: ud.auc(y, score, **o(k)))
            errors = (result.estimate - stats.norm.cdf(0.5**0.5)) / result.standard_error
            report(
                f"{name} from Zarr",
                seconds=seconds,
                dask_sums=seconds / one_sum,
                errors_from_truth=float(np.abs(errors).max()),
                restarts=workers.restarts,
                peak_MB=round(workers.peak / 1e6),
            )


def _log(rng, users, models=1):
    """Users differ in their rows, their clicks, their scores, and how well each model ranks."""
    user = np.arange(users).repeat(1 + rng.geometric(1 / 10, users))
    y = rng.random(len(user)) < rng.beta(1, 3, users)[user]
    level, skill = rng.normal(size=(models, users)), rng.normal(1, 0.5, (models, users))
    return user, y, dict(enumerate(rng.normal(y * skill[:, user] + level[:, user])))


def false_winners(scale):
    found, sets = [], max(int(2000 * scale), 4)
    for seed in range(sets):
        user, y, scores = _log(np.random.default_rng(seed), 2000, 5)
        kinds = {"cluster": user}, {"within": user, "average": "rows"}, {}
        pairs = [ud.auc(y, scores, **own).pairwise(method="normal") for own in kinds]
        found.append([(own.pvalue.iloc[0], own.pvalue_adjusted.min()) for own in pairs])
    rates = 100 * (np.array(found) < 0.05).mean(axis=0)
    for name, (two, five) in zip(["with cluster", "GAUC", "rows taken as independent"], rates):
        report(f"false winners in per cent, {name}", of_two=two, of_five_by_holm=five)


def _growth_in_mebibytes(function):
    """Of the whole process, so that Arrow's memory counts."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    function()
    done.set()
    watcher.join()
    return (max(sizes) - sizes[0]) // 2**20


def long_key(scale):
    """One key of 100,000 letters. Memory that one call frees serves the next, so they add up."""
    rng, rows = np.random.default_rng(0), int(10**6 * scale)
    names = np.array(["x" * 100_000, *(f"user{i}" for i in range(rows // 10 - 1))], object)
    columns = {"y": rng.integers(2, size=rows), "score": rng.normal(size=rows)}
    table = pd.DataFrame({"key": rng.choice(names, rows), **columns})

    def all_three(data):
        ud.auc("y", "score", data=data, groupby="key").to_frame()
        ud.auc("y", "score", data=data, cluster="key")
        ud.drift(data, data)

    all_three(table[: rows // 5])  # it compiles
    report("groupby, cluster and drift", MiB=_growth_in_mebibytes(lambda: all_three(table)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main(
        __doc__,
        within,
        models,
        grid,
        many_groups,
        sweeps,
        small_groups,
        long_key,
        out_of_core,
        false_winners,
    )

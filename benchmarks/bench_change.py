"""The two-sample test, drift and trends: their level and power, and their speed against SciPy."""

import math
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from harness import Workers, dask_sum, main, normal_store, race, report, scratch, timed
from scipy import signal, stats

import ustat_dask as ud


def level(scale):
    ids = np.arange(1000) // 5

    def clustered(rng):
        return rng.normal(size=(2, 200))[:, ids] + rng.normal(size=(2, 1000))

    for name, make, options in [
        ("200 + 200", lambda rng: rng.normal(size=(2, 200, 3)), {}),
        ("30 + 5,000", lambda rng: (rng.normal(size=30), rng.normal(size=5000)), {}),
        ("100 + 5,000 lognormal", lambda rng: np.split(rng.lognormal(0, 2, 5100), [100]), {}),
        ("200 + 200 clusters", clustered, {"cluster": [ids, ids + 200]}),
    ]:
        pvalues = [
            ud.two_sample_test(*make(np.random.default_rng([1, seed])), rng=seed, **options).pvalue
            for seed in range(math.ceil(2000 * scale))
        ]
        report(f"no difference, {name}", per_cent_rejected=100 * np.mean(np.array(pvalues) <= 0.05))


def power(scale):
    for n, shift in (100_000, 0.02), (100, 0.25):
        rejected = []
        for seed in range(math.ceil(200 * scale)):
            rng = np.random.default_rng([2, seed])
            x, y = rng.normal(shift, size=n), rng.normal(size=100_000)
            tests = ud.two_sample_test(x, y, rng=seed), stats.ks_2samp(x, y, method="asymp")
            rejected.append([own.pvalue <= 0.05 for own in tests])
        ours, peer = np.mean(rejected, axis=0)
        report(f"{n:,} + 100,000 rows, shift {shift}", power=ours, ks_2samp=peer)


def stores(scale):
    n = int(3e6 * scale)
    with scratch() as folder, Workers("700MB") as workers:
        paths = [normal_store(folder / name, rows) for name, rows in (("x", n), ("y", n * 2 // 3))]
        ud.two_sample_test(*(ud.open(path)[:300_000] for path in paths), rng=0)
        (seconds, _), (scan, _) = race(
            partial(ud.two_sample_test, *paths, rng=0), dask_sum(*paths), repeats=2
        )
        report(
            f"two_sample_test, {n:,} + {n * 2 // 3:,} x 64",
            seconds=seconds,
            Dask_sums=seconds / scan,
            peak_MB=workers.peak // 10**6,
            restarts=workers.restarts,
        )


def flights(scale):
    if "USTAT_DATA" not in os.environ:
        return
    table = pd.read_csv(Path(os.environ["USTAT_DATA"], "tables", "flights.csv.gz"))
    table = table.select_dtypes("number").drop(columns="year")

    def by_scipy():
        january, *others = (rows.drop(columns="month") for _, rows in table.groupby("month"))
        return [
            stats.ks_2samp(rows[name].dropna(), january[name].dropna())
            for rows in others
            for name in rows
        ]

    (seconds, _), (peer, _) = race(partial(ud.drift, table, 1, groupby="month"), by_scipy)
    report("drift, the flights' numbers by month", seconds=seconds, times_ks_2samp=peer / seconds)


def trend_map(scale):
    rng, time = np.random.default_rng(0), xr.DataArray(np.arange(480), dims="time")
    smooth = rng.normal(size=(480, math.ceil(90 * scale), 180))
    for name, values in ("", smooth), (", tied", np.maximum(smooth, 0).round(1)):
        grid = xr.DataArray(values, dims=("time", "lat", "lon"))
        ours = partial(ud.trend, x=time, dim="time", preserve_dims=("lat", "lon"))
        ours(grid[:, :1], serial=True)
        seconds, found = timed(partial(ours, grid))
        serial, _ = timed(partial(ours, grid, serial=True))
        peer, slopes = timed(lambda: [stats.theilslopes(own).slope for own in values[:, 0].T])  # noqa: B023
        np.testing.assert_allclose(found.estimate[0], slopes, atol=1e-15)
        times = peer * values.shape[1] / seconds
        report(
            f"trend, {values.shape}{name}",
            seconds=seconds,
            times_scipy=times,
            serial_seconds=serial,
        )
    x = rng.random(n := int(1e6 * scale))
    report(
        f"trend, one series of {n:,}",
        seconds=timed(partial(ud.trend, x + rng.normal(size=n), x))[0],
    )


def trend_level(scale):
    import pymannkendall

    for correlation in 0.5, 0.8:
        for n in 100, 500:
            noise = np.random.default_rng(n).normal(size=(n + 100, math.ceil(2000 * scale)))
            values = signal.lfilter([1], [1, -correlation], noise, axis=0)[100:]
            y, x = xr.DataArray(values, dims=("t", "run")), xr.DataArray(np.arange(n), dims="t")
            ours = partial(ud.trend, y, x, dim="t", preserve_dims="run")
            peer = [pymannkendall.hamed_rao_modification_test(own).p for own in values.T[:300]]
            each = {
                "serial": ours(serial=True).pvalue,
                "default": ours().pvalue,
                "plain": ours(serial=False).pvalue,
                "hamed_rao": peer,
            }
            rejected = {name: 100 * np.mean(np.array(own) < 0.05) for name, own in each.items()}
            report(f"per cent rejected, AR(1) of {correlation}, {n} points", **rejected)


if __name__ == "__main__":
    main(__doc__, level, power, stores, flights, trend_map, trend_level)

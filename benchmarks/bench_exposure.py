"""Dietary exposure and minimum-volume sets: coverage, volumes, speed and memory."""

import math
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from harness import Workers, main, race, report, scratch, timed, write_store
from scipy import optimize, stats

from ustat_dask.exposure import Exposure
from ustat_dask.learn import MinimumVolumeSet

TABLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/dietary_table.py"))
FOODS = "abcde"


def _population(rng, consumers, measurements, concentration):
    survey = pd.DataFrame({food: rng.gamma(4, 25, consumers) for food in FOODS[:3]})
    survey["kg"] = rng.uniform(50, 90, consumers)
    return survey, {food: concentration(rng, measurements) for food in FOODS[:3]}


def coverage(scale):
    """Fresh surveys of 500 and 3 x 50 measurements. The truth is from 10^7 fresh of each."""
    repeats = max(int(2000 * scale), 4)
    kinds = {
        "light tails": lambda rng, n: rng.uniform(0, 2, n),
        "lognormal measurements, sigma 1": lambda rng, n: rng.lognormal(0, 1, n),
        "lognormal measurements, sigma 2": lambda rng, n: rng.lognormal(0, 2, n),
    }
    means = 1, math.exp(1 / 2), math.exp(2)
    for (name, concentration), mean in zip(kinds.items(), means):
        rng, many = np.random.default_rng(0), max(int(1e7 * scale), 1000)
        survey, measured = _population(rng, many, many, concentration)
        limit = np.quantile(sum(survey[f] * measured[f] for f in measured) / survey.kg, 0.9)
        truths = 300 * mean * math.log(90 / 50) / 40, 0.1, limit
        covered = np.zeros(3)
        for seed in range(repeats):
            survey, measured = _population(rng, 500, 50, concentration)
            model = Exposure(survey, {"x": measured}, body_weight="kg")
            with warnings.catch_warnings(action="ignore"):  # a rare event counts like any other
                results = (
                    model.mean(),
                    model.exceedance({"x": limit}, rng=seed),
                    model.quantile(0.9, rng=seed),
                )
            intervals = [result.confidence_interval() for result in results]
            covered += [low <= truth <= high for (low, high), truth in zip(intervals, truths)]
        shares = dict(zip(("mean", "exceedance", "quantile"), covered / repeats))
        report(f"coverage of 95% intervals, {name}, {repeats:,} repeats", **shares)


def _least_area(gap):
    """Of mass 0.95, for two unit Gaussians `gap` apart: the level set, on a fine grid."""
    step = 0.01
    x, y = np.arange(-6, 6 + gap, step), np.arange(-6, 6, step)
    density = np.outer(stats.norm.pdf(x) + stats.norm.pdf(x - gap), stats.norm.pdf(y)) / 2
    level = optimize.brentq(lambda t: density[density > t].sum() * step**2 - 0.95, 0, 1)
    return (density > level).sum() * step**2


def gaussians(scale):
    n, rng = max(int(1e6 * scale), 1000), np.random.default_rng(0)
    for name, gap in ("one Gaussian", 0), ("two, 3 apart", 3), ("two, 8 apart", 8):
        # The centres lie on a diagonal, which suits boxes least.
        fit, test = rng.normal(size=(2, n, 2)) + rng.integers(2, size=(2, n, 1)) * gap / 2**0.5
        seconds, fitted = timed(lambda fit=fit: MinimumVolumeSet().fit(fit))
        report(
            f"set of mass 0.95, {name}, {n:,} points",
            test_mass=f"{fitted.mass_of(test):.4f}",
            volume_over_the_least=f"{fitted.volume_ / _least_area(gap):.3f}",
            seconds=seconds,
        )


def four_substances(scale):
    count = max(int(1e6 * scale), 1000)
    for seed in range(3 if scale == 1 else 1):
        survey, measured = TABLE["simulate"](seed)
        fitted = Exposure(survey, measured, body_weight="kg").minimum_volume_set(
            n_tuples=count, rng=seed
        )
        others = Exposure(TABLE["simulate"](100, count // 5)[0], measured, body_weight="kg")
        report(
            f"set of mass 0.95, M = 4, B = {count:,}, data set {seed}",
            test_mass=f"{fitted.test_mass_.estimate:.4f}",
            on_new_consumers=f"{others.mass_of(fitted, n_tuples=count, rng=0).estimate:.4f}",
        )


def _twenty_pairs():
    rng = np.random.default_rng(0)
    survey = pd.DataFrame({food: rng.gamma(2, 50, 2488) for food in FOODS})
    measured = {s: {food: rng.lognormal(0, 1, 117) for food in FOODS} for s in "wxyz"}
    return survey, measured, dict.fromkeys(measured, 2500)


def _numpy_share(survey, measured, limits, count, batch):
    """Plain Monte Carlo, which gives no error bar for the data."""
    rng, columns, hits = np.random.default_rng(0), survey.to_numpy().T.copy(), 0
    for start in range(0, count, batch):
        size = min(batch, count - start)
        amounts = dict(zip(survey, columns.take(rng.integers(len(survey), size=size), axis=1)))
        above = np.zeros(size, bool)
        for substance, foods in measured.items():
            total = np.zeros(size)
            for food, values in foods.items():
                total += amounts[food] * values.take(rng.integers(len(values), size=size))
            above |= total > limits[substance]
        hits += np.count_nonzero(above)
    return hits / count


def speed(scale):
    survey, measured, limits = _twenty_pairs()
    count = int(1e7 * scale)

    def ours():
        return Exposure(survey, measured).exceedance(limits, how="any", n_tuples=count, rng=0)

    ours()
    # NumPy runs at the fastest of several batch sizes.
    peers = [
        lambda batch=batch: _numpy_share(survey, measured, limits, count, batch)
        for batch in (2**13, 2**15, 2**17, 2**20)
    ]
    (seconds, result), *others = race(ours, *peers)
    numpy, share = min(others)
    assert abs(share - result.estimate) < 7 * result.monte_carlo_error
    report(
        f"exceedance, {count:,} exposures, 20 pairs",
        seconds=seconds,
        numpy=numpy,
        times_numpy=numpy / seconds,
    )


def _growth(title, warm_up, small, large):
    """Each size on a fresh cluster of two 700 MB workers."""
    figures = []
    for work in small, large:
        with Workers("700MB") as workers:
            warm_up()
            workers.peak = 0
            figures.append((timed(work)[0], workers.peak // 10**6, workers.restarts))
    seconds, peaks, restarts = zip(*figures)
    report(
        title,
        seconds=seconds[1],
        peak_MB=peaks[1],
        at_a_tenth=peaks[0],
        memory=peaks[1] / peaks[0],
        restarts=sum(restarts),
    )


def _questions(model, limits, count):
    model.exceedance(limits, how="any", n_tuples=count, rng=0)
    model.minimum_volume_set(n_tuples=count, rng=0)


def many_exposures(scale):
    survey, measured, limits = _twenty_pairs()
    model, count = Exposure(survey, measured), int(1e8 * scale)
    _growth(
        f"exceedance and a set, {count:,} exposures",
        lambda: model.exceedance(limits, how="any", n_tuples=min(count, 10**7)),
        lambda: _questions(model, limits, count // 10),
        lambda: _questions(model, limits, count),
    )


def large_survey(scale):
    small, measured, limits = _twenty_pairs()
    rows = int(5e7 * scale)

    def store(path, size):
        zarr.create_group(path)
        for place, food in enumerate(FOODS):

            def make(rng, start, count, place=place):
                return rng.spawn(len(FOODS))[place].gamma(2, 50, count)

            write_store(path / food, (size,), 250_000, "f8", make)
        return lambda: _questions(Exposure(path, measured), limits, size)

    with scratch() as folder:
        _growth(
            f"exceedance and a set, B = {rows:,} consumers, {rows * 8 * len(FOODS) / 1e9:.2g} GB",
            lambda: Exposure(small, measured).exceedance(limits, how="any", n_tuples=rows // 5),
            store(folder / "tenth.zarr", rows // 10),
            store(folder / "whole.zarr", rows),
        )


if __name__ == "__main__":
    main(__doc__, coverage, gaussians, four_substances, speed, many_exposures, large_survey)

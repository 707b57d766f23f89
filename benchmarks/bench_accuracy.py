"""Coverage of 95% intervals on fresh data sets, and Monte Carlo errors against the real spread."""

import math
import os
import runpy
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from harness import main, report, scratch
from scipy import stats

import ustat_dask as ud

DESIGNS = ["complete", "replacement", "without_replacement", "bernoulli", "subsample", "balanced"]
N = 400


def chi_mean(features):
    return 2 * math.gamma((features + 1) / 2) / math.gamma(features / 2)


def correlated(rng):
    x = rng.normal(size=N)
    return [(x, 0.5 * x + math.sqrt(0.75) * rng.normal(size=N))]


def shifted(rng, shift=1):
    return [rng.normal(size=N), rng.normal(shift, size=N)]


def ordered_classes(rng):
    return [rng.normal(size=N // 4) for _ in range(3)]


ENERGY = 2 * stats.foldnorm.mean(1 / math.sqrt(2), scale=math.sqrt(2)) - 2 * chi_mean(1)
REGULAR = {
    "variance": ("variance", lambda rng: [rng.normal(size=N)], 1.0),
    "gini": ("gini", lambda rng: [rng.normal(size=N)], chi_mean(1)),
    "distance": ("distance", lambda rng: [rng.normal(size=(N, 10))], chi_mean(10)),
    "scatter": (
        "scatter",
        lambda rng: [(rng.normal(size=(N, 3)), rng.choice(2, N, p=[0.7, 0.3]))],
        0.58 * chi_mean(3),
    ),
    "kendall": ("kendall", correlated, 1 / 3),
    "auc": ("auc", shifted, stats.norm.cdf(1 / math.sqrt(2))),
    "vus": ("vus", ordered_classes, 1 / 6),
    "energy": ("energy", shifted, ENERGY),
    "mmd": (ud.kernels.MMD(1.0), shifted, 2 / math.sqrt(3) * (1 - math.exp(-1 / 6))),
}
HARD = {
    "heavy tails (gini, lognormal 2)": (
        "gini",
        lambda rng: [rng.lognormal(0, 2, N)],
        2 * math.exp(2) * math.erf(1),
    ),
    "rare event (gini, 1% ones)": ("gini", lambda rng: [rng.random(N) < 0.01], 2 * 0.01 * 0.99),
    "degenerate (energy, no shift)": ("energy", partial(shifted, shift=0), 0.0),
}
CASES = REGULAR | HARD


def in_order(sample):
    fields = sample if isinstance(sample, tuple) else (sample,)
    order = np.lexsort([field.reshape(len(field), -1)[:, 0] for field in fields])
    return tuple(field[order] for field in fields) if len(fields) > 1 else sample[order]


def run(name, design, samples, seed):
    # A subsample's tuples grow with the fourth power of its rows for two samples of degree 2.
    tuples = (
        10**8
        if design == "subsample" and CASES[name][0] not in ("vus", "auc") and len(samples) == 2
        else 12_000
    )
    with warnings.catch_warnings(action="ignore"):
        return ud.ustat(
            CASES[name][0],
            *samples,
            design=design,
            n_tuples=None if design == "complete" else tuples,
            rng=seed,
        )


def _coverage(name, design, repeats):
    _, make, truth = CASES[name]
    covered, unknown = np.zeros(2), 0
    for seed in range(repeats):
        samples = make(np.random.default_rng([list(CASES).index(name), seed]))
        for order, stored in enumerate([samples, [in_order(sample) for sample in samples]]):
            if not order or design != "complete":
                low, high = run(name, design, stored, seed).confidence_interval(method="normal")
            covered[order] += low <= truth <= high
            unknown += math.isnan(low)
    text = "/".join(f"{share:.1f}" for share in 100 * covered / repeats)
    return text + (f" ({50 * unknown / repeats:.0f}% NaN)" if unknown else "")


def coverage(scale):
    """Per cent covered, shuffled/sorted."""
    with ProcessPoolExecutor(2) as pool:
        for name in CASES:
            shares = pool.map(partial(_coverage, name, repeats=math.ceil(2000 * scale)), DESIGNS)
            report(name, **dict(zip(DESIGNS, shares)))


def _error_ratio(name, design, repeats):
    samples = [in_order(sample) for sample in CASES[name][1](np.random.default_rng(0))]
    exact = run(name, "complete", samples, 0).estimate
    results = [run(name, design, samples, seed) for seed in range(repeats)]
    reported = np.mean([result.monte_carlo_error**2 for result in results])
    return math.sqrt(reported / np.mean([(result.estimate - exact) ** 2 for result in results]))


def monte_carlo_error(scale):
    """The root mean square of the reported error over that of the real one, on sorted rows."""
    with ProcessPoolExecutor(2) as pool:
        for name in REGULAR:
            ratios = pool.map(
                partial(_error_ratio, name, repeats=math.ceil(400 * scale)), DESIGNS[1:]
            )
            report(f"{name}, reported over real", **dict(zip(DESIGNS[1:], ratios)))


def mnist(scale):
    """The same on real rows, sorted by label: the training digits under USTAT_DATA."""
    if "USTAT_DATA" not in os.environ:
        return
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/mnist_to_zarr.py"))
    with scratch() as folder:
        example["write_store"](Path(os.environ["USTAT_DATA"], "mnist"), folder / "mnist.zarr")
        digits = ud.open(folder / "mnist.zarr")
        scatter = partial(ud.ustat, "scatter", (digits.images, digits.label))
        exact = scatter(design="complete").estimate
        results = [scatter(design="balanced", rng=seed) for seed in range(math.ceil(20 * scale))]
    scores = [(result.estimate - exact) / result.monte_carlo_error for result in results]
    report("MNIST scatter, real error over reported", rms=math.sqrt(np.mean(np.square(scores))))


if __name__ == "__main__":
    main(__doc__, coverage, monte_carlo_error, mnist)

"""Metric learning on MNIST, as in Clemencon, Colin and Bellet (2016).

At an equal number B of terms, independent pairs (the incomplete risk) meet all pairs of a few rows
(the subsampled-complete risk). FOLDER holds the four gzipped IDX files of the MNIST database of
LeCun, Cortes and Burges.
"""

import argparse
import gzip
import math
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import ustat_dask as ud
from ustat_dask.learn import minimize, risks

DESIGNS = {"incomplete": "replacement", "subsampled-complete": "subsample"}
RATES = 1, 2.5, 5, 10, 25, 50
PAIRS = 100_000


def digits(folder, rows=60_000, features=164):
    """The training and test samples: principal components, then rows of length 1."""

    def read(name, header_bytes):
        content = gzip.decompress(Path(folder, f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, "u1", -1, header_bytes)[: rows * 784 ** (header_bytes > 8)]

    images = [read(f"{part}-images-idx3", 16).reshape(-1, 784) for part in ("train", "t10k")]
    labels = [read(f"{part}-labels-idx1", 8) for part in ("train", "t10k")]
    pca = PCA(features, svd_solver="covariance_eigh").fit(images[0])
    return [(normalize(pca.transform(X)), y) for X, y in zip(images, labels)]


def risk_of(metric, sample):
    """The pairwise hinge with the threshold 2, always on the same pairs."""
    return ud.ustat(risks.PairHinge().at(metric), sample, n_tuples=PAIRS, rng=0).estimate


def by_erm(train, design, pairs, seed):
    """L-BFGS on a factor of the metric, which keeps it positive semi-definite."""
    options = {"design": design, "n_tuples": pairs, "steps": 30, "penalty": 1e-4, "rng": seed}
    with warnings.catch_warnings(action="ignore"):  # a few pairs overfit, which is the point
        factor = minimize(
            risks.PairHinge(factored=True), train, x0=np.eye(train[0].shape[1]), **options
        ).x
    return factor.T @ factor


def by_sgd(train, design, pairs, rate, steps, seed):
    """Steps of rate / t from 0, and one projection at the end.

    The paper has 1 / (rate t) and gives no start. From 0, such steps leave the risk near 1.5.
    """
    options = {"design": design, "batch_size": pairs, "steps": steps, "rng": seed}
    options |= {"step_size": rate, "schedule": "inverse", "average": False}
    start = np.zeros((train[0].shape[1],) * 2)
    return risks.psd(minimize(risks.PairHinge(), train, x0=start, method="sgd", **options).x)


def erm_table(train, test, sizes, seeds):
    return pd.DataFrame(
        {"B": pairs, "risk": name, "test risk": risk_of(by_erm(train, design, pairs, seed), test)}
        for pairs in (math.comb(rows, 2) for rows in sizes)
        for name, design in DESIGNS.items()
        for seed in range(seeds)
    )


def sgd_table(train, test, steps, seeds):
    lines = []
    for pairs in 10, 55:
        for name, design in DESIGNS.items():
            tried = {r: risk_of(by_sgd(train, design, pairs, r, steps, 999), train) for r in RATES}
            rate = min(tried, key=tried.get)
            for seed in range(seeds):
                found = risk_of(by_sgd(train, design, pairs, rate, steps, seed), test)
                lines.append({"B": pairs, "risk": name, "test risk": found})
    return pd.DataFrame(lines)


def summary(table):
    return table.groupby(["B", "risk"])["test risk"].agg(["mean", "std"]).unstack()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument("--figure", metavar="FILE")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=10_000, help="of SGD")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 40, 80, 160], help="for ERM")
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--features", type=int, default=164)
    options = parser.parse_args()
    train, test = digits(options.folder, options.rows, options.features)
    tables = {
        "ERM": summary(erm_table(train, test, options.sizes, options.seeds)),
        "SGD": summary(sgd_table(train, test, options.steps, options.seeds)),
    }
    for name, table in tables.items():
        print(f"{name}: test risk over {options.seeds} seeds")
        print(table.to_string(float_format="{:.4f}".format), end="\n\n")
    if options.figure:
        figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
        erm, sgd = tables.values()
        style = {"ylabel": "test risk", "capsize": 3}
        erm["mean"].plot(ax=left, yerr=erm["std"], logx=True, marker="o", title="ERM", **style)
        sgd["mean"].plot.bar(ax=right, yerr=sgd["std"], rot=0, title="SGD", legend=False, **style)
        figure.savefig(options.figure, dpi=70)


if __name__ == "__main__":
    main()

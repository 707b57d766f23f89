"""Tables 1 to 3 of Clemencon, Robbiano and Tressou (2013): ranking from a share of each class.

Table 1 needs no data. Tables 2 and 3 take the folders of LETOR 4.0 (Qin and Liu), each with its
five parts S1.txt to S5.txt, gzipped or not.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import RepeatedStratifiedKFold

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker

SHARES = 0.01, 0.05, 0.1, 0.2, 1
PUBLISHED = {
    "five Gaussians": {"VUS": (0.1497, 0.1520, 0.1524), "sd": (0.0041, 0.0008, 0.0002)},
    "MQ2008": {
        "VUS": (0.3735, 0.3939, 0.3992, 0.4015, 0.4088),
        "tau": (0.7648, 0.8653, 0.8937, 0.9154, 1),
    },
    "MQ2007": {"VUS": (0.2715, 0.2894, 0.2949, 0.2963, 0.3000)},
}


def five_gaussians(rng, rows=2000, truncated=True):
    """The best score is x + y: its VUS is 0.2141, or 0.1490 within the unit square."""
    y, sd = np.repeat(np.arange(1, 6), rows), 15**-0.5
    means = np.column_stack([y, y]) / 6
    low, high = (0, 1) if truncated else (-np.inf, np.inf)
    ends = (low - means) / sd, (high - means) / sd
    return stats.truncnorm.rvs(*ends, means, sd, random_state=rng), y


def letor(folder):
    parts = sorted(Path(folder).glob("S[1-5].txt*"))
    if len(parts) != 5:
        raise SystemExit(f"{folder} must hold the five parts S1.txt to S5.txt")
    loaded = load_svmlight_files(parts, n_features=46, query_id=True)
    return np.vstack([X.toarray() for X in loaded[::3]]), np.concatenate(loaded[1::3]).astype(int)


def on_a_share(X, y, share, rng):
    """The paper's scheme: rows drawn with replacement within each class, and their tuples."""
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    drawn = [rng.choice(rows, round(share * len(rows)), share < 1) for rows in classes]
    rows = np.concatenate(drawn)
    options = {"n_tuples": max(len(rows), 2**15), "tol": 1e-4, "random_state": rng}
    return KPartiteRanker(loss="hinge", **options).fit(X[rows], y[rows])


def on_tuples(X, y, share, rng):
    """As many rows in all, but as independent tuples from the whole sample."""
    tuples = max(round(share * len(y) / len(np.unique(y))), 1)
    options = {
        "n_tuples": tuples,
        "alpha": X.shape[1] / min(tuples, np.unique_counts(y).counts.min()),
        "tol": 1e-4,
        "random_state": rng,
    }
    return KPartiteRanker(loss="hinge", **options).fit(X, y)


def table_1(repeats, truncated):
    rng, shares = np.random.default_rng(0), (0.01, 0.05, 1)
    test, truth = five_gaussians(rng, truncated=truncated)
    found = []
    for _ in range(repeats):
        X, y = five_gaussians(rng, truncated=truncated)
        found.append([on_a_share(X, y, share, rng).score(test, truth) for share in shares])
    rows = {"VUS": np.mean(found, axis=0), "sd": np.std(found, axis=0, ddof=1)}
    best = ud.vus(truth, test.sum(axis=1)).estimate
    where = "within the unit square" if truncated else "as printed"
    show("five Gaussians", f"{where}; x + y scores {best:.4f} on this test set", rows, shares)


def cross_validated(name, X, y, repeats):
    rng, found = np.random.default_rng(0), {"VUS": [], "tau": [], "VUS, independent tuples": []}
    for train, test in RepeatedStratifiedKFold(n_repeats=repeats, random_state=0).split(X, y):
        models = [on_a_share(X[train], y[train], share, rng) for share in SHARES]
        scores = [model.decision_function(X[test]) for model in models]
        found["VUS"].append([model.score(X[test], y[test]) for model in models])
        found["tau"].append([stats.kendalltau(own, scores[-1]).statistic for own in scores])
        models = [on_tuples(X[train], y[train], share, rng) for share in SHARES]
        found["VUS, independent tuples"].append([m.score(X[test], y[test]) for m in models])
    rows = {key: np.mean(values, axis=0) for key, values in found.items()}
    return show(name, f"{repeats} x 5 folds of rows", rows, SHARES)


def show(name, method, rows, shares):
    rows |= {f"{key}, published": values for key, values in PUBLISHED[name].items()}
    table = pd.DataFrame(rows, [f"{share:.0%}" for share in shares]).sort_index(axis=1)
    print(f"{name}, {method}\n{table.T.to_string(float_format='{:.4f}'.format)}\n")
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mq2008", metavar="FOLDER")
    parser.add_argument("--mq2007", metavar="FOLDER")
    parser.add_argument("--figure", metavar="FILE", help="draw the LETOR tables")
    parser.add_argument("--repeats", type=int, default=5, help="Table 1 takes ten times as many")
    options = parser.parse_args()
    for truncated in True, False:
        table_1(10 * options.repeats, truncated)
    folders = {"MQ2008": options.mq2008, "MQ2007": options.mq2007}
    tables = {k: cross_validated(k, *letor(v), options.repeats) for k, v in folders.items() if v}
    if options.figure and tables:
        figure = plt.figure(figsize=(6 * len(tables), 3.8), layout="constrained")
        for place, (name, table) in enumerate(tables.items(), 1):
            ax = figure.add_subplot(1, len(tables), place)
            table.filter(like="VUS").plot(ax=ax, marker="o", title=name, xlabel="share of the rows")
        figure.savefig(options.figure, dpi=70)


if __name__ == "__main__":
    main()

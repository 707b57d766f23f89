"""Error bars on dependent rows, and the adjusted interval: their coverage and their cost."""

import math
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import zarr
from harness import main, processes, race, report, scratch
from scipy import signal, stats
from sklearn.metrics import roc_auc_score

import ustat_dask as ud

AUC = stats.norm.cdf(1 / math.sqrt(2))
"""Of scores of variance 1 whose classes lie 1 apart."""
FEATURES = 4
DISTANCE = 2 * math.gamma((FEATURES + 1) / 2) / math.gamma(FEATURES / 2)


def in_clusters(rng, count):
    """Clusters of lognormal sizes, 8 rows on average, that hold half of each value's variance."""
    sizes = np.ceil(rng.lognormal(1.5, 1, count)).astype(int)
    ids = rng.permutation(np.arange(count).repeat(sizes))

    def normal():
        return (rng.normal(size=count)[ids] + rng.normal(size=len(ids))) / math.sqrt(2)

    return normal, {"cluster": ids}


def in_time(rng, correlation, rows=2000):
    """Series of variance 1, each value with this correlation to the one before."""

    def normal():
        shocks = rng.normal(size=rows + 200) * math.sqrt(1 - correlation**2)
        return signal.lfilter([1], [1, -correlation], shocks)[200:]

    return normal, {"serial": True}


def auc(normal, seed):
    labels = normal() > 0.5
    return partial(ud.auc, labels, labels + normal()), AUC


def difference(normal, seed):
    labels, shared = normal() > 0.5, normal()
    new, old = (labels + (shared + normal()) / math.sqrt(2) for _ in range(2))
    return partial(ud.auc, labels, new, baseline=old), 0.0


def kendall(normal, seed):
    x = normal()
    return partial(ud.kendall_tau, x, 0.5 * x + math.sqrt(0.75) * normal()), 1 / 3


def distance(normal, seed):
    X = np.column_stack([normal() for _ in range(FEATURES)])
    return partial(ud.ustat, "distance", X, design="balanced", rng=seed), DISTANCE


def _covers(result, truth, method="normal"):
    low, high = result.confidence_interval(method=method)
    return low <= truth <= high


def _dependent(rows, size, statistic, seed):
    normal, option = rows(np.random.default_rng([round(10 * size), seed]), size)
    run, truth = statistic(normal, seed)
    with warnings.catch_warnings(action="ignore"):
        plain, result = run(), run(**option)
    return _covers(plain, truth), _covers(result, truth), _covers(result, truth, "adjusted")


def _per_cent(pool, covered, scale):
    shares = np.mean(list(pool.map(covered, range(math.ceil(2000 * scale)), chunksize=50)), axis=0)
    return " / ".join(f"{100 * share:.1f}" for share in shares)


def clusters(scale):
    """Per cent covered: taken as independent / with `cluster` / adjusted too."""
    with ProcessPoolExecutor(2) as pool:
        for count in 1000, 200, 30, 20:
            figures = {
                own.__name__: _per_cent(pool, partial(_dependent, in_clusters, count, own), scale)
                for own in (auc, difference, kendall, distance)
            }
            report(f"{count} clusters", **figures)


def serial(scale):
    """Per cent covered: taken as independent / with `serial` / adjusted too."""
    with ProcessPoolExecutor(2) as pool:
        for correlation in 0.5, 0.9:
            figures = {
                own.__name__: _per_cent(pool, partial(_dependent, in_time, correlation, own), scale)
                for own in (auc, kendall)
            }
            report(f"AR(1), {correlation}", **figures)


def gini(rng):
    return ud.ustat("gini", rng.lognormal(0, 2, 400)), 2 * math.exp(2) * math.erf(1)


def few_positives(negatives, positives, truth, weighted, rng):
    labels = np.arange(negatives + positives) >= negatives
    scores = rng.normal(labels * math.sqrt(2) * stats.norm.ppf(truth))
    weights = rng.lognormal(size=len(labels)) if weighted else None
    return ud.auc(labels, scores, sample_weight=weights), truth


def exposure_mean(rng):
    foods = ["fish", "rice", "milk"]
    survey = pd.DataFrame(rng.exponential(size=(500, 3)), columns=foods)
    measured = {"lead": {food: rng.lognormal(0, 2, 50) for food in foods}}
    return ud.exposure.Exposure(survey, measured).mean(), 3 * math.exp(2)


SKEWED = {
    "gini, 400 lognormal(2)": gini,
    "auc 0.76, 1,000 + 10": partial(few_positives, 1000, 10, AUC, False),
    "the same, weighted": partial(few_positives, 1000, 10, AUC, True),
    "auc 0.92, 1,000 + 10": partial(few_positives, 1000, 10, 0.92, False),
    "auc 0.95, 15 + 40": partial(few_positives, 15, 40, 0.95, False),
    "auc 0.99, 15 + 15": partial(few_positives, 15, 15, 0.99, False),
    "auc 0.76, 300 + 300": partial(few_positives, 300, 300, AUC, False),
    "exposure mean, lognormal(2)": exposure_mean,
}


def _skewed(name, seed):
    with warnings.catch_warnings(action="ignore"):
        result, truth = SKEWED[name](np.random.default_rng([list(SKEWED).index(name), seed]))
    return _covers(result, truth), _covers(result, truth, "adjusted")


def adjusted(scale):
    """Per cent covered: normal / adjusted."""
    with ProcessPoolExecutor(2) as pool:
        for name in SKEWED:
            report(name, covered=_per_cent(pool, partial(_skewed, name), scale))


def click_log(scale):
    """Users in no order, some far busier than others."""
    rng, rows, users = np.random.default_rng(0), int(1e7 * scale), int(5e5 * scale)
    activity = rng.lognormal(size=users)
    user = rng.choice(users, rows, p=activity / activity.sum())
    taste = rng.normal(size=users)[user]
    clicked = taste + rng.normal(size=rows) > 1
    return clicked, clicked + taste + rng.normal(size=rows), user


def in_memory(scale):
    clicked, score, user = click_log(scale)
    names = pd.Series(np.char.add("user-", user.astype(str)), dtype="string[pyarrow]")
    calls = {
        "plain": partial(ud.auc, clicked, score),
        "cluster": partial(ud.auc, clicked, score, cluster=user),
        "cluster of text": partial(ud.auc, clicked, score, cluster=names),
        "serial": partial(ud.auc, clicked, score, serial=True),
        "influence": partial(ud.auc, clicked, score, influence=True),
    }
    *ours, (peer, _) = race(*calls.values(), partial(roc_auc_score, clicked, score))
    for name, (seconds, _) in zip(calls, ours):
        report(f"auc, {len(user):,} rows, {name}", seconds=seconds, of_scikit_learn=seconds / peer)


def _against_plain(where, clicked, score, user):
    (plain, _), (clustered, _) = race(
        partial(ud.auc, clicked, score), partial(ud.auc, clicked, score, cluster=user), repeats=5
    )
    report(f"auc from Zarr, {where}", plain=plain, cluster=clustered, times=clustered / plain)


def from_zarr(scale):
    with scratch() as folder:
        for name, values in zip(["clicked", "score", "user"], click_log(scale)):
            zarr.create_array(folder / name, data=values, chunks=(10**6,))
        columns = [ud.open(folder / name) for name in ("clicked", "score", "user")]
        _against_plain("threads", *columns)
        with processes(2):
            _against_plain("two workers", *columns)


if __name__ == "__main__":
    main(__doc__, clusters, serial, adjusted, in_memory, from_zarr)

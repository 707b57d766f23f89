"""How often the default 95% interval holds the population value, on fresh data sets.

The data sets are the groups of one call. Run this file to print the tables of docs/benchmarks.md.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from helpers import quiet
from scipy import signal, special, stats

import ustat_dask as ud

SETS, COLUMNS = 2000, 3


class Rows(NamedTuple):
    """Rows whose columns are each standard normal, however the rows depend on each other."""

    z: np.ndarray
    options: dict


def independent(rng, sets, rows):
    return Rows(rng.normal(size=(COLUMNS, sets * rows)), {"groupby": np.arange(sets).repeat(rows)})


def clustered(rng, sets, clusters, rows=8):
    """Clusters of lognormal size hold 30% of the variance."""
    sizes = np.ceil(rows * rng.lognormal(-0.5, 1, sets * clusters)).astype(int)
    ids = np.arange(sets * clusters).repeat(sizes)
    z = 0.3**0.5 * rng.normal(size=(COLUMNS, len(sizes)))[:, ids]
    z += 0.7**0.5 * rng.normal(size=z.shape)
    return Rows(z, {"groupby": ids // clusters, "cluster": ids})


def crossed(rng, sets, items, users=100, rows=400):
    """Users and items each hold 20% of the variance."""
    group = np.arange(sets).repeat(rows)
    user, item = (group * n + rng.integers(n, size=len(group)) for n in (users, items))
    z = 0.6**0.5 * rng.normal(size=(COLUMNS, len(group)))
    for ids, n in (user, users), (item, items):
        z += 0.2**0.5 * rng.normal(size=(COLUMNS, sets * n))[:, ids]
    return Rows(z, {"groupby": group, "cluster": ud.crossed(user, item)})


def autoregressive(rng, shape, correlation):
    noise = rng.normal(size=shape)
    noise[..., 1:] *= (1 - correlation**2) ** 0.5
    return signal.lfilter([1], [1, -correlation], noise)


def serial(rng, sets, times):
    """Each column is AR(1) with the coefficient 0.5. The rows are stored in no order."""
    z, order = autoregressive(rng, (COLUMNS, sets, times), 0.5), rng.permutation(sets * times)
    group, time = np.divmod(order, times)
    return Rows(z.reshape(COLUMNS, -1)[:, order], {"groupby": group, "serial": time})


DEPENDENCE = {
    "40 rows": partial(independent, rows=40),
    "400 rows": partial(independent, rows=400),
    "10 clusters": partial(clustered, clusters=10),
    "50 clusters": partial(clustered, clusters=50),
    "10 items": partial(crossed, items=10),
    "100 items": partial(crossed, items=100),
    "100 times": partial(serial, times=100),
    "400 times": partial(serial, times=400),
}


def _scored(z):
    return z[0] > 0.5, z[0] + 1.5 * z[1]


def _at_a_rate(z, **options):
    curve = ud.roc_curve(*_scored(z), 0.2, **options).squeeze("fpr")
    return curve.tpr.values, curve.low.values, curve.high.values


def _at_a_recall(z, **options):
    curve = ud.pr_curve(*_scored(z), 0.5, **options).squeeze("recall")
    return curve.precision.values, curve.low.values, curve.high.values


def _trend(z, **options):
    """Its x is the time of rows that have one."""
    x = z[1]
    if "serial" in options:
        x, options = options["serial"], {"groupby": options["groupby"]}
    return ud.trend(x + z[0], x, **options)


def _silhouette(z, **options):
    return ud.silhouette(z[1:].T + 2 * (z[0, :, None] > 0), z[0] > 0, **options)


def _one(found, **labels):
    return tuple(own.sel(labels).values for own in (found.estimate, *found.confidence_interval()))


def _point(curve, name, prefix=""):
    return tuple(curve[own].values.ravel() for own in (name, prefix + "low", prefix + "high"))


def _censored(z):
    return {"time": np.minimum(z[0], z[2] + 1), "risk": z[1] - z[0], "event": z[0] < z[2] + 1}


def _wins(statistic, z, **options):
    outcomes = [
        ud.outcome(np.minimum(z[1] + (z[0] > 0) / 2, 0.5), event=z[1] < 0),
        ud.outcome(z[2], margin=0.5),
    ]
    return _one(ud.wins(z[0] > 0, outcomes, **options), statistic=statistic)


def _repeated(times, options):
    """Each row becomes an item or a query, with so many rows."""
    return {
        name: ud.crossed(own.first.repeat(times), own.second.repeat(times))
        if hasattr(own, "first")
        else own.repeat(times)
        for name, own in options.items()
    }


def _ndcg(z, **options):
    grades = np.random.default_rng(2).integers(3, size=(z.shape[1], 5))
    scores = np.random.default_rng(3).normal(grades * (1 + z[0, :, None]))
    query = np.arange(grades.size) // 5
    found = ud.ranking_metrics(
        grades.ravel(), scores.ravel(), within=query, metrics="ndcg@3", **_repeated(5, options)
    )
    return _one(found, statistic="ndcg@3")


def _alpha(level, z, **options):
    ratings = np.round(z[0, :, None] + z[1:].T / 2).ravel()
    return ud.agreement(ratings, np.arange(len(ratings)) // 2, level=level, **_repeated(2, options))


STATISTICS = {
    "auc": lambda z, **o: ud.auc(*_scored(z), **o),
    "auc, a difference": lambda z, **o: ud.auc(*_scored(z), baseline=z[0] + z[1] + z[2], **o),
    "auc to the rate 0.3": lambda z, **o: ud.auc(*_scored(z), max_fpr=0.3, **o),
    "roc_curve at 0.2": _at_a_rate,
    "pr_curve at 0.5": _at_a_recall,
    "average_precision": lambda z, **o: ud.average_precision(*_scored(z), **o),
    "vus": lambda z, **o: ud.vus(np.digitize(z[0], [-0.4, 0.4]), z[0] + z[1], **o),
    "kendall_tau": lambda z, **o: ud.kendall_tau(z[0], z[0] + 1.5 * z[1], **o),
    "concordance": lambda z, **o: ud.concordance(
        np.minimum(z[0], z[2] + 1), risk=z[1] - z[0], event=z[0] < z[2] + 1, **o
    ),
    "roc_curve at tpr 0.8": lambda z, **o: _point(ud.roc_curve(*_scored(z), tpr=0.8, **o), "fpr"),
    "roc_curve at a threshold": lambda z, **o: _point(
        ud.roc_curve(*_scored(z), threshold=0.5, **o), "tpr"
    ),
    "Uno's concordance": lambda z, **o: ud.concordance(
        **_censored(z), weighting="uno", horizon=0.3, **o
    ),
    "survival_auc": lambda z, **o: _one(
        ud.survival_auc(**_censored(z), horizons=0, **o), horizon=0
    ),
    "wins, net benefit": partial(_wins, "net_benefit"),
    "wins, ratio": partial(_wins, "win_ratio"),
    "spearman": lambda z, **o: _one(
        ud.correlation({"a": z[0], "b": z[0] + 1.5 * z[1]}, method="spearman", **o), x="a", y="b"
    ),
    "mean": lambda z, **o: ud.mean(z[0], **o),
    "ndcg": _ndcg,
    "agreement, nominal": partial(_alpha, "nominal"),
    "agreement, ordinal": partial(_alpha, "ordinal"),
    "variance": lambda z, **o: ud.ustat("variance", z[0], **o),
    "gini": lambda z, **o: ud.ustat("gini", z[0], **o),
    "distance": lambda z, **o: ud.ustat("distance", z.T, **o),
    "quantile": lambda z, **o: ud.quantile("gini", z[0], **o),
    "silhouette": _silhouette,
    "distance_correlation": lambda z, **o: ud.distance_correlation(z[0], z[0] + z[1], **o),
    "trend": _trend,
}
_KNOWN = {
    "variance": 1.0,
    "gini": 2 / np.pi**0.5,
    "distance": 4 / np.pi**0.5,
    "quantile": 2**0.5 * stats.norm.ppf(0.75),
    "kendall_tau": 2 / np.pi * np.arcsin(3.25**-0.5),
    "trend": 1.0,
    "mean": 0.0,
    "spearman": 6 / np.pi * np.arcsin(3.25**-0.5 / 2),
}


def _numbers(found):
    if isinstance(found, tuple):
        return found
    return tuple(map(np.asarray, (found.estimate, *found.confidence_interval())))


@cache
def population(name):
    """A closed form, or else the mean over many large samples of independent rows."""
    if name in _KNOWN:
        return _KNOWN[name]
    is_costly = name in ("silhouette", "distance_correlation") or name.startswith("wins")
    rows, sets = (2000, 100) if is_costly else (50_000, 40)
    z, options = independent(np.random.default_rng(1), sets, rows)
    return _numbers(STATISTICS[name](z, **options))[0].mean()


def covered(truth, estimate, low, high):
    """In per cent of the data sets that have an estimate. An interval of NaN is a miss."""
    return 100 * float(((low <= truth) & (truth <= high))[~np.isnan(estimate)].mean())


def coverage(name, dependence):
    z, options = DEPENDENCE[dependence](np.random.default_rng(0), SETS)
    with quiet():
        return covered(population(name), *_numbers(STATISTICS[name](z, **options)))


def _few_clusters(name, clusters, rng):
    z, options = clustered(rng, SETS, clusters, 20)
    return population(name), STATISTICS[name](z, **options)


def _few_items(items, rng):
    z, options = crossed(rng, SETS, items, 200, 2000)
    return population("auc"), STATISTICS["auc"](z, **options)


def _classes(area, negatives, positives, rng, weighted=False):
    y = np.tile(np.arange(negatives + positives) >= negatives, SETS)
    score, group = (
        rng.normal(y * 2**0.5 * special.ndtri(area)),
        np.arange(len(y)) // (negatives + positives),
    )
    weights = rng.lognormal(size=len(y)) if weighted else None
    return area, ud.auc(y, score, sample_weight=weights, groupby=group)


def _by_tuples(rng):
    """Users differ in their rows, and in how well the score ranks them."""
    user = np.arange(50 * SETS).repeat(np.ceil(rng.lognormal(2, 0.8, 50 * SETS)).astype(int))
    y = rng.random(len(user)) < 0.3
    score = rng.normal(y * rng.normal(1, 0.5, 50 * SETS)[user])
    found = ud.auc(y, score, groupby=user // 50, within=user, average="tuples")
    return special.ndtr(2.25**-0.5), found


def _heavy_tails(rng):
    truth, group = 2 * np.exp(2) * special.erf(1), np.arange(SETS).repeat(200)
    return truth, ud.ustat("gini", rng.lognormal(0, 2, len(group)), groupby=group)


HARD = {
    **{
        f"{name}, {clusters} uneven clusters": partial(_few_clusters, name, clusters)
        for name in ("auc", "auc, a difference", "kendall_tau", "distance")
        for clusters in (10, 20, 30)
    },
    **{f"auc, 200 users x {items} items": partial(_few_items, items) for items in (200, 30, 10)},
    'auc within 50 users, average="tuples"': _by_tuples,
    "auc 0.76, 1,000 + 10 rows": partial(_classes, 0.76, 1000, 10),
    "the same with lognormal weights": partial(_classes, 0.76, 1000, 10, weighted=True),
    "auc 0.95, 15 + 40 rows": partial(_classes, 0.95, 15, 40),
    "auc 0.76, 300 + 300 rows": partial(_classes, 0.76, 300, 300),
    "gini, 200 rows of lognormal(2)": _heavy_tails,
}


def hard_case(name):
    """The coverage of the default and of the normal interval, and their widths' median ratio."""
    with quiet(), np.errstate(all="ignore"):
        truth, found = HARD[name](np.random.default_rng(0))
        default, normal = (
            np.array(found.confidence_interval(method=m)) for m in ("adjusted", "normal")
        )
        width = np.nanmedian((default[1] - default[0]) / (normal[1] - normal[0]))
    estimate = np.asarray(found.estimate)
    return covered(truth, estimate, *default), covered(truth, estimate, *normal), float(width)


def line(name, figures):
    return f"| {name} | {' | '.join(figures)} |"


def is_refused(name, dependence):
    return name.startswith("agreement") and dependence.endswith(("items", "times"))


def main():
    for name in HARD:
        default, normal, width = hard_case(name)
        print(line(name, [f"{default:.1f}", f"{normal:.1f}", f"{width:.2f}"]), flush=True)
    for name in STATISTICS:
        each = ["" if is_refused(name, own) else f"{coverage(name, own):.1f}" for own in DEPENDENCE]
        print(line(name, each), flush=True)


if __name__ == "__main__":
    main()

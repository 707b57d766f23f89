"""One table, and each statistic as a call on it. Run this file to record their results anew."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import xarray as xr

import ustat_dask as ud

RECORD = Path(__file__).with_name("recorded.json")


def table(n=72):
    rng = np.random.default_rng(0)
    grade = rng.permutation(np.arange(n) % 3)
    x = np.round(rng.normal(grade) * 4) / 4
    return pd.DataFrame(
        {
            "grade": grade,
            "y": (grade > 0).astype(int),
            "x": x,
            "new": np.round(rng.normal(x) * 3) / 3,
            "old": rng.normal(x / 2),
            "event": rng.random(n) < 0.7,
            "w": rng.lognormal(0, 0.5, n),
            "site": np.arange(n) // (n // 2),
            "user": rng.permutation(np.arange(n) // 2),
            "person": np.arange(n) // 4,
        }
    )


def of_scores(function, first, score="y_score", **fixed):
    def call(t, name="new", weights=None, **options):
        options |= {} if weights is None else {"sample_weight": weights}
        return function(t[first], **{score: t[name]}, **fixed, **options)

    return call


def concordance(t, name="new", weights=None, function=ud.concordance, **options):
    options |= {} if weights is None else {"sample_weight": weights}
    return function(-t.x, risk=t[name], event=t.event, **options)


def spearman(t, name="new", weights=None, **options):
    found = ud.correlation(
        {"a": t.x, "b": t[name]}, method="spearman", sample_weight=weights, **options
    )
    entry = {"x": "a", "y": "b"}
    return SimpleNamespace(
        estimate=found.estimate.sel(entry), standard_error=found.standard_error.sel(entry)
    )


def of_kernel(kernel, *others):
    def call(t, name="new", **options):
        sample = (t[name], *(t[own] for own in others)) if others else t[name]
        return ud.ustat(kernel, sample, design="complete", **options)

    return call


CALLS = {
    "auc": of_scores(ud.auc, "y"),
    "partial auc": of_scores(ud.auc, "y", max_fpr=0.37),
    "average_precision": of_scores(ud.average_precision, "y"),
    "vus": of_scores(ud.vus, "grade"),
    "kendall_tau": of_scores(ud.kendall_tau, "x", "y"),
    "concordance": concordance,
    "roc_curve": of_scores(ud.roc_curve, "y", fpr=[0.3]),
    "pr_curve": of_scores(ud.pr_curve, "y", recall=[0.61]),
    "mean": lambda t, name="new", weights=None, **options: ud.mean(
        t[name], sample_weight=weights, **options
    ),
    "spearman": spearman,
    "uno": partial(concordance, weighting="uno", horizon=-0.3),
    "survival_auc": partial(concordance, function=ud.survival_auc, horizons=-1),
    "wins": lambda t, name="new", weights=None, **options: ud.wins(
        t.y, ud.outcome(t[name]), sample_weight=weights, **options
    ),
    "gini": of_kernel("gini"),
    "variance": of_kernel("variance"),
    "kendall": of_kernel("kendall", "x"),
    "distance": of_kernel("distance"),
    "quantile": lambda t, name="new", **options: ud.quantile("gini", t[name], **options),
    "trend": lambda t, name="new", **options: ud.trend(t[name], t.old, **options),
    "silhouette": lambda t, name="new", **options: ud.silhouette(t[name], t.grade, **options),
    "distance_correlation": lambda t, name="new", **options: ud.distance_correlation(
        t[name], t.x, **options
    ),
    "verification": lambda t, name="old", **options: ud.verification(
        t[name], t.person, metric="euclidean", far=[0.3], **options
    ),
}
OPTIONS = {
    "plain": lambda t: {},
    "weights": lambda t: {"weights": t.w},
    "baseline": lambda t: {"baseline": t.old},
    "groupby": lambda t: {"groupby": t.site},
    "within": lambda t: {"within": t.site, "average": "rows"},
    "between": lambda t: {"between": t.user},
    "cluster": lambda t: {"cluster": t.person},
    "serial": lambda t: {"serial": True},
    "weights, groupby, cluster": lambda t: {"weights": t.w, "groupby": t.site, "cluster": t.person},
    "fixed strata": lambda t: {"within": t.site, "average": "tuples", "cluster": False},
}


def numbers(result):
    """The estimates, and their standard errors."""
    estimate = next(iter(result.values())) if isinstance(result, xr.Dataset) else result.estimate
    return [np.ravel(estimate).tolist(), np.ravel(result.standard_error).tolist()]


def tasks(kernel):
    """In the graph of a kernel on a store of 200 million rows."""
    import dask.array as da

    x = da.zeros(2 * 10**8, chunks=4 * 10**6)
    samples = {"auc": [x, x + 1], "kendall": [(x, x + 1)]}.get(kernel, [x])
    return ud.plan(kernel, *samples).n_tasks


if __name__ == "__main__":
    t, found = table(), {}
    for name, call in CALLS.items():
        for option, given in OPTIONS.items():
            with suppress(TypeError, ValueError):  # it does not take that option
                found[f"{name}: {option}"] = numbers(call(t, **given(t)))
    counts = {name: tasks(name) for name in ("auc", "kendall", "gini", "variance", "distance")}
    lines = (f"{json.dumps(key)}: {json.dumps(own)}" for key, own in found.items())
    results = ",\n".join(lines)
    RECORD.write_text(f'{{"tasks": {json.dumps(counts)}, "results": {{\n{results}\n}}}}\n')

"""Rankings, survival, trials and many columns, each against its fastest peer."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import main, race, report, timed
from scipy import sparse, stats
from sklearn.metrics import average_precision_score

import ustat_dask as ud


def against(work, ours, tolerance=1e-6, slow=(), **peers):
    """`ours` gives the numbers that each peer does. The `slow` peers run once."""
    ours()
    quick = {name: own for name, own in peers.items() if name not in slow}
    (seconds, found), *others = race(ours, *quick.values(), repeats=2)
    others = dict(zip(quick, others)) | {name: timed(peers[name]) for name in slow}
    for _, value in others.values():
        np.testing.assert_allclose(found, value, atol=tolerance)
    report(work, seconds=seconds, **{f"times_{n}": own / seconds for n, (own, _) in others.items()})


def average_precision(scale):
    import scors

    rng = np.random.default_rng(0)
    y = rng.random(n := int(2e7 * scale)) < 0.5
    score = rng.normal(y)
    against(
        f"average_precision, {n:,}",
        lambda: ud.average_precision(y, score).estimate,
        scors=partial(scors.average_precision, y, score),
        sklearn=partial(average_precision_score, y, score),
        slow=["sklearn"],
    )


def rankings(scale):
    import polars as pl

    rng, n = np.random.default_rng(0), 100 * int(1e5 * scale)
    grade, query = rng.choice(3, n, p=[0.85, 0.1, 0.05]), rng.permutation(n) // 100
    score = rng.normal(grade)
    frame = pl.DataFrame({"g": grade, "s": score, "q": query})

    def by_polars():
        ranked = pl.col("g").sort_by("s", descending=True)
        discounts = (pl.int_range(10) + 2).log(2)
        ndcg = (ranked.head(10) / discounts).sum() / (
            pl.col("g").top_k(10).sort(descending=True) / discounts
        ).sum()
        each = frame.group_by("q").agg(ndcg=ndcg, mrr=1 / ((ranked > 0).arg_max() + 1))
        return each.drop_nans().select("ndcg", "mrr").mean().row(0)

    call = partial(ud.ranking_metrics, grade, score, within=query, metrics=["ndcg@10", "mrr"])
    against(f"NDCG@10 and MRR, {n:,} shuffled rows", lambda: call().estimate, polars=by_polars)


def survival(scale):
    from sksurv.metrics import cumulative_dynamic_auc
    from sksurv.util import Surv
    from survival import core

    rng = np.random.default_rng(0)
    risk = rng.normal(size=(n := int(1e6 * scale)))
    dies, lost = rng.exponential([np.exp(-risk), np.full(n, 3.0)])
    time, event, horizons = np.minimum(dies, lost), dies < lost, np.linspace(0.2, 2, 10)

    def by_survival():
        outcome, risks = (
            core.SurvivalData(time, event.astype("i4")),
            core.CovariateMatrix(risk, n, 1),
        )
        return core.concordancefit(
            outcome, risks, reverse=True, timewt="n/G2", ymax=2.0
        ).concordance[0]

    uno = partial(ud.concordance, time, risk=risk, event=event, weighting="uno", horizon=2)
    against(f"Uno's C, {n:,}", lambda: uno().estimate, survival=by_survival)
    rows = Surv.from_arrays(event, time)
    against(
        f"survival_auc at 10 horizons, {n:,}",
        lambda: ud.survival_auc(time, risk=risk, event=event, horizons=horizons).estimate,
        tolerance=1e-4,
        sksurv=lambda: cumulative_dynamic_auc(rows, rows, risk, horizons)[0],
    )


def wins(scale):
    rng, n = np.random.default_rng(0), int(1e4 * scale)
    times, events = rng.exponential(size=(2, 2 * n)), rng.random((2, 2 * n)) < 0.6

    def by_numpy():
        """With the sums by row that an error bar needs."""
        treated, controls = np.zeros((2, 2, n))
        for top in range(0, n, 100):
            rows, won, lost = slice(top, min(top + 100, n)), False, False
            for time, event in zip(times, events):
                undecided = ~np.logical_or(won, lost)
                won = won | (undecided & (time[rows, None] > time[n:]) & event[n:])
                lost = lost | (undecided & (time[rows, None] < time[n:]) & event[rows, None])
            for k, own in enumerate([won, lost]):
                treated[k, rows], controls[k] = own.sum(axis=1), controls[k] + own.sum(axis=0)
        return treated[0].sum() / treated[1].sum()

    outcomes = [ud.outcome(time, event=event) for time, event in zip(times, events)]
    call = partial(ud.wins, np.arange(2 * n) < n, outcomes, design="complete")
    against(f"wins, {n:,} + {n:,}", lambda: call().estimate[1], numpy=by_numpy)


def matrices(scale):
    X = np.random.default_rng(0).normal(size=(n := int(1e5 * scale), 50)).cumsum(axis=1)
    against(
        f"Kendall's matrix, {n:,} x 50",
        lambda: ud.correlation(X).estimate,
        pandas=partial(pd.DataFrame(X).corr, "kendall"),
        slow=["pandas"],
    )
    against(
        f"Spearman's matrix, {n:,} x 50",
        lambda: ud.correlation(X, method="spearman").estimate,
        scipy=lambda: stats.spearmanr(X).statistic,
    )


def screen(scale):
    import anndata
    from illico import asymptotic_wilcoxon

    rng, n, columns = np.random.default_rng(0), 200_000, max(int(5000 * scale), 100)
    y, parts = rng.random(n) < 0.3, range(0, columns, 100)
    block = partial(sparse.random_array, (n, 100), density=0.05, format="csc", dtype="f4", rng=rng)
    X = sparse.hstack([block() for _ in parts], "csc")
    pairs = y.sum() * float((~y).sum())
    with warnings.catch_warnings(action="ignore"):
        cells = anndata.AnnData(sparse.csc_matrix(X), pd.DataFrame({"y": np.where(y, "a", "b")}))

    def by_illico():
        found = asymptotic_wilcoxon(
            cells, is_log1p=False, group_keys="y", reference="b", n_threads=2
        )
        return found.loc["a"].statistic / pairs

    work = f"auc of {X.shape[1]:,} sparse columns"
    against(work, lambda: ud.auc(y, X).estimate, illico=by_illico)
    ours, _ = timed(partial(ud.auc, y, X, cluster=rng.integers(100, size=n)))
    dense = X[:, :100].toarray()
    theirs, _ = timed(partial(stats.mannwhitneyu, dense[y], dense[~y]))
    report(f"{work}, seconds", with_cluster=ours, scipy_scaled_up=theirs * len(parts))


if __name__ == "__main__":
    main(__doc__, average_precision, rankings, survival, wins, matrices, screen)

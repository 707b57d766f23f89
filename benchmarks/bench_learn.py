"""Learning: accuracy, speed beside scikit-learn, and stores past the cluster's memory.

The parts on real data need USTAT_DATA. examples/metric_mnist.py compares the two kinds of risk.
"""

import itertools
import os
import runpy
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
from harness import Workers, dask_sum, main, processes, race, report, scratch, timed, write_store
from sklearn import datasets
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import ndcg_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale as standardised
from sklearn.svm import LinearSVC

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.learn import KPartiteRanker, MetricLearner, minimize, risks

LOSSES = "neighbours", "pairs", "triplets"
EXAMPLES = Path(__file__).parents[1] / "examples"
RANKING = runpy.run_path(str(EXAMPLES / "ranking_tables.py"))
METRIC = runpy.run_path(str(EXAMPLES / "metric_mnist.py"))
DATA = Path(os.environ.get("USTAT_DATA", ""))


def _ours(X, y, seed, **options):
    return KPartiteRanker(random_state=seed, **options).fit(X, y).coef_


def _linear_svc(X, y, seed, pairs, **options):
    """So many random differences for each two classes, half of them turned round."""
    rng, rows = np.random.default_rng(seed), [np.flatnonzero(y == k) for k in range(3)]
    gaps = np.vstack(
        [
            X[rng.choice(high, pairs)] - X[rng.choice(low, pairs)]
            for low, high in itertools.combinations(rows, 2)
        ]
    )
    gaps[::2] *= -1
    signs = np.arange(len(gaps)) % 2
    return LinearSVC(fit_intercept=False, random_state=seed, **options).fit(gaps, signs).coef_[0]


def _grid(fit, **values):
    return [partial(fit, **dict(zip(values, v))) for v in itertools.product(*values.values())]


def mq2008(scale):
    """Each side runs at its fastest setting within 0.003, then 0.0005, of the peer's best VUS."""
    X, y = RANKING["letor"](DATA / "mq2008")
    folds = [
        (X[train], y[train], X[test], y[test])
        for repeat in range(max(round(3 * scale), 1))
        for train, test in StratifiedKFold(shuffle=True, random_state=repeat).split(X, y)
    ]

    def fits(fit):
        return [fit(*fold[:2], seed) for seed, fold in enumerate(folds)]

    def measured(fit):
        seconds, weights = timed(lambda: fits(fit))
        scores = [ud.vus(fold[3], fold[2] @ w).estimate for fold, w in zip(folds, weights)]
        return seconds / len(folds), float(np.mean(scores)), fit

    sizes = [500, 1000, 2000, 4000, 8000, 16_000][: 6 if scale > 0.1 else 1]
    peers = _grid(_linear_svc, pairs=sizes, C=[0.03, 0.3], tol=[1e-3, 0.03], dual=[False])
    peers += _grid(
        _linear_svc,
        pairs=sizes,
        C=[0.03, 0.3],
        tol=[1],
        dual=[True],
        loss=["hinge", "squared_hinge"],
    )
    many = partial(_linear_svc, pairs=int(100_000 * scale) + 500, C=0.03, tol=0.01)
    _ours(X, y, 0)
    with warnings.catch_warnings(action="ignore"):
        peers = list(map(measured, [*peers, many]))
        ours = list(map(measured, _grid(_ours, n_tuples=sizes, tol=[1e-3, 1e-2])))
        default = measured(_ours)
        report("MQ2008, defaults", VUS=f"{default[1]:.4f}", seconds=default[0])
        report("MQ2008, LinearSVC, many pairs", VUS=f"{peers[-1][1]:.4f}", seconds=peers[-1][0])
        for margin in 0.003, 0.0005:
            aim = max(vus for _, vus, _ in peers) - margin
            chosen = [
                min((run for run in side if run[1] >= aim), key=lambda run: run[0], default=default)
                for side in ([*ours, default], peers)
            ]
            times = race(*(partial(fits, fit) for _, _, fit in chosen), repeats=5)
            report(f"MQ2008, time to a VUS of {aim:.4f}", ratio=times[1][0] / times[0][0])
            for name, (_, vus, fit), (seconds, _) in zip(("ours", "LinearSVC"), chosen, times):
                setting = getattr(fit, "keywords", {})
                report(f"  {name} {setting}", VUS=f"{vus:.4f}", seconds=seconds / len(folds))


def mq2008_queries(scale):
    """Each published part is held out in turn. The peer's time includes making its pairs."""
    loaded = load_svmlight_files(
        sorted((DATA / "mq2008").glob("S[1-5].txt*")), n_features=46, query_id=True
    )
    X, y, query = (
        np.vstack([own.toarray() for own in loaded[::3]]),
        *(np.concatenate(loaded[k::3]) for k in (1, 2)),
    )
    part = np.repeat(np.arange(5), list(map(len, loaded[1::3])))
    folds = [[own[part != k] for own in (X, y, query)] for k in range(5 if scale > 0.1 else 1)]

    def rows_by_query(query):
        return np.split(np.arange(len(query)), np.flatnonzero(np.diff(query)) + 1)

    def ours(X, y, query):
        return KPartiteRanker().fit(X, y, within=query).coef_

    def peer(X, y, query):
        pairs = [own[np.argwhere(y[own, None] > y[own])] for own in rows_by_query(query)]
        high, low = np.concatenate(pairs).T
        gaps, signs = X[high] - X[low], np.arange(len(high)) % 2
        gaps[::2] *= -1
        return LogisticRegression(fit_intercept=False, max_iter=1000).fit(gaps, signs).coef_[0]

    def ndcg(weights):
        return np.mean(
            [
                ndcg_score([2 ** y[own] - 1], [X[own] @ weights[part[own[0]]]], k=10)
                for own in rows_by_query(query)
                if y[own].any() and part[own[0]] < len(weights)
            ]
        )

    runs = race(*(lambda f=fit: [f(*own) for own in folds] for fit in (ours, peer)), repeats=5)
    for name, (seconds, weights) in zip(("KPartiteRanker", "LogisticRegression"), runs):
        found = {"NDCG_at_10": f"{ndcg(weights):.4f}", "seconds": seconds / len(folds)}
        report(f"MQ2008 within queries, {name}", **found)


def five_gaussians(scale):
    rng, gaps = np.random.default_rng(0), []
    for seed in range(max(int(50 * scale), 2)):
        (X, y), (test, truth) = (RANKING["five_gaussians"](rng, truncated=seed % 2) for _ in "ab")
        model = KPartiteRanker(n_tuples=len(y), random_state=seed).fit(X, y)
        gaps.append(ud.vus(truth, test.sum(axis=1)).estimate - model.score(test, truth))
    report("five Gaussians, B = n, VUS below x + y", mean=np.mean(gaps), largest=max(gaps))


def _digits(scale):
    return METRIC["digits"](DATA / "mnist", max(int(60_000 * scale), 300))


def mnist(scale):
    (train, test), steps = _digits(scale), max(int(1000 * scale), 10)
    runs = [
        timed(lambda s=seed: MetricLearner(loss="pairs", steps=steps, random_state=s).fit(*train))
        for seed in range(max(int(10 * scale), 1))
    ]
    found = [METRIC["risk_of"](model.metric_, test) for _, model in runs]
    seconds = float(np.median([seconds for seconds, _ in runs]))
    report("MNIST, pairs", test_risk=np.mean(found), largest=max(found), seconds=seconds)


def nca(scale):
    """NCA holds several n-by-n arrays: about 4 GB."""
    (X, y), (test, truth) = _digits(scale)
    X, y, steps = X[:10_000], y[:10_000], max(int(1000 * scale), 10)
    MetricLearner(loss="neighbours", steps=10).fit(X, y)
    report("5-NN, plain", accuracy=f"{KNeighborsClassifier().fit(X, y).score(test, truth):.4f}")
    models = {
        "neighbours": MetricLearner(
            loss="neighbours", n_components=32, steps=steps, random_state=0
        ),
        "NCA": NeighborhoodComponentsAnalysis(32, random_state=0),
    }
    for name, model in models.items():
        seconds, _ = timed(partial(model.fit, X, y))
        near = KNeighborsClassifier().fit(model.transform(X), y)
        accuracy = f"{near.score(model.transform(test), truth):.4f}"
        report(f"5-NN, {len(X):,} digits, rank 32, {name}", accuracy=accuracy, seconds=seconds)


def neighbours(scale):
    """The accuracy of five nearest neighbours; small tables are cross-validated."""

    def pipelines(**options):
        steps = max(int(1000 * scale), 10)
        maps = {
            own: MetricLearner(loss=own, steps=steps, random_state=0, **options) for own in LOSSES
        }
        maps = {"none": "passthrough", **maps}
        return {name: make_pipeline(own, KNeighborsClassifier()) for name, own in maps.items()}

    train, test = _digits(scale)
    for rows, rank in (None, 32), (5000, 164), (5000, 16):
        X, y = (own[:rows] for own in train)
        models = pipelines(n_components=rank).items()
        found = {name: f"{own.fit(X, y).score(*test):.4f}" for name, own in models}
        report(f"5-NN, {len(X):,} digits, rank {rank}", **found)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name in "iris", "wine", "breast_cancer":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        models, X = pipelines().items(), standardised(X)
        found = {name: cross_val_score(own, X, y, cv=folds).mean() for name, own in models}
        report(f"5-NN, {name}, standardised", **found)


def weak_signal(scale):
    rng, n = np.random.default_rng(0), int(200_000 * scale)
    best = rng.normal(size=300) * 0.04
    X = rng.normal(size=(2 * n, 300))
    y = X @ best + rng.logistic(size=2 * n) > 0
    models = KPartiteRanker(random_state=0), LogisticRegression()
    (seconds, ours), (peer_seconds, peer) = race(
        *(partial(own.fit, X[:n], y[:n]) for own in models)
    )
    auc, peer_auc = (f"{ud.auc(y[n:], own.decision_function(X[n:])):.4f}" for own in (ours, peer))
    report(
        f"KPartiteRanker, {n:,} x 300",
        AUC=auc,
        peer_AUC=peer_auc,
        seconds=seconds,
        peer_seconds=peer_seconds,
        steps=ours.n_iter_,
    )


def out_of_core(scale):
    for order in "shuffled", "sorted by label":
        _out_of_core(scale, order)


def _out_of_core(scale, order):
    """Three classes of 90, 9 and 1%, on unscaled features; `best` gives the best score."""
    rows, units = int(4 * 2 * 700e6 / 256 * scale), np.geomspace(0.01, 100, 64, dtype="f4")
    best = np.random.default_rng(0).normal(size=64).astype("f4") / 8

    def labels(rng, start, count):
        places = np.arange(start, start + count)
        if order == "shuffled":
            places = np.random.default_rng(start).integers(rows, size=count)
        return np.searchsorted([0.9 * rows, 0.99 * rows], places) + 1

    def features(rng, y):
        return (rng.standard_normal((len(y), 64), np.float32) + y[:, None] * best + 10) * units

    with scratch() as folder:
        X = write_store(
            folder / "X.zarr", (rows, 64), 100_000, "f4", lambda *a: features(a[0], labels(*a))
        )
        y = write_store(folder / "y.zarr", (rows,), 100_000, "i1", labels)
        truth = np.arange(300_000) % 3 + 1
        test = features(np.random.default_rng(1), truth)
        with Workers("700MB") as workers:
            KPartiteRanker().fit(test[:3000], truth[:3000])
            ((scan, _),) = race(dask_sum(X, y), repeats=2)
            seconds, model = timed(lambda: KPartiteRanker(random_state=0).fit(X, y))
            peak, restarts = workers.peak // 10**6, workers.restarts
    report(
        f"KPartiteRanker, {rows:,} x 64, {order}",
        VUS_below_the_optimum=ud.vus(truth, test / units @ best).estimate
        - model.score(test, truth),
        seconds=seconds,
        Dask_sums=seconds / scan,
        peak_MB=peak,
        restarts=restarts,
    )


def dual_averaging(scale):
    """Each node holds one class, but for one that holds both."""
    X, y = load_svmlight_file(DATA / "svmguide3/svmguide3")
    X, y = standardised(X.toarray())[np.argsort(y)], np.sort(y)
    graph, risk = nx.circulant_graph(12, [1, 3]), risks.Ranking()
    blocks = np.array_split(np.arange(len(y)), len(graph))
    nodes = {k: (X[b][y[b] < 0], X[b][y[b] > 0]) for k, b in enumerate(blocks)}
    options = {"x0": np.zeros(X.shape[1]), "penalty": 0.01}
    fit = minimize(risk, *ud.split(X, y), n_tuples=10**6, rng=0, **options)
    central, steps = ud.auc(y, X @ fit.x).estimate, int(30_000 * scale) + 100
    with processes(2):
        for synchronous in False, True:
            rule = gossip.DualAveraging(synchronous=synchronous, **options)
            run = partial(gossip.run, risk, nodes=nodes, graph=graph, steps=steps, algorithm=rule)
            seconds, found = timed(run)
            gaps = [abs(ud.auc(y, X @ w).estimate - central) for w in found.estimates.values]
            report(
                f"{rule}, svmguide3, 12 actors, {steps:,} exchanges",
                central_AUC=f"{central:.4f}",
                largest_gap=max(gaps),
                seconds=seconds,
            )


if __name__ == "__main__":
    real = (
        [mq2008, mq2008_queries, mnist, nca, neighbours, dual_averaging]
        if "USTAT_DATA" in os.environ
        else []
    )
    main(__doc__, five_gaussians, weak_signal, *real, out_of_core)

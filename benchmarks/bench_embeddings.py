"""Users' pair functions and the statistics of embeddings, against peers and against Dask sums."""

import math
import warnings
from functools import partial

import numpy as np
from harness import (
    Workers,
    dask_sum,
    main,
    peak_megabytes,
    race,
    report,
    scratch,
    timed,
    write_store,
)
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

import ustat_dask as ud


def functions(scale):
    """Per pair, in multiples of the time of `distance`."""
    kernels = {
        "of_distance": ud.kernels.OfDistance(lambda d: np.exp(-d / 16)),
        "of_dot": ud.kernels.OfDot(lambda cosine: np.maximum(cosine, 0), normalize=True),
    }
    cases = [("complete", int(20_000 * math.sqrt(scale)), None)]
    cases.append(("balanced", n := int(300_000 * scale), 500 * n))
    for design, rows, n_tuples in cases:
        for dtype in "f4", "f8":
            X = np.random.default_rng(0).standard_normal((rows, 128), dtype)
            weights = np.random.default_rng(1).lognormal(size=rows)

            def run(kernel, X=X, options={"design": design, "n_tuples": n_tuples}, **more):  # noqa: B006
                return ud.ustat(kernel, X, rng=0, **options, **more)

            calls = [partial(run, own) for own in ("distance", *kernels.values())]
            calls.append(partial(run, kernels["of_distance"], weights=weights))
            with warnings.catch_warnings(action="ignore"):
                (built_in, _), *others = race(*calls)
            names = [*kernels, "with_weights"]
            times = {name: seconds / built_in for name, (seconds, _) in zip(names, others)}
            report(f"{design}, {rows:,} x 128 {dtype}", distance_seconds=built_in, **times)


def against(work, ours, peer, tolerance):
    ours()
    (seconds, result), (peer_seconds, value) = race(ours, peer, repeats=2)
    assert math.isclose(result.estimate, value, rel_tol=tolerance), (result.estimate, value)
    memory, peer_memory = peak_megabytes(ours), peak_megabytes(peer)
    report(work, seconds=seconds, times=peer_seconds / seconds, MB=memory, peer_MB=peer_memory)


def kid(scale):
    n, features = int(10_000 * math.sqrt(scale)), 2048
    X, Y = np.random.default_rng(0).random((2, n, features), np.float32)
    Y += 0.05

    def by_numpy():
        def mean(a, b):
            gram = a @ b.T
            gram /= features
            gram += 1
            cubes = gram * gram
            cubes *= gram
            total = cubes.sum(dtype=float)
            return (
                (total - np.trace(cubes, dtype=float)) / (n * (n - 1)) if a is b else total / n**2
            )

        return mean(X, X) + mean(Y, Y) - 2 * mean(X, Y)

    ours = partial(ud.ustat, "kid", X, Y, design="complete")
    against(f"kid, {n:,} + {n:,} x {features}", ours, by_numpy, 1e-3)


def distance_correlation(scale):
    import dcor

    X, noise = np.random.default_rng(0).normal(size=(2, n := int(20_000 * math.sqrt(scale)), 10))
    Y = X + 2 * noise
    ours = partial(ud.distance_correlation, X, Y)

    def peer():
        """dcor's own distances would take 30 GB, so SciPy's are handed to it."""
        a, b = (dcor.u_centered(own := cdist(rows, rows), out=own) for rows in (X, Y))
        return dcor.u_product(a, b) / math.sqrt(dcor.u_product(a, a) * dcor.u_product(b, b))

    against(f"distance_correlation, {n:,} x (10 + 10)", ours, peer, 1e-9)


def silhouette(scale):
    rng, n = np.random.default_rng(0), int(50_000 * math.sqrt(scale))
    labels = rng.integers(10, size=n)
    for dtype in "f8", "f4":
        X = (rng.normal(size=(10, 64))[labels] + rng.normal(size=(n, 64))).astype(dtype)
        ours, peer = (partial(f, X, labels) for f in (ud.silhouette, silhouette_score))
        against(f"silhouette, {n:,} x 64 {dtype}", ours, peer, 1e-5)


def verification(scale):
    n, people = int(1e6 * scale), int(20_000 * scale)
    centres = np.random.default_rng(0).standard_normal((people, 128), np.float32)

    def identities(rng, start, rows):
        return rng.integers(people, size=rows, dtype="i4")

    def features(rng, start, rows):
        return centres[identities(rng, start, rows)] + 1.5 * rng.standard_normal((rows, 128), "f4")

    with scratch() as folder, Workers("1GB") as workers, warnings.catch_warnings(action="ignore"):
        paths = [write_store(folder / "X", (n, 128), 50_000, "f4", features)]
        paths.append(write_store(folder / "identity", (n,), 50_000, "i4", identities))

        def run(rows=None):
            stores = (ud.open(path)[:rows] for path in paths)
            return ud.verification(*stores, far=[1e-2, 1e-3, 1e-4], n_tuples=rows and 10**7, rng=0)

        run(100_000)
        ((scan, _),) = race(dask_sum(*paths))
        seconds, result = timed(run)
        report(
            f"verification, {n:,} x 128",
            seconds=seconds,
            Dask_sums=seconds / scan,
            error_share=float((result.monte_carlo_error / result.standard_error).max()),
            peak_MB=workers.peak // 10**6,
            restarts=workers.restarts,
        )


def coverage(scale):
    def people(seed, count):
        rng = np.random.default_rng(seed)
        person = np.arange(count).repeat(rng.integers(2, 9, count))
        return rng.normal(size=(count, 16))[person] + rng.normal(size=(len(person), 16)), person

    def blobs(seed, n):
        rng = np.random.default_rng(seed)
        labels = rng.choice(3, n, p=[0.5, 0.3, 0.2])
        return rng.normal(size=(n, 4)) + 2 * np.eye(4)[labels], labels

    def dependent(seed, n):
        X, noise = np.random.default_rng(seed).normal(size=(2, n, 3))
        return X, X + noise

    repeats, large = math.ceil(1000 * scale), math.sqrt(scale)
    for name, statistic, make, size, whole in [
        ("verification", partial(ud.verification, far=[0.01, 0.001]), people, 200, 100_000),
        ("silhouette", ud.silhouette, blobs, 400, 60_000),
        ("distance_correlation", ud.distance_correlation, dependent, 400, 40_000),
    ]:
        truth = np.asarray(statistic(*make(10**6, int(whole * large)), rng=0).estimate)
        ends = np.array(
            [statistic(*make(s, size)).confidence_interval(method="normal") for s in range(repeats)]
        )
        covered = 100 * ((ends[:, 0] < truth) & (truth < ends[:, 1])).mean(axis=0)
        report(f"{name} covers", per_cent=covered.round(1))


if __name__ == "__main__":
    main(__doc__, functions, kid, distance_correlation, silhouette, verification, coverage)

"""The engine's speed and memory, each as a ratio to a peer or to one Dask sum in the same run."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter

import numpy as np
from harness import Workers, dask_sum, main, normal_store, race, report, scratch, timed, write_store
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances_chunked

import ustat_dask as ud


def auto(scale):
    with scratch() as folder:
        path = normal_store(folder / "rows.zarr", int(8e6 * scale))
        seeds = iter(range(100))
        with Workers("700MB") as workers:
            ud.ustat("distance", ud.open(path), rng=99)  # compiles on both workers
            (scan, _), (ours, result) = race(
                dask_sum(path), lambda: ud.ustat("distance", ud.open(path), rng=next(seeds))
            )
            report(
                f"distance, auto, {result.sizes[0]:,} x 64",
                seconds=ours,
                Dask_sums=ours / scan,
                error_share=result.monte_carlo_error / result.standard_error,
                peak_MB=workers.peak // 10**6,
                restarts=workers.restarts,
            )


def complete(scale):
    n = int(24_000 * math.sqrt(scale))
    for features in (3, 64):
        rows = np.random.default_rng(0).standard_normal((n, features))

        def chunked(jobs, megabytes, rows=rows):
            blocks = pairwise_distances_chunked(rows, n_jobs=jobs, working_memory=megabytes)
            return sum(block.sum() for block in blocks)

        # scikit-learn runs at the fastest of its settings, as found on a third of the rows.
        settings = [(jobs, megabytes) for jobs in (None, 2) for megabytes in (16, 128, 1024)]
        _, best = min(
            ((timed(partial(chunked, *s, rows[::3]))[0], s) for s in settings), key=itemgetter(0)
        )
        ud.ustat("distance", rows[:600], design="complete")
        (ours, result), (scipy, value), (sklearn, _) = race(
            lambda rows=rows: ud.ustat("distance", rows, design="complete"),
            lambda rows=rows: pdist(rows).mean(),
            lambda best=best: chunked(*best),
        )
        assert math.isclose(result.estimate, value, rel_tol=1e-12)
        report(
            f"distance, complete, {n:,} x {features}",
            seconds=ours,
            scipy=scipy,
            sklearn=sklearn,
            times_the_faster=min(scipy, sklearn) / ours,
        )


def float32(scale):
    import faiss
    import numkong

    def by_faiss(rows, height):
        """Each pair once, and in tiles, as we take them."""
        total = 0.0
        for top in range(0, len(rows), height):
            for start in range(top, len(rows), 4 * height):
                tile = faiss.pairwise_distances(
                    rows[top : top + height], rows[start : start + 4 * height]
                )
                np.sqrt(np.maximum(tile, 0, out=tile), out=tile)
                total += tile.sum() - (tile[:, :height].sum() / 2 if start == top else 0)
        return total / math.comb(len(rows), 2)

    def by_numkong(rows, height):
        def of_strip(top):
            own, rest = rows[top : top + height], rows[top + height :]
            total = np.triu(np.asarray(numkong.euclideans_symmetric(own)), 1).sum()
            packed = numkong.dots_pack(own)
            for start in range(0, len(rest), height):
                total += np.asarray(
                    numkong.euclideans_packed(rest[start : start + height], packed)
                ).sum()
            return total

        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(of_strip, range(0, len(rows), height))) / math.comb(len(rows), 2)

    n = int(24_000 * math.sqrt(scale))
    for features in 3, 64, 768:
        rows = np.random.default_rng(0).standard_normal((n, features), np.float32)
        # Each peer runs at the fastest of its tiles, as found on a third of the rows.
        heights = [
            min(
                (256, 512, 1024, 2048),
                key=lambda h, peer=peer, rows=rows: timed(partial(peer, rows[::3].copy(), h))[0],
            )
            for peer in (by_faiss, by_numkong)
        ]
        ud.ustat("distance", rows[:2000], design="complete")
        (ours, result), *peers = race(
            partial(ud.ustat, "distance", rows, design="complete"),
            *(partial(peer, rows, h) for peer, h in zip((by_faiss, by_numkong), heights)),
        )
        assert all(math.isclose(result.estimate, value, rel_tol=1e-4) for _, value in peers)
        report(
            f"distance, complete, {n:,} x {features} float32",
            seconds=ours,
            times_faiss=peers[0][0] / ours,
            times_numkong=peers[1][0] / ours,
        )


@ud.kernel(degrees=3, jit=True)
def angle(a, b, c):
    """The inner product of the two sides that meet at the first row."""
    product = 0.0
    for f in range(len(a)):
        product += (b[f] - a[f]) * (c[f] - a[f])
    return product


def degree_three(scale):
    rows = int(8e6 * scale)

    def labels(rng, start, count):
        return rng.integers(10, size=count, dtype="i1")

    def features(rng, start, count):
        return labels(rng, start, count)[:, None] / np.float32(10) + rng.standard_normal(
            (count, 64), np.float32
        )

    with scratch() as folder:
        path = write_store(folder / "rows", (rows, 64), 100_000, "f4", features)
        of_labels = write_store(folder / "labels", (rows,), 100_000, "i1", labels)
        works = {"a compiled kernel": (angle, [path]), "triplet": ("triplet", [path, of_labels])}
        for name, (kernel, paths) in works.items():

            def run(count=None, kernel=kernel, paths=paths):
                fields = tuple(ud.open(own)[:count] for own in paths)
                return ud.ustat(kernel, fields if len(fields) > 1 else fields[0], rng=0)

            with Workers("1GB") as workers:
                run(400_000)
                ((scan, _),) = race(dask_sum(*paths), repeats=2)
                seconds, result = timed(run)
                report(
                    f"{name}, {result.design}, {rows:,} x 64",
                    seconds=seconds,
                    Dask_sums=seconds / scan,
                    tuples_a_row=result.n_tuples / rows,
                    error_share=result.monte_carlo_error / result.standard_error,
                    peak_MB=workers.peak // 10**6,
                    restarts=workers.restarts,
                )


def wide_rows(scale):
    """A hundredth of the pairs must cost less than all."""
    rows, features = 2000, int(8000 * scale)
    with scratch() as folder:
        path = write_store(
            folder / "rows",
            (rows, features),
            250,
            "f8",
            lambda rng, _, n: rng.normal(size=(n, features)),
        )
        (drawn, _), (everything, _) = race(
            lambda: ud.ustat("distance", path, design="replacement", n_tuples=20_000, rng=0),
            lambda: ud.ustat("distance", path, design="complete"),
        )
        passes = ud.plan("distance", path, design="replacement", n_tuples=20_000).passes
        report(
            f"20,000 pairs of {rows:,} x {features:,}",
            seconds=drawn,
            of_all_pairs=drawn / everything,
            passes=passes,
        )


def shuffle(scale):
    rows = int(4 * 2 * 700e6 / 256 * scale)
    with scratch() as folder:
        path = normal_store(folder / "rows.zarr", rows)
        with Workers("700MB") as workers:

            def run(store):
                return ud.ustat("distance", store, design="replacement", n_tuples=len(store), rng=0)

            run(ud.open(path)[:400_000])
            ((scan, _),) = race(dask_sum(path), repeats=2)
            ours, _ = timed(lambda: run(ud.open(path)))
            report(
                f"distance, replacement, B = n = {rows:,} x 64",
                seconds=ours,
                Dask_sums=ours / scan,
                peak_MB=workers.peak // 10**6,
                restarts=workers.restarts,
            )


def growth(scale):
    with scratch() as folder:
        sizes = int(1e6 * scale), int(1e7 * scale)
        paths = [normal_store(folder / f"{rows}.zarr", rows) for rows in sizes]
        for design, per_row in ("balanced", 144), ("replacement", 1):
            figures = []
            for rows, path in zip(sizes, paths):
                with Workers("700MB") as workers:

                    def run(store, design=design, per_row=per_row):
                        return ud.ustat(
                            "distance", store, design=design, n_tuples=per_row * len(store)
                        )

                    run(ud.open(paths[0]))
                    workers.peak = 0
                    seconds = min(timed(lambda path=path: run(ud.open(path)))[0] for _ in range(2))
                    figures.append((seconds, workers.peak // 10**6, workers.restarts))
                    report(f"  {design}, {rows:,} rows", seconds=seconds, peak_MB=figures[-1][1])
            small, large = figures
            report(
                f"{design}, 10 times the rows",
                time=large[0] / small[0],
                memory=large[1] / small[1],
                restarts=small[2] + large[2],
            )


if __name__ == "__main__":
    main(__doc__, auto, complete, float32, degree_three, wide_rows, shuffle, growth)

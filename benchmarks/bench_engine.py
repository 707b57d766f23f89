"""The engine's speed and memory, each as a ratio to a peer or to one Dask sum in the same run."""

import math
from functools import partial
from operator import itemgetter

import numpy as np
from harness import Workers, dask_sum, main, normal_store, race, report, scratch, timed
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


def exchange(scale):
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
    main(__doc__, auto, complete, exchange, growth)

"""The rank statistics and the two-sample test, against peers and against Dask sums."""

import math
import os
import subprocess
import sys
import timeit
from functools import partial

import numpy as np
from harness import Workers, dask_sum, main, race, report, scratch, timed, write_store
from scipy import stats
from sklearn.metrics import roc_auc_score

import ustat_dask as ud

NO_VECTOR_CODE = "X86_V3 X86_V4 AVX512_ICL AVX512_SPR"


def against(work, ours, usual, **fastest):
    """`usual` names a peer and gives its call. It is slow, and so runs once."""
    ours()
    (seconds, result), *others = race(ours, *fastest.values())
    others = dict(zip([*fastest, usual[0]], [*others, timed(usual[1])]))
    for _, value in others.values():
        assert math.isclose(result.estimate, value, rel_tol=1e-6)
    report(work, seconds=seconds, **{f"times_{n}": own / seconds for n, (own, _) in others.items()})


def scored(n):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=n)
    return labels, rng.normal(labels)


def kind_and_tied(*values):
    yield "", *values
    yield ", tied", *(np.round(own, 2) for own in values)


def auc(scale):
    import polars as pl
    import polars_ds as pds
    import scors

    def by_numpy(positive, scores):
        low, high = np.sort(scores[~positive]), np.sort(scores[positive])
        below = np.searchsorted(low, high).sum() + np.searchsorted(low, high, "right").sum()
        return below / (2 * len(low) * len(high))

    labels, given = scored(n := int(2e7 * scale))
    labels = labels.astype(bool)
    for case, scores in kind_and_tied(given):
        frame = pl.DataFrame({"y": labels, "s": scores})
        against(
            f"auc, {n:,}{case}",
            partial(ud.auc, labels, scores),
            ("sklearn", partial(roc_auc_score, labels, scores)),
            numpy=partial(by_numpy, labels, scores),
            scors=partial(scors.roc_auc, labels, scores),
            polars_ds=lambda frame=frame: frame.select(pds.query_roc_auc("y", "s")).item(),
        )


def clusters_and_weights(scale):
    labels, scores = scored(n := int(5e6 * scale))
    rng = np.random.default_rng(1)
    user, weight = rng.integers(n // 20, size=n), rng.random(n)
    (ours, _), (theirs, _) = race(
        partial(ud.auc, labels, scores, cluster=user), partial(roc_auc_score, labels, scores)
    )
    report(f"auc with cluster, {n:,}", seconds=ours, times_sklearn=theirs / ours)
    n = int(3e6 * scale)
    call = partial(ud.auc, labels[:n], {name: rng.normal(labels[:n]) for name in "abc"})
    (clusters, _), (weights, _), (both, _) = race(
        partial(call, cluster=user[:n]),
        partial(call, sample_weight=weight[:n]),
        partial(call, cluster=user[:n], sample_weight=weight[:n]),
    )
    report(f"three models, {n:,}, seconds", clusters=clusters, weights=weights, both=both)


def auc_without_vector_code(scale):
    print("With NumPy's vector code disabled:", flush=True)
    settings = os.environ | {"NPY_DISABLE_CPU_FEATURES": NO_VECTOR_CODE}
    subprocess.run([sys.executable, __file__, f"--scale={scale}", "auc"], env=settings, check=True)


def kendall_tau(scale):
    import polars as pl
    import polars_ds as pds

    first, noise = np.random.default_rng(0).normal(size=(2, n := int(5e6 * scale)))
    for case, x, y in kind_and_tied(first, first + noise):
        frame = pl.DataFrame({"x": x, "y": y})
        against(
            f"kendall_tau, {n:,}{case}",
            partial(ud.kendall_tau, x, y),
            ("scipy", lambda x=x, y=y: stats.kendalltau(x, y)[0]),
            polars_ds=lambda frame=frame: frame.select(pds.kendall_tau("x", "y")).item(),
        )


def concordance(scale):
    import fast_cindex
    from lifelines.utils import concordance_index
    from survival import core

    def by_survival(time, risk):
        outcome = core.SurvivalData(time, event.astype("i4"))
        return core.concordancefit(
            outcome, core.CovariateMatrix(risk, n, 1), reverse=True
        ).concordance[0]

    rng = np.random.default_rng(0)
    given = rng.normal(size=(n := int(1e6 * scale)))
    event = rng.random(n) < 0.7
    for case, time, risk in kind_and_tied(rng.exponential(np.exp(-given)), given):
        against(
            f"concordance, {n:,}{case}",
            partial(ud.concordance, time, risk=risk, event=event),
            ("lifelines", partial(concordance_index, time, -risk, event)),
            fast_cindex=partial(fast_cindex.cindex, time, -risk, event),
            survival=partial(by_survival, time, risk),
        )


def small(scale):
    labels, scores = scored(1000)
    ours, peer = (
        min(timeit.repeat(lambda f=f: f(labels, scores), number=50, repeat=5)) / 50
        for f in (ud.auc, roc_auc_score)
    )
    report("auc, 1,000", milliseconds=1e3 * ours, peer=1e3 * peer, times=peer / ours)


def _in_dask_sums(
    work, paths, memory, statistic, warm_up_rows=1_200_000, designs=("binned", "complete")
):
    """The last design's result."""
    for design in designs:
        run = partial(statistic, design=design, rng=0)
        with Workers(memory) as workers:
            run(*(ud.open(path)[:warm_up_rows] for path in paths))
            scan = min(timed(dask_sum(*paths))[0] for _ in range(2))
            seconds, result = timed(lambda run=run: run(*map(ud.open, paths)))
            report(
                f"{work}, {design}",
                estimate=f"{result.estimate:.7f} +- {result.standard_error:.1e}",
                error_share=result.monte_carlo_error / result.standard_error,
                seconds=seconds,
                Dask_sums=seconds / scan,
                peak_MB=workers.peak // 10**6,
                restarts=workers.restarts,
            )
    return result


def big_auc(scale):
    for share in 0.01, 0.3:
        _big_auc(int(1e9 * scale), share)


def _big_auc(n, share, chunk=4_000_000):
    def labels(rng, start, rows):
        return (rng.random(rows, np.float32) < share).astype("i1")

    def scores(rng, start, rows):
        return labels(rng, start, rows) + rng.standard_normal(rows, np.float32)

    with scratch() as folder:
        paths = [write_store(folder / "y", (n,), chunk, "i1", labels)]
        paths.append(write_store(folder / "score", (n,), chunk, "f4", scores))
        work = f"auc, {n:,} from Zarr, {share:.0%} positive"
        result = _in_dask_sums(work, paths, "1GB", ud.auc, 20_000_000)
    assert abs(result.estimate - stats.norm.cdf(0.5**0.5)) < 5 * result.standard_error


def out_of_core(scale):
    """1.5 GB of x and y on 1.4 GB of workers."""
    n, chunk = int(94e6 * scale), 500_000

    def x(rng, start, rows):
        return rng.normal(size=rows)

    def y(rng, start, rows):
        return 0.5 * x(rng, start, rows) + 0.75**0.5 * rng.normal(size=rows)

    def seen(rng, start, rows):
        return rng.spawn(1)[0].random(rows) < 0.7

    with scratch() as folder:
        paths = [write_store(folder / f.__name__, (n,), chunk, "f8", f) for f in (x, y)]
        tau = _in_dask_sums(f"kendall_tau, {n:,} from Zarr", paths, "700MB", ud.kendall_tau)
        paths.append(write_store(folder / "event", (n,), chunk, "bool", seen))
        harrell = _in_dask_sums(
            f"concordance, {n:,} from Zarr",
            paths,
            "700MB",
            lambda time, risk, event, **how: ud.concordance(time, risk=risk, event=event, **how),
        )
    for result in tau, harrell:  # both are 1/3 at a correlation of 1/2
        assert abs(result.estimate - 1 / 3) < 5 * result.standard_error


def sorted_store(scale):
    """The hard case for `binned`: a few blocks say nothing of the others."""
    n, chunk = int(94e6 * scale), 500_000

    def x(rng, start, rows):
        return stats.norm.ppf((start + np.arange(rows) + 0.5) / n)

    def y(rng, start, rows):
        return 0.5 * x(rng, start, rows) + 0.75**0.5 * rng.normal(size=rows)

    with scratch() as folder:
        paths = [write_store(folder / f.__name__, (n,), chunk, "f8", f) for f in (x, y)]
        work = f"kendall_tau, {n:,} sorted by x"
        result = _in_dask_sums(work, paths, "700MB", ud.kendall_tau, designs=["binned"])
    assert abs(result.estimate - 1 / 3) < 5 * result.standard_error


def two_sample(scale):
    import dcor

    def draw(seed, n, shift):
        rng = np.random.default_rng(seed)
        return rng.normal(size=(n, 10)), rng.normal(shift, size=(n, 10))

    def power(test, n, shift, repeats):
        test(*draw(0, 50, 0))
        seconds, pvalues = timed(lambda: [test(*draw(s, n, shift)).pvalue for s in range(repeats)])
        return {"seconds": seconds / repeats, "power": np.mean(np.array(pvalues) <= 0.05)}

    def peer(x, y):
        return dcor.homogeneity.energy_test(x, y, num_resamples=99, random_state=0)

    def ours(x, y, **options):
        return ud.two_sample_test(x, y, rng=0, **options)

    n = int(20_000 * scale)
    report(f"two_sample_test, {n:,} + {n:,}, shift 0.03", **power(ours, n, 0.03, 20))
    # dcor holds all distances, 12.8 GB at the full size, so the two meet on fewer rows.
    for name, test in ("ours", ours), ("dcor", peer):
        report(f"  {name}, {n // 40:,} + {n // 40:,}, shift 0.1", **power(test, n // 40, 0.1, 20))


def level(scale):
    repeats = math.ceil(2000 * scale)
    for kernel in "energy", "mmd":
        rejected = 0
        for seed in range(repeats):
            x, y = np.sort(np.random.default_rng(seed).normal(size=(2, 200, 1)), axis=1)
            rejected += (
                ud.two_sample_test(x, y, kernel=kernel, n_tuples=4000, rng=seed).pvalue <= 0.05
            )
        report(f"{kernel} under the null, sorted", per_cent_rejected=100 * rejected / repeats)


if __name__ == "__main__":
    main(
        __doc__,
        auc,
        clusters_and_weights,
        auc_without_vector_code,
        kendall_tau,
        concordance,
        small,
        big_auc,
        out_of_core,
        sorted_store,
        two_sample,
        level,
    )

"""What a run holds: no more than its plan said, and on the client nothing but summaries."""

import tracemalloc

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
from distributed.protocol import pickle
from helpers import long_except, quiet, small_memory

import ustat_dask as ud


def normal(*shape, seed=0):
    """In chunks of 16 MiB."""
    rows = 2**21 // int(np.prod(shape[1:]))
    return da.random.default_rng(seed).normal(size=shape, chunks=(rows, *shape[1:]))


@ud.kernel(degrees=3, symmetric=True)
def product(a, b, c):
    return a[:, 0] * b[:, 0] * c[:, 0]


def plans(name):
    x, y, rows = normal(6_000_000), normal(6_000_000, seed=1), normal(400_000, 32)
    kernel, samples, options = {
        "scan": ("variance", [x], {}),
        "scan with a pool": ("distance", [rows], {"design": "balanced", "n_tuples": 10**7}),
        "scans": ("kendall", [(x, y)], {"design": "binned"}),
        "scans with clusters": ("auc", [x, y], {"design": "binned", "cluster": [x > 0, y > 0]}),
        "tuple blocks": ("distance", [rows], {"design": "replacement", "n_tuples": 400_000}),
        "meetings": ("distance", [normal(1600, 8000)], {"n_tuples": 2000}),
        "shuffle": (product, [rows], {"design": "partition", "n_tuples": 10**6}),
        "tiles": ("distance", [normal(5000, 2000)], {"design": "complete"}),
        "sort of two classes": ("auc", [x, y], {}),
        "sort of a line": ("gini", [x], {}),
        "sort of a plane": ("kendall", [(x, y)], {}),
        "groups": ("kendall", [(x, y)], {"groupby": (y * 1000).astype(int)}),
    }[name]
    return ud.plan(kernel, *samples, rng=0, **options)


SHAPES = ["scan", "scan with a pool", "scans", "scans with clusters", "tuple blocks", "meetings"]
SHAPES += ["shuffle", "tiles", "sort of two classes", "sort of a line", "sort of a plane", "groups"]


@pytest.mark.parametrize("name", long_except(SHAPES, "scan", "sort of two classes", "shuffle"))
def test_a_run_takes_no_more_memory_than_its_plan_says(name):
    with dask.config.set(scheduler="sync"), quiet():
        plans(name).run()  # compiles
        plan = plans(name)
        tracemalloc.start()
        try:
            plan.run()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert plan.peak_memory / 5 < peak < plan.peak_memory


def calls(n):
    x, y = (da.random.default_rng(seed).normal(size=n, chunks=n // 4) for seed in (0, 1))
    return {
        "sort": lambda: ud.kendall_tau(x, y),
        "groups": lambda: ud.auc(
            x > 0, y, groupby=x % 1 > 0.5, within=(x * 1e4 % 99).astype(int), average="rows"
        ),
        "fit": lambda: ud.learn.KPartiteRanker(n_tuples=n, random_state=0).fit(
            da.stack([x, y], 1), x > y
        ),
    }


@pytest.mark.parametrize("name", ["sort", "groups", "fit"])
def test_only_summaries_reach_the_client(name, client, monkeypatch):
    sizes, gather = [], distributed.Client._gather

    async def measured(*arguments, **options):
        gathered = await gather(*arguments, **options)
        sizes.append(len(pickle.dumps(gathered)))
        return gathered

    monkeypatch.setattr(distributed.Client, "_gather", measured)
    with small_memory(2**19), quiet():
        calls(n := 400_000)[name]()
    assert sizes and max(sizes) < 8 * n / 20

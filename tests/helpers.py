"""Brute-force oracles, written from the definitions and sharing no code with the package."""

import math
import multiprocessing
import subprocess
import sys
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby, pairwise, permutations, product
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pytest

import ustat_dask as ud
from ustat_dask._utils import memory
from ustat_dask.designs.sorted.scheme import Sorting
from ustat_dask.engine.many_groups import ManyGroups

SAMPLED = ["replacement", "without_replacement", "bernoulli", "subsample", "balanced", "partition"]


ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exit_code(function, *arguments):
    """Call a function in a process of its own, which starts sooner than a new interpreter."""
    process = multiprocessing.get_context("forkserver").Process(target=function, args=arguments)
    process.start()
    try:
        process.join(120)
        assert process.exitcode is not None, "the process did not end"
        return process.exitcode
    finally:
        process.kill()


def long_except(cases, *quick):
    """Parameters of which `make test` runs only these, and `make test-long` the rest."""
    assert all(case in cases for case in quick)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in quick else pytest.mark.long,
        )
        for case in cases
    ]


def small_memory(block_bytes):
    """Every chunk a block of its own, and no sample small enough to gather."""
    return mock.patch.multiple(
        memory,
        BLOCK_BYTES=block_bytes,
        GATHER_BYTES=0,
        TUPLE_BLOCK_BYTES=64 * block_bytes,
        WAVE_BYTES=64 * block_bytes,
        RANGE_BYTES=8 * block_bytes,
    )


@contextmanager
def key_ranges_of(receivers):
    """Every chunk a block of its own, and any sorted order cut into this many parts."""
    start = Sorting.__init__

    def cut(scheme, *arguments):
        start(scheme, *arguments)
        scheme.receivers, scheme.range_rows = receivers, scheme.rows // receivers

    with mock.patch.object(memory, "BLOCK_BYTES", 1), mock.patch.object(Sorting, "__init__", cut):
        yield


@contextmanager
def tasks_of(rows, most_rows):
    """Groups shared out in tasks of about so many rows, of which none can hold many more."""
    sizes = mock.patch.multiple(ManyGroups, _task_rows=rows, _most_rows=most_rows)
    with mock.patch.object(memory, "BLOCK_BYTES", 2000), sizes:
        yield


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def chunked(sample, rows):
    if isinstance(sample, tuple):
        return tuple(chunked(field, rows) for field in sample)
    sample = np.asarray(sample)
    return da.from_array(sample, chunks=(rows, *sample.shape[1:]))


def brute_force(function, degrees, *samples):
    """The mean over ordered tuples of distinct rows, and its standard error."""
    rows = [list(zip(*sample)) if isinstance(sample, tuple) else sample for sample in samples]
    tuples = list(product(*(permutations(range(len(r)), d) for r, d in zip(rows, degrees))))
    values = np.array(
        [function(*chain(*([r[i] for i in own] for r, own in zip(rows, t)))) for t in tuples], float
    )
    variance = 0
    for k, degree in enumerate(degrees):
        members = np.array([t[k] for t in tuples])
        means = [values[(members == i).any(axis=1)].mean(axis=0) for i in range(len(rows[k]))]
        variance += degree**2 * np.var(means, axis=0, ddof=1) / len(means)
    return values.mean(axis=0), np.sqrt(variance)


def increasing(*scores):
    if any(a > b for a, b in pairwise(scores)):
        return 0
    return math.prod(1 / math.factorial(len(list(run))) for _, run in groupby(scores))


def two_sample(k):
    return lambda x1, x2, y1, y2: k(x1, x2) + k(y1, y2) - k(x1, y2) - k(x2, y1)


def cosine(a, b):
    return a @ b / math.hypot(*a) / math.hypot(*b)


def triplet(a, b, c):
    return a[1] == b[1] != c[1] and math.dist(a[0], b[0]) > math.dist(a[0], c[0])


@ud.kernel(degrees=(2, 1))
def lopsided(x1, x2, y):
    return np.stack([np.sin(x1 - 2 * x2) * y, x1 > y], axis=1)


@ud.kernel(degrees=(3,), jit=True)
def compiled_with_fields(a, b, c):
    return a[0][0] * b[0][1] + (b[1] == c[1]) - c[0][0]


@ud.kernel(degrees=(1,))
def square(x):
    return x * x


@dataclass
class Case:
    kernel: object
    degrees: tuple
    function: object
    make: object
    """From a generator and a size, the samples."""


def _scores(rng, n, shift=0.0):
    return np.round(rng.normal(shift, size=n) * 3) / 3


def _labelled(rng, n):
    labels = rng.permutation(np.arange(n) % 3)
    return (rng.normal(size=(n, 11)) + labels[:, None] / 3, labels)


def _two_clouds(rng, n):
    return rng.normal(size=(n, 2)), rng.normal(1, size=(n - 1, 2))


CASES = {
    "variance": Case(
        "variance", (2,), lambda a, b: (a - b) ** 2 / 2, lambda r, n: [r.normal(size=n)]
    ),
    "gini": Case("gini", (2,), lambda a, b: abs(a - b), lambda r, n: [_scores(r, n)]),
    "distance": Case("distance", (2,), math.dist, lambda r, n: [r.normal(size=(n, 10))]),
    "scatter": Case(
        "scatter",
        (2,),
        lambda a, b: math.dist(a[0], b[0]) * (a[1] == b[1]),
        lambda r, n: [_labelled(r, n)],
    ),
    "triplet": Case("triplet", (3,), triplet, lambda r, n: [_labelled(r, n)]),
    "kendall": Case(
        "kendall",
        (2,),
        lambda a, b: np.sign(a[0] - b[0]) * np.sign(a[1] - b[1]),
        lambda r, n: [(x := _scores(r, n), x + _scores(r, n))],
    ),
    "auc": Case("auc", (1, 1), increasing, lambda r, n: [_scores(r, n), _scores(r, n + 2, 0.5)]),
    "vus": Case(
        "vus", (1, 1, 1), increasing, lambda r, n: [_scores(r, n + k, k / 2) for k in range(3)]
    ),
    "energy": Case("energy", (2, 2), two_sample(lambda a, b: -math.dist(a, b)), _two_clouds),
    "mmd": Case(
        ud.kernels.MMD(bandwidth=1.5),
        (2, 2),
        two_sample(lambda a, b: math.exp(-(math.dist(a, b) ** 2) / 4.5)),
        _two_clouds,
    ),
    "cosine": Case("cosine", (2,), cosine, lambda r, n: [r.normal(0.5, size=(n, 10))]),
    "of distance": Case(
        ud.kernels.OfDistance(lambda d: (1 / d, d < 4)),
        (2,),
        lambda a, b: (1 / math.dist(a, b), math.dist(a, b) < 4),
        lambda r, n: [r.normal(size=(n, 10))],
    ),
    "kid": Case("kid", (2, 2), two_sample(lambda a, b: (a @ b / 2 + 1) ** 3), _two_clouds),
    "vector": Case(
        lopsided,
        (2, 1),
        lambda a, b, y: (math.sin(a - 2 * b) * y, a > y),
        lambda r, n: [r.normal(1, size=n), r.normal(1, size=n - 2)],
    ),
    "jit": Case(
        compiled_with_fields, (3,), compiled_with_fields.function, lambda r, n: [_labelled(r, n)]
    ),
    "mean": Case(square, (1,), lambda x: x * x, lambda r, n: [r.normal(size=n)]),
}


def sorted_samples(samples):
    """As real stores are: sorted, here by the first feature or by the label."""

    def in_order(sample):
        fields = sample if isinstance(sample, tuple) else (sample,)
        order = np.lexsort([field.reshape(len(field), -1)[:, 0] for field in fields])
        return tuple(f[order] for f in fields) if isinstance(sample, tuple) else sample[order]

    return [in_order(sample) for sample in samples]

"""The contract that every design relies on, tried on a few rows against a plain loop."""

import math
import warnings
from collections.abc import Sequence
from itertools import chain, permutations, product

import dask.array as da
import numpy as np

from .._utils.aliases import Dims, Values
from .._utils.errors import BadValue
from ..engine.job import Job
from ..kernels.means import Mean, kernel_of
from ..kernels.registry import as_kernel
from ..samples.rows import Picked, Rows
from ..samples.sample import SampleLike, as_sample
from ..statistics.arguments import dims_of
from ..statistics.general import ustat
from ..tuples.contract import Kernel, evaluate, slots_of

_BATCH_FAULT = "a tuple's value depends on the other tuples of its batch"
_MOST_ROWS = 12
_MOST_TUPLES = 5000
_DRAWN_TUPLES = 20_000
_ERRORS_ALLOWED = 6
_ROUNDING = 1e-5
"""Of the kernel's largest value. It leaves room for a kernel that computes in float32."""


def check_kernel(kernel: Kernel | str, *samples: SampleLike, dim: Dims = None) -> None:
    """Check that a kernel gives the right statistic, and the right errors, under every design.

    It takes up to 12 rows from each sample, and evaluates the kernel on each of their tuples
    alone. The values must not depend on the other tuples of a batch, or change between calls,
    and must have the symmetry and bounds declared. Every design must then agree with their mean.

    Parameters
    ----------
    kernel : kernel or str
        A function decorated with `ustat_dask.kernel`, or any other kernel that `ustat` takes.
    *samples : array, table, path, or tuple of these
        Samples of the kind that it is meant for, as for `ustat`.
    dim : str or list, optional
        As for `ustat`.

    Returns
    -------
    None
        If every check passes.

    Raises
    ------
    AssertionError
        If a check fails. The message names it. Input that `ustat` refuses raises as it does there.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=100)
    >>> @ud.kernel(degrees=2, symmetric=True)
    ... def gap(a, b):
    ...     return abs(a - b)
    >>> ud.testing.check_kernel(gap, x)

    A kernel that looks at its whole batch has no one value for a tuple:

    >>> @ud.kernel(degrees=2)
    ... def centred(a, b):
    ...     return (a - a.mean()) * b
    >>> ud.testing.check_kernel(centred, x)
    Traceback (most recent call last):
    AssertionError: centred: a tuple's value depends on the other tuples of its batch
    """
    kernel = as_kernel(kernel)
    few = _few_rows(kernel, samples, dim)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of so few rows
        trial = _Trial(kernel, few)
        trial.check_values()
        trial.check_designs()


def _few_rows(kernel: Kernel, samples: Sequence[SampleLike], dim: Dims) -> list[np.ndarray | Rows]:
    """Rows from all over each sample, so that a sorted one shows several of its labels."""
    dims = dims_of(dim, samples)
    held = [as_sample(item, k, dims[k], False) for k, item in enumerate(samples)]
    job = Job(Mean(kernel), held, 0, False)
    problem, degrees = job.problem(), job.statistic.degrees
    for most in range(_MOST_ROWS, 0, -1):
        sizes = [min(n, max(most, d + 1)) for n, d in zip(problem.sizes, degrees)]
        if math.prod(map(math.perm, sizes, degrees)) <= _MOST_TUPLES:
            break
    else:
        raise ValueError(
            f"the degrees {degrees} give over {_MOST_TUPLES:,} tuples of the fewest rows that "
            "could be checked"
        )
    numbers = [np.arange(size) * n // size for size, n in zip(sizes, problem.sizes)]
    rows = job.rows(problem, numbers, list)
    return [Rows(own) if sample.compound else own[0] for own, sample in zip(rows, held)]


class _Trial:
    def __init__(self, kernel: Kernel, samples: list[np.ndarray | Rows]) -> None:
        self.given, self.samples = kernel, samples
        held = [as_sample(item, k, None, False) for k, item in enumerate(samples)]
        job = Job(Mean(kernel), held, 0, False)
        self.kernel = kernel_of(job.calibrated(job.problem()).statistic)
        self.rows = [Rows(own if isinstance(own, tuple) else [own]) for own in samples]
        sizes = [len(own[0]) for own in self.rows]
        orders = (permutations(range(n), d) for n, d in zip(sizes, self.kernel.degrees))
        self.tuples = np.array([list(chain.from_iterable(own)) for own in product(*orders)])
        self._evaluate(self.tuples)  # a fault that a batch shows too is not one of batching
        try:
            with np.errstate(all="ignore"):
                self.values = np.concatenate([self._evaluate(own[None]) for own in self.tuples])
        except BadValue as error:
            raise AssertionError(f"{self.kernel.name}: {_BATCH_FAULT}") from error

    def _evaluate(self, tuples: np.ndarray) -> np.ndarray:
        slots = zip(slots_of(self.kernel.degrees), tuples.T)
        return evaluate(self.kernel, [Picked(self.rows[k], at.copy()) for k, at in slots])

    def _require(
        self, found: Values, expected: np.ndarray, fault: str, reach: Values = 0.0
    ) -> None:
        found, reach = np.reshape(found, expected.shape), np.nan_to_num(reach, nan=np.inf)
        allowed = reach + _ROUNDING * np.abs(self.values).max(axis=0)
        if not (np.isnan(found) | (np.abs(found - expected) <= allowed)).all():
            raise AssertionError(f"{self.kernel.name}: {fault}")

    def check_values(self) -> None:
        together = self._evaluate(self.tuples)
        self._require(self._evaluate(self.tuples), together, "two calls give different values")
        self._require(together, self.values, _BATCH_FAULT)
        samples = slots_of(self.kernel.degrees)
        for s in range(1, len(samples)):
            if self.kernel.symmetric and samples[s] == samples[s - 1]:
                swapped = self.tuples.copy()
                swapped[:, [s - 1, s]] = self.tuples[:, [s, s - 1]]
                fault = f"it is declared symmetric, but not in its arguments {s} and {s + 1}"
                self._require(self._evaluate(swapped), self.values, fault)

    def _influence(self) -> list[np.ndarray]:
        mean, influence = self.values.mean(axis=0), []
        slots = np.array(slots_of(self.kernel.degrees))
        for k, degree in enumerate(self.kernel.degrees):
            members, n = self.tuples[:, slots == k], len(self.rows[k][0])
            means = [self.values[(members == row).any(axis=1)].mean(axis=0) for row in range(n)]
            influence.append(degree * (np.array(means) - mean) / n)
        return influence

    def check_designs(self) -> None:
        mean, influence = self.values.mean(axis=0), self._influence()
        squares = [(own**2).sum(axis=0) * len(own) / max(len(own) - 1, 1) for own in influence]
        error = np.sqrt(np.sum(squares, axis=0))
        for where, samples in ("in memory", self.samples), ("in chunks", self._chunked()):
            result = ustat(self.given, *samples, design="complete", influence=True, progress=False)
            fault = f"of all tuples {where} is not that of a plain loop"
            self._require(result.estimate, mean, f"the mean {fault}")
            self._require(result.standard_error, error, f"the standard error {fault}")
            found = result.influence if isinstance(result.influence, tuple) else [result.influence]
            for own, expected in zip(found, influence):
                self._require(np.asarray(own), expected, f"the influence {fault}")
        drawn = {
            "replacement": _DRAWN_TUPLES,
            "balanced": _DRAWN_TUPLES,
            "subsample": len(self.tuples),
        }
        for design, count in (drawn | {"without_replacement": None, "bernoulli": None}).items():
            result = ustat(
                self.given, *self.samples, design=design, n_tuples=count, rng=0, progress=False
            )
            reach = _ERRORS_ALLOWED * np.asarray(result.monte_carlo_error)
            self._require(result.estimate, mean, f"{design} misses the mean of all tuples", reach)

    def _chunked(self) -> list[da.Array | tuple[da.Array, ...]]:
        def lazy(field: np.ndarray) -> da.Array:
            return da.from_array(field, (len(field) // 2 + 1, *field.shape[1:]))

        return [
            tuple(map(lazy, own)) if isinstance(own, tuple) else lazy(own) for own in self.samples
        ]

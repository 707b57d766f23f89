"""One large sample that is scanned, and many small ones that every task holds."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from ..designs.scheme import Problem, Scan
from ..samples.rows import Rows, take
from .kernel import Batch, ExposureKernel

MAX_TUPLES = 10**12
_JOB_TUPLES = 2**21
_MAX_JOBS = 1024

Consume = Callable[[Iterator[Batch]], Any]
"""From the tuples of some consumers, all that they have, to a state with a `merge` method."""


class Totals(NamedTuple):
    """Weighted means over some consumers. With v their shares of the weight, and d the gap
    between a consumer's expected exposure and the mean, `sums` are those of v^2 (1, d, d^2).
    """

    weights: dict[int, float]
    """Per block."""
    consumers: int
    """With a weight above 0."""
    intake: np.ndarray
    """Per food, the amount per unit of body weight."""
    mean: np.ndarray
    sums: np.ndarray
    highest: np.ndarray
    """Per substance, the largest exposure of any tuple."""

    def merge(self, other: "Totals") -> "Totals":
        weights = {**self.weights, **other.weights}
        if not (self.consumers and other.consumers):
            return (self if self.consumers else other)._replace(weights=weights)
        share = sum(other.weights.values()) / sum(weights.values())
        mean = self.mean + share * (other.mean - self.mean)
        return Totals(
            weights,
            self.consumers + other.consumers,
            self.intake + share * (other.intake - self.intake),
            mean,
            (1 - share) ** 2 * self._about(mean) + share**2 * other._about(mean),
            np.maximum(self.highest, other.highest),
        )

    def _about(self, mean: np.ndarray) -> np.ndarray:
        gap, (zeroth, first, second) = self.mean - mean, self.sums
        return np.array([zeroth, first + gap * zeroth, second + gap * (2 * first + gap * zeroth)])

    @property
    def effective_size(self) -> float:
        """Kish's."""
        return float(1 / self.sums[0, 0])


class _Exposures(Scan):
    kernel: ExposureKernel

    @property
    def task_bytes(self) -> int:
        return memory.TUPLE_BLOCK_BYTES

    def finish(self, state: Any) -> Any:
        return state


class Averaging(_Exposures):
    """Exposure is linear in every sample, so one scan gives its mean over all tuples."""

    name = "complete"

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.sizes[0]

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> Totals:
        m, foods = self.kernel.measurements, len(rows) - 2
        if not rows[-1].all():
            rows = take(rows, np.flatnonzero(rows[-1]))
        body, weights = rows[-2].astype(np.float64), rows[-1].astype(np.float64)
        shares = weights / weights.sum()
        means = m.table(m.means, foods)
        maxima = m.table(np.maximum.reduceat(m.values, m.starts), foods)
        mean, highest, sums = np.zeros(m.width), np.zeros(m.width), np.zeros((3, m.width))
        with np.errstate(over="ignore", invalid="ignore"):
            for s in range(m.width if len(body) else 0):
                expected = _combined(rows, means[s]) / body
                mean[s] = expected[0] + (shares * (expected - expected[0])).sum()
                gaps = shares * (expected - mean[s])
                sums[:, s] = (shares**2).sum(), (shares * gaps).sum(), (gaps**2).sum()
                highest[s] = (_combined(rows, maxima[s]) / body).max()
            per_body = shares / body
            intake = np.array([(amounts * per_body).sum() for amounts in rows[:foods]])
        return Totals({block: float(weights.sum())}, len(body), intake, mean, sums, highest)


def _combined(rows: Rows, concentrations: np.ndarray) -> np.ndarray:
    total = np.zeros(len(rows[0]))
    for food in np.flatnonzero(concentrations):
        total += rows[food] * concentrations[food]
    return total


class Drawing(_Exposures):
    """Independent tuples, their consumers drawn in proportion to the survey weights.

    The draws are split over blocks and rows by multinomials, so no row moves. One task has all
    the tuples of a consumer. A small survey is broadcast too, so that many tasks can share it.
    """

    name = "replacement"

    def __init__(self, problem: Problem, totals: Totals, n_tuples: int, consume: Consume) -> None:
        self.problem, self.n_tuples, self.consume = problem, n_tuples, consume
        jobs = 2 ** math.ceil(math.log2(n_tuples / _JOB_TUPLES))
        if jobs > len(totals.weights) and problem.fits_a_task(0):
            self.pool_rows, self.pool_jobs = problem.sizes, min(jobs, _MAX_JOBS)
        else:
            blocks = sorted(totals.weights)
            weights = np.array([totals.weights[block] for block in blocks])
            self._block_tuples = dict(zip(blocks, self._split(n_tuples, weights, 0)))

    @property
    def scanned(self) -> Sequence[int]:
        return () if self.pool_rows else (0,)

    def _split(self, n_tuples: int, weights: np.ndarray, *stream: int) -> np.ndarray:
        counts, able = np.zeros(len(weights), np.int64), np.flatnonzero(weights)
        if n_tuples:
            chances = weights[able].astype(np.float64)
            # NumPy subtracts the chances one by one, and refuses a sum that rounds past 1.
            chances *= (1 - 1e-12) / chances.sum()
            counts[able] = self.problem.rng(*stream).multinomial(n_tuples, chances)
        return counts

    def _consumed(self, rows: Rows, counts: np.ndarray, place: int) -> Any:
        key = self.problem.rng(2, place).integers(2**64, dtype=np.uint64)
        batches = self.kernel.batches(rows, counts, key)
        return _Maybe(self.consume(batches) if counts.any() else None)

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> Any:
        counts = self._split(self._block_tuples[block], rows[-1], 1, block)
        return self._consumed(rows, counts, block)

    def pool_numbers(self) -> list[np.ndarray]:
        return [np.arange(self.problem.sizes[0])]

    def make_pool(self, rows: Sequence[Rows], numbers: Sequence[np.ndarray]) -> Any:
        counts = self._split(self.n_tuples, rows[0][-1], 0)
        shares = np.arange(1, self.pool_jobs) / self.pool_jobs
        cuts = np.searchsorted(counts.cumsum(), self.n_tuples * shares, side="right")
        return rows[0], counts, [0, *cuts.tolist(), len(counts)]

    def visit_pool(self, pool: Any, job: int) -> Any:
        rows, counts, edges = pool
        own = slice(edges[job], edges[job + 1])
        return self._consumed(take(rows, own), counts[own], job)

    def finish(self, state: "_Maybe") -> Any:
        return state.held


class _Maybe(NamedTuple):
    """The state of a task, which may have drawn nothing."""

    held: Any

    def merge(self, other: "_Maybe") -> "_Maybe":
        if self.held is None or other.held is None:
            return other if self.held is None else self
        return _Maybe(self.held.merge(other.held))

"""One large sample that is scanned, and many small ones that every task holds."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from .._utils.sums import either, merged
from ..designs.runner import Runner, Waves
from ..designs.scheme import Problem, Scan
from ..inference.dependence import Dependence
from ..inference.summaries import Centred, weighted_summary
from ..samples.rows import Rows, take
from .statistic import Batch, Exposures

MAX_TUPLES = 10**12
_JOB_TUPLES = 2**21
_MAX_JOBS = 1024
_ROWS_AT_ONCE = 2**15


class Consumers(NamedTuple):
    """Some consecutive rows of the survey."""

    first: int
    drawn: np.ndarray
    """Per row, whether any tuple has it."""
    tags: np.ndarray | None
    fields: Rows
    dependence: Dependence


Consume = Callable[[Consumers, Iterator[Batch]], Any]
"""From the tuples of some consumers, all that they have, to a state with a `merge` method."""


class SurveyTotals(NamedTuple):
    """Sums over the consumers with a weight above 0."""

    weights: dict[int, float]
    """Per block."""
    intake: np.ndarray
    """Per food, the weighted mean of the amount per unit of body weight."""
    expected: dict[int, Centred]
    """Per substance, of each consumer's mean exposure."""
    highest: np.ndarray
    """Per substance, the largest exposure of any tuple."""

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "SurveyTotals") -> "SurveyTotals":
        weights = {**self.weights, **other.weights}
        if not (self.consumers and other.consumers):
            return (self if self.consumers else other)._replace(weights=weights)
        share = sum(other.weights.values()) / sum(weights.values())
        return SurveyTotals(
            weights,
            self.intake + share * (other.intake - self.intake),
            merged(self.expected, other.expected),
            np.maximum(self.highest, other.highest),
        )

    @property
    def consumers(self) -> int:
        return int(self.expected[0].summary.moments.size) if self.expected else 0

    @property
    def effective_size(self) -> float:
        """The equally weighted consumers that would be as precise."""
        return self.expected[0].summary.moments.effective_size

    @property
    def effective_units(self) -> float:
        """The `effective_size` in clusters, if there are any."""
        if (by_tag := self.expected[0].summary.by_tag) is None:
            return self.effective_size
        return float(1 / ((by_tag.sums[:, 0, 0] / self.expected[0].weight) ** 2).sum())


class _OfExposures(Scan):
    statistic: Exposures

    @property
    def task_bytes(self) -> int:
        return memory.TUPLE_BLOCK_BYTES


class MeanScan(_OfExposures):
    """Exposure is linear in every sample, so one scan gives its mean over all tuples."""

    name = "complete"

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.sizes[0]

    def scan(self, k: int, block: int, rows: Rows) -> SurveyTotals:
        dependence, m = self.problem.dependence, self.statistic.measurements
        if not rows.named["weight"].all():
            rows = take(rows, np.flatnonzero(rows.named["weight"]))
        body, weights = (rows.named[name].astype(np.float64) for name in ("body", "weight"))
        foods, tags = len(rows), rows.tags
        means = m.matrix(m.means, foods)
        maxima = m.matrix(np.maximum.reduceat(m.values, m.starts), foods)
        expected, highest = {}, np.zeros(m.width)
        with np.errstate(over="ignore", invalid="ignore"):
            for s in range(m.width if len(body) else 0):
                exposures = _combined(rows, means[s]) / body
                expected[s] = weighted_summary(dependence, 0, exposures, weights, tags)
                highest[s] = (_combined(rows, maxima[s]) / body).max()
            per_body = weights / weights.sum() / body
            intake = np.array([(amounts * per_body).sum() for amounts in rows])
            return SurveyTotals({block: float(weights.sum())}, intake, expected, highest)


def _combined(rows: Rows, concentrations: np.ndarray) -> np.ndarray:
    total = np.zeros(len(rows[0]))
    for food in np.flatnonzero(concentrations):
        total += rows[food] * concentrations[food]
    return total


class Drawing(_OfExposures):
    """Independent tuples, their consumers drawn in proportion to the survey weights.

    The draws are split over blocks and rows by multinomials, so no row moves. One task has all
    the tuples of a consumer. A small survey is broadcast too, so that many tasks can share it.
    """

    name = "replacement"

    def __init__(
        self, problem: Problem, totals: SurveyTotals, n_tuples: int, consume: Consume
    ) -> None:
        self.problem, self.n_tuples, self.consume = problem, n_tuples, consume
        jobs = 2 ** math.ceil(math.log2(n_tuples / _JOB_TUPLES))
        small = jobs > len(totals.weights) and problem.fits_a_task(0)
        self._jobs = min(jobs, _MAX_JOBS) if small else 0
        if not small:
            blocks = sorted(totals.weights)
            weights = np.array([totals.weights[block] for block in blocks])
            self._block_tuples = dict(zip(blocks, self._split(n_tuples, weights, 0)))

    def run(self, on: Runner) -> Waves:
        if self._jobs:
            yield on.map(self._draw_part, self._jobs, on.broadcast(self._share_out, on.whole(0)))
        else:
            yield from super().run(on)

    def _split(self, n_tuples: int, weights: np.ndarray, *stream: int) -> np.ndarray:
        counts, able = np.zeros(len(weights), np.int64), np.flatnonzero(weights)
        if n_tuples:
            chances = weights[able].astype(np.float64)
            # NumPy subtracts the chances one by one, and refuses a sum that rounds past 1.
            chances *= (1 - 1e-12) / chances.sum()
            counts[able] = self.problem.rng(*stream).multinomial(n_tuples, chances)
        return counts

    def _consumed(self, rows: Rows, first: int, counts: np.ndarray, place: int) -> "Consumed":
        if not counts.any():
            return Consumed(None)
        key = self.problem.rng(2, place).integers(2**64, dtype=np.uint64)
        batches = self.statistic.batches(rows, counts, key)
        return Consumed(
            self.consume(
                Consumers(first, counts > 0, rows.tags, rows, self.problem.dependence), batches
            )
        )

    def scan(self, k: int, block: int, rows: Rows) -> "Consumed":
        counts = self._split(self._block_tuples[block], rows.named["weight"], 1, block)
        first = int(self.problem.layouts[0].counts[:block].sum())
        return self._consumed(rows, first, counts, block)

    def _share_out(self, rows: Rows) -> tuple[Rows, np.ndarray, list[int]]:
        """The survey, the tuples of each of its rows, and the edges of each job's rows."""
        counts = self._split(self.n_tuples, rows.named["weight"], 0)
        shares = np.arange(1, self._jobs) / self._jobs
        cuts = np.searchsorted(counts.cumsum(), self.n_tuples * shares, side="right")
        return rows, counts, [0, *cuts.tolist(), len(counts)]

    def _draw_part(self, survey: tuple[Rows, np.ndarray, list[int]], job: int) -> "Consumed":
        rows, counts, edges = survey
        own = slice(edges[job], edges[job + 1])
        return self._consumed(take(rows, own), own.start, counts[own], job)


class Enumerating(_OfExposures):
    """Every tuple, with the weight of its consumer."""

    name = "complete"

    def __init__(
        self, problem: Problem, totals: SurveyTotals, n_tuples: int, consume: Consume
    ) -> None:
        self.problem, self.n_tuples, self.consume = problem, n_tuples, consume
        self._mean_weight = sum(totals.weights.values()) / totals.consumers

    def scan(self, k: int, block: int, rows: Rows) -> "Consumed":
        dependence, states = self.problem.dependence, []
        used = np.flatnonzero(rows.named["weight"])
        for top in range(0, len(used), _ROWS_AT_ONCE):
            own = take(rows, used[top : top + _ROWS_AT_ONCE])
            consumers = Consumers(0, np.ones(len(own[0]), bool), own.tags, own, dependence)
            batches = self.statistic.every_tuple(
                own, own.named["weight"].astype(float) / self._mean_weight
            )
            states.append(Consumed(self.consume(consumers, batches)))
        return reduce(Consumed.merge, states, Consumed(None))


class Consumed(NamedTuple):
    """The state of a task, which may have drawn nothing."""

    held: Any

    def merge(self, other: "Consumed") -> "Consumed":
        return Consumed(either(self.held, other.held))

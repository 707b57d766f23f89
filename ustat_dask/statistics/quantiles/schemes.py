"""Few tuples are all evaluated in one task. More are drawn within hands, again in each pass."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._utils.sums import add_at, either
from ...designs import independent
from ...designs.gathering import Gathered, Gathering, GatheringScans
from ...designs.options import Design, Rounds
from ...designs.partition import PartitionHands
from ...designs.replicates import Replicates
from ...designs.scheme import Estimator, Problem, Stage
from ...designs.spaces import space_of
from ...inference.dependence import Influence
from ...inference.estimate import Estimate
from ...inference.histograms import BINS, Histogram, edges_among
from ...inference.summaries import Summary
from ...samples.rows import Picked, Rows
from .statistic import Located, ShareBelow

MOST_EXACT = 2**23
_RUN_TUPLES, _SORTED_AT_ONCE, _PILOT_VALUES = 2**16, 2**20, 2**17


@dataclass(frozen=True)
class QuantileTuples(Design):
    name = "partition"

    def rounds(self, problem: Problem) -> Rounds:
        rows, cost = max(problem.sizes), problem.statistic.nanoseconds
        return Rounds(rows, cost, first=32, most=1024, least=2**20, margin=1.3)

    def build(self, problem: Problem, budget: int) -> Estimator:
        fits = all(map(problem.fits_a_task, range(len(problem.sizes))))
        if fits and space_of(problem).size <= MOST_EXACT:
            return AllValues(problem)
        independent.check_count(budget)
        return DrawnValues(problem, budget)


class Summed(NamedTuple):
    located: Located
    means: np.ndarray
    summaries: list[Summary]


class AllValues(GatheringScans, Estimator):
    name = "complete"
    statistic: ShareBelow

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.n_total
        self._gathering, self._space = Gathering(problem.layouts, None), space_of(problem)
        self.stages = [
            Stage("gather", self._gathering.blocks, "solve"),
        ]

    @property
    def task_bytes(self) -> int:
        rows = np.dot(self.problem.sizes, np.add(self.problem.row_bytes, 32 * self.statistic.width))
        return int(32 * self._space.size + 2 * rows + 2**24)

    def _runs(self, samples: Sequence[Rows]) -> Iterator[list[Picked]]:
        for top in range(0, self._space.size, _RUN_TUPLES):
            tuples = self._space.unrank(np.arange(top, min(top + _RUN_TUPLES, self._space.size)))
            yield [Picked(samples[k], at) for k, at in zip(self.statistic.slots, tuples)]

    def _located(self, samples: Sequence[Rows]) -> Located:
        values = np.concatenate(list(map(self.statistic.values, self._runs(samples))))
        self.statistic.check_count(len(values))
        values.sort()
        histogram = Histogram.of(edges_among(values, min(BINS, len(values))), values)
        return Located(np.quantile(values, self.statistic.q.ravel()), histogram)

    def solve(self, known: None, gathered: Gathered) -> Summed:
        dependence, sizes = self.problem.dependence, self.problem.sizes
        samples, tags = zip(*(dependence.split(gathered.of_sample(k)) for k in range(len(sizes))))
        located = self._located(samples)
        statistic = self.statistic.replaced(thresholds=located.quantiles)
        sums = [np.zeros((n, statistic.width)) for n in sizes]
        for slots in self._runs(samples):
            columns = statistic.in_batches(slots)
            for k, slot in zip(statistic.slots, slots):
                add_at(sums[k], np.ascontiguousarray(slot.at), columns)
        shares = [own.reshape(-1, *statistic.means_shape) / self._space.size for own in sums]
        summaries = [Summary.of(dependence, k, own, tags[k]) for k, own in enumerate(shares)]
        return Summed(located, shares[0].sum(axis=0) / statistic.degrees[0], summaries)

    def finish(self, state: Summed) -> Estimate:
        statistic, gradient = self.statistic, self.statistic.gradient(state.means)
        powers = [own.powers(gradient) for own in state.summaries]
        share = statistic.finalize(state.means)
        return Estimate.complete(share, powers, self.problem.sizes, statistic.degrees)

    def influence(self, part: Summed, whole: Summed) -> Influence:
        gradient = self.statistic.gradient(whole.means)
        return {k: own.influence(own, gradient) for k, own in enumerate(part.summaries)}

    def with_dependence(self, found: Estimate, state: Summed) -> Estimate:
        return self.statistic.concluded(super().with_dependence(found, state), state.located)


class Search(NamedTuple):
    """What the passes so far have found."""

    edges: np.ndarray | None
    """For the next histogram, if one is needed."""
    histogram: Histogram | None = None
    passes: int = 1


class Seen(NamedTuple):
    """What one pass finds."""

    values: tuple[np.ndarray, ...] = ()
    histogram: Histogram | None = None
    shares: Replicates | None = None

    def merge(self, other: "Seen") -> "Seen":
        if self.shares is not None:  # one hand brings the histogram of all
            return Seen((), self.histogram or other.histogram, either(self.shares, other.shares))
        return Seen(self.values + other.values, either(self.histogram, other.histogram))


class DrawnValues(PartitionHands):
    """A few values give the edges. Up to two histograms follow, and then the shares below."""

    passes = 4
    statistic: ShareBelow

    def evaluate(self, hand: int, known: Search | None, fields: Rows, *whole: Rows) -> Seen:  # type: ignore[override]
        if known is None:
            wanted = _PILOT_VALUES // self.hands + 16
            first = next(self._values(hand, fields, whole, 8 * wanted))
            return Seen((first[:: len(first) // wanted + 1].copy(),))
        if known.passes == self.passes - 1:
            return self._shares(hand, known, fields, whole)
        if known.edges is None:
            return Seen()
        runs = self._values(hand, fields, whole, _SORTED_AT_ONCE)
        return Seen((), reduce(Histogram.merge, (Histogram.of(known.edges, own) for own in runs)))

    def _values(
        self, hand: int, fields: Rows, whole: Sequence[Rows], at_once: int
    ) -> Iterator[np.ndarray]:
        held, count = [np.zeros(0)], 0
        for slots in self.tuples_of(hand, fields, whole):
            held.append(self.statistic.values(slots))
            if (count := count + len(held[-1])) >= at_once:
                yield np.concatenate(held)
                held, count = held[:1], 0
        yield np.concatenate(held)

    def learn(self, known: Search | None, seen: Seen) -> Search:
        if known is None:
            return Search(edges_among(np.concatenate(seen.values), BINS))
        if known.edges is None or seen.histogram is None:
            return known._replace(passes=known.passes + 1)
        found, q = seen.histogram, self.statistic.q.ravel()
        self.statistic.check_count(found.counts.sum())
        return Search(found.narrowed(known.edges, found.ranks(q), q), found, known.passes + 1)

    def _located(self, histogram: Histogram | None) -> Located:
        assert histogram is not None
        return Located(histogram.quantiles(self.statistic.q.ravel()), histogram)

    def _shares(self, hand: int, known: Search, fields: Rows, whole: Sequence[Rows]) -> Seen:
        knowing, thresholds = copy.copy(self), self._located(known.histogram).quantiles
        statistic = self.statistic.replaced(thresholds=thresholds)
        knowing.problem = replace(self.problem, statistic=statistic)
        shares = PartitionHands.evaluate(knowing, hand, None, fields, *whole)
        return Seen((), None if hand else known.histogram, shares)

    def finish(self, state: Seen) -> Estimate:  # type: ignore[override]
        assert state.shares is not None
        return super().finish(state.shares)

    def influence(self, part: Seen, whole: Seen) -> Influence:  # type: ignore[override]
        assert part.shares is not None and whole.shares is not None
        return super().influence(part.shares, whole.shares)

    def with_dependence(self, found: Estimate, state: Seen) -> Estimate:
        found = super().with_dependence(found, state)
        return self.statistic.concluded(found, self._located(state.histogram))

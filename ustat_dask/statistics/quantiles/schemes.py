"""Few tuples are all evaluated in one task. More are drawn within partitions, in each pass."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple, cast

import numpy as np

from ..._utils.sorting import sort_order
from ..._utils.sums import add_at
from ...designs import independent
from ...designs.exact.base import Exact, HasExact
from ...designs.groups.kernel_sweeps import each_tuple, of_row_sums
from ...designs.groups.segments import Segments, Swept, tuples_in
from ...designs.options import Design, Rounds
from ...designs.partition import PartitionTuples
from ...designs.replicates import Replicates
from ...designs.runner import Runner, Waves
from ...designs.scheme import Estimator, Problem
from ...designs.spaces import space_of
from ...inference.estimate import Estimate
from ...inference.histograms import BINS, Histogram, edges_among
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...ranks.keys import as_floats, order_keys
from ...samples.rows import Picked, Rows
from .statistic import Located, ShareBelow

MOST_EXACT = 2**23
_MOST_TUPLES_A_ROW = 96
"""Of a group that is solved together with others."""
_RUN_TUPLES, _SORTED_AT_ONCE, _PILOT_VALUES = 2**16, 2**20, 2**17


@dataclass(frozen=True)
class QuantileTuples(Design):
    name = "partition"
    completes_few = True

    def rounds(self, problem: Problem) -> Rounds:
        rows, cost = max(problem.sizes), problem.statistic.nanoseconds
        return Rounds(rows, cost, first=32, most=1024, least=2**20, margin=1.3)

    def build(self, problem: Problem, budget: int) -> Estimator:
        if SortedValues().shortcut(problem):
            return AllValues(problem)
        independent.check_count(budget)
        return DrawnValues(problem, budget)


class Quantile(ShareBelow, HasExact):
    def exact(self) -> Exact:
        return SortedValues()


@dataclass(frozen=True)
class SortedValues(Exact):
    """The values of all tuples, which must be few."""

    row_nanoseconds = 1e4

    def scheme(self, problem: Problem) -> Estimator:
        return AllValues(problem)

    def shortcut(self, problem: Problem) -> str | None:
        fits = all(map(problem.fits_a_task, range(len(problem.sizes))))
        return "its tuples are few" if fits and space_of(problem).size <= MOST_EXACT else None

    def takes(self, segments: Segments) -> np.ndarray:
        statistic = cast(ShareBelow, segments.statistic)
        tuples, rows = tuples_in(statistic, segments.sizes), segments.sizes.sum(axis=1)
        plain = statistic.symmetric and statistic.kernel.support == "all"
        return plain & (tuples <= np.minimum(BINS, _MOST_TUPLES_A_ROW * rows))

    def values_a_row(self, statistic: BoundStatistic) -> int:
        return 2 * _MOST_TUPLES_A_ROW + statistic.width

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        statistic = cast(ShareBelow, segments.statistic)
        tuples = np.where(chosen, tuples_in(statistic, segments.sizes), 0).astype(np.int64)
        values = np.concatenate(list(map(statistic.values, each_tuple(segments, chosen))))
        edges, counts = np.append(0, tuples.cumsum()), tuples[chosen, None]
        rising = as_floats(sort_order(order_keys(values, values.dtype, statistic.name), edges)[1])
        firsts, quantiles = edges[:-1][chosen, None], np.zeros((len(chosen), statistic.q.size))
        below, share = np.divmod((counts - 1) * statistic.q.ravel(), 1)
        low, high = (
            rising[firsts + np.minimum(below + up, counts - 1).astype(int)] for up in (0, 1)
        )
        quantiles[chosen] = np.minimum(low + (high - low) * share, high)
        sums, top = np.zeros((segments.tops[-1], statistic.q.size)), 0
        for slots in each_tuple(segments, chosen):
            own, top = values[top : top + len(slots[0].at)], top + len(slots[0].at)
            lower = (1 - np.sign(own[:, None] - quantiles[segments.numbers[slots[0].at]])) / 2
            for k, slot in zip(statistic.slots, slots):
                add_at(sums[segments.tops[k] :], slot.at, lower)

        def at(shares: np.ndarray) -> np.ndarray:
            ranks = np.clip(np.ceil(shares * counts[..., None]), 1, counts[..., None])
            return rising[firsts[..., None] + ranks.astype(int) - 1]

        conclude = partial(statistic.concluded, located=Located(quantiles[chosen], at))
        return of_row_sums(segments, sums, tuples, chosen)._replace(conclude=conclude)


class SharesBelow(NamedTuple):
    located: Located
    means: np.ndarray
    summaries: list[Summary]


class AllValues(Estimator[SharesBelow]):
    name = "complete"
    statistic: ShareBelow

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.n_total
        self._space = space_of(problem)

    def run(self, on: Runner) -> Waves:
        yield [on.task(self.solve, list(map(on.whole, range(len(on.layouts)))))]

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
        return Located(np.quantile(values, self.statistic.q.ravel()), histogram.quantiles)

    def solve(self, samples: Sequence[Rows]) -> SharesBelow:
        dependence, sizes = self.problem.dependence, self.problem.sizes
        located = self._located(samples)
        statistic = self.statistic.replaced(thresholds=located.quantiles)
        sums = [np.zeros((n, statistic.width)) for n in sizes]
        for slots in self._runs(samples):
            columns = statistic.in_batches(slots)
            for k, slot in zip(statistic.slots, slots):
                add_at(sums[k], np.ascontiguousarray(slot.at), columns)
        shares = [own.reshape(-1, *statistic.means_shape) / self._space.size for own in sums]
        summaries = [
            Summary.of(dependence, k, own, samples[k].tags) for k, own in enumerate(shares)
        ]
        return SharesBelow(located, shares[0].sum(axis=0) / statistic.degrees[0], summaries)

    def finish(self, state: SharesBelow) -> Estimate:
        statistic, gradient = self.statistic, self.statistic.gradient(state.means)
        powers = [own.powers(gradient) for own in state.summaries]
        share = statistic.finalize(state.means)
        return Estimate.complete(share, powers, self.problem.sizes, statistic.degrees)

    def influence(self, part: SharesBelow, whole: SharesBelow) -> Influence:
        gradient = self.statistic.gradient(whole.means)
        return {k: own.influence(own, gradient) for k, own in enumerate(part.summaries)}

    def with_dependence(self, found: Estimate, state: SharesBelow) -> Estimate:
        return self.statistic.concluded(super().with_dependence(found, state), state.located)


class Search(NamedTuple):
    """What the passes so far have found."""

    edges: np.ndarray | None
    """For the next histogram, if one is needed."""
    histogram: Histogram


class Values(NamedTuple):
    parts: tuple[np.ndarray, ...]

    def merge(self, other: "Values") -> "Values":
        return Values(self.parts + other.parts)


class DrawnValues(PartitionTuples):
    """A few values give the edges. Up to two histograms follow, and then the shares below."""

    statistic: ShareBelow
    revisits = True

    def run(self, on: Runner) -> Waves:
        whole = self.whole_samples(on)
        search = on.broadcast(
            _cut_bins, on.merge(self.each_partition(on, whole, self._sample_values))
        )
        for _ in range(2):
            counted = on.merge(self.each_partition(on, whole, self._count_values, search))
            search = on.broadcast(self._narrow, search, counted)
        yield self.each_partition(on, whole, self._sum_shares, search)

    def _sample_values(self, partition: int, samples: Sequence[Rows]) -> Values:
        wanted = _PILOT_VALUES // self.partitions + 16
        first = next(self._values(partition, samples, 8 * wanted))
        return Values((first[:: len(first) // wanted + 1].copy(),))

    def _count_values(self, search: Search, partition: int, samples: Sequence[Rows]) -> Histogram:
        if search.edges is None:
            return _NO_VALUES
        runs = self._values(partition, samples, _SORTED_AT_ONCE)
        return reduce(Histogram.merge, (Histogram.of(search.edges, own) for own in runs))

    def _values(
        self, partition: int, samples: Sequence[Rows], at_once: int
    ) -> Iterator[np.ndarray]:
        held, count = [np.zeros(0)], 0
        for slots in self.tuples_of(partition, samples):
            held.append(self.statistic.values(slots))
            if (count := count + len(held[-1])) >= at_once:
                yield np.concatenate(held)
                held, count = held[:1], 0
        yield np.concatenate(held)

    def _narrow(self, search: Search, found: Histogram) -> Search:
        if search.edges is None:
            return search
        q = self.statistic.q.ravel()
        self.statistic.check_count(found.counts.sum())
        return Search(found.narrowed(search.edges, found.ranks(q), q), found)

    def _located(self, histogram: Histogram) -> Located:
        return Located(histogram.quantiles(self.statistic.q.ravel()), histogram.quantiles)

    def _sum_shares(self, search: Search, partition: int, samples: Sequence[Rows]) -> Replicates:
        knowing, thresholds = copy.copy(self), self._located(search.histogram).quantiles
        statistic = self.statistic.replaced(thresholds=thresholds)
        knowing.problem = replace(self.problem, statistic=statistic)
        shares = knowing.sum_kernel(partition, samples)
        return shares if partition else shares._replace(histogram=search.histogram)

    def with_dependence(self, found: Estimate, state: Replicates) -> Estimate:
        found = super().with_dependence(found, state)
        return self.statistic.concluded(found, self._located(state.histogram or _NO_VALUES))


_NO_VALUES = Histogram.of(np.zeros(0), np.zeros(0))


def _cut_bins(sampled: Values) -> Search:
    return Search(edges_among(np.concatenate(sampled.parts), BINS), _NO_VALUES)

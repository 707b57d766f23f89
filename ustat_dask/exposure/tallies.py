"""What tasks keep of the exposures that they draw, and the variances that follow."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._utils.jit import compiled, read_only
from ..learn.point_scan import BATCH_POINTS, Summarise, merge_all
from .kernel import Batch, Measurements

BINS = 2**14

Levels = Callable[[np.ndarray], np.ndarray]
"""From exposures to how many of some nested events each is in."""


class Tally(NamedTuple):
    """Counts for nested events. With n a consumer's tuples and a those in an event, `consumers`
    has the sums of a (a - 1), a (n - 1), n (n - 1), [a > 0], [a < n] and 1, per event.
    """

    consumers: np.ndarray
    measurements: np.ndarray
    """Per measurement and level, the tuples."""

    @classmethod
    def of(cls, m: Measurements, levels: Levels, events: int, batches: Iterator[Batch]) -> "Tally":
        tally = cls(np.zeros((6, events)), np.zeros((len(m.values), events + 1), np.int64))
        pending, last = np.zeros(events + 1, np.int64), -1
        for consumers, drawn, exposures in batches:
            level = levels(exposures).astype(np.uint32)
            _count_measurements(tally.measurements, read_only(m.starts), drawn, level)
            _count_consumers(tally.consumers, pending, last, consumers, level)
            last = consumers[-1]
        _close(tally.consumers, pending)
        return tally

    def merge(self, other: "Tally") -> "Tally":
        return Tally(self.consumers + other.consumers, self.measurements + other.measurements)

    def solve(self, m: Measurements, surveyed: int) -> "Shares":
        """A sample's variance is the covariance of the tuples that share one of its rows."""
        above = self.measurements[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.float64)
        n, a = above[:, :1], above[:, 1:]
        tuples, hits = n[: m.sizes[0]].sum(), a[: m.sizes[0]].sum(axis=0)
        share = hits / tuples
        small = [np.add.reduceat(s, m.starts) for s in (a * (a - 1), a * (n - 1), n * (n - 1))]
        both, one, neither = (
            np.vstack([survey, np.broadcast_to(own, small[0].shape)])
            for survey, own in zip(self.consumers, small)
        )
        sizes = np.append(surveyed, m.sizes)[:, None]
        pairs = max(tuples * (tuples - 1), 1)
        shared = (both - 2 * share * one + share**2 * neither) / pairs
        mc = share * (1 - share) / max(tuples - 1, 1)
        # Centring on the estimate takes away mc times the chance that two tuples share a row.
        unbiased = (shared + mc * neither / pairs) * sizes / np.maximum(sizes - 1, 1)
        return Shares(
            share,
            np.where(sizes > 1, unbiased, 0),
            mc,
            np.minimum(hits, tuples - hits),
            self.consumers[3:5].min(axis=0),
            self.consumers[5],
        )


class Shares(NamedTuple):
    """The last axis has one entry per event."""

    share: np.ndarray
    variances: np.ndarray
    """From the survey, then from each pair's measurements. Unbiased, so they can be negative."""
    mc_variance: np.ndarray
    unusual_tuples: np.ndarray
    """On the rarer side of the event."""
    unusual_consumers: np.ndarray
    consumers_drawn: np.ndarray

    def at(self, events: np.ndarray) -> "Shares":
        return Shares(*(field[..., events] for field in self))


@compiled
def _count_measurements(
    counts: np.ndarray, starts: np.ndarray, drawn: np.ndarray, level: np.ndarray
) -> None:
    width = np.uint64(counts.shape[1])
    for pair in range(len(drawn)):
        own, at = counts[starts[pair] :].reshape(-1), drawn[pair]
        for b in range(len(level)):
            own[at[b] * width + level[b]] += 1


@compiled
def _close(sums: np.ndarray, pending: np.ndarray) -> None:
    n = 0.0
    for count in pending:
        n += count
    a = n
    for event in range(sums.shape[1] if n else 0):
        a -= pending[event]
        sums[0, event] += a * (a - 1)
        sums[1, event] += a * (n - 1)
        sums[2, event] += n * (n - 1)
        sums[3, event] += a > 0
        sums[4, event] += a < n
        sums[5, event] += 1
    for level in range(len(pending)):
        pending[level] = 0


@compiled
def _count_consumers(
    sums: np.ndarray, pending: np.ndarray, last: int, consumers: np.ndarray, level: np.ndarray
) -> None:
    for b in range(len(level)):
        if consumers[b] != last:
            _close(sums, pending)
            last = consumers[b]
        pending[level[b]] += 1


def limits_passed(limits: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """For one substance and sorted limits."""
    return np.searchsorted(limits, exposures[:, 0])


def joint_excess(limits: np.ndarray, least: int, exposures: np.ndarray) -> np.ndarray:
    """Whether at least so many substances pass their limits."""
    return (limits[:, None] < exposures.T).sum(axis=0, dtype=np.int32) >= least


def summarised(summarise: Summarise, width: int, batches: Iterator[Batch]) -> Any:
    """The exposures as a cloud of points."""
    return merge_all(map(summarise, _joined(width, batches)))


def _joined(width: int, batches: Iterator[Batch]) -> Iterator[np.ndarray]:
    """Each piece overwrites the one before."""
    columns, size = np.empty((width, BATCH_POINTS)), 0
    for batch in batches:
        rest = batch.exposures.T
        while taken := min(rest.shape[1], BATCH_POINTS - size):
            columns[:, size : size + taken], rest = rest[:, :taken], rest[:, taken:]
            size = (size + taken) % BATCH_POINTS
            if not size:
                yield columns.T
    if size:
        yield columns[:, :size].T


class Gathered(NamedTuple):
    parts: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, points: np.ndarray) -> "Gathered":
        return cls((points.copy(),))

    def merge(self, other: "Gathered") -> "Gathered":
        return Gathered(self.parts + other.parts)


class Histogram(NamedTuple):
    """Of one substance, between given edges, with each bin's least and greatest exposure."""

    counts: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, points: np.ndarray) -> "Histogram":
        values = np.sort(points[:, 0])
        cuts = np.concatenate([[0], np.searchsorted(values, edges), [len(values)]])
        counts = np.diff(cuts)
        least = np.where(counts, values.take(cuts[:-1], mode="clip"), np.inf)
        return cls(counts, least, np.where(counts, values[cuts[1:] - 1], -np.inf))

    def merge(self, other: "Histogram") -> "Histogram":
        ends = np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        return Histogram(self.counts + other.counts, *ends)

    def bins(self, ranks: np.ndarray) -> np.ndarray:
        """Of the exposures with these ranks, the lowest being 1."""
        return np.searchsorted(self.counts.cumsum(), ranks)

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """Interpolated within a bin."""
        total = self.counts.sum()
        ranks = np.clip(np.ceil(shares * total), 1, total)
        at = self.bins(ranks)
        behind = (self.counts.cumsum()[at] - ranks) / np.maximum(self.counts[at] - 1, 1)
        return self.greatest[at] - behind * (self.greatest[at] - self.least[at])


def edges_between(low: float, high: float, count: int = BINS) -> np.ndarray:
    """Evenly spaced among the floats, so about geometric. The last is `high` itself."""
    first, last = np.array([low, high]).view(np.int64).tolist()
    steps = np.arange(count) * max((last - first) // count, 1)
    return np.unique(np.maximum(last - steps, first)).view(np.float64)

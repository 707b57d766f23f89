"""What tasks keep of the exposures that they draw, and the variances that follow."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.jit import compiled, per_row, read_only
from ..inference.dependence import Clusters, Dependence, most_tags
from ..inference.moments import Powers
from ..inference.strata import Strata
from ..inference.summaries import as_one_half
from ..inference.tag_sums import TAGS_PER_BUCKET, TagSums
from ..inference.units import DataError
from ..learn.point_scan import BATCH_POINTS, Summarise, merge_all
from .schemes import Consumers
from .statistic import Batch, Measurements

_TAIL_BUCKETS = 2**10
"""Independent consumers are joined in so many, which keeps the skew of their sum."""

Levels = Callable[[np.ndarray], np.ndarray]
"""From exposures to how many of some nested events each is in."""


class Tally(NamedTuple):
    """Counts for nested events. With n a consumer's tuples and a those in an event, `consumers`
    has the sums of a (a - 1), a (n - 1), n (n - 1), [a > 0], [a < n] and 1, per event.
    """

    consumers: np.ndarray
    measurements: np.ndarray
    """Per measurement and level, the tuples."""
    units: TagSums
    """The same per cluster or, without clusters, per bucket of consumers."""

    @classmethod
    def of(
        cls, m: Measurements, levels: Levels, events: int, rows: Consumers, batches: Iterator[Batch]
    ) -> "Tally":
        units, places = _units(rows, events + 1)
        counts = np.zeros((len(m.values), events + 1), np.int64)
        tally = cls(np.zeros((6, events)), counts, units)
        pending, last = np.zeros(events + 1, np.int64), -1
        for consumers, drawn, exposures, _ in batches:
            level = levels(exposures).astype(np.uint32)
            _count_measurements(tally.measurements, read_only(m.starts), drawn, level)
            last = _count_consumers(
                tally.consumers, units.sums, places, pending, last, consumers, level
            )
        _close(tally.consumers, units.sums[places[last]], pending)
        return tally

    def merge(self, other: "Tally") -> "Tally":
        return Tally(
            self.consumers + other.consumers,
            self.measurements + other.measurements,
            self.units.merge(other.units),
        )

    def solve(self, m: Measurements, surveyed: int, dependence: Dependence) -> "Shares":
        """A sample's variance is the covariance of the tuples that share one of its rows."""
        n, a = _all_and_within(self.measurements)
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
        variances = np.where(sizes > 1, unbiased, 0)
        independent = variances.sum(axis=0)
        drawn, within = _all_and_within(self.units.sums[self.units.masses > 0])
        influence = [within - share * drawn, *m.by_pair(a - share * n)]
        powers = [Powers.of(own / tuples) for own in influence]
        sides, by_cluster = self.consumers[3:], np.zeros((0, len(share)))
        if dependence.tagged:
            tags, rows = (own[self.units.masses > 0] for own in self.units[:2])
            sums = TagSums(tags, rows, influence[0] / tuples, self.units.most)
            error, by_cluster = of_clusters(dependence, sums)
            variances[0], powers[0] = error.variance - mc, error.influence[0]
            sides = np.sum([within > 0, within < drawn, np.ones_like(within)], axis=1)
        return Shares(
            share=share,
            variances=variances,
            independent_variance=independent,
            mc_variance=mc,
            unusual_tuples=np.minimum(hits, tuples - hits),
            unusual_units=sides[:2].min(axis=0),
            units_drawn=sides[2],
            sizes=np.outer([own.size for own in powers], np.ones(len(share))),
            third=np.array([own.third for own in powers]),
            fourth=np.array([own.fourth for own in powers]),
            by_measurement=(a - share * n) / tuples,
            by_cluster=by_cluster,
        )


def of_clusters(dependence: Dependence, influence: TagSums) -> tuple[DataError, np.ndarray]:
    """The survey's error and, if groups may share clusters, the `Strata.centred` sums."""
    error = dependence.error({0: (sums := as_one_half(influence))}, ["the survey"])
    if isinstance(dependence, Strata):
        return error, dependence.centred(sums)
    return error, np.zeros((0, len(error.variance)))


def _all_and_within(by_level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All tuples, and those within each event, from the tuples by level."""
    above = by_level[:, ::-1].cumsum(axis=1)[:, ::-1].astype(np.float64)
    return above[:, :1], above[:, 1:]


def _units(rows: Consumers, levels: int) -> tuple[TagSums, np.ndarray]:
    """Empty counts by level for the units of the consumers drawn, and the place of each there."""
    kind = rows.dependence.for_width(levels)
    if rows.tags is not None and isinstance(kind, Clusters):
        most, tags = kind.most, rows.tags[rows.drawn]
    else:
        most = min(most_tags(levels), TAGS_PER_BUCKET * _TAIL_BUCKETS)
        tags = (rows.first + np.flatnonzero(rows.drawn)).astype(np.uint64)
    units = TagSums.of(tags, np.zeros((len(tags), 1)), most)
    if units.folded or rows.tags is None:
        units = units.in_buckets()
        places = (tags & np.uint64(len(units.tags) - 1)).view(np.int64)
    else:
        places = pd.Index(units.tags).get_indexer(pd.Index(tags))
    return units._replace(sums=np.zeros((len(units.tags), levels))), places


class Shares(NamedTuple):
    """The last axis has one entry per event. A unit is a consumer, or a cluster of them."""

    share: np.ndarray
    variances: np.ndarray
    """From the survey, then from each pair's measurements. Unbiased, so they can be negative."""
    independent_variance: np.ndarray
    """Their sum if the consumers were independent. It sizes the rounds, whatever the clusters."""
    mc_variance: np.ndarray
    unusual_tuples: np.ndarray
    """On the rarer side of the event."""
    unusual_units: np.ndarray
    units_drawn: np.ndarray
    sizes: np.ndarray
    """This, `third` and `fourth` are the `Powers` of each source's influence values."""
    third: np.ndarray
    fourth: np.ndarray
    by_measurement: np.ndarray
    """The influence values."""
    by_cluster: np.ndarray
    """From `of_clusters`."""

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


@per_row
def _close(sums: np.ndarray, unit: np.ndarray, pending: np.ndarray) -> None:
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
        unit[level] += pending[level]
        pending[level] = 0


@per_row
def _count_consumers(
    sums: np.ndarray,
    units: np.ndarray,
    places: np.ndarray,
    pending: np.ndarray,
    last: int,
    consumers: np.ndarray,
    level: np.ndarray,
) -> int:
    """Count the tuples by consumer. Return the last consumer, whose tuples are still pending."""
    for b in range(len(level)):
        if consumers[b] != last:
            _close(sums, units[places[last]], pending)
            last = consumers[b]
        pending[level[b]] += 1
    return last


def limits_passed(limits: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    """How many of some sorted limits each exposure to one substance passes."""
    return np.searchsorted(limits, exposures[:, 0])


def joint_excess(limits: np.ndarray, least: int, exposures: np.ndarray) -> np.ndarray:
    """Whether at least so many substances pass their limits."""
    return (limits[:, None] < exposures.T).sum(axis=0, dtype=np.int32) >= least


def summarised(summarise: Summarise, width: int, rows: Consumers, batches: Iterator[Batch]) -> Any:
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

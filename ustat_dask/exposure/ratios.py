"""Shares that are ratios of sums over tuples: those of every tuple, and foods' shares of a tail."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.sums import sums_by
from ..inference.dependence import Dependence
from ..inference.moments import Powers
from ..inference.summaries import Summary
from .schemes import Consumers
from .statistic import Batch, Measurements
from .tallies import Levels, Shares, of_clusters

_STANDARD_ERRORS = 2
"""A mean is moved so far each way to find its effect, which is about where its interval ends."""


class Terms(NamedTuple):
    """What some tuples add to each share's part, and to the whole that all shares have."""

    add: Callable[[np.ndarray, int], np.ndarray]
    """From each tuple's place among so many, the sums at each: the whole, and then the parts."""
    squares: np.ndarray | float
    """For drawn tuples, the sums of the products of those columns."""
    counted: np.ndarray
    """Per share, the tuples that count for it, and those that do not."""


Question = Callable[[Measurements, Consumers, Batch], Terms]


def in_events(levels: Levels, events: int, m: Measurements, rows: Consumers, batch: Batch) -> Terms:
    """The terms for nested events, on every tuple."""
    level = levels(batch.exposures).astype(np.int64)

    def add(places: np.ndarray, count: int, masses: np.ndarray | None = batch.masses) -> np.ndarray:
        sums = np.bincount(places * (events + 1) + level, masses, count * (events + 1))
        return sums.reshape(count, -1)[:, ::-1].cumsum(axis=1)[:, ::-1]

    ((everyone, *within),) = add(0 * level, 1, None)
    return Terms(add, 0.0, np.array([within, everyone - np.array(within)]))


def by_food(low: float, high: float, m: Measurements, rows: Consumers, batch: Batch) -> Terms:
    """The terms of the exposures to one substance above `low`, and up to `high`."""
    (exposures,) = batch.exposures.T
    used = np.flatnonzero((exposures > low) & (exposures <= high))
    who = np.flatnonzero(rows.drawn)[batch.consumers[used]]
    parts = m.values[m.starts[:, None] + batch.drawn[:, used]] / rows.fields.named["body"][who]
    parts *= [rows.fields[food][who] for food in m.food]
    columns = np.vstack([parts.sum(axis=0), parts]).T
    if batch.masses is not None:
        columns = columns * batch.masses[used, None]

    def add(places: np.ndarray, count: int) -> np.ndarray:
        return (
            sums_by(places[used], columns, count)
            if len(used)
            else np.zeros((count, len(parts) + 1))
        )

    squares = columns.T @ columns if batch.masses is None else 0.0
    return Terms(add, squares, np.outer([len(used), np.inf], np.ones(len(parts))))


class Ratios(NamedTuple):
    consumers: Summary
    """For each share, of a consumer's whole and part."""
    by_source: np.ndarray
    """The columns by measurement or, in the chronic model, with each mean moved down and up."""
    totals: np.ndarray
    squares: np.ndarray | float
    tuples: np.ndarray
    """On each side."""
    sides: np.ndarray
    """The consumers with some part, with some rest, and with a whole."""

    @classmethod
    def of(
        cls,
        question: Question,
        m: Measurements,
        moved_means: np.ndarray | None,
        rows: Consumers,
        batches: Iterator[Batch],
    ) -> "Ratios":
        count, squares = int(np.count_nonzero(rows.drawn)), np.array(0.0)
        by_consumer = by_source = tuples = np.array([])
        for batch in batches:
            terms = question(m, rows, batch)
            first, last = batch.consumers[[0, -1]]
            sums = terms.add(batch.consumers - first, last - first + 1)
            if moved_means is None:
                own = np.vstack(list(map(terms.add, batch.drawn.astype(np.int64), m.sizes)))
            else:
                own = np.vstack(list(_moved(question, m, moved_means, rows, batch)))
            if not by_consumer.size:
                by_consumer = np.zeros((count, sums.shape[1]))
                by_source, tuples = np.zeros(own.shape), np.zeros(terms.counted.shape)
            by_consumer[first : last + 1] += sums
            by_source, tuples = by_source + own, tuples + terms.counted
            squares = squares + terms.squares
        columns = np.stack(np.broadcast_arrays(by_consumer[:, :1], by_consumer[:, 1:]), axis=-1)
        tags = None if rows.tags is None else rows.tags[rows.drawn]
        summary = Summary.of(rows.dependence.for_width(columns[0].size), 0, columns, tags)
        totals = by_consumer.sum(axis=0)
        return cls(
            summary._replace(joint=None), by_source, totals, squares, tuples, _sides(columns)
        )

    def merge(self, other: "Ratios") -> "Ratios":
        sums = (np.add(one, two) for one, two in zip(self[1:], other[1:]))  # type: ignore[call-overload]
        return Ratios(self.consumers.merge(other.consumers), *sums)

    @np.errstate(divide="ignore", invalid="ignore")
    def solve(
        self, measured: Measurements, moved_means: np.ndarray | None, dependence: Dependence
    ) -> Shares:
        """The shares are NaN if no tuple counts."""
        whole, parts = self.totals[0], self.totals[1:]
        share, unit = parts / whole, 1 / whole if whole else 0.0
        known = np.nan_to_num(share)
        direction = unit * np.column_stack([-known, np.ones(len(share))])
        residuals = unit * np.vstack([-known, np.eye(len(share))])
        mc = np.maximum((residuals * np.dot(self.squares, residuals)).sum(axis=0), 0)
        if moved_means is None:
            influence = self.by_source @ residuals
        else:
            ends = self.by_source[:, 1:] / self.by_source[:, :1]
            down, up = (
                np.where(np.isnan(ends), known, ends).reshape(-1, 2, len(share)).swapaxes(0, 1)
            )
            slopes = np.nan_to_num((up - down) / np.diff(moved_means))
            influence = measured.influence(slopes)
        powers = [self.consumers.moments.powers(direction)]
        powers += map(Powers.of, measured.by_pair(influence))
        variances = np.array([own.variance - mc if own.size > 1 else 0 * mc for own in powers])
        independent, sides, by_cluster = (
            variances.sum(axis=0),
            self.sides,
            np.zeros((0, len(share))),
        )
        if (by_tag := self.consumers.by_tag) is not None:
            sums = by_tag.centred_along(np.zeros(direction.shape), direction)
            error, by_cluster = of_clusters(dependence, sums)
            variances[0], powers[0] = error.variance - mc, error.influence[0]
            sides = _sides(by_tag.sums[by_tag.masses > 0])
        of_a_tail = np.isinf(self.tuples[1])
        return Shares(
            share=share,
            variances=variances,
            independent_variance=independent,
            mc_variance=mc,
            unusual_tuples=self.tuples.min(axis=0),
            unusual_units=np.where(of_a_tail, sides[2], sides[:2].min(axis=0)),
            units_drawn=np.where(of_a_tail, np.inf, sides[2]),
            sizes=np.outer([own.size for own in powers], np.ones(len(share))),
            third=np.array([own.third for own in powers]),
            fourth=np.array([own.fourth for own in powers]),
            by_measurement=influence,
            by_cluster=by_cluster,
        )


def _sides(columns: np.ndarray) -> np.ndarray:
    whole, part = np.moveaxis(columns, -1, 0)
    return np.sum([part > 0, part < whole, whole > 0], axis=1)


def moved_means(measured: Measurements) -> np.ndarray:
    """The two ends to which each pair's mean is moved."""
    scaled = measured.scaled(measured.influence(np.ones((len(measured.sizes), 1))))
    reach = _STANDARD_ERRORS * np.sqrt(np.add.reduceat(scaled[:, 0] ** 2, measured.starts))
    return np.column_stack([np.maximum(measured.means - reach, 0), measured.means + reach])


def _moved(
    question: Question, m: Measurements, ends: np.ndarray, rows: Consumers, batch: Batch
) -> Iterator[np.ndarray]:
    """The sums of all tuples, with one mean at a time at one of its ends."""
    who = np.flatnonzero(rows.drawn)[batch.consumers]
    for pair, (food, substance) in enumerate(zip(m.food, m.substance)):
        for end in ends[pair]:
            values, exposures = m.values.copy(), batch.exposures.copy()
            exposures[:, substance] += (
                (end - values[pair]) * rows.fields[food][who] / rows.fields.named["body"][who]
            )
            values[pair] = end
            terms = question(replace(m, values=values), rows, batch._replace(exposures=exposures))
            yield terms.add(np.zeros(len(who), np.int64), 1)

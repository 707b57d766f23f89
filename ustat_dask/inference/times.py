"""The error of rows that each have a time, in whatever order they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from .._utils.errors import present
from .._utils.hashing import numbered
from .._utils.jit import read_only
from .._utils.sorting import group_by
from .dependence import AddUp, Dependence, most_tags
from .tag_sums import Influence, TagSums
from .time_order import LEAST_RUNS, MOST_RUNS, TimeOrder, positions_in_time, serial_error
from .units import DataError, Units

_MOST_TIMES = 2**16


class TimeSums(TagSums):
    """Sums by time. Past `most` times, neighbours are joined: `folded` low bits of a tag are 0.

    It drops as few bits as will do, so the sums do not depend on how the rows were chunked.
    """

    @classmethod
    def by_time(
        cls, tags: np.ndarray, values: np.ndarray, most: int, rows: np.ndarray | None, bits: int = 0
    ) -> "TimeSums":
        """The sums, with no fewer bits dropped than these."""
        bits = max(bits, _bits_to_drop(tags, most))
        added = TagSums.of(_without(bits, tags), values, most, rows)
        return cls(*added[:3], most, bits)

    def merge(self, other: TagSums) -> "TimeSums":
        tags, rows, sums = (np.concatenate(both) for both in zip(self[:3], other[:3]))
        return self.by_time(tags, sums, self.most, rows, max(self.folded, other.folded))


def _without(bits: int, tags: np.ndarray) -> np.ndarray:
    return tags >> np.uint64(bits) << np.uint64(bits)


def _bits_to_drop(tags: np.ndarray, most: int) -> int:
    """The fewest that leave no more than `most` distinct tags."""
    if len(tags) <= most:
        return 0
    rising = np.sort(tags)
    differing = rising[1:] ^ rising[:-1]
    return int(np.partition(differing, -most)[-most]).bit_length()


def _in_runs(tags: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Positions for times that were joined: runs of about equal mass."""
    _, ranks = np.unique(tags, return_inverse=True)
    each = np.bincount(ranks, masses)
    middles = (each.cumsum() - each / 2) / each.sum()
    return np.minimum(np.round(middles * MOST_RUNS, 6), MOST_RUNS - 1).astype(np.uint64)[ranks]


@dataclass(frozen=True)
class Times(Dependence):
    """The tag rises with a row's time. The rows of one time are one unit, whatever their sample.

    The units are then rows in `TimeOrder`.
    """

    tagged = in_time = True
    most: int

    @property
    def _kept(self) -> int:
        """How many times are kept apart."""
        return min(max(self.most, LEAST_RUNS), _MOST_TIMES)

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        return TimeSums.by_time(tags, values, self._kept, rows)

    def sums_by_unit(self, k: int, tags: np.ndarray, add_up: AddUp) -> TagSums:
        bits = _bits_to_drop(tags, self._kept)
        numbers, first = numbered(read_only(_without(bits, tags)))
        values, rows = add_up(numbers, len(first))
        return TimeSums.by_time(tags[first], values, self._kept, rows, bits)

    def for_width(self, width: int) -> Self:
        return replace(self, most=most_tags(width))

    def in_order(self, influence: Influence) -> tuple[TimeOrder, Influence]:
        """The one series that the times make, and the sums along it."""
        parts = list(influence.values())
        bits = reduce(lambda one, other: one.merge(other), parts).folded
        tags, masses = (np.concatenate([own[field] for own in parts]) for field in (0, 1))
        if bits:
            positions, length = _in_runs(_without(bits, tags), masses), MOST_RUNS
        else:
            positions, (length,) = positions_in_time(tags, np.array([0, len(tags)]))
        order = TimeOrder((0,) * (max(influence) + 1), (int(length),), self.most)
        by_sample = np.split(positions, np.cumsum([len(own.tags) for own in parts])[:-1])
        each = zip(influence.items(), by_sample)
        return order, {k: order.sums(k, at, own.sums, own.masses) for (k, own), at in each}

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        order, along = self.in_order(influence)
        return order.error(along, names)

    def of_units(self, units: Units) -> DataError:
        cells = units.by_tag()
        by_group, edges = group_by(cells.groups, cells.shape[0])
        cells = cells.taken(by_group)
        times, shares = present(cells.tags), cells.whole_shares()
        positions, lengths = positions_in_time(times, edges)
        for group in np.flatnonzero(lengths > self._kept).tolist():
            own = slice(edges[group], edges[group + 1])
            joined = _without(_bits_to_drop(times[own], self._kept), times[own])
            positions[own], lengths[group] = _in_runs(joined, shares[own]), MOST_RUNS
        order = TimeOrder((0,) * cells.shape[1], (0,), self.most)
        return serial_error(cells._replace(tags=positions), order, lengths[:, None])

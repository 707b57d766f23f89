"""The segments of a task once they are solved, in a sweep or alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._utils.errors import present
from ..._utils.hashing import unpacked
from ..._utils.sums import either
from ...inference.crossed import ways_of
from ...inference.flags import Flag
from ...inference.result_rows import judged
from ...inference.statistic import BoundStatistic
from ...inference.windows import TimeWindows
from ...samples.rows import join
from ...samples.tags import time_tags, times_of
from .averaging import Averaging, RowInfluence, StrataValues, masses_of, merged_masses
from .each_group import are_units
from .results import SegmentEstimate
from .segments import Segments, Swept, tuples_in


class SegmentOutline(NamedTuple):
    """What must be known of a segment whose rows no task can hold, besides its statistic."""

    keys: dict[str, np.ndarray]
    masses: np.ndarray
    sizes: np.ndarray
    tag_ends: np.ndarray

    windows: TimeWindows | None
    """If its rows are a series of their own."""

    @classmethod
    def of(cls, segments: Segments, windows: TimeWindows | None) -> "SegmentOutline":
        return cls(segments.keys, _masses(segments), segments.sizes, segments.tag_ends, windows)

    def merge(self, other: "SegmentOutline") -> "SegmentOutline":
        masses = merged_masses(self.masses, other.masses)
        each = zip(
            (np.minimum, np.maximum, np.bitwise_and, np.bitwise_or), self.tag_ends, other.tag_ends
        )
        tags = np.array([join_two(one, two) for join_two, one, two in each])
        windows = either(self.windows, other.windows)
        return SegmentOutline(self.keys, masses, self.sizes + other.sizes, tags, windows)


@dataclass(frozen=True, eq=False)
class Solved:
    keys: dict[str, np.ndarray]
    sizes: np.ndarray
    alone: dict[int, SegmentEstimate]
    """By segment."""
    segments: Segments | None = None
    swept: Swept | None = None
    outline: SegmentOutline | None = None
    """In place of `segments`, for one that no task can hold."""

    @property
    def defined(self) -> np.ndarray:
        defined = (
            np.zeros(len(self.sizes), bool) if self.swept is None else self.swept.defined.copy()
        )
        defined[list(self.alone)] = True
        return defined

    @property
    def group_tags(self) -> np.ndarray:
        """The tag of each segment's group. Without groups, all strata are of one."""
        return self.keys.get("groups", np.zeros(len(self.sizes), np.uint64))

    @property
    def tag_ends(self) -> np.ndarray:
        return (self.segments or present(self.outline)).tag_ends

    def times(self) -> np.ndarray:
        """For each stratum, a random time among its own.

        Those that span the same times, as the series of a panel do, are thus units of their own.
        """
        first, last = map(times_of, self.tag_ends[:2])
        return time_tags(first + (last - first) * (self.keys["strata"] / 2.0**64))

    def strata(self, statistic: BoundStatistic, averaging: Averaging) -> StrataValues:
        shape, swept = (len(self.sizes), statistic.means_shape[0]), self.swept
        values, drawn, flags = np.zeros(shape), np.zeros(shape), np.zeros(shape, np.uint16)
        tuples = tuples_in(statistic, self.sizes)[:, None].repeat(2, axis=1)
        told, counts, null = np.full(shape[0], np.nan), {}, np.zeros(shape)
        if swept is not None and swept.defined.any():
            values, counts = (
                np.where(swept.defined[:, None], swept.values, 0),
                dict(swept.counts or {}),
            )
            null += np.where(swept.defined[:, None], swept.null_variance, 0)
            told = told if swept.tuple_weights is None else swept.tuple_weights
        for segment, own in self.alone.items():
            found = own.found
            values[segment], drawn[segment] = (
                found.value,
                np.where(found.rare, np.nan, found.mc_variance),
            )
            flags[segment] = judged(statistic, found, own.status).numbers["_doubts"] & _OF_THE_DRAW
            tuples[segment, 0], told[segment] = found.n_tuples, found.tuple_weight
            null[segment] = found.null_variance
            for name, count in found.counts.items():
                if name == "clusters":
                    continue
                counts.setdefault(name, np.zeros(shape[0], np.int64))[segment] = count
        weights = averaging.weights(self._masses, statistic.degrees, told)
        weights = np.maximum(weights, np.finfo(float).tiny)  # 0 would mark it as undefined
        weights, spans = np.where(self.defined, weights, 0), np.zeros((shape[0], 0), bool)
        if averaging.units == "clusters":
            spans = averaging.spans(self.tag_ends)
        return StrataValues(values, weights, self.sizes, tuples, drawn, flags, counts, null, spans)

    def _masses(self) -> np.ndarray:
        if self.segments is not None:
            return _masses(self.segments)
        return present(self.outline).masses

    @np.errstate(divide="ignore")
    def row_influence(
        self, statistic: BoundStatistic, units_only: bool = False, way: int | None = None
    ) -> RowInfluence:
        """The influence of the defined segments' rows.

        A row may have several entries, to add up. Crossed clusters have the tags of a `way`.
        """
        segments, swept, shares = (
            self.segments,
            self.swept,
            np.divide(statistic.degrees, self.sizes),
        )
        width = statistic.means_shape[0]
        none = np.zeros(0, np.int64), np.zeros(0, np.uint8), np.zeros(0, np.uint64)
        parts = [RowInfluence(*none, np.zeros((0, width)), np.zeros(0))]
        if segments is not None and swept is not None and swept.defined.any():
            at, classes, tags = (
                segments.numbers,
                segments.records["classes"],
                present(segments.tags),
            )
            tags = tags if way is None else unpacked(tags)[way]
            own_shares = shares[at, classes] if swept.shares is None else swept.shares
            counts = swept.defined[at] & (are_units(statistic, swept) if units_only else True)
            rows = np.flatnonzero(counts)
            parts.append(
                RowInfluence(
                    *(own[rows] for own in (at, classes, tags, swept.influence, own_shares))
                )
            )
        for segment, alone in self.alone.items():
            for k, by_tag in alone.influence.items():
                by_tag = ways_of(by_tag)[way or 0]
                tags, masses, sums = (
                    own[by_tag.masses > 0 if units_only else slice(None)] for own in by_tag[:3]
                )
                at, classes = np.full(len(tags), segment), np.full(len(tags), k, np.uint8)
                parts.append(
                    RowInfluence(
                        at, classes, tags, sums.mean(axis=1), masses * statistic.degrees[k]
                    )
                )
        return RowInfluence(*map(join, zip(*parts)))

    def is_folded(self, way: int) -> bool:
        """Whether some segment had so many clusters that it joined them in buckets."""
        each = (sums for own in self.alone.values() for sums in own.influence.values())
        return any(ways_of(sums)[way].folded for sums in each)


_OF_THE_DRAW = (Flag.RARE | Flag.CAPPED).value


def _masses(segments: Segments) -> np.ndarray:
    records, degrees = segments.records, segments.statistic.degrees
    if "weights" not in records:
        return masses_of(segments.sizes, None, None, max(degrees))
    parts = segments.numbers * len(degrees) + records["classes"]
    return masses_of(segments.sizes, parts, records["weights"], max(degrees))

"""The rows of a task, arranged so that those of each group or stratum lie together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._utils.hashing import combined, numbered
from ..._utils.jit import in_place, read_only
from ..._utils.sums import segment_numbers
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...samples.messages import joined
from ...samples.records import Records
from ...samples.rows import Rows, by_number, join, take

KEYS = "groups", "strata"
VALUES_AT_ONCE = 2**22
"""How many floats a sweep may hold for the rows of its segments."""


def segment_tags(keys: Mapping[str, np.ndarray]) -> np.ndarray:
    """The tag of each row's stratum or, without strata, its group."""
    return combined([keys[name] for name in KEYS if name in keys])


@dataclass(frozen=True, eq=False)
class Segments:
    """A segment is the rows that may share a tuple: a stratum or, without strata, a group.

    An array with an entry for each row has the rows of one sample after those of another.
    """

    statistic: BoundStatistic
    rows: list[Rows]
    """Per sample, without tags. Within a segment they keep their order."""
    edges: list[np.ndarray]
    """Per sample."""
    tags: np.ndarray | None
    keys: dict[str, np.ndarray]
    """For each segment."""

    @classmethod
    def of(cls, statistic: BoundStatistic, samples: Sequence[Rows]) -> "Segments":
        keys = {n: join([own.named[n] for own in samples]) for n in KEYS if n in samples[0].named}
        numbers, first = numbered(segment_tags(keys))
        by_sample = zip(samples, np.split(numbers, _tops(samples)[1:-1]))
        arranged, edges = zip(
            *(by_number(rows.without(*KEYS), own, len(first)) for rows, own in by_sample)
        )
        tags = None if samples[0].tags is None else join([rows.named["tags"] for rows in arranged])
        plain = [rows.without("tags") for rows in arranged]
        return cls(statistic, plain, list(edges), tags, {n: own[first] for n, own in keys.items()})

    @property
    def count(self) -> int:
        return len(self.edges[0]) - 1

    @cached_property
    def tops(self) -> np.ndarray:
        """Where each sample's rows start, and where the last ones end."""
        return _tops(self.rows)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's segment."""
        return join(list(map(segment_numbers, self.edges)))

    @cached_property
    def records(self) -> Records:
        """Each row's sample or class as "classes", and any "weights" and "active"."""
        records = joined([self.statistic.beside_keys(k, own) for k, own in enumerate(self.rows)])
        return {"classes": np.zeros(self.tops[-1], np.uint8)} | records

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows of each sample or class, of shape (segments, samples or classes)."""
        if len(self.rows) == (classes := len(self.statistic.degrees)):
            return np.column_stack([np.diff(own) for own in self.edges])
        sizes = np.zeros((self.count, classes), np.int64)
        _count_classes(read_only(self.records["classes"]), read_only(self.edges[0]), sizes)
        return sizes

    @cached_property
    def tag_ends(self) -> np.ndarray:
        """Each segment's least and greatest tag, and the bits that all, and any, of them have."""
        ends = np.zeros((4, self.count), np.uint64)
        if self.tags is not None:
            ends[::2] = ~np.uint64(0)
            _tag_ends(read_only(self.numbers), read_only(self.tags), ends)
        return ends

    @cached_property
    def has_tuples(self) -> np.ndarray:
        return np.all([n >= d for n, d in zip(self.sizes.T, self.statistic.degrees)], axis=0)

    def part(self, first: int, stop: int) -> "Segments":
        """Some consecutive segments."""
        spans = [slice(own[first], own[stop]) for own in self.edges]
        tags = self.tags
        if tags is not None:
            tags = join([tags[top:][span] for top, span in zip(self.tops, spans)])
        return Segments(
            self.statistic,
            list(map(take, self.rows, spans)),
            [own[first : stop + 1] - own[first] for own in self.edges],
            tags,
            {name: own[first:stop] for name, own in self.keys.items()},
        )

    def in_parts(self, rows: int) -> list["Segments"]:
        """Consecutive parts that each have about so many rows, or one larger segment."""
        if self.tops[-1] <= rows:
            return [self]
        edges = np.sum(self.edges, axis=0)
        large = np.flatnonzero(np.diff(edges) > rows)
        even = np.searchsorted(edges, np.arange(0, edges[-1], rows))
        cuts = np.unique(np.concatenate([even, large, large + 1, [self.count]]))
        return [self.part(*own) for own in pairwise(cuts.tolist())]

    def places(self, segment: int) -> list[slice]:
        """Per sample, where a segment's rows stand among all rows."""
        return [
            slice(*(top + own[segment : segment + 2])) for top, own in zip(self.tops, self.edges)
        ]

    def rows_of(self, segment: int) -> list[Rows]:
        """One segment's rows of each sample, with any tags."""
        found = []
        for rows, edges, place in zip(self.rows, self.edges, self.places(segment)):
            own = take(rows, slice(*edges[segment : segment + 2]))
            found.append(own if self.tags is None else own.having(tags=self.tags[place]))
        return found


class Swept(NamedTuple):
    """What one sweep finds for all segments. Entries mean nothing where they are not `defined`."""

    values: np.ndarray
    """Of shape (segments, statistics)."""
    defined: np.ndarray
    influence: np.ndarray
    """Of each row on its segment, of shape (rows, statistics). It is empty if not asked for."""
    shares: np.ndarray | None = None
    """For each row, the share of its segment's tuples that hold it, if tuples count unequally."""
    weights: np.ndarray | None = None
    """Those by which the rows' effective number is told."""
    tuple_weights: np.ndarray | None = None
    """Of all tuples of each segment, if the weights of its rows do not tell."""
    noise_floor: np.ndarray | float = 0.0
    null_variance: np.ndarray | float = 0.0
    variance: np.ndarray | None = None
    """That of independent rows, if the influence values of a class do not add up to 0."""
    counts: dict[str, np.ndarray] | None = None
    conclude: Callable[[Estimate], Estimate] | None = None
    """A last step for the defined segments, once their influence values have given an error."""


def tuples_in(statistic: BoundStatistic, sizes: np.ndarray) -> np.ndarray:
    """The number of tuples as floats, from sizes of shape (segments, samples)."""
    each = (
        n if d == 1 else np.rint(special.comb(n, d)) for n, d in zip(sizes.T, statistic.degrees)
    )
    return np.prod(list(each), axis=0, dtype=float)


def _tops(samples: Sequence[Rows]) -> np.ndarray:
    return np.cumsum([0, *(len(rows[0]) for rows in samples)])


@in_place
def _count_classes(classes: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> None:
    for s in range(len(sizes)):
        for k in range(sizes.shape[1]):
            size = 0
            for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
                size += classes[i] == k
            sizes[s, k] = size


@_count_classes.in_numpy(5)
def _(classes: np.ndarray, edges: np.ndarray, sizes: np.ndarray) -> None:
    sizes.flat[:] = np.bincount(segment_numbers(edges) * sizes.shape[1] + classes, None, sizes.size)


@in_place
def _tag_ends(numbers: np.ndarray, tags: np.ndarray, ends: np.ndarray) -> None:
    for i in range(len(tags)):
        s, tag = numbers[i], tags[i]
        ends[0, s], ends[1, s] = min(ends[0, s], tag), max(ends[1, s], tag)
        ends[2, s], ends[3, s] = ends[2, s] & tag, ends[3, s] | tag


@_tag_ends.in_numpy(60)
def _(numbers: np.ndarray, tags: np.ndarray, ends: np.ndarray) -> None:
    for own, end in zip(ends, (np.minimum, np.maximum, np.bitwise_and, np.bitwise_or)):
        end.at(own, numbers, tags)

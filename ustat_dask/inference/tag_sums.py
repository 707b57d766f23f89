"""Sums over the rows that share a tag: the hash of a cluster's id, or a position."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .._utils.hashing import numbered
from .._utils.jit import in_place, read_only
from .._utils.sorting import sort_order
from .._utils.sums import add_at, run_edges, sums_by

_MOST_AT_ONCE = 64
TAGS_PER_BUCKET = 4
"""Folding leaves so many times fewer buckets than the most tags that are kept apart."""


class TagSums(NamedTuple):
    """Sums by tag. Past `most` tags they are folded into buckets by their low bits.

    Folding commutes with merging, so the sums do not depend on how the rows were chunked.
    """

    tags: np.ndarray
    masses: np.ndarray
    """Per tag, how many rows have been added; for influence values, their share of the sample."""
    sums: np.ndarray
    """The tags are on its first axis."""
    most: int
    folded: int = 0
    """Above 0 once tags have been joined."""

    @classmethod
    def of(
        cls, tags: np.ndarray, values: np.ndarray, most: int, rows: np.ndarray | None = None
    ) -> "TagSums":
        """Entry i stands for `rows[i]` rows, by default one. The tags come out in order."""
        numbers, first = numbered(tags)
        if len(first) > most:
            return cls.of_buckets(tags, values, most, rows)
        order, distinct = sort_order(tags[first])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return cls(distinct, *_added(places.take(numbers), len(order), values, rows), most)

    @classmethod
    def of_buckets(
        cls, tags: np.ndarray, values: np.ndarray, most: int, rows: np.ndarray | None = None
    ) -> "TagSums":
        buckets = np.arange(most // TAGS_PER_BUCKET, dtype=np.uint64)
        places = (tags & buckets[-1]).view(np.int64)
        return cls(buckets, *_added(places, len(buckets), values, rows), most, True)

    def merge(self, other: "TagSums") -> "TagSums":
        if self.folded or other.folded:
            one, two = self.in_buckets(), other.in_buckets()
            return one._replace(masses=one.masses + two.masses, sums=one.sums + two.sums)
        if not (self._is_in_order and other._is_in_order):
            tags, rows, sums = (np.concatenate(both) for both in zip(self[:3], other[:3]))
            return TagSums.of(tags, sums, self.most, rows)
        tags, places = _places_in_both(self.tags, other.tags)
        masses, sums = np.zeros((len(tags), 1)), np.zeros((len(tags), self.sums[0].size))
        for own, at in zip((self, other), np.split(places, [len(self.tags)])):
            add_at(masses, at, own.masses[:, None])
            add_at(sums, at, own.sums.reshape(len(at), -1))
        both = TagSums(tags, masses[:, 0], sums.reshape(-1, *self.sums.shape[1:]), self.most)
        return both.in_buckets() if len(tags) > self.most else both

    @property
    def _is_in_order(self) -> bool:
        return len(self.tags) > 0 and bool((self.tags[1:] > self.tags[:-1]).all())

    def in_buckets(self) -> "TagSums":
        return (
            self if self.folded else self.of_buckets(self.tags, self.sums, self.most, self.masses)
        )

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "TagSums":
        """The sums of `matrix @ columns + offset`, with a matrix for each statistic."""
        offset = np.broadcast_to(offset, matrix.shape[:2])
        if len(matrix) <= _MOST_AT_ONCE:  # one product, mostly with zeros, beats many thin ones
            flat = self.sums.reshape(len(self.sums), -1) @ block_diag(*matrix).T
            sums = flat.reshape(-1, *offset.shape)
        else:
            sums = np.einsum("sij,tsj->tsi", matrix, self.sums)
        if offset.any():
            sums += np.multiply.outer(self.masses, offset)
        return self._replace(sums=sums)

    def centred_along(self, mean: np.ndarray, direction: np.ndarray) -> "TagSums":
        """The sums of `direction @ (columns - mean)`, for columns on the last axis."""
        centred = self.sums - np.multiply.outer(self.masses, mean)
        return self._replace(sums=(centred * direction).sum(axis=-1))

    def as_influence(
        self, mean: np.ndarray, direction: np.ndarray, rows: float, counted: int | None
    ) -> "TagSums":
        """`centred_along`, with each tag's share of a sample of so many rows.

        If tuples count unequally, rows do too, by their `counted` column.
        """
        masses = self.masses
        if counted is not None:
            by_half = self.sums[..., 0, counted] / mean[..., 0, counted]
            masses = by_half.reshape(len(masses), -1).mean(axis=1)
        return self.centred_along(mean, direction).with_shares(masses / rows)

    def with_shares(self, shares: np.ndarray) -> "TagSums":
        """A tag that has rows keeps a share above 0, so that it still counts as a unit."""
        return self._replace(masses=np.maximum(shares, np.finfo(float).tiny * (self.masses > 0)))


Influence = Mapping[int, TagSums]
"""Per sample, the sums of its influence values by tag, of shape (tags, halves, statistics).

A design that sees influence values with noise gives two independent halves, whose product is free
of that noise.
"""


def _added(
    places: np.ndarray, count: int, values: np.ndarray, rows: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the sums of each of so many places."""
    rows = None if rows is None else np.broadcast_to(rows, len(places))
    masses = np.bincount(places, rows, count).astype(float)
    columns = values.reshape(len(values), math.prod(values.shape[1:]))
    if columns.flags.c_contiguous:
        sums = sums_by(places, columns, count)
    else:  # each column lies in one piece, and to turn them round would cost more than the sums
        sums = np.column_stack([np.bincount(places, own, count) for own in columns.T])
    return masses, sums.reshape(count, *values.shape[1:])


def _places_in_both(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct tags of two rising arrays, and where each of theirs stands among those."""
    tags, places = np.empty(len(one) + len(other), np.uint64), np.empty(len(one) + len(other), int)
    both = (read_only(own.astype(np.uint64, copy=False)) for own in (one, other))
    return tags[: _interleave(*both, tags, places[: len(one)], places[len(one) :])], places


@in_place
def _interleave(
    a: np.ndarray, b: np.ndarray, tags: np.ndarray, a_places: np.ndarray, b_places: np.ndarray
) -> int:
    i = j = count = np.uint64(0)
    one = np.uint64(1)
    while i < len(a) and j < len(b):  # tags are random, so nothing branches on their order
        x, y = a[i], b[j]
        tags[count], a_places[i], b_places[j] = min(x, y), count, count
        i, j, count = i + np.uint64(x <= y), j + np.uint64(y <= x), count + one
    for rest in range(i, np.uint64(len(a))):
        tags[count], a_places[rest], count = a[rest], count, count + one
    for rest in range(j, np.uint64(len(b))):
        tags[count], b_places[rest], count = b[rest], count, count + one
    return count  # type: ignore[return-value]


@_interleave.in_numpy(30)
def _(a: np.ndarray, b: np.ndarray, tags: np.ndarray, *places: np.ndarray) -> int:
    both = np.sort(np.append(a, b))
    both = both[run_edges(both)[:-1]]
    tags[: len(both)] = both
    for own, out in zip((a, b), places):
        out[:] = np.searchsorted(both, own)
    return len(both)

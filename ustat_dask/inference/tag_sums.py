"""Sums over the rows that share a tag: the hash of a cluster's id, or a position."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._utils.hashing import GOLDEN_STEP
from .._utils.jit import compiled, read_only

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
        """Entry i stands for `rows[i]` rows, by default one."""
        distinct, totals = _by_tag(*_arrays(tags, values, rows), min(most, len(tags)))
        if len(distinct) > most:
            return cls.of_buckets(tags, values, most, rows)
        return cls(distinct, totals[:, 0], totals[:, 1:].reshape(-1, *values.shape[1:]), most)

    @classmethod
    def of_buckets(
        cls, tags: np.ndarray, values: np.ndarray, most: int, rows: np.ndarray | None = None
    ) -> "TagSums":
        totals = np.zeros((most // TAGS_PER_BUCKET, 1 + math.prod(values.shape[1:])))
        _add_by_bucket(*_arrays(tags, values, rows), totals)
        sums = totals[:, 1:].reshape(-1, *values.shape[1:])
        return cls(np.arange(len(totals), dtype=np.uint64), totals[:, 0], sums, most, True)

    def merge(self, other: "TagSums") -> "TagSums":
        if self.folded or other.folded:
            one, two = self.in_buckets(), other.in_buckets()
            return one._replace(masses=one.masses + two.masses, sums=one.sums + two.sums)
        tags, rows, sums = (np.concatenate(both) for both in zip(self[:3], other[:3]))
        return TagSums.of(tags, sums, self.most, rows)

    def in_buckets(self) -> "TagSums":
        return (
            self if self.folded else self.of_buckets(self.tags, self.sums, self.most, self.masses)
        )

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "TagSums":
        """The sums of `matrix @ columns + offset`, with a matrix for each statistic."""
        offsets = np.multiply.outer(self.masses, np.broadcast_to(offset, self.sums.shape[1:]))
        return self._replace(sums=np.einsum("sij,tsj->tsi", matrix, self.sums) + offsets)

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


def _arrays(
    tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None
) -> tuple[np.ndarray, ...]:
    counts = np.ones(1) if rows is None else rows
    return read_only(tags), read_only(counts), read_only(values.reshape(len(values), -1))


@compiled
def _by_tag(
    tags: np.ndarray, rows: np.ndarray, values: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct tags, and their rows and sums. It gives up at tag `most + 1`."""
    bits = 1
    while 1 << bits < 2 * most:
        bits += 1
    slots, shift = np.full(1 << bits, -1, np.int32), np.uint64(64 - bits)
    distinct, totals = np.empty(most + 1, np.uint64), np.zeros((most + 1, 1 + values.shape[1]))
    count, last = 0, len(rows) - 1
    for i in range(len(tags)):
        slot = np.int64((tags[i] * GOLDEN_STEP) >> shift)
        while slots[slot] >= 0 and distinct[slots[slot]] != tags[i]:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], distinct[count] = count, tags[i]
            count += 1
            if count > most:
                return distinct, totals
        at = slots[slot]
        totals[at, 0] += rows[min(i, last)]
        for j in range(values.shape[1]):
            totals[at, 1 + j] += values[i, j]
    return distinct[:count].copy(), totals[:count].copy()


@compiled
def _add_by_bucket(
    tags: np.ndarray, rows: np.ndarray, values: np.ndarray, totals: np.ndarray
) -> None:
    mask, last = np.uint64(len(totals) - 1), len(rows) - 1
    for i in range(len(tags)):
        at = tags[i] & mask
        totals[at, 0] += rows[min(i, last)]
        for j in range(values.shape[1]):
            totals[at, 1 + j] += values[i, j]

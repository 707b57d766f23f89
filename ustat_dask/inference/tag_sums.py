"""Sums over the rows that share a tag: the hash of a cluster's id, or a position."""

from typing import NamedTuple

import numpy as np

from .._utils.hashing import GOLDEN_STEP
from .._utils.jit import compiled, read_only

TAGS_PER_BUCKET = 4
"""Folding leaves so many times fewer buckets than the most tags that are kept apart."""


class TagSums(NamedTuple):
    """Past `most` tags they are folded into buckets by their low bits.

    Folding commutes with merging, so the sums do not depend on how the rows were chunked.
    """

    tags: np.ndarray
    rows: np.ndarray
    """Per tag, how many rows have been added."""
    sums: np.ndarray
    """The tags are on its first axis."""
    most: int
    folded: bool = False

    @classmethod
    def of(
        cls, tags: np.ndarray, values: np.ndarray, most: int, rows: np.ndarray | None = None
    ) -> "TagSums":
        """Entry i stands for `rows[i]` rows, by default one."""
        counts = read_only(np.ones(1) if rows is None else rows)
        arrays = read_only(tags), counts, read_only(values.reshape(len(values), -1))
        distinct, totals = _by_tag(*arrays, min(most, len(tags)))
        folded = len(distinct) > most
        if folded:
            distinct, totals = _by_bucket(*arrays, most // TAGS_PER_BUCKET)
        return cls(
            distinct, totals[:, 0], totals[:, 1:].reshape(-1, *values.shape[1:]), most, folded
        )

    def merge(self, other: "TagSums") -> "TagSums":
        if self.folded or other.folded:
            one, two = self.in_buckets(), other.in_buckets()
            return one._replace(rows=one.rows + two.rows, sums=one.sums + two.sums)
        tags, rows, sums = (np.concatenate(both) for both in zip(self[:3], other[:3]))
        return TagSums.of(tags, sums, self.most, rows)

    def in_buckets(self) -> "TagSums":
        if self.folded:
            return self
        arrays = self.tags, self.rows, self.sums.reshape(len(self.tags), -1)
        tags, totals = _by_bucket(*map(read_only, arrays), self.most // TAGS_PER_BUCKET)
        sums = totals[:, 1:].reshape(-1, *self.sums.shape[1:])
        return TagSums(tags, totals[:, 0], sums, self.most, True)

    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "TagSums":
        """The sums of `matrix @ columns + offset`, for columns on the last axis."""
        offsets = np.multiply.outer(self.rows, np.broadcast_to(offset, self.sums.shape[1:]))
        return self._replace(sums=self.sums @ matrix.T + offsets)

    def centred_along(self, mean: np.ndarray, direction: np.ndarray) -> "TagSums":
        """The sums of `direction @ (columns - mean)`, for columns on the last axis."""
        centred = self.sums - np.multiply.outer(self.rows, mean)
        return self._replace(sums=(centred * direction).sum(axis=-1))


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
def _by_bucket(
    tags: np.ndarray, rows: np.ndarray, values: np.ndarray, buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    totals, last = np.zeros((buckets, 1 + values.shape[1])), len(rows) - 1
    for i in range(len(tags)):
        at = tags[i] & np.uint64(buckets - 1)
        totals[at, 0] += rows[min(i, last)]
        for j in range(values.shape[1]):
            totals[at, 1 + j] += values[i, j]
    return np.arange(buckets).astype(np.uint64), totals

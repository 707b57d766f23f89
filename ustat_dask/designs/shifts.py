"""Tuples within rows that lie in a random order.

A shift gives each slot an offset in that order, and so makes one tuple for each row. From one shift
of a replicate to the next the offsets move by little, so that a row is used many times while it is
in the processor's cache. Tuples are listed row by row, with each row's shifts together.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from .._utils.jit import compiled
from ..samples.layout import runs


class Shifts(ABC):
    @abstractmethod
    def draw(self, rng: np.random.Generator) -> None:
        """Start a replicate."""

    @abstractmethod
    def places(self, top: int, stop: int) -> list[np.ndarray]:
        """Per slot, the rows in the tuples that start from these."""

    def weighted(self, values: np.ndarray, top: int) -> np.ndarray:
        """The values of those tuples, each times the share of all tuples that are like it."""
        return values


class PlainShifts(Shifts):
    def __init__(self, sizes: Sequence[int], degrees: Sequence[int], count: int) -> None:
        self._samples, self._count = list(zip(sizes, degrees)), count

    def draw(self, rng: np.random.Generator) -> None:
        self._offsets: list[tuple[np.ndarray, int]] = []
        for size, degree in self._samples:
            # No two slots move by the same step, so no two rows meet twice in them.
            steps = len(self._offsets) + np.arange(degree)[:, None]
            offsets = (rng.integers(size, size=(degree, 1)) + steps * np.arange(self._count)) % size
            repeats_a_row = (np.diff(np.sort(offsets, axis=0), axis=0) == 0).any(axis=0)
            for shift in np.flatnonzero(repeats_a_row):
                offsets[:, shift] = rng.choice(size, degree, replace=False)
            self._offsets += [(own, size) for own in offsets]

    def places(self, top: int, stop: int) -> list[np.ndarray]:
        return [_shifted(top, stop, offsets, size) for offsets, size in self._offsets]


class LabelShifts(Shifts):
    """Each row with another of its label and, `with_stranger`, a third of any label."""

    def __init__(self, labels: np.ndarray, with_stranger: bool, count: int) -> None:
        self._order, self._count, n = np.argsort(labels, kind="stable"), count, len(labels)
        self._edges, self._with_stranger = runs(labels[self._order])[1], with_stranger
        sizes = np.diff(self._edges)
        self._labels, self._ranks = np.empty((2, n), np.int64)
        self._labels[self._order] = np.arange(len(sizes)).repeat(sizes)
        self._ranks[self._order] = np.arange(n)
        self._weights = (sizes[self._labels] - 1) / (n - 1 - with_stranger)

    def draw(self, rng: np.random.Generator) -> None:
        others = len(self._order) - 1
        self._to_friends = rng.integers(np.maximum(np.diff(self._edges) - 1, 1))
        self._to_strangers = 1 + (rng.integers(others) - np.arange(self._count)) % others

    def places(self, top: int, stop: int) -> list[np.ndarray]:
        own = self._labels[top:stop], self._ranks[top:stop]
        friends = _friends(*own, self._order, self._edges, self._to_friends, self._count)
        places = [np.arange(top, stop).repeat(self._count), friends]
        if self._with_stranger:
            places.append(_shifted(top, stop, self._to_strangers, len(self._order)))
        return places

    def weighted(self, values: np.ndarray, top: int) -> np.ndarray:
        weights = self._weights[top : top + len(values) // self._count]
        return values * weights.repeat(self._count)[:, None]


@compiled
def _shifted(top: int, stop: int, offsets: np.ndarray, size: int) -> np.ndarray:
    places, row = np.empty((stop - top, len(offsets)), np.int64), top % size
    for i in range(stop - top):
        for j in range(len(offsets)):
            place = row + offsets[j]
            places[i, j] = place - size if place >= size else place
        row = row + 1 if row + 1 < size else 0
    return places.reshape(-1)


@_shifted.in_numpy(8, lambda top, stop, offsets, size: (stop - top) * len(offsets))
def _(top: int, stop: int, offsets: np.ndarray, size: int) -> np.ndarray:
    return ((np.arange(top, stop)[:, None] + offsets) % size).reshape(-1)


@compiled
def _friends(
    labels: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    edges: np.ndarray,
    offsets: np.ndarray,
    count: int,
) -> np.ndarray:
    """The rows that follow in the `order` of labels. One alone with its label gets itself."""
    places = np.empty((len(labels), count), np.int64)
    for i in range(len(labels)):
        start, end, offset = edges[labels[i]], edges[labels[i] + 1], offsets[labels[i]]
        for j in range(count):
            rank = ranks[i] + 1 + offset
            places[i, j] = order[np.uint64(rank + start - end if rank >= end else rank)]
            offset = offset + 1 if offset + 2 < end - start else 0
    return places.reshape(-1)


_friends.takes(lambda labels, *rest: 5 * len(labels) * rest[-1])

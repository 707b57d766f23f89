"""The sets of tuples that designs draw from. A tuple is a column of row numbers, one a slot."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..inference.estimate import Estimate
from ..samples.layout import Layout
from .different_labels import DifferentLabels
from .numbering import combinations, make_distinct
from .scheme import Problem


class Space(ABC):
    size: int
    """Tuples are ordered here unless the kernel is symmetric."""
    fraction = 1.0
    """Of all tuples. The kernel is 0 on the rest."""
    unevenness = 0.0
    """The sum over rows of the square of `excess`."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Independent uniform tuples."""

    @abstractmethod
    def unrank(self, ranks: np.ndarray) -> np.ndarray:
        """The tuples with these ranks below `size`."""

    @abstractmethod
    def shares(self, k: int) -> np.ndarray:
        """Per label of sample k, the share of the tuples that hold any one of its rows."""

    def excess(self, tuples: np.ndarray) -> np.ndarray | None:
        """Per tuple, by how much its rows' shares exceed the mean share; None if all are equal."""
        return None


def space_of(problem: Problem) -> Space:
    statistic = problem.statistic
    if statistic.support == "all":
        return AllTuples(problem.sizes, statistic.degrees, statistic.symmetric)
    if statistic.support == "different labels":
        return ApartTuples(problem)
    return LabelTuples(problem.layouts[0].group_sizes, statistic.support == "same and other label")


def share_apart(problem: Problem) -> float:
    """The share of the tuples whose rows differ in their labels, if that is asked of them."""
    if problem.statistic.support != "different labels":
        return 1.0
    return DifferentLabels(problem.layouts, problem.statistic.degrees).count / problem.n_total


def ignoring_labels(problem: Problem) -> Problem:
    """The problem for a design that does not draw by labels. The other tuples weigh 0."""
    if problem.statistic.support != "different labels":
        return problem
    layouts = tuple(Layout.of_counts(layout.counts.tolist()) for layout in problem.layouts)
    return replace(problem, layouts=layouts, statistic=problem.statistic.replaced(support="all"))


def with_tuples_that_count(problem: Problem, found: Estimate) -> Estimate:
    if problem.statistic.support == "all":
        return found
    space = space_of(problem)
    if isinstance(space, ApartTuples):
        count = space.labels.count
        used = count if found.exact else found.n_tuples
        return replace(found, n_tuples=used, n_total=count, tuple_weight=float(count))
    return replace(found, share_that_counts=space.fraction)


class AllTuples(Space):
    def __init__(self, sizes: Sequence[int], degrees: Sequence[int], symmetric: bool) -> None:
        self.samples, self.symmetric = list(zip(sizes, degrees)), symmetric
        self.size = math.prod(map(math.comb if symmetric else math.perm, sizes, degrees))

    def draw(
        self, rng: np.random.Generator, count: int, within: tuple[int, int, int] = (-1, 0, 0)
    ) -> np.ndarray:
        """`within` confines a sample's first slot to a range of rows: (slot, start, stop)."""
        tuples = np.empty((sum(degree for _, degree in self.samples), count), np.int64)
        slot = 0
        for n, degree in self.samples:
            for s in range(degree):
                rows = within[1:] if slot + s == within[0] else (0, n - s)
                tuples[slot + s] = rng.integers(*rows, size=count)
            if degree > 1:
                make_distinct(tuples[slot : slot + degree])
            slot += degree
        return tuples

    def unrank(self, ranks: np.ndarray) -> np.ndarray:
        parts = []
        for n, degree in self.samples:
            if self.symmetric:
                ranks, own = np.divmod(ranks, math.comb(n, degree))
                parts.append(combinations(own, degree))
                continue
            digits = np.empty((degree, len(ranks)), np.int64)
            for s in range(degree):
                ranks, digits[s] = np.divmod(ranks, n - s)
            make_distinct(digits)
            parts.append(digits)
        return np.concatenate(parts)

    def shares(self, k: int) -> np.ndarray:
        n, degree = self.samples[k]
        return np.array([degree / n])


class LabelTuples(Space):
    """Pairs of rows with one label or, with `stranger`, ordered pairs and a row of another.

    A layout numbers rows label by label, so each label is a range of numbers.
    """

    def __init__(self, sizes: np.ndarray, stranger: bool) -> None:
        self.sizes, self.stranger = sizes, stranger
        self.n = n = int(sizes.sum())
        self.starts = np.cumsum(sizes) - sizes
        exact = sizes.astype(object)
        self.counts = exact * (exact - 1) * (n - exact) if stranger else exact * (exact - 1) // 2
        self.size = int(self.counts.sum())
        self.fraction = self.size / (math.perm(n, 3) if stranger else math.comb(n, 2))
        self.weights = self.counts.astype(float) / max(self.size, 1)
        self._shares = 2 * self.weights / sizes
        if stranger and self.size:
            as_stranger = self.weights / (n - sizes)
            self._shares += as_stranger.sum() - as_stranger
        self._excess = self._shares - (2 + stranger) / n
        self.unevenness = float(sizes @ self._excess**2)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        labels = rng.choice(len(self.sizes), count, p=self.weights)
        sizes = self.sizes[labels]
        pairs = np.stack([rng.integers(sizes), rng.integers(sizes - 1)])
        make_distinct(pairs)
        return self._placed(labels, pairs, rng.integers(self.n - sizes) if self.stranger else None)

    def unrank(self, ranks: np.ndarray) -> np.ndarray:
        counts = self.counts.astype(np.int64)
        ends = np.cumsum(counts)
        labels = np.searchsorted(ends, ranks, side="right")
        ranks = ranks - (ends - counts)[labels]
        if not self.stranger:
            return self._placed(labels, combinations(ranks, 2), None)
        sizes = self.sizes[labels]
        strangers, ranks = np.divmod(ranks, sizes * (sizes - 1))
        pairs = np.stack(np.divmod(ranks, sizes - 1))
        make_distinct(pairs)
        return self._placed(labels, pairs, strangers)

    def _placed(
        self, labels: np.ndarray, pairs: np.ndarray, strangers: np.ndarray | None
    ) -> np.ndarray:
        starts = self.starts[labels]
        if strangers is None:
            return pairs + starts
        return np.vstack([pairs + starts, strangers + self.sizes[labels] * (strangers >= starts)])

    def shares(self, k: int) -> np.ndarray:
        return self._shares

    def excess(self, tuples: np.ndarray) -> np.ndarray:
        return self._excess[np.searchsorted(self.starts, tuples, side="right") - 1].sum(axis=0)


class ApartTuples(Space):
    """Tuples whose rows all differ in their labels. Its statistics are means over just these."""

    def __init__(self, problem: Problem) -> None:
        degrees, self._ordered = problem.statistic.degrees, not problem.statistic.symmetric
        self.labels = labels = DifferentLabels(problem.layouts, degrees)
        self.size = labels.count * (labels.orders if self._ordered else 1)
        # Roughly: they only size the waves, and the noise that a variance must stand out from.
        everyone, self._shares = labels.sizes.sum(axis=0), []
        odds = (1 - (everyone - 1) / everyone.sum()) ** (sum(degrees) - 1)
        for places, layout, degree in zip(labels.places, problem.layouts, degrees):
            self._shares.append(degree * odds[places] / (odds[places] @ layout.group_sizes))
            self.unevenness += layout.group_sizes @ (self._shares[-1] - degree / layout.size) ** 2

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.labels.draw(rng, count, self._ordered)

    def unrank(self, ranks: np.ndarray) -> np.ndarray:
        return self.labels.unrank(ranks, self._ordered)

    def shares(self, k: int) -> np.ndarray:
        return self._shares[k]

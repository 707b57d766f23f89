"""Counting, ranking and drawing the tuples whose rows all have different labels.

A tuple is built from its highest label down. `ways[d][l]` is the number of ways to take d[k] more
rows of each sample k from the labels below l, no two from one label.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from ..samples.layout import Layout
from ..samples.rows import join
from .numbering import make_distinct

NO_TUPLE = "no tuple has rows that all differ in the key of between, so the mean is undefined"

Needed = tuple[int, ...]
"""Per sample, the rows that a tuple still lacks."""


class DifferentLabels:
    def __init__(self, layouts: Sequence[Layout], degrees: Sequence[int]) -> None:
        held = [layout.labels for layout in layouts if layout.labels is not None]
        labels, self.degrees = np.unique(join(held)), tuple(degrees)
        self.places = [np.searchsorted(labels, own) for own in held]
        """Per sample, where its labels stand among those of all."""
        self.sizes = np.zeros((len(layouts), len(labels)), np.int64)
        for sizes, places, layout in zip(self.sizes, self.places, layouts):
            sizes[places] = layout.group_sizes
        self._starts = np.cumsum(self.sizes, axis=1) - self.sizes
        self._ways = self._counted(np.float64)

    def _counted(self, dtype: type[np.number]) -> dict[Needed, np.ndarray]:
        ways: dict[Needed, np.ndarray] = {}
        for needed in product(*(range(d + 1) for d in self.degrees)):
            ways[needed] = np.full(self.sizes.shape[1] + 1, not any(needed), dtype)
            for k in np.flatnonzero(needed):
                ways[needed][1:] += np.cumsum(self.sizes[k] * ways[_less(needed, k)][:-1])
        return ways

    @cached_property
    def _whole_ways(self) -> dict[Needed, np.ndarray]:
        return self._counted(np.int64)

    @cached_property
    def count(self) -> int:
        """The tuples, whatever the order of a sample's rows. It is exact where ranks need it."""
        rough = self._ways[self.degrees][-1]
        return int(self._whole_ways[self.degrees][-1] if rough < 2**62 else rough)

    def draw(self, rng: np.random.Generator, count: int, ordered: bool) -> np.ndarray:
        tuples = self._built(rng.random(count) * self._ways[self.degrees][-1], rng)
        if not ordered:
            return tuples
        return np.vstack([rng.permuted(own, axis=0) for own in self._by_sample(tuples)])

    def unrank(self, ranks: np.ndarray, ordered: bool) -> np.ndarray:
        orders, ranks = np.divmod(ranks, self.count)
        parts = self._by_sample(self._built(ranks, None))
        for k, degree in enumerate(self.degrees) if ordered else ():
            digits = np.empty_like(parts[k])
            for s in range(degree):
                orders, digits[s] = np.divmod(orders, degree - s)
            make_distinct(digits)
            parts[k] = np.take_along_axis(parts[k], digits, axis=0)
        return np.vstack(parts)

    @property
    def orders(self) -> int:
        return math.prod(map(math.factorial, self.degrees))

    def _by_sample(self, tuples: np.ndarray) -> list[np.ndarray]:
        return np.split(tuples, np.cumsum(self.degrees)[:-1])

    def _built(self, ranks: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The tuples of some ranks.

        With `rng` those are floats, whose lost digits are drawn afresh.
        """
        ways, firsts = (
            self._whole_ways if rng is None else self._ways,
            [0, *accumulate(self.degrees)],
        )
        tuples = np.empty((firsts[-1], len(ranks)), np.int64)
        waiting = defaultdict(list, {self.degrees: [(np.arange(len(ranks)), ranks)]})
        for needed in list(ways)[:0:-1]:
            if needed not in waiting:
                continue
            which, rest = map(np.concatenate, zip(*waiting[needed]))
            labels, samples = (
                np.searchsorted(ways[needed], rest, "right") - 1,
                np.flatnonzero(needed),
            )
            below = np.array([ways[_less(needed, k)][labels] for k in samples])
            ends = np.cumsum(below * self.sizes[samples[:, None], labels], axis=0)
            rest = rest - ways[needed][labels] if rng is None else rng.random(len(rest)) * ends[-1]
            chosen = (rest >= ends[:-1]).sum(axis=0)
            for j, k in enumerate(samples):
                own = chosen == j
                if rng is None:
                    rows, lower = np.divmod(
                        rest[own] - (ends[j - 1, own] if j else 0), below[j, own]
                    )
                else:
                    rows = rng.integers(self.sizes[k, labels[own]])
                    lower = rng.random(len(rows)) * below[j, own]
                tuples[firsts[k] + needed[k] - 1, which[own]] = self._starts[k, labels[own]] + rows
                waiting[_less(needed, k)].append((which[own], lower))
        return tuples


def _less(needed: Needed, k: int | np.integer) -> Needed:
    return (*needed[:k], needed[k] - 1, *needed[k + 1 :])

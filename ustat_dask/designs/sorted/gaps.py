"""Gini's mean difference and the energy distance on a line, from running sums."""

from typing import Self

import numpy as np

from ...ranks.keys import as_floats
from ...ranks.sums import net_below
from ...samples.records import Records
from .algorithm import keys_of
from .rank_sums import Projected, RankSums


class GapSums(RankSums[np.ndarray]):
    """Sums of |x - y|: Gini's mean difference of one class, or the energy distance of two."""

    centre = 0.0

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = super().prepared(totals, keys)
        # Sums about the median are no larger than the sums of gaps that they give.
        prepared.centre = float(as_floats(np.sort(keys)[len(keys) // 2 :][:1])[0])
        return prepared

    @np.errstate(over="ignore", invalid="ignore")
    def summarise(
        self,
        stage: int,
        key_range: int,
        records: Records,
        receivers: int,
        context: np.ndarray | None,
    ) -> np.ndarray:
        keys, classes = records[keys_of(0)], records["classes"]
        sums = np.bincount(classes, as_floats(keys) - self.centre, self.classes)
        return np.array([np.bincount(classes, minlength=self.classes), sums])

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[np.ndarray]:
        own = np.array(list(summaries.values()))
        below = np.cumsum(own, axis=0) - own
        return list(below - (own.sum(axis=0) - below - own))

    @np.errstate(over="ignore", invalid="ignore")
    def project(
        self, keys: np.ndarray, records: Records, point: bool, context: np.ndarray | None
    ) -> Projected:
        (ranks, masses), classes = self.tally(keys, records), records["classes"]
        values = np.empty((len(masses), 1))
        values[ranks, 0] = as_floats(keys) - self.centre
        # Each class's count and sum below a value, less those above it.
        net = [net_below(own, 0) for own in (masses, masses * values)]
        if context is not None:
            net = [inside + outside for inside, outside in zip(net, context)]
        gaps = values * net[0] - net[1]
        own = gaps[ranks, classes]
        if self.classes == 1:
            return Projected(own)
        n, m = self.counts[classes], self.counts[1 - classes]
        across, within = gaps[ranks, 1 - classes] / m, own / (n - 1)
        total = ((across - within) / n).sum(keepdims=True)
        return Projected(2 * (across * (n - 2) / (n - 1) - within), total)

    def value_and_factors(
        self, total: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.classes == 2:
            return total, np.ones(2)
        (n,) = weights
        return total / (n * (n - 1)), np.array([2 / (n - 1)])

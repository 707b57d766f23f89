"""Gini's mean difference and the energy distance on a line, from running sums."""

from typing import Any, Self

import numpy as np

from ..keys import as_floats
from .algorithm import Solved, Table
from .line import ClassSums, Line


class Gaps(Line):
    """Sums of |x - y|: Gini's mean difference of one class, or the energy distance of two."""

    centre = 0.0

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = super().prepared(totals, keys)
        # Sums about the median are no larger than the sums of gaps that they give.
        prepared.centre = float(as_floats(np.sort(keys)[len(keys) // 2 :][:1])[0])
        return prepared

    @np.errstate(over="ignore", invalid="ignore")
    def summarise(self, stage: int, slab: int, table: Table, receivers: int) -> np.ndarray:
        keys, classes = table
        sums = np.bincount(classes, as_floats(keys) - self.centre, self.classes)
        return np.array([np.bincount(classes, minlength=self.classes), sums])

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Any]:
        own = np.array(list(summaries.values()))
        below = np.cumsum(own, axis=0) - own
        return list(below - (own.sum(axis=0) - below - own))

    @np.errstate(over="ignore", invalid="ignore")
    def project(
        self,
        keys: np.ndarray,
        ranks: np.ndarray,
        classes: np.ndarray,
        masses: np.ndarray,
        point: bool,
        context: Any,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        values = np.empty((len(masses), 1))
        values[ranks, 0] = as_floats(keys) - self.centre
        # Each class's count and sum below a value, less those above it.
        net = [2 * np.cumsum(m, axis=0) - m - m.sum(axis=0) for m in (masses, masses * values)]
        if context is not None:
            net = [inside + outside for inside, outside in zip(net, context)]
        gaps = values * net[0] - net[1]
        own = gaps[ranks, classes]
        if self.classes == 1:
            return own, None
        n, m = self.counts[classes], self.counts[1 - classes]
        across, within = gaps[ranks, 1 - classes] / m, own / (n - 1)
        return 2 * (across * (n - 2) / (n - 1) - within), (across - within) / n

    @np.errstate(over="ignore", invalid="ignore")
    def finish(self, state: ClassSums) -> Solved:
        if not np.isfinite(state.squares).all():
            return Solved(state.total, np.inf)
        if self.classes == 2:
            return Solved(state.total, state.variances.sum())
        (n,) = self.counts
        return Solved(state.total / (n * (n - 1)), state.variances[0] * (2 / (n - 1)) ** 2)

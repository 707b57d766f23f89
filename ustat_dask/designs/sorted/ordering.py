"""The volume under the ROC surface of K classes, which for two is the AUC.

A key range's summary is its `transfer` matrix, and its context the product of those around it.
"""

from typing import Self

import numpy as np

from ...inference.no_association import run_lengths
from ...inference.statistic import BoundStatistic
from ...samples.records import Records
from .algorithm import is_point
from .projections import project_masses, project_two, transfer
from .rank_sums import Projected, RankSums, check_weights

Around = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The chains of rows in order below a key range and above it, and its own summary.

That of a point key range is the mass of each class, and then its number of rows.
"""


class Ordering(RankSums[Around]):
    scales: np.ndarray
    """Per class, what its weights are multiplied by."""

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        check_weights(self.statistic, *totals)
        prepared = super().prepared(totals, keys)
        # Powers of two keep whole counts exact, and their products within range.
        prepared.scales = np.ldexp(1.0, -np.frexp(prepared.weights)[1])
        if self.classes == 2 and not self.statistic.weighted:
            prepared.scales = np.ones(2)  # as `TwoClasses` counts, so that both have one state
        return prepared

    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: Around | None
    ) -> np.ndarray:
        if is_point(key_range):
            return np.append(self.masses(records) * self.scales, len(records["classes"]))
        if self.classes == 2:  # what other key ranges need of this one does not depend on its order
            return transfer(self.masses(records)[None] * self.scales)
        _, masses = self.tally(*self.in_order(stage, key_range, records))
        return transfer(masses * self.scales)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Around]:
        matrices = [
            transfer(s[None, :-1].copy()) if is_point(key_range) else s
            for key_range, s in summaries.items()
        ]
        rising, falling = ([end] for end in self._ends)
        for up, down in zip(matrices[:-1], matrices[:0:-1]):
            rising.append(rising[-1] @ up)
            falling.append(down @ falling[-1])
        return list(zip(rising, falling[::-1], summaries.values()))

    @property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        identity = np.eye(self.classes + 1)
        return identity[0], identity[-1]

    def project(
        self, keys: np.ndarray, records: Records, point: bool, context: Around | None
    ) -> Projected:
        rising, falling, summary = context or (*self._ends, np.zeros(0))
        classes, ties = records["classes"], None
        if has_null(self.statistic):
            dtype = np.uint32 if self.counts.sum() < 2**32 else np.uint64
            ties = (
                np.full(len(keys), int(summary[-1]), dtype) if point else run_lengths(keys, dtype)
            )
        if point:
            by_class = project_masses(np.array([summary[:-1]]), rising, falling)
            return Projected(by_class[0, classes], ties=ties)
        if self.classes == 2:
            edges, outside = np.array([0, len(keys)]), (rising[1], falling[1])
            return Projected(
                project_two(keys, records, edges, self.scales[None], outside), ties=ties
            )
        ranks, masses = self.tally(keys, records)
        masses *= self.scales
        return Projected(project_masses(masses, rising, falling)[ranks, classes])

    def value_and_factors(
        self, total: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        masses = weights * self.scales
        value = total * self.scales[-1] / masses.prod()
        if self.statistic.weighted and not self.statistic.traits.paired:
            value = np.minimum(value, 1.0)  # sums of weights in two orders round apart
        return value, masses / masses.prod()


def has_null(statistic: BoundStatistic) -> bool:
    """Whether the variance under no association is known: it is for one score of two classes."""
    return len(statistic.degrees) == 2 and not statistic.traits.paired

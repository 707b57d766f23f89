"""The volume under the ROC surface of K classes, which for two is the AUC.

Walk up the distinct scores. `rising[k]` is the mass of the tuples of the first k classes that
increase so far, a run of r ties counting 1/r!. One score multiplies that vector by a matrix, so
a key range's summary is the product of its matrices. `falling` mirrors it from above.
"""

from typing import Self

import numpy as np

from ..._utils.jit import compiled, per_row, read_only
from ...inference.no_association import run_lengths
from ...inference.statistic import BoundStatistic
from ...samples.records import Records
from .algorithm import is_point
from .rank_sums import Projected, RankSums, check_weights, classes_and_weights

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
            return _transfer(self.masses(records)[None] * self.scales)
        _, masses = self.tally(*self.in_order(stage, key_range, records))
        return _transfer(masses * self.scales)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Around]:
        matrices = [
            _transfer(s[None, :-1].copy()) if is_point(key_range) else s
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
        classes, weights = classes_and_weights(records)
        ties = None
        if has_null(self.statistic):
            ties = np.empty(len(keys), np.uint32 if self.counts.sum() < 2**32 else np.uint64)
            if point:
                ties.fill(int(summary[-1]))
            else:
                run_lengths(read_only(keys), ties)
        if point:
            by_class = project_masses(np.array([summary[:-1]]), rising.copy(), falling.copy())
            return Projected(by_class[0, classes], ties=ties)
        if self.classes == 2:
            outside = np.array([rising[1], falling[1]])
            projections = project_two(read_only(keys), classes, weights, self.scales, outside)
            return Projected(projections, ties=ties)
        ranks, masses = self.tally(keys, records)
        masses *= self.scales
        return Projected(project_masses(masses, rising.copy(), falling.copy())[ranks, classes])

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


@compiled
def project_two(
    keys: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray | None,
    scales: np.ndarray,
    outside: np.ndarray,
) -> np.ndarray:
    """The negatives below each positive, and the positives above each negative. Ties count 1/2.

    `outside` holds the negatives below the key range, and the positives above it. The labels of
    neighbours are as good as random, so nothing here branches on them.
    """
    n = len(keys)
    out = np.empty(n)
    below = passed = 0.0
    for i in range(n):
        below = passed if keys[i] != keys[max(i - 1, 0)] else below
        passed += (1 - positive[i]) * (1.0 if weights is None else weights[i])
        out[i] = (below + passed) / 2
    above = passed = middle = 0.0
    stop = n
    for i in range(n - 1, -1, -1):
        middle = out[i] if stop == i + 1 else middle  # the last of a run has seen all its ties
        passed += positive[i] * (1.0 if weights is None else weights[i])
        if i == 0 or keys[i - 1] != keys[i]:
            of_positive = outside[0] + middle * scales[0]
            of_negative = outside[1] + (above + passed) / 2 * scales[1]
            for tied in range(i, stop):
                out[tied] = positive[tied] * of_positive + (1 - positive[tied]) * of_negative
            above, stop = passed, i
    return out


@per_row
def _rise(rising: np.ndarray, masses: np.ndarray, v: int) -> None:
    for k in range(masses.shape[1], 0, -1):
        run = 1.0
        for a in range(k - 1, -1, -1):
            run *= masses[v, a] / (k - a)
            if run == 0:
                break
            rising[k] += rising[a] * run


@compiled
def _transfer(masses: np.ndarray) -> np.ndarray:
    matrix = np.eye(masses.shape[1] + 1)
    for row in matrix[:-1]:
        for v in range(len(masses)):
            _rise(row, masses, v)
    return matrix


@compiled
def project_masses(masses: np.ndarray, rising: np.ndarray, falling: np.ndarray) -> np.ndarray:
    """Per score and class present there, the mass of the increasing tuples that hold it."""
    n, classes = masses.shape
    above = np.empty((n, classes + 1))
    for v in range(n - 1, -1, -1):
        for b in range(classes + 1):
            above[v, b] = falling[b]
        for b in range(classes):
            run = 1.0
            for k in range(b + 1, classes + 1):
                run *= masses[v, k - 1] / (k - b)
                if run == 0:
                    break
                falling[b] += run * falling[k]
    out = np.zeros((n, classes))
    for v in range(n):
        for k in range(classes):
            # Classes a to b - 1 tie at this score, class k among them.
            a, left = k, 1.0 if masses[v, k] else 0.0
            while left:
                b, run = k + 1, left
                while run:
                    out[v, k] += rising[a] * run * above[v, b]
                    run = run * masses[v, b] / (b + 1 - a) if b < classes else 0.0
                    b += 1
                left = left * masses[v, a - 1] / (k + 2 - a) if a else 0.0
                a -= 1
        _rise(rising, masses, v)
    return out

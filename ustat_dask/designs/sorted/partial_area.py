"""The area under the ROC curve up to a false-positive rate f, standardised as in scikit-learn.

A run of tied scores is a straight piece of the curve. A positive adds the part of its piece's way
to f that is still to go. A negative's projection is the height of the curve where it stands, but
no more than the `level` that the curve has at f.
"""

from typing import Any

import numpy as np

from ..._utils.jit import compiled, read_only
from .algorithm import Records, is_point
from .line import Projected, classes_and_weights
from .ordering import Ordering


class OnTheCurve(Ordering):
    """For two classes, whose rows are told where their run of ties lies on the ROC curve."""

    def pieces(self, keys: np.ndarray, records: Records, point: bool, context: Any) -> np.ndarray:
        """The `pieces_of` a slab's rows."""
        rising, falling, ties, *_ = context or (*self._ends, None)
        outside, masses = np.array([rising[1], falling[1]]), self.weights * self.scales
        if not point:
            return pieces_of(
                read_only(keys), *classes_and_weights(records), self.scales, masses, outside
            )
        both = read_only(np.zeros(2, keys.dtype)), read_only(np.arange(2, dtype=np.uint8))
        pieces = pieces_of(*both, read_only(np.asarray(ties)), np.ones(2), masses, outside)
        return pieces[:1].repeat(len(keys), axis=0)


class PartialArea(OnTheCurve):
    probes = True

    def probe(self, stage: int, slab: int, records: Records, context: Any) -> float:
        pieces = self.pieces(*self.in_order(stage, slab, records), is_point(slab), context)
        return level_at(pieces, self.exact.max_fpr)

    def project(self, keys: np.ndarray, records: Records, point: bool, context: Any) -> Projected:
        pieces, max_fpr = self.pieces(keys, records, point, context), self.exact.max_fpr
        level = level_at(pieces, max_fpr) if context is None else context[-1]
        classes, masses = read_only(records["classes"]), self.weights * self.scales
        return Projected(project_partial(pieces, classes, masses, max_fpr, level))


def least_area(max_fpr: float) -> float:
    """That of a score which ranks every negative first."""
    return (1 - max_fpr) / (2 - max_fpr)


@compiled
def pieces_of(
    keys: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray | None,
    scales: np.ndarray,
    masses: np.ndarray,
    outside: np.ndarray,
) -> np.ndarray:
    """For rows in order: the false-positive rate before and after their ties, then the true one.

    `outside` holds the mass of the negatives below these rows, and of the positives above them.
    """
    pieces, first, below = np.empty((len(keys), 4)), 0, outside[0]
    passed = below
    for i in range(len(keys)):
        passed += (1 - positive[i]) * scales[0] * (1.0 if weights is None else weights[i])
        if i + 1 == len(keys) or keys[i + 1] != keys[i]:
            for tied in range(first, i + 1):
                pieces[tied, 0] = max(masses[0] - passed, 0) / masses[0]
                pieces[tied, 1] = max(masses[0] - below, 0) / masses[0]
            first, below = i + 1, passed
    stop, above = len(keys), outside[1]
    passed = above
    for i in range(len(keys) - 1, -1, -1):
        passed += positive[i] * scales[1] * (1.0 if weights is None else weights[i])
        if i == 0 or keys[i - 1] != keys[i]:
            for tied in range(i, stop):
                pieces[tied, 2], pieces[tied, 3] = above / masses[1], passed / masses[1]
            stop, above = i, passed
    return pieces


@compiled
def level_at(pieces: np.ndarray, rate: float) -> float:
    """The height that these pieces reach up to a false-positive rate; 0 if they lie past it."""
    for i in range(len(pieces)):
        start, end, low, high = pieces[i, 0], pieces[i, 1], pieces[i, 2], pieces[i, 3]
        if start <= rate:
            return float(
                high if end <= rate else low + (high - low) * (rate - start) / (end - start)
            )
    return 0.0


@compiled
def project_partial(
    pieces: np.ndarray, positive: np.ndarray, masses: np.ndarray, max_fpr: float, level: float
) -> np.ndarray:
    """Each row's projection, times the mass of the other class. The positives' give the area."""
    projections, slope = np.empty(len(pieces)), 1 / (max_fpr * (2 - max_fpr))
    for i in range(len(pieces)):
        start, end, low, high = pieces[i, 0], pieces[i, 1], pieces[i, 2], pieces[i, 3]
        if end <= max_fpr:
            missed, height = (start + end) / 2, (low + high) / 2
        elif start < max_fpr:
            share = (max_fpr - start) / (end - start)
            missed, height = (
                max_fpr - share * (max_fpr - start) / 2,
                level - (high - low) * share**2 / 2,
            )
        else:
            missed, height = max_fpr, level
        projections[i] = (
            masses[0] * (1 - slope * missed) if positive[i] else masses[1] * slope * height
        )
    return projections

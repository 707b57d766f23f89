"""Where each row lies on the ROC curve. A run of tied scores is a straight piece of it."""

from typing import Any

import numpy as np

from ..._utils.jit import compiled, read_only
from .algorithm import Records
from .line import classes_and_weights
from .ordering import Ordering


class OnTheCurve(Ordering):
    """For two classes, whose rows are told where their run of ties lies on the ROC curve."""

    def pieces(self, keys: np.ndarray, records: Records, point: bool, context: Any) -> np.ndarray:
        """The `pieces_of` a slab's rows."""
        rising, falling, ties = context or (*self._ends, None)
        outside, masses = np.array([rising[1], falling[1]]), self.weights * self.scales
        if not point:
            return pieces_of(
                read_only(keys), *classes_and_weights(records), self.scales, masses, outside
            )
        both = read_only(np.zeros(2, keys.dtype)), read_only(np.arange(2, dtype=np.uint8))
        pieces = pieces_of(*both, read_only(np.asarray(ties)), np.ones(2), masses, outside)
        return pieces[:1].repeat(len(keys), axis=0)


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

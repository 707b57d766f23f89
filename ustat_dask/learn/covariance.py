"""How the features vary over drawn tuples. It makes a fit blind to their scales and offsets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..samples.rows import Picked

_ROWS_AT_ONCE = 1024


class Covariance(NamedTuple):
    """Sums over rows, about one of them, so that offsets cancel and constants stay exactly 0."""

    weight: float
    anchor: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Covariance") -> "Covariance":
        shift = other.anchor - self.anchor
        sums = other.sums + other.weight * shift
        products = other.products + np.outer(shift, sums) + np.outer(other.sums, shift)
        return Covariance(
            self.weight + other.weight, self.anchor, self.sums + sums, self.products + products
        )

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.sums / self.weight

    @np.errstate(over="ignore", invalid="ignore")
    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """One over each feature's standard deviation, or 0 for a constant; and the correlations."""
        mean = self.sums / self.weight
        covariance = self.products / self.weight - np.outer(mean, mean)
        if not np.isfinite(covariance).all():
            raise ValueError("the squares of X overflow float64; rescale it")
        if ((self.sums != 0) & (np.diag(self.products) < 1e-290)).any():
            raise ValueError("the squares of X underflow float64; rescale it")
        deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
        varies = deviations > 1e-15 * np.abs(self.anchor)
        scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=varies)
        return scales, covariance * np.outer(scales, scales)


@np.errstate(over="ignore", invalid="ignore")
def covariance_of(risk: Any, slots: Sequence[Picked]) -> Covariance:
    """Each row counts as often as it was drawn."""
    total = None
    for rows, at in map(risk.floats, slots):
        counts = np.bincount(at, minlength=len(rows)).astype(float)
        anchor = rows[at[0]].astype(float)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            roots = np.sqrt(counts[start : start + _ROWS_AT_ONCE])
            scaled = rows[start : start + _ROWS_AT_ONCE] - anchor
            scaled *= roots[:, None]
            part = Covariance(roots @ roots, anchor, roots @ scaled, scaled.T @ scaled)
            total = part if total is None else total.merge(part)
    assert total is not None
    return total


def whitening(correlations: np.ndarray, ridge: float) -> np.ndarray:
    """(correlations + ridge)^(-1/2)."""
    values, vectors = np.linalg.eigh(correlations)
    return (vectors / np.sqrt(np.maximum(values, 0) + ridge)) @ vectors.T

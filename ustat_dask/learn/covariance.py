"""How the features vary over drawn tuples. It makes a fit blind to their scales and offsets."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..inference.moments import Moments
from ..samples.rows import Picked

_ROWS_AT_ONCE = 1024


class Covariance(NamedTuple):
    moments: Moments

    def merge(self, other: "Covariance") -> "Covariance":
        return Covariance(self.moments.merge(other.moments))

    @property
    def mean(self) -> np.ndarray:
        return self.moments.mean[0]

    def standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """One over each feature's standard deviation, or 0 for a constant; and the correlations."""
        (products,), (varies,) = self.moments.products, self.moments.varies
        if not np.isfinite(products).all():
            raise ValueError("the squares of X overflow float64; rescale it")
        if (varies & (np.diag(products) < 1e-290)).any():
            raise ValueError("the squares of X underflow float64; rescale it")
        covariance = products / self.moments.size
        deviations = np.sqrt(np.maximum(np.diag(covariance), 0))
        usable = deviations > 1e-15 * np.abs(self.mean)
        scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=usable)
        return scales, covariance * np.outer(scales, scales)


def covariance_of(risk: object, slots: Sequence[Picked]) -> Covariance:
    """Each row counts as often as it was drawn."""
    return Covariance(reduce(Moments.merge, _parts(risk, slots)))


def _parts(risk: Any, slots: Sequence[Picked]) -> Iterator[Moments]:
    for rows, at in map(risk.floats, slots):
        counts = np.bincount(at, minlength=len(rows)).astype(float)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            own = slice(start, start + _ROWS_AT_ONCE)
            if counts[own].any():
                yield Moments.counting(rows[own, None], counts[own])


def counted_covariance(rows: np.ndarray, counts: np.ndarray) -> Covariance | None:
    """The covariance of rows with these counts, or None if no row counts."""
    used = np.flatnonzero(counts)
    runs = (used[top : top + _ROWS_AT_ONCE] for top in range(0, len(used), _ROWS_AT_ONCE))
    each = (Moments.counting(rows[own, None], counts[own]) for own in runs)
    return Covariance(reduce(Moments.merge, each)) if len(used) else None


def whitening(correlations: np.ndarray, ridge: float) -> np.ndarray:
    """(correlations + ridge)^(-1/2)."""
    values, vectors = np.linalg.eigh(correlations)
    return (vectors / np.sqrt(np.maximum(values, 0) + ridge)) @ vectors.T

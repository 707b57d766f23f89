"""The weighted means over all pairs of |x - x'| and of (x - x')^2 / 2, as sweeps."""

import numpy as np

from .sorted_rows import SortedRows, Sums
from .sweep import Sweep

_UNDEFINED = "fewer than two rows have any weight, or it overflows float64 on these values"


def _mean_gap(rows: SortedRows) -> tuple[np.ndarray, np.ndarray]:
    x = _centred(rows)
    mass, moment = rows.sums(rows.weight, rows.weight * x)
    return _over_pairs(rows, mass, x * (mass.below - mass.above) + moment.above - moment.below)


def _half_mean_square(rows: SortedRows) -> tuple[np.ndarray, np.ndarray]:
    x, weight = _centred(rows), rows.weight
    mass, first, second = rows.sums(weight, weight * x, weight * x * x)
    return _over_pairs(rows, mass, (mass.total * x * x - 2 * x * first.total + second.total) / 2)


def _centred(rows: SortedRows) -> np.ndarray:
    """Sums about the mean keep their digits."""
    mass, moment = rows.totals(rows.weight, rows.weight * rows["x"])
    return rows["x"] - moment / mass


def _over_pairs(rows: SortedRows, mass: Sums, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`sums` has, for each row, the kernel's weighted sum over the other rows."""
    others = mass.below + mass.above + (mass.tied - rows.weight)
    total, pairs = rows.totals(rows.weight * sums, rows.weight * others)
    value = np.where(np.isfinite(total), np.maximum(total / pairs, 0), np.nan)
    return value, 2 * rows.weight * (sums - value * others) / pairs


MEAN_GAP = Sweep(_mean_gap, _UNDEFINED, score="x")
HALF_MEAN_SQUARE = Sweep(_half_mean_square, _UNDEFINED, score="x")

"""One column of one group against the reference, from their sums by unit."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft

from ...inference.time_order import cosines_for
from ..landmarks import null
from .encodings import GAPS, OWN, ROWS, Contrast, Encoding, InBins, Numbers

Units = Literal["rows", "clusters", "runs"]
_OUTSIDE_COUNTS = 100
"""The p-value of the range counts so many times, so it costs the other tests next to nothing."""


class ColumnDrift(NamedTuple):
    effect: float
    pvalue: float
    missing: float
    missing_reference: float
    n: int
    kind: str
    note: str
    outside: float = math.nan
    pvalue_outside: float = math.nan


def compared(
    encoding: Encoding, sums: np.ndarray, products: np.ndarray, units: Units
) -> ColumnDrift:
    """`sums` has the shape (2, units, columns): the group, and then the reference.

    The values and the gaps have a test each, and the smaller p-value counts double.
    """
    rows, gaps, totals = sums[..., ROWS], sums[..., GAPS], sums.sum(axis=1)
    missing, present = totals[:, GAPS] / totals[:, ROWS], totals[:, ROWS] - totals[:, GAPS]
    effect, pvalues, note = abs(missing[0] - missing[1]), [], ""
    if missing.any() and present.any():
        pvalues.append(
            _fisher(totals[:, GAPS], totals[:, ROWS])
            if units == "rows"
            else _of_dependent_rows(rows, gaps[..., None], units)
        )
    if not present.all():
        note = "no values" if not present[0] else "no values in the reference"
    elif contrast := encoding.contrast(present, totals[:, OWN] / present[:, None], products):
        of_gaps = f"the effect is the share missing; that of the values is {contrast.effect:.2g}"
        note = "; ".join(filter(None, [of_gaps * bool(effect > contrast.effect), contrast.note]))
        effect = max(effect, contrast.effect)
        if units == "rows":
            pvalues.append(_of_independent_rows(encoding, contrast, present, totals[:, OWN]))
        else:
            pvalues.append(_of_dependent_rows(rows - gaps, sums[..., OWN] @ contrast.matrix, units))
    elif not pvalues:
        note = "constant"
    pvalue = min(len(pvalues) * np.min(pvalues), 1.0) if pvalues else math.nan
    if pvalues and math.isnan(pvalue):
        note = "one cluster gives no test" if units == "clusters" else "too little time for a test"
    found = ColumnDrift(
        effect, pvalue, missing[0], missing[1], int(totals[0, ROWS]), encoding.kind, note
    )
    if not (isinstance(encoding, Numbers) and present.all()):
        return found
    return _with_the_range(found, rows - gaps, sums[..., OWN] @ encoding.outside, units)


def _with_the_range(
    found: ColumnDrift, present: np.ndarray, outside: np.ndarray, units: Units
) -> ColumnDrift:
    """A few impossible values, such as -9999, hardly move the distribution."""
    from scipy.stats import hypergeom  # slow to import

    (rows, of_reference), count = present.sum(axis=1), outside[0].sum()
    # So many lie outside just if the count + 1 outermost rows hold at most one of the reference.
    pvalue = float(hypergeom.cdf(1, rows + of_reference, of_reference, count + 1))
    if units != "rows" and count:
        pvalue = float(np.maximum(pvalue, _of_dependent_rows(present, outside[..., None], units)))
    found = found._replace(outside=count / rows, pvalue_outside=pvalue)
    if not _OUTSIDE_COUNTS * pvalue < min(found.pvalue, 0.05):
        return found
    note = f"{100 * count / rows:.3g}% lie outside the reference's range"
    return found._replace(
        pvalue=_OUTSIDE_COUNTS * pvalue, note="; ".join(filter(None, [found.note, note]))
    )


def _fisher(hits: np.ndarray, rows: np.ndarray) -> float:
    from scipy.stats import hypergeom  # slow to import

    from_shares = rows.sum(), hits.sum(), rows[0]
    fewer = hits[0] / rows[0] < hits[1] / rows[1]
    tail = (
        hypergeom.cdf(hits[0], *from_shares) if fewer else hypergeom.sf(hits[0] - 1, *from_shares)
    )
    return min(2 * float(tail), 1.0)


def _of_independent_rows(
    encoding: Encoding, contrast: Contrast, sizes: np.ndarray, totals: np.ndarray
) -> float:
    if isinstance(encoding, InBins) and len(filled := np.flatnonzero(totals.sum(axis=0))) == 2:
        return _fisher(totals[:, filled[0]], sizes)
    gap = (totals[0] / sizes[0] - totals[1] / sizes[1]) @ contrast.matrix
    weights = np.linalg.eigvalsh(contrast.matrix.T @ contrast.covariance @ contrast.matrix)
    return null.tail(gap @ gap, weights * sizes.sum() ** 2 / sizes.prod() / (sizes.sum() - 1))


def _of_dependent_rows(rows: np.ndarray, sums: np.ndarray, units: Units) -> float:
    if np.count_nonzero(rows, axis=1).min() < 2:
        return math.nan
    sizes = rows.sum(axis=1)
    means = sums.sum(axis=1) / sizes[:, None]
    centres = means if units == "runs" else np.average(means, 0, sizes)[None]
    moves = (sums - rows[..., None] * centres[:, None]) / sizes[:, None, None]
    moves, square = (moves[0] - moves[1])[rows.any(axis=0)], ((means[0] - means[1]) ** 2).sum()
    if units == "clusters":
        return null.of_units(square, moves, False)
    count = int(cosines_for(sizes.sum(), len(moves)))
    return null.of_units(square, fft.dct(moves, axis=0)[1 : count + 1] / math.sqrt(2 * count), True)

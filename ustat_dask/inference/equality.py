"""Wald's test that all models, or all groups, have one population value."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._utils.messages import counted, warn
from .families import ROUNDING, Families

_BATCH_ENTRIES = 2**20
_STRAY = 10 * ROUNDING**0.5
"""In standard errors, how far differences may lie along a direction whose variance counts as 0."""


class _Wald(NamedTuple):
    """A value for each family. `shrink` x `statistic` / `rank` is F on `rank` and `freedom`."""

    statistic: np.ndarray
    rank: np.ndarray
    outside: np.ndarray
    """The estimates differ in a direction in which they have no variance."""
    shrink: np.ndarray
    freedom: np.ndarray


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def wald_test(families: Families) -> tuple[np.ndarray, np.ndarray]:
    """The statistic and the p-value of each family."""
    defined = np.isfinite(families.estimates)
    usable = defined & np.isfinite(families.errors)
    wald = (_independent if families.independent else _correlated)(families, usable)
    statistic = np.where(wald.outside | (wald.rank == 0), np.nan, wald.statistic)
    pvalue = np.where(
        np.isinf(wald.freedom),
        special.chdtrc(wald.rank, wald.shrink * statistic),
        special.fdtrc(wald.rank, wald.freedom, wald.shrink * statistic / wald.rank),
    )
    if lacking := int((defined & ~usable).sum()):
        warn(f"test_equal leaves out {counted(lacking, 'estimate')} with no standard error")
    _warn_of_gaps(wald, pvalue)
    if families.of_groups:
        errors = families.wider_errors if families.independent else families.errors
        certain = (usable & (errors == 0))[families.members]
        if count := int((certain & np.repeat(~np.isnan(pvalue), families.sizes)).sum()):
            warn(
                f"test_equal takes {counted(count, 'estimate')} with an error of 0 as exact, as "
                "under perfect separation, so its p-value may be far too small"
            )
    return statistic, pvalue


def _warn_of_gaps(wald: _Wald, pvalue: np.ndarray) -> None:
    left = np.isnan(pvalue)
    for where, cause in (
        (wald.outside, "the estimates differ where the error of their difference is 0"),
        (wald.rank == 0, "fewer than two estimates have an error, or they all rank alike"),
        (left, "there are too few rows or clusters for so many estimates"),
    ):
        if count := np.count_nonzero(left & where):
            share = f" in {count:,} of {len(left):,} tests" if len(left) > 1 else ""
            warn(f"test_equal is NaN{share}: {cause}")
        left = left & ~where


def _independent(families: Families, usable: np.ndarray) -> _Wald:
    """Squared distances from the precision-weighted mean, with Welch's (1951) F."""
    members, starts, sizes = families.members, families.starts, families.sizes
    usable = usable[members]
    values = np.where(usable, families.estimates[members], np.nan)
    errors = np.where(usable, families.wider_errors[members], np.inf)

    def total(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.where(usable, terms, 0.0), starts)

    least = np.repeat(np.minimum.reduceat(errors, starts), sizes)
    best = np.where(errors == least, values, np.nan)
    lowest, highest = np.fmin.reduceat(best, starts), np.fmax.reduceat(best, starts)
    exact = total(errors == 0)
    outside = (exact > 1) & (highest - lowest > ROUNDING * (abs(lowest) + abs(highest)))
    weights = np.where(errors == least, 1, (least / errors) ** 2)
    weights /= np.repeat(total(weights), sizes)
    gaps = values - np.repeat(lowest, sizes)
    gaps -= np.repeat(total(weights * gaps), sizes)
    statistic = total(np.where(errors > 0, (gaps / errors) ** 2, 0))
    rank = np.maximum(total(errors > 0) - (exact == 0), 0)
    noise = total(np.where(errors > 0, (1 - weights) ** 2 / families.freedom[members], 0))
    noise /= rank * (rank + 2)
    return _Wald(statistic, rank, outside, 1 / (1 + 2 * (rank - 1) * noise), 1 / (3 * noise))


def _correlated(families: Families, usable: np.ndarray) -> _Wald:
    """Families of one size go together, in batches that bound the memory. The F is Hotelling's."""
    found = np.empty((3, len(families.sizes)))
    for size in np.unique(families.sizes):
        alike = np.flatnonzero(families.sizes == size)
        step = max(_BATCH_ENTRIES // size**2, 1)
        for start in range(0, len(alike), step):
            batch = alike[start : start + step]
            members = families.members[families.starts[batch, None] + np.arange(size)]
            found[:, batch] = _quadratic_forms(families, members, usable[members])
    statistic, rank, outside = found
    freedoms = np.where(usable, families.freedom, np.inf)[families.members]
    least = np.minimum.reduceat(freedoms, families.starts)
    freedom = np.where(least - rank + 1 > 0, least - rank + 1, np.nan)
    inflations = np.where(usable, families.inflation, 1)[families.members]
    shrink = np.where(np.isinf(least), 1, freedom / least)
    shrink /= np.maximum.reduceat(inflations, families.starts) ** 2
    return _Wald(statistic, rank, outside > 0, shrink, freedom)


def _quadratic_forms(
    families: Families, members: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of members: the statistic, the rank, and whether it is outside the range."""
    # Differences from the most precise member lose the fewest digits.
    variances = np.where(usable, families.covariance(members, members), np.inf)
    base = np.take_along_axis(members, variances.argmin(axis=1)[:, None], axis=1)
    usable = usable & (members != base)
    with_base, of_base = families.covariance(members, base), families.covariance(base, base)
    matrix = families.covariance(members[:, :, None], members[:, None, :])
    matrix = matrix - with_base[:, :, None] - with_base[:, None, :] + of_base[:, :, None]
    values, origin = families.estimates[members], families.estimates[base]
    gaps, scales = values - origin, np.sqrt(variances + of_base)
    distinct = abs(gaps) > ROUNDING * (abs(values) + abs(origin))
    outside = (usable & (scales == 0) & distinct).any(axis=1)
    usable &= scales > 0
    both = usable[:, :, None] & usable[:, None, :]
    matrix = np.where(both, matrix / scales[:, :, None] / scales[:, None, :], 0)
    gaps = np.where(usable, gaps / scales, 0)
    known = np.isfinite(matrix).all(axis=(1, 2))
    spreads, directions = np.linalg.eigh(np.nan_to_num(matrix))
    squares, kept = np.einsum("fij,fi->fj", directions, gaps) ** 2, spreads >= ROUNDING
    stray = np.where(kept, 0, squares).sum(axis=1)
    outside |= known & (stray > _STRAY**2 * (1 + squares.sum(axis=1)))
    statistic = np.where(kept, squares / spreads, 0).sum(axis=1)
    return np.where(known, statistic, np.nan), kept.sum(axis=1), outside

"""The difference of every two models or groups, with p-values that allow for their number."""

from typing import Literal

import numpy as np
import pandas as pd

from .._utils.errors import InputError, Option, PastLimit
from .axes import apart, index_of
from .columns import NO_TEST, flattened, has, with_note
from .families import ROUNDING, Families
from .flags import Flag, flagged, notes
from .intervals import Uncertain

Adjustment = Literal["holm", "bonferroni", "fdr"] | None

MOST_PAIRS = 2**20

_NOT_INHERITED = Flag.ALIKE | Flag.SKEWED | Flag.OUTSIDE | Flag.AT_A_BOUND
_ONE_AT_A_BOUND = "one is at a bound, so the error is too small"


def pairwise_frame(families: Families, adjust: Adjustment, level: float) -> pd.DataFrame:
    if adjust not in ("holm", "bonferroni", "fdr", None):
        raise InputError(
            Option("adjust"), f" must be 'holm', 'bonferroni', 'fdr' or None, not {adjust!r}"
        )
    if families.pair_count > MOST_PAIRS:
        raise PastLimit(
            f"these would be {families.pair_count:,} pairs, past the limit of {MOST_PAIRS:,}; "
            "compare fewer, or use test_equal"
        )
    first, second = _pairs(families)
    difference = _difference(families, first, second)
    low, high = difference.interval(level)
    _, pvalue = difference.test(np.zeros(()), "two-sided")
    pvalue[difference.error == 0] = np.nan
    columns = {
        "estimate": difference.estimate,
        "standard_error": difference.error,
        "low": low,
        "high": high,
        "pvalue": pvalue,
        "pvalue_adjusted": adjusted_pvalues(pvalue, adjust),
        "note": _pair_notes(families, first, second, difference),
    }
    shared = families.shared_keys(first)
    names = apart([key.name for key in shared], [*columns, "first", "second"])
    keys = [*shared, families.own_key("first", first), families.own_key("second", second)]
    return pd.DataFrame(columns, index_of(keys, [*names, "first", "second"]))


def adjusted_pvalues(pvalues: np.ndarray, adjust: Adjustment) -> np.ndarray:
    """The p-values, adjusted for the number of those that are not NaN."""
    adjusted = pvalues.copy()
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rising, count = pvalues[order], len(order)
    if adjust == "bonferroni":
        adjusted[order] = rising * count
    elif adjust == "holm":
        adjusted[order] = np.maximum.accumulate(rising * np.arange(count, 0, -1))
    elif adjust == "fdr" and count:
        from scipy.stats import false_discovery_control  # slow to import

        adjusted[order] = false_discovery_control(rising)
    return np.minimum(adjusted, 1)


def _pairs(families: Families) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each member and of each later one in its family."""
    ranks = np.arange(len(families.members))
    later = np.repeat(families.starts + families.sizes, families.sizes) - ranks - 1
    first = np.repeat(ranks, later)
    steps = np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later) + 1
    return families.members[first], families.members[first + steps]


@np.errstate(divide="ignore", invalid="ignore")
def _difference(families: Families, first: np.ndarray, second: np.ndarray) -> Uncertain:
    one, other = families.estimates[first], families.estimates[second]
    variances = np.array([families.covariance(own, own) for own in (first, second)])
    total = variances.sum(axis=0)
    variance = total - 2 * families.covariance(first, second)
    error = np.sqrt(np.where(variance < ROUNDING * total, 0, variance))
    gap = one - other
    gap[(error == 0) & (abs(gap) <= ROUNDING * (abs(one) + abs(other) + np.sqrt(total)))] = 0
    error[np.isnan(gap)] = np.nan
    freedoms = families.freedom[np.array([first, second])]
    freedom = freedoms.min(axis=0)
    if families.independent:
        welch = 1 / ((variances / total) ** 2 / freedoms).sum(axis=0)
        freedom = np.where(total > 0, welch, freedom)
    least, most = families.result._bounds
    return Uncertain(gap, error, freedom, (least - most, most - least))


def _pair_notes(
    families: Families, first: np.ndarray, second: np.ndarray, difference: Uncertain
) -> np.ndarray:
    one, other = (flattened(families.result, families.axes, own) for own in (first, second))
    either = np.asarray(one._doubts) | np.asarray(other._doubts)
    certain = difference.error == 0
    # Two groups have different rows, so they never rank alike.
    alike = certain & (difference.estimate == 0) & (not families.of_groups)
    texts = notes(either & (~_NOT_INHERITED).value | flagged(Flag.ALIKE, alike))
    with_note(texts, _ONE_AT_A_BOUND, has(either, Flag.AT_A_BOUND) & (difference.error > 0))
    return with_note(texts, NO_TEST, certain & ~alike)

"""The difference of every two models or groups, with p-values that allow for their number."""

from typing import TypeVar, cast

import numpy as np
import pandas as pd

from .._utils.errors import PastLimit
from .axes import apart, index_of
from .columns import NO_TEST, flattened, has, with_note
from .families import ROUNDING, Families
from .flags import Flag, flagged, notes
from .intervals import Adjusted, Normal, WithRatios
from .multiplicity import Adjustment, adjusted_pvalues, check_adjustment

MOST_PAIRS = 2**20

_Rule = TypeVar("_Rule", bound=Normal | Adjusted)
_NOT_INHERITED = Flag.ALIKE | Flag.OUTSIDE | Flag.AT_A_BOUND
_ONE_AT_A_BOUND = "one is at a bound, so the error is too small"


def pairwise_frame(families: Families, adjust: Adjustment, level: float) -> pd.DataFrame:
    check_adjustment(adjust)
    if families.pair_count > MOST_PAIRS:
        raise PastLimit(
            f"these would be {families.pair_count:,} pairs, past the limit of {MOST_PAIRS:,}; "
            "compare fewer, or use test_equal"
        )
    first, second = _pairs(families)
    difference = _difference(families, first, second)
    judged = difference if families.method == "normal" else _adjusted(families, first, second)
    rule: Normal | Adjusted | WithRatios = judged
    if (is_ratio := families.is_ratio[first]).any():
        difference = _with_ratios(difference, is_ratio)
        rule = WithRatios(_with_ratios(judged, is_ratio), is_ratio)
    low, high = rule.interval(level)
    _, pvalue = rule.test(is_ratio.astype(float), "two-sided")
    pvalue[judged.error == 0] = np.nan
    columns = {
        "estimate": difference.estimate,
        "standard_error": difference.error,
        "low": low,
        "high": high,
        "pvalue": pvalue,
        "pvalue_adjusted": adjusted_pvalues(pvalue, adjust),
        **({"null": is_ratio.astype(float)} if is_ratio.any() else {}),
        "note": _pair_notes(families, first, second, judged),
    }
    shared = families.shared_keys(first)
    names = apart([key.name for key in shared], [*columns, "first", "second"])
    keys = [*shared, families.own_key("first", first), families.own_key("second", second)]
    return pd.DataFrame(columns, index_of(keys, [*names, "first", "second"]))


def _with_ratios(rule: _Rule, is_ratio: np.ndarray) -> _Rule:
    """A difference of logarithms becomes the ratio."""
    ratio = np.exp(np.where(is_ratio, rule.estimate, 0))
    estimate = np.where(is_ratio, ratio, rule.estimate)
    return cast(_Rule, rule._replace(estimate=estimate, error=ratio * rule.error))


def _pairs(families: Families) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each member and of each later one in its family."""
    ranks = np.arange(len(families.members))
    later = np.repeat(families.starts + families.sizes, families.sizes) - ranks - 1
    first = np.repeat(ranks, later)
    steps = np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later) + 1
    return families.members[first], families.members[first + steps]


@np.errstate(divide="ignore", invalid="ignore")
def _difference(families: Families, first: np.ndarray, second: np.ndarray) -> Normal:
    one, other = families.estimates[first], families.estimates[second]
    variances = np.array([families.covariance(own, own) for own in (first, second)])
    total = variances.sum(axis=0)
    variance = total - 2 * families.covariance(first, second)
    error = np.sqrt(np.where(variance < ROUNDING * total, 0, variance))
    gap = one - other
    gap[(error == 0) & (abs(gap) <= ROUNDING * (abs(one) + abs(other) + np.sqrt(total)))] = 0
    error[np.isnan(gap)] = np.nan
    freedom = _freedom(families, variances, families.freedom[np.array([first, second])])
    least, most = families.result._bounds
    return Normal(gap, error, freedom, (least - most, most - least))


@np.errstate(divide="ignore", invalid="ignore")
def _freedom(families: Families, variances: np.ndarray, freedoms: np.ndarray) -> np.ndarray:
    """The degrees of freedom of a difference: Welch's, if its terms are independent."""
    least, total = freedoms.min(axis=0), variances.sum(axis=0)
    welch = 1 / ((variances / total) ** 2 / freedoms).sum(axis=0)
    return np.where(families.independent & (total > 0), welch, least)


def _adjusted(families: Families, first: np.ndarray, second: np.ndarray) -> Adjusted:
    (gap, error, _, bounds), both = _difference(families, first, second), np.array([first, second])
    inflations = families.inflation[both]
    variances = families.wider_errors[both] ** 2
    error = np.sqrt(variances.sum(axis=0)) if families.independent else error * inflations.max(0)
    trials, none = families.axes.flat(families.result._trials)[both].min(axis=0), np.zeros(())
    freedom = _freedom(families, variances, families.freedom[both])
    return Adjusted(gap, error, freedom, bounds, none, trials, none)


def _pair_notes(
    families: Families, first: np.ndarray, second: np.ndarray, difference: Normal | Adjusted
) -> np.ndarray:
    one, other = (flattened(families.result, families.axes, own) for own in (first, second))
    either = np.asarray(one._doubts) | np.asarray(other._doubts)
    certain = difference.error == 0
    # Two groups have different rows, so they never rank alike.
    alike = certain & (difference.estimate == 0) & (not families.of_groups)
    texts = notes(either & (~_NOT_INHERITED).value | flagged(Flag.ALIKE, alike))
    if families.method == "normal" or not families.independent:
        with_note(texts, _ONE_AT_A_BOUND, has(either, Flag.AT_A_BOUND) & (difference.error > 0))
    return with_note(texts, NO_TEST, certain & ~alike)

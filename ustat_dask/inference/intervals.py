"""Confidence intervals and tests, from an estimate and what is known of its error."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from .._utils.errors import InputError, Option

Method = Literal["normal", "adjusted"]
Alternative = Literal["two-sided", "less", "greater"]
_LEAST_GAP = 0.5
"""In errors. Nearer a bound, the logit scale would stretch an interval over the whole range."""
_FADING = 0.75
"""The error under no association holds there and beyond. On the way from there to the estimate, it
fades as this power of the distance that is left."""


class Normal(NamedTuple):
    """The interval that reaches equally far each way. The arrays have one shape."""

    estimate: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    bounds: tuple[float, float]

    @np.errstate(invalid="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        reach = special.stdtrit(self.freedom, (1 + level) / 2) * self.error
        low, high = (np.clip(self.estimate + own, *self.bounds) for own in (-reach, reach))
        return low, high

    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and the p-value. The test rejects the values outside the interval."""
        statistic = _in_errors(self.estimate - null, self.error)
        less, greater = (special.stdtr(self.freedom, sign * statistic) for sign in (1, -1))
        return statistic, pvalue_of(less, greater, alternative)


class Adjusted(NamedTuple):
    """The interval on the logit scale of a range or, without one, with Hall's (1992) correction."""

    estimate: np.ndarray
    error: np.ndarray
    """With its inflation."""
    freedom: np.ndarray
    bounds: tuple[float, float]
    skew: np.ndarray
    trials: np.ndarray
    """How many tuples the samples hold that share no unit. They bound what an error of 0 hides."""
    null_error: np.ndarray
    """The error under no association, whose value is the middle of the range. It may be 0."""

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        reach = special.stdtrit(self.freedom, (1 + level) / 2)
        if not has_range(self.bounds):
            low, high = (
                self.estimate - self.error * _unskewed(own, self.skew) for own in (reach, -reach)
            )
        else:
            low, high = (self._end_in_range(sign, reach, level) for sign in (-1, 1))
        return np.clip(low, *self.bounds), np.clip(high, *self.bounds)

    def _end_in_range(self, sign: int, reach: np.ndarray, level: float) -> np.ndarray:
        (least, most), (place, error) = self.bounds, self._in_range()
        moved = special.expit(special.logit(place) + sign * reach * error) - place
        # Had more of the tuples another value, the trials would hardly all have missed it.
        missed = -np.expm1(np.log((1 - level) / 2) / self.trials)
        unseen = np.nan_to_num(missed) * np.abs(self.bounds[sign > 0] - self.estimate)
        length = np.where(self.error == 0, unseen, sign * moved * (most - least))
        to_null = sign * ((least + most) / 2 - self.estimate)
        under_null = special.ndtri((1 + level) / 2) * self.null_error
        faded = under_null * (under_null / to_null) ** (_FADING / (1 - _FADING))
        floor = np.where(to_null > under_null, faded, under_null * (to_null >= 0))
        return self.estimate + sign * np.maximum(length, floor)

    def _in_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimate's place in its range, between 0 and 1, and the error of its logit."""
        least, most = self.bounds
        error = self.error / (most - least)
        margin = np.minimum(_LEAST_GAP * error, 0.5)
        place = np.clip((self.estimate - least) / (most - least), margin, 1 - margin)
        return place, error / (place * (1 - place))

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and the p-value. The test rejects the values outside the interval."""
        gap, (least, most) = self.estimate - null, self.bounds
        statistic = _in_errors(gap, self.error)
        if not has_range(self.bounds):
            third = self.skew * statistic / 3
            transformed = statistic * (1 + third + third**2 / 3) + self.skew / 6
            statistic = np.where(np.isinf(statistic), statistic, transformed)
            less, greater = (special.stdtr(self.freedom, sign * statistic) for sign in (1, -1))
            return statistic, pvalue_of(less, greater, alternative)
        place, error = self._in_range()
        logits = special.logit(place) - special.logit(np.clip(place - gap / (most - least), 0, 1))
        statistic = np.where(self.error == 0, statistic, logits / error)
        to_null = self.estimate - (least + most) / 2
        part = np.where(to_null == 0, 1, np.clip(gap / to_null, 0, 1))
        under_null = _in_errors(gap, self.null_error * part**_FADING)
        tails = []
        for sign, bound in (1, most), (-1, least):
            share = np.where(sign * gap < 0, gap / (self.estimate - bound), 0)
            unseen = np.maximum(1 - np.abs(share), 0) ** self.trials
            tail = np.where(self.error == 0, unseen, special.stdtr(self.freedom, sign * statistic))
            tails.append(np.maximum(tail, special.ndtr(sign * under_null) * (sign * gap < 0)))
        statistic = np.where(np.abs(under_null) < np.abs(statistic), under_null, statistic)
        return statistic, pvalue_of(tails[0], tails[1], alternative)


class WithRatios(NamedTuple):
    """A rule, but for some estimates whose intervals reach equally far on the log scale."""

    rule: Normal | Adjusted
    is_ratio: np.ndarray

    @property
    def _of_logs(self) -> Normal:
        estimate, error, freedom, *_ = self.rule
        return Normal(np.log(estimate), error / estimate, freedom, (-math.inf, math.inf))

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        ends = np.exp(self._of_logs.interval(level)), self.rule.interval(level)
        low, high = (np.where(self.is_ratio, *own) for own in zip(*ends))
        return low, high

    @np.errstate(divide="ignore", invalid="ignore")
    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        found = self._of_logs.test(np.log(null), alternative), self.rule.test(null, alternative)
        statistic, pvalue = (np.where(self.is_ratio, *own) for own in zip(*found))
        return statistic, pvalue


def has_range(bounds: tuple[float, float]) -> bool:
    return math.isfinite(bounds[1] - bounds[0])


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _in_errors(gap: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The gap over the error. No gap is no evidence, even where the error is 0 too."""
    return np.where((gap == 0) & (error == 0), 0.0, gap / error)


def pvalue_of(less: np.ndarray, greater: np.ndarray, alternative: Alternative) -> np.ndarray:
    """The p-value, from those of the two one-sided tests."""
    both = np.minimum(2 * np.minimum(less, greater), 1)
    return {"less": less, "greater": greater, "two-sided": both}[alternative]


def _unskewed(quantile: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """The inverse of Hall's cubic, in a form that holds as the skew goes to 0."""
    shifted = quantile - skew / 6
    root = np.cbrt(1 + skew * shifted)
    return 3 * shifted / (root**2 + root + 1)


def check_method(method: str) -> None:
    if method not in ("normal", "adjusted"):
        raise InputError(Option("method"), f" must be 'normal' or 'adjusted', not {method!r}")

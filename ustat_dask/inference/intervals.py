"""Confidence intervals and tests, from an estimate and what is known of its error."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from .._utils.errors import InputError, Option

Method = Literal["normal", "adjusted"]
Alternative = Literal["two-sided", "less", "greater"]


class Uncertain(NamedTuple):
    """Arrays of one shape. With no skew and no trials it gives the normal interval."""

    estimate: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    bounds: tuple[float, float]
    skew: np.ndarray | None = None
    trials: np.ndarray | None = None
    """How many tuples the samples hold that share no unit. They bound what an error of 0 hides."""

    @np.errstate(divide="ignore", invalid="ignore")
    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        least, most = self.bounds
        reach = special.stdtrit(self.freedom, (1 + level) / 2)
        ends = []
        for sign, bound in (1, least), (-1, most):
            end = self.estimate - self.error * _unskewed(sign * reach, self.skew)
            if self.trials is not None and np.isfinite(most - least):
                # Had more of the tuples another value, the trials would hardly all have missed it.
                share = -np.expm1(np.log((1 - level) / 2) / self.trials)
                unseen = self.estimate + share * (bound - self.estimate)
                end = np.where(self.error == 0, unseen, end)
            ends.append(np.minimum(np.maximum(end, least), most))
        return ends[0], ends[1]

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and the p-value. The test rejects the values outside the interval."""
        gap = self.estimate - null
        # No gap is no evidence, even where the error is 0 too.
        statistic = np.where((gap == 0) & (self.error == 0), 0.0, gap / self.error)
        if self.skew is not None:
            third = self.skew * statistic / 3
            transformed = statistic * (1 + third + third**2 / 3) + self.skew / 6
            statistic = np.where(np.isinf(statistic), statistic, transformed)
        less, greater = (special.stdtr(self.freedom, sign * statistic) for sign in (1, -1))
        least, most = self.bounds
        if self.trials is not None and np.isfinite(most - least):
            upward = np.where(gap < 0, -gap / (most - self.estimate), 0)
            downward = np.where(gap > 0, gap / (self.estimate - least), 0)
            less = np.where(self.error == 0, np.maximum(1 - upward, 0) ** self.trials, less)
            greater = np.where(self.error == 0, np.maximum(1 - downward, 0) ** self.trials, greater)
        both = np.minimum(2 * np.minimum(less, greater), 1)
        return statistic, {"less": less, "greater": greater, "two-sided": both}[alternative]


def _unskewed(quantile: np.ndarray, skew: np.ndarray | None) -> np.ndarray:
    """The inverse of Hall's (1992) cubic, in a form that holds as the skew goes to 0."""
    if skew is None:
        return quantile
    shifted = quantile - skew / 6
    root = np.cbrt(1 + skew * shifted)
    return 3 * shifted / (root**2 + root + 1)


def check_method(method: str) -> None:
    if method not in ("normal", "adjusted"):
        raise InputError(Option("method"), f" must be 'normal' or 'adjusted', not {method!r}")

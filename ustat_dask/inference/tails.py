"""How far the error of an estimate is from normal, as its influence values show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .moments import Powers, Weighting, bessel

_LEAST_FREEDOM = 2.0


class Tails(NamedTuple):
    """Per statistic, what the adjusted interval needs besides the standard error.

    A heavy unit pulls the estimate towards itself, and so hides part of its own influence. An
    inflation is the factor on the error that makes up for that. The degrees of freedom are few if
    the variance rests on few units. A statistic with a range has its own pair of these.
    """

    skew: np.ndarray
    freedom: np.ndarray
    inflation: np.ndarray
    range_freedom: np.ndarray
    range_inflation: np.ndarray

    @classmethod
    def plain(cls, shape: int | tuple[int, ...]) -> "Tails":
        """Those of a normal estimate with a known variance."""
        endless, ones = np.full(shape, np.inf), np.ones(shape)
        return cls(np.zeros(shape), endless, ones, endless, ones)

    def of_a_range(self) -> "Tails":
        """The tails with the freedom and the inflation of a statistic with a range."""
        return self._replace(freedom=self.range_freedom, inflation=self.range_inflation)

    def inflated(self, factor: np.ndarray) -> "Tails":
        return self._replace(
            inflation=self.inflation * factor, range_inflation=self.range_inflation * factor
        )

    def at_least(self, other: "Tails") -> "Tails":
        """The tails, no lighter than the other's."""
        return Tails(
            self.skew,
            np.fmin(self.freedom, other.freedom),
            np.fmax(self.inflation, other.inflation),
            np.fmin(self.range_freedom, other.range_freedom),
            np.fmax(self.range_inflation, other.range_inflation),
        )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def tails_of(units: Sequence[Powers], samples: Sequence[Powers] | None = None) -> Tails:
    """The tails of independent sets of units. Any `samples` split the same variance by sample.

    The freedom is Welch's over the samples. Without a range, it is that of the units' fourth powers
    if that is less.
    """
    shares, count = _variance_shares(units), sum(own.size for own in units)
    skew = sum(own.third * share**1.5 for own, share in zip(units, shares))
    fourth = sum(own.fourth * share**2 for own, share in zip(units, shares))
    if samples is not None:
        shares = _variance_shares(samples)
    steady, precise, usual, once, twice = np.zeros((5, *shares.shape[1:]))
    for own, share in zip(samples or units, shares):
        weighting = own.weighting or Weighting.even(own.size)
        steady += share**2 / np.maximum(weighting.steady - 1, 1)
        precise += share**2 / np.maximum(weighting.precise - 1, 1)
        usual += np.where(share > 0, share * bessel(own.size), 0)
        once += share * weighting.growth(1)
        twice += share * weighting.growth(2)
    return Tails(
        np.asarray(skew),
        np.maximum(1 / np.maximum(steady, (fourth - np.divide(1, count)) / 2), _LEAST_FREEDOM),
        inflation_of(once, usual),
        np.maximum(1 / precise, _LEAST_FREEDOM),
        inflation_of(twice / bessel(count), usual),
    )


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def inflation_of(adjusted: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The factor on an error that gives it the adjusted variance. It never shrinks one."""
    return np.sqrt(np.fmax(adjusted / np.where(variance > 0, variance, np.nan), 1))


def _variance_shares(parts: Sequence[Powers]) -> np.ndarray:
    """Each part's share of the sum of all squares; 0 if that is 0."""
    roots = np.array([own.root for own in parts])
    squares = (roots / np.maximum(roots.max(axis=0), np.finfo(float).tiny)) ** 2
    return squares / np.maximum(squares.sum(axis=0), 1)

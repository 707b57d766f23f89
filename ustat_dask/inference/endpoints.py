"""Intervals whose ends are kept for a few levels.

Those of a quantile or a median slope are order statistics. Those of a monotone function of an
estimate are that function of the estimate's own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .estimate import Estimate
from .flags import Flag, flagged
from .intervals import Alternative, pvalue_of

LEVELS = np.array([0.5, 0.9, 0.95, 0.99, 0.999])
"""Those with order statistics of their own. Any other takes the next higher one's."""
CARRIED_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 1 - 1e-4, 1 - 1e-7, 1 - 1e-12])
"""Those whose ends go through a function. Others are interpolated."""
ENDPOINT_NAMES = tuple(f"_endpoint_{at}" for at in range(2 * len(LEVELS)))
"""The low ends, level by level, and then the high ones."""
USUAL = 2
"""The place of 95% among the levels."""
_ROUNDING = 1e-9


def reaches(freedom: np.ndarray | float) -> np.ndarray:
    """Per endpoint, on a new last axis: its distance from the estimate, in standard errors."""
    distinct, places = np.unique(freedom, return_inverse=True)
    each = special.stdtrit(distinct[:, None], (1 + LEVELS) / 2)[places.reshape(np.shape(freedom))]
    return np.concatenate([-each, each], axis=-1)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def with_endpoints(
    ranked: Estimate, value: np.ndarray, endpoints: np.ndarray, beyond: np.ndarray
) -> Estimate:
    """The estimate of a quantile, from that of its rank and the order statistics that it reaches.

    Its standard error becomes the one that would give as wide a 95% interval. An end whose rank
    lies `beyond` the values is not bounded by them.
    """
    data = np.maximum(ranked.data_variance, 0)
    width = endpoints[..., len(LEVELS) + USUAL] - endpoints[..., USUAL]
    reach = -2 * reaches(ranked.data_freedom)[..., USUAL] * np.sqrt(data + ranked.mc_variance)
    scale = np.where(reach == 0, 0.0, width / reach)
    products, covariance = scale[..., :, None] * scale[..., None, :], ranked.data_covariance
    endpoints = np.where(beyond, np.sign(reaches(np.inf)) * np.inf, endpoints)
    flags = flagged(Flag.OPEN, beyond[..., USUAL] | beyond[..., len(LEVELS) + USUAL])
    flags |= flagged(Flag.TIED, (width == 0) & (flags == 0))
    return replace(
        ranked,
        value=value,
        flags=ranked.flags | flags,
        tails=ranked.tails.of_a_range(),
        data_variance=data * scale**2,
        mc_variance=np.where(ranked.mc_variance == 0, 0.0, ranked.mc_variance * scale**2),
        raw_variance=None,
        data_covariance=None if covariance is None else covariance * products,
        mc_covariance=ranked.mc_covariance * products,
        extras={**ranked.extras, **dict(zip(ENDPOINT_NAMES, np.moveaxis(endpoints, -1, 0)))},
    )


class Endpoints(NamedTuple):
    """Intervals and tests from the ends at some levels, with the methods of `Normal`."""

    estimate: np.ndarray
    sides: np.ndarray
    """The low ends and the high ones, each from the estimate outwards on the last axis."""
    bounds: tuple[float, float]
    levels: np.ndarray

    @classmethod
    def of(
        cls, bounds: tuple[float, float], estimate: np.ndarray, error: np.ndarray, *ends: np.ndarray
    ) -> "Endpoints":
        count = len(ends) // 2
        halves = ends[:count], ends[count:]
        sides = np.array([np.stack(np.broadcast_arrays(estimate, *own), -1) for own in halves])
        levels = LEVELS if count == len(LEVELS) else CARRIED_LEVELS
        return cls(estimate, np.where(np.isnan(error)[..., None], np.nan, sides), bounds, levels)

    @property
    def _reaches(self) -> np.ndarray:
        return np.append(0, special.ndtri((1 + self.levels) / 2))

    def listed(self, level: float) -> float:
        """The level whose ends serve for this one."""
        if self.levels is not LEVELS:
            return level
        return float(np.append(LEVELS, 1)[np.searchsorted(LEVELS, level - _ROUNDING)])

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        return self.at(special.ndtri((1 + self.listed(level)) / 2))

    @np.errstate(invalid="ignore")
    def at(self, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends that lie so many normal errors away."""
        known, reach = self._reaches, np.broadcast_to(reach, self.sides.shape[:-1])
        at = np.clip(np.searchsorted(known, reach - _ROUNDING), 1, len(self.levels))
        inner, outer = (_picked(self.sides, own) for own in (at - 1, at))
        short = (known[at] - reach) / np.diff(known)[at - 1]
        listed = np.isinf(outer) | (np.abs(short) < _ROUNDING)
        ends = np.where(listed, outer, outer - short * (outer - inner))
        endless = np.isinf(reach) & ~np.isnan(outer)
        low, high = (np.where(own, *pair) for own, pair in zip(endless, zip(self.bounds, ends)))
        return np.clip(low, *self.bounds), np.clip(high, *self.bounds)

    @np.errstate(divide="ignore", invalid="ignore")
    def reach_of(self, null: np.ndarray) -> np.ndarray:
        """How many normal errors the estimate lies above this value."""
        gap, known = np.asarray(self.estimate - null), self._reaches
        steps = np.abs(np.where(gap[..., None] > 0, *self.sides) - self.estimate[..., None])
        at = np.clip((steps < np.abs(gap)[..., None]).sum(axis=-1), 1, len(self.levels))
        inner, outer = (_picked(steps, own) for own in (at - 1, at))
        # Where the last ends tie, they tell no more than their own level.
        share = np.where(outer == inner, 1.0, (np.abs(gap) - inner) / (outer - inner))
        return np.sign(gap) * (known[at - 1] + share * np.diff(known)[at - 1])

    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        statistic = self.reach_of(null)
        return statistic, pvalue_of(special.ndtr(statistic), special.ndtr(-statistic), alternative)


class AdjustedEndpoints(NamedTuple):
    """Order statistics that were found for some degrees of freedom, read for an inflated error."""

    ends: Endpoints
    freedom: np.ndarray
    adjusted_freedom: np.ndarray
    inflation: np.ndarray

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        tail = (1 - self.ends.listed(level)) / 2
        reach = special.stdtrit(self.adjusted_freedom, tail) * self.inflation
        return self.ends.at(-special.ndtri(special.stdtr(self.freedom, reach) if tail else 0.0))

    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        normal = self.ends.reach_of(null)
        tail = np.maximum(special.ndtr(-np.abs(normal)), 1e-100)
        statistic = np.sign(normal) * np.abs(special.stdtrit(self.freedom, tail)) / self.inflation
        less, greater = (special.stdtr(self.adjusted_freedom, own * statistic) for own in (1, -1))
        return statistic, pvalue_of(less, greater, alternative)


def _picked(values: np.ndarray, at: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, at[..., None], -1)[..., 0]

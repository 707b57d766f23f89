"""The intervals of a quantile or a median slope, whose endpoints are order statistics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .estimate import Estimate
from .intervals import Alternative

LEVELS = np.array([0.5, 0.9, 0.95, 0.99, 0.999])
"""Those with endpoints of their own. Others are interpolated."""
ENDPOINT_NAMES = tuple(f"_endpoint_{at}" for at in range(2 * len(LEVELS)))
"""The low ends, level by level, and then the high ones."""
_USUAL = 2
_NORMAL_REACHES = np.append(0, special.ndtri((1 + LEVELS) / 2))


def reaches(freedom: np.ndarray | float) -> np.ndarray:
    """Per endpoint, on a new last axis: its distance from the estimate, in standard errors."""
    each = special.stdtrit(np.asarray(freedom, float)[..., None], (1 + LEVELS) / 2)
    return np.concatenate([-each, each], axis=-1)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def with_endpoints(ranked: Estimate, value: np.ndarray, endpoints: np.ndarray) -> Estimate:
    """The estimate of a quantile, from that of its rank and the order statistics that it reaches.

    Its standard error becomes the one that would give as wide a 95% interval.
    """
    data = np.maximum(ranked.data_variance, 0)
    width = endpoints[..., len(LEVELS) + _USUAL] - endpoints[..., _USUAL]
    reach = -2 * reaches(ranked.data_freedom)[..., _USUAL] * np.sqrt(data + ranked.mc_variance)
    scale = np.where(reach == 0, 0.0, width / reach)
    products, covariance = scale[..., :, None] * scale[..., None, :], ranked.data_covariance
    return replace(
        ranked,
        value=value,
        data_variance=data * scale**2,
        mc_variance=np.where(ranked.mc_variance == 0, 0.0, ranked.mc_variance * scale**2),
        raw_variance=None,
        data_covariance=None if covariance is None else covariance * products,
        mc_covariance=ranked.mc_covariance * products,
        extras={**ranked.extras, **dict(zip(ENDPOINT_NAMES, np.moveaxis(endpoints, -1, 0)))},
    )


class Endpoints(NamedTuple):
    """Intervals and tests from endpoints, with the methods of `Uncertain`."""

    estimate: np.ndarray
    sides: np.ndarray
    """The low ends and the high ones, each from the estimate outwards on the last axis."""
    bounds: tuple[float, float]

    @classmethod
    def of(
        cls, bounds: tuple[float, float], estimate: np.ndarray, error: np.ndarray, *ends: np.ndarray
    ) -> "Endpoints":
        halves = ends[: len(LEVELS)], ends[len(LEVELS) :]
        sides = np.array([np.stack(np.broadcast_arrays(estimate, *own), -1) for own in halves])
        return cls(estimate, np.where(np.isnan(error)[..., None], np.nan, sides), bounds)

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        reach = special.ndtri((1 + level) / 2)
        at = min(max(int(np.searchsorted(_NORMAL_REACHES, reach)), 1), len(LEVELS))
        short = (_NORMAL_REACHES[at] - reach) / (_NORMAL_REACHES[at] - _NORMAL_REACHES[at - 1])
        inner, outer = self.sides[..., at - 1], self.sides[..., at]
        low, high = np.clip(outer - short * (outer - inner), *self.bounds)
        return low, high

    @np.errstate(divide="ignore", invalid="ignore")
    def test(self, null: np.ndarray, alternative: Alternative) -> tuple[np.ndarray, np.ndarray]:
        gap = np.asarray(self.estimate - null)
        steps = np.abs(np.where(gap[..., None] > 0, *self.sides) - self.estimate[..., None])
        at = np.clip((steps < np.abs(gap)[..., None]).sum(axis=-1), 1, len(LEVELS))
        inner, outer = (np.take_along_axis(steps, k[..., None], -1)[..., 0] for k in (at - 1, at))
        share = np.where((gap == 0) & (outer == 0), 0.0, (np.abs(gap) - inner) / (outer - inner))
        statistic = np.sign(gap) * (
            _NORMAL_REACHES[at - 1] + share * np.diff(_NORMAL_REACHES)[at - 1]
        )
        tails = {"less": statistic, "greater": -statistic, "two-sided": -np.abs(statistic)}
        return statistic, special.ndtr(tails[alternative]) * (1 + (alternative == "two-sided"))

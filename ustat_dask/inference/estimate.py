"""What a design finds, before it is made a Result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
import xarray as xr

from .moments import Powers
from .tails import Tails, tails_of

Count: TypeAlias = int | np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """Arrays have one entry per statistic, on their last axis.

    Those of several groups have the groups on an axis before it, and sizes of shape (groups, 1).
    """

    value: np.ndarray
    data_variance: np.ndarray
    """Of the complete statistic about the population value. Unbiased, so it can be negative."""
    mc_variance: np.ndarray
    tails: Tails
    n_tuples: Count
    sizes: tuple[Count, ...]
    rare: np.ndarray
    """Too little of what was drawn differs from its commonest value to give an error."""
    exact: bool = False
    mc_freedom: float = math.inf
    noise_floor: np.ndarray | float = 0.0
    """The data variance that noise and second-order terms could give a degenerate kernel."""
    negligible: float = 0.0
    """A Monte Carlo variance that is small enough, however small that of the data is."""
    raw_variance: np.ndarray | None = None
    """The data variance without the correction for Monte Carlo noise."""
    null_variance: np.ndarray | float = 0.0
    """Of the statistic over all ways to deal the scores to the rows, if that is known."""
    design_effect: np.ndarray | float = 1.0
    """The data variance over that of independent rows."""
    effective_sizes: Sequence[float | np.ndarray] | None = None
    """The independent rows that each sample is worth, if fewer than it has."""
    data_freedom: np.ndarray | float = math.inf
    units: str = ""
    """What the error takes to be independent, if not the rows."""
    warnings: tuple[str, ...] = ()
    flags: np.ndarray | int = 0
    """The `Flag` flags that the design or the kind of error has raised."""
    data_covariance: np.ndarray | None = None
    """Between the statistics, if they are compared; so is `mc_covariance`."""
    mc_covariance: np.ndarray | float = 0.0
    counts: Mapping[str, float | np.ndarray] = field(default_factory=dict)
    """What the result reports besides the sizes, such as events."""
    n_total: Count | None = None
    """All tuples, unless the sizes tell."""
    tuple_weight: float = math.nan
    """Of all tuples that count, unless the weights of the rows tell."""
    share_that_counts: float = 1.0
    """Of all tuples. The kernel is 0 on the others."""
    curve: xr.Dataset | None = None
    """For a plot."""
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further numbers for each statistic, such as thresholds."""

    @classmethod
    def complete(
        cls,
        value: np.ndarray,
        influence: Sequence[Powers],
        sizes: Sequence[int],
        degrees: Sequence[int],
        effective_sizes: Sequence[float] | None = None,
    ) -> "Estimate":
        """The estimate from every tuple, and the exact influence values of each sample."""
        return cls(
            value=value,
            data_variance=sum((own.variance for own in influence), np.zeros(len(value))),
            mc_variance=np.zeros(len(value)),
            tails=tails_of(influence),
            n_tuples=count_tuples(sizes, degrees),
            sizes=tuple(sizes),
            rare=np.zeros(len(value), bool),
            exact=True,
            effective_sizes=effective_sizes,
            data_covariance=covariance_of(influence, np.ones(len(influence))),
        )


def covariance_of(influence: Sequence[Powers], shares: np.ndarray) -> np.ndarray | None:
    """The sum of so much of each sample's."""
    each = [own.covariance for own in influence if own.covariance is not None]
    return np.einsum("k,kab->ab", shares, each) if each else None


class Status(NamedTuple):
    """What to make of the last round."""

    degenerate: np.ndarray
    converged: bool
    cap: int | None = None
    """The tuples at which work stopped short of its aim."""
    advice: str = ""
    """For that case, from a design whose cap is not one of tuples."""


def count_tuples(sizes: Sequence[int], degrees: Sequence[int]) -> int:
    return math.prod(map(math.comb, sizes, degrees))

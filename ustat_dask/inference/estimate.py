"""What a design finds, before it is made a Result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .moments import Powers
from .tails import Tails, tails_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """Arrays have one entry per statistic of a vector-valued kernel."""

    value: np.ndarray
    data_variance: np.ndarray
    """Of the complete statistic about the population value. Unbiased, so it can be negative."""
    mc_variance: np.ndarray
    tails: Tails
    n_tuples: int
    sizes: tuple[int, ...]
    rare: np.ndarray
    """Too little of what was drawn differs from its commonest value to give an error."""
    exact: bool = False
    mc_freedom: float = math.inf
    doubt: np.ndarray | float = 0.0
    """The data variance that noise and second-order terms could give a degenerate kernel."""
    raw_variance: np.ndarray | None = None
    """The data variance without the correction for Monte Carlo noise."""
    effective_sizes: Sequence[float] | None = None
    """The independent rows that each sample is worth, if fewer than it has."""
    data_freedom: np.ndarray | float = math.inf
    units: str = ""
    """What the error takes to be independent, if not the rows."""
    cautions: tuple[str, ...] = ()

    @classmethod
    def complete(
        cls,
        value: np.ndarray,
        influence: Sequence[Powers],
        sizes: Sequence[int],
        degrees: Sequence[int],
        effective_sizes: Sequence[float] | None = None,
    ) -> "Estimate":
        """From every tuple, and the exact influence values of each sample."""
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
        )


class Verdict(NamedTuple):
    """What to make of the last round."""

    degenerate: np.ndarray
    converged: bool
    cap: int | None = None
    """The tuples at which work stopped short of its aim."""


def count_tuples(sizes: Sequence[int], degrees: Sequence[int]) -> int:
    return math.prod(map(math.comb, sizes, degrees))

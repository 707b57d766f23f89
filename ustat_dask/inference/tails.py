"""How far the error of an estimate is from normal, as its influence values show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled, per_row
from .moments import Powers

_LEAST_FREEDOM = 2.0


class Tails(NamedTuple):
    """Per statistic, what the adjusted interval needs besides the standard error."""

    skew: np.ndarray
    freedom: np.ndarray
    """The degrees of freedom of the variance: few if it rests on few units."""


def tails_of(units: Sequence[Powers], samples: Sequence[Powers] | None = None) -> Tails:
    """The tails of independent sets of units. Any `samples` split the same variance by sample.

    The freedom is Welch's over the samples, or that of the units' fourth powers if it is less.
    """
    samples = units if samples is None else samples
    powers = np.array([(own.root, own.third, own.fourth) for own in units])
    roots = np.array([own.root for own in samples])
    sizes, counts = np.empty_like(roots), np.zeros(roots.shape[1])
    for k, own in enumerate(samples):
        sizes[k] = own.size if own.weighted_size is None else own.weighted_size
    return Tails(*_tails(powers, sum((own.size for own in units), counts), roots, sizes))


@compiled
def _tails(
    powers: np.ndarray, units: np.ndarray, roots: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    skew, freedom = np.zeros(roots.shape[1]), np.empty(roots.shape[1])
    shares = np.empty(max(len(powers), len(roots)))
    for s in range(len(skew)):
        fourth = welch = 0.0
        _share_out(powers[:, 0, s], shares)
        for part in range(len(powers)):
            share = shares[part]
            skew[s] += powers[part, 1, s] * share * np.sqrt(share)
            fourth += powers[part, 2, s] * share**2
        _share_out(roots[:, s], shares)
        for k in range(len(roots)):
            welch += shares[k] ** 2 / max(sizes[k, s] - 1, 1)
        freedom[s] = max(1 / max(welch, (fourth - 1 / units[s]) / 2), _LEAST_FREEDOM)
    return skew, freedom


@per_row
def _share_out(roots: np.ndarray, shares: np.ndarray) -> None:
    """Each root's share of the sum of their squares; 0 if that is 0."""
    largest = total = 0.0
    for root in roots:
        largest = max(largest, root)
    for part in range(len(roots)):
        shares[part] = (roots[part] / largest) ** 2 if largest else 0.0
        total += shares[part]
    for part in range(len(roots)):
        shares[part] /= max(total, 1.0)

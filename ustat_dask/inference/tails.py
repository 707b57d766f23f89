"""How far the error of an estimate is from normal, as its influence values show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled
from .moments import Powers

_LEAST_FREEDOM = 2.0


class Tails(NamedTuple):
    """Per statistic, what the adjusted interval needs besides the standard error."""

    skew: np.ndarray
    freedom: np.ndarray
    """The degrees of freedom of the variance: few if it rests on few units."""


def tails_of(units: Sequence[Powers], samples: Sequence[Powers] | None = None) -> Tails:
    """From independent sets of units. `samples` split the same variance by sample, if they differ.

    The freedom is Welch's over the samples, or that of the units' fourth powers if it is less.
    """
    samples = units if samples is None else samples
    powers = np.array([(own.root, own.third, own.fourth) for own in units])
    roots = np.array([own.root for own in samples])
    sizes = np.array([own.weighted_size or own.size for own in samples], float)
    return Tails(*_tails(powers, float(sum(own.size for own in units)), roots, sizes))


@compiled
def _tails(
    powers: np.ndarray, units: float, roots: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    skew, freedom = np.zeros(roots.shape[1]), np.empty(roots.shape[1])
    for s in range(len(skew)):
        fourth = welch = 0.0
        for part, share in enumerate(_shares(powers[:, 0, s])):
            skew[s] += powers[part, 1, s] * share**1.5
            fourth += powers[part, 2, s] * share**2
        for k, share in enumerate(_shares(roots[:, s])):
            welch += share**2 / max(sizes[k] - 1, 1)
        freedom[s] = max(1 / max(welch, (fourth - 1 / units) / 2), _LEAST_FREEDOM)
    return skew, freedom


@compiled
def _shares(roots: np.ndarray) -> np.ndarray:
    """Of the sum of their squares; 0 if that is 0."""
    shares, largest, total = np.zeros(len(roots)), 0.0, 0.0
    for root in roots:
        largest = max(largest, root)
    for part in range(len(roots) if largest else 0):
        shares[part] = (roots[part] / largest) ** 2
        total += shares[part]
    for part in range(len(roots)):
        shares[part] /= max(total, 1.0)
    return shares

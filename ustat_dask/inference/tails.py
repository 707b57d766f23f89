"""How far the error of an estimate is from normal, as its influence values show."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .moments import Powers

_LEAST_FREEDOM = 2.0


class Tails(NamedTuple):
    """Per statistic, what the adjusted interval needs besides the standard error."""

    skew: np.ndarray
    freedom: np.ndarray
    """The degrees of freedom of the variance: few if it rests on few units."""


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def tails_of(units: Sequence[Powers], samples: Sequence[Powers] | None = None) -> Tails:
    """From independent sets of units. `samples` split the same variance by sample, if they differ.

    The freedom is Welch's over the samples, or that of the units' fourth powers if it is less.
    """
    skew, fourth = 0.0, 0.0
    for own, share in zip(units, _shares(units)):
        skew = skew + own.third * share**1.5
        fourth = fourth + own.fourth * share**2
    excess = fourth - 1 / sum(own.size for own in units)
    samples = units if samples is None else samples
    sizes = [own.weighted_size or own.size for own in samples]
    welch = sum(share**2 / max(size - 1, 1) for size, share in zip(sizes, _shares(samples)))
    freedom = 1 / np.maximum(welch, excess / 2)
    return Tails(np.asarray(skew), np.maximum(freedom, _LEAST_FREEDOM))


def _shares(parts: Sequence[Powers]) -> np.ndarray:
    """Of the sum of squares; 0 where there is none."""
    roots = np.array([own.root for own in parts])
    squares = (roots / np.maximum(roots.max(axis=0), np.finfo(float).tiny)) ** 2
    return squares / np.maximum(squares.sum(axis=0), 1)

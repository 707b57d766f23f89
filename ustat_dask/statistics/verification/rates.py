"""The ROC curve of pairs, from histograms of their squared distances.

A genuine pair has one identity, and an impostor pair two. A pair is accepted if it lies nearer than
a threshold. A bin is a float32 rounded to 14 binary digits, so bins suit any scale.
"""

from typing import NamedTuple

import numpy as np

from ..._utils.errors import BadValue
from ..._utils.jit import per_row

DROPPED_BITS = 10
BINS = 2 ** (31 - DROPPED_BITS)
_LEAST_BIN, _INFINITE_BIN = (
    int(np.float32(x).view(np.uint32)) >> DROPPED_BITS for x in (1e-30, np.inf)
)


@per_row
def bin_of(square: float) -> np.uint32:
    """The nearest bin of a square, so that whole numbers which rounding has moved still tie."""
    bits = np.float32(square).view(np.uint32) & np.uint32(2**31 - 1)
    return min(
        (bits + np.uint32(2 ** (DROPPED_BITS - 1))) >> np.uint32(DROPPED_BITS), np.uint32(BINS - 1)
    )


class Masses(NamedTuple):
    bins: np.ndarray
    """Those that hold any pair, rising."""
    masses: np.ndarray
    """Of the genuine pairs in them, and of the impostors."""

    @classmethod
    def of(cls, dense: np.ndarray) -> "Masses":
        bins = np.flatnonzero(dense.any(axis=0))
        return cls(bins, dense[:, bins])

    def merge(self, other: "Masses") -> "Masses":
        bins = np.union1d(self.bins, other.bins)
        masses = np.zeros((2, len(bins)))
        for own in self, other:
            masses[:, np.searchsorted(bins, own.bins)] += own.masses
        return Masses(bins, masses)


class ErrorCurve:
    """Where a bin holds both kinds of pair, it is a straight piece."""

    def __init__(self, held: Masses, name: str) -> None:
        if held.bins[-1] >= _INFINITE_BIN or 0 < held.bins[-1] < _LEAST_BIN:
            raise BadValue(f"the distances of {name} have no square in float32; rescale the rows")
        self.first, self.totals = int(held.bins[0]), held.masses.sum(axis=1)
        self.shares = np.zeros((2, held.bins[-1] - self.first + 1))
        self.shares[:, held.bins - self.first] = held.masses / self.totals[:, None]
        self.edges = np.hstack([np.zeros((2, 1)), np.cumsum(self.shares, axis=1)])
        """The true-accept and false-accept rates before each bin, and after the last."""
        self.edges /= self.edges[:, -1:]

    def place_of(self, rates: np.ndarray, along: np.ndarray | None = None) -> np.ndarray:
        """The place of some rates, in bins.

        Where the curve rises straight up, it is that of the top.
        """
        along = self.edges[1] if along is None else along
        at = np.minimum(np.searchsorted(along, rates * (1 + 1e-12), "right"), len(along) - 1) - 1
        width = along[at + 1] - along[at]
        return at + np.clip(
            np.divide(rates - along[at], width, np.ones(len(at)), where=width > 0), 0, 1
        )

    def rates_at(self, places: np.ndarray) -> np.ndarray:
        return np.array([np.interp(places, np.arange(len(own)), own) for own in self.edges])

    def true_accepts(self, far: np.ndarray) -> np.ndarray:
        return self.rates_at(self.place_of(far))[0]

    def slopes(self, far: np.ndarray, impostors: float) -> np.ndarray:
        reach = np.maximum(
            np.minimum(far, 1 - far) / 3, 2 * np.sqrt((far + 1 / impostors) / impostors)
        )
        low, high = np.maximum(far - reach, 0), np.minimum(far + reach, 1)
        return (self.true_accepts(high) - self.true_accepts(low)) / (high - low)


class Rates(NamedTuple):
    """The AUC, the equal error rate, then each true-accept rate, and what pairs do to them."""

    values: np.ndarray
    first: int
    """The bin at which `ranks` start."""
    ranks: np.ndarray
    """Per kind of pair and bin: the share of the other kind that it is in order with."""
    places: np.ndarray
    """The threshold of each value after the AUC."""
    means: np.ndarray
    """Per kind of pair and value: of its rank, or of its being accepted."""
    factors: np.ndarray
    """Likewise: what turns a pair's gap from that mean into its influence."""
    variances: np.ndarray
    """Likewise: of one pair's effect on the value, if it were the only one of its kind."""

    @classmethod
    def of(cls, curve: ErrorCurve, far: np.ndarray, impostors: float) -> "Rates":
        middles = (curve.edges[:, :-1] + curve.edges[:, 1:]) / 2
        ranks = np.array([1 - middles[1], middles[0]])
        auc = float(np.clip(curve.shares[0] @ ranks[0], 0, 1))
        places = np.append(curve.place_of(np.ones(1), curve.edges.sum(axis=0)), curve.place_of(far))
        accepted = curve.rates_at(places)
        slopes = curve.slopes(accepted[1], impostors)
        factors = np.array([np.ones(len(slopes) + 1), np.append(1, -slopes)])
        factors[:, 1] /= -(1 + slopes[0])
        spreads = (curve.shares * (ranks - auc) ** 2).sum(axis=1, keepdims=True)
        variances = np.hstack([spreads, accepted * (1 - accepted)]) * factors**2
        values = np.concatenate([[auc], accepted[1, :1], accepted[0, 1:]])
        means = np.hstack([[[auc], [auc]], accepted])
        return cls(
            values, curve.first, ranks, places, means, factors / curve.totals[:, None], variances
        )

    def thresholds(self, cosine: bool) -> np.ndarray:
        """For each value, the least cosine or the greatest distance that is accepted."""
        bits = np.maximum(self.first + self.places - 0.5, 0) * 2**DROPPED_BITS
        squares = np.append(np.nan, bits.round().astype(np.uint32).view(np.float32))
        return 1 - squares / 2 if cosine else np.sqrt(squares)

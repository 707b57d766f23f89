"""The spread of one number a row."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..samples.rows import Picked, Rows
from .contract import ArithmeticKernel
from .exact.gaps import Gaps


class _Spread(ArithmeticKernel):
    degrees = (2,)
    roles = ("number",)
    usage = "x"
    bounds = (0.0, math.inf)

    def _differences(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.as_float(slots[0].field(0)) - self.as_float(slots[1].field(0))


class Gini(_Spread):
    """|x - x'|: Gini's mean difference."""

    name = "gini"

    def exact(self) -> Gaps:
        return Gaps(self._line_table, 1)

    @np.errstate(over="ignore", invalid="ignore")
    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return np.abs(self._differences(slots))


class Variance(_Spread):
    """(x - x')^2 / 2: the sample variance. Its complete statistic takes one scan."""

    name = "variance"
    has_scan = True

    @np.errstate(over="ignore", invalid="ignore")
    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self._differences(slots) ** 2 / 2

    @np.errstate(over="ignore", invalid="ignore")
    def summarise(self, rows: Rows) -> "CentralSums":
        values = self.as_float(rows[0])
        centred = values - values[0]
        mean = centred.mean()
        centred -= mean
        squares = centred * centred
        sums = squares.sum(), (squares * centred).sum(), (squares * squares).sum()
        return CentralSums(len(values), values[0], mean, *sums)


class CentralSums(NamedTuple):
    """Sums of powers about the mean, which is `anchor + offset` to keep its digits."""

    n: int
    anchor: float
    offset: float
    second: float
    third: float
    fourth: float

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "CentralSums") -> "CentralSums":
        n = self.n + other.n
        gap = (other.anchor - self.anchor) + (other.offset - self.offset)
        sums = self._about(gap * other.n / n) + other._about(-gap * self.n / n)
        return CentralSums(n, self.anchor, self.offset + gap * other.n / n, *sums)

    def _about(self, shift: float) -> np.ndarray:
        n, _, _, second, third, fourth = self
        return np.array(
            [
                second + n * shift**2,
                third - 3 * shift * second - n * shift**3,
                fourth - 4 * shift * third + 6 * shift**2 * second + n * shift**4,
            ]
        )

    @np.errstate(over="ignore", invalid="ignore")
    def solve(self) -> tuple[float, float]:
        n = self.n
        if not np.isfinite(self.fourth):
            return self.second, math.inf
        spread_of_squares = max(self.fourth - self.second**2 / n, 0.0) / (n - 1)
        return self.second / (n - 1), (n / (n - 1)) ** 2 * spread_of_squares / n

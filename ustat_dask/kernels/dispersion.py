"""How far apart the values of one number a row lie."""

import math
from collections.abc import Sequence

import numpy as np

from ..designs.exact.base import Exact, HasExact
from ..designs.exact.gaps import Distances
from ..designs.exact.swept import BySweep
from ..designs.exact.variance import Squares
from ..designs.sorted.chain import Chain
from ..ranks.gaps import HALF_MEAN_SQUARE, MEAN_GAP
from ..samples.rows import Picked, Rows
from ..tuples.arithmetic import ArithmeticKernel


class _Dispersion(ArithmeticKernel, HasExact):
    degrees = (2,)
    roles = ("number",)
    usage = "x"
    bounds = (0.0, math.inf)

    def _differences(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.as_float(slots[0].field(0)) - self.as_float(slots[1].field(0))


class Gini(_Dispersion):
    """`|x - x'|` on one number a row: Gini's mean difference.

    Examples
    --------
    >>> ud.ustat(ud.kernels.Gini(), [1, 2, 4]).estimate
    2.0
    """

    name = "gini"
    power = 1

    def exact(self) -> Exact:
        return Distances(
            self._keys_on_a_line, weighted=BySweep(self._keys_on_a_line, chain=Chain([MEAN_GAP]))
        )

    @np.errstate(over="ignore", invalid="ignore")
    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return np.abs(self._differences(slots))


class Variance(_Dispersion):
    """(x - x')^2 / 2: the sample variance. Its complete statistic takes one scan.

    Examples
    --------
    >>> print(f"{ud.ustat(ud.kernels.Variance(), [1, 3, 5]):.1f}")
    4.0
    """

    name = "variance"
    power = 2

    @np.errstate(over="ignore", invalid="ignore")
    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self._differences(slots) ** 2 / 2

    def exact(self) -> Exact:
        return Squares(
            self._floats, weighted=BySweep(self._keys_on_a_line, chain=Chain([HALF_MEAN_SQUARE]))
        )

    def _floats(self, rows: Rows) -> list[np.ndarray]:
        return [self.as_float(rows[0])]

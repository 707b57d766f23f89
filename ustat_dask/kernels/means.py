"""The statistics that one kernel defines."""

import copy
from collections.abc import Sequence
from typing import Self, cast

import numpy as np

from ..designs.exact.base import Exact, HasExact, exact_of
from ..inference.statistic import BoundStatistic
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..tuples import contract
from ..tuples.contract import Kernel
from ..tuples.tile_kernels import PairKernel, TileKernel


class OfKernel(BoundStatistic):
    """A statistic whose tuples, rows and range are those of one kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._take(kernel)

    def _take(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.name, self.degrees, self.symmetric = kernel.name, kernel.degrees, kernel.symmetric
        self.bounds, self.shape, self.traits = kernel.bounds, kernel.shape, kernel.traits
        self.axes = self.axes or kernel.axes
        self.subtraction = "the score minus the baseline" if kernel.traits.paired else ""

    def units_from(self, of_fields: Sequence[str]) -> str:
        power, (first, *others) = self.kernel.power, of_fields
        if not (power and first) or (len(self.degrees) > 1 and first not in others):
            return ""
        return first if power == 1 else f"({first})^{power}"

    def with_kernel(self, kernel: Kernel) -> Self:
        other = copy.copy(self)
        other._take(kernel)
        return other


class Mean(OfKernel, HasExact):
    """The plain U-statistic: the mean of a kernel."""

    def _take(self, kernel: Kernel) -> None:
        super()._take(kernel)
        self.support = kernel.support
        self.on_tiles = kernel if isinstance(kernel, TileKernel) else None
        self.compiled = kernel if isinstance(kernel, PairKernel) else None

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        return contract.evaluate(self.kernel, slots)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = self.kernel.bind(samples)
        return self.with_kernel(kernel), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.kernel.pilot(sizes)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self.with_kernel(self.kernel.calibrate(rows))

    def exact(self) -> Exact | None:
        return exact_of(self.kernel)


def kernel_of(statistic: BoundStatistic) -> Kernel:
    return cast(OfKernel, statistic).kernel

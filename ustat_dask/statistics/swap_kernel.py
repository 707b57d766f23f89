"""The kernel of a two-sample test, on units that pair a row of each sample."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..kernels.contract import Kernel
from ..kernels.geometric import PairKernel
from ..samples.fields import check_same_features
from ..samples.rows import Picked, Rows, concatenate
from ..samples.sample import Sample


class Swapping(Kernel):
    """h = k(x, x') + k(y, y') - k(x, y') - k(y, x') for a similarity k.

    Swapping the two rows of a unit changes the sign of h, and under the null nothing else.
    """

    degrees = (1, 1)

    def __init__(self, inner: Kernel) -> None:
        built_in = inner.degenerate_at_zero
        if not built_in and (inner.roles is not None or inner.degrees not in ((2,), (1, 1))):
            raise ValueError(
                "the kernel of a two-sample test is 'energy', 'mmd', or a decorated similarity "
                f"of two rows (degrees=2), not {inner.name}"
            )
        self.inner, self.name, self.built_in = inner, inner.name, built_in

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        x, y = samples
        if (len(x.fields), x.compound) != (len(y.fields), y.compound):
            raise ValueError(f"{x.name} and {y.name} must have the same fields")
        for one, other in zip(x.fields, y.fields):
            check_same_features(one, other)
        if len(self.inner.degrees) == 2:
            inner, bound = self.inner.bind(samples)
        else:
            (inner, bound), (_, more) = self.inner.bind([x]), self.inner.bind([y])
            bound += more
        return self._with(inner=inner, row_bytes=x.row_bytes + y.row_bytes), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.inner.pilot(sizes) if self.built_in else [np.arange(min(n, 7)) for n in sizes]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        inner = self.inner.calibrate(rows if len(self.inner.degrees) == 2 else [concatenate(rows)])
        if inner.shape:
            raise ValueError(f"the kernel {self.name} must return one value per pair for a test")
        return self._with(inner=inner)

    def between(self, x1: Picked, y1: Picked, x2: Picked, y2: Picked) -> np.ndarray:
        k = self._similarity
        values = k(x1, x2) + k(y1, y2) - k(x1, y2) - k(y1, x2)
        if not np.isfinite(values).all():
            raise ValueError(self.inner.not_finite)
        return values

    def _similarity(self, one: Picked, other: Picked) -> np.ndarray:
        if isinstance(self.inner, PairKernel):
            return self.inner.terms[1].weight * self.inner.pair_values(one, other)
        return self.inner.evaluate([one, other])[:, 0]

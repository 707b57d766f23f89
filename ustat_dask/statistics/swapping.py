"""The statistic of a two-sample test, on units that pair a row of each sample."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ..inference.statistic import BoundStatistic
from ..kernels.pair_functions import PairFunction
from ..samples.fields import check_same_features
from ..samples.rows import Picked, Rows, concatenate
from ..samples.sample import Sample
from ..tuples.contract import Kernel, evaluate, not_finite
from ..tuples.tile_kernels import PairKernel, TileKernel

_LEAST_NARROW_PAIRS = 2**24


class Swapping(BoundStatistic):
    """h = k(x, x') + k(y, y') - k(x, y') - k(y, x') for a similarity k.

    Swapping the two rows of a unit changes the sign of h, and under the null nothing else.
    """

    degrees = (1, 1)

    def __init__(self, kernel: Kernel) -> None:
        built_in = kernel.traits.degenerate_at_zero
        if not built_in and (
            (kernel.roles is not None and not isinstance(kernel, PairFunction))
            or kernel.degrees not in ((2,), (1, 1))
        ):
            raise ValueError(
                "the kernel of a two-sample test is 'energy', 'mmd', or a decorated similarity "
                f"of two rows (degrees=2), not {kernel.name}"
            )
        self.kernel, self.name, self.built_in = kernel, kernel.name, built_in

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        x, y = samples
        if (len(x.fields), x.compound) != (len(y.fields), y.compound):
            raise ValueError(f"{x.name} and {y.name} must have the same fields")
        for one, other in zip(x.fields, y.fields):
            check_same_features(one, other)
        if len(self.kernel.degrees) == 2:
            kernel, bound = self.kernel.bind(samples)
        else:
            (kernel, bound), (_, more) = self.kernel.bind([x]), self.kernel.bind([y])
            bound += more
        traits = self.traits._replace(row_bytes=x.row_bytes + y.row_bytes)
        return self.replaced(kernel=kernel, traits=traits), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.kernel.pilot(sizes) if self.built_in else [np.arange(min(n, 7)) for n in sizes]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernel = self.kernel.calibrate(
            rows if len(self.kernel.degrees) == 2 else [concatenate(rows)]
        )
        if kernel.shape:
            raise ValueError(f"the kernel {self.name} must return one value per pair for a test")
        return self.replaced(kernel=kernel)

    def between(self, x1: Picked, y1: Picked, x2: Picked, y2: Picked) -> np.ndarray:
        k = self._similarity
        values = k(x1, x2) + k(y1, y2) - k(x1, y2) - k(y1, x2)
        if not np.isfinite(values).all():
            raise ValueError(not_finite(self.kernel))
        return values

    @property
    def features(self) -> int:
        return self.kernel.features if isinstance(self.kernel, TileKernel) else self.row_bytes // 16

    def similarities(self, pairs: int, rows: Rows, others: Rows) -> np.ndarray:
        """The similarity of every row with every other, in a run of so many pairs."""
        kernel, shape = self.kernel, (len(rows[0]), len(others[0]))
        if not isinstance(kernel, TileKernel):
            i, j = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
            batches = (slice(top, top + self.batch) for top in range(0, len(i), self.batch))
            each = [self._similarity(Picked(rows, i[at]), Picked(others, j[at])) for at in batches]
            return np.concatenate(each).reshape(shape)
        dtype = kernel.tile_dtype if pairs > _LEAST_NARROW_PAIRS else np.float64
        (tile,) = kernel.tile(rows[0], others[0], dtype, None)
        if self.built_in and kernel.terms[1].weight < 0:
            np.negative(tile, out=tile)
        if not np.isfinite(tile.sum()):
            raise ValueError(not_finite(kernel))
        return tile if tile.dtype.kind == "f" else tile.astype(float)

    def compiled_sums(self, rows: Rows, others: Rows) -> np.ndarray | None:
        """For each of the others, the sum of its `similarities`, if a compiled loop gives that."""
        if not isinstance(self.kernel, PairKernel):
            return None
        return self.kernel.terms[1].weight * self.kernel.row_sums(others, rows)[0]

    def _similarity(self, one: Picked, other: Picked) -> np.ndarray:
        if isinstance(self.kernel, TileKernel) and self.built_in:
            return self.kernel.terms[1].weight * self.kernel.pair_values(one, other)
        return evaluate(self.kernel, [one, other])[:, 0]

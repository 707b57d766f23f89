"""Kernels that subtract the values of rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ..ranks.keys import order_keys
from ..samples.fields import check_same_features
from ..samples.rows import Rows
from ..samples.sample import Sample
from .contract import Kernel, Traits

_ORIGIN_STEP = 2.0**48


class ArithmeticKernel(Kernel):
    """Depends on differences of its first field alone, and takes them in float64."""

    traits = Traits(not_finite="{name} overflows float64 on these samples; rescale them")
    origin: np.ndarray | None = None
    """Subtracted from integers too large for float64, such as nanosecond timestamps."""
    _wide_integers = False

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        first, *others = (sample.fields[0] for sample in samples)
        for other in others:
            check_same_features(first, other)
        dtypes = [dtype for field in (first, *others) for dtype in field.dtypes]
        wide = any(d.kind == "O" or (d.kind in "iu" and d.itemsize == 8) for d in dtypes)
        return kernel._with(_wide_integers=wide), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return [np.zeros(1, np.int64) for _ in sizes] if self._wide_integers else None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        first = next(sample[0][0] for sample in rows if sample).astype(np.float64)
        large = self._wide_integers & (np.abs(first) > 2.0**52)
        if not large.any():
            return self
        # Any near number will do, and a round one tells the client nothing of that row.
        origin = np.round(first / _ORIGIN_STEP) * _ORIGIN_STEP
        traits = self.traits._replace(adapts_to_rows=True)
        return self._with(origin=np.where(large, origin, 0.0), traits=traits)

    def as_float(self, values: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        if self.origin is None:
            return values.astype(dtype, copy=False)
        if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
            return values - self.origin
        low = values & 2047  # the other 53 bits convert exactly
        return ((values - low).astype(np.float64) - self.origin) + low

    def _keys_on_a_line(self, rows: Rows) -> list[np.ndarray]:
        values = self.as_float(rows[0]).ravel()
        return [order_keys(values, values.dtype, self.name)]

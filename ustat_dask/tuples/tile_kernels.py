"""Kernels whose values on many pairs of rows come from matrix products."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._utils.jit import read_only
from ..samples.layout import runs
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from . import tiles
from .arithmetic import ArithmeticKernel
from .contract import are_floats

_LEAST_NARROW_PAIRS = 2**18
"""Fewer pairs cost next to nothing, and so are taken in float64."""


class Term(NamedTuple):
    """`weight` times the mean of a pair function over the rows of two samples, or of one."""

    first: int
    second: int
    weight: float


class Geometric(ArithmeticKernel):
    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        gathers = not all(are_floats(sample.fields[0]) for sample in samples)
        return kernel._with(traits=kernel.traits._replace(gathers=gathers)), bound

    def squares(self, one: Picked, other: Picked) -> np.ndarray:
        return tiles.paired_squares(*map(read_only, (*self._floats(one), *self._floats(other))))

    def _floats(self, slot: Picked) -> tuple[np.ndarray, np.ndarray]:
        """Rows that are floats already are read where they lie."""
        if self.origin is None and slot.rows[0].dtype in (np.float32, np.float64):
            return slot.rows[0], slot.at
        values = slot.field(0)
        dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
        return self.as_float(values, dtype), np.arange(len(values))


class TileKernel(Geometric):
    """A sum of `terms` in one function of two rows, which matrix products give a tile at a time."""

    terms: tuple[Term, ...]
    features = 0
    """Of a row, once bound."""
    tile_dtype: type[np.floating] = np.float64
    """For drawn pairs, whose error dwarfs rounding: float32 if that holds the rows' values."""
    _of_float32 = False

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        fields = [sample.fields[0] for sample in samples]
        dtypes = [dtype for field in fields for dtype in field.dtypes]
        narrow = all(isinstance(own, np.dtype) and np.can_cast(own, np.float32) for own in dtypes)
        return kernel._with(
            features=math.prod(fields[0].row_shape),
            tile_dtype=np.float32 if narrow else np.float64,
            _of_float32=narrow and all(own == np.float32 for own in dtypes),
        ), bound

    @property
    def tile_nanoseconds(self) -> float:
        """A rough cost of one pair in a tile."""
        return 1 + self.features / 16

    def dtype_for(self, pairs: int) -> type[np.floating]:
        """The float type for all pairs of some rows.

        Only float32 rows have no more digits to lose.
        """
        return np.float32 if self._of_float32 and pairs >= _LEAST_NARROW_PAIRS else np.float64

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        """The function of two rows, on a batch of pairs."""
        raise TypeError(f"{type(self).__name__} does not define its values")

    def tile(
        self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        """Each of its values on every row of a with every row of b. The `skipped` mean nothing."""
        raise TypeError(f"{type(self).__name__} does not define its tiles")

    def sums_of_rows(self, a: Rows, b: Rows) -> tuple[np.ndarray, np.ndarray] | None:
        """Each row's sums of each value over its pairs with the other set, if a loop gives them."""
        return None

    def tile_of_rows(
        self, a: Rows, b: Rows, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        """`tile`, for a kernel that may read more than the first field."""
        return self.tile(a[0], b[0], dtype, skipped)


class PairKernel(TileKernel):
    """A kernel whose function of the distance is compiled. `rate` picks it (see `tiles`)."""

    rate = 0.0

    def tile(
        self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        squares = tiles.square_tile(self.as_float(a, dtype), self.as_float(b, dtype))
        return [np.exp(-self.rate * squares) if self.rate else np.sqrt(squares, out=squares)]

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        squares = self.squares(one, other)
        return np.exp(-self.rate * squares) if self.rate else np.sqrt(squares)

    def row_sums(self, one: Rows, other: Rows | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum over all pairs of two sets of rows, or over the pairs within one."""
        dtype = self.dtype_for(len(one[0]) * len((other or one)[0]))
        a = read_only(self.as_float(one[0], dtype))
        b = a if other is None else read_only(self.as_float(other[0], dtype))
        spans = np.array([[0, len(a), 0, len(b)]])
        if self.support == "same label":
            (labels, edges), (others, other_edges) = runs(one[1]), runs((other or one)[1])
            _, i, j = np.intersect1d(labels, others, assume_unique=True, return_indices=True)
            spans = np.column_stack([edges[i], edges[i + 1], other_edges[j], other_edges[j + 1]])
        return tiles.sum_pairs(a, b, spans, other is None, self.rate)

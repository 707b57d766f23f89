"""Kernels of the Euclidean distance between rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._utils.errors import BadValue, Undefined
from .._utils.jit import read_only
from .._utils.messages import positive_number
from ..samples.layout import runs
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..samples.values import Magnitude, magnitude
from . import tiles
from .arithmetic import ArithmeticKernel
from .contract import Exact, are_floats

_BANDWIDTH_ROWS = 1000
_LEAST_NARROW_PAIRS = 2**18
_PILOT_BYTES = 32 * 2**20


class Term(NamedTuple):
    """`weight` times the mean of a pair function over the rows of two samples, or of one."""

    first: int
    second: int
    weight: float


class _Geometric(ArithmeticKernel):
    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        gathers = not all(are_floats(sample.fields[0]) for sample in samples)
        return kernel._with(traits=kernel.traits._replace(gathers=gathers)), bound

    def _squares(self, one: Picked, other: Picked) -> np.ndarray:
        return tiles.paired_squares(*map(read_only, (*self._floats(one), *self._floats(other))))

    def _floats(self, slot: Picked) -> tuple[np.ndarray, np.ndarray]:
        """Rows that are floats already are read where they lie."""
        if self.origin is None and slot.rows[0].dtype in (np.float32, np.float64):
            return slot.rows[0], slot.at
        values = slot.field(0)
        dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
        return self.as_float(values, dtype), np.arange(len(values))


class PairKernel(_Geometric):
    """A sum of `terms` in one function of the distance, which `rate` picks (see `tiles`)."""

    terms: tuple[Term, ...]
    rate = 0.0
    features = 0
    """Of a row, once bound."""
    tile_dtype: type[np.floating] = np.float64
    """Tiles stay in float32 where the data lose nothing by it."""

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        fields = [sample.fields[0] for sample in samples]
        narrow = all(
            isinstance(dtype, np.dtype) and np.can_cast(dtype, np.float32)
            for field in fields
            for dtype in field.dtypes
        )
        dtype = np.float32 if narrow else np.float64
        return kernel._with(features=math.prod(fields[0].row_shape), tile_dtype=dtype), bound

    @property
    def tile_nanoseconds(self) -> float:
        """A rough cost of one pair in a tile."""
        return 1 + self.features / 16

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        squares = self._squares(one, other)
        return np.exp(-self.rate * squares) if self.rate else np.sqrt(squares)

    def row_sums(self, one: Rows, other: Rows | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum over all pairs of two sets of rows, or over the pairs within one."""
        dtype = np.float64
        if len(one[0]) * len((other or one)[0]) >= _LEAST_NARROW_PAIRS:  # fewer cost nothing anyway
            dtype = self.tile_dtype  # type: ignore[assignment]
        a = read_only(self.as_float(one[0], dtype))
        b = a if other is None else read_only(self.as_float(other[0], dtype))
        spans = np.array([[0, len(a), 0, len(b)]])
        if self.support == "same label":
            (labels, edges), (others, other_edges) = runs(one[1]), runs((other or one)[1])
            _, i, j = np.intersect1d(labels, others, assume_unique=True, return_indices=True)
            spans = np.column_stack([edges[i], edges[i + 1], other_edges[j], other_edges[j + 1]])
        return tiles.sum_pairs(a, b, spans, other is None, self.rate)


class Distance(PairKernel):
    """The Euclidean distance between two rows.

    Examples
    --------
    The mean side of a triangle with the sides 3, 4 and 5:

    >>> print(f"{ud.ustat(ud.kernels.Distance(), [[0, 0], [3, 0], [0, 4]]):.1f}")
    4.0
    """

    name = "distance"
    degrees = (2,)
    roles = ("vector",)
    usage = "X"
    bounds = (0.0, math.inf)
    terms = (Term(0, 0, 1.0),)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.pair_values(*slots)


class Scatter(PairKernel):
    """On a sample (X, cluster): the distance if two rows share their cluster, else 0.

    Examples
    --------
    Two of the six pairs lie within a cluster, at the distances 1 and 2:

    >>> X, cluster = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.kernels.Scatter(), (X, cluster)):.1f}")
    0.5
    """

    name = "scatter"
    degrees = (2,)
    roles = ("vector", "label")
    usage = "the tuple (X, cluster)"
    bounds = (0.0, math.inf)
    support = "same label"
    terms = (Term(0, 0, 1.0),)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        one, other = slots
        return self.pair_values(one, other) * (one.field(1) == other.field(1))


class Triplet(_Geometric):
    """On a sample (X, label): the triplet error.

    It is 1 if the first row shares its label with the second, not with the third, and yet lies
    farther from the second.

    Examples
    --------
    Of the 24 ordered triples of these rows, 6 are in error:

    >>> X, label = [[0], [2], [1], [3]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.kernels.Triplet(), (X, label)):.2f}")
    0.25
    """

    name = "triplet"
    degrees = (3,)
    symmetric = False
    roles = ("vector", "label")
    usage = "the tuple (X, label)"
    bounds = (0.0, 1.0)
    support = "same and other label"

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        anchor, friend, stranger = slots
        rows = (own for slot in slots for own in self._floats(slot))
        errors = tiles.lies_farther(*map(read_only, rows))
        label = anchor.field(1)
        return errors * ((label == friend.field(1)) & (label != stranger.field(1)))


class _TwoSample(PairKernel):
    degrees = (2, 2)
    roles = ("vector",)
    usage = "X, Y"
    traits = PairKernel.traits._replace(degenerate_at_zero=True)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        x1, x2, y1, y2 = slots
        pair = self.pair_values
        across, within_x, within_y = (term.weight for term in self.terms)
        crossed = pair(x1, y1) + pair(x1, y2) + pair(x2, y1) + pair(x2, y2)
        return across * crossed / 4 + within_x * pair(x1, x2) + within_y * pair(y1, y2)


class Energy(_TwoSample):
    """The unbiased energy distance, 2 d(X, Y) - d(X, X') - d(Y, Y'). It can be negative.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> print(f"{ud.ustat(ud.kernels.Energy(), X, X + 2):.2f}")
    3.31
    """

    name = "energy"
    terms = (Term(0, 1, 2.0), Term(0, 0, -1.0), Term(1, 1, -1.0))

    def exact(self) -> Exact | None:
        return Exact("gaps", self._keys_on_a_line) if self.features == 1 else None


class MMD(_TwoSample):
    """The unbiased squared maximum mean discrepancy of two samples. It can be negative.

    Two rows at the distance d have the similarity exp(-d^2 / (2 bandwidth^2)).

    Parameters
    ----------
    bandwidth : float, optional
        By default the median non-zero distance among 1,000 pooled rows. They are drawn at random
        but not from `rng`, so that every seed estimates the same statistic.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> print(f"{ud.ustat(ud.kernels.MMD(bandwidth=1.0), X, X + 2):.2f}")
    1.50
    """

    name = "mmd"
    bounds = (-2.0, 2.0)
    terms = (Term(0, 1, -2.0), Term(0, 0, 1.0), Term(1, 1, 1.0))

    def __init__(self, bandwidth: float | None = None) -> None:
        self.bandwidth = None if bandwidth is None else positive_number("bandwidth", bandwidth)
        self.traits = self.traits._replace(adapts_to_rows=bandwidth is None)
        if self.bandwidth is not None and not 1e-150 < self.bandwidth < 1e150:
            raise ValueError(f"the bandwidth {bandwidth} has no square in float64; rescale")

    def __repr__(self) -> str:
        return f"MMD(bandwidth={self.bandwidth})"

    @property
    def rate(self) -> float:  # type: ignore[override]
        assert self.bandwidth is not None
        return 0.5 / self.bandwidth**2

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        if self.bandwidth is not None:
            return super().pilot(sizes)
        count = min(sum(sizes), _BANDWIDTH_ROWS, max(_PILOT_BYTES // (8 * self.features), 32))
        pooled = np.random.default_rng(0).choice(sum(sizes), count, replace=False)
        return [pooled[pooled < sizes[0]], pooled[pooled >= sizes[0]] - sizes[0]]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernel = super().calibrate(rows)
        if self.bandwidth is not None:
            return kernel
        from scipy.spatial.distance import pdist  # slow to import

        pooled = np.concatenate([kernel.as_float(part[0]) for part in rows if part])
        distances = pdist(pooled)
        if distances.max() < 1e-150 and magnitude(pooled) == Magnitude.TINY:
            raise BadValue("mmd underflows float64 on these samples; rescale them")
        if not distances.any():
            raise Undefined(
                "mmd has no default bandwidth, because the rows drawn from samples 1 and 2 are "
                "all equal; pass ustat_dask.kernels.MMD(bandwidth=...)"
            )
        return kernel._with(bandwidth=MMD(np.median(distances[distances > 0])).bandwidth)

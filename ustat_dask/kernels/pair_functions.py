"""A user's function of the distance or the inner product of two rows, a tile at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import BadValue
from .._utils.jit import read_only, vectorised
from ..designs.exact.base import Exact, HasExact
from ..designs.exact.dot import InnerProducts
from ..samples.rows import Picked, Rows, concatenate
from ..samples.sample import Sample
from ..tuples import tiles
from ..tuples.tile_kernels import Term, TileKernel

MAX_VALUES = 256
_PROBE_ROWS = 8

Function = Callable[[np.ndarray], ArrayLike]


class PairFunction(TileKernel):
    degrees: tuple[int, ...] = (2,)
    roles = ("vector",)
    usage = "X"
    terms = (Term(0, 0, 1.0),)
    measure: str
    """What the function takes."""

    def __init__(self, function: Function, bounds: tuple[float, float] | None) -> None:
        if not callable(function):
            raise TypeError(f"{type(self).__name__} takes a function, not {function!r}")
        name = getattr(function, "__name__", "<lambda>")
        self.function, self.name = function, f"f({self.measure})" if name == "<lambda>" else name
        low, high = map(float, (-math.inf, math.inf) if bounds is None else bounds)
        if not low < high:
            raise ValueError(f"bounds must be (low, high) with low < high, not {bounds!r}")
        self.bounds = low, high
        fault = f"the function of {{name}} gave NaN or infinity for the {self.measure} of two rows"
        self.traits = self.traits._replace(not_finite=fault)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    def _of_pairs(self, one: Picked, other: Picked) -> np.ndarray:
        """What the function takes; so is `_of_tile`."""
        raise NotImplementedError

    def _of_tile(self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
        raise NotImplementedError

    @property
    def tile_nanoseconds(self) -> float:
        return super().tile_nanoseconds + math.prod(self.shape)

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        return [np.arange(min(n, _PROBE_ROWS)) for n in sizes]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        """Try a few pairs: that gives the number of values, and fails before heavy work."""
        kernel, pooled = (
            super().calibrate(rows),
            concatenate([Rows(own[:1]) for own in rows if own]),
        )
        pairs = np.triu_indices(len(pooled[0]), 1)
        given = np.resize(kernel._of_pairs(*(Picked(pooled, at) for at in pairs)), 7)
        with np.errstate(all="ignore"):
            values, several = kernel._applied(given)
            alone = np.hstack([kernel._applied(given[t : t + 2])[0] for t in (0, 2, 4)])
        if not np.allclose(np.array(values, float)[:, :6], alone, 1e-6, 0, equal_nan=True):
            raise ValueError(
                f"the function of {self.name} must take each {self.measure} by itself, but its "
                "value for one depends on the others in the array"
            )
        return kernel._with(shape=(len(values),) if several else ())

    def _applied(self, given: np.ndarray) -> tuple[list[np.ndarray], bool]:
        """An array for each of the function's values, and whether it may have several."""
        returned = self.function(read_only(given))
        several = isinstance(returned, tuple | list)
        values = [np.asarray(own) for own in (returned if several else [returned])]  # type: ignore[union-attr]
        shapes = [own.shape for own in values]
        if not several and values[0].ndim == 2:
            values, several = list(values[0].T), True
        if not 0 < len(values) <= MAX_VALUES or any(own.shape != given.shape for own in values):
            raise ValueError(
                f"the function of {self.name} returned the shape {', '.join(map(str, shapes))} for "
                f"an array of shape {given.shape}. It must return that shape; or, for up to "
                f"{MAX_VALUES} values, a tuple of such arrays or the shape ({len(given)}, values)"
            )
        if any(own.dtype.kind not in "biuf" for own in values) or np.ma.is_masked(returned):
            raise TypeError(f"the function of {self.name} must return plain real numbers")
        return values, several

    def _checked(self, given: np.ndarray) -> list[np.ndarray]:
        (values, _), (low, high) = self._applied(given), self.bounds
        if len(values) != math.prod(self.shape):
            raise ValueError(f"the function of {self.name} does not always return as many values")
        for own in values:
            if (low > -math.inf and own.min() < low) or (high < math.inf and own.max() > high):
                raise BadValue(
                    f"the kernel {self.name} gave a value outside its bounds {low, high}"
                )
        return values

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        values = np.array(self._checked(self._of_pairs(one, other)), float)
        return values.T if self.shape else values[0]

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.pair_values(*slots)

    def tile(
        self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        given = self._of_tile(a, b, dtype)
        if skipped is not None:  # the function need not take a row with itself
            given[skipped] = given.flat[skipped.argmin()]
        return [own.reshape(given.shape) for own in self._checked(given.reshape(-1))]


class OfDistance(PairFunction):
    """A function of the Euclidean distance between two rows, at the speed of matrix products.

    Parameters
    ----------
    function : callable
        It takes an array of distances, and returns an array of the same shape. For several values
        it returns a tuple of such arrays, or stacks them on a last axis.
    bounds : (float, float), optional
        Its range, to which intervals are clipped. A value outside it is an error.

    Examples
    --------
    Two of the three sides of this triangle are shorter than 4.5:

    >>> near = ud.kernels.OfDistance(lambda d: d < 4.5)
    >>> print(f"{ud.ustat(near, [[0, 0], [3, 0], [0, 4]]):.2f}")
    0.67
    """

    measure = "distance"

    def __init__(self, function: Function, *, bounds: tuple[float, float] | None = None) -> None:
        super().__init__(function, bounds)

    def _of_pairs(self, one: Picked, other: Picked) -> np.ndarray:
        return np.sqrt(self.squares(one, other))

    def _of_tile(self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
        squares = tiles.square_tile(self.as_float(a, dtype), self.as_float(b, dtype))
        return np.sqrt(squares, out=squares)


class OfDot(PairFunction):
    """A function of the inner product of two rows, at the speed of matrix products.

    Parameters
    ----------
    function : callable
        It takes an array of inner products, and returns what that of `OfDistance` does.
    normalize : bool, default False
        Scale each row to the length 1 first, so that the function gets cosines.
    bounds : (float, float), optional
        Its range, to which intervals are clipped. A value outside it is an error.

    Examples
    --------
    >>> alike = ud.kernels.OfDot(lambda cosine: cosine > 0.5, normalize=True)
    >>> print(f"{ud.ustat(alike, [[1, 0], [2, 1], [-1, 3]]):.2f}")
    0.33
    """

    measure = "inner product"

    def __init__(
        self,
        function: Function,
        normalize: bool = False,
        *,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        self.normalize = bool(normalize)
        self.measure = "cosine" if normalize else self.measure
        super().__init__(function, bounds)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        """The kernel for these samples. Unlike a distance, it must not shift large integers."""
        kernel, bound = super().bind(samples)
        return kernel._with(
            _wide_integers=False, traits=kernel.traits._replace(gathers=True)
        ), bound

    def _points(self, values: np.ndarray, dtype: type[np.floating] = np.float64) -> np.ndarray:
        points = values.astype(dtype, copy=False)
        return unit_rows(points) if self.normalize else points

    def _in_range(self, products: np.ndarray) -> np.ndarray:
        return np.clip(products, -1, 1, out=products) if self.normalize else products

    def _of_pairs(self, one: Picked, other: Picked) -> np.ndarray:
        return self._in_range(
            np.einsum("tf,tf->t", *(self._points(s.field(0)) for s in (one, other)))
        )

    @np.errstate(over="ignore", invalid="ignore")
    def _of_tile(self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating]) -> np.ndarray:
        if dtype == np.float32 and not (self.normalize or tiles.suit_float32(a, b)):
            dtype = np.float64
        one = self._points(a, dtype)
        return self._in_range(one @ (one if a is b else self._points(b, dtype)).T)


class Cosine(OfDot, HasExact):
    """The cosine of the angle between two rows. Its complete statistic takes two scans.

    Examples
    --------
    >>> print(f"{ud.ustat(ud.kernels.Cosine(), [[1, 0], [0, 2], [3, 0]]):.2f}")
    0.33
    """

    name = "cosine"

    def __init__(self) -> None:
        super().__init__(np.asarray, normalize=True, bounds=(-1, 1))
        self.name = "cosine"

    def __repr__(self) -> str:
        return "Cosine()"

    def pilot(self, sizes: Sequence[int]) -> None:  # type: ignore[override]
        return None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self

    def _checked(self, given: np.ndarray) -> list[np.ndarray]:
        return [given]

    def exact(self) -> Exact:
        return InnerProducts(self._unit_rows)

    def _unit_rows(self, rows: Rows) -> list[np.ndarray]:
        return [self._points(rows[0])]


def unit_rows(points: np.ndarray) -> np.ndarray:
    out = np.empty(points.shape, points.dtype)
    if not _to_unit_length(read_only(points), out):
        raise BadValue("a row of zeros has no direction, and so no cosine; drop such rows")
    return out


@vectorised
def _to_unit_length(points: np.ndarray, out: np.ndarray) -> bool:
    for i in range(len(points)):
        row, own, square = points[i], out[i], 0.0
        for f in range(len(row)):
            square += np.float64(row[f]) * np.float64(row[f])
        unit = 1.0
        if not 1e-280 < square < 1e280:
            unit, square = np.float64(np.abs(row).max()), 0.0
            if not unit:
                return False
            for f in range(len(row)):
                square += (row[f] / unit) ** 2
        scale = 1 / np.sqrt(square) / unit
        for f in range(len(row)):
            own[f] = row[f] * scale
    return True


@_to_unit_length.in_numpy(5)
def _(points: np.ndarray, out: np.ndarray) -> bool:
    units = np.abs(points).max(axis=1, keepdims=True).astype(float)
    scaled = points / units
    out[:] = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    return bool(units.all())

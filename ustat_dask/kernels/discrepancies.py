"""How far the distributions of two samples lie apart."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from .._utils.errors import BadValue, Undefined, present
from .._utils.messages import positive_number
from ..designs.exact.base import Exact
from ..designs.exact.gaps import Distances
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..samples.values import Magnitude, magnitude
from ..tuples.tile_kernels import PairKernel, Term, TileKernel
from .pair_functions import OfDistance, OfDot, PairFunction

_BANDWIDTH_ROWS = 1000
_PILOT_BYTES = 32 * 2**20
_BASES = "gaussian", "polynomial"
_MMD_TERMS = Term(0, 1, -2.0), Term(0, 0, 1.0), Term(1, 1, 1.0)


def bandwidth_rows(rows: int, features: int) -> np.ndarray:
    """The rows that give the default bandwidth. They are the same for every seed."""
    count = min(rows, _BANDWIDTH_ROWS, max(_PILOT_BYTES // (8 * features), 32))
    return np.random.default_rng(0).choice(rows, count, replace=False)


def median_distance(points: np.ndarray, name: str) -> float:
    """The median of the distances that are not 0; or 0 if all are."""
    from scipy.spatial.distance import pdist  # slow to import

    distances = pdist(points)
    if distances.max() < 1e-150 and magnitude(points) == Magnitude.TINY:
        raise BadValue(f"{name} underflows float64 on these samples; rescale them")
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


class _TwoSample(TileKernel):
    degrees = (2, 2)
    roles = ("vector",)
    usage = "X, Y"
    traits = TileKernel.traits._replace(degenerate_at_zero=True)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        x1, x2, y1, y2 = slots
        pair = self.pair_values
        across, within_x, within_y = (term.weight for term in self.terms)
        crossed = pair(x1, y1) + pair(x1, y2) + pair(x2, y1) + pair(x2, y2)
        return across * crossed / 4 + within_x * pair(x1, x2) + within_y * pair(y1, y2)


class Energy(_TwoSample, PairKernel):
    """The unbiased energy distance, 2 d(X, Y) - d(X, X') - d(Y, Y'). It can be negative.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> print(f"{ud.ustat(ud.kernels.Energy(), X, X + 2):.2f}")
    3.31
    """

    name = "energy"
    power = 1
    terms = (Term(0, 1, 2.0), Term(0, 0, -1.0), Term(1, 1, -1.0))

    def exact(self) -> Exact | None:
        return Distances(self._keys_on_a_line) if self.features == 1 else None


class MMD(_TwoSample, PairKernel):
    """The unbiased squared maximum mean discrepancy of two samples. It can be negative.

    By default, two rows at the distance d have the similarity exp(-d^2 / (2 bandwidth^2)).

    Parameters
    ----------
    bandwidth : float, optional
        By default the median non-zero distance among 1,000 pooled rows. They are drawn at random
        but not from `rng`, so that every seed estimates the same statistic.
    base : {"gaussian", "polynomial"}, OfDistance or OfDot, default "gaussian"
        The similarity. "polynomial" is (x.y / features + 1)^3, which gives the kernel inception
        distance (KID).

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> print(f"{ud.ustat(ud.kernels.MMD(bandwidth=1.0), X, X + 2):.2f}")
    1.50
    """

    name = "mmd"
    bounds = (-2.0, 2.0)
    terms = _MMD_TERMS

    base: str | PairFunction = "gaussian"

    def __init__(
        self, bandwidth: float | None = None, *, base: str | OfDistance | OfDot = "gaussian"
    ) -> None:
        if not isinstance(base, PairFunction) and not (isinstance(base, str) and base in _BASES):
            raise TypeError(
                f"base must be 'gaussian', 'polynomial', or a function wrapped in OfDistance or "
                f"OfDot, which tells what it is a function of; not {base!r}"
            )
        if bandwidth is not None and base != "gaussian":
            raise ValueError("only the base 'gaussian' has a bandwidth")
        self.base = base
        self.bandwidth = None if bandwidth is None else positive_number("bandwidth", bandwidth)
        self.traits = self.traits._replace(adapts_to_rows=bandwidth is None)
        if self.bandwidth is not None and not 1e-150 < self.bandwidth < 1e150:
            raise ValueError(f"the bandwidth {bandwidth} has no square in float64; rescale")

    def __repr__(self) -> str:
        gaussian = self.base == "gaussian"
        return f"MMD(bandwidth={self.bandwidth})" if gaussian else f"MMD(base={self.base!r})"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        if self.base == "gaussian":
            return kernel, bound
        if isinstance(self.base, PairFunction):
            return _OfSimilarity(self.base).bind(samples)  # type: ignore[return-value]
        return _OfSimilarity(OfDot(_Cubic(kernel.features)))._with(name="kid").bind(samples)  # type: ignore[return-value]

    @property
    def rate(self) -> float:  # type: ignore[override]
        return 0.5 / present(self.bandwidth) ** 2

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        if self.bandwidth is not None:
            return super().pilot(sizes)
        pooled = bandwidth_rows(sum(sizes), self.features)
        return [pooled[pooled < sizes[0]], pooled[pooled >= sizes[0]] - sizes[0]]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernel = super().calibrate(rows)
        if self.bandwidth is not None:
            return kernel
        pooled = np.concatenate([kernel.as_float(part[0]) for part in rows if part])
        if not (bandwidth := median_distance(pooled, "mmd")):
            raise Undefined(
                "mmd has no default bandwidth, because the rows drawn from samples 1 and 2 are "
                "all equal; pass ustat_dask.kernels.MMD(bandwidth=...)"
            )
        return kernel._with(bandwidth=MMD(bandwidth).bandwidth)


class _OfSimilarity(_TwoSample):
    """MMD with a user's function, which takes each of its steps."""

    name = "mmd"
    terms = _MMD_TERMS

    def __init__(self, base: PairFunction) -> None:
        self.base = base

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        base = self.base._with(degrees=self.degrees, usage=self.usage).bind(samples)[0]
        traits = kernel.traits._replace(
            gathers=base.traits.gathers, not_finite=base.traits.not_finite
        )
        return kernel._with(base=base, traits=traits), bound

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.base.pilot(sizes)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        base = self.base.calibrate(rows)
        traits = self.traits._replace(adapts_to_rows=base.traits.adapts_to_rows)
        return self._with(base=base, shape=base.shape, traits=traits)

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        return self.base.pair_values(one, other)

    def tile(
        self, a: np.ndarray, b: np.ndarray, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        return self.base.tile(a, b, dtype, skipped)


class KID(MMD):
    """The kernel inception distance: `MMD(base="polynomial")`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 8))
    >>> print(f"{ud.ustat(ud.kernels.KID(), X[:250], X[250:] + 1):.0f}")
    8
    """

    name = "kid"

    def __init__(self) -> None:
        super().__init__(base="polynomial")


class _Cubic:
    def __init__(self, features: int) -> None:
        self.features = features

    def __call__(self, products: np.ndarray) -> np.ndarray:
        shifted = products / self.features
        shifted += 1
        cubes = shifted * shifted
        cubes *= shifted
        return cubes

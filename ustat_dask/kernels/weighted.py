"""Sampling weights for any kernel H: the ratio U(H w...w) / U(w...w)."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from .._utils.errors import Undefined
from ..designs.exact.base import Exact, HasExact, exact_of
from ..samples.rows import Picked, Rows, take
from ..samples.sample import Sample, in_stored_order
from ..tuples.contract import MAX_DEGREE, Kernel, evaluate
from ..tuples.tile_kernels import TileKernel
from .means import OfKernel

_PROBE_TUPLES = 32
_PROBE_ROWS = _PROBE_TUPLES + MAX_DEGREE
_WEIGHT, _WEIGHTED_VALUE, _VALUE = range(3)


class WeightedMean(OfKernel, HasExact):
    """The weighted mean of a kernel H.

    H is centred and scaled by a few of its values, and the weights by a few of theirs, so that
    no column overflows or drowns another. The plain value tells whether H itself is rare.
    """

    column_names = ("weight", "weighted value", "value")
    counted_column = _WEIGHT
    weighted = True
    centre: np.ndarray
    scale: np.ndarray
    probed_weights: list[float]
    """Per sample, the largest weight of the rows that calibration saw."""

    def __init__(self, kernel: Kernel, has_weights: Sequence[bool]) -> None:
        super().__init__(kernel)
        self.has_weights = tuple(has_weights)

    def _take(self, kernel: Kernel) -> None:
        super()._take(kernel)
        of_pairs = kernel.degrees == (2,) and kernel.support == "all"
        self.on_tiles = kernel if isinstance(kernel, TileKernel) and of_pairs else None

    def _scaled(self, k: int, weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float64) / (self.probed_weights[k] or 1)

    def tile(
        self, a: Rows, b: Rows, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        weights = np.ones((len(a[0]), len(b[0])))
        if self.has_weights[0]:
            weights = np.outer(*(self._scaled(0, own.named["weight"]) for own in (a, b)))
        columns = []
        for values, centre, scale in zip(
            super().tile(a, b, dtype, skipped), self.centre, self.scale
        ):
            values = np.subtract(values, centre, dtype=np.float64)
            values *= 1 / scale
            columns += [weights, values * weights, values]
        return columns

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        weights = np.ones(len(slots[0].at))
        for slot, k in zip(slots, self.slots):
            if self.has_weights[k]:
                weights *= self._scaled(k, slot.named("weight"))
        out = np.empty((len(weights), *self.means_shape))
        out[:, :, _WEIGHT] = weights[:, None]
        out[:, :, _VALUE] = (evaluate(self.kernel, slots) - self.centre) / self.scale
        out[:, :, _WEIGHTED_VALUE] = out[:, :, _VALUE] * weights[:, None]
        return out.reshape(len(out), -1)

    def finalize(self, means: np.ndarray) -> np.ndarray:
        value = self.centre + self.scale * self._ratio(means)
        # Rounding may carry a value at a bound past it.
        inside = np.clip(value, *self.bounds)
        return np.where(np.abs(value - inside) < 1e-12 * self.scale, inside, value)

    def gradient(self, means: np.ndarray) -> np.ndarray:
        gradient = np.zeros_like(means)
        gradient[..., _WEIGHT], gradient[..., _WEIGHTED_VALUE] = -self._ratio(means), 1
        return gradient * (self.scale / means[..., _WEIGHT])[..., None]

    def undefined(self, means: np.ndarray) -> np.ndarray:
        return ~(means[..., 0, _WEIGHT] > 0)

    def _ratio(self, means: np.ndarray) -> np.ndarray:
        if self.undefined(means).any():
            weighted = [k for k, has in enumerate(self.has_weights) if has]
            suspects = [k for k in weighted if not self.probed_weights[k]] or weighted
            names = " or ".join(self.sample_names[k] for k in suspects)
            raise Undefined(
                f"the weights of {names} are all zero, or so nearly all that no tuple drawn has any"
            )
        return means[..., _WEIGHTED_VALUE] / means[..., _WEIGHT]

    def rare(self, rare_columns: np.ndarray) -> np.ndarray:
        """Either the kernel or a positive weight can be the rare event."""
        return rare_columns[:, _VALUE] | rare_columns[:, _WEIGHTED_VALUE]

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = self.kernel.bind(samples)
        # Weighted tuples are drawn whatever their labels, so labels need not be counted.
        return self.with_kernel(kernel), list(map(in_stored_order, bound))

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        own = self.kernel.pilot(sizes) or [np.zeros(0, int)] * len(sizes)
        return [np.append(numbers, np.arange(_PROBE_ROWS) % n) for numbers, n in zip(own, sizes)]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        own = [take(fields, slice(None, -_PROBE_ROWS)) for fields in rows]
        kernel = self.kernel
        if any(len(fields[0]) for fields in own):
            kernel = kernel.calibrate([fields if fields.size else Rows() for fields in own])
        slots = [
            Picked(rows[k], len(own[k][0]) + np.arange(_PROBE_TUPLES) + s)
            for k, degree in enumerate(self.degrees)
            for s in range(degree)
        ]
        values = self._probed(kernel, slots)
        centre = np.sort(values, axis=0)[len(values) // 2]
        scale = np.abs(values - centre).max(axis=0)
        scale = np.where(scale > 0, scale, np.where(centre, np.abs(centre), 1.0))
        if (exact := self.with_kernel(kernel).exact()) is not None and exact.counts_signs:
            centre, scale = 0 * centre, np.ones_like(scale)  # a sort counts the signs as they are
        weights = [1.0 if each.weight is None else float(each.weight.max()) for each in rows]
        return self.with_kernel(kernel).replaced(centre=centre, scale=scale, probed_weights=weights)

    def _probed(self, kernel: Kernel, slots: Sequence[Picked]) -> np.ndarray:
        return evaluate(kernel, slots)

    def uncentred(self) -> Self:
        return self.replaced(centre=0 * self.centre, scale=np.abs(self.centre) + self.scale)

    def exact(self) -> Exact | None:
        exact = exact_of(self.kernel)
        return exact and exact.with_weights()

    @property
    def reserved_width(self) -> int:
        return self.width + 1 + len(self.degrees)

    @property
    def row_bytes(self) -> int:
        return self.traits.row_bytes + 8 * sum(self.degrees)

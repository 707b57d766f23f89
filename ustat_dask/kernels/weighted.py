"""Sampling weights for any kernel: the ratio U(H w...w) / U(w...w).

Designs know nothing of ratios. They estimate the numerator, the denominator and their sum as
plain columns on the same tuples, and the three variances give the covariance that the ratio's
error needs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from .._utils.errors import Undefined
from ..samples.rows import Picked, Rows, take
from ..samples.sample import Sample, check_field
from .contract import MAX_DEGREE, Kernel
from .exact.algorithm import Algorithm

_PROBE_TUPLES = 32
_PROBE_ROWS = _PROBE_TUPLES + MAX_DEGREE


class Weighted(Kernel):
    """A weighted sample has its weights as one more field.

    The columns are H w, H w + w and H for each statistic, then w, then each sample's weights.
    H is centred and scaled, so that neither part of the sum drowns the other.
    """

    def __init__(self, inner: Kernel, weighted: Sequence[bool]) -> None:
        self.inner, self.weighted = inner, tuple(weighted)
        self.name, self.bounds = inner.name, inner.bounds
        self.degenerate_at_zero = inner.degenerate_at_zero

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        inner, plain = self.inner.bind(
            [
                replace(s, fields=s.fields[:-1]) if has else s
                for s, has in zip(samples, self.weighted)
            ]
        )
        bound = []
        for sample, checked, has in zip(samples, plain, self.weighted):
            # Weighted tuples are drawn whatever their labels, so labels need not be counted.
            roles = tuple("class" if role == "label" else role for role in checked.roles)
            if has:
                check_field(sample.fields[-1], "weight")
            bound.append(replace(sample, roles=(*roles, "weight") if has else roles))  # type: ignore[arg-type]
        kernel = self._with(
            degrees=inner.degrees,
            symmetric=inner.symmetric,
            row_bytes=inner.row_bytes + 8 * len(inner.slots),
            names=[sample.name for sample in samples],
        )
        return kernel._around(inner), bound

    names: list[str]
    centre: np.ndarray
    scale: np.ndarray
    units: list[float]

    def _around(self, inner: Kernel) -> Self:
        shape = (3 * inner.width + 1 + len(self.weighted),)
        return self._with(inner=inner, shape=shape, cautions=inner.cautions)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.inner.shape

    def exact(self) -> Algorithm | None:
        return self.inner.exact_weighted(self.weighted)

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray]:
        own = self.inner.pilot(sizes) or [np.zeros(0, int)] * len(sizes)
        return [np.append(numbers, np.arange(_PROBE_ROWS) % n) for numbers, n in zip(own, sizes)]

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        plain = [fields[:-1] if has else fields for fields, has in zip(rows, self.weighted)]
        own = [take(fields, slice(None, -_PROBE_ROWS)) for fields in plain]
        inner = self.inner
        if any(len(fields[0]) for fields in own):
            inner = inner.calibrate([fields if len(fields[0]) else () for fields in own])
        tuples = np.arange(_PROBE_TUPLES)
        firsts = [inner.slots.index(k) for k in inner.slots]
        values = inner.evaluate(
            [
                Picked(plain[k], len(own[k][0]) + tuples + s - firsts[s])
                for s, k in enumerate(inner.slots)
            ]
        )
        centre = np.sort(values, axis=0)[_PROBE_TUPLES // 2]
        scale = np.abs(values - centre).max(axis=0)
        scale = np.where(scale > 0, scale, np.where(centre, np.abs(centre), 1.0))
        units = [
            float(fields[-1].max() or 1) if has else 1.0 for fields, has in zip(rows, self.weighted)
        ]
        return self._around(inner)._with(centre=centre, scale=scale, units=units)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        q, count = self.inner.width, len(slots[0].at)
        out = np.ones((self.width, count))
        product, plain = out[3 * q], []
        for slot, k in zip(slots, self.slots):
            plain.append(Picked(slot.rows[:-1], slot.at) if self.weighted[k] else slot)
            if self.weighted[k]:
                weights = slot.field(-1).astype(np.float64) / self.units[k]
                product *= weights
                out[3 * q + 1 + k] *= weights
        out[2 * q : 3 * q] = ((self.inner.evaluate(plain) - self.centre) / self.scale).T
        out[:q] = out[2 * q : 3 * q] * product
        out[q : 2 * q] = out[:q] + product
        return np.ascontiguousarray(out.T)

    def ratio(self, means: np.ndarray) -> np.ndarray:
        q = self.inner.width
        if not means[3 * q] > 0:
            name = self.names[int(np.argmin(means[3 * q + 1 :]))]
            raise Undefined(
                f"the weights of {name} are all zero, or so nearly all that no tuple drawn has any"
            )
        # Rounding may carry a value at a bound past it.
        value = self.centre + self.scale * means[:q] / means[3 * q]
        inside = np.clip(value, *self.bounds)
        return np.where(np.abs(value - inside) < 1e-12 * self.scale, inside, value)

    def ratio_variance(self, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        q = self.inner.width
        ratio, top, both, bottom = (
            means[:q] / means[3 * q],
            variances[:q],
            variances[q : 2 * q],
            variances[3 * q],
        )
        variance = top - ratio * (both - top - bottom) + ratio**2 * bottom
        rounding = 1e-12 * (np.abs(top) + ratio**2 * abs(bottom))
        return (
            np.where(np.abs(variance) <= rounding, 0, variance) * (self.scale / means[3 * q]) ** 2
        )

"""Kernels that only compare values, and compare them as they are."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from ..samples.rows import Picked
from ..samples.sample import Sample
from .contract import Kernel


def compare(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sign of a - b, without subtracting."""
    if (a.dtype.kind == "f") != (b.dtype.kind == "f"):
        integers = b if a.dtype.kind == "f" else a
        # NumPy would round the integers to float64; Python compares the two exactly.
        if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
            a, b = a.astype(object), b.astype(object)
    return (a > b).view(np.int8) - (a < b).view(np.int8)


class Kendall(Kernel):
    """sign(x - x') sign(y - y') on a sample (x, y): Kendall's tau-a."""

    name = "kendall"
    degrees = (2,)
    roles = ("order", "order")
    usage = "the tuple (x, y)"
    bounds = (-1.0, 1.0)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        (x1, y1), (x2, y2) = (slot.gathered() for slot in slots)
        return compare(x1, x2) * compare(y1, y2)


class VUS(Kernel):
    """1 if one score per class, lowest class first, increases: the volume under the ROC surface.

    Ties are broken at random, so a run of r equal scores counts 1/r!.
    """

    name = "vus"
    degrees: tuple[int, ...] = ()
    roles = ("order",)
    usage = "scores per class, lowest class first"
    bounds = (0.0, 1.0)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        if not self.degrees:
            if len(samples) < 2:
                raise ValueError(f"vus takes 2 samples or more ({self.usage}), not {len(samples)}")
            return self._with(degrees=(1,) * len(samples)).bind(samples)
        bound = super().bind(samples)
        for one, other in pairwise(sample.fields[0] for sample in samples):
            if _scale(one.dtypes[0]) != _scale(other.dtypes[0]):
                raise TypeError(
                    f"{one.name} ({one.dtypes[0]}) and {other.name} ({other.dtypes[0]}) "
                    "are not on one scale, so they cannot be compared"
                )
        return bound

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        values = np.ones(len(slots[0].at))
        run = np.ones(len(values))
        for lower, higher in pairwise(slot.field(0) for slot in slots):
            sign = compare(higher, lower)
            run = run * (sign == 0) + 1
            values *= (sign >= 0) / run
        return values


class AUC(VUS):
    """1 if a negative's score is below a positive's, 1/2 if they are equal."""

    name = "auc"
    degrees = (1, 1)
    usage = "negatives, positives"


def _scale(dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        return list(dtype.categories)
    return dtype.kind if dtype.kind in "mM" else "numbers"

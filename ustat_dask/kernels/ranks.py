"""Kernels that only compare values, and compare them as they are."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Self

import numpy as np

from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from .contract import Kernel
from .exact.algorithm import Table
from .exact.ordering import Ordering
from .exact.plane import Plane
from .exact.two_classes import TwoClasses
from .keys import common_type, key_bytes, order_keys


def compare(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sign of a - b, without subtracting."""
    if (a.dtype.kind == "f") != (b.dtype.kind == "f"):
        integers = b if a.dtype.kind == "f" else a
        # NumPy would round the integers to float64; Python compares the two exactly.
        if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
            a, b = a.astype(object), b.astype(object)
    return (a > b).view(np.int8) - (a < b).view(np.int8)


class RankKernel(Kernel):
    key_types: list[np.dtype]
    """Per field, the type in which the samples' values are sorted together."""
    field_names: list[str]

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        by_field = list(zip(*(sample.fields for sample in samples)))
        ordered = [fields for fields, role in zip(by_field, bound[0].roles) if role == "order"]
        for one, other in chain.from_iterable(map(pairwise, ordered)):
            if one.ranked.scale != other.ranked.scale:
                raise TypeError(
                    f"{one.name} ({one.dtypes[0]}) and {other.name} ({other.dtypes[0]}) "
                    "are not on one scale, so they cannot be compared"
                )
        return kernel._with(
            key_types=[common_type([field.ranked.dtype for field in own]) for own in ordered],
            field_names=[" and ".join(field.name for field in fields) for fields in by_field],
        ), bound

    def order_keys(self, rows: Rows, f: int) -> np.ndarray:
        return order_keys(rows[f], self.key_types[f], self.field_names[f])


def ordering(
    table: Callable[[int, Rows], Table],
    class_names: Sequence[str],
    key_type: np.dtype,
    weighted: bool = False,
    paired: bool = False,
) -> Ordering:
    algorithm = Ordering(table, len(class_names), weighted, 1 + paired)
    if len(class_names) == 2 and not weighted and not paired:
        algorithm = TwoClasses(table, 2)
        algorithm.sent_bytes = key_bytes(key_type) // 2
        algorithm.working_bytes = 2 * key_bytes(key_type) + 2
    algorithm.class_names = class_names
    return algorithm


class Kendall(RankKernel):
    """sign(x - x') sign(y - y') on a sample (x, y): Kendall's tau-a."""

    name = "kendall"
    degrees = (2,)
    roles = ("order", "order")
    usage = "the tuple (x, y)"
    bounds = (-1.0, 1.0)

    def exact(self) -> Plane:
        return Plane(self._table, "tau-a")

    def _table(self, k: int, rows: Rows) -> Table:
        return self.order_keys(rows, 0), self.order_keys(rows, 1), np.ones(len(rows[0]), bool)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        (x1, y1), (x2, y2) = (slot.gathered() for slot in slots)
        return compare(x1, x2) * compare(y1, y2)


class VUS(RankKernel):
    """1 if one score per class, lowest class first, increases: the volume under the ROC surface.

    Ties are broken at random, so a run of r equal scores counts 1/r!.
    """

    name = "vus"
    degrees: tuple[int, ...] = ()
    roles = ("order",)
    usage = "scores per class, lowest class first"
    bounds = (0.0, 1.0)
    paired = False

    def against_baseline(self) -> Self:
        """On samples (score, baseline): the statistic of the first, less that of the second."""
        name = f"{self.name} difference"
        return self._with(paired=True, name=name, roles=("order", "order"), bounds=(-1.0, 1.0))

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        if not self.degrees:
            if len(samples) < 2:
                raise ValueError(f"vus takes 2 samples or more ({self.usage}), not {len(samples)}")
            return self._with(degrees=(1,) * len(samples)).bind(samples)
        kernel, bound = super().bind(samples)
        return kernel._with(names=[sample.name for sample in samples]), bound

    names: list[str]

    def exact(self) -> Ordering:
        return self._ordering(weighted=False)

    def exact_weighted(self, weighted: Sequence[bool]) -> Ordering:
        return self._ordering(weighted=True)

    def _ordering(self, weighted: bool) -> Ordering:
        table = partial(self._table, weighted)
        return ordering(table, self.names, self.key_types[0], weighted, self.paired)

    def _table(self, weighted: bool, k: int, rows: Rows) -> Table:
        scores, count = len(self.key_types), len(rows[0])
        table = *(self.order_keys(rows, f) for f in range(scores)), np.full(count, k, np.uint8)
        if not weighted:
            return table
        return (*table, rows[-1].astype(np.float64) if len(rows) > scores else np.ones(count))

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        values = self._increasing(slots, 0)
        return values - self._increasing(slots, 1) if self.paired else values

    def _increasing(self, slots: Sequence[Picked], f: int) -> np.ndarray:
        values = np.ones(len(slots[0].at))
        run = np.ones(len(values))
        for lower, higher in pairwise(slot.field(f) for slot in slots):
            sign = compare(higher, lower)
            run = run * (sign == 0) + 1
            values *= (sign >= 0) / run
        return values


class AUC(VUS):
    """1 if a negative's score is below a positive's, 1/2 if they are equal."""

    name = "auc"
    degrees = (1, 1)
    usage = "the scores of negatives, then of positives; ustat_dask.auc or --by takes labels"

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        if sizes[0] != sizes[1] or not 20 <= sizes[0] <= 10**7:
            return None
        return [np.linspace(0, sizes[0] - 1, 64).astype(np.int64)] * 2

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        """Labels and scores, as other libraries take them, would pass for two samples of scores."""
        first, second = (sample[0] for sample in rows)
        binary = first.dtype.kind in "biuf" and np.isin(first, (-1, 0, 1)).all()
        if not binary or len(np.unique(first)) > 2 or len(np.unique(second)) < 8:
            return self
        caution = (
            "auc: sample 1 looks like labels. This kernel takes the scores of the negatives, then "
            "those of the positives; for labels and scores call ustat_dask.auc(y_true, y_score)."
        )
        return self._with(cautions=(caution,))

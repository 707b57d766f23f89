"""Kernels that only compare values, and compare them as they are."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np

from ..designs.exact.agreement import Agreement
from ..designs.exact.base import Exact, HasExact
from ..designs.exact.increasing import Increasing
from ..ranks.keys import common_type, order_keys
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..tuples.contract import Kernel


def compare(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sign of a - b, without subtracting."""
    if (a.dtype.kind == "f") != (b.dtype.kind == "f"):
        integers = b if a.dtype.kind == "f" else a
        # NumPy would round the integers to float64; Python compares the two exactly.
        if integers.size and max(-int(integers.min()), int(integers.max())) > 2**53:
            a, b = a.astype(object), b.astype(object)
    return (a > b).view(np.int8) - (a < b).view(np.int8)


class Orders(NamedTuple):
    """How the fields that are only compared become keys that sort alike in every sample."""

    fields: tuple[int, ...] = ()
    dtypes: tuple[np.dtype, ...] = ()
    names: tuple[str, ...] = ()
    falling: bool = False

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Orders":
        fields = tuple(f for f, role in enumerate(samples[0].roles) if role == "order")
        compared = [[sample.fields[f] for sample in samples] for f in fields]
        for one, other in chain.from_iterable(map(pairwise, compared)):
            if one.ranked.scale != other.ranked.scale:
                raise TypeError(
                    f"{one.name} ({one.dtypes[0]}) and {other.name} ({other.dtypes[0]}) "
                    "are not on one scale, so they cannot be compared"
                )
        dtypes = tuple(common_type([field.ranked.dtype for field in own]) for own in compared)
        names = tuple(" and ".join(field.name for field in own) for own in compared)
        return cls(fields, dtypes, names)

    def keys(self, rows: Rows) -> list[np.ndarray]:
        each = zip(self.fields, self.dtypes, self.names)
        keys = [order_keys(rows[f], dtype, name) for f, dtype, name in each]
        return [~own for own in keys] if self.falling else keys

    @property
    def read(self) -> tuple[Callable[[Rows], list[np.ndarray]], int]:
        """The first arguments of an exact algorithm that sorts by these keys."""
        return self.keys, len(self.fields)


class RankKernel(Kernel, HasExact):
    orders = Orders()

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = super().bind(samples)
        return kernel._with(orders=Orders.of(bound)), bound


class Kendall(RankKernel):
    """sign(x - x') sign(y - y') on a sample (x, y): Kendall's tau-a.

    Examples
    --------
    >>> print(f"{ud.ustat(ud.kernels.Kendall(), ([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])):.1f}")
    0.6
    """

    name = "kendall"
    degrees = (2,)
    roles = ("order", "order")
    usage = "the tuple (x, y)"
    bounds = (-1.0, 1.0)

    def exact(self) -> Exact:
        return Agreement(*self.orders.read)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        (x1, y1), (x2, y2) = (slot.gathered() for slot in slots)
        return compare(x1, x2) * compare(y1, y2)


class VUS(RankKernel):
    """1 if one score per class, lowest class first, increases: the volume under the ROC surface.

    Ties are broken at random, so a run of r equal scores counts 1/r!.

    See Also
    --------
    ustat_dask.vus : The same statistic from labels and scores.

    Examples
    --------
    >>> print(f"{ud.ustat(ud.kernels.VUS(), [1, 4], [3, 5], [6, 7]):.2f}")
    0.75
    """

    name = "vus"
    degrees: tuple[int, ...] = ()
    roles = ("order",)
    usage = "scores per class, lowest class first"
    bounds = (0.0, 1.0)

    @property
    def paired(self) -> bool:
        return self.traits.paired

    def against_baseline(self) -> Self:
        """The kernel for samples (score, baseline): the statistic of the first, less the
        second's.
        """
        name, traits = f"{self.name} difference", self.traits._replace(paired=True)
        return self._with(traits=traits, name=name, roles=("order", "order"), bounds=(-1.0, 1.0))

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        if not self.degrees:
            if len(samples) < 2:
                raise ValueError(f"vus takes 2 samples or more ({self.usage}), not {len(samples)}")
            return self._with(degrees=(1,) * len(samples)).bind(samples)
        return super().bind(samples)

    def exact(self) -> Exact:
        return Increasing(*self.orders.read)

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
    """1 if a negative's score is below a positive's, 1/2 if they are equal.

    See Also
    --------
    ustat_dask.auc : The same statistic from labels and scores.

    Examples
    --------
    >>> negatives, positives = [1, 4], [3, 5]
    >>> print(f"{ud.ustat(ud.kernels.AUC(), negatives, positives):.2f}")
    0.75
    """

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
        warning = (
            "auc: sample 1 looks like labels. This kernel takes the scores of the negatives, then "
            "those of the positives; for labels and scores call ustat_dask.auc(y_true, y_score)."
        )
        return self._with(traits=self.traits._replace(warnings=(warning,)))

"""The share of tuples below a quantile. Its error gives the quantile's interval (Woodruff 1952)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..._utils.errors import Undefined
from ...inference.endpoints import reaches, with_endpoints
from ...inference.estimate import Estimate
from ...kernels.means import OfKernel
from ...samples.rows import Picked, Rows
from ...samples.sample import Sample, with_roles
from ...tuples.contract import Kernel, evaluate


class Located(NamedTuple):
    quantiles: np.ndarray
    at: Callable[[np.ndarray], np.ndarray]
    """From shares of the tuples to the values that so many lie below."""


class ShareBelow(OfKernel):
    """The share of the tuples that count below a threshold. One at the threshold is half below."""

    column_names = ("counts", "below")
    thresholds: np.ndarray

    def __init__(self, kernel: Kernel, q: np.ndarray) -> None:
        self.q = q
        super().__init__(kernel)

    def _take(self, kernel: Kernel) -> None:
        if kernel.shape:
            raise ValueError(f"a quantile needs one value a tuple, but {kernel.name} has several")
        super()._take(kernel)
        self.name, self.shape = f"quantile of {kernel.name}", self.q.shape
        self.axes = (("q", self.q.tolist()),) if self.q.ndim else ()
        self.traits = kernel.traits._replace(degenerate_at_zero=False)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernel, bound = self.kernel.bind(samples)
        return self.with_kernel(kernel), [
            with_roles(own, ["class" if role == "label" else role for role in own.roles])
            for own in bound
        ]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.kernel.pilot(sizes)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self.with_kernel(self.kernel.calibrate(rows))

    def _counting(self, slots: Sequence[Picked]) -> np.ndarray | slice:
        """The tuples that a kernel of labels does not skip."""
        if self.kernel.support == "all":
            return slice(None)
        first, second, *third = (slot.field(1) for slot in slots)
        return np.all([first == second, *(first != own for own in third)], axis=0)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        """The kernel's values on the tuples that count."""
        counting, size = self._counting(slots), self.batch
        slots = [Picked(rows, at[counting]) for rows, at in slots]
        batches = (
            evaluate(self.kernel, [Picked(rows, at[top : top + size]) for rows, at in slots])[:, 0]
            for top in range(0, len(slots[0].at), size)
        )
        return np.concatenate([np.zeros(0), *batches])

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        columns, counting = np.zeros((len(slots[0].at), *self.means_shape)), self._counting(slots)
        columns[counting, :, 0] = 1
        columns[counting, :, 1] = (1 - np.sign(self.values(slots)[:, None] - self.thresholds)) / 2
        return columns.reshape(len(columns), -1)

    def finalize(self, means: np.ndarray) -> np.ndarray:
        return means[..., 1] / means[..., 0]

    def gradient(self, means: np.ndarray) -> np.ndarray:
        both = np.stack([-self.finalize(means), np.ones(means.shape[:-1])], axis=-1)
        return both / means[..., :1]

    def rare(self, rare_columns: np.ndarray) -> np.ndarray:
        return rare_columns[:, 1]

    def check_count(self, count: int) -> None:
        if not count:
            raise Undefined(f"no tuple that was tried counts for {self.kernel.name}")

    def concluded(self, share: Estimate, located: Located) -> Estimate:
        """The estimate of the quantiles, from that of the shares below them."""
        error = np.sqrt(np.maximum(share.data_variance, 0) + share.mc_variance)
        reach = reaches(np.broadcast_to(share.data_freedom, error.shape))
        shares = self.q.reshape(-1, 1) + reach * np.nan_to_num(error)[..., None]
        endpoints, value = located.at(shares), located.quantiles[..., None]
        lows, highs = np.split(endpoints, 2, axis=-1)
        endpoints = np.concatenate([np.minimum(lows, value), np.maximum(highs, value)], axis=-1)
        return with_endpoints(share, located.quantiles, endpoints, (shares < 0) | (shares > 1))

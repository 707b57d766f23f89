"""A kernel on many grid cells at once."""

from collections.abc import Sequence

import numpy as np

from ..samples.rows import Picked
from ..samples.sample import Sample
from .contract import Kernel


class PerCell(Kernel):
    """Its rows have the cells on their first axis; it has the inner kernel's values for each."""

    def __init__(self, inner: Kernel, cells: int) -> None:
        self.inner, self.cells = inner, cells
        self.name, self.degrees, self.symmetric = inner.name, inner.degrees, inner.symmetric
        self.bounds, self.degenerate_at_zero = inner.bounds, inner.degenerate_at_zero
        self.shape = (cells * inner.width,)

    @staticmethod
    def suits(kernel: Kernel, samples: Sequence[Sample]) -> bool:
        roles = {role for sample in samples for role in sample.roles}
        return kernel.joins_cells and not roles & {"label", "class", "weight"}

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.inner.evaluate(
            [
                Picked(
                    tuple(field.reshape(-1, *field.shape[2:]) for field in rows),
                    (at[:, None] * self.cells + np.arange(self.cells)).ravel(),
                )
                for rows, at in slots
            ]
        )

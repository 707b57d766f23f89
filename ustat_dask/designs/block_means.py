"""Whether the blocks of a sample are alike, as they are if its rows were shuffled."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..inference.moments import Moments, diagonal

_FALSE_ALARMS = 1e-3


class BlockMeans(NamedTuple):
    """The means of some columns in each of some blocks. Each array has a row for each block."""

    sizes: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    """The sums of squares about those means."""

    @classmethod
    def of(cls, moments: Moments) -> "BlockMeans":
        squares = diagonal(moments.products).reshape(1, -1)
        return cls(np.array([[moments.size]]), moments.mean.reshape(1, -1), squares)

    def merge(self, other: "BlockMeans") -> "BlockMeans":
        return BlockMeans(*map(np.vstack, zip(self, other)))

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def differ(self) -> bool:
        """Whether they scatter more than chance allows, all together or any one of them."""
        (blocks, columns), rows = self.means.shape, self.sizes.sum()
        gaps = self.means - (self.sizes * self.means).sum(axis=0) / rows
        scores = self.sizes * gaps**2 / (self.squares.sum(axis=0) / rows)
        scores[:, np.ptp(self.means, axis=0) == 0] = 0
        level = _FALSE_ALARMS / columns
        together = scores.sum(axis=0) <= special.chdtri(blocks - 1, level)
        return not (together & (scores.max(axis=0) <= special.chdtri(1, level / blocks))).all()

"""The cells of a grid, numbered in C order."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import xarray as xr


class Cells(NamedTuple):
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    coords: dict[Hashable, xr.Variable]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def name(self, number: int) -> str:
        places = zip(self.dims, np.unravel_index(number, self.shape))
        return ", ".join(
            f"{dim}={self.coords[dim].values[at] if dim in self.coords else at}"
            for dim, at in places
        )


class OnGrid(NamedTuple):
    """How a sample holds the rows of every cell: those of one cell after those of another."""

    cells: Cells
    rows: int
    """Of one cell."""
    row_dim: Hashable
    patches: tuple[int, ...] | None
    """The cells in each block. None if one cell is too long for a block."""

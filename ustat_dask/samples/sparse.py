"""The columns of a sparse matrix, of which only a few are held at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

_CELLS, _MOST_COLUMNS = 2**26, 1024


def is_sparse(given: object) -> bool:
    """Whether it is a matrix of SciPy's, or a Dask array of such blocks."""
    return sparse.issparse(
        da.utils.meta_from_array(given) if isinstance(given, da.Array) else given
    )


class SparseColumns(Mapping[Any, np.ndarray]):
    """By its number, each column as a dense array."""

    def __init__(self, matrix: Any, name: str) -> None:
        if matrix.ndim != 2 or not 0 < np.prod(matrix.shape) < np.inf:
            raise ValueError(f"{name} is sparse, so it needs rows and columns, not {matrix.shape}")
        if matrix.dtype.kind not in "biuf":
            raise TypeError(f"{name} holds values of type {matrix.dtype}, which have no order")
        self._matrix = matrix if isinstance(matrix, da.Array) else sparse.csc_array(matrix)
        self.width = min(max(_CELLS // matrix.shape[0], 1), _MOST_COLUMNS)
        """How many columns are read together."""
        self._held: dict[int, sparse.csc_array] = {}

    def stored(self, first: int) -> sparse.csc_array:
        """So many columns, with an entry for each value but 0. Blocks are read anew for them."""
        if first not in self._held:
            part = self._matrix[:, first : first + self.width]
            if isinstance(part, da.Array):
                part = sparse.block_array(dask.compute(*part.to_delayed().tolist()))
            part = sparse.csc_array(part, copy=True)
            part.sum_duplicates()
            part.eliminate_zeros()
            self._held = {first: part}
        return self._held[first]

    def __getitem__(self, column: Any) -> np.ndarray:
        place = column % self.width
        return self.stored(column - place)[:, [place]].toarray().ravel()

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return int(self._matrix.shape[1])

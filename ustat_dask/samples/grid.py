"""xarray input with preserved dimensions, as arrays over one grid of cells."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from .._messages import listed
from .fields import as_fields, check_same_features, lazy_variable, opened, row_dimension
from .rows import ZEROS_MASKED

MAX_CELLS = 10**7


@dataclass(frozen=True, eq=False)
class Grid:
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    coords: dict[Hashable, xr.Variable]
    arrays: tuple[Any, ...]
    """Every field of every sample, with the axes (*cells, rows, *features)."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def rows(self) -> int:
        return max(array.shape[len(self.shape)] for array in self.arrays)

    @property
    def cell_bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays) // self.size

    def cell(self, at: tuple[int, ...]) -> list[Any]:
        return [array[at] for array in self.arrays]

    def name(self, at: Sequence[int]) -> str:
        labels = (
            self.coords[d].values[i] if d in self.coords else i for d, i in zip(self.dims, at)
        )
        return ", ".join(f"{dim}={label}" for dim, label in zip(self.dims, labels))


def preserved(preserve_dims: Any) -> tuple[Hashable, ...]:
    dims = tuple(preserve_dims) if isinstance(preserve_dims, tuple | list) else (preserve_dims,)
    if len(set(dims)) < len(dims):
        raise ValueError(f"preserve_dims names a dimension twice: {listed(dims)}")
    return () if preserve_dims is None else dims


def as_grid(
    samples: Sequence[Sequence[Any]],
    names: Sequence[Sequence[str]],
    row_dims: Sequence[Any],
    dims: tuple[Hashable, ...],
) -> Grid:
    """From each sample's fields, their names and its row dimension."""
    samples = [list(map(opened, items, own)) for items, own in zip(samples, names)]
    labelled = [
        (item, name)
        for items, own in zip(samples, names)
        for item, name in zip(items, own)
        if isinstance(item, xr.DataArray)
    ]
    sizes, coords = _aligned(labelled, dims)
    if not 0 < math.prod(sizes) <= MAX_CELLS:
        raise ValueError(
            f"preserve_dims gives {math.prod(sizes):,} cells; it may give 1 to {MAX_CELLS:,}"
        )
    arrays, features = [], []
    for items, own, dim in zip(samples, names, row_dims):
        if dim in dims:
            raise ValueError(f"{dim!r} cannot be both the dimension of the rows and preserved")
        firsts = [
            item.isel({d: 0 for d in dims if d in item.dims}, drop=True)
            if isinstance(item, xr.DataArray)
            else item
            for item in items
        ]
        in_one_cell = as_fields(firsts, own, dim, own[0] if len(own) == 1 else " and ".join(own))
        if any(isinstance(item, xr.DataArray) for item in items):
            dim = row_dimension([f for f in firsts if isinstance(f, xr.DataArray)], dim, own[0])
        for item, field in zip(items, in_one_cell):
            if field.chunks is None or (field.lazy and not isinstance(field.data, da.Array)):
                raise TypeError(f"with preserve_dims, {field.name} must be an array of known size")
            if field.zeros_masked:
                raise ValueError(f"{field.name} {ZEROS_MASKED}")
            data = field.data if field.lazy else np.asanyarray(field.data)
            shape = (*sizes, *data.shape)
            if isinstance(item, xr.DataArray):
                missing = [d for d in (*dims, dim) if d not in item.dims]
                variable = lazy_variable(item, dim).set_dims([*missing, *item.dims])
                data = variable.transpose(*dims, dim, ...).data
            arrays.append(np.broadcast_to(data, shape))
        features.append(in_one_cell[0])
    for one, other in pairwise(features):
        if one.row_shape == other.row_shape:  # a cell's plain arrays no longer show their names
            check_same_features(one, other)
    return Grid(dims, sizes, coords, tuple(arrays))


def flattened(item: Any, name: str) -> Any:
    """All the values of a field, whichever cells they belong to."""
    item = opened(item, name)
    return lazy_variable(item, None).data.ravel() if isinstance(item, xr.DataArray) else item


def _aligned(
    labelled: Sequence[tuple[xr.DataArray, str]], dims: tuple[Hashable, ...]
) -> tuple[tuple[int, ...], dict[Hashable, xr.Variable]]:
    sizes, coords = [], {}
    for dim in dims:
        holders = [(array, name) for array, name in labelled if dim in array.dims]
        if not holders:
            known = listed(dict.fromkeys(d for array, _ in labelled for d in array.dims))
            raise ValueError(f"no sample has the dimension {dim!r} to preserve, only: {known}")
        first, first_name = max(holders, key=lambda holder: dim in holder[0].coords)
        for array, name in holders:
            same = array.sizes[dim] == first.sizes[dim]
            if not same or (
                dim in array.coords and not array[dim].variable.equals(first[dim].variable)
            ):
                raise ValueError(
                    f"{first_name} and {name} disagree on the preserved dimension {dim!r}; "
                    "it must have the same length and coordinates in both"
                )
        sizes.append(first.sizes[dim])
    for array, _ in reversed(labelled):
        for key, coordinate in array.coords.items():
            if coordinate.dims and set(coordinate.dims) <= set(dims):
                coords[key] = coordinate.variable.compute()
    return tuple(sizes), coords

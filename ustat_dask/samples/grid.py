"""xarray input with preserved dimensions, as arrays over one grid of cells."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from .._utils.errors import PastLimit
from .._utils.messages import listed
from .fields import Field, Ordered, as_fields, check_same_features, opened
from .row_dims import arranged, as_names, row_dims, row_sizes, same_coordinate
from .rows import ZEROS_MASKED

MAX_CELLS = 10**7


@dataclass(frozen=True, eq=False)
class Grid:
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    coords: dict[Hashable, xr.Variable]
    arrays: tuple[Any, ...]
    """Every field of every sample, with the axes (*cells, rows, *features)."""
    categories: tuple[tuple[Hashable, ...] | None, ...]
    """Per array, the order of its values if it has one."""
    row_dims: tuple[Hashable, ...]
    """Per sample, a name for its rows."""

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

    def ordered(self, arrays: Sequence[Any]) -> list[Any]:
        """One cell's arrays, with the orders of their values."""
        return [a if own is None else Ordered(a, own) for a, own in zip(arrays, self.categories)]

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
    dims_by_sample: Sequence[Any],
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
        raise PastLimit(
            f"preserve_dims gives {math.prod(sizes):,} cells; it may give 1 to {MAX_CELLS:,}"
        )
    arrays, categories, features, row_names = [], [], [], []
    for items, own, dim in zip(samples, names, dims_by_sample):
        if set(as_names(dim)) & set(dims):
            raise ValueError(f"{dim!r} cannot be both the dimension of the rows and preserved")
        firsts = [
            item.isel({d: 0 for d in dims if d in item.dims}, drop=True)
            if isinstance(item, xr.DataArray)
            else item
            for item in items
        ]
        in_one_cell = as_fields(firsts, own, dim, own[0] if len(own) == 1 else " and ".join(own))
        if named := [first for first in firsts if isinstance(first, xr.DataArray)]:
            rows = row_sizes(named, row_dims(named, dim, own[0]), own[0])
        row_names.append(next(iter(rows)) if named and len(rows) == 1 else "sample_row")
        for item, field in zip(items, in_one_cell):
            if field.chunks is None or (field.lazy and not isinstance(field.data, da.Array)):
                raise TypeError(f"with preserve_dims, {field.name} must be an array of known size")
            if field.zeros_masked:
                raise ValueError(f"{field.name} {ZEROS_MASKED}")
            data = field.data if field.lazy else np.asanyarray(field.data)
            shape = (*sizes, *data.shape)
            if isinstance(item, xr.DataArray):
                data = arranged(item, dims, rows) if set(dims) & set(item.dims) else data
            arrays.append(_broadcast(data, shape))
            categories.append(_order_of(field))
        features.append(in_one_cell[0])
    for one, other in pairwise(features):
        if one.row_shape == other.row_shape:  # a cell's plain arrays no longer show their names
            check_same_features(one, other)
    return Grid(dims, sizes, coords, tuple(arrays), tuple(categories), tuple(row_names))


def _order_of(field: Field) -> tuple[Hashable, ...] | None:
    dtype = field.dtypes[0]
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    return tuple(dtype.categories) if ordered else None


def _broadcast(data: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasting would drop a mask, so there gaps become NaN or None."""
    if data.shape == shape:
        return data
    if isinstance(data, da.Array):
        if isinstance(da.utils.meta_from_array(data), np.ma.MaskedArray):
            data = data.map_blocks(
                _unmasked, dtype=data.dtype if data.dtype.kind == "f" else object
            )
    elif np.ma.is_masked(data):
        data = _unmasked(data)
    return np.broadcast_to(data, shape)


def _unmasked(values: np.ndarray) -> np.ndarray:
    gap: Any = np.nan if values.dtype.kind == "f" else None
    return np.where(np.ma.getmaskarray(values), gap, np.ma.getdata(values))


def flattened(item: Any, name: str) -> Any:
    """All the values of a field, whichever cells they belong to."""
    item = opened(item, name)
    if not isinstance(item, xr.DataArray):
        return item
    (field,) = as_fields([item], [name], list(item.dims), name)
    return field.data if field.categories is None else Ordered(field.data, field.categories)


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
            if not same or (dim in array.coords and not same_coordinate(array, first, dim)):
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

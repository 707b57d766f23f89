"""xarray input with preserved dimensions, as samples that hold one cell after another."""

import math
from collections.abc import Hashable, Sequence
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from .._utils import memory
from .._utils.errors import PastLimit
from .._utils.messages import listed
from .cells import Cells, OnGrid
from .fields import Field, as_fields, check_same_features, opened
from .row_dims import arranged, as_names, row_dims, row_sizes, same_coordinate
from .rows import ZEROS_MASKED

MAX_CELLS = 10**7
_LEAST_PATCHES = 16
_LEAST_ROWS = 2**14


def preserved(preserve_dims: object) -> tuple[Hashable, ...]:
    dims = tuple(preserve_dims) if isinstance(preserve_dims, tuple | list) else (preserve_dims,)
    if len(set(dims)) < len(dims):
        raise ValueError(f"preserve_dims names a dimension twice: {listed(dims)}")
    return () if preserve_dims is None else dims


def on_grid(
    samples: Sequence[Sequence[object]],
    names: Sequence[Sequence[str]],
    dims_by_sample: Sequence[object],
    dims: tuple[Hashable, ...],
) -> list[tuple[list[Field], OnGrid]]:
    """Each sample's fields for all cells, from its fields, their names and its row dimension."""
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
    by_sample, features, row_names = [], [], []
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
        arrays = []
        for item, field in zip(items, in_one_cell):
            if field.chunks is None or (field.lazy and not isinstance(field.data, da.Array)):
                raise TypeError(f"with preserve_dims, {field.name} must be an array of known size")
            if field.zeros_masked:
                raise ValueError(f"{field.name} {ZEROS_MASKED}")
            data = field.data if field.lazy else np.asanyarray(field.data)
            shape = (*sizes, *data.shape)
            if isinstance(item, xr.DataArray):
                data = arranged(item, dims, rows) if set(dims) & set(item.dims) else data
            arrays.append(_Spanning(data, shape, field))
        by_sample.append(arrays)
        features.append(in_one_cell[0])
    for one, other in pairwise(features):
        if one.row_shape == other.row_shape:  # a cell's plain arrays no longer show their names
            check_same_features(one, other)
    cells, everything = Cells(dims, sizes, coords), list(chain.from_iterable(by_sample))
    lazy, patch = any(own.field.lazy for own in everything), _patch_shape(cells, everything)
    patches = None
    if patch is not None:
        patches = tuple(map(math.prod, product(*da.core.normalize_chunks(patch, sizes))))
    return [
        (
            [own.flat(patch or (1,) * len(sizes), patch is not None, lazy) for own in arrays],
            OnGrid(cells, arrays[0].shape[len(sizes)], row_name, patches),
        )
        for arrays, row_name in zip(by_sample, row_names)
    ]


class _Spanning(NamedTuple):
    data: Any
    shape: tuple[int, ...]
    """(*cells, rows, *features), to which the data broadcast."""
    field: Field
    """Of one cell."""

    def flat(self, patch: tuple[int, ...], whole_cells: bool, lazy: bool) -> Field:
        data, features = self.data, self.shape[len(patch) + 1 :]
        if lazy and not isinstance(data, da.Array):  # broadcast, it would be as large as the store
            data = da.from_array(data, -1, name=False)
        data = _broadcast(data, self.shape)
        if lazy:
            rows = -1 if whole_cells else max(memory.BLOCK_BYTES // 4 // self.field.row_bytes, 1)
            data = data.rechunk((*patch, rows, *(-1 for _ in features)))
        data = data.reshape(math.prod(self.shape[: len(patch) + 1]), *features)
        chunks = data.chunks[0] if lazy else (len(data),)
        order, source = _order_of(self.field), self.field.source
        return Field(data, self.field.name, features, chunks, categories=order, source=source)


def _patch_shape(cells: Cells, arrays: Sequence[_Spanning]) -> tuple[int, ...] | None:
    """The shape of the cells that one task takes; None if a task cannot take one."""
    rows = [own.shape[len(cells.shape)] for own in arrays]
    cell_bytes = sum(n * max(own.field.row_bytes, 8) for n, own in zip(rows, arrays))
    if cell_bytes > memory.BLOCK_BYTES:
        return None
    wanted = max(cells.size // _LEAST_PATCHES, _LEAST_ROWS // max(*rows, 1))
    room = max(min(wanted, memory.BLOCK_BYTES // 4 // max(cell_bytes, 1)), 1)
    shape: list[int] = []
    for length in reversed(cells.shape):
        shape.insert(0, min(length, room))
        room //= shape[0]
    return tuple(shape)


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

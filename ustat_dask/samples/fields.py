"""Adapters: any array or table as a field, without loading it."""

import math
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import is_dask_collection

from .._messages import listed
from . import stores
from .rows import check_indexes

_OBJECT_BYTES = 64


@dataclass(frozen=True, eq=False)
class Field:
    """An array with rows on its first axis: NumPy, pandas, or a Dask collection."""

    data: Any
    name: str
    row_shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    """Rows per chunk; None until they have been counted."""
    feature_dims: tuple[Hashable, ...] = ()
    feature_labels: tuple[list[Any] | None, ...] = ()
    """Per feature axis, its column names or coordinate."""
    zeros_masked: bool = False
    """xarray takes the fill value 0 of a format-2 array, Zarr's default, to mark gaps."""

    @property
    def lazy(self) -> bool:
        return is_dask_collection(self.data)

    @property
    def dtypes(self) -> list[Any]:
        return list(self.data.dtypes) if self.columns is not None else [self.data.dtype]

    @property
    def columns(self) -> list[Hashable] | None:
        return list(self.data.columns) if _is_table(self.data) else None

    @property
    def row_bytes(self) -> int:
        sizes = [d.itemsize if d.kind in "biufcmMUS" and hasattr(d, "itemsize") else _OBJECT_BYTES
                 for d in self.dtypes]  # fmt: skip
        return max(sizes) * math.prod(self.row_shape)


def as_fields(items: Sequence[Any], names: Sequence[str], dim: Any, sample: str) -> list[Field]:
    """The fields of one sample, their rows moved to the first axis."""
    items = [opened(item, name) for item, name in zip(items, names)]
    arrays = [item for item in items if isinstance(item, xr.DataArray)]
    if arrays:
        dim = row_dimension(arrays, dim, sample)
        _check_coordinates(arrays, dim, sample)
        rows = max(array.sizes.get(dim, 0) for array in arrays)
    elif dim is not None:
        raise ValueError(f"{sample} has no named dimensions, so dim={dim!r} cannot apply to it")
    fields = [
        _xarray_field(item, name, dim, rows)
        if isinstance(item, xr.DataArray)
        else _field(item, name)
        for item, name in zip(items, names)
    ]
    check_lengths(fields, sample)
    check_indexes([field.data for field in fields], sample)
    return fields


def check_same_features(one: Field, other: Field) -> None:
    shapes = one.row_shape, other.row_shape
    if math.prod(shapes[0]) != math.prod(shapes[1]) or (
        min(map(len, shapes)) > 1 and shapes[0] != shapes[1]
    ):
        raise ValueError(
            f"{one.name} has rows of shape {shapes[0]} and {other.name} of shape {shapes[1]}; "
            "the kernel needs the same features in both"
        )
    pairs: list[Any] = list(zip(one.feature_labels, other.feature_labels))
    if set(one.feature_dims) == set(other.feature_dims):
        pairs.append((one.feature_dims, other.feature_dims))
    for mine, theirs in pairs:
        if mine and theirs and mine != theirs and math.prod(shapes[0]) > 1:
            raise ValueError(
                f"{one.name} has the features {listed(mine)} and {other.name} has "
                f"{listed(theirs)}; the kernel needs the same, in the same order"
            )


def check_lengths(fields: Sequence[Field], sample: str) -> None:
    lengths = [sum(field.chunks) for field in fields if field.chunks is not None]
    if len(set(lengths)) > 1:
        each = ", ".join(f"{f.name} has {sum(f.chunks):,}" for f in fields if f.chunks is not None)
        raise ValueError(f"{sample}: its arrays differ in length ({each} rows)")


def _is_table(data: Any) -> bool:
    return hasattr(data, "columns") and data.ndim == 2


def opened(item: Any, name: str) -> Any:
    if isinstance(item, str | os.PathLike):
        item = stores.open(item)
    elif isinstance(item, zarr.Array | zarr.Group):
        item = stores.lazy(item, name)
    if isinstance(item, xr.Dataset):
        if len(item.data_vars) != 1:
            raise TypeError(
                f"{name} is a Dataset with the variables {listed(item.data_vars)}; "
                "pick several samples (ds.a, ds.b) or one sample's fields ((ds.a, ds.b)), "
                "or make them the features of one with ds.to_dataarray()"
            )
        (item,) = item.data_vars.values()
    return xr.DataArray(item) if isinstance(item, xr.Variable) else item


def row_dimension(arrays: Sequence[xr.DataArray], dim: Any, sample: str) -> Hashable:
    if dim is None:
        settled = {
            array.dims[0] for array in arrays if array.ndim == 1 or stores.has_unnamed_axes(array)
        }
        dims = listed(dict.fromkeys(d for array in arrays for d in array.dims))
        if len(settled) != 1:
            raise ValueError(f"{sample} has the dimensions {dims}; name that of the rows with dim")
        (dim,) = settled
    if not any(dim in array.dims for array in arrays):
        raise ValueError(f"{sample} has no dimension {dim!r}, only {listed(arrays[0].dims)}")
    return dim


def _check_coordinates(arrays: Sequence[xr.DataArray], dim: Hashable, sample: str) -> None:
    along = [array for array in arrays if dim in array.dims]
    lengths = [array.sizes[dim] for array in along]
    if len(set(lengths)) > 1:
        raise ValueError(f"{sample}: its arrays differ in length ({listed(lengths)} rows)")
    coordinates = [array.coords[dim].variable for array in along if dim in array.coords]
    if not all(other.equals(coordinates[0]) for other in coordinates[1:]):
        raise ValueError(f"{sample}: the {dim!r} coordinates of its fields disagree; align them")


def _xarray_field(array: xr.DataArray, name: str, dim: Hashable, rows: int) -> Field:
    encoding = array.encoding
    format_2 = "compressors" in encoding and "serializer" not in encoding
    variable = lazy_variable(array, dim)
    features = tuple(d for d in variable.dims if d != dim)
    if dim not in variable.dims:  # the same for every row
        variable = variable.set_dims({dim: rows, **variable.sizes})
    return replace(
        _field(variable.transpose(dim, ...).data, name),
        zeros_masked=format_2 and encoding.get("_FillValue") == 0,
        feature_dims=features,
        feature_labels=tuple(
            array.indexes[d].tolist() if d in array.indexes else None for d in features
        ),
    )


def lazy_variable(array: xr.DataArray, dim: Hashable) -> xr.Variable:
    """Asking a file-backed variable for its data would load it whole."""
    variable = array.variable.to_base_variable()
    if variable.chunks is None and not variable._in_memory:
        return variable.chunk({d: "auto" if d == dim else -1 for d in variable.dims})
    return variable


def _field(item: Any, name: str) -> Field:
    if isinstance(item, pd.Index | pd.api.extensions.ExtensionArray):
        item = pd.Series(item).reset_index(drop=True)
    chunks: tuple[int, ...] | None = None
    if hasattr(item, "npartitions") and hasattr(item, "divisions"):
        row_shape = (len(item.columns),) if _is_table(item) else ()
    else:
        item = _array(item, name)
        row_shape = item.shape[1:]
        stores.check_chunk_count(getattr(item, "npartitions", 1), name)
        sizes = item.chunks[0] if isinstance(item, da.Array) else (len(item),)
        chunks = None if any(map(math.isnan, sizes)) else tuple(sizes)
    if any(map(math.isnan, row_shape)):
        raise ValueError(f"{name} has an unknown number of features; call compute_chunk_sizes()")
    if 0 in row_shape:
        raise ValueError(f"{name} has no features: its rows have the shape {row_shape}")
    labels = (list(item.columns),) if _is_table(item) else ()
    return Field(item, name, row_shape, chunks, feature_labels=labels)


def _array(item: Any, name: str) -> Any:
    if hasattr(item, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass a dense array")
    if not isinstance(item, np.ma.MaskedArray | da.Array | pd.Series | pd.DataFrame):
        if hasattr(item, "chunks") and isinstance(getattr(item, "dtype", None), np.dtype):
            return da.from_array(item, name=False)
        item = _in_memory(item, name)
    if item.ndim == 0:
        raise TypeError(f"{name} has no rows: pass a list, an array or a table")
    if getattr(getattr(item, "dtype", None), "kind", None) == "V":
        raise TypeError(f"{name} is a structured array; pass a tuple of its fields")
    return item


def _in_memory(item: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(item)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different shapes") from error
    # NumPy would turn a NaN or a number among strings into a string.
    return np.array(item, object) if isinstance(item, list) and array.dtype.kind == "U" else array

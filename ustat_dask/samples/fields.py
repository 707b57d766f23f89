"""Adapters: any array or table as a field, without loading it."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import is_dask_collection, tokenize

from .._utils.errors import StoreNotFoundError
from .._utils.messages import listed
from ..io import chunks, opening, stores
from .features import Columns
from .frames import adapted, from_partition, is_lazy_frame
from .indexes import check_indexes, is_unnamed, same_levels
from .lazy_work import LazyWork
from .row_dims import arranged, levels, row_dims, row_sizes
from .spelling import as_written
from .values import EXACT, Piece, plain, scale_of

_OBJECT_BYTES = 64


@dataclass(frozen=True, eq=False)
class Ordered:
    """An array whose values are these categories, lowest first. It cannot say so itself."""

    data: Any
    categories: tuple[Hashable, ...]


class Ranked(NamedTuple):
    """How a field's values are compared."""

    dtype: Any
    scale: Hashable
    """Only fields of one scale can be compared with each other."""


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
    feature_levels: tuple[list[Hashable], ...] = ()
    """Per feature axis, the names of the levels of those labels."""
    zeros_masked: bool = False
    """xarray takes the fill value 0 of a format-2 array, Zarr's default, to mark gaps."""
    categories: tuple[Hashable, ...] | None = None
    """The order of the values, where `data` is not a categorical that holds it."""
    work: LazyWork | None = None
    """Shared with the other lazy fields of its table."""
    source: xr.DataArray | None = None
    """The labelled array that it was made from, whose attributes say more about the values."""

    @property
    def attrs(self) -> Mapping[Hashable, Any]:
        return {} if self.source is None else self.source.attrs

    def as_ids(self) -> "Field":
        """The field as a key, in the form that is fastest to hash."""
        key, coded = (
            self.as_key(),
            None if self.source is None else self.source.encoding.get(stores.CODED),
        )
        unchanged = coded is not None and getattr(key.data, "name", None) == coded.of
        return replace(key, data=coded.array) if unchanged and coded else key

    def as_key(self) -> "Field":
        """The field with a text table's entries, in place of the numbers that they were read as."""
        if self.source is None or (written := as_written(self.source)) is self.source:
            return self
        return (
            replace(self, data=written.data, source=written)
            if written.shape == self.data.shape
            else self
        )

    @cached_property
    def lazy(self) -> bool:
        return is_dask_collection(self.data)

    @cached_property
    def token(self) -> str:
        """The token of a lazy field's collection."""
        return tokenize(self.data)

    @property
    def dtypes(self) -> list[Any]:
        if self.categories is not None:
            return [pd.CategoricalDtype(self.categories, ordered=True)]
        return list(self.data.dtypes) if self.columns is not None else [self.data.dtype]

    @property
    def columns(self) -> list[Hashable] | None:
        return list(self.data.columns) if _is_table(self.data) else None

    @property
    def row_bytes(self) -> int:
        sizes = [d.itemsize if d.kind in "biufcmMUS" and hasattr(d, "itemsize") else _OBJECT_BYTES
                 for d in self.dtypes]  # fmt: skip
        return max(sizes) * math.prod(self.row_shape)

    @cached_property
    def ranked(self) -> Ranked:
        """How the values are ordered.

        Objects do not tell, so a lazy field's first chunk is read.
        """
        dtype = self.dtypes[0]
        if isinstance(dtype, pd.CategoricalDtype):
            if dtype.ordered:
                return Ranked(dtype, tuple(dtype.categories))
            return _ranked(np.asarray(dtype.categories), self.name, whole=False)
        if dtype == np.dtype(object) or isinstance(dtype, pd.PeriodDtype):
            if not self.lazy:
                return _ranked(self.data, self.name, whole=True)
            return from_partition(self.data, 0, partial(_ranked, name=self.name, whole=False))
        return Ranked(dtype, dtype.kind if dtype.kind in "mM" else "numbers")


def _ranked(piece: Piece, name: str, whole: bool) -> Ranked:
    """How a piece is ordered. Unless it is the `whole` field, fractions may follow integers."""
    objects = np.asarray(piece, object).ravel()
    values, _ = plain(objects[~pd.isna(objects)], "class", name)
    if not values.size or values.dtype.kind not in "iumM":
        return Ranked(np.dtype(object), "numbers")
    if values.dtype.kind in "mM":
        calendar = scale_of(objects[~pd.isna(objects)][0])
        dtype = np.result_type(values.dtype, f"{values.dtype.kind}8[us]")
        return Ranked(dtype, calendar or dtype.kind)
    long = max(-int(values.min()), int(values.max())) > EXACT
    return Ranked(values.dtype if whole or long else np.dtype(object), "numbers")


def as_fields(
    items: Sequence[object], names: Sequence[str], dim: object, sample: str
) -> list[Field]:
    """The fields of one sample, their rows moved to the first axis."""
    items = [opened(item, name) for item, name in zip(items, names)]
    arrays = [item for item in items if isinstance(item, xr.DataArray)]
    if arrays:
        rows = row_sizes(arrays, row_dims(arrays, dim, sample), sample)
    elif dim is not None:
        raise ValueError(f"{sample} has no named dimensions, so dim={dim!r} cannot apply to it")
    fields = [
        _xarray_field(item, name, rows) if isinstance(item, xr.DataArray) else _field(item, name)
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
    pairs += [own for own in zip(one.feature_levels, other.feature_levels) if not same_levels(*own)]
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
        short = [f for f in fields if f.chunks is not None and sum(f.chunks) == min(lengths)]
        names = not short[0].lazy and short[0].dtypes[0].kind in "OU"
        hint = "; names of columns need their table, as data=" if names else ""
        raise ValueError(f"{sample}: its arrays differ in length ({each} rows){hint}")


def _is_table(data: Any) -> bool:
    return hasattr(data, "columns") and data.ndim == 2


def opened(item: object, name: str) -> Any:
    """What a path, a store or another library's table stands for."""
    if isinstance(item, str | os.PathLike):
        try:
            item = opening.open(item)
        except StoreNotFoundError as error:
            if not (isinstance(item, str) and item.isidentifier()):
                raise
            cure = (
                "for a column of a table, give the table as data=, or pass the column itself, "
                f"as in table[{item!r}]"
            )
            raise StoreNotFoundError(f"{name}: {error}; {cure}") from None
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
    if hasattr(type(item), "collect"):
        raise TypeError(
            f"{name} is a {type(item).__name__}, whose rows are not there yet; pass what its "
            "collect() gives, or write it to Parquet and use ustat_dask.open"
        )
    return xr.DataArray(item) if isinstance(item, xr.Variable) else adapted(item, name)


def _xarray_field(array: xr.DataArray, name: str, rows: Mapping[Hashable, int]) -> Field:
    encoding, features = array.encoding, tuple(d for d in array.dims if d not in rows)
    format_2 = "compressors" in encoding and "serializer" not in encoding
    packed = "scale_factor" in encoding or "add_offset" in encoding
    data = adapted(arranged(array, (), rows), name)
    # Attributes outlast a comparison, but the order is that of the text.
    if stores.ORDER_ATTRIBUTE in array.attrs and array.dtype.kind in "OTU":
        data = Ordered(data, tuple(array.attrs[stores.ORDER_ATTRIBUTE]))
    return replace(
        _field(data, name),
        zeros_masked=format_2 and not packed and encoding.get("_FillValue") == 0,
        source=array,
        feature_dims=features,
        feature_labels=tuple(
            array.indexes[d].tolist() if d in array.indexes else None for d in features
        ),
        feature_levels=tuple(levels(array, d) for d in features),
    )


def _field(item: Any, name: str) -> Field:
    if isinstance(item, Ordered):
        return replace(_field(item.data, name), categories=item.categories)
    sizes: tuple[int, ...] | None = None
    if is_lazy_frame(item):
        row_shape = (len(item.columns),) if _is_table(item) else ()
    else:
        item = _array(item, name)
        row_shape = item.shape[1:]
        chunks.check_chunk_count(getattr(item, "npartitions", 1), name)
        along = item.chunks[0] if isinstance(item, da.Array) else (len(item),)
        sizes = None if any(map(math.isnan, along)) else tuple(along)
    if any(map(math.isnan, row_shape)):
        raise ValueError(f"{name} has an unknown number of features; call compute_chunk_sizes()")
    if 0 in row_shape:
        raise ValueError(f"{name} has no features: its rows have the shape {row_shape}")
    if not _is_table(item) or is_unnamed(item.columns):
        return Field(item, name, row_shape, sizes)
    labels, names = (list(item.columns),), (list(item.columns.names),)
    return Field(item, name, row_shape, sizes, feature_labels=labels, feature_levels=names)


def _array(item: object, name: str) -> Any:
    if hasattr(type(item), "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass a dense array")
    if not isinstance(item, np.ma.MaskedArray | da.Array | pd.Series | pd.DataFrame):
        if hasattr(item, "chunks") and isinstance(getattr(item, "dtype", None), np.dtype):
            return da.from_array(item, name=False)
        if isinstance(item, Columns):
            raise TypeError(
                f"{name} names the columns {listed(item)}, but takes one; give its name"
            )
        kind, item = type(item).__name__, in_memory(item, name)
        if item.ndim == 0 and isinstance(held := item.item(), Iterable):
            fact = "which has no rows" if isinstance(held, Mapping) else "not an array"
            raise TypeError(f"{name} is a {kind}, {fact}; pass a list, an array or a table")
    if item.ndim == 0:
        raise TypeError(f"{name} has no rows: pass a list, an array or a table")
    if getattr(getattr(item, "dtype", None), "kind", None) == "V":
        raise TypeError(f"{name} is a structured array; pass a tuple of its fields")
    return item


def in_memory(item: Any, name: str) -> np.ndarray:
    """The item as an array, which keeps any mask."""
    is_list = isinstance(item, list)
    try:
        if is_list and np.ma.MaskedArray in set(map(type, item)):
            return np.ma.stack(item)
        if is_list and any(issubclass(kind, str | bytes) for kind in set(map(type, item))):
            return np.array(item, object)  # NumPy would pad all texts to the longest
        array = np.asanyarray(item)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different shapes") from error
    # NumPy would turn a number among strings into a string, and round a long one among floats.
    if is_list and array.dtype.kind == "U":
        return np.array(item, object)
    if is_list and array.dtype.kind == "f" and (long := np.abs(array) >= EXACT).any():
        objects = np.array(item, object)
        if not all(isinstance(value, float) for value in objects[long]):
            return objects
    return array if isinstance(array, np.ma.MaskedArray) else np.asarray(array)


def with_nan_for_mask(item: object, name: str) -> Any:
    """The item with NaN in place of any mask, which scikit-learn's checks would drop."""
    unlabelled = not isinstance(item, xr.DataArray | pd.DataFrame | pd.Series)
    if unlabelled and not is_dask_collection(item) and not hasattr(type(item), "toarray"):
        array = in_memory(item, name)
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.filled(array.astype(float), np.nan) if array.mask.any() else array.data
    return item

"""Columns by name, from any library's table or from a path. No other column is touched."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
import zarr

from .._utils.aliases import Table
from .._utils.errors import NoSuchColumn
from .._utils.messages import listed
from ..io.catalogue import Catalogue, Group, catalogue_at
from ..io.date_parts import part_of, split_name
from ..io.paths import Source, is_source
from ..io.stores import with_rows_first
from ..io.tables.text import Spelling
from .fields import in_memory, opened
from .frames import by_position, from_arrow, is_lazy_frame, speaks_arrow

if TYPE_CHECKING:
    import dask.dataframe as dd
    import polars as pl

_LISTED = 100


class Picker(NamedTuple):
    held: Sequence[Hashable]
    key: Callable[[str], str]
    """A name as the table spells it, or a ValueError."""
    read: Callable[[Sequence[str], Sequence[str]], Mapping[str, object]]
    """The columns of some keys, given those among them that must be numbers."""
    values: Callable[[], Sequence[Hashable]] | None = None
    """If some of those held are an index or coordinates: the others."""


def picker_of(data: Table) -> Picker:
    if is_source(data):
        found = catalogue_at(cast(Source, data), Spelling())
        if not isinstance(found, Catalogue):
            raise ValueError(f"data: {found[1]!r} is a single array, so it has no columns to name")
        return _of_catalogue(found)
    if isinstance(data, zarr.Group):
        return _of_catalogue(Group(data, "data"))
    if isinstance(data, xr.Dataset):
        return _of_dataset(data)
    if isinstance(data, Mapping):
        return _exact(data, lambda key: _named(data[key], key))
    if isinstance(data, pd.DataFrame) or (is_lazy_frame(data) and hasattr(type(data), "assign")):
        return _of_frame(data)
    if hasattr(type(data), "collect_schema"):
        return _of_polars(data)  # type: ignore[arg-type]
    table = _as_arrow(data)
    return _exact(table.column_names, lambda key: _named(table[key], key))


def _of_catalogue(catalogue: Catalogue) -> Picker:
    return Picker(list(catalogue.held), catalogue.key, catalogue.read, catalogue.candidates)


def _of_dataset(dataset: xr.Dataset) -> Picker:
    counts = Counter(list(dataset.variables))

    def key(wanted: str) -> str:
        _exact_key(counts, split_name(wanted, counts)[0])
        return wanted

    def read(keys: Sequence[str], _: Sequence[str]) -> dict[str, object]:
        names = {own: split_name(own, counts) for own in keys}
        return {own: part_of(dataset[name], part) for own, (name, part) in names.items()}

    return Picker(list(counts), key, read, lambda: list(dataset.data_vars))


def _exact(names: Iterable[Hashable], column: Callable[[str], object]) -> Picker:
    counts = Counter(list(names))
    key = partial(_exact_key, counts)
    return Picker(list(counts), key, lambda keys, _: {own: column(own) for own in keys})


def _exact_key(counts: Mapping[Hashable, int], wanted: str) -> str:
    """A table in memory is as strict about case as its own library."""
    if wanted not in counts:
        held = f"only {listed(counts, _LISTED)}" if counts else "nor any other"
        raise NoSuchColumn(f"data has no column {wanted!r}, {held}")
    if counts[wanted] > 1:
        raise ValueError(f"data has {counts[wanted]} columns named {wanted!r}; rename them")
    return wanted


def _of_frame(frame: "pd.DataFrame | dd.DataFrame") -> Picker:
    columns = list(frame.columns)
    levels = [frame.index.name] if is_lazy_frame(frame) else frame.index.names

    def column(key: str) -> object:
        if key in columns:
            return frame[key]
        if is_lazy_frame(frame):
            return frame.index.to_series()
        return pd.Series(frame.index.get_level_values(key), frame.index, name=key)

    names = [*columns, *(n for n in levels if n is not None and n not in columns)]
    return _exact(names, column)._replace(values=lambda: columns)


def _of_polars(frame: "pl.DataFrame | pl.LazyFrame") -> Picker:
    import polars as pl

    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise _not_a_table(frame)
    names = frame.collect_schema().names()

    def read(keys: Sequence[str], _: Sequence[str]) -> dict[str, object]:
        # By position, since polars takes some names for patterns.
        chosen = frame.lazy().select(pl.nth([names.index(key) for key in keys])).collect()
        return {key: _named(chosen.get_column(key), key) for key in keys}

    return Picker(names, partial(_exact_key, Counter(names)), read)


def _as_arrow(data: object) -> pa.Table | pa.RecordBatch:
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data
    if isinstance(data, xr.DataArray) or not speaks_arrow(data):
        raise _not_a_table(data)
    try:
        return pa.table(data)
    except pa.ArrowException:
        raise _not_a_table(data) from None


def _not_a_table(data: object) -> TypeError:
    return TypeError(
        "data must be a table with named columns (a frame, a Dataset, a mapping of arrays or a "
        f"path), not a {type(data).__name__}"
    )


def _named(column: object, key: str) -> object:
    """The column in a type that bears a name, for messages and for the labels of a result."""
    name = f"the column {key!r}"
    if isinstance(column, zarr.Array | xr.Variable):
        column = opened(column, name)
    elif isinstance(column, pd.Index | pd.api.extensions.ExtensionArray):
        column = by_position(pd.Series(column))
    elif isinstance(column, list | tuple | range):
        column = in_memory(list(column), name)
    elif speaks_arrow(column) and not isinstance(column, pd.Series | pd.DataFrame | xr.DataArray):
        column = from_arrow(column, name)
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind != "V":
        column = _as_series(column)
    elif isinstance(column, np.ndarray | da.Array) and _has_known_rows(column):
        dims = ["row", *(f"{key}_feature_{axis}" for axis in range(1, column.ndim))]
        column = with_rows_first(xr.DataArray(column, dims=dims))
    if isinstance(column, pd.Series | xr.DataArray) or is_lazy_frame(column):
        return column.rename(key) if column.ndim == 1 or hasattr(column, "dims") else column  # type: ignore[attr-defined]
    return column


def _has_known_rows(array: np.ndarray | da.Array) -> bool:
    return array.ndim > 0 and array.dtype.kind != "V" and not math.isnan(sum(array.shape))


def _as_series(array: np.ndarray) -> pd.Series:
    values = np.ma.getdata(array)
    if values.dtype.kind in "ST":
        values = values.astype(object)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if not np.ma.is_masked(array):
        return by_position(pd.Series(values, copy=False))
    # A nullable type, since floats would round long integers.
    nullable = pd.array(values) if values.dtype.kind in "biu" else values
    return by_position(pd.Series(nullable).mask(np.ma.getmaskarray(array)))

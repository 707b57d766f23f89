"""The types of the arguments and results that many public names share."""

import datetime
import os
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

import dask.array as da
import numpy as np
import xarray as xr

if TYPE_CHECKING:
    import dask.dataframe as dd


class Shaped(Protocol):
    """An array, column or table of NumPy, pandas, Dask, xarray, Zarr, polars or Arrow."""

    def __len__(self) -> int: ...


class LazyTable(Protocol):
    """A LazyFrame of polars, which has no length."""

    def collect_schema(self) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Array: TypeAlias = Shaped | Path
"""Rows on the first axis: a list, an array, a column, a table, or the path of a store."""
Table: TypeAlias = Shaped | LazyTable | Path
"""Named columns: a frame, a Dataset, a mapping of arrays, a Zarr group, or a path."""
Scores: TypeAlias = Array | Mapping[str, Array] | Sequence[str]
"""One score, or those of several models: by name, as a frame, or as the names of columns."""
Keys: TypeAlias = Array | Mapping[str, Array] | Sequence[Array]
"""One key of groups, or several."""
Time: TypeAlias = float | datetime.timedelta | datetime.date | np.timedelta64 | np.datetime64
Seed: TypeAlias = (
    int
    | np.integer
    | np.random.Generator
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.RandomState
    | None
)
Dims: TypeAlias = Hashable | Sequence[Hashable] | Sequence[Sequence[Hashable]]
"""The name of a dimension, or several."""
Key = TypeVar("Key", bound=Hashable)
"""Of a user's mapping. Keys are invariant, so a dict[str, ...] is no Mapping[Hashable, ...]."""
Values: TypeAlias = float | np.ndarray | xr.DataArray
"""A float for one statistic, an array for a vector-valued kernel, a DataArray for a grid."""
Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
PerRow: TypeAlias = np.ndarray | da.Array | xr.DataArray
"""A value for each row: in memory, lazy, or on a grid."""
Applied: TypeAlias = "np.ndarray | da.Array | xr.DataArray | dd.Series | dd.DataFrame"
"""What a fitted model gives for each row. It is lazy if the rows are."""

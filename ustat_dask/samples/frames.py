"""The one adapter for tables: any library's becomes pandas, through the Arrow interfaces.

So names, the order of categories, gaps and columns of vectors mean the same for all of them.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from .._utils.compat import empty_frame
from .indexes import BY_POSITION
from .vectors import LISTS, Frame, vector_widths, with_vectors_split

T = TypeVar("T")
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_lazy_frame(item: object) -> bool:
    """True for a Dask DataFrame or Series, without importing them."""
    return hasattr(type(item), "npartitions") and hasattr(type(item), "divisions")


def adapted(item: object, name: str) -> Any:
    """A table or column as pandas or Dask, with its vectors split into columns.

    Anything else is returned as it is.
    """
    if is_lazy_frame(item):
        return _lazily_spread(_in_usable_types(item), name)
    if isinstance(item, xr.DataArray | xr.Dataset):
        return item
    has_vectors = isinstance(item, np.ndarray) and item.ndim == 1 and any(vector_widths(item))
    if has_vectors or isinstance(item, pd.Index | pd.api.extensions.ExtensionArray):
        item = by_position(pd.Series(item))
    elif not isinstance(item, Frame) and speaks_arrow(item):
        item = from_arrow(item, name)
    if not isinstance(item, Frame):
        return item
    item, widths = _in_usable_types(item), vector_widths(item)
    return with_vectors_split(item, widths, name) if any(widths) else item


def by_position(frame: Frame) -> Frame:
    return frame.set_axis(pd.RangeIndex(len(frame), name=BY_POSITION))


def speaks_arrow(item: object) -> bool:
    return hasattr(type(item), "__arrow_c_stream__") or hasattr(type(item), "__arrow_c_array__")


def from_arrow(item: object, name: str) -> Frame | np.ndarray:
    try:
        streams = hasattr(type(item), "__arrow_c_stream__")
        values = pa.chunked_array(item if streams else [pa.array(item)])
    except pa.ArrowException as error:
        raise TypeError(f"{name} is of a type that Arrow lacks; cast it ({error})") from None
    kind = values.type
    nested = isinstance(kind, pa.FixedSizeListType) and isinstance(kind.value_type, LISTS)
    if nested and (array := np.asarray(item)).ndim > 2:  # polars keeps the axes of such rows
        return array
    if not pa.types.is_struct(kind):  # as which the interfaces give a table
        return by_position(_column(values))
    described = getattr(getattr(item, "schema", None), "pandas_metadata", None) or {}
    kept = [
        at for at, key in enumerate(kind.names) if key not in described.get("index_columns", ())
    ]
    columns, names = values.flatten(), pd.Index([kind.names[at] for at in kept])
    if list(names) == [f"column_{at}" for at in kept]:  # polars made these up
        names = names.rename(BY_POSITION)
    frame = pd.DataFrame({at: _column(columns[at]) for at in kept}, copy=False)
    return by_position(frame.set_axis(names, axis=1))


def _column(values: pa.ChunkedArray) -> pd.Series:
    kind = values.type
    if isinstance(kind, LISTS) or (values.null_count and pa.types.is_integer(kind)):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))  # floats would round integers
    if pa.types.is_dictionary(kind):
        if kind.value_type == pa.string_view():  # which older pandas cannot take
            values = values.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
        orders = [chunk.dictionary for chunk in values.chunks if kind.ordered and len(chunk)]
        if not all(order.equals(orders[0]) for order in orders):
            raise ValueError("the chunks of an ordered Arrow dictionary differ in their order")
        values = values.unify_dictionaries()
    return values.to_pandas(date_as_object=False)


def _in_usable_types(frame: Any) -> Any:
    """pandas can hold an ordered Arrow dictionary, but then knows nothing of its order.

    It can hold Arrow's string views too, but cannot pick rows from them.
    """
    for key, dtype in [(None, frame.dtype)] if frame.ndim == 1 else frame.dtypes.items():
        kind = getattr(dtype, "pyarrow_dtype", None)
        if kind in _WITHOUT_VIEWS or getattr(kind, "ordered", False):
            column = frame if frame.ndim == 1 else frame[key]
            if kind in _WITHOUT_VIEWS:
                meta = column.name, pd.ArrowDtype(_WITHOUT_VIEWS[kind])
                lazy = is_lazy_frame(column)
                column = column.map_partitions(_unviewed, meta=meta) if lazy else _unviewed(column)
            elif is_lazy_frame(frame):  # its order is unknown, and is asked for where it matters
                column = column.astype("category").cat.as_ordered()
            else:
                ordered = _column(column.array.__arrow_array__())
                column = ordered.set_axis(column.index).rename(column.name)
            if frame.ndim == 1:
                return column
            frame = frame.copy(deep=False)
            frame[key] = column
    return frame


def _unviewed(column: pd.Series) -> pd.Series:
    views = column.array.__arrow_array__()
    values = pd.arrays.ArrowExtensionArray(views.cast(_WITHOUT_VIEWS[views.type]))
    return pd.Series(values, column.index, name=column.name)


def _lazily_spread(frame: Any, name: str) -> Any:
    """The frame with any vectors spread over columns.

    To find them, its first partitions are read.
    """
    empty = empty_frame(frame)
    widths = vector_widths(empty)
    for number in range(frame.npartitions):
        if None not in widths:
            break
        found = from_partition(frame, number, vector_widths)
        widths = [new if old is None else old for old, new in zip(widths, found)]
    if not any(widths):
        return frame
    meta = with_vectors_split(empty, widths, name)
    return frame.map_partitions(with_vectors_split, widths, name, meta=meta, enforce_metadata=False)


def from_partition(data: Any, number: int, function: Callable[[Any], T]) -> T:
    """What a function makes of one chunk of a Dask collection. The chunk stays on its worker."""
    if is_lazy_frame(data):
        boxed = data.partitions[number].map_partitions(_Boxed(function), meta=(None, object))
        return boxed.compute().iloc[0]
    chunk = data.blocks[(number, *(0,) * (data.ndim - 1))]
    layout = {"chunks": (1,), "drop_axis": list(range(1, data.ndim))}
    return chunk.map_blocks(_Boxed(function), meta=np.empty(0, object), **layout).compute()[0]


class _Boxed:
    """Gives a function's result as a chunk of one row, which Dask can carry."""

    def __init__(self, function: Callable[[object], object]) -> None:
        self._function = function

    def __call__(self, chunk: object) -> pd.Series | np.ndarray:
        box = np.empty(1, object)
        box[0] = self._function(chunk)
        return pd.Series(box) if isinstance(chunk, Frame) else box

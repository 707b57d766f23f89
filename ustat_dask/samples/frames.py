"""The one adapter for tables: any library's becomes pandas, through the Arrow interfaces.

So names, the order of categories, gaps and columns of vectors mean the same for all of them.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from .._compat import empty_frame
from .values import plain

_BY_POSITION = "ustat_dask: by position"
"""The name of an index that the user never made, and that therefore need match no other."""
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType

T = TypeVar("T")
Frame: TypeAlias = pd.Series | pd.DataFrame


def is_lazy_frame(item: object) -> bool:
    """True for a Dask DataFrame or Series, without importing them."""
    return hasattr(type(item), "npartitions") and hasattr(type(item), "divisions")


def adapted(item: Any, name: str) -> Any:
    """A table or column as pandas or Dask, with its vectors spread over columns.

    Anything else is returned as it is.
    """
    if isinstance(item, pd.Index | pd.api.extensions.ExtensionArray) or (
        isinstance(item, np.ndarray) and item.ndim == 1 and any(_vector_widths(item))
    ):
        item = _by_position(pd.Series(item))
    elif (
        not isinstance(item, Frame | xr.DataArray | xr.Dataset)
        and (arrow := _as_arrow(item)) is not None
    ):
        item = _by_position(_from_arrow(arrow))
    if is_lazy_frame(item) or isinstance(item, Frame):
        item = _with_categoricals(item)
    if is_lazy_frame(item):
        return _lazily_spread(item, name)
    if isinstance(item, Frame) and any(widths := _vector_widths(item)):
        return _spread(item, widths, name)
    return item


def check_indexes(pieces: Sequence[object], name: str) -> None:
    indexes = [piece.index for piece in pieces if has_own_index(piece)]  # type: ignore[attr-defined]
    if not all(same_index(index, indexes[0]) for index in indexes[1:]):
        raise ValueError(
            f"{name}: the pandas indexes of its fields disagree; "
            "align them, or pass their values to match rows by position"
        )


def has_own_index(piece: object) -> bool:
    return isinstance(piece, Frame) and not is_unnamed(piece.index)


def is_unnamed(index: pd.Index) -> bool:
    return index.name == _BY_POSITION


def same_index(one: pd.Index, other: pd.Index) -> bool:
    return same_levels(one.names, other.names) and one.equals(other)


def same_levels(one: Sequence[object], other: Sequence[object]) -> bool:
    """False if two indexes have a level in different places. pandas compares only their values."""
    return all(
        list(other[at : at + 1]) == [name] for at, name in enumerate(one) if name and name in other
    )


def _by_position(frame: Frame) -> Frame:
    return frame.set_axis(pd.RangeIndex(len(frame), name=_BY_POSITION))


def _as_arrow(item: object) -> pa.ChunkedArray | None:
    if hasattr(type(item), "__arrow_c_stream__") and not is_lazy_frame(item):
        return pa.chunked_array(item)
    return pa.chunked_array([pa.array(item)]) if hasattr(type(item), "__arrow_c_array__") else None


def _from_arrow(values: pa.ChunkedArray) -> Frame:
    """The interfaces give a table as one column of structs."""
    if not pa.types.is_struct(values.type):
        return _column(values)
    columns = [_column(column) for column in values.flatten()]
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(values.type.names, axis=1)


def _column(values: pa.ChunkedArray) -> pd.Series:
    kind = values.type
    if isinstance(kind, _LISTS) or (values.null_count and pa.types.is_integer(kind)):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))  # floats would round integers
    if pa.types.is_dictionary(kind):
        if kind.value_type == pa.string_view():  # which older pandas cannot take
            values = values.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
        orders = [chunk.dictionary for chunk in values.chunks if kind.ordered and len(chunk)]
        if not all(order.equals(orders[0]) for order in orders):
            raise ValueError("the chunks of an ordered Arrow dictionary differ in their order")
        values = values.unify_dictionaries()
    return values.to_pandas(date_as_object=False)


def _with_categoricals(frame: Any) -> Any:
    """pandas can hold an ordered Arrow dictionary, but then knows nothing of its order."""
    for key, dtype in [(None, frame.dtype)] if frame.ndim == 1 else frame.dtypes.items():
        if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
            column = frame if frame.ndim == 1 else frame[key]
            if is_lazy_frame(frame):  # its order is unknown, and is asked for where it matters
                column = column.astype("category").cat.as_ordered()
            else:
                column = (
                    _column(pa.chunked_array(column)).set_axis(column.index).rename(column.name)
                )
            if frame.ndim == 1:
                return column
            frame = frame.copy(deep=False)
            frame[key] = column
    return frame


def _columns(frame: Any) -> list[pd.Series]:
    return [frame] if frame.ndim == 1 else [column for _, column in frame.items()]


def _may_hold_vectors(dtype: object) -> bool:
    return dtype == np.dtype(object) or isinstance(getattr(dtype, "pyarrow_dtype", None), _LISTS)


def _vector_widths(frame: Frame | np.ndarray) -> list[int | None]:
    """Per column, the length of its first value: 0 if that is no vector, None if there is none."""
    dtypes = [frame.dtype] if frame.ndim == 1 else list(frame.dtypes)  # type: ignore[union-attr]
    widths: list[int | None] = [0] * len(dtypes)
    for at in (at for at, dtype in enumerate(dtypes) if _may_hold_vectors(dtype)):
        column = frame if frame.ndim == 1 else frame.iloc[:, at]  # type: ignore[union-attr]
        first = next((value for value in column if _is_vector(value) or not pd.isna(value)), None)
        widths[at] = None if first is None else len(first) if _is_vector(first) else 0
    return widths


def _is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _lazily_spread(frame: Any, name: str) -> Any:
    """Only the values tell whether a column holds vectors, so the first partitions are read."""
    empty = empty_frame(frame)
    widths = _vector_widths(empty)
    for number in range(frame.npartitions):
        if None not in widths:
            break
        found = from_partition(frame, number, _vector_widths)
        widths = [new if old is None else old for old, new in zip(widths, found)]
    if not any(widths):
        return frame
    meta = _spread(empty, widths, name)
    return frame.map_partitions(_spread, widths, name, meta=meta, enforce_metadata=False)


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

    def __init__(self, function: Callable[[Any], object]) -> None:
        self._function = function

    def __call__(self, chunk: Any) -> pd.Series | np.ndarray:
        box = np.empty(1, object)
        box[0] = self._function(chunk)
        return pd.Series(box) if isinstance(chunk, Frame) else box


def _spread(frame: Frame, widths: Sequence[int | None], name: str) -> pd.DataFrame:
    parts = []
    for column, width in zip(_columns(frame), widths):
        if width:
            names: Any = pd.RangeIndex(width, name=_BY_POSITION)
            if frame.ndim > 1:
                names = [f"{column.name}[{i}]" for i in range(width)]
            column = pd.DataFrame(_matrix(column, width, name), frame.index, names, copy=False)
        parts.append(column)
    return parts[0] if len(parts) == 1 else pd.concat(parts, axis=1)


def _matrix(column: pd.Series, width: int, name: str) -> np.ndarray:
    """A missing vector, like one with a missing value, becomes a row of NaN."""
    present = column.notna().to_numpy()
    if isinstance(column.dtype, pd.ArrowDtype):
        lengths = column[present].list.len().to_numpy()
        flat = column[present].list.flatten()
    else:
        vectors = column.to_numpy()[present]
        lengths = np.array([len(v) if _is_vector(v) else -1 for v in vectors])
        flat = (
            np.ma.concatenate(list(vectors)) if (lengths == width).all() and len(vectors) else None
        )
    if (lengths != width).any():
        raise ValueError(f"{name} has rows of different shapes")
    if flat is None or not len(flat):
        return np.full((len(column), width), np.nan)
    if flat.ndim > 1:
        raise ValueError(f"{name} holds lists of lists; stack them into one array")
    values, missing = plain(flat, "vector", name)
    if missing is None and present.all():
        return values.reshape(-1, width)
    matrix = np.full((len(column), width), np.nan)
    matrix[present] = np.where(False if missing is None else missing, np.nan, values).reshape(
        -1, width
    )
    return matrix

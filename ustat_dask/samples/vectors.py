"""A column whose values are lists or arrays of one length, split into as many columns."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from .indexes import BY_POSITION
from .values import plain

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType

Frame: TypeAlias = pd.Series | pd.DataFrame


def vector_widths(frame: Frame | np.ndarray) -> list[int | None]:
    """Per column, the size of its first value: 0 if that is no vector, None if there is none."""
    dtypes = list(frame.dtypes) if isinstance(frame, pd.DataFrame) else [frame.dtype]
    widths: list[int | None] = [0] * len(dtypes)
    for at, dtype in enumerate(dtypes):
        if dtype == np.dtype(object) or isinstance(getattr(dtype, "pyarrow_dtype", None), LISTS):
            column = frame.iloc[:, at] if isinstance(frame, pd.DataFrame) else frame
            first = next((v for v in column if _is_vector(v) or not pd.isna(v)), None)
            widths[at] = None if first is None else len(_flat(first)) if _is_vector(first) else 0
    return widths


def with_vectors_split(frame: Frame, widths: Sequence[int | None], name: str) -> pd.DataFrame:
    parts = [frame] if frame.ndim == 1 else [column for _, column in frame.items()]
    for at, (column, width) in enumerate(zip(parts, widths)):
        if width:
            names = pd.RangeIndex(width, name=BY_POSITION)
            if frame.ndim > 1:
                names = pd.Index([f"{column.name}[{i}]" for i in range(width)])
            parts[at] = pd.DataFrame(_matrix(column, width, name), frame.index, names, copy=False)
    return parts[0] if len(parts) == 1 else pd.concat(parts, axis=1)


def _is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _flat(vector: Sequence[object] | np.ndarray) -> Sequence[object] | np.ndarray:
    nested = len(vector) and _is_vector(vector[0])
    return np.concatenate([_flat(part) for part in vector]) if nested else vector  # type: ignore[arg-type]


def _matrix(column: pd.Series, width: int, name: str) -> np.ndarray:
    """A missing vector, like one with a missing value, becomes a row of NaN."""
    present = column.notna().to_numpy()
    if not present.any():
        return np.full((len(column), width), np.nan)
    values, missing = plain(_joined(column[present], width, name), "vector", name)
    if missing is not None:
        values = np.where(missing, np.nan, values)
    if present.all():
        return values.reshape(-1, width)
    matrix = np.full((len(column), width), np.nan)
    matrix[present] = values.reshape(-1, width)
    return matrix


def _joined(column: pd.Series, width: int, name: str) -> pd.Series | np.ndarray:
    """The values of all its vectors, one after the other."""
    kind = getattr(column.dtype, "pyarrow_dtype", None)
    if kind is not None and not isinstance(kind.value_type, LISTS):
        if (column.list.len() == width).all():
            return column.list.flatten()
    else:
        vectors = [_flat(value) if _is_vector(value) else () for value in column]
        if all(len(vector) == width for vector in vectors):
            masked = np.ma.MaskedArray in set(map(type, vectors))
            return np.ma.concatenate(vectors) if masked else np.concatenate(vectors)  # type: ignore[arg-type]
    raise ValueError(f"{name} has rows of different shapes")

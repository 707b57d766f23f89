"""A piece of a user's data as a plain array, and a mask of its missing rows."""

import datetime
import decimal
import numbers
import re
import uuid
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from .._utils.errors import BadValue
from ..io.conventions import FLOAT_FILL

Role = Literal[
    "number", "vector", "order", "label", "class", "weight", "any", "id",
    "number or gap", "date or gap", "vector or gap", "category or gap",
]  # fmt: skip
"""What a kernel does with a field: arithmetic on one feature or several, <, ==, or unknown.

Rows are kept in the order of a "label", so that tuples can be drawn by it; not so for a "class".
An "id" names a row's cluster, and never reaches the kernel. The last four keep their gaps.
"""
Piece: TypeAlias = np.ndarray | pd.Series | pd.DataFrame | pd.Categorical
Plain = tuple[np.ndarray, np.ndarray | None]

EXACT = 2**53
"""Past this, a float64 no longer holds every integer."""

_NO_TIME = datetime.timedelta(0)
TINY = 1e-55
_KINDS = {"number": "biuf", "vector": "biuf", "weight": "biuf", "order": "biufmM"}
_KIND_NAMES = {"U": "text", "S": "text", "M": "dates", "m": "durations", "c": "complex numbers"}
_OBJECT_DTYPES = {"boolean": bool, "floating": float, "empty": float, "date": "M8[D]"}
_SPELT_TYPES = uuid.UUID, datetime.time, pd.Interval
"""NumPy has no type for these, so they count as their text."""
_MOST_PADDED = 40
"""NumPy pads every text to the length of the longest. Past this length, texts stay objects."""


def check_kind(dtype: np.dtype, role: Role, name: str, cure: str = "") -> None:
    if dtype.kind not in _KINDS.get(role, dtype.kind):
        held = _KIND_NAMES.get(dtype.kind, f"values of type {dtype}")
        needed = "numbers, dates or an ordered categorical" if role == "order" else "real numbers"
        raise TypeError(f"{name} holds {held}, but the kernel needs {needed}{cure}")


def plain(piece: Piece, role: Role, name: str) -> Plain:
    """A piece as a NumPy array of one type, with a mask of its missing rows, if any.

    Only long texts, and labels that are integers past 64 bits, remain Python objects.
    """
    if isinstance(piece, pd.DataFrame):
        return _plain_frame(piece, role, name)
    values, missing = _unbox(piece, role)
    if values.dtype.kind in "OT":
        values, missing = _unbox_objects(values, missing, role, name)
    if values.size and not (missing is not None and missing.all()):
        check_kind(_dtype_of(values), role, name, _cure_for_text(values))
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    unmarked = _unmarked_gaps(values)
    if unmarked is not None:
        missing = unmarked if missing is None else missing | unmarked
    if missing is None or not missing.any():
        return values, None
    return values, np.asarray(missing.reshape(len(values), -1).any(axis=1))


def plain_label(label: Hashable) -> Any:
    """A label that a user names, as it stands in the plain values of its column."""
    zoned = getattr(label, "tzinfo", None) is not None
    if (
        isinstance(label, (*_SPELT_TYPES, pd.Period, decimal.Decimal))
        or zoned
        or _has_calendar(label)
    ):
        return plain(np.array([label], object), "class", "a label")[0][0]
    return label


def of_one_type(arrays: Sequence[np.ndarray], name: str) -> Sequence[np.ndarray]:
    """Plain arrays, none of them empty, in types that NumPy can join without merging values."""
    kinds = {"f" if (own := _dtype_of(array).kind) in "biuO" else own for array in arrays}
    if len(kinds) > 1 and kinds != {"f", "c"}:
        names = " and ".join(sorted(_KIND_NAMES.get(kind, "numbers") for kind in kinds))
        raise TypeError(f"{name} holds {names}; give it one plain type")
    if kinds & {"m", "M"}:
        return _in_one_unit(arrays, name)
    if kinds == {"f"} and np.result_type(*arrays).kind == "f" and any(map(_has_long, arrays)):
        whole = all(array.dtype.kind != "f" for array in arrays)
        objects = np.concatenate([array.astype(object) for array in arrays])
        return [_numbers(objects.ravel(), whole, "class", name).reshape(objects.shape)]
    return arrays


def _dtype_of(values: np.ndarray) -> np.dtype:
    """The type of plain values, with long texts counted as text."""
    first = values.flat[0] if values.dtype.kind == "O" else None
    return np.dtype(type(first)) if type(first) in (str, bytes) else values.dtype


def _has_long(values: np.ndarray) -> bool:
    return values.dtype.kind in "iu" and max(-int(values.min()), int(values.max())) > EXACT


def _in_one_unit(arrays: Sequence[np.ndarray], name: str) -> list[np.ndarray]:
    """NumPy takes the finest unit, in which a far date wraps around."""
    for dtype in dict.fromkeys(array.dtype for array in arrays):
        cast = [array.astype(dtype) for array in arrays]
        if all(np.array_equal(a, b.astype(a.dtype), equal_nan=True) for a, b in zip(arrays, cast)):
            return cast
    raise BadValue(f"{name} holds times too fine and too far apart for one unit; round them")


class Magnitude(IntEnum):
    """How far from 0 the largest of some numbers is."""

    ZERO = 0
    TINY = 1
    """An error bar takes up to fourth powers of their differences, which underflow."""
    USUAL = 2


def magnitude(values: np.ndarray) -> Magnitude:
    largest = np.nanmax(np.abs(values.astype(float)), initial=0) if values.size else 0
    return Magnitude.USUAL if largest > TINY else Magnitude.TINY if largest else Magnitude.ZERO


def can_be_tiny(dtype: Any) -> bool:
    return dtype.kind == "O" or (dtype.kind == "f" and dtype.itemsize >= 8)


def scale_of(value: object) -> str | None:
    """The calendar of a date outside the usual one. Only dates of one can be compared."""
    return f"dates of the calendar {value.calendar}" if _has_calendar(value) else None  # type: ignore[attr-defined]


def _has_calendar(value: object) -> bool:
    """True for the dates of cftime, which need not be installed."""
    return hasattr(value, "calendar") and hasattr(value, "replace")


def _cure_for_text(values: np.ndarray) -> str:
    if _dtype_of(values).kind == "U" and values.flat[0].startswith("["):
        return "; Dask turns lists into text unless its dataframe.convert-string is set to False"
    if _dtype_of(values).kind == "U" and re.match(r"\d{4}-\d\d-\d\d", values.flat[0]):
        return "; pandas.to_datetime makes dates of it"
    return ""


def _unmarked_gaps(values: np.ndarray) -> np.ndarray | None:
    if not values.size or values.dtype.kind not in "fcmM":
        return None
    # A maximum is far cheaper than a mask, and is NaN when any value is.
    highest = values.max()
    if values.dtype.kind == "f" and values.itemsize > 2:
        return None if highest < FLOAT_FILL else np.isnan(values) | (values == FLOAT_FILL)
    return np.isnan(values) if np.isnan(highest) else None


def _plain_frame(frame: pd.DataFrame, role: Role, name: str) -> Plain:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return plain(frame.to_numpy(), role, name)
    role = "vector" if frame.shape[1] > 1 else role
    columns = [plain(column, role, f"{name}, column {key!r}") for key, column in frame.items()]
    masks = [missing for _, missing in columns if missing is not None]
    matrix = np.column_stack([values for values, _ in columns])
    return matrix, np.any(masks, axis=0) if masks else None


def _unbox(piece: np.ndarray | pd.Series | pd.Categorical, role: Role) -> Plain:
    if isinstance(piece, np.ma.MaskedArray):
        return piece.data, np.ma.getmaskarray(piece)
    if isinstance(piece.dtype, np.dtype):
        return np.asarray(piece), None
    array: Any = piece.array if isinstance(piece, pd.Series) else piece
    missing = np.asarray(array.isna())
    if isinstance(array, pd.Categorical):
        if (role == "order" and array.ordered) or not len(array.categories):
            return array.codes, missing
        return np.asarray(array.categories)[array.codes], missing
    if isinstance(array.dtype, pd.PeriodDtype):
        return np.asarray(array.to_timestamp()), missing
    if getattr(array.dtype, "tz", None) is not None:
        return np.asarray(array.tz_convert(None)), missing
    if array.dtype.kind in "mM" and isinstance(array.dtype, pd.ArrowDtype):
        return pa.array(array).to_numpy(zero_copy_only=False), missing
    if array.dtype.kind in "biuf" and hasattr(array.dtype, "numpy_dtype"):
        dtype = array.dtype.numpy_dtype
        return array.to_numpy(dtype=dtype, na_value=dtype.type(0)), missing
    return np.asarray(array), missing


def _unbox_objects(
    values: np.ndarray, missing: np.ndarray | None, role: Role, name: str
) -> tuple[np.ndarray, np.ndarray]:
    objects = values.astype(object, copy=False)
    absent = pd.isna(objects) if missing is None else missing | pd.isna(objects)
    converted = _converted(objects[~absent], role, name)
    if not absent.any():
        return converted.reshape(objects.shape), absent
    filled = np.zeros(objects.shape, converted.dtype)
    if converted.dtype.kind == "O":  # so that all objects are of one type
        filled.fill(converted[0])
    filled[~absent] = converted
    return filled, absent


def _converted(objects: np.ndarray, role: Role, name: str) -> np.ndarray:
    held = pd.api.types.infer_dtype(objects)
    if held in _OBJECT_DTYPES:
        return objects.astype(_OBJECT_DTYPES[held])  # type: ignore[call-overload]
    if held in ("string", "bytes"):
        return _texts(objects, str if held == "string" else bytes)
    if held in ("datetime", "timedelta"):
        return _times(objects, "M" if held == "datetime" else "m")
    if held == "period":
        return np.asarray(pd.PeriodIndex(objects).to_timestamp())
    types = set(map(type, objects))
    if len(types) == 1 and isinstance(objects[0], _SPELT_TYPES):
        return _texts(np.array(list(map(str, objects)), object), str)
    if all(issubclass(kind, numbers.Real | decimal.Decimal) for kind in types):
        return _numbers(objects, held == "integer", role, name)
    if len({scale_of(value) for value in objects}) == 1 and _has_calendar(objects[0]):
        # NumPy has one calendar, so these become the time since 1970 in their own.
        start = objects[0].replace(year=1970, month=1, day=1, hour=0, minute=0, second=0)
        start -= datetime.timedelta(microseconds=start.microsecond)
        return (objects - start).astype("m8[us]")
    names = ", ".join(sorted(kind.__name__ for kind in types))
    raise TypeError(f"{name} holds Python objects ({names}); give it one plain type")


def _texts(objects: np.ndarray, kind: type[str] | type[bytes]) -> np.ndarray:
    """Texts of one width, which are fast to compare, unless that wastes memory or cuts one."""
    lengths = np.fromiter(map(len, objects), np.int64, len(objects))
    if (longest := lengths.max()) <= _MOST_PADDED:
        padded = objects.astype((kind, max(longest, 1)))
        if (np.strings.str_len(padded) == lengths).all():  # NumPy drops final zeros
            return padded
    plain_text = str.__str__ if kind is str else bytes  # NumPy's own and an enum's are subclasses
    return (
        objects if set(map(type, objects)) == {kind} else np.frompyfunc(plain_text, 1, 1)(objects)
    )


def _times(objects: np.ndarray, kind: str) -> np.ndarray:
    """NumPy would warn of a zone, and drop the nanoseconds of pandas."""
    if any(getattr(value, "nanosecond", getattr(value, "nanoseconds", 0)) for value in objects):
        if kind == "M":
            return pd.to_datetime(objects, utc=True).tz_convert(None).to_numpy()
        return pd.to_timedelta(objects).to_numpy()
    if kind == "M":
        objects = np.array(
            [value.replace(tzinfo=None) - (value.utcoffset() or _NO_TIME) for value in objects]
        )
    return objects.astype(f"{kind}8[us]")


def _numbers(objects: np.ndarray, integers: bool, role: Role, name: str) -> np.ndarray:
    if not integers:
        floats = objects.astype(float)
        if not (EXACT <= np.abs(floats).max() < 2**63 and all(v == int(v) for v in objects)):
            compared = role in ("order", "label", "class")
            if compared and len(np.unique(floats)) < len(set(objects)):
                raise BadValue(f"{name} holds distinct numbers that 64 bits cannot tell apart")
            return floats
    whole = np.array(list(map(int, objects)), object)
    for dtype in np.int64, np.uint64:
        if np.iinfo(dtype).min <= whole.min() and whole.max() <= np.iinfo(dtype).max:
            return whole.astype(dtype)
    if role not in ("label", "class"):
        raise BadValue(f"{name} holds integers that do not fit in 64 bits")
    return whole


def as_events(values: np.ndarray, name: str = "event") -> np.ndarray:
    seen = np.asarray(values == 1)
    if (wrong := ~seen & (values != 0)).any():
        raise ValueError(
            f"{name} holds {values[wrong][:1].tolist()[0]!r}; it must be boolean, or 1 for an "
            "event and 0 for a censored time"
        )
    return seen

"""Rows in memory, and how raw pieces of a user's data become them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

Rows = tuple[np.ndarray, ...]
"""One plain array per field, rows on the first axis."""

Role = Literal["number", "vector", "order", "label", "class", "weight", "any"]
"""What a kernel does with a field: arithmetic on one feature or several, <, ==, or unknown.

Rows are kept in the order of a "label", so that tuples can be drawn by it; not so for a "class".
"""

ZEROS_MASKED = (
    "is a format-2 Zarr array with the fill value 0, so xarray reads every 0 as missing; "
    "open it with ustat_dask.open, or with mask_and_scale=False"
)
OMIT_HINT = "nan_policy='omit' drops such rows"

_KINDS = {"number": "biuf", "vector": "biuf", "weight": "biuf", "order": "biufmM"}
_KIND_NAMES = {"U": "text", "S": "text", "M": "dates", "m": "durations", "c": "complex numbers"}
_OBJECT_DTYPES = {
    "string": str,
    "bytes": bytes,
    "boolean": bool,
    "floating": float,
    "decimal": float,
    "mixed-integer-float": float,
    "empty": float,
    "date": "M8[D]",
    "datetime": "M8[us]",
}


def take(rows: Rows, which: np.ndarray | slice) -> Rows:
    if isinstance(which, slice):
        return tuple(field[which] for field in rows)
    return tuple(field.take(which, axis=0) for field in rows)


class Picked(NamedTuple):
    """One slot of a batch of tuples: tuple i has the row `rows[at[i]]`."""

    rows: Rows
    at: np.ndarray

    def gathered(self) -> Rows:
        return take(self.rows, self.at)

    def field(self, f: int) -> np.ndarray:
        return self.rows[f].take(self.at, axis=0)


def join(arrays: Sequence[np.ndarray]) -> np.ndarray:
    # An empty piece has no say in the dtype.
    filled = [array for array in arrays if len(array)] or list(arrays[:1])
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def concatenate(parts: Sequence[Rows]) -> Rows:
    return tuple(join(field) for field in zip(*parts))


def check_kind(dtype: np.dtype, role: Role, name: str) -> None:
    if dtype.kind not in _KINDS.get(role, dtype.kind):
        held = _KIND_NAMES.get(dtype.kind, f"values of type {dtype}")
        needed = "numbers, dates or an ordered categorical" if role == "order" else "real numbers"
        raise TypeError(f"{name} holds {held}, but the kernel needs {needed}")


def plain(piece: Any, role: Role, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """A piece as an array of fixed-size values, with a mask of its missing rows, if any."""
    if isinstance(piece, pd.DataFrame):
        return _plain_frame(piece, role, name)
    values, missing = _unbox(piece, role)
    if values.dtype.kind in "OT":
        values, missing = _unbox_objects(values, missing, name)
    if values.size and not (missing is not None and missing.all()):
        check_kind(values.dtype, role, name)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    kind = values.dtype.kind
    # A maximum is far cheaper than a mask, and is NaN when any value is.
    if values.size and kind in "fcmM" and np.isnan(values.max()):
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    if missing is None or not missing.any():
        return values, None
    return values, np.asarray(missing.reshape(len(values), -1).any(axis=1))


def _plain_frame(frame: Any, role: Role, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return plain(frame.to_numpy(), role, name)
    role = "vector" if frame.shape[1] > 1 else role
    columns = [plain(column, role, f"{name}, column {key!r}") for key, column in frame.items()]
    masks = [missing for _, missing in columns if missing is not None]
    matrix = np.column_stack([values for values, _ in columns])
    return matrix, np.any(masks, axis=0) if masks else None


def _unbox(piece: Any, role: Role) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(piece, np.ma.MaskedArray):
        return piece.data, np.ma.getmaskarray(piece)
    if isinstance(piece.dtype, np.dtype):
        return np.asarray(piece), None
    array = piece.array
    missing = np.asarray(array.isna())
    if isinstance(array, pd.Categorical):
        if (role == "order" and array.ordered) or not len(array.categories):
            return array.codes, missing
        return np.asarray(array.categories)[array.codes], missing
    if getattr(array.dtype, "tz", None) is not None:
        return np.asarray(array.tz_convert(None)), missing
    if array.dtype.kind in "biuf" and hasattr(array.dtype, "numpy_dtype"):
        dtype = array.dtype.numpy_dtype
        return array.to_numpy(dtype=dtype, na_value=dtype.type(0)), missing
    return np.asarray(array), missing


def _unbox_objects(
    values: np.ndarray, missing: np.ndarray | None, name: str
) -> tuple[np.ndarray, np.ndarray]:
    objects = values.astype(object, copy=False)
    absent = pd.isna(objects) if missing is None else missing | pd.isna(objects)
    present = objects[~absent]
    held = pd.api.types.infer_dtype(present)
    if held == "integer":
        converted = np.array(present.tolist())
    elif held in _OBJECT_DTYPES:
        converted = present.astype(_OBJECT_DTYPES[held])  # type: ignore[call-overload]
    else:
        types = ", ".join(sorted({type(value).__name__ for value in present}))
        cure = "use its .cat.codes" if types == "Interval" else "give it one plain type"
        raise TypeError(f"{name} holds Python objects ({types}); {cure}")
    if held == "integer" and converted.dtype.kind not in "iu":
        raise ValueError(f"{name} holds integers that do not fit in 64 bits")
    filled = np.zeros(objects.shape, converted.dtype)
    filled[~absent] = converted
    return filled, absent


def check_indexes(pieces: Sequence[Any], name: str) -> None:
    indexes = [piece.index for piece in pieces if isinstance(piece, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise ValueError(
            f"{name}: the pandas indexes of its fields disagree; "
            "align them, or pass their values to match rows by position"
        )


@dataclass(frozen=True)
class Cleaner:
    """Turns the raw pieces of one block into checked rows. Small: it travels with every task."""

    name: str
    field_names: tuple[str, ...]
    roles: tuple[Role, ...]
    omit: bool
    zeros_masked: tuple[bool, ...]
    selected: Any = None
    """For a part of a split table, its label. The last field is then the table's labels."""

    def __call__(self, start: int, fields: Sequence[Sequence[Any]]) -> Rows:
        if len(fields) > 1:
            self._check_alignment(fields)
        columns = [self._column(f, pieces) for f, pieces in enumerate(fields)]
        keep = None
        if self.selected is not None:
            labels, unlabelled = columns.pop()
            keep = np.asarray(labels == self.selected)
            if unlabelled is not None:
                self._refuse_missing(-1, start, unlabelled)
                keep &= ~unlabelled
        for f, (_, missing) in enumerate(columns):
            if missing is not None:
                self._refuse_missing(f, start, missing if keep is None else missing & keep)
                keep = ~missing if keep is None else keep & ~missing
        rows = tuple(values for values, _ in columns)
        if keep is not None and not keep.all():
            rows = take(rows, np.flatnonzero(keep))
        return self.in_label_order(tuple(self._shaped(f, values) for f, values in enumerate(rows)))

    def in_label_order(self, rows: Rows) -> Rows:
        if "label" in self.roles:
            labels = rows[self.roles.index("label")]
            if (labels[1:] < labels[:-1]).any():
                rows = take(rows, np.argsort(labels, kind="stable"))
        return rows

    def _check_alignment(self, fields: Sequence[Sequence[Any]]) -> None:
        indexed = [pieces for pieces in fields if isinstance(pieces[0], pd.Series | pd.DataFrame)]
        if len(indexed) > 1:
            indexes = [pd.concat([piece.index.to_series() for piece in p]) for p in indexed]
            check_indexes(indexes, self.name)

    def _column(self, f: int, pieces: Sequence[Any]) -> tuple[np.ndarray, np.ndarray | None]:
        parts = [plain(piece, self.roles[f], self.field_names[f]) for piece in pieces]
        values = join([values for values, _ in parts])
        if all(missing is None for _, missing in parts):
            return values, None
        return values, join([np.zeros(len(v), bool) if m is None else m for v, m in parts])

    def _refuse_missing(self, f: int, start: int, missing: np.ndarray) -> None:
        if self.zeros_masked[f] and missing.any():
            raise ValueError(f"{self.field_names[f]} {ZEROS_MASKED}")
        if self.roles[f] == "weight" and missing.any():
            raise ValueError(f"{self.field_names[f]} has a NaN in row {start + missing.argmax()}")
        if not self.omit and missing.any():
            raise ValueError(
                f"{self.field_names[f]} has a NaN or missing value in row "
                f"{start + int(missing.argmax())}; {OMIT_HINT}"
            )

    def _shaped(self, f: int, values: np.ndarray) -> np.ndarray:
        role = self.roles[f]
        arithmetic = (
            role in ("number", "vector", "weight") and values.dtype.kind == "f" and values.size
        )
        if arithmetic and (np.isinf(values.min()) or np.isinf(values.max())):
            raise ValueError(f"{self.field_names[f]} has an infinite value")
        if role == "weight" and values.size and values.min() < 0:
            raise ValueError(f"{self.field_names[f]} has a negative value, {values.min()}")
        if role == "vector":
            values = values.reshape(len(values), int(np.prod(values.shape[1:])))
        elif role != "any":
            values = values.reshape(len(values))
        return np.ascontiguousarray(values)

"""Tables whose columns have Arrow types of their own, which are made plain."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..names import unused
from .column_types import HUGE, without
from .table import INDEX, Table

_PANDAS_INDEXES = "__index_level_0__", "__null_dask_index__"
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
_PERIOD, _SPELT = "pandas.period", ("pandas.interval", "arrow.uuid")

pa.array(pd.array([], "period[D]"))  # until pandas has told Arrow of them, periods are integers


class TypedTable(Table):
    def __init__(self, name: str, schemas: Sequence[pa.Schema], gap_marks: Sequence[str]) -> None:
        super().__init__(name, schemas[0].names)
        self.gap_marks = gap_marks
        self.stored: dict[str, str] = {}
        """Per column that is read, its name in the file."""
        for key, kind in _types_of(field for schema in schemas for field in schema).items():
            column = key or "column"
            if column in _PANDAS_INDEXES and self.index is None:
                column = self.index = unused(INDEX, self.columns)
            if _is_readable(kind):
                self.stored[column] = key
            else:
                self.notes["type", column] = (
                    f"{name!r}, column {column!r} is left out: it is {kind}"
                )
        self.columns = list(self.stored)

    def column_of(self, rows: pa.RecordBatch, column: str) -> pa.Array:
        if self.stored[column] not in rows.column_names:  # only other parts have it
            return pa.nulls(len(rows))
        values = rows[self.stored[column]]
        self.note_order(column, order_of(values))
        return as_column(values, self.gap_marks, f"{self.name!r}, column {column!r}")

    def note_order(self, column: str, order: list[str]) -> None:
        if order and self.orders.setdefault(column, order) != order:
            self.orders[column] = []  # the parts disagree, so it has none


def order_of(values: pa.Array) -> list[str]:
    """The categories from the lowest, if they have an order."""
    return values.dictionary.to_pylist() if getattr(values.type, "ordered", False) else []


def as_column(values: pa.Array, gap_marks: Sequence[str], place: str) -> pa.Array:
    """Stored values in one of the types of a `Batch`."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, LISTS):
        lengths = pc.unique(pc.list_value_length(values)).to_pylist()
        if len(lengths) > 1 or not all(lengths):
            raise ValueError(f"{place} holds lists that are missing, empty or of different lengths")
        return pa.FixedSizeListArray.from_arrays(values.flatten(), lengths[0])
    return without(_plain(values), gap_marks)


def _types_of(fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    """A part that holds only gaps has no say in a column's type."""
    types: dict[str, pa.DataType] = {}
    for field in fields:
        if field.name not in types or field.type != pa.null():
            types[field.name] = field.type
    return types


def _plain(values: pa.Array) -> pa.Array:
    kind, extension = values.type, getattr(values.type, "extension_name", None)
    if extension == _PERIOD:
        return pa.array(values.to_pandas().dt.to_timestamp())
    if extension in _SPELT or pa.types.is_time(kind):  # as they are spelt in a frame's labels
        objects = values.to_pandas() if extension == _SPELT[0] else values.to_pylist()
        return pa.array([None if pd.isna(own) else str(own) for own in objects], pa.string())
    if pa.types.is_decimal(kind):  # through text: the direct cast misses the nearest float
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.string()).cast(pa.float64() if kind.scale else pa.int64())
        return values.cast(HUGE)
    if pa.types.is_date(kind):
        return values.cast(pa.timestamp("ms"))
    return values.cast(pa.string()) if is_text(kind) else values


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_readable(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_readable(kind.value_type)
    if isinstance(kind, LISTS):
        return pa.types.is_primitive(kind.value_type) and not pa.types.is_temporal(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name in (_PERIOD, *_SPELT)
    plain = pa.types.is_primitive(kind) or pa.types.is_null(kind)
    return plain or pa.types.is_decimal(kind) or is_text(kind)

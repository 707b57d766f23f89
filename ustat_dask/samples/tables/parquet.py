"""Parquet: one file, or the folder of parts that Spark and Dask write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet
from dask.utils import natural_sort_key

from ..._memory import MIB
from .table import INDEX, Batches, Note, Table, Texts, unused

_BATCH_BYTES = 16 * MIB
_PANDAS_INDEXES = "__index_level_0__", "__null_dask_index__"


class Parquet(Table):
    def __init__(self, path: str, name: str) -> None:
        super().__init__(path, name)
        self._parts: dict[str, dict[str, object]] = {path: {}}
        """Per file, the columns that its folders' names hold."""
        with self._reading():
            if os.path.isdir(path):
                parts = pa.dataset.dataset(path, partitioning="hive").get_fragments()
                self._parts = {
                    part.path: pa.dataset.get_partition_keys(part.partition_expression)
                    for part in sorted(parts, key=lambda part: natural_sort_key(part.path))
                }
            schemas = [pa.parquet.ParquetFile(part).schema_arrow for part in self._parts]
        if not schemas:
            raise ValueError(f"{name!r} holds no Parquet file")
        for part, schema in zip(self._parts, schemas):
            if set(schema.names) != set(schemas[0].names):
                raise ValueError(f"{name!r}: {part!r} has other columns than the first part")
        self.check_distinct(schemas[0].names)
        self._stored = {}
        for field in schemas[0]:
            column = field.name or "column"
            if column in _PANDAS_INDEXES and self.index is None:
                column = self.index = unused(INDEX, schemas[0].names)
            self._stored[column] = field.name
            if not _is_readable(field.type):
                del self._stored[column]
                self.notes[Note("type " + column)] = (
                    f"{name!r}, column {column!r} is left out: it is of type {field.type}"
                )
        keys = [key for keys in self._parts.values() for key in keys]
        self.columns = list(dict.fromkeys([*self._stored, *keys]))

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        stored = [self._stored[column] for column in columns if column in self._stored]
        for column in filter(texts.get, texts):
            self.notes[Note("text", column)] = (
                f"{self.name!r}, column {column!r} is text: no other type holds all its values"
            )
        for part, keys in self._parts.items():
            # Unbuffered, a row group of any size would be read whole.
            with (
                self._reading(),
                pa.parquet.ParquetFile(part, buffer_size=2**16, pre_buffer=False) as file,
            ):
                for rows in file.iter_batches(_batch_rows(file, stored), columns=stored):
                    batch = {}
                    for column in columns:
                        if column in self._stored:
                            values = self._plain(rows[self._stored[column]], column)
                        else:
                            values = pa.repeat(keys.get(column), len(rows))
                        batch[column] = values.cast(pa.string()) if column in texts else values
                    yield batch

    def _plain(self, values: pa.Array, column: str) -> pa.Array:
        kind = values.type
        if pa.types.is_dictionary(kind):
            return self._plain(values.dictionary_decode(), column)
        if _is_list(kind):
            lengths = pc.unique(pc.list_value_length(values)).to_pylist()
            if len(lengths) > 1 or not all(lengths):
                raise ValueError(
                    f"{self.name!r}, column {column!r} holds lists that are missing, empty or of "
                    "different lengths"
                )
            return pa.FixedSizeListArray.from_arrays(values.flatten(), lengths[0])
        if pa.types.is_decimal(kind):
            # Through text, as the direct cast does not give the nearest float.
            text = values.cast(pa.string())
            if kind.scale:
                return text.cast(pa.float64())
            try:
                return text.cast(pa.int64())
            except pa.ArrowInvalid:
                return text
        if pa.types.is_date(kind):
            return values.cast(pa.timestamp("ms"))
        return values.cast(pa.string()) if _is_text(kind) else values

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name!r} cannot be read as Parquet: {error}") from None


def _batch_rows(file: pa.parquet.ParquetFile, columns: list[str]) -> int:
    """Dictionaries and lists hide the size of a row, so a few rows are measured."""
    first = next(file.iter_batches(64, columns=columns), None)
    row_bytes = first.nbytes // len(first) if first else 0
    return max(_BATCH_BYTES // max(row_bytes, 128), 1)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_time(kind)


def _is_readable(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_readable(kind.value_type)
    if _is_list(kind):
        return _is_number(kind.value_type)
    tests = (pa.types.is_decimal, pa.types.is_date, pa.types.is_timestamp, pa.types.is_duration)
    return any(test(kind) for test in (_is_number, _is_text, pa.types.is_null, *tests))

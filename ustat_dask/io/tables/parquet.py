"""Parquet: one file, or the folder of parts that Spark and Dask write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet
from dask.utils import natural_sort_key

from ..._utils.memory import MIB
from ..names import unused
from . import column_types
from .table import INDEX, Batches, Table, Texts

_BATCH_BYTES = 16 * MIB
_PANDAS_INDEXES = "__index_level_0__", "__null_dask_index__"
_LOGS = "_delta_log", ".hoodie", "_spark_metadata", "metadata/*.metadata.json"
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


class Parquet(Table):
    def __init__(self, path: str, name: str) -> None:
        root = Path(path)
        for folder in [root, *root.parents] if root.is_dir() else []:
            if log := next((log for pattern in _LOGS for log in folder.glob(pattern)), None):
                raise ValueError(
                    f"{name!r} has a log, {str(log)!r}, so its files may hold deleted rows; read "
                    "it with the library of its format (Delta, Iceberg, Hudi) and pass the frame"
                )
        with _reading(name):
            self._parts = sorted(pa.dataset.dataset(path).files, key=natural_sort_key)
            schemas = [pa.parquet.ParquetFile(part).schema_arrow for part in self._parts]
        if not schemas:
            raise ValueError(f"{name!r} holds no Parquet file")
        super().__init__(name, schemas[0].names)
        self._stored = {}
        for key, kind in {field.name: field.type for s in schemas for field in s}.items():
            column = key or "column"
            if column in _PANDAS_INDEXES and self.index is None:
                column = self.index = unused(INDEX, self.columns)
            if _is_readable(kind):
                self._stored[column] = key
            else:
                self.notes["type", column] = (
                    f"{name!r}, column {column!r} is left out: it is {kind}"
                )
        described = (schemas[0].pandas_metadata or {}).get("columns", [])
        self._unordered = {
            own["field_name"]
            for own in described
            if (own["metadata"] or {}).get("ordered")
            and own["field_name"] in schemas[0].names
            and not pa.types.is_dictionary(schemas[0].field(own["field_name"]).type)
        }
        folders = [Path(part).relative_to(root).parts[:-1] for part in self._parts]
        keys = [dict(unquote(f).partition("=")[::2] for f in own if "=" in f) for own in folders]
        self._keys = {
            key: pa.array([own.get(key, "").replace(_NO_KEY, "") for own in keys])
            for key in dict.fromkeys(key for own in keys for key in own)
        }
        """Per column that the names of folders hold, its text for each part."""
        self.columns = list({**self._stored, **self._keys})

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        keys = {key: self._typed_key(key) for key in columns if key not in self._stored}
        for column in self._unordered.intersection(columns):
            self.notes["order", column] = (
                f"{self.name!r}, column {column!r} was saved as ordered categories, but Parquet "
                "keeps the order only of text; it is ordered by its values"
            )
        for number, part in enumerate(self._parts):
            # Unbuffered, a row group of any size would be read whole.
            options = {"buffer_size": 2**16, "pre_buffer": False}
            with _reading(self.name), pa.parquet.ParquetFile(part, **options) as file:
                stored = [self._stored[column] for column in columns if column not in keys]
                # Dictionaries and lists hide the size of a row, so a few rows are measured.
                first = next(file.iter_batches(64, columns=stored), None)
                size = max(_BATCH_BYTES // max(first.nbytes // len(first) if first else 0, 128), 1)
                for rows in file.iter_batches(size, columns=stored):
                    batch = {key: pa.repeat(own[number], len(rows)) for key, own in keys.items()}
                    batch |= {c: self._plain(rows, c) for c in columns if c not in keys}
                    yield {c: v.cast(pa.string()) if c in texts else v for c, v in batch.items()}

    def _typed_key(self, key: str) -> pa.Array:
        values = column_types.typed(text := self._keys[key])
        for topic, row, remark in column_types.remarks(text, values, ".", mark_in_doubt=False):
            if row >= 0:
                self.notes[topic, key] = f"{self.name!r} has a folder {key}={text[row]}, {remark}"
        return values

    def _plain(self, rows: pa.RecordBatch, column: str) -> pa.Array:
        if self._stored[column] not in rows.column_names:  # only other parts have it
            return pa.nulls(len(rows))
        values = rows[self._stored[column]]
        if pa.types.is_dictionary(values.type):
            order = values.dictionary.to_pylist() if values.type.ordered else []
            if order and self.orders.setdefault(column, order) != order:
                self.orders[column] = []  # the parts disagree, so it has none
            values = values.dictionary_decode()
        kind = values.type
        if isinstance(kind, _LISTS):
            lengths = pc.unique(pc.list_value_length(values)).to_pylist()
            if len(lengths) > 1 or not all(lengths):
                fault = "holds lists that are missing, empty or of different lengths"
                raise ValueError(f"{self.name!r}, column {column!r} {fault}")
            return pa.FixedSizeListArray.from_arrays(values.flatten(), lengths[0])
        if pa.types.is_decimal(kind):  # through text: the direct cast misses the nearest float
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.string()).cast(pa.float64() if kind.scale else pa.int64())
        if pa.types.is_date(kind):
            return values.cast(pa.timestamp("ms"))
        is_text = _is_text(kind) or pa.types.is_decimal(kind) or pa.types.is_time(kind)
        return values.cast(pa.string()) if is_text else values


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name!r} cannot be read as Parquet: {error}") from None


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_readable(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_readable(kind.value_type)
    if isinstance(kind, _LISTS):
        return pa.types.is_primitive(kind.value_type) and not pa.types.is_temporal(kind.value_type)
    return pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or _is_text(kind)

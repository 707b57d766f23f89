"""Parquet: one file, or the folder of parts that Spark and Dask write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
from dask.utils import natural_sort_key

from ..._utils.memory import MIB
from .column_types import Notation, typed, without
from .remarks import remarks
from .spellings import merges
from .table import Batches, Texts
from .typed_table import TypedTable

_BATCH_BYTES = 16 * MIB
_LOGS = "_delta_log", ".hoodie", "_spark_metadata", "metadata/*.metadata.json"
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Parquet(TypedTable):
    def __init__(self, path: str, name: str, gap_marks: Sequence[str] | None) -> None:
        root = Path(path)
        for folder in [root, *root.parents] if root.is_dir() else []:
            if log := next((log for pattern in _LOGS for log in folder.glob(pattern)), None):
                raise ValueError(
                    f"{name!r} has a log, {str(log)!r}, so its files may hold deleted rows; read "
                    "it with the library of its format (Delta, Iceberg, Hudi) and pass the frame"
                )
        with _reading(name):
            self._parts = sorted(pa.dataset.dataset(path).files, key=natural_sort_key)
            schemas = [_opened(part).schema_arrow for part in self._parts]
        if not schemas:
            raise ValueError(f"{name!r} holds no Parquet file")
        super().__init__(name, schemas, gap_marks or ())
        self._gaps_in_doubt = gap_marks is None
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
            key: without(pa.array([own.get(key) for own in keys]), [_NO_KEY, *self.gap_marks])
            for key in dict.fromkeys(key for own in keys for key in own)
        }
        """Per column that the names of folders hold, its text for each part."""
        self.columns = list({**self.stored, **self._keys})

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        keys = {key: self._typed_key(key) for key in columns if key not in self.stored}
        stored = {self.stored[column]: column for column in columns if column not in keys}
        for column in self._unordered.intersection(columns):
            self._lose_order(column, "Parquet keeps the order only of text")
        for number, part in enumerate(self._parts):
            with _reading(self.name), _opened(part) as file:
                for key in _rebuilt_dictionaries(file).intersection(stored):
                    self._lose_order(stored[key], "without the dictionary that holds the order")
                # Dictionaries and lists hide the size of a row, so a few rows are measured.
                first = next(file.iter_batches(64, columns=list(stored)), None)
                size = max(_BATCH_BYTES // max(first.nbytes // len(first) if first else 0, 128), 1)
                for rows in file.iter_batches(size, columns=list(stored)):
                    batch = {key: pa.repeat(own[number], len(rows)) for key, own in keys.items()}
                    batch |= {column: self.column_of(rows, column) for column in stored.values()}
                    yield {c: v.cast(pa.string()) if c in texts else v for c, v in batch.items()}

    def _lose_order(self, column: str, reason: str) -> None:
        self.orders[column] = []
        self.notes["order", column] = (
            f"{self.name!r}, column {column!r} was saved as ordered categories, but {reason}; "
            "it has only the order of its values"
        )

    def _typed_key(self, key: str) -> pa.Array:
        values = typed(text := self._keys[key], Notation())
        if (
            values.type != pa.null()
            and not pa.types.is_temporal(values.type)
            and merges(text, values)
        ):
            return text
        for topic, row, words in remarks(text, values, Notation(), False, self._gaps_in_doubt):
            if row >= 0:
                self.notes[topic, key] = f"{self.name!r} has a folder {key}={text[row]}, {words}"
        return without(values, self.gap_marks)


def _opened(part: str) -> pa.parquet.ParquetFile:
    # Unbuffered, a row group of any size would be read whole. In nanoseconds, the old timestamps
    # of Spark and Hive would wrap around outside the years 1677 to 2262.
    return pa.parquet.ParquetFile(
        part, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _rebuilt_dictionaries(file: pa.parquet.ParquetFile) -> set[str]:
    """The ordered columns whose categories Arrow would put in the order of their appearance."""
    ordered = {field.name for field in file.schema_arrow if getattr(field.type, "ordered", False)}
    groups = map(file.metadata.row_group, range(file.num_row_groups if ordered else 0))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    return ordered & {
        c.path_in_schema for c in chunks if c.num_values and not c.has_dictionary_page
    }


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{name!r} cannot be read as Parquet: {error}") from None

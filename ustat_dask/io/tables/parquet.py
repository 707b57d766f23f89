"""Parquet: one file, or the folder of parts that Spark and Dask write."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet

from ..._utils.memory import MIB
from ..filters import Clauses, Range, nothing_left, settled
from ..paths import File
from .column_types import Notation, typed, without
from .parquet_parts import opened
from .remarks import remarks
from .spellings import merges
from .table import Batches, Texts
from .typed_table import TypedTable

_BATCH_BYTES = 16 * MIB
_FOOTERS_AT_ONCE = 16
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Parquet(TypedTable):
    """Only the footers are read, and only those of the parts whose folders meet the `clauses`."""

    def __init__(
        self,
        files: Sequence[File],
        name: str,
        gap_marks: Sequence[str] | None,
        clauses: Clauses = (),
    ) -> None:
        self.name, self.gap_marks, self._remarks = (
            name,
            gap_marks or (),
            dict[tuple[str, str], str](),
        )
        self._gaps_in_doubt = gap_marks is None
        keys = [
            dict(unquote(f).partition("=")[::2] for f in own.folders if "=" in f) for own in files
        ]
        self.keys = {
            key: self._typed_key(key, pa.array([own.get(key) for own in keys]))
            for key in dict.fromkeys(key for own in keys for key in own)
        }
        """Per column that the names of folders hold, its value for each part."""
        kept = [
            at
            for at in range(len(files))
            if settled(clauses, partial(self.range_of_key, at)) is not False
        ]
        if not kept:
            raise nothing_left(name, clauses)
        self.files, self.keys = (
            [files[at] for at in kept],
            {key: own.take(kept) for key, own in self.keys.items()},
        )
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
            self.footers, self.schemas = zip(*pool.map(_footer_and_schema, self.files))
        super().__init__(name, schemas := self.schemas, gap_marks or ())
        described = (schemas[0].pandas_metadata or {}).get("columns", [])
        self._unordered = {
            own["field_name"]
            for own in described
            if (own["metadata"] or {}).get("ordered")
            and own["field_name"] in schemas[0].names
            and not pa.types.is_dictionary(schemas[0].field(own["field_name"]).type)
        }
        self.columns = list({**self.stored, **self.keys})

    def range_of_key(self, part: int, column: str) -> Range | None:
        if column not in self.keys:
            return None
        kind = self.keys[column].type
        ends = self.keys[column].take([part, part]).to_numpy(zero_copy_only=False)
        return Range(ends, False, getattr(kind, "tz", None))

    def lacking(self, column: str) -> list[str]:
        if column not in self.stored or column in self.keys:
            return []
        parts = zip(self.files, self.schemas, self.footers)
        key = self.stored[column]
        return [
            file.name for file, own, footer in parts if footer.num_rows and key not in own.names
        ]

    def take_note_of(self, columns: Sequence[str]) -> None:
        """Add what is to be said of these columns before any row is read."""
        self.notes |= {
            key: note
            for key, note in self._remarks.items()
            if key[1] in columns and key[1] not in self.stored
        }
        for column in self._unordered.intersection(columns):
            self._lose_order(column, "Parquet keeps the order only of text")
        stored = {self.stored[column]: column for column in columns if column in self.stored}
        for footer, schema in zip(self.footers, self.schemas):
            for key in _rebuilt_dictionaries(footer, schema).intersection(stored):
                self._lose_order(stored[key], "without the dictionary that holds the order")

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        keys = {key: self.keys[key] for key in columns if key not in self.stored}
        stored = {self.stored[column]: column for column in columns if column not in keys}
        self.take_note_of(columns)
        for number, part in enumerate(self.files):
            with opened(part) as file:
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

    def _typed_key(self, key: str, text: pa.Array) -> pa.Array:
        values = typed(text := without(text, [_NO_KEY, *self.gap_marks]), Notation())
        if (
            values.type != pa.null()
            and not pa.types.is_temporal(values.type)
            and merges(text, values)
        ):
            return text
        for topic, row, words in remarks(text, values, Notation(), False, self._gaps_in_doubt):
            if row >= 0:
                self._remarks[topic, key] = f"{self.name!r} has a folder {key}={text[row]}, {words}"
        return without(values, self.gap_marks)


def _footer_and_schema(file: File) -> tuple[pa.parquet.FileMetaData, pa.Schema]:
    with opened(file) as parquet:
        return parquet.metadata, parquet.schema_arrow


def _rebuilt_dictionaries(footer: pa.parquet.FileMetaData, schema: pa.Schema) -> set[str]:
    """The ordered columns whose categories Arrow would put in the order of their appearance."""
    ordered = {field.name for field in schema if getattr(field.type, "ordered", False)}
    groups = map(footer.row_group, range(footer.num_row_groups if ordered else 0))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    return ordered & {
        c.path_in_schema for c in chunks if c.num_values and not c.has_dictionary_page
    }

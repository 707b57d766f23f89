"""A table's batches as a Zarr store: one array a column, all cut at the same rows."""

import os
import re
import shutil
import string
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import zarr
from zarr.codecs import BloscCodec
from zarr.dtype import VariableLengthBytes
from zarr.errors import UnstableSpecificationWarning

from ..._utils.memory import BLOCK_BYTES, MIB
from ..chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from ..names import unused
from ..stores import (
    INTEGERS_ATTRIBUTE,
    NAME_ATTRIBUTE,
    ORDER_ATTRIBUTE,
    SPELLING_ATTRIBUTE,
    ZONE_ATTRIBUTE,
)
from .column_types import HUGE
from .common_type import CommonType
from .table import THREADS, Batch, Batches, Table, Texts

_CHUNK_ROWS = 2**20
_HELD_BYTES = 96 * MIB  # one chunk of every column, which is held until it is full
_SUBSTITUTE = "\x1a"
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|%]|^[._]|[. ]$|(?<=^zarr)\.(?=json$)'
    r"|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).",  # the names that Windows keeps for devices
    re.IGNORECASE,
)

Shape = tuple[int, ...]


def write_table(table: Table, columns: Sequence[str], folder: str) -> zarr.Group:
    """A column's type is that of its first chunk. If a later row needs another, read again."""
    table.check_distinct(columns)
    keys, texts = safe_keys(columns), Texts()
    written = {name: _Column(table, name, folder, keys, texts) for name in columns}
    while True:
        with closing(table.batches(columns, texts)) as batches:
            _write_chunks(batches, list(written.values()))
        if not any(column.outgrown for column in written.values()):
            break
        shutil.rmtree(folder, ignore_errors=True)
        for column in written.values():
            column.array, column.outgrown, column.held = None, False, []
    if not os.path.exists(folder):
        raise ValueError(f"{table.name!r} has no rows")
    for column in written.values():
        column.finish()
    if respelt := [written[name] for name in table.respelt if name not in texts]:
        _write_spellings(table, respelt, folder, [*table.columns, *keys.values()])
    zarr.create_group(Path(folder), zarr_format=3)
    return zarr.open_group(Path(folder), mode="r")


def _write_spellings(table: Table, columns: list["_Column"], folder: str, taken: list[str]) -> None:
    """Give columns of numbers their entries as written, as a coordinate that keys are told by."""
    keys: dict[str, str] = {}
    for at, column in enumerate(columns, 1):
        keys[column.name] = unused(f"ustat_spelling_{at}", taken)
    notes, texts = table.notes, dict.fromkeys(keys, False)
    spellings = [_Column(table, name, folder, keys, texts) for name in keys]
    for spelling in spellings:
        spelling.attrs = {}
    with closing(table.batches(list(keys), texts)) as batches:
        _write_chunks(batches, spellings, columns[0].written.chunks[0])
    table.notes = {
        key: note for key, note in notes.items() if key[0] != "zeros" or key[1] not in keys
    }
    for column, spelling in zip(columns, spellings):
        spelling.finish()
        key, others = keys[column.name], column.attrs["coordinates"] or ""
        column.written.attrs.update(
            {SPELLING_ATTRIBUTE: key, "coordinates": f"{others} {key}".strip()}
        )


def _write_chunks(batches: Batches, columns: list["_Column"], size: int = 0) -> None:
    """Zarr appends one chunk of every column while the next is parsed."""
    quiet = warnings.catch_warnings(action="ignore", category=UnstableSpecificationWarning)
    with quiet, ThreadPoolExecutor(THREADS) as pool:
        writing: Iterator[None] = iter(())
        for rows in _full_chunks(batches, columns, size):
            list(writing)
            writing = pool.map(_Column.append, columns, [column.cut(rows) for column in columns])
        list(writing)


def _full_chunks(batches: Batches, columns: list["_Column"], size: int) -> Iterator[int]:
    """Hand the batches to the columns, and say when they hold a chunk of so many rows."""
    held = 0
    for batch in batches:
        size, held = size or _chunk_rows(batch), held + len(batch[columns[0].name])
        for column in columns:
            column.hold(batch[column.name])
        if any(column.outgrown for column in columns):  # read on only to learn the types
            held = 0
            for column in columns:
                column.held.clear()
        for _ in range(held // size):
            yield size
        held %= size
    if held:
        yield held


def _chunk_rows(batch: Batch) -> int:
    sizes = [max(values.nbytes / len(values), 8) for values in batch.values()]
    most = min(_CHUNK_ROWS, _HELD_BYTES / sum(sizes), BLOCK_BYTES / max(sizes))
    return 2 ** max(int(most).bit_length() - 1, 0)


def safe_keys(columns: Sequence[str]) -> dict[str, str]:
    """A folder name for each column that is safe on every file system, whatever its case."""
    keys, taken = {}, set()
    for name in columns:
        key = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", name)
        key = key if sys.getfilesystemencoding() == "utf-8" else quote(key, string.printable)
        key = key.encode()[:200].decode(errors="ignore")
        while key.casefold() in taken or (key != name and key in columns):
            key += "_"
        keys[name] = key
        taken.add(key.casefold())
    return keys


class _Column:
    def __init__(
        self, table: Table, name: str, folder: str, keys: dict[str, str], texts: Texts
    ) -> None:
        self.table, self.name, self.path, self.texts = table, name, Path(folder, keys[name]), texts
        self.attrs = {
            NAME_ATTRIBUTE: name if name != keys[name] else None,
            "coordinates": keys.get(table.index) if table.index and table.index != name else None,
        }
        self.type = CommonType()
        self.gap = ""
        """What stands for a gap among text. It is none of the values."""
        self.row_shapes: set[Shape] = set()
        self.outgrown = False
        self.held: list[pa.Array] = []
        self.array: zarr.Array | None = None
        self.stored: pa.DataType | None = None

    @property
    def place(self) -> str:
        return f"{self.table.name!r}, column {self.name!r}"

    @property
    def written(self) -> zarr.Array:
        """The array, once rows have been cut."""
        return cast(zarr.Array, self.array)

    def hold(self, values: pa.Array) -> None:
        self.held.append(values)
        if values.type != pa.null():
            is_list = pa.types.is_fixed_size_list(values.type)
            self.row_shapes.add((values.type.list_size,) if is_list else ())
            values = values.flatten() if is_list else values
        if len(self.row_shapes) > 1:
            raise ValueError(f"{self.place} holds lists of different lengths")
        self.type.add(values)
        while values.type == pa.string() and pc.equal(values, self.gap).true_count:
            self.gap, self.outgrown = self.gap + _SUBSTITUTE, True
        if self.type.needed == pa.string():  # entries that came typed have lost their spelling
            self.texts[self.name] = self.type.has_numbers
            self.outgrown |= any(part.type != pa.string() for part in self.held)
        self.outgrown |= self.array is not None and self.type.needed != self.stored

    def cut(self, rows: int) -> pa.ChunkedArray:
        kind = self.stored = self.type.needed
        (shape,) = self.row_shapes or {()}
        if self.array is None:
            # Zarr stores bytes exactly as it stores text, and several times as fast.
            text, zone = kind in (pa.string(), HUGE), getattr(kind, "tz", None)
            dtype = VariableLengthBytes() if text else pa.array([], kind).to_numpy(False).dtype
            self.array = self._created(dtype, (0, *shape), (rows, *shape), {ZONE_ATTRIBUTE: zone})
        whole = pa.list_(kind, *shape) if shape else kind
        try:
            held = pa.chunked_array([part.cast(whole) for part in self.held])
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self.place} holds values that no one type keeps: {error}") from None
        self.held = held[rows:].chunks
        return held[:rows]

    def append(self, values: pa.ChunkedArray) -> None:
        if values.type in (pa.string(), HUGE):  # each distinct text becomes an object only once
            text = values.cast(pa.string()).fill_null(self.gap)
            coded = text.cast(pa.binary()).combine_chunks().dictionary_encode()
            self.written.append(coded.dictionary.to_numpy(False)[coded.indices.to_numpy()])
        elif self.written.ndim > 1:
            self.written.append(
                values.combine_chunks().values.to_numpy(False).reshape(len(values), -1)
            )
        else:
            self.written.append(values.to_numpy())

    def finish(self) -> None:
        """Declare a column of bytes to be the text that it is."""
        if self.stored not in (pa.string(), HUGE):
            return
        if self.stored != HUGE and (self.type.has_numbers or self.type.has_times):
            note = f"{self.place} is text: nothing else fits"
            self.table.notes.setdefault(("text", self.name), note)
        (self.path / "zarr.json").unlink()
        marks = {
            "missing_value": self.gap,
            ORDER_ATTRIBUTE: self.table.orders.get(self.name),
            INTEGERS_ATTRIBUTE: 1 if self.stored == HUGE else None,
        }
        self.array = self._created(str, self.written.shape, self.written.chunks, marks)

    def _created(
        self, dtype: Any, shape: Shape, chunks: Shape, attrs: dict[str, Any]
    ) -> zarr.Array:
        attrs = {FORMAT_ATTRIBUTE: FORMAT_VERSION, **self.attrs, **attrs}
        dims = ["row", f"{self.path.name}_feature"][: len(shape)]
        return zarr.create_array(
            self.path,
            shape=shape,
            chunks=chunks,
            dtype=dtype,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=[unused(dim, self.table.columns) for dim in dims],
            attributes={key: value for key, value in attrs.items() if value not in (None, [])},
            zarr_format=3,
            config={"write_empty_chunks": True},
        )

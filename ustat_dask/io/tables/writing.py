"""A table's batches as a Zarr store: one array a column, all cut at the same rows."""

import os
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import zarr
from zarr.codecs import BloscCodec
from zarr.dtype import VariableLengthBytes
from zarr.errors import UnstableSpecificationWarning

from ..._utils.memory import BLOCK_BYTES, MIB
from ..chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from ..names import unused
from ..stores import NAME_ATTRIBUTE, ORDER_ATTRIBUTE
from .column_types import EXACT
from .table import THREADS, Batch, Batches, Table, Texts

_CHUNK_ROWS = 2**20
_HELD_BYTES = 96 * MIB  # one chunk of every column, which is held until it is full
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
    written = [_Column(table, name, folder, keys, texts) for name in columns]
    while True:
        with closing(table.batches(columns, texts)) as batches:
            _write_chunks(batches, written)
        if not any(column.outgrown for column in written):
            break
        shutil.rmtree(folder, ignore_errors=True)
        for column in written:
            column.array, column.outgrown, column.held = None, False, []
    if not os.path.exists(folder):
        raise ValueError(f"{table.name!r} has no rows")
    for column in written:
        column.finish()
    zarr.create_group(Path(folder), zarr_format=3)
    return zarr.open_group(Path(folder), mode="r")


def _write_chunks(batches: Batches, columns: list["_Column"]) -> None:
    """Zarr appends one chunk of every column while the next is parsed."""
    quiet = warnings.catch_warnings(action="ignore", category=UnstableSpecificationWarning)
    with quiet, ThreadPoolExecutor(THREADS) as pool:
        writing: Iterator[None] = iter(())
        for rows in _full_chunks(batches, columns):
            list(writing)
            writing = pool.map(_Column.append, columns, [column.cut(rows) for column in columns])
        list(writing)


def _full_chunks(batches: Batches, columns: list["_Column"]) -> Iterator[int]:
    """Hand the batches to the columns, and say when they hold a chunk of so many rows."""
    size = held = 0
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
        self.kind: pa.DataType = pa.null()
        self.row_shapes: set[Shape] = set()
        self.has_numbers = self.has_gaps = self.has_long_integers = self.outgrown = False
        self.held: list[pa.Array] = []
        self.array: zarr.Array | None = None
        self.stored: pa.DataType | None = None

    @property
    def needed(self) -> pa.DataType:
        """The type that holds all values so far, gaps included."""
        whole = pa.types.is_integer(self.kind) or pa.types.is_boolean(self.kind)
        kind = pa.float64() if self.kind == pa.null() or (whole and self.has_gaps) else self.kind
        return pa.string() if self.has_long_integers and pa.types.is_floating(kind) else kind

    def hold(self, values: pa.Array) -> None:
        self.held.append(values)
        if values.type != pa.null():
            is_list = pa.types.is_fixed_size_list(values.type)
            self.row_shapes.add((values.type.list_size,) if is_list else ())
            values = values.flatten() if is_list else values
        if len(self.row_shapes) > 1:
            place = f"{self.table.name!r}, column {self.name!r}"
            raise ValueError(f"{place} holds lists of different lengths")
        self.has_gaps |= values.null_count > 0
        self.has_numbers |= pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if values.type in (pa.int64(), pa.uint64()):
            ends = pc.min_max(values).as_py().values()
            self.has_long_integers |= any(abs(end or 0) > EXACT for end in ends)
        try:
            both = [pa.schema({"": kind}) for kind in (self.kind, values.type)]
            self.kind = pa.unify_schemas(both, promote_options="permissive")[0].type
        except pa.ArrowException:
            self.kind = pa.string()
        if self.needed == pa.string():  # entries that came typed have lost their spelling
            self.texts[self.name] = self.has_numbers
            self.outgrown |= any(part.type != pa.string() for part in self.held)
        self.outgrown |= self.array is not None and self.needed != self.stored

    def cut(self, rows: int) -> pa.ChunkedArray:
        kind = self.stored = self.needed
        (shape,) = self.row_shapes or {()}
        if self.array is None:
            # Zarr stores bytes exactly as it stores text, and several times as fast.
            text = kind == pa.string()
            dtype = VariableLengthBytes() if text else pa.array([], kind).to_numpy(False).dtype
            self.array = self._created(dtype, (0, *shape), (rows, *shape), {})
        whole = pa.list_(kind, *shape) if shape else kind
        held = pa.chunked_array([part.cast(whole, safe=False) for part in self.held])
        self.held = held[rows:].chunks
        return held[:rows]

    def append(self, values: pa.ChunkedArray) -> None:
        assert self.array is not None
        if values.type == pa.string():  # each distinct text becomes a Python object only once
            coded = values.fill_null("").cast(pa.binary()).combine_chunks().dictionary_encode()
            self.array.append(coded.dictionary.to_numpy(False)[coded.indices.to_numpy()])
        elif self.array.ndim > 1:
            self.array.append(
                values.combine_chunks().values.to_numpy(False).reshape(len(values), -1)
            )
        else:
            self.array.append(values.to_numpy())

    def finish(self) -> None:
        """Declare a column of bytes to be the text that it is."""
        assert self.array is not None
        if self.stored == pa.string():
            if self.has_numbers:
                note = f"{self.table.name!r}, column {self.name!r} is text: nothing else fits"
                self.table.notes.setdefault(("text", self.name), note)
            (self.path / "zarr.json").unlink()
            marks = {"missing_value": "", ORDER_ATTRIBUTE: self.table.orders.get(self.name)}
            self._created(str, self.array.shape, self.array.chunks, marks)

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

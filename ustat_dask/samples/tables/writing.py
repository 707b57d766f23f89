"""A table's batches as a Zarr store: one array a column, all cut at the same rows.

Chunks are written before any metadata, since a column's type and length are known only at the end.
"""

import os
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr
from zarr.codecs import BloscCodec

from ..._memory import BLOCK_BYTES, MIB
from ..stores import FORMAT_ATTRIBUTE, FORMAT_VERSION, NAME_ATTRIBUTE
from .cells import EXACT, raw
from .table import Batch, Batches, Table, Texts, in_threads, unused

ROWS = "row"

_CHUNK_ROWS = 2**20
_HELD_BYTES = 96 * MIB
"""One chunk of every column, which is held until it is full."""
_TEXT = np.dtype(object)
_BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[._]|[. ]$|(?<=^zarr)\.(?=json$)', re.IGNORECASE)


class _NeedsText(Exception):
    """Carries the `Texts` of the columns whose batches share no other type."""


def write_table(table: Table, columns: Sequence[str], folder: str) -> None:
    texts: Texts = {}
    while True:
        os.mkdir(folder)
        try:
            with closing(table.batches(columns, texts)) as batches:
                written = _write_chunks(table, batches, texts, folder)
            break
        except _NeedsText as found:  # the earlier cells are gone as text, so start again
            texts |= found.args[0]
            shutil.rmtree(folder)
    rows = unused(ROWS, columns)
    index = next((column.key for column in written if column.name == table.index), None)
    for column in written:
        column.describe(rows, unused(f"{column.key}_feature", columns), index)
    zarr.create_group(Path(folder))
    finish(folder)


def finish(folder: str) -> None:
    """xarray warns of a store without consolidated metadata, and Zarr of writing it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(Path(folder))


def _write_chunks(table: Table, batches: Batches, texts: Texts, folder: str) -> list["_Column"]:
    first = next(batches, None)
    if first is None:
        raise ValueError(f"{table.name!r} has no rows")
    columns = {name: _Column(table, name, folder, key) for name, key in _keys(table, first).items()}
    size = _chunk_rows(first)

    def full_chunks() -> Iterator[tuple[_Column, int, list[pa.Array]]]:
        held = 0
        for batch in chain([first], batches):
            clashing = {name: c.numeric for name, c in columns.items() if not c.add(batch[name])}
            if clashing:
                raise _NeedsText(clashing)
            for name, column in columns.items():
                if column.dtype == _TEXT:  # later batches then come as text, whatever they hold
                    texts.setdefault(name, False)
            held += len(next(iter(batch.values())))
            while held >= size:
                held -= size
                yield from (column.cut(size) for column in columns.values())
        if held:
            yield from (column.cut(size) for column in columns.values())

    for _ in in_threads(lambda chunk: _Column.write(*chunk), full_chunks()):
        pass
    return list(columns.values())


def _chunk_rows(batch: Batch) -> int:
    sizes = [max(values.nbytes / len(values), 8) for values in batch.values()]
    most = min(_CHUNK_ROWS, _HELD_BYTES / sum(sizes), BLOCK_BYTES / max(sizes))
    return 2 ** max(int(most).bit_length() - 1, 0)


def _keys(table: Table, batch: Batch) -> dict[str, str]:
    """A folder name for each column that is safe on every file system, whatever its case."""
    keys, taken = {}, set()
    for name in batch:
        key = _UNSAFE.sub(lambda unsafe: f"%{ord(unsafe[0]):02X}", name)
        key = key.encode()[:200].decode(errors="ignore")
        while key.casefold() in taken or (key != name and key in table.columns):
            key += "_"
        keys[name] = key
        taken.add(key.casefold())
    return keys


class _Column:
    def __init__(self, table: Table, name: str, folder: str, key: str) -> None:
        self.table, self.name, self.key, self.path = table, name, key, os.path.join(folder, key)
        self.kind: np.dtype | None = None
        self.row_shape: tuple[int, ...] = ()
        self.rows = self.chunk_rows = 0
        self.gaps = self.numeric = self.long = False
        self.held: list[pa.Array] = []
        self.written: list[np.dtype] = []
        """The type that each chunk was written in."""
        os.makedirs(os.path.join(self.path, "c"))

    @property
    def dtype(self) -> np.dtype:
        if self.kind is None or (self.gaps and self.kind.kind in "biu"):
            return np.dtype(float)
        return self.kind

    def add(self, values: pa.Array) -> bool:
        """False if the column must be read again as text."""
        shape = (values.type.list_size,) if pa.types.is_fixed_size_list(values.type) else ()
        if self.rows and shape != self.row_shape:
            raise ValueError(
                f"{self.table.name!r}, column {self.name!r} holds lists of different lengths"
            )
        flat = values.flatten() if shape else values
        kind = _dtype(flat.type)
        self.row_shape, self.gaps = shape, self.gaps or flat.null_count > 0
        if kind is not None:
            self.numeric |= kind.kind in "iuf"
            if kind.kind in "iu" and kind.itemsize == 8:
                self.long |= any(abs(end or 0) > EXACT for end in pc.min_max(flat).as_py().values())
            if self.kind is None:
                # Batches of nothing but gaps may have said NA, which is text in a column of text.
                if self.rows and kind == _TEXT:
                    return False
                self.kind = kind
            elif kind.kind == self.kind.kind or {kind.kind, self.kind.kind} <= set("iuf"):
                self.kind = np.result_type(kind, self.kind)
            else:
                return False
        elif self.kind == _TEXT and self.rows:
            return False
        self.rows += len(values)
        self.held.append(values)
        return not (self.long and self.dtype.kind == "f")

    def cut(self, size: int) -> tuple["_Column", int, list[pa.Array]]:
        self.chunk_rows = size if self.written else min(size, self.rows)
        pieces, rest = [], []
        for values in self.held:
            pieces += [values[:size]] * (size > 0)
            rest += [values[size:]] * (len(values) > size)
            size = max(size - len(values), 0)
        self.held = rest
        self.written.append(self.dtype)
        return self, len(self.written) - 1, pieces

    def write(self, number: int, pieces: list[pa.Array]) -> None:
        dtype = self.written[number]
        if dtype == _TEXT:
            self._put(number, _text_chunk(pieces, self.chunk_rows))
            return
        chunk = np.zeros(self.chunk_rows * (self.row_shape or (1,))[0], dtype)
        start = 0
        for piece in pieces:
            flat = piece.flatten() if self.row_shape else piece
            if dtype.kind == "f":
                flat = flat.cast(pa.from_numpy_dtype(dtype), safe=False)
            gaps = pa.types.is_null(flat.type)
            chunk[start : start + len(flat)] = "NaT" if gaps else flat.to_numpy(False)
            start += len(flat)
        self._put(number, chunk)

    def describe(self, rows: str, features: str, index: str | None) -> None:
        dtype = self.dtype
        for number, written in enumerate(self.written):
            if written != dtype:
                with open(self._file(number), "rb") as file:
                    chunk = np.frombuffer(numcodecs.Blosc().decode(file.read()), written)
                self._put(number, chunk.astype(dtype))
        attributes: dict[str, Any] = {FORMAT_ATTRIBUTE: FORMAT_VERSION}
        if self.key != self.name:
            attributes[NAME_ATTRIBUTE] = self.name
        if index not in (None, self.key):
            attributes["coordinates"] = index
        if dtype == _TEXT:
            attributes["missing_value"] = ""
        zarr.create_array(
            Path(self.path),  # Zarr would read a string as a URL, and cut it at ; or #
            shape=(self.rows, *self.row_shape),
            chunks=(self.chunk_rows, *self.row_shape),
            dtype=str if dtype == _TEXT else dtype,
            compressors=BloscCodec(**_BLOSC, shuffle="shuffle"),
            dimension_names=[rows, features][: 1 + len(self.row_shape)],
            attributes=attributes,
        )

    def _file(self, number: int) -> str:
        return os.path.join(self.path, "c", str(number), *"0" * len(self.row_shape))

    def _put(self, number: int, chunk: np.ndarray) -> None:
        os.makedirs(os.path.dirname(self._file(number)), exist_ok=True)
        with open(self._file(number), "wb") as file:
            file.write(numcodecs.Blosc(**_BLOSC).encode(chunk))


def _dtype(kind: pa.DataType) -> np.dtype | None:
    if pa.types.is_null(kind):
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.dtype(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return _TEXT if pa.types.is_string(kind) else np.dtype(kind.to_pandas_dtype())


def _text_chunk(pieces: list[pa.Array], rows: int) -> np.ndarray:
    """Zarr's vlen-utf8: a count, then each length and text. Its codec needs an object a cell."""
    padding = pa.repeat("", rows - sum(map(len, pieces)))
    text = pa.concat_arrays([*(piece.cast(pa.string()) for piece in pieces), padding]).fill_null("")
    lengths = np.diff(raw(text)[0]).astype("<u4")
    prefixes = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(4), rows, [None, pa.py_buffer(lengths)]
    )
    joined = pc.binary_join_element_wise(prefixes.cast(pa.binary()), text.cast(pa.binary()), b"")
    edges, data = raw(joined)
    return np.concatenate([np.array([rows], "<u4").view(np.uint8), data[edges[0] : edges[-1]]])

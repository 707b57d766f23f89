"""Reading the chunks of a Zarr array. Zarr takes an absent one for its fill value, silently."""

import asyncio
import json
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice, product
from weakref import WeakValueDictionary

import numpy as np
import zarr
from dask.typing import Key
from zarr.abc.store import RangeByteRequest

from .._utils.compat import on_zarr_loop
from .._utils.errors import PastLimit
from .._utils.messages import listed, warn
from .secrets import cause, secrets_of

FORMAT_ATTRIBUTE = "ustat_dask_format"
"""On each array that this package writes: the format version. Such an array has every chunk."""
FORMAT_VERSION = 1
TEMPORARY = "ustat-table-"
"""How the folder of a parsed table begins."""
MAX_CHUNKS = 2_000_000

_SHARD_BYTES = 64 * 2**20
_ABSENT_SHOWN = 5
_RETRY_SECONDS = 0.1, 0.3, 1.0, 3.0

Selection = tuple[slice | int, ...] | slice | int
Chunks = tuple[int | tuple[int, ...], ...]

readers: WeakValueDictionary[str, "Reader"] = WeakValueDictionary()
"""By the name of the Dask array that reads through each."""


def readers_in(graph: Mapping[Key, object]) -> set["Reader"]:
    """The readers that a Dask graph reads through. A graph of layers is searched by their names."""
    if hasattr(graph, "layers"):
        return {readers[name] for name in graph.layers if name in readers}
    values = (getattr(node, "value", node) for node in graph.values())
    return {value for value in values if isinstance(value, Reader)}


def check_chunk_count(chunks: int, name: str) -> None:
    if chunks > MAX_CHUNKS:
        raise PastLimit(
            f"{name} has {chunks:,} chunks, past the limit of {MAX_CHUNKS:,}; use larger ones"
        )


def is_http(store: object) -> bool:
    protocols = np.atleast_1d(getattr(getattr(store, "fs", None), "protocol", ""))
    return "http" in protocols or "https" in protocols


class Reader:
    """A Zarr array whose failures say where they happened."""

    def __init__(self, array: zarr.Array, name: str) -> None:
        self.array, self.name = array, name
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.version = array.attrs.get(FORMAT_ATTRIBUTE)
        self.whole = self.version is not None
        """Whether every chunk should be there."""
        self._surveyed = False
        self.owner: object = None
        """Whatever must live for the array to stay on disk."""
        self.token = f"ustat-read-{os.urandom(16).hex()}"
        """New at each opening, as the store may have been rewritten."""
        readers[self.token] = self
        try:
            self.chunks: Chunks = _read_shape(array)
            self._stored: Chunks = array.shards or array.chunks
        except NotImplementedError:  # a rectilinear grid, whose chunks differ in size
            self.chunks, self._stored = array.read_chunk_sizes, array.write_chunk_sizes  # type: ignore[attr-defined]

    def __dask_tokenize__(self) -> str:
        return self.token

    @property
    def chunk_count(self) -> int:
        return math.prod(_grid(self.shape, self.chunks))

    @property
    def chunk_bytes(self) -> int:
        """The bytes of the largest chunk, decoded."""
        sizes = (min(int(np.max(size)), n) for size, n in zip(self.chunks, self.shape))
        return math.prod(sizes) * self.dtype.itemsize

    def __getitem__(self, selection: Selection) -> np.ndarray:
        self._check_readable()
        try:
            values = np.asarray(self.array[selection])
            lost = self._lost(selection, values)
        except MemoryError:
            raise
        except Exception as error:
            reason = self._cause(error)
        else:
            if lost is None:
                return values
            reason = f"{lost!r} is absent here; workers must see the store under the same path"
            if TEMPORARY in self.name:
                reason += ", so use `ustat convert` to put this table where they do"
        raise ValueError(f"a chunk of {self.name!r} cannot be read: {reason}")

    def _check_readable(self) -> None:
        if self.version not in (None, FORMAT_VERSION):
            raise ValueError(
                f"{self.name!r} has format version {self.version!r}; upgrade ustat_dask to read it"
            )
        check_chunk_count(self.chunk_count, repr(self.name))

    def survey(self) -> None:
        """Look for absent chunks, once. They are an error in a store of ours, else a warning."""
        if self._surveyed:
            return
        self._check_readable()
        try:
            absent = on_zarr_loop(self._absent())
        except Exception as error:
            raise OSError(f"{self.name!r} cannot be read: {self._cause(error)}") from None
        shown = listed(absent[:_ABSENT_SHOWN])
        if len(absent) > _ABSENT_SHOWN:
            shown += " and more"
        if absent and self.version is not None:
            raise ValueError(f"{self.name!r} is damaged: the chunks {shown} are absent")
        self.whole, self._surveyed = not absent, True
        if absent:
            warn(
                f"{self.name!r} has absent chunks ({shown}), which read as the fill value "
                f"{self.array.fill_value}. That is right only if they were left out for holding "
                "nothing else."
            )

    async def _absent(self) -> list[str]:
        """The first few. A listing can miss files, as behind a link, so it only clears keys."""
        store, listing = self.array.store, set()
        prefix = f"{self.array.path}/" if self.array.path else ""
        if store.supports_listing and not is_http(store):
            with suppress(PermissionError):
                listing = {key.removeprefix(prefix) async for key in store.list_prefix(prefix)}
        positions = product(*map(range, _grid(self.shape, self._stored)))
        keys = map(self.array.metadata.encode_chunk_key, positions)
        doubtful = (key for key in keys if key not in listing)
        absent: list[str] = []
        at_once = zarr.config.get("async.concurrency") or 10
        while len(absent) <= _ABSENT_SHOWN and (batch := list(islice(doubtful, at_once))):
            found = await asyncio.gather(*map(self._exists, batch))
            absent += [key for key, exists in zip(batch, found) if not exists]
        return absent

    async def _exists(self, key: str) -> bool:
        """Asks for one byte: over HTTP, `exists` takes a busy server's refusal for absence."""
        path, first_byte = self.array.store_path / key, RangeByteRequest(0, 1)
        for seconds in _RETRY_SECONDS if is_http(self.array.store) else ():
            with suppress(Exception):  # the last try raises it
                return await path.get(byte_range=first_byte) is not None
            await asyncio.sleep(seconds)
        return await path.get(byte_range=first_byte) is not None

    def check_shape(self) -> None:
        """Chunks are decoded by the metadata of the opening, whatever has been written since."""
        try:
            stored = on_zarr_loop((self.array.store_path / self._metadata_key).get())
            shape = () if stored is None else tuple(json.loads(stored.to_bytes())["shape"])
        except Exception as error:
            raise ValueError(f"{self.name!r} cannot be read: {self._cause(error)}") from None
        if shape == self.shape:
            return
        fact = f"{self.name!r} had the shape {self.shape} when it was opened, and now"
        if len(shape) != self.ndim or any(now < then for now, then in zip(shape, self.shape)):
            raise ValueError(f"{fact} {f'has {shape}' if shape else 'is gone'}; open it again")
        warn(f"{fact} has {shape}. The result is of the old part, and holds if that is unchanged.")

    @property
    def _metadata_key(self) -> str:
        return "zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"

    def _cause(self, error: Exception) -> str:
        store = self.array.store
        options = getattr(getattr(store, "fs", None), "storage_options", None)
        return cause(error, secrets_of(str(getattr(store, "path", "")), options))

    def _lost(self, selection: Selection, values: np.ndarray) -> str | None:
        """A key that was there on opening. A chunk that has gone reads as the fill value."""
        if not values.size:
            return None
        first, fill = values[(0,) * values.ndim], self.array.fill_value
        if first == first and first != fill and (fill is not None or first):
            return None
        key = self._metadata_key
        if self.whole:
            axes = selection if isinstance(selection, tuple) else (selection,)
            starts = [(axis.start or 0) if isinstance(axis, slice) else axis for axis in axes]
            position = map(_chunk_at, starts + [0] * self.ndim, self._stored)
            key = self.array.metadata.encode_chunk_key(tuple(position))
        return None if on_zarr_loop(self._exists(key)) else key


def _grid(shape: tuple[int, ...], chunks: Chunks) -> list[int]:
    """The number of chunks along each axis."""
    return [_chunk_at(n - 1, sizes) + 1 if n else 0 for n, sizes in zip(shape, chunks)]


def _chunk_at(index: int, sizes: int | tuple[int, ...]) -> int:
    if isinstance(sizes, tuple):
        return int(np.searchsorted(np.cumsum(sizes), index, side="right"))
    return int(index) // sizes


def _read_shape(array: zarr.Array) -> tuple[int, ...]:
    """Whole shards where they are small, else runs of inner chunks."""
    if array.shards is None:
        return array.chunks
    slice_bytes = array.chunks[0] * math.prod(array.shards[1:]) * array.dtype.itemsize
    rows = array.chunks[0] * max(_SHARD_BYTES // slice_bytes, 1)
    return (min(rows, array.shards[0]), *array.shards[1:])

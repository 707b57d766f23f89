"""Zarr stores as lazy, decoded arrays. Nothing here writes to a user's store."""

import asyncio
import base64
import json
import math
import os
from collections.abc import Collection, Iterable
from itertools import islice, product
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from zarr.core.sync import sync

from .._messages import listed, warn
from .secrets import cause, public_name, secrets_of

FORMAT_ATTRIBUTE = "ustat_dask_format"
"""On each array that this package writes: the format version. Such an array has every chunk."""
FORMAT_VERSION = 1
NAME_ATTRIBUTE = "ustat_dask_name"
"""A column's own name, where a folder cannot bear it."""
PARQUET = ".parquet", ".parq", ".pq"
TEMPORARY = "ustat-table-"
"""How the folder of a parsed table begins."""

MAX_CHUNKS = 2_000_000

_SHARD_BYTES = 64 * 2**20
_INDEX_ROWS = 10**6
_UNNAMED = "_axis"
_ABSENT_SHOWN = 5


def open(path_or_url: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> Any:
    """Open a Zarr store (format 2 or 3), a NetCDF file or a table, read-only.

    A Zarr array becomes a Dask array, and everything else an xarray Dataset. Values are decoded as
    xarray decodes them, except that the fill value 0 of a format-2 array is data, not a gap.
    `storage_options` go to fsspec.

    Stores and NetCDF files are read lazily. A table (CSV, TSV, Parquet or svmlight) is parsed at
    once, into a temporary store if it is large, and has a variable per column along "row".
    """
    if not is_file(path_or_url):
        return lazy(*open_node(path_or_url, storage_options))
    if storage_options:
        raise ValueError("storage_options apply to the URL of a store, not to a local file")
    from .tables.files import open_file  # a worker that reads stores needs none of it

    return open_file(os.fspath(path_or_url))


def is_store(path: str) -> bool:
    marks = "zarr.json", ".zgroup", ".zarray"
    return any(os.path.isfile(os.path.join(path, mark)) for mark in marks)


def is_file(path: Any) -> bool:
    """True for a local file, and for a folder of Parquet files."""
    if not isinstance(path, str | os.PathLike):
        return False
    path = os.path.abspath(os.path.expanduser(path))
    parts = path.lower().endswith(PARQUET) and os.path.isdir(path) and not is_store(path)
    return parts or os.path.isfile(path)


def open_node(
    path_or_url: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
) -> tuple[zarr.Array | zarr.Group, str]:
    """A store's root, and a name for it that is free of credentials."""
    if not isinstance(path_or_url, str | os.PathLike):
        raise TypeError(f"a store is given by path or URL, not by {type(path_or_url).__name__}")
    location = os.path.expanduser(os.fspath(path_or_url))
    remote = "://" in location
    name = public_name(location) if remote else location
    # Workers may run in another directory, and Zarr would cut a string at ; or # as if a URL.
    store = location if remote else Path(os.path.abspath(location))
    try:
        # Consolidated metadata goes stale after a resize, but over HTTP it is the only listing.
        options = {} if _is_http(name) else {"use_consolidated": False}
        try:
            return zarr.open_array(store, mode="r", storage_options=storage_options), name
        except ValueError:
            group = zarr.open_group(store, mode="r", storage_options=storage_options, **options)  # type: ignore[arg-type]
            return group, name
    except (FileNotFoundError, NotADirectoryError, FileExistsError):
        hint = "and tables are read from local paths only" if remote else "nor a file"
        raise StoreNotFoundError(f"there is no Zarr array or group at {name!r}, {hint}") from None
    except Exception as error:
        if not remote:
            raise
        # Each file system has errors of its own, and some quote the URL or the options.
        kinds = ImportError, PermissionError, ValueError, TypeError
        kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
        reason = cause(error, secrets_of(location, storage_options))
    raise kind(f"{name!r} cannot be opened: {reason}")


class StoreNotFoundError(FileNotFoundError, ValueError):
    pass


def lazy(node: zarr.Array | zarr.Group, name: str, variables: list[str] | None = None) -> Any:
    """An array or a group, or some variables of a group, as `open` returns it."""
    if isinstance(node, zarr.Array):
        return _variable(node, name).data
    arrays = arrays_of(node)
    if not arrays:
        groups = listed(key for key, _ in node.groups())
        hint = f"; open one of its groups: {groups}" if groups else ""
        raise ValueError(f"the group {name!r} holds no array{hint}")
    check_variables(variables or (), arrays, name)
    decoded = {key: _variable(arrays[key], f"{name}/{key}") for key in variables or arrays}
    if variables:
        return {key: xr.DataArray(variable, name=key) for key, variable in decoded.items()}
    named = {key for v in decoded.values() for key in v.attrs.get("coordinates", "").split()}
    coordinates = {key: v for key, v in decoded.items() if key in named or v.dims == (key,)}
    data = {key: v for key, v in decoded.items() if key not in coordinates}
    dataset = xr.Dataset(data, xr.Coordinates(coordinates, indexes={}), dict(node.attrs))
    # An index lives in memory, so a long coordinate stays a lazy array.
    for key, coordinate in coordinates.items():
        if coordinate.dims == (key,) and coordinate.size <= _INDEX_ROWS:
            dataset = dataset.set_xindex(key)
    return dataset


def arrays_of(group: zarr.Group) -> dict[str, zarr.Array]:
    return {str(a.attrs.get(NAME_ATTRIBUTE, key)): a for key, a in sorted(group.arrays())}


def check_variables(wanted: Iterable[str], held: Collection[Any], name: str) -> None:
    for variable in wanted:
        if variable not in held:
            raise ValueError(f"{name!r} has no variable {variable!r}, only {listed(held, 30)}")


def has_unnamed_axes(array: xr.DataArray) -> bool:
    """True if the store named no dimension, so that the rows are on the first axis."""
    return array.ndim > 0 and str(array.dims[0]).startswith(f"{_UNNAMED}0_")


def _variable(array: zarr.Array, name: str) -> xr.Variable:
    attrs: dict[str, Any] = dict(array.attrs)
    attrs.pop(NAME_ATTRIBUTE, None)
    check_chunk_count(
        math.prod(-(-n // c) for n, c in zip(array.shape, _read_shape(array))), repr(name)
    )
    whole = _check_chunks(array, name, attrs.pop(FORMAT_ATTRIBUTE, None))
    dims = attrs.pop("_ARRAY_DIMENSIONS", None)
    # xarray keeps a format-2 array's gap marker as its fill value; 0 there is Zarr's default.
    if dims is not None and array.metadata.zarr_format == 2 and array.dtype.kind in "iuf":
        if array.fill_value:
            attrs.setdefault("_FillValue", array.fill_value)
    elif isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")[0]
    dims = dims or getattr(array.metadata, "dimension_names", None)
    if dims is None or None in dims:
        dims = [f"{_UNNAMED}{axis}_{size}" for axis, size in enumerate(array.shape)]
    layer = f"ustat-read-{os.urandom(16).hex()}"
    reader = _readers[layer] = Reader(array, name, whole)
    data = da.from_array(
        reader,
        chunks=_read_shape(array),
        name=layer,
        meta=np.empty((0,) * array.ndim, array.dtype),
        fancy=False,
    )
    encoded = xr.Dataset({"encoded": xr.Variable(dims, data, attrs)})
    options = {"decode_coords": False, "decode_timedelta": False, "concat_characters": False}
    return xr.decode_cf(encoded, **options)["encoded"].variable  # type: ignore[arg-type]


def check_chunk_count(chunks: int, name: str) -> None:
    if chunks > MAX_CHUNKS:
        raise ValueError(
            f"{name} has {chunks:,} chunks, past the limit of {MAX_CHUNKS:,}; use larger ones"
        )


def behind(collection: Any) -> list["Reader"]:
    """The stores, of those opened here, that a Dask array reads."""
    layers = collection.dask.layers if isinstance(collection, da.Array) else ()
    return [_readers[layer] for layer in layers if layer in _readers]


_readers: WeakValueDictionary[str, "Reader"] = WeakValueDictionary()


class Reader:
    """A Zarr array whose failures say where they happened."""

    def __init__(self, array: zarr.Array, name: str, whole: bool) -> None:
        self.array, self.name, self.whole = array, name, whole
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, selection: Any) -> Any:
        try:
            values = self.array[selection]
            lost = self._lost(selection, np.asarray(values))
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

    def check_shape(self) -> None:
        """Chunks are decoded by the metadata of the opening, whatever has been written since."""
        try:
            stored = sync((self.array.store_path / self._metadata_key).get())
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
        return cause(error, secrets_of(getattr(store, "path", ""), options))

    def _lost(self, selection: Any, values: np.ndarray) -> str | None:
        """A key that was there on opening. A chunk that has gone reads as the fill value."""
        if not values.size:
            return None
        first, fill = values[(0,) * values.ndim], self.array.fill_value
        if first == first and first != fill and (fill is not None or first):
            return None
        key = self._metadata_key
        if self.whole:
            axes = selection if isinstance(selection, tuple) else (selection,)
            starts = [int(getattr(axis, "start", axis) or 0) for axis in axes] + [0] * self.ndim
            sizes = self.array.shards or self.array.chunks
            key = self.array.metadata.encode_chunk_key(tuple(s // n for s, n in zip(starts, sizes)))
        return None if sync((self.array.store_path / key).exists()) else key


def _read_shape(array: zarr.Array) -> tuple[int, ...]:
    """Whole shards where they are small, else runs of inner chunks."""
    if array.shards is None:
        return array.chunks
    slice_bytes = array.chunks[0] * math.prod(array.shards[1:]) * array.dtype.itemsize
    rows = array.chunks[0] * max(_SHARD_BYTES // slice_bytes, 1)
    return (min(rows, array.shards[0]), *array.shards[1:])


def _check_chunks(array: zarr.Array, name: str, version: Any) -> bool:
    """True if all are there. Zarr reads an absent chunk as its fill value without a word."""
    if version not in (None, FORMAT_VERSION):
        raise ValueError(f"{name!r} has format version {version!r}; upgrade ustat_dask to read it")
    grid = [range(math.ceil(n / c)) for n, c in zip(array.shape, array.shards or array.chunks)]
    keys = map(array.metadata.encode_chunk_key, product(*grid))
    present = sync(_present(array, name, grid))
    absent = list(islice((key for key in keys if key not in present), _ABSENT_SHOWN + 1))
    if not absent:
        return True
    shown = listed(absent[:_ABSENT_SHOWN]) + (" and more" if len(absent) > _ABSENT_SHOWN else "")
    if version is not None:
        raise ValueError(f"{name!r} is damaged: the chunks {shown} are absent")
    warn(
        f"{name!r} has absent chunks ({shown}), which read as the fill value {array.fill_value}. "
        "That is right only if they were left out for holding nothing else."
    )
    return False


async def _present(array: zarr.Array, name: str, grid: list[range]) -> set[str]:
    prefix = f"{array.path}/" if array.path else ""
    if array.store.supports_listing and not _is_http(name):
        return {key.removeprefix(prefix) async for key in array.store.list_prefix(prefix)}
    keys = [array.metadata.encode_chunk_key(position) for position in product(*grid)]
    found = await asyncio.gather(*(array.store.exists(prefix + key) for key in keys))
    return {key for key, exists in zip(keys, found) if exists}


def _is_http(name: str) -> bool:
    return name.startswith(("http://", "https://"))

"""Zarr stores as lazy, decoded arrays. Nothing here writes to a user's store."""

import asyncio
import base64
import math
import os
from itertools import islice, product
from typing import Any
from urllib.parse import urlsplit

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from zarr.core.sync import sync

from .._messages import listed, warn

FORMAT_ATTRIBUTE = "ustat_dask_format"
"""On each array that this package writes: the format version. Such an array has every chunk."""
FORMAT_VERSION = 1

_SHARD_BYTES = 64 * 2**20
_INDEX_ROWS = 10**6
_UNNAMED = "_axis"
_ABSENT_SHOWN = 5


def open(path_or_url: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> Any:
    """Open a Zarr store (format 2 or 3) lazily and read-only.

    An array becomes a Dask array and a group an xarray Dataset. Values are decoded as xarray
    decodes them, except that the fill value 0 of a format-2 array is data, not a gap.
    `storage_options` go to fsspec.
    """
    return lazy(*open_node(path_or_url, storage_options))


def open_node(
    path_or_url: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
) -> tuple[zarr.Array | zarr.Group, str]:
    """A store's root, and a name for it that is free of credentials."""
    if not isinstance(path_or_url, str | os.PathLike):
        raise TypeError(f"a store is given by path or URL, not by {type(path_or_url).__name__}")
    location = os.path.expanduser(os.fspath(path_or_url))
    name = location
    if "://" in location:
        url = urlsplit(location)
        name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    else:
        # Workers may run in another directory.
        location = os.path.abspath(location)
    try:
        # Consolidated metadata goes stale after a resize, but over HTTP it is the only listing.
        options = {} if _is_http(name) else {"use_consolidated": False}
        try:
            return zarr.open_array(location, mode="r", storage_options=storage_options), name
        except ValueError:
            group = zarr.open_group(location, mode="r", storage_options=storage_options, **options)  # type: ignore[arg-type]
            return group, name
    except (FileNotFoundError, NotADirectoryError, FileExistsError):
        hint = "; read a table with pandas or Dask" if os.path.isfile(location) else ""
        raise StoreNotFoundError(f"there is no Zarr array or group at {name!r}{hint}") from None


class StoreNotFoundError(FileNotFoundError, ValueError):
    pass


def lazy(node: zarr.Array | zarr.Group, name: str, variables: list[str] | None = None) -> Any:
    """An array or a group, or some variables of a group, as `open` returns it."""
    if isinstance(node, zarr.Array):
        return _variable(node, name).data
    arrays = dict(sorted(node.arrays()))
    if not arrays:
        groups = listed(key for key, _ in node.groups())
        hint = f"; open one of its groups: {groups}" if groups else ""
        raise ValueError(f"the group {name!r} holds no array{hint}")
    for variable in variables or ():
        if variable not in arrays:
            raise ValueError(f"{name!r} has no variable {variable!r}, only {listed(arrays, 30)}")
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


def has_unnamed_axes(array: xr.DataArray) -> bool:
    """True if the store named no dimension, so that the rows are on the first axis."""
    return array.ndim > 0 and str(array.dims[0]).startswith(f"{_UNNAMED}0_")


def _variable(array: zarr.Array, name: str) -> xr.Variable:
    attrs: dict[str, Any] = dict(array.attrs)
    _check_chunks(array, name, attrs.pop(FORMAT_ATTRIBUTE, None))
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
    data = da.from_array(
        _Reader(array, name),
        chunks=_read_shape(array),
        name=f"ustat-read-{os.urandom(16).hex()}",
        meta=np.empty((0,) * array.ndim, array.dtype),
        fancy=False,
    )
    encoded = xr.Dataset({"encoded": xr.Variable(dims, data, attrs)})
    options = {"decode_coords": False, "decode_timedelta": False, "concat_characters": False}
    return xr.decode_cf(encoded, **options)["encoded"].variable  # type: ignore[arg-type]


class _Reader:
    """A Zarr array whose failures say where they happened."""

    def __init__(self, array: zarr.Array, name: str) -> None:
        self.array, self.name = array, name
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, selection: Any) -> Any:
        try:
            return self.array[selection]
        except (RuntimeError, ValueError, EOFError, OSError) as error:
            raise ValueError(f"a chunk of {self.name!r} cannot be read: {error}") from error


def _read_shape(array: zarr.Array) -> tuple[int, ...]:
    """Whole shards where they are small, else runs of inner chunks."""
    if array.shards is None:
        return array.chunks
    slice_bytes = array.chunks[0] * math.prod(array.shards[1:]) * array.dtype.itemsize
    rows = array.chunks[0] * max(_SHARD_BYTES // slice_bytes, 1)
    return (min(rows, array.shards[0]), *array.shards[1:])


def _check_chunks(array: zarr.Array, name: str, version: Any) -> None:
    """Zarr reads an absent chunk as its fill value without a word."""
    if version not in (None, FORMAT_VERSION):
        raise ValueError(f"{name!r} has format version {version!r}; upgrade ustat_dask to read it")
    grid = [range(math.ceil(n / c)) for n, c in zip(array.shape, array.shards or array.chunks)]
    keys = map(array.metadata.encode_chunk_key, product(*grid))
    present = sync(_present(array, name, grid))
    absent = list(islice((key for key in keys if key not in present), _ABSENT_SHOWN + 1))
    if not absent:
        return
    shown = listed(absent[:_ABSENT_SHOWN]) + (" and more" if len(absent) > _ABSENT_SHOWN else "")
    if version is not None:
        raise ValueError(f"{name!r} is damaged: the chunks {shown} are absent")
    warn(
        f"{name!r} has absent chunks ({shown}), which read as the fill value {array.fill_value}. "
        "That is right only if they were left out for holding nothing else."
    )


async def _present(array: zarr.Array, name: str, grid: list[range]) -> set[str]:
    prefix = f"{array.path}/" if array.path else ""
    if array.store.supports_listing and not _is_http(name):
        return {key.removeprefix(prefix) async for key in array.store.list_prefix(prefix)}
    keys = [array.metadata.encode_chunk_key(position) for position in product(*grid)]
    found = await asyncio.gather(*(array.store.exists(prefix + key) for key in keys))
    return {key for key, exists in zip(keys, found) if exists}


def _is_http(name: str) -> bool:
    return name.startswith(("http://", "https://"))

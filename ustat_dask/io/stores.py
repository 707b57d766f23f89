"""Zarr stores as lazy, decoded arrays. Nothing here writes to a user's store."""

import base64
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from zarr.errors import NodeTypeValidationError
from zarr.storage import ZipStore

from .._utils.errors import StoreNotFoundError
from .._utils.messages import listed
from . import chunks, conventions
from .secrets import cause, public_name, secrets_of

NAME_ATTRIBUTE = "ustat_dask_name"
"""A column's own name, where a folder cannot bear it."""
ORDER_ATTRIBUTE = "ustat_dask_order"
"""The values of a column of text, lowest first, if they have an order."""
ZONE_ATTRIBUTE = "ustat_dask_zone"
"""The zone of a column of times, whose values are in UTC."""
INTEGERS_ATTRIBUTE = "ustat_dask_integers"
"""On a column of text that holds integers too long for floats, beside gaps or past 64 bits."""
SPELLING_ATTRIBUTE = "ustat_dask_spelling"
"""On a column that writes one number in two ways: the coordinate that has its entries as text."""

CODED = "ustat_dask_coded"
"""In the encoding of a column of text: its `Coded` form."""
_MARKS = "zarr.json", ".zgroup", ".zarray"
_INDEX_ROWS = 10**6
_UNNAMED = "_axis"
_ROW_DIM = "ustat_dask_row_dim"
_SURVEYED_CHUNKS = 1000
"""A group's larger arrays are searched for absent chunks only once a statistic reads them."""

Node = zarr.Array | zarr.Group
StorageOptions = Mapping[str, object] | None


class Coded(NamedTuple):
    """A lazy column of text whose chunks are pandas categories. Only a key is read in this form."""

    of: str
    """The name of the plain array. One that was made from that has another."""
    array: da.Array


def is_store(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, mark)) for mark in _MARKS)


def zipped_root(path: str) -> str | None:
    """The folder of a store within a zip file; None if it is no zipped store."""
    if not (path.lower().endswith(".zip") and zipfile.is_zipfile(path)):
        return None
    with zipfile.ZipFile(path) as archive:
        files = [name.rpartition("/") for name in archive.namelist()]
    return min((folder for folder, _, file in files if file in _MARKS), key=len, default=None)


def open_node(
    path_or_url: str | os.PathLike[str], storage_options: StorageOptions = None
) -> tuple[Node, str]:
    """A store's root, and a name for it that is free of credentials."""
    if not isinstance(path_or_url, str | os.PathLike):
        raise TypeError(f"a store is given by path or URL, not by {type(path_or_url).__name__}")
    location = os.path.expanduser(os.fspath(path_or_url))
    remote = "://" in location
    name = public_name(location) if remote else location
    # Workers may run in another directory, and Zarr would cut a string at ; or # as if a URL.
    place: dict[str, Any] = {"store": location if remote else Path(os.path.abspath(location))}
    if not remote and (root := zipped_root(location)) is not None:
        place = {"store": ZipStore(place["store"], mode="r"), "path": root}
    try:
        return _root({**place, "mode": "r", "storage_options": storage_options}), name
    except (FileNotFoundError, NotADirectoryError, FileExistsError):
        raise StoreNotFoundError(
            f"there is no Zarr array or group at {name!r}, nor a file"
        ) from None
    except Exception as error:
        if not remote:
            raise
        failure = unreachable(name, error, cause(error, secrets_of(location, storage_options)))
    raise failure


def unreachable(name: str, error: Exception, reason: str) -> Exception:
    """An error of a usual kind, for one of a file system's own."""
    kinds = ImportError, PermissionError, ValueError, TypeError
    kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
    if kind is ImportError and name.startswith("s3"):
        reason += '; pip install ".[deploy]" in a clone of ustat_dask adds it'
    return kind(reason if reason.startswith(repr(name)) else f"{name!r} cannot be opened: {reason}")


def _root(place: dict[str, Any]) -> Node:
    try:
        return zarr.open_array(**place)
    except (FileNotFoundError, NodeTypeValidationError):
        return zarr.open_group(**place, use_consolidated=False)
    except PermissionError:
        # A bucket that may not be listed denies absent keys too, such as those of format 2.
        return zarr.open(**place, zarr_format=3)


def arrays_of(group: zarr.Group) -> dict[str, zarr.Array]:
    """Consolidated metadata goes stale after a resize, so it serves only where listing fails."""

    def members(consolidated: bool | None) -> list[tuple[str, zarr.Array]]:
        version = group.metadata.zarr_format
        options = {"zarr_format": version, "use_consolidated": consolidated}
        return sorted(zarr.open_group(group.store, path=group.path, mode="r", **options).arrays())  # type: ignore[arg-type]

    try:
        found = members(None) if chunks.is_http(group.store) else sorted(group.arrays())
    except PermissionError:
        found = members(None)
    return {str(array.attrs.get(NAME_ATTRIBUTE, key)): array for key, array in found}


def lazy(node: Node, name: str) -> da.Array | xr.Dataset:
    """An array or a group, as `open` returns it."""
    if isinstance(node, zarr.Array):
        return _variable(node, dict(node.attrs), name, needed=True).data
    return dataset_of(node, name)


def dataset_of(node: zarr.Group, name: str) -> xr.Dataset:
    arrays = arrays_of(node)
    if not arrays:
        raise without_arrays(node, name)
    return assembled(variables(arrays, list(arrays), name, needed=False), dict(node.attrs))


def without_arrays(node: zarr.Group, name: str) -> ValueError:
    groups = listed(key for key, _ in node.groups())
    hint = f"; open one of its groups: {groups}" if groups else ""
    return ValueError(f"the group {name!r} holds no array{hint}")


def assembled(decoded: Mapping[str, xr.Variable], attrs: Mapping[str, object]) -> xr.Dataset:
    named = {key for v in decoded.values() for key in v.attrs.get("coordinates", "").split()}
    coordinates = {key: v for key, v in decoded.items() if key in named or v.dims == (key,)}
    data = {key: v for key, v in decoded.items() if key not in coordinates}
    dataset = xr.Dataset(data, xr.Coordinates(coordinates, indexes={}), attrs)
    # An index lives in memory, so a long coordinate stays a lazy array.
    for key, coordinate in coordinates.items():
        if coordinate.dims == (key,) and coordinate.size <= _INDEX_ROWS:
            dataset = dataset.set_xindex(key)
    return dataset


def variables(
    arrays: dict[str, zarr.Array], keys: Sequence[str], name: str, *, needed: bool
) -> dict[str, xr.Variable]:
    """Some arrays of a group. Unless they are `needed`, a faulty one fails only when it is read."""
    attrs: dict[str, dict[str, Any]] = {key: dict(a.attrs) for key, a in arrays.items()}
    conventions.share_time_units(attrs)
    return {key: _variable(arrays[key], attrs[key], f"{name}/{key}", needed) for key in keys}


def has_unnamed_axes(array: xr.DataArray) -> bool:
    """True if the store named no dimension, so that the rows are on the first axis."""
    return array.ndim > 0 and str(array.dims[0]).startswith(f"{_UNNAMED}0_")


def with_rows_first(array: xr.DataArray) -> xr.DataArray:
    """A table's column, whose rows are known without `dim` even if it holds vectors."""
    if array.ndim > 1:
        array.encoding = {**array.encoding, _ROW_DIM: array.dims[0]}
    return array


def has_rows_first(array: xr.DataArray) -> bool:
    marked = array.ndim > 1 and array.encoding.get(_ROW_DIM) == array.dims[0]
    return array.ndim == 1 or marked or has_unnamed_axes(array)


def _variable(array: zarr.Array, attrs: dict[str, Any], name: str, needed: bool) -> xr.Variable:
    reader = chunks.Reader(array, name)
    if needed or (reader.version is None and reader.chunk_count <= _SURVEYED_CHUNKS):
        reader.survey()
    data = da.from_array(
        reader,
        # Too many chunks are refused when read, and listing them would take minutes.
        chunks=reader.chunks if reader.chunk_count <= chunks.MAX_CHUNKS else -1,
        name=reader.token,
        meta=np.empty((0,) * array.ndim, array.dtype),
        fancy=False,
    )
    for key in NAME_ATTRIBUTE, chunks.FORMAT_ATTRIBUTE:
        attrs.pop(key, None)
    dims = attrs.pop("_ARRAY_DIMENSIONS", None)
    if dims is not None and array.metadata.zarr_format == 2 and array.dtype.kind in "iuf":
        # xarray keeps the gap marker as the fill value. But 0 is Zarr's default, so it marks gaps
        # only in packed data.
        packed = "scale_factor" in attrs or "add_offset" in attrs
        if array.fill_value or (packed and array.fill_value is not None):
            attrs.setdefault("_FillValue", array.fill_value)
    if isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        attrs["_FillValue"] = _float_of(attrs["_FillValue"])
    dims = dims or getattr(array.metadata, "dimension_names", None)
    if dims is None or None in dims:
        dims = [f"{_UNNAMED}{axis}_{size}" for axis, size in enumerate(array.shape)]
    variable = conventions.decoded(xr.Variable(dims, data, attrs), name)
    if variable.attrs.pop(INTEGERS_ATTRIBUTE, None):
        integers = variable.data.map_blocks(_integers, meta=np.empty((0,) * array.ndim, object))
        variable = xr.Variable(dims, integers, variable.attrs)
    variable.encoding[conventions.GAPS_ARE_NAN] = True
    gaps = conventions.gaps_of(variable, netcdf=False)
    return variable if gaps is None else conventions.with_nan(variable, gaps)


def _integers(texts: np.ndarray) -> np.ndarray:
    return np.frompyfunc(lambda text: int(text) if isinstance(text, str) else np.nan, 1, 1)(texts)


def _float_of(text: str) -> float:
    """JSON has no NaN, so some tools spell a float out, and xarray encodes its bytes."""
    try:
        return float(text)
    except ValueError:
        return float(np.frombuffer(base64.b64decode(text), "<f8")[0])

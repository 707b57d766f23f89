"""NetCDF, through xarray. It is chunked already, so only `convert` copies it."""

import importlib.util
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, cast

import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks
from zarr.storage import LocalStore

from .._utils.memory import MIB
from .._utils.messages import listed, warn
from . import conventions
from .chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from .paths import File, RemoteBytes
from .tables.table import THREADS

_CHUNK_BYTES = 16 * MIB
_TEXT = np.dtypes.StringDType()


def opened(file: File) -> xr.Dataset:
    """Lazy and unpacked. Times are still numbers, and only marked gaps are NaN."""
    name = file.name
    try:
        dataset = xr.open_dataset(_source(file), decode_times=False, decode_timedelta=False)
    except (ValueError, OSError, ImportError, IndexError) as error:
        if not (_is_version_3(file) or any(map(importlib.util.find_spec, ("h5netcdf", "netCDF4")))):
            raise ValueError(f"{name!r}: NetCDF-4 needs {conventions.NETCDF_EXTRA}") from error
        raise ValueError(f"{name!r} cannot be read as NetCDF: {error}") from error
    if not dataset.data_vars:
        raise ValueError(f"{name!r} has no variable outside its groups; open one with xarray")
    for key in dataset.variables.keys() - dataset.xindexes.keys():
        variable = dataset.variables[key]
        sizes = [2**18] * variable.ndim
        if variable.size and variable.dtype.kind != "O":
            sizes = normalize_chunks("auto", variable.shape, _CHUNK_BYTES, variable.dtype)
        dataset[key] = variable.chunk(dict(zip(variable.dims, sizes)))
    return dataset


def decoded(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """The dataset with dates, and NaN for every gap. Plain integers stay: samples mask them."""
    conventions.share_time_units({key: v.attrs for key, v in dataset.variables.items()})
    for key, stored in list(dataset.variables.items()):
        variable, gaps = stored.to_base_variable(), conventions.gaps_of(stored, netcdf=True)
        if gaps and key not in dataset.xindexes and (gaps.valid or stored.dtype.kind == "f"):
            dataset[key] = variable = conventions.with_nan(variable, gaps)
        if " since " in str(variable.attrs.get("units")) or conventions.is_duration(variable):
            dataset[key] = conventions.decoded(variable, f"{name}/{key}")
    return dataset


def joined(datasets: Sequence[xr.Dataset], name: str) -> xr.Dataset:
    """The decoded datasets of several files as one, by their coordinates."""
    if len(datasets) == 1:
        return datasets[0]
    minimal = {
        "data_vars": "minimal",
        "coords": "minimal",
        "compat": "no_conflicts",
        "join": "exact",
    }
    try:
        whole = xr.combine_by_coords(datasets, combine_attrs="drop_conflicts", **minimal)  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(
            f"the files of {name!r} do not fit together by their coordinates: {error}"
        ) from None
    for key in whole.variables:
        if (
            len(units := {own[key].attrs.get("units") for own in datasets if key in own.variables})
            > 1
        ):
            raise ValueError(
                f"the files of {name!r} give {key!r} in different units: {listed(units)}"
            )
        if key in whole.indexes and whole.indexes[key].has_duplicates:
            raise ValueError(
                f"the files of {name!r} overlap along {key!r}, so some values would count twice"
            )
    return cast(xr.Dataset, whole)


def write(file: File, folder: str) -> None:
    """Times stay numbers with their units, for whoever opens the store to decode."""
    with opened(file) as dataset, warnings.catch_warnings():
        if not _is_version_3(file):  # which has no groups, and whose reader refuses to list them
            _warn_of_groups(file)
        variables = {key: _for_zarr(variable) for key, variable in dataset.variables.items()}
        copy = xr.Dataset(variables, attrs=dataset.attrs).set_coords(list(dataset.coords))
        # Integers that stay packed without a gap marker hold no NaN, so that is safe.
        warnings.filterwarnings("ignore", "saving variable .* with floating point data")
        options = {"consolidated": False, "write_empty_chunks": True, "compute": False}
        writing = copy.to_zarr(LocalStore(folder), zarr_format=3, **options)  # type: ignore[call-overload]
        root = os.path.join(folder, "zarr.json")
        os.rename(root, root + ".pending")  # until it is whole, the folder is no store
        with ThreadPoolExecutor(THREADS) as pool:  # on an error, no write outlives this
            writing.compute(scheduler=pool)
        os.rename(root + ".pending", root)


def _for_zarr(source: xr.Variable) -> xr.Variable:
    variable, gaps = source.to_base_variable(), conventions.gaps_of(source, netcdf=True)
    encoding = {key: value for key, value in source.encoding.items() if key in conventions.PACKING}
    attrs = {**source.attrs, FORMAT_ATTRIBUTE: FORMAT_VERSION}
    if gaps and gaps(variable.data).any():
        variable, encoding = conventions.with_nan(variable, gaps), {}
        for key in conventions.RANGE_ATTRIBUTES:  # they may be in packed units
            attrs.pop(key, None)
    if variable.dtype.kind in "SUO":  # Zarr's format 3 has no fixed-width text
        data = variable.data
        texts = _texts(data) if variable.chunks is None else data.map_blocks(_texts, dtype=_TEXT)
        variable, encoding = variable.copy(data=texts), {}
    if variable.chunks is not None:
        encoding["chunks"] = tuple(max(sizes[0], 1) for sizes in variable.chunks)
    return xr.Variable(variable.dims, variable.data, attrs, encoding)


def _texts(values: np.ndarray) -> np.ndarray:
    items = [v.decode() if isinstance(v, bytes) else v for v in np.ravel(values).tolist()]
    return np.array([v if isinstance(v, str) else "" for v in items], _TEXT).reshape(values.shape)


def _source(file: File) -> str | BinaryIO:
    return file.path if file.is_local else cast(BinaryIO, RemoteBytes(file, "blockcache"))


def _is_version_3(file: File) -> bool:
    with file.reading():
        return bool(file.system.cat_file(file.path, 0, 3) == b"CDF")


def _warn_of_groups(file: File) -> None:
    name = file.name
    try:
        groups = xr.open_groups(_source(file), decode_cf=False)
    except ValueError as error:
        warn(f"{name!r}: only the root is converted, and a group cannot be read: {error}")
        return
    for group in groups.values():
        group.close()
    if len(groups) > 1:
        warn(f"{name!r}: only the root is converted, not {listed(set(groups) - {'/'})}")

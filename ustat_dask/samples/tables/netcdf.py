"""NetCDF, through xarray. It is chunked already, so only `convert` copies it."""

import importlib.util
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask
import numpy as np
import xarray as xr
from zarr.storage import LocalStore

from ..._memory import MIB
from ..._messages import listed, warn
from ..stores import FORMAT_ATTRIBUTE, FORMAT_VERSION
from .table import THREADS
from .writing import finish

_CHUNK_BYTES = 16 * MIB
_TEXT = np.dtypes.StringDType()
_PACKING = "dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"


def open_netcdf(path: str, name: str, *, decode_times: bool) -> xr.Dataset:
    try:
        with dask.config.set({"array.chunk-size": _CHUNK_BYTES}):
            dataset = xr.open_dataset(path, decode_times=decode_times, decode_timedelta=False)
            for key, variable in dataset.variables.items():
                if key not in dataset.xindexes:
                    dataset[key] = _chunked(variable)
    except (ValueError, OSError, ImportError, IndexError) as error:
        if not any(map(importlib.util.find_spec, ("h5netcdf", "netCDF4"))):
            raise ValueError(
                f"{name!r} cannot be read; NetCDF-4 needs the netcdf extra of ustat_dask"
            ) from error
        cause = str(error).splitlines()[0].replace("did not find a match", "no match")
        raise ValueError(f"{name!r} cannot be read as NetCDF: {cause}") from error
    if not dataset.data_vars:
        raise ValueError(f"{name!r} has no variable outside its groups; open one with xarray")
    return dataset


def _chunked(variable: xr.Variable) -> xr.Variable:
    if variable.dtype.kind == "O" or not variable.size:  # Dask cannot size these
        return variable.chunk(dict.fromkeys(variable.dims, 2**18))
    return variable.chunk("auto")


def write_netcdf(path: str, name: str, folder: str) -> None:
    """Times stay numbers with their units, for whoever opens the store to decode."""
    with open_netcdf(path, name, decode_times=False) as dataset:
        _warn_of_groups(path, name)
        variables = {key: _for_zarr(variable) for key, variable in dataset.variables.items()}
        copy = xr.Dataset(variables, attrs=dataset.attrs).set_coords(list(dataset.coords))
        with warnings.catch_warnings():
            # Integers packed without a gap marker hold no NaN, so they are written back safely.
            warnings.filterwarnings("ignore", "saving variable .* with floating point data")
            writing = copy.to_zarr(
                LocalStore(folder),
                zarr_format=3,
                consolidated=False,
                write_empty_chunks=True,
                compute=False,
            )
            root = os.path.join(folder, "zarr.json")
            os.rename(root, root + ".pending")
            with ThreadPoolExecutor(THREADS) as pool:  # on an error, no write outlives this
                writing.compute(scheduler=pool)
        os.rename(root + ".pending", root)
    finish(folder)


def _for_zarr(source: xr.Variable) -> xr.Variable:
    variable = source.to_base_variable()
    encoding: dict[Any, Any] = {k: v for k, v in source.encoding.items() if k in _PACKING}
    if variable.dtype.kind in "SUO":  # Zarr's format 3 has no fixed-width text
        data = variable.data
        texts = _texts(data) if variable.chunks is None else data.map_blocks(_texts, dtype=_TEXT)
        variable, encoding = variable.copy(data=texts), {}
    if variable.chunks is not None:
        encoding["chunks"] = tuple(max(sizes[0], 1) for sizes in variable.chunks)
    attrs = {**source.attrs, FORMAT_ATTRIBUTE: FORMAT_VERSION}
    return xr.Variable(variable.dims, variable.data, attrs, encoding)


def _texts(values: np.ndarray) -> np.ndarray:
    items = [v.decode() if isinstance(v, bytes) else v for v in np.ravel(values).tolist()]
    return np.array([v if isinstance(v, str) else "" for v in items], _TEXT).reshape(values.shape)


def _warn_of_groups(path: str, name: str) -> None:
    with open(path, "rb") as file:
        if file.read(3) == b"CDF":  # NetCDF-3 has no groups, and its reader refuses to list them
            return
    try:
        groups = xr.open_groups(path, decode_cf=False)
    except ValueError as error:
        warn(f"{name!r}: only the root is converted, and a group cannot be read: {error}")
        return
    for group in groups.values():
        group.close()
    if len(groups) > 1:
        warn(f"{name!r}: only the root is converted, not {listed(set(groups) - {'/'})}")

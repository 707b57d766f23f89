"""A file as a Zarr store, which is put in place only once it is whole."""

import os
import warnings
from pathlib import Path

import zarr

from .._utils.errors import StoreNotFoundError
from . import netcdf
from .files import TableFiles, kind_of
from .paths import located, name_of
from .replacing import places_of, replacing
from .stores import is_store
from .tables.text import Spelling
from .tables.writing import write_table


def convert(name: str, store: str, spelling: Spelling, *, overwrite: bool) -> None:
    if "://" in store:
        raise ValueError("a store is written to a local folder; copy it to a server afterwards")
    files, target = located(name), Path(store).expanduser().resolve()
    if not isinstance(files, list):
        raise StoreNotFoundError(f"{name_of(name)!r} is a folder or a store, not a table")
    sources = [Path(file.path) for file in files if file.is_local]
    if any(place.is_relative_to(target) for own in sources for place in places_of(own)):
        raise ValueError(f"{name!r} lies inside {store!r}; write the store elsewhere")
    name = name_of(name)
    if not target.parent.is_dir():
        raise ValueError(f"there is no folder {str(target.parent)!r} to write {store!r} in")
    _check_free(target, store, overwrite)
    with replacing(target) as new:
        if kind_of(files) == "NetCDF":
            spelling.check_unused(name)
            if len(files) > 1:
                raise ValueError(f"{name!r} is several NetCDF files; convert takes one at a time")
            netcdf.write(files[0], str(new))
        else:
            table = TableFiles(files, name, spelling).table
            write_table(table, table.columns, str(new))
            table.report()
        with warnings.catch_warnings():  # xarray warns of a store without it, Zarr of writing it
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(new)
        _check_free(target, store, overwrite)


def _check_free(target: Path, store: str, overwrite: bool) -> None:
    if not target.exists():
        return
    if not (is_store(str(target)) or (target.is_dir() and not os.listdir(target))):
        raise ValueError(f"{store!r} exists and is not a Zarr store, so it is never replaced")
    if not overwrite:
        raise ValueError(f"{store!r} exists; --overwrite replaces it")

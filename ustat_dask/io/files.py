"""Which reader a file gets, and a table's columns as a Dataset."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence

import dask
import xarray as xr

from .._utils.errors import StoreNotFoundError, needing_room
from .._utils.memory import MIB
from . import chunks, netcdf, stores
from .paths import PARQUET, is_file
from .tables import workbooks
from .tables.aligned import unaligned
from .tables.delimited import Delimited
from .tables.parquet import Parquet
from .tables.stata import Stata
from .tables.svmlight import Svmlight, begins_as_svmlight
from .tables.table import Table
from .tables.text import Spelling, TextFile
from .tables.writing import write_table

_IN_MEMORY_BYTES = 8 * MIB
"""Up to this, a table's columns travel with the graph, so workers need not see any file."""
_DELIMITED, _SVMLIGHT = (".csv", ".tsv", ".tab"), (".svm", ".svmlight", ".libsvm")
_OTHERS = ".numbers .json .jsonl .zip .bz2 .xz .zst .npy .npz .h5 .feather .sav .rds"


def located(name: str) -> str:
    if "://" in name:
        raise ValueError("a table is read from a local path; download it first")
    path = os.path.abspath(os.path.expanduser(name))
    if not is_file(path):
        found = "is a folder or a store, not a table" if os.path.exists(path) else "does not exist"
        raise StoreNotFoundError(f"{name!r} {found}")
    return path


def table_at(name: str, spelling: Spelling) -> Table:
    path = located(name)
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    if suffix in PARQUET or os.path.isdir(path):
        spelling.check_unused(name, "na_values")
        return Parquet(path, name, spelling.na_values)
    if suffix == ".dta":
        spelling.check_unused(name, "na_values")
        return Stata(path, name, spelling.na_values or ())
    if suffix in workbooks.SUFFIXES:
        spelling.check_unused(name, "decimal", "na_values", "sheet")
        return Delimited(workbooks.sheet_as_text(path, name, spelling))
    if suffix in (*_OTHERS.split(), *netcdf.SUFFIXES):
        raise ValueError(
            f"{name!r} is of a kind that is not read; save it as CSV, TSV (gzipped or not), "
            "Parquet, Excel, Stata, svmlight or NetCDF"
        )
    file = TextFile(path, name, spelling)
    # svmlight files mostly have no suffix, or share .txt with tables.
    if suffix in _SVMLIGHT or (suffix not in _DELIMITED and begins_as_svmlight(file)):
        spelling.check_unused(name, "encoding", "decimal")
        return Svmlight(file)
    spelling.check_unused(name, "encoding", "decimal", "na_values")
    return Delimited(unaligned(file))


def open_file(name: str, spelling: Spelling) -> xr.Dataset:
    if netcdf.is_netcdf(name):
        spelling.check_unused(name)
        return netcdf.decoded(netcdf.opened(located(name), name), name)
    table = table_at(name, spelling)
    return read(table, table.columns)


def read(table: Table, columns: Sequence[str], numeric: Sequence[str] = ()) -> xr.Dataset:
    """Parse once, into a temporary store: a statistic takes several passes over any rows.

    An entry that makes a `numeric` column text is an error, not a warning.
    """
    columns, table.quantities = list(dict.fromkeys(columns)), numeric
    parent = os.path.abspath(dask.config.get("temporary_directory", None) or tempfile.gettempdir())
    with needing_room(f"parsing {table.name!r}", repr(parent), "Dask's temporary_directory"):
        holder, kept = tempfile.mkdtemp(prefix=chunks.TEMPORARY, dir=parent), False
        atexit.register(_remove, holder, os.getpid())
        try:
            group = write_table(table, columns, os.path.join(holder, "table.zarr"))
            table.report()
            dataset = stores.dataset_of(group, holder)[columns]
            kept = dataset.nbytes > _IN_MEMORY_BYTES
            return dataset if kept else dataset.compute(scheduler="sync")
        finally:
            if not kept:
                shutil.rmtree(holder)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)

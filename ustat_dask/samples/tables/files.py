"""Which reader a file gets, and the two things done with it: open it, or convert it."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence

import dask
import xarray as xr

from ..._memory import MIB
from .. import stores
from .delimited import Delimited
from .netcdf import open_netcdf, write_netcdf
from .parquet import Parquet
from .replacing import replacing
from .svmlight import Svmlight, begins_as_svmlight
from .table import Table
from .writing import write_table

_IN_MEMORY_BYTES = 8 * MIB
"""Up to this, a table's columns travel with the graph, so workers need not see any file."""
_NETCDF = ".nc", ".nc4", ".cdf", ".netcdf"
_READERS: dict[str, Callable[[str, str], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), Delimited),
    **dict.fromkeys(stores.PARQUET, Parquet),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), Svmlight),
}
_OTHERS = ".xlsx .xlsm .xls .ods .numbers .json .jsonl .zip .bz2 .xz .zst .npy .npz .h5 .feather"


def is_netcdf(name: str) -> bool:
    return name.lower().endswith(_NETCDF)


def table_at(name: str) -> Table:
    path = _located(name)
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    if suffix in _READERS:
        return _READERS[suffix](path, name)
    if suffix in (*_OTHERS.split(), *_NETCDF):
        raise ValueError(
            f"{name!r} is of a kind that is not read; save it as CSV, TSV (gzipped or not), "
            "Parquet, svmlight or NetCDF"
        )
    # svmlight files mostly have no suffix, or share .txt with tables.
    return (Svmlight if begins_as_svmlight(path, name) else Delimited)(path, name)


def open_file(name: str, *, decode_times: bool = True) -> xr.Dataset:
    if is_netcdf(name):
        return open_netcdf(_located(name), name, decode_times=decode_times)
    table = table_at(name)
    return read(table, table.columns)


def read(table: Table, columns: Sequence[str], numeric: Sequence[str] = ()) -> xr.Dataset:
    """Parse once, into a temporary store: a statistic takes several passes over any rows.

    A cell that makes a `numeric` column text is an error, not a warning.
    """
    table.check_known(columns)
    columns = list(dict.fromkeys(columns))
    parent = dask.config.get("temporary_directory", None)
    holder = tempfile.mkdtemp(prefix=stores.TEMPORARY, dir=parent and os.path.abspath(parent))
    atexit.register(_remove, holder, os.getpid())
    folder, kept = os.path.join(holder, "table.zarr"), False
    try:
        write_table(table, columns, folder)
        table.report(numeric)
        dataset = stores.lazy(*stores.open_node(folder))[columns]
        kept = dataset.nbytes > _IN_MEMORY_BYTES
        return dataset if kept else dataset.compute(scheduler="sync")
    finally:
        if not kept:
            shutil.rmtree(holder)


def convert(name: str, store: str, *, overwrite: bool) -> None:
    path = _located(name)
    if os.path.realpath(path).startswith(os.path.join(os.path.realpath(store), "")):
        raise ValueError(f"{name!r} lies inside {store!r}; write the store elsewhere")
    with replacing(store, overwrite) as folder:
        if is_netcdf(name):
            write_netcdf(path, name, folder)
        else:
            table = table_at(name)
            write_table(table, table.columns, folder)
            table.report(())


def _located(name: str) -> str:
    if "://" in name:
        raise ValueError("a table is read from a local path; download it first")
    path = os.path.abspath(os.path.expanduser(name))
    if not stores.is_file(path):
        found = "is a folder, not a table" if os.path.isdir(path) else "does not exist"
        raise stores.StoreNotFoundError(f"{name!r} {found}")
    return path


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        shutil.rmtree(folder, ignore_errors=True)

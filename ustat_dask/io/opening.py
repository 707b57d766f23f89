"""`open`: whatever lies at a path or URL, as arrays."""

import os
from collections.abc import Iterable

import dask.array as da
import xarray as xr

from . import stores
from .paths import is_file
from .secrets import public_name
from .tables.text import Spelling


def open(
    path_or_url: str | os.PathLike[str],
    storage_options: stores.StorageOptions = None,
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
    sheet: str | None = None,
) -> da.Array | xr.Dataset:
    """Open a Zarr store (format 2 or 3), a NetCDF file or a table, read-only.

    Stores and NetCDF files are read lazily. A table (CSV, TSV, Parquet, a workbook, Stata or
    svmlight) is parsed at once, into a temporary store if it is large.

    Parameters
    ----------
    path_or_url : str or path
        A local file or folder, a zipped store, or the URL of a store.
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    encoding : str, default "utf-8"
        The encoding of a text table, such as "cp1252" or "utf-16". It is never guessed.
    decimal : {".", ","}, optional
        The decimal mark of a text table. By default it is a point, unless the first rows hold
        numbers such as 0,5 that can be read in no other way.
    na_values : str, number or list, optional
        What marks a gap in a table, such as `"***"` or -9999, besides the usual marks among
        numbers.
        An empty list says that NA and NULL among text are labels.
    sheet : str, optional
        The name of a workbook's sheet. It is needed if several hold numbers or dates.

    Returns
    -------
    dask.array.Array or xarray.Dataset
        An array for a bare Zarr array. A table has a variable per column, along "row".

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "foods.csv")
    ...     _ = path.write_text("food;price\\ncrème;0,5\\ntea;2,5\\n", encoding="cp1252")
    ...     ud.open(path, encoding="cp1252").price.values
    array([0.5, 2.5])
    """
    spelling = Spelling.of(encoding, decimal, na_values, sheet)
    if not is_file(path_or_url):
        spelling.check_unused(public_name(str(path_or_url)))
        return stores.lazy(*stores.open_node(path_or_url, storage_options))
    if storage_options:
        raise ValueError("storage_options apply to the URL of a store, not to a local file")
    from . import files

    return files.open_file(os.fspath(path_or_url), spelling)

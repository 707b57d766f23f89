"""`open`: whatever lies at a path or URL, as arrays."""

from collections.abc import Iterable

import dask.array as da
import xarray as xr

from . import stores
from .catalogue import Catalogue, catalogue_at
from .filters import Filters
from .paths import Source
from .tables.text import Spelling


def open(
    path_or_url: Source,
    storage_options: stores.StorageOptions = None,
    *,
    filters: Filters = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    na_values: str | float | Iterable[str | float] | None = None,
    sheet: str | None = None,
) -> da.Array | xr.Dataset:
    """Open a Zarr store (format 2 or 3), a NetCDF file or a table, read-only.

    Stores, Parquet and NetCDF files are read lazily, where they lie. Any other table (CSV, TSV, a
    workbook, Stata or svmlight) is parsed at once, into a temporary store if it is large.

    Parameters
    ----------
    path_or_url : str, path, or list of them
        A file, a folder of Parquet files, a glob, a store, or any URL of fsspec. Several files make
        one table; NetCDF files are joined by their coordinates.
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    filters : list, optional
        Conditions that the rows must all meet, as in `[("day", ">=", 13), ("town", "in", towns)]`;
        or a list of such lists, of which one must be met. Parquet's folders and row groups without
        such rows are not read.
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
    found = catalogue_at(path_or_url, spelling, filters, storage_options)
    return found.whole() if isinstance(found, Catalogue) else stores.lazy(*found)

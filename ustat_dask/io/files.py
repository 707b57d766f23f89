"""Which reader some files get, and a table's columns as a Dataset."""

import os
import shutil
from collections.abc import Sequence
from functools import cached_property

import xarray as xr

from .._utils.memory import MIB
from .._utils.messages import listed, warn
from . import copies
from .filters import Clauses, columns_in, filtered
from .paths import NETCDF, PARQUET, File, RemoteBytes
from .tables import workbooks
from .tables.aligned import unaligned
from .tables.delimited import Delimited
from .tables.joined import Joined
from .tables.parquet import Parquet
from .tables.parquet_columns import InPlace
from .tables.stata import Stata
from .tables.svmlight import Svmlight, begins_as_svmlight
from .tables.table import Table
from .tables.text import Spelling, TextFile

_IN_MEMORY_BYTES = 8 * MIB
"""Up to this, a table's columns travel with the graph, so workers need not see any file."""
_DELIMITED, _SVMLIGHT = (".csv", ".tsv", ".tab"), (".svm", ".svmlight", ".libsvm")
_OTHERS = ".numbers .json .jsonl .zip .bz2 .xz .zst .npy .npz .h5 .feather .sav .rds"


def kind_of(files: Sequence[File]) -> str:
    """Whether some files are "Parquet", "NetCDF" or else "parsed". They must be of one kind."""
    kinds = {_kind_of(file, len(files) > 1): file for file in reversed(files)}
    if len(kinds) > 1:
        one, other, *_ = kinds.values()
        raise ValueError(
            f"{one.name!r} and {other.name!r} differ in format; name those of one by a glob"
        )
    return next(iter(kinds))


def _kind_of(file: File, is_a_part: bool) -> str:
    if file.suffix in PARQUET or (
        not file.suffix and (is_a_part or file.folders)
    ):  # as Hive names them
        return "Parquet"
    return "NetCDF" if file.suffix in NETCDF else "parsed"


class TableFiles:
    """The files of one table."""

    def __init__(
        self, files: Sequence[File], name: str, spelling: Spelling, clauses: Clauses = ()
    ) -> None:
        self._files, self._name, self._spelling, self._clauses = files, name, spelling, clauses
        self._key = tuple(files), spelling, copies.parent_folder()
        self._downloads: copies.Folder | None = None
        self._is_parquet = kind_of(files) == "Parquet"

    @cached_property
    def table(self) -> Table:
        if self._is_parquet:
            self._spelling.check_unused(self._name, "na_values")
            return Parquet(self._files, self._name, self._spelling.na_values, self._clauses)
        parts = [
            _table_at(self._local(at), file, self._spelling) for at, file in enumerate(self._files)
        ]
        table = parts[0] if len(parts) == 1 else Joined(self._name, parts)
        table.owner = self._downloads
        return table

    def _local(self, at: int) -> str:
        """The path of a file. One on a server is fetched, since parsing reads it more than once."""
        if (file := self._files[at]).is_local:
            return file.path
        copy = copies.found(self._key)
        self._downloads = self._downloads or (copy and copy.downloads) or copies.Folder()
        path = os.path.join(
            self._downloads.path, f"{at}{file.suffix}" + ".gz" * file.name.lower().endswith(".gz")
        )
        if not os.path.exists(path):
            with open(path, "wb") as target:
                shutil.copyfileobj(RemoteBytes(file, "readahead"), target, 8 * MIB)
            file.check_unchanged()
        return path

    def read(self, columns: Sequence[str], numeric: Sequence[str] = ()) -> xr.Dataset:
        """An entry that makes a `numeric` column text is an error, not a warning."""
        columns, table = list(dict.fromkeys(columns)), self.table
        table.quantities = numeric
        for column in columns if numeric else ():  # a statistic would refuse or drop whole files
            if files := table.lacking(column):
                warn(
                    f"the column {column!r} is absent from {listed(files, 3)}, so it has gaps there"
                )
        if isinstance(table, Parquet):
            dataset = InPlace(table, self._clauses).dataset(columns)
            small = dataset.nbytes <= _IN_MEMORY_BYTES and all(own.is_local for own in self._files)
            return dataset.compute(scheduler="sync") if small else dataset
        wanted = list(dict.fromkeys([*columns, *columns_in(self._clauses)]))
        copy = self._copy_of(wanted, numeric)
        dataset = copy.dataset(wanted)
        if dataset.nbytes <= _IN_MEMORY_BYTES:
            dataset = dataset.compute(scheduler="sync")
        else:
            copies.keep(self._key, copy)
            dataset = copies.for_the_workers(dataset, copy.path)
        return filtered(dataset, self._clauses, self._name)[columns]

    def _copy_of(self, columns: Sequence[str], numeric: Sequence[str]) -> copies.Copy:
        """A copy with the columns. A new one keeps those of the last, as calls may alternate."""
        table, copy = self.table, copies.found(self._key)
        if copy is None or not copy.serves(columns, numeric):
            earlier = [
                own for own in table.columns if copy and own in copy.columns and own not in columns
            ]
            quantities = [*numeric, *(own for own in earlier if copy and own in copy.numeric)]
            copy = copies.Copy(table, [*columns, *earlier], quantities)
            copy.downloads = self._downloads
            for file in self._files:
                file.check_unchanged()
        table.notes = {
            key: note
            for key, note in copy.notes.items()
            if key[1] in ("", *columns) or key[0] == "type"
        }
        table.quantities = numeric
        table.report()
        return copy


def _table_at(path: str, file: File, spelling: Spelling) -> Table:
    name, suffix = file.name, file.suffix
    if suffix == ".dta":
        spelling.check_unused(name, "na_values")
        return Stata(path, name, spelling.na_values or ())
    if suffix in workbooks.SUFFIXES:
        spelling.check_unused(name, "decimal", "na_values", "sheet")
        return Delimited(workbooks.sheet_as_text(path, name, spelling))
    if suffix in (*_OTHERS.split(), *NETCDF):
        raise ValueError(
            f"{name!r} is of a kind that is not read; save it as CSV, TSV (gzipped or not), "
            "Parquet, Excel, Stata, svmlight or NetCDF"
        )
    text = TextFile(path, name, spelling)
    # svmlight files mostly have no suffix, or share .txt with tables.
    if suffix in _SVMLIGHT or (suffix not in _DELIMITED and begins_as_svmlight(text)):
        spelling.check_unused(name, "encoding", "decimal")
        return Svmlight(text)
    spelling.check_unused(name, "encoding", "decimal", "na_values")
    return Delimited(unaligned(text))

"""The variables of a store or a file: their names first, then one read of those that are wanted."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import xarray as xr
import zarr

from .._utils.errors import InputError, Option
from .._utils.messages import listed
from . import conventions, files, netcdf, stores
from .date_parts import part_of, split_name
from .filters import Clauses, Filters, clauses_of, columns_in, filtered
from .names import matching
from .paths import File, Source, located, name_of
from .tables.text import Spelling


class Catalogue(ABC):
    name: str
    """Free of credentials."""
    held: Mapping[str, object]
    """Its keys are the names that can be picked."""
    noun = "variable"

    def key(self, wanted: str) -> str:
        """The name as the source spells it."""
        name, part = split_name(wanted, self.held)
        return matching(name, self.held, self.name, self.noun) + (f".{part}" if part else "")

    @abstractmethod
    def candidates(self) -> list[str]:
        """The names, less those of coordinates and row numbers."""

    @abstractmethod
    def whole(self) -> xr.Dataset:
        """All the variables."""

    def read(self, keys: Sequence[str], numeric: Sequence[str] = ()) -> dict[str, xr.DataArray]:
        """The columns as `open` gives them, with any coordinates.

        See `TableFiles.read` for `numeric`.
        """
        names = {key: split_name(key, self.held) for key in keys}
        arrays = self._arrays(list(dict.fromkeys(name for name, _ in names.values())), numeric)
        return {key: part_of(arrays[name], part) for key, (name, part) in names.items()}

    @abstractmethod
    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        """The variables of some names that are held."""


class Group(Catalogue):
    held: dict[str, zarr.Array]

    def __init__(self, group: zarr.Group, name: str) -> None:
        self.name, self.held, self._group = name, stores.arrays_of(group), group
        if not self.held:
            raise stores.without_arrays(group, name)

    def candidates(self) -> list[str]:
        return list(map(str, self.whole()))

    def whole(self) -> xr.Dataset:
        return stores.dataset_of(self._group, self.name)

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        variables = self._variables(keys)
        spellings = (own.attrs.get(stores.SPELLING_ATTRIBUTE) for own in variables.values())
        variables |= self._variables([key for key in spellings if key in self.held])
        labels = [key for key in _grid_coordinates(variables.values()) if key in self.held]
        if not labels:
            return _bare(variables, keys)
        dataset = stores.assembled(variables | self._variables(labels), {})
        return {key: dataset[key] for key in keys}

    def _variables(self, keys: Sequence[str]) -> dict[str, xr.Variable]:
        return stores.variables(self.held, keys, self.name, needed=True)


class NetCDF(Catalogue):
    held: dict[str, xr.Variable]

    def __init__(self, found: Sequence[File], name: str) -> None:
        self.name, self._datasets = name, {file.name: netcdf.opened(file) for file in found}
        self.held = {
            str(key): own for each in self._datasets.values() for key, own in each.variables.items()
        }

    def candidates(self) -> list[str]:
        return list(
            dict.fromkeys(str(key) for own in self._datasets.values() for key in own.data_vars)
        )

    def whole(self) -> xr.Dataset:
        return self._joined(self.held)

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        wanted = {*keys, *_grid_coordinates(self.held[key] for key in keys)}
        if len(self._datasets) > 1:
            wanted |= {str(dim) for key in keys for dim in self.held[key].dims}
        dataset = self._joined(wanted)
        return {key: dataset[key] for key in keys}

    def _joined(self, wanted: Collection[str]) -> xr.Dataset:
        parts = []
        for name, own in self._datasets.items():
            conventions.share_time_units({key: v.attrs for key, v in own.variables.items()})
            parts.append(netcdf.decoded(own.drop_vars(own.variables.keys() - wanted), name))
        return netcdf.joined(parts, self.name)


class TableFile(Catalogue):
    noun = "column"

    def __init__(self, found: files.TableFiles, name: str) -> None:
        self.name, self._files, self._table = name, found, found.table
        self.held = dict.fromkeys(self._table.columns)
        notes = self._table.notes
        # A column of a type that is not read matters only to one who asks for it.
        self._left_out = {key[1]: notes.pop(key) for key in list(notes) if key[0] == "type"}

    def key(self, wanted: str) -> str:
        if wanted in self._left_out and wanted not in self.held:
            raise ValueError(self._left_out[wanted])
        return super().key(wanted)

    def candidates(self) -> list[str]:
        self._table.notes |= {("type", key): note for key, note in self._left_out.items()}
        return [key for key in self.held if key != self._table.index]

    def whole(self) -> xr.Dataset:
        self.candidates()
        return self._files.read(list(self.held))

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        variables = self._files.read(keys, numeric).variables
        columns = _bare({str(key): variable for key, variable in variables.items()}, keys)
        return {key: stores.with_rows_first(column) for key, column in columns.items()}


class Filtered(Catalogue):
    """The rows of a store or a NetCDF file that meet some conditions."""

    def __init__(self, every: Catalogue, clauses: Clauses) -> None:
        self.name, self.held, self._every, self._clauses = every.name, every.held, every, clauses

    def candidates(self) -> list[str]:
        return self._every.candidates()

    def whole(self) -> xr.Dataset:
        return filtered(self._every.whole(), self._clauses, self.name)

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        arrays = self._every._arrays([*keys, *columns_in(self._clauses)], numeric)
        dataset = filtered(xr.Dataset(arrays), self._clauses, self.name)
        return {key: dataset[key] for key in keys}


def catalogue_at(
    source: Source,
    spelling: Spelling,
    filters: Filters = None,
    options: stores.StorageOptions = None,
) -> Catalogue | tuple[zarr.Array, str]:
    """A bare Zarr array has no variables, so it comes as it is, with its name."""
    clauses, found = clauses_of(filters), located(source, options)
    name = name_of(source)
    catalogue: Catalogue
    if isinstance(found, list) and files.kind_of(found) != "NetCDF":
        catalogue = TableFile(files.TableFiles(found, name, spelling, clauses), name)
    else:
        spelling.check_unused(name)
        if isinstance(found, list):
            catalogue = NetCDF(found, name)
        elif isinstance(found[0], zarr.Group):
            catalogue = Group(found[0], found[1])
        elif clauses:
            raise InputError(
                Option("filters"), f" needs named columns, but {name!r} is a single array"
            )
        else:
            return found[0], found[1]
        catalogue = Filtered(catalogue, clauses) if clauses else catalogue
    for column in columns_in(clauses):
        if column not in catalogue.held:
            raise InputError(
                Option("filters"),
                f": {name!r} has no column {column!r}, only {listed(catalogue.held, 30)}",
            )
    return catalogue


def _bare(variables: Mapping[str, xr.Variable], keys: Sequence[str]) -> dict[str, xr.DataArray]:
    columns = {key: xr.DataArray(variables[key].to_base_variable(), name=key) for key in keys}
    for key, column in columns.items():
        column.encoding = variables[key].encoding  # it tells how the file marks gaps
        if (spelling := column.attrs.get(stores.SPELLING_ATTRIBUTE, "")) in variables:
            column.coords[spelling] = variables[spelling]
    return columns


def _grid_coordinates(variables: Iterable[xr.Variable]) -> list[str]:
    """The names that the coordinates of those with several dimensions would have."""
    names: list[Hashable] = []
    for variable in variables:
        if variable.ndim > 1:
            listing = variable.attrs.get("coordinates") or variable.encoding.get("coordinates")
            names += [*variable.dims, *(listing or "").split()]
    return list(dict.fromkeys(map(str, names)))

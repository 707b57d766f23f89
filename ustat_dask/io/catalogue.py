"""The variables of a store or a file: their names first, then one read of those that are wanted."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence

import xarray as xr
import zarr

from . import conventions, files, netcdf, stores
from .date_parts import part_of, split_name
from .names import matching
from .paths import is_file
from .secrets import public_name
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

    def read(self, keys: Sequence[str], numeric: Sequence[str] = ()) -> dict[str, xr.DataArray]:
        """The columns as `open` gives them, with any coordinates.

        See `files.read` for `numeric`.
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
        return list(map(str, stores.dataset_of(self._group, self.name)))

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

    def __init__(self, name: str) -> None:
        self.name, self._dataset = name, netcdf.opened(files.located(name), name)
        self.held = {str(key): variable for key, variable in self._dataset.variables.items()}

    def candidates(self) -> list[str]:
        return list(map(str, self._dataset.data_vars))

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        conventions.share_time_units({key: own.attrs for key, own in self.held.items()})
        wanted = {*keys, *_grid_coordinates(self.held[key] for key in keys)}
        dataset = self._dataset.drop_vars(self.held.keys() - wanted)
        dataset = netcdf.decoded(dataset, self.name)
        return {key: dataset[key] for key in keys}


class TableFile(Catalogue):
    noun = "column"

    def __init__(self, name: str, spelling: Spelling) -> None:
        self.name, self._table = name, files.table_at(name, spelling)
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

    def _arrays(self, keys: Sequence[str], numeric: Sequence[str]) -> dict[str, xr.DataArray]:
        variables = files.read(self._table, keys, numeric).variables
        columns = _bare({str(key): variable for key, variable in variables.items()}, keys)
        return {key: stores.with_rows_first(column) for key, column in columns.items()}


def catalogue_at(source: str, spelling: Spelling) -> Catalogue | tuple[zarr.Array, str]:
    """A bare Zarr array has no variables, so it comes as it is, with its name."""
    if is_file(source) and not netcdf.is_netcdf(source):
        return TableFile(source, spelling)
    spelling.check_unused(public_name(source))
    if is_file(source):
        return NetCDF(source)
    node, name = stores.open_node(source)
    return (node, name) if isinstance(node, zarr.Array) else Group(node, name)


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

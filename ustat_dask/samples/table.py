"""`data=`: the names among a call's arguments become columns of a table."""

from collections.abc import Collection, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress

import xarray as xr

from .._utils.aliases import Table
from .._utils.errors import InputError, Option
from .coordinates import with_coordinates
from .features import Columns, as_features, as_samples
from .pickers import Picker, picker_of

__all__ = ["Columns", "as_features", "as_samples", "with_columns"]


def with_columns(
    data: Table | None, arguments: Mapping[str, object], numeric: Collection[str] = ()
) -> dict[str, object]:
    """The arguments, with a column for each name and `Columns` for each list of names.

    All come from one read. In a text file, the columns of the `numeric` arguments must be numbers.
    """
    if data is None:
        return with_coordinates(arguments)
    with _pointing_to_open():
        request = _Request(picker_of(data))
        keys = {name: list(request.keys_in(given, name)) for name, given in arguments.items()}
        request.read(
            [key for own in keys.values() for key in own],
            [key for name in numeric for key in keys.get(name, ())],
        )
    return {name: request.resolved(given) for name, given in arguments.items()}


class _Request:
    def __init__(self, picker: Picker) -> None:
        self._picker = picker
        self._columns: Mapping[str, object] = {}
        self._values: dict[int, tuple[int, ValueError]] = {}
        """By identity, the lists that do not name columns: the length, and the fault as names."""

    def keys_in(self, given: object, argument: str) -> Iterator[str]:
        """The keys of the columns that an argument names."""
        if isinstance(given, str):
            try:
                yield self._picker.key(given)
            except ValueError as error:
                raise ValueError(f"{argument}: {error}") from None
        elif isinstance(given, list):
            yield from self._keys_in_list(given, argument)
        else:
            for item in _items(given):
                yield from self.keys_in(item, argument)

    def _keys_in_list(self, given: list[object], argument: str) -> list[str]:
        try:
            keys = [key for item in _items(given) for key in self.keys_in(item, argument)]
        except ValueError as error:
            if self._is_misspelt(given):  # no need to read a file to learn its length
                raise
            self._values[id(given)] = len(given), error
            return []
        if _lists_names(given) and len(set(keys)) < len(keys):
            twice = next(key for at, key in enumerate(keys) if key in keys[:at])
            raise ValueError(
                f"{argument} names the column {twice!r} twice; if it holds a value for each row, "
                "pass it as an array"
            )
        return keys

    def _is_misspelt(self, given: list[object]) -> bool:
        """True for distinct names, at least half of which are columns."""
        if len(given) > 2 * len(self._picker.held) or not _lists_names(given):
            return False
        found = 0
        for name in given:
            with suppress(ValueError):
                found += self._picker.key(str(name)) is not None
        return len(set(given)) == len(given) <= 2 * found

    def read(self, keys: list[str], numeric: list[str]) -> None:
        if self._values and not keys:  # only a column tells the number of rows
            keys = [key for key in self._picker.held if isinstance(key, str)][:1]
        if keys:
            self._columns = self._picker.read(list(dict.fromkeys(keys)), numeric)
        for length, error in self._values.values():
            if not any(_has_rows(column, length) for column in self._columns.values()):
                raise error

    def resolved(self, given: object) -> object:
        if isinstance(given, str):
            return self._columns[self._picker.key(given)]
        if id(given) in self._values:
            return given
        items = _items(given)
        columns = list(map(self.resolved, items))
        if all(column is item for column, item in zip(columns, items)):
            return given
        if isinstance(given, Mapping):
            return dict(zip(given, columns))
        if isinstance(given, list):
            return Columns(zip(map(str, given), columns)) if _lists_names(given) else columns
        return tuple(columns)


def _items(given: object) -> Collection[object]:
    """The items of an argument in which a name may stand."""
    if isinstance(given, Mapping) and not isinstance(given, xr.Dataset):
        return given.values()
    if isinstance(given, list):  # a number among them shows that they are values
        kinds = set(map(type, given)) - {type(None), bool}
        return given if kinds and all(issubclass(kind, Sized) for kind in kinds) else ()
    return given if isinstance(given, tuple) else ()


def _lists_names(given: list[object]) -> bool:
    return all(isinstance(item, str) for item in given)


def _has_rows(column: object, count: int) -> bool:
    if isinstance(column, xr.DataArray):
        return count in column.shape
    return isinstance(column, Sized) and len(column) == count


@contextmanager
def _pointing_to_open() -> Iterator[None]:
    """A reader's errors name options that only `open` has."""
    try:
        yield
    except InputError as error:
        if not any(isinstance(part, Option) for part in error.args):
            raise
        cure = "; that is an option of ustat_dask.open, whose result can be passed as data"
        raise type(error)(*error.args, cure) from None

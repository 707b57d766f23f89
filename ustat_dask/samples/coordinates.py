"""Beside xarray input, an argument may name one of its coordinates, as "time" or "time.month"."""

from collections.abc import Iterator, Mapping

import xarray as xr

from ..io.date_parts import part_of, split_name


def with_coordinates(arguments: Mapping[str, object]) -> dict[str, object]:
    """The arguments, with a coordinate for each such name. Any other text stays, as a path."""
    arrays = list(_labelled(list(arguments.values())))

    def resolved(given: object, argument: str) -> object:
        if isinstance(given, str):
            return _coordinate(given, arrays, argument)
        if type(given) is dict:
            return {key: resolved(own, argument) for key, own in given.items()}
        if isinstance(given, tuple):
            return tuple(resolved(own, argument) for own in given)
        if isinstance(given, list) and all(_names_one(own, arrays) for own in given):
            return [resolved(own, argument) for own in given]
        return given

    return {name: resolved(own, name) if arrays else own for name, own in arguments.items()}


def _labelled(given: object) -> Iterator[xr.DataArray | xr.Dataset]:
    if isinstance(given, xr.DataArray | xr.Dataset):
        yield given
    elif isinstance(given, dict):
        yield from _labelled(list(given.values()))
    elif isinstance(given, tuple | list):
        for own in given[:64]:  # a longer one holds values
            yield from _labelled(own)


def _holders(name: str, arrays: list[xr.DataArray | xr.Dataset]) -> list[xr.DataArray]:
    splits = [(array, *split_name(name, array.coords)) for array in arrays]
    return [part_of(array.coords[key], part) for array, key, part in splits if key in array.coords]


def _names_one(given: object, arrays: list[xr.DataArray | xr.Dataset]) -> bool:
    return isinstance(given, str) and bool(_holders(given, arrays))


def _coordinate(name: str, arrays: list[xr.DataArray | xr.Dataset], argument: str) -> object:
    first, *others = _holders(name, arrays) or [None]
    if first is None:
        return name
    if not all(first.variable.equals(own.variable) for own in others if own is not None):
        raise ValueError(
            f"{argument}: the arrays differ in their coordinate {name!r}; pass that of each, as in "
            f"[a[{name!r}], b[{name!r}]]"
        )
    return first

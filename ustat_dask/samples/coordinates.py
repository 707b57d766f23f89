"""The coordinates of the input: arguments may name them, and dates must agree with `serial`."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.errors import InputError, Option
from ..io.date_parts import part_of, split_name
from .sample import Sample

_TIMES = pd.DatetimeIndex, pd.PeriodIndex, xr.CFTimeIndex


def with_coordinates(arguments: Mapping[str, object]) -> dict[str, object]:
    """The arguments, with a coordinate for a name like "time.month". Other text is a path."""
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
    if not (found := _holders(name, arrays)):
        return name
    first, *others = found
    if not all(first.variable.equals(own.variable) for own in others):
        raise ValueError(
            f"{argument}: the arrays differ in their coordinate {name!r}; pass that of each, as in "
            f"[a[{name!r}], b[{name!r}]]"
        )
    return first


def check_time_order(sample: Sample) -> None:
    """Refuse rows whose dates are out of order. With keys, each group may have its own order."""
    cells = sample.grid.cells.dims if sample.grid else ()
    for field, role in () if sample.keys else zip(sample.fields, sample.roles):
        indexes = [field.data.index] if isinstance(field.data, pd.Series | pd.DataFrame) else []
        if field.source is not None:
            rows = set(field.source.dims) - {*field.feature_dims, *cells}
            indexes = [index for dim, index in field.source.indexes.items() if dim in rows]
        if role == "order" and field.dtypes[0].kind == "M" and not (field.lazy or cells):
            indexes.append(pd.Index(np.ravel(field.data)))
        for index in indexes:
            if isinstance(index, _TIMES) and not (
                index.is_monotonic_increasing or index.is_monotonic_decreasing or index.hasnans
            ):
                raise InputError(
                    Option("serial"), " takes the rows in their stored order, but the dates of ",
                    f"{field.name} are out of order; sort the rows by them",
                )  # fmt: skip

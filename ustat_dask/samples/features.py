"""Several columns side by side, as one sample for a kernel."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.compat import empty_frame
from .._utils.messages import listed
from ..io.conventions import gaps_in, with_nan
from ..io.stores import with_rows_first
from .frames import is_lazy_frame
from .indexes import BY_POSITION, check_indexes, has_own_index


class Columns(dict[str, object]):
    """What a list of names stands for: each column, under the name that the user typed."""


def as_features(columns: Mapping[str, object], *, labelled: bool = True) -> object:
    """One matrix, as lazy as the columns. If `labelled`, their names label its features."""
    first, *others = items = list(columns.values())
    if not others and getattr(first, "ndim", None) != 1:
        return first
    for name, column in columns.items():
        if getattr(column, "ndim", None) != 1:
            raise ValueError(
                f"{name!r} does not hold one value a row, so it cannot be one of the features "
                f"{listed(columns)}; pass it alone"
            )
    names = pd.Index(list(columns), name=None if labelled else BY_POSITION)
    if all(map(is_lazy_frame, items)):
        meta = _side_by_side(*map(empty_frame, items), names=names)
        options = {"meta": meta, "enforce_metadata": False, "names": names}
        return first.map_partitions(_side_by_side, *others, **options)  # type: ignore[attr-defined]
    if all(isinstance(column, pd.Series) for column in items):
        return _side_by_side(*items, names=names)
    return _stacked(columns, labelled)


def as_samples(items: Sequence[object]) -> list[object]:
    """Each `Columns` as a matrix, also where it is a field in a tuple.

    Samples from one table must name different columns, so their features pair by position, unless
    one name stands in two places.
    """
    lists = [item for item in items if isinstance(item, Columns)]
    places = {(name, at) for columns in lists for at, name in enumerate(columns)}
    by_position = len(lists) == len(items) > 1 and len(places) == len(dict(places))

    def joined(item: object) -> object:
        if isinstance(item, tuple) and any(isinstance(field, Columns) for field in item):
            return tuple(map(joined, item))
        return as_features(item, labelled=not by_position) if isinstance(item, Columns) else item

    return list(map(joined, items))


def _side_by_side(*columns: pd.Series, names: pd.Index) -> pd.DataFrame:
    _check_lengths(list(map(len, columns)), names)
    check_indexes(columns, f"the sample of {listed(names)}")
    index = next(filter(has_own_index, columns), columns[0]).index
    by_row = [column.reset_index(drop=True) for column in columns]
    return pd.concat(by_row, axis=1).set_axis(names, axis=1).set_axis(index)


def _stacked(columns: Mapping[str, object], labelled: bool) -> xr.DataArray:
    arrays = [column for column in columns.values() if isinstance(column, xr.DataArray)]
    if not arrays or not all(isinstance(own, xr.DataArray | pd.Series) for own in columns.values()):
        raise TypeError(
            f"the columns {listed(columns)} are of kinds that cannot be put side by side; make "
            "them one frame, or arrays of known length"
        )
    if len({array.dims for array in arrays}) > 1:
        raise ValueError(f"the variables {listed(columns)} do not share one dimension")
    (rows,) = arrays[0].dims
    check_indexes(list(columns.values()), f"the sample of {listed(columns)}")
    numbers = [_numbers(column, name, rows) for name, column in columns.items()]
    _check_lengths(list(map(len, numbers)), list(columns))
    try:
        xr.align(*arrays, join="exact", copy=False)
    except ValueError:
        raise ValueError(f"the {rows!r} coordinates of {listed(columns)} disagree") from None
    features = f"{rows}_feature"
    matrix = xr.DataArray(xr.Variable.concat(numbers, features), name=", ".join(columns))
    matrix = matrix.drop_encoding().drop_attrs().transpose()
    if indexed := [array for array in arrays if rows in array.coords]:
        matrix = matrix.assign_coords(indexed[0].reset_coords(drop=True).coords)
    return with_rows_first(matrix.assign_coords({features: list(columns)}) if labelled else matrix)


def _numbers(column: xr.DataArray | pd.Series, name: str, rows: object) -> xr.Variable:
    if column.dtype.kind not in "biuf":
        raise TypeError(f"{name!r} holds no numbers, but the kernel needs them")
    if isinstance(column, pd.Series):
        return xr.Variable([rows], column.to_numpy(float, na_value=np.nan))
    # Joined, they would lose the attributes by which a file marks its gaps.
    variable, gaps = column.variable.to_base_variable(), gaps_in(column.variable)
    return variable if gaps is None else with_nan(variable, gaps)


def _check_lengths(lengths: list[int], names: Sequence[str]) -> None:
    if len(set(lengths)) > 1:
        raise ValueError(f"the columns {listed(names)} differ in length ({listed(lengths)} rows)")

"""Which dimensions of xarray input are its rows, and whether its fields agree on them."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from .._utils.compat import is_loaded
from .._utils.errors import InputError, Option
from .._utils.messages import listed
from ..io import conventions, stores
from .indexes import same_levels

Dims = tuple[Hashable, ...]


def row_dims(arrays: Sequence[xr.DataArray], dim: object, sample: str) -> Dims:
    """The rows' dimensions, from `dim`: one name, several whose combinations are rows, or None."""
    if dim is None:
        settled = {array.dims[0] for array in arrays if stores.has_rows_first(array)}
        if len(settled) != 1:
            dims = listed(dict.fromkeys(d for array in arrays for d in array.dims))
            fact = f"{sample} has the dimensions {dims}; name that of the rows with "
            raise InputError(fact, Option("dim"))
        return tuple(settled)
    named = as_names(dim)
    if not named or len(set(named)) < len(named):
        raise ValueError(f"{sample}: dim must name distinct dimensions, not {dim!r}")
    for name in named:
        if not any(name in array.dims for array in arrays):
            raise ValueError(f"{sample} has no dimension {name!r}, only {listed(arrays[0].dims)}")
    return named


def as_names(dim: object) -> Dims:
    return tuple(dim) if isinstance(dim, list | tuple) else (dim,)


def row_sizes(arrays: Sequence[xr.DataArray], dims: Dims, sample: str) -> dict[Hashable, int]:
    sizes = {}
    for dim in dims:
        along = [array for array in arrays if dim in array.dims]
        lengths = [array.sizes[dim] for array in along]
        if len(set(lengths)) > 1:
            raise ValueError(f"{sample}: its arrays differ in length ({listed(lengths)} rows)")
        labelled = [array for array in along if dim in array.coords]
        if not all(same_coordinate(labelled[0], other, dim) for other in labelled[1:]):
            raise ValueError(
                f"{sample}: the {dim!r} coordinates of its fields disagree; align them"
            )
        sizes[dim] = lengths[0]
    return sizes


def same_coordinate(one: xr.DataArray, other: xr.DataArray, dim: Hashable) -> bool:
    agree = same_levels(levels(one, dim), levels(other, dim))
    return agree and one.coords[dim].variable.equals(other.coords[dim].variable)


def levels(array: xr.DataArray, dim: Hashable) -> list[Hashable]:
    return list(array.indexes[dim].names) if dim in array.indexes else []


def arranged(array: xr.DataArray, cells: Dims, rows: Mapping[Hashable, int]) -> Any:
    """The values, still lazy, on the axes (*cells, rows, *features).

    They are the same for every row along a dimension that the array lacks.
    """
    variable = array.variable.to_base_variable()
    if variable.chunks is None and not is_loaded(variable):  # its data would load it whole
        variable = variable.chunk({d: "auto" if d in rows else -1 for d in variable.dims})
    if lacking := [d for d in (*cells, *rows) if d not in variable.dims]:
        variable = variable.set_dims({**{d: rows.get(d, 1) for d in lacking}, **variable.sizes})
    order = (*cells, *rows, *(d for d in variable.dims if d not in (*cells, *rows)))
    data = variable.data if variable.dims == order else variable.transpose(*order).data
    if len(rows) > 1:
        features = data.shape[len(cells) + len(rows) :]
        data = data.reshape(*data.shape[: len(cells)], math.prod(rows.values()), *features)
    return _with_gaps_masked(data, array.variable)


def _with_gaps_masked(data: Any, variable: xr.Variable) -> Any:
    gaps = conventions.gaps_in(variable)
    if gaps is None:
        return data
    if gaps.valid is not None:
        return gaps.marked(data)
    if isinstance(data, da.Array):
        return data.map_blocks(_masked, gaps, meta=np.ma.empty((0,) * data.ndim, data.dtype))
    return _masked(data, gaps)


def _masked(values: np.ndarray, gaps: conventions.Gaps) -> np.ndarray:
    return np.ma.masked_array(values, gaps(values))

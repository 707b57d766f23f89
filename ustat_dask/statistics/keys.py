"""Arguments that may be several columns: the keys of groups, and the scores of models."""

import os
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.errors import InputError, Option
from .._utils.messages import listed
from ..inference.axes import apart
from ..samples.frames import adapted
from ..samples.indexes import is_unnamed
from ..samples.labels import SEVERAL_KEYS
from ..samples.sample import Part
from ..samples.spelling import as_written


def several(given: Any, name: str) -> dict[Hashable, Any] | None:
    """The columns of a mapping, or of a frame or Dataset that has several. None for one column."""
    if isinstance(given, xr.Dataset):
        return {key: given[key] for key in given.data_vars} if len(given.data_vars) > 1 else None
    if isinstance(given, Mapping):
        if not given:
            raise ValueError(f"{name} is an empty mapping; it needs a column")
        return dict(given)
    if not hasattr(type(given), "columns"):
        return None
    frame = adapted(given, name)
    if getattr(frame, "ndim", 0) != 2 or not hasattr(frame, "columns") or len(frame.columns) < 2:
        return None
    if is_unnamed(frame.columns) or len(frame.columns) != len(given.columns):
        return None  # a matrix, or a column of vectors
    if frame.columns.has_duplicates:
        raise ValueError(f"{name} has the columns {listed(frame.columns)}; their names must differ")
    return {key: frame[key] for key in frame.columns}


def named_keys(option: str, given: object) -> dict[Hashable, Any]:
    """One key or several, each under its name."""
    return {name: as_written(key) for name, key in _by_name(option, given).items()}


def _by_name(option: str, given: Any) -> dict[Hashable, Any]:
    if given is None:
        return {}
    if isinstance(given, pd.MultiIndex):
        given = [given.get_level_values(level) for level in range(given.nlevels)]
    if (keys := several(given, option)) is not None:
        return dict(zip(apart([str(name) for name in keys], ()), keys.values()))
    arrays = list(given) if lists_arrays(given) else [given]
    if not arrays:
        raise InputError(Option(option), " is an empty list; it needs a key")
    names = [name_of(key) for key in arrays]
    if len(arrays) == 1:
        return {names[0] or SEVERAL_KEYS: arrays[0]}
    names = [
        own if own and names.count(own) == 1 else f"key_{k + 1}" for k, own in enumerate(names)
    ]
    return dict(zip(names, arrays))


def check_group_names(
    names: Sequence[Hashable], preserved: Sequence[Hashable], own: Sequence[Hashable]
) -> None:
    """`own` has the dimensions of the statistic's values."""
    taken = [*preserved, *own, *([SEVERAL_KEYS] if len(names) > 1 else [])]
    for name in names:
        if name in taken:
            raise InputError(
                Option("groupby"), f" has a key named {name!r}, as is another dimension of the ",
                f"result; rename it, as in groupby={{'{name}_': ...}}",
            )  # fmt: skip


def lists_arrays(given: object) -> bool:
    """Whether it is a list of arrays, and not one of values, which may be tuples or texts."""
    return isinstance(given, tuple | list) and all(map(holds_rows, given[:1]))


def holds_rows(given: object) -> bool:
    if isinstance(given, list | range | Part | os.PathLike):
        return True
    return hasattr(given, "__array__") and not np.isscalar(given)


def name_of(key: object) -> str | None:
    if isinstance(key, xr.Dataset):
        return str(next(iter(key.data_vars), "")) or None
    if len(columns := list(getattr(key, "columns", []))) == 1 and isinstance(columns[0], str):
        return columns[0]
    if type(key).__module__.startswith(("dask.array", "zarr")):  # their names are not the user's
        return None
    name = getattr(key, "name", None)
    return name if isinstance(name, str) else None


def one_key(given: object) -> Any:
    """The key of `between`, or None."""
    first, *others = named_keys("between", given).values() or [None]
    if others:
        raise InputError(Option("between"), " takes one key; join several into one column first")
    return first

"""Checks of the options that the public functions share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .._utils.messages import warn


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those that every statistic takes."""

    nan_policy: str = "raise"
    dim: Any = None
    preserve_dims: Any = ()
    progress: bool | None = None


def weights_of(weights: Any, count: int) -> list[Any]:
    """One array or None per sample. A single sample may have its array bare."""
    if weights is None:
        return [None] * count
    listed = isinstance(weights, tuple | list) and not any(np.isscalar(own) for own in weights[:1])
    per_sample = list(weights) if listed else [weights]
    if len(per_sample) != count:
        raise ValueError(f"weights must be one array or None for each of the {count} samples")
    return per_sample


def dims_of(dim: Any, items: Sequence[Any]) -> list[Any]:
    """Per sample, its `dim`. A list gives one to each, unless each sample has all that it names."""
    if not isinstance(dim, tuple | list):
        return [dim] * len(items)
    if len(dim) == len(items) and not _names_rows_of_all(dim, items):
        return list(dim)
    if len(items) > 1 and not _all_have(dim, items):
        raise ValueError(
            f"dim must be one name, names that every sample has, or one for each of the "
            f"{len(items)} samples: {dim!r}"
        )
    return [dim] * len(items)


def is_labelled(item: Any) -> bool:
    """True for a sample with named dimensions, or a path that may lead to one."""
    return bool(_sizes(item)) or isinstance(item, str | os.PathLike)


def _sizes(item: Any) -> dict[Any, int]:
    fields = item if isinstance(item, tuple) else (item,)
    labelled = [field for field in fields if isinstance(field, xr.DataArray | xr.Dataset)]
    return {name: size for field in labelled for name, size in field.sizes.items()}


def _all_have(dims: Sequence[Any], items: Sequence[Any]) -> bool:
    return all(name in list(_sizes(item)) for item in items for name in dims)


def _names_rows_of_all(dims: Sequence[Any], items: Sequence[Any]) -> bool:
    if not _all_have(dims, items) or len(set(dims)) < max(len(dims), 2):
        return False
    features = {
        tuple(size for name, size in _sizes(item).items() if name != own)
        for item, own in zip(items, dims)
    }
    if len(features) == 1:
        warn(
            f"dim={dims!r} gives each sample one of these dimensions as its rows; to take all of "
            f"them as the rows of every sample, pass dim={[list(dims)] * len(items)!r}"
        )
    return len(features) > 1

"""Checks of the options that the public functions share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .._utils.errors import InputError, Option
from .._utils.messages import listed, warn
from .._utils.options import omits
from ..engine.job import Job
from ..samples.row_dims import as_names
from ..samples.sample import Part


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those that every statistic takes."""

    cluster: Any = None
    serial: bool = False
    influence: bool = False
    nan_policy: str = "raise"
    dim: Any = None
    preserve_dims: Any = ()
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name in "serial", "influence":
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not a {type(value).__name__}")
        omits(self.nan_policy)
        if isinstance(self.cluster, bool | np.bool_):
            raise TypeError("cluster takes an id for each row, or None for independent rows")
        if self.serial and self.cluster is not None:
            raise InputError(
                "give ",
                Option("cluster"),
                " or ",
                Option("serial"),
                ", not both: rows within a cluster may already depend on each other in any way",
            )

    def tagged(self, job: Job) -> Job:
        """The job, with the tags that this kind of error needs."""
        return job.tagged("position") if self.serial else job.by_cluster()

    def of_a_cell(self) -> "Options":
        """A grid hands each cell its own arrays, and shows the progress of all."""
        return Options(serial=self.serial, nan_policy=self.nan_policy, progress=False)

    def check_time(self, dims: Sequence[Any]) -> None:
        for dim in dims if self.serial else ():
            if len(as_names(dim)) > 1:
                raise ValueError(
                    f"serial needs rows along one dimension, time, but dim joins {listed(dim)}; "
                    "stack them yourself, with time outermost"
                )


def per_sample(option: str, given: Any, count: int) -> list[Any]:
    """One array or None per sample. A single sample may have its array bare."""
    if given is None:
        return [None] * count
    arrays = list(given) if _lists_arrays(given) else [given]
    if len(arrays) != count:
        raise ValueError(f"{option} must be one array or None for each of the {count} samples")
    return arrays


def _lists_arrays(given: Any) -> bool:
    return isinstance(given, tuple | list) and not any(np.isscalar(own) for own in given[:1])


def ids_of(cluster: Any, items: Sequence[Any]) -> list[Any]:
    """Per sample, the ids of its clusters. The parts of a table take those of the whole table."""
    if cluster is None:
        return [None] * len(items)
    by_sample = isinstance(cluster, tuple | list) and len(cluster) == len(items)
    if by_sample and all(own is None or _holds_rows(own) for own in cluster):
        return list(cluster)
    if len(items) == 1 or all(isinstance(item, Part) for item in items):
        return [cluster] * len(items)
    raise ValueError(
        f"cluster must be one array of ids, or None, for each of the {len(items)} samples; "
        "for the classes of one table, pass *split(X, y) as the samples, and the table's ids"
    )


def _holds_rows(given: Any) -> bool:
    """Unlike one id, which may be a tuple or a text."""
    if isinstance(given, list | range | Part | os.PathLike):
        return True
    return hasattr(given, "__array__") and not np.isscalar(given)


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

"""Checks of the options that the public functions share."""

import numbers
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, get_args

import numpy as np
import xarray as xr

from .._utils.aliases import Seed, Table
from .._utils.errors import InputError, Option, RefusedOption
from .._utils.messages import listed, warn
from .._utils.options import omits
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..samples.row_dims import as_names
from ..samples.table import with_columns
from ..samples.tags import CrossedIds


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that every statistic takes."""

    data: Table | None = None
    groupby: Any = None
    within: Any = None
    between: Any = None
    average: Average | None = None
    cluster: Any = None
    crossed: Any = None
    """The second ids of crossed clusters. `cluster` then has the first."""
    serial: bool = False
    times: Any = None
    """Those given as `serial`, which is then True."""
    influence: bool = False
    nan_policy: str = "raise"
    dim: Any = None
    preserve_dims: Any = ()
    progress: bool | None = None
    design: Design | str | None = None
    tolerance: float | None = None
    rng: Seed = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """The options among all the arguments of a public function."""
        given = {own.name: arguments[own.name] for own in fields(cls) if own.name in arguments}
        if (pair := _as_crossed(given.get("cluster"))) is not None:
            given |= {"cluster": pair.first, "crossed": pair.second}
        if not isinstance(serial := given.get("serial", False), bool | np.bool_):
            if serial is None or isinstance(serial, numbers.Number):
                raise TypeError(
                    f"serial must be True, False or a time for each row, not {serial!r}"
                )
            given |= {"serial": True, "times": serial}
        return cls(**given)

    def __post_init__(self) -> None:
        if not isinstance(self.influence, bool | np.bool_):
            raise TypeError(
                f"influence must be True or False, not a {type(self.influence).__name__}"
            )
        omits(self.nan_policy)
        self._check_within()
        if isinstance(self.cluster, bool | np.bool_) and (
            (self.within is None and self.between is None) or self.cluster is not False
        ):
            raise TypeError(
                "cluster takes an id for each row, or None for independent rows; only beside "
                "within or between may it be False"
            )
        if self.serial and self.ids is not None:
            raise InputError(
                "give ",
                Option("cluster"),
                " or ",
                Option("serial"),
                ", not both: rows within a cluster may already depend on each other in any way",
            )

    def _check_within(self) -> None:
        if self.within is None:
            if self.average is not None:
                raise InputError(
                    Option("average"),
                    " applies to the groups of ",
                    Option("within"),
                    ", which is not given",
                )
            return
        if not isinstance(self.average, str) or self.average not in get_args(Average):
            raise InputError(
                Option("within"), " needs ", Option("average"), ", the weight of a group: 'groups' "
                "(all alike), 'rows' (its rows, as in GAUC) or 'tuples' (as for strata)",
                "" if self.average is None else f", not {self.average!r}",
            )  # fmt: skip

    @property
    def ids(self) -> Any:
        """The ids of the clusters, if there are any."""
        return None if self.cluster is False else self.cluster

    @property
    def units_are_between(self) -> bool:
        """Whether the groups of any `between` are the units of the error."""
        return self.cluster is None and self.within is None and not self.serial

    def resolved(
        self, arguments: Mapping[str, object], numeric: Collection[str]
    ) -> tuple[dict[str, Any], Self]:
        """Some arguments and these options, with the columns of `data` in place of their names."""
        own = {
            "groupby": self.groupby,
            "within": self.within,
            "cluster": self.cluster,
            "between": self.between,
            "crossed": self.crossed,
            "serial": self.times,
        }
        columns: dict[str, Any] = with_columns(self.data, {**arguments, **own}, numeric)
        found = {"times" if name == "serial" else name: columns.pop(name) for name in own}
        return columns, replace(self, **found)

    def refuse_crossed(self, reason: str) -> None:
        if self.crossed is not None:
            raise RefusedOption(Option("cluster"), f" cannot be crossed here: {reason}")

    def check_time(self, dims: Sequence[Any]) -> None:
        for dim in dims if self.serial and self.times is None else ():
            if len(as_names(dim)) > 1:
                raise ValueError(
                    f"serial needs rows along one dimension, time, but dim joins {listed(dim)}; "
                    "stack them yourself, with time outermost"
                )


def _as_crossed(cluster: object) -> CrossedIds | None:
    """Crossed ids, which each of several samples may have."""
    if not isinstance(cluster, list | tuple) or not any(
        isinstance(own, CrossedIds) for own in cluster[:64]
    ):
        return cluster if isinstance(cluster, CrossedIds) else None
    if not all(own is None or isinstance(own, CrossedIds) for own in cluster):
        raise TypeError(
            "cluster has crossed ids for one sample, so it needs them, or None, for each"
        )
    return CrossedIds(
        [own and own.first for own in cluster], [own and own.second for own in cluster]
    )


def dims_of(dim: object, items: Sequence[object]) -> list[Any]:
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


def is_labelled(item: object) -> bool:
    """True for a sample with named dimensions, or a path that may lead to one."""
    return bool(_sizes(item)) or isinstance(item, str | os.PathLike)


def _sizes(item: object) -> dict[Any, int]:
    fields = item if isinstance(item, tuple) else (item,)
    labelled = [field for field in fields if isinstance(field, xr.DataArray | xr.Dataset)]
    return {name: size for field in labelled for name, size in field.sizes.items()}


def _all_have(dims: Sequence[object], items: Sequence[object]) -> bool:
    return all(name in list(_sizes(item)) for item in items for name in dims)


def _names_rows_of_all(dims: Sequence[object], items: Sequence[object]) -> bool:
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

"""The arguments of a statistic of one table, as named fields for the parser."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import xarray as xr

from .._utils.errors import PastLimit
from ..inference.moments import MOST_COMPARED
from ..samples.table import Columns, as_features
from .arguments import Options
from .parser import field_name, spelt


def check_given(**columns: object) -> None:
    for name, column in columns.items():
        if column is None:
            raise TypeError(f"{name} has no rows: pass a list, an array or a table")


def check_models(argument: str, count: int, most: int = MOST_COMPARED) -> None:
    if count > most:
        raise PastLimit(
            f"{argument} has {count:,} columns; the limit is {most}, since all are compared with "
            f"each other; pass them in several calls of up to {most}, or as one DataArray with "
            "preserve_dims, whose result's test takes adjust"
        )


def as_matrix(given: object) -> Any:
    """A list of names is one field with those features."""
    return as_features(given) if isinstance(given, Columns) else given


def by_name(argument: str, given: object) -> dict[Hashable, Any]:
    """The matrices of a mapping. It is empty for one matrix, which may be a frame or a Dataset."""
    if not isinstance(given, Mapping) or isinstance(given, Columns | xr.Dataset):
        return {}
    if not given:
        raise ValueError(f"{argument} is an empty mapping; it needs a column")
    return {name: as_matrix(own) for name, own in given.items()}


def named_fields(
    argument: str, one: object, models: Mapping[Hashable, object]
) -> list[tuple[str, Any]]:
    if not models:
        return [(field_name(argument, one), one)]
    return [(f"{spelt(argument, own)} ({model!r})", own) for model, own in models.items()]


class Resolved(NamedTuple):
    columns: dict[str, Any]
    options: Options

    @classmethod
    def of(
        cls, columns: Mapping[str, object], numeric: Collection[str], options: Options
    ) -> "Resolved":
        check_given(**columns)
        options.check_time([options.dim])
        return cls(*options.resolved(columns, numeric))

"""`filters`: conditions that the rows of a table must meet."""

import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from .._utils.errors import InputError, Option
from .._utils.messages import listed
from .stores import ZONE_ATTRIBUTE

_COMPARE: dict[str, Callable[..., np.ndarray]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OF_LISTS = "in", "not in"
_TRUTHS = {"true": 1, "false": 0}
Triple: TypeAlias = tuple[str, str, object]
Filters: TypeAlias = Sequence[Triple] | Sequence[Sequence[Triple]] | None


class Range(NamedTuple):
    """What is known of a column in some rows, without reading them."""

    ends: np.ndarray
    """The least value and the greatest."""
    may_have_gaps: bool
    zone: str | None = None


class Condition(NamedTuple):
    column: str
    comparison: str
    value: object

    def __str__(self) -> str:
        return f"{self.column} {self.comparison} {self.value!r}"

    def holds(self, values: np.ndarray, zone: str | None = None) -> np.ndarray:
        """For each value. A gap meets no condition but "not in", as in Arrow."""
        known, found = ~pd.isna(values), np.full(values.shape, self.comparison == "not in")
        wanted = self._as(values.dtype, zone)
        if self.comparison in _OF_LISTS:
            found[known] = pd.Series(values[known]).isin(wanted) == (self.comparison == "in")
        else:
            found[known] = _COMPARE[self.comparison](values[known], wanted[0])
        return found

    def on(self, known: Range | None) -> bool | None:
        """Whether it holds in all of some rows or in none. None if that takes a look at them."""
        if known is None:
            return None
        (low, high), at_ends = known.ends, self.holds(known.ends, known.zone)
        ordered = self.comparison not in ("==", "!=", *_OF_LISTS)
        wanted = self._as(known.ends.dtype, known.zone)
        alike = (
            pd.isna(low) or low == high or ordered or not any(low <= own <= high for own in wanted)
        )
        answers = {*at_ends.tolist(), *[self.comparison == "not in"] * known.may_have_gaps}
        return answers.pop() if alike and len(answers) == 1 else None

    def _as(self, dtype: np.dtype, zone: str | None) -> list[object]:
        """The values to compare with, in the type of the column. A shell gives all as text."""
        each = cast(Iterable[object], self.value) if self.comparison in _OF_LISTS else [self.value]
        try:
            return [_converted(own, dtype, zone) for own in each]
        except (ValueError, TypeError):
            held = {"M": "dates", "m": "durations", "O": "text", "T": "text", "U": "text"}
            raise InputError(
                Option("filters"), f": {self} does not fit the column, which holds ",
                held.get(dtype.kind, "numbers"),
            ) from None  # fmt: skip


def _converted(value: object, dtype: np.dtype, zone: str | None) -> object:
    if pd.isna(value) is True or (isinstance(value, int | float) and dtype.kind in "mMTU"):
        raise TypeError
    if dtype.kind == "M":
        time = pd.Timestamp(cast(str, value))
        time = time.tz_localize(zone) if zone and time.tz is None else time
        return (time if time.tz is None else time.tz_convert(None)).to_datetime64()
    if dtype.kind == "m":
        return pd.Timedelta(cast(str, value)).to_timedelta64()
    if dtype.kind in "OTU":
        if not isinstance(value, str):
            raise TypeError
        return value
    if isinstance(value, str):
        value = _TRUTHS.get(value.lower(), value)
        value = int(value) if re.fullmatch(r"[-+]?\d+", str(value)) else float(value)
    return cast(float, value) + 0


Clauses: TypeAlias = tuple[tuple[Condition, ...], ...]
"""A row is kept if it meets all the conditions of some clause. Without clauses, every row is."""


def clauses_of(filters: Filters) -> Clauses:
    """The clauses of filters as `pandas.read_parquet` takes them."""
    if filters is None:
        return ()
    usage = " is a list such as [('day', '>=', 13)], or a list of such lists, any of which may hold"
    if not isinstance(filters, list | tuple) or not all(
        isinstance(own, list | tuple) and own for own in filters
    ):
        raise InputError(Option("filters"), usage)
    nested = all(not isinstance(own[0], str) for own in filters)
    clauses = cast(Sequence[Sequence[Triple]], filters if nested else [filters])
    if not all(
        isinstance(own, list | tuple) and len(own) == 3 for clause in clauses for own in clause
    ):
        raise InputError(Option("filters"), usage)
    return tuple(tuple(_condition(*own) for own in clause) for clause in clauses)


def _condition(column: str, comparison: str, value: object) -> Condition:
    comparison = "==" if comparison == "=" else comparison
    if comparison not in (*_COMPARE, *_OF_LISTS):
        known = listed([*_COMPARE, *_OF_LISTS], 10)
        raise InputError(Option("filters"), f" compares by {known}, not by {comparison!r}")
    if comparison not in _OF_LISTS:
        return Condition(column, comparison, value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(
            Option("filters"), f": {comparison!r} takes a list of values, not {value!r}"
        )
    return Condition(column, comparison, tuple(value))


def parsed(text: str) -> Triple:
    """A condition as a shell gives it, such as day>=13 or "town in Lyon,Nice"."""
    found = re.fullmatch(r"\s*(.+?)\s*(<=|>=|==|!=|<|>|=|\snot in\s|\sin\s)\s*(.+?)\s*", text)
    if found is None:
        raise InputError(Option("filters"), f" {text!r} is no condition like day>=13")
    column, comparison, value = map(str.strip, found.groups())
    # As a label, the rest of a second condition would let every row through "!=".
    if value[0] not in "'\"" and re.search(r"[<>=&|]|\s(and|or)\s.+\sin\s", value):
        raise InputError(
            Option("filters"), f" {text!r} is not one condition like day>=13; repeat the flag for "
            "several, and put a value that holds <, >, =, & or | in quotes of its own",
        )  # fmt: skip
    if comparison in _OF_LISTS:
        return column, comparison, [own.strip(" '\"") for own in value.strip("()[]").split(",")]
    return column, comparison, value.strip("'\"")


def columns_in(clauses: Clauses) -> list[str]:
    return list(dict.fromkeys(own.column for clause in clauses for own in clause))


def settled(clauses: Clauses, range_of: Callable[[str], Range | None]) -> bool | None:
    """Whether all of some rows are kept or none. None if that takes a look at them."""
    answers = []
    for clause in clauses:
        each = [own.on(range_of(own.column)) for own in clause]
        answers.append(False if False in each else None if None in each else True)
    return True if not clauses or True in answers else None if None in answers else False


def nothing_left(name: str, clauses: Clauses) -> InputError:
    wanted = " or ".join(" and ".join(map(str, clause)) for clause in clauses)
    return InputError(Option("filters"), f": no row of {name!r} has {wanted}")


def filtered(dataset: xr.Dataset, clauses: Clauses, name: str) -> xr.Dataset:
    """The rows that meet the conditions, as lazy as they were. One pass counts them."""
    if not clauses:
        return dataset
    columns = {own: dataset[own].variable.to_base_variable() for own in columns_in(clauses)}
    if len(dims := {own.dims for own in columns.values()}) > 1 or len(next(iter(dims))) != 1:
        raise InputError(
            Option("filters"), f" needs columns along one dimension, unlike {listed(columns)}"
        )
    ((dim,),) = dims
    kept = _kept(clauses, columns)
    if not isinstance(kept, da.Array):
        chosen = dataset.isel({dim: np.flatnonzero(kept)})
    else:
        chosen = _lazily(dataset, dim, kept)
    if not chosen.sizes[dim]:
        raise nothing_left(name, clauses)
    return chosen


def _kept(clauses: Clauses, columns: Mapping[str, xr.Variable]) -> np.ndarray | da.Array:
    zones = {name: own.attrs.get(ZONE_ATTRIBUTE) for name, own in columns.items()}

    def of_rows(*arrays: np.ndarray) -> np.ndarray:
        named = dict(zip(columns, arrays))
        each = [
            [own.holds(named[own.column], zones[own.column]) for own in clause]
            for clause in clauses
        ]
        return np.asarray(np.any([np.all(own, axis=0) for own in each], axis=0))

    of_rows(
        *(np.empty(0, own.dtype) for own in columns.values())
    )  # a misfit fails here, not in a task
    return cast(
        np.ndarray | da.Array,
        xr.apply_ufunc(of_rows, *columns.values(), dask="parallelized", output_dtypes=[bool]).data,
    )


def _lazily(dataset: xr.Dataset, dim: Hashable, kept: da.Array) -> xr.Dataset:
    ones = ((1,) * kept.npartitions,)
    counts = kept.map_blocks(np.sum, keepdims=True, chunks=ones, dtype=np.int64).compute()
    filled = np.flatnonzero(counts).tolist() or [0]

    def chosen(variable: xr.Variable) -> xr.Variable:
        if dim not in variable.dims:
            return variable
        axis, data = variable.dims.index(dim), da.asarray(variable.to_base_variable().data)
        data = data.rechunk({axis: kept.chunks[0]})
        sizes = (*data.chunks[:axis], tuple(counts.tolist()), *data.chunks[axis + 1 :])
        mask = kept.reshape([-1 if own == axis else 1 for own in range(data.ndim)])
        meta = np.empty((0,) * data.ndim, data.dtype)
        data = da.map_blocks(_compressed, data, mask, axis, chunks=sizes, meta=meta)
        data = data.blocks[(slice(None),) * axis + (filled,)]
        return xr.Variable(variable.dims, data, variable.attrs, variable.encoding)

    variables = {key: chosen(own) for key, own in dataset.variables.items()}
    coords = xr.Coordinates({key: variables.pop(key) for key in dataset.coords}, indexes={})
    found = xr.Dataset(variables, coords, dataset.attrs)
    for key in dataset.xindexes:
        found = found.set_xindex(cast(str, key))
    return found


def _compressed(values: np.ndarray, mask: np.ndarray, axis: int) -> np.ndarray:
    return values.compress(mask.ravel(), axis)

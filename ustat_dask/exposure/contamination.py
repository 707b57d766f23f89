"""Measurements by substance and food, checked, with non-detects replaced."""

import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import is_dask_collection

from .._utils.errors import InputError, Option
from .._utils.messages import listed, warn
from ..io import opening
from ..samples.frames import adapted
from ..samples.values import plain

MAX_MEASUREMENTS = 2**22
_SHARE_OF_LIMIT = {"zero": 0.0, "half": 0.5, "limit": 1.0}
_NEEDED = "substance", "food", "concentration"
_OPTIONAL = "detection_limit", "detected", "unit"

Pair = tuple[Hashable, Hashable]


class Measured(NamedTuple):
    values: np.ndarray
    non_detects: int
    known: bool
    """Given as one bare number, so not a sample."""
    unit: str | None = None


class _Entry(NamedTuple):
    values: Any
    limits: Any
    detected: Any = None
    unit: str | None = None


def as_contamination(
    contamination: object, limits: object, non_detects: str | None
) -> tuple[list[Hashable], dict[Pair, Measured]]:
    """The substances, and the measurements of each substance and food."""
    if non_detects not in (None, *_SHARE_OF_LIMIT):
        raise ValueError(f"non_detects must be 'zero', 'half' or 'limit', not {non_detects!r}")
    contamination = in_memory(contamination)
    if isinstance(contamination, pd.DataFrame):
        entries = dict(_from_table(contamination))
        substances = list(dict.fromkeys(substance for substance, _ in entries))
    else:
        entries = dict(_from_mapping(contamination))
        substances = list(contamination)
    if limits is not None:
        _add_limits(entries, limits)
    if any(is_dask_collection(part) for entry in entries.values() for part in entry):
        # Together, so that values and limits from one merged table stay paired.
        entries = dict(
            zip(entries, (_Entry(*own) for own in dask.compute(*map(tuple, entries.values()))))
        )
    found = {
        pair: _measured(_title(*pair), own, non_detects)._replace(unit=own.unit)
        for pair, own in entries.items()
    }
    if not substances:
        raise ValueError("contamination holds no measurement")
    sizes = {pair: len(own.values) for pair, own in found.items() if len(own.values)}
    if empty := [s for s in substances if not any(s == substance for substance, _ in sizes)]:
        raise ValueError(f"there is no measurement of {listed(empty)} in any food")
    if sum(sizes.values()) > MAX_MEASUREMENTS:
        raise ValueError(
            f"{sum(sizes.values()):,} measurements are past the limit of {MAX_MEASUREMENTS:,}"
        )
    if single := [pair for pair, size in sizes.items() if size == 1 and not found[pair].known]:
        warn(
            f"one measurement gives no variance, so the error bars leave out that of "
            f"{listed(single)}; give a value that is known exactly as a bare number"
        )
    return substances, found


def in_memory(contamination: Any) -> Any:
    """A table of any kind, or its path, as a DataFrame. A mapping stays as it is."""
    if isinstance(contamination, str | os.PathLike):
        contamination = opening.open(contamination)
    if isinstance(contamination, xr.Dataset):
        contamination = contamination.to_dataframe()
    if is_dask_collection(contamination) and hasattr(contamination, "columns"):
        contamination = contamination.compute()
    table = adapted(contamination, "contamination")
    if not isinstance(table, pd.DataFrame):
        return table
    spelt = {str(own).strip().lower().replace(" ", "_"): own for own in table.columns}
    lacking = [name for name in (*_NEEDED, *_OPTIONAL) if name in spelt and name not in table]
    return table.rename(columns={spelt[name]: name for name in lacking})


def _title(substance: Hashable, food: Hashable) -> str:
    return f"{substance!r} in {food!r}"


def _from_table(table: pd.DataFrame) -> Iterator[tuple[Pair, _Entry]]:
    if absent := [name for name in _NEEDED if name not in table.columns]:
        raise ValueError(
            f"the table of measurements lacks the columns {listed(absent)}; "
            f"it has {listed(table.columns, 30)}, so rename them"
        )
    for name in _NEEDED[:2]:
        if (unnamed := table[name].isna().to_numpy()).any():
            raise ValueError(f"the table of measurements has no {name} in row {unnamed.argmax()}")
    unit_of = {}
    for substance, own in table.groupby("substance", observed=True, sort=False):
        units = own.get("unit", pd.Series()).dropna().astype(str).str.strip()
        if len(units := units[units != ""].unique()) > 1:
            raise ValueError(
                f"{substance!r} is measured in several units ({listed(units)}); convert them to one"
            )
        unit_of[substance] = units[0] if len(units) else None
    for pair, own in table.groupby(["substance", "food"], sort=False, observed=True):
        marks = own.get("detection_limit"), own.get("detected")
        yield pair, _Entry(own["concentration"], *marks, unit_of[pair[0]])


def _from_mapping(mapping: object) -> Iterator[tuple[Pair, _Entry]]:
    usage = "contamination must be {substance: {food: measurements}} or a long DataFrame"
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{usage}, not a {type(mapping).__name__}")
    for substance, foods in mapping.items():
        if not isinstance(foods, Mapping):
            raise TypeError(f"{usage}, but {substance!r} has a {type(foods).__name__}")
        yield from (((substance, food), _Entry(values, None)) for food, values in foods.items())


def _add_limits(entries: dict[Pair, _Entry], limits: object) -> None:
    if not isinstance(limits, Mapping):
        raise TypeError("detection_limits must be {substance: limit} or {substance: {food: limit}}")
    for substance, own in limits.items():
        measured = [food for s, food in entries if s == substance]
        if not measured:
            raise ValueError(f"detection_limits names {substance!r}, which has no measurements")
        for food, limit in (
            own if isinstance(own, Mapping) else dict.fromkeys(measured, own)
        ).items():
            title = _title(substance, food)
            if food not in measured:
                raise ValueError(f"detection_limits names {title}, which has no measurements")
            if entries[substance, food].limits is not None:
                raise ValueError(f"{title} has limits both in the table and in detection_limits")
            entries[substance, food] = entries[substance, food]._replace(limits=limit)


def _numbers(given: object, title: str) -> np.ndarray:
    """A fresh vector of floats, with NaN for what is missing."""
    given = adapted(given, title)
    if not isinstance(given, pd.Series | np.ma.MaskedArray):
        given = np.atleast_1d(np.asanyarray(given, object if isinstance(given, list) else None))
    if given.ndim != 1:
        raise ValueError(f"{title} must be a list of numbers, not of the shape {given.shape}")
    values, missing = plain(given, "number", title)
    if missing is not None and missing.all():
        return np.full(len(values), np.nan)
    return np.where(False if missing is None else missing, np.nan, values.astype(np.float64))


def _check(values: np.ndarray, title: str) -> None:
    faults = {"a NaN or missing": np.isnan, "an infinite": np.isinf, "a negative": lambda v: v < 0}
    for fault, test in faults.items():
        if (where := test(values)).any():  # type: ignore[operator]
            raise ValueError(f"{title} has {fault} value at position {where.argmax()}")


def _measured(title: str, entry: _Entry, non_detects: str | None) -> Measured:
    values = _numbers(entry.values, title)
    unseen = values == 0
    if entry.detected is not None:
        flags = _numbers(entry.detected, f"the column 'detected' of {title}")
        if not np.isin(flags, (0, 1)).all():
            raise ValueError(f"the column 'detected' of {title} must be True or False throughout")
        unseen = flags == 0
    _check(np.where(unseen & np.isnan(values), 0, values), title)
    marked = entry.limits is not None or entry.detected is not None
    if unseen.any() and marked and non_detects is None:
        raise InputError(
            f"{title} has non-detects; choose ", Option("non_detects"), " from zero, half and limit"
        )
    known = np.isscalar(entry.values)
    share = _SHARE_OF_LIMIT[non_detects or "zero"]
    if not share or not unseen.any() or (known and entry.limits is None):
        return Measured(np.where(unseen, 0.0, values), int(unseen.sum()), known)
    if entry.limits is None:
        raise ValueError(
            f"{title} has non-detects, so non_detects={non_detects!r} needs their limits: "
            "pass detection_limits, or a table with the column 'detection_limit'"
        )
    limits = _numbers(entry.limits, f"the detection limit of {title}")
    if np.ndim(entry.limits) and len(limits) != len(values):
        raise ValueError(f"{title} has {len(values)} measurements but {len(limits)} limits")
    _check(np.where(unseen, limits, 0), f"the detection limit of {title}")
    if (unseen & (limits == 0)).any():
        raise ValueError(f"the detection limit of {title} is 0 for a non-detect")
    return Measured(np.where(unseen, share * limits, values), int(unseen.sum()), known)

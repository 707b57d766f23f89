"""A result's rows as a file, in the format that its suffix names."""

import datetime
import importlib.util
import json
import math
import os
import re
import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from .._utils import aliases
from .._utils.aliases import Json
from .._utils.messages import listed
from .chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from .conventions import NETCDF_EXTRA
from .names import unused
from .paths import NETCDF, PARQUET
from .replacing import replacing
from .stores import NAME_ATTRIBUTE
from .tables.writing import safe_keys

REPORT_ATTRIBUTE = "ustat_dask_report"
"""On the root of a store. One that lacks it holds somebody's data, and is never replaced."""

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = *_SEPARATORS, *PARQUET, ".json", ".zarr", *NETCDF
_FORMULA = re.compile(r"\s*[-=+@\t\r]")


def check_report_path(path: aliases.Path) -> None:
    """Refuse, before any work is done, a place where no report can be written."""
    name, target, suffix = os.fspath(path), _target(path), _suffix(path)
    if "://" in name:
        raise ValueError("a report is written to a local path; copy it to a server afterwards")
    if suffix not in _SUFFIXES:
        raise ValueError(f"{name!r} must end in one of {listed(_SUFFIXES, 20)}, to tell its format")
    if not target.parent.is_dir():
        raise ValueError(f"there is no folder {str(target.parent)!r} to write {name!r} in")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"{name!r} cannot be written: its folder is read-only")
    if suffix == ".zarr" and target.exists() and not _is_report_store(target):
        raise ValueError(f"{name!r} exists and is not a report's store, so it is never replaced")
    if suffix != ".zarr" and target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "no plain file"
        raise ValueError(f"{name!r} is {kind}, so it is never replaced")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{name!r} is read-only, so it is never replaced")
    if suffix in NETCDF and _netcdf_engine() is None:
        raise ValueError(f"{name!r}: writing NetCDF needs {NETCDF_EXTRA}")


def write_report(
    path: aliases.Path, frame: pd.DataFrame, dataset: xr.Dataset | None, facts: Mapping[str, Json]
) -> None:
    """Zarr and NetCDF hold `dataset`, if there is one. CSV and TSV have no room for `facts`."""
    check_report_path(path)
    suffix = _suffix(path)
    if "rows" in facts:
        raise ValueError("a report keeps the name 'rows' for its records, so no fact can have it")
    described = {key: _for_json(fact) for key, fact in facts.items()}
    described[FORMAT_ATTRIBUTE] = FORMAT_VERSION
    with replacing(_target(path)) as new:
        if suffix in _SEPARATORS:
            _write_delimited(new, _flat(frame)[0], _SEPARATORS[suffix])
        elif suffix in PARQUET:
            table, labels = _flat(frame)
            table = table.set_index(labels) if labels else table
            table.attrs = described
            with new.open("wb") as file:  # pandas would take some paths for URLs
                table.to_parquet(file, engine="pyarrow", index=bool(labels))
        elif suffix == ".json":
            described["rows"] = as_records(frame)
            new.write_text(json.dumps(described, allow_nan=False) + "\n", encoding="utf-8")
        else:
            stored = _storable(_as_dataset(frame) if dataset is None else dataset)
            write = _write_zarr if suffix == ".zarr" else _write_netcdf
            write(new, stored.assign_attrs(described))
        check_report_path(path)  # something may have been put there since


def as_records(frame: pd.DataFrame) -> Json:
    """A frame's rows with their labels, as plain values for JSON."""
    return _for_json(_flat(frame)[0].to_dict("records"))


def _target(path: aliases.Path) -> Path:
    return Path(path).expanduser().resolve()


def _suffix(path: aliases.Path) -> str:
    return Path(path).suffix.lower()


def _is_report_store(target: Path) -> bool:
    try:
        return REPORT_ATTRIBUTE in zarr.open_group(target, mode="r", zarr_format=3).attrs
    except (OSError, ValueError):
        return False


def _netcdf_engine() -> str | None:
    needs = {"h5netcdf": ("h5netcdf", "h5py"), "netcdf4": ("netCDF4",)}
    return next((key for key in needs if all(map(importlib.util.find_spec, needs[key]))), None)


def _flat(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The frame with its labels as the first columns; and the names of those."""
    columns = {str(key): _plain(pd.Index(column)) for key, column in frame.items()}
    labels: dict[str, pd.Index] = {}
    if frame.index.names != [None] or not isinstance(frame.index, pd.RangeIndex):
        for level, name in enumerate(frame.index.names):
            key = unused("index" if name is None else str(name), [*columns, *labels])
            labels[key] = _plain(frame.index.get_level_values(level))
    return pd.DataFrame(labels | columns), list(labels)


def _plain(values: pd.Index) -> pd.Index:
    """The values as numbers, booleans or times if they are, and otherwise as text."""
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(object)
    if values.dtype.kind in "biufmM":
        return values
    held = pd.api.types.infer_dtype(values)
    if held == "date":
        return pd.DatetimeIndex(values)
    inferred = values.infer_objects()
    if inferred.dtype.kind in "biufmM" and held != "mixed-integer-float":  # which would round
        return inferred
    return values.astype(object).map(_text, na_action="ignore").astype(object)


def _text(label: Hashable) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _write_delimited(new: Path, table: pd.DataFrame, separator: str) -> None:
    for key, column in table.items():
        if column.dtype.kind in "Om":
            table[key] = column.map(_never_a_formula, na_action="ignore")
    header = list(map(_never_a_formula, table.columns))
    # Without the byte order mark, Excel reads the file in the machine's own encoding.
    with new.open("w", encoding="utf-8-sig", newline="") as file:
        # With both in the line's end, as RFC 4180 has it, a label that holds either is quoted.
        table.to_csv(file, sep=separator, header=header, index=False, lineterminator="\r\n")


def _never_a_formula(label: Hashable) -> str:
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) else text


def _for_json(value: object) -> Json:
    if isinstance(value, Mapping):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_for_json(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, datetime.date | pd.Timedelta):
        return value.isoformat()
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        value = value.item()
    if isinstance(value, float) and math.isinf(value):  # JSON has no number for it
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, int | float) else str(value)


def _as_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """The frame along one dimension, since all combinations of its labels could be far too many."""
    table, labels = _flat(frame)
    dim = labels[0] if len(labels) == 1 else unused("row", table.columns)
    variables = {key: (dim, _as_array(pd.Index(column))) for key, column in table.items()}
    return xr.Dataset(variables).set_coords(labels)


def _as_array(values: pd.Index) -> np.ndarray:
    """Integers with gaps become floats, times are in UTC, and missing text is empty."""
    values = _plain(values)
    if getattr(values, "tz", None) is not None:
        return values.tz_convert(None).to_numpy()
    if values.dtype.kind in "biuf" and values.hasnans:
        return values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind == "O":
        return values.fillna("").to_numpy(object)
    return values.to_numpy(getattr(values.dtype, "numpy_dtype", None))


def _storable(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset without what only memory holds: a MultiIndex, pandas' types, a slash in
    a name.
    """
    stacked = [dim for dim in dataset.dims if isinstance(dataset.indexes.get(dim), pd.MultiIndex)]
    dataset = dataset.reset_index(stacked)
    keys = safe_keys(list(dict.fromkeys(map(str, [*dataset.variables, *dataset.dims]))))
    variables = {}
    for name, variable in dataset.variables.items():
        key, attrs = keys[str(name)], dict(variable.attrs)
        if isinstance(variable.dtype, np.dtype) and variable.dtype.kind not in "OSTU":
            data = variable.data
        elif variable.size and hasattr(variable.values.flat[0], "calendar"):
            data = variable.values  # xarray encodes the dates of cftime
        else:
            values = variable.to_index() if variable.ndim == 1 else variable.values.ravel()
            data = _as_array(pd.Index(values, tupleize_cols=False)).reshape(variable.shape)
        if key != name:
            attrs[NAME_ATTRIBUTE] = str(name)
        variables[key] = xr.Variable([keys[str(dim)] for dim in variable.dims], data, attrs)
    # CF lists coordinates with spaces between them, so a name with one cannot be among them.
    coordinates = [keys[str(name)] for name in dataset.coords if len(str(name).split()) == 1]
    return xr.Dataset(variables, attrs=dataset.attrs).set_coords(coordinates)


def _write_zarr(new: Path, dataset: xr.Dataset) -> None:
    dataset.attrs = {key: _for_json(own) for key, own in dataset.attrs.items()}
    dataset.attrs[REPORT_ATTRIBUTE] = True
    for variable in dataset.variables.values():
        variable.attrs[FORMAT_ATTRIBUTE] = FORMAT_VERSION
    with warnings.catch_warnings():  # xarray warns of a store without it, Zarr of writing it
        warnings.filterwarnings("ignore", "Consolidated metadata")
        dataset.to_zarr(zarr.storage.LocalStore(new), zarr_format=3, write_empty_chunks=True)  # type: ignore[call-overload]


def _write_netcdf(new: Path, dataset: xr.Dataset) -> None:
    dataset.attrs = {key: _for_netcdf(_for_json(own)) for key, own in dataset.attrs.items()}
    dataset.to_netcdf(new, engine=_netcdf_engine())  # type: ignore[arg-type]


def _for_netcdf(fact: Json) -> Json:
    """An attribute is a text or a number of 64 bits. Anything else is spelt as JSON."""
    fits = isinstance(fact, str | float) or (type(fact) is int and abs(fact) < 2**63)
    return fact if fits else json.dumps(fact)

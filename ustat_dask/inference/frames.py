"""A result as a pandas frame, an xarray Dataset, or plain values for JSON."""

import re
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Json, Values
from ..io.chunks import FORMAT_ATTRIBUTE, FORMAT_VERSION
from ..samples.labels import SEVERAL_KEYS
from .axes import Axes, apart, index_of
from .columns import are_whole, columns_of, counts_of, is_sampled
from .estimates import Estimates
from .intervals import Method

_MEASURED = {"estimate", "standard_error", "low", "high", "monte_carlo_error"}
"""The columns that have the physical units of the estimate."""


def as_frame(result: Estimates, level: float, method: Method) -> pd.DataFrame:
    axes = Axes(result)
    columns = columns_of(result, axes, level, method)
    if keys := axes.keys_at(np.arange(axes.size)):
        index = index_of(keys, apart([key.name for key in keys], columns))
    else:
        index = pd.Index([result.kernel], name="statistic")
    gapped = [
        name
        for name in counts_of(result)
        if (own := columns[name]).dtype.kind == "f" and are_whole(own[~np.isnan(own)])
    ]
    nullable = {name: pd.array(columns[name], "Int64") for name in gapped}
    return pd.DataFrame(columns | nullable, index, copy=False).assign(**_omitted(result))


def as_dataset(result: Estimates, level: float, method: Method) -> xr.Dataset:
    axes = Axes(result)
    columns = columns_of(result, axes, level, method)
    attrs = {
        "statistic": result.kernel,
        "design": result.design,
        "confidence_level": float(level),
        "method": method,
        "error_from": result._units or "rows",
        **({"seed": str(result.seed)} if is_sampled(result) else {}),  # it may not fit int64
        **_omitted(result),
    }
    arrays = {name: own.reshape(axes.shape) for name, own in columns.items()}
    dataset = storable(arrays, axes.estimate).assign_attrs(attrs)
    for name in _MEASURED.intersection(arrays) if result._physical_units else ():
        dataset[name].attrs["units"] = result._physical_units
    return dataset


def storable(arrays: Mapping[str, Values], like: xr.DataArray) -> xr.Dataset:
    """Arrays on the dimensions of `like`, with its labels in types and names that a store holds."""
    coords = _plain_coords(like)
    given = list(dict.fromkeys([*like.dims, *coords]))
    names = dict(
        zip(given, apart([_storable_name(own, own in like.dims) for own in given], arrays))
    )

    def variable(dims: tuple[Hashable, ...], values: np.ndarray) -> xr.Variable:
        # Zarr leaves out a chunk of only 0, NaN or "", and `open` could not tell it from a loss.
        encoding = {"write_empty_chunks": True}
        return xr.Variable([names[dim] for dim in dims], values, encoding=encoding)

    stored = {}
    for name, coord in coords.items():
        stored[names[name]] = variable(coord.dims, coord.values)
        renamed = {} if names[name] == name else {"long_name": str(name)}
        stored[names[name]].attrs = renamed | coord.attrs
    data = {
        name: variable(getattr(own, "dims", like.dims[: np.ndim(own)]), np.asarray(own))
        for name, own in arrays.items()
    }
    return xr.Dataset(data, stored, {FORMAT_ATTRIBUTE: FORMAT_VERSION})


def _omitted(result: Estimates) -> dict[str, str]:
    return {"omitted": result._omitted} if result._omitted else {}


def as_dict(result: Estimates, method: Method) -> dict[str, Json]:
    return {
        "kernel": result.kernel,
        "estimate": _json(result.estimate),
        "standard_error": _json(result.standard_error),
        "monte_carlo_error": _json(result.monte_carlo_error),
        "confidence_interval": [_json(end) for end in result.confidence_interval(0.95, method)],
        "design": result.design,
        "n_tuples": result.n_tuples,
        "n_total": result.n_total,
        "sizes": list(result.sizes),
        "counts": {name: _json_counts(own) for name, own in counts_of(result).items()},
        "seed": result.seed,
        "converged": result.converged,
        "approximate": result.approximate,
        **({"error_from": result._units} if result._units else {}),
        **({"units": result._physical_units} if result._physical_units else {}),
        **_omitted(result),
        **(_json_axes(Axes(result)) if isinstance(result.estimate, xr.DataArray) else {}),
    }


def _plain_coords(like: xr.DataArray) -> dict[Hashable, xr.Variable]:
    """No store holds a MultiIndex, so only its levels stay."""
    indexes, coords = like.indexes, {}
    for name, coord in like.coords.items():
        index = indexes.get(name)
        if isinstance(index, pd.MultiIndex):
            if name in like.dims:
                continue
            index = index.get_level_values(index.names.index(name))
        values = coord.values if index is None else _plain(index)
        if index is None and values.dtype.kind in "OUT":
            values = _plain(pd.Index(values.ravel().astype(object))).reshape(values.shape)
        zone = {"time_zone": "UTC"} if getattr(index, "tz", None) else {}
        coords[name] = xr.Variable(coord.dims, values, coord.attrs | zone)
    return coords


def _plain(labels: pd.Index) -> np.ndarray:
    """Numbers, booleans, dates (in UTC if they have a zone), or else text as objects."""
    if isinstance(labels, xr.CFTimeIndex):
        return labels.values
    if not isinstance(labels.dtype, np.dtype) or labels.dtype == object:
        labels = pd.Index(np.asarray(labels)).infer_objects()
    if isinstance(labels, pd.DatetimeIndex):
        return (labels if labels.tz is None else labels.tz_convert(None)).to_numpy()
    if isinstance(labels.dtype, np.dtype) and labels.dtype != object:
        return labels.to_numpy()
    return labels.astype(str).to_numpy(object, na_value="")


def _storable_name(name: Hashable, is_dim: bool) -> str:
    """A slash would make a folder, and stores list the other coordinates with spaces between."""
    return re.sub(r"[/\\\x00-\x1f]" if is_dim else r"[/\\\x00-\x1f\s]", "_", str(name)) or "_"


def _json(values: Values) -> Json:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def _json_counts(counts: Values) -> Json:
    floats = np.asarray(counts, float)
    known = np.isfinite(floats)
    if not are_whole(floats[known]):
        return _json(floats)
    return np.where(known, np.where(known, counts, 0).astype(np.int64), np.array(None)).tolist()


def _json_axes(axes: Axes) -> dict[str, Json]:
    coords: dict[str, Json] = {}
    levels: dict[str, Json] = {}
    for dim in axes.dims:
        keys = axes.keys_of(dim)
        labels = [_json_labels(key.labels)[key.codes] for key in keys]
        if keys[0].name == dim:
            coords[str(dim)] = labels[0].tolist()
        else:
            coords[str(dim)] = np.stack(labels, axis=1).tolist()
            levels[str(dim)] = [str(key.name) for key in keys]
    return {"coords": coords, **({"levels": levels} if levels else {})}


def _json_labels(labels: pd.Index) -> np.ndarray:
    values = _plain(labels.astype(str) if getattr(labels, "tz", None) else labels)
    if values.dtype.kind in "biuf":
        return np.where(np.isfinite(values), values, np.array(None))
    if values.dtype.kind == "m":
        return np.array([own.isoformat() for own in pd.TimedeltaIndex(values)], object)
    texts = map(str, values)  # an array of text would pad every label to the longest
    return np.fromiter(texts, object, len(values))


def with_keys_indexed(dataset: xr.Dataset) -> xr.Dataset:
    """What `storable` made, with several keys as one index again."""
    keys = [name for name, own in dataset.coords.items() if own.dims == (SEVERAL_KEYS,)]
    plain = len(keys) > 1 and SEVERAL_KEYS not in dataset.indexes
    return dataset.set_index(group=keys) if plain else dataset

"""The CF conventions for gaps and times, where xarray does not apply them or gives up."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from .._utils.messages import warn

NETCDF_EXTRA = 'the netcdf extra (pip install ".[netcdf]" in a clone of ustat_dask)'
FLOAT_FILL = 9.969209968386869e36
"""What NetCDF leaves in unwritten entries of floats. It is the same number in 32 and 64 bits."""
PACKING = "dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"
GAPS_ARE_NAN = "ustat_dask_gaps_are_nan"
"""In a variable's encoding: it has no unmarked gap left."""

RANGE_ATTRIBUTES = "valid_range", "valid_min", "valid_max"

_OUT_OF_RANGE = np.uint32(0x7FC0_BAD0).view(np.float32)
"""A NaN that keeps its bits in any float. It tells a value that only its valid range has masked."""
_FILLS = {
    "f4": FLOAT_FILL,
    "f8": FLOAT_FILL,
    "i2": -(2**15) + 1,
    "i4": -(2**31) + 1,
    "i8": -(2**63) + 2,
    "u2": 2**16 - 1,
    "u4": 2**32 - 1,
    "u8": 2**64 - 2,
}
_USUAL_CALENDARS = "standard", "gregorian", "proleptic_gregorian"


@dataclass(frozen=True)
class Gaps:
    """Tells the decoded values that stand for no value."""

    valid: tuple[float, float] | None
    fill: tuple[float, float] | None
    """The default fill value, as a range, since unpacking rounds it."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return _outside(values, self.valid) | self._filled(values)

    def marked(self, values: np.ndarray) -> np.ndarray:
        """The values with NaN for the gaps. Integers become floats."""
        floats = values.astype(
            np.result_type(values.dtype, np.float32 if values.dtype.kind == "f" else float)
        )
        in_range = np.where(_outside(values, self.valid), _OUT_OF_RANGE, floats)
        return np.where(self._filled(values), np.nan, in_range)

    def _filled(self, values: np.ndarray) -> np.ndarray:
        if self.fill is None:
            return np.zeros_like(values, bool)
        return (values >= self.fill[0]) & (values <= self.fill[1])


def _outside(values: np.ndarray, valid: tuple[float, float] | None) -> np.ndarray:
    if valid is None:
        return np.zeros_like(values, bool)
    return (values < valid[0]) | (values > valid[1])


def out_of_range(values: np.ndarray) -> int:
    """How many of some values are gaps only because of their valid range."""
    if values.dtype.kind != "f":
        return 0
    values = np.ma.getdata(values)
    gaps = values[np.isnan(values)].astype(np.float32)
    return int((gaps.view(np.uint32) == _OUT_OF_RANGE.view(np.uint32)).sum())


def gaps_of(variable: xr.Variable, netcdf: bool) -> Gaps | None:
    """The gaps by a decoded variable's valid range and, in NetCDF, by the default fill value."""
    if variable.dtype.kind not in "iuf":
        return None
    attrs, encoding = variable.attrs, variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    unsigned = str(encoding.get("_Unsigned")).lower() == "true"
    packed = stored.kind in "iu" and ("scale_factor" in encoding or "add_offset" in encoding)

    def unpacked(low: float, high: float) -> tuple[float, float]:
        slack = 0.5 if packed else 0
        scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
        ends = [end * np.asarray(scale).item() + offset for end in (low - slack, high + slack)]
        return min(ends), max(ends)

    given = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    ends = [np.asarray(end).item() for end in np.ravel(given)]
    numbers = [end for end in ends if isinstance(end, int | float)]
    valid = None
    if numbers and len(numbers) + ends.count(None) == len(ends) == 2:
        if unsigned:
            ends = [end % 256**stored.itemsize if isinstance(end, int) else end for end in ends]
        valid = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
        # The range is in packed units, but files that give it as floats mean the unpacked ones.
        if not packed or isinstance(numbers[0], int):
            valid = unpacked(*valid)
    fill = _FILLS.get(stored.str[1:])
    if not netcdf or unsigned or fill is None or encoding.get("_FillValue") is not None:
        return None if valid is None else Gaps(valid, None)
    return Gaps(valid, unpacked(fill, fill))


def gaps_in(variable: xr.Variable) -> Gaps | None:
    """The gaps of a variable however it was opened, as long as it has its file's encoding."""
    encoding = variable.encoding
    if "dtype" not in encoding or encoding.get(GAPS_ARE_NAN):
        return None
    netcdf = "chunksizes" in encoding or encoding.keys() <= set(PACKING)  # versions 4 and 3
    # The fill value of floats is known wherever it occurs.
    return gaps_of(variable, netcdf and np.dtype(encoding["dtype"]).kind in "iu")


def with_nan(variable: xr.Variable, gaps: Gaps) -> xr.Variable:
    """The variable with NaN for its gaps, as lazy as it was. Integers become floats."""
    marked = variable.copy(data=gaps.marked(variable.data))
    marked.encoding[GAPS_ARE_NAN] = True
    return marked


def share_time_units(attributes: Mapping[Any, dict[Any, Any]]) -> None:
    """Give the bounds of a time its units and calendar, as CF implies."""
    for attrs in attributes.values():
        bounds = attributes.get(str(attrs.get("bounds")))
        if bounds is not None and " since " in str(attrs.get("units")):
            for key in {"units", "calendar"}.intersection(attrs):
                bounds.setdefault(key, attrs[key])


def is_duration(variable: xr.Variable) -> bool:
    """True for what xarray wrote as a duration. Units alone, such as "days", mark a number."""
    return str(variable.attrs.get("dtype")).startswith("timedelta64")


def decoded(variable: xr.Variable, name: str) -> xr.Variable:
    """The variable as xarray decodes it. A time that it cannot stays a number, with a warning."""

    def decode(times: bool) -> xr.Variable:
        # Under its own name, a coordinate would be loaded to make an index.
        dataset = xr.decode_cf(
            xr.Dataset({"encoded": variable}),
            decode_times=times,
            decode_coords=False,
            decode_timedelta=times and is_duration(variable),
            concat_characters=False,
        )
        return dataset["encoded"].variable

    try:
        return decode(times=True)
    except (ValueError, OverflowError, ImportError):
        numbers = decode(times=False)
    units, calendar = variable.attrs.get("units"), variable.attrs.get("calendar", "standard")
    reason = "xarray cannot turn them into dates"
    if calendar not in _USUAL_CALENDARS and importlib.util.find_spec("cftime") is None:
        reason = f"the calendar {calendar!r} needs cftime, from {NETCDF_EXTRA}"
    warn(f"{name!r} is left as numbers in {units!r}: {reason}")
    return numbers

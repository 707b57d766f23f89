"""Names such as "time.month", which stand for a part of each date, as they do in xarray."""

from collections.abc import Container

import numpy as np
import pandas as pd
import xarray as xr

from .stores import ZONE_ATTRIBUTE

_PARTS = "year", "quarter", "season", "month", "day", "dayofyear", "dayofweek", "hour", "minute"


def split_name(name: str, held: Container[object]) -> tuple[str, str | None]:
    """The name of a variable, and the part of its dates that is meant, if any."""
    variable, _, part = name.rpartition(".")
    return (variable, part) if name not in held and part in _PARTS and variable else (name, None)


def part_of(dates: xr.DataArray, part: str | None) -> xr.DataArray:
    if part is None:
        return dates
    if zone := dates.attrs.get(ZONE_ATTRIBUTE):
        lazily = {"dask": "parallelized", "output_dtypes": [dates.dtype]}
        dates = xr.apply_ufunc(_on_the_clock, dates, kwargs={"zone": zone}, **lazily)  # type: ignore[arg-type]
    try:
        parts: xr.DataArray = getattr(dates.dt, part)
    except AttributeError:
        raise ValueError(f"{dates.name!r} holds no dates, so it has no {part}") from None
    if dates.dtype.kind == "M" and part == "season":  # xarray names the season of a gap "nan"
        parts = parts.astype(object).where(dates.notnull())
    return parts.drop_attrs(deep=False)


def _on_the_clock(utc: np.ndarray, zone: str) -> np.ndarray:
    local = pd.DatetimeIndex(utc.ravel(), tz="UTC").tz_convert(zone).tz_localize(None)
    return local.to_numpy().reshape(utc.shape)

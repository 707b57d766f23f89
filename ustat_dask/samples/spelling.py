"""A text table's column of numbers as a key, where 1.1 and 1.10 are two."""

from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from ..io.stores import SPELLING_ATTRIBUTE

_Key = TypeVar("_Key")


def as_written(key: _Key) -> _Key | xr.DataArray:
    """The entries that a key's numbers were read from, if it has them and is unchanged since."""
    if not isinstance(key, xr.DataArray) or key.attrs.get(SPELLING_ATTRIBUTE) not in key.coords:
        return key
    entries = key.coords[key.attrs[SPELLING_ATTRIBUTE]].variable
    agree = xr.apply_ufunc(
        _spells, entries, key.variable, dask="parallelized", output_dtypes=[bool]
    )
    if not agree.all():
        return key
    written = entries.astype(object).where(key.variable.notnull())
    return key.copy(deep=False, data=written.data).drop_attrs(deep=False).drop_encoding()


def _spells(entries: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "iufO":
        return np.zeros(values.shape, bool)
    texts = pd.Series(entries.ravel(), dtype=object).replace(",", ".", regex=True)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float).reshape(values.shape)
    floats = values.astype(float)
    return np.isnan(floats) | np.isclose(numbers, floats, rtol=1e-12, atol=0)

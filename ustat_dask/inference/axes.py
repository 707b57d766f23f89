"""The dimensions of a result, and the labels of its rows."""

import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from .._utils.aliases import Values
from .estimates import Estimates

_OF_VALUES = {"model", "statistic", "q", "horizon"}


class Key(NamedTuple):
    """One level of a table's index. Row i has the label `labels[codes[i]]`."""

    name: Hashable
    labels: pd.Index
    codes: np.ndarray

    def at(self, rows: np.ndarray) -> "Key":
        return self._replace(codes=self.codes[rows])

    def values(self) -> pd.Index:
        return self.labels.take(self.codes)


class Axes:
    """A position is the number of an estimate, counted with the last dimension fastest."""

    def __init__(self, result: Estimates) -> None:
        estimate = result.estimate
        if not isinstance(estimate, xr.DataArray):
            coords = {"statistic": np.arange(np.size(estimate))} if np.ndim(estimate) else {}
            estimate = xr.DataArray(estimate, coords, list(coords))
        self.estimate = estimate
        self.dims, self.shape, self.size = estimate.dims, estimate.shape, estimate.size
        self.group_dim = result._group_dim
        # A key or a grid's dimension may be called "model" too, but then the counts have it.
        counted = self.group_dim, *getattr(result.counts.get("n"), "dims", ())
        last = self.dims[-1] if self.dims else None
        self.value_dim = last if last in _OF_VALUES and last not in counted else None
        of_values = *(_OF_VALUES - set(counted)), *result._own_dims
        self.grid_dims = [dim for dim in self.dims if dim not in (self.group_dim, *of_values)]

    def spread(self, values: Values) -> np.ndarray:
        """A view with the estimate's shape."""
        if isinstance(values, xr.DataArray):
            values = values.variable.set_dims(dict(zip(self.dims, self.shape))).values
        return np.broadcast_to(values, self.shape)

    def flat(self, values: Values, positions: np.ndarray | None = None) -> np.ndarray:
        spread = self.spread(values)
        return spread.flatten() if positions is None else spread.flat[positions]

    def place(self, dim: Hashable, positions: np.ndarray) -> np.ndarray:
        """Where along this dimension each position lies."""
        axis = self.dims.index(dim)
        return positions // math.prod(self.shape[axis + 1 :]) % self.shape[axis]

    def keys_of(self, dim: Hashable) -> list[Key]:
        """One key, or one for each level of a MultiIndex."""
        index = self.estimate.get_index(dim)
        if not isinstance(index, pd.MultiIndex):
            return [Key(dim, index, np.arange(len(index)))]
        return [
            Key(name, labels, codes)
            if (codes >= 0).all()
            else Key(name, labels.take(codes, fill_value=np.nan), np.arange(len(codes)))
            for name, labels, codes in zip(index.names, index.levels, index.codes)
        ]

    def keys_at(self, positions: np.ndarray) -> list[Key]:
        places = {dim: self.place(dim, positions) for dim in self.dims}
        return [key.at(places[dim]) for dim in self.dims for key in self.keys_of(dim)]


def index_of(keys: Sequence[Key], names: Sequence[Hashable]) -> pd.Index:
    if len(keys) == 1:
        return keys[0].values().rename(names[0])
    levels, codes = [], []
    for key in keys:
        own, distinct = key.labels.factorize()
        levels.append(distinct)
        codes.append(own[key.codes])
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


def apart(names: Sequence[Hashable], taken: Collection[Hashable]) -> list[Hashable]:
    """The names, with underscores after any that is taken or repeated."""
    found: list[Hashable] = []
    for name in names:
        if name in taken or name in found:
            while name in taken or name in found or name in names:
                name = f"{name}_"
        found.append(name)
    return found

"""Which estimates of a result are compared with each other, and their covariances."""

import math
from collections.abc import Hashable
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from .._utils.aliases import Values
from .._utils.messages import listed
from .axes import Axes, Key, apart, index_of
from .columns import flattened, has
from .estimates import Estimates
from .flags import Flag
from .intervals import Method, check_method
from .moments import MOST_COMPARED

ROUNDING = 1e-12
"""A difference, or its variance, below this share of its terms is 0."""


class Families:
    """A family is the estimates that differ only in the label that `along` names."""

    def __init__(self, result: Estimates, along: Hashable, method: Method) -> None:
        check_method(method)
        self.result, self.axes, self.method = result, Axes(result), method
        self.dim, self.level = _named_by(along, self.axes)
        self.of_groups = self.dim != self.axes.value_dim
        self.is_ratio = self.axes.flat(result._is_ratio).astype(bool)
        if self.is_ratio.any() and not self.of_groups:
            raise ValueError(
                f"the values of {result.kernel} are on different scales, so only groups can be "
                "compared; give groupby, and its key as along"
            )
        correlation = result._group_correlation if self.of_groups else None
        if isinstance(correlation, str):
            raise ValueError(correlation)
        self.independent = self.of_groups and correlation is None
        self._between = correlation if self.of_groups else kept_covariance(result, self.axes)
        self._axis = self.axes.dims.index(self.dim)
        keys = [] if self.level is None else self.axes.keys_of(self.dim)
        self._other_levels = [key for key in keys if key.name != self.level]
        self._kinds = _numbered(self._other_levels, self.axes.shape[self._axis])
        self._kind_sizes = np.bincount(self._kinds)
        if self._kind_sizes.max(initial=0) < 2:
            rest = listed(key.name for key in self._other_levels)
            cause = f"no two groups agree in {rest}" if rest else "there is only one"
            raise ValueError(f"nothing can be compared along {along!r}: {cause}")

    @property
    def pair_count(self) -> int:
        pairs = int((self._kind_sizes * (self._kind_sizes - 1) // 2).sum())
        return pairs * (self.axes.size // len(self._kinds))

    @cached_property
    def _numbers(self) -> np.ndarray:
        """The family of each position."""
        shape = list(self.axes.shape)
        shape[self._axis] = len(self._kind_sizes)
        return np.arange(math.prod(shape)).reshape(shape).take(self._kinds, self._axis).ravel()

    @cached_property
    def members(self) -> np.ndarray:
        """All positions, family after family."""
        return np.argsort(self._numbers, kind="stable")

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self._numbers)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def estimates(self) -> np.ndarray:
        """Ratios are compared by their logarithms."""
        values = self.axes.flat(self.result.estimate)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.is_ratio, np.log(np.where(values > 0, values, np.nan)), values)

    @cached_property
    def errors(self) -> np.ndarray:
        errors = self.axes.flat(self.result.standard_error)
        return errors * np.exp(-np.where(self.is_ratio, self.estimates, 0))

    @cached_property
    def freedom(self) -> np.ndarray:
        normal = self.axes.flat(self.result._freedom)
        if self.method == "normal":
            return normal
        return np.fmin(normal, self.axes.flat(self.result._adjusted_freedom))

    @cached_property
    def inflation(self) -> np.ndarray:
        """The method's factor on each error."""
        return np.fmax(
            self.axes.flat(1.0 if self.method == "normal" else self.result._inflation), 1
        )

    @cached_property
    def wider_errors(self) -> np.ndarray:
        """The errors with their inflation. One of 0 at a bound is as wide as its interval."""
        errors, rows = self.errors * self.inflation, flattened(self.result, self.axes)
        if self.method == "normal" or not (certain := has(rows._doubts, Flag.AT_A_BOUND)).any():
            return errors
        low, high = rows.confidence_interval()
        return np.where(certain, (high - low) / special.ndtri(0.975), errors)

    def covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of positions in one family. It is NaN where either has no error."""
        product = self.errors[first] * self.errors[second]
        if self._between is None:
            return product * (first == second)
        place = self.axes.place(self.dim, second)
        if not self.of_groups:
            found = self._between.reshape(self.axes.size, -1)[first, place]
            return np.where(np.isnan(product), np.nan, found)
        value = first % self._between.shape[2]
        correlation = self._between[self.axes.place(self.dim, first), place, value]
        return product * np.where((first == second) | (product == 0), 1, correlation)

    def shared_keys(self, positions: np.ndarray) -> list[Key]:
        """The labels that a whole family has."""
        axes = self.axes
        return [
            key.at(axes.place(dim, positions))
            for dim in axes.dims
            for key in (self._other_levels if dim == self.dim else axes.keys_of(dim))
        ]

    def own_key(self, name: str, positions: np.ndarray) -> Key:
        """The labels that tell a family's members apart."""
        places = self.axes.place(self.dim, positions)
        if self.level is None:
            return Key(name, self.axes.estimate.get_index(self.dim).to_flat_index(), places)
        (key,) = (key for key in self.axes.keys_of(self.dim) if key.name == self.level)
        return key.at(places)._replace(name=name)

    def labelled(self, values: np.ndarray) -> Values:
        """A value for each family, on the dimensions that remain."""
        estimate = self.axes.estimate
        gone = [name for name, coord in estimate.coords.items() if self.dim in coord.dims]
        coords = estimate.drop_vars(gone).coords
        dims, shape = list(self.axes.dims), list(self.axes.shape)
        if not self._other_levels:
            del dims[self._axis], shape[self._axis]
            return xr.DataArray(values.reshape(shape), coords, dims) if dims else float(values[0])
        _, firsts = np.unique(self._kinds, return_index=True)
        keys = [key.at(firsts) for key in self._other_levels]
        index = index_of(keys, [key.name for key in keys])
        shape[self._axis] = len(index)
        if isinstance(index, pd.MultiIndex):
            labels = xr.Coordinates.from_pandas_multiindex(index, self.dim)
        else:
            dims[self._axis], labels = index.name, xr.Coordinates({index.name: index})
        return xr.DataArray(values.reshape(shape), coords, dims).assign_coords(labels)


def labelled_covariance(result: Estimates) -> xr.DataArray:
    axes = Axes(result)
    if axes.value_dim is None:
        raise ValueError(
            "a covariance needs several scores, or a kernel with several values; "
            "the variance of one is standard_error ** 2"
        )
    unknown = np.isnan(axes.spread(result.standard_error))
    values = kept_covariance(result, axes)
    values = np.where(unknown[..., None] | unknown[..., None, :], np.nan, values)
    (other,) = apart(["other"], [*axes.dims, *axes.estimate.coords])
    found = xr.DataArray(values, axes.estimate.coords, (*axes.dims, other), "covariance")
    return found.assign_coords({other: axes.estimate[axes.value_dim].values})


def kept_covariance(result: Estimates, axes: Axes) -> np.ndarray:
    if result._covariance is not None:
        return result._covariance
    if (count := axes.shape[-1]) == 1:
        return axes.spread(result.standard_error)[..., None] ** 2
    if count > MOST_COMPARED:
        raise ValueError(
            f"the covariance is not kept for more than {MOST_COMPARED} values, and this result "
            f"has {count:,}; compute those to be compared on their own"
        )
    raise ValueError(
        "this result holds no covariance between its values: an earlier release saved it, "
        "or its statistic gives none"
    )


def _named_by(along: Hashable, axes: Axes) -> tuple[Hashable, Hashable]:
    """The dimension, and the level of its MultiIndex or None."""
    choices: dict[Hashable, tuple[Hashable, Hashable]] = {}
    if axes.value_dim is not None:
        choices[axes.value_dim] = axes.value_dim, None
    if (dim := axes.group_dim) is not None:
        choices[dim] = dim, None
        if isinstance(index := axes.estimate.get_index(dim), pd.MultiIndex):
            choices |= {name: (dim, name) for name in index.names}
    if not isinstance(along, Hashable):
        raise TypeError(f"along must be one name, not {along!r}")
    if along in choices:
        return choices[along]
    if along == "model" and axes.value_dim is not None:
        return axes.value_dim, None
    if along in axes.grid_dims:
        cause = f"cells along {along!r} share their rows, and their covariance is not known"
    elif along == "model":
        cause = "this result has no models to compare"
    else:
        cause = f"this result has nothing called {along!r} to compare"
    cure = f"along may be {listed(choices)}" if choices else "give several scores, or groupby"
    raise ValueError(f"{cause}; {cure}")


def _numbered(keys: list[Key], count: int) -> np.ndarray:
    """Equal numbers for rows that agree in all the keys, from 0 in the order of appearance."""
    numbers = np.zeros(count, np.int64)
    for key in keys:
        codes, distinct = key.labels.factorize(use_na_sentinel=False)
        numbers, _ = pd.factorize(numbers * len(distinct) + codes[key.codes])
    return numbers

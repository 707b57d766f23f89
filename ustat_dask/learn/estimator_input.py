"""What the estimators share: features and labels of any kind as samples, and lazy predictions."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import is_dask_collection
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._utils.compat import empty_frame
from .._utils.errors import MissingValue, PastLimit
from .._utils.messages import listed
from .._utils.views import Lines
from ..inference.saving import PathLike
from ..samples.fields import Field, as_fields, opened, with_nan_for_mask
from ..samples.frames import is_lazy_frame
from ..samples.indexes import check_indexes
from ..samples.values import plain
from .model import Model
from .reservoir import Reservoir

MAX_FEATURES = 4096


def _plain_input(X: object) -> bool:
    """Whether scikit-learn's own checks apply."""
    return not (isinstance(X, xr.DataArray) or is_dask_collection(X))


def _features(X: object) -> Any:
    return with_nan_for_mask(opened(X, "X"), "X")


@contextmanager
def refusing_nan() -> Iterator[None]:
    """The estimators have no `nan_policy` for the engine's message to recommend."""
    try:
        yield
    except MissingValue as error:
        raise MissingValue(error.where, "; drop or impute such rows") from None


class LinearModel(Model):
    """An estimator that learns from (X, y) and then multiplies rows by a matrix."""

    _reservoir: tuple[Any, ...]
    _fitted: np.ndarray
    """The parameters of the last `fit`, which `partial_fit` weighs by `_fitted_rows`."""
    _fitted_rows: float

    def save(self, path: PathLike, *, resumable: bool = False) -> None:
        """Write the fitted model to one file, atomically. By default it holds no training row.

        Parameters
        ----------
        path : str or path
            A NumPy .npz file, in a folder that exists. An older file is replaced.
        resumable : bool, default False
            Also write the rows that `partial_fit` keeps, so that it goes on after `load` as if
            without a break. Otherwise it takes the loaded model as that of an earlier `fit`.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ud.learn.KPartiteRanker().partial_fit(X, y).save("model.npz", resumable=True)
        """
        check_is_fitted(self)
        saved = copy.copy(self)
        if not resumable and hasattr(self, "_reservoir"):
            del saved._reservoir
            saved._fitted = self._parameters()
            saved._fitted_rows = getattr(self, "_fitted_rows", 0) + Reservoir(*self._reservoir).seen
        Model.save(saved, path)

    def _parameters(self) -> np.ndarray:
        """What was learnt, in the form that `partial_fit` averages."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _lines(self) -> Lines:
        first, last = self.loss_curve_[[0, -1]]
        return [("penalised risk", f"{last:.4g}, from {first:.4g}"), ("seed", str(self._seed))]

    def _forget(self) -> None:
        """A fit that fails must not leave the last one's model behind."""
        learnt = ("_reservoir", "_fitted", "_fitted_rows", "_feature_dim", "_within")
        for name in [name for name in vars(self) if name.endswith("_") or name in learnt]:
            delattr(self, name)

    def _checked_input(self, X: object, y: object, reset: bool) -> tuple[Any, Any]:
        """X and y, checked and still lazy."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        X, y = _features(X), opened(y, "y")
        check_indexes([X, y], "(X, y)")
        if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
            column_or_1d(y, warn=True)
            y = y.iloc[:, 0]  # which keeps the order of its categories
        elif np.ma.is_masked(y):
            y = np.ma.ravel(y)
        elif _plain_input(y) and not isinstance(y, pd.Series | list):
            y = column_or_1d(y, warn=True)
        if _plain_input(X):
            X = validate_data(self, X, reset=reset, ensure_all_finite=False)
        else:
            if isinstance(X, xr.DataArray):
                X = X.transpose(self._row_dim(X, y), ...)
                y = y if isinstance(y, xr.DataArray) else xr.DataArray(y, dims=X.dims[:1])
            self._check_features(X, reset)
        if self.n_features_in_ > MAX_FEATURES:
            raise PastLimit(
                f"X has {self.n_features_in_:,} features; the limit is {MAX_FEATURES:,}"
            )
        return X, y

    def _row_dim(self, X: xr.DataArray, y: object = None) -> Any:
        if X.ndim != 2:
            raise ValueError(f"X must have rows and features, not the dimensions {listed(X.dims)}")
        if isinstance(y, xr.DataArray) and y.ndim == 1 and y.dims[0] in X.dims:
            return y.dims[0]
        known = getattr(self, "_feature_dim", None)
        return X.dims[1] if X.dims[0] == known else X.dims[0]

    def _check_features(self, X: Any, reset: bool) -> None:
        dim = X.dims[0] if isinstance(X, xr.DataArray) else None
        (field,) = as_fields([X], ["X"], dim, "X")
        if len(field.row_shape) != 1:
            raise ValueError(f"X must have rows and features, not rows of shape {field.row_shape}")
        validate_data(self, _header(field), reset=reset, skip_check_array=True)
        if reset and dim is not None:
            self._feature_dim = str(X.dims[1])

    def _applied(self, X: object, matrix: np.ndarray, names: object = None) -> Any:
        """`X @ matrix`, of X's kind if that is lazy or labelled by xarray."""
        check_is_fitted(self)
        X = _features(X)
        if _plain_input(X):
            return validate_data(self, X, reset=False) @ matrix
        if isinstance(X, xr.DataArray):
            X = X.transpose(self._row_dim(X), ...)
        self._check_features(X, reset=False)
        if is_lazy_frame(X):
            meta = _frame_product(empty_frame(X), matrix, names)
            return X.map_partitions(_frame_product, matrix, names, meta=meta)
        if isinstance(X, da.Array):
            return _array_product(X, matrix)
        (field,) = as_fields([X], ["X"], X.dims[0], "X")
        rows = {name: c for name, c in X.coords.items() if X.dims[1] not in c.dims}
        dims = (X.dims[0], "component")[: matrix.ndim]
        return xr.DataArray(_array_product(field.data, matrix), rows, dims)


def _header(field: Field) -> Any:
    """The field's features without any row, for scikit-learn to note or compare."""
    names = field.feature_labels[0] if field.feature_labels else None
    empty = np.empty((0, math.prod(field.row_shape)))
    return empty if names is None else pd.DataFrame(empty, columns=names)


def _product(rows: object, matrix: np.ndarray) -> np.ndarray:
    values, missing = plain(rows, "vector", "X")
    if missing is not None or not np.isfinite(values).all():
        raise ValueError("X has a NaN, a missing value or infinity")
    return values @ matrix


def _array_product(X: object, matrix: np.ndarray) -> Any:
    if not isinstance(X, da.Array):
        return _product(X, matrix)
    whole = X.rechunk({1: -1})
    layout: dict[str, Any] = {"drop_axis": 1}
    if matrix.ndim == 2:
        layout = {"chunks": (whole.chunks[0], matrix.shape[1:])}
    return whole.map_blocks(_product, matrix, meta=np.empty((0,) * matrix.ndim), **layout)


def _frame_product(frame: pd.DataFrame, matrix: np.ndarray, names: object) -> Any:
    values = _product(frame, matrix) if len(frame) else np.empty((0, *matrix.shape[1:]))
    if matrix.ndim == 1:
        return pd.Series(values, frame.index, name="score")
    return pd.DataFrame(values, frame.index, names)

"""What every estimator has: one file on disk, and a view in a notebook."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._utils.compat import NotebookView
from .._utils.views import Lines, as_html
from ..inference.saving import PathLike, read, write


class Model(NotebookView, BaseEstimator):
    """A fitted model. Its attributes are numbers, text, arrays and results.

    Their names are part of the format: renaming one takes a migration.
    """

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, atomically.

        Parameters
        ----------
        path : str or path
            A NumPy .npz file, in a folder that exists. An older file is replaced.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(1000, 2))
        >>> ud.learn.MinimumVolumeSet(0.9).fit(X).save("model.npz")
        """
        check_is_fitted(self)
        content = {name: _savable(value) for name, value in vars(self).items()}
        write(path, type(self).__name__, content)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a fitted model. Loading runs no code from the file.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote, for a model of this class.

        Returns
        -------
        estimator
            The model, fitted.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(1000, 2))
        >>> ud.learn.MinimumVolumeSet(0.9).fit(X).save("model.npz")
        >>> ud.learn.MinimumVolumeSet.load("model.npz").n_points_
        1000
        """
        model = cls()
        model.__dict__.update(read(path, cls.__name__, ["n_features_in_"]))
        return model

    def _lines(self) -> Lines:
        """What was learnt."""
        return []

    def _html(self) -> str | None:
        try:
            check_is_fitted(self)
        except NotFittedError:
            return None
        return as_html(repr(self), self._lines())


def _savable(value: object) -> Any:
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # it has moved on since the fit; the model keeps the seed that it drew
    return os.fspath(value) if isinstance(value, os.PathLike) else value

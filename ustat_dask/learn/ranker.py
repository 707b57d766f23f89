"""A linear scorer for ordered classes."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Applied, Array, Path, Seed
from .._utils.errors import Undefined
from .._utils.messages import listed, positive_integer, positive_number
from .._utils.options import seed_of
from .._utils.views import Lines
from ..engine.blas import one_blas_thread
from ..engine.counting import check_labels
from ..samples.fields import as_fields
from ..samples.sample import as_sample
from ..samples.values import plain_label
from ..statistics.arguments import Options
from ..statistics.rank_plans import plan_vus
from ..statistics.splitting import checked_labels, in_own_order, split
from . import erm, reservoir
from .all_pairs import AllPairs
from .checkpoints import Checkpoint
from .covariance import covariance_of
from .estimator_input import LinearModel, refusing_nan
from .fitting import solve
from .objectives import MAX_TUPLES, Constraints, Objective, Training
from .risks import Ranking

_CURVATURE = 0.4
"""Roughly that of the loss in a margin, times the two rows of a pair."""
_LEAST_VARIANCE = 1e-10
"""Of a combination of standardised features. Less is taken for rounding."""


class KPartiteRanker(LinearModel):
    """A linear score that puts K ordered classes in order: it raises the VUS, or the AUC of two.

    It takes all pairs of every two classes, so a rare class counts as much as a common one, and
    runs L-BFGS on whitened features, so their scales, offsets and correlations do not matter.

    Parameters
    ----------
    loss : {"logistic", "hinge"}, default "logistic"
        Of the margin between each two rows of a tuple.
    alpha : float, optional
        The weight of |w|^2 / 2, for standardised features. By default the features over the rows
        of the smallest class, and less for differences between strongly correlated features.
    labels : sequence, optional
        The classes, lowest first. Numbers, booleans and ordered categoricals need none.
    n_tuples : int, optional
        Train on so many drawn tuples, which stay in memory. By default each step scans all rows.
    max_iter : int, default 200
        The most steps of L-BFGS.
    tol : float, default 1e-6
        It stops when a step gains less than this times the first risk.
    checkpoint : str or path, optional
        A file in which `fit` keeps its state, and from which it resumes.
    random_state : int or numpy.random.Generator, optional
        The seed.
    progress : bool, optional
        Show a bar. By default long runs do, in a terminal or a notebook.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
        The score is `X @ coef_ + intercept_`.
    intercept_ : float
        It makes the classes' mean scores average 0.
    classes_ : ndarray
        Lowest first.
    loss_curve_ : ndarray
        The penalised risk at each step.
    n_iter_ : int
        The number of steps.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    Examples
    --------
    >>> grade = np.arange(300) % 3
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + grade[:, None] * [4, -4]
    >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, grade)
    >>> print(np.sign(ranker.coef_), round(ranker.score(X, grade), 2))
    [ 1. -1.] 1.0
    """

    def __init__(
        self,
        *,
        loss: str = "logistic",
        alpha: float | None = None,
        labels: Sequence[Hashable] | None = None,
        n_tuples: int | None = None,
        max_iter: int = 200,
        tol: float = 1e-6,
        checkpoint: Path | None = None,
        random_state: Seed = None,
        progress: bool | None = None,
    ) -> None:
        self.loss, self.alpha, self.labels, self.n_tuples = loss, alpha, labels, n_tuples
        self.max_iter, self.tol, self.checkpoint = max_iter, tol, checkpoint
        self.random_state, self.progress = random_state, progress

    @refusing_nan()
    def fit(self, X: Array, y: Array) -> Self:
        """Learn the score from rows of two or more classes.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            NumPy, pandas, Dask, Zarr or xarray. It may be larger than memory, and in any order.
        y : array of shape (rows,)
            Each row's class.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, y)
        >>> ranker.classes_.tolist()
        [0, 1]
        """
        self._forget()
        if self.n_tuples is not None:
            positive_integer("n_tuples", self.n_tuples, MAX_TUPLES)
        X, y = self._checked_input(X, y, reset=True)
        stored = Checkpoint(self.checkpoint)
        self._seed = seed_of(stored.seed(self.random_state))
        self._fitted, self._fitted_rows = self._solve(X, y, self.labels, stored)
        self.coef_, self.intercept_ = self._fitted[:-1], float(self._fitted[-1])
        return self

    @refusing_nan()
    def partial_fit(self, X: Array, y: Array, classes: Sequence[Hashable] | None = None) -> Self:
        """Learn from more rows, in any order.

        It fits afresh on a uniform sample of up to 32 MiB of each call's rows so far, and averages
        that with an earlier `fit` by their rows. A model saved afterwards holds that sample.

        Parameters
        ----------
        X, y
            As for `fit`.
        classes : sequence, optional
            All classes, lowest first. With these or `labels`, the first calls may lack some class.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0)
        >>> for label in 0, 1:
        ...     ranker = ranker.partial_fit(X[y == label], y[y == label], classes=[0, 1])
        >>> round(ranker.score(X, y), 1)
        1.0
        """
        first = not hasattr(self, "n_features_in_")
        X, y = self._checked_input(X, y, reset=first)
        if first:
            self._seed = seed_of(self.random_state)
        held = reservoir.filled(getattr(self, "_reservoir", None), X, y, self._seed, True)
        known = self.labels if classes is None else classes
        known = getattr(self, "classes_", None) if known is None else known
        present = np.unique(held.y)
        (dtype,) = as_fields([y], ["y"], None, "y")[0].dtypes
        if known is None and getattr(dtype, "ordered", False):
            known = dtype.categories
        order = checked_labels(in_own_order(present, None, "y") if known is None else known)
        order = tuple(map(plain_label, order))
        _check_classes(order)
        seen = [label for label in order if np.any(present == label)]
        check_labels(present, seen, "y")
        if len(seen) > 1:
            coef, _ = self._solve(held.X, held.y, seen, Checkpoint(None))
            share = held.seen / (held.seen + getattr(self, "_fitted_rows", 0))
            both = share * coef + (1 - share) * getattr(self, "_fitted", 0)
            self.coef_, self.intercept_ = both[:-1], float(both[-1])
        self._reservoir, self.classes_ = tuple(held), pd.Index(order).to_numpy()
        return self

    @one_blas_thread()
    def _solve(
        self, X: Array, y: Array, labels: Sequence[Hashable] | None, stored: Checkpoint
    ) -> tuple[np.ndarray, int]:
        """The weights followed by the intercept, and the number of rows."""
        parts = split(X, y, labels)
        order = [plain_label(part.label) for part in parts]
        _check_classes(order)
        samples = [as_sample(part, k, None, False, name="X") for k, part in enumerate(parts)]
        start, free = np.zeros(self.n_features_in_), Constraints()
        training = Training(Ranking(self.loss), start, samples, self._seed, self.progress)
        sizes, count = training.problem.sizes, None
        if self.n_tuples is not None or stored.setting("n_tuples"):  # the default once drew tuples
            count = training.tuples(self.n_tuples)
        alpha = len(start) / min(sizes)
        alpha = alpha if self.alpha is None else positive_number("alpha", self.alpha)
        steps, gain = positive_integer("max_iter", self.max_iter), positive_number("tol", self.tol)
        settings = {"loss": self.loss, "alpha": self.alpha and alpha, "n_tuples": count}
        record = stored.resume(training, free, settings)
        with ExitStack() as stack:
            risk: erm.Function
            if count is None:
                risk = pairs = AllPairs(
                    training, as_sample((X, y), 0, None, False, name="(X, y)"), order
                )
                covariance = pairs.covariance
            else:
                risk = drawn = stack.enter_context(Objective(training, "replacement", count, free))
                covariance = drawn.tuples.reduce(covariance_of, training.risk)
            scales, correlations = covariance.standardised()
            basis, ridge = _whitened(correlations, alpha, self.alpha is None)
            basis *= scales[:, None]

            def whitened(u: np.ndarray) -> tuple[float, np.ndarray]:
                value, gradient = risk(basis @ u)
                return value + ridge @ u**2 / 2, gradient @ basis + ridge * u

            replay = erm.Replay(whitened, stored, record)
            path = solve(
                training, replay, start, free, steps, gain, lambda x, step: None, "max_iter"
            )
        self.classes_, self.n_iter_ = pd.Index(order).to_numpy(), path.steps[-1]
        self.loss_curve_ = np.array(path.values)
        weights = basis @ path.x
        return np.append(weights, -covariance.mean @ weights), sum(sizes)

    def __sklearn_is_fitted__(self) -> bool:
        if hasattr(self, "classes_") and not hasattr(self, "coef_"):
            raise NotFittedError("this KPartiteRanker has seen only one class so far")
        return hasattr(self, "coef_")

    def decision_function(self, X: Array) -> Applied:
        """Score rows: higher for a higher class.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            Rows with the features of the fit.

        Returns
        -------
        array of shape (rows,)
            The scores. They are lazy if `X` is, and a DataArray for a DataArray.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, y)
        >>> np.sign(ranker.decision_function([[0, 0], [3, 0]])).tolist()
        [-1.0, 1.0]
        """
        check_is_fitted(self)
        return self._applied(X, self.coef_) + self.intercept_

    def predict(self, X: Array) -> Applied:
        """The scores, as `decision_function` gives them. A ranker predicts no class.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            Rows with the features of the fit.

        Returns
        -------
        array of shape (rows,)
            The scores. They are lazy if `X` is, and a DataArray for a DataArray.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, y)
        >>> np.array_equal(ranker.predict(X), ranker.decision_function(X))
        True
        """
        return self.decision_function(X)

    @refusing_nan()
    def score(self, X: Array, y: Array) -> float:
        """How well the scores order the classes.

        Parameters
        ----------
        X, y
            As for `fit`, with rows of every class.

        Returns
        -------
        float
            The exact volume under the ROC surface: the AUC, for two classes.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, y)
        >>> round(ranker.score(X, y), 1)
        1.0
        """
        scores, options = self.decision_function(X), Options(progress=self.progress)
        return float(plan_vus(y, scores, self.classes_, None, None, options)._quietly())

    def _lines(self) -> Lines:
        names = getattr(self, "feature_names_in_", [f"x{f}" for f in range(len(self.coef_))])
        weights = [f"{name} = {weight:.4g}" for name, weight in zip(names, self.coef_[:12])]
        if len(self.coef_) > 12:
            weights.append("...")
        return [
            ("classes", f"{listed(self.classes_.tolist())}, lowest first"),
            ("weights", ", ".join(weights)),
            *super()._lines(),
        ]


def _whitened(correlations: np.ndarray, alpha: float, eased: bool) -> tuple[np.ndarray, np.ndarray]:
    """Axes along which the penalised risk curves alike, and the penalty's weight on each.

    A plain ridge would erase a signal that lies in the difference of two nearly equal features.
    """
    variances, axes = np.linalg.eigh(correlations)
    variances = np.maximum(variances, _LEAST_VARIANCE)
    weights = alpha * (np.minimum(len(variances) ** 0.5 * variances, 1) if eased else 1)
    curvatures = _CURVATURE * variances + weights
    return axes / np.sqrt(curvatures), weights / curvatures


def _check_classes(order: Sequence[Any]) -> None:
    if len(order) < 2:
        raise Undefined(f"y holds only one class, {listed(order)}; a ranker needs two or more")

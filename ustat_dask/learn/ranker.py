"""A linear scorer for ordered classes."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from functools import reduce
from itertools import combinations
from operator import add
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Applied, Array, Keys, Path, Seed
from .._utils.errors import Undefined
from .._utils.messages import listed, positive_integer, positive_number, warn
from .._utils.options import seed_of
from .._utils.views import Lines
from ..engine import counting
from ..engine.blas import one_blas_thread
from ..samples.fields import as_fields, opened
from ..samples.sample import Extras, as_sample, sample_with
from ..samples.values import plain_label
from ..statistics.keys import named_keys
from ..statistics.public import planner
from ..statistics.ranks import vus
from ..statistics.splitting import checked_labels, in_own_order, split
from ..statistics.survival import concordance
from . import erm, reservoir, scorers
from .checkpoints import Checkpoint
from .estimator_input import LinearModel, refusing_nan
from .fitting import solve
from .objectives import MAX_TUPLES, Constraints, Training, refuse_names
from .ranker_risk import job_of, outline, risk_of, whitened_axes
from .risks import Ranking


class KPartiteRanker(LinearModel):
    """A linear score that puts K ordered classes in order: it raises the VUS, or the AUC of two.

    It takes all pairs of every two classes, so a rare class counts as much as a common one, and
    runs L-BFGS on whitened features, so their scales, offsets and correlations do not matter.

    Parameters
    ----------
    loss : {"logistic", "hinge"}, default "logistic"
        Of the margin between each two rows of a tuple.
    alpha : float, optional
        The weight of `|w|^2 / 2`, for standardised features. By default the features over the rows
        of the smallest class, and less for differences between strongly correlated features.
    labels : sequence, optional
        The classes, lowest first. Numbers, booleans and ordered categoricals need none.
    n_tuples : int, optional
        Train on so many drawn tuples, which stay in memory. By default, or if there are no
        more pairs than this, each step takes all pairs.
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

    # With scikit-learn's routing on, a pipeline or a search passes `within` on without being asked.
    __metadata_request__fit = __metadata_request__score = MappingProxyType({"within": True})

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
    def fit(
        self, X: Array, y: Array, sample_weight: Array | None = None, *, within: Keys | None = None
    ) -> Self:
        """Learn the score from rows of two or more classes.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            NumPy, pandas, Dask, Zarr or xarray. It may be larger than memory, and in any order.
        y : array of shape (rows,)
            Each row's class.
        sample_weight : array of shape (rows,), optional
            A pair weighs the product of its rows' weights. A weight of 2 is a row given twice.
        within : array of shape (rows,), or several, optional
            A key for each row, such as its query: only the pairs whose rows share it count. A group
            need not have every class, unless `n_tuples` is given.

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
        refuse_names(within=within, sample_weight=sample_weight)
        extras = Extras(_by_row(sample_weight, X), within=_keys(within, X))
        stored = Checkpoint(self.checkpoint)
        self._seed = seed_of(stored.seed(self.random_state))
        self._fitted, self._fitted_rows = self._solve(X, y, extras, self.labels, stored)
        self._within = within is not None
        self.coef_, self.intercept_ = self._fitted[:-1], float(self._fitted[-1])
        return self

    @refusing_nan()
    def partial_fit(self, X: Array, y: Array, classes: Sequence[Hashable] | None = None) -> Self:
        """Learn from more rows, in any order.

        It fits afresh on a uniform sample of up to 32 MiB of each call's rows so far, and averages
        that with an earlier `fit` by their rows. `save` leaves that sample out unless asked.

        Parameters
        ----------
        X, y
            As for `fit`.
        classes : sequence, optional
            All classes, lowest first, unless `labels` or ordered categories give their order.
            With these or `labels`, the first calls may lack some class.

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
        if getattr(self, "_within", False):
            raise ValueError(
                "this ranker was fitted within groups, and partial_fit keeps a sample of rows, "
                "which would break them up; fit again on all rows"
            )
        first = not hasattr(self, "n_features_in_")
        X, y = self._checked_input(X, y, reset=first)
        if first:
            self._seed = seed_of(self.random_state)
        held = reservoir.filled(getattr(self, "_reservoir", None), X, y, self._seed, True)
        present, (dtype,) = np.unique(held.y), as_fields([y], ["y"], None, "y")[0].dtypes
        categories = dtype.categories if getattr(dtype, "ordered", False) else None
        earlier = getattr(self, "classes_", None) if classes is None else None
        orders = self.labels, earlier, categories, classes
        known = next((own for own in orders if own is not None), None)
        if classes is not None:  # scikit-learn's users give them sorted, whatever their order
            named = set(map(plain_label, classes))
            known = [own for own in known if plain_label(own) in named]  # type: ignore[union-attr]
            if len(known) < len(named):
                raise ValueError(
                    f"classes has {listed(classes)}, but only {listed(known)} have an order"
                )
        order = checked_labels(in_own_order(present, None, "y") if known is None else known)
        order = tuple(map(plain_label, order))
        _check_classes(order)
        seen = [label for label in order if np.any(present == label)]
        counting.check_labels(present, seen, "y")
        if len(seen) > 1:
            coef, _ = self._solve(held.X, held.y, Extras(), seen, Checkpoint(None))
            share = held.seen / (held.seen + getattr(self, "_fitted_rows", 0))
            both = share * coef + (1 - share) * getattr(self, "_fitted", 0)
            self.coef_, self.intercept_ = both[:-1], float(both[-1])
        self._reservoir, self.classes_ = tuple(held), pd.Index(order).to_numpy()
        return self

    @one_blas_thread()
    def _solve(
        self,
        X: Array,
        y: Array,
        extras: Extras,
        labels: Sequence[Hashable] | None,
        stored: Checkpoint,
    ) -> tuple[np.ndarray, float]:
        """The weights followed by the intercept, and the number of rows."""
        parts = split(X, y, labels)
        order = [plain_label(part.label) for part in parts]
        _check_classes(order)
        keys = Extras(within=extras.within if self.n_tuples else ())
        samples = [sample_with(keys, own, "X", None, False) for own in parts]
        start, free = np.zeros(self.n_features_in_), Constraints()
        training = Training(Ranking(self.loss), start, samples, self._seed, self.progress)
        steps, gain = positive_integer("max_iter", self.max_iter), positive_number("tol", self.tol)
        given = None if self.alpha is None else positive_number("alpha", self.alpha)
        count = self._tuples(training, extras, stored)
        table = job_of(training, sample_with(extras, (X, y), "(X, y)", None, False), order)
        with ExitStack() as stack:
            risk = risk_of(training, table, count, stack)
            alpha = given or len(start) / risk.sizes.min()
            settings = {"loss": self.loss, "alpha": given, "n_tuples": count}
            settings["sample_weight or within"] = outline(risk, extras) if stored.path else None
            record = stored.resume(training, free, settings, table)
            scales, correlations = risk.covariance.standardised()
            basis, ridge = whitened_axes(correlations, alpha, self.alpha is None)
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
        return np.append(weights, -risk.mean @ weights), float(risk.sizes.sum())

    def _tuples(self, training: Training, extras: Extras, stored: Checkpoint) -> int | None:
        """How many to draw; None to take all pairs. A checkpoint of drawn tuples goes on so."""
        pairs = sum(a * b for a, b in combinations(training.problem.sizes, 2))
        few = self.n_tuples is not None and (self.n_tuples < pairs or bool(extras.within))
        if not few and not stored.setting("n_tuples"):
            return None
        if extras.weights is not None:
            raise ValueError(
                "sample_weight needs all pairs, so drop n_tuples: tuples are drawn evenly, and "
                "might all have a weight near zero"
            )
        return training.tuples(self.n_tuples)

    def _parameters(self) -> np.ndarray:
        return np.append(self.coef_, self.intercept_)

    def __sklearn_is_fitted__(self) -> bool:
        if hasattr(self, "classes_") and not hasattr(self, "coef_"):
            raise NotFittedError("this KPartiteRanker has seen only one class so far")
        return hasattr(self, "coef_")

    def decision_function(self, X: Array) -> Applied:
        """Score rows: higher for a higher class.

        A scorer of scikit-learn gets them as from a classifier: of two classes, higher for the one
        that it takes as positive.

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
        return self._scores(X, "decision_function")

    def _scores(self, X: Array, method: str | None = None) -> Applied:
        check_is_fitted(self)
        sign = -1 if method and scorers.wants_lower_class(self.classes_, method) else 1
        return self._applied(X, sign * self.coef_) + sign * self.intercept_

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
        return self._scores(X, "predict")

    @refusing_nan()
    def score(
        self, X: Array, y: Array, sample_weight: Array | None = None, *, within: Keys | None = None
    ) -> float:
        """How well the scores order the classes.

        Parameters
        ----------
        X, y, sample_weight, within
            As for `fit`. Without `within` they must hold every class.

        Returns
        -------
        float
            The exact volume under the ROC surface: the AUC, for two classes. With `within` it is
            the share of a group's pairs of two classes that are in order, a tie counting half,
            averaged over the groups that have such a pair.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> ranker = ud.learn.KPartiteRanker(random_state=0).fit(X, y)
        >>> round(ranker.score(X, y), 1)
        1.0
        """
        refuse_names(within=within, sample_weight=sample_weight)
        if within is None and getattr(self, "_within", False):
            within = scorers.keys_of_fold()
            if within is None:
                warn("this ranker was fitted within groups, but is scored across them; pass within")
        scores = self._scores(X)
        if within is None:
            options = {"labels": self.classes_, "sample_weight": sample_weight}
            plan = planner(vus)(y, scores, **options, progress=self.progress)
        else:
            # A concordance is the share of the pairs in which the lower time has the higher risk.
            options = {"within": within, "average": "groups", "sample_weight": sample_weight}
            plan = planner(concordance)(
                self._falling(y), risk=scores, **options, progress=self.progress
            )
        return float(plan._quietly())

    def _falling(self, y: Array) -> Array:
        """For each row, a number that falls as its class rises. It is lazy if y is."""
        y = opened(y, "y")
        (sample,) = counting.measured([as_sample(y, 0, None, False, name="y")], self.progress)
        (field,) = sample.fields
        held = counting.distinct(counting.label_counts(sample, field, False, self.progress))
        present = [label for label in self.classes_ if np.any(held == plain_label(label))]
        counting.check_labels(held, present, "y")
        column = y if isinstance(y, xr.DataArray) else field.data
        return reduce(add, (-k * (column == label).astype(int) for k, label in enumerate(present)))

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


def _by_row(given: Array | None, X: Array) -> Array | None:
    """Beside a DataArray, plain values lie along its rows."""
    if given is None or isinstance(given, xr.DataArray) or not isinstance(X, xr.DataArray):
        return given
    return xr.DataArray(given, dims=X.dims[:1])


def _keys(within: Keys | None, X: Array) -> list[Array | None]:
    return [_by_row(key, X) for key in named_keys("within", within).values()]


def _check_classes(order: Sequence[Any]) -> None:
    if len(order) < 2:
        raise Undefined(f"y holds only one class, {listed(order)}; a ranker needs two or more")

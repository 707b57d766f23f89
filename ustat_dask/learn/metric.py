"""A Mahalanobis metric under which rows of one label lie close."""

from functools import partial
from typing import Self, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Applied, Array, Path, Seed
from .._utils.errors import Undefined
from .._utils.messages import listed, positive_integer, positive_number
from .._utils.options import seed_of
from .._utils.views import Lines
from ..engine import counting
from ..samples.layout import LabelCounts, Layout
from ..samples.sample import Sample, as_sample
from . import neighbours, reservoir, sgd
from .batches import Batches
from .checkpoints import Checkpoint
from .covariance import Covariance, covariance_of, whitening
from .estimator_input import LinearModel, refusing_nan
from .objectives import Constraints, Training
from .risks import PairHinge, TripletHinge

_RISKS = {"pairs": PairHinge, "triplets": TripletHinge}
_COVARIANCE_TUPLES = 2**14
_RIDGE = 0.1
"""On the correlations, so that whitening does not blow up directions that hardly vary."""
_RATE = 0.1
_STRIDE = 0.05


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LinearModel):
    """A linear map after which rows with one label are near, and others far apart.

    It runs SGD on the map itself, so its metric is positive semi-definite at any rank. It scales
    and centres the features itself, and there is no step to tune.

    Parameters
    ----------
    loss : {"neighbours", "pairs", "triplets"}, default "neighbours"
        "neighbours" wants a row's nearest ones to share its label.
        "pairs" wants squared distances below 1 within a label and above 3 between labels.
        "triplets" wants a row nearer, by 1, to one of its own label than to another. Take it if
        the labels are many, as few random pairs then share one.
    n_components : int, optional
        The rank. By default the number of features.
    alpha : float, default 0.001
        The weight of the mean squared distance, which shrinks directions of no use.
    steps : int, default 1000
        The steps of SGD.
    batch_size : int, default 256
        The fresh tuples for each step. For "neighbours" they are pairs, and at most 2,048.
    checkpoint : str or path, optional
        A file in which `fit` keeps its state, and from which it resumes.
    random_state : int or numpy.random.Generator, optional
        The seed.
    progress : bool, optional
        Show a bar. By default long runs do, in a terminal or a notebook.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, features)
        `transform` is `X @ components_.T`. Its rows are orthogonal, the longest first.
    metric_ : ndarray of shape (features, features)
        The matrix `components_.T @ components_`.
    loss_curve_ : ndarray
        The mean penalised loss over each hundredth of the steps.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.

    Examples
    --------
    The map keeps the one feature that tells the labels apart:

    >>> y = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
    >>> learner = ud.learn.MetricLearner(n_components=1, steps=50, random_state=0)
    >>> print(abs(learner.fit(X, y).components_).argmax())
    0
    """

    def __init__(
        self,
        *,
        loss: str = "neighbours",
        n_components: int | None = None,
        alpha: float = 1e-3,
        steps: int = 1000,
        batch_size: int = 256,
        checkpoint: Path | None = None,
        random_state: Seed = None,
        progress: bool | None = None,
    ) -> None:
        self.loss, self.n_components, self.alpha = loss, n_components, alpha
        self.steps, self.batch_size, self.checkpoint = steps, batch_size, checkpoint
        self.random_state, self.progress = random_state, progress

    @refusing_nan()
    def fit(self, X: Array, y: Array) -> Self:
        """Learn the map from labelled rows.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            NumPy, pandas, Dask, Zarr or xarray. It may be larger than memory, and in any order.
        y : array of shape (rows,)
            Each row's label.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> learner = ud.learn.MetricLearner(n_components=1, steps=50, random_state=0)
        >>> learner.fit(X, y).metric_.shape
        (2, 2)
        """
        self._forget()
        X, y = self._checked_input(X, y, reset=True)
        stored = Checkpoint(self.checkpoint)
        self._seed = seed_of(stored.seed(self.random_state))
        self.components_, self._fitted_rows = self._solve(X, y, stored)
        self._fitted = self.components_
        return self

    @refusing_nan()
    def partial_fit(self, X: Array, y: Array) -> Self:
        """Learn from more rows, in any order.

        It fits afresh on a uniform sample of up to 32 MiB of each call's rows so far, and averages
        that metric with an earlier `fit`'s by their rows. `save` leaves that sample out unless
        asked.

        Parameters
        ----------
        X, y
            As for `fit`. The first calls may hold just one label.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> learner = ud.learn.MetricLearner(n_components=1, steps=50, random_state=0)
        >>> for label in 0, 1:
        ...     learner = learner.partial_fit(X[y == label], y[y == label])
        >>> learner.components_.shape
        (1, 2)
        """
        first = not hasattr(self, "n_features_in_")
        X, y = self._checked_input(X, y, reset=first)
        if first:
            self._seed = seed_of(self.random_state)
        held = reservoir.filled(getattr(self, "_reservoir", None), X, y, self._seed, False)
        if 1 < len(np.unique(held.y)) < len(held.y):
            factor, _ = self._solve(held.X, held.y, Checkpoint(None))
            if hasattr(self, "_fitted"):
                share = held.seen / (held.seen + self._fitted_rows)
                both = np.vstack([np.sqrt(share) * factor, np.sqrt(1 - share) * self._fitted])
                factor = _principal(both)[: len(factor)]
            self.components_ = factor
        self._reservoir = tuple(held)
        return self

    def _solve(self, X: object, y: object, stored: Checkpoint) -> tuple[np.ndarray, int]:
        if self.loss not in (losses := ["neighbours", *_RISKS]):
            raise ValueError(f"loss must be one of {listed(losses)}, not {self.loss!r}")
        d, steps = self.n_features_in_, positive_integer("steps", self.steps, sgd.MAX_STEPS)
        batch_size = positive_integer("batch_size", self.batch_size, sgd.MAX_BATCH)
        rank = (
            d if self.n_components is None else positive_integer("n_components", self.n_components)
        )
        if rank > d:
            raise ValueError(f"n_components is {rank}, but X has only n_features = {d}")
        (sample,) = counting.measured(
            [as_sample((X, y), 0, None, False, name="(X, y)")], self.progress
        )
        _check_labels(
            counts := counting.label_counts(sample, sample.fields[1], False, self.progress)
        )
        if self.loss == "neighbours":
            positive_integer("batch_size", batch_size, neighbours.MAX_BATCH)
            of_blocks = neighbours.neighbours_for(Layout.of_labels(counts).group_sizes, batch_size)
            return self._by_neighbours(of_blocks, sample, rank, stored)
        risk = _RISKS[self.loss](factored=True)
        training = Training(risk, np.zeros((rank, d)), [sample], self._seed, self.progress)
        drawn, covariance = _covariance(training)
        scales, correlations = covariance.standardised()
        white = whitening(correlations, _RIDGE)
        start = _start(white @ correlations @ white, rank)
        training.refine(training.risk.at(start)._with(basis=scales[:, None] * white))
        # Only a part of all triples counts, and the risk is as much smaller than their mean loss.
        part = drawn.space.fraction
        rate = sgd.Schedule(_Falling(_RATE / part, steps))
        x = self._descended(training, drawn, rate, 4, stored)
        return _principal(x @ white * scales), training.problem.sizes[0]

    def _descended(
        self, training: Training, drawn: Batches, rate: sgd.Rate, ridge: float, stored: Checkpoint
    ) -> np.ndarray:
        """The penalty is `ridge` times alpha."""
        part, size = drawn.space.fraction, min(self.batch_size, drawn.most_tuples)
        constraints = Constraints(ridge * part * positive_number("alpha", self.alpha))
        descent = sgd.Descent(training.risk, constraints, rate, int(self.steps), False, _STRIDE)
        state = stored.resume(training, constraints, descent.settings | {"batch_size": int(size)})
        path = sgd.descend(training, descent, "replacement", size, stored, state, lambda x, t: None)
        self.loss_curve_ = np.array(path.values) / part
        return path.x

    def _by_neighbours(
        self, risk: neighbours.Neighbours, sample: Sample, rank: int, stored: Checkpoint
    ) -> tuple[np.ndarray, int]:
        training = Training(
            risk, np.zeros((rank, self.n_features_in_)), [sample], self._seed, self.progress
        )
        drawn, covariance = _covariance(training)
        candidates = neighbours.starts(covariance, rank)
        block = Batches(training.round(1), "replacement", min(self.batch_size, drawn.most_tuples))
        maps = [x * own for own, x in candidates]
        losses = training.job.run(
            block.visited(partial(cast(neighbours.Neighbours, training.risk).losses, maps)),
            "neighbours, start",
        )
        scales, start = neighbours.best_start(candidates, losses.array)
        training.refine(training.risk.at(start)._with(basis=scales))
        x = self._descended(training, drawn, neighbours.Paced(int(self.steps)), 1, stored)
        return _principal(x * scales), training.problem.sizes[0]

    def _parameters(self) -> np.ndarray:
        return self.components_

    def __sklearn_is_fitted__(self) -> bool:
        if hasattr(self, "_reservoir") and not hasattr(self, "components_"):
            raise NotFittedError("this MetricLearner has seen only one class, or no label twice")
        return hasattr(self, "components_")

    @property
    def metric_(self) -> np.ndarray:
        """The matrix M of the squared distance (x - x') M (x - x')."""
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: Array) -> Applied:
        """Map rows so that their Euclidean distances are the learnt ones.

        Parameters
        ----------
        X : array or table of shape (rows, features)
            Rows with the features of the fit.

        Returns
        -------
        array of shape (rows, n_components)
            Lazy if `X` is, and a DataArray for a DataArray.

        Examples
        --------
        >>> y = np.arange(200) % 2
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None] * [3, 0]
        >>> learner = ud.learn.MetricLearner(n_components=1, steps=50, random_state=0)
        >>> learner.fit(X, y).transform(X).shape
        (200, 1)
        """
        check_is_fitted(self)
        return self._applied(X, self.components_.T, self.get_feature_names_out())

    def _lines(self) -> Lines:
        lengths = np.linalg.norm(self.components_, axis=1)
        return [
            ("map", f"{self.n_features_in_:,} features to {len(lengths):,} components"),
            ("lengths", np.array2string(lengths, precision=3, threshold=8, max_line_width=999)),
            *super()._lines(),
        ]


class _Falling:
    """A step that falls in a straight line, to nearly 0 at the end."""

    def __init__(self, first: float, steps: int) -> None:
        self.first, self.steps = first, steps

    def __call__(self, step: int) -> float:
        return self.first * (self.steps + 1 - step) / self.steps


def _covariance(training: Training) -> tuple[Batches, Covariance]:
    drawn = Batches(training.problem, "replacement", _COVARIANCE_TUPLES)
    label = f"{training.risk.name}, whitening"
    return drawn, training.job.run(drawn.visited(partial(covariance_of, training.risk)), label)


def _check_labels(counts: LabelCounts) -> None:
    labels = counting.distinct(counts)
    if len(labels) < 2:
        raise Undefined(f"y holds only one class, {listed(labels.tolist())}; a metric needs two")
    if len(labels) == sum(int(rows.sum()) for _, rows in counts):
        raise Undefined("no two rows share a label in y, so there is nothing to draw together")


def _start(covariance: np.ndarray, rank: int) -> np.ndarray:
    """The directions that vary most, with a mean squared distance of 2."""
    values, vectors = np.linalg.eigh(covariance)
    if not values[-1] > 0:
        raise Undefined("every feature of X is constant, so no metric tells its rows apart")
    top = vectors[:, ::-1][:, :rank].T
    # A little of every other direction lets a low rank turn towards it.
    top = top + 0.1 * np.random.default_rng(0).normal(size=top.shape) / np.sqrt(len(values))
    return top / np.sqrt(np.trace(top @ covariance @ top.T))


def _principal(factor: np.ndarray) -> np.ndarray:
    """The same metric, from orthogonal rows of falling length and a fixed sign."""
    rows = np.linalg.svd(factor, full_matrices=False)[0].T @ factor
    return rows * np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1), None])

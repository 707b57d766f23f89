"""The smallest region that holds a given share of a distribution."""

import math
import numbers
from collections.abc import Hashable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._utils.aliases import Applied, Array
from .._utils.messages import counted, listed, positive_integer, positive_number, warn
from .._utils.options import omits
from .._utils.views import Lines
from .dyadic import KEY_BITS, MAX_AXIS_BITS, DyadicGrid, Extent, Region
from .model import Model
from .volume_points import Cloud, as_cloud, as_points, count_inside, membership
from .volume_tree import at_resolution, smallest_set

MAX_DIMENSIONS = 20
_SIGNS = {None: 0, "subtract": -1, "add": 1}


class MinimumVolumeSet(Model):
    """A union of boxes of small volume that holds the share `mass` of the points.

    The boxes are dyadic: they come from halving one box around the points, axis by axis.

    Parameters
    ----------
    mass : float, default 0.95
        Between 0 and 1.
    penalty : float, default 2
        The cost of a box, in square roots of its points. Less gives a finer set, which holds a
        smaller share of fresh points.
    max_depth : int, optional
        The most times that an axis is halved. By default the penalty decides, and for rounded
        points the gaps between them.
    apply_phi : {"subtract", "add"}, optional
        Fit at `mass - phi_`, as Clemencon, Robbiano and Tressou (2013) do, or at `mass + phi_`.
    vc_dimension : float, default 1
        For `phi_`, the richness of the class of sets. The default gives the least `phi_` that any
        class has.
    delta : float, default 0.05
        The chance that the bound `phi_` fails.
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" fits without the points that have a missing value, and puts them outside.
    progress : bool, optional
        Show a bar. By default long runs do, in a terminal or a notebook.

    Attributes
    ----------
    boxes_ : ndarray of shape (boxes, 2, dimensions)
        Lower and upper corners, in the data's units.
    volume_ : float
        In the data's units, over the columns that vary.
    mass_ : float
        The share of the fitted points inside.
    phi_ : float
        A bound on how far a set's share of the points lies from its true mass: equation 4.12 of
        that paper.
    n_points_ : int
        The number of fitted points.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if `X` had any.
    test_mass_ : Result
        From `Exposure.minimum_volume_set` only: the mass on fresh tuples.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(5000, 2))
    >>> region = ud.learn.MinimumVolumeSet(mass=0.9).fit(X)
    >>> print(f"{region.mass_:.1f}", region.contains([[0, 0], [4, 4]]))
    0.9 [ True False]
    """

    def __init__(
        self,
        mass: float = 0.95,
        *,
        penalty: float = 2.0,
        max_depth: int | None = None,
        apply_phi: str | None = None,
        vc_dimension: float = 1,
        delta: float = 0.05,
        nan_policy: str = "raise",
        progress: bool | None = None,
    ) -> None:
        self.mass, self.penalty, self.max_depth = mass, penalty, max_depth
        self.apply_phi, self.vc_dimension, self.delta = apply_phi, vc_dimension, delta
        self.nan_policy, self.progress = nan_policy, progress

    def fit(self, X: Array, y: None = None, *, dim: Hashable | None = None) -> Self:
        """Find the set, in two passes over the points.

        Parameters
        ----------
        X : array, table or path
            One row a point, with at most 20 columns. It may be larger than memory.
        y : None
            Ignored. scikit-learn passes it.
        dim : str, optional
            The dimension of the points of xarray input.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(5000, 2))
        >>> region = ud.learn.MinimumVolumeSet(mass=0.9).fit(X)
        >>> region.boxes_.shape[1:]
        (2, 2)
        """
        self._check_parameters()
        omit = omits(self.nan_policy)
        return self._fit(as_cloud(*as_points(X, dim, omit), omit, self.progress))

    def contains(self, X: Array, *, dim: Hashable | None = None) -> Applied:
        """Whether each point is in the set.

        Parameters
        ----------
        X : array, table or path
            One row a point. Named columns are matched to those of the fit by name.
        dim : str, optional
            The dimension of the points of xarray input.

        Returns
        -------
        array of bool
            Lazy if `X` is.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(5000, 2))
        >>> region = ud.learn.MinimumVolumeSet(mass=0.9).fit(X)
        >>> region.contains([[0, 0], [4, 4]]).tolist()
        [True, False]
        """
        return membership(self._region(), self._points(X, dim), omits(self.nan_policy))

    def predict(self, X: Array, *, dim: Hashable | None = None) -> Applied:
        """Label points as scikit-learn's outlier detectors do.

        Parameters
        ----------
        X : array, table or path
            One row a point. Named columns are matched to those of the fit by name.
        dim : str, optional
            The dimension of the points of xarray input.

        Returns
        -------
        array of int
            1 inside and -1 outside. Lazy if `X` is.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(5000, 2))
        >>> region = ud.learn.MinimumVolumeSet(mass=0.9).fit(X)
        >>> region.predict([[0, 0], [4, 4]]).tolist()
        [1, -1]
        """
        inside: Any = self.contains(X, dim=dim)  # Dask sets its Series' operators at run time
        return 2 * inside - 1

    def mass_of(self, X: Array, *, dim: Hashable | None = None) -> float:
        """The share of some points that is in the set, in one pass.

        Parameters
        ----------
        X : array, table or path
            One row a point. Named columns are matched to those of the fit by name.
        dim : str, optional
            The dimension of the points of xarray input.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> X = np.random.default_rng(0).normal(size=(5000, 2))
        >>> region = ud.learn.MinimumVolumeSet(mass=0.9).fit(X)
        >>> region.mass_of([[0, 0], [4, 4]])
        0.5
        """
        count = partial(count_inside, self._region())
        cloud = as_cloud(self._points(X, dim), None, omits(self.nan_policy), self.progress)
        return cloud.scan(count).points / cloud.n_points

    def _check_parameters(self) -> None:
        for name in "mass", "delta":
            if not positive_number(name, getattr(self, name)) < 1:
                raise ValueError(f"{name} must lie between 0 and 1, not {getattr(self, name)!r}")
        if not isinstance(self.penalty, numbers.Real) or not 0 <= float(self.penalty) < math.inf:
            raise ValueError(f"penalty must be a number, 0 or more, not {self.penalty!r}")
        if self.max_depth is not None:
            positive_integer("max_depth", self.max_depth)
        if self.apply_phi not in tuple(_SIGNS):
            raise ValueError(f"apply_phi must be None, 'subtract' or 'add', not {self.apply_phi!r}")
        positive_number("vc_dimension", self.vc_dimension)

    def _phi(self, cloud: Cloud) -> float:
        richness, kappa = self.vc_dimension, cloud.kappa
        phi = 2 * math.sqrt(2 * richness * math.log1p(kappa) / kappa)
        phi += math.sqrt(math.log(2 / self.delta) / kappa)
        if cloud.n_total is not None:
            draw = richness * math.log(1 + cloud.n_total) + math.log(4 / self.delta)
            phi += math.sqrt(draw / cloud.n_points)
        return phi

    def _fit(self, cloud: Cloud) -> Self:
        if cloud.n_features > MAX_DIMENSIONS:
            raise ValueError(
                f"{cloud.n_features} dimensions are past the limit of {MAX_DIMENSIONS}"
            )
        phi, n = self._phi(cloud), cloud.n_points
        aim = self.mass + _SIGNS[self.apply_phi] * phi
        if not 0 < aim < 1:
            raise ValueError(
                f"Phi is {phi:.3g}, so apply_phi={self.apply_phi!r} asks for the mass {aim:.3g}; "
                "the samples are too small for the bound"
            )
        grid = self._grid(cloud.scan(Extent.of), aim)
        boxes = cloud.scan(grid.count)
        if self.max_depth is None and boxes.depth == grid.depth:
            boxes = at_resolution(boxes)
        # A finer mass than the points can tell would be fitted noise.
        slack = math.sqrt(n * aim * (1 - aim)) / 4
        penalty = self.penalty * math.sqrt(n / (cloud.worth or n))
        needed = max(math.ceil(round(n * aim, 6)), 1)
        starts, stops, held = smallest_set(boxes, needed, slack, penalty, grid.depth)
        for stale in "feature_names_in_", "test_mass_":
            self.__dict__.pop(stale, None)
        if cloud.names is not None:
            self.feature_names_in_ = np.array(cloud.names, object)
        self._low, self._high, self._bits = grid.low, grid.high, grid.bits
        self._starts, self._stops = starts, stops
        self.n_points_, self.n_features_in_ = n, cloud.n_features
        self.mass_, self.phi_ = held / n, phi
        self.boxes_, self.volume_ = self._region().boxes(), self._region().volume()
        if held > needed + max(0.02 * n, 30):
            warn(
                f"the set holds {self.mass_:.3g} of the points, not {aim:.3g}: one of its smallest "
                "boxes holds too many, as when points coincide or max_depth is low"
            )
        return self

    def _grid(self, extent: Extent, aim: float) -> DyadicGrid:
        low, high = extent.bulk((1 - aim) / 10)
        with np.errstate(over="ignore"):
            if np.isinf((high - low)[high > low].prod()):
                raise ValueError("the volume of the points overflows float64; rescale them")
        if (high > low).any() and (high - low)[high > low].prod() < 1e-290:
            raise ValueError("the volume of the points underflows float64; rescale them")
        bits = min(KEY_BITS // max(int((high > low).sum()), 1), MAX_AXIS_BITS)
        return DyadicGrid(low, high, min(bits, int(self.max_depth or bits)))

    def _region(self) -> Region:
        check_is_fitted(self)
        return Region(DyadicGrid(self._low, self._high, self._bits), self._starts, self._stops)

    def _points(self, X: object, dim: Hashable | None) -> Any:
        """Named columns are matched by name."""
        fitted = list(getattr(self, "feature_names_in_", ()))
        points, names = as_points(X, dim, omits(self.nan_policy), fitted)
        if names is not None and fitted:
            if absent := [name for name in fitted if name not in names]:
                raise ValueError(f"the points lack {listed(absent)}; they have {listed(names)}")
            return points if names == fitted else points[:, [names.index(n) for n in fitted]]
        if points.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {points.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return points

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _lines(self) -> Lines:
        mass = f"{self.mass_:.4f} of {counted(self.n_points_, 'point')}"
        if (fresh := getattr(self, "test_mass_", None)) is not None:
            mass += f", {fresh.estimate:.4f} of {counted(fresh.n_tuples, 'fresh tuple')}"
        phi = f"{self.phi_:.3g}"
        if self.apply_phi is None:
            phi += ", not applied"
        return [
            ("columns", listed(getattr(self, "feature_names_in_", range(self.n_features_in_)))),
            ("mass", mass),
            ("volume", f"{self.volume_:.6g}"),
            ("boxes", f"{len(self.boxes_):,}"),
            ("Phi", phi),
        ]

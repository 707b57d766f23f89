"""The trends of many series at once: their slopes, and what the error of S makes of them."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._utils.errors import BadValue
from ..._utils.jit import read_only
from ..._utils.sums import segment_sums
from ...inference.endpoints import reaches, with_endpoints
from ...inference.estimate import Estimate
from . import signs
from .long_series import LongSeries
from .short_series import MOST_SLOPES, select_short


class Series:
    """Arrays that follow from the slopes hold only the series that are `defined`."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        season: np.ndarray | None,
        edges: np.ndarray,
        origin: float,
    ) -> None:
        """`x` counts from `origin`."""
        self._order, self._edges, self._origin = None, edges, origin
        self._numbers = np.arange(len(edges) - 1).repeat(np.diff(edges))
        starts = np.diff(self._numbers, prepend=-1) > 0
        if season is not None or not (starts[1:] | (x[1:] > x[:-1])).all():
            self._order = np.lexsort((y, x, *(() if season is None else (season,)), self._numbers))
            x, y = x[self._order], y[self._order]
        if season is not None:
            starts[1:] |= season[self._order][1:] != season[self._order][:-1]
        self._x, self._y = read_only(x), read_only(y)
        self._seasons = np.append(np.flatnonzero(starts), len(x))
        self._firsts = np.searchsorted(self._seasons, edges)
        sums = signs.sums_of_signs(self._x, self._y, self._seasons, self._firsts)
        self.slopes, self.defined, self._varies = sums[2].astype(np.int64), sums[2] > 0, sums[1] > 0
        self._which = np.flatnonzero(self.defined)
        self._s, self._null_variance, _, self._differing = sums[:, self._which, None]
        self._long: dict[int, LongSeries] = {}

    def _select(self, ranks: np.ndarray) -> np.ndarray:
        counts, short = self.slopes[self._which], self.slopes <= MOST_SLOPES
        wanted = np.zeros((len(self.slopes), ranks.shape[1]), np.int64)
        wanted[self._which] = np.clip(np.nan_to_num(ranks), 0, counts[:, None] - 1)
        found = np.zeros(wanted.shape)  # as all slopes of a constant series are
        which = np.flatnonzero(self._varies & short)
        rows = self._x, self._y, self._seasons, self._firsts
        select_short(*rows, which, wanted, self.slopes[which].max(initial=0), found)
        for s in np.flatnonzero(self._varies & ~short).tolist():
            if s not in self._long:
                own, seasons = slice(*self._edges[s : s + 2]), self._seasons[self._firsts[s] :]
                seasons = seasons[: self._firsts[s + 1] - self._firsts[s] + 1] - own.start
                self._long[s] = LongSeries(self._x[own], self._y[own], seasons, self.slopes[s])
            found[s] = list(map(self._long[s].select, wanted[s].tolist()))
        if not np.isfinite(found).all():
            raise BadValue("the slopes overflow float64; rescale x or y")
        return found[self._which]

    def _ranks_of_rungs(self, variance: np.ndarray, freedom: np.ndarray | float) -> np.ndarray:
        """Sen's (1968), rounded as SciPy does."""
        reach = reaches(np.broadcast_to(freedom, variance.shape))[:, 0]
        return np.round((self.slopes[self._which, None] + reach * np.sqrt(variance)) / 2) - (
            reach < 0
        )

    def fit(self, dependent: bool) -> np.ndarray:
        """Each row's influence on S. Only `dependent` rows need it, and it is 0 for the others."""
        ranks = (self.slopes[self._which, None] - [1, 0]) // 2
        if not dependent:
            ranks = np.hstack([ranks, self._ranks_of_rungs(self._null_variance, np.inf)])
        found, self.slope = self._select(ranks), np.zeros(len(self.slopes))
        self.slope[self._which] = found[:, :2].mean(axis=1)
        self._rungs, influence = None if dependent else found[:, 2:], np.zeros(len(self._x))
        if dependent:
            residuals = read_only(self._y - self.slope[self._numbers] * self._x)
            sums = signs.signs_by_row(self._x, residuals, self._seasons)
            means = segment_sums(sums, self._edges) / np.maximum(np.diff(self._edges), 1)
            influence[slice(None) if self._order is None else self._order] = (
                sums - means[self._numbers]
            )
        return influence

    @np.errstate(divide="ignore", invalid="ignore")
    def concluded(self, of_s: Estimate) -> Estimate:
        """The slope's estimate, from the error that the rows' influence gives S."""
        shape, endpoints, freedom = (
            of_s.value.shape,
            self._rungs,
            np.reshape(of_s.data_freedom, (-1, 1)),
        )
        variance = (
            self._null_variance if endpoints is not None else of_s.data_variance.reshape(-1, 1)
        )
        if endpoints is None:
            endpoints = self._select(self._ranks_of_rungs(variance, freedom))
        slope, pairs = self.slope[self._which, None], self.slopes[self._which, None]
        x, y = (signs.medians(own, self._edges)[self._which, None] for own in (self._x, self._y))
        z = np.where(
            np.abs(self._s) <= 1, 0 * variance, (self._s - np.sign(self._s)) / variance**0.5
        )
        extras = {
            "intercept": y - slope * (x + self._origin),
            "tau": self._s / np.sqrt(pairs * self._differing),
            "z": z,
            "pvalue": 2 * special.stdtr(freedom, -np.abs(z)),
        }
        tuples = pairs[:, 0] if len(shape) > 1 else pairs.item()
        ranked = replace(
            of_s,
            data_variance=variance.reshape(shape),
            extras={name: own.reshape(shape) for name, own in extras.items()},
            n_tuples=tuples,
            n_total=tuples,
        )
        return with_endpoints(ranked, slope.reshape(shape), endpoints.reshape(*shape, -1))

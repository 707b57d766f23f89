"""The trends of many series at once: their slopes, and what the error of S makes of them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._utils.errors import BadValue
from ..._utils.jit import read_only
from ..._utils.sums import segment_sums
from ...inference.dependence import most_tags
from ...inference.endpoints import USUAL, reaches, with_endpoints
from ...inference.estimate import Estimate
from ...inference.flags import Flag, flagged
from ...inference.tails import Tails
from ...inference.time_order import TimeOrder, positions_in_time, serial_error
from ...inference.units import Units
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
        checks_residuals: bool,
    ) -> None:
        """`x` counts from `origin`. Independent rows may be checked for autocorrelation."""
        self._checks_residuals = checks_residuals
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
        self._signs = signs.Signs(self._x, self._seasons)
        sums = self._signs.sums(self._y, self._firsts)
        self.slopes, self.defined, self._varies = sums[2].astype(np.int64), sums[2] > 0, sums[1] > 0
        self._which = np.flatnonzero(self.defined)
        self._s, self._null_variance, _, self._differing = sums[:, self._which, None]
        self._long: dict[int, LongSeries] = {}

    def _select(self, ranks: np.ndarray, only: np.ndarray | None = None) -> np.ndarray:
        """The slopes of these ranks. Any series that `only` does not mark gets zeros."""
        varies = self._varies.copy()
        varies[self._which] &= True if only is None else only
        counts, short = self.slopes[self._which], self.slopes <= MOST_SLOPES
        wanted = np.zeros((len(self.slopes), ranks.shape[1]), np.int64)
        wanted[self._which] = np.clip(np.nan_to_num(ranks), 0, counts[:, None] - 1)
        found = np.zeros(wanted.shape)  # as all slopes of a constant series are
        which = np.flatnonzero(varies & short)
        rows = self._x, self._y, self._seasons, self._firsts
        select_short(*rows, which, wanted, self.slopes[which], found)
        for s in np.flatnonzero(varies & ~short).tolist():
            if s not in self._long:
                own, seasons = slice(*self._edges[s : s + 2]), self._seasons[self._firsts[s] :]
                seasons = seasons[: self._firsts[s + 1] - self._firsts[s] + 1] - own.start
                self._long[s] = LongSeries(self._x[own], self._y[own], seasons, self.slopes[s])
            found[s] = list(map(self._long[s].select, wanted[s].tolist()))
        if not np.isfinite(found).all():
            raise BadValue("the slopes overflow float64; rescale x or y")
        return found[self._which]

    def _ranks_of_ends(self, reach: np.ndarray) -> np.ndarray:
        """Sen's (1968) for ends that lie so far from S, rounded as SciPy does."""
        return np.round((self.slopes[self._which, None] + reach) / 2) - (reaches(np.inf) < 0)

    def fit(self, dependent: bool) -> np.ndarray:
        """Each row's influence on S. Only `dependent` rows need it, and it is 0 for the others."""
        ranks = (self.slopes[self._which, None] - [1, 0]) // 2
        if not dependent:
            ranks = np.hstack([ranks, self._ranks_of_ends(self._textbook.reaches)])
        found, self.slope = self._select(ranks), np.zeros(len(self.slopes))
        self.slope[self._which] = found[:, :2].mean(axis=1)
        self._ends, influence = None if dependent else found[:, 2:], np.zeros(len(self._x))
        if dependent:
            influence[slice(None) if self._order is None else self._order] = self._influence()
        return influence

    @property
    def _textbook(self) -> "_OfS":
        return _OfS(self._s, self._null_variance, np.full(self._s.shape, np.inf))

    @cached_property
    def _residuals(self) -> np.ndarray:
        return read_only(self._y - self.slope[self._numbers] * self._x)

    def _influence(self) -> np.ndarray:
        sums = self._signs.by_row(self._residuals)["signs"]
        means = segment_sums(sums, self._edges) / np.maximum(np.diff(self._edges), 1)
        return np.asarray(sums - means[self._numbers])

    def _in_time(self) -> "tuple[_OfS, np.ndarray]":
        """The error of rows in time order, and where the residuals' ranks call for it."""
        positions, lengths = positions_in_time(self._x, self._edges)
        edges, sizes = np.append(0, lengths.cumsum()), np.abs(self._y) + np.abs(self._residuals)
        ranks = signs.centred_ranks(self._residuals, sizes, self._seasons)
        by_time = np.bincount(edges[self._numbers] + positions.view(np.int64), ranks)
        following = np.append(by_time[1:], 0)
        following[edges[1:] - 1] = 0
        lag_1 = segment_sums(by_time * following, edges) / segment_sums(by_time**2, edges)
        # A fitted level and slope lower it by about 2 / n. One standard error is evidence enough.
        shown = ((lag_1 + 2 / lengths) * np.sqrt(lengths) > 1) & self.defined
        variance, freedom = self._null_variance.copy(), np.full(self._s.shape, np.inf)
        if shown.any():
            rows = self._numbers, np.zeros(len(ranks), np.uint8), self._influence()[:, None]
            units = Units(*rows, positions, (len(shown), 1)).of_groups(shown)
            error = serial_error(units, TimeOrder((0,), (0,), most_tags(1)), lengths[shown, None])
            variance[shown[self._which]], freedom[shown[self._which]] = (
                error.variance,
                error.freedom,
            )
        return _OfS(self._s, variance, freedom), shown[self._which]

    @np.errstate(divide="ignore", invalid="ignore")
    def concluded(self, of_s: Estimate) -> Estimate:
        """The slope's estimate, from the error that the rows' influence gives S."""
        shape, error, endpoints, flags = of_s.value.shape, self._textbook, self._ends, of_s.flags
        if endpoints is None:
            freedom = np.broadcast_to(np.reshape(of_s.data_freedom, (-1, 1)), self._s.shape)
            error = _OfS(self._s, of_s.data_variance.reshape(-1, 1), freedom)
            endpoints = self._select(self._ranks_of_ends(error.reaches))
        reach, pvalue = error.reaches, error.pvalue
        if self._ends is not None and self._checks_residuals:
            serial, shown = self._in_time()
            wider = np.abs(serial.reaches) > np.abs(reach)
            reach, pvalue = np.where(wider, serial.reaches, reach), np.fmax(serial.pvalue, pvalue)
            again = self._select(self._ranks_of_ends(reach), shown)
            endpoints = np.where(shown[:, None], again, endpoints)
            chosen = wider[:, USUAL, None] | (serial.pvalue > error.pvalue)
            error = _OfS(*(np.where(chosen, *own) for own in zip(serial, error)))
            flags = flags | flagged(Flag.AUTOCORRELATED, chosen.reshape(shape))
        slope, pairs = self.slope[self._which, None], self.slopes[self._which, None]
        x, y = (signs.medians(own, self._edges)[self._which, None] for own in (self._x, self._y))
        extras = {
            "intercept": y - slope * (x + self._origin),
            "tau": self._s / np.sqrt(pairs * self._differing),
            "z": error.z,
            "pvalue": pvalue,
        }
        tuples, ranks = pairs[:, 0] if len(shape) > 1 else pairs.item(), self._ranks_of_ends(reach)
        ranked = replace(
            of_s,
            data_variance=error.variance.reshape(shape),
            data_freedom=error.freedom.reshape(shape),
            tails=of_s.tails if "clusters" in of_s.counts else Tails.plain(shape),
            flags=flags,
            extras={name: own.reshape(shape) for name, own in extras.items()},
            n_tuples=tuples,
            n_total=tuples,
        )
        ends, beyond = (
            own.reshape(*shape, -1) for own in (endpoints, (ranks < 0) | (ranks >= pairs))
        )
        return with_endpoints(ranked, slope.reshape(shape), ends, beyond)


class _OfS(NamedTuple):
    """Mann and Kendall's S with its error, each of shape (series, 1)."""

    s: np.ndarray
    variance: np.ndarray
    freedom: np.ndarray

    @property
    def reaches(self) -> np.ndarray:
        return np.asarray(reaches(self.freedom)[:, 0] * np.sqrt(self.variance))

    @property
    def z(self) -> np.ndarray:
        """With the correction for continuity."""
        corrected = (self.s - np.sign(self.s)) / np.sqrt(self.variance)
        return np.where(np.abs(self.s) <= 1, 0 * self.variance, corrected)

    @property
    def pvalue(self) -> np.ndarray:
        return np.asarray(2 * special.stdtr(self.freedom, -np.abs(self.z)))

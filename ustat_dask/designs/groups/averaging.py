"""One result from the strata of each group: the mean of their values U, with weights w.

A unit of the error has the columns (b, a), and the influence (a - mean b) / (the sum of w). If the
strata are sampled, each is a unit with b = w and a = w U. If they are fixed, their rows are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..._utils.errors import BadValue
from ..._utils.jit import compiled, read_only
from ..._utils.sums import merged, sums_by
from ...inference.dependence import Clusters, Dependence, most_tags, revised
from ...inference.estimate import Estimate, Status
from ...inference.moments import Powers, bessel
from ...inference.result_rows import ResultRows, judged
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Centred, Summary, shift_of_weighted
from ...inference.tag_sums import Influence
from ...inference.time_order import TimeOrder, serial_error
from ...inference.units import Units, error_of_sums, weighed
from .each_group import estimate_from

Average = Literal["groups", "rows", "tuples"]
UnitKind = Literal["strata", "clusters", "rows"]
_ROUNDING = 1e-14
_MOST_DECADES = 140


class StrataValues(NamedTuple):
    """What is known of each of some strata. One that is undefined has the weight 0."""

    values: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray
    tuples: np.ndarray
    """Of shape (strata, 2): those used, and all."""
    mc_variance: np.ndarray
    flags: np.ndarray
    counts: dict[str, np.ndarray]


class RowInfluence(NamedTuple):
    """The influence of rows, or sets of rows, on their strata."""

    strata: np.ndarray
    samples: np.ndarray
    tags: np.ndarray
    influence: np.ndarray
    shares: np.ndarray
    """Of their strata's tuples, those that hold them."""


class Totals(NamedTuple):
    """Sums over the strata of each group. They are about `centre`, which is near their mean."""

    centre: np.ndarray
    sums: dict[str, np.ndarray]
    flags: np.ndarray

    @classmethod
    def of(
        cls, strata: StrataValues, groups: np.ndarray, count: int, degrees: Sequence[int]
    ) -> "Totals":
        used, weights = strata.weights > 0, strata.weights[:, None]
        if (np.abs(np.log10(strata.weights[used])) > _MOST_DECADES).any():
            raise BadValue("a group's weights are too large or small to square; rescale them")
        each = {
            "weight": weights,
            "weighted": weights * strata.values,
            "drawn": weights**2 * strata.mc_variance,
            "sizes": strata.sizes * used[:, None],
            "tuples": strata.tuples * used[:, None],
            "lone": used & np.any([n == d for n, d in zip(strata.sizes.T, degrees)], axis=0),
            "groups_used": used,
            "groups_left_out": ~used,
        } | {name: own * used for name, own in strata.counts.items()}
        sums = {
            name: sums_by(groups, own.reshape(len(own), -1), count) for name, own in each.items()
        }
        flags = np.zeros((count, strata.values.shape[1]), np.uint16)
        np.bitwise_or.at(flags, groups[marked := strata.flags.any(axis=1)], strata.flags[marked])
        centre = sums["weighted"] / np.where(sums["weight"] > 0, sums["weight"], 1)
        sums["weighted"] = sums_by(groups, weights * (strata.values - centre[groups]), count)
        return cls(centre, sums, flags)

    @property
    def mean(self) -> np.ndarray:
        weight = self.sums["weight"]
        return self.centre + self.sums["weighted"] / np.where(weight > 0, weight, 1)

    def taken(self, groups: np.ndarray | slice) -> "Totals":
        sums = {name: own[groups] for name, own in self.sums.items()}
        return Totals(self.centre[groups], sums, self.flags[groups])

    def undefined(self) -> ResultRows:
        left_out = self.sums["groups_left_out"][:, 0].astype(np.int64)
        return ResultRows.undefined(self.sums["sizes"], {"groups_left_out": left_out})

    def merge(self, other: "Totals") -> "Totals":
        one, two = (self, other) if self.sums["weight"].all() else (other, self)
        if not two.sums["weight"].all():  # it may not even know the number of statistics
            return one._replace(
                sums=one.sums
                | {"groups_left_out": one.sums["groups_left_out"] + two.sums["groups_left_out"]}
            )
        sums = {name: own + two.sums[name] for name, own in one.sums.items()}
        sums["weighted"] += two.sums["weight"] * (two.centre - one.centre)
        return Totals(one.centre, sums, one.flags | two.flags)


class SpreadGroup(NamedTuple):
    """What is known so far of a group whose strata lie in several tasks."""

    totals: Totals
    summaries: dict[int, Centred]
    """Of its units, per sample."""

    def merge(self, other: "SpreadGroup") -> "SpreadGroup":
        return SpreadGroup(self.totals.merge(other.totals), merged(self.summaries, other.summaries))


class UnitColumns(NamedTuple):
    """The units of some groups, with a - centre b in place of their influence values."""

    units: Units
    b: np.ndarray

    @np.errstate(divide="ignore", invalid="ignore")
    def influence(self, gaps: np.ndarray, weights: np.ndarray) -> Units:
        """The units' influence, given by how much each mean exceeds its centre, and its weight."""
        at = self.units.groups
        centred = self.units.influence - self.b[:, None] * gaps[at]
        return self.units._replace(influence=centred / weights[at])


@dataclass(frozen=True)
class Averaging:
    average: Average
    units: UnitKind
    time: TimeOrder | None = None

    def weights(
        self, masses: Callable[[], np.ndarray], degrees: Sequence[int], told: np.ndarray
    ) -> np.ndarray:
        """The strata's weights, from their `masses_of` and any that a design `told` of their
        tuples.
        """
        if self.average == "groups":
            return np.ones(len(told))
        own = masses()
        if self.average == "rows":
            return own[:, :, 1].sum(axis=1)
        with np.errstate(over="ignore"):
            product = np.prod([own[:, k, d] for k, d in enumerate(degrees)], axis=0)
        return np.where(np.isnan(told), product, told)

    def of_strata(
        self, strata: StrataValues, groups: np.ndarray, tags: np.ndarray, totals: Totals
    ) -> UnitColumns:
        used = np.flatnonzero(strata.weights > 0)
        weights, at = strata.weights[used], groups[used]
        gaps = weights[:, None] * (strata.values[used] - totals.centre[at])
        shape = len(totals.centre), 1
        return UnitColumns(Units(at, np.zeros(len(at), np.uint8), gaps, tags[used], shape), weights)

    def of_rows(
        self,
        strata: StrataValues,
        groups: np.ndarray,
        rows: RowInfluence,
        totals: Totals,
        unbiased: bool,
    ) -> UnitColumns:
        """Rows as units. If `unbiased`, the squares of a stratum's rows add up to its variance."""
        weights, at = strata.weights[rows.strata], groups[rows.strata]
        gaps, b = weights[:, None] * rows.influence, np.zeros(len(at))
        if self.average == "tuples":  # a row also adds to the weight of its stratum
            b = weights * rows.shares
            gaps += b[:, None] * (strata.values[rows.strata] - totals.centre[at])
        elif unbiased:
            gaps *= np.sqrt(np.nan_to_num(bessel(strata.sizes)))[rows.strata, rows.samples, None]
        shape = len(totals.centre), strata.sizes.shape[1]
        return UnitColumns(Units(at, rows.samples, gaps, rows.tags, shape), b)

    def _dependence(self, statistics: int, correlated: bool) -> Dependence:
        if self.time is not None:
            return self.time
        tagged = self.units == "clusters" or (self.units == "strata" and correlated)
        return Clusters(most_tags(2 * statistics)) if tagged else Dependence()

    def spread(
        self, totals: Totals, columns: UnitColumns, group: int, correlated: bool
    ) -> SpreadGroup:
        """What a task passes on of a group that other tasks have strata of too."""
        totals, (units, b), summaries = totals.taken(slice(group, group + 1)), columns, {}
        dependence = self._dependence(units.influence.shape[1], correlated)
        for k in range(units.shape[1]):
            if len(own := np.flatnonzero((units.groups == group) & (units.samples == k))):
                both = np.stack(np.broadcast_arrays(b[own, None], units.influence[own]), axis=-1)
                tags = units.tags[own] if dependence.tagged and units.tags is not None else None
                summary, weight = (
                    Summary.of(dependence, k, both, tags),
                    totals.sums["weight"].item(),
                )
                summaries[k] = Centred(summary, totals.centre[0], weight, shift_of_weighted)
        return SpreadGroup(totals, summaries)

    def finish_spread(
        self, statistic: BoundStatistic, spread: SpreadGroup
    ) -> tuple[ResultRows, Influence]:
        totals, (mean,) = spread.totals, spread.totals.mean
        direction = np.tile([0, 1 / totals.sums["weight"].item()], (len(mean), 1))
        summaries = [spread.summaries[k].about(mean) for k in sorted(spread.summaries)]
        powers = [own.powers(direction).as_one_group() for own in summaries]
        influence = {
            k: own.influence(own, direction) for k, own in enumerate(summaries) if own.by_tag
        }
        found = self._estimate(statistic, totals, powers)
        if self.units == "strata":
            found = self._by_clusters(statistic, found, powers[0])
        elif influence:
            error = self._dependence(len(mean), False).error(
                influence, ["every stratum"] * len(powers)
            )
            found = revised(statistic, found, error._replace(warnings=()))
        return self._judged(statistic, found), influence

    def finish(
        self, statistic: BoundStatistic, totals: Totals, units: Units
    ) -> tuple[ResultRows, Units | None]:
        """The results of whole groups that each have a defined stratum, and their sums by
        cluster.
        """
        together = None if self.units == "rows" else units.by_tag()
        powers = (together or units).powers()
        found = self._estimate(statistic, totals, powers)
        if together is not None:
            found = self._by_clusters(statistic, found, powers[0])
        elif self.time is not None:
            lengths = np.tile(self.time.lengths, (units.shape[0], 1))
            found = revised(statistic, found, serial_error(units, self.time, lengths))
        return self._judged(statistic, found), together

    def _estimate(
        self, statistic: BoundStatistic, totals: Totals, powers: list[Powers]
    ) -> Estimate:
        sums = dict(totals.sums)
        weight, drawn, lone, tuples = (
            sums.pop(name) for name in ("weight", "drawn", "lone", "tuples")
        )
        found = estimate_from(totals.mean, sums.pop("sizes"), tuples[:, 0], powers)
        if self.units == "rows" and self.average != "tuples":  # each stratum's own variance counts
            factor = np.where(lone > 0, np.nan, 1.0)
            variance, covariance = weighed([(factor, own) for own in powers])
            found = replace(found, data_variance=variance, data_covariance=covariance)
        del sums["weighted"]
        return replace(
            found,
            n_total=tuples[:, 1],
            counts={name: own.astype(np.int64) for name, own in sums.items()},
            flags=totals.flags,
            mc_variance=drawn / weight**2,
            units="rows of fixed groups" if self.units == "rows" else "",
        )

    def _by_clusters(self, statistic: BoundStatistic, found: Estimate, sums: Powers) -> Estimate:
        error = error_of_sums(sums)
        if self.units == "strata":
            error = error._replace(units="groups", clusters=None)
        return revised(statistic, found, error)

    def _judged(self, statistic: BoundStatistic, found: Estimate) -> ResultRows:
        """The strata's values hold the noise of any draw, so their variance includes it."""
        low, high = statistic.bounds
        inside = np.where(found.mc_variance == 0, np.clip(found.value, low, high), found.value)
        data = np.maximum(found.data_variance - found.mc_variance, 0)
        rounding = np.sqrt(data) < _ROUNDING * np.abs(found.value)
        found = replace(found, value=inside, data_variance=np.where(rounding, 0.0, data))
        return judged(statistic, found, Status(np.zeros(found.value.shape, bool), True))


def masses_of(
    sizes: np.ndarray, parts: np.ndarray | None, weights: np.ndarray | None, degree: int
) -> np.ndarray:
    """Per stratum and sample, the weight of all sets of 0, 1, ... `degree` rows.

    A set weighs the product of its rows' weights. `parts` numbers each row's stratum and sample.
    """
    if parts is None or weights is None:
        masses = np.ones((degree + 1, *sizes.shape))
        for d in range(1, degree + 1):
            masses[d] = masses[d - 1] * np.maximum(sizes - (d - 1), 0) / d
        return np.moveaxis(masses, 0, -1)
    masses = np.zeros((sizes.size, degree + 1))
    masses[:, 0] = 1
    _add_rows(masses, read_only(parts), read_only(weights))
    return masses.reshape(*sizes.shape, -1)


def merged_masses(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The masses of one stratum, from those of two parts of its rows."""
    return np.array([[np.convolve(a, b)[: len(a)] for a, b in zip(one[0], other[0])]])


@compiled
def _add_rows(masses: np.ndarray, parts: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(parts)):
        for d in range(masses.shape[1] - 1, 0, -1):
            masses[parts[i], d] += masses[parts[i], d - 1] * weights[i]

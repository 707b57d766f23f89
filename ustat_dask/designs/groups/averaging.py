"""One result from the strata of each group: the mean of their values U, with weights w.

A unit of the error has the columns (b, a), and the influence (a - mean b) / (the sum of w). If the
strata are sampled, each is a unit with b = w and a = w U. If they are fixed, their rows are.
With clusters, a stratum that lies in one is sampled with it, and any other is fixed.
Times are as clusters, except that a stratum which spans several counts as well as its rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ..._utils.errors import BadValue, present
from ..._utils.hashing import unpacked
from ..._utils.jit import compiled, read_only
from ..._utils.sorting import grouped
from ..._utils.sums import merged, segment_numbers, sums_before, sums_by
from ...inference.crossed import Crossed, crossed_error
from ...inference.dependence import Clusters, Dependence, most_tags, revised
from ...inference.estimate import Estimate, Status
from ...inference.moments import Powers, bessel
from ...inference.result_rows import ResultRows, judged
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Centred, Summary, as_one_half, shift_of_weighted
from ...inference.tag_sums import TAGS_PER_BUCKET, Influence, TagSums
from ...inference.tails import Tails
from ...inference.time_order import TimeOrder, serial_error
from ...inference.units import DataError, Units, error_of_sums, weighed
from .each_group import estimate_from

Average = Literal["groups", "rows", "tuples"]
UnitKind = Literal["strata", "clusters", "rows"]
_ROUNDING = 1e-14
_MOST_DECADES = 140
_LEAST_SEEN = 0.25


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
    null_variance: np.ndarray
    spans: np.ndarray
    """Of shape (strata, ways): whether its rows lie in several clusters."""

    @property
    def are_fixed(self) -> np.ndarray:
        """With clusters, whether each lies in no one cluster of any kind."""
        return np.asarray(self.spans.any(axis=1) & self.spans.all(axis=1))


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
            "null": weights**2 * strata.null_variance,
            "hidden": strata.weights * strata.are_fixed / np.maximum(strata.sizes.min(axis=1), 1),
            "spans": strata.spans * used[:, None],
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
    summaries: dict[tuple[int, int], Centred]
    """Of its units, per way and sample."""

    def merge(self, other: "SpreadGroup") -> "SpreadGroup":
        return SpreadGroup(self.totals.merge(other.totals), merged(self.summaries, other.summaries))


class UnitColumns(NamedTuple):
    """The units of some groups, with a - centre b in place of their influence values."""

    units: Units
    b: np.ndarray
    folded: bool = False
    """Whether some of the tags are those of buckets."""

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
    dependence: Dependence
    """How the units depend on each other."""

    def ways(self, tags: np.ndarray) -> list[np.ndarray]:
        """The tags of each way in which rows are added up by cluster."""
        return unpacked(tags) if isinstance(self.dependence, Crossed) else [tags]

    def spans(self, tag_ends: np.ndarray) -> np.ndarray:
        """Per stratum and way, whether its rows lie in several clusters."""
        in_all, in_any = tag_ends[2:]
        return np.column_stack(self.ways(in_all ^ in_any)) != 0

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
        units = Units(at, np.zeros(len(at), np.uint8), gaps, tags[used], shape, weights)
        return UnitColumns(units, weights)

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

    def of_clusters(
        self,
        strata: StrataValues,
        groups: np.ndarray,
        tags: np.ndarray,
        spans: np.ndarray,
        rows: RowInfluence | None,
        totals: Totals,
    ) -> UnitColumns:
        """The strata that lie in the cluster of their tag, and the rows of the others."""
        inside = strata._replace(
            weights=np.where(spans & ~np.bool_(self.dependence.in_time), 0, strata.weights)
        )
        whole, b, _ = self.of_strata(inside, groups, tags, totals)
        if rows is None:
            return UnitColumns(whole, b)
        kept = np.flatnonzero(spans[rows.strata])
        rows = RowInfluence(*(own[kept] for own in rows))
        split, of_rows, _ = self.of_rows(strata, groups, rows, totals, False)
        if self.average != "tuples":
            # A sampled stratum's rows share its gap from the mean. Without that, a small stratum
            # would hide most of what they have in common with the rows of others.
            of_rows = strata.weights[rows.strata] * rows.shares * ~strata.are_fixed[rows.strata]
            gaps = of_rows[:, None] * (strata.values - totals.centre[groups])[rows.strata]
            split = split._replace(influence=split.influence + gaps)
        at = rows.strata * split.shape[1] + rows.samples
        shares = strata.weights[rows.strata] * rows.shares / np.bincount(at, rows.shares)[at]
        units = Units(
            np.append(whole.groups, split.groups),
            np.append(whole.samples, split.samples),
            np.concatenate([whole.influence, split.influence]),
            np.append(present(whole.tags), present(split.tags)),
            split.shape,
            np.append(b, shares),
        )
        return UnitColumns(units, np.append(b, of_rows))

    def _summed_by(self, statistic: BoundStatistic, correlated: bool) -> Dependence:
        """What keeps the sums of one way."""
        if not self.dependence.in_time and (self.units == "clusters" or correlated):
            return Clusters(most_tags(max(statistic.width, 2 * statistic.means_shape[0])))
        return self.dependence

    def spread(
        self,
        statistic: BoundStatistic,
        totals: Totals,
        ways: Sequence[UnitColumns],
        group: int,
        correlated: bool,
    ) -> SpreadGroup:
        """What a task passes on of a group that other tasks have strata of too."""
        totals, summaries = totals.taken(slice(group, group + 1)), {}
        centre, weight = totals.centre[0], totals.sums["weight"].item()
        for way, (units, b, folded) in enumerate(ways):
            kind = self._summed_by(statistic, correlated)
            kind = (
                replace(kind, surely_more=True) if folded and isinstance(kind, Clusters) else kind
            )
            for k in range(units.shape[1]):
                if len(at := np.flatnonzero((units.groups == group) & (units.samples == k))):
                    own = units.taken(at)
                    both = np.stack(np.broadcast_arrays(b[at, None], own.influence), axis=-1)
                    summary = Summary.of(kind, k, both, None)
                    if kind.tagged:
                        by_tag = kind.sums(k, present(own.tags), both, own.shares)
                        summary = summary._replace(by_tag=by_tag)
                    summaries[way, k] = Centred(summary, centre, weight, shift_of_weighted)
        return SpreadGroup(totals, summaries)

    def finish_spread(
        self, statistic: BoundStatistic, spread: SpreadGroup
    ) -> tuple[ResultRows, Influence]:
        totals, (mean,) = spread.totals, spread.totals.mean
        direction = np.tile([0, 1 / totals.sums["weight"].item()], (len(mean), 1))
        powers, ways = [], defaultdict[int, dict[int, TagSums]](dict)
        for way, k in sorted(spread.summaries):
            summary = spread.summaries[way, k].about(mean)
            powers.append(summary.powers(direction, self.units == "strata").as_one_group())
            if summary.by_tag is not None:
                ways[way][k] = as_one_half(summary.by_tag.centred_along(0 * direction, direction))
        kind, names = self._summed_by(statistic, False), ["the table"] * len(statistic.degrees)
        errors = [kind.error(own, names) for own in ways.values()] if kind.tagged else []
        return self._finished(statistic, totals, powers, errors), ways[0]

    def finish(
        self, statistic: BoundStatistic, totals: Totals, ways: Sequence[Units]
    ) -> ResultRows:
        """The results of whole groups that each have a defined stratum."""
        units, kind = ways[0], self._summed_by(statistic, False)
        if isinstance(kind, TimeOrder):
            errors = [serial_error(units, kind, np.tile(kind.lengths, (units.shape[0], 1)))]
        else:
            errors = list(map(kind.of_units, ways)) if kind.tagged else []
        powers = (errors[0].influence[:1] if self.units == "clusters" else []) or units.powers()
        return self._finished(statistic, totals, powers, errors)

    def as_units(self, statistic: BoundStatistic, columns: UnitColumns, units: Units) -> Units:
        """The units, all in buckets if some are."""
        kind = self._summed_by(statistic, False)
        if not (columns.folded and isinstance(kind, Clusters)):
            return units
        return units._replace(
            tags=present(units.tags) & np.uint64(kind.most // TAGS_PER_BUCKET - 1)
        )

    def _finished(
        self,
        statistic: BoundStatistic,
        totals: Totals,
        powers: list[Powers],
        errors: Sequence[DataError],
    ) -> ResultRows:
        """From the powers of the units, and the error of each way if they depend on each other."""
        found = self._estimate(statistic, totals, powers)
        if not errors and self.units == "strata":
            errors = [error_of_sums(powers[0])._replace(clusters=None)]
        if not errors:
            return self._judged(statistic, found)
        error = errors[0] if len(errors) == 1 else crossed_error(errors, totals.sums["spans"] == 0)
        if self.units == "clusters":  # strata and rows are mixed, so their own moments tell nothing
            unknown = np.broadcast_to(error.variance, found.value.shape)
            found = replace(found, data_variance=unknown, tails=Tails.plain(found.value.shape))
        if self.units == "clusters" and self.dependence.in_time:
            fewer = np.maximum(totals.sums["groups_used"] - 1, 1)
            error = error._replace(freedom=np.minimum(error.freedom, fewer))
        elif self.units == "clusters" and self.average != "tuples":
            # A fixed stratum of m rows takes 1 / m of each one's influence into its own value.
            factor = 1 / np.maximum(1 - totals.sums["hidden"] / totals.sums["weight"], _LEAST_SEEN)
            error = error._replace(tails=error.tails.inflated(factor))
        return self._judged(statistic, revised(found, error._replace(warnings=())))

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
        null_variance = sums.pop("null") / weight**2
        del sums["weighted"], sums["spans"], sums["hidden"]
        return replace(
            found,
            n_total=tuples[:, 1],
            counts={name: own.astype(np.int64) for name, own in sums.items()},
            flags=totals.flags,
            mc_variance=drawn / weight**2,
            null_variance=null_variance,
            units="rows of fixed groups" if self.units == "rows" else "",
        )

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


@_add_rows.in_numpy(30)
def _(masses: np.ndarray, parts: np.ndarray, weights: np.ndarray) -> None:
    (weights,), edges = grouped([weights], parts, len(masses))
    parts, before = segment_numbers(edges), np.ones(len(weights))
    for d in range(1, masses.shape[1]):
        masses[:, d] = np.bincount(parts, before * weights, len(masses))
        before = sums_before(before * weights, edges)

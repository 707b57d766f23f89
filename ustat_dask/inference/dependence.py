"""Kinds of error: which rows may depend on each other, and the variance that follows.

Unless its rows are independent, a run gives each row a tag, and sums the
influence values by tag. The sums have the shape (tags, halves, statistics). A design that sees
influence values with noise gives two independent halves, whose product is free of that noise.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import fft

from .._utils.hashing import numbered
from .._utils.jit import compiled, read_only
from .._utils.messages import counted
from .doubts import FEW_CLUSTERS, Doubt, flagged
from .estimate import Estimate
from .moments import Powers, are_compared, bessel
from .statistic import BoundStatistic
from .tag_sums import TAGS_PER_BUCKET, TagSums
from .tails import Tails, tails_of

MOST_CLUSTERS = 2**18
"""More are joined in buckets. Independent clusters stay independent when they are joined."""
MOST_COSINES = 256
_LEAST_CLUSTERS = 2**8
_SUMS_BYTES = 32 * 2**20
_LEAST_RUNS, _MOST_RUNS = 2**10, 2**14
_MARKS_PER_TAG = 4
_UNLIMITED = 2**62

Influence = Mapping[int, TagSums]
"""Per sample, the sums of its influence values by tag."""


class DataError(NamedTuple):
    variance: np.ndarray
    raw_variance: np.ndarray
    """With the noise of a sampled design left in."""
    freedom: np.ndarray | float
    influence: list[Powers]
    """Of the sums over independent units."""
    tails: Tails
    sizes: Sequence[int | np.ndarray]
    """Per sample, the independent units that it holds."""
    units: str
    cautions: tuple[str, ...] = ()
    covariance: np.ndarray | None = None
    doubts: np.ndarray | int = 0
    clusters: float | np.ndarray | None = None
    """Their number, or NaN if they are too many to count."""


@dataclass(frozen=True)
class Dependence:
    """Independent rows: they carry no tag, and their moments give the error."""

    tagged: ClassVar[bool] = False

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        """Of some values of sample k."""
        counts = np.broadcast_to(1.0 if rows is None else rows, len(tags))
        return TagSums(tags, counts, values, _UNLIMITED)

    def units(self, k: int, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, Self]:
        """For a design that adds up rows before `sums` does.

        It numbers the rows that may be added, and gives a tag for each number, and the kind of
        error that should get their sums.
        """
        return np.arange(len(tags), dtype=np.int32), tags, self

    def for_width(self, width: int) -> Self:
        """The same, for a statistic of so many columns."""
        return self

    def sketch(self, tags: np.ndarray | None) -> np.ndarray:
        """What a design that reads the rows twice can note of their tags. Sketches merge by |."""
        return np.zeros(0, bool)

    def knowing(self, sketch: np.ndarray) -> Self:
        """The same kind of error, with any work spared that a sketch of all tags shows needless."""
        return self

    def shortened(self, tags: np.ndarray) -> np.ndarray:
        """As few bytes of the tags as their sums need."""
        return tags

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        raise TypeError("the error of independent rows comes from their moments")


@dataclass(frozen=True)
class EachRow(Dependence):
    """The tag is a row's stored position, and no two rows are ever added."""

    tagged = True


def revised(
    statistic: BoundStatistic, found: Estimate, error: DataError, holds_the_draw: bool = False
) -> Estimate:
    """The estimate with this error in place of that of independent rows."""
    drawn = found.mc_variance if holds_the_draw else 0.0
    raw = np.maximum(error.raw_variance - drawn, 0)
    variance = np.where(error.variance > drawn, error.variance - drawn, raw)
    # Where no row has any influence, the sums by tag hold nothing but rounding.
    still = (found.data_variance == 0) & (found.mc_variance == 0) & ~np.isnan(variance)
    tails = error.tails
    if statistic.weighted:  # a variance that rests on few rows rests on few units
        tails = tails._replace(freedom=np.minimum(tails.freedom, found.tails.freedom))
    counts, covariance = dict(found.counts), error.covariance
    if error.clusters is not None:
        counts["clusters"] = error.clusters
    if covariance is not None and holds_the_draw:
        covariance = covariance - found.mc_covariance
    return replace(
        found,
        counts=counts,
        data_covariance=covariance,
        doubts=found.doubts | error.doubts,
        data_variance=np.where(still, 0.0, variance),
        raw_variance=None if found.raw_variance is None else raw,
        data_freedom=error.freedom,
        tails=tails,
        effective_sizes=list(map(np.minimum, found.effective_sizes or found.sizes, error.sizes)),
        units=error.units,
        cautions=(*found.cautions, *error.cautions),
    )


def most_tags(width: int) -> int:
    """How many a task keeps apart, for so many columns. It is a power of two."""
    fitting = _SUMS_BYTES // (8 * (2 * width + 4))
    return min(max(2 ** int(math.log2(fitting)), _LEAST_CLUSTERS), MOST_CLUSTERS)


@dataclass(frozen=True)
class Clusters(Dependence):
    """Rows that share a tag may depend on each other, within a sample and across samples."""

    tagged = True
    most: int
    surely_more: bool = False

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        if self.surely_more:
            return TagSums.of_buckets(tags, values, self.most, rows)
        return TagSums.of(tags, values, self.most, rows)

    def units(self, k: int, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, Self]:
        numbers, first = numbered(read_only(tags.astype(np.uint64, copy=False)))
        if len(first) <= self.most:
            return numbers, tags[first], self
        buckets = np.arange(self.most // TAGS_PER_BUCKET, dtype=np.uint64)
        return (tags & buckets[-1]).astype(np.int32), buckets, replace(self, surely_more=True)

    def for_width(self, width: int) -> Self:
        return replace(self, most=most_tags(width))

    def sketch(self, tags: np.ndarray | None) -> np.ndarray:
        """A mark for the low bits of each tag. There are no more marks than clusters."""
        assert tags is not None
        marks = np.zeros(_MARKS_PER_TAG * self.most, bool)
        _mark(marks, read_only(tags))
        return marks

    def knowing(self, sketch: np.ndarray) -> Self:
        return replace(self, surely_more=int(np.count_nonzero(sketch)) > self.most)

    def shortened(self, tags: np.ndarray) -> np.ndarray:
        """There are 2^16 buckets at most."""
        return tags.astype(np.uint16) if self.surely_more else tags

    @np.errstate(over="ignore", invalid="ignore")
    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        """Obuchowski's (1997) variance, for any number of samples."""
        parts = [influence[k] for k in sorted(influence)]
        whole = reduce(TagSums.merge, parts)
        if whole.folded:
            parts = [own.in_buckets() for own in parts]
        together, *apart = (own.sums[own.rows > 0] for own in (whole, *parts))
        weighted = [(bessel(len(together)), together)]
        weighted += [(bessel(len(sums)) - bessel(len(together)), sums) for sums in apart]
        variance, raw = np.sum([factor * _products(sums) for factor, sums in weighted], axis=0)
        powers = [_powers(together)]
        tails = tails_of(powers, [_powers(own) for own in apart])
        cautions = tuple(
            f"{name} lies in one cluster, so there is no error bar, and the errors are NaN"
            for name, own in zip(names, apart)
            if len(own) < 2
        )
        count, sizes = len(together), list(map(len, apart))
        units = f"over {self.most:,} clusters" if whole.folded else counted(count, "cluster")
        return DataError(
            variance,
            raw,
            max(count - 1, 1),
            powers,
            tails,
            sizes,
            units,
            cautions,
            _covariance(weighted),
            doubts_of_clusters(count, min(sizes)),
            math.nan if whole.folded else count,
        )


def doubts_of_clusters(count: int | np.ndarray, least_in_a_sample: int | np.ndarray) -> np.ndarray:
    few = (count < FEW_CLUSTERS) & (least_in_a_sample > 1)
    return flagged(Doubt.ONE_CLUSTER, least_in_a_sample == 1) | flagged(Doubt.FEW_CLUSTERS, few)


@dataclass(frozen=True)
class TimeOrder(Dependence):
    """The tag is a row's position in time, and rows near each other may be correlated.

    The variance is the mean square of the lowest cosine sums of the influence values (Lazarus,
    Lewis, Stock and Watson 2018). Those vary slowly, so runs of rows are added up first.
    """

    tagged = True
    series: tuple[int, ...]
    """Per sample. The classes of one table are one series, and series are independent."""
    lengths: tuple[int, ...]
    """Per series, with the rows that were dropped."""
    most: int
    description: ClassVar[str] = "rows in time order"

    def runs(self, series: int) -> int:
        return min(self.lengths[series], max(self.most, _LEAST_RUNS), _MOST_RUNS)

    def run_of(self, series: int, positions: np.ndarray) -> np.ndarray:
        return positions * np.uint64(self.runs(series)) // np.uint64(self.lengths[series])

    def start_of(self, series: int, runs: np.ndarray) -> np.ndarray:
        """The first position in each."""
        count = np.uint64(self.runs(series))
        return (runs * np.uint64(self.lengths[series]) + count - np.uint64(1)) // count

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        return TagSums.of(self.run_of(self.series[k], tags), values, _MOST_RUNS, rows)

    def units(self, k: int, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray, Self]:
        numbers, first = numbered(read_only(self.run_of(self.series[k], tags)))
        return numbers, tags[first], self

    def for_width(self, width: int) -> Self:
        return replace(self, most=most_tags(width))

    def cosines(self, influence: Influence, series: int) -> tuple[np.ndarray, np.ndarray, int]:
        """The cosine sums of a series, the sums by run behind them, and how many are due."""
        runs = np.zeros((self.runs(series), *influence[0].sums.shape[1:]))
        filled = np.zeros(len(runs), bool)
        for k, own in influence.items():
            if self.series[k] == series:
                runs[own.tags.astype(np.int64)] += own.sums
                filled[own.tags.astype(np.int64)] = True
        kept, count = _without_long_gaps(filled, self.lengths[series])
        return fft.dct(runs[kept], axis=0)[1 : count + 1] / math.sqrt(2), runs[kept], count

    @np.errstate(over="ignore", invalid="ignore", divide="ignore")
    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        """Several groups with the same rows may come as one more axis before the statistics."""
        counts, products, stretches, cautions, weighted = [], [], [], [], []
        for series in range(len(self.lengths)):
            cosines, runs, count = self.cosines(influence, series)
            if len(runs) < 2:
                name = names[self.series.index(series)]
                cautions.append(f"the rows of {name} span too little time for an error bar")
            counts.append(count)
            products.append(_products(cosines) / len(cosines))
            weighted.append((np.divide(1, len(cosines)), cosines))
            # Stretches as long as the shortest wave are nearly independent.
            starts = np.unique(np.arange(count + 1) * len(runs) // (count + 1))
            stretches.append(_powers(np.add.reduceat(runs, starts)))
        variance, raw = np.sum(products, axis=0)
        welch = sum((own[1] / raw) ** 2 / count for own, count in zip(products, counts))
        freedom = np.where(raw > 0, np.divide(1, welch), min(counts))
        sizes = [counts[series] for series in self.series]
        tails, units = tails_of(stretches), self.description
        return DataError(
            variance,
            raw,
            freedom,
            stretches,
            tails,
            sizes,
            units,
            (*cautions,),
            _covariance(weighted),
        )


def positions_in_time(times: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For series that lie between these edges: each row's position, and the length of each.

    Rows of one time share a position, so the order in which they are stored has no say.
    """
    series = np.arange(len(edges) - 1).repeat(np.diff(edges))
    same_series, order = series[1:] == series[:-1], np.arange(len(times))
    if (same_series & (times[1:] < times[:-1])).any():
        order = np.lexsort((times, series))
    is_new = np.append(True, ~same_series | (times[order][1:] != times[order][:-1]))
    lengths = np.bincount(series[is_new], minlength=len(edges) - 1)
    positions = np.empty(len(times), np.uint64)
    positions[order] = is_new.cumsum() - 1 - (lengths.cumsum() - lengths)[series]
    return positions, lengths


def cosines_for(rows: float | np.ndarray, runs: int | np.ndarray) -> np.ndarray:
    """How many give the variance of so many rows, which were added up in so many runs."""
    count = np.clip(np.floor(0.4 * np.cbrt(rows) ** 2 + 1e-9), 2, MOST_COSINES)
    return np.maximum(np.minimum(count, runs - 1), 1).astype(int)


def _without_long_gaps(filled: np.ndarray, length: int) -> tuple[np.ndarray, int]:
    """The runs to keep, and the number of cosines for them.

    Cosines too slow for the rows that are there would all say the same. So every gap longer than
    the shortest wave is closed, until none is left.
    """
    kept = np.arange(len(filled))
    while True:
        count = int(cosines_for(length * len(kept) / len(filled), len(kept)))
        gaps = np.cumsum(filled[kept])
        long = ~filled[kept] & (np.bincount(gaps, ~filled[kept])[gaps] > len(kept) / (count + 1))
        if not long.any():
            return kept, count
        kept = kept[~long]


@compiled
def _mark(marks: np.ndarray, tags: np.ndarray) -> None:
    for i in range(len(tags)):
        marks[tags[i] & np.uint64(len(marks) - 1)] = True


def _covariance(weighted: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """From factors and sums, as `_products` gives the variance."""
    if not are_compared(weighted[0][1].shape[-1]):
        return None
    one_order = np.sum(
        [by * np.einsum("t...a,t...b->...ab", own[:, 0], own[:, -1]) for by, own in weighted], 0
    )
    return (one_order + one_order.swapaxes(-1, -2)) / 2


def _products(sums: np.ndarray) -> np.ndarray:
    """The sum of the products of the halves, and that of the squares of their mean."""
    return np.array([(sums[:, 0] * sums[:, -1]).sum(axis=0), (sums.mean(axis=1) ** 2).sum(axis=0)])


def _powers(sums: np.ndarray) -> Powers:
    return Powers.of(sums.mean(axis=1).reshape(len(sums), -1))

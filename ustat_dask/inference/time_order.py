"""The error of rows in time order, for one series or for those of many groups."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from scipy import fft

from .._utils.errors import present
from .._utils.hashing import combined, numbered
from .._utils.jit import read_only
from .._utils.sorting import group_by
from .._utils.sums import sums_by
from .dependence import AddUp, Dependence, most_tags
from .moments import Powers, are_compared
from .tag_sums import Influence, TagSums
from .tails import Tails, tails_of
from .units import DataError, Units

MOST_COSINES = 256
LEAST_RUNS, MOST_RUNS = 2**10, 2**14
_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True)
class TimeOrder(Dependence):
    """The tag is a row's position in time, and rows near each other may be correlated.

    The variance is the mean square of the lowest cosine sums of the influence values (Lazarus,
    Lewis, Stock and Watson 2018). Those vary slowly, so runs of rows are added up first.
    """

    tagged = in_time = True
    series: tuple[int, ...]
    """Per sample. The classes of one table are one series, and series are independent."""
    lengths: tuple[int, ...]
    """Per series, with the rows that were dropped."""
    most: int
    description: ClassVar[str] = "rows in time order"

    def runs(self, series: int) -> int:
        return min(self.lengths[series], max(self.most, LEAST_RUNS), MOST_RUNS)

    def run_of(self, series: int, positions: np.ndarray) -> np.ndarray:
        return positions * np.uint64(self.runs(series)) // np.uint64(self.lengths[series])

    def start_of(self, series: int, runs: np.ndarray) -> np.ndarray:
        """The first position in each."""
        count = np.uint64(self.runs(series))
        return (runs * np.uint64(self.lengths[series]) + count - np.uint64(1)) // count

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        return TagSums.of(self.run_of(self.series[k], tags), values, MOST_RUNS, rows)

    def sums_by_unit(self, k: int, tags: np.ndarray, add_up: AddUp) -> TagSums:
        numbers, first = numbered(read_only(self.run_of(self.series[k], tags)))
        return self.sums(k, tags[first], *add_up(numbers, len(first)))

    def for_width(self, width: int) -> Self:
        return replace(self, most=most_tags(width))

    def cosines(self, influence: Influence, series: int) -> tuple[np.ndarray, np.ndarray, int]:
        """The cosine sums of a series, the sums by run behind them, and how many are due."""
        runs = np.zeros((self.runs(series), *next(iter(influence.values())).sums.shape[1:]))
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
        counts, products, stretches, warnings, weighted = [], [], [], [], []
        for series in range(len(self.lengths)):
            cosines, runs, count = self.cosines(influence, series)
            if len(runs) < 2:
                name = names[self.series.index(series)]
                warnings.append(f"the rows of {name} span too little time for an error bar")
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
        tails = Tails(*(own.reshape(raw.shape) for own in tails_of(stretches)))
        units = self.description
        return DataError(
            variance,
            raw,
            freedom,
            stretches,
            tails,
            sizes,
            units,
            (*warnings,),
            _covariance(weighted),
        )


def positions_in_time(times: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position, and each series' length, for series that lie between these edges.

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


def serial_error(units: Units, order: TimeOrder, lengths: np.ndarray) -> DataError:
    """The tags are positions, and `lengths` has those of each group's series."""
    shape = units.shape[0], units.influence.shape[1]
    variance, freedom, *tails = np.full((2 + len(Tails._fields), *shape), np.nan)
    covariance = np.full((*shape, shape[1]), np.nan) if are_compared(shape[1]) else None
    sizes = np.ones((units.shape[1], shape[0], 1))
    for groups, own in _serial_errors(units, order, lengths):
        variance[groups], freedom[groups] = own.variance, own.freedom
        for of_all, of_these in zip(tails, own.tails):
            of_all[groups] = of_these.reshape(len(groups), -1)
        sizes[:, groups] = np.array(own.sizes)[:, None, None]
        if covariance is not None:
            covariance[groups] = own.covariance
    return DataError(
        variance,
        variance,
        freedom,
        [],
        Tails(*tails),
        list(sizes),
        order.description,
        (),
        covariance,
    )


def _serial_errors(
    units: Units, order: TimeOrder, lengths: np.ndarray
) -> Iterator[tuple[np.ndarray, DataError]]:
    """Groups whose series are equally long share their cosines, so they are solved together."""
    kinds, _ = numbered(read_only(combined(list(lengths.T.astype(np.uint64)))))
    by_kind, kind_edges = group_by(kinds, kinds.max() + 1)
    places = np.argsort(by_kind)
    rows, edges = group_by(places[units.groups], len(places))
    for first, last in pairwise(kind_edges):
        own = replace(order, lengths=tuple(lengths[by_kind[first]].tolist()))
        values = sum(map(own.runs, range(len(own.lengths)))) * units.influence.shape[1]
        step = max(_VALUES_AT_ONCE // max(values, 1), 1)
        for top in range(first, last if all(own.lengths) else first, step):
            stop = min(top + step, last)
            batch = units.taken(rows[edges[top] : edges[stop]])
            batch = batch._replace(groups=places[batch.groups] - top)
            for which, error in _of_equal_series(batch, own, stop - top):
                yield by_kind[top + which], error


def _of_equal_series(
    units: Units, order: TimeOrder, count: int
) -> Iterator[tuple[np.ndarray, DataError]]:
    by_series, gappy, empty = {}, np.zeros(count, bool), np.zeros(count, bool)
    for series, length in enumerate(order.lengths):
        own, runs = np.take(order.series, units.samples) == series, order.runs(series)
        at = (
            order.run_of(series, present(units.tags)[own]).astype(np.int64) * count
            + units.groups[own]
        )
        sums = sums_by(at, units.influence[own], runs * count).reshape(runs, 1, count, -1)
        filled = np.bincount(at, minlength=runs * count).reshape(runs, count) > 0
        steps = np.arange(1, runs + 1)[:, None]
        longest = (steps - np.maximum.accumulate(steps * filled)).max(axis=0)
        gappy, empty = (
            gappy | (longest > runs / (cosines_for(length, runs) + 1)),
            empty | (longest == runs),
        )
        by_series[order.series.index(series)] = sums, filled

    def error(which: np.ndarray) -> DataError:
        influence = {}
        for k, (sums, filled) in by_series.items():
            runs = np.flatnonzero(filled[:, which].any(axis=1))
            influence[k] = TagSums(runs, runs, sums[:, :, which][runs], len(sums))
        return order.error(influence, [""] * len(order.series))

    # Long gaps are closed, which leaves such a group with cosines of its own.
    for which in np.flatnonzero(~gappy), *np.flatnonzero(gappy & ~empty)[:, None]:
        if len(which):
            yield which, error(which)


def _covariance(weighted: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """The covariance from factors and sums, as `_products` gives the variance."""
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

"""The errors of many groups at once, from the influence values of their units.

They are those that `moments` and `dependence` give for one group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._utils.hashing import combined, numbered
from .._utils.jit import per_row, read_only
from .._utils.sorting import group_by, grouped
from .._utils.sums import sums_by
from .dependence import DataError, TimeOrder, cosines_for, doubts_of_clusters
from .moments import Powers, are_compared, bessel
from .tag_sums import TagSums
from .tails import Tails, tails_of

_VALUES_AT_ONCE = 2**20


class Units(NamedTuple):
    """Rows, or sets of rows, with their influence values."""

    groups: np.ndarray
    samples: np.ndarray
    influence: np.ndarray
    """Of shape (units, statistics)."""
    tags: np.ndarray | None
    shape: tuple[int, int]
    """How many groups and samples there are."""

    @property
    def parts(self) -> np.ndarray:
        """A number for each group and sample."""
        return self.groups if self.shape[1] == 1 else self.groups * self.shape[1] + self.samples

    def taken(self, which: np.ndarray) -> "Units":
        tags = None if self.tags is None else self.tags[which]
        return Units(
            self.groups[which], self.samples[which], self.influence[which], tags, self.shape
        )

    def of_groups(self, chosen: np.ndarray) -> "Units":
        """Those of some groups, which are numbered anew."""
        if chosen.all():
            return self
        kept, shape = (
            self.taken(np.flatnonzero(chosen[self.groups])),
            (int(chosen.sum()), self.shape[1]),
        )
        return kept._replace(groups=(np.cumsum(chosen) - 1)[kept.groups], shape=shape)

    def by_tag(self) -> "Units":
        """Those of one group and tag added up, whatever their samples."""
        assert self.tags is not None
        numbers, first = numbered(read_only(combined([self.groups.astype(np.uint64), self.tags])))
        sums = sums_by(numbers, self.influence, len(first))
        samples = np.zeros(len(first), np.uint8)
        return Units(self.groups[first], samples, sums, self.tags[first], (self.shape[0], 1))

    def powers(self) -> list[Powers]:
        """Per sample, with the groups on the first axis of each array."""
        (groups, samples), width = self.shape, self.influence.shape[1]
        (values,), edges = grouped([self.influence], self.parts, groups * samples)
        powers = np.zeros((3, groups * samples, width))
        products = np.zeros((groups * samples, *[width * are_compared(width)] * 2))
        _powers(values.T.astype(float, order="C"), edges, powers, products)
        sums = np.diff(edges).astype(float), *powers, products
        sizes, roots, thirds, fourths, products = (
            own.reshape(groups, samples, *own.shape[1:]).swapaxes(0, 1) for own in sums
        )
        return [
            Powers(*own, products=products[k] if are_compared(width) else None)
            for k, own in enumerate(zip(sizes[..., None], roots, thirds, fourths))
        ]


def tails_of_groups(units: Sequence[Powers], samples: Sequence[Powers] | None = None) -> Tails:
    """`tails_of`, for powers that have the groups on their first axis."""
    shape = units[0].root.shape

    def flat(own: Powers) -> Powers:
        worth = own.size if own.weighted_size is None else own.weighted_size
        return Powers(*(np.broadcast_to(array, shape).ravel() for array in (*own[:4], worth)))

    tails = tails_of(list(map(flat, units)), samples and list(map(flat, samples)))
    return Tails(*(own.reshape(shape) for own in tails))


@np.errstate(over="ignore", invalid="ignore")
def weighed(terms: Sequence[tuple[np.ndarray, Powers]]) -> tuple[np.ndarray, np.ndarray | None]:
    """The variance and any covariance: some sums of squares, each with a factor for its group."""
    variance = np.sum([factor * own.root**2 for factor, own in terms], axis=0)
    each = [factor[..., None] * own.products for factor, own in terms if own.products is not None]
    return variance, np.sum(each, axis=0) if each else None


def error_of_sums(together: Powers, apart: Sequence[Powers] = ()) -> DataError:
    """Obuchowski's variance, from the clusters' sums: of all samples, and of each if several."""
    count = np.asarray(together.size)
    terms = [(bessel(count), together), *((bessel(p.size) - bessel(count), p) for p in apart)]
    variance, covariance = weighed(terms)
    sizes = [np.asarray(own.size) for own in apart or [together]]
    tails, doubts = (
        tails_of_groups([together], apart or None),
        doubts_of_clusters(count, np.min(sizes, 0)),
    )
    freedom = np.maximum(count - 1, 1)
    return DataError(
        variance, variance, freedom, [], tails, sizes, "clusters", (), covariance, doubts, count
    )


def cluster_error(units: Units, together: Units) -> DataError:
    """`together` is `units.by_tag()`."""
    samples = range(units.shape[1] if units.shape[1] > 1 else 0)
    apart = [units.taken(units.samples == k).by_tag().powers()[0] for k in samples]
    return error_of_sums(together.powers()[0], apart)


def serial_error(units: Units, order: TimeOrder, lengths: np.ndarray) -> DataError:
    """The tags are positions, and `lengths` has those of each group's series."""
    shape = units.shape[0], units.influence.shape[1]
    variance, freedom, skew, tail_freedom = np.full((4, *shape), np.nan)
    covariance = np.full((*shape, shape[1]), np.nan) if are_compared(shape[1]) else None
    sizes = np.ones((units.shape[1], shape[0], 1))
    for groups, own in _serial_errors(units, order, lengths):
        variance[groups], freedom[groups] = own.variance, own.freedom
        skew[groups], tail_freedom[groups] = (a.reshape(len(groups), -1) for a in own.tails)
        sizes[:, groups] = np.array(own.sizes)[:, None, None]
        if covariance is not None:
            covariance[groups] = own.covariance
    tails = Tails(skew, tail_freedom)
    return DataError(
        variance, variance, freedom, [], tails, list(sizes), order.description, (), covariance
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
    assert units.tags is not None
    by_series, gappy, empty = {}, np.zeros(count, bool), np.zeros(count, bool)
    for series, length in enumerate(order.lengths):
        own, runs = np.take(order.series, units.samples) == series, order.runs(series)
        at = order.run_of(series, units.tags[own]).astype(np.int64) * count + units.groups[own]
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


@per_row
def _powers(
    values: np.ndarray, edges: np.ndarray, powers: np.ndarray, products: np.ndarray
) -> None:
    """It fills in the three numbers of `Powers`, and any products. It centres `values`."""
    for part in range(len(edges) - 1):
        first, last = edges[part], edges[part + 1]
        for j in range(len(values) if last > first else 0):
            own, anchor = values[j, first:last], values[j, first]
            shift = distance = second = third = fourth = 0.0
            for i in range(len(own)):
                shift += own[i] - anchor
                distance += abs(own[i] - anchor)
            mean, inverse = anchor + shift / len(own), 1 / max(distance, 1e-300)
            for i in range(len(own)):
                own[i] -= mean
                z = own[i] * inverse
                second, third, fourth = second + z * z, third + z * z * z, fourth + z * z * z * z
            if second != 0:
                powers[0, part, j] = np.sqrt(second) / inverse
                powers[1, part, j] = third / (second * np.sqrt(second))
                powers[2, part, j] = fourth / second**2
            for earlier in range(min(j + 1, products.shape[2])):
                other, total = values[earlier, first:last], 0.0
                for i in range(len(own)):
                    total += own[i] * other[i]
                products[part, j, earlier] = products[part, earlier, j] = total

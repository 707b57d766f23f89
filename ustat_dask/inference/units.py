"""The variance of any number of groups, from the influence values of their independent units.

A unit is a row, a cluster, or a stratum that is averaged.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._utils.errors import present
from .._utils.hashing import combined, numbered
from .._utils.jit import in_place, read_only
from .._utils.sorting import grouped
from .._utils.sums import segment_numbers, sums_by
from .flags import FEW_CLUSTERS, Flag, flagged
from .moments import Powers, Weighting, are_compared, bessel, rest_of
from .tag_sums import TagSums
from .tails import Tails, inflation_of, tails_of


class DataError(NamedTuple):
    variance: np.ndarray
    raw_variance: np.ndarray
    """With the noise of a sampled design left in."""
    freedom: np.ndarray | float
    influence: list[Powers]
    """Of the sums over independent units: of all samples together, and then of each."""
    tails: Tails
    sizes: Sequence[int | np.ndarray]
    """Per sample, the independent units that it holds."""
    units: str
    warnings: tuple[str, ...] = ()
    covariance: np.ndarray | None = None
    flags: np.ndarray | int = 0
    clusters: float | np.ndarray | None = None
    """Their number, or NaN if they are too many to count."""

    def of_one_group(self) -> "DataError":
        """The error without the axis of the groups, of which there is one."""
        covariance = None if self.covariance is None else self.covariance[0]
        return self._replace(
            variance=self.variance[0],
            raw_variance=self.raw_variance[0],
            freedom=np.ravel(self.freedom).item(),
            influence=[own.of_one_group() for own in self.influence],
            tails=Tails(*(own[0] for own in self.tails)),
            sizes=[int(np.ravel(own)[0]) for own in self.sizes],
            covariance=covariance,
            flags=np.ravel(self.flags)[0],
            clusters=np.ravel(present(self.clusters)).item(),
        )


class Units(NamedTuple):
    """Rows, or sets of rows, with their influence values."""

    groups: np.ndarray
    samples: np.ndarray
    influence: np.ndarray
    """Of shape (units, statistics)."""
    tags: np.ndarray | None
    shape: tuple[int, int]
    """How many groups and samples there are."""
    shares: np.ndarray | None = None
    """Of the weight of each one's sample, up to a factor. None if all weigh alike."""
    noise: np.ndarray | None = None
    """If tuples were drawn: half the gap between two independent estimates of `influence`."""

    @classmethod
    def of_sums(cls, samples: Mapping[int, TagSums]) -> "Units":
        """One group, from an `Influence`."""
        tags, shares, sums = (
            np.concatenate([getattr(own, name)[own.masses > 0] for own in samples.values()])
            for name in ("tags", "masses", "sums")
        )
        numbers = np.repeat(list(samples), [np.sum(own.masses > 0) for own in samples.values()])
        noise = (sums[:, 0] - sums[:, 1]) / 2 if sums.shape[1] > 1 else None
        groups, shape = np.zeros(len(tags), np.int64), (1, max(samples) + 1)
        return cls(groups, numbers, sums.mean(axis=1), tags.astype(np.uint64), shape, shares, noise)

    @property
    def parts(self) -> np.ndarray:
        """A number for each group and sample."""
        return self.groups if self.shape[1] == 1 else self.groups * self.shape[1] + self.samples

    def taken(self, which: np.ndarray) -> "Units":
        tags, shares, noise = (
            None if own is None else own[which] for own in (self.tags, self.shares, self.noise)
        )
        rows = self.groups[which], self.samples[which], self.influence[which]
        return Units(*rows, tags, self.shape, shares, noise)

    def of_groups(self, chosen: np.ndarray) -> "Units":
        """The units of some groups, which are numbered anew."""
        if chosen.all():
            return self
        kept, shape = (
            self.taken(np.flatnonzero(chosen[self.groups])),
            (int(chosen.sum()), self.shape[1]),
        )
        return kept._replace(groups=(np.cumsum(chosen) - 1)[kept.groups], shape=shape)

    def by_tag(self) -> "Units":
        """The units of one group, sample and tag added up."""
        tags = present(self.tags)
        numbers, first = numbered(read_only(combined([self.parts.astype(np.uint64), tags])))
        sums = sums_by(numbers, self.influence, len(first))
        shares = np.bincount(numbers, self.shares, len(first)).astype(float)
        noise = None if self.noise is None else sums_by(numbers, self.noise, len(first))
        kept = self.groups[first], self.samples[first]
        return Units(*kept, sums, tags[first], self.shape, shares, noise)

    def as_one_sample(self) -> "Units":
        return self._replace(samples=np.zeros(len(self.groups), np.uint8), shape=(self.shape[0], 1))

    @np.errstate(invalid="ignore")
    def whole_shares(self) -> np.ndarray:
        """The shares, scaled so that those of a group's sample add up to 1."""
        parts, shares = self.parts, present(self.shares)
        return shares / np.bincount(parts, shares)[parts]

    def powers(self) -> list[Powers]:
        """The powers of each sample, with the groups on the first axis of each array."""
        (groups, samples), width = self.shape, self.influence.shape[1]
        (values,), edges = grouped([self.influence], self.parts, groups * samples)
        powers = np.zeros((3, groups * samples, width))
        compared = are_compared(width)
        products = np.zeros((groups * samples, *[width * compared] * 2))
        _powers(values.T.astype(float, order="C"), edges, powers, products)
        weighting = () if self.shares is None else self._weighting(powers[0])
        sums = np.diff(edges).astype(float)[:, None], *powers, products, *weighting
        by_sample = (own.reshape(groups, samples, *own.shape[1:]).swapaxes(0, 1) for own in sums)
        return [
            Powers(
                n, root, third, fourth, Weighting(*own) if own else None, both if compared else None
            )
            for n, root, third, fourth, both, *own in zip(*by_sample)
        ]

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _weighting(self, roots: np.ndarray) -> Weighting:
        parts, shares = self.parts, self.whole_shares()[:, None]
        squares, of_variance = shares * shares, (self.influence / roots[parts]) ** 2
        terms = squares, squares * squares, of_variance * shares, of_variance * squares
        return Weighting.of(*(sums_by(parts, own, len(roots)) for own in terms))


@np.errstate(over="ignore", invalid="ignore")
def weighed(terms: Sequence[tuple[np.ndarray, Powers]]) -> tuple[np.ndarray, np.ndarray | None]:
    """The variance and any covariance: some sums of squares, each with a factor for its group."""
    variance = np.sum([factor * own.root**2 for factor, own in terms], axis=0)
    each = [factor[..., None] * own.products for factor, own in terms if own.products is not None]
    return variance, np.sum(each, axis=0) if each else None


def obuchowski(
    together: Powers, apart: Sequence[Powers], count: np.ndarray, sizes: Sequence[int | np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Obuchowski's (1997) variance and any covariance, of so many clusters in all and by sample."""
    factor = bessel(count)
    others = [(bessel(n) - factor, own) for n, own in zip(sizes, apart)] if len(apart) > 1 else []
    return weighed([(factor, together), *others])


def error_of_sums(together: Powers, apart: Sequence[Powers] = ()) -> DataError:
    """The error from the clusters' sums: of all samples, and of each if there are several."""
    count = np.asarray(together.size)
    sizes = [np.where(own.size, own.size, count) for own in apart or [together]]
    variance, covariance = obuchowski(together, apart, count, sizes)
    return DataError(
        variance,
        variance,
        np.maximum(count - 1, 1),
        [together, *apart],
        tails_of([together], apart or None),
        sizes,
        "clusters",
        covariance=covariance,
        flags=flags_of_clusters(count, np.min(sizes, 0)),
        clusters=count,
    )


@np.errstate(invalid="ignore", over="ignore")
def cluster_error(units: Units) -> DataError:
    """The error of units whose tags are clusters."""
    cells = units.by_tag()
    together = _adding_samples(cells)
    apart = cells.powers()
    error = error_of_sums(together(cells.influence), apart)
    count, rest = np.asarray(error.clusters), rest_of(cells.whole_shares())[:, None]
    lifted, jackknife = together(cells.influence / np.sqrt(rest)), together(cells.influence / rest)
    tails = tails_of([lifted], apart)._replace(
        inflation=inflation_of(lifted.root**2, error.variance),
        range_inflation=inflation_of(jackknife.root**2 / bessel(count), error.variance),
    )
    if cells.noise is None:
        return error._replace(tails=tails)
    apart = cells._replace(influence=cells.noise, shares=None).powers()
    variance, covariance = obuchowski(together(cells.noise), apart, count, error.sizes)
    return error._replace(
        tails=tails,
        variance=error.variance - variance,
        covariance=None if covariance is None else error.covariance - covariance,
    )


def _adding_samples(cells: Units) -> Callable[[np.ndarray], Powers]:
    """A function from values of the cells to the powers of their sums by cluster."""
    whole = cells.as_one_sample()._replace(shares=None, noise=None)
    if cells.shape[1] == 1:
        return lambda values: whole._replace(influence=values).powers()[0]
    numbers, first = numbered(
        read_only(combined([cells.groups.astype(np.uint64), present(cells.tags)]))
    )
    whole = whole.taken(first)
    return lambda values: whole._replace(influence=sums_by(numbers, values, len(first))).powers()[0]


def flags_of_clusters(count: int | np.ndarray, least_in_a_sample: int | np.ndarray) -> np.ndarray:
    few = (count < FEW_CLUSTERS) & (least_in_a_sample > 1)
    return flagged(Flag.ONE_CLUSTER, least_in_a_sample == 1) | flagged(Flag.FEW_CLUSTERS, few)


@in_place
def _powers(
    values: np.ndarray, edges: np.ndarray, powers: np.ndarray, products: np.ndarray
) -> None:
    """Fill in the three numbers of `Powers`, and any products. It centres `values`."""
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
                powers[2, part, j] = fourth / (second * second)
            for earlier in range(min(j + 1, products.shape[2])):
                other, total = values[earlier, first:last], 0.0
                for i in range(len(own)):
                    total += own[i] * other[i]
                products[part, j, earlier] = products[part, earlier, j] = total


@_powers.in_numpy(40)
def _(values: np.ndarray, edges: np.ndarray, powers: np.ndarray, products: np.ndarray) -> None:
    parts, sizes = segment_numbers(edges), np.diff(edges)

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(parts, terms, len(sizes))

    for j, own in enumerate(values):
        anchors = own[edges[parts]]
        inverse = 1 / np.maximum(total(np.abs(own - anchors)), 1e-300)
        own -= anchors + (total(own - anchors) / sizes)[parts]
        z = own * inverse[parts]
        second, third, fourth = map(total, (z * z, z * z * z, z * z * z * z))
        root = np.sqrt(second)
        found = root / inverse, third / (second * root), fourth / (second * second)
        powers[:, :, j] = np.where(second != 0, found, 0)
        for earlier in range(min(j + 1, products.shape[2])):
            products[:, j, earlier] = products[:, earlier, j] = total(own * values[earlier])

"""The variance of any number of groups, from the influence values of their independent units.

A unit is a row, a cluster, or a stratum that is averaged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.errors import present
from .._utils.hashing import combined, numbered
from .._utils.jit import per_row, read_only
from .._utils.sorting import grouped
from .._utils.sums import sums_by
from .flags import FEW_CLUSTERS, Flag, flagged
from .moments import Powers, are_compared, bessel
from .tag_sums import TagSums
from .tails import Tails, tails_of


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
    noise: np.ndarray | None = None
    """If tuples were drawn: half the gap between two independent estimates of `influence`."""

    @classmethod
    def of_sums(cls, samples: Sequence[TagSums]) -> "Units":
        """One group, from each sample's part of an `Influence`."""
        tags, sums = (
            np.concatenate([getattr(own, name)[own.masses > 0] for own in samples])
            for name in ("tags", "sums")
        )
        numbers = np.arange(len(samples)).repeat([np.sum(own.masses > 0) for own in samples])
        noise = (sums[:, 0] - sums[:, 1]) / 2 if sums.shape[1] > 1 else None
        groups, shape = np.zeros(len(tags), np.int64), (1, len(samples))
        return cls(groups, numbers, sums.mean(axis=1), tags.astype(np.uint64), shape, noise)

    @property
    def parts(self) -> np.ndarray:
        """A number for each group and sample."""
        return self.groups if self.shape[1] == 1 else self.groups * self.shape[1] + self.samples

    def taken(self, which: np.ndarray) -> "Units":
        tags, noise = (None if own is None else own[which] for own in (self.tags, self.noise))
        rows = self.groups[which], self.samples[which], self.influence[which]
        return Units(*rows, tags, self.shape, noise)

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
        """The units of one group and tag added up, whatever their samples."""
        tags = present(self.tags)
        numbers, first = numbered(read_only(combined([self.groups.astype(np.uint64), tags])))
        sums = sums_by(numbers, self.influence, len(first))
        noise = None if self.noise is None else sums_by(numbers, self.noise, len(first))
        samples = np.zeros(len(first), np.uint8)
        return Units(self.groups[first], samples, sums, tags[first], (self.shape[0], 1), noise)

    def powers(self) -> list[Powers]:
        """The powers of each sample, with the groups on the first axis of each array."""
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


def _obuchowski(together: Powers, apart: Sequence[Powers]) -> tuple[np.ndarray, np.ndarray | None]:
    """Obuchowski's (1997) variance, with any covariance, for any number of samples."""
    factor = bessel(together.size)
    return weighed([(factor, together), *((bessel(own.size) - factor, own) for own in apart)])


def error_of_sums(together: Powers, apart: Sequence[Powers] = ()) -> DataError:
    """The error from the clusters' sums: of all samples, and of each if there are several."""
    count, (variance, covariance) = np.asarray(together.size), _obuchowski(together, apart)
    sizes = [np.asarray(own.size) for own in apart or [together]]
    return DataError(
        variance,
        variance,
        np.maximum(count - 1, 1),
        [together],
        tails_of_groups([together], apart or None),
        sizes,
        "clusters",
        covariance=covariance,
        flags=flags_of_clusters(count, np.min(sizes, 0)),
        clusters=count,
    )


@np.errstate(invalid="ignore")
def cluster_error(units: Units, together: Units) -> DataError:
    """The error of units whose tags are clusters. `together` is `units.by_tag()`."""
    samples = range(units.shape[1] if units.shape[1] > 1 else 0)
    each = [together, *(units.taken(units.samples == k).by_tag() for k in samples)]
    whole, *apart = (own.powers()[0] for own in each)
    error = error_of_sums(whole, apart)
    if units.noise is None:
        return error
    whole, *apart = (own._replace(influence=present(own.noise)).powers()[0] for own in each)
    variance, covariance = _obuchowski(whole, apart)
    return error._replace(
        variance=error.variance - variance,
        covariance=None if covariance is None else error.covariance - covariance,
    )


def flags_of_clusters(count: int | np.ndarray, least_in_a_sample: int | np.ndarray) -> np.ndarray:
    few = (count < FEW_CLUSTERS) & (least_in_a_sample > 1)
    return flagged(Flag.ONE_CLUSTER, least_in_a_sample == 1) | flagged(Flag.FEW_CLUSTERS, few)


@per_row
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
                powers[2, part, j] = fourth / second**2
            for earlier in range(min(j + 1, products.shape[2])):
                other, total = values[earlier, first:last], 0.0
                for i in range(len(own)):
                    total += own[i] * other[i]
                products[part, j, earlier] = products[part, earlier, j] = total

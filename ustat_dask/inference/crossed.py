"""The error of two kinds of cluster that cut across each other, such as users and items.

There are three ways to add up the rows: by each kind, and by cell, which is a pair of one of each.
The variance is that of the first two less that of the cells (Cameron, Gelbach and Miller 2011).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._utils.errors import present
from .._utils.hashing import unpacked
from .dependence import AddUp, Clusters, Dependence
from .moments import bessel, diagonal
from .tag_sums import Influence, TagSums
from .tails import Tails, inflation_of
from .units import DataError, Units, cluster_error, obuchowski, weighed

_WAY_SHIFT = np.uint64(62)


class CrossedSums(TagSums):
    """The sums of each way, one after another.

    The top two bits of a tag tell its way, and `folded` has a bit for each.
    """

    @classmethod
    def of_ways(cls, ways: Sequence[TagSums]) -> "CrossedSums":
        tags = [own.tags | np.uint64(way) << _WAY_SHIFT for way, own in enumerate(ways)]
        masses, sums = (np.concatenate([own[field] for own in ways]) for field in (1, 2))
        folded = sum(bool(own.folded) << way for way, own in enumerate(ways))
        return cls(np.concatenate(tags), masses, sums, ways[0].most, folded)

    def merge(self, other: TagSums) -> "CrossedSums":
        return self.of_ways(list(map(TagSums.merge, ways_of(self), ways_of(other))))


def ways_of(sums: TagSums) -> list[TagSums]:
    """The sums of each way. Plain clusters have one."""
    if not isinstance(sums, CrossedSums):
        return [sums]
    edges = np.searchsorted(sums.tags >> _WAY_SHIFT, np.array([1, 2], np.uint64))
    arrays = sums.tags & ((np.uint64(1) << _WAY_SHIFT) - np.uint64(1)), sums.masses, sums.sums
    parts = zip(*(np.split(own, edges) for own in arrays))
    return [
        TagSums(tags, masses, own, sums.most, sums.folded >> way & 1)
        for way, (tags, masses, own) in enumerate(parts)
    ]


@dataclass(frozen=True)
class Crossed(Dependence):
    """Rows that share either half of their tag may depend on each other."""

    tagged = True
    ways: tuple[Clusters, ...]

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        each = zip(self.ways, unpacked(tags))
        return CrossedSums.of_ways([way.sums(k, own, values, rows) for way, own in each])

    def sums_by_unit(self, k: int, tags: np.ndarray, add_up: AddUp) -> TagSums:
        each = zip(self.ways, unpacked(tags))
        return CrossedSums.of_ways([way.sums_by_unit(k, own, add_up) for way, own in each])

    def for_width(self, width: int) -> Self:
        return type(self)(tuple(way.for_width(width) for way in self.ways))

    def sketch(self, tags: np.ndarray | None) -> np.ndarray:
        return np.array([way.sketch(own) for way, own in zip(self.ways, unpacked(present(tags)))])

    def knowing(self, sketch: np.ndarray) -> Self:
        return type(self)(tuple(map(Clusters.knowing, self.ways, sketch)))

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        by_way = zip(self.ways, *map(ways_of, influence.values()))
        errors = [way.error(dict(zip(influence, sums)), names) for way, *sums in by_way]
        first, second = (own.units.rpartition(" ")[0] for own in errors[:2])
        return crossed_error(errors)._replace(units=f"{first} x {second} crossed clusters")

    def of_units(self, units: Units) -> DataError:
        each = (units._replace(tags=own) for own in unpacked(present(units.tags)))
        return crossed_error(list(map(cluster_error, each)))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def crossed_error(ways: Sequence[DataError], holds: np.ndarray | None = None) -> DataError:
    """The error from that of each way. It is never below that of either kind of cluster.

    For a mean over strata, `holds` tells per group and kind whether each stratum lies in one such
    cluster. Where just one kind does, as readers do who all rate the same cases, the variance is
    Obuchowski and Rockette's (1995).
    """
    first, second, cells = ways
    error = _of_two_kinds(first, second, cells)
    for kind, (own, other) in enumerate([(first, second), (second, first)] * (holds is not None)):
        if (chosen := present(holds)[:, kind] & ~present(holds)[:, 1 - kind]).any():
            error = _where(chosen[:, None], _of_readers(own, other, cells), error)
    return error._replace(
        sizes=list(map(np.minimum, first.sizes, second.sizes)),
        warnings=tuple(dict.fromkeys(first.warnings + second.warnings)),
        flags=first.flags | second.flags,
        units="crossed clusters",
        clusters=None,
    )


def _of_two_kinds(first: DataError, second: DataError, cells: DataError) -> DataError:
    def rule(one: np.ndarray, other: np.ndarray, both: np.ndarray) -> np.ndarray:
        return np.maximum(one + other - both, np.maximum(one, other))

    ways, covariance = (first, second, cells), None
    raw = rule(*(own.raw_variance for own in ways))
    if cells.covariance is not None:
        one, other, both = (present(own.covariance) for own in ways)
        safe = both + _above_zero(one - both) + _above_zero(other - both)
        covariance = _by_differences(rule(*map(_of_differences, (one, other, both))), safe)
    adjusted = []
    for tails in [own.tails for own in ways], [own.tails.of_a_range() for own in ways]:
        each = [own.raw_variance * tail.inflation**2 for own, tail in zip(ways, tails)]
        freedoms = [np.minimum(own.freedom, tail.freedom) for own, tail in zip(ways, tails)]
        adjusted += [_welch(rule(*each), each[:2], freedoms[:2]), inflation_of(rule(*each), raw)]
    skew = np.where(first.raw_variance > second.raw_variance, first.tails.skew, second.tails.skew)
    return first._replace(
        variance=rule(*(own.variance for own in ways)),
        raw_variance=raw,
        freedom=_welch(raw, *zip(*((own.raw_variance, own.freedom) for own in ways[:2]))),
        tails=Tails(skew, *adjusted),
        covariance=covariance,
    )


def _of_readers(readers: DataError, cases: DataError, cells: DataError) -> DataError:
    """The variance between the readers, and what the cases add by being the same for all."""
    factor, count = bessel(readers.influence[0].size), np.asarray(cases.influence[0].size)
    apart, covariance = obuchowski(cells.influence[0], cells.influence[1:], count, cases.sizes)
    # The readers' gaps from their mean add up to 0, which takes so much from the sums by case.
    of_gaps = np.sum([bessel(own) / own for own in cases.sizes], axis=0)
    lost, lost_products = weighed([(np.asarray(of_gaps), readers.influence[0])])
    shared = factor * np.maximum(cases.variance + lost - apart, 0)
    variance = readers.variance + shared
    if covariance is not None:
        own = present(readers.covariance)
        added = factor[..., None] * (cases.covariance + present(lost_products) - covariance)
        differences = _of_differences(own) + np.maximum(_of_differences(added), 0)
        covariance = _by_differences(differences, own + _above_zero(added))
    adjusted = []
    for one, other in (
        (readers.tails, cases.tails),
        (readers.tails.of_a_range(), cases.tails.of_a_range()),
    ):
        each = [readers.variance * one.inflation**2, shared * other.inflation**2]
        freedoms = [
            np.minimum(readers.freedom, one.freedom),
            np.minimum(cases.freedom, other.freedom),
        ]
        adjusted += [
            _welch(each[0] + each[1], each, freedoms),
            inflation_of(each[0] + each[1], variance),
        ]
    hillis = _welch(variance, [readers.variance], [readers.freedom])
    tails = Tails(readers.tails.skew, *adjusted)
    return readers._replace(
        variance=variance, raw_variance=variance, freedom=hillis, tails=tails, covariance=covariance
    )


def _welch(
    total: np.ndarray, parts: Sequence[np.ndarray], freedoms: Sequence[np.ndarray | float]
) -> np.ndarray:
    """The degrees of freedom of a variance whose noise is that of these parts."""
    doubt = sum((part / total) ** 2 / freedom for part, freedom in zip(parts, freedoms))
    return np.fmax(np.divide(1, doubt), np.min(np.broadcast_arrays(*freedoms), axis=0))


def _where(chosen: np.ndarray, one: DataError, other: DataError) -> DataError:
    """The first error for the chosen groups, and the second for the others."""
    variance, raw, freedom = (np.where(chosen, *own) for own in zip(one[:3], other[:3]))
    tails, covariance = (
        Tails(*(np.where(chosen, *own) for own in zip(one.tails, other.tails))),
        None,
    )
    if one.covariance is not None:
        covariance = np.where(chosen[..., None], one.covariance, present(other.covariance))
    return other._replace(
        variance=variance, raw_variance=raw, freedom=freedom, tails=tails, covariance=covariance
    )


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    """The variance of each difference of two values, with that of each value on the diagonal."""
    own = diagonal(covariance)
    differences = own[..., :, None] + own[..., None, :] - 2 * covariance
    return differences + own[..., None] * np.eye(own.shape[-1])


def _by_differences(variances: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The covariance with these `_of_differences`, so that two values compare as with a baseline.

    It is `otherwise` where no covariance can have them.
    """
    own = diagonal(variances)
    covariance = (
        own[..., :, None] + own[..., None, :] - variances + own[..., None] * np.eye(own.shape[-1])
    ) / 2
    roots = np.linalg.eigvalsh(np.nan_to_num(covariance))
    return np.where(
        (roots[..., 0] < -1e-12 * roots[..., -1])[..., None, None], otherwise, covariance
    )


def _above_zero(covariance: np.ndarray) -> np.ndarray:
    """The nearest matrix that gives no contrast a negative variance."""
    roots, vectors = np.linalg.eigh(np.nan_to_num(covariance))
    return np.asarray((vectors * np.maximum(roots, 0)[..., None, :]) @ vectors.swapaxes(-1, -2))

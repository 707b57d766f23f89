"""Kinds of error: which rows may depend on each other, and the variance that follows.

Unless its rows are independent, a run gives each row a tag, and sums the influence values by tag.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from .._utils.errors import present
from .._utils.hashing import numbered
from .._utils.messages import counted
from .estimate import Estimate
from .tag_sums import TAGS_PER_BUCKET, Influence, TagSums
from .units import DataError, Units, cluster_error

MOST_CLUSTERS = 2**18
"""More are joined in buckets. Independent clusters stay independent when they are joined."""
_LEAST_CLUSTERS = 2**8
_SUMS_BYTES = 32 * 2**20
_MARKS_PER_TAG = 4
_UNLIMITED = 2**62
AddUp = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
"""From a number for each row, and how many there are, to each number's sums and mass."""


@dataclass(frozen=True)
class Dependence:
    """Independent rows: they carry no tag, and their moments give the error."""

    tagged: ClassVar[bool] = False
    in_time: ClassVar[bool] = False

    def sums(
        self, k: int, tags: np.ndarray, values: np.ndarray, rows: np.ndarray | None = None
    ) -> TagSums:
        """The sums by tag of some values of sample k."""
        counts = np.broadcast_to(1.0 if rows is None else rows, len(tags))
        return TagSums(tags, counts, values, _UNLIMITED)

    def sums_by_unit(self, k: int, tags: np.ndarray, add_up: AddUp) -> TagSums:
        """`sums`, for a design that cannot hold the values of every row."""
        return self.sums(k, tags, *add_up(np.arange(len(tags), dtype=np.int32), len(tags)))

    def for_width(self, width: int) -> Self:
        """This kind of error, for a statistic of so many columns."""
        return self

    def sketch(self, tags: np.ndarray | None) -> np.ndarray:
        """What a design that reads the rows twice can note of their tags. Sketches merge by |."""
        return np.zeros(0, bool)

    def knowing(self, sketch: np.ndarray) -> Self:
        """The same kind of error, with any work spared that a sketch of all tags shows needless."""
        return self

    def shortened(self, tags: np.ndarray) -> np.ndarray:
        """The tags in as few bytes as their sums need."""
        return tags

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        raise TypeError("the error of independent rows comes from their moments")

    def of_units(self, units: Units) -> DataError:
        """The same error for many groups, from rows that have their own tags."""
        raise TypeError("this kind of error takes one group at a time")


@dataclass(frozen=True)
class EachRow(Dependence):
    """The tag is a row's stored position, and no two rows are ever added."""

    tagged = True


def revised(found: Estimate, error: DataError, holds_the_draw: bool = False) -> Estimate:
    """The estimate with this error in place of that of independent rows."""
    drawn = found.mc_variance if holds_the_draw else 0.0
    raw = np.maximum(error.raw_variance - drawn, 0)
    variance = np.where(error.variance > drawn, error.variance - drawn, raw)
    # Where no row has any influence, the sums by tag hold nothing but rounding.
    still = (found.data_variance == 0) & (found.mc_variance == 0) & ~np.isnan(variance)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        design_effect = np.where(found.data_variance > 0, variance / found.data_variance, 1)
    counts, covariance = dict(found.counts), error.covariance
    if error.clusters is not None:
        counts["clusters"] = error.clusters
    if covariance is not None and holds_the_draw:
        covariance = covariance - found.mc_covariance
    return replace(
        found,
        counts=counts,
        data_covariance=covariance,
        flags=found.flags | error.flags,
        data_variance=np.where(still, 0.0, variance),
        raw_variance=None if found.raw_variance is None else raw,
        data_freedom=error.freedom,
        tails=error.tails.at_least(found.tails),  # what rests on few rows rests on few units
        design_effect=design_effect,
        effective_sizes=list(map(np.minimum, found.effective_sizes or found.sizes, error.sizes)),
        units=error.units,
        warnings=(*found.warnings, *error.warnings),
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

    def sums_by_unit(self, k: int, tags: np.ndarray, add_up: AddUp) -> TagSums:
        numbers, first = numbered(tags)
        if len(first) <= self.most:
            return self.sums(k, tags[first], *add_up(numbers, len(first)))
        buckets = np.arange(self.most // TAGS_PER_BUCKET, dtype=np.uint64)
        values, rows = add_up((tags & buckets[-1]).astype(np.int32), len(buckets))
        return TagSums.of_buckets(buckets, values, self.most, rows)

    def for_width(self, width: int) -> Self:
        return replace(self, most=most_tags(width))

    def sketch(self, tags: np.ndarray | None) -> np.ndarray:
        """A mark for the low bits of each tag. There are no more marks than clusters."""
        marks = np.zeros(_MARKS_PER_TAG * self.most, bool)
        marks[(present(tags) & np.uint64(len(marks) - 1)).view(np.int64)] = True
        return marks

    def knowing(self, sketch: np.ndarray) -> Self:
        return replace(self, surely_more=int(np.count_nonzero(sketch)) > self.most)

    def shortened(self, tags: np.ndarray) -> np.ndarray:
        """The tags in 16 bits where they are surely folded, since there are 2^16 buckets
        at most.
        """
        return tags.astype(np.uint16) if self.surely_more else tags

    def of_units(self, units: Units) -> DataError:
        return cluster_error(units)

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        if folded := reduce(TagSums.merge, influence.values()).folded:
            influence = {k: own.in_buckets() for k, own in influence.items()}
        error = self.of_units(Units.of_sums(influence)).of_one_group()
        warnings = tuple(
            f"{name} lies in one cluster, so there is no error bar, and the errors are NaN"
            for name, size in zip(names, error.sizes)
            if size < 2
        )
        count = int(present(error.clusters))
        return error._replace(
            units=f"over {self.most:,} clusters" if folded else counted(count, "cluster"),
            warnings=warnings,
            clusters=math.nan if folded else count,
        )

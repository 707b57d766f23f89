"""The clusters that groups share, which make their estimates depend on each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._utils.errors import present
from .._utils.hashing import numbered, places_in
from .._utils.jit import read_only
from .tag_sums import Influence
from .units import Units

MOST_COMPARED_GROUPS = 512
_MOST_ENTRIES, _BUCKETS = 2**16, 2**13


class GroupCovariance(NamedTuple):
    """Sums of influence values by group and cluster. Many clusters are joined in buckets."""

    groups: np.ndarray
    """Their tags."""
    tags: np.ndarray
    sums: np.ndarray
    buckets: int = 0

    @classmethod
    def of(cls, units: Units, group_tags: np.ndarray) -> "GroupCovariance":
        units = units.as_one_sample().by_tag()
        return cls(group_tags[units.groups], present(units.tags), units.influence)._shortened()

    @classmethod
    def of_one(cls, group: int, influence: Influence) -> "GroupCovariance":
        parts = [
            cls(
                np.full(len(own.tags), group, np.uint64),
                own.tags.astype(np.uint64),
                own.sums.mean(axis=1),
                min(len(own.tags), _BUCKETS) if own.folded else 0,
            )
            for own in influence.values()
        ]
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence["GroupCovariance"]) -> "GroupCovariance":
        groups, tags, sums = (np.concatenate(own) for own in list(zip(*parts))[:3])
        buckets = min((part.buckets for part in parts if part.buckets), default=0)
        return cls(groups, tags, sums, buckets)._shortened()

    def merge(self, other: "GroupCovariance") -> "GroupCovariance":
        return GroupCovariance.joined([self, other])

    def _shortened(self) -> "GroupCovariance":
        many = len(self.tags) > _MOST_ENTRIES and len(numbered(read_only(self.tags))[1]) > _BUCKETS
        if not (buckets := self.buckets or many * _BUCKETS):
            return self
        tags, one_sample = self.tags & np.uint64(buckets - 1), np.zeros(len(self.tags), np.uint8)
        added = Units(self.groups, one_sample, self.sums, tags, (0, 1)).by_tag()
        return GroupCovariance(added.groups, present(added.tags), added.influence, buckets)

    @np.errstate(divide="ignore", invalid="ignore")
    def correlation(self, groups: np.ndarray) -> np.ndarray:
        """The correlation of the groups with these tags, of shape (groups, groups, statistics)."""
        clusters, first = numbered(read_only(self.tags))
        places, shape = (places_in(groups, self.groups), clusters), (len(groups), len(first))
        found = []
        for sums in np.nan_to_num(self.sums).T:
            by_cluster = sparse.csr_array(
                (sums / (np.abs(sums).max(initial=0) or 1), places), shape
            )
            products = (by_cluster @ by_cluster.T).toarray()
            roots = np.sqrt(products.diagonal())
            found.append(np.nan_to_num(products / roots / roots[:, None]))
            np.fill_diagonal(found[-1], 1)
        return np.stack(found, axis=-1)

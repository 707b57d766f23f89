"""The error of a stratified survey: clusters vary only about the mean of their own stratum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._utils.messages import counted
from .._utils.sums import sums_by
from .dependence import Clusters
from .moments import Powers, bessel
from .tag_sums import Influence, TagSums
from .tails import tails_of
from .units import DataError, flags_of_clusters

MOST_UNITS = 2**20
"""They are never joined in buckets, which would mix the strata."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Strata(Clusters):
    """A survey's design: every cluster of one sample. One without rows of a group counts as 0."""

    tags: pd.Index
    strata: np.ndarray
    """The number of each cluster's stratum."""
    unit: str
    """What a cluster is called."""

    def for_width(self, width: int) -> Self:
        return self

    def centred(self, sums: TagSums) -> np.ndarray:
        """The clusters' sums about their strata, scaled so that their products give a
        covariance.
        """
        values, sizes = np.zeros((len(self.tags), sums.sums.shape[-1])), np.bincount(self.strata)
        values[self.tags.get_indexer(pd.Index(sums.tags))] = sums.sums[:, 0]
        means = sums_by(self.strata, values, len(sizes)) / sizes[:, None]
        return (values - means[self.strata]) * np.sqrt(bessel(sizes))[self.strata, None]

    def error(self, influence: Influence, names: Sequence[str]) -> DataError:
        (sums,), sizes = influence.values(), np.bincount(self.strata)
        centred, count = self.centred(sums), len(sums.tags)
        held = np.unique(self.strata[self.tags.get_indexer(pd.Index(sums.tags))])
        variance, powers = (centred**2).sum(axis=0), [Powers.of(np.nan_to_num(centred))]
        units, warnings = counted(count, self.unit), list[str]()
        if len(sizes) > 1:
            units += f" in {len(held):,} {'stratum' if len(held) == 1 else 'strata'}"
        if count < 2:
            variance = variance * np.nan
            warnings.append(f"{names[0]} lies in one {self.unit}, so the errors are NaN")
        freedom = max(count - len(held), 1)  # clusters and strata with members, as in R's survey
        return DataError(
            variance,
            variance,
            freedom,
            powers,
            tails_of(powers),
            [count],
            units,
            tuple(warnings),
            flags=flags_of_clusters(count, count),
        )

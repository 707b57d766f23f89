"""A statistic that a sweep defines, such as average precision."""

from dataclasses import dataclass

import numpy as np

from ..._utils.sums import segment_sums
from ...inference.dependence import Dependence
from ...inference.statistic import BoundStatistic
from ...ranks.sweep import COLUMN, put_back
from ..groups.segments import Segments, Swept
from ..sorted.algorithm import Algorithm, keys_of
from ..sorted.chain import Chain
from ..sorted.rank_sums import against_baseline
from ..sorted.scheme import Sorted
from ..sorted.sweeping import Sweeping, by_value, masses_in_tuples, unit_scales, within_rounding
from .base import Exact


@dataclass(frozen=True, kw_only=True)
class BySweep(Sorted):
    chain: Chain

    sorts_classes = True

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        return Sweeping(statistic, self, dependence, self.chain)

    def values_a_row(self, statistic: BoundStatistic) -> int:
        return self.orders * statistic.values_a_score

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        return _run_sweep(segments, self, self.chain)


@np.errstate(divide="ignore", invalid="ignore")
def _run_sweep(segments: Segments, exact: Exact, chain: Chain) -> Swept:
    statistic, records, (rows,), (edges,) = (
        segments.statistic,
        segments.records,
        segments.rows,
        segments.edges,
    )
    defined, weights, shares = segments.has_tuples, records.get("weights"), None
    if weights is not None:
        samples = segments.numbers * len(statistic.degrees) + records["classes"]
        masses = np.bincount(samples, weights, segments.sizes.size)
        defined = defined & ((masses > 0) & (masses < np.inf)).reshape(segments.count, -1).all(1)
        scales = unit_scales(masses, segments.sizes.ravel())
        records, shares = (
            records | {"weights": weights * scales[samples]},
            weights / masses[samples],
        )
    counts = {}
    if statistic.counted_input is not None:
        positives = segment_sums(records[COLUMN + statistic.counted_input].astype(float), edges)
        defined = defined & (positives > 0) & (positives < np.diff(edges))
        counts["positives"] = positives.astype(np.int64)
    records = records | {keys_of(j): keys for j, keys in enumerate(exact.numbers(rows))}
    if chain.first is not None:
        records = chain.arranged(records | {"places": np.arange(edges[-1])}, edges)
    each = [chain.of_score(j, records, edges) for j in range(len(chain.each))]
    values, influence = (by_value(np.concatenate(own), chain) for own in zip(*each))
    if chain.first is not None:
        influence = put_back(list(influence), records["places"], edges[-1])
    values[:, ~defined] = np.nan
    values = within_rounding(against_baseline(statistic, values), statistic.bounds)
    defined = defined & ~np.isnan(values).any(axis=0)
    swept = Swept(
        values.T, defined, against_baseline(statistic, influence).T, shares, weights, counts=counts
    )
    if statistic.degrees == (2,) and shares is not None:
        pairs = masses_in_tuples(statistic, shares)
        total = segment_sums(pairs, edges)[segments.numbers]
        swept = swept._replace(shares=2 * pairs / total, weights=pairs)
    return swept

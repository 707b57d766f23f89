"""How two orders of the rows agree: Kendall's tau, and the concordance."""

from dataclasses import dataclass

import numpy as np

from ..._utils.jit import in_place
from ..._utils.sums import segment_numbers, segment_sums
from ...inference.dependence import Dependence
from ...inference.statistic import BoundStatistic
from ...ranks.sweep import Sweep
from ..binned.dominance import BinnedDominance
from ..binned.scheme import BinnedScans
from ..groups.segments import Segments, Swept
from ..scheme import Estimator, Problem
from ..sorted.agreements import signs_of, with_levels
from ..sorted.algorithm import Algorithm, keys_of
from ..sorted.dominance import (
    Dominance,
    null_sums,
    null_variance,
    pair_columns,
    pair_counts,
    with_active,
)
from ..sorted.forces import ForcedDominance, with_force
from ..sorted.scheme import Sorted
from .base import Exact
from .between import Apart


@dataclass(frozen=True)
class Agreement(Sorted):
    """Counts of pairs that agree. The first order is that of x, and each other that of a y."""

    can_bin = counts_signs = True

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        return Dominance(statistic, self, dependence)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        return _sweep_agreement(segments, self, by_row)

    def binned(self, problem: Problem, pool_rows: int) -> Estimator:
        algorithm = Dominance(problem.statistic, self, problem.dependence)
        return BinnedScans(problem, pool_rows, BinnedDominance(algorithm))

    def with_weights(self) -> Exact:
        return self

    def between(self) -> Exact:
        return Apart(self.numbers, self.orders)


@dataclass(frozen=True, kw_only=True)
class ForcedAgreement(Sorted):
    """The same, where a pair weighs the force of its lower row. Its statistic is weighted."""

    sweep: Sweep
    """Along x. It hands on the force."""

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        return ForcedDominance(statistic, self, dependence, self.sweep)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        return _sweep_agreement(segments, self, by_row)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _sweep_agreement(segments: Segments, exact: Exact, by_row: bool) -> Swept:
    statistic, (rows,), (edges,) = segments.statistic, segments.rows, segments.edges
    sizes = np.diff(edges)
    records = {keys_of(stage): keys for stage, keys in enumerate(exact.numbers(rows))}
    records = with_active(records | segments.records)
    if isinstance(exact, ForcedAgreement):
        records = with_force(exact.sweep, records, edges)
    everyone, scales = sizes, np.ones(len(sizes))
    if statistic.weighted:
        everyone, exponents = np.frexp(segment_sums(records["weights"], edges))
        scales = np.ldexp(1.0, -exponents)
        records["weights"] = records["weights"] * scales.repeat(sizes)
    records = with_levels(records, edges)
    scores = [signs_of(records, records[keys_of(j)], edges) for j in range(1, exact.orders)]
    columns = pair_columns(statistic, records, scores, everyone.repeat(sizes))
    totals = np.array([[segment_sums(own, edges) for own in each] for each in columns])
    totals, pairs = np.moveaxis(totals, -1, 0), (sizes * (sizes - 1.0))[:, None, None]
    defined = segments.has_tuples & ~statistic.undefined(totals / pairs)
    means = totals[defined] / pairs[defined]
    values, directions = np.zeros(totals.shape[:2]), np.zeros(totals.shape)
    values[defined] = statistic.finalize(means)
    directions[defined] = statistic.gradient(means) * 2 / pairs[defined]
    influence = np.zeros((len(columns), edges[-1] * by_row))
    for j, c in np.ndindex(totals.shape[1:]) if by_row else ():
        centres, factors = totals[:, j, c] / sizes, directions[:, j, c].copy()
        _add_centred(columns[j][c], edges, centres, factors, influence[j])
    counts = (segment_sums(records[name], edges).astype(np.int64) for name in ("active", "pairs"))
    swept = Swept(values, defined, influence.T, counts=pair_counts(statistic, *counts))
    if not statistic.traits.paired and "force" not in records:
        sums = null_sums(records, scores, everyone, edges)
        swept = swept._replace(
            null_variance=null_variance(statistic, sums, 1.0 * sizes[:, None], directions)
        )
    if (counted := statistic.counted_column) is None:
        return swept
    swept = swept._replace(tuple_weights=totals[:, 0, counted] / 2 / scales**2)
    if not by_row:
        return swept
    shares = columns[0][counted] * (2 / totals[:, 0, counted]).repeat(sizes)
    return swept._replace(shares=shares, weights=columns[0][0] if statistic.weighted else None)


@in_place
def _add_centred(
    column: np.ndarray,
    edges: np.ndarray,
    centres: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    for s in range(len(centres)):
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            out[i] += (column[i] - centres[s]) * factors[s]


@_add_centred.in_numpy(5)
def _(*arguments: np.ndarray) -> None:
    column, edges, centres, factors, out = arguments
    numbers = segment_numbers(edges)
    out += (column - centres[numbers]) * factors[numbers]

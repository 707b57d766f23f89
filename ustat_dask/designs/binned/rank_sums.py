"""The AUC and the VUS from a histogram by class and bin."""

from collections.abc import Sequence

import numpy as np

from ..._utils.bins import Bins
from ...inference.moments import Moments
from ...inference.summaries import Summary
from ...samples.records import Records
from ..sorted.algorithm import Algorithm, keys_of
from ..sorted.ordering import Ordering, has_null
from ..sorted.projections import project_masses
from ..sorted.rank_sums import ClassSums
from .form import BinnedForm, Cells, tallied

_MOST_BINS, _LEAST_BINS, _MOST_CELLS = 2**12, 2**6, 2**18


class BinnedRankSums(BinnedForm[Ordering, ClassSums]):
    """A score's masses have the shape (1, classes, bins)."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm)
        self.classes = len(self.statistic.degrees)
        fitting = _MOST_CELLS // (self.classes * algorithm.stages)
        self.most_bins = min(max(fitting, _LEAST_BINS), _MOST_BINS)

    def counted(self, records: Records, bins: Sequence[Bins]) -> Cells:
        return Cells(
            [
                tallied(
                    (1, self.classes, own.size),
                    (None, records["classes"], own.of_keys(records[keys_of(j)])),
                    records.get("weights"),
                )
                for j, own in enumerate(bins)
            ]
        )

    def tables(self, algorithm: Ordering, histogram: Cells) -> list[Records]:
        ends = np.eye(self.classes + 1)[[0, -1]]
        each = (np.ascontiguousarray(own[0].T * algorithm.scales) for own in histogram.masses)
        tables = [{"projections": project_masses(own, *ends)} for own in each]
        for table, own in zip(tables, histogram.masses if has_null(self.statistic) else ()):
            table["ties"] = own[0].sum(axis=0) * (algorithm.counts.sum() / algorithm.weights.sum())
        return tables

    def of_rows(
        self, algorithm: Ordering, tables: list[Records], records: Records, binned: list[np.ndarray]
    ) -> ClassSums:
        scores = [
            {"projections": table["projections"].take(bins * self.classes + records["classes"])}
            | ({"ties": table["ties"].take(bins)} if "ties" in table else {})
            for table, bins in zip(tables, binned)
        ]
        return algorithm.summed(records, scores)

    def of_cells(self, algorithm: Ordering, tables: list[Records], histogram: Cells) -> ClassSums:
        counts, projections = histogram.masses[0][0].astype(float), tables[0]["projections"].T
        plain = {
            k: Summary(Moments.counting(own[count > 0, None, None], count[count > 0], 4))
            for k, (own, count) in enumerate(zip(projections, counts))
        }
        shares = counts.sum(axis=0) / counts.sum()
        spread = shares @ (1 - shares**2) * has_null(self.statistic)
        return ClassSums(np.array([counts[-1] @ projections[-1]]), plain, {}, spread)

    def moves(self, algorithm: Ordering, table: Records, state: ClassSums) -> np.ndarray:
        centred = table["projections"] - state.total / algorithm.counts
        return (centred * self.slopes(algorithm, state)).T[None]

    def unseen(self, algorithm: Ordering, histogram: Cells, bins: Sequence[Bins]) -> np.ndarray:
        """The share of the tuples with two rows in one bin, if they need not tie."""
        shares = []
        for (masses,), own in zip(histogram.masses, bins):
            mixed = masses[:, ~own.points] / algorithm.weights[:, None]
            shares.append((np.cumsum(mixed, axis=0)[:-1] * mixed[1:]).sum())
        return np.add(shares[:-1], shares[-1]) if self.statistic.traits.paired else np.array(shares)

    def totals(self, state: ClassSums) -> np.ndarray:
        return state.total[:, None]

    def corrected(self, state: ClassSums, correction: np.ndarray) -> ClassSums:
        return state._replace(total=state.total + correction[:, 0])

    def slopes(self, algorithm: Ordering, state: ClassSums) -> np.ndarray:
        slope = algorithm.scales[-1] / (algorithm.weights * algorithm.scales).prod()
        return np.full((len(state.total), 1), slope)

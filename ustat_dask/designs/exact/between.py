"""A rank statistic of the pairs whose rows differ in a key: all pairs, less those that share it.

One more stage comes first. It brings the rows of each key to one task, which sums their pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._utils import memory
from ..._utils.errors import Option, PastLimit, Undefined
from ..._utils.hashing import numbered
from ..._utils.jit import read_only
from ..._utils.sorting import group_by
from ..._utils.sums import segment_sums
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...samples.records import Records, picked, without
from ...samples.rows import Rows
from ..different_labels import NO_TUPLE
from ..groups.segments import Segments, Swept
from ..scheme import Problem
from ..sorted.agreements import signs_of, with_levels
from ..sorted.algorithm import Algorithm, copies, keys_of
from ..sorted.dominance import Across, Dominance, PairSums, pair_columns
from ..sorted.scheme import Sorted
from .base import Exact

_ROW_BYTES = 400
"""While a task sums the pairs of its keys."""


def _most_rows() -> int:
    """How many rows may share one key."""
    return memory.IN_MEMORY_BYTES // _ROW_BYTES // 2


@dataclass(frozen=True)
class Apart(Sorted):
    """Pairs that differ in a key, whose hash the records have.

    A class stands for the order of x.
    """

    counts_signs = True

    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm:
        return AllLessWithin(statistic, self, dependence)

    def shortcut(self, problem: Problem) -> str | None:
        largest = sum(own.group_sizes.max() for own in problem.layouts)
        return super().shortcut(problem) if largest <= _most_rows() // 4 else None

    def takes(self, segments: Segments) -> np.ndarray:
        return np.zeros(segments.count, bool)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        raise TypeError("each group is solved alone")


class AllLessWithin(Dominance):
    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.stages, self.has_null = self.stages + 1, False
        self.sent_bytes += 20 + 8 * statistic.width
        self.working_bytes += 64 + 24 * statistic.width

    def records(self, k: int, rows: Rows) -> Records:
        records = Algorithm.records(self, k, rows)
        if self.classes == 2:
            scores = {keys_of(j + 1): records[keys_of(j)] for j in range(self.scores)}
            records |= scores | {keys_of(0): records["classes"].astype(np.uint32)}
        return {"active": np.ones(rows.size, bool)} | records

    def key(self, stage: int) -> str:
        return keys_of(stage - 1) if stage else "between"

    def splitters(self, stage: int, quantiles: np.ndarray, range_rows: int) -> np.ndarray:
        """The rows of one key must not be shared out, as ties are."""
        if stage:
            return quantiles
        if (copies(quantiles).max() - 1) * range_rows > _most_rows():
            raise PastLimit(
                f"over {_most_rows():,} rows share one key of ", Option("between"), ", which is "
                "past the limit of the exact statistic; ustat_dask.ustat draws tuples",
            )  # fmt: skip
        return np.unique(quantiles)

    def passes(self, stage: int) -> int:
        return stage and super().passes(stage - 1)

    def solve(
        self, stage: int, key_range: int, records: Records, context: Across | None
    ) -> Records | PairSums:
        return (
            super().solve(stage - 1, key_range, records, context)
            if stage
            else self._within(records)
        )

    def arranged(self, records: Records) -> Records:
        return super().arranged(self._within(records) if "between" in records else records)

    def _within(self, records: Records) -> Records:
        """The records, with what each row has from the pairs that share its key."""
        numbers, first = numbered(read_only(records["between"]))
        order, edges = group_by(numbers, len(first))
        own, sizes = with_levels(self.scaled(picked(records, order)), edges), np.diff(edges)
        scores = [signs_of(own, own[keys_of(1 + j)], edges) for j in range(self.scores)]
        everyone = segment_sums(own["weights"], edges).repeat(sizes)
        columns = np.array(pair_columns(self.statistic, own, scores, everyone))
        partners = own["pairs"] if self.classes == 2 else (sizes - 1).repeat(sizes)
        found = {"within": columns.transpose(2, 0, 1), "pairs within": own["pairs"]}
        found |= {"partners within": partners}
        return without(records, "between") | picked(found, np.argsort(order))

    def columns(self, records: Records, scores: Sequence[Records]) -> list[list[np.ndarray]]:
        each = zip(super().columns(records, scores), records["within"].transpose(1, 2, 0))
        return [list(map(np.subtract, *own)) for own in each]

    def counts(self, records: Records) -> np.ndarray:
        left_out = (records[f"{name} within"].sum(dtype=np.int64) for name in ("pairs", "partners"))
        return super().counts(records) - np.array([0, *left_out])

    def finish(self, state: PairSums) -> Estimate:
        if not (tuples := self.all_tuples(state) + int(state.counts[2]) // 2):
            raise Undefined(NO_TUPLE)
        return replace(super().finish(state), n_tuples=tuples, n_total=tuples)

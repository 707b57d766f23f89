"""Dominance counts in which a sweep along x gives each row its force, as for Uno's C."""

import numpy as np

from ..._utils.sorting import sort_order
from ...inference.dependence import Dependence
from ...inference.statistic import BoundStatistic
from ...ranks.sorted_rows import NOTHING_KNOWN, Outside
from ...ranks.sweep import COLUMN, Sweep
from ...samples.records import Records, picked
from ..exact.base import Exact
from .algorithm import is_point, keys_of
from .chain import along, read_by
from .dominance import Across, Dominance, PairSums


def with_force(
    sweep: Sweep, records: Records, edges: np.ndarray, outside: Outside | None = None
) -> Records:
    """The records with the "force" that a sweep hands on, in place of its inputs."""
    _, (force,) = along(sweep, records[keys_of(0)], records, edges, outside)
    rest = {name: own for name, own in records.items() if not name.startswith(COLUMN)}
    return rest | {"force": force}


class ForcedDominance(Dominance):
    """The contexts of its first stage are those of the sweep."""

    def __init__(
        self, statistic: BoundStatistic, exact: Exact, dependence: Dependence, sweep: Sweep
    ) -> None:
        super().__init__(statistic, exact, dependence)
        self.sweep, self.has_null = sweep, False
        self.sent_bytes += 8
        self.working_bytes += 64

    def arranged(self, records: Records) -> Records:
        if "force" not in records:
            records = with_force(self.sweep, records, np.array([0, len(records["active"])]))
        return super().arranged(records)

    def passes(self, stage: int) -> int:
        return super().passes(stage) if stage else self.sweep.passes

    def summarise(  # type: ignore[override]
        self, stage: int, key_range: int, records: Records, receivers: int, context: Outside | None
    ) -> np.ndarray:
        if stage:
            return super().summarise(stage, key_range, records, receivers, None)
        order, keys = sort_order(records[keys_of(0)])
        read = picked(read_by(self.sweep, records), order)
        return self.sweep.summed(keys, read, context or NOTHING_KNOWN)

    def contexts(  # type: ignore[override]
        self, stage: int, summaries: dict[int, np.ndarray]
    ) -> list[Across] | list[Outside]:
        if stage:
            return super().contexts(stage, summaries)
        return Outside.of_ranges(np.array([*summaries.values()]), [*map(is_point, summaries)])

    def solve(
        self, stage: int, key_range: int, records: Records, context: Across | Outside | None
    ) -> Records | PairSums:
        if not isinstance(context, Outside):
            return super().solve(stage, key_range, records, context)
        edges = np.array([0, len(records["active"])])
        return super().solve(0, key_range, with_force(self.sweep, records, edges, context), None)

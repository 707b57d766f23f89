"""A sweep along each score, in one task or range by range."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ..._utils.errors import BrokenSweep, Undefined
from ..._utils.sorting import sort_order
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...ranks.sorted_rows import NOTHING_KNOWN, Outside
from ...ranks.sweep import COLUMN, Sweep
from ...samples.records import Records, picked
from ..exact.base import Exact
from .algorithm import is_point, keys_of
from .rank_sums import ClassSums, RankSums, against_baseline, check_weights

_BYTES_A_PASS = 96
"""Per row: a few masses with their sums, and what a sweep makes of them."""


class Sweeping(RankSums[Outside]):
    """A row's projection is its influence value over its mass."""

    _positives: int

    def __init__(
        self, statistic: BoundStatistic, exact: Exact, dependence: Dependence, sweep: Sweep
    ) -> None:
        super().__init__(statistic, exact, dependence)
        self.sweep, self._passes = sweep, sweep.passes
        self.sent_bytes += 8 * (len(sweep.inputs) + self.stages - 1)
        self.working_bytes += 32 * len(sweep.inputs) + _BYTES_A_PASS * self._passes

    def totals(self, records: Records) -> np.ndarray:
        counted = self.statistic.counted_input
        positives = 0 if counted is None else np.count_nonzero(records[COLUMN + counted])
        return np.append(super().totals(records), positives)

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = super().prepared(totals[:-1].reshape(2, -1), keys)
        check_weights(self.statistic, prepared.counts, prepared.weights)
        prepared._positives = int(totals[-1])
        if (name := self.statistic.counted_input) and prepared._positives in (
            0,
            prepared.counts[0],
        ):
            raise Undefined(f"{name} holds only one class, so the statistic is undefined")
        return prepared

    def passes(self, stage: int) -> int:
        return self._passes

    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: Outside | None
    ) -> np.ndarray:
        keys = records[keys_of(stage)]
        if context is not None:  # the first sums are of the rows' own values, in any order
            keys, records = self.in_order(stage, key_range, records)
        return self.sweep.summed(keys, self._scaled(records), context or NOTHING_KNOWN)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Outside]:
        return Outside.of_ranges(np.array([*summaries.values()]), [*map(is_point, summaries)])

    def solve(
        self, stage: int, key_range: int, records: Records, context: Outside | None
    ) -> Records | ClassSums:
        keys, records = self.in_order(stage, key_range, records)
        records |= {
            f"{name} {stage}": own for name, own in self._swept(keys, records, context).items()
        }
        if stage + 1 < self.stages:
            return records
        names = "projections", "value"
        return self.summed(
            records, [{name: records[f"{name} {j}"] for name in names} for j in range(self.stages)]
        )

    def solve_score(self, j: int, records: Records) -> Records:
        order, keys = sort_order(records[keys_of(j)])
        read = {
            n: own for n, own in records.items() if n.startswith((COLUMN, "classes", "weights"))
        }
        swept = self._swept(keys, picked(read, order), None)
        projections = np.empty(len(keys))
        projections[order] = swept["projections"]
        return swept | {"projections": projections}

    def _scaled(self, records: Records) -> Records:
        """The records with weights of about 1, so that their products stay within range."""
        if "weights" not in records:
            return records
        scales = unit_scales(self.weights, self.counts)
        return records | {"weights": records["weights"] * scales[records["classes"]]}

    def _swept(self, keys: np.ndarray, records: Records, outside: Outside | None) -> Records:
        edges, weights = np.array([0, len(keys)]), records.get("weights")
        (value,), influence = self.sweep.solved(keys, self._scaled(records), edges, outside)
        if np.isnan(value) and (weights is None or weights.any()):
            raise Undefined(f"{self.statistic.name} is undefined: {self.sweep.undefined}")
        if weights is not None:
            masses = self._masses(records)
            influence = np.divide(influence, masses, out=np.zeros(len(keys)), where=masses > 0)
        return {"projections": influence, "value": np.broadcast_to(value, len(keys))}

    def _masses(self, records: Records) -> np.ndarray:
        return masses_in_tuples(
            self.statistic, records["weights"] / self.weights[records["classes"]]
        )

    def summed(self, records: Records, scores: Sequence[Records]) -> ClassSums:
        """Every row with any weight knows the value, so the tasks' shares of it add up."""
        weights = records.get("weights", np.ones(len(records["classes"])))
        share = weights.sum() / self.weights.sum()
        values = np.array([own["value"][weights.argmax()] if share else 0.0 for own in scores])
        total = against_baseline(self.statistic, values) * share
        if "weights" in records:
            records = records | {"weights": self._masses(records)}
        return super().summed(records, scores)._replace(total=total)

    def value_and_factors(
        self, total: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return within_rounding(total, self.statistic.bounds), weights

    def finish(self, state: ClassSums) -> Estimate:
        counts = {} if self.statistic.counted_input is None else {"positives": self._positives}
        return replace(super().finish(state), counts=counts)


def masses_in_tuples(statistic: BoundStatistic, shares: np.ndarray) -> np.ndarray:
    """The rows' masses, from their shares of the weight. In a mean of pairs, their pairs count."""
    return shares * (1 - shares) if statistic.degrees == (2,) else shares


def unit_scales(weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The powers of two that bring the mean weights near 1."""
    return np.ldexp(1.0, -np.frexp(weights / counts)[1])


def within_rounding(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """The values, at a bound if rounding has carried them past it."""
    inside = np.clip(values, *bounds)
    if (outside := ~np.isclose(values, inside, rtol=1e-9, atol=1e-12, equal_nan=True)).any():
        raise BrokenSweep(f"the sweep gives {values[outside][0]:g}, outside its bounds {bounds}")
    return inside

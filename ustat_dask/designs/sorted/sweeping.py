"""A chain of sweeps, in one task or range by range."""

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
from ...ranks.sweep import COLUMN
from ...samples.records import Records, picked, without
from ..exact.base import Exact
from .algorithm import is_point, keys_of
from .chain import Chain
from .rank_sums import ClassSums, RankSums, against_baseline, check_weights

_BYTES_A_PASS = 96
"""Per row: a few masses with their sums, and what a sweep makes of them."""


class Sweeping(RankSums[Outside]):
    """A row's projection is its influence value over its mass."""

    _positives: int

    def __init__(
        self, statistic: BoundStatistic, exact: Exact, dependence: Dependence, chain: Chain
    ) -> None:
        super().__init__(statistic, exact, dependence)
        self.chain, (self._orders, self._sweeps) = chain, zip(*chain.links)
        self.stages, self._passes = len(self._sweeps), [own.passes for own in self._sweeps]
        made = [2 * own.values + len(own.hands_on) for own in self._sweeps]
        inputs = max(len(own.inputs) for own in self._sweeps)
        self.sent_bytes += 8 * inputs + 4 * sum(made[:-1])
        self.working_bytes += 32 * inputs + _BYTES_A_PASS * max(self._passes) * max(made) // 2

    def key(self, stage: int) -> str:
        return keys_of(self._orders[stage])

    def in_order(self, stage: int, key_range: int, records: Records) -> tuple[np.ndarray, Records]:
        keys = records[self.key(stage)]
        if self._orders[stage] not in self._orders[stage + 1 :]:
            records = without(records, self.key(stage))
        if is_point(key_range):
            return keys, records
        order, keys = sort_order(keys)
        return keys, picked(records, order)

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
        return self._passes[stage]

    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: Outside | None
    ) -> np.ndarray:
        keys = records[self.key(stage)]
        if context is not None:  # the first sums are of the rows' own values, in any order
            keys, records = self.in_order(stage, key_range, records)
        return self._sweeps[stage].summed(keys, self._scaled(records), context or NOTHING_KNOWN)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Outside]:
        return Outside.of_ranges(np.array([*summaries.values()]), [*map(is_point, summaries)])

    def solve(
        self, stage: int, key_range: int, records: Records, context: Outside | None
    ) -> Records | ClassSums:
        keys, records = self.in_order(stage, key_range, records)
        sweep, edges = self._sweeps[stage], np.array([0, len(keys)])
        values, columns = sweep.solved(keys, self._scaled(records), edges, context)
        first = sum(own.values for own in self._sweeps[:stage])
        records = records | sweep.named(columns) | self._found(first, records, values, columns)
        return records if stage + 1 < self.stages else self.summed(records, [records])

    @property
    def scores_apart(self) -> int:
        return len(self.chain.each) if self.stages > 1 else 0

    def arranged(self, records: Records) -> Records:
        return self.chain.arranged(records, np.array([0, len(records["classes"])]))

    def solve_score(self, j: int, records: Records) -> Records:
        edges = np.array([0, len(records["classes"])])
        values, influence = self.chain.of_score(j, self._scaled(records), edges)
        return self._found(j * len(values), records, values, influence)

    def _scaled(self, records: Records) -> Records:
        """The records with weights of about 1, so that their products stay within range."""
        if "weights" not in records:
            return records
        scales = unit_scales(self.weights, self.counts)
        return records | {"weights": records["weights"] * scales[records["classes"]]}

    def _found(
        self, first: int, records: Records, values: np.ndarray, influence: Sequence[np.ndarray]
    ) -> Records:
        """Each row's projection on some values, and those values, numbered from `first`."""
        weights, found = records.get("weights"), Records()
        if np.isnan(values).any() and (weights is None or weights.any()):
            raise Undefined(f"{self.statistic.name} is undefined: {self._sweeps[-1].undefined}")
        masses = None if weights is None or not len(values) else self._masses(records)
        for number, (value, own) in enumerate(zip(values, influence), first):
            if masses is not None:
                own = np.divide(own, masses, out=np.zeros(len(own)), where=masses > 0)
            found[f"projections {number}"] = own
            found[f"value {number}"] = np.broadcast_to(value, len(own))
        return found

    def _masses(self, records: Records) -> np.ndarray:
        return masses_in_tuples(
            self.statistic, records["weights"] / self.weights[records["classes"]]
        )

    def summed(self, records: Records, scores: Sequence[Records]) -> ClassSums:
        """Every row with any weight knows the value, so the tasks' shares of it add up."""
        weights = records.get("weights", np.ones(len(records["classes"])))
        share = weights.sum() / self.weights.sum()
        found = {name: column for own in scores for name, column in own.items()}
        numbers = by_value(np.arange(sum(own.values for own in self._sweeps)), self.chain)
        values = [found[f"value {number}"][weights.argmax()] if share else 0 for number in numbers]
        total = against_baseline(self.statistic, np.array(values)) * share
        if "weights" in records:
            records = records | {"weights": self._masses(records)}
        projections = [{"projections": found[f"projections {number}"]} for number in numbers]
        return super().summed(records, projections)._replace(total=total)

    def value_and_factors(
        self, total: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return within_rounding(total, self.statistic.bounds), weights

    def finish(self, state: ClassSums) -> Estimate:
        counts = {} if self.statistic.counted_input is None else {"positives": self._positives}
        return replace(super().finish(state), counts=counts)


def by_value(by_score: np.ndarray, chain: Chain) -> np.ndarray:
    """From the values of each score in turn, those of all scores for each value in turn."""
    scores = len(chain.each)
    each = by_score.reshape(scores, len(by_score) // scores, *by_score.shape[1:])
    return each.swapaxes(0, 1).reshape(by_score.shape)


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

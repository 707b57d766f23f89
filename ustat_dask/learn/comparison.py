"""Several statistics on one common set of tuples, so that any two have a paired error."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .._utils.errors import present
from .._utils.sums import Added, either
from ..designs.independent import Drawn, Independent
from ..designs.options import Auto
from ..designs.policy import Policy
from ..inference.conclusion import conclude
from ..inference.dependence import revised
from ..inference.estimate import Status
from ..inference.moments import Powers, are_compared
from ..inference.non_modal import RARE
from ..inference.result import Result
from ..inference.stacking import one_of, side_by_side
from ..inference.statistic import BoundStatistic
from ..inference.tails import tails_of
from ..kernels.between import Between
from ..kernels.means import Mean
from ..samples.rows import Picked, Rows
from ..samples.sample import Sample
from ..statistics.arguments import Options
from ..statistics.plans import planned
from ..tuples.contract import Kernel, width_of


class Comparison(ABC):
    """The candidates of a run, and their paired differences."""

    warnings: dict[str, None]
    """Warnings, each once."""

    @abstractmethod
    def result(self, a: int) -> Result: ...

    @abstractmethod
    def difference(self, a: int, b: int) -> Result: ...

    @abstractmethod
    def together(self, names: Sequence[Hashable]) -> Result:
        """All results along "model"."""


def by_a_plan(
    candidates: Kernel,
    names: Sequence[Hashable],
    samples: Sequence[Sample],
    options: Options,
    n_tuples: int | None,
    seed: int,
) -> Comparison:
    """The candidates as `ustat` would compute them: exactly if it can, and with any groups."""
    statistic: BoundStatistic = Mean(candidates)
    if options.between is not None:
        statistic = Between(candidates, [False] * len(samples))
    statistic = statistic.replaced(axes=(("model", list(names)),))
    policy = Policy(Auto(), n_tuples, None)
    return _Planned(*planned(statistic, samples, options, policy, seed)._solve())


class _Planned(Comparison):
    def __init__(self, table: Result, warnings: Sequence[str]) -> None:
        self._table, self.warnings = table, dict.fromkeys(warnings)

    def result(self, a: int) -> Result:
        return one_of(self._table, a)

    def difference(self, a: int, b: int) -> Result:
        name, (low, high) = f"{self._table.kernel} difference", self._table._bounds
        found = self._table.apply(lambda *values: values[a] - values[b], name)
        return replace(found, _bounds=(low - high, high - low))

    def together(self, names: Sequence[Hashable]) -> Result:
        return self._table


class Contrasted(Mean):
    """A combination of candidates, which have a column each. `contrast` gives their factors."""

    contrast: np.ndarray

    def _take(self, kernel: Kernel) -> None:
        super()._take(kernel)
        self.shape, self.column_names = (), tuple(map(str, range(width_of(kernel))))

    @property
    def batch(self) -> int:
        return 8 * super().batch  # a call of a model costs a good part of a millisecond

    def finalize(self, means: np.ndarray) -> np.ndarray:
        return means @ self.contrast

    def gradient(self, means: np.ndarray) -> np.ndarray:
        return self.contrast[None]


class Compared(NamedTuple):
    drawn: Drawn
    differing: Added | None
    """For each two columns, the tuples on which they differ."""
    by_row: Sequence[np.ndarray] = ()
    """Per sample, the `bucket_sums` of one block: too many columns for their fourth moments."""

    def merge(self, other: "Compared") -> "Compared":
        differing = either(self.differing, other.differing)
        return Compared(self.drawn.merge(other.drawn), differing, self.by_row or other.by_row)


class Joint(Independent):
    """Independent tuples, and whether any difference of two columns is a rare event."""

    grouped = False
    statistic: Contrasted

    def of_values(  # type: ignore[override]
        self, block: int, tuples: np.ndarray, picked: Sequence[Picked], values: np.ndarray
    ) -> Compared:
        differing = np.array([(values != column[:, None]).sum(axis=0) for column in values.T])
        drawn = self.summed(block, tuples, picked, values)
        return Compared(drawn, Added(differing), () if block else self.bucket_sums(tuples, values))

    def _count_rows(self, k: int, block: int, rows: Rows) -> Compared:  # type: ignore[override]
        return Compared(super()._count_rows(k, block, rows), None)


class OnDrawnTuples(Comparison):
    def __init__(self, scheme: Joint, state: Compared) -> None:
        self._scheme, self._drawn, self._draws = scheme, state.drawn, present(state.drawn.draws)
        self._differing, self._alone = (
            present(state.differing).array,
            np.eye(scheme.statistic.width),
        )
        self._by_row = state.by_row
        self.warnings = {}

    def result(self, a: int) -> Result:
        statistic = self._scheme.statistic.replaced(contrast=self._alone[a])
        return self._result(statistic, self._draws.non_modal.unusual[a] < RARE)

    def difference(self, a: int, b: int) -> Result:
        statistic = self._scheme.statistic
        low, high = statistic.bounds
        statistic = statistic.replaced(
            contrast=self._alone[a] - self._alone[b],
            name=f"{statistic.name} difference",
            bounds=(0.0, 0.0) if a == b else (low - high, high - low),
        )
        return self._result(statistic, a != b and self._differing[a, b] < RARE)

    def together(self, names: Sequence[Hashable]) -> Result:
        each, covariance = [self.result(a) for a in range(len(names))], None
        if are_compared(
            len(each)
        ):  # from the differences, so that a rare one has no error here either
            variances = np.array([own.standard_error for own in each]) ** 2
            covariance = (variances[:, None] + variances) / 2
            for a, b in combinations(range(len(each)), 2):
                covariance[[a, b], [b, a]] -= self.difference(a, b).standard_error ** 2 / 2
        return replace(side_by_side(each, names), _covariance=covariance)

    def _result(self, statistic: Contrasted, rare: bool) -> Result:
        scheme, dependence = self._scheme, self._scheme.problem.dependence
        tails = tails_of([Powers.of(own @ statistic.contrast) for own in self._by_row])
        found = scheme.estimate(statistic, self._draws, np.array([rare]), tails)
        if dependence.tagged:
            influence = scheme.influence_on(statistic, self._drawn, self._draws.moments)
            found = revised(found, dependence.error(influence, statistic.sample_names))
            self.warnings |= dict.fromkeys(found.warnings)
        # One round of a fixed size cannot tell a degenerate kernel from a noisy variance.
        status = Status(np.zeros(1, bool), True)
        return conclude(statistic, found, status, scheme.name, scheme.problem.seed)[0]

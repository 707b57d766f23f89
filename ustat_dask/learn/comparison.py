"""Several statistics on one common set of tuples, so that any two have a paired error."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._utils.sums import Added, either
from ..designs.independent import Drawn, Independent
from ..inference.conclusion import conclude
from ..inference.dependence import revised
from ..inference.estimate import Verdict
from ..inference.moments import Powers
from ..inference.result import Result
from ..inference.statistic import Statistic
from ..inference.tails import tails_of
from ..inference.variety import RARE
from ..kernels.contract import Kernel, evaluate, width_of
from ..samples.rows import Picked, Rows, take
from ..samples.sample import Sample


class Candidates(Statistic):
    """It has a column for each candidate, and is the combination of them that `contrast` gives."""

    contrast: np.ndarray

    def finalize(self, means: np.ndarray) -> np.ndarray:
        return means @ self.contrast

    def gradient(self, means: np.ndarray) -> np.ndarray:
        return self.contrast[None]


class SideBySide(Candidates):
    """Kernels of the same degrees as candidates."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels, first = list(kernels), kernels[0]
        self.name, self.degrees = first.name, first.degrees
        self.column_names = tuple(kernel.name for kernel in kernels)
        self.symmetric = all(kernel.symmetric for kernel in kernels)
        self.traits = self.traits._replace(row_bytes=first.traits.row_bytes)
        self.bounds = min(k.bounds[0] for k in kernels), max(k.bounds[1] for k in kernels)
        if all(kernel.support == first.support for kernel in kernels):
            self.support = first.support

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        kernels, bound = zip(*(kernel.bind(samples) for kernel in self.kernels))
        if len({kernel.degrees for kernel in kernels}) > 1:
            raise ValueError("the candidates differ in their degrees, so they can share no tuple")
        if len({tuple(sample.roles for sample in own) for own in bound}) > 1:
            raise ValueError("the candidates take different kinds of rows; write all as functions")
        return type(self)(kernels), bound[0]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        self._asked = [kernel.pilot(sizes) for kernel in self.kernels]
        wanted = [numbers for numbers in self._asked if numbers is not None]
        return [np.concatenate(own) for own in zip(*wanted)] if wanted else None

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        kernels, starts = [], np.zeros(len(rows), int)
        for kernel, numbers in zip(self.kernels, self._asked):
            if numbers is not None:
                stops = starts + [len(own) for own in numbers]
                own = [
                    take(r, slice(a, b)) if b > a else () for r, a, b in zip(rows, starts, stops)
                ]
                kernel, starts = kernel.calibrate(own), stops
            if width_of(kernel) > 1:
                raise ValueError(f"the candidate {kernel.name} must give one number a tuple")
            kernels.append(kernel)
        return type(self)(kernels).replaced(sample_names=self.sample_names)

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        return np.hstack([evaluate(kernel, slots) for kernel in self.kernels])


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
    statistic: Candidates

    def of_values(  # type: ignore[override]
        self, block: int, tuples: np.ndarray, picked: Sequence[Picked], values: np.ndarray
    ) -> Compared:
        differing = np.array([(values != column[:, None]).sum(axis=0) for column in values.T])
        drawn = self.summed(block, tuples, picked, values)
        return Compared(drawn, Added(differing), () if block else self.bucket_sums(tuples, values))

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> Compared:  # type: ignore[override]
        return Compared(super().visit(pool, k, block, rows), None)


class Comparison:
    """The candidates of a run, and their paired differences."""

    def __init__(self, scheme: Joint, state: Compared) -> None:
        assert state.drawn.draws is not None and state.differing is not None
        self._scheme, self._drawn, self._draws = scheme, state.drawn, state.drawn.draws
        self._differing, self._alone = state.differing.array, np.eye(scheme.statistic.width)
        self._by_row = state.by_row
        self.cautions: dict[str, None] = {}
        """Those about the clusters, each once."""

    def result(self, a: int) -> Result:
        statistic = self._scheme.statistic.replaced(contrast=self._alone[a])
        return self._result(statistic, self._draws.variety.unusual[a] < RARE)

    def difference(self, a: int, b: int) -> Result:
        statistic = self._scheme.statistic
        low, high = statistic.bounds
        statistic = statistic.replaced(
            contrast=self._alone[a] - self._alone[b],
            name=f"{statistic.name} difference",
            bounds=(0.0, 0.0) if a == b else (low - high, high - low),
        )
        return self._result(statistic, a != b and self._differing[a, b] < RARE)

    def _result(self, statistic: Candidates, rare: bool) -> Result:
        scheme, dependence = self._scheme, self._scheme.problem.dependence
        tails = tails_of([Powers.of(own @ statistic.contrast) for own in self._by_row])
        found = scheme.estimate(statistic, self._draws, np.array([rare]), tails)
        if dependence.tagged:
            influence = scheme.influence_on(statistic, self._drawn, self._draws.moments)
            found = revised(statistic, found, dependence.error(influence, statistic.sample_names))
            self.cautions |= dict.fromkeys(found.cautions)
        # One round of a fixed size cannot tell a degenerate kernel from a noisy variance.
        verdict = Verdict(np.zeros(1, bool), True)
        return conclude(statistic, found, verdict, scheme.name, scheme.problem.seed)[0]

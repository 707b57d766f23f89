"""Tuples for an optimiser: their rows themselves, in batches that are all drawn alike."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .._utils.errors import PastLimit, Undefined
from .._utils.messages import listed
from ..designs.independent import Sampler, even_parts
from ..designs.scheme import Problem, Relay, Revisited
from ..designs.spaces import AllTuples, Space
from ..designs.subsample import sizes_for
from ..samples.rows import Picked
from .confinement import Confined, without_keys

DESIGNS = "replacement", "subsample"


class Batches(Sampler, Revisited):
    """`count` batches of independent tuples, or each with every tuple of a fresh subsample.

    A subsample is the largest with at most `size` tuples. A single batch may span blocks.
    """

    grouped = False
    _visit: tuple[Any, ...] = ()

    def __init__(self, problem: Problem, design: str, size: int, count: int = 1) -> None:
        if design not in DESIGNS:
            raise ValueError(f"learning takes the design {listed(DESIGNS)}, not {design!r}")
        self._subsample = None
        if design == "subsample":
            if isinstance(problem.statistic, Confined):
                raise ValueError(
                    "design='subsample' takes all tuples of a few rows, and few of those would "
                    "count under within or between; drop it"
                )
            statistic, self._sizes = problem.statistic, sizes_for(problem, size)
            self._subsample = AllTuples(self._sizes, statistic.degrees, statistic.symmetric)
            size = self._subsample.size
        super().__init__(problem, design, size * count)
        if not self.space.size:
            raise Undefined(
                f"sample 1 has no comparable tuple: {self.statistic.name} needs two rows with one "
                "label and a third with another"
            )
        self.size, self.count = size, count
        if count > 1:
            self.block_tuples = size * even_parts(count, max(self.most_tuples // size, 1))
            self._free_blocks = len(self.block_tuples)
        self.scale = (self.space.fraction if self._subsample is None else 1.0) / size
        """From a batch's sum to an estimate of the mean over all tuples."""

    def _space_of(self, problem: Problem) -> Space:
        if isinstance(problem.statistic, Confined):
            return problem.statistic.space(problem)
        return super()._space_of(problem)

    @property
    def kept_bytes(self) -> int:
        return self.n_tuples * (self.statistic.row_bytes + 8 * len(self.statistic.slots))

    def tuples(self, block: int) -> np.ndarray:
        if self._subsample is None:
            return super().tuples(block)
        count = int(self.block_tuples[block])
        spans_blocks = self.count == 1
        start = int(self.block_tuples[:block].sum()) if spans_blocks else 0
        batch, ranks = np.divmod(np.arange(start, start + count), self.size)
        rng = self.problem.rng(4, 0 if spans_blocks else block)
        rows = [
            np.array([rng.choice(n, size, replace=False) for _ in range(batch[-1] + 1)])
            for n, size in zip(self.problem.sizes, self._sizes)
        ]
        places = self._subsample.unrank(ranks)
        return np.array([rows[k][batch, at] for k, at in zip(self.statistic.slots, places)])

    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> Any:
        slots = compact(self._without_keys(picked))
        return self._visit[0](*self._visit[1:], slots) if self._visit else slots

    def _without_keys(self, picked: Sequence[Picked]) -> list[Picked]:
        return [Picked(without_keys(self.statistic, rows), at) for rows, at in picked]

    def visited(self, function: Callable[..., Any], *arguments: Any) -> Self:
        other = copy.copy(self)
        other._visit = function, *arguments
        return other


class Steps(Batches, Relay):
    """One `step(state, slots, scale)` a batch, in order."""

    def starting(self, state: Any, step: Callable[[Any, Sequence[Picked], float], Any]) -> Self:
        if self.size > self.most_tuples:
            raise PastLimit(
                f"a batch of {self.size:,} tuples of these rows is past the limit of "
                f"{self.most_tuples:,}"
            )
        self.state, self._step = state, step
        return self

    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> Any:
        return self._without_keys(picked)

    def advance(self, state: Any, evaluated: Sequence[Picked]) -> Any:
        for start in range(0, len(evaluated[0].at), self.size):
            batch = [Picked(rows, at[start : start + self.size]) for rows, at in evaluated]
            state = self._step(state, batch, self.scale)
        return state


def compact(slots: Sequence[Picked]) -> list[Picked]:
    """Without most of the rows that no tuple uses. Rows that tuples share stay shared."""
    return [
        slot
        if len(slot.rows[0]) <= len(slot.at)
        else Picked(slot.gathered(), np.arange(len(slot.at)))
        for slot in slots
    ]

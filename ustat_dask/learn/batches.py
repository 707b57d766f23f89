"""Tuples for an optimiser: their rows themselves, in batches that are all drawn alike."""

import copy
from collections.abc import Callable, Sequence
from typing import Self, TypeVar, cast

import numpy as np

from .._utils.errors import PastLimit, Undefined
from .._utils.messages import listed
from ..designs.independent import Sampler, even_parts
from ..designs.runner import Ref, Runner, Waves
from ..designs.scheme import Problem
from ..designs.spaces import AllTuples, Space
from ..designs.subsample import sizes_for
from ..designs.tuple_blocks import Fetched
from ..samples.rows import Picked
from .confinement import Confined

DESIGNS = "replacement", "subsample"

_State = TypeVar("_State")


class Batches(Sampler):
    """`count` batches of independent tuples, or each with every tuple of a fresh subsample.

    A subsample is the largest with at most `size` tuples. A single batch may span blocks.
    """

    grouped = False
    _visit: Callable[[list[Picked]], object] | None = None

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

    def run(self, on: Runner) -> Waves:
        return self.each_block(on, self.sum_kernel)

    def sum_kernel(self, fetched: Fetched) -> object:
        """The rows of a block, or what the function that visits them makes of them."""
        slots = compact(fetched.slots)
        return slots if self._visit is None else self._visit(slots)

    def visited(self, function: Callable[[list[Picked]], object]) -> Self:
        """The same tuples, with `function(slots)` as the state of a block."""
        other = copy.copy(self)
        other._visit = function
        return other


class Steps(Batches):
    """One `step(state, slots, scale)` a batch, in order."""

    def starting(
        self, state: _State, step: Callable[[_State, Sequence[Picked], float], _State]
    ) -> Self:
        if self.size > self.most_tuples:
            raise PastLimit(
                f"a batch of {self.size:,} tuples of these rows is past the limit of "
                f"{self.most_tuples:,}"
            )
        self.state, self._step = state, cast(Callable[..., object], step)
        return self

    def run(self, on: Runner) -> Waves:
        """One state passes through the blocks in order."""
        state: Ref[object] = on.nested(self._first_state)
        for number, wave in enumerate(self.fetched(on)):
            if number:
                on.barrier(state)
            for block in wave:  # nested, its rows arrive only when its turn has come
                state = on.task(self.take_steps, state, block)
        yield [state]

    def _first_state(self) -> object:
        return self.state

    def take_steps(self, state: object, fetched: Fetched) -> object:
        evaluated = fetched.slots
        for start in range(0, len(evaluated[0].at), self.size):
            batch = [Picked(rows, at[start : start + self.size]) for rows, at in evaluated]
            state = self._step(state, batch, self.scale)
        return state


def compact(slots: Sequence[Picked]) -> list[Picked]:
    """The slots without most of the rows that no tuple uses. Shared rows stay shared."""
    return [
        slot
        if len(slot.rows[0]) <= len(slot.at)
        else Picked(slot.gathered(), np.arange(len(slot.at)))
        for slot in slots
    ]

"""Independent tuples of wide rows: stored blocks meet in tasks, and only values move.

Where rows are few and wide, each is drawn many times, and reading its block again costs less than
sending it again. The tuples are the same either way.
"""

import math
from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from .._utils import memory
from ..samples.rows import Picked, Rows
from .routing import locate
from .runner import Ref, Runner
from .tuple_blocks import TupleBlocks

_READS_A_MOVE = 3
"""Moving a byte between tasks costs as much as reading so many."""
_DRAW_BYTES = 32
"""Every meeting draws all tuples. For each slot and block, that costs as much as reading this."""

Met = dict[int, tuple[int, ...]]
"""Per sample that is not held whole, some of its stored blocks."""


class Valued(NamedTuple):
    """Some of the tuples."""

    numbers: np.ndarray
    """Among those of all tuple blocks."""
    values: np.ndarray
    tags: np.ndarray
    """Of shape (tuples, slots), or with no slots if the rows have none."""


class Meeting(TupleBlocks):
    """Tuple blocks whose states need only the tuples' values, wherever those were computed."""

    def meeting_pays(self, on: Runner) -> bool:
        problem, far = self.problem, self.far(on)
        if not far:
            return False
        moved = sum(int(self.moved(k).sum()) * problem.row_bytes[k] for k in far)
        read = len(self.waves(far)) * sum(problem.sizes[k] * problem.row_bytes[k] for k in far)
        return self._meeting_cost(far) < read + _READS_A_MOVE * moved

    def peak_bytes(self, on: Runner) -> int:
        if not self.meeting_pays(on):
            return super().peak_bytes(on)
        stored = {k: on.storage[k] for k in self.far(on)}
        held = sum(self._at_once(k) * own.block_bytes for k, own in stored.items())
        reading = max(own.read_bytes for own in stored.values())
        return self.problem.held_bytes + held + reading + 4 * self._value_bytes

    def values_by_meeting(self, on: Runner) -> Ref[Valued]:
        """The values of the tuples of all blocks, in order."""
        far, valued = self.far(on), []
        whole = [None if k in far else on.whole(k) for k in range(len(on.layouts))]
        for choice in product(*(combinations(on.layouts[k].filled, self._at_once(k)) for k in far)):
            met = dict(zip(far, choice))
            blocks = [
                [on.block(k, block, once=False) for block in met[k]] if k in far else [rows]
                for k, rows in enumerate(whole)
            ]
            valued.append(on.task(self._meet, on.constant(met), *blocks))
        on.bytes_moved += self._value_bytes
        return on.task(_in_order, *valued)

    def _at_once(self, k: int) -> int:
        return min(self.statistic.degrees[k], len(self.problem.layouts[k].filled))

    @property
    def _value_bytes(self) -> int:
        return 8 * self.n_tuples * (self.statistic.reserved_width + len(self.statistic.slots))

    def _meeting_cost(self, far: Sequence[int]) -> float:
        """The bytes to read; infinite where a task could not hold its blocks, or all the values."""
        problem, blocks = self.problem, {k: len(self.problem.layouts[k].filled) for k in far}
        held = sum(
            self._at_once(k) * int(problem.layouts[k].counts.max()) * problem.row_bytes[k]
            for k in far
        )
        if self._value_bytes > memory.TUPLE_BLOCK_BYTES or held > 2 * memory.CHUNK_BYTES:
            return math.inf
        drawing = _DRAW_BYTES * self.n_tuples * len(self.statistic.slots) * sum(blocks.values())
        return math.prod(math.comb(blocks[k], self._at_once(k)) for k in far) * (held + drawing)

    def _meet(self, meeting: Met, *samples: Sequence[Rows]) -> Valued:
        problem, slots = self.problem, np.array(self.statistic.slots)
        tuples = np.hstack([self.tuples(block) for block in range(len(self.block_tuples))])
        # Per slot and tuple: which of the sample's blocks here has the row, and where.
        which, own = np.zeros_like(tuples), np.ones(tuples.shape[1], bool)
        for k, met in meeting.items():
            shape = np.count_nonzero(slots == k), -1
            blocks, places = locate(problem.layouts[k], tuples[slots == k].ravel())
            own &= _belongs(blocks.reshape(shape), problem.layouts[k].filled, met)
            which[slots == k] = np.searchsorted(met, blocks).reshape(shape)
            tuples[slots == k] = places.reshape(shape)
        numbers, tagged = np.flatnonzero(own), problem.dependence.tagged
        values = np.empty((len(numbers), self.statistic.width))
        tags = np.empty((len(numbers), len(slots) * tagged), np.uint64)
        patterns, kinds = np.unique(which[:, numbers], axis=1, return_inverse=True)
        for kind, pattern in enumerate(patterns.T):
            alike = kinds.ravel() == kind
            each = zip(slots, pattern, tuples[:, numbers[alike]])
            picked = [Picked(samples[k][block], at) for k, block, at in each]
            values[alike] = self.statistic.in_batches(picked)
            if tagged:
                tags[alike] = np.column_stack([slot.named("tags") for slot in picked])
        return Valued(numbers, values, tags)


def _belongs(blocks: np.ndarray, filled: Sequence[int], met: Sequence[int]) -> np.ndarray:
    """Which tuples a meeting of blocks takes. Too few blocks are made up with the first others."""
    used = (blocks[:, :, None] == np.array(filled)).any(axis=0)
    used |= np.cumsum(~used, axis=1) <= len(met) - used.sum(axis=1, keepdims=True)
    return np.asarray((used == np.isin(filled, met)).all(axis=1))


def _in_order(*parts: Valued) -> Valued:
    numbers, values, tags = map(np.concatenate, zip(*parts))
    order = np.argsort(numbers)
    return Valued(numbers[order], values[order], tags[order])

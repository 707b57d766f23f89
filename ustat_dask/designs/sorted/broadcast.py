"""The AUC of rows in a store, where the smaller class fits a task. No other row moves.

One pass collects that class's keys. The next counts the larger class in the cells that they make:
below the first key, at it, between it and the second, and so on.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._utils import memory
from ..._utils.errors import present
from ..._utils.jit import in_place, read_only
from ..._utils.sorting import sort_keys
from ..._utils.sums import run_edges
from ...samples.rows import Rows, take
from ..runner import Ref, Runner, Waves
from ..scheme import Problem
from .class_keys import Line, Steps, tallied
from .scheme import SortedSums, Sorting
from .two_classes import Stretch, TwoClasses

_SAMPLED = 2**14
"""So many keys of the larger class get cells too, which shows its heavy ties."""
_ROWS_A_KEY, _MOST_BLOCKS = 8, 32
"""A task returns a count for each cell, so it takes blocks until it has so many rows for each."""
_KEYS_AT_ONCE = 2**17


class Collected(NamedTuple):
    smaller: tuple[np.ndarray, ...]
    sampled: tuple[np.ndarray, ...]

    def merge(self, other: "Collected") -> "Collected":
        return Collected(self.smaller + other.smaller, self.sampled + other.sampled)


class CellCounts(NamedTuple):
    counts: np.ndarray
    """In as few bytes as they need."""

    def merge(self, other: "CellCounts") -> "CellCounts":
        dtype = np.min_scalar_type(int(self.counts.max()) + int(other.counts.max()))
        return CellCounts(np.add(self.counts, other.counts, dtype=dtype))


class Broadcasting(Sorting):
    algorithm: TwoClasses

    def __init__(self, problem: Problem, algorithm: TwoClasses) -> None:
        super().__init__(problem, algorithm)
        sizes = problem.statistic.class_sizes or problem.sizes
        self._smaller, self._smaller_rows = int(sizes[1] <= sizes[0]), min(sizes)

    def _broadcasts(self, on: Runner) -> bool:
        fits = 8 * self._smaller_rows <= memory.RANGE_BYTES
        return fits and self.receivers > 1 and not self._in_memory(on)

    def peak_bytes(self, on: Runner) -> int:
        if not self._broadcasts(on):
            return super().peak_bytes(on)
        reading = max(own.read_bytes + 24 * own.block_rows for own in on.storage)
        return max(reading + 20 * self._smaller_rows, 40 * self._smaller_rows)

    def run(self, on: Runner) -> Waves:
        if not self._broadcasts(on):
            yield from super().run(on)
            return
        self.note = "The smaller class fits a task, so it is broadcast and no other row moves."
        samples = range(len(on.layouts))
        blocks = on.blocks_of(samples[-1:] if len(samples) == 1 else [1 - self._smaller])
        # If each class is a sample of its own, a few blocks of the larger show its ties.
        sampled = [] if len(samples) == 1 else blocks[:: len(blocks) // 8 + 1]
        first = [*on.blocks_of([self._smaller % len(samples)]), *sampled]
        line = on.broadcast(self.make_line, on.merge(on.scan(self.collect, blocks=first)))
        on.bytes_moved += 8 * self._smaller_rows
        block_rows = max(own.block_rows for own in on.storage)
        step = min(math.ceil(_ROWS_A_KEY * self._smaller_rows / block_rows), _MOST_BLOCKS)
        counts = [
            on.task(_narrowed, self._counting(on, line, blocks[at : at + step]), multiplies=False)
            for at in range(0, len(blocks), step)
        ]
        yield [on.task(self.solve_cells, line, on.merge(counts))]

    def _counting(
        self, on: Runner, line: Ref[Line], blocks: Sequence[tuple[int, int]]
    ) -> Ref[np.ndarray]:
        """Nested like this, the blocks are read one after the other."""
        counts = on.nested(_no_counts, line)
        for k, block in blocks:
            counts = on.nested(self.count, line, counts, on.block(k, block))
        return counts

    def collect(self, k: int, block: int, rows: Rows) -> Collected:
        smaller = self.statistic.beside_keys(k, rows)["classes"] == self._smaller
        step = self.rows // _SAMPLED + 1
        kept = take(rows, np.flatnonzero(smaller)), take(rows, slice(None, None, step))
        return Collected(*((self.algorithm.exact.numbers(own)[0],) for own in kept))

    def make_line(self, collected: Collected) -> Line:
        sampled = np.unique(np.concatenate(collected.sampled))
        keys = np.concatenate([*collected.smaller, sampled])
        sort_keys(keys)
        runs = run_edges(keys)
        (counts,), keys = _narrowed(np.diff(runs)), keys[runs[:-1]]
        counts[np.searchsorted(keys, sampled)] -= 1
        return Line(keys, counts)

    def count(self, line: Line, counts: np.ndarray, rows: Rows) -> np.ndarray:
        """Add all of a block's rows. To pick those of one class would cost more."""
        (keys,) = self.algorithm.exact.numbers(rows)
        if (lines := tallied(keys, np.zeros(len(keys), np.uint8))) is None:
            sort_keys(keys)
            _count_along(read_only(line.keys), read_only(keys), counts)
        else:
            np.add.at(
                counts, _cells(line.keys, lines[0].keys), present(lines[0].counts).astype("u4")
            )
        return counts

    def solve_cells(self, line: Line, counted: CellCounts) -> SortedSums:
        smaller, larger, totals = present(line.counts), counted.counts, np.empty(2)
        if len(self.problem.sizes) == 1:  # both classes lie in one table, and were counted
            larger = larger.copy()
            larger[1::2] -= smaller
        totals[[self._smaller, 1 - self._smaller]] = smaller.sum(), larger.sum()
        algorithm = self.algorithm.prepared(np.array([totals, totals]), line.keys)
        states = []
        for top in range(0, len(smaller) + 1, _KEYS_AT_ONCE):
            own = larger[2 * top : 2 * (top + _KEYS_AT_ONCE)]
            cells = np.zeros((2, len(own)), np.int64)
            cells[1 - self._smaller] = own
            cells[self._smaller, 1::2] = smaller[top : top + _KEYS_AT_ONCE]
            steps, between = Steps.of_cells(cells), own[::2].astype(float)
            unseen = (between * between * between - between).sum()  # such rows need not tie
            states.append(algorithm.of_steps(steps._replace(cubes=steps.cubes - unseen)))
        return SortedSums(algorithm, reduce(Stretch.merge, states))


def _no_counts(line: Line) -> np.ndarray:
    return np.zeros(2 * len(line.keys) + 1, np.uint32)


def _narrowed(counts: np.ndarray) -> CellCounts:
    return CellCounts(counts.astype(np.min_scalar_type(counts.max(initial=0))))


def _cells(line: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return np.searchsorted(line, keys, "left") + np.searchsorted(line, keys, "right")


@in_place
def _count_along(line: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
    """Both are in order. A step waits for the one before, so there is a walk from each end."""
    one, n, m = np.uint64(1), np.uint64(len(keys)), np.uint64(len(line))
    i = j = np.uint64(0)
    while i + one < n and j < m:
        key, mark, high_key, high_mark = keys[i], line[j], keys[n - one], line[m - one]
        low, high = np.uint64(key <= mark), np.uint64(high_key >= high_mark)
        counts[j + j + np.uint64(key == mark)] += low
        counts[m + m - np.uint64(high_key == high_mark)] += high
        i, j, n, m = i + low, j + one - low, n - high, m - (one - high)
    while i < n:
        while j < len(line) and line[j] < keys[i]:
            j += one
        counts[j + j + np.uint64(j < len(line) and line[j] == keys[i])] += 1
        i += one


@_count_along.in_numpy(60, lambda line, keys, counts: len(keys))
def _(line: np.ndarray, keys: np.ndarray, counts: np.ndarray) -> None:
    np.add.at(counts, _cells(line, keys), counts.dtype.type(1))

"""`balanced` for any kernel: every row, in each of its slots, among rows of a random pool.

    estimate = sum over the D scanned slots of the mean with that slot from all rows
               - (D - 1) times the mean within the pool

The second term cancels the pool's first-order error, as long as pool rows are used equally. So
tuples walk through the pool in cycles, each slot shifted at random against the others. A sample
that fits in its pool is not scanned: all its rows are there already.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._utils import memory
from .._utils.sums import Added, add_at
from ..samples.rows import Picked, Rows, take
from .numbering import hashed, make_distinct
from .pools import Pooling
from .replicates import PoolSums, Replicates, RowMeans, split_budget
from .scheme import Problem


class Pooled(NamedTuple):
    """One sample's rows in the pools, replicate after replicate."""

    rows: Rows
    numbers: np.ndarray


Pool = Sequence[Pooled]

_JOB_NANOSECONDS = 2e8
_RUN_BYTES = 8 * 2**20


class BalancedTuples(Pooling[Pool]):
    def __init__(self, problem: Problem, n_tuples: int, replicates: int | None) -> None:
        self.problem = problem
        sizes, largest = problem.sizes, max(problem.sizes)
        # Which samples fit in their pools depends on the partners, and those on who is scanned.
        self._scanned = list(range(len(sizes)))
        for _ in range(2):
            self.replicates, self.partners = split_budget(n_tuples / self._per_partner, replicates)
            self.heights = [self._height(k, largest) for k in range(len(sizes))]
            self._scanned = [
                k for k in self._scanned if sizes[k] > self.heights[k] or k == sizes.index(largest)
            ]
        for k in range(len(sizes)):
            self.heights[k] = self._height(k, sizes[k]) if k in self._scanned else sizes[k]
        if len(self._scanned) == 1 and self.statistic.degrees[self._scanned[0]] == 1:
            self.heights[self._scanned[0]] = 1  # its only slot always takes the scanned row
        self.pool_rows = [self.replicates * height for height in self.heights]
        self.n_tuples = self._per_partner * self.replicates * self.partners
        self._within_pool = (self._scanned_slots - 1) * self._scanned_rows * self.partners
        cost = self._within_pool * self.replicates * self.statistic.nanoseconds
        self.pool_jobs = min(math.ceil(cost / _JOB_NANOSECONDS), self._within_pool, 4096)
        self.within_weight = 1 / (self._scanned_rows * self.partners)
        self._keys = problem.rng(0).integers(2**62, size=len(self.statistic.slots)).tolist()
        self.note = f"Each row meets {self.partners} partners in each of {self.replicates} pools."

    def _height(self, k: int, rows: int) -> int:
        """Far more pool rows than the root of the tuples, or their second-order error shows."""
        problem = self.problem
        row_bytes = problem.row_bytes[k] + 8 + 16 * self.statistic.reserved_width
        room = memory.POOL_BYTES // (len(problem.sizes) * self.replicates * row_bytes)
        wanted = min(4 * math.isqrt(rows * self.partners), room)
        return min(max(wanted, self.statistic.degrees[k]), problem.sizes[k])

    @property
    def scanned(self) -> list[int]:
        return self._scanned

    def _own_slots(self, k: int) -> range:
        first = self.statistic.slots.index(k)
        return range(first, first + (1 if self.statistic.symmetric else self.statistic.degrees[k]))

    @property
    def _scanned_slots(self) -> int:
        return sum(self.statistic.degrees[k] for k in self._scanned)

    @property
    def _scanned_rows(self) -> int:
        return max(self.problem.sizes[k] for k in self._scanned)

    @property
    def _per_partner(self) -> int:
        visits = sum(self.problem.sizes[k] * len(self._own_slots(k)) for k in self._scanned)
        return visits + (self._scanned_slots - 1) * self._scanned_rows

    @property
    def task_bytes(self) -> int:
        pools = np.dot(
            self.pool_rows, np.add(self.problem.row_bytes, 8 + 16 * self.statistic.reserved_width)
        )
        return int(2 * pools) + 4 * _RUN_BYTES

    def draw_pool(self) -> list[np.ndarray]:
        numbers = []
        for k, (n, height) in enumerate(zip(self.problem.sizes, self.heights)):
            rng = self.problem.rng(1, k)
            pools = [rng.choice(n, height, replace=False) for _ in range(self.replicates)]
            numbers.append(np.concatenate(pools))
        return numbers

    def make_pool(self, rows: Sequence[Rows], numbers: Sequence[np.ndarray]) -> Pool:
        return list(map(Pooled, rows, numbers))

    @property
    def patterns(self) -> Sequence[int]:
        return self.problem.sizes

    def _places(self, start: int, stop: int, stream: int) -> list[np.ndarray]:
        """Per slot, where tuples start to stop lie in the pool: shape (tuples, replicates)."""
        places: list[np.ndarray] = []
        for height, degree in zip(self.heights, self.statistic.degrees):
            cycles, steps = np.divmod(np.arange(start, stop), height)
            first, last = start // height, (stop - 1) // height + 1
            keys = self._keys[len(places) :]
            shifts = np.array(
                [hashed(first, last, keys[s] + stream, height - s) for s in range(degree)]
            )
            make_distinct(shifts)
            offsets = height * np.arange(self.replicates)
            places += [
                ((steps + shift[cycles - first]) % height)[:, None] + offsets for shift in shifts
            ]
        return places

    def _batches(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        step = max(self.statistic.batch // self.replicates, 1)
        return ((first, min(first + step, stop)) for first in range(start, stop, step))

    def pool_tuples(self, pool: Pool, job: int) -> Replicates:
        total = np.zeros((self.replicates, self.statistic.width))
        start, stop = (self._within_pool * j // self.pool_jobs for j in (job, job + 1))
        for first, last in self._batches(start, stop):
            places = self._places(first, last, 0)
            slots = [
                Picked(pool[k].rows, at.ravel()) for k, at in zip(self.statistic.slots, places)
            ]
            total += self.statistic.columns(slots).reshape(-1, *total.shape).sum(axis=0)
        return Replicates({}, {}, Added(total))

    def meet_pool(self, pool: Pool, k: int, block: int, rows: Rows) -> Replicates:
        statistic, layout = self.statistic, self.problem.layouts[k]
        first = int(layout.segment_first[layout.segments(block)[0]])
        # The last column counts each row's tuples.
        unscanned = {
            j: np.zeros((size, statistic.width + 1))
            for j, size in enumerate(self.pool_rows)
            if j not in self._scanned
        }
        step = max(_RUN_BYTES // (8 * self.replicates * statistic.reserved_width), 1)
        runs = (
            self._visit_run(pool, k, first + top, take(rows, slice(top, top + step)), unscanned)
            for top in range(0, len(rows[0]), step)
        )
        means = reduce(RowMeans.merge, runs)
        held = {j: self._pool_sums(pool[j], sums) for j, sums in unscanned.items()}
        return Replicates({k: means}, held)

    def _pool_sums(self, pooled: Pooled, sums: np.ndarray) -> PoolSums:
        sums = sums.reshape(-1, self.replicates, sums.shape[1])
        if (tags := pooled.rows.tags) is None:
            return PoolSums(sums, None)
        return PoolSums(sums, tags[np.argsort(pooled.numbers[: len(sums)])])

    def _visit_run(
        self, pool: Pool, k: int, first: int, rows: Rows, unscanned: dict[int, np.ndarray]
    ) -> RowMeans:
        statistic, partners, replicates = self.statistic, self.partners, self.replicates
        sums = np.zeros((len(rows[0]), replicates * statistic.width))
        for slot in self._own_slots(k):
            for start, stop in self._batches(first * partners, (first + len(sums)) * partners):
                own = np.arange(start, stop) // partners
                places = self._places(start, stop, slot + 1)
                for other, j in enumerate(statistic.slots):
                    if j == k and other != slot:
                        # In place of its own copy, a row meets the pool row that it displaced.
                        copies = pool[k].numbers[places[other]] == own[:, None]
                        np.copyto(places[other], places[slot], where=copies)
                own -= first
                values = statistic.columns(
                    [
                        Picked(rows, own.repeat(replicates))
                        if s == slot
                        else Picked(pool[j].rows, at.ravel())
                        for s, (j, at) in enumerate(zip(statistic.slots, places))
                    ]
                )
                add_at(sums, own, values.reshape(len(own), -1))
                if unscanned:
                    counted = np.column_stack([values, np.ones(len(values))])
                    for j, at in zip(statistic.slots, places):
                        if j in unscanned:
                            rows_at = pool[j].numbers[at] * replicates + np.arange(replicates)
                            add_at(unscanned[j], rows_at.ravel(), counted)
        sums *= statistic.degrees[k] / len(self._own_slots(k)) / partners
        return RowMeans.of(self.problem, k, sums.reshape(len(sums), replicates, -1), rows.tags)

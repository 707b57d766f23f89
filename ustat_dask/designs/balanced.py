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

import numpy as np

from .._utils import memory
from ..samples.rows import Picked, Rows, take
from .numbering import hashed, make_distinct
from .replicates import Added, Replicates, RowMeans, solve, split_budget
from .scheme import Estimate, Problem, Scan
from .sums import add_at

Pool = Sequence[tuple[Rows, np.ndarray]]
"""Per sample: the rows, replicate after replicate, and their numbers."""

_JOB_NANOSECONDS = 2e8
_RUN_BYTES = 8 * 2**20


class BalancedTuples(Scan):
    name = "balanced"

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
        if len(self._scanned) == 1 and self.kernel.degrees[self._scanned[0]] == 1:
            self.heights[self._scanned[0]] = 1  # its only slot always takes the scanned row
        self.pool_rows = [self.replicates * height for height in self.heights]
        self.n_tuples = self._per_partner * self.replicates * self.partners
        self._pool_tuples = (self._scanned_slots - 1) * self._scanned_rows * self.partners
        cost = self._pool_tuples * self.replicates * self.kernel.nanoseconds
        self.pool_jobs = min(math.ceil(cost / _JOB_NANOSECONDS), self._pool_tuples, 4096)
        self._keys = problem.rng(0).integers(2**62, size=len(self.kernel.slots)).tolist()
        self.note = f"Each row meets {self.partners} partners in each of {self.replicates} pools."

    def _height(self, k: int, rows: int) -> int:
        """Far more pool rows than the root of the tuples, or their second-order error shows."""
        problem = self.problem
        row_bytes = problem.row_bytes[k] + 8 + 16 * self.kernel.width
        room = memory.POOL_BYTES // (len(problem.sizes) * self.replicates * row_bytes)
        wanted = min(4 * math.isqrt(rows * self.partners), room)
        return min(max(wanted, self.kernel.degrees[k]), problem.sizes[k])

    @property
    def scanned(self) -> list[int]:
        return self._scanned

    def _own_slots(self, k: int) -> range:
        first = self.kernel.slots.index(k)
        return range(first, first + (1 if self.kernel.symmetric else self.kernel.degrees[k]))

    @property
    def _scanned_slots(self) -> int:
        return sum(self.kernel.degrees[k] for k in self._scanned)

    @property
    def _scanned_rows(self) -> int:
        return max(self.problem.sizes[k] for k in self._scanned)

    @property
    def _per_partner(self) -> int:
        visits = sum(self.problem.sizes[k] * len(self._own_slots(k)) for k in self._scanned)
        return visits + (self._scanned_slots - 1) * self._scanned_rows

    @property
    def task_bytes(self) -> int:
        pools = np.dot(self.pool_rows, np.add(self.problem.row_bytes, 8 + 16 * self.kernel.width))
        return int(2 * pools) + 4 * _RUN_BYTES

    def pool_numbers(self) -> list[np.ndarray]:
        numbers = []
        for k, (n, height) in enumerate(zip(self.problem.sizes, self.heights)):
            rng = self.problem.rng(1, k)
            pools = [rng.choice(n, height, replace=False) for _ in range(self.replicates)]
            numbers.append(np.concatenate(pools))
        return numbers

    def _places(self, start: int, stop: int, stream: int) -> list[np.ndarray]:
        """Per slot, where tuples start to stop lie in the pool: shape (tuples, replicates)."""
        places: list[np.ndarray] = []
        for height, degree in zip(self.heights, self.kernel.degrees):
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
        step = max(self.kernel.batch // self.replicates, 1)
        return ((first, min(first + step, stop)) for first in range(start, stop, step))

    def visit_pool(self, pool: Pool, job: int) -> Replicates:
        total = np.zeros((self.replicates, self.kernel.width))
        start, stop = (self._pool_tuples * j // self.pool_jobs for j in (job, job + 1))
        for first, last in self._batches(start, stop):
            places = self._places(first, last, 0)
            slots = [Picked(pool[k][0], at.ravel()) for k, at in zip(self.kernel.slots, places)]
            total += self.kernel.evaluate(slots).reshape(-1, *total.shape).sum(axis=0)
        return Replicates({}, {"pool": Added(total)})

    def visit(self, pool: Pool, k: int, block: int, rows: Rows) -> Replicates:
        kernel, layout = self.kernel, self.problem.layouts[k]
        first = int(layout.segment_first[layout.segments(block)[0]])
        # The last column counts each row's tuples.
        unscanned = {
            j: np.zeros((size, kernel.width + 1))
            for j, size in enumerate(self.pool_rows)
            if j not in self._scanned
        }
        step = max(_RUN_BYTES // (8 * self.replicates * kernel.width), 1)
        runs = (
            self._visit_run(pool, k, first + top, take(rows, slice(top, top + step)), unscanned)
            for top in range(0, len(rows[0]), step)
        )
        means = reduce(RowMeans.merge, runs)
        return Replicates({k: means}, {j: Added(sums) for j, sums in unscanned.items()})

    def _visit_run(
        self, pool: Pool, k: int, first: int, rows: Rows, unscanned: dict[int, np.ndarray]
    ) -> RowMeans:
        kernel, partners, replicates = self.kernel, self.partners, self.replicates
        sums = np.zeros((len(rows[0]), replicates * kernel.width))
        for slot in self._own_slots(k):
            for start, stop in self._batches(first * partners, (first + len(sums)) * partners):
                own = np.arange(start, stop) // partners
                places = self._places(start, stop, slot + 1)
                for other, j in enumerate(kernel.slots):
                    if j == k and other != slot:
                        # In place of its own copy, a row meets the pool row that it displaced.
                        copies = pool[k][1][places[other]] == own[:, None]
                        np.copyto(places[other], places[slot], where=copies)
                own -= first
                values = kernel.evaluate(
                    [
                        Picked(rows, own.repeat(replicates))
                        if s == slot
                        else Picked(pool[j][0], at.ravel())
                        for s, (j, at) in enumerate(zip(kernel.slots, places))
                    ]
                )
                add_at(sums, own, values.reshape(len(own), -1))
                if unscanned:
                    counted = np.column_stack([values, np.ones(len(values))])
                    for j, at in zip(kernel.slots, places):
                        if j in unscanned:
                            rows_at = pool[j][1][at] * replicates + np.arange(replicates)
                            add_at(unscanned[j], rows_at.ravel(), counted)
        sums *= kernel.degrees[k] / len(self._own_slots(k)) / partners
        return RowMeans.of(sums.reshape(len(sums), replicates, -1))

    def finish(self, state: Replicates) -> Estimate:
        estimates = sum(state.rows[k].each.mean for k in self._scanned)
        if self.pool_jobs:
            within = state.sums["pool"].array / self._pool_tuples
            estimates = estimates - (self._scanned_slots - 1) * within
        rows = dict(state.rows)
        for k, degree in enumerate(self.kernel.degrees):
            if k not in rows:
                sums = state.sums[k].array.reshape(-1, self.replicates, self.kernel.width + 1)
                rows[k] = RowMeans.of(degree * sums[..., :-1] / sums[..., -1:])
        means = [rows[k] for k in sorted(rows)]
        return solve(np.asarray(estimates), means, self.problem.sizes, self.n_tuples)

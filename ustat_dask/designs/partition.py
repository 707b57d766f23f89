"""`partition`: tuples are formed within the partitions of one random shuffle of the rows.

Each row of a sample is in each of its slots equally often, as nearly as the sizes allow (see
`shifts`). The rows' first-order effects then cancel as they do over all tuples.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import present
from .._utils.jit import compiled
from .._utils.sums import Added, add_at
from ..inference.estimate import Estimate
from ..samples.rows import Picked, Rows, take
from .numbering import permuted
from .partitioning import Partitioning
from .replicates import PoolSums, Replicated, Replicates, RowMeans, Spread, split_budget
from .runner import Runner, Waves
from .scheme import Problem
from .shifts import LabelShifts, PlainShifts, Shifts
from .spaces import ignoring_labels, share_apart

_LEAST_REPLICATES, _MOST_REPLICATES = 2, 8
_CORES, _ROWS_FOR_A_CORE = 16, 2**14
_RUN_TUPLES = 2**14
_LEAST_SHARE = 0.5
"""Of the tuples that count under `between`. Fewer are drawn by label."""
_LEAST_DEALT = 64
"""A sample that would give a partition fewer rows goes whole to every partition."""
_LEAST_PARTNERS = 32
"""With fewer to choose from for each two slots, the shuffle itself is a fair part of the error."""


class Partitions(NamedTuple):
    partitions: int
    shuffled: list[int]
    overfull: bool = False
    """A small sample has kept the partitions so few that a task could not hold one."""

    @classmethod
    def of(cls, problem: Problem) -> "Partitions":
        sizes, degrees = problem.sizes, problem.statistic.degrees
        needed = math.ceil(np.dot(sizes, _row_bytes(problem)) / memory.BLOCK_BYTES)
        partitions = max(needed, min(max(sizes) // _ROWS_FOR_A_CORE, _CORES))
        # Every row of a sample that is not shuffled must find a tuple in every partition.
        most_whole = min(_LEAST_DEALT * partitions, max(sizes) // partitions, max(sizes) - 1)
        shuffled = [k for k, n in enumerate(sizes) if n > most_whole]
        partitions = min(partitions, *(sizes[k] // degrees[k] for k in shuffled))
        return cls(partitions, shuffled, 2 * partitions < needed)


def _row_bytes(problem: Problem) -> np.ndarray:
    """The bytes of a row of each sample, with its projections."""
    return np.add(problem.row_bytes, 8.0 * _MOST_REPLICATES * problem.statistic.reserved_width)


def _label_share(problem: Problem) -> float:
    """The share of the pairs of rows in which the kernel need not be 0."""
    if problem.statistic.support == "all":
        return 1.0
    sizes, (n,) = problem.layouts[0].group_sizes.astype(float), problem.sizes
    return float(sizes @ (sizes - 1)) / (n * (n - 1))


def _choices(problem: Problem, shuffle: Partitions) -> float:
    """The shifts that a partition has before the same pairs of rows meet again."""
    slots = len(problem.statistic.slots)
    rows = min(problem.sizes[k] for k in shuffle.shuffled) / shuffle.partitions
    return max(rows - 1, 1) * _label_share(problem) / max(slots * (slots - 1), 1)


def takes_waves(problem: Problem, n_tuples: int) -> bool:
    """Whether so many independent tuples would take more than one shuffle of rows."""
    each = zip(problem.layouts, problem.statistic.degrees, problem.row_bytes)
    return any(
        n_tuples * degree * layout.counts.max() / layout.size * max(row_bytes, 16)
        > memory.WAVE_BYTES
        for k, (layout, degree, row_bytes) in enumerate(each)
        if not problem.fits_a_task(k)
    )


def suits(problem: Problem, n_tuples: int) -> bool:
    """Whether it is as precise as independent tuples, and can draw as few."""
    if share_apart(problem) < _LEAST_SHARE:
        return False
    problem = ignoring_labels(problem)
    shuffle, per_row = Partitions.of(problem), n_tuples / max(problem.sizes)
    roomy = _choices(problem, shuffle) >= max(_LEAST_PARTNERS, per_row)
    return per_row >= _LEAST_REPLICATES and roomy and not shuffle.overfull


class PartitionTuples(Partitioning, Replicated):
    name = "partition"

    def __init__(self, problem: Problem, n_tuples: int) -> None:
        self.problem, shuffle, rows = problem, Partitions.of(problem), max(problem.sizes)
        self.partitions, self.shuffled = shuffle.partitions, shuffle.shuffled
        self.replicates, self.shifts = split_budget(
            n_tuples / rows, None, _MOST_REPLICATES, _LEAST_REPLICATES
        )
        self._length = np.max([self._partition_sizes(k) for k in self.shuffled], axis=0)
        """Per partition, the tuples of one shift."""
        self._per_replicate = int(self._length.sum()) * self.shifts
        self.n_tuples = self._per_replicate * self.replicates
        # All tuples of the partitions would still leave the error of the shuffle.
        self._of_the_shuffle = self.replicates * self.shifts / _choices(problem, shuffle)
        self._of_the_shuffle *= 1 - 1 / self.partitions
        self.can_grow = self._of_the_shuffle < 1
        self._dealing = replace(problem, round=0)
        self._firsts = [np.cumsum(own.counts) - own.counts for own in problem.layouts]
        self.note = (
            f"The rows are shuffled once, into {self.partitions:,} partitions, and each row is in "
            f"{self.replicates * self.shifts:,} tuples or more."
        )

    def _partition_sizes(self, k: int) -> np.ndarray:
        return (self.problem.sizes[k] + np.arange(self.partitions)[::-1]) // self.partitions

    @property
    def patterns(self) -> Sequence[int]:
        return self.problem.sizes

    @property
    def task_bytes(self) -> int:
        rows = [
            n / self.partitions if k in self.shuffled else n
            for k, n in enumerate(self.problem.sizes)
        ]
        return int(4 * np.dot(rows, _row_bytes(self.problem))) + 4 * memory.MIB

    def run(self, on: Runner) -> Waves:
        yield self.each_partition(on, self.whole_samples(on), self.sum_kernel)

    def shuffle(self, k: int, block: int, rows: Rows) -> tuple[Rows, np.ndarray]:
        first, keys = int(self._firsts[k][block]), self._dealing.rng(0, k).integers(2**62, size=8)
        places = permuted(first, first + rows.size, self.problem.sizes[k], keys)
        return rows, places % self.partitions

    def picked_up(self, partition: int, k: int, rows: Rows) -> Rows:
        return take(rows, self._dealing.rng(1, partition, k).permutation(rows.size))

    def _shuffled(
        self, samples: Sequence[Rows], rng: np.random.Generator
    ) -> tuple[list[Rows], dict[int, np.ndarray]]:
        """The samples, with the unpartitioned ones in a random order; and those orders."""
        orders = {
            k: rng.permutation(own.size) for k, own in enumerate(samples) if k not in self.shuffled
        }
        return [
            take(own, orders[k]) if k in orders else own for k, own in enumerate(samples)
        ], orders

    def tuples_of(self, partition: int, given: Sequence[Rows]) -> Iterator[list[Picked]]:
        """The tuples that `evaluate` takes, run by run."""
        rng = self.problem.rng(2, partition)
        samples, _ = self._shuffled(given, rng)
        runs = self._runs(samples, self._shifts(samples), int(self._length[partition]), rng)
        return (slots for _, _, slots in runs)

    def _shifts(self, samples: Sequence[Rows]) -> Shifts:
        statistic = self.statistic
        if statistic.support == "all":
            return PlainShifts([len(own[0]) for own in samples], statistic.degrees, self.shifts)
        return LabelShifts(samples[0][1], len(statistic.slots) == 3, self.shifts)

    def _runs(
        self, samples: Sequence[Rows], shifts: Shifts, length: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, int, list[Picked]]]:
        """Each with its replicate and its first row."""
        step = max(_RUN_TUPLES // self.shifts, 1)
        for r in range(self.replicates):
            shifts.draw(rng)
            for top in range(0, length, step):
                places = shifts.places(top, min(top + step, length))
                yield (
                    r,
                    top,
                    [Picked(samples[k], at) for k, at in zip(self.statistic.slots, places)],
                )

    def sum_kernel(self, partition: int, given: Sequence[Rows]) -> Replicates:
        statistic, rng = self.statistic, self.problem.rng(2, partition)
        samples, orders = self._shuffled(given, rng)
        totals, sums = self._sums(samples, int(self._length[partition]), rng)
        means, pooled = {}, {}
        for k, own in enumerate(sums):
            tags = samples[k].tags
            if k in orders:
                back = np.argsort(orders[k])
                pooled[k] = PoolSums(own[back], None if tags is None else tags[back])
            else:
                projections = own[..., :-1] * (statistic.degrees[k] / own[..., -1:])
                means[k] = RowMeans.of(self.problem, k, np.ascontiguousarray(projections), tags)
        spread = Spread.of(self._by_replicate(totals / self._per_replicate))
        return Replicates(means, pooled, Added(totals), spread)

    def _sums(
        self, samples: Sequence[Rows], length: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each replicate's totals; and per sample, sums in the shape of those of `PoolSums`."""
        statistic, shifts = self.statistic, self._shifts(samples)
        totals = np.zeros((self.replicates, statistic.width))
        sums = [np.zeros((self.replicates, len(own[0]), statistic.width + 1)) for own in samples]
        for r, top, slots in self._runs(samples, shifts, length, rng):
            values = shifts.weighted(statistic.in_batches(slots), top)
            totals[r] += np.einsum("tq->q", values)
            for k, slot in zip(statistic.slots, slots):
                _add_and_count(sums[k][r], slot.at, values)
        return totals, [own.transpose(1, 0, 2) for own in sums]

    def _estimates(self, state: Replicates) -> np.ndarray:
        return self._by_replicate(present(state.totals).array / self._per_replicate)

    def finish(self, state: Replicates) -> Estimate:
        found, share = super().finish(state), _label_share(self.problem)
        # The pairs that share both a label and a partition vary in number from one shuffle to
        # another.
        pairs = share * float((self._length * (self._length - 1.0)).sum()) / 2
        uneven = (1 - share) * (1 - 1 / self.partitions) / pairs if share < 1 else 0.0
        return replace(
            found,
            mc_variance=found.mc_variance * (1 + self._of_the_shuffle) + uneven * found.value**2,
            mc_covariance=found.mc_covariance * (1 + self._of_the_shuffle),
            mc_freedom=(self.replicates - 1) * self.partitions,
        )


@compiled
def _add_and_count(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    width = values.shape[1]
    for t in range(len(at)):
        row = np.uint64(at[t])
        sums[row, width] += 1
        if width == 1:
            sums[row, 0] += values[t, 0]
            continue
        for j in range(width):
            sums[row, j] += values[t, j]


@_add_and_count.in_numpy(10, lambda sums, at, values: values.size)
def _(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    add_at(sums, at, np.column_stack([values, np.ones(len(at))]))

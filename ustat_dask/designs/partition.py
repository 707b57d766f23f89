"""`partition`: the rows are dealt at random into hands, and tuples are formed within each hand.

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
from .._utils.sums import Added
from ..inference.estimate import Estimate
from ..samples.rows import Picked, Rows, each_number, take
from .dealing import Dealing
from .numbering import permuted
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
"""A sample that would give a hand fewer rows goes whole to every hand."""
_LEAST_PARTNERS = 32
"""With fewer to choose from for each two slots, the deal itself is a fair part of the error."""


class Deal(NamedTuple):
    hands: int
    dealt: list[int]
    overfull: bool = False
    """A small sample has kept the hands so few that a task could not hold one."""

    @classmethod
    def of(cls, problem: Problem) -> "Deal":
        sizes, degrees = problem.sizes, problem.statistic.degrees
        needed = math.ceil(np.dot(sizes, _row_bytes(problem)) / memory.BLOCK_BYTES)
        hands = max(needed, min(max(sizes) // _ROWS_FOR_A_CORE, _CORES))
        # Every row of a sample that is not dealt must find a tuple in every hand.
        most_whole = min(_LEAST_DEALT * hands, max(sizes) // hands, max(sizes) - 1)
        dealt = [k for k, n in enumerate(sizes) if n > most_whole]
        hands = min(hands, *(sizes[k] // degrees[k] for k in dealt))
        return cls(hands, dealt, 2 * hands < needed)


def _row_bytes(problem: Problem) -> np.ndarray:
    """Per sample, with the row's projections."""
    return np.add(problem.row_bytes, 8.0 * _MOST_REPLICATES * problem.statistic.reserved_width)


def _label_share(problem: Problem) -> float:
    """Of the pairs of rows, those in which the kernel need not be 0."""
    if problem.statistic.support == "all":
        return 1.0
    sizes, (n,) = problem.layouts[0].group_sizes.astype(float), problem.sizes
    return float(sizes @ (sizes - 1)) / (n * (n - 1))


def _choices(problem: Problem, deal: Deal) -> float:
    """The shifts that a hand has before the same pairs of rows meet again."""
    slots = len(problem.statistic.slots)
    rows = min(problem.sizes[k] for k in deal.dealt) / deal.hands
    return max(rows - 1, 1) * _label_share(problem) / max(slots * (slots - 1), 1)


def takes_waves(problem: Problem, n_tuples: int) -> bool:
    """Whether so many independent tuples would take more than one exchange of rows."""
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
    deal, per_row = Deal.of(problem), n_tuples / max(problem.sizes)
    roomy = _choices(problem, deal) >= max(_LEAST_PARTNERS, per_row)
    return per_row >= _LEAST_REPLICATES and roomy and not deal.overfull


class PartitionHands(Dealing, Replicated):
    name = "partition"

    def __init__(self, problem: Problem, n_tuples: int) -> None:
        self.problem, deal, rows = problem, Deal.of(problem), max(problem.sizes)
        self.hands, self.dealt = deal.hands, deal.dealt
        self.replicates, self.shifts = split_budget(
            n_tuples / rows, None, _MOST_REPLICATES, _LEAST_REPLICATES
        )
        self._length = np.max([self._hand_sizes(k) for k in self.dealt], axis=0)
        """Per hand, the tuples of one shift."""
        self._per_replicate = int(self._length.sum()) * self.shifts
        self.n_tuples = self._per_replicate * self.replicates
        # All tuples of the hands would still leave the error of the deal.
        self._of_the_deal = self.replicates * self.shifts / _choices(problem, deal)
        self._of_the_deal *= 1 - 1 / self.hands
        self.can_grow = self._of_the_deal < 1
        self._dealing = replace(problem, round=0)
        self._firsts = [np.cumsum(own.counts) - own.counts for own in problem.layouts]
        self.note = (
            f"The rows are dealt once, into {self.hands:,} hands, and each row is in "
            f"{self.replicates * self.shifts:,} tuples or more."
        )

    def _hand_sizes(self, k: int) -> np.ndarray:
        return (self.problem.sizes[k] + np.arange(self.hands)[::-1]) // self.hands

    @property
    def patterns(self) -> Sequence[int]:
        return self.problem.sizes

    @property
    def task_bytes(self) -> int:
        rows = [n / self.hands if k in self.dealt else n for k, n in enumerate(self.problem.sizes)]
        return int(4 * np.dot(rows, _row_bytes(self.problem))) + 4 * memory.MIB

    def run(self, on: Runner) -> Waves:
        yield self.each_hand(on, self.whole_samples(on), self.sum_kernel)

    def deal(self, k: int, block: int, rows: Rows) -> Iterator[tuple[int, Rows]]:
        first, keys = int(self._firsts[k][block]), self._dealing.rng(0, k).integers(2**62, size=8)
        places = permuted(first, first + rows.size, self.problem.sizes[k], keys)
        return each_number(rows, places % self.hands, self.hands)

    def picked_up(self, hand: int, k: int, rows: Rows) -> Rows:
        return take(rows, self._dealing.rng(1, hand, k).permutation(rows.size))

    def _shuffled(
        self, samples: Sequence[Rows], rng: np.random.Generator
    ) -> tuple[list[Rows], dict[int, np.ndarray]]:
        """The samples, with those that the hand has whole in a random order; and these orders."""
        orders = {
            k: rng.permutation(own.size) for k, own in enumerate(samples) if k not in self.dealt
        }
        return [
            take(own, orders[k]) if k in orders else own for k, own in enumerate(samples)
        ], orders

    def tuples_of(self, hand: int, given: Sequence[Rows]) -> Iterator[list[Picked]]:
        """The tuples that `evaluate` takes, run by run."""
        rng = self.problem.rng(2, hand)
        samples, _ = self._shuffled(given, rng)
        runs = self._runs(samples, self._shifts(samples), int(self._length[hand]), rng)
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

    def sum_kernel(self, hand: int, given: Sequence[Rows]) -> Replicates:
        statistic, rng = self.statistic, self.problem.rng(2, hand)
        samples, orders = self._shuffled(given, rng)
        totals, sums = self._sums(samples, int(self._length[hand]), rng)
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
        # The pairs that share both a label and a hand vary in number from deal to deal.
        pairs = share * float((self._length * (self._length - 1.0)).sum()) / 2
        uneven = (1 - share) * (1 - 1 / self.hands) / pairs if share < 1 else 0.0
        return replace(
            found,
            mc_variance=found.mc_variance * (1 + self._of_the_deal) + uneven * found.value**2,
            mc_covariance=found.mc_covariance * (1 + self._of_the_deal),
            mc_freedom=(self.replicates - 1) * self.hands,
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

"""Every tuple, visited: one job for each combination of ranges of rows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import (
    accumulate,
    chain,
    combinations_with_replacement,
    pairwise,
    permutations,
    product,
)
from typing import NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit, present
from .._utils.messages import counted
from .._utils.sums import add_at, either, merged
from ..inference.dependence import Dependence
from ..inference.estimate import Estimate, count_tuples
from ..inference.moments import Moments, Powers, diagonal
from ..inference.non_modal import NonModal
from ..inference.statistic import BoundStatistic
from ..inference.summaries import Summary, as_one_half
from ..inference.tag_sums import Influence
from ..samples.rows import Picked, Rows, concatenate, take
from ..tuples.tile_kernels import TileKernel
from .numbering import advance
from .pair_sums import row_sums, tile_bytes
from .runner import Ref, Runner, Waves
from .scheme import Estimator, Problem
from .spaces import space_of

MAX_TILE_PAIRS = 10**13
MAX_EVALUATIONS = 10**12
MAX_JOBS = 200_000
_JOB_NANOSECONDS = 3e7
_ENOUGH_JOBS = 2000


def all_tiles_nanoseconds(problem: Problem) -> float:
    """A rough cost of `complete` by tiles, without building it; infinite where it is refused."""
    work = _evaluations(problem, problem.sizes)
    if work > _limit(problem):
        return math.inf
    blocks = [1 if problem.fits_a_task(k) else len(layout.filled)
              for k, layout in enumerate(problem.layouts)]  # fmt: skip
    jobs = _count_jobs(problem, blocks)
    if jobs > MAX_JOBS:
        return math.inf
    return work * _tuple_cost(problem) + (jobs - 1) * _JOB_NANOSECONDS


class RowRange(NamedTuple):
    """Some rows of one block, or of a whole gathered sample if `block` is None."""

    sample: int
    block: int | None
    rows: slice | np.ndarray
    size: int


class Closed(NamedTuple):
    """The summary of the rows of one sample that have all their tuples."""

    summary: Summary
    non_modal: NonModal

    def merge(self, other: "Closed") -> "Closed":
        return Closed(self.summary.merge(other.summary), self.non_modal.merge(other.non_modal))


class Open(NamedTuple):
    """The projections of a range of rows that some jobs have yet to add to."""

    sample: int
    sums: np.ndarray
    tags: np.ndarray | None
    jobs_done: int
    jobs: int

    def merge(self, other: "Open") -> "Open":
        done = self.jobs_done + other.jobs_done
        return self._replace(sums=self.sums + other.sums, jobs_done=done)


class TileSums(NamedTuple):
    """A range's projections are summarised as soon as its last job is in."""

    dependence: Dependence
    totals: np.ndarray
    """Per term."""
    open: dict[int, Open]
    closed: dict[int, Closed]
    """Per sample."""
    values: Moments | None
    """Of the columns, where tuples are evaluated one by one."""

    def merge(self, other: "TileSums") -> "TileSums":
        return TileSums(
            self.dependence,
            self.totals + other.totals,
            merged(self.open, other.open),
            merged(self.closed, other.closed),
            either(self.values, other.values),
        ).settled()

    def settled(self) -> "TileSums":
        still_open, closed = {}, self.closed
        for key, own in self.open.items():
            if own.jobs_done < own.jobs:
                still_open[key] = own
            else:
                summary = Summary.of(self.dependence, own.sample, own.sums, own.tags)
                non_modal = NonModal.of(own.sums.reshape(len(own.sums), -1))
                closed = merged(closed, {own.sample: Closed(summary, non_modal)})
        return self._replace(open=still_open, closed=closed)


class AllTiles(Estimator[TileSums]):
    """A job is a term and the range of each of its slots, ranges in rising order."""

    name = "complete"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.n_tuples = problem.n_total
        sources = [
            [RowRange(k, None, slice(0, layout.size), layout.size)]
            if problem.fits_a_task(k)
            else [RowRange(k, b, slice(0, n), n) for b, n in enumerate(layout.counts.tolist()) if n]
            for k, layout in enumerate(problem.layouts)
        ]
        self._lay_out(problem.sizes, sources)

    def _lay_out(self, sizes: Sequence[int], sources: list[list[RowRange]]) -> None:
        problem = self.problem
        self.sizes = sizes
        self.work = check_size(problem, self.name, sizes)
        heights = self._heights(sources)
        parts = [[part for span in ranges for part in _cut(span, height)]
                 for ranges, height in zip(sources, heights)]  # fmt: skip
        jobs = _count_jobs(problem, [len(ranges) for ranges in parts])
        if jobs > MAX_JOBS:
            raise PastLimit(
                Option("design", self.name),
                f" needs {counted(jobs, 'task')} here, past the limit of {MAX_JOBS:,}; ",
                Option("design", "auto"),
                " reaches the same precision from a few passes",
            )
        self.ranges = list(chain.from_iterable(parts))
        edges = list(accumulate(map(len, parts), initial=0))
        self.jobs = [
            (term, ranges)
            for term, degrees in enumerate(_term_degrees(problem))
            for choice in product(
                *(combinations_with_replacement(range(edges[k], edges[k + 1]), d)
                  for k, d in enumerate(degrees))
            )
            if self._has_tuples(ranges := tuple(chain.from_iterable(choice)))
        ]  # fmt: skip
        self.jobs_per_range = Counter(u for _, ranges in self.jobs for u in set(ranges))

    def _heights(self, sources: list[list[RowRange]]) -> list[int]:
        """Rows per range: few enough to fit, and to give every core several jobs."""
        problem = self.problem
        widened = 8 * (_features(problem) + 2 * self.statistic.reserved_width)
        heights = [
            min(
                max(span.size for span in ranges),
                max(memory.BLOCK_BYTES // max(row_bytes, widened), 1),
            )
            for ranges, row_bytes in zip(sources, problem.row_bytes)
        ]
        cost = self.nanoseconds / _JOB_NANOSECONDS
        wanted = min(cost, 4 * math.sqrt(cost), _ENOUGH_JOBS)
        while max(heights) > 1:
            counts = [sum(math.ceil(u.size / h) for u in us) for us, h in zip(sources, heights)]
            if _count_jobs(problem, counts) >= wanted:
                break
            tallest = heights.index(max(heights))
            heights[tallest] = heights[tallest] * 4 // 5
        return heights

    def _has_tuples(self, ranges: tuple[int, ...]) -> bool:
        return all(self.ranges[u].size >= ranges.count(u) for u in ranges)

    @property
    def nanoseconds(self) -> float:
        return self.work * _tuple_cost(self.problem)

    @property
    def task_bytes(self) -> int:
        row = self.statistic.row_bytes + 16 * (
            _features(self.problem) + self.statistic.reserved_width
        )
        return max(span.size for span in self.ranges) * row + tile_bytes(self.statistic) + 4 * 2**20

    def peak_bytes(self, on: Runner) -> int:
        problem = self.problem
        far = [k for k in range(len(on.layouts)) if not problem.fits_a_task(k)]
        at_once = sum(on.storage[k].block_bytes * self.statistic.degrees[k] for k in far)
        return problem.held_bytes + at_once + super().peak_bytes(on)

    def run(self, on: Runner) -> Waves:
        gathered, unused = self.gathered(on)
        states = []
        for job in range(len(self.jobs)):
            places = [(self.ranges[u].sample, self.ranges[u].block) for u in self.ranges_of(job)]
            sources = {
                (k, block): gathered[k] if block is None else on.block(k, block, once=False)
                for k, block in dict.fromkeys(places)
            }
            which = tuple(list(sources).index(place) for place in places)
            states.append(on.task(self.tile, job, which, *sources.values()))
        if unused:  # a NaN is an error whether or not its row is drawn
            states[0] = on.task(_checked, states[0], on.scan(_check, blocks=unused))
        yield states

    def gathered(self, on: Runner) -> tuple[dict[int, Ref[Rows]], list[tuple[int, int]]]:
        """The samples that tasks hold whole, and the blocks of the others that no job uses."""
        used = {(own.sample, own.block) for own in self.ranges}
        whole = {k: on.whole(k) for k in range(len(on.layouts)) if (k, None) in used}
        blocks = on.blocks_of(k for k in range(len(on.layouts)) if k not in whole)
        return whole, [own for own in blocks if own not in used]

    def ranges_of(self, job: int) -> list[int]:
        return sorted(set(self.jobs[job][1]))

    def tile(self, job: int, which: Sequence[int], *held: Rows) -> TileSums:
        """Each of the job's ranges lies in one of the `held` blocks or gathered samples."""
        sources = [held[source] for source in which]
        (term, slots), dependence = self.jobs[job], self.problem.dependence
        rows = {u: take(own, self.ranges[u].rows) for u, own in zip(self.ranges_of(job), sources)}
        totals, values = np.zeros((len(self._counts), self.statistic.width)), None
        if self.statistic.on_tiles is not None:
            totals[term], sums = self._pair_sums(self.statistic.on_tiles, term, slots, rows)
        else:
            totals[term], sums, values = self._tuple_sums(slots, rows)
        opened = {
            u: Open(
                self.ranges[u].sample,
                self._by_statistic(sums[u]),
                rows[u].tags,
                1,
                self.jobs_per_range[u],
            )
            for u in rows
        }
        return TileSums(dependence, totals, opened, {}, values).settled()

    def _by_statistic(self, columns: np.ndarray) -> np.ndarray:
        return columns.reshape(len(columns), *self.statistic.means_shape)

    def _pair_sums(
        self, pairs: TileKernel, term: int, slots: tuple[int, ...], rows: dict[int, Rows]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        a, b = slots
        a_sums, b_sums = row_sums(self.statistic, rows[a], None if a == b else rows[b])
        sums = {a: a_sums + b_sums} if a == b else {a: a_sums, b: b_sums}
        # Terms differ in their numbers of pairs, so their row sums are weighted before they add.
        weight = pairs.terms[term].weight * (self._counts[0] / self._counts[term])
        for u in sums:
            k = self.ranges[u].sample
            n, degree = self.sizes[k], pairs.degrees[k]
            # Where a term leaves out one of a sample's slots, the row's partner there offsets it.
            offset = 1.0 if pairs.terms[term][:2].count(k) == degree else (n - degree) / (n - 1)
            sums[u] = weight * offset * sums[u]
        return a_sums.sum(axis=0), sums

    def _tuple_sums(
        self, slots: tuple[int, ...], rows: dict[int, Rows]
    ) -> tuple[np.ndarray, dict[int, np.ndarray], Moments | None]:
        statistic = self.statistic
        members = [[u for u in rows if self.ranges[u].sample == k] for k in range(len(self.sizes))]
        held = [concatenate([rows[u] for u in ranges]) for ranges in members]
        sums = [np.zeros((len(own[0]), statistic.width)) for own in held]
        start = {
            u: first
            for ranges in members
            for u, first in zip(
                ranges, accumulate((self.ranges[u].size for u in ranges), initial=0)
            )
        }
        total = np.zeros(statistic.width)
        moments = None
        for tuples in self._batches(slots, start):
            batch = [Picked(held[k], at) for k, at in zip(statistic.slots, tuples)]
            values = symmetrised(statistic, batch)
            total += values.sum(axis=0)
            moments = either(moments, Moments.of(values[:, :, None]))
            for k, at in zip(statistic.slots, tuples):
                add_at(sums[k], at, values)
        by_range = {u: sums[self.ranges[u].sample][start[u] :][: self.ranges[u].size] for u in rows}
        return total, by_range, moments

    def _batches(self, slots: tuple[int, ...], start: dict[int, int]) -> Iterator[np.ndarray]:
        low = np.array([start[u] for u in slots])
        high = low + [self.ranges[u].size - slots[s + 1 :].count(u) for s, u in enumerate(slots)]
        current = low + [slots[:s].count(u) for s, u in enumerate(slots)]
        follows = current > low
        out = np.empty((len(slots), self.statistic.batch), np.int64)
        while count := advance(current, low, high, follows, out):
            yield out[:, :count]

    @property
    def _counts(self) -> list[int]:
        return [count_tuples(self.sizes, d) for d in _term_degrees(self.problem)]

    def finish(self, state: TileSums) -> Estimate:
        means, influence = self._solved(state)
        statistic, worth = self.statistic, None
        if statistic.weighted:
            worth = [state.closed[k].summary.moments.effective_size for k in range(len(influence))]
        found = Estimate.complete(
            statistic.finalize(means), influence, self.sizes, statistic.degrees, worth
        )
        slots = sum(statistic.degrees)
        if state.values is None or slots == 1:
            return found
        # What the second-order term alone would add to the projections.
        variances = diagonal(state.values.covariance).reshape(means.shape)
        floor = slots * (variances * statistic.gradient(means) ** 2).sum(axis=1) / self._counts[0]
        return replace(found, noise_floor=4 * floor)

    def _means(self, state: TileSums) -> np.ndarray:
        pairs, counts = self.statistic.on_tiles, np.array(self._counts, float)[:, None]
        weights = np.array([1.0] if pairs is None else [term.weight for term in pairs.terms])
        return (
            (weights[:, None] * state.totals / counts)
            .sum(axis=0)
            .reshape(self.statistic.means_shape)
        )

    def _direction(self, state: TileSums) -> np.ndarray:
        return self.statistic.gradient(self._means(state)) / float(self._counts[0])

    def _solved(self, state: TileSums) -> tuple[np.ndarray, list[Powers]]:
        """The means of the columns, and each sample's influence values."""
        direction, samples = self._direction(state), range(len(self.sizes))
        return self._means(state), [
            state.closed[k].summary.powers(direction, self.statistic.weighted) for k in samples
        ]

    def influence(self, part: TileSums, whole: TileSums) -> Influence:
        direction, counted = self._direction(whole), self.statistic.counted_column
        wholes = {k: own.summary for k, own in whole.closed.items()}
        influence = {
            k: own.summary.influence(wholes[k], direction, counted)
            for k, own in part.closed.items()
        }
        for own in part.open.values():
            done, moments = np.array([own.jobs_done / own.jobs]), wholes[own.sample].moments
            sums = self.problem.dependence.sums(own.sample, present(own.tags), own.sums, done)
            sums = sums.as_influence(moments.mean, direction, moments.size, counted)
            influence = merged(influence, {own.sample: as_one_half(sums)})
        return influence


def _check(k: int, block: int, rows: Rows) -> None:
    """Reading the rows has checked them."""


def _checked(state: TileSums, checks: Sequence[None]) -> TileSums:
    return state


def symmetrised(statistic: BoundStatistic, batch: list[Picked]) -> np.ndarray:
    """The mean of the columns over the orders of each sample's rows."""
    if statistic.symmetric:
        return statistic.columns(batch)
    edges = list(accumulate(statistic.degrees, initial=0))
    orders = product(*(permutations(batch[a:b]) for a, b in pairwise(edges)))
    total = reduce(
        np.add, (statistic.columns(list(chain.from_iterable(order))) for order in orders)
    )
    return total / math.prod(map(math.factorial, statistic.degrees))


def check_size(problem: Problem, name: str, sizes: Sequence[int]) -> int:
    """The kernel evaluations that all tuples of so many rows take, if within the limit."""
    work = _evaluations(problem, sizes)
    if work > _limit(problem):
        raise PastLimit(
            Option("design", name),
            f" would evaluate {counted(work, 'tuple')} of {problem.statistic.name}, past the limit "
            f"of {_limit(problem):.0e}; ",
            Option("design", "auto"),
            " (or 'balanced', or 'replacement') reaches the same precision from a few passes",
        )
    return work


def _cut(span: RowRange, height: int) -> Iterator[RowRange]:
    parts = math.ceil(span.size / height)
    for part in range(parts):
        a, b = span.size * part // parts, span.size * (part + 1) // parts
        rows = slice(a, b) if isinstance(span.rows, slice) else span.rows[a:b]
        yield span._replace(rows=rows, size=b - a)


def _term_degrees(problem: Problem) -> list[tuple[int, ...]]:
    pairs, samples = problem.statistic.on_tiles, range(len(problem.layouts))
    if pairs is None:
        return [problem.statistic.degrees]
    return [tuple(term[:2].count(k) for k in samples) for term in pairs.terms]


def _features(problem: Problem) -> int:
    """The features of a row, if tiles widen it to floats."""
    pairs = problem.statistic.on_tiles
    return 0 if pairs is None else pairs.features


def _count_jobs(problem: Problem, ranges: Sequence[int]) -> int:
    return sum(
        math.prod(math.comb(count + d - 1, d) for count, d in zip(ranges, degrees))
        for degrees in _term_degrees(problem)
    )


def _evaluations(problem: Problem, sizes: Sequence[int]) -> int:
    count = math.comb if problem.statistic.symmetric else math.perm
    work = sum(math.prod(map(count, sizes, degrees)) for degrees in _term_degrees(problem))
    if problem.statistic.support == "same label":
        return math.ceil(work * space_of(problem).fraction)
    return work


def _tuple_cost(problem: Problem) -> float:
    pairs = problem.statistic.on_tiles
    return problem.statistic.nanoseconds if pairs is None else problem.statistic.tile_nanoseconds


def _limit(problem: Problem) -> int:
    return MAX_EVALUATIONS if problem.statistic.on_tiles is None else MAX_TILE_PAIRS

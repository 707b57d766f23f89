"""Every tuple: in one scan where the kernel can, else by tiles."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import (
    accumulate,
    chain,
    combinations_with_replacement,
    pairwise,
    permutations,
    product,
)
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from .._utils.messages import counted
from ..kernels.contract import Summary
from ..kernels.geometric import PairKernel
from ..samples.rows import Picked, Rows, concatenate, take
from .numbering import advance
from .scheme import Estimate, Problem, Scan, Scheme, Tiles, Unit
from .sorting import Sorting
from .spaces import space_of
from .sums import RARE, Moments, Variety, add_at, merged

MAX_TILE_PAIRS = 10**13
MAX_EVALUATIONS = 10**12
MAX_JOBS = 200_000
_JOB_NANOSECONDS = 3e7
_ENOUGH_JOBS = 2000


def complete(problem: Problem) -> Scheme:
    if (algorithm := problem.kernel.exact()) is not None:
        return Sorting(problem, algorithm)
    return OneScan(problem) if problem.kernel.has_scan else AllTiles(problem)


def complete_nanoseconds(problem: Problem) -> float:
    """A rough cost of `complete` by tiles, without building it; infinite where it is refused."""
    work = _evaluations(problem, problem.sizes)
    if work > _limit(problem):
        return math.inf
    blocks = [1 if problem.fits_a_task(k) else len(layout.filled)
              for k, layout in enumerate(problem.layouts)]  # fmt: skip
    jobs = _count_jobs(problem, blocks)
    if jobs > MAX_JOBS:
        return math.inf
    return work * _unit_cost(problem) + (jobs - 1) * _JOB_NANOSECONDS


class OneScan(Scan):
    name = "complete"
    note = "The kernel has an exact algorithm that takes one scan."

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.n_total

    @property
    def nanoseconds(self) -> float:
        return 10.0 * sum(self.problem.sizes)

    @property
    def task_bytes(self) -> int:
        return 32 * int(self.problem.layouts[0].counts.max())

    def visit(self, pool: None, k: int, block: int, rows: Rows) -> Summary:
        return self.kernel.summarise(rows)

    def finish(self, state: Summary) -> Estimate:
        value, variance = np.array(state.solve()).reshape(2, 1)
        return Estimate(value, variance, np.zeros(1), self.n_tuples, np.zeros(1, bool), exact=True)


class Projection(NamedTuple):
    moments: Moments
    variety: Variety

    def merge(self, other: "Projection") -> "Projection":
        return Projection(self.moments.merge(other.moments), self.variety.merge(other.variety))


class OpenUnit(NamedTuple):
    """The row sums of a unit that some jobs have yet to add to."""

    sample: int
    sums: np.ndarray
    jobs_done: int
    jobs: int

    def merge(self, other: "OpenUnit") -> "OpenUnit":
        done = self.jobs_done + other.jobs_done
        return OpenUnit(self.sample, self.sums + other.sums, done, self.jobs)


class TileSums(NamedTuple):
    """Row sums are folded into moments as soon as their unit's last job is in."""

    totals: np.ndarray
    """Per term."""
    open: dict[int, OpenUnit]
    closed: dict[int, Projection]
    """Per sample."""
    values: dict[int, Moments]
    """Of the kernel's values, where tuples are evaluated one by one."""

    def merge(self, other: "TileSums") -> "TileSums":
        return TileSums(
            self.totals + other.totals,
            merged(self.open, other.open),
            merged(self.closed, other.closed),
            merged(self.values, other.values),
        ).settled()

    def settled(self) -> "TileSums":
        still_open, closed = {}, self.closed
        for key, unit in self.open.items():
            if unit.jobs_done < unit.jobs:
                still_open[key] = unit
            else:
                projection = Projection(Moments.of(unit.sums), Variety.of(unit.sums))
                closed = merged(closed, {unit.sample: projection})
        return self._replace(open=still_open, closed=closed)


class AllTiles(Tiles):
    """A job is a term and the unit of each of its slots, units in rising order."""

    name = "complete"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.n_tuples = problem.n_total
        sources = [
            [Unit(k, None, slice(0, layout.size), layout.size)]
            if problem.fits_a_task(k)
            else [Unit(k, b, slice(0, n), n) for b, n in enumerate(layout.counts.tolist()) if n]
            for k, layout in enumerate(problem.layouts)
        ]
        self._lay_out(problem.sizes, sources)

    def _lay_out(self, sizes: Sequence[int], sources: list[list[Unit]]) -> None:
        problem = self.problem
        self.sizes = sizes
        self.work = check_size(problem, self.name, sizes)
        heights = self._heights(sources)
        parts = [[part for unit in units for part in _cut(unit, height)]
                 for units, height in zip(sources, heights)]  # fmt: skip
        jobs = _count_jobs(problem, [len(units) for units in parts])
        if jobs > MAX_JOBS:
            raise PastLimit(
                Option("design", self.name),
                f" needs {counted(jobs, 'task')} here, past the limit of {MAX_JOBS:,}; ",
                Option("design", "auto"),
                " reaches the same precision from a few passes",
            )
        self.units = list(chain.from_iterable(parts))
        edges = list(accumulate(map(len, parts), initial=0))
        self.jobs = [
            (term, units)
            for term, degrees in enumerate(_term_degrees(problem))
            for choice in product(
                *(combinations_with_replacement(range(edges[k], edges[k + 1]), d)
                  for k, d in enumerate(degrees))
            )
            if self._has_tuples(units := tuple(chain.from_iterable(choice)))
        ]  # fmt: skip
        self.jobs_per_unit = Counter(u for _, units in self.jobs for u in set(units))

    def _heights(self, sources: list[list[Unit]]) -> list[int]:
        """Rows per unit: few enough to fit, and to give every core several jobs."""
        problem = self.problem
        widened = 8 * (self.kernel.features + 2 * self.kernel.width)
        heights = [
            min(
                max(unit.size for unit in units),
                max(memory.BLOCK_BYTES // max(row_bytes, widened), 1),
            )
            for units, row_bytes in zip(sources, problem.row_bytes)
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

    def _has_tuples(self, units: tuple[int, ...]) -> bool:
        return all(self.units[u].size >= units.count(u) for u in units)

    @property
    def nanoseconds(self) -> float:
        return self.work * _unit_cost(self.problem)

    @property
    def task_bytes(self) -> int:
        row = self.kernel.row_bytes + 16 * (self.kernel.features + self.kernel.width)
        return max(unit.size for unit in self.units) * row + 4 * 2**20

    def units_of(self, job: int) -> list[int]:
        return sorted(set(self.jobs[job][1]))

    def evaluate(self, job: int, sources: Sequence[Rows]) -> TileSums:
        term, slots = self.jobs[job]
        rows = {
            u: take(source, self.units[u].rows) for u, source in zip(self.units_of(job), sources)
        }
        totals = np.zeros((len(self.kernel.terms) or 1, self.kernel.width))
        values: dict[int, Moments] = {}
        if isinstance(self.kernel, PairKernel):
            totals[term], sums = self._pair_sums(self.kernel, term, slots, rows)
        else:
            totals[term], sums, values = self._tuple_sums(slots, rows)
        open_units = {
            u: OpenUnit(self.units[u].sample, sums[u], 1, self.jobs_per_unit[u]) for u in rows
        }
        return TileSums(totals, open_units, {}, values).settled()

    def _pair_sums(
        self, kernel: PairKernel, term: int, slots: tuple[int, ...], rows: dict[int, Rows]
    ) -> tuple[float, dict[int, np.ndarray]]:
        a, b = slots
        a_sums, b_sums = kernel.row_sums(rows[a], None if a == b else rows[b])
        sums = {a: a_sums + b_sums} if a == b else {a: a_sums, b: b_sums}
        # Terms differ in their numbers of pairs, so their row sums are weighted before they add.
        weight = kernel.terms[term].weight * (self._counts[0] / self._counts[term])
        for u in sums:
            k = self.units[u].sample
            n, degree = self.sizes[k], kernel.degrees[k]
            # Where a term leaves out one of a sample's slots, the row's partner there offsets it.
            offset = 1.0 if kernel.terms[term][:2].count(k) == degree else (n - degree) / (n - 1)
            sums[u] = weight * offset * sums[u][:, None]
        return a_sums.sum(), sums

    def _tuple_sums(
        self, slots: tuple[int, ...], rows: dict[int, Rows]
    ) -> tuple[np.ndarray, dict[int, np.ndarray], dict[int, Moments]]:
        kernel = self.kernel
        members = [[u for u in rows if self.units[u].sample == k] for k in range(len(self.sizes))]
        tables = [concatenate([rows[u] for u in units]) for units in members]
        sums = [np.zeros((len(table[0]), kernel.width)) for table in tables]
        start = {
            u: first
            for units in members
            for u, first in zip(units, accumulate((self.units[u].size for u in units), initial=0))
        }
        total = np.zeros(kernel.width)
        moments: dict[int, Moments] = {}
        for tuples in self._batches(slots, start):
            batch = [Picked(tables[k], at) for k, at in zip(kernel.slots, tuples)]
            values = self._symmetrised(batch)
            total += values.sum(axis=0)
            moments = merged(moments, {0: Moments.of(values)})
            for k, at in zip(kernel.slots, tuples):
                add_at(sums[k], at, values)
        by_unit = {u: sums[self.units[u].sample][start[u] :][: self.units[u].size] for u in rows}
        return total, by_unit, moments

    def _batches(self, slots: tuple[int, ...], start: dict[int, int]) -> Iterator[np.ndarray]:
        low = np.array([start[u] for u in slots])
        high = low + [self.units[u].size - slots[s + 1 :].count(u) for s, u in enumerate(slots)]
        current = low + [slots[:s].count(u) for s, u in enumerate(slots)]
        follows = current > low
        out = np.empty((len(slots), self.kernel.batch), np.int64)
        while count := advance(current, low, high, follows, out):
            yield out[:, :count]

    def _symmetrised(self, batch: list[Picked]) -> np.ndarray:
        """The kernel's mean over the orders of each sample's rows."""
        kernel = self.kernel
        if kernel.symmetric:
            return kernel.evaluate(batch)
        edges = list(accumulate(kernel.degrees, initial=0))
        orders = product(*(permutations(batch[a:b]) for a, b in pairwise(edges)))
        total: Any = sum(kernel.evaluate(list(chain.from_iterable(order))) for order in orders)
        return total / math.prod(map(math.factorial, kernel.degrees))

    @property
    def _counts(self) -> list[int]:
        return [math.prod(map(math.comb, self.sizes, d)) for d in _term_degrees(self.problem)]

    def finish(self, state: TileSums) -> Estimate:
        value, variances = self._solve(state)
        # What the second-order term alone would add to the projections.
        slots = len(self.kernel.slots)
        floor = slots * state.values[0].variance if state.values and slots > 1 else 0.0
        return Estimate(
            value,
            variances.sum(axis=0),
            np.zeros_like(value),
            self.n_tuples,
            np.zeros(len(value), bool),
            doubt=4 * floor / self._counts[0],
            exact=True,
        )

    def _solve(self, state: TileSums) -> tuple[np.ndarray, np.ndarray]:
        """The statistic, and each sample's share of its variance."""
        counts = np.array(self._counts, float)[:, None]
        weights = np.array([term.weight for term in self.kernel.terms] or [1.0])[:, None]
        variances = [
            state.closed[k].moments.variance * n / counts[0] ** 2 for k, n in enumerate(self.sizes)
        ]
        return (weights * state.totals / counts).sum(axis=0), np.array(variances)

    def _rare(self, state: TileSums) -> np.ndarray:
        return np.sum([p.variety.unusual for p in state.closed.values()], axis=0) < RARE


def check_size(problem: Problem, name: str, sizes: Sequence[int]) -> int:
    """The kernel evaluations that all tuples of so many rows take, if within the limit."""
    work = _evaluations(problem, sizes)
    if work > _limit(problem):
        raise PastLimit(
            Option("design", name),
            f" would evaluate {counted(work, 'tuple')} of {problem.kernel.name}, past the limit "
            f"of {_limit(problem):.0e}; ",
            Option("design", "auto"),
            " (or 'balanced', or 'replacement') reaches the same precision from a few passes",
        )
    return work


def _cut(unit: Unit, height: int) -> Iterator[Unit]:
    parts = math.ceil(unit.size / height)
    for part in range(parts):
        a, b = unit.size * part // parts, unit.size * (part + 1) // parts
        rows = slice(a, b) if isinstance(unit.rows, slice) else unit.rows[a:b]
        yield unit._replace(rows=rows, size=b - a)


def _term_degrees(problem: Problem) -> list[tuple[int, ...]]:
    samples = range(len(problem.layouts))
    by_term = [tuple(term[:2].count(k) for k in samples) for term in problem.kernel.terms]
    return by_term or [problem.kernel.degrees]


def _count_jobs(problem: Problem, units: Sequence[int]) -> int:
    return sum(
        math.prod(math.comb(count + d - 1, d) for count, d in zip(units, degrees))
        for degrees in _term_degrees(problem)
    )


def _evaluations(problem: Problem, sizes: Sequence[int]) -> int:
    count = math.comb if problem.kernel.symmetric else math.perm
    work = sum(math.prod(map(count, sizes, degrees)) for degrees in _term_degrees(problem))
    if problem.kernel.support == "same label":
        return math.ceil(work * space_of(problem).fraction)
    return work


def _unit_cost(problem: Problem) -> float:
    kernel = problem.kernel
    return kernel.tile_nanoseconds if isinstance(kernel, PairKernel) else kernel.nanoseconds


def _limit(problem: Problem) -> int:
    return MAX_TILE_PAIRS if problem.kernel.terms else MAX_EVALUATIONS

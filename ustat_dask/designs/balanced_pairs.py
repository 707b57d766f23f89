"""`balanced` on the tuned path: sums of pair statistics, with rows and pool meeting in tiles.

A group is a sample, or its rows of one label, and has its own pool. A pool is cut into strips.
The rows of a group take the strips in turn, from a random start in each cycle, so that the rows
of a tile come from all over a block and no order or period of the store lines up with them.

Where a pilot finds a sample's blocks alike, a pool's even rows come from one random block and its
odd rows from another, drawn independently. Only pairs of an even and an odd row then count within
the pool, which keeps the estimate unbiased for any order of the rows. How the replicates differ
shows the error of those draws, except that of a few unusual blocks which none has drawn. The scan
sees such blocks, and the round is then run again with pools from all.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, cast

import numpy as np

from .._utils import memory
from .._utils.jit import read_only
from .._utils.sums import Added
from ..inference.moments import Moments
from ..samples.rows import Rows, take
from ..tuples import tiles
from ..tuples.tile_kernels import TileKernel
from . import pair_sums
from .block_means import BlockMeans
from .numbering import take_turns
from .pools import Pooling
from .replicates import Replicates, RowMeans, split_budget
from .runner import Ref, Runner
from .scheme import Problem

MAX_LABELS = 1000
_SMALL_POOL_BYTES = 16 * 2**20
_RUN_BYTES = 48 * 2**20
_RUN_ROWS = 2**17
_JOB_NANOSECONDS = 5e7
_TILE_ROWS = 64
_FEW_REPLICATES, _BLOCKS_A_REPLICATE = 8, 8
_PILOT_BLOCKS, _PILOT_VALUES = 4, 2**21

Pool = Sequence[tuple[Rows, np.ndarray]]
"""Per sample: rows and their numbers, group after group, the replicates interleaved."""


class Group(NamedTuple):
    sample: int
    first: int
    """The number of its first row."""
    size: int
    partners: int
    strips: int
    pool_start: int

    @property
    def height(self) -> int:
        """Rows in one replicate's pool."""
        return self.partners * self.strips


class BalancedPairs(Pooling[Pool]):
    within_weight = 1.0

    def __init__(
        self, problem: Problem, pairs: TileKernel, n_tuples: int, replicates: int | None
    ) -> None:
        self.problem, self.pairs = problem, pairs
        self._row_bytes = self.pairs.features * np.dtype(self.pairs.tile_dtype).itemsize + 8
        per_row = n_tuples / pairs_per_partner(pairs, problem.sizes)
        self._alike = cast(Sequence[int], problem.warm_start or ())
        """The samples whose pools come from a few blocks."""
        blocks = [len(layout.filled) for layout in problem.layouts]
        fitting = min((blocks[k] // (2 * _BLOCKS_A_REPLICATE) for k in self._alike), default=32)
        for most, room in (
            (32, _SMALL_POOL_BYTES),
            (16, memory.POOL_BYTES),
            (8, memory.POOL_BYTES),
        ):
            most = min(most, max(fitting, _FEW_REPLICATES))
            self.replicates, partners = split_budget(per_row, replicates, most)
            self._make_groups(partners, 1.0)
            if self.pool_bytes <= room:
                break
        self.can_grow = self.pool_bytes <= memory.POOL_BYTES
        if not self.can_grow:
            self._make_groups(partners, memory.POOL_BYTES / self.pool_bytes)
        self.terms = list(self._terms())
        self.meetings: dict[int, list[tuple[int, float]]] = {}
        for a, b, weight in self.terms:
            for own, other in {(a, b), (b, a)}:
                self.meetings.setdefault(own, []).append((other, weight * (2 if a == b else 1)))
        groups = self.groups
        within = sum(self._pool_pairs(a, b) for a, b, _ in self.terms)
        across = sum(groups[own].size * groups[other].partners
                     for own, met in self.meetings.items() for other, _ in met)  # fmt: skip
        self.n_tuples = self.replicates * (within + across)
        jobs = math.ceil(
            self.replicates * within * self.statistic.tile_nanoseconds / _JOB_NANOSECONDS
        )
        self.pool_jobs = min(jobs, self.replicates)
        self.note = f"Each row meets {partners} partners in each of {self.replicates} pools."
        least = _BLOCKS_A_REPLICATE * (replicates or _FEW_REPLICATES)
        self._spared = [
            k
            for k, layout in enumerate(problem.layouts if pairs.support == "all" else ())
            if blocks[k] >= least and layout.size >= 2 * blocks[k] * groups[k].height
        ]
        """The samples for which a pilot may spare most of a pass."""
        self.has_pilot = bool(self._spared) and not problem.round
        if self.has_pilot:
            self.note += " If a pilot finds the blocks alike, the pools come from only a few."
        if self._alike:
            self.pool_blocks = [
                np.unique(self._blocks_drawn(k)).tolist() if k in self._alike else layout.filled
                for k, layout in enumerate(problem.layouts)
            ]

    def pilot(self, on: Runner) -> Ref[object]:
        means = []
        for k in self._spared:
            filled = on.layouts[k].filled
            places = np.linspace(0, len(filled) - 1, _PILOT_BLOCKS).astype(int)
            means.append(on.merge(on.scan(self.look_at, blocks=[(k, filled[at]) for at in places])))
        return on.task(self.find_alike, *means, multiplies=False)

    @np.errstate(over="ignore", invalid="ignore")
    def look_at(self, k: int, block: int, rows: Rows) -> BlockMeans:
        step = rows.size * self.pairs.features // _PILOT_VALUES + 1
        x = self.pairs.as_float(rows[0][::step], np.float64)
        return BlockMeans.of(Moments.of(np.hstack([x, x * x])[:, :, None]))

    def find_alike(self, *means: BlockMeans) -> tuple[int, ...] | None:
        return tuple(k for k, own in zip(self._spared, means) if not own.differ()) or None

    def was_misled(self, state: Replicates) -> bool:
        return any(own.differ() for own in (state.by_block or {}).values())

    def _blocks_drawn(self, k: int) -> np.ndarray:
        """Two for each replicate, each by a random row of the sample."""
        layout = self.problem.layouts[k]
        rows = self.problem.rng(3, k).integers(layout.size, size=(self.replicates, 2))
        return np.searchsorted(layout.counts.cumsum(), rows, "right")

    def _from_blocks(self, rng: np.random.Generator, k: int, blocks: np.ndarray) -> np.ndarray:
        """The numbers of one pool's rows, which come from these two blocks in turn."""
        counts, height = self.problem.layouts[k].counts, self.groups[k].height
        numbers, turns = np.empty(height, np.int64), blocks[np.arange(height) % 2]
        for block in np.unique(blocks):
            wanted = np.count_nonzero(turns == block)
            drawn = rng.choice(counts[block], wanted, replace=wanted > counts[block])
            numbers[turns == block] = counts[:block].sum() + drawn
        return numbers

    def _make_groups(self, partners: int, shrink: float) -> None:
        self.groups: list[Group] = []
        self.pool_rows = []
        for k, layout in enumerate(self.problem.layouts):
            first = start = 0
            for size in layout.group_sizes.tolist():
                # The pool's own pairs then cost half of what the rows' do, and add as much error.
                height = max(math.sqrt(size * partners * (1 + (k in self._alike))) * shrink, 2)
                own_partners = min(partners, size)
                strips = max(int(height / own_partners), 1 if own_partners > 1 else 2)
                strips = min(strips, size // own_partners) if size > 1 else 0
                self.groups.append(Group(k, first, size, own_partners, strips, start))
                first += size
                start += self.groups[-1].height * self.replicates
            self.pool_rows.append(start)

    def _terms(self) -> Iterator[tuple[int, int, float]]:
        if self.pairs.support == "all":
            yield from self.pairs.terms
            return
        for g, group in enumerate(self.groups):
            if group.size > 1:
                yield g, g, math.comb(group.size, 2) / self.problem.n_total

    def _pool_pairs(self, a: int, b: int) -> int:
        height = self.groups[a].height
        if a == b and a in self._alike:
            return height // 2 * (height - height // 2)
        return math.comb(height, 2) if a == b else height * self.groups[b].height

    @property
    def pool_bytes(self) -> int:
        return sum(self.pool_rows) * self._row_bytes

    @property
    def nanoseconds(self) -> float:
        return self.n_tuples * self.statistic.tile_nanoseconds

    @property
    def task_bytes(self) -> int:
        rows = max(int(layout.counts.max()) for layout in self.problem.layouts)
        return (
            2 * self.pool_bytes
            + pair_sums.tile_bytes(self.statistic)
            + min(rows, self._run_rows) * self._run_row_bytes
        )

    @property
    def _run_row_bytes(self) -> int:
        return self._row_bytes + 8 * self.replicates * self.statistic.width + 48

    @property
    def _run_rows(self) -> int:
        return min(max(_RUN_BYTES // self._run_row_bytes, 1), _RUN_ROWS)

    def draw_pool(self) -> list[np.ndarray]:
        rng = self.problem.rng(1)
        numbers: list[list[np.ndarray]] = [[] for _ in self.pool_rows]
        for group in self.groups:
            if (k := group.sample) in self._alike:
                draws = [self._from_blocks(rng, k, own) for own in self._blocks_drawn(k)]
            else:
                draws = [
                    rng.choice(group.size, group.height, False) for _ in range(self.replicates)
                ]
            numbers[group.sample].append(group.first + np.column_stack(draws).ravel())
        return [np.concatenate(parts) for parts in numbers]

    def make_pool(self, rows: Sequence[Rows], numbers: Sequence[np.ndarray]) -> Pool:
        return [(self._prepared(own), drawn) for own, drawn in zip(rows, numbers)]

    def _prepared(self, rows: Rows) -> Rows:
        """Compiled loops want floats."""
        if self.statistic.compiled is None:
            return rows.without("tags")
        return Rows([read_only(self.pairs.as_float(rows[0], self.pairs.tile_dtype))])

    def _pool_of(self, pool: Pool, g: int) -> tuple[Rows, np.ndarray]:
        group = self.groups[g]
        span = slice(group.pool_start, group.pool_start + group.height * self.replicates)
        rows, numbers = pool[group.sample]
        return take(rows, span).mapped(read_only), read_only(numbers[span])

    def pool_tuples(self, pool: Pool, job: int) -> Replicates:
        within = np.zeros((self.replicates, self.statistic.width))
        for r in range(job, self.replicates, self.pool_jobs):
            for a, b, weight in self.terms:
                halved = a == b and a in self._alike
                step = self.replicates * (1 + halved)
                one, other = (
                    take(self._pool_of(pool, g)[0], slice(first, None, step)).mapped(read_only)
                    for g, first in ((a, r), (b, r + self.replicates * halved))
                )
                total = self._total(one, other, a == b and not halved)
                within[r] += weight * total / self._pool_pairs(a, b)
        return Replicates({}, {}, Added(within))

    def _total(self, one: Rows, other: Rows, same: bool) -> np.ndarray:
        if (compiled := self.statistic.compiled) is None:
            return pair_sums.row_sums(self.statistic, one, None if same else other)[0].sum(axis=0)
        spans = np.array([[0, len(one[0]), 0, len(other[0])]])
        return tiles.sum_pairs(one[0], other[0], spans, same, compiled.rate)[0].sum()

    def meet_pool(self, pool: Pool, k: int, block: int, rows: Rows) -> Replicates:
        means = reduce(RowMeans.merge, self._runs(pool, k, block, rows))
        by_block = {k: BlockMeans.of(means.total)} if k in self._alike else None
        return Replicates({k: means}, {}, by_block=by_block)

    def _runs(self, pool: Pool, k: int, block: int, rows: Rows) -> Iterator[RowMeans]:
        layout = self.problem.layouts[k]
        for segment in layout.segments(block):
            g = k + int(layout.segment_group[segment])  # either one group a sample, or one sample
            count, offset = int(layout.segment_count[segment]), int(layout.segment_offset[segment])
            runs = math.ceil(count / self._run_rows)
            for run in range(runs):
                top, bottom = (count * s // runs for s in (run, run + 1))
                own = take(rows, slice(offset + top, offset + bottom))
                first = int(layout.segment_first[segment]) + top
                projections = self._meet(pool, g, first, self._prepared(own))
                yield RowMeans.of(self.problem, k, projections, own.tags)

    def _meet(self, pool: Pool, g: int, first: int, rows: Rows) -> np.ndarray:
        group, count, statistic = self.groups[g], len(rows[0]), self.statistic
        out = np.zeros((count, self.replicates, statistic.width))
        for met, weight in self.meetings.get(g, []):
            (pooled, numbers), partners = self._pool_of(pool, met), self.groups[met].partners
            weight *= self.problem.sizes[group.sample] / group.size / partners
            # Row numbers of another sample can match by chance; negative ones keep them apart.
            which = (
                first if met == g else -count - 1,
                self._strips(g, met, first - group.first, count),
            )
            if statistic.compiled is None:
                pair_sums.meet_pool(
                    statistic, rows, *which, (pooled, numbers), partners, weight, out
                )
            else:
                rate, sums = statistic.compiled.rate, out.reshape(count, -1)
                tiles.meet_pool(rows[0], *which, pooled[0], numbers, partners, rate, weight, sums)
        return out

    def _strips(self, g: int, met: int, first: int, count: int) -> np.ndarray:
        group, strips = self.groups[g], self.groups[met].strips
        # Neighbours share a strip only where a run would otherwise make thin tiles.
        run = min(self._run_rows, int(self.problem.layouts[group.sample].counts.max()))
        thickness = min(_TILE_ROWS * strips // run, math.isqrt(group.height) // 4)
        key = int(self.problem.rng(2, g, met).integers(2**62))
        return take_turns(first, first + count, max(thickness, 1), strips, key)

    @property
    def patterns(self) -> Sequence[int]:
        samples = range(len(self.pool_rows))
        return [sum(group.strips for group in self.groups if group.sample == k) for k in samples]


def pairs_per_partner(pairs: TileKernel, sizes: Sequence[int]) -> float:
    """The pairs that one partner for every row comes to, those within the pool included."""
    return sum(
        1.5 * sizes[a] if a == b else sizes[a] + sizes[b] + math.sqrt(sizes[a] * sizes[b])
        for a, b, _ in pairs.terms
    )

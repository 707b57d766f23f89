"""Tuples drawn one by one: with replacement, without, or by Bernoulli trials.

The data variance comes from the pairs of tuples that share a row: their covariance is the
variance of the kernel's projection. Pairs within a tuple block suffice, so nothing per row
ever leaves a task.

Tuples drawn with replacement can be grouped by the stored block of their first row without
changing their distribution, and that row then stays where it is. Most are, when they are many.
Such a block's tuples are not alike in sorted data, so the others alone give the data variance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from .._utils.jit import compiled, read_only
from .._utils.messages import counted
from ..samples.rows import Picked
from .numbering import MAX_RANK, permuted
from .scheme import Estimate, Home, Problem, TupleBlocks
from .spaces import AllTuples, space_of
from .sums import RARE, Moments, Variety

MAX_TUPLES = 10**11
_BLOCK_TUPLES = 2**19
_FREE_SHARE = 16
_LEAST_FREE_BLOCKS = 2
_SLOT_BYTES = 32  # a slot's number, its place in the order of arrival, and the table of sums


class Draws(NamedTuple):
    moments: Moments
    variety: Variety
    shared: np.ndarray
    """Per sample, the sum of products of residuals over ordered pairs of tuples sharing a row."""
    pairs: int
    """Ordered pairs of tuples that were searched for shared rows."""
    tilt: np.ndarray
    """The sum of residuals times `Space.excess`."""

    def merge(self, other: "Draws") -> "Draws":
        return Draws(
            self.moments.merge(other.moments),
            self.variety.merge(other.variety),
            self.shared + other.shared,
            self.pairs + other.pairs,
            self.tilt + other.tilt,
        )


class Independent(TupleBlocks):
    grouped = True
    """Whether tuples may be grouped by the stored block of their first row."""

    def __init__(self, problem: Problem, name: str, n_tuples: int) -> None:
        self.problem, self.name = problem, name
        self.space = space = space_of(problem)
        self.distinct = name in ("without_replacement", "bernoulli")
        if n_tuples > MAX_TUPLES:
            raise PastLimit(
                f"{counted(n_tuples, 'tuple')} drawn one by one are past the limit of "
                f"{MAX_TUPLES:.0e}; ask for fewer, or use ",
                Option("design", "balanced"),
            )
        if self.distinct:
            n_tuples = self._distinct_count(n_tuples)
        self.n_tuples = n_tuples
        if space.fraction < 1:
            self.note = "Tuples are drawn by label, since the kernel is 0 on all others."
        kernel = self.kernel
        self._tuple_bytes = (
            kernel.row_bytes + len(kernel.slots) * _SLOT_BYTES + 48 * (kernel.width - 1)
        )
        self.most_tuples = most = _block_size(self._tuple_bytes)
        self._host = k = int(np.argmax(np.multiply(problem.sizes, problem.row_bytes)))
        free = min(max(n_tuples // _FREE_SHARE, _LEAST_FREE_BLOCKS * most), n_tuples)
        # Reading a block again pays once it saves moving a fair part of its rows.
        pays = not problem.fits_a_task(k) and n_tuples - free >= problem.sizes[k] / 4
        if self.distinct or kernel.support != "all" or not (pays and self.grouped):
            free = n_tuples
        parts = [even_parts(free, most)]
        self._free_blocks = len(parts[0])
        self._homes = np.empty(0, int)
        if free < n_tuples:
            counts = problem.layouts[k].counts
            most = _block_size(self._tuple_bytes - problem.row_bytes[k])
            drawn = problem.rng(3).multinomial(n_tuples - free, counts / counts.sum())
            parts += [even_parts(count, most) for count in drawn.tolist()]
            self._homes = np.repeat(np.arange(len(counts)), [len(part) for part in parts[1:]])
        self.block_tuples = np.concatenate(parts)

    def _distinct_count(self, wanted: int) -> int:
        size = self.space.size
        everything = round(size / self.space.fraction) if self.space.fraction < 1 else size
        if wanted > everything:
            raise PastLimit(
                f"{self.name} cannot draw {counted(wanted, 'distinct tuple')}: the samples have "
                f"{everything:,}; use ",
                Option("design", "complete"),
                " or 'replacement'",
            )
        if wanted >= size or self.name != "bernoulli":
            return min(wanted, size)
        rng, count = self.problem.rng(0), 0
        while count == 0:  # given any count, the tuples are uniform; none would give no estimate
            count = rng.binomial(size, wanted / size) if size < 2**63 else rng.poisson(wanted)
        return int(count)

    @property
    def task_bytes(self) -> int:
        return 3 * int(self.block_tuples[0]) * self._tuple_bytes

    def busiest(self, k: int) -> float:
        layout = self.problem.layouts[k]
        shares = self.space.shares(k)[layout.segment_group] * layout.segment_count
        return float(np.bincount(layout.segment_block, shares).max() / shares.sum())

    def home(self, block: int) -> Home | None:
        if block < self._free_blocks:
            return None
        layout, stored = (
            self.problem.layouts[self._host],
            int(self._homes[block - self._free_blocks]),
        )
        first = int(layout.segment_first[layout.segments(stored)[0]])
        return Home(self.kernel.slots.index(self._host), stored, first)

    def tuples(self, block: int) -> np.ndarray:
        count, size = int(self.block_tuples[block]), self.space.size
        # Past MAX_RANK, fewer than one draw in a million can repeat another.
        if self.distinct and size <= MAX_RANK:
            rng, start = self.problem.rng(1), int(self.block_tuples[:block].sum())
            ranks = permuted(start, start + count, size, rng.integers(2**62, size=8))
            # The rotation makes every tuple exactly as likely, whatever the permutation.
            return self.space.unrank((ranks + rng.integers(size)) % size)
        rng, home = self.problem.rng(2, block), self.home(block)
        if home is None:
            return self.space.draw(rng, count)
        assert isinstance(self.space, AllTuples)
        rows = int(self.problem.layouts[self._host].counts[home.block])
        return self.space.draw(rng, count, (home.slot, home.first, home.first + rows))

    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> Draws:
        return self.summed(block, tuples, self.values(picked))

    def values(self, picked: Sequence[Picked]) -> np.ndarray:
        kernel, count = self.kernel, len(picked[0].at)
        values = np.empty((count, kernel.width))
        for start in range(0, count, kernel.batch):
            batch = slice(start, start + kernel.batch)
            values[batch] = kernel.evaluate([Picked(rows, at[batch]) for rows, at in picked])
        return values

    def summed(self, block: int, tuples: np.ndarray, values: np.ndarray) -> Draws:
        """It leaves residuals in `values`, unless the block has a home."""
        kernel, count = self.kernel, tuples.shape[1]
        moments, variety = Moments.of(values), Variety.of(values)
        if self.home(block) is not None:
            nothing = np.zeros((len(kernel.degrees), kernel.width))
            return Draws(moments, variety, nothing, 0, nothing[0])
        values -= moments.mean
        by_sample = np.split(tuples, np.cumsum(kernel.degrees)[:-1])
        shared = [
            _shared_products(read_only(rows), values, n)
            for rows, n in zip(by_sample, self.problem.sizes)
        ]
        excess = self.space.excess(tuples)
        tilt = np.zeros(kernel.width) if excess is None else (excess[:, None] * values).sum(axis=0)
        return Draws(moments, variety, np.array(shared), count * (count - 1), tilt)

    def finish(self, state: Draws) -> Estimate:
        space, count = self.space, self.n_tuples
        sizes, degrees = np.array(self.problem.sizes, float), np.array(self.kernel.degrees)
        mean, spread = state.moments.mean, state.moments.variance
        slots, pairs, once = int(degrees.sum()), max(state.pairs, 1), 1 / space.size
        drawn = count / space.size if self.distinct else 0.0
        own_square = slots * spread * once  # a tuple shares every row with itself
        bessel = sizes / np.maximum(sizes - 1, 1)
        shared = state.shared / pairs
        if self.distinct:
            shared = shared * (1 - once) + np.outer(degrees, spread * (1 - once) * once)
        uneven = 2 * mean * state.tilt / count + mean**2 * space.unevenness
        data = (bessel[:, None] * shared).sum(axis=0) + bessel[0] * uneven
        collisions = (degrees**2 / sizes).sum() + space.unevenness
        noise = spread * math.sqrt(2 * collisions / pairs)
        scale = space.fraction**2
        return Estimate(
            value=space.fraction * mean,
            data_variance=scale * data,
            mc_variance=scale * spread / count * (1 - drawn) if drawn < 1 else np.zeros_like(mean),
            n_tuples=count,
            rare=(state.variety.unusual < RARE) & (drawn < 1),
            mc_freedom=count - 1,
            doubt=scale * (4 * own_square * (slots > 1) + 3 * noise),
            raw_variance=scale * (np.maximum(data, 0) + slots * spread / count * (1 - drawn)),
            exact=drawn == 1,
        )


def _block_size(tuple_bytes: int) -> int:
    return min(max(memory.TUPLE_BLOCK_BYTES // tuple_bytes, 16), _BLOCK_TUPLES)


def even_parts(total: int, most: int) -> np.ndarray:
    parts = math.ceil(total / most)
    return (total + np.arange(parts)[::-1]) // max(parts, 1)


@compiled
def _shared_products(rows: np.ndarray, residuals: np.ndarray, n: int) -> np.ndarray:
    """Twice the sum of products of residuals over the pairs of tuples that share a row."""
    size = 2
    while size < min(n, rows.size * 3 // 2):
        size *= 2
    keys, sums = np.full(size, -1), np.zeros((size, residuals.shape[1]))
    total = np.zeros(residuals.shape[1])
    for slot in rows:
        for t in range(len(slot)):
            row = slot[t]
            at = row if n <= size else ((row * 0x2545F4914F6CDD1D) >> 24) & (size - 1)
            while keys[at] != row and keys[at] >= 0:
                at = (at + 1) & (size - 1)
            keys[at] = row
            for j in range(len(total)):
                total[j] += residuals[t, j] * sums[at, j]
                sums[at, j] += residuals[t, j]
    return 2 * total

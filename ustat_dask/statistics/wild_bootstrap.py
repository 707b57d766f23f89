"""The wild bootstrap of a two-sample test.

Each sample is shuffled, and unit i pairs their i-th rows. Within a block of units, each meets
the next few, cyclically. A resample gives every unit a random sign, which stands for swapping
its two rows; so the test has its level at any size, and on stores in any order.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .._utils import memory
from .._utils.errors import Undefined
from .._utils.messages import counted
from ..designs.independent import MAX_TUPLES
from ..designs.numbering import permuted
from ..designs.runner import Runner, Waves
from ..designs.scheme import Problem
from ..designs.tuple_blocks import Fetched, TupleBlocks
from ..inference.estimate import Estimate
from ..samples.rows import Picked
from .hypotheses import Decided, Deciding
from .swapping import Swapping

MAX_RESAMPLES = 10**6
_DEFAULT_TUPLES = 4 * 10**6
_DEFAULT_PER_UNIT = 16
_LEAST_UNITS = 4096
_STRIP, _OFFSETS, _RESAMPLES = 128, 256, 1024


class SignedSums(NamedTuple):
    sums: np.ndarray
    """The statistic's, then each resample's."""
    magnitude: float

    def merge(self, other: "SignedSums") -> "SignedSums":
        return SignedSums(self.sums + other.sums, self.magnitude + other.magnitude)


def check_sizes(problem: Problem, n_resamples: int) -> None:
    if (rows := min(problem.sizes)) < 3:
        k = problem.sizes.index(rows)
        raise Undefined(f"{'xy'[k]} has {counted(rows, 'row')}, but the test needs at least 3")
    if n_resamples > MAX_RESAMPLES:
        raise ValueError(f"the test takes n_resamples at most {MAX_RESAMPLES:,}")


class WildBootstrap(TupleBlocks, Deciding):
    name = "cyclic"

    def __init__(self, problem: Problem, n_tuples: int | None, n_resamples: int) -> None:
        self.problem, self.n_resamples = problem, n_resamples
        check_sizes(problem, n_resamples)
        units = min(problem.sizes)
        wanted = n_tuples or max(_DEFAULT_TUPLES, _DEFAULT_PER_UNIT * units)
        if not 3 <= wanted <= MAX_TUPLES:
            raise ValueError(f"n_tuples must be from 3 to {MAX_TUPLES:.0e}")
        self.units = units = min(units, wanted)
        most = max(memory.TUPLE_BLOCK_BYTES // (self.statistic.row_bytes + 64 + _RESAMPLES // 8), 6)
        size = min(max(units // 16, _LEAST_UNITS, 4 * (wanted // units)), most)
        blocks = math.ceil(units / size)
        self.block_tuples = (units + np.arange(blocks)) // blocks
        self.offsets = min(wanted // units, (int(self.block_tuples[0]) - 1) // 2)
        self.n_tuples = units * self.offsets

    @property
    def task_bytes(self) -> int:
        return 3 * memory.TUPLE_BLOCK_BYTES

    def home(self, block: int) -> None:
        return None

    def busiest(self, k: int) -> float:
        layout = self.problem.layouts[k]
        return int(layout.counts.max()) / layout.size

    def tuples(self, block: int) -> np.ndarray:
        start = int(self.block_tuples[:block].sum())
        stop = start + int(self.block_tuples[block])
        keys = self.problem.rng(0).integers(2**62, size=(2, 8))
        return np.array([permuted(start, stop, n, key) for n, key in zip(self.problem.sizes, keys)])

    def run(self, on: Runner) -> Waves:
        return self.each_block(on, self.sum_kernel)

    def sum_kernel(self, fetched: Fetched) -> SignedSums:
        block, tuples, picked = fetched
        count, width = tuples.shape[1], self.n_resamples + 1
        rows = [slot.gathered() for slot in picked]
        sums, magnitude = np.zeros(width), 0.0
        for first in range(0, width, _RESAMPLES):
            columns = min(_RESAMPLES, width - first)
            rng = self.problem.rng(1, block, first)
            bits = rng.integers(256, size=(count, math.ceil(columns / 8)), dtype=np.uint8)
            if first == 0:
                bits[:, 0] &= 127  # the first column keeps every sign: the statistic itself
            magnitude = self._add_resamples(rows, bits, sums[first : first + columns])
        return SignedSums(sums, magnitude)

    def _add_resamples(self, rows: Sequence[Any], bits: np.ndarray, sums: np.ndarray) -> float:
        """A strip of units and their partners is a band matrix, which multiplies their signs."""
        count, magnitude = len(bits), 0.0

        def signs(units: np.ndarray) -> np.ndarray:
            return 1 - 2.0 * np.unpackbits(bits[units], axis=1, count=len(sums))

        for top in range(0, count, _STRIP):
            own = np.arange(top, min(top + _STRIP, count))
            own_signs = signs(own)
            for low in range(1, self.offsets + 1, _OFFSETS):
                offsets = min(_OFFSETS, self.offsets + 1 - low)
                partners = (top + low + np.arange(len(own) + offsets - 1)) % count
                i = np.arange(len(own)).repeat(offsets)
                j = i + np.tile(np.arange(offsets), len(own))
                slots = [Picked(sample, at) for at in (own[i], partners[j]) for sample in rows]
                band = np.zeros((len(own), len(partners)))
                band[i, j] = cast(Swapping, self.statistic).between(*slots)
                magnitude += np.abs(band).sum()
                sums += np.einsum("iw,iw->w", own_signs, band @ signs(partners))
        return magnitude

    def finish(self, state: SignedSums) -> Estimate:  # type: ignore[override]
        observed, resampled = state.sums[0], state.sums[1:]
        # Resamples that equal the statistic but for rounding count against it.
        reached = (resampled >= observed - 1e-12 * state.magnitude).sum()
        far_below = len(resampled) >= 99 and observed < min(-6 * resampled.std(), resampled.min())
        facts = {"far_below": far_below, "n_resamples": self.n_resamples, "units": self.units}
        return super().finish(
            Decided(observed / self.n_tuples, (1 + reached) / len(state.sums), facts)
        )

"""Every tuple of a random subsample."""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import getitem

import numpy as np

from .._utils import memory
from .._utils.errors import PastLimit
from .._utils.messages import counted
from ..inference.estimate import Estimate, covariance_of
from ..inference.non_modal import RARE
from ..inference.tails import tails_of
from ..samples.rows import Rows
from .routing import route
from .runner import Ref, Runner
from .scheme import Problem
from .tiles import AllTiles, RowRange, TileSums, check_size

MAX_ROWS = 10**7


def sizes_for(problem: Problem, n_tuples: int) -> list[int]:
    """The largest subsample, as even as the samples allow, with at most `n_tuples` tuples."""
    degrees = problem.statistic.degrees

    def sizes(level: int) -> list[int]:
        return [min(n, max(level, d)) for n, d in zip(problem.sizes, degrees)]

    low, high = 1, min(max(problem.sizes), MAX_ROWS)
    while low < high:
        middle = (low + high + 1) // 2
        fits = math.prod(map(math.comb, sizes(middle), degrees)) <= n_tuples
        low, high = (middle, high) if fits else (low, middle - 1)
    return sizes(low)


class SubsampleTiles(AllTiles):
    name = "subsample"
    influence_holds_the_draw = True

    def __init__(self, problem: Problem, sizes: Sequence[int], replace: bool) -> None:
        self.problem, self.replace, self._asked = problem, replace, sizes
        self._check(sizes)
        check_size(problem, self.name, sizes)
        sizes = [len(numbers) for numbers in self._numbers]
        self.n_tuples = math.prod(map(math.comb, sizes, self.statistic.degrees))
        self.note = f"The subsample has {' + '.join(f'{size:,}' for size in sizes)} rows."
        self._gathers = np.dot(sizes, problem.row_bytes) <= memory.GATHER_BYTES
        self._lay_out(sizes, [self._sources(k) for k in range(len(sizes))])

    def _check(self, sizes: Sequence[int]) -> None:
        problem = self.problem
        if len(sizes) != len(problem.sizes):
            raise ValueError(
                f"Subsample has {counted(len(sizes), 'size')} for "
                f"{counted(len(problem.sizes), 'sample')}"
            )
        for k, (size, n, degree) in enumerate(zip(sizes, problem.sizes, self.statistic.degrees)):
            most = MAX_ROWS if self.replace else min(n, MAX_ROWS)
            if not degree <= size <= most:
                raise PastLimit(
                    f"the subsample of sample {k + 1} must have from {degree} to {most:,} rows, "
                    f"not {size:,}"
                )

    @cached_property
    def _numbers(self) -> list[np.ndarray]:
        drawn = []
        for k, (n, degree) in enumerate(zip(self.problem.sizes, self.statistic.degrees)):
            rng, size = self.problem.rng(k), self._asked[k]
            if self.replace and degree == 1:
                drawn.append(np.sort(rng.integers(n, size=size)))
                continue
            if self.replace:  # given their number, the distinct rows are a uniform subset
                size = max(len(np.unique(rng.integers(n, size=size))), degree)
            drawn.append(np.sort(rng.choice(n, size, replace=False, shuffle=False)))
        return drawn

    def _sources(self, k: int) -> list[RowRange]:
        numbers = self._numbers[k]
        if self._gathers:
            return [RowRange(k, None, slice(0, len(numbers)), len(numbers))]
        own = route(self.problem.layouts[k], numbers)
        return [RowRange(k, b, own.places(b), len(own.places(b))) for b in own.blocks]

    def gathered(self, on: Runner) -> tuple[dict[int, Ref[Rows]], list[tuple[int, int]]]:
        if not self._gathers:
            return super().gathered(on)
        rows = on.task(_subsample, on.take(on.nested(self._drawn)), multiplies=False)
        on.bytes_moved += int(np.dot(self.sizes, self.problem.row_bytes))
        return {k: on.nested(getitem, rows, k) for k in range(len(self.sizes))}, []

    def _drawn(self) -> list[np.ndarray]:
        return self._numbers

    def finish(self, state: TileSums) -> Estimate:
        means, influence = self._solved(state)
        variances = np.array([own.variance for own in influence])
        unusual = np.sum([own.non_modal.unusual for own in state.closed.values()], axis=0)
        degrees, sizes = np.array(self.statistic.degrees), np.array(self.sizes)
        variances[sizes <= degrees] = np.nan
        share = sizes / np.array(self.problem.sizes)
        left_out = np.where(self.replace & (degrees == 1), 1.0, 1 - share)
        exact = not left_out.any()
        drawn = covariance_of(influence, left_out)
        return Estimate(
            data_covariance=covariance_of(influence, share),
            mc_covariance=0.0 if drawn is None else drawn,
            value=self.statistic.finalize(means),
            data_variance=share @ variances,
            mc_variance=left_out[left_out > 0] @ variances[left_out > 0],
            tails=tails_of(influence),
            n_tuples=self.n_tuples,
            sizes=self.problem.sizes,
            rare=self.statistic.rare(unusual.reshape(means.shape) < RARE) & (not exact),
            mc_freedom=max(int((sizes - 1)[left_out > 0].sum()), 1),
            exact=exact,
        )


def _subsample(rows: list[Rows]) -> list[Rows]:
    return rows

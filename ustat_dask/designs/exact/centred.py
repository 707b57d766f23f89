"""The distance covariances of two fields over all 4-tuples, from two rounds of sums over pairs.

With a and b for the two fields' functions of a pair, the first gives each row its sums of a, b, ab,
aa and bb. Those give the statistic. The second gives its sums of a and b times its partners' sums,
and so what the statistic would be without that row.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._utils import memory
from ..._utils.errors import Option, PastLimit
from ..._utils.jit import vectorised
from ..._utils.sums import Added
from ...inference.estimate import Estimate
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...samples.rows import Rows
from ...tuples.tiles import TILE, side_for, square_tile, tiles_of
from ..groups.kernel_sweeps import one_by_one
from ..groups.segments import Segments, Swept
from ..runner import Runner, Waves
from ..scheme import Estimator, Problem
from .base import Exact

_CHEAP_NANOSECONDS, _JOB_NANOSECONDS, _MOST_JOBS = 4e10, 1e8, 1024
_MOST_AT_ONCE = 512
"""The rows of a group whose pairs are one tile."""
_ROW_BYTES = 256
"""Of a row's sums, in a few copies."""


def _nanoseconds(problem: Problem) -> float:
    return problem.sizes[0] ** 2 * (5 + problem.row_bytes[0] / 100)


def _fits(problem: Problem) -> bool:
    return problem.sizes[0] * (problem.row_bytes[0] + _ROW_BYTES) <= memory.POOL_BYTES


@dataclass(frozen=True)
class CentredDistances(Exact):
    of_squares: tuple[Callable[[np.ndarray], np.ndarray], ...] = ()
    """Per field, its function of the squared distances."""

    row_nanoseconds = 1e4

    def scheme(self, problem: Problem) -> Estimator:
        return CentredPairs(problem, self)

    def shortcut(self, problem: Problem) -> str | None:
        cheap = _fits(problem) and _nanoseconds(problem) <= _CHEAP_NANOSECONDS
        return "it takes only sums over pairs" if cheap else None

    def takes(self, segments: Segments) -> np.ndarray:
        return segments.sizes[:, 0] <= _MOST_AT_ONCE

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        statistic = segments.statistic

        def solve(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
            each = zip(self.numbers(rows), self.of_squares)
            a, b = (function(square_tile(own, own)) for own, function in each)
            sums = np.zeros((5, rows.size))
            _add_pairs(a, b, 0, 0, sums)
            means, influence = _covariances(np.vstack([sums, sums[:2] @ a, sums[:2] @ b]))
            return statistic.finalize(means), influence @ statistic.gradient(means).T

        return one_by_one(segments, chosen, solve)


class HeldRows(NamedTuple):
    points: list[np.ndarray]
    tags: np.ndarray | None
    sums: np.ndarray
    """Of both rounds, so far. The rows are on its last axis."""


class CentredSums(NamedTuple):
    means: np.ndarray
    summary: Summary


class CentredPairs(Estimator[CentredSums]):
    name = "complete"
    note = "It has an exact algorithm that visits every pair twice."

    def __init__(self, problem: Problem, exact: CentredDistances) -> None:
        if not _fits(problem):
            raise PastLimit(
                f"the exact {problem.statistic.name} holds all rows in each task; these are "
                f"past the limit of {memory.POOL_BYTES // memory.MIB} MiB; ",
                Option("design", "auto"), " draws tuples",
            )  # fmt: skip
        self.problem, self.n_tuples, self._exact = problem, problem.n_total, exact
        self._jobs = min(math.ceil(_nanoseconds(problem) / _JOB_NANOSECONDS), _MOST_JOBS)

    def run(self, on: Runner) -> Waves:
        known = on.broadcast(self.hold, on.whole(0))
        for step in self.sum_pairs, self.sum_partners:
            known = on.broadcast(self.note_sums, known, on.merge(on.map(step, self._jobs, known)))
        yield [on.task(self.solve, known)]

    @property
    def nanoseconds(self) -> float:
        return _nanoseconds(self.problem)

    @property
    def task_bytes(self) -> int:
        return self.problem.sizes[0] * (3 * self.problem.row_bytes[0] + 2 * _ROW_BYTES) + 2**25

    def hold(self, rows: Rows) -> HeldRows:
        return HeldRows(self._exact.numbers(rows), rows.tags, np.zeros((0, len(rows[0]))))

    def note_sums(self, known: HeldRows, sums: Added) -> HeldRows:
        return known._replace(sums=np.vstack([known.sums, sums.array]))

    def _tiles(
        self, known: HeldRows, job: int
    ) -> Iterator[tuple[slice, slice, np.ndarray, np.ndarray]]:
        side = max(side_for(max(own.shape[1] for own in known.points)) // 2, TILE)
        for rows, others in islice(
            tiles_of(len(known.points[0]), None, side), job, None, self._jobs
        ):
            each = zip(known.points, self._exact.of_squares)
            a, b = (function(square_tile(own[rows], own[others])) for own, function in each)
            yield rows, others, a, b

    def sum_pairs(self, known: HeldRows, job: int) -> Added:
        sums = np.zeros((5, self.problem.sizes[0]))
        for rows, others, a, b in self._tiles(known, job):
            _add_pairs(a, b, rows.start, others.start, sums)
        return Added(sums)

    def sum_partners(self, known: HeldRows, job: int) -> Added:
        """The sums of a times the partners' sums of a and of b, then the same of b."""
        sums, first = np.zeros((2, 2, self.problem.sizes[0])), known.sums[:2]
        for rows, others, *tiles in self._tiles(known, job):
            for own, tile in zip(sums, tiles):
                own[:, rows] += (tile @ first[:, others].T).T
                if rows != others:  # a row with itself gives 0
                    own[:, others] += first[:, rows] @ tile
        return Added(sums.reshape(4, -1))

    def solve(self, known: HeldRows) -> CentredSums:
        means, influence = _covariances(known.sums)
        return CentredSums(
            means, Summary.of(self.problem.dependence, 0, influence[:, None], known.tags)
        )

    def finish(self, state: CentredSums) -> Estimate:
        statistic = self.statistic
        influence = [state.summary.powers(statistic.gradient(state.means))]
        return Estimate.complete(
            statistic.finalize(state.means), influence, self.problem.sizes, (4,)
        )

    def influence(self, part: CentredSums, whole: CentredSums) -> Influence:
        return {0: part.summary.influence(whole.summary, self.statistic.gradient(whole.means))}


def _covariances(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the three columns and each row's influence on them, from both rounds' sums."""
    a, b, ab, aa, bb, a_a, a_b, b_a, b_b = sums
    each = (a, b, ab, a_b + b_a), (a, a, aa, 2 * a_a), (b, b, bb, 2 * b_b)
    means, influence = zip(*(_covariance(*own, len(a)) for own in each))
    return np.array([means]), np.transpose(influence)


@np.errstate(over="ignore", invalid="ignore")
def _covariance(
    a: np.ndarray, b: np.ndarray, ab: np.ndarray, crossed: np.ndarray, n: int
) -> tuple[float, np.ndarray]:
    """Szekely and Rizzo's (2014) unbiased one, and each row's influence on it."""

    def scaled(n: int, t: np.ndarray, dot: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (t - 2 * dot / (n - 2) + a * b / ((n - 1) * (n - 2))) / n

    t, dot, all_a, all_b = ab.sum(), a @ b, a.sum(), b.sum()
    value = scaled(n, t, dot, all_a, all_b) / (n - 3)
    without = scaled(n - 1, t - 2 * ab, dot - a * b + ab - crossed, all_a - 2 * a, all_b - 2 * b)
    rounding = 1e-13 * abs(t) / n**2
    return float(value) * (abs(value) > rounding), ((n - 4) * value - without) / n


@vectorised
def _add_pairs(a: np.ndarray, b: np.ndarray, top: int, start: int, sums: np.ndarray) -> None:
    """Add a tile's pairs to the sums. On the diagonal, only the pairs above it count."""
    for i in range(len(a)):
        first = i + 1 if top == start else 0
        xs, ys, at = a[i, first:], b[i, first:], start + first
        of_a, of_b, of_ab, of_aa, of_bb = (
            sums[0, at:],
            sums[1, at:],
            sums[2, at:],
            sums[3, at:],
            sums[4, at:],
        )
        own_a = own_b = own_ab = own_aa = own_bb = 0.0
        for j in range(len(xs)):
            x, y = xs[j], ys[j]
            own_a, own_b, own_ab = own_a + x, own_b + y, own_ab + x * y
            own_aa, own_bb = own_aa + x * x, own_bb + y * y
        for j in range(len(xs)):
            of_a[j] += xs[j]
            of_aa[j] += xs[j] * xs[j]
        for j in range(len(xs)):
            of_b[j] += ys[j]
            of_bb[j] += ys[j] * ys[j]
            of_ab[j] += xs[j] * ys[j]
        for c, own in enumerate((own_a, own_b, own_ab, own_aa, own_bb)):
            sums[c, top + i] += own


@_add_pairs.in_numpy(6)
def _(a: np.ndarray, b: np.ndarray, top: int, start: int, sums: np.ndarray) -> None:
    a, b = (np.triu(a, 1), np.triu(b, 1)) if top == start else (a, b)
    for total, tile in zip(sums, (a, b, a * b, a * a, b * b)):
        total[top : top + len(tile)] += tile.sum(axis=1, dtype=float)
        total[start : start + tile.shape[1]] += tile.sum(axis=0, dtype=float)

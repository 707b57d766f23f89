"""The sorted keys of each of two classes, and what the AUC needs to know of how they interleave.

A cell is a stretch of the order in which the classes tie, or which holds only one of them. A row's
step is the other class's rows below it, less those below the median of its own, in halves of a row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._utils.errors import present
from ..._utils.hashing import GOLDEN_STEP, has_few_values
from ..._utils.jit import also_in_loops, in_place, read_only
from ..._utils.sorting import sort_keys, sort_order
from ..._utils.sums import run_edges

_TABLE_BITS = 15


class Line(NamedTuple):
    """Keys in order."""

    keys: np.ndarray
    counts: np.ndarray | None = None
    """If given, the keys are distinct, and each stands for so many rows."""

    def counted(self) -> "Line":
        if self.counts is not None:
            return self
        runs = run_edges(self.keys)
        return Line(self.keys[runs[:-1]], np.diff(runs))

    def rows_before(self, places: np.ndarray) -> np.ndarray:
        return places if self.counts is None else np.append(0, self.counts.cumsum())[places]


def lines_of(keys: np.ndarray, classes: np.ndarray) -> list[Line]:
    """That of the negatives, and that of the positives."""
    if (lines := tallied(keys, classes)) is not None:
        return lines
    lines = list(map(Line, by_class(keys, classes)))
    for own in lines:
        sort_keys(own.keys)
    return lines


def tallied(keys: np.ndarray, classes: np.ndarray) -> list[Line] | None:
    """The lines of both classes without a sort of the rows, if they have few distinct keys."""
    if not has_few_values(keys):
        return None
    table = np.zeros((2**_TABLE_BITS, 3), np.uint64)
    if not _tally(read_only(keys), read_only(classes), table):
        return None
    table = table[table[:, 1:].any(axis=1)]
    order, distinct = sort_order(table[:, 0].copy())
    return [Line(distinct, own.astype(np.int64)) for own in table[order, 1:].T]


@in_place
def _tally(keys: np.ndarray, classes: np.ndarray, table: np.ndarray) -> bool:
    """Hash each key to a row of the table, which holds it and its two counts.

    It is False if the table gets half full.
    """
    one, free = np.uint64(1), len(table) // 2
    for i in range(len(keys)):
        key, column = keys[i], one + np.uint64(classes[i])
        slot = key * GOLDEN_STEP >> np.uint64(64 - _TABLE_BITS)
        while table[slot, 0] != key or not table[slot, 1] | table[slot, 2]:
            if not table[slot, 1] | table[slot, 2]:
                table[slot, 0], free = key, free - 1
                if free < 0:
                    return False
                break
            slot = slot + one & np.uint64(2**_TABLE_BITS - 1)
        table[slot, column] += one
    return True


@_tally.in_numpy(12, lambda keys, *rest: len(keys))
def _(keys: np.ndarray, classes: np.ndarray, table: np.ndarray) -> bool:
    numbers, distinct = pd.factorize(keys)
    if fits := len(distinct) <= len(table) // 2:
        counts = np.bincount(2 * numbers + classes, minlength=2 * len(distinct))
        table[: len(distinct), 0], table[: len(distinct), 1:] = distinct, counts.reshape(-1, 2)
    return fits


def by_class(keys: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    negatives, room = len(keys) - np.count_nonzero(classes), np.empty(len(keys) + 2, np.uint64)
    _split(read_only(keys), read_only(classes), room[: negatives + 1], room[negatives + 1 :])
    return room[:negatives], room[negatives + 1 : -1]


@in_place
def _split(keys: np.ndarray, positive: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Each key is written to both, which takes no branch. So both have an entry to spare."""
    n = m = np.uint64(0)
    for i in range(len(keys)):
        key, step = keys[i], np.uint64(positive[i])
        low[n] = high[m] = key
        n, m = n + np.uint64(1) - step, m + step
    low[n] = high[m] = 0


@_split.in_numpy(10)
def _(keys: np.ndarray, positive: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    for k, out in enumerate((low, high)):
        out[:-1], out[-1] = keys[positive == k], 0


def cells_of(by_class: Sequence[Sequence[Line]]) -> np.ndarray:
    """The rows of each class at each distinct key, from any lines of each. Those that have
    counts need not be in order.
    """
    lines = [[own.counted() for own in each] for each in by_class]
    distinct = np.unique(np.concatenate([own.keys for each in lines for own in each]))
    cells = np.zeros((2, len(distinct)), np.int64)
    for out, each in zip(cells, lines):
        for keys, counts in each:
            np.add.at(out, np.searchsorted(distinct, keys), present(counts))
    return cells


def dense_cells(by_class: Sequence[np.ndarray]) -> np.ndarray | None:
    """The cells of keys in any order, if far fewer keys lie between their ends than they are."""
    filled = [own for own in by_class if len(own)]
    least, most = min(own.min() for own in filled), max(own.max() for own in filled)
    if 3 * (span := int(most - least) + 1) > sum(map(len, filled)):
        return None
    return np.array([np.bincount((own - least).view(np.int64), None, span) for own in by_class])


class Steps(NamedTuple):
    middles: np.ndarray
    """Per class, the halves of the other class's rows below its median."""
    powers: np.ndarray
    """Per class, the sums of the powers 0 to 4 of its rows' steps."""
    cubes: float
    """The sum of the cubes of the numbers of rows that tie."""

    @classmethod
    def of_cells(cls, cells: np.ndarray) -> "Steps":
        up_to = cells.cumsum(axis=1)
        below = (2 * up_to - cells)[::-1]
        medians = [np.searchsorted(own, own[-1] // 2, "right") % len(own) for own in up_to]
        middles = below[[0, 1], medians] * (up_to[:, -1] > 0)
        steps = below - middles[:, None]
        powers = np.empty((2, 5))
        powers[:, 0], powers[:, 1] = up_to[:, -1], (cells * steps.astype(float)).sum(axis=1)
        terms = cells * np.square(steps, dtype=float)
        for power in 2, 3, 4:
            powers[:, power] = terms.sum(axis=1)
            terms *= steps
        return cls(middles, powers, float((cells.sum(axis=0, dtype=float) ** 3).sum()))

    @classmethod
    def of_keys(cls, negatives: np.ndarray, positives: np.ndarray) -> "Steps":
        """The keys are in order, and there is at least one."""
        middles, powers = np.zeros(2, np.int64), np.zeros((2, 5))
        for k, (own, other) in enumerate(((negatives, positives), (positives, negatives))):
            median = own[len(own) // 2 :][:1]
            middles[k] = sum(other.searchsorted(median, side).sum() for side in ("left", "right"))  # type: ignore[call-overload]
        cubes = _merge(read_only(negatives), read_only(positives), middles, powers)
        return cls(middles, powers, cubes)


@also_in_loops
def _with_step(sums: tuple, step: int | np.int64, count: int | np.int64) -> tuple:
    """The sums of the first four powers of some steps, after `count` more of this size."""
    x = float(step)
    square = count * x * x
    return sums[0] + count * step, sums[1] + square, sums[2] + square * x, sums[3] + square * x * x


@in_place
def _merge(
    negatives: np.ndarray, positives: np.ndarray, middles: np.ndarray, powers: np.ndarray
) -> float:
    """Fill in the `powers` of `Steps`, and return its `cubes`."""
    n, m, x_middle, y_middle = len(negatives), len(positives), middles[0], middles[1]
    i = j = np.int64(0)
    x_sums = y_sums = (i, 0.0, 0.0, 0.0)
    cubes = _cubes(negatives) + _cubes(positives)
    while i < n and j < m:
        x, y = negatives[np.uint64(i)], positives[np.uint64(j)]
        if x != y:
            low = np.int64(x < y)
            x_sums = _with_step(x_sums, 2 * j - x_middle, low)
            y_sums = _with_step(y_sums, 2 * i - y_middle, 1 - low)
            i, j = i + low, j + 1 - low
            continue
        i_start, j_start = i, j
        while i < n and negatives[i] == x:
            i += 1
        while j < m and positives[j] == x:
            j += 1
        cubes += 3.0 * (i - i_start) * (j - j_start) * (i - i_start + j - j_start)
        x_sums = _with_step(x_sums, j_start + j - x_middle, i - i_start)
        y_sums = _with_step(y_sums, i_start + i - y_middle, j - j_start)
    x_sums = _with_step(x_sums, 2 * m - x_middle, n - i)
    y_sums = _with_step(y_sums, 2 * n - y_middle, m - j)
    powers[0, 0], powers[0, 1], powers[0, 2], powers[0, 3], powers[0, 4] = n, *x_sums
    powers[1, 0], powers[1, 1], powers[1, 2], powers[1, 3], powers[1, 4] = m, *y_sums
    return cubes


@_merge.in_numpy(150)
def _(
    negatives: np.ndarray, positives: np.ndarray, middles: np.ndarray, powers: np.ndarray
) -> float:
    _, powers[:], cubes = Steps.of_cells(cells_of([[Line(negatives)], [Line(positives)]]))
    return cubes


@also_in_loops
def _cubes(keys: np.ndarray) -> float:
    total, before = float(len(keys)), 0.0
    for i in range(len(keys) - 1):
        before = before + 1 if keys[i + 1] == keys[i] else 0.0
        if before:
            total += 3 * before * (before + 1)
    return total

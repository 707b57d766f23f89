"""The AUC without weights or a baseline. Rows carry nothing but their key.

So each class is sorted as plain integers, moves as the small steps between them, and meets the
other in one merge. A table is the negatives' keys, the positives' keys and, for a point slab
that keeps no keys, their counts.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from ..._utils.jit import compiled, read_only
from ...samples.rows import Rows
from .algorithm import Table, copies, is_point, point_slab
from .line import ClassSums
from .ordering import Ordering


class TwoClasses(Ordering):
    def table(self, k: int, rows: Rows) -> Table:
        keys, classes = self._table(k, rows)
        negatives = _partition(keys, read_only(classes))
        return keys[:negatives], keys[negatives:]

    def keys(self, stage: int, table: Table) -> Sequence[np.ndarray]:
        return table

    def totals(self, table: Table) -> np.ndarray:
        return np.array([list(map(len, table))] * 2, float)

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        prepared = super().prepared(totals, keys)
        prepared.scales = np.ones(2)
        return prepared

    def cut(self, table: Table, splitters: np.ndarray) -> Iterator[tuple[int, Table]]:
        edges = []
        for keys in table:
            keys.sort()
            starts = np.append(0, np.searchsorted(keys, splitters, "right"))
            edges.append((starts, np.append(np.searchsorted(keys, splitters), len(keys))))
        shares = np.append(copies(splitters), 1)
        j = 0
        while j <= len(splitters):
            # Ties are only counted, so the first receiver that shares them takes them all.
            after = j + shares[j]
            runs = [keys[starts[j] : stops[j]] for keys, (starts, stops) in zip(table, edges)]
            ties = [
                starts[after] - stops[j] if after < len(starts) else 0 for starts, stops in edges
            ]
            counts = np.array([*map(len, runs), *ties], np.int64)
            if counts.any():
                yield j, (counts, *(_steps(read_only(run)) for run in runs))
            j = int(after)

    def slabs(self, parcels: Sequence[Table], splitters: np.ndarray, j: int) -> dict[int, Table]:
        counts = np.array([parcel[0] for parcel in parcels], np.int64).reshape(-1, 4)
        table = []
        for k in 0, 1:
            keys = np.empty(counts[:, k].sum(), splitters.dtype)
            for parcel, count, stop in zip(parcels, counts[:, k], np.cumsum(counts[:, k])):
                _retrace(read_only(parcel[1 + k]), keys[stop - count : stop])
            table.append(keys)
        slabs: dict[int, Table] = {2 * j: tuple(table)} if counts[:, :2].any() else {}
        if counts[:, 2:].any():
            slabs[point_slab(splitters, j)] = (counts[:, 2:].sum(axis=0),)
        return slabs

    def summarise(self, stage: int, slab: int, table: Table, receivers: int) -> np.ndarray:
        return table[0] if is_point(slab) else np.array(list(map(len, table)))

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Any]:
        """The positives above a slab, and the negatives below."""
        negatives, positives = np.array(list(summaries.values())).T
        above = positives.sum() - np.cumsum(positives)
        return list(np.column_stack([above, np.cumsum(negatives) - negatives]))

    def solve(self, stage: int, slab: int, table: Table, context: Any) -> ClassSums:
        if is_point(slab):
            counts, squares = table[0].astype(float), np.zeros(2)
            sums = np.full(2, counts.prod() / 2)
        else:
            for keys in table:
                keys.sort()
            counts = np.array(list(map(len, table)), float)
            pairs, squares = _merge(*table)
            sums = np.full(2, pairs)
        if context is not None:
            sums += counts * context
        means = sums / np.maximum(counts, 1)
        return ClassSums(sums[0], counts, counts, sums, counts, means, squares)


@compiled
def _partition(keys: np.ndarray, positive: np.ndarray) -> int:
    """Move the negatives' keys to the front, without a branch; return their number."""
    negatives = 0
    for i in range(len(keys)):
        keys[i], keys[negatives] = keys[negatives], keys[i]
        negatives += positive[i] == 0
    return negatives


@compiled
def _steps(keys: np.ndarray) -> np.ndarray:
    """Sorted keys as their differences, seven bits a byte; a set top bit means more follow."""
    out = np.empty(len(keys) * (keys.itemsize * 8 // 7 + 1), np.uint8)
    size, last = 0, np.uint64(0)
    for key in keys:
        step, last = np.uint64(key) - last, np.uint64(key)
        while step > 127:
            out[size] = step | np.uint64(128)
            step >>= np.uint64(7)
            size += 1
        out[size] = step
        size += 1
    return out[:size].copy()


@compiled
def _retrace(steps: np.ndarray, keys: np.ndarray) -> None:
    key, shift, i = np.uint64(0), np.uint64(0), 0
    for byte in steps:
        key += np.uint64(byte & 127) << shift
        keys[i] = key
        last = byte < 128
        i += last
        shift = np.uint64(0) if last else shift + np.uint64(7)


@compiled
def _merge(negatives: np.ndarray, positives: np.ndarray) -> tuple[float, np.ndarray]:
    """The pairs in order, and each class's sum of squares of the other's rows below it."""
    n, m = len(negatives), len(positives)
    if not n or not m:
        return 0.0, np.zeros(2)
    # Counts are doubled to stay whole, and taken from a median one to keep their digits.
    x, y = negatives[n // 2], positives[m // 2]
    x_middle = np.searchsorted(positives, x) + np.searchsorted(positives, x, "right")
    y_middle = np.searchsorted(negatives, y) + np.searchsorted(negatives, y, "right")
    i = j = x_sum = y_sum = 0
    x_squares = y_squares = 0.0
    while i < n and j < m:
        x, y = negatives[i], positives[j]
        if x != y:
            low = int(x < y)
            x_step, y_step = low * (2 * j - x_middle), (1 - low) * (2 * i - y_middle)
            x_sum, x_squares = x_sum + x_step, x_squares + float(x_step * x_step)
            y_sum, y_squares = y_sum + y_step, y_squares + float(y_step * y_step)
            i, j = i + low, j + 1 - low
            continue
        i_start, j_start = i, j
        while i < n and negatives[i] == x:
            i += 1
        while j < m and positives[j] == x:
            j += 1
        x_step, y_step = j_start + j - x_middle, i_start + i - y_middle
        x_sum, x_squares = (
            x_sum + (i - i_start) * x_step,
            x_squares + (i - i_start) * float(x_step) ** 2,
        )
        y_sum, y_squares = (
            y_sum + (j - j_start) * y_step,
            y_squares + (j - j_start) * float(y_step) ** 2,
        )
    x_step, y_step = 2 * m - x_middle, 2 * n - y_middle
    x_sum, x_squares = x_sum + (n - i) * x_step, x_squares + (n - i) * float(x_step) ** 2
    y_sum, y_squares = y_sum + (m - j) * y_step, y_squares + (m - j) * float(y_step) ** 2
    squares = np.array([x_squares - float(x_sum) ** 2 / n, y_squares - float(y_sum) ** 2 / m])
    return (y_sum + m * y_middle) / 2, np.maximum(squares, 0) / 4

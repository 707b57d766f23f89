"""The AUC of independent rows without weights or a baseline. Rows carry nothing but their key.

So each class is sorted as plain integers, moves as the small steps between them, and meets the
other in one merge. The records are the keys of each class, or for a point key range just their
counts.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._utils.bins import Bins, with_points
from ..._utils.jit import compiled, read_only
from ..._utils.sorting import empty_like_all, sort_keys
from ...inference.dependence import Dependence
from ...inference.moments import Moments
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...samples.records import Records
from ...samples.rows import Message, Rows
from ..exact.base import Exact
from .algorithm import is_point, keys_of, point_key_range
from .ordering import Ordering
from .rank_sums import ClassSums

_CLASSES = "negatives", "positives"


class TwoClasses(Ordering):
    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.sent_bytes, self.working_bytes = exact.key_bytes // 2, 2 * exact.key_bytes + 2

    def records(self, k: int, rows: Rows) -> Records:
        records = super().records(k, rows)
        keys = records[keys_of(0)]
        negatives = _partition(keys, read_only(records["classes"]))
        return {"negatives": keys[:negatives], "positives": keys[negatives:]}

    def keys(self, stage: int, records: Records) -> Sequence[np.ndarray]:
        return [records[name] for name in _CLASSES]

    def masses(self, records: Records) -> np.ndarray:
        if "counts" in records:
            return records["counts"]
        return np.array([len(records[name]) for name in _CLASSES])

    def totals(self, records: Records) -> np.ndarray:
        return np.array([self.masses(records)] * 2, float)

    def cut(
        self, stage: int, records: Records, splitters: np.ndarray
    ) -> Iterator[tuple[int, Message]]:
        bins, classes = Bins.of(with_points(splitters)), self.keys(stage, records)
        dealt = empty_like_all(classes)
        edges = np.array(list(map(bins.deal, classes, dealt)))
        # Per receiver, the rows before its keys, before those equal to its splitter, and after.
        points = np.append(bins.of_keys(splitters), bins.size)
        stops, ends = edges[:, points], edges[:, np.minimum(points + 1, bins.size)]
        starts = np.minimum(np.hstack([[[0], [0]], ends[:, :-1]]), stops)
        # Ties are only counted, so the first receiver that shares them takes them all.
        counts = (
            np.vstack([stops - starts, ends - stops]).T * (np.diff(points, prepend=-1) > 0)[:, None]
        )
        for j in np.flatnonzero(counts.any(axis=1)).tolist():
            runs = dealt[0][starts[0, j] : stops[0, j]], dealt[1][starts[1, j] : stops[1, j]]
            sent = map(_packed, runs) if self.rows_travel else runs
            yield j, {"counts": counts[j], **dict(zip(_CLASSES, sent))}

    def key_ranges(
        self, stage: int, messages: Sequence[Message], splitters: np.ndarray, j: int
    ) -> dict[int, Records]:
        counts = np.array([message["counts"] for message in messages], np.int64).reshape(-1, 4)
        records = {}
        for k, name in enumerate(_CLASSES):
            keys = np.empty(counts[:, k].sum(), splitters.dtype)
            for message, count, stop in zip(messages, counts[:, k], np.cumsum(counts[:, k])):
                if self.rows_travel:
                    _retrace(read_only(message[name]), keys[stop - count : stop])
                else:
                    keys[stop - count : stop] = message[name]
            records[name] = keys
        key_ranges = {2 * j: records} if counts[:, :2].any() else {}
        if counts[:, 2:].any():
            key_ranges[point_key_range(splitters, j)] = {"counts": counts[:, 2:].sum(axis=0)}
        return key_ranges

    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: object
    ) -> np.ndarray:
        return self.masses(records)

    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[np.ndarray]:  # type: ignore[override]
        """The positives above a key range, the negatives below, and its own rows."""
        negatives, positives = np.array(list(summaries.values())).T
        above = positives.sum() - np.cumsum(positives)
        return list(
            np.column_stack([above, np.cumsum(negatives) - negatives, negatives + positives])
        )

    def solve(  # type: ignore[override]
        self, stage: int, key_range: int, records: Records, context: np.ndarray | None
    ) -> ClassSums:
        counts, powers = self.masses(records).astype(float), np.zeros((2, 5))
        powers[:, 0] = counts
        anchors, pairs = counts[::-1] / 2, counts.prod() / 2
        rows, own_rows = self.counts.sum(), counts.sum()
        cubes = own_rows * (own_rows if context is None else context[2]) ** 2
        if not is_point(key_range):
            negatives, positives = self.keys(stage, records)
            sort_keys(negatives)
            sort_keys(positives)
            cubes = _cubes(negatives) + _cubes(positives)
        if not is_point(key_range) and counts.all():
            (above, below), powers[:, 1:], mixed = _merge(negatives, positives)
            cubes += mixed
            anchors = np.array([above, below])
            pairs = counts[1] * below + powers[1, 1] / 2
        if context is not None:
            anchors, pairs = anchors + context[:2], pairs + counts[0] * context[0]
        powers[0, 1::2] *= -1  # a negative's projection falls with the positives below it
        summaries = {
            k: Summary(Moments.of_powers(anchors[k], 0.5, powers[k])) for k in (0, 1) if counts[k]
        }
        return ClassSums(np.array([pairs]), summaries, {}, (own_rows * rows**2 - cubes) / rows**3)


def _packed(keys: np.ndarray) -> np.ndarray:
    sort_keys(keys)
    return _steps(read_only(keys))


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
def _with_step(sums: tuple, step: int, count: int) -> tuple:
    """The sums of the first four powers of some steps, after `count` more of this size."""
    x = float(step)
    square = count * x * x
    return sums[0] + count * step, sums[1] + square, sums[2] + square * x, sums[3] + square * x * x


@compiled
def _merge(negatives: np.ndarray, positives: np.ndarray) -> tuple[tuple, tuple, float]:
    """The projection of each class's median, and the sums of the powers of its rows' steps.

    A step is the other class's rows below a row, less those below the median, in halves of a row.
    The last number is what the ties between the classes add to their `_cubes`.
    """
    n, m = len(negatives), len(positives)
    x, y = negatives[n // 2], positives[m // 2]
    x_middle = np.searchsorted(positives, x) + np.searchsorted(positives, x, "right")
    y_middle = np.searchsorted(negatives, y) + np.searchsorted(negatives, y, "right")
    i, j, mixed = 0, 0, 0.0
    x_sums = y_sums = (0, 0.0, 0.0, 0.0)
    while i < n and j < m:
        x, y = negatives[i], positives[j]
        if x != y:
            low = int(x < y)
            x_sums = _with_step(x_sums, low * (2 * j - x_middle), 1)
            y_sums = _with_step(y_sums, (1 - low) * (2 * i - y_middle), 1)
            i, j = i + low, j + 1 - low
            continue
        i_start, j_start = i, j
        while i < n and negatives[i] == x:
            i += 1
        while j < m and positives[j] == x:
            j += 1
        mixed += 3.0 * (i - i_start) * (j - j_start) * (i - i_start + j - j_start)
        x_sums = _with_step(x_sums, j_start + j - x_middle, i - i_start)
        y_sums = _with_step(y_sums, i_start + i - y_middle, j - j_start)
    x_sums = _with_step(x_sums, 2 * m - x_middle, n - i)
    y_sums = _with_step(y_sums, 2 * n - y_middle, m - j)
    return (m - x_middle / 2, y_middle / 2), (x_sums, y_sums), mixed


@compiled
def _cubes(keys: np.ndarray) -> float:
    """The sum of the cubes of the lengths of the runs of equal keys."""
    total, before = float(len(keys)), 0.0
    for i in range(1, len(keys)):
        if keys[i] == keys[i - 1]:
            before += 1
            total += 3 * before * (before + 1)
        else:
            before = 0.0
    return total

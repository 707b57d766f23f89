"""The AUC of independent rows without weights or a baseline. Rows carry nothing but their key.

So each class is sorted as plain integers, moves as the small steps between them, and meets the
other in one merge. Where many rows tie, only their counts move, and a key range is some "cells".
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._utils.jit import read_only
from ..._utils.sorting import sort_keys
from ...inference.dependence import Dependence
from ...inference.moments import Moments
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...samples.records import Records
from ...samples.rows import Message
from ..exact.base import Exact
from .algorithm import keys_of, point_key_range
from .class_keys import Line, Steps, cells_of, dense_cells, lines_of, packed, unpack
from .ordering import Ordering
from .rank_sums import ClassSums

_CLASSES = "negatives", "positives"


class TwoClasses(Ordering):
    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.sent_bytes, self.working_bytes = 4, 20

    def cut(
        self, stage: int, records: Records, splitters: np.ndarray
    ) -> Iterator[tuple[int, Message]]:
        lines = lines_of(records[keys_of(0)], records["classes"])
        # Per class and receiver: where its keys start, those equal to its splitter, and the next.
        stops, ends = (
            np.array(
                [np.append(keys.searchsorted(splitters, side), len(keys)) for keys, _ in lines]
            )  # type: ignore[call-overload]
            for side in ("left", "right")
        )
        starts = np.hstack([[[0], [0]], ends[:, :-1]])
        stops = np.maximum(stops, starts)  # of receivers that share a splitter, the first counts it
        rows = [own.rows_before(np.array(at)) for own, *at in zip(lines, starts, stops, ends)]
        sizes = np.diff(rows, axis=1).T
        for j in np.flatnonzero(sizes.any(axis=(1, 2))).tolist():
            message = {"sizes": sizes[j]}
            for name, (keys, counts), start, stop in zip(
                _CLASSES, lines, starts[:, j], stops[:, j]
            ):
                if counts is not None:
                    message |= {name: keys[start:stop], f"{name} counts": counts[start:stop]}
                else:
                    message[name] = (packed if self.rows_travel else np.asarray)(keys[start:stop])
            yield j, message

    def key_ranges(
        self, stage: int, messages: Sequence[Message], splitters: np.ndarray, j: int
    ) -> dict[int, Records]:
        between, tied = sum((own["sizes"] for own in messages), np.zeros((2, 2), np.int64))
        key_ranges = {}
        if between.any():
            key_ranges[2 * j] = {"messages": np.array([*messages], object)}
        if tied.any():
            key_ranges[point_key_range(splitters, j)] = {"tied": tied}
        return key_ranges

    def passes(self, stage: int) -> int:
        return 0

    def solve(  # type: ignore[override]
        self, stage: int, key_range: int, records: Records, context: object
    ) -> "Stretch":
        if "tied" in records:
            return self.of_steps(Steps.of_cells(records["tied"][:, None]))
        if "classes" in records:
            negatives, positives = lines_of(records[keys_of(0)], records["classes"])
            if negatives.counts is None:
                return self.of_steps(Steps.of_keys(negatives.keys, positives.keys))
            return self.of_steps(Steps.of_cells(np.array([negatives.counts, positives.counts])))
        lines = [self._received(records["messages"].tolist(), k) for k in (0, 1)]
        keys, counted = [own[0].keys for own in lines], len(lines[0]) > 1
        if not counted and (cells := dense_cells(keys)) is not None:
            return self.of_steps(Steps.of_cells(cells))
        for own in keys:
            sort_keys(own)
        return self.of_steps(Steps.of_cells(cells_of(lines)) if counted else Steps.of_keys(*keys))

    def _received(self, messages: Sequence[Message], k: int) -> list[Line]:
        """All the keys of a class that came without counts, still to be sorted; then the others."""
        name, counts = _CLASSES[k], f"{_CLASSES[k]} counts"
        plain = [own for own in messages if counts not in own]
        edges = np.cumsum([0, *(own["sizes"][0, k] for own in plain)])
        keys = np.empty(edges[-1], np.uint64)
        for own, start, stop in zip(plain, edges, edges[1:]):
            if self.rows_travel:
                unpack(read_only(own[name]), keys[start:stop])
            else:
                keys[start:stop] = own[name]
        return [Line(keys), *(Line(own[name], own[counts]) for own in messages if counts in own)]

    def of_steps(self, steps: Steps) -> "Stretch":
        middles, powers, cubes = steps
        counts, rows = powers[:, 0], self.counts.sum()
        anchors = np.array([counts[1] - middles[0] / 2, middles[1] / 2])
        pairs = counts[1] * anchors[1] + powers[1, 1] / 2
        powers[0, 1::2] *= -1  # a negative's projection falls with the positives below it
        summaries = {
            k: Summary(Moments.of_powers(anchors[k], 0.5, powers[k])) for k in (0, 1) if counts[k]
        }
        spread = (counts.sum() * rows**2 - cubes) / rows**3
        return Stretch(np.array([pairs]), summaries, {}, spread)


class Stretch(ClassSums):
    """The sums of some adjacent key ranges, as if there were no other rows."""

    def merge(self, other: ClassSums) -> "Stretch":
        """The other lies above, since states are merged in the order of their receivers."""
        negatives, positives = _rows(self, 0), _rows(other, 1)
        both = ClassSums.merge(_raised(self, 0, positives), _raised(other, 1, negatives))
        return Stretch(both.total + negatives * positives, *both[1:])


def _rows(sums: ClassSums, k: int) -> float:
    return sums.plain[k].moments.size if k in sums.plain else 0.0


def _raised(sums: ClassSums, k: int, rows: float) -> ClassSums:
    """The sums with so many more rows in the projections of a class."""
    if k not in sums.plain:
        return sums
    moments = sums.plain[k].moments
    raised = Summary(moments._replace(anchor=moments.anchor + rows))
    return sums._replace(plain=sums.plain | {k: raised})

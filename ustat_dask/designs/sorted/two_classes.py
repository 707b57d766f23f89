"""The AUC of independent rows without weights or a baseline. Rows carry nothing but their key.

So each class is sorted as plain integers, moves as the small steps between them, and meets the
other in one merge. Where many rows tie, only their counts move.
"""

import numpy as np

from ..._utils.sorting import sort_keys
from ...inference.dependence import Dependence
from ...inference.moments import Moments
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...samples.messages import Dealt, Received, Sent
from ...samples.records import Records
from ..exact.base import Exact
from .algorithm import keys_of, point_key_range
from .class_keys import Line, Steps, cells_of, dense_cells, lines_of
from .ordering import Ordering
from .packing import packed, unpacked
from .rank_sums import ClassSums

_CLASSES = "negatives", "positives"


class TwoClasses(Ordering):
    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        super().__init__(statistic, exact, dependence)
        self.sent_bytes, self.working_bytes = 4, 20

    def cut(self, stage: int, records: Records, splitters: np.ndarray) -> Sent:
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
        tied = np.array(
            [
                np.diff(own.rows_before(np.array(at)), axis=0)[0]
                for own, *at in zip(lines, stops, ends)
            ]
        ).T
        places = np.arange(len(tied))
        sent = {"tied": Dealt.of(tied, places, places + tied.any(axis=1))}
        for name, (keys, counts), first, last in zip(_CLASSES, lines, starts, stops):
            if counts is not None:
                sent[f"distinct {name}"] = Dealt.of(keys, first, last)
                sent[f"counts of {name}"] = Dealt.of(counts, first, last)
            elif self.rows_travel:
                steps, edges = packed(keys, first, last)
                sent[f"steps of {name}"] = Dealt.of(steps, edges[:-1], edges[1:])
                sent[f"sizes of {name}"] = Dealt.of(last - first, places, places + (last > first))
            else:
                sent[name] = Dealt.of(keys, first, last)
        return sent

    def key_ranges(
        self, stage: int, received: Received, splitters: np.ndarray, j: int
    ) -> dict[int, Records]:
        between = {name: own for name, own in received.items() if name != "tied" and len(own)}
        key_ranges = {2 * j: between} if between else {}
        if len(received.get("tied", ())):
            key_ranges[point_key_range(splitters, j)] = {"tied": received["tied"].sum(axis=0)}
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
        keys = [_plain_keys(records, name) for name in _CLASSES]
        counted = [
            [Line(records[f"distinct {name}"], records[f"counts of {name}"])]
            if f"distinct {name}" in records
            else []
            for name in _CLASSES
        ]
        if any(counted):
            lines = [[Line(own, np.ones(len(own), int)), *more] for own, more in zip(keys, counted)]
            return self.of_steps(Steps.of_cells(cells_of(lines)))
        if (cells := dense_cells(keys)) is not None:
            return self.of_steps(Steps.of_cells(cells))
        for own in keys:
            sort_keys(own)
        return self.of_steps(Steps.of_keys(*keys))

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


def _plain_keys(records: Records, name: str) -> np.ndarray:
    """Those of a class that came without counts, in an array that may be sorted in place."""
    if f"steps of {name}" in records:
        return unpacked(records[f"steps of {name}"], records[f"sizes of {name}"])
    return np.require(records.get(name, np.zeros(0, np.uint64)), requirements=["W", "O"])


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

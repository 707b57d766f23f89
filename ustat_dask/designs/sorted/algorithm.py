"""What the engine may ask of an algorithm that sorts.

Rows become records, with one key for each stage. A stage cuts the order of its key at splitters
into key ranges, which alternate: the keys between two splitters, then the keys equal to one. Such a
point key range is all ties, so it can be shared among any number of tasks, which is how heavy ties
stay within memory. Each key range is summarised, the summaries give it a context (what lies below
and above), and with that it is solved alone.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Self, TypeVar, cast

import numpy as np

from ..._utils.bins import Bins, with_points
from ..._utils.jit import in_place
from ..._utils.sorting import group_by, grouped
from ...inference.dependence import Dependence
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...inference.tag_sums import Influence
from ...samples.messages import Received, Sent, dealt
from ...samples.records import Records, picked
from ...samples.rows import Rows
from ..exact.base import Exact

TAG_BYTES = 8
Context = TypeVar("Context")
"""What a key range needs to know of the others."""
State = TypeVar("State")


def keys_of(stage: int) -> str:
    """The name of a stage's keys."""
    return f"keys {stage}"


def is_point(key_range: int) -> bool:
    return key_range % 2 == 1


class Algorithm(ABC, Generic[Context, State]):
    sent_bytes: int
    """Of a row that moves."""
    working_bytes: int
    """Per row of a key range that is being solved."""
    max_receivers = 20_000
    rows_travel = True
    """If not, its messages stay in memory, and nothing is gained by making them small."""

    def __init__(self, statistic: BoundStatistic, exact: Exact, dependence: Dependence) -> None:
        self.statistic, self.exact, self.dependence = statistic, exact, dependence
        self.stages = exact.orders
        self.tag_bytes = TAG_BYTES if dependence.tagged else 0

    def records(self, k: int, rows: Rows) -> Records:
        """The records of some rows of sample k."""
        records = {keys_of(stage): keys for stage, keys in enumerate(self.exact.numbers(rows))}
        records |= self.statistic.beside_keys(k, rows)
        if rows.tags is None:
            return records
        return records | {"tags": self.dependence.shortened(rows.tags)}

    def key(self, stage: int) -> str:
        """The name of the keys by which a stage sorts."""
        return keys_of(stage)

    def keys(self, stage: int, records: Records) -> Sequence[np.ndarray]:
        return [records[self.key(stage)]]

    def totals(self, records: Records) -> np.ndarray:
        """Sums over the rows that `prepared` needs."""
        return np.zeros(0)

    def sketch(self, records: Records) -> np.ndarray:
        return self.dependence.sketch(records.get("tags"))

    def knowing(self, sketch: np.ndarray) -> Self:
        """The algorithm, given the sketch of all tags."""
        other = copy.copy(self)
        other.dependence = self.dependence.knowing(sketch)
        return other

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        """The algorithm, given the totals of all rows, and a sample of their first keys."""
        return self

    def splitters(self, stage: int, quantiles: np.ndarray, range_rows: int) -> np.ndarray:
        """Where to cut a stage's keys, given the quantiles that make key ranges of so many rows."""
        return quantiles

    def passes(self, stage: int) -> int:
        """How often the key ranges are summarised before they are solved."""
        return 1

    @abstractmethod
    def summarise(
        self, stage: int, key_range: int, records: Records, receivers: int, context: Context | None
    ) -> np.ndarray:
        """The summaries of the parts of a point key range must add up to its own.

        The context is that from the pass before, and None in the first.
        """

    @abstractmethod
    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Context]:
        """The contexts of the key ranges that have rows, in order."""

    @abstractmethod
    def solve(
        self, stage: int, key_range: int, records: Records, context: Context | None
    ) -> Records | State:
        """The next stage's records or, after the last, a state with a `merge` method.

        A key range that holds every row has the context None.
        """

    @abstractmethod
    def finish(self, state: State) -> Estimate: ...

    @abstractmethod
    def influence(self, part: State, whole: State) -> Influence:
        """The influence of the rows behind one state, given the state of all rows."""

    def solve_whole(self, records: Records) -> State:
        """The state of all rows, in one step."""
        if not self.scores_apart:
            return cast(State, self.solve(0, 0, records, None))
        records = self.arranged(records)
        return self.summed(
            records, [self.solve_score(j, records) for j in range(self.scores_apart)]
        )

    @property
    def scores_apart(self) -> int:
        """How many scores can be solved side by side, if all rows are in memory."""
        return 0

    def arranged(self, records: Records) -> Records:
        """All rows, as `solve_score` wants them."""
        return records

    def solve_score(self, j: int, records: Records) -> Records:
        """What each row has under score j."""
        raise TypeError("this algorithm has one order")

    def summed(self, records: Records, scores: Sequence[Records]) -> State:
        """The state of some rows, given what they have under each score."""
        raise TypeError("this algorithm has one order")

    def cut(self, stage: int, records: Records, splitters: np.ndarray) -> Sent:
        """Receiver j gets the keys below splitter j, and a share of those equal to it."""
        keys, names = records[self.key(stage)], sorted(records)
        bins = Bins.of(with_points(splitters))
        firsts = np.searchsorted(splitters, np.append(bins.edges.dtype.type(0), bins.edges))
        shares = np.ones(bins.size, np.int64)
        shares[bins.of_keys(splitters)] = copies(splitters)
        receivers, turns = np.empty(len(keys), np.int32), np.zeros(len(firsts), np.int64)
        _receivers(bins.of_keys(keys), firsts, shares, turns, receivers)
        arrays, edges = grouped([records[name] for name in names], receivers, len(splitters) + 1)
        return dealt(dict(zip(names, arrays)), edges)

    def key_ranges(
        self, stage: int, received: Received, splitters: np.ndarray, j: int
    ) -> dict[int, Records]:
        """What receiver j got, as its key ranges that have rows."""
        if not (records := dict(received)):
            return {}
        # Ties that one receiver holds whole may stay among its other keys.
        shared = j < len(splitters) and np.count_nonzero(splitters == splitters[j]) > 1
        if not shared or not (tied := records[self.key(stage)] == splitters[j]).any():
            return {2 * j: records}
        point = {point_key_range(splitters, j): picked(records, np.flatnonzero(tied))}
        if tied.all():
            return point
        return {2 * j: {name: values[~tied] for name, values in records.items()}, **point}


def point_key_range(splitters: np.ndarray, j: int) -> int:
    return 2 * int(np.searchsorted(splitters, splitters[j])) + 1


def copies(splitters: np.ndarray) -> np.ndarray:
    """How often each splitter occurs: the receivers that share its ties."""
    return np.searchsorted(splitters, splitters, "right") - np.searchsorted(splitters, splitters)


@in_place
def _receivers(
    bins: np.ndarray,
    firsts: np.ndarray,
    shares: np.ndarray,
    turns: np.ndarray,
    receivers: np.ndarray,
) -> None:
    """The rows of a bin go in turn to its `shares` receivers."""
    for i in range(len(bins)):
        own = bins[i]
        receivers[i] = firsts[own]
        if shares[own] > 1:
            receivers[i] += turns[own]
            turns[own] = turns[own] + 1 if turns[own] + 1 < shares[own] else 0


@_receivers.in_numpy(10)
def _(*arguments: np.ndarray) -> None:
    bins, firsts, shares, turns, receivers = arguments
    receivers[:], shared = firsts[bins], np.flatnonzero(shares[bins] > 1)
    order, edges = group_by(bins[shared], len(firsts))
    own, turns[:] = bins[shared[order]], np.diff(edges) % shares
    receivers[shared[order]] += (np.arange(len(own)) - edges[own]) % shares[own]

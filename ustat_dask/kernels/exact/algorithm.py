"""What the engine may ask of an algorithm that sorts.

Rows become a table whose first columns are the keys of its stages. A stage cuts the order of
its key at splitters into slabs, which alternate: the keys between two splitters, then the keys
equal to one. Such a point slab is all ties, so it can be shared among any number of tasks,
which is how heavy ties stay within memory. Each slab is summarised, the summaries give it a
context (what lies below and above), and with that it is solved alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..._utils.jit import compiled, read_only
from ..._utils.sorting import group_by
from ...samples.rows import Rows, concatenate, take

Table = tuple[np.ndarray, ...]


class Solved(NamedTuple):
    value: float
    variance: float
    classes: tuple[int, ...] | None = None
    """The rows of each class, where one table holds them all."""


def is_point(slab: int) -> bool:
    return slab % 2 == 1


class Algorithm(ABC):
    stages = 1
    sent_bytes: int
    """Of a row that moves."""
    working_bytes: int
    """Per row of a slab that is being solved."""
    max_receivers = 20_000

    @abstractmethod
    def table(self, k: int, rows: Rows) -> Table:
        """Of some rows of sample k."""

    def keys(self, stage: int, table: Table) -> Sequence[np.ndarray]:
        return [table[stage]]

    def totals(self, table: Table) -> np.ndarray:
        """Sums over the rows that `prepared` needs."""
        return np.zeros(0)

    def prepared(self, totals: np.ndarray, keys: np.ndarray) -> Self:
        """Given the totals of all rows, and a sample of their first keys."""
        return self

    def summarises(self, stage: int) -> bool:
        return True

    @abstractmethod
    def summarise(self, stage: int, slab: int, table: Table, receivers: int) -> np.ndarray:
        """The summaries of the parts of a point slab must add up to its own."""

    @abstractmethod
    def contexts(self, stage: int, summaries: dict[int, np.ndarray]) -> list[Any]:
        """For the slabs that have rows, in order."""

    @abstractmethod
    def solve(self, stage: int, slab: int, table: Table, context: Any) -> Any:
        """The next stage's table or, after the last, a state with a `merge` method.

        A slab that holds every row has the context None.
        """

    @abstractmethod
    def finish(self, state: Any) -> Solved: ...

    def solve_whole(self, table: Table) -> Any:
        for stage in range(self.stages):
            table = self.solve(stage, 0, table, None)
        return table

    def cut(self, table: Table, splitters: np.ndarray) -> Iterator[tuple[int, Table]]:
        """Receiver j gets the keys below splitter j, and a share of those equal to it."""
        receivers = _receivers(read_only(table[0]), read_only(splitters), copies(splitters))
        order, edges = group_by(receivers, len(splitters) + 1)
        for j in np.flatnonzero(np.diff(edges)).tolist():
            yield j, take(table, order[edges[j] : edges[j + 1]])

    def slabs(self, parcels: Sequence[Table], splitters: np.ndarray, j: int) -> dict[int, Table]:
        """What receiver j got, as its slabs that have rows."""
        if not parcels:
            return {}
        table = concatenate(parcels)
        if j == len(splitters) or not (tied := table[0] == splitters[j]).any():
            return {2 * j: table}
        parts = {2 * j: ~tied, point_slab(splitters, j): tied}
        return {
            slab: take(table, np.flatnonzero(rows)) for slab, rows in parts.items() if rows.any()
        }


def point_slab(splitters: np.ndarray, j: int) -> int:
    return 2 * int(np.searchsorted(splitters, splitters[j])) + 1


def copies(splitters: np.ndarray) -> np.ndarray:
    """How often each splitter occurs: the receivers that share its ties."""
    return np.searchsorted(splitters, splitters, "right") - np.searchsorted(splitters, splitters)


@compiled
def _receivers(keys: np.ndarray, splitters: np.ndarray, shares: np.ndarray) -> np.ndarray:
    receivers = np.empty(len(keys), np.int64)
    turns = np.zeros(len(splitters), np.int64)
    for i in range(len(keys)):
        j, size = 0, len(splitters)
        while size > 1:  # a binary search without branches
            half = size >> 1
            j += half * (splitters[j + half - 1] < keys[i])
            size -= half
        j += splitters[j] < keys[i]
        receivers[i] = j
        if j < len(splitters) and splitters[j] == keys[i]:
            receivers[i] += turns[j]
            turns[j] = turns[j] + 1 if turns[j] + 1 < shares[j] else 0
    return receivers

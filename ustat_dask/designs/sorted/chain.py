"""Sweeps along several keys, each of which reads what those before it have handed on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._utils.sorting import sort_order
from ...ranks.sorted_rows import Outside
from ...ranks.sweep import COLUMN, Sweep, put_back
from ...samples.records import Records, picked
from .algorithm import keys_of


class Chain(NamedTuple):
    """A sweep along each score. Others may run before and after, along a key that all share.

    That key is then the first, as a time is before the risks.
    """

    each: Sequence[Sweep]
    first: Sweep | None = None
    last: Callable[[Sequence[int]], Sweep] | None = None
    """It makes the sweep that gives the values of some scores, from what theirs have handed on."""

    @property
    def links(self) -> list[tuple[int, Sweep]]:
        """Each sweep in turn, after the number of its key."""
        first = [] if self.first is None else [(0, self.first)]
        last = [] if self.last is None else [(0, self.last(range(len(self.each))))]
        return [*first, *enumerate(self.each, len(first)), *last]

    def arranged(self, records: Records, edges: np.ndarray) -> Records:
        """Whole groups in the order of any shared key, with what the first sweep hands on."""
        if self.first is None:
            return records
        records = picked(records, sort_order(records[keys_of(0)], edges)[0])
        return records | self.first.named(self.first.solved(records[keys_of(0)], records, edges)[1])

    def of_score(
        self, j: int, arranged: Records, edges: np.ndarray
    ) -> tuple[np.ndarray, Sequence[np.ndarray]]:
        """What `Sweep.solved` gives for score j."""
        sweep = self.each[j]
        values, columns = along(sweep, arranged[keys_of(j + bool(self.first))], arranged, edges)
        if self.last is None:
            return values, columns
        return self.last([j]).solved(arranged[keys_of(0)], arranged | sweep.named(columns), edges)


def along(
    sweep: Sweep,
    keys: np.ndarray,
    records: Records,
    edges: np.ndarray,
    outside: Outside | None = None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """`Sweep.solved` for rows in any order."""
    order, keys = sort_order(keys, edges)
    values, columns = sweep.solved(keys, picked(read_by(sweep, records), order), edges, outside)
    return values, list(put_back(columns, order, len(keys)))


def read_by(sweep: Sweep, records: Records) -> Records:
    names = ["weights", *(COLUMN + name for name in sweep.inputs)]
    return {name: records[name] for name in names if name in records}

"""Several files as one table."""

from collections.abc import Sequence
from contextlib import closing

import pyarrow as pa

from .table import Batches, Table, Texts


class Joined(Table):
    """The rows of one file follow those of another. A column that a file lacks has gaps there."""

    def __init__(self, name: str, parts: Sequence[Table]) -> None:
        super().__init__(name, list(dict.fromkeys(own for part in parts for own in part.columns)))
        self._parts, self.index = parts, parts[0].index
        for part in parts:
            part.orders, part.spellings = self.orders, self.spellings

    def lacking(self, column: str) -> list[str]:
        return [part.name for part in self._parts if column not in part.columns]

    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        self.notes, respelt = {}, set[str]()
        for part in self._parts:
            held = [own for own in columns if own in part.columns]
            part.check_distinct(held)
            part.quantities = self.quantities
            with closing(part.batches(held or part.columns[:1], texts)) as batches:
                for batch in batches:
                    gaps = pa.nulls(len(next(iter(batch.values()))))
                    yield {own: batch[own] if own in held else gaps for own in columns}
            self.notes, respelt = part.notes | self.notes, respelt.union(part.respelt)
        self.respelt = [own for own in columns if own in respelt]

"""What every reader of a table offers."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Sequence

import pyarrow as pa
from dask.system import CPU_COUNT

from ..._utils.errors import PastLimit
from ..._utils.messages import warn
from .spellings import Spellings

THREADS = min(CPU_COUNT, 4)  # one thread parses, and cannot feed more than these
MAX_COLUMNS = 2**16
INDEX = "index"

Batch = dict[str, pa.Array]
"""Some rows by column. A column is of numbers, booleans, times, text, or fixed-size lists."""
Batches = Generator[Batch, None, None]
Texts = dict[str, bool]
"""The columns that proved to need text, and whether some of their batches were numbers."""


class Table(ABC):
    def __init__(self, name: str, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise PastLimit(f"{name!r} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
        self.name, self.columns, self._header = name, list(header), list(header)
        self.index: str | None = None
        """The column that only numbers the rows, as pandas and R write one."""
        self.orders: dict[str, list[str]] = {}
        """Per column of ordered text, its values from the lowest."""
        self.quantities: Collection[str] = ()
        """The columns that must be numbers, and will be no keys."""
        self.respelt: list[str] = []
        """The columns of numbers that, once read, prove to write one number in two ways."""
        self.owner: object = None
        """Whatever must live for its file to stay on disk."""
        self.spellings: dict[str, Spellings] = {}
        self.notes: dict[tuple[str, str], str] = {}
        """Warnings by topic and column, held back because a table may be read twice."""

    @abstractmethod
    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        """The rows in order. Columns in `texts` come as text; others may vary in type."""

    def lacking(self, column: str) -> list[str]:
        """The names of its files that do not have the column."""
        return []

    def check_distinct(self, columns: Iterable[str]) -> None:
        counts = Counter(self._header)
        for column in columns:
            if counts[column] > 1:
                first, second, *_ = (at for at, own in enumerate(self._header, 1) if own == column)
                raise ValueError(
                    f"{self.name!r}: columns {first} and {second} are both named {column!r}; "
                    "rename one"
                )

    def report(self) -> None:
        for column in self.quantities:
            if ("text", column) in self.notes:
                raise ValueError(self.notes["text", column])
        for note in self.notes.values():
            warn(note)

"""What every reader of a table offers."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
from dask.system import CPU_COUNT

from ..._messages import listed, warn

THREADS = min(CPU_COUNT, 4)
"""One thread parses, and cannot feed more than these."""
INDEX = "index"

Batch = dict[str, pa.Array]
"""Some rows by column. A column is of numbers, booleans, times, text, or fixed-size lists."""
Batches = Generator[Batch, None, None]
Texts = dict[str, bool]
"""The columns that proved to need text, and whether some of their batches were numbers."""

T = TypeVar("T")


class Note(NamedTuple):
    """A warning about one column, or about the file."""

    topic: str
    column: str | None = None


class Table(ABC):
    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name
        self.columns: list[str] = []
        self.index: str | None = None
        """The column that only numbers the rows, as pandas and R write one."""
        self.notes: dict[Note, str] = {}
        """Warnings, held back because a table may be read more than once."""

    @abstractmethod
    def batches(self, columns: Sequence[str], texts: Texts) -> Batches:
        """The rows in order. Columns in `texts` come as text; others may vary in type."""

    def report(self, numeric: Iterable[str]) -> None:
        for column in numeric:
            if Note("text", column) in self.notes:
                raise ValueError(self.notes[Note("text", column)])
        for note in self.notes.values():
            warn(note)

    def check_distinct(self, names: Sequence[str]) -> None:
        seen: dict[str, int] = {}
        for position, name in enumerate(names, 1):
            if name and seen.setdefault(name, position) != position:
                raise ValueError(
                    f"{self.name!r}: columns {seen[name]} and {position} are both named {name!r}; "
                    "rename one"
                )

    def check_known(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self.columns:
                known = listed(self.columns, 100)
                raise ValueError(f"{self.name!r} has no column {column!r}, only {known}")


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Generator[T, None, None]:
    """Like `map`, but a bounded number of items ahead."""
    with ThreadPoolExecutor(THREADS) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

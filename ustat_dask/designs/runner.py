"""`Runner`: what a design may ask for, whether its rows lie in a store or in memory.

A design's passes are a function of a runner. On the client the runner builds a Dask graph, and a
`Ref` stands for a result to come. Inside a task it computes at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from .._utils.sums import Mergeable
from ..samples.layout import Layout
from ..samples.messages import Received, Sent, joined, messages
from ..samples.rows import Rows, concatenate, take
from .routing import Route, route

MOST_TASKS = 4096
"""Past so many states, a task makes several of them, one after the other, and merges them."""

_Value = TypeVar("_Value")
_State = TypeVar("_State", bound=Mergeable)
_Given = TypeVar("_Given", covariant=True)


class Ref(Generic[_Given]):
    """A value that only a step can read. A step that is given one gets the value in its place."""


Waves = Iterator[Sequence[Ref[object]]]
"""The states of a design's last steps. Each list is finished before the next is begun. If there
are several states, they have a `merge` method.
"""


class Storage(Protocol):
    """How the rows of one sample are stored. The sizes are those of its largest block."""

    @property
    def in_memory(self) -> bool:
        """True if tasks can share the arrays as they are, so that no row needs to move."""

    @property
    def block_rows(self) -> int: ...

    @property
    def block_bytes(self) -> int: ...

    @property
    def read_bytes(self) -> int:
        """The memory that reading a block takes."""


class Runner(ABC):
    """A design scans the blocks, maps a step over jobs, takes a few rows, or shuffles them all.

    A step's arguments may be `Ref`s, lists of them, and plain values.
    """

    layouts: Sequence[Layout]
    storage: Sequence[Storage]
    bytes_moved = 0
    """Between tasks, as the design has counted them."""

    def scan(
        self,
        step: Callable[..., _Value],
        *shared: object,
        blocks: Iterable[tuple[int, int]] | None = None,
    ) -> list[Ref[_Value]]:
        """`step(*shared, k, block, rows)` for each block of each sample k, or for those listed."""
        if blocks is None:
            blocks = self.blocks_of(range(len(self.layouts)))
        return [self.task(step, *shared, k, block, self.block(k, block)) for k, block in blocks]

    def map(self, step: Callable[..., _Value], jobs: int, *shared: object) -> list[Ref[_Value]]:
        """`step(*shared, job)` for each job. It reads no row."""
        return [self.task(step, *shared, job) for job in range(jobs)]

    def take(
        self,
        numbers: list[np.ndarray] | Ref[list[np.ndarray]],
        blocks: Sequence[Sequence[int]] | None = None,
    ) -> Ref[list[Rows]]:
        """The rows with these numbers in each sample, for one task to hold.

        If the numbers or their `blocks` are known already, only those blocks are read.
        """
        blocks = blocks or [layout.filled for layout in self.layouts]
        if isinstance(numbers, list):
            blocks = [own.blocks for own in _locate(self.layouts, numbers)]
        routes = self.task(_locate, tuple(self.layouts), numbers)
        picked = self.scan(
            _pick, routes, blocks=[(k, b) for k, own in enumerate(blocks) for b in own]
        )
        if len(picked) > MOST_TASKS:
            picked = [self.merge(picked)]
        return self.nested(_assembled, routes, picked)

    @abstractmethod
    def shuffle(
        self,
        name: str,
        senders: Sequence[Ref[Sent]],
        receivers: int,
        most_bytes: float,
        in_memory: bool = False,
    ) -> list[Ref[Received]]:
        """What each receiver gets from all senders, none of which sends much over `most_bytes`.

        Messages of rows that are `in_memory` stay in memory. Others are read inside the task that
        uses them, so a result that is sent on in turn needs a `task` of its own.
        """

    def broadcast(self, step: Callable[..., _Value], *arguments: object) -> Ref[_Value]:
        """End a pass with one step, whose result the tasks of the next pass share."""
        result = self.task(step, *arguments)
        self.barrier(result)
        return result

    def blocks_of(self, samples: Iterable[int]) -> list[tuple[int, int]]:
        """The blocks that have rows, each with its sample."""
        return [(k, block) for k in samples for block in self.layouts[k].filled]

    def total(self, waves: Waves) -> Ref[object]:
        """The merged state of all waves."""
        states = []
        for wave in waves:
            states.append(self.merge(cast(Sequence[Ref[Mergeable]], wave)))
            self.barrier(states[-1])
        return self.merge(states)

    @abstractmethod
    def task(
        self, step: Callable[..., _Value], *arguments: object, multiplies: bool = True
    ) -> Ref[_Value]:
        """A step whose result is held until its last use. If it `multiplies` matrices, BLAS gets
        one thread.
        """

    @abstractmethod
    def nested(self, step: Callable[..., _Value], *arguments: object) -> Ref[_Value]:
        """A step that runs inside each task that uses it, and whose result is gone after that."""

    @abstractmethod
    def constant(self, value: _Value) -> Ref[_Value]:
        """A value that many tasks share, so that it travels once."""

    @abstractmethod
    def block(self, k: int, block: int, once: bool = True) -> Ref[Rows]:
        """The rows of a block, nested. In a pass that uses each block `once`, the parts of one
        table share the read.
        """

    @abstractmethod
    def whole(self, k: int) -> Ref[Rows]:
        """All rows of a sample, in the order of their numbers."""

    @abstractmethod
    def merge(self, states: Sequence[Ref[_State]]) -> Ref[_State]: ...

    @abstractmethod
    def barrier(self, *results: Ref[object]) -> None:
        """Finish these results before any later task starts."""

    @abstractmethod
    def kept(self, make: Callable[[], list[Ref[Rows]]], spill: bool) -> list[Ref[Rows]]:
        """The rows that `make` gives. Later passes and rounds get them again, where they can be
        kept: on the workers, in memory, or if they `spill`, in files.
        """


def _locate(layouts: Sequence[Layout], numbers: Sequence[np.ndarray]) -> list[Route]:
    return list(map(route, layouts, numbers))


class _Picked(NamedTuple):
    parts: list[tuple[int, Rows]]
    """The rows that each block gives, with their sample."""

    def merge(self, other: "_Picked") -> "_Picked":
        return _Picked(self.parts + other.parts)


def _pick(routes: Sequence[Route], k: int, block: int, rows: Rows) -> _Picked:
    return _Picked([(k, take(rows, routes[k].places(block)))])


def _assembled(routes: Sequence[Route], picked: Sequence[_Picked]) -> list[Rows]:
    parts = [part for own in picked for part in own.parts]
    return [
        take(concatenate([rows for j, rows in parts if j == k]), own.arrival)
        for k, own in enumerate(routes)
    ]


class _InMemory:
    in_memory = True

    def __init__(self, rows: Rows) -> None:
        self.block_rows = rows.size
        self.block_bytes = self.read_bytes = sum(own.nbytes for own in rows)


class Immediate(Runner):
    """The runner inside a task. Each sample is one block, and a `Ref` is its value."""

    def __init__(self, samples: Sequence[Rows], layouts: Sequence[Layout]) -> None:
        self._samples, self.layouts, self.storage = samples, layouts, list(map(_InMemory, samples))
        self._kept: list[Ref[Rows]] = []

    def value(self, ref: Ref[_Value]) -> _Value:
        return cast(_Value, ref)

    def constant(self, value: _Value) -> Ref[_Value]:
        return cast(Ref[_Value], value)

    def nested(self, step: Callable[..., _Value], *arguments: object) -> Ref[_Value]:
        return self.constant(step(*arguments))

    def task(
        self, step: Callable[..., _Value], *arguments: object, multiplies: bool = True
    ) -> Ref[_Value]:
        return self.nested(step, *arguments)

    def take(
        self,
        numbers: list[np.ndarray] | Ref[list[np.ndarray]],
        blocks: Sequence[Sequence[int]] | None = None,
    ) -> Ref[list[Rows]]:
        each = zip(self._samples, cast(list[np.ndarray], numbers))
        return self.constant([take(rows, own) if len(own) else Rows() for rows, own in each])

    def block(self, k: int, block: int, once: bool = True) -> Ref[Rows]:
        return self.whole(k)

    def whole(self, k: int) -> Ref[Rows]:
        return self.constant(self._samples[k])

    def merge(self, states: Sequence[Ref[_State]]) -> Ref[_State]:
        return self.constant(reduce(lambda one, other: one.merge(other), map(self.value, states)))

    def barrier(self, *results: Ref[object]) -> None:
        pass

    def shuffle(
        self,
        name: str,
        senders: Sequence[Ref[Sent]],
        receivers: int,
        most_bytes: float,
        in_memory: bool = False,
    ) -> list[Ref[Received]]:
        each = [dict(messages(self.value(sent))) for sent in senders]
        return [self.constant(joined(own[j] for own in each if j in own)) for j in range(receivers)]

    def kept(self, make: Callable[[], list[Ref[Rows]]], spill: bool) -> list[Ref[Rows]]:
        self._kept = self._kept or make()
        return self._kept

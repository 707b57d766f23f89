"""One shuffle brings the rows to partitions, where later passes and rounds find them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from ..samples.messages import Received, Sent, dealt
from ..samples.rows import Rows, by_number
from .runner import Ref, Runner
from .scheme import Scheme

_Value = TypeVar("_Value")


class Partitioning(Scheme):
    partitions: int
    shuffled: Sequence[int]
    """The samples that are shuffled. Every partition has the others whole."""

    @abstractmethod
    def shuffle(self, k: int, block: int, rows: Rows) -> tuple[Rows, np.ndarray]:
        """The rows of a stored block, and the partition of each. Every round shuffles alike."""

    @abstractmethod
    def picked_up(self, partition: int, k: int, rows: Rows) -> Rows:
        """The rows that a partition got of sample k, in the order that its steps want."""

    def whole_samples(self, on: Runner) -> list[Ref[Rows]]:
        return [on.whole(k) for k in range(len(on.layouts)) if k not in self.shuffled]

    def each_partition(
        self, on: Runner, whole: list[Ref[Rows]], step: Callable[..., _Value], *shared: object
    ) -> list[Ref[_Value]]:
        """One pass: `step(*shared, partition, samples)` for each partition."""
        in_memory = all(on.storage[k].in_memory for k in self.shuffled)
        partitions = on.kept(
            partial(self._shuffle, on, in_memory), not in_memory and self.partitions > 1
        )
        return [
            on.task(step, *shared, partition, on.nested(self._samples, rows, whole))
            for partition, rows in enumerate(partitions)
        ]

    def peak_bytes(self, on: Runner) -> int:
        sending = max(
            on.storage[k].read_bytes + 2 * on.storage[k].block_bytes for k in self.shuffled
        )
        return max(sending, self.task_bytes)

    def _shuffle(self, on: Runner, in_memory: bool) -> list[Ref[Rows]]:
        blocks, problem = on.blocks_of(self.shuffled), self.problem
        senders = [on.nested(self._sent, k, block, on.block(k, block)) for k, block in blocks]
        most_bytes = max(on.storage[k].block_bytes for k in self.shuffled)
        arrived = on.shuffle("shuffle-rows", senders, self.partitions, most_bytes, in_memory)
        if not in_memory:
            on.bytes_moved += sum(problem.sizes[k] * problem.row_bytes[k] for k in self.shuffled)
        return [on.nested(self._joined, partition, own) for partition, own in enumerate(arrived)]

    def _sent(self, k: int, block: int, rows: Rows) -> Sent:
        rows, edges = by_number(*self.shuffle(k, block, rows), self.partitions)
        return dealt(rows.arrays, edges, f"{k} ")

    def _joined(self, partition: int, received: Received) -> Rows:
        """The arrays of all shuffled samples. Each name begins with its sample's number."""
        named: dict[str, np.ndarray] = {}
        for k in self.shuffled:
            rows = Rows(**received).under(f"{k} ")
            named |= {
                f"{k} {n}": own for n, own in self.picked_up(partition, k, rows).arrays.items()
            }
        return Rows(**named)

    def _samples(self, joined: Rows, whole: Sequence[Rows]) -> list[Rows]:
        others = iter(whole)
        return [
            joined.under(f"{k} ") if k in self.shuffled else next(others)
            for k in range(len(self.problem.sizes))
        ]

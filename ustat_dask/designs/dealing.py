"""One shuffle deals the rows into hands. Later passes and rounds find the hands where they are."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from ..samples.rows import Received, Rows, Sent, concatenate
from .runner import Ref, Runner
from .scheme import Scheme

_Value = TypeVar("_Value")


class Dealing(Scheme):
    hands: int
    dealt: Sequence[int]
    """The samples that are dealt. Every hand has the others whole."""

    @abstractmethod
    def deal(self, k: int, block: int, rows: Rows) -> Iterator[tuple[int, Rows]]:
        """The rows of a stored block, hand by hand. Every round deals alike."""

    @abstractmethod
    def picked_up(self, hand: int, k: int, rows: Rows) -> Rows:
        """The rows that a hand got of sample k, in the order that its steps want."""

    def whole_samples(self, on: Runner) -> list[Ref[Rows]]:
        return [on.whole(k) for k in range(len(on.layouts)) if k not in self.dealt]

    def each_hand(
        self, on: Runner, whole: list[Ref[Rows]], step: Callable[..., _Value], *shared: object
    ) -> list[Ref[_Value]]:
        """One pass: `step(*shared, hand, samples)` for each hand."""
        at_hand = all(on.storage[k].at_hand for k in self.dealt)
        hands = on.kept(partial(self._shuffle, on, at_hand), not at_hand and self.hands > 1)
        return [
            on.task(step, *shared, hand, on.nested(self._samples, rows, whole))
            for hand, rows in enumerate(hands)
        ]

    def peak_bytes(self, on: Runner) -> int:
        sending = max(on.storage[k].read_bytes + 2 * on.storage[k].block_bytes for k in self.dealt)
        return max(sending, self.task_bytes)

    def _shuffle(self, on: Runner, at_hand: bool) -> list[Ref[Rows]]:
        blocks, problem = on.blocks_of(self.dealt), self.problem
        senders = [on.nested(self._sent, k, block, on.block(k, block)) for k, block in blocks]
        most_bytes = max(on.storage[k].block_bytes for k in self.dealt)
        arrived = on.shuffle("deal-rows", senders, self.hands, most_bytes, at_hand)
        if not at_hand:
            on.bytes_moved += sum(problem.sizes[k] * problem.row_bytes[k] for k in self.dealt)
        return [on.nested(self._joined, hand, own) for hand, own in enumerate(arrived)]

    def _sent(self, k: int, block: int, rows: Rows) -> Sent:
        return ((hand, own.arrays) for hand, own in self.deal(k, block, rows))

    def _joined(self, hand: int, received: Received) -> Rows:
        """The arrays of all dealt samples together. Each name begins with its sample's number."""
        senders = [k for k in self.dealt for _ in self.problem.layouts[k].filled]
        named: dict[str, np.ndarray] = {}
        for k in self.dealt:
            rows = concatenate([Rows.of(own) for sender, own in received if senders[sender] == k])
            named |= {f"{k} {n}": own for n, own in self.picked_up(hand, k, rows).arrays.items()}
        return Rows(**named)

    def _samples(self, joined: Rows, whole: Sequence[Rows]) -> list[Rows]:
        others = iter(whole)
        return [
            joined.under(f"{k} ") if k in self.dealt else next(others)
            for k in range(len(self.problem.sizes))
        ]

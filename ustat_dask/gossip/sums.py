"""Exact sums of whole numbers over a network, in which no node need learn another's part.

Every node knows the graph, and so the same tree within it. A node hands its parent the sum of its
own part and its children's; the total then spreads from neighbour to neighbour.

Sums wrap around at 2^64. Each node gives each neighbour a secret. It adds the stream of numbers
that this secret gives, and the neighbour subtracts it. The masks cancel in the total.
"""

import hashlib
import secrets
from abc import abstractmethod
from collections.abc import Generator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .network import Network
from .pairs import Pairs
from .programs import Offer, Program, State
from .row_store import RowStore
from .rules import Rule

LEAST_HIDING = 3
"""Of two nodes, each gets the other's part from the total."""
_SECRET_BYTES = 32
_Answer = TypeVar("_Answer")
Rounds: TypeAlias = Generator[np.ndarray, np.ndarray, _Answer]
"""It yields a node's part of a sum, as int64, and is sent the total. All take the same turns."""


class Message(NamedTuple):
    rounds: int
    """How many totals the sender has."""
    secret: bytes | None
    total: np.ndarray | None
    """The last of those, if the neighbour may lack it. It cannot lack an earlier one."""
    partial: np.ndarray | None
    """For the parent, of the next round."""

    @property
    def nbytes(self) -> int:
        arrays = (own.nbytes for own in (self.total, self.partial) if own is not None)
        return 8 + len(self.secret or b"") + sum(arrays)


def mask_of(secret: bytes, round_number: int, size: int) -> np.ndarray:
    stream = hashlib.shake_256(secret + round_number.to_bytes(8, "little"))
    return np.frombuffer(stream.digest(8 * size), "<i8")


class Summing(Program, Generic[_Answer]):
    """A node that takes part in some rounds of sums. It holds its state itself."""

    ends = True
    answer: _Answer | None = None
    _sum: np.ndarray
    _awaited: set[int]
    _is_handed: bool

    def __init__(self, masked: bool, pairs: Pairs, store: RowStore, network: Network) -> None:
        super().__init__(Rule(synchronous=False, mixes=True, visitors=0), pairs, store)
        self.part = np.flatnonzero(network.part_of(self.node))
        neighbours, parents = network.neighbours(self.node).tolist(), network.parents
        self._parent = int(parents[self.node])
        self._children = {own for own in neighbours if parents[own] == self.node}
        # Not from the run's seed, which the client knows.
        self._given = {own: secrets.token_bytes(_SECRET_BYTES) for own in neighbours if masked}
        self._got: dict[int, bytes] = {}
        self._known = dict.fromkeys(neighbours, 0)
        """How many totals each neighbour is known to have."""
        self._rounds, self._total = 0, np.zeros(0, np.int64)
        self._is_over = masked and len(self.part) < LEAST_HIDING

    @abstractmethod
    def rounds(self) -> Rounds[_Answer]: ...

    def start(self) -> State:
        if not self._is_over:
            self._turns = self.rounds()
            self._begin(next(self._turns))
            self._advance()
        return State(None, (), None)

    def isolated(self) -> State:
        return self.start()

    def caught_up(self, state: State, tick: int) -> State:
        return state

    def is_done(self, state: State) -> bool:
        return self._is_over

    def progress(self, state: State) -> float:
        return 1.0 if self._is_over else self._rounds / (self._rounds + 2)

    def wanted(self, state: State) -> Sequence[int]:
        strangers = [own for own in self._given if own not in self._got]
        return strangers or ([self._parent] if self._is_ready else [])

    def is_slow(self, offer: Offer) -> bool:
        return any(own is not None for own in offer.share[1:])

    def offer(self, state: State, slot: int, peer: int) -> Offer:
        secret = None if peer in self._got else self._given.get(peer)
        total = self._total if self._known[peer] < self._rounds else None
        partial = self._sum if peer == self._parent and self._is_ready else None
        return Offer(Message(self._rounds, secret, total, partial), None, self.node)

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        if self._is_over:
            return state
        peer, (rounds, secret, total, partial) = offer.sender, offer.share
        self._is_handed |= peer == self._parent and self._is_ready
        self._known[peer] = max(rounds, self._rounds)
        if secret is not None:
            self._got[peer] = secret
            self._sum = self._sum + self._mask(peer, len(self._sum))
        if rounds > self._rounds:
            self._finish(total)
        if partial is not None:
            self._sum = self._sum + partial
            self._awaited.discard(peer)
        self._advance()
        return state

    @property
    def _is_ready(self) -> bool:
        """Whether its partial sum is whole, and has yet to be handed on."""
        is_masked = len(self._got) == len(self._given)
        return not self._is_over and is_masked and not self._awaited and not self._is_handed

    def _mask(self, peer: int, size: int) -> np.ndarray:
        given, got = (mask_of(own[peer], self._rounds, size) for own in (self._given, self._got))
        return given - got

    def _begin(self, own: np.ndarray) -> None:
        self._sum = sum((self._mask(peer, len(own)) for peer in self._got), own.astype(np.int64))
        self._awaited, self._is_handed = set(self._children), False

    def _advance(self) -> None:
        while self._parent < 0 and self._is_ready:
            self._finish(self._sum)

    def _finish(self, total: np.ndarray) -> None:
        self._rounds, self._total = self._rounds + 1, total
        try:
            self._begin(self._turns.send(total))
        except StopIteration as end:
            self.answer, self._is_over = end.value, True

"""What one node does in an exchange: pure steps from one state to the next."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..inference.result_rows import ResultRows
from . import rules
from .pairs import Pairs, Side, alone
from .row_store import ORIGIN, SIZE, RowStore, Visitor, visitor
from .rules import Rule

_REMEMBERED_BYTES = 2**22


class State(NamedTuple):
    share: Any
    """What is averaged, in the program's own form. It has `nbytes`."""
    visitors: tuple[Visitor, ...]
    kept: Any
    """The program's own. It never travels."""
    exchanges: int = 0
    tick: int = 0


class Offer(NamedTuple):
    """One message."""

    share: Any
    visitor: Visitor | None
    sender: int = 0
    met: int = 0
    """For "once": a bit for each node whose rows the sender has met."""


class Findings(NamedTuple):
    """What the totals of histograms show, besides the estimate."""

    part: int
    """The first node of the part of the network that they are of."""
    sizes: tuple[int, ...] = ()
    tests: np.ndarray | None = None
    """For each score, Cochran's Q and its p-value."""
    apart: np.ndarray | None = None
    """For each score, how many sites lie apart from the others."""
    blur: float = 0.0
    """The standard deviation of the noise in a size."""
    fault: str = ""
    """What no honest sites could give."""


class Ending(NamedTuple):
    """The last result of one node, under an algorithm that ends."""

    result_rows: ResultRows | None
    """The estimate with its errors, if it has any."""
    done: bool
    tick: int = 0
    """Of any global clock."""
    findings: Findings | None = None


class Program(ABC):
    """Made for one node, whose rows are on `store`."""

    ends = False
    """Whether it can tell when it is done."""
    work = 0
    """It grows during a long step, which tells that the node is not stuck."""

    def __init__(self, rule: Rule, pairs: Pairs, store: RowStore) -> None:
        self.rule, self.pairs, self.store = rule, pairs, store
        self.node = int(store.blocks[0, 0, ORIGIN])
        self.lasting: list[np.ndarray] = []
        """What outlasts a new start, after other nodes were lost."""

    @abstractmethod
    def start(self) -> State: ...

    @abstractmethod
    def caught_up(self, state: State, tick: int) -> State:
        """The state at a tick of the global clock, if the rule has one."""

    @abstractmethod
    def settled(self, state: State, offer: Offer, slot: int) -> State: ...

    @abstractmethod
    def isolated(self) -> State:
        """The last state of a node that has lost all its neighbours."""

    @abstractmethod
    def estimate(self, state: State) -> np.ndarray: ...

    def is_done(self, state: State) -> bool:
        return False

    def progress(self, state: State) -> float:
        """Towards being done."""
        return 0.0

    def ending(self, state: State) -> Ending:
        return Ending(None, self.is_done(state))

    def wanted(self, state: State) -> Sequence[int]:
        """The neighbours that a node on its own clock should call first."""
        return ()

    def is_slow(self, offer: Offer) -> bool:
        """Whether settling it may take far longer than the last ones did."""
        return False

    def offer(self, state: State, slot: int, peer: int) -> Offer:
        share = state.share if self.rule.mixes else None
        return Offer(share, state.visitors[slot] if state.visitors else None)

    def size(self, offer: Offer) -> int:
        """The bytes of an offer, without the transport's framing."""
        size = 0 if offer.share is None else offer.share.nbytes
        if offer.visitor is not None:
            size += int(offer.visitor.store.visitor_bytes(self.pairs.windows)[0])
        return size

    def _first_visitors(self) -> tuple[Visitor, ...]:
        draw_indices = (1, 0)[: self.rule.visitors]
        return tuple(
            visitor(self.store, draw_index, self.pairs.windows) for draw_index in draw_indices
        )

    def _hosting(self, state: State, offer: Offer, slot: int) -> State:
        """The state after one more exchange, with the visitor that it brought."""
        count, visitors = state.exchanges + 1, list(state.visitors)
        if (guest := offer.visitor) is not None:
            draw_index = rules.visitor_draw_index(self.node, guest.origin, guest.draw_index, count)
            stays = draw_index == guest.draw_index
            visitors[slot] = guest if stays else visitor(self.store, draw_index, self.pairs.windows)
        return state._replace(visitors=tuple(visitors), exchanges=count)

    def _sides(self, state: State, count: int) -> tuple[Side, Side]:
        own = alone(self.store, rules.own_draw_index(count))
        sides = [own, *(alone(*guest) for guest in state.visitors)]
        return sides[-2], sides[-1]


class KernelAveraging(Program):
    """A program that averages a kernel. It keeps what it has seen of its present visitors."""

    def __init__(self, rule: Rule, pairs: Pairs, store: RowStore) -> None:
        super().__init__(rule, pairs, store)
        self._remembered: dict[tuple[int, ...], np.ndarray] = {}

    def start(self) -> State:
        if not self.rule.visitors:
            return self.isolated()
        return self._seeing(State(np.zeros(self.pairs.width), self._first_visitors(), None))

    def isolated(self) -> State:
        (own,) = self.pairs.within(self.store, np.zeros(1, np.int64))
        return State(own, (), own)

    def caught_up(self, state: State, tick: int) -> State:
        share = rules.offered(self.rule, state.share, state.kept, state.tick, tick)
        return state._replace(share=share, tick=tick)

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        state = self._hosting(state, offer, slot)
        share = rules.settled(self.rule, state.share, offer.share, state.kept, state.exchanges)
        state = state._replace(share=share)
        return self._seeing(state) if state.visitors else state

    def estimate(self, state: State) -> np.ndarray:
        return self.pairs.estimate(state.share)

    def _seeing(self, state: State) -> State:
        origins = tuple(guest.origin for guest in state.visitors)
        seen = self._remembered.get(origins)
        if seen is None:
            sides = self._sides(state, state.exchanges)
            (seen,) = self.pairs.observe(*sides)
            largest = max(side.store.blocks[..., SIZE].max() for side in sides)
            room = len(self._remembered) * (seen.nbytes + 256) < _REMEMBERED_BYTES
            if largest <= self.pairs.windows.length and room:
                self._remembered[origins] = seen
        return state._replace(kept=seen)

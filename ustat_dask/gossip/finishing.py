"""Gossip that ends: each node puts a summary in once, and the nodes average the summaries.

Beside its average, a node holds the weight that each node's summary has in it. So it knows how far
it is from the true mean. The first that is near enough has the answer, which it passes on; a node
that has the answer calls nobody, but still replies.
"""

from abc import abstractmethod
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from .._utils.errors import PastLimit
from ..inference.estimate import Estimate, Status
from ..inference.result_rows import judged
from ..kernels.means import Mean
from . import rules
from .network import Network
from .pairs import Pairs
from .programs import Ending, Offer, Program, State
from .row_store import RowStore
from .rules import Rule

MAX_NODES = 4096
_ERRORS_LEFT = 0.02
"""What unfinished averaging may cost, in standard errors."""


class NodeSummary(Protocol):
    @property
    def nbytes(self) -> int: ...

    def mixed(self, other: Self) -> Self: ...


_Summary = TypeVar("_Summary", bound=NodeSummary)


class Average(NamedTuple, Generic[_Summary]):
    """A node's share."""

    summary: _Summary
    weights: np.ndarray
    """Of each node of its part of the network. They tend to 1 over their number."""
    is_answer: bool = False

    @property
    def nbytes(self) -> int:
        return self.summary.nbytes + self.weights.nbytes + 1

    @property
    def unevenness(self) -> float:
        return float(np.abs(len(self.weights) * self.weights - 1).max())


def check_size(network: Network) -> None:
    if len(network) > MAX_NODES:
        raise PastLimit(
            f"under once a message has a number for each node, so it takes {MAX_NODES:,} "
            f"nodes at most, not {len(network):,}; use GoSta"
        )


class Finishing(Program, Generic[_Summary]):
    ends = True

    def __init__(self, pairs: Pairs, store: RowStore, network: Network) -> None:
        super().__init__(Rule(synchronous=False, mixes=True, visitors=0), pairs, store)
        part = np.flatnonzero(network.part_of(self.node))
        self.nodes, self._place = len(part), int(np.searchsorted(part, self.node))

    @abstractmethod
    def found(self, summary: _Summary) -> Estimate | None:
        """The estimate from a mean of all nodes' summaries. None if it holds no pair."""

    @abstractmethod
    def rows(self, summary: _Summary) -> float:
        """The rows of all nodes together."""

    def tolerance(self, summary: _Summary) -> float:
        """Weights that are off by e move the estimate by e sqrt(rows) standard errors at most."""
        return _ERRORS_LEFT / np.sqrt(max(self.rows(summary), 1))

    def put_in(self, summary: _Summary, weights: np.ndarray) -> Average[_Summary]:
        """The share, now that `summary` holds this node's own."""
        return self._judged(summary, weights + (np.arange(self.nodes) == self._place))

    def averaged(self, own: Average[_Summary], other: Average[_Summary]) -> Average[_Summary]:
        if own.is_answer or other.is_answer:
            return own if own.is_answer else other
        weights = rules.mixed(own.weights, other.weights)
        return self._judged(own.summary.mixed(other.summary), weights)

    def _judged(self, summary: _Summary, weights: np.ndarray) -> Average[_Summary]:
        share = Average(summary, weights)
        uneven = share.unevenness
        return share._replace(is_answer=uneven < 1 and uneven <= self.tolerance(summary))

    def caught_up(self, state: State, tick: int) -> State:
        return state

    def isolated(self) -> State:
        return self.start()

    def is_done(self, state: State) -> bool:
        return state.share.is_answer

    def progress(self, state: State) -> float:
        share = state.share
        if share.is_answer or share.unevenness >= 1:
            return float(share.is_answer)
        return float(np.log(share.unevenness) / np.log(self.tolerance(share.summary)))

    def ending(self, state: State) -> Ending:
        """It has no result until it has heard of all others."""
        found = self.found(state.share.summary) if state.share.weights.all() else None
        if found is None:
            return super().ending(state)
        status = Status(np.zeros(len(found.value), bool), True)
        return Ending(judged(Mean(self.pairs.kernel), found, status), self.is_done(state))

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        return state._replace(share=self.averaged(state.share, offer.share))

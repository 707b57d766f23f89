"""Gossip dual averaging (Colin, Bellet, Salmon and Clemencon 2016), with its signs corrected."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.messages import positive_number
from ..learn.objectives import Constraints, Penalty, Projection, check_finite
from ..learn.risks.contract import as_parameters, as_risk
from . import rules
from .network import Network
from .pairs import MeetingPairs, Pairs
from .programs import Offer, Program, State
from .row_store import RowStore
from .rules import Rule

_ISOLATED_STEPS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class DualAveraging:
    """An `algorithm` for a gossip run that makes every node minimise a risk on pairs.

    The nodes send each other raw rows.

    Parameters
    ----------
    x0 : array
        The parameters that every node starts from.
    step_size : float, default 1
        The step at time t is this over t^0.5, or over t^0.55 without a global clock. The default
        suits standardised features.
    synchronous : bool, default False
        Every node takes a step at every exchange of the network, and not only at its own.
    penalty, project
        As for `ustat_dask.learn.minimize`.

    Examples
    --------
    Every node learns that the positives have the higher first feature:

    >>> import networkx as nx
    >>> y = np.arange(100) % 2
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) + y[:, None] * [2, 0]
    >>> rule, risk = ud.gossip.DualAveraging(x0=np.zeros(2)), ud.learn.risks.Ranking()
    >>> options = {"graph": nx.cycle_graph(4), "steps": 100, "algorithm": rule, "rng": 0}
    >>> found = ud.gossip.simulate(risk, *ud.split(X, y), **options)
    >>> found.estimates.values.argmax(axis=1).tolist()
    [0, 0, 0, 0]
    """

    x0: ArrayLike
    step_size: float = 1.0
    synchronous: bool = False
    penalty: Penalty | None = None
    project: Projection | None = None

    def __post_init__(self) -> None:
        positive_number("step_size", self.step_size)
        constraints = Constraints(self.penalty, self.project)
        object.__setattr__(self, "x0", constraints.projected(as_parameters(self.x0, "x0")))

    @property
    def _start(self) -> np.ndarray:
        return np.asarray(self.x0)

    def __str__(self) -> str:
        return f"dual-averaging-{'sync' if self.synchronous else 'async'}"


class Iterate(NamedTuple):
    time: float
    x: np.ndarray
    mean: np.ndarray
    """The output."""


@np.errstate(all="ignore")
def stepped(
    options: DualAveraging, dual: np.ndarray, last: Iterate, gradient: np.ndarray, weight: float
) -> tuple[np.ndarray, Iterate]:
    """The rule. A node that wakes with the chance p weighs its step by 1 / p."""
    dual, time = dual + weight * gradient, last.time + weight
    rate = options.step_size / time ** (0.5 if options.synchronous else 0.55)
    ridge = 0.0 if callable(options.penalty) else options.penalty or 0.0
    x = (options._start - rate * dual) / (1 + rate * time * ridge)
    x = Constraints(None, options.project).projected(x)
    return dual, Iterate(time, x, last.mean + (x - last.mean) * (weight / time))


class Learning(Program):
    """The share is the dual variable. A node keeps its iterate, and the pairs of its meeting."""

    def __init__(
        self,
        options: DualAveraging,
        pairs: Pairs,
        counts: np.ndarray,
        on_own_clocks: bool,
        store: RowStore,
        network: Network,
    ) -> None:
        super().__init__(Rule(options.synchronous, True, 1), pairs, store)
        self.options, self.risk = options, as_risk(pairs.kernel)
        self._linearised = Constraints(options.penalty if callable(options.penalty) else None)
        self._unit = 1 / _mean_pairs(pairs, counts[:, network.part_of(self.node)])
        self._weight = 1.0
        if not options.synchronous and network.degrees[self.node]:
            self._weight = 1 / network.chance_to_wake(self.node, on_own_clocks)

    def start(self) -> State:
        x0 = self.options._start
        state = State(np.zeros_like(x0), self._first_visitors(), None)
        return state._replace(kept=(Iterate(0.0, x0, x0), self._meeting(state)))

    def isolated(self) -> State:
        state = self.start()
        for _ in range(_ISOLATED_STEPS):
            state = self._stepped(self._met(state, self.offer(state, 0, self.node)))
        return state

    def caught_up(self, state: State, tick: int) -> State:
        if self.rule.synchronous:
            for _ in range(state.tick, tick):
                state = self._stepped(state)
        return state._replace(tick=tick)

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        state = self._met(state, offer)
        return state if self.rule.synchronous else self._stepped(state)

    def estimate(self, state: State) -> np.ndarray:
        return Constraints(None, self.options.project).projected(state.kept[0].mean)

    def _met(self, state: State, offer: Offer) -> State:
        state = self._hosting(state, offer, 0)
        kept = state.kept[0], self._meeting(state)
        return state._replace(share=rules.mixed(state.share, offer.share), kept=kept)

    def _meeting(self, state: State) -> list[MeetingPairs]:
        return list(self.pairs.batches(*self._sides(state, state.exchanges)))

    @np.errstate(all="ignore")
    def _stepped(self, state: State) -> State:
        iterate, batches = state.kept
        value, gradient = 0.0, np.zeros_like(iterate.x)
        for batch in batches:
            total, scale = self.risk.total(iterate.x, batch.slots), batch.scale[0] * self._unit
            value, gradient = value + scale * total.loss, gradient + scale * total.gradient
        value, gradient = self._linearised.penalised(iterate.x, value, gradient)
        check_finite(self.risk.name, iterate.x, value, gradient, "")
        dual, iterate = stepped(self.options, state.share, iterate, gradient, self._weight)
        return state._replace(share=dual, kept=(iterate, batches))


def _mean_pairs(pairs: Pairs, counts: np.ndarray) -> float:
    """A meeting's mean number of pairs. Dividing by it weighs every pair of rows alike."""
    ((p, q, _),) = pairs.terms
    one, other = float(counts[p].sum()), float(counts[q].sum())
    total = one * (one - 1) if p == q else 2 * one * other
    if not total:
        raise ValueError("its part of the network holds no pair of rows to learn from")
    return total / counts.shape[1] ** 2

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
from .programs import Ending, Offer, Program, State
from .row_store import RowStore
from .rules import Rule

_ISOLATED_STEPS, _FIRST_CHECK, _STEPS_A_LOOK = 1000, 64, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class DualAveraging:
    """An `algorithm` for a gossip run that makes every node minimise a risk on pairs.

    The nodes send each other raw rows. Without `steps`, the run ends once it has converged.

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
    tolerance : float, default 0.001
        A node has converged once a doubling of its steps has changed the risk by less than this
        share of its whole fall from `x0`. The risk is then several such shares above its least.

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
    tolerance: float = 0.001

    def __post_init__(self) -> None:
        positive_number("step_size", self.step_size)
        positive_number("tolerance", self.tolerance)
        constraints = Constraints(self.penalty, self.project)
        object.__setattr__(self, "x0", constraints.projected(as_parameters(self.x0, "x0")))

    @property
    def _start(self) -> np.ndarray:
        return np.asarray(self.x0)

    @property
    def _ridge(self) -> float:
        return 0.0 if callable(self.penalty) else self.penalty or 0.0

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
    x = (options._start - rate * dual) / (1 + rate * time * options._ridge)
    x = Constraints(None, options.project).projected(x)
    return dual, Iterate(time, x, last.mean + (x - last.mean) * (weight / time))


class Dual(NamedTuple):
    """A node's share."""

    gradients: np.ndarray
    risks: np.ndarray
    """Sums of the risk at x0, at the output of the last check, and at the present output. They are
    averaged as the gradients are, so that they tell of all nodes' rows."""
    converged: np.ndarray
    """Bits for the nodes that are known to have."""

    @property
    def nbytes(self) -> int:
        return sum(own.nbytes for own in self)

    def mixed(self, other: "Dual") -> "Dual":
        sums = map(rules.mixed, self[:2], other[:2])
        return Dual(*sums, self.converged | other.converged)  # type: ignore[call-arg]


class Kept(NamedTuple):
    iterate: Iterate
    pairs: list[MeetingPairs]
    """Those of its last meeting."""
    steps: int
    checked: tuple[np.ndarray, np.ndarray]
    """The output and the sums of the risks at the last check."""
    end: int | None = None
    """The tick at which it stopped learning."""


class Learning(Program):
    """A node checks its progress each time that it has doubled its exchanges."""

    ends = True

    def __init__(
        self,
        options: DualAveraging,
        pairs: Pairs,
        counts: np.ndarray,
        on_own_clocks: bool,
        stops: bool,
        store: RowStore,
        network: Network,
    ) -> None:
        super().__init__(Rule(options.synchronous, True, 1), pairs, store)
        self.options, self.risk = options, as_risk(pairs.kernel)
        self._linearised = Constraints(options.penalty if callable(options.penalty) else None)
        self._unit = 1 / _mean_pairs(pairs, counts[:, network.part_of(self.node)])
        self._weight, self._stops = 1.0, stops
        self._own_bit = np.packbits(np.arange(len(network)) == self.node)
        self._all_bits = np.packbits(network.part_of(self.node))
        if not options.synchronous and network.degrees[self.node]:
            self._weight = 1 / network.chance_to_wake(self.node, on_own_clocks)

    def start(self) -> State:
        x0, risks = self.options._start, np.zeros(3)
        state = State(
            Dual(np.zeros_like(x0), risks, 0 * self._own_bit), self._first_visitors(), None
        )
        return state._replace(kept=Kept(Iterate(0.0, x0, x0), self._meeting(state), 0, (x0, risks)))

    def isolated(self) -> State:
        state = self.start()
        for _ in range(_ISOLATED_STEPS):
            state = self._checked(self._stepped(self._met(state, self.offer(state, 0, self.node))))
        return state

    def caught_up(self, state: State, tick: int) -> State:
        if self.rule.synchronous and not self.is_done(state):
            for _ in range(state.tick, tick):
                state = self._stepped(state)
        return state._replace(tick=tick)

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        if self.is_done(state):
            return state
        state = self._met(state, offer)
        state = self._checked(state if self.rule.synchronous else self._stepped(state))
        if self._stops and self._all_have_converged(state):
            return state._replace(kept=state.kept._replace(end=state.tick))
        return state

    def is_done(self, state: State) -> bool:
        return state.kept.end is not None

    def ending(self, state: State) -> Ending:
        return Ending(None, self._all_have_converged(state), state.kept.end or state.tick)

    def estimate(self, state: State) -> np.ndarray:
        return Constraints(None, self.options.project).projected(state.kept.iterate.mean)

    def _all_have_converged(self, state: State) -> bool:
        return np.array_equal(state.share.converged, self._all_bits)

    def _checked(self, state: State) -> State:
        count, share, kept = state.exchanges, state.share, state.kept
        if count & (count - 1):
            return state
        first, before, now = share.risks - kept.checked[1]
        fall = first - now if first > now else abs(first)  # x0 may be as good as any
        if count >= _FIRST_CHECK and abs(before - now) <= self.options.tolerance * fall:
            share = share._replace(converged=share.converged | self._own_bit)
        return state._replace(
            share=share, kept=kept._replace(checked=(kept.iterate.mean, share.risks))
        )

    def _met(self, state: State, offer: Offer) -> State:
        state = self._hosting(state, offer, 0)
        kept = state.kept._replace(pairs=self._meeting(state))
        return state._replace(share=state.share.mixed(offer.share), kept=kept)

    def _meeting(self, state: State) -> list[MeetingPairs]:
        return list(self.pairs.batches(*self._sides(state, state.exchanges)))

    def _risk_at(self, x: np.ndarray, pairs: list[MeetingPairs]) -> tuple[float, np.ndarray]:
        value, gradient = 0.0, np.zeros_like(x)
        for batch in pairs:
            total, scale = self.risk.total(x, batch.slots), batch.scale[0] * self._unit
            value, gradient = value + scale * total.loss, gradient + scale * total.gradient
        return self._linearised.penalised(x, value, gradient)

    @np.errstate(all="ignore")
    def _stepped(self, state: State) -> State:
        share, (iterate, pairs, steps, (checked, _), _) = state.share, state.kept
        value, gradient = self._risk_at(iterate.x, pairs)
        check_finite(self.risk.name, iterate.x, value, gradient, "")
        risks = share.risks
        if steps % _STEPS_A_LOOK == 0:
            points = self.options._start, checked, iterate.mean
            seen = [
                self._risk_at(x, pairs)[0] + self.options._ridge * np.vdot(x, x) / 2 for x in points
            ]
            risks = risks + self._weight * np.array(seen)
        dual, iterate = stepped(self.options, share.gradients, iterate, gradient, self._weight)
        kept = state.kept._replace(iterate=iterate, steps=steps + 1)
        return state._replace(share=Dual(dual, risks, share.converged), kept=kept)


def _mean_pairs(pairs: Pairs, counts: np.ndarray) -> float:
    """A meeting's mean number of pairs. Dividing by it weighs every pair of rows alike."""
    ((p, q, _),) = pairs.terms
    one, other = float(counts[p].sum()), float(counts[q].sum())
    total = one * (one - 1) if p == q else 2 * one * other
    if not total:
        raise ValueError("its part of the network holds no pair of rows to learn from")
    return total / counts.shape[1] ** 2

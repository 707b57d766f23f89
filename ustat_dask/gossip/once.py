"""Gossip in which each node meets the rows of each node once.

A block that is too large to travel sends one fixed random pool. The mean over two blocks a and b is
then taken as mean(a, pool b) + mean(pool a, b) - mean(pool a, pool b), which is unbiased and leaves
only an error of the second order. Each of the two nodes adds its half of that.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.sums import either
from ..inference.estimate import Estimate
from ..inference.moments import Moments
from ..samples.rows import Rows, take
from ..tuples.contract import width_of
from .finishing import Average, Finishing
from .network import Network
from .pairs import Pairs
from .programs import Offer, State
from .row_store import SIZE, RowStore, Visitor, own_rows, pool_of
from .row_sums import Role, matrix, roles_of, row_sums

POOL_ROWS = 512
_EXACT = 1e-8
"""The tolerance where every pair is visited."""
_NOISE_ROWS = 128


class PairTotals(NamedTuple):
    """What is averaged. A node puts all but `running` in when it has met every node."""

    running: np.ndarray
    """The sums and counts of `Pairs`, put in meeting by meeting, for an early estimate."""
    final: np.ndarray
    noise: np.ndarray
    """Per term and value, the variance that the pools give the sum."""
    means: tuple[Moments | None, ...]
    """Per sample, of each row's mean over its pairs, as much as it bears on the estimate."""

    @property
    def nbytes(self) -> int:
        arrays = [own for moments in self.means if moments for own in moments[2:]]
        return sum(own.nbytes for own in (*self[:3], *arrays))

    def plus(self, other: "PairTotals") -> "PairTotals":
        means = tuple(map(either, self.means, other.means))
        return PairTotals(self[0] + other[0], self[1] + other[1], self[2] + other[2], means)

    def times(self, factor: float) -> "PairTotals":
        means = tuple(
            own and own._replace(size=own.size * factor, sums=own.sums * factor)
            for own in self.means
        )
        return PairTotals(self[0] * factor, self[1] * factor, self[2] * factor, means)

    def mixed(self, other: "PairTotals") -> "PairTotals":
        return self.plus(other).times(0.5)


class Meetings(NamedTuple):
    """What a node keeps to itself. A set of nodes is an integer with a bit for each."""

    met: int
    waiting: tuple[Visitor, ...]
    """The pools that some neighbour may lack, the newest last."""
    neighbours: Mapping[int, int]
    """The nodes that each is known to have met."""
    sizes: np.ndarray
    """Per sample, the rows of the nodes that it has met."""
    sums: PairTotals
    by_row: Mapping[Role, np.ndarray]
    """Each row's sum over all rows of those nodes."""


class Once(Finishing[PairTotals]):
    """A message has a pool only if the neighbour may lack it, so rows soon stop travelling."""

    def __init__(self, pairs: Pairs, store: RowStore, network: Network) -> None:
        super().__init__(pairs, store, network)
        self._rows, self._roles = own_rows(store), roles_of(pairs)
        self._neighbours = network.neighbours(self.node).tolist()
        self._shape = len(pairs.terms), width_of(pairs.kernel)
        zeros = np.zeros(pairs.width)
        self._nothing = PairTotals(zeros, zeros, np.zeros(self._shape), (None,) * len(self._rows))

    def start(self) -> State:
        sizes, known = np.zeros(len(self._rows), np.int64), dict.fromkeys(self._neighbours, 0)
        kept = Meetings(0, (), known, sizes, self._nothing, {})
        state = State(Average(self._nothing, np.zeros(self.nodes)), (), kept)
        return self._hosted(state, pool_of(self.store, self.pairs.windows))

    def offer(self, state: State, slot: int, peer: int) -> Offer:
        return Offer(state.share, _lacked(state.kept, peer), self.node, state.kept.met)

    def size(self, offer: Offer) -> int:
        return super().size(offer) + -(-self.nodes // 8)

    def is_slow(self, offer: Offer) -> bool:
        return offer.visitor is not None

    def settled(self, state: State, offer: Offer, slot: int) -> State:
        state, kept, peer = super().settled(state, offer, slot), state.kept, offer.sender
        if kept.waiting or offer.visitor is not None:
            sent = _lacked(kept, peer)
            known = kept.neighbours[peer] | offer.met | (0 if sent is None else 1 << sent.origin)
            kept = kept._replace(neighbours={**kept.neighbours, peer: known})
            everywhere = -1
            for own in kept.neighbours.values():
                everywhere &= own
            waiting = tuple(own for own in kept.waiting if not everywhere >> own.origin & 1)
            state = state._replace(kept=kept._replace(waiting=waiting))
        if offer.visitor is None or kept.met >> offer.visitor.origin & 1:
            return state
        return self._hosted(state, offer.visitor)

    def progress(self, state: State) -> float:
        return (state.kept.met.bit_count() / self.nodes + super().progress(state)) / 2

    @np.errstate(over="ignore", invalid="ignore")
    def _hosted(self, state: State, guest: Visitor) -> State:
        kept, (summary, weights, _) = state.kept, state.share
        sums, noise = np.zeros((self._shape[0], self._shape[1] + 1)), np.zeros(self._shape)
        by_row = dict(kept.by_row)
        for role in self._roles:
            if (met := self._meeting(role, guest)) is not None:
                sums[role.term] += met.sums
                noise[role.term] += met.noise
                by_row[role] = by_row.get(role, 0) + met.by_row
        if not np.isfinite(sums).all() or not np.isfinite(noise).all():
            raise ValueError(f"{self.pairs.kernel.name} overflows float64; rescale the samples")
        kept = kept._replace(
            met=kept.met | 1 << guest.origin,
            waiting=(*kept.waiting, guest),
            sizes=kept.sizes + guest.store.blocks[:, 0, SIZE],
            sums=kept.sums.plus(self._nothing._replace(final=sums.ravel(), noise=noise)),
            by_row=by_row,
        )
        summary = summary._replace(running=summary.running + sums.ravel())
        if kept.met.bit_count() < self.nodes:
            return State(Average(summary, weights), (), kept)
        summary = summary.plus(kept.sums._replace(means=self._means(kept)))
        return State(self.put_in(summary, weights), (), kept._replace(by_row={}))

    def _meeting(self, role: Role, guest: Visitor) -> "_Meeting | None":
        own, pool = self._rows[role.own], guest.store.rows[role.guest]
        same = guest.origin == self.node and role.own == role.guest
        size = int(self.store.blocks[role.own, 0, SIZE])
        others = int(guest.store.blocks[role.guest, 0, SIZE]) - same
        if size < 1 or others < 1:
            return None
        own_pool, guests = min(size, self.pairs.windows.length), len(pool[0])
        sums = row_sums(self.pairs, role, own, pool, same, self._worked)
        pairs, partners = float(size) * others, guests - same * (np.arange(size) < own_pool)
        of_all = sums.sum(axis=0) / partners.sum()
        of_pools = sums[:own_pool].sum(axis=0) / partners[:own_pool].sum()
        unseen = (1 / own_pool - 1 / size) * (1 / guests - 1 / (others + same))
        # Both halves have the same error, and so have the two orders of a pair inside a block.
        noise = 2 * pairs**2 * unseen * self._interaction(role, own, pool, same) if unseen else 0.0
        total = np.append(pairs * (2 * of_all - of_pools), pairs)
        return _Meeting(total, noise, sums * (others / partners)[:, None])

    def _interaction(self, role: Role, own: Rows, pool: Rows, same: bool) -> np.ndarray:
        """The variance of a pair's value, beyond what each of its rows explains."""
        if same:  # two sets of its rows that share none
            half = min(_NOISE_ROWS, len(own[0]) // 2)
            own, pool = take(own, slice(half)), take(own, slice(half, 2 * half))
        own, pool = take(own, slice(_NOISE_ROWS)), take(pool, slice(_NOISE_ROWS))
        values = matrix(self.pairs, role, own, pool, None)
        for axis in 0, 1:
            values = values - values.mean(axis=axis, keepdims=True)
        return (values**2).sum(axis=(0, 1)) / max((len(own[0]) - 1) * (len(pool[0]) - 1), 1)

    def _means(self, kept: Meetings) -> tuple[Moments | None, ...]:
        means: dict[int, np.ndarray] = {}
        for role, sums in kept.by_row.items():
            n, degree = kept.sizes[role.own], self.pairs.kernel.degrees[role.own]
            if role.own == role.guest:
                factor = 2 / (n - 1)
            else:  # a term may leave out one of the sample's slots
                factor = (1 if degree == 1 else (n - 2) / max(n - 1, 1)) / kept.sizes[role.guest]
            means[role.own] = (
                means.get(role.own, 0) + self.pairs.terms[role.term].weight * factor * sums
            )
        return tuple(
            Moments.of(means[k][:, :, None], 4) if k in means else None
            for k in range(len(self._rows))
        )

    def _worked(self) -> None:
        self.work += 1

    def rows(self, summary: PairTotals) -> float:
        return self.nodes * sum(own.size for own in summary.means if own)

    def tolerance(self, summary: PairTotals) -> float:
        return super().tolerance(summary) if summary.noise.any() else _EXACT

    def estimate(self, state: State) -> np.ndarray:
        summary, _, is_answer = state.share
        return self.pairs.estimate(summary.final if is_answer else summary.running)

    def found(self, summary: PairTotals) -> Estimate | None:
        total = summary.times(self.nodes)
        value, means = self.pairs.estimate(total.final).ravel(), [own for own in total.means if own]
        if np.isnan(value).any():
            return None
        powers = [own.powers(np.full((len(value), 1), 1 / own.size)) for own in means]
        degrees = self.pairs.kernel.degrees
        sizes = [max(round(own.size), degree) for own, degree in zip(means, degrees)]
        counts = total.final.reshape(self._shape[0], -1)[:, -1]
        weights = np.array([term.weight for term in self.pairs.terms]) / counts
        found = Estimate.complete(value, powers, sizes, degrees)
        return replace(found, mc_variance=weights**2 @ total.noise, data_covariance=None)


class _Meeting(NamedTuple):
    sums: np.ndarray
    """Of the values, and then the count."""
    noise: np.ndarray | float
    by_row: np.ndarray


def _lacked(kept: Meetings, peer: int) -> Visitor | None:
    """The newest pool that a neighbour is not known to have."""
    known = kept.neighbours[peer]
    return next((own for own in reversed(kept.waiting) if not known >> own.origin & 1), None)

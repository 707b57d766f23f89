"""A shuffle in two steps, in which a task has about the root of the number of receivers to serve.

Receivers are dealt into sets in turn, so that the rows of a sorted store spread over all sets. A
relay takes what some consecutive senders have for one set, and passes it on. It so gets about as
much as one sender has, and receivers still get their entries in the order of the senders.
"""

import math
from typing import NamedTuple

import numpy as np

from .._utils.sums import run_edges
from ..samples.messages import Dealt, Received, Sent

_LONG_RUN = 128
"""Longer runs are copied one by one, which needs no index for each entry."""
_RUNS = "runs of "
"""How the name of an array begins that has the receiver and the length of each run of another."""


class Relays(NamedTuple):
    senders: int
    receivers: int
    sets: int

    @classmethod
    def of(cls, senders: int, receivers: int) -> "Relays":
        return cls(senders, receivers, math.isqrt(receivers - 1) + 1)

    @property
    def senders_of_relays(self) -> list[slice]:
        firsts = range(0, self.senders, self.sets)
        return [slice(first, first + self.sets) for first in firsts for _ in range(self.sets)]

    @property
    def relays_of_receivers(self) -> list[slice]:
        return [slice(receiver % self.sets, None, self.sets) for receiver in range(self.receivers)]

    def bundled(self, sender: int, sent: Sent) -> Sent:
        bundles = {}
        for name, own in sent.items():
            relays = sender - sender % self.sets + own.receivers % self.sets
            runs, places = np.column_stack([own.receivers, own.stops - own.starts]), len(relays)
            bundles[name] = _by_receiver(own.values, relays, own.starts, runs[:, 1])
            bundles[_RUNS + name] = _by_receiver(
                runs, relays, np.arange(places), np.ones(places, int)
            )
        return bundles

    @staticmethod
    def passed_on(received: Received) -> Sent:
        sent = {}
        for name, values in received.items():
            if not name.startswith(_RUNS):
                receivers, sizes = received[_RUNS + name].T
                sent[name] = _by_receiver(values, receivers, sizes.cumsum() - sizes, sizes)
        return sent


def _by_receiver(
    values: np.ndarray, receivers: np.ndarray, starts: np.ndarray, sizes: np.ndarray
) -> Dealt:
    """Some runs of entries, with those of one receiver joined in their order."""
    order = np.argsort(receivers, kind="stable")
    receivers, starts, sizes = receivers[order], starts[order], sizes[order]
    edges, firsts = np.append(0, sizes.cumsum()), run_edges(receivers)
    if edges[-1] < _LONG_RUN * len(sizes):
        values = values.take(np.arange(edges[-1]) + (starts - edges[:-1]).repeat(sizes), axis=0)
    else:
        values = np.concatenate([values[:0], *(values[a : a + n] for a, n in zip(starts, sizes))])
    return Dealt(values, receivers[firsts[:-1]], edges[firsts[:-1]], edges[firsts[1:]])

"""The baseline with a coordinator: a master collects the blocks and sends each to every node."""

from collections.abc import Iterator

import numpy as np

from .pairs import Pairs, Side
from .row_store import Shelf


def cycles(seed: int, nodes: np.ndarray, rounds: int) -> Iterator[tuple[int, np.ndarray]]:
    """The ticket of each upload by all nodes, and the nodes whose blocks are then broadcast."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
    for ticket, first in enumerate(range(0, rounds, len(nodes))):
        yield ticket, rng.permutation(nodes)[: rounds - first]


def own_sums(pairs: Pairs, shelf: Shelf, block: int, ticket: int) -> np.ndarray:
    """They are uploaded with the block: one window holds too few of its block's own pairs."""
    blocks = np.array([block])
    one, other = (Side(shelf, blocks, np.array([t])) for t in (ticket, -1 - ticket))
    return pairs.observe(one, other)[0]


def cross_sums(pairs: Pairs, shelf: Shelf, received: np.ndarray, ticket: int) -> np.ndarray:
    """Over the pairs between the last of the blocks received and the others."""
    last = np.full(len(received) - 1, received[-1])
    left, right = np.append(received[:-1], last), np.append(last, received[:-1])
    tickets = np.full(len(left), ticket)
    return pairs.observe(Side(shelf, left, tickets), Side(shelf, right, tickets)).sum(axis=0)

"""The baseline with a coordinator: a master collects the blocks and sends each to every node."""

from collections.abc import Iterator

import numpy as np

from .pairs import Pairs, Side
from .row_store import RowStore


def cycles(seed: int, nodes: np.ndarray, rounds: int) -> Iterator[tuple[int, np.ndarray]]:
    """The draw index of each upload by all nodes, and the nodes whose blocks are then broadcast."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
    for draw_index, first in enumerate(range(0, rounds, len(nodes))):
        yield draw_index, rng.permutation(nodes)[: rounds - first]


def own_sums(pairs: Pairs, store: RowStore, block: int, draw_index: int) -> np.ndarray:
    """A block's sums over its own pairs. They go with it, since one window holds too few."""
    blocks = np.array([block])
    one, other = (Side(store, blocks, np.array([t])) for t in (draw_index, -1 - draw_index))
    return pairs.observe(one, other)[0]


def cross_sums(pairs: Pairs, store: RowStore, received: np.ndarray, draw_index: int) -> np.ndarray:
    """The sums over the pairs between the last of the blocks received and the others."""
    last = np.full(len(received) - 1, received[-1])
    left, right = np.append(received[:-1], last), np.append(last, received[:-1])
    draw_indices = np.full(len(left), draw_index)
    return pairs.observe(Side(store, left, draw_indices), Side(store, right, draw_indices)).sum(
        axis=0
    )

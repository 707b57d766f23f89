"""The weighted scores of one model, by cell. A cell is one class of one bucket of one group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.hashing import GOLDEN_STEP, mixed
from .._utils.jit import compiled, read_only
from .._utils.sorting import sort_order
from ..ranks.keys import as_floats
from ..samples.rows import Rows, by_number

BUCKETS = 512
"""An error from so many is within 3% of the true one, as a standard deviation."""
CELLS_A_GROUP = 2 * BUCKETS
_SLACK = 1.5
"""Each thinning adds noise, so a running total is not thinned for every day that it gains."""
_SLIVER = 1e-9
"""A share of an entry's weight that is only left over by rounding."""


class Cells(NamedTuple):
    """Entries in the order of their cells, and within a cell in that of their distinct scores."""

    sizes: np.ndarray
    """The entries of each cell."""
    keys: np.ndarray
    """The `order_keys` of the scores, as float64."""
    weights: np.ndarray

    @property
    def edges(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.sizes, dtype=np.int64))


def thinned(
    cells: np.ndarray, keys: np.ndarray, weights: np.ndarray, shares: np.ndarray, seed: int
) -> Cells:
    """Some entries in any order, with each full cell cut into its group's `shares`."""
    shares = shares.repeat(CELLS_A_GROUP)
    (keys, weights), edges = by_number(Rows([keys, weights]), cells, len(shares))
    order, keys = sort_order(keys, edges)
    return Cells(*_thin(keys, weights.take(order), read_only(edges), shares, np.uint64(seed)))


@compiled
def _thin(
    keys: np.ndarray, weights: np.ndarray, edges: np.ndarray, shares: np.ndarray, seed: np.uint64
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a cell's weight into shares, draw one score from each, and give it that share.

    The shares are finer towards both ends, where precision and low false-positive rates are read.
    The first entries of the arrays are overwritten.
    """
    sizes, done = np.zeros(len(shares), np.int32), 0
    for cell in range(len(shares)):
        first = end = done
        total = 0.0
        for i in range(edges[cell], edges[cell + 1]):
            total += weights[i]
            if end > first and keys[i] == keys[end - 1]:
                weights[end - 1] += weights[i]
            elif weights[i] > 0:
                keys[end], weights[end] = keys[i], weights[i]
                end += 1
        done = end
        if end - first > _SLACK * shares[cell]:
            own, reached = keys[first:end].copy(), np.cumsum(weights[first:end])
            stream, at, low, done = mixed(seed + np.uint64(cell)), 0, 0.0, first
            for share in range(1, shares[cell] + 1):
                high = total * np.sin(np.pi / 2 * share / shares[cell]) ** 2
                chance = mixed(stream + GOLDEN_STEP * np.uint64(share)) / 2.0**64
                while reached[at] <= low + chance * (high - low) and at < len(own) - 1:
                    at += 1
                if done == first or keys[done - 1] != own[at]:
                    keys[done], weights[done] = own[at], 0.0
                    done += 1
                weights[done - 1] += high - low
                low = high
        sizes[cell] = done - first
    return sizes, keys[:done].copy(), weights[:done].copy()


def side_by_side(models: Sequence[Cells]) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """Rows that have a score of every model: their cells, the scores, and their weights.

    Within a cell the scores are matched by rank. Any matching gives each model its own scores and
    weights, and an error by buckets asks for no more.
    """
    tops = np.cumsum([0, *(len(own.keys) for own in models)])
    edges = np.array([own.edges + top for own, top in zip(models, tops)])
    keys = np.concatenate([own.keys for own in models])
    cells, places, weights = _matched(edges, np.concatenate([own.weights for own in models]))
    return cells, [as_floats(keys.take(own)) for own in places], weights


@compiled
def _matched(edges: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    models, count = len(edges), 0
    cells, shares = np.empty(len(weights), np.int32), np.empty(len(weights))
    places, left = np.empty((len(weights), models), np.int32), weights.copy()
    for cell in range(edges.shape[1] - 1):
        at, goes_on = edges[:, cell].copy(), edges[0, cell] < edges[0, cell + 1]
        while goes_on:
            share = np.inf
            for m in range(models):
                share = min(share, left[at[m]])
            cells[count], shares[count] = cell, share
            for m in range(models):
                places[count, m] = at[m]
                left[at[m]] -= share
                if left[at[m]] <= _SLIVER * weights[at[m]]:
                    at[m] += 1
                    goes_on &= at[m] < edges[m, cell + 1]
            count += 1
    return cells[:count], places[:count].T, shares[:count]

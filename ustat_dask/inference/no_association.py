"""The variance of a rank statistic over all ways to deal the scores to the rows (Daniels 1944).

Influence values cannot show it where nearly all rows tie, as under a rare flag: those of a class
whose rows all tie are 0.
"""

import numpy as np

from .._utils.jit import also_in_loops, in_place, read_only
from .._utils.sums import run_edges, segment_numbers, segment_sums


@np.errstate(divide="ignore", invalid="ignore")
def of_two_classes(spread: np.ndarray, rows: float | np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The AUC's. `spread` is 1 less the sum of the cubes of the shares of the distinct scores.

    `squares` is the sum over all rows of the squares of their shares of their class.
    """
    return spread / 12 * np.divide(rows, rows - 1) * squares


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def of_signs(sums: np.ndarray, rows: float | np.ndarray) -> np.ndarray:
    """That of the sum of sign(dx) sign(dy) over ordered pairs, from `sums_of_signs`."""
    nets, pairs, spread, untied = np.moveaxis(sums, -1, 0)
    # Each table of signs has a part that is a difference of two rows' values, and a rest.
    of_x, of_y = 2 * nets / rows, 2 * rows**2 * spread / 3
    rests = np.maximum(pairs - of_x, 0) * np.maximum(rows**2 * untied - of_y, 0)
    return (of_x * of_y + 2 * rests / np.maximum(rows - 2, 1)) / (rows - 1)


def sums_of_signs(
    pairs: np.ndarray,
    nets: np.ndarray | None,
    ties: np.ndarray,
    weights: np.ndarray | None,
    counts: np.ndarray | None,
    everyone: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray:
    """Per segment, four sums over its rows. An entry may stand for `counts` rows.

    A row has `pairs` partners in x, `nets` more of them above than below, and `ties` in y, among
    `everyone`. Without weights or censoring, the pairs tell the sum of the squares of the nets.
    """
    sums, whole = np.zeros((len(everyone), 4)), np.where(everyone > 0, everyone, np.inf)
    _add_signs(pairs, nets, ties, weights, counts, everyone, read_only(edges), sums)
    sums[:, 2:] /= np.column_stack([whole * whole * whole, whole * whole])
    return sums


@also_in_loops
def _terms(pairs: float, net: float | None, ties: float, weight: float, whole: float) -> tuple:
    square = pairs * (2 * whole - pairs) / 3 if net is None else 1.0 * net * net
    others = whole - ties
    return weight * square, weight * weight * pairs, others * (whole + ties), others


@in_place
def _add_signs(
    pairs: np.ndarray,
    nets: np.ndarray | None,
    ties: np.ndarray,
    weights: np.ndarray | None,
    counts: np.ndarray | None,
    everyone: np.ndarray,
    edges: np.ndarray,
    sums: np.ndarray,
) -> None:
    for s in range(len(everyone)):
        a = b = c = d = 0.0
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            weight = 1.0 if weights is None else weights[i]
            mass = weight if counts is None else weight * counts[i]
            if nets is None:
                own = _terms(pairs[i], None, ties[i], weight, everyone[s])
            else:
                own = _terms(pairs[i], nets[i], ties[i], weight, everyone[s])
            a, b, c, d = a + mass * own[0], b + mass * own[1], c + mass * own[2], d + mass * own[3]
        sums[s, 0], sums[s, 1], sums[s, 2], sums[s, 3] = a, b, c, d


@_add_signs.in_numpy(30)
def _(*arguments: np.ndarray) -> None:
    pairs, nets, ties, weights, counts, everyone, edges, sums = arguments
    numbers, weight = segment_numbers(edges), 1.0 if weights is None else weights
    mass = weight if counts is None else weight * counts
    for out, own in zip(sums.T, _terms(pairs, nets, ties, weight, everyone[numbers])):  # type: ignore[arg-type]
        out[:] = np.bincount(numbers, mass * own, len(out))


def run_lengths(keys: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """How many of some sorted keys equal each."""
    if not (keys[1:] == keys[:-1]).any():
        return np.ones(len(keys), dtype)
    lengths = np.diff(run_edges(keys))
    return lengths.astype(dtype).repeat(lengths)


def spread_of(ties: np.ndarray, rows: float) -> float:
    """What some rows add to the spread of all, given how many rows tie with each."""
    if ties.max(initial=1) == ties.min(initial=1):  # as a rule, none
        return len(ties) * (rows * rows - 1) / rows**3
    return float(np.einsum("i,i", rows - ties, rows + ties) / rows**3)


@np.errstate(invalid="ignore")
def spreads_of(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The spread of each segment's ranks, from its sorted keys."""
    runs, rows = run_edges(keys, edges), np.diff(edges).astype(float)
    lengths = np.diff(runs).astype(float)
    cubes = segment_sums(lengths * lengths * lengths, np.searchsorted(runs, edges))
    return np.where(rows > 0, 1 - cubes / (rows * rows * rows), 0)

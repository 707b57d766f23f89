"""The variance of a rank statistic over all ways to deal the scores to the rows (Daniels 1944).

Influence values cannot show it where nearly all rows tie, as under a rare flag: those of a class
whose rows all tie are 0.
"""

import numpy as np

from .._utils.jit import compiled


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


@compiled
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
    sums = np.zeros((len(everyone), 4))
    for s in range(len(everyone)):
        whole, of_nets, of_pairs, spread, untied = everyone[s], 0.0, 0.0, 0.0, 0.0
        for i in range(np.uint64(edges[s]), np.uint64(edges[s + 1])):
            weight = 1.0 if weights is None else weights[i]
            mass = weight if counts is None else weight * counts[i]
            square = pairs[i] * (2 * whole - pairs[i]) / 3 if nets is None else float(nets[i]) ** 2
            of_nets, of_pairs = (
                of_nets + mass * weight * square,
                of_pairs + mass * weight**2 * pairs[i],
            )
            others = mass * (whole - ties[i])
            spread, untied = spread + others * (whole + ties[i]), untied + others
        if whole > 0:
            sums[s, 0], sums[s, 1] = of_nets, of_pairs
            sums[s, 2], sums[s, 3] = spread / whole**3, untied / whole**2
    return sums


@compiled
def run_lengths(keys: np.ndarray, out: np.ndarray) -> None:
    """Fill in how many of some sorted keys equal each."""
    first = 0
    for i in range(1, len(keys) + 1):
        if i == len(keys) or keys[i] != keys[i - 1]:
            for tied in range(first, i):
                out[tied] = i - first
            first = i


@compiled
def spread_of(ties: np.ndarray, rows: float) -> float:
    """What some rows add to the spread of all, given how many rows tie with each."""
    total = 0.0
    for i in range(len(ties)):
        total += (rows - ties[i]) * (rows + ties[i])
    return total / rows**3

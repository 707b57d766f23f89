"""The mass of the tuples in order that hold each row, for classes of rows sorted by a score.

Walk up the distinct scores. `rising[k]` is the mass of the tuples of the first k classes that
increase so far, a run of r ties counting 1/r!. One score multiplies that vector by a matrix.
`falling` mirrors it from above. No tuple crosses the edges of a segment.
"""

import numpy as np

from ..._utils.jit import also_in_loops, in_place, read_only
from ..._utils.sums import run_edges, segment_numbers, sums_after, sums_before
from ...samples.records import Records


def project_two(
    keys: np.ndarray,
    records: Records,
    edges: np.ndarray,
    scales: np.ndarray,
    outside: tuple[float, float] = (0.0, 0.0),
) -> np.ndarray:
    """The negatives below each positive, and the positives above each negative. Ties count 1/2.

    `scales` multiplies the masses of each segment and class. `outside` holds the negatives below
    all these rows, and the positives above them.
    """
    weights = read_only(records["weights"]) if "weights" in records else None
    rows, out = (read_only(keys), read_only(records["classes"]), weights), np.empty(len(keys))
    _project_two(*rows, read_only(edges), read_only(scales), np.array(outside, float), out)
    return out


@in_place
def _project_two(
    keys: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray | None,
    edges: np.ndarray,
    scales: np.ndarray,
    outside: np.ndarray,
    out: np.ndarray,
) -> None:
    """The labels of neighbours are as good as random, so nothing here branches on them."""
    one = np.uint64(1)
    for s in range(len(scales)):
        first, last = np.uint64(edges[s]), np.uint64(edges[s + 1])
        below = passed = 0.0
        for i in range(first, last):
            below = passed if i > first and keys[i] != keys[i - one] else below
            passed += (1 - positive[i]) * (1.0 if weights is None else weights[i])
            out[i] = (below + passed) / 2
        above = passed = middle = 0.0
        at = stop = last
        while at > first:
            at -= one
            middle = out[at] if stop == at + one else middle  # the last of a run has seen its ties
            passed += positive[at] * (1.0 if weights is None else weights[at])
            if at == first or keys[at - one] != keys[at]:
                of_positive = outside[0] + middle * scales[s, 0]
                of_negative = outside[1] + (above + passed) / 2 * scales[s, 1]
                while stop > at:
                    stop -= one
                    out[stop] = of_positive if positive[stop] else of_negative
                above = passed


@_project_two.in_numpy(50)
def _(*arguments: np.ndarray) -> None:
    keys, positive, weights, edges, scales, outside, out = arguments
    runs, scales = run_edges(keys, edges), scales[segment_numbers(edges)]
    firsts, lasts, ranks = runs[:-1], runs[1:] - 1, segment_numbers(runs)
    low, high = ((positive == k) * (1.0 if weights is None else weights) for k in (0, 1))
    below, above = sums_before(low, edges), sums_after(high, edges)
    of_positive = ((below[firsts] + (below + low)[lasts]) / 2)[ranks] * scales[:, 0]
    of_negative = ((above[lasts] + (above + high)[firsts]) / 2)[ranks] * scales[:, 1]
    out[:] = np.where(positive, outside[0] + of_positive, outside[1] + of_negative)


@also_in_loops
def _rise(rising: np.ndarray, masses: np.ndarray, v: int) -> None:
    for k in range(masses.shape[1], 0, -1):
        run = 1.0
        for a in range(k - 1, -1, -1):
            run *= masses[v, a] / (k - a)
            if run == 0:
                break
            rising[k] += rising[a] * run


def _rising(masses: np.ndarray, start: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The vector `rising` below each score, of shape (1 + classes, scores)."""
    found = np.repeat(start[:, None], len(masses), axis=1)
    for k in range(1, len(start)):
        run, gained = np.ones(len(masses)), np.zeros(len(masses))
        for a in range(k - 1, -1, -1):
            run *= masses[:, a] / (k - a)
            if not run.any():
                break
            gained += found[a] * run
        found[k] += sums_before(gained, edges)
    return found


def transfer(masses: np.ndarray) -> np.ndarray:
    """The matrix that takes `rising` past some scores, whose masses by class are given."""
    matrix = np.eye(masses.shape[1] + 1)
    _transfer(read_only(masses), matrix)
    return matrix


@in_place
def _transfer(masses: np.ndarray, matrix: np.ndarray) -> None:
    for a in range(len(matrix) - 1):
        for v in range(len(masses)):
            _rise(matrix[a], masses, v)


@_transfer.in_numpy(10, lambda masses, matrix: masses.size * len(matrix))
def _(masses: np.ndarray, matrix: np.ndarray) -> None:
    masses = np.vstack([masses, np.zeros(masses.shape[1])])
    matrix[:] = [_rising(masses, own, np.array([0, len(masses)]))[:, -1] for own in matrix]


def project_masses(
    masses: np.ndarray, rising: np.ndarray, falling: np.ndarray, edges: np.ndarray | None = None
) -> np.ndarray:
    """Per score and class present there, the mass of the increasing tuples that hold it."""
    edges, out = np.array([0, len(masses)]) if edges is None else edges, np.zeros(masses.shape)
    ends = read_only(np.array([rising, falling]))
    room = np.empty((np.diff(edges).max(initial=0) + 2, len(rising)))
    _project_masses(read_only(masses), ends, read_only(edges), out, room)
    return out


@in_place
def _project_masses(
    masses: np.ndarray, ends: np.ndarray, edges: np.ndarray, out: np.ndarray, room: np.ndarray
) -> None:
    classes, rising, falling = masses.shape[1], room[-1], room[-2]
    for s in range(len(edges) - 1):
        first = edges[s]
        for b in range(classes + 1):
            rising[b], falling[b] = ends[0, b], ends[1, b]
        for v in range(edges[s + 1] - 1, first - 1, -1):
            for b in range(classes + 1):
                room[v - first, b] = falling[b]
            for b in range(classes):
                run = 1.0
                for k in range(b + 1, classes + 1):
                    run *= masses[v, k - 1] / (k - b)
                    if run == 0:
                        break
                    falling[b] += run * falling[k]
        for v in range(first, edges[s + 1]):
            for k in range(classes):
                # Classes a to b - 1 tie at this score, class k among them.
                a, left = k, 1.0 if masses[v, k] else 0.0
                while left:
                    b, run = k + 1, left
                    while run:
                        out[v, k] += rising[a] * run * room[v - first, b]
                        run = run * masses[v, b] / (b + 1 - a) if b < classes else 0.0
                        b += 1
                    left = left * masses[v, a - 1] / (k + 2 - a) if a else 0.0
                    a -= 1
            _rise(rising, masses, v)


@_project_masses.in_numpy(30, lambda masses, *rest: masses.size * masses.shape[1])
def _(
    masses: np.ndarray, ends: np.ndarray, edges: np.ndarray, out: np.ndarray, room: np.ndarray
) -> None:
    classes, rising = masses.shape[1], _rising(masses, ends[0], edges)
    falling = _rising(masses[::-1, ::-1], ends[1, ::-1], edges[-1] - edges[::-1])[::-1, ::-1]
    for k in range(classes):
        a, left = k, 1.0 * (masses[:, k] != 0)
        while left.any():
            b, run = k + 1, left
            while run.any():
                out[:, k] += rising[a] * run * falling[b]
                run = run * masses[:, b] / (b + 1 - a) if b < classes else np.zeros(1)
                b += 1
            left = left * masses[:, a - 1] / (k + 2 - a) if a else np.zeros(1)
            a -= 1

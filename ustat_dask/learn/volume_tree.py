"""The union of dyadic boxes of least penalised volume that holds enough points.

After Scott and Nowak (2006, section 7.2), with two changes. Boxes split in two, one axis after
the other. And the cost of a box in the set is counted in points,

    price * volume - points + penalty * sqrt(points),

so that it does not depend on the size of the root box, which a long tail makes nearly empty.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from .dyadic import BoxCounts

_STEPS = 24


class _Level(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    gain: np.ndarray
    parent: np.ndarray
    """Positions in the level above."""


class _Box(NamedTuple):
    density: float
    depth: int
    key: int
    points: int


def at_resolution(boxes: BoxCounts) -> BoxCounts:
    """Where most points repeat, as rounded ones do, boxes about as wide as the gaps between them.

    Finer ones would shrink the set to isolated dots.
    """
    distinct = len(boxes.keys)
    if 2 * distinct <= boxes.counts.sum() and distinct > 1:
        while 2 * len((coarser := boxes.parents()).keys) > distinct:
            boxes = coarser
    return boxes


def _levels(boxes: BoxCounts, penalty: float) -> list[_Level]:
    """The boxes with enough points to pay their penalty, from the root down."""
    kept = []
    for depth in range(boxes.depth, -1, -1):
        gain = boxes.counts - penalty * np.sqrt(boxes.counts)
        useful = gain > 0
        if useful.any():
            kept.append((boxes.keys[useful], boxes.counts[useful], gain[useful]))
        boxes = boxes.parents() if depth else boxes
    kept.reverse()
    above = [np.zeros(1, np.int64), *(keys for keys, _, _ in kept)]
    return [_Level(*own, np.searchsorted(keys, own[0] >> 1)) for own, keys in zip(kept, above)]


def _best(levels: list[_Level], price: float) -> tuple[int, list[np.ndarray]]:
    """The points in the best set, and per level the boxes that are better whole than split."""
    profit, points, whole = np.zeros(0), np.zeros(0), []
    parent = np.zeros(0, np.int64)
    for depth in range(len(levels) - 1, -1, -1):
        level = levels[depth]
        split = np.bincount(parent, profit, len(level.keys))
        own = level.gain - price * 2.0**-depth
        whole.append(own >= split)
        points = np.where(whole[-1], level.counts, np.bincount(parent, points, len(level.keys)))
        profit, parent = np.maximum(own, split), level.parent
    return int(points.sum()), whole[::-1]


def _leaves(levels: list[_Level], whole: list[np.ndarray]) -> list[_Box]:
    found, covered = [], np.zeros(1, bool)
    for depth, (level, taken) in enumerate(zip(levels, whole)):
        covered = covered[level.parent]
        new = taken & ~covered
        pairs = zip(level.keys[new].tolist(), level.counts[new].tolist())
        found += [_Box(count * 2.0**depth, depth, key, count) for key, count in pairs]
        covered |= taken
    return found


def _trimmed(leaves: list[_Box], boxes: BoxCounts, needed: int, slack: float) -> list[_Box]:
    """No price may give the mass asked for, as on a flat density: shed the thinnest parts."""
    below = np.append(0, boxes.counts.cumsum())
    excess = sum(leaf.points for leaf in leaves) - needed
    heapq.heapify(leaves)
    while excess > slack:
        _, depth, key, count = leaves[0]
        if count <= excess:
            heapq.heappop(leaves)
            excess -= count
        elif depth == boxes.depth:
            break
        else:
            heapq.heappop(leaves)
            edges = (2 * key + np.arange(3)) << (boxes.depth - depth - 1)
            for half, points in enumerate(np.diff(below[np.searchsorted(boxes.keys, edges)])):
                density = points * 2.0 ** (depth + 1)
                heapq.heappush(leaves, _Box(density, depth + 1, 2 * key + half, int(points)))
    return leaves


def smallest_set(
    boxes: BoxCounts, needed: int, slack: float, penalty: float, depth: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The set's ranges of keys at `depth`, and its points: `needed`, and about `slack` more."""
    total = int(boxes.counts.sum())
    leaves = [_Box(total, 0, 0, total)]
    if levels := _levels(boxes, penalty):
        # The price is a density, so it lies between these powers of 2.
        cheap, dear = -16.0, math.log2(total) + len(levels)
        for _ in range(_STEPS):
            middle = (cheap + dear) / 2
            enough = _best(levels, 2**middle)[0] >= needed
            cheap, dear = (middle, dear) if enough else (cheap, middle)
        points, whole = _best(levels, 2**cheap)
        if points >= needed:
            leaves = _leaves(levels, whole)
    leaves = _trimmed(leaves, boxes, needed, slack)
    ranges = sorted((c.key << (depth - c.depth), (c.key + 1) << (depth - c.depth)) for c in leaves)
    starts, stops = np.array(ranges, np.int64).T.copy()
    return starts, stops, sum(leaf.points for leaf in leaves)

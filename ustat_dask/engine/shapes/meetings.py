"""Independent tuples of wide rows: stored blocks meet in tasks, and only values move.

Where rows are few and wide, each is drawn many times, and reading its block again costs less than
sending it again. The tuples are the same either way.
"""

import math
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import List, TaskRef

from ..._utils import memory
from ...designs.routing import locate
from ...designs.scheme import ByValues
from ...samples.rows import Picked, Rows
from ..graph import Graph
from ..reading import Readers
from .steps import step

_DRAW_BYTES = 32
"""Every meeting draws all tuples. For each slot and block, that costs as much as reading this."""

Meeting = dict[int, tuple[int, ...]]
"""Per sample that is not held whole, some of its stored blocks."""


class Valued(NamedTuple):
    """Some of the tuples."""

    numbers: np.ndarray
    """Among those of all tuple blocks."""
    values: np.ndarray
    tags: np.ndarray
    """Of shape (tuples, slots), or with no slots if the rows have none."""


def _at_once(scheme: ByValues, k: int) -> int:
    return min(scheme.statistic.degrees[k], len(scheme.problem.layouts[k].filled))


def _value_bytes(scheme: ByValues) -> int:
    return 8 * scheme.n_tuples * (scheme.statistic.reserved_width + len(scheme.statistic.slots))


def cost(scheme: ByValues, far: Sequence[int]) -> float:
    """In bytes read; infinite where a task could not hold its blocks, or all the values."""
    problem, blocks = scheme.problem, {k: len(scheme.problem.layouts[k].filled) for k in far}
    held = sum(
        _at_once(scheme, k) * int(problem.layouts[k].counts.max()) * problem.row_bytes[k]
        for k in far
    )
    if _value_bytes(scheme) > memory.TUPLE_BLOCK_BYTES or held > 2 * memory.CHUNK_BYTES:
        return math.inf
    drawing = _DRAW_BYTES * scheme.n_tuples * len(scheme.statistic.slots) * sum(blocks.values())
    return math.prod(math.comb(blocks[k], _at_once(scheme, k)) for k in far) * (held + drawing)


def working_memory(scheme: ByValues, readers: Readers, far: Sequence[int]) -> int:
    held = sum(_at_once(scheme, k) * readers[k].block_bytes for k in far)
    return held + max(readers[k].read_bytes for k in far) + 4 * _value_bytes(scheme)


def states(
    graph: Graph, scheme: ByValues, shared: TaskRef, readers: Readers, far: Sequence[int]
) -> list[TaskRef]:
    """Of the tuple blocks."""
    whole = [None if k in far else reader.whole() for k, reader in enumerate(readers)]
    valued = []
    for choice in product(*(combinations(readers[k].filled, _at_once(scheme, k)) for k in far)):
        meeting = dict(zip(far, choice))
        blocks = [
            List(*(map(reader.block, meeting[k]) if k in far else [whole[k]]))
            for k, reader in enumerate(readers)
        ]
        valued.append(graph.add("meet", _meet, shared, graph.constant("meeting", meeting), *blocks))
    graph.bytes_moved += _value_bytes(scheme)
    in_order = graph.add("values", _in_order, *valued)
    blocks_of_tuples = range(len(scheme.block_tuples))
    return [graph.add("tuples", _state, shared, block, in_order) for block in blocks_of_tuples]


def _belongs(blocks: np.ndarray, filled: Sequence[int], met: Sequence[int]) -> np.ndarray:
    """Per tuple, from the blocks of its rows. Too few are made up with the first of the others."""
    used = (blocks[:, :, None] == np.array(filled)).any(axis=0)
    used |= np.cumsum(~used, axis=1) <= len(met) - used.sum(axis=1, keepdims=True)
    return np.asarray((used == np.isin(filled, met)).all(axis=1))


def _meet(scheme: ByValues, meeting: Meeting, *samples: Sequence[Rows]) -> Valued:
    problem, slots = scheme.problem, np.array(scheme.statistic.slots)
    tuples = np.hstack([scheme.tuples(block) for block in range(len(scheme.block_tuples))])
    # Per slot and tuple: which of the sample's blocks here has the row, and where.
    which, own = np.zeros_like(tuples), np.ones(tuples.shape[1], bool)
    for k, met in meeting.items():
        shape = np.count_nonzero(slots == k), -1
        blocks, places = locate(problem.layouts[k], tuples[slots == k].ravel())
        own &= _belongs(blocks.reshape(shape), problem.layouts[k].filled, met)
        which[slots == k] = np.searchsorted(met, blocks).reshape(shape)
        tuples[slots == k] = places.reshape(shape)
    numbers, tagged = np.flatnonzero(own), problem.dependence.tagged
    values = np.empty((len(numbers), scheme.statistic.width))
    tags = np.empty((len(numbers), len(slots) * tagged), np.uint64)
    patterns, kinds = np.unique(which[:, numbers], axis=1, return_inverse=True)
    for kind, pattern in enumerate(patterns.T):
        alike = kinds.ravel() == kind
        each = zip(slots, pattern, tuples[:, numbers[alike]])
        picked = [Picked(samples[k][block], at) for k, block, at in each]
        values[alike] = step(scheme, "columns", picked)
        if tagged:
            tags[alike] = np.column_stack([slot.field(-1) for slot in picked])
    return Valued(numbers, values, tags)


def _in_order(*parts: Valued) -> Valued:
    numbers, values, tags = map(np.concatenate, zip(*parts))
    order = np.argsort(numbers)
    return Valued(numbers[order], values[order], tags[order])


def _state(scheme: ByValues, block: int, valued: Valued) -> Any:
    first = int(scheme.block_tuples[:block].sum())
    own = np.arange(first, first + scheme.block_tuples[block])
    picked = [Picked((tags,), own) for tags in valued.tags.T]
    return step(scheme, "of_values", block, scheme.tuples(block), picked, valued.values[own])

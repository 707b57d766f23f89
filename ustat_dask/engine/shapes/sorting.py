"""The graph of an algorithm that sorts: a sample of the keys, then one exchange per key."""

from collections.abc import Iterator
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

from ..._utils import memory
from ...designs.sorted.scheme import Sorting
from ...samples.rows import take
from ..exchange import exchange
from ..graph import Graph, call
from ..reading import Reader, Readers
from .steps import step

_LEAST_SENDERS, _LEAST_ROWS, _MOST_ROWS = 16, 2**17, 2**20


def _at_hand(scheme: Sorting, readers: Readers) -> bool:
    small = scheme.rows * scheme.algorithm.working_bytes <= memory.AT_HAND_BYTES
    return small and all(reader.at_hand for reader in readers)


def _is_whole(scheme: Sorting, readers: Readers) -> bool:
    """Several scores in memory share out the work by score, which spares an exchange for each."""
    by_score = scheme.algorithm.scores_apart > 1 and _at_hand(scheme, readers)
    return scheme.receivers == 1 or by_score


def working_memory(scheme: Sorting, readers: Readers) -> int:
    if _is_whole(scheme, readers) or _at_hand(scheme, readers):
        return scheme.rows * scheme.algorithm.working_bytes
    sending = max(
        own.read_bytes
        + _joined(scheme, own) * own.block_rows * (own.row_bytes + scheme.sending_bytes)
        for own in readers
    )
    return max(sending, 3 * scheme.task_bytes // 2)  # a slab is there as parcels too


def _joined(scheme: Sorting, reader: Reader) -> int:
    """The blocks of a sender. It has a parcel for every receiver, so it is as large as a slab."""
    rows = min(scheme.slab_rows, 2 * memory.BLOCK_BYTES // reader.row_bytes)
    return min(max(rows // reader.block_rows, 1), len(reader.filled))


def _senders(scheme: Sorting, reader: Reader) -> list[list[Task]]:
    joined, blocks = _joined(scheme, reader), list(map(reader.shared_block, reader.filled))
    return [blocks[first : first + joined] for first in range(0, len(blocks), joined)]


def _slices(graph: Graph, reader: Reader) -> list[Task]:
    """Of rows in memory, so that every core has some to send."""
    assert reader.layout is not None
    slices, most = [], np.clip(reader.layout.size // _LEAST_SENDERS, _LEAST_ROWS, _MOST_ROWS)
    for block in reader.filled:
        rows = graph.place("read", reader.shared_block(block))
        count = int(reader.layout.counts[block])
        tops = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
        slices += [Task(None, take, rows, slice(*own)) for own in pairwise(tops)]
    return slices


def _in_memory(
    graph: Graph, scheme: Sorting, shared: TaskRef, rows: list[TaskRef]
) -> list[TaskRef]:
    scores, parts = scheme.algorithm.scores_apart, scheme.receivers
    if scores < 2 or parts == 1:
        return [graph.add("rank", call, shared, "solve_whole", *rows)]
    arranged = graph.add("arrange", call, shared, "arranged", *rows)
    solved = [graph.add("rank", call, arranged, "solve_score", j) for j in range(scores)]
    return [
        graph.add("summarise", step, arranged, "summed", p, parts, *solved) for p in range(parts)
    ]


def waves(
    graph: Graph, scheme: Sorting, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    if _is_whole(scheme, readers):
        yield _in_memory(graph, scheme, shared, [reader.whole() for reader in readers])
        return
    algorithm, at_hand = scheme.algorithm, _at_hand(scheme, readers)
    lots = [
        _slices(graph, reader) if at_hand else list(map(reader.shared_block, reader.filled))
        for reader in readers
    ]
    sampled = [
        graph.add("sample-keys", call, shared, "sample_keys", k, number, rows)
        for k, own in enumerate(lots)
        for number, rows in enumerate(own)
    ]
    cuts = graph.add("splitters", call, shared, "cuts", graph.merge(sampled), not at_hand)
    if not at_hand:
        graph.barrier(cuts)
    senders, most_rows = [], 0
    for k, reader in enumerate(readers):
        each = [[own] for own in lots[k]] if at_hand else _senders(scheme, reader)
        senders += [Task(None, call, cuts, "send_rows", k, *blocks) for blocks in each]
        most_rows = max(most_rows, len(each[0]) * int(scheme.problem.layouts[k].counts.max()))
    solved: list[TaskRef] = []
    for stage in range(algorithm.stages):
        if stage:
            senders = [Task(None, call, cuts, "send", stage, own) for own in solved]
            most_rows = scheme.rows // scheme.receivers
        most_bytes = most_rows * algorithm.sent_bytes
        arrived = exchange(graph, "send-keys", senders, scheme.receivers, most_bytes, at_hand)
        graph.bytes_moved += 0 if at_hand else scheme.rows * algorithm.sent_bytes
        contexts: list[Any] = [{}] * len(arrived)
        for _ in range(algorithm.passes(stage)):
            # A slab is read from the exchange's files again, rather than held in between.
            summaries = [
                graph.add("summarise", call, cuts, "summarise", stage, j, slab, contexts[j])
                for j, slab in enumerate(arrived)
            ]
            prefixes = graph.add("prefix", call, cuts, "contexts", stage, *summaries)
            contexts = [graph.add("context", getitem, prefixes, j) for j in range(len(arrived))]
        solved = [
            graph.add("rank", step, cuts, "solve", stage, j, slab, contexts[j])
            for j, slab in enumerate(arrived)
        ]
    yield solved

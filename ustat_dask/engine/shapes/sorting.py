"""The graph of an algorithm that sorts: a sample of the keys, then one exchange per key."""

from collections.abc import Iterator
from operator import getitem
from typing import Any

from dask.task_spec import List, Task, TaskRef

from ..._utils import memory
from ...designs.sorted.scheme import Sorting
from ..exchange import exchange
from ..graph import Graph, call
from ..reading import Readers
from .steps import step


def in_one_task(scheme: Sorting, readers: Readers) -> bool:
    small = scheme.rows * scheme.algorithm.working_bytes <= memory.AT_HAND_BYTES
    # Rows with tags are sorted faster in slabs: they stay in cache, and every core gets some.
    small = small and (not scheme.problem.dependence.tagged or scheme.algorithm.scores_apart > 1)
    return scheme.receivers == 1 or (small and all(reader.at_hand for reader in readers))


def working_memory(scheme: Sorting, readers: Readers) -> int:
    if in_one_task(scheme, readers):
        return scheme.rows * scheme.algorithm.working_bytes
    return max(reader.read_bytes for reader in readers) + scheme.task_bytes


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
    if in_one_task(scheme, readers):
        yield _in_memory(graph, scheme, shared, [reader.whole() for reader in readers])
        return
    layouts, algorithm = scheme.problem.layouts, scheme.algorithm
    sampled = [
        graph.add("sample-keys", call, shared, "sample_keys", k, block, reader.block(block))
        for k, reader in enumerate(readers)
        for block in layouts[k].filled
    ]
    cuts = graph.barrier(graph.add("splitters", call, shared, "cuts", graph.merge(sampled)))
    senders, most_rows = [], 0
    for k, reader in enumerate(readers):
        # Every sender has a parcel for every receiver, so senders are as large as slabs.
        joined = max(
            min(scheme.slab_rows, 2 * memory.BLOCK_BYTES // reader.row_bytes) // reader.block_rows,
            1,
        )
        filled = layouts[k].filled
        for first in range(0, len(filled), joined):
            blocks = map(reader.block, filled[first : first + joined])
            senders.append(Task(None, call, cuts, "send_rows", k, *blocks))
        most_rows = max(most_rows, joined * int(layouts[k].counts.max()))
    solved: list[TaskRef] = []
    for stage in range(algorithm.stages):
        if stage:
            senders = [Task(None, call, cuts, "send", stage, own) for own in solved]
            most_rows = scheme.rows // scheme.receivers
        arrived = exchange(
            graph, "send-keys", senders, scheme.receivers, most_rows * algorithm.sent_bytes
        )
        graph.bytes_moved += scheme.rows * algorithm.sent_bytes
        contexts: list[Any] = [{}] * len(arrived)
        if algorithm.summarises(stage):
            # A slab is read from the exchange's files twice, rather than held in between.
            summaries = [
                graph.add("summarise", call, cuts, "summarise", stage, j, slab)
                for j, slab in enumerate(arrived)
            ]
            prefixes = graph.add("prefix", call, cuts, "contexts", stage, *summaries)
            contexts = [graph.add("context", getitem, prefixes, j) for j in range(len(arrived))]
        if algorithm.probes:
            each = enumerate(zip(arrived, contexts))
            probed = [graph.add("probe", call, cuts, "probe", stage, j, *own) for j, own in each]
            found = graph.add("probe", max, List(*probed))
            contexts = [Task(None, call, cuts, "informed", own, found) for own in contexts]
        solved = [
            graph.add("rank", step, cuts, "solve", stage, j, slab, contexts[j])
            for j, slab in enumerate(arrived)
        ]
    yield solved

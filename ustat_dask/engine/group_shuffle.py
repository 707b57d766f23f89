"""Groups: a sample of the keys, one shuffle, and a task for each set of whole segments.

The patches of a grid hold whole groups already, and so need neither sample nor shuffle.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from dask.task_spec import List, Task

from ..designs.groups.routes import KeySample, Routes, unpacked
from ..samples.keys import Keyed
from ..samples.sample import Sample
from .graph import Graph
from .reading import SampleReader
from .shuffle import shuffle


class Arrivals(NamedTuple):
    """Nodes that give some rows, each batch with the number of its sample."""

    whole: list[Task]
    """Each has whole segments."""
    oversized: list[list[Task]]
    """For each segment that no task could hold, its parts."""


def in_patches(samples: Sequence[Sample]) -> bool:
    return all(own.grid is not None and own.grid.patches is not None for own in samples)


def sample_keys(samples: Sequence[Sample], rate: float, show: bool | None) -> KeySample:
    """The keys of this share of the rows. Nothing else is read, and each table only once."""
    graph, sampled = Graph.over(samples), []
    for sample in {own.table or k: own for k, own in enumerate(samples)}.values():
        keys = Sample(sample.name, sample.keys or sample.fields[:1], True)
        vars(keys)["blocks"] = sample.blocks
        reader, clean = SampleReader(graph, keys), partial(sample.key_cleaner.sampled, rate)
        sampled += [
            graph.add("sample-keys", KeySample, reader.block_by(clean, block))
            for block in range(len(sample.blocks))
        ]
    return graph.run(graph.merge(sampled), "sample the keys", show)


def arrivals(graph: Graph, routes: Routes, readers: Sequence[SampleReader]) -> Arrivals:
    blocks = [
        [own.block_by(own.sample.key_cleaner, block) for block in range(len(own.sample.blocks))]
        for own in readers
    ]
    if in_patches([reader.sample for reader in readers]):
        return Arrivals([_batches([[own] for own in patch]) for patch in zip(*blocks)], [])
    if routes.receivers == 1:
        return Arrivals([_batches(blocks)], [])
    shared = graph.constant("routes", routes)
    senders = [
        Task(None, Routes.cut, shared, k, block) for k, own in enumerate(blocks) for block in own
    ]
    sent = [own.row_bytes + 8 * (2 + (own.sample.tag is not None)) for own in readers]
    graph.bytes_moved += sum(size * own.sample.length for size, own in zip(sent, readers))
    most_bytes = max(size * own.block_rows for size, own in zip(sent, readers))
    in_memory = all(reader.in_memory for reader in readers)
    received = shuffle(graph, "send-groups", senders, routes.receivers, most_bytes, in_memory)
    nodes = [Task(None, unpacked, own) for own in received]
    oversized = {j for receivers in routes.oversized for j in receivers}
    whole = [node for j, node in enumerate(nodes) if j not in oversized]
    return Arrivals(whole, [[nodes[j] for j in own] for own in routes.oversized])


def _batches(blocks: Sequence[Sequence[Task]]) -> Task:
    return Task(None, _numbered, *(List(*own) for own in blocks))


def _numbered(*samples: Sequence[Keyed]) -> list[tuple[int, Keyed]]:
    return [(k, block) for k, blocks in enumerate(samples) for block in blocks]

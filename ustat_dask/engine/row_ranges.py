"""Whole samples in memory, or cut into consecutive runs of rows that stay on the workers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from dask.task_spec import List, Task

from ..samples.layout import Layout
from ..samples.rows import Rows, concatenate, take
from ..samples.sample import Sample
from . import counting
from .graph import Graph
from .reading import SampleReader, as_it_is
from .schedulers import active_client


def gathered(samples: Sequence[Sample], show: bool | None = False) -> list[Rows]:
    """All rows of each sample; no field at all for one that is empty."""
    graph, wholes = Graph.over(samples), []
    for sample in counting.measured(samples, show):
        reader = SampleReader(graph, sample)
        blocks = [graph.add("read", as_it_is, reader.block(b)) for b in range(len(sample.blocks))]
        wholes.append(Task(None, concatenate, List(*blocks)))
    return graph.run(graph.add("gather", list, List(*wholes)), "read rows", show)


def in_turn(sample: Sample) -> Iterator[Rows]:
    """The blocks of a measured sample, brought to the caller one at a time."""
    graph = Graph.over([sample])
    reader = SampleReader(graph, sample)
    for block in range(len(sample.blocks)):
        yield graph.run(graph.add("read", as_it_is, reader.block(block)), "read rows", False)


def dealt(samples: Sequence[Sample], layouts: Sequence[Layout], counts: np.ndarray) -> list[Any]:
    """A future per column of `counts`, with the next so many rows of each sample."""
    graph, partitions = Graph(active_client()), []
    for sample, layout, sizes in zip(samples, layouts, counts):
        reader = SampleReader(graph, sample, layout)
        blocks = [graph.add("read", as_it_is, reader.block(b)) for b in layout.filled]
        edges = np.cumsum([0, *layout.counts[layout.filled]])
        runs = []
        for start, stop in zip(np.cumsum(sizes) - sizes, np.cumsum(sizes)):
            spanned = range(np.searchsorted(edges, start, "right") - 1, edges.searchsorted(stop))
            cuts = [slice(max(start - edges[b], 0), stop - edges[b]) for b in spanned]
            parts = [graph.add("cut", _copied, blocks[b], cut) for b, cut in zip(spanned, cuts)]
            runs.append(Task(None, concatenate, List(*parts)))
        partitions.append(runs)
    return graph.submit(
        [graph.add("deal", list, List(*partition)) for partition in zip(*partitions)], "deal rows"
    )


def _copied(rows: Rows, cut: slice) -> Rows:
    """A view would keep the whole block alive."""
    return take(rows, cut).mapped(np.copy)

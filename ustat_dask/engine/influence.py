"""Each row's influence value, in the rows' stored order.

The last round of a run is repeated with each row's position as its tag. The means and the gradient
are known by then, so every task can tell what it adds to each row, and sends that to the chunk of
the output that holds the row.
"""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from .._utils import memory
from .._utils.sorting import group_by
from .._utils.sums import Added, add_at
from ..designs.scheme import Estimator
from ..samples.rows import Rows
from . import shapes
from .exchange import exchange
from .graph import Graph
from .job import Job
from .parcels import Parcel, Received, Sent
from .reading import Readers

Kept = np.ndarray | str
"""A chunk of sums, or the file that holds it. Its last column counts what each row was sent."""


class _Output(NamedTuple):
    """The tables' rows, end to end, in chunks that each lie in one table."""

    firsts: list[int]
    """Per sample, where its table starts."""
    edges: np.ndarray
    shape: tuple[int, ...]
    """Of one row's values."""
    drops_rows: bool

    @classmethod
    def of(cls, job: Job, shape: tuple[int, ...]) -> "_Output":
        starts = np.cumsum([0, *job.table_lengths])
        step = max(memory.BLOCK_BYTES // (8 * (int(np.prod(shape)) + 1)), 1)
        edges = np.concatenate([*(np.arange(a, b, step) for a, b in pairwise(starts)), starts[-1:]])
        drops_rows = any(sample.omit or sample.part is not None for sample in job.samples)
        return cls([int(starts[table]) for table in job.tables], edges, shape, drops_rows)

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def cut(self, places: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, Parcel]]:
        order, edges = group_by(np.searchsorted(self.edges, places, "right") - 1, len(self.edges))
        for chunk in np.flatnonzero(np.diff(edges)).tolist():
            own = order[edges[chunk] : edges[chunk + 1]]
            yield chunk, [places[own] - self.edges[chunk], values[own]]


class _Folder:
    """Temporary files that last as long as any array refers to them."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(None, "ustat-", dask.config.get("temporary_directory", None))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def load(self, path: str) -> np.ndarray:
        return np.load(path)


def influence_values(job: Job, scheme: Estimator, whole: object) -> list[np.ndarray | da.Array]:
    """One array a table. The job and the scheme tag positions; `whole` is the run's state."""
    graph, output = Graph.over(job.samples), _Output.of(job, scheme.statistic.shape)
    lazy, chunks = not all(sample.in_memory for sample in job.samples), len(output.edges) - 1
    folder = (
        _Folder() if lazy and graph.client is None and chunks > len(job.table_lengths) else None
    )
    path, shared = None if folder is None else folder.path, graph.constant("output", output)
    sums: Sequence[TaskRef | None] = [None] * chunks
    for senders in _senders(
        graph, scheme, whole, shared, job.readers(graph, scheme.problem), output
    ):
        if chunks == 1:
            added = graph.merge([graph.add("influence", _alone, shared, own) for own in senders])
            arrived = [Task(None, getattr, added, "array")]
        else:
            received = exchange(graph, "send-influence", senders, chunks, memory.BLOCK_BYTES)
            arrived = [Task(None, _summed, shared, j, own) for j, own in enumerate(received)]
        totals = [graph.add("influence", _added, old, new, path) for old, new in zip(sums, arrived)]
        graph.barrier(*totals)
        sums = totals
    values = [graph.add("influence", _finished, shared, own, path) for own in sums]
    label = f"{scheme.statistic.name}, influence"
    with ExitStack() as lifetime:
        kept = graph.keep(values, label, job.progress, lifetime, scheme.nanoseconds)
        if lazy:
            lifetime.pop_all()  # the array holds the futures from here on
        elif graph.client is not None:
            kept = graph.client.gather(kept)
    starts = np.searchsorted(output.edges, np.cumsum([0, *job.table_lengths]))
    return [
        _as_lazy(kept[a:b], np.diff(output.edges[a : b + 1]), output.shape, folder)
        if lazy
        else np.concatenate(kept[a:b])
        for a, b in pairwise(starts)
    ]


def _senders(
    graph: Graph,
    scheme: Estimator,
    whole: object,
    shared: TaskRef,
    readers: Readers,
    output: _Output,
) -> Iterator[list[Task]]:
    design, state = graph.constant("design", scheme), graph.constant("state", whole)
    for wave in shapes.waves(graph, scheme, design, readers):
        yield [Task(None, _send_influence, shared, design, part, state) for part in wave]
    if output.drops_rows:  # a row that no tuple drew has the influence 0, and a dropped one none
        yield [
            Task(None, _send_zeros, shared, k, reader.block(block))
            for k, reader in enumerate(readers)
            for block in reader.filled
        ]


def _send_influence(output: _Output, scheme: Estimator, part: object, whole: object) -> Sent:
    influence = scheme.influence(part, whole)
    if not influence:
        return ()
    places = [own.tags.astype(np.int64) + output.firsts[k] for k, own in influence.items()]
    values = [own.sums.mean(axis=1) for own in influence.values()]
    return output.cut(np.concatenate(places), np.concatenate(values))


def _send_zeros(output: _Output, k: int, rows: Rows) -> Sent:
    places = rows[-1].astype(np.int64) + output.firsts[k]
    return output.cut(places, np.zeros((len(places), output.width)))


def _summed(output: _Output, chunk: int, received: Received) -> np.ndarray:
    sums = np.zeros((output.edges[chunk + 1] - output.edges[chunk], output.width + 1))
    for _, (places, values) in received:
        add_at(sums, places.copy(), np.column_stack([values, np.ones(len(values))]))
    return sums


def _alone(output: _Output, sent: Sent) -> Added:
    return Added(_summed(output, 0, [(0, list(parcel)) for _, parcel in sent]))


def _added(before: Kept | None, sums: np.ndarray, folder: str | None) -> Kept:
    return _stored(sums if before is None else sums + _taken(before), folder)


def _finished(output: _Output, kept: Kept, folder: str | None) -> Kept:
    sums = _taken(kept)
    values = np.where((sums[:, -1:] == 0) & output.drops_rows, np.nan, sums[:, :-1])
    return _stored(values.reshape(len(values), *output.shape), folder)


def _stored(array: np.ndarray, folder: str | None) -> Kept:
    if folder is None:
        return array
    path = os.path.join(folder, f"{uuid.uuid4().hex}.npy")
    np.save(path, array)
    return path


def _taken(kept: Kept) -> np.ndarray:
    if not isinstance(kept, str):
        return kept
    array = np.load(kept)
    os.remove(kept)
    return array


def _as_lazy(
    kept: Sequence[object], lengths: np.ndarray, shape: tuple[int, ...], folder: _Folder | None
) -> da.Array:
    """From arrays, futures, or files in the folder."""
    name = f"ustat-influence-{uuid.uuid4().hex}"
    tasks = {}
    for j, own in enumerate(kept):
        key = (name, j, *(0 for _ in shape))
        tasks[key] = own if folder is None else Task(key, folder.load, own)
    return da.Array(tasks, name, (tuple(lengths.tolist()), *((n,) for n in shape)), np.float64)

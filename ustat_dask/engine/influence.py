"""Each row's influence value, in the rows' stored order.

The last round of a run is repeated with each row's position as its tag. The means and the gradient
are known by then, so every task can tell what it adds to each row, and sends that to the chunk of
the output that holds the row.
"""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise
from operator import getitem
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from .._utils import memory
from .._utils.sorting import grouped
from .._utils.sums import Added, add_at
from ..designs.scheme import Estimator
from ..inference.tag_sums import Influence
from ..samples.messages import Received, Sent, dealt
from ..samples.rows import Rows
from .graph import Graph
from .graph_runner import GraphRunner
from .job import Job
from .kept import Folder, Kept, Stored, loaded, stored
from .shuffle import shuffle

if TYPE_CHECKING:
    from distributed import Client

Senders = Iterator[list[Task]]
"""Waves of nodes that give `Sent`."""


class Output(NamedTuple):
    """The tables' rows, end to end, in chunks that each lie in one table."""

    firsts: list[int]
    """Per sample, where its table starts."""
    edges: np.ndarray
    shape: tuple[int, ...]
    """Of one row's values."""
    drops_rows: bool

    @classmethod
    def of(cls, job: Job, shape: tuple[int, ...]) -> "Output":
        starts = np.cumsum([0, *job.table_lengths])
        step = max(memory.BLOCK_BYTES // (8 * (int(np.prod(shape)) + 1)), 1)
        edges = np.concatenate([*(np.arange(a, b, step) for a, b in pairwise(starts)), starts[-1:]])
        drops_rows = any(
            sample.omit or sample.part is not None or sample.is_keyed for sample in job.samples
        )
        return cls([int(starts[table]) for table in job.tables], edges, shape, drops_rows)

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def cut(self, places: np.ndarray, values: np.ndarray) -> Sent:
        chunks = np.searchsorted(self.edges, places, "right") - 1
        arrays, edges = grouped([places - self.edges[chunks], values], chunks, len(self.edges))
        return dealt(dict(zip(("places", "values"), arrays)), edges)


def influence_values(job: Job, scheme: Estimator, whole: object) -> list[np.ndarray | da.Array]:
    """One array a table. The job and the scheme tag positions; `whole` is the run's state."""
    graph, output = job.graph(), Output.of(job, scheme.statistic.shape)
    shared, on = graph.constant("output", output), job.runner(graph, scheme.problem)
    senders = senders_of(on, scheme, whole, shared, output.drops_rows)
    return collected(job, graph, output, senders, scheme.nanoseconds)


def collected(
    job: Job, graph: Graph, output: Output, waves: Senders, nanoseconds: float
) -> list[np.ndarray | da.Array]:
    """What is sent, added up in chunks. Their last column counts what each row was sent."""
    lazy, chunks = not all(sample.in_memory for sample in job.samples), len(output.edges) - 1
    folder = Folder() if lazy and graph.client is None and chunks > len(job.table_lengths) else None
    path, shared = None if folder is None else folder.path, graph.constant("output", output)
    sums: Sequence[TaskRef | None] = [None] * chunks
    for senders in waves:
        if chunks == 1:
            added = graph.merge([graph.add("influence", _alone, shared, own) for own in senders])
            arrived = [Task(None, _array, added)]
        else:
            received = shuffle(graph, "send-influence", senders, chunks, memory.BLOCK_BYTES)
            arrived = [Task(None, _summed, shared, j, own) for j, own in enumerate(received)]
        totals = [graph.add("influence", _added, old, new, path) for old, new in zip(sums, arrived)]
        graph.barrier(*totals)
        sums = totals
    values = [graph.add("influence", _finished, shared, own, path) for own in sums]
    label = f"{job.statistic.name}, influence"
    with ExitStack() as lifetime:
        kept = graph.keep(values, label, job.progress, lifetime, nanoseconds)
        if lazy:
            lifetime.pop_all()  # the array holds the futures from here on
        elif graph.client is not None:
            kept = graph.client.gather(kept)
    starts = np.searchsorted(output.edges, np.cumsum([0, *job.table_lengths]))
    return [
        _as_lazy(kept[a:b], np.diff(output.edges[a : b + 1]), output.shape, folder)
        if lazy
        else np.concatenate([values for (values,) in kept[a:b]])
        for a, b in pairwise(starts)
    ]


def senders_of(
    on: GraphRunner,
    scheme: Estimator,
    whole: object,
    shared: TaskRef,
    drops_rows: bool,
    change: Callable[[Influence], Influence] | None = None,
) -> Senders:
    """`shared` is the key of the `Output`. Any `change` is made to the influence values."""
    design, state = on.shared(scheme), on.constant(whole)
    for wave in scheme.run(on):
        yield [Task(None, _send_influence, shared, design, part, state, change) for part in wave]
    if drops_rows:  # a row that no tuple drew has the influence 0, and a dropped one none
        yield [
            Task(None, _send_zeros, shared, k, on.block(k, block))
            for k, block in on.blocks_of(range(len(on.layouts)))
        ]


def _send_influence(
    output: Output,
    scheme: Estimator,
    part: object,
    whole: object,
    change: Callable[[Influence], Influence] | None,
) -> Sent:
    influence = scheme.influence(part, whole)
    if not influence:
        return {}
    influence = influence if change is None else change(influence)
    places = [own.tags.astype(np.int64) + output.firsts[k] for k, own in influence.items()]
    values = [own.sums.mean(axis=1) for own in influence.values()]
    return output.cut(np.concatenate(places), np.concatenate(values))


def send_rows(output: Output, kept: Stored) -> Sent:
    """Values that are known already, with the sample and the position of each."""
    if not (rows := loaded(kept)) or not len(rows[0]):
        return {}
    samples, positions, values = rows
    return output.cut(positions.astype(np.int64) + np.take(output.firsts, samples), values)


def _send_zeros(output: Output, k: int, rows: Rows) -> Sent:
    places = rows.named["tags"].astype(np.int64) + output.firsts[k]
    return output.cut(places, np.zeros((len(places), output.width)))


def _summed(output: Output, chunk: int, received: Received) -> np.ndarray:
    sums = np.zeros((output.edges[chunk + 1] - output.edges[chunk], output.width + 1))
    if received:
        places, values = received["places"], received["values"]
        add_at(sums, places, np.column_stack([values, np.ones(len(values))]))
    return sums


def _alone(output: Output, sent: Sent) -> Added:
    return Added(_summed(output, 0, {name: own.values for name, own in sent.items()}))


def _array(added: Added) -> np.ndarray:
    return added.array


def _added(before: Stored | None, sums: np.ndarray, folder: str | None) -> Stored:
    return stored(Rows([sums if before is None else sums + _taken(before)]), folder)


def _finished(output: Output, kept: Stored, folder: str | None) -> Stored:
    sums = _taken(kept)
    values = np.where((sums[:, -1:] == 0) & output.drops_rows, np.nan, sums[:, :-1])
    return stored(Rows([values.reshape(len(values), *output.shape)]), folder)


def _taken(kept: Stored) -> np.ndarray:
    (array,) = loaded(kept)
    if isinstance(kept, str):
        os.remove(kept)
    return array


class _WhileOpen(Mapping[Key, object]):
    """Tasks that need a client's futures. Once it has closed, Dask would only miss some key."""

    def __init__(self, tasks: dict[Key, object], client: "Client") -> None:
        self._tasks, self._client = tasks, client

    def __getitem__(self, key: Key) -> object:
        task = self._tasks[key]
        return Task(key, _gone) if self._client.status in ("closing", "closed") else task

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)

    def __reduce__(self) -> tuple[type, tuple[dict[Key, object]]]:
        return dict, (dict(self),)


def _gone() -> None:
    raise ValueError(
        "these influence values lay on the workers, and went when their Client closed; save them "
        "with to_zarr, or compute() them, while it is open"
    )


def _as_lazy(
    kept: Sequence[Kept], lengths: np.ndarray, shape: tuple[int, ...], folder: Folder | None
) -> da.Array:
    """A Dask array of the kept chunks: arrays, futures, or files in the folder."""
    name = f"ustat-influence-{uuid.uuid4().hex}"
    tasks: dict[Any, object] = {}
    for j, own in enumerate(kept):
        key = (name, j, *(0 for _ in shape))
        if folder is not None:
            tasks[key] = Task(key, getitem, Task(None, folder.load, own), 0)
        elif isinstance(own, tuple | str):
            tasks[key] = own[0]
        else:
            tasks[own.key], tasks[key] = own, Task(key, getitem, TaskRef(own.key), 0)
    client = getattr(kept[0], "client", None) if kept else None
    graph = tasks if client is None else _WhileOpen(tasks, client)
    return da.Array(graph, name, (tuple(lengths.tolist()), *((n,) for n in shape)), np.float64)

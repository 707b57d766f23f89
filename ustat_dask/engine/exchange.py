"""All-to-all movement of arrays, on Dask's dataframe shuffle.

What one task sends to another is a parcel: a list of arrays, packed into one binary cell of a
small dataframe. The graph has one task per sender and one per receiver, not one per parcel.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.task_spec import Task

from .graph import Graph, active_client

_LOT_BYTES = 6 * 2**20

Parcel = Sequence[np.ndarray]
Sent = Iterable[tuple[int, Parcel]]
"""Parcels with their receivers."""
Received = list[tuple[int, list[np.ndarray]]]
"""Parcels with their senders, in the order of the senders."""


def exchange(
    graph: Graph, name: str, senders: Sequence[Task], receivers: int, most_bytes: float
) -> list[Task]:
    """Given nodes that yield `Sent`, a node per receiver that yields `Received`.

    `most_bytes` is about the most that one sender sends. Parcels leave the disk only inside the
    task that uses them; if that task sends in turn, give the node a key of its own.
    """
    if receivers == 1 or len(senders) == 1:
        sent = [graph.add(name, _as_dict, sender) for sender in senders]
        return [Task(None, _pick_up, receiver, *sent) for receiver in range(receivers)]
    if active_client() is None:
        frames = _through_disk(graph, name, senders, receivers)
    else:
        frames = _peer_to_peer(graph, name, senders, receivers, math.ceil(most_bytes / _LOT_BYTES))
    return [Task(None, _unpack, frame) for frame in frames]


def _as_dict(sent: Sent) -> dict[int, Parcel]:
    return dict(sent)


def _pick_up(receiver: int, *sent: dict[int, Parcel]) -> Received:
    return [(s, list(parcels[receiver])) for s, parcels in enumerate(sent) if receiver in parcels]


def _shuffle(keys: list[Any], outputs: int, method: str) -> tuple[dict[Any, Any], list[Any]]:
    """Dask's tasks for a shuffle of the frames under `keys`, and the keys of its outputs."""
    import dask.dataframe as dd  # slow to import, and most runs never shuffle

    # Dask hashes the graph it is given, so it gets stand-ins for the real tasks.
    stand_ins = {key: Task(key, _pack, 0, ()) for key in keys}
    frame = dd.from_graph(stand_ins, _pack(0, ()), [None] * (len(keys) + 1), keys, "ustat-parcels")
    frame = frame.set_index("receiver", divisions=list(range(outputs + 1)), shuffle_method=method)
    frame = frame.optimize(fuse=False)
    tasks = {key: task for key, task in frame.__dask_graph__().items() if key not in stand_ins}
    return tasks, frame.__dask_keys__()


def _peer_to_peer(
    graph: Graph, name: str, senders: Sequence[Task], receivers: int, lots: int
) -> list[Any]:
    """A sender is one task that hands over a few small frames, as each is copied many times."""
    keys = [graph.key(f"pack-{name}") for _ in range(len(senders) * lots)]
    tasks, outputs = _shuffle(keys, receivers, "p2p")
    barrier = tasks.pop(
        next(k for k, task in tasks.items() if getattr(task, "block_fusion", False))
    )
    transfers = sorted(barrier.dependencies)
    renamed = {}
    for s, sender in enumerate(senders):
        own = transfers[s * lots : (s + 1) * lots]
        sending = graph.add(name, _send, [_fused(tasks, key) for key in own], s, sender)
        renamed.update(dict.fromkeys(own, sending.key))
    graph.tasks[barrier.key] = barrier.substitute(renamed)
    return [_fused(tasks, key) for key in outputs]


def _send(transfers: Sequence[Task], sender: int, sent: Sent) -> Any:
    parcels = iter(sent)
    for number, transfer in enumerate(transfers, 1):
        (key,) = transfer.dependencies
        lot = parcels if number == len(transfers) else _one_lot(parcels)
        run = transfer({key: _pack(sender, lot)})
    _release_pages()
    return run


def _one_lot(parcels: Iterator[tuple[int, Parcel]]) -> Sent:
    size = 0
    while size < _LOT_BYTES and (item := next(parcels, None)) is not None:
        size += sum(array.nbytes for array in item[1])
        yield item


def _release_pages() -> None:
    """Arrow keeps freed pages until it is next used. A worker they pause would never resume."""
    pa.default_memory_pool().release_unused()


def _through_disk(graph: Graph, name: str, senders: Sequence[Task], receivers: int) -> list[Any]:
    keys = [graph.key(f"pack-{name}") for _ in senders]
    # With fewer outputs than inputs, the shuffle would first concatenate inputs.
    tasks, outputs = _shuffle(keys, max(receivers, len(senders)), "disk")
    tasks.update({k: Task(k, _pack, s, sender) for s, (k, sender) in enumerate(zip(keys, senders))})
    core = {key: tasks.pop(key) for key, task in list(tasks.items()) if isinstance(task, tuple)}
    graph.tasks.update(core)
    for key, (function, *arguments) in core.items():
        if hasattr(function, "tempdir"):
            graph.on_disk.append(partial(_spill_to, graph, key))
        elif isinstance(arguments[0], tuple) and arguments[0] in tasks:
            graph.tasks[arguments[0]] = _fused(tasks, arguments[0])
    return [_fused(tasks, key) for key in outputs[:receivers]]


def _spill_to(graph: Graph, key: Any, folder: str) -> None:
    """Left alone, the disk shuffle buffers 1 GB and keeps its files until Python exits."""
    (store,) = graph.tasks[key]
    store.tempdir, store.buffer = folder, False


def _fused(tasks: dict[Any, Any], key: Any) -> Any:
    """One task for a key and everything in `tasks` that it needs."""
    chain, todo = {}, [key]
    while todo:
        task = tasks[todo.pop()]
        chain[task.key] = task
        todo += [k for k in task.dependencies if k in tasks and k not in chain]
    return Task.fuse(*chain.values())


def _pack(sender: int, sent: Sent) -> pd.DataFrame:
    """A cell holds a header's length, the header (types and shapes), then the arrays' bytes."""
    # Arrow's allocator reuses its pages, which makes this copy several times cheaper.
    stream = pa.BufferOutputStream()
    receivers, ends = [], [0]
    for receiver, parcel in sent:
        header = json.dumps([(array.dtype.str, array.shape) for array in parcel]).encode()
        stream.write(len(header).to_bytes(8, "little"))
        for part in (np.frombuffer(header, np.uint8), *parcel):
            stream.write(part.reshape(-1).view(np.uint8))
            stream.write(bytes(-part.nbytes % 8))
        receivers.append(receiver)
        ends.append(stream.tell())
    buffers = [None, pa.py_buffer(np.array(ends, np.int64)), stream.getvalue()]
    cells = pa.Array.from_buffers(pa.large_binary(), len(receivers), buffers)
    return pd.DataFrame(
        {
            "receiver": np.array(receivers, np.int64),
            "sender": np.full(len(receivers), sender),
            "cell": pd.arrays.ArrowExtensionArray(cells),
        },
        copy=False,
    )


def _unpack(frame: pd.DataFrame) -> Received:
    _release_pages()
    received = []
    for sender, scalar in zip(frame["sender"].tolist(), pa.array(frame["cell"])):
        cell = memoryview(scalar.as_buffer())
        offset = 8 + int.from_bytes(cell[:8], "little")
        parcel = []
        for dtype, shape in json.loads(bytes(cell[8:offset])):
            offset += -offset % 8
            parcel.append(np.frombuffer(cell, dtype, math.prod(shape), offset).reshape(shape))
            offset += parcel[-1].nbytes
        received.append((sender, parcel))
    return sorted(received, key=lambda item: item[0])

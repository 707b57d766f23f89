"""All-to-all movement of arrays, on Dask's dataframe shuffle.

What one task sends to another is a parcel: a list of arrays, packed into one binary cell of a
small dataframe. The graph has one task per sender and one per receiver, not one per parcel.
"""

import json
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import Task

from .graph import Graph, active_client

Parcel = Sequence[np.ndarray]
Sent = Iterable[tuple[int, Parcel]]
"""Parcels with their receivers."""
Received = list[tuple[int, list[np.ndarray]]]
"""Parcels with their senders, in the order of the senders."""


def exchange(graph: Graph, name: str, senders: Sequence[Task], receivers: int) -> list[Task]:
    """Given nodes that yield `Sent`, a node per receiver that yields `Received`."""
    if receivers == 1 or len(senders) == 1:
        sent = [graph.add(name, _as_dict, sender) for sender in senders]
        return [Task(None, _pick_up, receiver, *sent) for receiver in range(receivers)]
    return [Task(None, _unpack, node) for node in _shuffle(graph, name, senders, receivers)]


def _as_dict(sent: Sent) -> dict[int, Parcel]:
    return dict(sent)


def _pick_up(receiver: int, *sent: dict[int, Parcel]) -> Received:
    return [(s, list(parcels[receiver])) for s, parcels in enumerate(sent) if receiver in parcels]


def _shuffle(graph: Graph, name: str, senders: Sequence[Task], receivers: int) -> list[Any]:
    import dask.dataframe as dd  # slow to import, and most runs never shuffle

    method = "disk" if active_client() is None else "p2p"
    # The disk shuffle would first concatenate the senders down to the number of receivers.
    outputs = max(receivers, len(senders)) if method == "disk" else receivers
    keys = [graph.key(f"pack-{name}") for _ in senders]
    # Dask hashes the graph it is given, so it gets stand-ins for the real tasks.
    stand_ins = {key: Task(key, _pack, 0, ()) for key in keys}
    frame = dd.from_graph(stand_ins, _pack(0, ()), [None] * (len(keys) + 1), keys, "ustat-parcels")
    divisions = list(range(outputs + 1))
    frame = frame.set_index("receiver", divisions=divisions, shuffle_method=method)
    frame = frame.optimize(fuse=False)
    tasks = dict(frame.__dask_graph__())
    tasks.update({k: Task(k, _pack, s, sender) for s, (k, sender) in enumerate(zip(keys, senders))})
    (_adopt_disk if method == "disk" else _adopt_p2p)(graph, name, tasks)
    return [_fused(tasks, key) for key in frame.__dask_keys__()[:receivers]]


def _adopt_p2p(graph: Graph, name: str, tasks: dict[Any, Any]) -> None:
    """Move the shuffle's core into the graph. A sender is one task, so parcels never queue."""
    (barrier,) = (task for task in tasks.values() if getattr(task, "block_fusion", False))
    renamed = {key: graph.key(name) for key in sorted(barrier.dependencies)}
    for key, new in renamed.items():
        graph.tasks[new] = _fused(tasks, key, new)
    graph.tasks[barrier.key] = tasks.pop(barrier.key).substitute(renamed)
    for key in [key for key, task in tasks.items() if barrier.key in task.dependencies]:
        graph.tasks[key] = tasks.pop(key)


def _adopt_disk(graph: Graph, name: str, tasks: dict[Any, Any]) -> None:
    core = {key: tasks.pop(key) for key, task in list(tasks.items()) if isinstance(task, tuple)}
    graph.tasks.update(core)
    for key, (function, *arguments) in core.items():
        if hasattr(function, "tempdir"):
            graph.on_disk.append(partial(_spill_to, graph, key))
        elif isinstance(arguments[0], tuple) and arguments[0] in tasks:
            graph.tasks[arguments[0]] = _fused(tasks, arguments[0])


def _spill_to(graph: Graph, key: Any, folder: str) -> None:
    """Left alone, the disk shuffle buffers 1 GB and keeps its files until Python exits."""
    (store,) = graph.tasks[key]
    store.tempdir, store.buffer = folder, False


def _fused(tasks: dict[Any, Any], key: Any, new_key: Any = None) -> Any:
    """One task for a key and everything in `tasks` that it needs."""
    chain, todo = {}, [key]
    while todo:
        task = tasks[todo.pop()]
        chain[task.key] = task
        todo += [k for k in task.dependencies if k in tasks and k not in chain]
    return Task.fuse(*chain.values(), key=new_key)


def _pack(sender: int, sent: Sent) -> pd.DataFrame:
    receivers, cells = [], []
    for receiver, parcel in sent:
        header = json.dumps([(array.dtype.str, array.shape) for array in parcel]).encode()
        parts: list[Any] = [_padded(header + b"\n")]
        for array in parcel:
            parts += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % 8)]
        receivers.append(receiver)
        cells.append(b"".join(parts))
    return pd.DataFrame(
        {
            "receiver": np.array(receivers, np.int64),
            "sender": np.full(len(cells), sender),
            "cell": pd.Series(cells, dtype=object),
        }
    )


def _padded(header: bytes) -> bytes:
    return b" " * (-len(header) % 8) + header


def _unpack(frame: pd.DataFrame) -> Received:
    received = []
    for sender, cell in zip(frame["sender"].tolist(), frame["cell"].tolist()):
        offset = cell.index(b"\n") + 1
        parcel = []
        for dtype, shape in json.loads(cell[:offset]):
            parcel.append(np.frombuffer(cell, dtype, math.prod(shape), offset).reshape(shape))
            offset += parcel[-1].nbytes + -parcel[-1].nbytes % 8
        received.append((sender, parcel))
    return sorted(received, key=lambda item: item[0])

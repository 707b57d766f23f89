"""A shuffle on a cluster, by Dask's peer-to-peer shuffle. A message is a value in a dataframe."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.task_spec import GraphNode, Task, TaskRef
from dask.typing import Key

from .._utils import compat
from .._utils.messages import warn
from ..samples.messages import Message, Received, Sent, joined, messages
from .graph import Graph
from .message_bytes import pack, unpack

_BATCH_BYTES = 6 * 2**20


def peer_to_peer(
    graph: Graph, name: str, senders: Sequence[Task], receivers: int, most_bytes: float
) -> list[Task]:
    """A sender is one task that hands over a few small frames, as each is copied many times.

    That takes an edit of Dask's graph. If the graph is not as expected, it is left as it is.
    """
    batches = max(math.ceil(most_bytes / _BATCH_BYTES), 1)
    keys = [graph.key(f"pack-{name}") for _ in range(len(senders) * batches)]
    tasks, outputs = _shuffle(keys, receivers)
    shuffle = compat.peer_shuffle(tasks, keys, outputs)
    if shuffle is None:
        return _unedited(graph, name, senders, receivers)
    renamed: dict[Key, Key | GraphNode] = {}
    for s, sender in enumerate(senders):
        own = shuffle.transfers[s * batches : (s + 1) * batches]
        sending = graph.add(name, _send, own, s, sender)
        renamed.update({transfer.key: sending.key for transfer in own})
    graph.tasks[shuffle.barrier.key] = shuffle.barrier.substitute(renamed)
    return [Task(None, _from_frame, output) for output in shuffle.outputs]


def _unedited(graph: Graph, name: str, senders: Sequence[Task], receivers: int) -> list[Task]:
    warn(
        "this version of Dask builds its shuffle in a way that ustat_dask does not know, so "
        "shuffles take more time and memory; the results are the same"
    )
    frames = [
        graph.add(name, _as_frame, s, Task(None, messages, own)) for s, own in enumerate(senders)
    ]
    tasks, outputs = _shuffle([frame.key for frame in frames], receivers)
    graph.tasks.update(tasks)
    return [Task(None, _from_frame, TaskRef(key)) for key in outputs]


def _shuffle(keys: Sequence[Key], outputs: int) -> tuple[compat.Tasks, list[Key]]:
    """Dask's tasks for a shuffle of the frames under `keys`, and the keys of its outputs."""
    import dask.dataframe as dd  # slow to import, and most runs never shuffle

    # Dask hashes the graph it is given, so it gets stand-ins for the real tasks.
    stand_ins = {key: Task(key, _as_frame, 0, ()) for key in keys}
    divisions = [None] * (len(keys) + 1)
    frame = dd.from_graph(stand_ins, _as_frame(0, ()), divisions, keys, "ustat-messages")
    frame = frame.set_index("receiver", divisions=list(range(outputs + 1)), shuffle_method="p2p")
    frame = frame.optimize(fuse=False)
    tasks = {key: task for key, task in frame.__dask_graph__().items() if key not in stand_ins}
    return compat.as_nodes(tasks, outside=keys), frame.__dask_keys__()


def _send(transfers: Sequence[Task], sender: int, sent: Sent) -> object:
    left = messages(sent)
    for number, transfer in enumerate(transfers, 1):
        (key,) = transfer.dependencies
        batch = left if number == len(transfers) else _one_batch(left)
        run = transfer({key: _as_frame(sender, batch)})
    _release_pages()
    return run


def _one_batch(left: Iterator[tuple[int, Message]]) -> Iterator[tuple[int, Message]]:
    size = 0
    while size < _BATCH_BYTES and (item := next(left, None)) is not None:
        size += sum(array.nbytes for array in item[1].values())
        yield item


def _release_pages() -> None:
    """Arrow keeps freed pages until it is next used. A worker they pause would never resume."""
    pa.default_memory_pool().release_unused()


def _as_frame(sender: int, sent: Iterable[tuple[int, Message]]) -> pd.DataFrame:
    # Arrow's allocator reuses its pages, which makes this copy several times cheaper.
    stream = pa.BufferOutputStream()
    receivers, ends = [], [0]
    for receiver, message in sent:
        pack(message, stream.write)
        receivers.append(receiver)
        ends.append(stream.tell())
    buffers = [None, pa.py_buffer(np.array(ends, np.int64)), stream.getvalue()]
    payloads = pa.Array.from_buffers(pa.large_binary(), len(receivers), buffers)
    return pd.DataFrame(
        {
            "receiver": np.array(receivers, np.int64),
            "sender": np.full(len(receivers), sender),
            "payload": pd.arrays.ArrowExtensionArray(payloads),
        },
        copy=False,
    )


def _from_frame(frame: pd.DataFrame) -> Received:
    _release_pages()
    payloads = pa.array(frame["payload"])
    in_order = np.argsort(frame["sender"].to_numpy()).tolist()
    return joined(unpack(memoryview(payloads[at].as_buffer())) for at in in_order)

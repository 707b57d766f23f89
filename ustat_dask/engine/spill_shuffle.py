"""A shuffle on one machine. Each sender writes a file, and each receiver reads its part of all.

A file begins with the start and end of each receiver's message. It lasts for one stage of a run.
"""

import os
from collections.abc import Sequence

import numpy as np
from dask.task_spec import List, Task

from ..samples.messages import Received, Sent, joined, messages
from .graph import Graph
from .message_bytes import pack, unpack

_ENTRY_BYTES = 16


def through_files(
    graph: Graph, name: str, senders: Sequence[Task], sources: Sequence[slice]
) -> list[Task]:
    (_, number), receivers = graph.key("shuffle"), len(sources)
    files = [
        graph.add(name, _write, graph.spill_folder(), f"{number}-{s}.messages", receivers, sender)
        for s, sender in enumerate(senders)
    ]
    paths = graph.add("spilled", tuple, List(*files))
    return [Task(None, _read, paths, receiver, own) for receiver, own in enumerate(sources)]


def _write(folder: str, name: str, receivers: int, sent: Sent) -> str:
    path, spans = os.path.join(folder, name), np.zeros((receivers, 2), np.int64)
    with open(path, "wb") as file:
        file.seek(spans.nbytes)
        for receiver, message in messages(sent):
            start = file.tell()
            pack(message, file.write)
            spans[receiver] = start, file.tell()
        file.seek(0)
        file.write(spans.data)
    return path


def _read(paths: Sequence[str], receiver: int, sources: slice) -> Received:
    received = []
    for path in paths[sources]:
        with open(path, "rb") as file:
            file.seek(receiver * _ENTRY_BYTES)
            start, stop = np.frombuffer(file.read(_ENTRY_BYTES), np.int64).tolist()
            if stop:
                file.seek(start)
                received.append(unpack(memoryview(file.read(stop - start))))
    return joined(received)

"""What the tasks of a shuffle send to each other: parts of some arrays by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .rows import join

Message = Mapping[str, np.ndarray]
"""What one task sends to another."""
Received = Message
"""All that a task is sent. The arrays of one name are joined, in the order of their senders."""


class Dealt(NamedTuple):
    """An array, and the run of its entries that each of some receivers gets."""

    values: np.ndarray
    receivers: np.ndarray
    """Distinct and rising."""
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> "Dealt":
        """From the runs of all receivers, of which any may be empty."""
        receivers = np.flatnonzero(stops > starts)
        return cls(values, receivers, starts[receivers], stops[receivers])


Sent = Mapping[str, Dealt]


def dealt(arrays: Message, edges: np.ndarray, prefix: str = "") -> dict[str, Dealt]:
    """Receiver j gets the entries between edges j and j + 1, under names with this prefix."""
    runs = Dealt.of(edges, edges[:-1], edges[1:])
    return {prefix + name: runs._replace(values=own) for name, own in arrays.items()}


def messages(sent: Sent) -> Iterator[tuple[int, Message]]:
    """Each receiver that gets anything, with its message. That has every name."""
    receivers = np.unique(np.concatenate([np.zeros(0, int), *(o.receivers for o in sent.values())]))
    runs = np.zeros((len(receivers), len(sent), 2), np.int64)
    for column, own in zip(runs.swapaxes(0, 1), sent.values()):
        column[np.searchsorted(receivers, own.receivers)] = np.column_stack([own.starts, own.stops])
    for receiver, spans in zip(receivers.tolist(), runs.tolist()):
        yield receiver, {n: own.values[a:b] for (n, own), (a, b) in zip(sent.items(), spans)}


def joined(parts: Iterable[Message]) -> dict[str, np.ndarray]:
    """The arrays of each name, one after the other."""
    by_name: dict[str, list[np.ndarray]] = {}
    for part in parts:
        for name, values in part.items():
            by_name.setdefault(name, []).append(values)
    return {name: join(own) for name, own in by_name.items()}

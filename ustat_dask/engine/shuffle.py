"""All-to-all movement of arrays: through spill files locally, and Dask's shuffle on a cluster.

What one task sends to another is a message: some arrays by name. The graph has one task per sender
and one per receiver, not one per message.
"""

from collections.abc import Sequence

from dask.task_spec import Task

from ..samples.rows import Message, Received, Sent
from .graph import Graph
from .peer_shuffle import peer_to_peer
from .spill_shuffle import through_files


def shuffle(
    graph: Graph,
    name: str,
    senders: Sequence[Task],
    receivers: int,
    most_bytes: float,
    in_memory: bool = False,
) -> list[Task]:
    """A node per receiver that yields `Received`, from nodes that yield `Sent`.

    `most_bytes` is about the most that one sender sends. Messages leave the disk only inside the
    task that uses them; if that task sends in turn, give the node a key of its own. Rows that
    are `in_memory` fit in memory, so their messages stay there.
    """
    if receivers == 1 or len(senders) == 1 or in_memory:
        sent = [graph.add(name, _as_dict, sender) for sender in senders]
        return [Task(None, _pick_up, receiver, *sent) for receiver in range(receivers)]
    if graph.client is None:
        return through_files(graph, name, senders, receivers)
    return peer_to_peer(graph, name, senders, receivers, most_bytes)


def _as_dict(sent: Sent) -> dict[int, Message]:
    return dict(sent)


def _pick_up(receiver: int, *sent: dict[int, Message]) -> Received:
    return [(s, messages[receiver]) for s, messages in enumerate(sent) if receiver in messages]

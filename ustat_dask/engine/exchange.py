"""All-to-all movement of arrays: through spill files locally, and Dask's shuffle on a cluster.

What one task sends to another is a parcel: some arrays by name. The graph has one task per sender
and one per receiver, not one per parcel.
"""

from collections.abc import Sequence

from dask.task_spec import Task

from ..samples.rows import Parcel, Received, Sent
from .graph import Graph
from .peer_exchange import peer_to_peer
from .spill_exchange import through_files


def exchange(
    graph: Graph,
    name: str,
    senders: Sequence[Task],
    receivers: int,
    most_bytes: float,
    at_hand: bool = False,
) -> list[Task]:
    """Given nodes that yield `Sent`, a node per receiver that yields `Received`.

    `most_bytes` is about the most that one sender sends. Parcels leave the disk only inside the
    task that uses them; if that task sends in turn, give the node a key of its own. Rows that
    are `at_hand` fit in memory, so their parcels stay there.
    """
    if receivers == 1 or len(senders) == 1 or at_hand:
        sent = [graph.add(name, _as_dict, sender) for sender in senders]
        return [Task(None, _pick_up, receiver, *sent) for receiver in range(receivers)]
    if graph.client is None:
        return through_files(graph, name, senders, receivers)
    return peer_to_peer(graph, name, senders, receivers, most_bytes)


def _as_dict(sent: Sent) -> dict[int, Parcel]:
    return dict(sent)


def _pick_up(receiver: int, *sent: dict[int, Parcel]) -> Received:
    return [(s, parcels[receiver]) for s, parcels in enumerate(sent) if receiver in parcels]

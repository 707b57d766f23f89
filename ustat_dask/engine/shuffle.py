"""All-to-all movement of arrays: through spill files locally, and Dask's shuffle on a cluster.

The graph has one task per sender and one per receiver, not one per message. Where the messages
would be many and small, they go by way of relays.
"""

from collections.abc import Sequence

from dask.task_spec import Task

from ..samples.messages import Message, Received, Sent, joined, messages
from .graph import Graph
from .peer_shuffle import peer_to_peer
from .reading import as_it_is
from .relays import Relays
from .spill_shuffle import through_files

_LEAST_RELAYED, _SMALL_MESSAGE_BYTES = 64, 2**14
"""To handle a message takes about as long as to move so many bytes once more."""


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
    are_many = min(len(senders), receivers) > _LEAST_RELAYED
    if not are_many or most_bytes > _SMALL_MESSAGE_BYTES * receivers:
        return _direct(graph, name, senders, [slice(None)] * receivers, most_bytes)
    relays = Relays.of(len(senders), receivers)
    bundles = [Task(None, Relays.bundled, relays, s, own) for s, own in enumerate(senders)]
    arrived = _direct(graph, name, bundles, relays.senders_of_relays, most_bytes)
    passed = [Task(None, relays.passed_on, graph.add("relay", as_it_is, own)) for own in arrived]
    return _direct(graph, "pass-on", passed, relays.relays_of_receivers, most_bytes)


def _direct(
    graph: Graph, name: str, senders: Sequence[Task], sources: Sequence[slice], most_bytes: float
) -> list[Task]:
    """`sources` has, for each receiver, the senders that may have anything for it."""
    if graph.client is None:
        return through_files(graph, name, senders, sources)
    return peer_to_peer(graph, name, senders, len(sources), most_bytes)


def _as_dict(sent: Sent) -> dict[int, Message]:
    return dict(messages(sent))


def _pick_up(receiver: int, *sent: dict[int, Message]) -> Received:
    return joined(own[receiver] for own in sent if receiver in own)

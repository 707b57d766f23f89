"""A deal: one exchange, then one task for each hand. Later rounds find the hands where they are."""

from collections.abc import Iterator

from dask.task_spec import Task, TaskRef

from ...designs.scheme import Dealing
from ...samples.rows import Rows
from ..exchange import exchange
from ..graph import Graph, call
from ..kept import fetched, loaded, stored
from ..parcels import Received
from ..reading import Readers
from .steps import step


def waves(
    graph: Graph, scheme: Dealing, shared: TaskRef, readers: Readers
) -> Iterator[list[TaskRef]]:
    whole = [reader.whole() for k, reader in enumerate(readers) if k not in scheme.dealt]
    known: TaskRef | None = None
    hands = [fetched(graph, own) for own in (graph.carried.results if graph.carried else ())]
    for left in reversed(range(scheme.passes)):
        if not (hands and graph.carried):  # with nowhere to keep them, they are dealt again
            hands = _dealt(graph, scheme, shared, readers)
        states = [
            graph.add("tuples", step, shared, "evaluate", j, known, hand, *whole)
            for j, hand in enumerate(hands)
        ]
        if left:
            learnt = graph.add("learn", step, shared, "learn", known, graph.merge(states))
            known = graph.barrier(learnt, *graph.holding)
    yield states


def _dealt(graph: Graph, scheme: Dealing, shared: TaskRef, readers: Readers) -> list[Task]:
    problem, at_hand = scheme.problem, all(readers[k].at_hand for k in scheme.dealt)
    senders = [
        Task(None, call, shared, "deal", k, block, readers[k].shared_block(block))
        for k in scheme.dealt
        for block in readers[k].filled
    ]
    most_bytes = max(readers[k].block_bytes for k in scheme.dealt)
    arrived = exchange(graph, "deal-rows", senders, scheme.hands, most_bytes, at_hand)
    if not at_hand:
        graph.bytes_moved += sum(problem.sizes[k] * problem.row_bytes[k] for k in scheme.dealt)
    hands = [Task(None, _picked_up, shared, j, own) for j, own in enumerate(arrived)]
    if graph.carried is None:
        return hands
    on_disk = graph.client is None and not at_hand and scheme.hands > 1
    folder = graph.carried_folder() if on_disk else None
    graph.holding = [graph.add("hand", stored, hand, folder) for hand in hands]
    return [Task(None, loaded, ref) for ref in graph.holding]


def _picked_up(scheme: Dealing, hand: int, received: Received) -> Rows:
    return scheme.picked_up(hand, [parcel for _, parcel in received])


def working_memory(scheme: Dealing, readers: Readers) -> int:
    dealing = max(readers[k].read_bytes + 2 * readers[k].block_bytes for k in scheme.dealt)
    return max(dealing, scheme.task_bytes)

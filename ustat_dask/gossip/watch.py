"""The client's part in a run on actors: it starts the nodes, watches, and collects."""

import time
from collections.abc import Callable, Mapping
from itertools import count

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._utils.messages import counted, listed, warn
from ..engine.progress import Draw
from .actors import Actors
from .holdings import named
from .network import Network
from .node import Orders, Status
from .pairs import Pairs
from .programs import Program
from .result import Outcome
from .row_store import RowStore

_POLL_SECONDS = 0.1


def conduct(
    actors: Actors,
    network: Network,
    pairs: Pairs,
    program: Callable[[RowStore, Network], Program] | None,
    marks: np.ndarray,
    seed: int,
    draw: Draw,
    ends: bool,
    masked: bool = False,
) -> Outcome:
    """Lost nodes take shares and visitors with them, so the survivors start again without them.

    If the program `ends`, the last mark is only a cap. `masked` nodes start with fresh masks, and
    one that is left with a single neighbour gets a second.
    """
    traffic = np.zeros(2, np.int64)
    for epoch in count():
        homes = actors.homes
        lost = sorted(set(range(len(network))) - set(homes))
        left = network.without(lost).with_two_neighbours() if masked else network.without(lost)
        orders = Orders(epoch, left, homes, pairs, program, marks, seed)
        actors.ask("prepare", lambda _, orders=orders: (orders,))  # type: ignore[misc]
        actors.ask("start")
        statuses = _until_over(actors, len(homes), draw)
        traffic += np.sum(
            [(s.messages, s.bytes_sent) for s in statuses.values()], axis=0, dtype=int
        )
        traces = actors.ask("traces") if len(actors.homes) == len(homes) else {}
        endings = actors.ask("endings") if ends and traces else {}
        if len(traces) == len(actors.homes) == len(homes):
            break
    some = next(iter(traces.values()))
    trace = np.stack([traces.get(k, np.full_like(some, np.nan)) for k in range(len(network))], 1)
    if lost:
        _warn_of_loss(orders.network, lost, program is None)
    outcome = Outcome(trace, marks, int(traffic[0]), int(traffic[1]), lost)
    if not ends:
        return outcome
    # Under a global clock no node counts calls.
    steps = sum(s.calls for s in statuses.values()) or max(own.tick for own in endings.values())
    return outcome.ended(steps, endings)


def _until_over(actors: Actors, nodes: int, draw: Draw) -> dict[int, Status]:
    """The last that was heard of each node, when all are done or one is lost."""
    heard: dict[int, Status] = {}
    reached, since, pause, finished = 0.0, time.monotonic(), 0.005, False
    while len(actors.homes) == nodes:
        heard |= actors.ask("statuses")
        for k, status in heard.items():
            if status.error is not None:
                raise named(status.error, actors.labels[k]) from status.error
        if finished:  # asked once more, the counts include the very last answers
            break
        finished = all(s.done and not s.computing for s in heard.values())
        progress = sum(status.progress + status.work for status in heard.values())
        if progress > reached:
            reached, since = progress, time.monotonic()
        elif time.monotonic() - since > actors.timeout and len(actors.homes) == nodes:
            actors.drop(_culprits(heard))
        draw(min(status.progress for status in heard.values()))
        time.sleep(0 if finished else pause)
        pause = min(1.5 * pause, _POLL_SECONDS)
    return heard


def _culprits(statuses: Mapping[int, Status]) -> list[int]:
    """The nodes that cause a standstill: those stuck in the kernel, or last in a wait chain."""
    if stuck := [k for k, status in statuses.items() if status.computing]:
        return stuck
    chain = [next(k for k, status in statuses.items() if not status.done)]
    while (awaited := statuses[chain[-1]].awaits) is not None and awaited not in chain:
        chain.append(awaited)
    return chain[-1:]


def _warn_of_loss(network: Network, lost: list[int], has_master: bool) -> None:
    parts = 1 if has_master else connected_components(network.adjacency)[0] - len(lost)
    meaning = "the rows of the survivors"
    if parts > 1:
        meaning = f"the rows of a node's own part of the network, which fell into {parts} parts"
    warn(
        f"gossip lost {counted(len(lost), 'node')} ({listed(network.labels[k] for k in lost)}). "
        f"The others started again, and their estimates are of {meaning}."
    )

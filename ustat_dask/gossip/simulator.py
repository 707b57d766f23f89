"""A whole network in one process.

Where a visitor goes does not depend on any value. So a batch of steps takes three tight passes:
move the visitors, evaluate the kernel on all their meetings at once, and update the shares.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._utils.jit import compiled
from ..engine.progress import Draw
from ..tuples.contract import width_of
from . import master, rules
from .holdings import named, on_node
from .network import Network
from .pairs import Pairs, Side
from .programs import Program, State
from .result import Outcome, marks_of
from .row_store import RowStore
from .rules import Rule

_SEEN_VALUES = 2**18
_REMEMBERED_VALUES = 2**22


def _stretches(
    network: Network, rule: Rule, seed: int, marks: np.ndarray, most: int
) -> Iterator[tuple[int, np.ndarray, bool]]:
    """The schedule in runs of edges: the place of the first, and whether a mark ends the run."""
    ends = iter((marks * rule.edges_per_step).tolist())
    end = next(ends)
    for first, edges in network.schedule(seed, int(marks[-1]) * rule.edges_per_step):
        while len(edges):
            count = min(len(edges), end - first, most)
            yield first, edges[:count], first + count == end
            first, edges = first + count, edges[count:]
            end = next(ends, end) if first == end else end


def estimates(
    rule: Rule, pairs: Pairs, store: RowStore, network: Network, steps: int, seed: int, draw: Draw
) -> Outcome:
    rules.check_edges(rule, len(network.edges))
    n, nodes = len(network), np.arange(len(network))
    observe = _observer(pairs, store, network, steps)
    origins, draw_indices = np.tile(nodes, (2, 1)), np.tile(np.array([[1], [0]]), n)
    counts, ticks = np.zeros(n, np.int64), np.zeros(n, np.int64)
    if rule.visitors:
        left, right = draw_indices if rule.visitors == 2 else draw_indices[::-1]
        first = [nodes, left, nodes, right]
        shares, seen = np.zeros((n, pairs.width)), observe(np.array(first), nodes)
    else:
        shares = seen = _blaming(lambda at: pairs.within(store, nodes[at]), nodes, network)
    marks = marks_of(steps, n * width_of(pairs.kernel))
    sizes, sent, trace = store.visitor_bytes(pairs.windows), 0, []
    most, met = max(_SEEN_VALUES // pairs.width // 2, 1), seen[:0]
    for first_edge, edges, marked in _stretches(network, rule, seed, marks, most):
        if rule.visitors:
            meetings, moved = _travel(rule, first_edge, edges, origins, draw_indices, counts, sizes)
            met, sent = observe(meetings, edges.ravel()), sent + moved
        _update(rule, first_edge, edges, shares, seen, ticks, met)
        tick = (first_edge + len(edges)) // rule.edges_per_step
        if marked:
            trace.append(pairs.estimate(_at(rule, shares, seen, ticks, tick)))
        draw(tick / steps)
    messages = 2 * steps * rule.edges_per_step
    return Outcome(np.array(trace), marks, messages, sent + messages * rule.mixes * 8 * pairs.width)


def _observer(
    pairs: Pairs, store: RowStore, network: Network, steps: int
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function from the blocks, draw indices and hosts of some meetings to what these see."""

    def observe(meetings: np.ndarray, hosts: np.ndarray) -> np.ndarray:
        left, right = Side(store, *meetings[:2]), Side(store, *meetings[2:])
        return _blaming(lambda at: pairs.observe(left.part(at), right.part(at)), hosts, network)

    n = len(network)
    recur = n * n <= min(steps, _REMEMBERED_VALUES // pairs.width)
    if pairs.sampled or pairs.most_pairs == 1 or not recur or sum(pairs.kernel.degrees) == 1:
        return observe
    left, right = np.divmod(np.arange(n * n), n)
    seen = observe(np.array([left, 0 * left, right, 0 * left]), left)
    return lambda meetings, _: seen.take(meetings[0] * n + meetings[2], axis=0)


def _blaming(
    evaluate: Callable[[slice], np.ndarray], hosts: np.ndarray, network: Network
) -> np.ndarray:
    """The kernel on a batch of meetings. If it fails, the error names the first host at fault."""
    try:
        return evaluate(slice(None))
    except Exception as error:
        for m, host in enumerate(hosts):
            with on_node(network.labels[host]):
                evaluate(slice(m, m + 1))
        raise named(error, *(network.labels[host] for host in np.unique(hosts))) from error


@compiled
def _travel(
    rule: Rule,
    first: int,
    edges: np.ndarray,
    origins: np.ndarray,
    draw_indices: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Swap visitors. Returns the meeting that follows at each end of each edge, and the bytes."""
    meetings, moved = np.empty((4, 2 * len(edges)), np.int64), 0
    for e in range(len(edges)):
        slot = (first + e) & (rule.visitors - 1)
        i, j = edges[e, 0], edges[e, 1]
        arrivals = (
            (origins[slot, j], draw_indices[slot, j]),
            (origins[slot, i], draw_indices[slot, i]),
        )
        for end in range(2):
            k, m, (origin, draw_index) = edges[e, end], 2 * e + end, arrivals[end]
            counts[k] += 1
            draw_index = rules.visitor_draw_index(k, origin, draw_index, counts[k])
            origins[slot, k], draw_indices[slot, k] = origin, draw_index
            moved += sizes[origin]
            if rule.visitors == 1:
                meetings[0, m], meetings[1, m] = k, rules.own_draw_index(counts[k])
                meetings[2, m], meetings[3, m] = origin, draw_index
            else:
                meetings[0, m], meetings[1, m] = origins[0, k], draw_indices[0, k]
                meetings[2, m], meetings[3, m] = origins[1, k], draw_indices[1, k]
    return meetings, moved


@compiled
def _update(
    rule: Rule,
    first: int,
    edges: np.ndarray,
    shares: np.ndarray,
    seen: np.ndarray,
    clocks: np.ndarray,
    met: np.ndarray,
) -> None:
    """A node's clock is the tick of its last exchange or, with no global clock, their number."""
    for e in range(len(edges)):
        i, j = edges[e, 0], edges[e, 1]
        tick = ((first + e) >> (rule.visitors == 2)) + 1
        was_i, was_j = clocks[i], clocks[j]
        for c in range(shares.shape[1]):
            one = rules.offered(rule, shares[i, c], seen[i, c], was_i, tick)
            other = rules.offered(rule, shares[j, c], seen[j, c], was_j, tick)
            shares[i, c] = rules.settled(rule, one, other, seen[i, c], was_i + 1)
            shares[j, c] = rules.settled(rule, other, one, seen[j, c], was_j + 1)
            if rule.visitors:
                seen[i, c], seen[j, c] = met[2 * e, c], met[2 * e + 1, c]
        clocks[i], clocks[j] = (tick, tick) if rule.synchronous else (was_i + 1, was_j + 1)


@compiled
def _at(
    rule: Rule, shares: np.ndarray, seen: np.ndarray, clocks: np.ndarray, tick: int
) -> np.ndarray:
    now = np.empty_like(shares)
    for k in range(len(shares)):
        for c in range(shares.shape[1]):
            now[k, c] = rules.offered(rule, shares[k, c], seen[k, c], clocks[k], tick)
    return now


def with_master(
    pairs: Pairs, store: RowStore, network: Network, steps: int, seed: int, draw: Draw
) -> Outcome:
    """All nodes receive the same blocks, so one node's sums serve for all."""
    n, sizes = len(network), store.visitor_bytes(pairs.windows) + 8 * pairs.width
    rounds = rules.master_rounds(steps, n, pairs.sampled)
    sums, messages, sent = [np.zeros(pairs.width)], 0, 0
    for draw_index, order in master.cycles(seed, np.arange(n), rounds):
        messages += n * (1 + len(order))
        sent += int(sizes.sum() + n * sizes[order].sum())
        for count, origin in enumerate(order.tolist(), 1):
            with on_node(network.labels[origin]):
                own = master.own_sums(pairs, store, origin, draw_index)
                sums.append(
                    sums[-1] + own + master.cross_sums(pairs, store, order[:count], draw_index)
                )
            draw((len(sums) - 1) / rounds)
    marks = marks_of(steps, n * width_of(pairs.kernel))
    known = [sums[rules.master_rounds(mark, n, pairs.sampled)] for mark in marks.tolist()]
    trace = np.repeat(pairs.estimate(np.array(known))[:, None], n, axis=1)
    return Outcome(trace, marks, messages, sent)


def step_by_step(
    programs: Sequence[Program], network: Network, steps: int, seed: int, draw: Draw
) -> Outcome:
    """Simulate programs whose meetings depend on their state, until all nodes are done."""
    rule = programs[0].rule
    states: list[State] = []

    def advance(k: int, step: Callable[..., State], *arguments: object) -> None:
        with on_node(network.labels[k]):
            states[k] = step(states[k], *arguments)

    for program in programs:
        with on_node(network.labels[program.node]):
            states.append(program.start())
    marks = marks_of(steps, len(states) * math.prod(programs[0].estimate(states[0]).shape))
    sent, trace, unfinished = 0, [], set(range(len(states)))
    for first, edges, marked in _stretches(network, rule, seed, marks, 256):
        for place, ends in enumerate(edges.tolist(), first):
            tick, slot = divmod(place + rule.edges_per_step, rule.edges_per_step)
            for k in ends:
                advance(k, programs[k].caught_up, tick)
            offers = [programs[k].offer(states[k], slot, peer) for k, peer in (ends, ends[::-1])]
            for k, offer in zip(ends, offers[::-1]):
                advance(k, programs[k].settled, offer, slot)
                sent += programs[k].size(offer)
            unfinished -= {k for k in ends if programs[k].is_done(states[k])}
            if not unfinished:
                break
        if marked or not unfinished:
            for k, program in enumerate(programs):
                advance(k, program.caught_up, tick)
            trace.append([program.estimate(state) for program, state in zip(programs, states)])
        draw(max(tick / steps, programs[0].progress(states[0])))
        if not unfinished:
            break
    outcome = Outcome(np.array(trace), marks, 2 * tick * rule.edges_per_step, sent)
    endings = (own.ending(state) for own, state in zip(programs, states))
    return outcome.ended(tick, dict(enumerate(endings))) if programs[0].ends else outcome

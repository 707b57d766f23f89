"""The update rules, as pure functions of numbers or arrays. Simulator and actors both call them.

A node has a `share` of the estimate, and has `seen` the kernel on its rows and its visitor's.
Under a global clock every node averages that value in at every tick. It does not change between
the node's exchanges, so the node catches up when it next wakes, and a tick costs O(1).
"""

from typing import Any, NamedTuple

from .._utils.jit import also_in_loops
from .._utils.messages import listed


class Rule(NamedTuple):
    synchronous: bool
    mixes: bool
    """Whether two nodes average their shares."""
    visitors: int
    """Per node. With two, they meet each other and not the node's own rows."""

    @property
    def edges_per_step(self) -> int:
        return max(self.visitors, 1)


MASTER, ONCE, HISTOGRAMS = "master", "once", "histograms"
RULES = {
    "gosta-async": Rule(synchronous=False, mixes=True, visitors=1),
    "gosta-sync": Rule(synchronous=True, mixes=True, visitors=1),
    "u2": Rule(synchronous=True, mixes=False, visitors=2),
    "boyd": Rule(synchronous=False, mixes=True, visitors=0),
}
SENDING_ROWS = ONCE, *(name for name, rule in RULES.items() if rule.visitors), MASTER
"""The algorithms under which raw rows leave their node."""


def check_algorithm(name: object) -> None:
    if name not in (names := [ONCE, HISTOGRAMS, *RULES, MASTER]):
        raise ValueError(f"unknown algorithm {name!r}; choose {listed(names, len(names))}")


def check_edges(rule: Rule, edges: int) -> None:
    if rule.visitors == 2 and edges == 1:
        raise ValueError("on a single edge, the two visitors of u2 never part; use GoSta")


@also_in_loops
def offered(rule: Rule, share: Any, seen: Any, since: int, tick: int) -> Any:
    """The share at `tick` of a node that last woke at `since`."""
    if rule.synchronous and tick > since:
        return share + (seen - share) * ((tick - since) / tick)
    return share


@also_in_loops
def mixed(share: Any, other: Any) -> Any:
    return (share + other) / 2


@also_in_loops
def settled(rule: Rule, share: Any, other: Any, seen: Any, count: int) -> Any:
    """The share after a node's exchange number `count`, from the two that were offered.

    The asynchronous step is 1 / count: the chance to wake cancels out of the published one.
    """
    if rule.mixes:
        share = mixed(share, other)
    if rule.visitors and not rule.synchronous:
        share = share + (seen - share) * (1 / count)
    return share


@also_in_loops
def own_draw_index(count: int) -> int:
    """A draw index picks a sample of a large block. A node takes new rows for every visitor."""
    return 2 * count


@also_in_loops
def visitor_draw_index(node: int, origin: int, draw_index: int, count: int) -> int:
    """A visitor that comes home is drawn afresh; one sample for ever would leave its error."""
    return 2 * count + 1 if origin == node else draw_index


def master_rounds(steps: int, nodes: int, sampled: bool) -> int:
    """The broadcasts that fit in so many transfers.

    All nodes upload, and the master then sends one block a round to all. Where the blocks travel
    as samples, it starts again with new ones.
    """
    cycles, rest = divmod(steps, nodes * (nodes + 1))
    rounds = cycles * nodes + max(rest // nodes - 1, 0)
    return rounds if sampled else min(rounds, nodes)

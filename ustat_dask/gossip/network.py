"""A NetworkX graph as arrays, and the order in which a global clock picks its edges."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.linalg import eigvalsh

from .._utils.messages import listed, warn

_BATCH = 2**13
_DENSE_NODES = 3000


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes are known by their place in `labels`."""

    labels: list[Hashable]
    edges: np.ndarray
    """One row an edge, the lower node first."""

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def adjacency(self) -> Any:
        ends = np.concatenate([self.edges, self.edges[:, ::-1]]).T
        return sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(self),) * 2)

    def neighbours(self, node: int) -> np.ndarray:
        return self.adjacency.indices[slice(*self.adjacency.indptr[node : node + 2])]

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.bincount(self.edges.ravel(), minlength=len(self))

    def part_of(self, node: int) -> np.ndarray:
        """A mask of the nodes that this one can reach."""
        return self._parts == self._parts[node]

    @cached_property
    def _parts(self) -> np.ndarray:
        return sparse.csgraph.connected_components(self.adjacency)[1]

    @cached_property
    def parents(self) -> np.ndarray:
        """In a tree of shortest ways to the first node of each part, whose own is negative."""
        _, firsts = np.unique(self._parts, return_index=True)
        search = sparse.csgraph.breadth_first_order
        return np.max([search(self.adjacency, first)[1] for first in firsts], axis=0)

    def with_two_neighbours(self) -> "Network":
        """The network in which a node with one neighbour also has one of that neighbour's."""
        added = set()
        for node in np.flatnonzero(self.degrees == 1).tolist():
            others = set(self.neighbours(self.neighbours(node)[0]).tolist()) - {node}
            added |= {tuple(sorted((node, own))) for own in sorted(others)[:1]}
        more = np.array(sorted(added), self.edges.dtype).reshape(-1, 2)
        return Network(self.labels, np.concatenate([self.edges, more]))

    def chance_to_wake(self, node: int, on_own_clocks: bool) -> float:
        """A node's chance to wake in a step: a random node calls a neighbour, or an edge
        is drawn.
        """
        part = self.part_of(node)
        if on_own_clocks:
            return (1 + (1 / self.degrees[self.neighbours(node)]).sum()) / part.sum()
        return 2 * self.degrees[node] / self.degrees[part].sum()

    def without(self, lost: Collection[int]) -> "Network":
        return Network(self.labels, self.edges[~np.isin(self.edges, list(lost)).any(axis=1)])

    def schedule(self, seed: int, count: int) -> Iterator[tuple[int, np.ndarray]]:
        """Batches of uniform edges, each after its place. All who know the seed get the same."""
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0,)))
        for first in range(0, count, _BATCH):
            drawn = rng.integers(len(self.edges), size=min(_BATCH, count - first), dtype=np.uint32)
            yield first, self.edges.take(drawn, axis=0)


def as_network(graph: object) -> Network:
    if not isinstance(graph, nx.Graph):
        raise TypeError(f"graph must be a NetworkX graph, not a {type(graph).__name__}")
    if graph.is_directed():
        raise ValueError("the graph is directed, but an exchange goes both ways; use an nx.Graph")
    if not len(graph):
        raise ValueError("the graph is empty: it has no node")
    labels, around = zip(*graph.adjacency())
    place = {label: k for k, label in enumerate(labels)}
    ones = np.repeat(np.arange(len(labels), dtype=np.int32), list(map(len, around)))
    others = np.fromiter(map(place.__getitem__, chain.from_iterable(around)), np.int32, len(ones))
    network = Network(list(labels), np.column_stack([ones, others])[ones < others])
    if not len(network.edges):
        raise ValueError(
            "the graph is empty of edges: its nodes are disconnected, with nobody to talk to"
        )
    reached = nx.node_connected_component(graph, labels[0])
    if len(reached) < len(labels):
        apart = [label for label in labels if label not in reached]
        raise ValueError(
            f"the graph is disconnected: no path leads from node {labels[0]!r} to {listed(apart)}"
        )
    return network


def check_hiding(network: Network) -> None:
    """Refuse a graph on which masks would not hide some node's counts."""
    cures = "add edges until every node has two neighbours, or pass masked=False"
    if len(network) == 2:
        raise ValueError(
            "masks cannot hide two sites from each other, as each gets the other's counts from the "
            "total; add a third with edges to both, or pass masked=False"
        )
    if len(exposed := np.flatnonzero(network.degrees < 2)):
        names = listed(network.labels[k] for k in exposed)
        raise ValueError(
            f"masks cannot hide a node from its only neighbour, as for {names}; {cures}"
        )
    if cuts := sorted(nx.articulation_points(nx.Graph(network.edges.tolist()))):
        warn(
            f"the graph falls apart without the node {listed(network.labels[k] for k in cuts)}, "
            "which can so learn the total counts of each side; an edge around it prevents that"
        )


def spectral_gap(graph: nx.Graph) -> float:
    """How fast gossip mixes on a graph: it needs some multiple of 1 / gap steps.

    Parameters
    ----------
    graph : networkx.Graph
        Connected and undirected.

    Returns
    -------
    float
        The second-smallest eigenvalue of the graph's Laplacian, over twice its number of edges.
        It is the rate c of `bias_bound`.

    Examples
    --------
    >>> import networkx as nx
    >>> round(ud.gossip.spectral_gap(nx.complete_graph(11)), 3)
    0.1
    >>> round(ud.gossip.spectral_gap(nx.path_graph(11)), 3)
    0.004
    """
    return gap_of(as_network(graph))


def gap_of(network: Network) -> float:
    if len(network) <= _DENSE_NODES:
        laplacian = np.diag(network.degrees) - network.adjacency.toarray()
        (second,) = eigvalsh(laplacian, subset_by_index=(1, 1))
    else:
        plain = nx.from_scipy_sparse_array(network.adjacency)
        second = nx.algebraic_connectivity(plain, method="tracemin_lu", seed=0)
    return float(second / (2 * len(network.edges)))

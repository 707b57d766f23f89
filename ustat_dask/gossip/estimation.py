"""The public functions: a network in one process, or on actors."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

import networkx as nx
import numpy as np

from .._utils.aliases import Dims, Key, Seed
from ..engine.progress import bar
from ..samples.sample import SampleLike
from ..tuples.contract import Kernel, width_of
from . import simulator, watch
from .averaging import DualAveraging
from .call import Algorithm, Call
from .network import Network
from .pairs import Pairs
from .programs import KernelAveraging
from .question import Edges
from .result import GossipResult, marks_of
from .row_store import RowStore, one_node
from .rules import MASTER, RULES, Rule, check_edges
from .setting import Nodes

if TYPE_CHECKING:
    from distributed import Client


def simulate(
    kernel: Kernel | str,
    *samples: SampleLike,
    graph: nx.Graph,
    steps: int | None = None,
    algorithm: Algorithm | None = None,
    rng: Seed = None,
    nodes: Nodes[Key] | None = None,
    by: str | None = None,
    labels: Sequence[Hashable] | None = None,
    bins: Edges | None = None,
    baseline: str | None = None,
    variant: Literal["a", "b"] | None = None,
    masked: bool | None = None,
    epsilon: float | None = None,
    site_report: str | os.PathLike[str] | None = None,
    visitor_rows: int | None = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> GossipResult:
    """Gossip a pair statistic over a network, in this process.

    The seed fixes the result, but for the noise of `epsilon`.

    Parameters
    ----------
    kernel : str or kernel
        Any kernel of two rows, or "auc", "energy" or "mmd". For `DualAveraging`, a risk on pairs.
    *samples : array, table, path, or tuple of these
        As for `ustat`. Consecutive rows are dealt to the nodes, in the graph's order. Beside
        `nodes`, they are the names of columns. Under "histograms", a list of names in place of the
        score, or of y, compares those models.
    graph : networkx.Graph
        Who talks to whom. It must be connected and undirected.
    steps : int, optional
        Exchanges over the whole network; for "master", transfers. "once" and "histograms" stop by
        themselves, and take it as a cap. `DualAveraging` stops by itself unless it is given. The
        others need it.
    algorithm : str or DualAveraging, optional
        "histograms", the default with `nodes`, gives "auc" or "kendall" with an error bar, and
        ends. All others but "boyd" send raw rows between the nodes. "once" gives any pair kernel
        with an error bar, and ends. The published ones are "gosta-async", the default without
        `nodes`, and "gosta-sync", with the baselines "u2", "master" and "boyd". With a
        `DualAveraging`, the estimates are each node's parameters.
    rng : int or numpy.random.Generator, optional
        The seed. `GossipResult.seed` replays a run.
    nodes : dict, optional
        In place of `samples`, each node's own sample or Zarr path, or a tuple of them. If `samples`
        name columns, it is each node's table, or the path of its file.
    by : str, optional
        The column of those tables that splits their rows into two samples, as for "auc".
    labels : sequence, default (0, 1)
        The two values of `by`, the negative first. The default also takes False and True.
    bins : array, two for "kendall", or {column: array}
        For "histograms": the rising edges of the bins. Values beyond them fall in two open bins.
        By default the nodes find edges by gossip. The next five are for "histograms" too.
    baseline : str, optional
        The column of another score, whose statistic is subtracted.
    variant : {"a", "b"}, optional
        Of "kendall". The default is tau-a, where tied pairs count 0.
    masked : bool, optional
        By default, masks hide each node's counts from the others. That takes three nodes, and two
        neighbours for each. False does without.
    epsilon : float, optional
        Each node adds noise that makes its counts differentially private, and the interval allows
        for it. It needs `bins`, and the extra `privacy`.
    site_report : path, optional
        Each node writes its own value beside the pooled one to this JSON file, on its own machine.
        "{node}" in the name stands for its label.
    visitor_rows : int, optional
        The most rows of a sample in one message. A node with more sends that many, at random. The
        default is 512 for "once", and otherwise 64.
    nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    GossipResult
        Every node's estimate, and its trace.

    See Also
    --------
    run : The same on Dask workers.

    Examples
    --------
    >>> import networkx as nx
    >>> x, graph = np.arange(40.0), nx.cycle_graph(5)
    >>> found = ud.gossip.simulate("gini", x, graph=graph, steps=5000, rng=0)
    >>> print(found.estimates.values.round(), f"{ud.ustat('gini', x):.0f}")
    [14. 14. 14. 14. 14.] 14
    """
    call = Call(locals())
    pairs, store = call.setting.in_process()
    network, seed, program = call.setting.network, call.setting.seed, call.program(pairs, False)
    with bar(f"{pairs.kernel.name}, {call.algorithm}", progress) as draw:
        if program is not None:
            each = [
                program(one_node(store, k, pairs.windows), network) for k in range(len(network))
            ]
            outcome = simulator.step_by_step(each, network, call.steps, seed, draw)
        elif call.algorithm == MASTER:
            outcome = simulator.with_master(pairs, store, network, call.steps, seed, draw)
        else:
            rule = RULES[str(call.algorithm)]
            outcome = simulator.estimates(rule, pairs, store, network, call.steps, seed, draw)
    return call.result(outcome, pairs)


def run(
    kernel: Kernel | str,
    *samples: SampleLike,
    graph: nx.Graph,
    steps: int | None = None,
    client: "Client | None" = None,
    workers: Mapping[Key, str] | Sequence[str] | None = None,
    algorithm: Algorithm | None = None,
    rng: Seed = None,
    nodes: Nodes[Key] | None = None,
    by: str | None = None,
    labels: Sequence[Hashable] | None = None,
    bins: Edges | None = None,
    baseline: str | None = None,
    variant: Literal["a", "b"] | None = None,
    masked: bool | None = None,
    epsilon: float | None = None,
    site_report: str | os.PathLike[str] | None = None,
    visitor_rows: int | None = None,
    timeout: float = 15.0,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> GossipResult:
    """`simulate`, with each node an actor on a Dask worker that calls its neighbours directly.

    An asynchronous run cannot be replayed; a synchronous one gives what `simulate` gives. If
    nodes are lost, the survivors start again and estimate the statistic of their own rows.

    Parameters
    ----------
    kernel, *samples, graph, steps
        As for `simulate`.
    client : distributed.Client, optional
        By default the active one.
    workers : dict or list of str, optional
        `{node: address}` pins the nodes, and a list of addresses shares them out. By default all
        workers are used.
    algorithm, rng, nodes, by, labels
        As for `simulate`. A path in `nodes` is opened by that node's worker alone.
    bins, baseline, variant, masked, epsilon, site_report, visitor_rows
        As for `simulate`.
    timeout : float, default 15
        The seconds of silence after which a worker or a node counts as lost.
    nan_policy, dim, progress
        As for `ustat`.

    Returns
    -------
    GossipResult
        Every node's estimate, its trace, and the nodes that were lost.

    Examples
    --------
    >>> import networkx as nx
    >>> from distributed import Client
    >>> here = {"processes": False, "n_workers": 1, "protocol": "tcp", "host": "127.0.0.1"}
    >>> bare = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    >>> with Client(**here, **bare):
    ...     found = ud.gossip.run("gini", np.arange(40.0), graph=nx.cycle_graph(3), steps=60)
    >>> found.estimates.shape, found.lost_nodes
    ((3,), ())
    """
    call = Call(locals())
    network, seed = call.setting.network, call.setting.seed
    with call.setting.on_actors(client, workers, timeout) as (pairs, actors):
        program, values = call.program(pairs, True), width_of(pairs.kernel)
        if not (ends := program is not None) and call.algorithm != MASTER:
            program = partial(_program, RULES[str(call.algorithm)], pairs)
        if isinstance(call.algorithm, DualAveraging):
            values = np.size(call.algorithm.x0)
        marks = marks_of(call.steps, len(network) * values)
        with bar(f"{pairs.kernel.name}, {call.algorithm}", progress) as draw:
            outcome = watch.conduct(
                actors, network, pairs, program, marks, seed, draw, ends, call.is_masked
            )
    return call.result(outcome, pairs)


def _program(rule: Rule, pairs: Pairs, store: RowStore, network: Network) -> KernelAveraging:
    check_edges(rule, len(network.edges))
    return KernelAveraging(rule, pairs, store)

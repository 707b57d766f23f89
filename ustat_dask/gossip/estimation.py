"""The public functions: a network in one process, or on actors."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from .._utils.aliases import Dims, Key, Seed
from .._utils.errors import Undefined
from .._utils.messages import counted, positive_integer, warn
from ..engine.progress import bar
from ..kernels.registry import as_kernel
from ..learn.risks.contract import as_risk
from ..samples.sample import SampleLike
from ..tuples.contract import Kernel, width_of
from . import simulator, watch
from .averaging import DualAveraging, Learning
from .conclusion import concluded
from .finishing import check_size
from .histograms import Histograms, checked_edges, served
from .network import Network
from .once import POOL_ROWS, Once
from .pairs import Pairs
from .programs import KernelAveraging, Program
from .result import GossipResult, Outcome, as_result, marks_of
from .row_store import RowStore, one_node
from .rules import HISTOGRAMS, MASTER, ONCE, RULES, Rule, check_algorithm, check_edges
from .setting import GossipOptions, Nodes, Setting

if TYPE_CHECKING:
    from distributed import Client

MAX_STEPS = 10**11
_VISITOR_ROWS = 64

Algorithm = str | DualAveraging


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
    bins: ArrayLike | None = None,
    visitor_rows: int | None = None,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> GossipResult:
    """Gossip a pair statistic over a network, in this process. The seed fixes the result.

    Parameters
    ----------
    kernel : str or kernel
        Any kernel of two rows, or "auc", "energy" or "mmd". For `DualAveraging`, a risk on pairs.
    *samples : array, table, path, or tuple of these
        As for `ustat`. Consecutive rows are dealt to the nodes, in the graph's order. Beside
        `nodes`, they are the names of columns.
    graph : networkx.Graph
        Who talks to whom. It must be connected and undirected.
    steps : int, optional
        Exchanges over the whole network; for "master", transfers. "once" and "histograms" stop by
        themselves, and take it as a cap. The others need it.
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
    bins : array, or two for "kendall"
        For "histograms": the rising edges of the bins. Values beyond them fall in two open bins.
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
    algorithm = _chosen(algorithm, kernel, nodes)
    options = GossipOptions(
        graph=graph,
        nodes=nodes,
        rng=rng,
        by=by,
        labels=labels,
        visitor_rows=_visitor_rows(visitor_rows, algorithm),
        nan_policy=nan_policy,
        dim=dim,
        progress=progress,
        rows_travel=algorithm not in (HISTOGRAMS, "boyd"),
    )
    setting = _setting(kernel, samples, options, algorithm)
    steps, finishing = _steps(steps, algorithm), _finishing(algorithm, setting, bins)
    pairs, store = setting.in_process()
    _check_boyd(algorithm, pairs, setting.counts)
    network, seed = setting.network, setting.seed
    with bar(f"{pairs.kernel.name}, {algorithm}", progress) as draw:
        if isinstance(algorithm, DualAveraging):
            program = partial(Learning, algorithm, pairs, setting.counts, False)
            outcome = simulator.step_by_step(
                _each(program, pairs, store, network), network, steps, seed, draw
            )
        elif finishing is not None:
            own = _each(partial(finishing, pairs), pairs, store, network)
            outcome = simulator.step_by_step(own, network, steps, seed, draw)
        elif algorithm == MASTER:
            outcome = simulator.with_master(pairs, store, network, steps, seed, draw)
        else:
            rule = RULES[algorithm]
            outcome = simulator.estimates(rule, pairs, store, network, steps, seed, draw)
    return _result(outcome, setting, pairs, algorithm)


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
    bins: ArrayLike | None = None,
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
    algorithm, rng, nodes, by, labels, bins, visitor_rows
        As for `simulate`. A path in `nodes` is opened by that node's worker alone.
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
    algorithm = _chosen(algorithm, kernel, nodes)
    options = GossipOptions(
        graph=graph,
        nodes=nodes,
        rng=rng,
        by=by,
        labels=labels,
        visitor_rows=_visitor_rows(visitor_rows, algorithm),
        nan_policy=nan_policy,
        dim=dim,
        progress=progress,
        rows_travel=algorithm not in (HISTOGRAMS, "boyd"),
    )
    setting = _setting(kernel, samples, options, algorithm)
    steps, finishing = _steps(steps, algorithm), _finishing(algorithm, setting, bins)
    network = setting.network
    with setting.on_actors(client, workers, timeout) as (pairs, actors):
        _check_boyd(algorithm, pairs, setting.counts)
        program: Any = None
        values = width_of(pairs.kernel)
        if isinstance(algorithm, DualAveraging):
            program = partial(Learning, algorithm, pairs, setting.counts, True)
            values = np.size(algorithm.x0)
        elif finishing is not None:
            program = partial(finishing, pairs)
        elif algorithm != MASTER:
            program = partial(_program, RULES[algorithm], pairs)
        marks = marks_of(steps, len(network) * values)
        with bar(f"{pairs.kernel.name}, {algorithm}", progress) as draw:
            outcome = watch.conduct(
                actors, network, pairs, program, marks, setting.seed, draw, finishing is not None
            )
    return _result(outcome, setting, pairs, algorithm)


def _chosen(algorithm: Algorithm | None, kernel: Kernel | str, nodes: object) -> Algorithm:
    """A node's own rows stay with it, unless an algorithm that sends them is named."""
    if algorithm is not None:
        return algorithm
    if nodes is None:
        return "gosta-async"
    served(as_kernel(kernel))
    return HISTOGRAMS


def _steps(steps: int | None, algorithm: Algorithm) -> int:
    if steps is None and algorithm not in (ONCE, HISTOGRAMS):
        raise TypeError(f"{algorithm} has no end, so it needs steps; 'once' and 'histograms' end")
    return MAX_STEPS if steps is None else positive_integer("steps", steps, MAX_STEPS)


def _visitor_rows(given: int | None, algorithm: Algorithm) -> int:
    if given is not None and algorithm == HISTOGRAMS:
        raise TypeError("no row travels under histograms, so visitor_rows cannot apply")
    return (POOL_ROWS if algorithm == ONCE else _VISITOR_ROWS) if given is None else given


def _finishing(
    algorithm: Algorithm, setting: Setting, bins: ArrayLike | None
) -> Callable[[Pairs, RowStore, Network], Program] | None:
    """The program of an algorithm that ends."""
    if bins is not None and algorithm != HISTOGRAMS:
        raise TypeError("bins apply only to algorithm='histograms'")
    if algorithm not in (ONCE, HISTOGRAMS):
        return None
    check_size(setting.network, str(algorithm))
    if algorithm == ONCE:
        return Once
    return partial(Histograms, checked_edges(setting.kernel, bins, len(setting.network)))


def _each(
    program: Callable[[RowStore, Network], Program], pairs: Pairs, store: RowStore, network: Network
) -> list[Program]:
    return [program(one_node(store, k, pairs.windows), network) for k in range(len(network))]


def _program(rule: Rule, pairs: Pairs, store: RowStore, network: Network) -> KernelAveraging:
    check_edges(rule, len(network.edges))
    return KernelAveraging(rule, pairs, store)


def _setting(
    kernel: object, samples: tuple[object, ...], options: GossipOptions, algorithm: Algorithm
) -> Setting:
    if isinstance(algorithm, DualAveraging):
        return Setting(as_risk(kernel).at(algorithm.x0), samples, options)
    check_algorithm(algorithm)
    return Setting(as_kernel(kernel), samples, options, means_too=algorithm == "boyd")


def _check_boyd(algorithm: Algorithm, pairs: Pairs, counts: np.ndarray) -> None:
    if algorithm != "boyd" or sum(pairs.kernel.degrees) == 1:
        return
    fact = "boyd moves no row, so it averages only the pairs within a node"
    if not all((counts[p] * (counts[q] - (p == q))).any() for p, q, _ in pairs.terms):
        raise Undefined(f"{fact}, and no node has one; use a GoSta algorithm")
    warn(f"{fact}. That is not the U-statistic of all rows, which GoSta gives.")


def _result(outcome: Outcome, setting: Setting, pairs: Pairs, algorithm: Algorithm) -> GossipResult:
    facts: dict[str, object] = {
        "kernel": pairs.kernel.name,
        "algorithm": str(algorithm),
        "seed": setting.seed,
        "sizes": tuple(np.delete(setting.counts, list(outcome.lost), axis=1).sum(axis=1).tolist()),
    }
    last = outcome.trace[-1].reshape(len(setting.network), -1)
    if blank := int(np.isnan(last).any(axis=1).sum()) - len(outcome.lost):
        cure = "" if outcome.endings and outcome.lost else "; raise steps"
        warn(f"no pair has reached {counted(blank, 'node')}, whose estimate is NaN{cure}")
    if outcome.endings is not None:
        facts["converged"], facts["_errors"] = concluded(outcome, pairs.kernel, setting.seed)
    axis = "parameter" if isinstance(algorithm, DualAveraging) else "statistic"
    return as_result(outcome, setting.network.labels, axis, **facts)

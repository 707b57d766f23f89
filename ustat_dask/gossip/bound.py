"""The bound of Colin, Bellet, Salmon and Clemencon (2015) on the bias of GoSta-sync."""

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from .._utils.aliases import Dims, Key
from ..kernels.registry import as_kernel
from ..samples.sample import SampleLike
from ..tuples.contract import Kernel
from .network import gap_of
from .pairs import Pairs, Side
from .row_store import MAX_VISITOR_ROWS
from .setting import GossipOptions, Nodes, Setting

MAX_ROWS = 50_000


def bias_bound(
    kernel: Kernel | str,
    *samples: SampleLike,
    graph: nx.Graph,
    steps: ArrayLike,
    nodes: Nodes[Key] | None = None,
    nan_policy: str = "raise",
    dim: Dims = None,
) -> float | np.ndarray:
    """A bound on the Euclidean norm, over the nodes, of GoSta-sync's bias after so many steps.

    Every pair of rows is visited, up to a limit of 50,000 rows and 1,024 a node.

    Parameters
    ----------
    kernel, *samples, graph
        As for `simulate`. The kernel must have one value.
    steps : int or array of int
        The steps t at which to give the bound.
    nodes, nan_policy, dim
        As for `simulate`.

    Returns
    -------
    float or ndarray
        The bound, in the shape of `steps`.

    Notes
    -----
    With c the `spectral_gap`, H the kernel between the nodes and h its row means, it is

        `|h - U| / (c t) + (2 / (c t) + exp(-c t)) |H - h 1'|`.

    H is the kernel's sum over two nodes' pairs of distinct rows, over the mean number of those,
    so that its mean is U. The theorem is about the average of H that a node carries; an estimate
    divides that by a like average of the counts. One run's error falls more slowly, as t^(-1/2).

    Examples
    --------
    >>> import networkx as nx
    >>> x, graph = np.arange(40.0), nx.cycle_graph(5)
    >>> ud.gossip.bias_bound("gini", x, graph=graph, steps=[1000, 10_000]).round(2)
    array([0.68, 0.07])
    """
    t = np.asarray(steps, float)
    if not (t >= 1).all():
        raise ValueError(f"steps must be at least 1, not {steps!r}")
    options = GossipOptions(
        graph=graph,
        nodes=nodes,
        rng=0,
        visitor_rows=MAX_VISITOR_ROWS,
        nan_policy=nan_policy,
        dim=dim,
        progress=False,
    )
    setting = Setting(as_kernel(kernel), samples, options)
    pairs, store = setting.in_process()
    _check(pairs, int(setting.counts.sum()))
    n, means, squares = len(setting.network), [], 0.0
    everyone = Side(store, np.arange(n), np.zeros(n, np.int64))
    for k in range(n):
        seen = pairs.observe(everyone._replace(blocks=np.full(n, k)), everyone)
        means.append(seen.mean(axis=0))
        squares += ((seen - means[-1])[:, 0] ** 2).sum()
    sums, counts = np.array(means).T
    between, within = np.linalg.norm(sums - sums.mean()), np.sqrt(squares)
    ct = gap_of(setting.network) * t
    bound = (between / ct + (2 / ct + np.exp(-ct)) * within) / counts.mean()
    return float(bound) if bound.ndim == 0 else bound


def _check(pairs: Pairs, rows: int) -> None:
    if pairs.width > 2:
        raise ValueError(
            f"the bound is for one pair statistic, and {pairs.kernel.name} has several"
        )
    if pairs.sampled or rows > MAX_ROWS:
        raise ValueError(
            f"the bound visits every pair, so it takes at most {MAX_ROWS:,} rows, and "
            f"{pairs.windows.length:,} a node"
        )

"""How a gossip run converges, and where its errors lie."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._utils.aliases import Key
from ..gossip.result import GossipResult
from ..inference.result import Result
from .axes import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_NAMED_NODES = 40


def _errors(estimates: xr.DataArray, truth: object) -> tuple[np.ndarray, str]:
    """The error of each node, and step if there is one; of a vector, the norm."""
    truth = np.asarray(getattr(truth, "estimate", truth), float)
    lead = estimates.dims.index("node") + 1
    if truth.shape != estimates.shape[lead:]:
        raise ValueError(f"truth has the shape {truth.shape}, an estimate {estimates.shape[lead:]}")
    gaps = (estimates.values - truth).reshape(*estimates.shape[:lead], -1)
    scale = np.linalg.norm(truth)
    return np.linalg.norm(gaps, axis=-1) / (scale or 1), "relative error" if scale else "error"


def gossip_error(
    results: GossipResult | Mapping[str, GossipResult],
    truth: Result | ArrayLike,
    *,
    against: str = "steps",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the nodes' mean error as a run goes on, with a band from the 10th to 90th percentile.

    A curve begins once half of the nodes have an estimate.

    Parameters
    ----------
    results : GossipResult or dict
        One run, or `{name: run}` for a curve each.
    truth : float, array or Result
        What the nodes should reach. Errors are relative to its norm, unless that is 0.
    against : {"steps", "messages"}, default "steps"
        The horizontal axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import networkx as nx
    >>> x, graph = np.arange(40.0), nx.cycle_graph(5)
    >>> found = ud.gossip.simulate("gini", x, graph=graph, steps=5000, rng=0)
    >>> ud.plot.gossip_error(found, ud.ustat("gini", x)).get_ylabel()
    'relative error'
    """
    if against not in ("steps", "messages"):
        raise ValueError(f"against must be 'steps' or 'messages', not {against!r}")
    runs = results if isinstance(results, Mapping) else {results.algorithm: results}
    ax, lines = axes(ax), []
    for result in runs.values():
        errors, unit = _errors(result.trace, truth)
        begun = 2 * np.isfinite(errors).sum(axis=1) >= errors.shape[1] - len(result.lost_nodes)
        x = result.trace.step.values[begun]
        if against == "messages":  # a master stops when all is sent, whatever the steps
            each = 1 if result.algorithm == "master" else result.messages / result.steps
            x = np.minimum(x * each, result.messages)
        lines += ax.plot(x, np.nanmean(errors[begun], axis=1))
        if begun.any():
            band = np.nanpercentile(errors[begun], (10, 90), axis=1)
            ax.fill_between(x, *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        ax.set(xscale="log", yscale="log", xlabel=against, ylabel=unit)
    for text in ax.legend(lines, map(str, runs)).get_texts():
        text.set_parse_math(False)
    return ax


def gossip_network(
    result: GossipResult,
    graph: nx.Graph,
    truth: Result | ArrayLike,
    *,
    pos: Mapping[Key, ArrayLike] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the graph with each node coloured by its error. A cross marks one with no estimate.

    Parameters
    ----------
    result : GossipResult
        The run.
    graph : networkx.Graph
        The graph that it ran on.
    truth : float, array or Result
        As for `gossip_error`.
    pos : dict, optional
        `{node: (x, y)}`, as in NetworkX. The default is a spring layout.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import networkx as nx
    >>> x, graph = np.arange(40.0), nx.cycle_graph(5)
    >>> found = ud.gossip.simulate("gini", x, graph=graph, steps=5000, rng=0)
    >>> ax = ud.plot.gossip_network(found, graph, ud.ustat("gini", x))
    >>> [text.get_text() for text in ax.texts]
    ['0', '1', '2', '3', '4']
    """
    labels = result.estimates.indexes["node"].tolist()
    if set(labels) != set(graph):
        raise ValueError("the graph does not have the nodes of this result")
    ax, (errors, unit) = axes(ax), _errors(result.estimates, truth)
    pos = nx.spring_layout(graph, seed=0) if pos is None else pos
    points, known = np.array([pos[label] for label in labels]), np.isfinite(errors)
    nx.draw_networkx_edges(graph, pos, ax=ax, edge_color="0.75", width=0.6)
    size = float(np.clip(12_000 / len(labels), 6, 200))
    dots = ax.scatter(*points[known].T, c=errors[known], s=size, vmin=0, zorder=2)
    ax.scatter(*points[~known].T, marker="x", c="tab:red", s=size, zorder=2)
    for label, point in zip(labels, points if len(labels) <= _NAMED_NODES else ()):
        ax.annotate(str(label), point, (7, 7), textcoords="offset points", parse_math=False)
    ax.figure.colorbar(dots, ax=ax, label=unit)
    ax.set_axis_off()
    return ax

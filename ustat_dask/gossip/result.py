"""The outcome of a gossip run."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import format_bytes

from .._utils.messages import counted, listed
from .._utils.views import Lines, as_html, as_text

_MARKS = 100
_TRACE_VALUES = 10**7


def marks_of(steps: int, values: int) -> np.ndarray:
    """The steps at which `values` numbers are traced: even on a linear and on a log scale."""
    half = max(min(_MARKS, _TRACE_VALUES // values) // 2, 1)
    spaced = [np.linspace(steps, 0, half, endpoint=False), np.geomspace(steps, 1, half)]
    return np.unique(np.clip(np.rint(np.concatenate(spaced)).astype(np.int64), 1, steps))


class Outcome(NamedTuple):
    trace: np.ndarray
    """By mark and node."""
    marks: np.ndarray
    messages: int
    bytes_sent: int
    lost: Sequence[int] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GossipResult:
    """Every node's estimate at the end of a run, and along the way.

    Attributes
    ----------
    estimates : DataArray
        By `node`. It is NaN for a node that was lost, or has yet to see a pair.
    trace : DataArray
        The same at up to 100 values of `step`. Its last step is `estimates`.
    messages, bytes_sent : int
        Between nodes. Bytes are the contents, without the transport's framing.
    lost_nodes : tuple
        The labels of the nodes that stopped answering.
    kernel, algorithm : str
        Their names.
    steps : int
        Exchanges over the whole network.
    seed : int
        Pass it as `rng` to replay a simulation or a synchronous run.

    Examples
    --------
    >>> import networkx as nx
    >>> x, graph = np.arange(40.0), nx.cycle_graph(5)
    >>> found = ud.gossip.simulate("gini", x, graph=graph, steps=5000, rng=0)
    >>> found.trace.dims
    ('step', 'node')
    >>> round(found.estimates.sel(node=3).item())
    14
    """

    estimates: xr.DataArray
    trace: xr.DataArray
    messages: int
    bytes_sent: int
    lost_nodes: tuple[Hashable, ...]
    kernel: str
    algorithm: str
    steps: int
    seed: int

    def _lines(self) -> Lines:
        values = self.estimates.values.reshape(self.estimates.sizes["node"], -1)
        known = values[~np.isnan(values).any(axis=1)]
        nodes = counted(len(values), "node")
        if self.lost_nodes:
            nodes += f"; lost: {listed(self.lost_nodes)}"
        lines = [(self.kernel, "no estimate yet")]
        if len(known):
            low, middle, high = map(_text, np.percentile(known, (0, 50, 100), axis=0))
            lines = [(self.kernel, f"{middle} (median node)"), ("range", f"{low} to {high}")]
        return [
            *lines,
            ("network", nodes),
            ("algorithm", f"{self.algorithm}, {counted(self.steps, 'step')}"),
            ("traffic", f"{counted(self.messages, 'message')}, {format_bytes(self.bytes_sent)}"),
            ("seed", str(self.seed)),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Gossip", self._lines())


def _text(values: np.ndarray) -> str:
    texts = [f"{value:.6g}" for value in values[:4]]
    if len(values) > 4:
        texts.append("...")
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def as_result(
    outcome: Outcome, labels: Sequence[Hashable], axis: str, **facts: Any
) -> GossipResult:
    """`axis` names the dimensions of one node's estimate."""
    extra = outcome.trace.ndim - 2
    dims = ["step", "node", *([axis] if extra == 1 else [f"{axis}_{i}" for i in range(extra)])]
    # pandas would turn 1 beside 2.5 into 1.0, and tuples into levels.
    dtype = None if len(set(map(type, labels))) == 1 and not isinstance(labels[0], str) else object
    nodes = pd.Index(labels, dtype=dtype, tupleize_cols=False)
    trace = xr.DataArray(outcome.trace, {"step": outcome.marks, "node": nodes}, dims, "estimate")
    return GossipResult(
        estimates=trace.isel(step=-1, drop=True),
        trace=trace,
        messages=outcome.messages,
        bytes_sent=outcome.bytes_sent,
        lost_nodes=tuple(labels[k] for k in sorted(outcome.lost)),
        steps=int(outcome.marks[-1]),
        **facts,
    )

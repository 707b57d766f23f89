"""The outcome of a gossip run."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import format_bytes

from .._utils.aliases import Values
from .._utils.messages import counted, listed
from .._utils.views import Lines, as_html, as_text
from ..inference.intervals import Method
from ..inference.result import Interval, Result
from ..inference.result_rows import ResultRows
from .rules import HISTOGRAMS

BINNING_BOUND = "binning_bound"
_MARKS = 100
_TRACE_VALUES = 10**7


def marks_of(steps: int, values: int) -> np.ndarray:
    """The steps at which `values` numbers are traced: even on a linear and on a log scale."""
    half = max(min(_MARKS, _TRACE_VALUES // values) // 2, 1)
    spaced = [np.linspace(steps, 0, half, endpoint=False), np.geomspace(steps, 1, half)]
    return np.unique(np.clip(np.rint(np.concatenate(spaced)).astype(np.int64), 1, steps))


class Ending(NamedTuple):
    """The last result of one node, under an algorithm that ends."""

    result_rows: ResultRows | None
    done: bool


class Outcome(NamedTuple):
    trace: np.ndarray
    """By mark and node."""
    marks: np.ndarray
    messages: int
    bytes_sent: int
    lost: Sequence[int] = ()
    endings: Mapping[int, Ending] | None = None

    def ended(self, steps: int, endings: Mapping[int, Ending]) -> "Outcome":
        """The outcome without the marks that the run did not reach."""
        count = int(np.searchsorted(self.marks, steps))
        trace = np.concatenate([self.trace[:count], self.trace[-1:]])
        return self._replace(
            trace=trace, marks=np.append(self.marks[:count], steps), endings=endings
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GossipResult:
    """Every node's estimate at the end of a run, and along the way.

    Attributes
    ----------
    estimates : DataArray
        By `node`. It is NaN for a node that was lost, or has yet to see a pair.
    standard_errors : DataArray
        By `node`, about the population value. Only "once" and "histograms" have any; it is NaN
        otherwise, and for a node that has yet to hear of all others.
    converged : bool or None
        Whether all nodes found that they were done. None for an algorithm that cannot tell.
    binning_bounds : DataArray or None
        Under "histograms", by `node`: the most by which binning can have moved the estimate. The
        interval does not include it.
    trace : DataArray
        The estimates at up to 100 values of `step`. Its last step is `estimates`.
    messages, bytes_sent : int
        Between nodes. Bytes are the contents, without the transport's framing.
    sizes : tuple of int
        The rows of each sample, on the nodes that were not lost.
    lost_nodes : tuple
        The labels of the nodes that stopped answering.
    kernel, algorithm : str
        Their names.
    steps : int
        The exchanges that were made, over the whole network.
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
    sizes: tuple[int, ...] = ()
    converged: bool | None = None
    _errors: Result | None = None
    """Along the nodes."""

    @property
    def standard_errors(self) -> xr.DataArray:
        errors = np.nan if self._errors is None else self._errors.standard_error
        return self._by_node(errors, "standard_error")

    @property
    def binning_bounds(self) -> xr.DataArray | None:
        if self.algorithm != HISTOGRAMS:
            return None
        bounds = np.nan if self._errors is None else self._errors.counts[BINNING_BOUND]
        return self._by_node(bounds, BINNING_BOUND)

    def confidence_interval(
        self, confidence_level: float = 0.95, method: Method = "adjusted"
    ) -> Interval:
        """Each node's interval for the population value, under "once" or "histograms".

        Parameters
        ----------
        confidence_level : float, default 0.95
            The share of data sets on which it should hold the population value.
        method : {"adjusted", "normal"}, default "adjusted"
            As for `Result.confidence_interval`. "adjusted" is safer if a class has few rows.

        Returns
        -------
        Interval
            The named tuple (low, high), of DataArrays by `node`.

        Examples
        --------
        >>> import networkx as nx
        >>> x, graph = np.arange(100.0), nx.cycle_graph(5)
        >>> found = ud.gossip.simulate("gini", x, graph=graph, algorithm="once", rng=0)
        >>> [round(end.sel(node=3).item()) for end in found.confidence_interval()]
        [31, 37]
        """
        if self.converged is None:
            raise ValueError(f"{self.algorithm} gives no error bar; use algorithm='once'")
        if self._errors is None:
            return Interval(self._by_node(np.nan, "low"), self._by_node(np.nan, "high"))
        low, high = self._errors.confidence_interval(confidence_level, method)
        return Interval(self._by_node(low, "low"), self._by_node(high, "high"))

    def _by_node(self, values: Values, name: str) -> xr.DataArray:
        return self.estimates.copy(data=np.broadcast_to(values, self.estimates.shape)).rename(name)

    def _estimate_lines(self) -> Lines:
        """The printed lines of the median node."""
        values = self.estimates.values.reshape(self.estimates.sizes["node"], -1)
        if not len(known := np.flatnonzero(~np.isnan(values).any(axis=1))):
            return [(self.kernel, "no estimate yet")]
        node = known[np.argsort(values[known, 0])[len(known) // 2]]

        def of_node(each: Values, digits: int = 6) -> str:
            return _text(np.ravel(np.asarray(each)[node]), digits)

        lines = [(self.kernel, f"{of_node(values)} (median node)")]
        if self.kernel == "kendall":
            lines.append(("variant", "tau-a, where ties count 0; kendall_tau gives tau-b"))
        if self.converged is not None:
            error = of_node(self.standard_errors, 3)
            interval = " to ".join(map(of_node, self.confidence_interval()))
            lines += [("95% interval", interval), ("standard error", error)]
        elif "parameter" not in str(self.estimates.dims[-1]):
            lines.append(("95% interval", "none; algorithm='once' gives one"))
        if self.binning_bounds is not None:
            lines.append(("binning", f"moved it by {of_node(self.binning_bounds, 2)} at most"))
        if not self.converged:
            gap = np.ptp(values[known], axis=0).max()
            lines.append(("nodes differ by", f"{gap:.2g}; all may be off by far more"))
        return lines

    def _lines(self) -> Lines:
        nodes = counted(self.estimates.sizes["node"], "node")
        if self.lost_nodes:
            nodes += f"; lost: {listed(self.lost_nodes)}"
        end = {None: "", True: ", converged", False: ", not converged"}[self.converged]
        return [
            *self._estimate_lines(),
            ("network", nodes),
            ("rows", " + ".join(f"{count:,}" for count in self.sizes)),
            ("algorithm", f"{self.algorithm}, {counted(self.steps, 'step')}{end}"),
            ("traffic", f"{counted(self.messages, 'message')}, {format_bytes(self.bytes_sent)}"),
            ("seed", str(self.seed)),
        ]

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Gossip", self._lines())


def _text(values: np.ndarray, digits: int) -> str:
    texts = [f"{value:.{digits}g}" for value in values[:4]]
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

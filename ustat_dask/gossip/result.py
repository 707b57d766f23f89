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
from ..inference.multiplicity import Adjustment
from ..inference.result import Interval, Result, TestResult
from .programs import Ending
from .rules import HISTOGRAMS, ONCE

BINNING_BOUND = "binning_bound"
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
        By `node`, and by `model` for several scores. It is NaN for a node that was lost, or has yet
        to see a pair.
    standard_errors : DataArray
        By `node`, about the population value. Only "once" and "histograms" have any; it is NaN
        otherwise, and for a node that has yet to hear of all others.
    converged : bool or None
        Whether all nodes found that they were done. None for an algorithm that cannot tell.
    binning_bounds : DataArray or None
        Under "histograms", by `node`: the most by which binning can have moved the estimate. The
        interval does not include it.
    heterogeneity : TestResult or None
        Under "histograms": Cochran's Q as `statistic`, and its `pvalue`. A small one says that the
        sites' own values differ by more than chance. Several scores have one each.
    masked : bool
        Whether counts travelled under masks.
    epsilon : float or None
        That of any noise.
    trace : DataArray
        The estimates at up to 100 values of `step`. Its last step is `estimates`.
    messages, bytes_sent : int
        Between nodes. Bytes are the contents, without the transport's framing.
    sizes : tuple of int
        The rows of each sample, on the nodes that were not lost. With `epsilon` they are noisy.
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
    _pooled: Result | None = None
    """That of a node with the most rows."""
    heterogeneity: TestResult | None = None
    masked: bool = False
    epsilon: float | None = None
    _variant: str = "a"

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
        self._check_errors()
        if self._errors is None:
            return Interval(self._by_node(np.nan, "low"), self._by_node(np.nan, "high"))
        low, high = self._errors.confidence_interval(confidence_level, method)
        return Interval(self._by_node(low, "low"), self._by_node(high, "high"))

    def to_frame(self, confidence_level: float = 0.95, method: Method = "adjusted") -> pd.DataFrame:
        """The pooled estimate with its errors, under "once" or "histograms": a row for each model.

        If the network has fallen apart, it is that of the part with the most rows.

        Parameters
        ----------
        confidence_level, method
            As for `Result.to_frame`.

        Returns
        -------
        DataFrame
            As from `Result.to_frame`. With `epsilon`, `monte_carlo_error` is the part of the noise.

        Examples
        --------
        >>> import networkx as nx
        >>> x, graph = np.arange(100.0), nx.cycle_graph(5)
        >>> found = ud.gossip.simulate("gini", x, graph=graph, algorithm="once", rng=0)
        >>> found.to_frame().estimate.round().item()
        34.0
        """
        return self._of_all().to_frame(confidence_level, method)

    def pairwise(
        self,
        adjust: Adjustment = "holm",
        confidence_level: float = 0.95,
        method: Method = "adjusted",
    ) -> pd.DataFrame:
        """Compare every two models, under "histograms".

        Parameters
        ----------
        adjust, confidence_level, method
            As for `Result.pairwise`.

        Returns
        -------
        DataFrame
            As from `Result.pairwise`.

        Examples
        --------
        >>> import networkx as nx
        >>> site = {"ill": [0, 0, 1, 1], "old": [1, 3, 2, 4], "new": [1, 2, 3, 4]}
        >>> network = {"nodes": dict.fromkeys(range(3), site), "graph": nx.cycle_graph(3)}
        >>> found = ud.gossip.simulate("auc", ["old", "new"], by="ill", bins=[2, 3, 4], **network)
        >>> found.pairwise().estimate.item()
        -0.25
        """
        return self._of_all().pairwise("model", adjust, confidence_level, method)

    @property
    def _has_errors(self) -> bool:
        return self.algorithm in (ONCE, HISTOGRAMS)

    def _check_errors(self) -> None:
        if not self._has_errors:
            raise ValueError(f"{self.algorithm} gives no error bar; use algorithm='once'")

    def _of_all(self) -> Result:
        self._check_errors()
        if self._pooled is None:
            raise ValueError("no node has a result")
        return self._pooled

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
        if "model" in self.estimates.dims:
            lines.insert(0, ("models", listed(self.estimates["model"].values.tolist(), 4)))
        if self.kernel.startswith("kendall"):
            tau_a = "tau-a, where ties count 0; under histograms, variant='b' gives tau-b"
            lines.append(("variant", tau_a if self._variant == "a" else "tau-b"))
        if self._has_errors:
            error = of_node(self.standard_errors, 3)
            interval = " to ".join(map(of_node, self.confidence_interval()))
            lines += [("95% interval", interval), ("standard error", error)]
        elif "parameter" not in str(self.estimates.dims[-1]):
            lines.append(("95% interval", "none; algorithm='once' gives one"))
        if self.binning_bounds is not None:
            lines.append(("binning", f"moved it by {of_node(self.binning_bounds, 2)} at most"))
        if (test := self.heterogeneity) is not None:
            pvalues = _text(np.ravel(test.pvalue), 2)
            lines.append(("heterogeneity", f"p-value {pvalues}"))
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
            *([("counts", self._protection)] if self.algorithm == HISTOGRAMS else []),
            ("traffic", f"{counted(self.messages, 'message')}, {format_bytes(self.bytes_sent)}"),
            ("seed", str(self.seed)),
        ]

    @property
    def _protection(self) -> str:
        noise = "" if self.epsilon is None else f", with noise of epsilon {self.epsilon:g}"
        return ("masked" if self.masked else "not masked") + noise

    def __repr__(self) -> str:
        return as_text(self._lines())

    def _repr_html_(self) -> str:
        return as_html("Gossip", self._lines())


def _text(values: np.ndarray, digits: int) -> str:
    texts = [f"{value:.{digits}g}" for value in values[:4]]
    if len(values) > 4:
        texts.append("...")
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"


def result_of(
    outcome: Outcome, labels: Sequence[Hashable], axis: str, models: Sequence[str], **facts: Any
) -> GossipResult:
    """`axis` names the dimensions of one node's estimate, unless it has `models`."""
    extra = outcome.trace.ndim - 2
    dims = ["step", "node", *([axis] if extra == 1 else [f"{axis}_{i}" for i in range(extra)])]
    # pandas would turn 1 beside 2.5 into 1.0, and tuples into levels.
    dtype = None if len(set(map(type, labels))) == 1 and not isinstance(labels[0], str) else object
    nodes = pd.Index(labels, dtype=dtype, tupleize_cols=False)
    trace = xr.DataArray(outcome.trace, {"step": outcome.marks, "node": nodes}, dims, "estimate")
    if models:
        trace = trace.rename({axis: "model"}).assign_coords(model=list(models))
    return GossipResult(
        estimates=trace.isel(step=-1, drop=True),
        trace=trace,
        messages=outcome.messages,
        bytes_sent=outcome.bytes_sent,
        lost_nodes=tuple(labels[k] for k in sorted(outcome.lost)),
        steps=int(outcome.marks[-1]),
        **facts,
    )

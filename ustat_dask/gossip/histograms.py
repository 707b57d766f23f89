"""Gossip of counts by bin, for the AUC and Kendall's tau. No row leaves a node.

Rows in one bin count as tied. The statistic of the binned values, and each bin's influence value,
follow from the counts alone.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import PastLimit
from .._utils.messages import listed
from ..designs.exact.agreement import Agreement
from ..designs.exact.base import Exact, exact_of
from ..designs.exact.increasing import Increasing
from ..inference.estimate import Estimate
from ..inference.moments import Moments
from ..ranks.sums import net_below
from ..samples.rows import Rows
from ..tuples.contract import Kernel
from . import rules
from .finishing import Finishing
from .network import Network
from .pairs import Pairs
from .programs import State
from .result import BINNING_BOUND
from .row_store import RowStore, own_rows

_MOST_BINS: dict[type[Exact], int] = {Increasing: 2**16, Agreement: 2**9}
_MOST_COUNTS = 2**27
"""Of all nodes together."""


def served(kernel: Kernel) -> Exact:
    """The form of a kernel that histograms can give."""
    exact = exact_of(kernel)
    if exact is None or type(exact) not in _MOST_BINS or kernel.traits.paired:
        raise ValueError(
            f"histograms, under which no row leaves its node, give auc and kendall, and not "
            f"{kernel.name}. These algorithms send raw rows to the other nodes, and must be asked "
            f"for by name: {listed(rules.SENDING_ROWS)}, and DualAveraging for a risk"
        )
    return exact


def checked_edges(kernel: Kernel, bins: ArrayLike | None, nodes: int) -> list[np.ndarray]:
    """The edges of the bins of each field."""
    exact = served(kernel)
    if bins is None or not np.iterable(bins) or isinstance(bins, str):
        raise ValueError(
            "histograms need bins: not their number, but the edges on which all nodes agree "
            "beforehand, such as np.linspace(0, 1, 257): no node sees the range of the others' "
            "values. algorithm='once' needs none, but sends raw rows to the other nodes"
        )
    given, fields = list(map(np.asarray, bins)), 1 + isinstance(exact, Agreement)
    each: Sequence[ArrayLike] = (
        given if fields == len(given) == 2 and all(own.ndim for own in given) else [given] * fields
    )
    edges = list(map(_rising, each))
    if (count := max(map(len, edges)) - 1) > (most := _MOST_BINS[type(exact)]):
        raise PastLimit(f"{count:,} bins are past the limit of {most:,} for {kernel.name}")
    if nodes * math.prod(map(len, edges)) > _MOST_COUNTS:
        raise PastLimit(f"the nodes would hold more than {_MOST_COUNTS:,} counts; use fewer bins")
    return edges


def _rising(given: ArrayLike) -> np.ndarray:
    edges = np.asarray(given)
    numbers = edges.ndim == 1 and edges.size and edges.dtype.kind in "iuf"
    if not numbers or np.isnan(edges).any() or not (edges[1:] > edges[:-1]).all():
        raise ValueError("bins must be rising numbers; for kendall, also a pair of such lists")
    return edges.astype(float)


class Counts(NamedTuple):
    counts: np.ndarray
    """By class and bin, or by the bins of x and of y. The outer bins are open."""

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes

    def mixed(self, other: "Counts") -> "Counts":
        return Counts(rules.mixed(self.counts, other.counts))


class Histograms(Finishing[Counts]):
    def __init__(
        self, edges: Sequence[np.ndarray], pairs: Pairs, store: RowStore, network: Network
    ) -> None:
        super().__init__(pairs, store, network)
        self._edges = edges

    def start(self) -> State:
        counts = np.squeeze([self._counted(own) for own in own_rows(self.store)])
        return State(self.put_in(Counts(counts), np.zeros(self.nodes)), (), None)

    def _counted(self, rows: Rows) -> np.ndarray:
        shape = [len(own) + 1 for own in self._edges]
        if not rows or not len(rows[0]):
            return np.zeros(shape)
        if strange := [own.dtype for own in rows if own.dtype.kind not in "biuf"]:
            raise TypeError(f"histograms need numbers, not values of the type {strange[0]}")
        places = [np.searchsorted(edges, own, "right") for edges, own in zip(self._edges, rows)]
        cells = np.ravel_multi_index(places, shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape).astype(float)

    def rows(self, summary: Counts) -> float:
        return self.nodes * summary.counts.sum()

    def estimate(self, state: State) -> np.ndarray:
        binned = self._binned(state.share.summary)
        return np.array(np.nan if binned is None else binned.value)

    def _binned(self, summary: Counts) -> "_Binned | None":
        return (_auc if len(self._edges) == 1 else _kendall)(self.nodes * summary.counts)

    def found(self, summary: Counts) -> Estimate | None:
        if (binned := self._binned(summary)) is None:
            return None
        degrees, powers, sizes = self.pairs.kernel.degrees, [], []
        for counts, means, degree in zip(binned.counts, binned.means, degrees):
            moments = Moments.counting(means[counts > 0, None, None], counts[counts > 0], 4)
            powers.append(moments.powers(np.array([[degree / counts.sum()]])))
            sizes.append(max(round(counts.sum()), degree))
        found = Estimate.complete(np.array([binned.value]), powers, sizes, degrees)
        return replace(found, extras={BINNING_BOUND: np.array([binned.bound])})


class _Binned(NamedTuple):
    value: float
    bound: float
    """The most by which the statistic of the values themselves can differ."""
    counts: Sequence[np.ndarray]
    """Per sample."""
    means: Sequence[np.ndarray]
    """Per sample, the mean of the kernel over the pairs of a row in each bin."""


def _auc(counts: np.ndarray) -> _Binned | None:
    if not counts.any(axis=1).all():
        return None
    negatives, positives = shares = counts / counts.sum(axis=1, keepdims=True)
    leads = net_below(shares, 1)
    means = (1 - leads[1]) / 2, (1 + leads[0]) / 2
    value = float(np.clip(positives @ means[1], 0, 1))
    return _Binned(value, negatives @ positives / 2, list(counts), means)


def _kendall(counts: np.ndarray) -> _Binned | None:
    if (n := counts.sum()) < 1.5:
        return None
    means = net_below(net_below(counts, 0), 1) / (n - 1)
    in_x, in_y, in_both = (np.vdot(own, own - 1) for own in (counts.sum(1), counts.sum(0), counts))
    value = float(np.clip(np.vdot(counts, means) / n, -1, 1))
    return _Binned(value, max(in_x + in_y - in_both, 0) / (n * (n - 1)), [counts], [means])

"""Which rows each node holds: dealt from whole samples, or read from the node's own."""

import hashlib
import logging
import math
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.errors import BadValue, InputError, Undefined, present
from .._utils.messages import counted, listed, positive_integer, warn
from ..engine import row_ranges
from ..engine.job import Job
from ..kernels.discrepancies import MMD
from ..kernels.means import kernel_of
from ..kernels.ranks import AUC
from ..kernels.user import UserKernel
from ..samples.fields import Field
from ..samples.rows import Rows, take
from ..samples.sample import as_sample, in_stored_order
from ..samples.values import Magnitude, can_be_tiny, magnitude
from ..statistics.arguments import dims_of
from ..tuples.arithmetic import ArithmeticKernel
from ..tuples.contract import Kernel
from ..tuples.tile_kernels import TileKernel
from . import disclosure
from .network import Network
from .own_tables import ColumnNames, check_listed
from .pairs import Pairs
from .row_store import MAX_VISITOR_BYTES, MAX_VISITOR_ROWS, Windows, joined, row_bytes

_TRIAL_ROWS = 8
_log = logging.getLogger("ustat_dask")


@contextmanager
def on_node(*labels: Hashable) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise named(error, *labels) from error


def named(error: BaseException, *labels: Hashable) -> Exception:
    """The error with its node in front, and of its own type where that takes a message."""
    where = f"on node {listed(labels)}"
    if isinstance(error, InputError):
        return error.at(where)
    kind = disclosure.like(error)
    return kind(f"{where}: {error if kind is type(error) else disclosure.with_type(error)}")


class Holding(NamedTuple):
    """The rows of one node, by sample."""

    rows: Sequence[Rows]
    counts: list[int]
    kernel: Kernel | None = None
    """Bound to the node's own samples, if it read them itself."""
    forms: Sequence[Any] = ()
    """Per sample, what must agree between nodes."""
    magnitude: Magnitude = Magnitude.USUAL
    warnings: Sequence[str] = ()
    """Those of reading the rows, as the client may be told them."""
    keeps_sizes: bool = False
    """If so, the client learns neither how many rows it has nor their types."""

    @classmethod
    def of(cls, rows: Sequence[Rows], *rest: Any) -> "Holding":
        return cls(rows, [len(own[0]) if own else 0 for own in rows], *rest)

    def outline(self) -> "Holding":
        """What the client learns of it. A row of zeros shows each field's type and shape."""
        if self.keeps_sizes:
            alike = [Rows(np.zeros(1) for _ in own) for own in self.forms]
            return self._replace(rows=alike, counts=[1] * len(alike))
        zeros = [Rows(np.zeros((1, *f.shape[1:]), f.dtype) for f in own) for own in self.rows]
        return self._replace(rows=zeros, magnitude=magnitude_of(self.rows))


def magnitude_of(rows: Sequence[Rows]) -> Magnitude:
    """The magnitude of the first field of each sample."""
    firsts = [own[0] for own in rows if own]
    if not all(can_be_tiny(field.dtype) for field in firsts):
        return Magnitude.USUAL
    return max(map(magnitude, firsts), default=Magnitude.ZERO)


@dataclass(frozen=True)
class OwnSamples:
    """What `nodes=` gave one node. Dask does not look inside, so the node itself reads it."""

    kernel: Kernel
    given: Any
    omit: bool
    dim: Any
    names: ColumnNames | None = None
    """If so, it was given a table."""
    keeps_sizes: bool = False
    is_silent: bool = False
    """If so, its own log gets its warnings and errors, and the client only that it has failed."""

    def read(self, at_home: bool = False) -> Holding:
        """The node's rows. Only `at_home`, in the caller's process, is a full error its cause."""
        names = [*_texts(self.given), *(self.names.columns if self.names else ())]
        try:
            with disclosure.held_warnings() as warned:
                held = self._read()
        except Exception as error:
            told, cause = disclosure.disclosed(error, names, warned), error if at_home else None
            for text in warned:
                error.add_note(text)
            if self.is_silent and not at_home:
                _log.exception("the rows of this site could not be read")
                told = ValueError(
                    "its rows could not be read; under epsilon, only its log says why"
                )
        else:
            if self.is_silent and not at_home:
                for text in warned:
                    _log.warning(text)
                return held
            return held._replace(warnings=[disclosure.warning_of(own, names) for own in warned])
        raise told from cause  # outside the handler, or the full error would travel as its context

    def _read(self) -> Holding:
        items = self._items() if self.names is None else self.names.in_table(self.given)
        dims = dims_of(self.dim, items)
        samples = [as_sample(item, k, dims[k], self.omit) for k, item in enumerate(items)]
        kernel, bound = self.kernel.bind(samples)
        check_listed(bound[0])
        forms = [[_form(field) for field in sample.fields] for sample in samples]
        held = Holding.of(row_ranges.gathered(list(map(in_stored_order, bound))), kernel, forms)
        if isinstance(kernel, AUC) and self.names is None:
            _refuse_labels(kernel, held)
        if not self.keeps_sizes:
            return held
        return held._replace(kernel=self.kernel._with(degrees=kernel.degrees), keeps_sizes=True)

    def _items(self) -> Sequence[Any]:
        given = self.given
        if len(self.kernel.degrees) == 1:  # a longer tuple is the fields of its one sample
            return given if isinstance(given, tuple) and len(given) == 1 else [given]
        if not isinstance(given, tuple | list) or any(map(np.isreal, filter(np.isscalar, given))):
            raise TypeError(
                f"{self.kernel.name} takes several samples ({self.kernel.usage}), so each node "
                "needs a tuple of them; one may be empty"
            )
        return given


def _texts(given: object) -> list[str]:
    """The paths among what a node was given."""
    items = given if isinstance(given, tuple) else [given]
    return [os.fspath(own) for own in items if isinstance(own, str | os.PathLike)]


def _refuse_labels(kernel: AUC, held: Holding) -> None:
    """Outcomes beside scores would pass for negatives and positives, and give about 1/2."""
    if (numbers := kernel.pilot(held.counts)) is None:
        return
    rows = [take(own, at) for own, at in zip(held.rows, numbers)]
    if any(kernel.calibrate(order).traits.warnings for order in (rows, rows[::-1])):
        raise ValueError(
            "one sample looks like outcomes, but auc takes the scores of the negatives and those "
            "of the positives: give split(score, outcome, labels=[negative, positive])"
        )


def _form(field: Field) -> dict[str, Any]:
    dtype = field.dtypes[0]
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    several = math.prod(field.row_shape) > 1
    return {
        "features": field.feature_labels if several and any(field.feature_labels) else None,
        "categories": _digest(dtype.categories.tolist()) if ordered else None,
    }


def _digest(categories: list[object]) -> str:
    """Nodes compare their categories without telling them, as they may be the rows' own values."""
    return f"{len(categories):,} ({hashlib.sha256(repr(categories).encode()).hexdigest()[:8]})"


def own_samples(
    kernel: Kernel,
    nodes: object,
    network: Network,
    omit: bool,
    dim: object,
    names: ColumnNames | None,
) -> list[OwnSamples]:
    if isinstance(kernel, MMD) and kernel.bandwidth is None and kernel.base == "gaussian":
        raise ValueError(
            "no node sees the pooled rows that give mmd its default bandwidth; "
            "pass ustat_dask.kernels.MMD(bandwidth=...)"
        )
    return [
        OwnSamples(kernel, given, omit, dim, names) for given in by_node("nodes", nodes, network)
    ]


def by_node(name: str, mapping: object, network: Network) -> list[Any]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a mapping from the graph's nodes")
    known = set(network.labels)
    if strangers := [label for label in mapping if label not in known]:
        raise ValueError(f"{name} has {listed(strangers)}, which the graph lacks")
    if missing := [label for label in network.labels if label not in mapping]:
        raise ValueError(f"{name} lacks the graph's node {listed(missing)}")
    return [mapping[label] for label in network.labels]


class NodeShares(NamedTuple):
    """Whole samples, and the consecutive rows of each that go to each node."""

    job: Job
    problem: Any
    counts: np.ndarray


def deal(job: Job, nodes: int) -> NodeShares:
    job.samples = list(map(in_stored_order, job.samples))
    problem = job.problem()
    if sum(problem.sizes) < nodes:
        raise ValueError(
            f"the graph has {nodes:,} nodes, but there are only "
            f"{counted(sum(problem.sizes), 'row')} to deal to them"
        )
    if not isinstance(
        kernel_of(problem.statistic), UserKernel
    ):  # a user's is tried on rows of known nodes
        problem = job.calibrated(problem)
    for warning in kernel_of(problem.statistic).traits.warnings:
        warn(warning)
    # Each sample's odd rows go to the nodes after those of the last, so that none stays empty.
    ends = np.cumsum([0, *problem.sizes])[:, None]
    return NodeShares(job, problem, np.diff((ends + nodes - 1 - np.arange(nodes)) // nodes, axis=0))


def pooled(holdings: Sequence[Holding], labels: Sequence[Hashable]) -> list[Rows]:
    """The nodes' rows, one node after the other, once they are known to be of one form."""
    rows = []
    for k in range(len(holdings[0].rows)):
        parts = [(label, held) for label, held in zip(labels, holdings) if held.counts[k]]
        seen: dict[tuple[int, str], tuple[Hashable, Any]] = {}
        for label, held in parts:
            for f, aspect, value in _aspects(held, k):
                first, expected = seen.setdefault((f, aspect), (label, value))
                if value != expected:
                    raise ValueError(
                        f"the nodes {first!r} and {label!r} differ in the {aspect} of sample "
                        f"{k + 1}: {expected} and {value}"
                    )
        rows.append(joined([held.rows[k] for _, held in parts]))
    return rows


def _aspects(held: Holding, k: int) -> Iterator[tuple[int, str, Any]]:
    yield 0, "number of fields", len(held.rows[k])
    for f, field in enumerate(held.rows[k]):
        yield f, "row shape", field.shape[1:]
        yield f, "type", "numbers" if field.dtype.kind in "biuf" else field.dtype.type.__name__
        form = held.forms[k][f] if held.forms else {}
        yield from ((f, aspect, value) for aspect, value in form.items() if value is not None)


def bound_kernel(holdings: Sequence[Holding]) -> Kernel:
    """The kernel of the node with the most samples: an empty one says little about its rows."""
    kernel = max(holdings, key=lambda held: np.count_nonzero(held.counts)).kernel
    return present(kernel)


def checked_visitor_rows(rows: Any) -> int:
    if not 2 <= positive_integer("visitor_rows", rows) <= MAX_VISITOR_ROWS:
        raise ValueError(f"visitor_rows must be from 2 to {MAX_VISITOR_ROWS:,}, not {rows!r}")
    return int(rows)


def check_rows(kernel: Kernel, rows: Sequence[Rows], counts: np.ndarray, size: Magnitude) -> None:
    """`rows` have the form of the nodes' rows, and `counts` are by sample and node."""
    for k, (count, degree) in enumerate(zip(counts.sum(axis=1).tolist(), kernel.degrees)):
        if count < degree:
            raise Undefined(
                f"the nodes hold {counted(count, 'row')} of sample {k + 1}, but {kernel.name} "
                f"needs at least {degree}: the statistic is undefined"
            )
    if len({own[0].shape[1:] for own in rows}) > 1 and isinstance(kernel, TileKernel):
        raise ValueError(f"{kernel.name} needs the same features in both samples")
    if size == Magnitude.TINY and isinstance(kernel, ArithmeticKernel):
        raise BadValue(f"{kernel.name} underflows float64 on these samples; rescale them")


class Trial(NamedTuple):
    """The few rows that a kernel is calibrated on, per sample."""

    numbers: list[np.ndarray]
    """Among the rows of all nodes."""
    nodes: list[np.ndarray]
    places: list[np.ndarray]
    """Among the rows of their own nodes."""

    @classmethod
    def of(cls, kernel: Kernel, counts: np.ndarray, rows_travel: bool) -> "Trial | None":
        """Rows to try the kernel on. Unless rows may travel, all are those of one node."""
        ends = np.cumsum(counts, axis=1)
        sizes, firsts = ends[:, -1], np.zeros(len(counts), int)
        if not rows_travel:
            node = counts.min(axis=0).argmax()
            sizes, firsts = counts[:, node], (ends - counts)[:, node]
        numbers = kernel.pilot(np.minimum(sizes, _TRIAL_ROWS).tolist()) if sizes.all() else None
        if numbers is None:
            return None
        numbers = [own + first for own, first in zip(numbers, firsts)]
        nodes = [np.searchsorted(own, n, side="right") for own, n in zip(ends, numbers)]
        places = [n - first[at] for n, first, at in zip(numbers, ends - counts, nodes)]
        return cls(numbers, nodes, places)

    @property
    def owners(self) -> list[int]:
        return np.unique(np.concatenate(self.nodes)).tolist()


def pairs_of(
    kernel: Kernel, rows: Sequence[Rows], counts: np.ndarray, seed: int, visitor_rows: int
) -> Pairs:
    fit = max(MAX_VISITOR_BYTES // sum(map(row_bytes, rows)), 2)
    windows = Windows(seed % 2**63, min(visitor_rows, fit))
    return Pairs(kernel, windows, int(counts.max()))

"""The arguments that all gossip functions share, and the rows in place for a run."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from .._utils.aliases import Key, Table
from .._utils.messages import listed, positive_number, warn
from .._utils.options import omits, seed_of
from ..engine import row_ranges
from ..engine.graph import span
from ..engine.job import Job
from ..engine.schedulers import active_client, waiting_for_cluster
from ..engine.workers import check_cluster
from ..kernels.means import Mean, kernel_of
from ..samples.rows import Rows, take
from ..samples.sample import SampleLike, as_sample
from ..samples.values import Magnitude
from ..statistics.arguments import dims_of
from ..tuples.contract import Kernel
from . import holdings
from .actors import Actors, placed
from .holdings import Holding, NodeShares, OwnSamples, Trial
from .network import as_network
from .own_tables import ColumnNames
from .pairs import Pairs, terms_of
from .row_store import RowStore, stored

Nodes: TypeAlias = Mapping[Key, SampleLike | tuple[SampleLike, ...] | Table]
"""Each node's own sample, its samples, or its table."""


@dataclass(frozen=True, kw_only=True)
class GossipOptions:
    graph: Any
    nodes: Any
    rng: Any
    visitor_rows: int
    nan_policy: str
    dim: Any
    progress: bool | None
    by: str | None = None
    labels: Sequence[Hashable] | None = None
    rows_travel: bool = True
    """Whether the algorithm sends rows from node to node."""
    keeps_sizes: bool = False
    is_silent: bool = False
    """These two are those of `OwnSamples`."""


class Setting:
    counts: np.ndarray
    """Rows by sample and node, once they are in place."""

    def __init__(
        self, kernel: Kernel, items: Sequence[Any], options: GossipOptions, means_too: bool = False
    ) -> None:
        self.network, self.seed = as_network(options.graph), seed_of(options.rng)
        self._visitor_rows = holdings.checked_visitor_rows(options.visitor_rows)
        self.kernel, self._items, self._options = kernel, items, options
        self._means_too, self._omit = means_too, omits(options.nan_policy)
        self._names = None
        if items and options.nodes is not None:
            self._items, self._names = (), ColumnNames.of(kernel, items, options.by, options.labels)
        elif not items and options.nodes is None:
            raise TypeError("give either samples, which are dealt to the nodes, or nodes={...}")
        if options.by is not None and self._names is None:
            raise TypeError("by names a column of the tables in nodes, beside that of the sample")
        if options.labels is not None and options.by is None:
            raise TypeError("labels are those of the column that by names, which is not given")
        if kernel.degrees:  # vus has none until it has seen its samples
            terms_of(kernel, means_too)

    def in_process(self) -> tuple[Pairs, RowStore]:
        labels = self.network.labels
        if self._items:
            job, problem, counts = self._deal()
            kernel, rows = (
                kernel_of(problem.statistic),
                row_ranges.gathered(job.samples, job.progress),
            )
        else:
            held = []
            for label, own in zip(labels, self._own_samples()):
                with holdings.on_node(label):
                    held.append(own.read(at_home=True))
            self._warn(dict(enumerate(held)))
            kernel, rows = holdings.bound_kernel(held), holdings.pooled(held, labels)
            counts = np.array([own.counts for own in held]).T
        self._check(kernel, rows, counts, holdings.magnitude_of(rows))
        if (trial := Trial.of(kernel, counts, self._options.rows_travel)) is not None:
            with holdings.on_node(*(labels[k] for k in trial.owners)):
                kernel = kernel.calibrate(list(map(take, rows, trial.numbers)))
        pairs = holdings.pairs_of(kernel, rows, counts, self.seed, self._visitor_rows)
        return pairs, stored(rows, counts, np.arange(len(labels)), pairs.windows)

    @contextmanager
    def on_actors(
        self, client: Any, workers: Any, timeout: float
    ) -> Iterator[tuple[Pairs, Actors]]:
        client = active_client() if client is None else client
        if not hasattr(client, "scheduler_info"):
            raise ValueError(
                "actors need Dask workers: open a distributed.Client, or pass one as client. "
                "The simulator needs none"
            )
        labels, addresses = self.network.labels, placed(client, self.network, workers)
        with ExitStack() as stack:
            stack.enter_context(waiting_for_cluster())
            stack.enter_context(client.as_current())
            actors = Actors(client, labels, addresses, positive_number("timeout", timeout))
            check_cluster(client)
            stack.enter_context(span(f"{self.kernel.name}, gossip"))
            stack.enter_context(actors)
            if self._items:
                job, problem, counts = self._deal()
                held = actors.hire(row_ranges.dealt(job.samples, problem.layouts, counts))
            else:
                held = actors.hire(self._own_samples())
            self._warn(held)
            outlines = list(held.values())
            kernel = (
                kernel_of(problem.statistic) if self._items else holdings.bound_kernel(outlines)
            )
            counts = np.zeros((len(kernel.degrees), len(labels)), np.int64)
            counts[:, list(held)] = np.array([own.counts for own in outlines]).T
            rows = holdings.pooled(outlines, [labels[k] for k in held])
            self._check(kernel, rows, counts, max(own.magnitude for own in outlines))
            kernel = actors.calibrated(kernel, counts, self._options.rows_travel)
            yield holdings.pairs_of(kernel, rows, counts, self.seed, self._visitor_rows), actors

    def _deal(self) -> NodeShares:
        dims = dims_of(self._options.dim, self._items)
        samples = [as_sample(item, k, dims[k], self._omit) for k, item in enumerate(self._items)]
        job = Job(Mean(self.kernel), samples, self.seed, self._options.progress)
        terms_of(kernel_of(job.statistic), self._means_too)
        return holdings.deal(job, len(self.network))

    def _own_samples(self) -> list[OwnSamples]:
        options = self._options
        each = holdings.own_samples(
            self.kernel, options.nodes, self.network, self._omit, options.dim, self._names
        )
        return [
            replace(own, keeps_sizes=options.keeps_sizes, is_silent=options.is_silent)
            for own in each
        ]

    def _check(
        self, kernel: Kernel, rows: Sequence[Rows], counts: np.ndarray, size: Magnitude
    ) -> None:
        terms_of(kernel, self._means_too)
        holdings.check_rows(kernel, rows, counts, size)
        self.counts = counts

    def _warn(self, held: Mapping[int, Holding]) -> None:
        for k, own in held.items():
            for text in own.warnings:
                warn(f"on node {self.network.labels[k]!r}: {text}")
        if self._omit and (empty := [k for k, own in held.items() if not any(own.counts)]):
            labels = listed(self.network.labels[k] for k in empty)
            warn(f"the node {labels} has no row without a missing value, so it adds nothing")

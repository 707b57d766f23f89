"""A table's rows, brought together by their groups once, and then visited many times."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from ..designs.groups.routes import SAMPLED_PER_TASK, Routes
from ..samples.keys import Keyed
from ..samples.rows import Rows, concatenate
from . import group_shuffle
from .job import Job
from .kept import Folder, Stored, stored
from .parts import Parts
from .reading import SampleReader

Arrange = Callable[[Rows, np.ndarray], Rows]
"""From the rows of some whole groups, and the tags of their groups, what is to be kept."""

_ROW_NANOSECONDS = 100


def grouped_rows(job: Job, arrange: Arrange, lifetime: ExitStack) -> Parts[Rows]:
    """Parts of whole groups, which may be empty. A local run keeps a large table in files."""
    (table,), graph = job.samples, job.graph()
    arrived = group_shuffle.arrivals(graph, _routes(job), [SampleReader(graph, table)])
    large = not table.in_memory and table.length * table.row_bytes > memory.KEPT_BYTES
    folder = Folder() if large and graph.client is None else None
    shared, path = graph.constant("design", arrange), folder and folder.path
    parts = [graph.add("groups", _arranged, shared, own, path) for own in arrived.whole]
    return Parts(job, graph, parts, "groups", lifetime, table.length * _ROW_NANOSECONDS, folder)


def _routes(job: Job) -> Routes:
    (table,) = job.samples
    rows = max(2 * memory.RANGE_BYTES // (4 * table.row_bytes + 64), 1)
    if table.length <= rows:
        return Routes()
    rate = min(SAMPLED_PER_TASK / rows, 1)
    sample = group_shuffle.sample_keys([table], rate, job.progress)
    routes = Routes.of(sample, rate, rows, table.length if table.in_memory else rows)
    if routes.oversized:
        raise PastLimit(
            "a group of ", Option("within"), f" has far more than the {rows:,} rows that a "
            "task can hold; with ", Option("n_tuples"), " a group may have any size",
        )  # fmt: skip
    return routes


def _arranged(arrange: Arrange, batches: Sequence[tuple[int, Keyed]], folder: str | None) -> Stored:
    if not (filled := [own.rows for _, own in batches if own.rows.size]):
        return Rows()
    rows = concatenate(filled)
    return stored(arrange(rows, rows.named["strata"]), folder)

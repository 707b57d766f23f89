"""What the shapes share: calling a scheme's steps, and bringing a few rows to one task."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from dask.task_spec import List, Task, TaskRef

from ...designs.routing import Route, route
from ...designs.scheme import Problem
from ...samples.layout import Layout
from ...samples.rows import Rows, concatenate, take
from ..blas import one_blas_thread
from ..graph import Graph, call
from ..reading import Readers


@one_blas_thread()
def step(scheme: object, method: str, *arguments: Any) -> Any:
    """Every step that may multiply matrices goes through here."""
    return call(scheme, method, *arguments)


def visits(
    graph: Graph, samples: Sequence[int], shared: TaskRef, readers: Readers, pool: TaskRef | None
) -> list[TaskRef]:
    """The state of each stored block of some samples."""
    name = "scan" if pool is None else "meet-pool"
    return [
        graph.add(name, step, shared, "visit", pool, k, block, readers[k].shared_block(block))
        for k in samples
        for block in readers[k].filled
    ]


def held_bytes(problem: Problem) -> int:
    """Of the samples that a task holds whole."""
    small = filter(problem.fits_a_task, range(len(problem.sizes)))
    return sum(problem.sizes[k] * problem.row_bytes[k] for k in small)


def layouts_of(shared: TaskRef) -> Task:
    return Task(None, attrgetter("problem.layouts"), shared)


def fetch(
    graph: Graph,
    name: str,
    readers: Readers,
    layouts: Sequence[Layout] | Task,
    numbers: Sequence[np.ndarray] | Task | TaskRef,
    blocks: Sequence[Sequence[int]] | None = None,
) -> Task:
    """A node with the rows of some numbers per sample, which one task can hold.

    `blocks` are the ones to read, if not all.
    """
    routes = graph.add(f"locate-{name}", _routes, layouts, numbers)
    pieces = []
    for k, reader in enumerate(readers):
        wanted = reader.filled if blocks is None else blocks[k]
        picks = [
            graph.add(f"pick-{name}", _pick, routes, k, b, reader.shared_block(b)) for b in wanted
        ]
        pieces.append(List(*picks))
    return Task(None, _assemble, routes, List(*pieces))


def _routes(layouts: Sequence[Layout], numbers: Sequence[np.ndarray]) -> list[Route]:
    return list(map(route, layouts, numbers))


def _pick(routes: Sequence[Route], k: int, block: int, rows: Rows) -> Rows:
    return take(rows, routes[k].places.get(block, np.zeros(0, int)))


def _assemble(routes: Sequence[Route], pieces: Sequence[Sequence[Rows]]) -> list[Rows]:
    return [take(concatenate(parts), r.arrival) for r, parts in zip(routes, pieces)]

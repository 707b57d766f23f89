"""A scan: one task for each stored block, after a pool of rows has been broadcast."""

from collections.abc import Iterator

import numpy as np
from dask.task_spec import TaskRef

from ...designs.scheme import Scan
from ..graph import Graph, call
from ..reading import Readers
from .steps import fetch, layouts_of, step, visits


def waves(graph: Graph, scheme: Scan, shared: TaskRef, readers: Readers) -> Iterator[list[TaskRef]]:
    pool = None
    if scheme.pool_rows:
        numbers = graph.add("draw-pool", call, shared, "pool_numbers")
        rows = fetch(graph, "pool", readers, layouts_of(shared), numbers)
        pool = graph.barrier(graph.add("pool", call, shared, "make_pool", rows, numbers))
        graph.bytes_moved += int(np.dot(scheme.pool_rows, scheme.problem.row_bytes))
    within_pool = [
        graph.add("pool-tuples", step, shared, "visit_pool", pool, job)
        for job in range(scheme.pool_jobs)
    ]
    yield within_pool + visits(graph, scheme.scanned, shared, readers, pool)


def working_memory(scheme: Scan, readers: Readers) -> int:
    return max(reader.read_bytes for reader in readers) + scheme.task_bytes

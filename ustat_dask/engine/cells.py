"""One statistic per grid cell: a task takes a slab of cells, with all their rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import List, TaskRef

from .. import _memory
from .._messages import Undefined, counted
from ..designs.options import Auto, Complete
from ..designs.policy import Policy
from ..inference.grid import Cells
from ..inference.result import Result
from ..kernels.cells import PerCell
from ..samples.grid import Grid
from ..samples.sample import as_sample
from .graph import Graph, inline
from .job import Job
from .plan import Plan

PlanOf = Callable[[Sequence[Any]], Plan]
"""From one cell's arrays, in the order of the grid's."""

_MOST_CELLS = 4096
_LEAST_SLABS = 16
_LEAST_VALUES = 2**14
_TOGETHER_TUPLES = 5000


class GridPlan(Plan):
    """Its tuples and design are those of the first cell."""

    def __init__(self, grid: Grid, plan_of: PlanOf, progress: bool | None) -> None:
        self._grid, self._plan_of, self._progress = grid, plan_of, progress
        self._cell = plan_of(grid.cell((0,) * len(grid.shape)))
        super().__init__(self._cell._job, self._cell._policy)
        # Cells too long to share a task take the engine's out-of-core paths, one after another.
        self._one_by_one = grid.cell_bytes > _memory.GATHER_BYTES

    @cached_property
    def _slab_shape(self) -> tuple[int, ...]:
        grid = self._grid
        wanted = max(grid.size // _LEAST_SLABS, _LEAST_VALUES // max(grid.rows, 1), 1)
        room = max(min(wanted, _MOST_CELLS, _memory.BLOCK_BYTES // max(grid.cell_bytes, 1)), 1)
        shape: list[int] = []
        for length in reversed(grid.shape):
            shape.insert(0, min(length, room))
            room //= shape[0]
        return tuple(shape)

    @cached_property
    def _graph(self) -> tuple[Graph, TaskRef]:
        graph, grid, slab = Graph(), self._grid, self._slab_shape
        origins = list(product(*(range(0, n, step) for n, step in zip(grid.shape, slab))))
        columns = []
        for array in grid.arrays:
            if isinstance(array, da.Array):
                chunks = (*slab, *(-1,) * (array.ndim - len(slab)))
                blocks = array.rechunk(chunks)
                graph.adopt(blocks)
                tail = (0,) * (array.ndim - len(slab))
                keys = [(blocks.name, *np.floor_divide(o, slab).tolist(), *tail) for o in origins]
                columns.append([TaskRef(key) for key in keys])
            else:
                spans = (tuple(slice(a, a + n) for a, n in zip(o, slab)) for o in origins)
                columns.append([graph.constant("rows", array[span]) for span in spans])
        shared = graph.constant("design", self._plan_of)
        places = graph.constant("cells", replace(grid, arrays=()))
        slabs = [
            graph.add("solve-cells", _solve_slab, shared, places, origin, List(*arrays))
            for origin, *arrays in zip(origins, *columns)
        ]
        return graph, graph.merge(slabs)

    def _solve(self) -> tuple[Result, list[str]]:
        grid = self._grid
        if self._one_by_one:
            cells = Cells.of(
                [
                    _solve_cell(self._plan_of, grid, at, grid.cell(at))
                    for at in np.ndindex(grid.shape)
                ]
            )
        else:
            graph, output = self._graph
            label = f"{self._job.kernel.name}, {counted(grid.size, 'cell')}"
            cells = graph.run(output, label, self._progress, math.inf)
        return cells.result(grid)

    def _collection(self) -> Any:
        return super()._collection() if self._one_by_one else self._graph[0].delayed(self._graph[1])

    @property
    def passes(self) -> int:
        return super().passes if self._one_by_one else 1

    @property
    def bytes_moved(self) -> int:
        return self._grid.size * (
            super().bytes_moved if self._one_by_one else self._grid.cell_bytes
        )

    @property
    def peak_memory(self) -> int:
        slab = 0 if self._one_by_one else math.prod(self._slab_shape) * self._grid.cell_bytes
        return super().peak_memory + 3 * slab

    def _lines(self) -> list[tuple[str, str]]:
        kernel, *rest = super()._lines()
        grid = " x ".join(f"{n:,} {dim}" for dim, n in zip(self._grid.dims, self._grid.shape))
        how = ", one after another" if self._one_by_one else ""
        return [kernel, ("cells", f"{grid}{how}; rows and tuples are per cell"), *rest]


def _solve_slab(
    plan_of: PlanOf, grid: Grid, origin: tuple[int, ...], arrays: Sequence[np.ndarray]
) -> Cells:
    shape = arrays[0].shape[: len(origin)]
    flat = [array.reshape(math.prod(shape), *array.shape[len(origin) :]) for array in arrays]
    places = np.indices(shape).reshape(len(shape), -1).T + origin
    with inline():
        together = _solve_together(plan_of, grid, places, flat) if len(places) > 1 else None
        return together or Cells.of(
            [_solve_cell(plan_of, grid, at, [a[c] for a in flat]) for c, at in enumerate(places)]
        )


def _solve_cell(plan_of: PlanOf, grid: Grid, at: Any, arrays: Sequence[Any]) -> Cells:
    index = np.ravel_multi_index(at, grid.shape)
    try:
        return Cells.solved(np.array([index]), *plan_of(arrays)._solve())
    except Undefined as error:
        return Cells.undefined(f"at {grid.name(at)}: {error}")
    except ValueError as error:
        raise ValueError(f"at {grid.name(at)}: {error}") from error


def _solve_together(
    plan_of: PlanOf, grid: Grid, places: np.ndarray, arrays: Sequence[np.ndarray]
) -> Cells | None:
    """Few tuples a cell: all cells as one vector-valued kernel. None where cells must differ."""
    try:
        first = plan_of([array[0] for array in arrays])
        job, policy = first._job, first._policy
        if not isinstance(policy.design, Auto | Complete) or policy.n_tuples is not None:
            return None
        if not PerCell.suits(job.kernel, job.samples):
            return None
        problem = job.calibrated(first._counted)
        if (
            problem.n_total > _TOGETHER_TUPLES
            or getattr(problem.kernel, "origin", None) is not None
        ):
            return None
        samples, fields = [], iter(arrays)
        for k, sample in enumerate(job.samples):
            by_row = [next(fields).swapaxes(0, 1) for _ in sample.fields]
            rows = by_row[0].shape[0]
            pieces = [[field.reshape(-1, *field.shape[2:])] for field in by_row]
            clean = replace(sample.cleaner, omit=False)(0, pieces)
            samples.append(
                as_sample(tuple(f.reshape(rows, -1, *f.shape[1:]) for f in clean), k, None, False)
            )
        kernel = PerCell(problem.kernel, len(places))
        plan = Plan(Job(kernel, samples, job.seed, False), Policy(Complete(), None, None))
        indices = np.ravel_multi_index(tuple(places.T), grid.shape)
        return Cells.solved(indices, *plan._solve(), shape=problem.kernel.shape)
    except ValueError:
        return None  # one cell at a time drops its own NaN rows, or says which cell is wrong

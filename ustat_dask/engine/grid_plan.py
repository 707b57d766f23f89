"""One statistic per grid cell: a task takes a patch of cells, with all their rows."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.core import flatten
from dask.task_spec import List, TaskRef

from .._utils import memory
from .._utils.aliases import PerRow
from .._utils.errors import InputError, Undefined
from .._utils.messages import counted
from ..designs.options import Auto, Complete
from ..designs.policy import Policy
from ..inference.grid import Cells, PerCell
from ..inference.result import Result
from ..inference.statistic import Mean, kernel_of
from ..samples.grid import Grid
from ..samples.lazy_work import LazyWork
from ..samples.sample import as_sample
from ..samples.values import Magnitude, can_be_tiny, magnitude
from .graph import Graph
from .job import Job
from .plan import Plan
from .schedulers import active_client, inline

PlanOf = Callable[[Sequence[Any]], Plan]
"""From one cell's arrays, in the order of the grid's."""

_MOST_CELLS = 4096
_LEAST_PATCHES = 16
_LEAST_VALUES = 2**14
_TOGETHER_TUPLES = 5000


class GridPlan(Plan):
    """Its tuples and design are those of the first cell."""

    def __init__(self, grid: Grid, plan_of: PlanOf, progress: bool | None, influence: bool) -> None:
        self._grid, self._plan_of, self._progress = grid, plan_of, progress
        self._cell = plan_of(grid.ordered(grid.cell((0,) * len(grid.shape))))
        super().__init__(self._cell._job, self._cell._policy, self._cell._seeded, influence)
        # Cells too long to share a task take the engine's out-of-core paths, one after another.
        self._one_by_one = grid.cell_bytes > memory.GATHER_BYTES

    @cached_property
    def _patch_shape(self) -> tuple[int, ...]:
        grid = self._grid
        wanted = max(grid.size // _LEAST_PATCHES, _LEAST_VALUES // max(grid.rows, 1), 1)
        room = max(min(wanted, _MOST_CELLS, memory.BLOCK_BYTES // max(grid.cell_bytes, 1)), 1)
        shape: list[int] = []
        for length in reversed(grid.shape):
            shape.insert(0, min(length, room))
            room //= shape[0]
        return tuple(shape)

    def _graph(self) -> tuple[Graph, TaskRef]:
        grid, patch = self._grid, self._patch_shape
        lazy = {
            f: array.rechunk((*patch, *(-1,) * (array.ndim - len(patch))))
            for f, array in enumerate(grid.arrays)
            if isinstance(array, da.Array)
        }
        graph = Graph(active_client(lazy=bool(lazy)))
        chunk_keys = graph.adopt(LazyWork(lazy.values(), graph.client)).keys if lazy else {}
        origins = list(product(*(range(0, n, step) for n, step in zip(grid.shape, patch))))
        columns = []
        for f, array in enumerate(grid.arrays):
            if f in lazy:  # its chunks are the patches, in their order
                columns.append([TaskRef(key) for key in flatten(chunk_keys[tokenize(lazy[f])])])
            else:
                spans = (tuple(slice(a, a + n) for a, n in zip(o, patch)) for o in origins)
                columns.append([graph.constant("rows", array[span]) for span in spans])
        shared = graph.constant("design", self._plan_of)
        places = graph.constant("cells", replace(grid, arrays=()))
        patches = [
            graph.add("solve-cells", _solve_patch, shared, places, origin, List(*arrays))
            for origin, *arrays in zip(origins, *columns)
        ]
        return graph, graph.merge(patches)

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
            graph, output = self._graph()
            label = f"{self._job.statistic.name}, {counted(grid.size, 'cell')}"
            cells = graph.run(output, label, self._progress, math.inf)
        result, cautions = cells.result(grid)
        if self._influence:
            shape = np.shape(result.estimate)[len(grid.shape) :]
            arrays = [self._influence_in(k, shape) for k in range(len(self._job.table_lengths))]
            result = replace(result, influence=arrays[0] if len(arrays) == 1 else tuple(arrays))
        return result, cautions

    def _influence_in(self, k: int, values_shape: tuple[int, ...]) -> xr.DataArray:
        """Of sample k, in every cell."""
        grid, shape = self._grid, (self._job.table_lengths[k], *values_shape)
        of_cells = partial(_influence_in_cells, self._plan_of, replace(grid, arrays=()), k, shape)
        dims = (*grid.dims, grid.row_dims[k], *("statistic" for _ in values_shape))
        if self._one_by_one or not any(isinstance(array, da.Array) for array in grid.arrays):
            return xr.DataArray(of_cells(*grid.arrays), grid.coords, dims, "influence")
        cells = [f"cell axis {axis}" for axis in range(len(grid.shape))]
        own = [f"output axis {axis}" for axis in range(len(shape))]
        arguments: list[object] = []
        for f, array in enumerate(grid.arrays):
            others = [f"axis {axis} of field {f}" for axis in range(len(cells), array.ndim)]
            chunks = (*self._patch_shape, *(-1 for _ in others))
            lazy = (
                array if isinstance(array, da.Array) else da.from_array(array, chunks, name=False)
            )
            arguments += [lazy.rechunk(chunks), (*cells, *others)]
        values = da.blockwise(
            partial(_inline, of_cells),
            (*cells, *own),
            *arguments,
            name=f"ustat-influence-{uuid.uuid4().hex}",
            new_axes=dict(zip(own, shape)),
            concatenate=True,
            meta=np.empty((0,) * len(dims)),
        )
        return xr.DataArray(values, grid.coords, dims, "influence")

    def _collection(self) -> Any:
        if self._one_by_one:
            return super()._collection()
        graph, output = self._graph()
        return graph.delayed(output)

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
        patch = 0 if self._one_by_one else math.prod(self._patch_shape) * self._grid.cell_bytes
        return super().peak_memory + 3 * patch

    def _lines(self) -> list[tuple[str, str]]:
        kernel, *rest = super()._lines()
        grid = " x ".join(f"{n:,} {dim}" for dim, n in zip(self._grid.dims, self._grid.shape))
        how = ", one after another" if self._one_by_one else ""
        return [kernel, ("cells", f"{grid}{how}; rows and tuples are per cell"), *rest]


def _solve_patch(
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
        return Cells.solved(np.array([index]), *plan_of(grid.ordered(arrays))._solve())
    except Undefined as error:
        return Cells.undefined(f"at {grid.name(at)}: {error}")
    except InputError as error:
        raise error.at(f"at {grid.name(at)}") from error
    except ValueError as error:
        raise ValueError(f"at {grid.name(at)}: {error}") from error


def _inline(function: Callable[..., PerRow], *arrays: np.ndarray) -> PerRow:
    with inline():
        return function(*arrays)


def _influence_in_cells(
    plan_of: PlanOf, grid: Grid, k: int, shape: tuple[int, ...], *arrays: np.ndarray | da.Array
) -> np.ndarray | da.Array:
    cells, found = arrays[0].shape[: len(grid.shape)], list[Any]()
    for at in np.ndindex(cells):
        try:
            plan = plan_of(grid.ordered([array[at] for array in arrays]))
            values = Plan(plan._job, plan._policy, influence=True)._quietly().influence
        except Undefined:
            values = np.full(shape, np.nan)
        found.append(values[k] if isinstance(values, tuple) else values)
    stack = da.stack if any(isinstance(own, da.Array) for own in found) else np.stack
    return stack(found).reshape(*cells, *shape)


def _solve_together(
    plan_of: PlanOf, grid: Grid, places: np.ndarray, arrays: Sequence[np.ndarray]
) -> Cells | None:
    """Few tuples a cell: all cells as one vector-valued kernel. None where cells must differ."""
    if any(_has_tiny_cell(array) for array in arrays):
        return None
    try:
        first = plan_of(grid.ordered([array[0] for array in arrays]))
        job, policy = first._job, first._policy
        if not isinstance(policy.design, Auto | Complete) or policy.n_tuples is not None:
            return None
        roles = {role for sample in job.samples for role in sample.roles}
        plain = isinstance(job.statistic, Mean) and not roles & {"label", "class"}
        if not plain or job.samples[0].tag is not None or job.statistic.traits.adapts_to_rows:
            return None
        problem = job.calibrated(first._counted)
        if problem.n_total > _TOGETHER_TUPLES or problem.statistic.traits.adapts_to_rows:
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
        statistic = PerCell(kernel_of(problem.statistic), len(places))
        plan = Plan(
            Job(statistic, samples, job.seed, False), Policy(Complete(), None, None), first._seeded
        )
        indices = np.ravel_multi_index(tuple(places.T), grid.shape)
        return Cells.solved(indices, *plan._solve(), shape=problem.statistic.shape)
    except InputError:
        return None  # one cell at a time drops its own NaN rows, or says which cell is wrong


def _has_tiny_cell(array: np.ndarray) -> bool:
    """Only a cell that is solved alone is checked for underflow."""
    if array.dtype.kind != "f" or not can_be_tiny(array.dtype):
        return False
    largest = np.fmax.reduce(np.abs(np.ma.getdata(array)).reshape(len(array), -1), 1, initial=0)
    return magnitude(np.min(largest[largest > 0], initial=1, keepdims=True)) == Magnitude.TINY

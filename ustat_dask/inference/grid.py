"""A statistic on many grid cells at once, and their results as one Result of DataArrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from .._utils.errors import Undefined
from .._utils.messages import counted
from ..kernels.contract import Kernel, evaluate, width_of
from ..samples.grid import Grid
from ..samples.rows import Picked
from ..samples.sample import Sample, with_roles
from .result import Result
from .statistic import OfKernel

_FIELDS = (
    "estimate",
    "standard_error",
    "monte_carlo_error",
    "_freedom",
    "_skew",
    "_adjusted_freedom",
    "_trials",
)


class PerCell(OfKernel):
    """Its rows have the cells on their first axis; it has the kernel's values for each."""

    def __init__(self, kernel: Kernel, cells: int) -> None:
        super().__init__(kernel)
        self.cells, self.shape = cells, (cells * width_of(kernel),)

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        row_bytes = sum(d * sample.row_bytes for d, sample in zip(self.degrees, samples))
        traits = self.traits._replace(row_bytes=row_bytes, cautions=())
        return self.replaced(traits=traits), [
            with_roles(s, ["any"] * len(s.fields)) for s in samples
        ]

    def columns(self, slots: Sequence[Picked]) -> np.ndarray:
        cell_by_cell = [
            Picked(
                tuple(field.reshape(-1, *field.shape[2:]) for field in rows),
                (at[:, None] * self.cells + np.arange(self.cells)).ravel(),
            )
            for rows, at in slots
        ]
        return evaluate(self.kernel, cell_by_cell).reshape(-1, self.width)


class Cells(NamedTuple):
    indices: list[np.ndarray]
    values: list[np.ndarray]
    """Of shape (cells, the `_FIELDS`, *the kernel's shape)."""
    fullest: Result | None
    """That of the cell with the most tuples, with the flags of all."""
    cautions: tuple[str, ...]
    failures: int
    first_failure: str

    @classmethod
    def solved(
        cls,
        indices: np.ndarray,
        result: Result,
        cautions: Sequence[str],
        shape: tuple[int, ...] | None = None,
    ) -> "Cells":
        shape = np.shape(result.estimate) if shape is None else shape
        values = [np.reshape(getattr(result, name), (len(indices), *shape)) for name in _FIELDS]
        return cls([indices], [np.stack(values, axis=1)], result, tuple(cautions), 0, "")

    @classmethod
    def undefined(cls, cause: str) -> "Cells":
        return cls([], [], None, (), 1, cause)

    @classmethod
    def of(cls, parts: Sequence["Cells"]) -> "Cells":
        results = [part.fullest for part in parts if part.fullest is not None]
        fullest = None
        if results:
            fullest = replace(
                max(results, key=lambda result: result.n_tuples),
                seed=max(result.seed for result in results),  # cells that drew nothing give 0
                converged=all(result.converged for result in results),
                approximate=any(result.approximate for result in results),
            )
        indices = [indices for part in parts for indices in part.indices]
        values = [values for part in parts for values in part.values]
        return cls(
            [np.concatenate(indices)] if indices else [],
            [np.concatenate(values)] if values else [],
            fullest,
            tuple(dict.fromkeys(caution for part in parts for caution in part.cautions))[:8],
            sum(part.failures for part in parts),
            next((part.first_failure for part in parts if part.failures), ""),
        )

    def merge(self, other: "Cells") -> "Cells":
        return Cells.of([self, other])

    def result(self, grid: Grid) -> tuple[Result, list[str]]:
        if self.fullest is None:
            raise Undefined(f"no cell has a value; {self.first_failure}")
        (indices,), (values,) = self.indices, self.values
        shape = values.shape[2:]
        fields = np.full((len(_FIELDS), grid.size, *shape), np.nan)
        fields[:, indices] = values.swapaxes(0, 1)
        fields.flags.writeable = False
        dims = (*grid.dims, *["statistic"] * len(shape))
        arrays = {
            name: xr.DataArray(column.reshape(*grid.shape, *shape), grid.coords, dims, name)
            for name, column in zip(_FIELDS, fields)
        }
        cautions = [f"in some cells, {caution}" for caution in self.cautions]
        if self.failures:
            cautions.append(
                f"the statistic is undefined, and NaN, in {counted(self.failures, 'cell')}; "
                f"{self.first_failure}"
            )
        return replace(self.fullest, **arrays), cautions  # type: ignore[arg-type]

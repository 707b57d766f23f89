"""The results of many grid cells, as one Result of DataArrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._utils.errors import Undefined
from .._utils.messages import counted
from ..samples.grid import Grid
from .result import Result

_FIELDS = ("estimate", "standard_error", "monte_carlo_error", "_freedom")


class Cells(NamedTuple):
    indices: list[np.ndarray]
    values: list[np.ndarray]
    """Of shape (cells, the four `_FIELDS`, *the kernel's shape)."""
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
        table = np.full((len(_FIELDS), grid.size, *shape), np.nan)
        table[:, indices] = values.swapaxes(0, 1)
        table.flags.writeable = False
        dims = (*grid.dims, *["statistic"] * len(shape))
        arrays = {
            name: xr.DataArray(column.reshape(*grid.shape, *shape), grid.coords, dims, name)
            for name, column in zip(_FIELDS, table)
        }
        cautions = [f"in some cells, {caution}" for caution in self.cautions]
        if self.failures:
            cautions.append(
                f"the statistic is undefined, and NaN, in {counted(self.failures, 'cell')}; "
                f"{self.first_failure}"
            )
        return replace(self.fullest, **arrays), cautions  # type: ignore[arg-type]

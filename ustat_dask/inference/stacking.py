"""A result of several models as a result for each, and the reverse."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from .columns import PER_ESTIMATE
from .conclusion import as_labels
from .result import Result


def side_by_side(results: Sequence[Result], names: Sequence[Hashable]) -> Result:
    """One result along "model", from results of one estimate each on the same tuples."""
    coords = {"model": as_labels(names)}
    stacked = {
        name: xr.DataArray([getattr(own, name) for own in results], coords, "model", name)
        for name in PER_ESTIMATE
    }
    counts = {name: own for name, own in results[0].counts.items() if name != "mean_of_comparable"}
    return replace(results[0], counts=counts, **stacked)  # type: ignore[arg-type]


def one_of(result: Result, place: int) -> Result:
    """One model's result, from a result whose only dimension is that of its models."""

    def picked(values: object) -> float:
        return np.broadcast_to(np.asarray(values), np.shape(result.estimate))[place].item()

    numbers = {name: picked(getattr(result, name)) for name in PER_ESTIMATE}
    counts = {name: picked(own) for name, own in result.counts.items()}
    return replace(result, counts=counts, _covariance=None, **numbers)  # type: ignore[arg-type]

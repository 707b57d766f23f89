"""Clouds of points as a minimum-volume set takes them, in memory or lazy."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import is_dask_collection
from sklearn.utils.validation import check_array

from .._utils.messages import listed
from ..engine.job import Job
from ..io import opening
from ..samples.fields import as_fields, opened, with_nan_for_mask
from ..samples.frames import adapted
from ..samples.sample import as_sample
from ..samples.values import plain
from .dyadic import Region
from .point_scan import Points, PointScan, Summarise

_NAME = "the cloud"


class Cloud(NamedTuple):
    """Points that can be summarised again and again, and are the same each time."""

    scan: Callable[[Summarise], Any]
    n_points: int
    n_features: int
    names: list[str] | None
    kappa: float
    """The size of the smallest sample behind the points."""
    n_total: int | None = None
    """Of the tuples that the points were drawn from, if they were."""
    worth: float | None = None
    """The independent points that they are worth, if fewer than their number."""


def as_points(
    points: object, dim: Hashable | None, omit: bool, wanted: list[str] | None = None
) -> tuple[Any, list[str] | None]:
    """A two-dimensional array or a Dask DataFrame, and the names of its columns if it has any.

    Of a table that has the `wanted` columns, the others are left out unread.
    """
    points = adapted(points, _NAME)
    if wanted and set(wanted) <= set(getattr(points, "columns", getattr(points, "data_vars", ()))):
        points = points[wanted]
    labels = getattr(points, "columns", None)
    if isinstance(points, str) or hasattr(points, "__fspath__"):
        points = opening.open(points)
    if isinstance(points, xr.Dataset) and all(v.ndim == 1 for v in points.data_vars.values()):
        if len(points.sizes) != 1:
            raise ValueError(f"{_NAME} has variables on the dimensions {listed(points.sizes)}")
        (rows,) = points.sizes
        points, dim = points.to_dataarray(), rows if dim is None else dim
    points = opened(points, _NAME)
    if isinstance(points, xr.DataArray) or dim is not None:
        (field,) = as_fields([points], [_NAME], dim, _NAME)
        points, labels = field.data, next(iter(field.feature_labels), None)
    if not is_dask_collection(points):
        points = with_nan_for_mask(points, _NAME)
        finite = "allow-nan" if omit else True
        points = check_array(points, ensure_all_finite=finite, input_name=_NAME)
    elif points.ndim != 2:
        raise ValueError(f"{_NAME} needs one row a point and one column a dimension; reshape it")
    if labels is None or not all(isinstance(label, str) for label in labels):
        return points, None
    if len(set(labels)) < len(labels):
        raise ValueError(f"{_NAME} repeats a name among its columns {listed(labels)}")
    return points, list(labels)


def as_cloud(points: Any, names: list[str] | None, omit: bool, progress: bool | None) -> Cloud:
    job = Job(Points(), [as_sample(points, 0, None, omit, name=_NAME)], 0, progress)
    problem = job.problem()
    (size,) = problem.sizes

    def scan(summarise: Summarise) -> Any:
        return job.run(PointScan(problem, summarise))

    return Cloud(scan, size, points.shape[1], names, size)


class Inside(NamedTuple):
    points: int

    def merge(self, other: "Inside") -> "Inside":
        return Inside(self.points + other.points)


def count_inside(region: Region, points: np.ndarray) -> Inside:
    return Inside(int(region.contains(points).sum()))


def membership(region: Region, points: Any, omit: bool) -> Any:
    """Whether each point lies in the region. It is as lazy as the points."""
    test = partial(_contains, region, omit)
    if isinstance(points, da.Array):
        return points.rechunk({1: -1}).map_blocks(test, drop_axis=1, meta=np.zeros(0, bool))
    if is_dask_collection(points):
        return points.map_partitions(test, meta=(None, bool))
    return test(points)


def _contains(region: Region, omit: bool, piece: object) -> Any:
    values, missing = plain(piece, "vector", _NAME)
    if missing is not None and not omit:
        raise ValueError(f"{_NAME} has a NaN or missing value; nan_policy='omit' puts it outside")
    inside = region.contains(values if missing is None else np.where(missing[:, None], 0, values))
    inside = inside if missing is None else inside & ~missing
    return pd.Series(inside, piece.index) if isinstance(piece, pd.DataFrame) else inside

"""A result of several models as a result for each, and the reverse."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from .._utils.aliases import Values
from .axes import Axes
from .columns import PER_ESTIMATE
from .conclusion import as_labels
from .flags import Flag
from .result import Result

_NOT_KEPT = "groups that share clusters can be compared only for up to 64 scores in one call"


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


def assembled(
    parts: Sequence[tuple[tuple[Sequence[int], ...], Result]],
    labels: Mapping[str, Sequence[Hashable]],
) -> Result:
    """One result with these last dimensions, from results along "model" and their places in it.

    It is undefined where no part lies, and keeps no covariance.
    """
    (_, first), sizes = parts[0], tuple(map(len, labels.values()))
    outers = [xr.DataArray(own.estimate).isel(model=0, drop=True) for _, own in parts]
    are_alike = all(own.shape == outers[0].shape and _same_labels(own, outers[0]) for own in outers)
    outer = outers[0] if are_alike else xr.align(*outers, join="outer")[0]
    coords = outer.coords.assign({dim: as_labels(own) for dim, own in labels.items()})
    axes = [Axes(own) for _, own in parts]

    def joined(name: str, each: Sequence[Values], gap: float) -> xr.DataArray:
        whole = np.full((*outer.shape, *sizes), gap, np.result_type(gap, np.asarray(each[0])))
        for (places, _), own, values in zip(parts, axes, each):
            values = own.spread(values)
            if not are_alike:
                values = own.estimate.copy(data=values).reindex_like(outer, fill_value=gap).values
            whole[..., *places] = values  # type: ignore[index]
        return xr.DataArray(whole, coords, (*outer.dims, *labels), name)

    gaps = dict.fromkeys(PER_ESTIMATE, np.nan) | {
        "_doubts": Flag.UNDEFINED.value,
        "_is_ratio": False,
    }
    numbers = {
        name: joined(name, [getattr(own, name) for _, own in parts], gap)
        for name, gap in gaps.items()
    }
    counts: dict[str, Values] = {}
    for name in first.counts:
        each = [own.counts.get(name, np.nan) for _, own in parts]
        is_shared = are_alike and all(np.array_equal(own, each[0], True) for own in each)
        counts[name] = each[0] if is_shared else joined(name, each, np.nan)
    correlation = first._group_correlation
    omitted = {own._omitted for _, own in parts}
    return replace(
        first,
        **numbers,  # type: ignore[arg-type]
        counts=counts,
        converged=all(own.converged for _, own in parts),
        _covariance=None,
        _group_correlation=_NOT_KEPT if isinstance(correlation, np.ndarray) else correlation,
        _omitted=first._omitted
        if len(omitted) == 1
        else "for each estimate, the rows with a gap in it",
    )


def _same_labels(one: xr.DataArray, other: xr.DataArray) -> bool:
    return all(one.get_index(dim).equals(other.get_index(dim)) for dim in one.dims)

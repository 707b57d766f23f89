"""What a result keeps of xarray input, besides its dimensions: units and scalar coordinates."""

from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from .._utils.aliases import Values
from ..inference.result import Result
from .job import Job


def labelled(result: Result, job: Job) -> Result:
    of_fields = [str(field.attrs.get("units", "")) for own in job.samples for field in own.fields]
    units = job.statistic.units_from(of_fields)
    if not isinstance(result.estimate, xr.DataArray):
        return replace(result, _physical_units=units)
    taken = {*result.estimate.dims, *result.estimate.coords, "other"}
    coords = {name: own for name, own in _shared_scalars(job).items() if name not in taken}

    def with_labels(values: Values) -> xr.DataArray:
        return (
            xr.DataArray(values)
            .assign_coords(coords)
            .assign_attrs({"units": units} if units else {})
        )

    return replace(
        result,
        estimate=with_labels(result.estimate),
        standard_error=with_labels(result.standard_error),
        monte_carlo_error=with_labels(result.monte_carlo_error),
        _physical_units=units,
    )


def _shared_scalars(job: Job) -> dict[Hashable, xr.Variable]:
    """The scalar coordinates on which the fields do not disagree."""
    found: dict[Hashable, list[xr.Variable]] = {}
    for field in (field for sample in job.samples for field in sample.fields):
        for name, coord in () if field.source is None else field.source.coords.items():
            found.setdefault(name, []).append(coord.variable)
    return {
        name: first.compute()
        for name, (first, *others) in found.items()
        if not first.ndim and all(map(first.equals, others))
    }

"""The one way from a call's arrays and options to its samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from .._utils.options import omits
from ..engine import counting
from ..samples.coordinates import with_coordinates
from ..samples.fields import as_fields
from ..samples.grid import on_grid, preserved
from ..samples.sample import Extras, Part, Sample, named_fields, sample_with, title
from ..samples.table import Columns, as_samples
from .arguments import Options, dims_of
from .keys import holds_rows, named_keys, one_key

SPELLING = "ustat_argument"
"""Under this key of a DataArray's encoding, the command tells which flag has named it."""


class Given(NamedTuple):
    """One sample as a call gives it."""

    name: str
    item: object
    """An array, a tuple of arrays, or a part of a split table."""
    field_names: Sequence[str] = ()
    """If its fields are arguments of their own, what messages call them."""


def samples_for_a_kernel(
    items: Sequence[object],
    weights: object,
    options: Options,
    names: Sequence[str] = (),
    numeric: bool = False,
) -> tuple[list[Sample], Options]:
    """The samples, and the options with columns in place of their names."""
    names = names or [f"sample {k + 1}" for k in range(len(items))]
    if options.data is None and len(items) > 1:
        options = _with_own_coordinates(options, items)
    arguments = {**dict(zip(names, items)), "weights": weights}
    columns, options = options.resolved(arguments, ["weights", *(names if numeric else ())])
    weights = columns.pop("weights")
    if isinstance(weights, Columns):
        weights = list(weights.values())
    given = list(map(Given, names, as_samples(list(columns.values()))))
    return _samples(given, weights, options), options


def one_sample(
    fields: Sequence[tuple[str, object]],
    options: Options,
    ids: object = None,
    weights: object = None,
) -> Sample:
    """The sample of some named columns. `ids` are its clusters, unless the options name others."""
    names, columns = zip(*fields)
    if options.ids is None and ids is not None:
        options = replace(options, cluster=ids)
    options = replace(options, dim=[options.dim])
    samples = _samples([Given(f"({', '.join(names)})", columns, names)], [weights], options)
    return counting.measured(samples, options.progress)[0]


def spelt(argument: str, column: object) -> str:
    """What the caller calls an argument."""
    return column.encoding.get(SPELLING, argument) if isinstance(column, xr.DataArray) else argument


def field_name(argument: str, column: object) -> str:
    argument = spelt(argument, column)
    return argument if title(column) == f" ({argument!r})" else argument + title(column)


def _samples(given: Sequence[Given], weights: object, options: Options) -> list[Sample]:
    items, omit = [own.item for own in given], omits(options.nan_policy)
    dims, extras = dims_of(options.dim, items), _extras(items, weights, options)
    options.check_time(dims)
    if not (kept := preserved(options.preserve_dims)):
        return [_sample(*own, omit) for own in zip(given, extras, dims)]
    if not items or any(isinstance(item, Part) for item in items):
        raise TypeError(
            "preserve_dims needs xarray samples, not parts from split; auc and vus take labels"
        )
    columns, names = zip(*map(_columns, given, extras))
    return [
        beside.set_apart(
            Sample(
                own.name + title(own.item),
                tuple(fields),
                isinstance(own.item, tuple),
                omit,
                grid=grid,
            )
        )
        for own, beside, (fields, grid) in zip(given, extras, on_grid(columns, names, dims, kept))
    ]


def _sample(given: Given, extras: Extras, dim: object, omit: bool) -> Sample:
    if not given.field_names:
        return sample_with(extras, given.item, given.name, dim, omit)
    fields = as_fields(*_columns(given, extras), dim, given.name)
    return extras.set_apart(Sample(given.name, tuple(fields), True, omit))


def _columns(given: Given, extras: Extras) -> tuple[list[object], list[str]]:
    """A sample's fields and then its extras, and their names."""
    if not given.field_names:
        return named_fields(given.item, given.name, extras)
    beside = [(option.replace("weights", "sample_weight"), own) for option, own in extras.named()]
    names = [*given.field_names, *(field_name(*own) for own in beside)]
    return [*cast(tuple[object, ...], given.item), *(own for _, own in beside)], names


def _with_own_coordinates(options: Options, items: Sequence[object]) -> Options:
    """A key that names a coordinate is that of each sample in turn."""
    for option in "groupby", "within", "between", "cluster", "crossed", "times":
        if isinstance(name := getattr(options, option), str):
            each = [with_coordinates({"sample": own, option: name})[option] for own in items]
            if not any(own is name for own in each):
                options = replace(options, **{option: each})  # type: ignore[arg-type]
    return options


def _extras(items: Sequence[object], weights: object, options: Options) -> list[Extras]:
    one_table, count = options.data is not None, len(items)
    if one_table and holds_rows(weights) and not isinstance(weights, list):
        weights = [weights] * count
    groupby, within = (
        [named_keys(option, own) for own in by_sample(option, given, items, one_table)]
        for option, given in (("groupby", options.groupby), ("within", options.within))
    )
    if len({(len(one), len(other)) for one, other in zip(groupby, within)}) > 1:
        raise ValueError("groupby and within must give every sample as many keys as the first")
    ids = by_sample("cluster", options.ids, items, one_table)
    between = [one_key(own) for own in by_sample("between", options.between, items, one_table)]
    if options.between is not None:
        if any(own is None for own in between):
            raise ValueError("between needs a key for every sample")
        if options.units_are_between:
            ids = between
    keys = (list(own.values()) for own in within)
    crossed = by_sample("cluster", options.crossed, items, one_table)
    times = by_sample("serial", options.times, items, one_table)
    if options.times is not None and any(own is None for own in times):
        raise ValueError("serial needs times for every sample")
    if (
        any((one is None) != (other is None) for one, other in zip(ids, crossed))
        and options.crossed is not None
    ):
        raise ValueError("crossed needs both ids for a sample, or neither")
    of_rows = per_sample("weights", weights, count)
    return list(map(Extras, of_rows, groupby, keys, ids, between, crossed, times))


def per_sample(option: str, given: object, count: int) -> list[object]:
    """One array or None per sample. A single sample may have its array bare."""
    if given is None:
        return [None] * count
    arrays = list(given) if isinstance(given, tuple | list) and _are_arrays(given) else [given]
    if len(arrays) != count:
        raise ValueError(f"{option} must be one array or None for each of the {count} samples")
    return arrays


def _are_arrays(given: Sequence[object]) -> bool:
    return not any(np.isscalar(own) for own in given[:1])


def by_sample(
    option: str, given: object, items: Sequence[object], one_table: bool = False
) -> list[object]:
    """Per sample, its ids or keys. The parts or columns of `one_table` take those of the table."""
    if given is None:
        return [None] * len(items)
    shared = one_table or len(items) == 1 or all(isinstance(item, Part) for item in items)
    if isinstance(given, tuple | list) and len(given) == len(items):
        each = all(own is None or holds_rows(own) or isinstance(own, Mapping) for own in given)
        # For one table, a list of keys is several keys, unless they are its parts.
        if each and (option in ("cluster", "serial") or not shared or isinstance(given[0], Part)):
            return list(given)
    if shared:
        return [given] * len(items)
    what = {"cluster": "ids, or None,", "serial": "times"}.get(option, "keys")
    raise ValueError(
        f"{option} must be one array of {what} for each of the {len(items)} samples; for the "
        "classes of one table, pass *split(X, y) as the samples, and the table's own column"
    )

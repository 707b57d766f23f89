"""The tables of `drift` as samples: which columns they have, and of what kind each is."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..._utils.aliases import Table
from ..._utils.messages import listed, warn
from ...samples.fields import Field
from ...samples.frames import from_partition
from ...samples.pickers import picker_of
from ...samples.sample import Sample
from ...samples.table import with_columns
from ...samples.values import Piece, Role, plain
from ..arguments import Options
from ..keys import named_keys
from ..one_table import field_name, one_sample


def column_names(data: Table, columns: Sequence[str] | str | None, options: Options) -> list[str]:
    picker = picker_of(data)
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
    else:
        keys = options.groupby if isinstance(options.groupby, list | tuple) else [options.groupby]
        taken = {picker.key(key) for key in (*keys, options.cluster) if isinstance(key, str)}
        held = picker.values() if picker.values else picker.held
        names = [name for name in held if name not in taken]  # type: ignore[misc]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("drift needs columns whose names are text; rename them")
    if not names or len(set(names)) < len(names):
        raise ValueError("drift needs at least one column besides its keys, and each only once")
    return names


def check_reference(reference: Table, names: Sequence[str]) -> None:
    picker, lacking = picker_of(reference), []
    for name in names:
        try:
            picker.key(name)
        except ValueError:
            lacking.append(name)
    if lacking:
        raise ValueError(
            f"the reference lacks the columns {listed(lacking)}; name those to compare as columns"
        )


def sample_of(
    table: Table, names: Sequence[str], options: Options, which: str
) -> tuple[Sample, list[Hashable]]:
    """Its fields are the columns and then the keys, whose names it also gives."""
    given = {"columns": tuple(names), "groupby": options.groupby, "cluster": options.cluster}
    read = with_columns(table, given)
    keys = named_keys("groupby", read["groupby"])
    fields = [(f"{which} ({name!r})", own) for name, own in zip(names, read["columns"])]  # type: ignore[call-overload]
    fields += [(field_name("groupby", key), key) for key in keys.values()]
    sample = one_sample(fields, replace(options, groupby=None, cluster=read["cluster"]))
    return replace(sample, name=which), list(keys)


def shared_role(fields: Sequence[Field]) -> Role:
    """Of one column, in each table."""
    roles = set(map(_role, fields))
    if len({math.prod(field.row_shape) for field in fields}) > 1:
        raise ValueError(
            f"{fields[0].name} and {fields[1].name} differ in their number of features"
        )
    if len(roles) > 1:
        warn(
            f"only one of {fields[0].name} and {fields[1].name} holds numbers, so both "
            "count as categories"
        )
    return roles.pop() if len(roles) == 1 else "category or gap"


def _role(field: Field) -> Role:
    if math.prod(field.row_shape) > 1:
        return "vector or gap"
    dtype = field.dtypes[0]
    numbers = dtype.kind in "biufmM" or isinstance(dtype, pd.PeriodDtype)
    if dtype == np.dtype(object):
        numbers = (
            from_partition(field.data, 0, _holds_numbers)
            if field.lazy
            else _holds_numbers(field.data)
        )
    return "number or gap" if numbers else "category or gap"


def _holds_numbers(piece: Piece) -> bool:
    objects = np.asarray(piece, object).ravel()
    objects = objects[~pd.isna(objects)]
    try:
        held = len(objects) and not isinstance(objects[0], str)
        return bool(held) and plain(objects, "class", "")[0].dtype.kind in "biufmM"
    except (TypeError, ValueError):
        return False

"""The tables of `drift` as samples: which columns they have, and of what kind each is."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._utils.aliases import Table
from ..._utils.errors import NoSuchColumn
from ...samples.fields import Field
from ...samples.frames import from_partition
from ...samples.pickers import picker_of
from ...samples.sample import Sample
from ...samples.table import with_columns
from ...samples.values import Piece, Role, plain
from ..arguments import Options
from ..keys import named_keys
from ..parser import field_name, one_sample

_MOST_CODES, _SEEN_ROWS = 96, 2**16
_KINDS = dict.fromkeys("biuf", "numbers") | {"M": "dates", "m": "durations"}


def column_names(data: Table, columns: Sequence[str] | str | None, options: Options) -> list[str]:
    if columns is not None:
        names = [columns] if isinstance(columns, str) else list(columns)
    else:
        picker = picker_of(data)
        keys = options.groupby if isinstance(options.groupby, list | tuple) else [options.groupby]
        named = [key for key in (*keys, options.cluster) if isinstance(key, str)]
        taken = set(map(picker.key, held_by(data, named)))
        held = picker.values() if picker.values else picker.held
        names = [name for name in held if name not in taken]  # type: ignore[misc]
    if not all(isinstance(name, str) for name in names):
        raise TypeError("drift needs columns whose names are text; rename them")
    if not names or len(set(names)) < len(names):
        raise ValueError("drift needs at least one column besides its keys, and each only once")
    return names


def held_by(table: Table, names: Sequence[str]) -> list[str]:
    """The names that the table has a column of."""
    picker, held = picker_of(table), []
    for name in names:
        with suppress(NoSuchColumn):
            picker.key(name)
            held.append(name)
    return held


def sample_of(
    table: Table, names: Sequence[str], options: Options, which: str
) -> tuple[Sample, list[Hashable]]:
    """A sample whose fields are the columns and then the keys; and the names of the keys."""
    given = {"columns": tuple(names), "groupby": options.groupby, "cluster": options.cluster}
    read = with_columns(table, given)
    keys = named_keys("groupby", read["groupby"])
    fields = [(f"{which} ({name!r})", own) for name, own in zip(names, read["columns"])]  # type: ignore[call-overload]
    fields += [(field_name("groupby", key), key) for key in keys.values()]
    sample = one_sample(fields, replace(options, groupby=None, cluster=read["cluster"]))
    return replace(sample, name=which), list(keys)


class Reading(NamedTuple):
    """How one column is read in both tables, so that values are equal whatever their types."""

    role: Role
    precision: np.dtype
    """The coarser of their floats."""
    note: str


def with_codes_as_written(samples: Sequence[Sample], columns: int) -> list[Sample]:
    """Where every table tells 1.1 from 1.10 among a few values, they are codes and not numbers."""
    fields = [list(sample.fields) for sample in samples]
    for f in range(columns):
        written = [own[f].as_key() for own in fields]
        changed = [key for key, own in zip(written, fields) if key is not own[f]]
        few = all(
            len(pd.unique(np.asarray(key.data[:_SEEN_ROWS]))) <= _MOST_CODES for key in changed
        )
        if changed and few and all(_held(key) == "text" for key in written):
            for own, key in zip(fields, written):
                own[f] = key
    return [replace(sample, fields=tuple(own)) for sample, own in zip(samples, fields)]


def shared_reading(fields: Sequence[Field]) -> Reading:
    """`fields` has one column, of each table."""
    if len({math.prod(field.row_shape) for field in fields}) > 1:
        raise ValueError(
            f"{fields[0].name} and {fields[1].name} differ in their number of features"
        )
    dtypes = [getattr(own, "numpy_dtype", own) for field in fields for own in field.dtypes]
    precision = min((own for own in [np.dtype(float), *dtypes] if own.kind == "f"), key=_size)
    if math.prod(fields[0].row_shape) > 1:
        return Reading("vector or gap", precision, "")
    held = list(map(_held, fields))
    if set(held) <= {"text", "nothing"} or (
        all(map(_is_categorical, fields)) and len(set(held)) == 1
    ):
        return Reading("category or gap", precision, "")
    note = ""
    if len(set(held) - {"nothing"}) > 1:
        note = f"it holds {held[0]}, and the reference {held[1]}"
    if "dates" in held:
        return Reading("date or gap", np.dtype(float), note)
    return Reading("number or gap", precision, note)


def _size(dtype: np.dtype) -> int:
    return dtype.itemsize


def _is_categorical(field: Field) -> bool:
    return isinstance(field.dtypes[0], pd.CategoricalDtype)


def _held(field: Field) -> str:
    """What a column holds: numbers, dates, durations, text or nothing."""
    dtype = field.dtypes[0]
    if isinstance(dtype, pd.CategoricalDtype):
        return _held_in(dtype.categories.to_series())
    if dtype == np.dtype(object):
        return from_partition(field.data, 0, _held_in) if field.lazy else _held_in(field.data)
    return "dates" if isinstance(dtype, pd.PeriodDtype) else _KINDS.get(dtype.kind, "text")


def _held_in(piece: Piece) -> str:
    objects = np.asarray(piece, object).ravel()
    if not len(objects := objects[~pd.isna(objects)]):
        return "nothing"
    with suppress(TypeError, ValueError):
        if not isinstance(objects[0], str):
            return _KINDS.get(plain(objects, "class", "")[0].dtype.kind, "text")
    return "text"

"""A sample: aligned fields, cut into blocks of rows that a task can hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._utils import memory
from .._utils.errors import PastLimit
from .fields import Field, as_fields, check_lengths
from .frames import is_lazy_frame
from .indexes import check_indexes
from .rows import Cleaner
from .values import Role, check_kind, plain_label

MAX_ROW_BYTES = 2**20
_LEAST_ROW_BYTES = 16  # a row's indices and kernel values weigh this much anyway


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """The rows of a table that carry one label. `split` makes these; nothing is read."""

    _fields: tuple[Field, ...]
    _compound: bool
    _by: Field
    _labels: tuple[Any, ...]
    label: Any

    def beside(self, others: Sequence[Any]) -> "Part":
        """The same rows, of a table that may also hold these labels."""
        return replace(self, _labels=(*self._labels, *others))

    def __repr__(self) -> str:
        return f"<the rows with label {self.label!r}>"


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    fields: tuple[Field, ...]
    compound: bool
    """Given as a tuple, so that a user's kernel gets a tuple."""
    omit: bool = False
    roles: tuple[Role, ...] = ()
    part: Part | None = None
    by: Field | None = None

    @property
    def stored(self) -> tuple[Field, ...]:
        """Every field that a block reads."""
        return self.fields if self.by is None else (*self.fields, self.by)

    @cached_property
    def row_bytes(self) -> int:
        return sum(field.row_bytes for field in self.fields)

    @property
    def in_memory(self) -> bool:
        return not any(field.lazy for field in self.stored)

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        """Ranges of stored rows. They follow the chunks of the widest lazy field."""
        weight = max(sum(field.row_bytes for field in self.stored), _LEAST_ROW_BYTES)
        leader = max(self.stored, key=lambda field: (field.lazy, field.row_bytes))
        assert leader.chunks is not None
        most = max(memory.BLOCK_BYTES // weight, 1)
        whole = max(memory.CHUNK_BYTES // weight, 1) if leader.lazy else most
        sizes: list[int] = []
        for chunk in filter(None, leader.chunks):
            if chunk > whole:
                parts = math.ceil(chunk / whole)
                sizes += [(chunk + i) // parts for i in range(parts)]
            elif sizes and sizes[-1] + chunk <= most:
                sizes[-1] += chunk
            else:
                sizes.append(chunk)
        return list(pairwise(accumulate(sizes, initial=0)))

    @cached_property
    def cleaner(self) -> Cleaner:
        names = tuple(field.name for field in self.stored)
        masked = tuple(field.zeros_masked for field in self.stored)
        categories = tuple(field.categories for field in self.stored)
        if self.part is None:
            return Cleaner(self.name, names, self.roles, self.omit, masked, None, categories)
        roles, label = (*self.roles, "class"), plain_label(self.part.label)
        return Cleaner(self.name, names, roles, self.omit, masked, label, categories)  # type: ignore[arg-type]


def as_sample(
    item: Any, position: int, dim: Any, omit: bool, weights: Any = None, name: str | None = None
) -> Sample:
    """Weights become one more field."""
    name = name or f"sample {position + 1}"
    if isinstance(item, Part):
        if dim is not None:
            raise ValueError(f"{name} comes from split, which has settled its rows; drop dim")
        return _part_sample(item, f"{name} (label {item.label!r})", omit, weights)
    items, names = named_fields(item, name, weights)
    name += title(item)
    return Sample(name, tuple(as_fields(items, names, dim, name)), isinstance(item, tuple), omit)


def named_fields(item: Any, name: str, weights: Any) -> tuple[list[Any], list[str]]:
    items = list(field_items(item, name))
    names = [f"{name}, field {f + 1}{title(field)}" for f, field in enumerate(items)]
    names = names if isinstance(item, tuple) else [name + title(item)]
    if isinstance(weights, Part):
        raise TypeError(f"the weights of {name} come from split, but the sample does not")
    return (items, names) if weights is None else ([*items, weights], [*names, f"{name}, weights"])


def _part_sample(part: Part, name: str, omit: bool, weights: Any) -> Sample:
    fields = [replace(field, name=f"{name}, {field.name}") for field in part._fields]
    by = replace(part._by, name=f"split: {part._by.name}")
    if isinstance(weights, Part):
        if weights.label != part.label or len(weights._fields) != 1:
            raise ValueError(f"the weights of {name} must be one field, split by the same labels")
        fields.append(replace(weights._fields[0], name=f"{name}, weights"))
    elif weights is not None:
        fields += as_fields([weights], [f"{name}, weights"], None, name)
    if weights is not None:
        table = f"{name}, which takes weights for the whole table that was split"
        check_lengths([*fields, by], table)
        check_indexes([field.data for field in (*fields, by)], table)
    return Sample(name, tuple(fields), part._compound, omit, part=part, by=by)


def field_items(item: Any, name: str) -> Sequence[Any]:
    if not isinstance(item, tuple):
        return [item]
    if any(isinstance(field, Part) for field in item):
        raise TypeError(
            f"{name} is a tuple of parts from split; pass them as samples with *split(...), "
            "or split several fields at once with split((a, b), by)"
        )
    if not item or any(isinstance(field, int | float | np.generic) for field in item):
        raise TypeError(f"{name} is a tuple, which stands for fields; give values as a list")
    return item


def title(item: Any) -> str:
    """The user's own name for an array, if it has one."""
    labelled = hasattr(item, "attrs") or hasattr(item, "divisions")
    name = item if isinstance(item, str) and "://" not in item else None
    name = getattr(item, "name", None) if labelled else name
    return f" ({name!r})" if isinstance(name, str) else ""


def check_field(field: Field, role: Role) -> None:
    """Refuse what the metadata already shows to be wrong."""
    if role not in ("vector", "any") and math.prod(field.row_shape) != 1:
        fact = f"{field.name} has rows of shape {field.row_shape}, but one value a row is needed"
        if field.feature_dims:
            fact += "; preserve_dims gives a statistic per cell"
        elif role == "order" and field.row_shape == (2,):
            fact += "; of predict_proba, pass [:, 1]"
        raise ValueError(fact)
    if field.row_bytes > MAX_ROW_BYTES:
        raise PastLimit(
            f"{field.name} has rows of {field.row_bytes:,} bytes; the limit is {MAX_ROW_BYTES:,}"
        )
    for column, dtype in zip(field.columns or [None], field.dtypes):
        if role == "order" and getattr(dtype, "ordered", False) and is_lazy_frame(field.data):
            series = field.data if column is None else field.data[column]
            if not series.cat.known:  # each partition then has its own codes
                raise ValueError(
                    f"{field.name} has unknown categories; set their order with .cat.set_categories"
                )
        if isinstance(dtype, np.dtype) and dtype.kind not in "OT":
            where = field.name if column is None else f"{field.name}, column {column!r}"
            check_kind(dtype, role, where)

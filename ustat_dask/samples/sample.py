"""A sample: aligned fields, cut into blocks of rows that a task can hold."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from .._utils import memory
from .._utils.aliases import Array
from .._utils.errors import PastLimit, present
from .cells import OnGrid
from .fields import Field, as_fields, check_lengths
from .frames import is_lazy_frame
from .indexes import check_indexes
from .keys import KeyCleaner, key_name
from .rows import Cleaner, Tag
from .spelling import as_written
from .tags import ONE_ID, as_ids
from .values import Role, check_kind, plain_label

MAX_ROW_BYTES = 2**20
_LEAST_ROW_BYTES = 16  # a row's indices and kernel values weigh this much anyway


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """The rows of a table that carry one label. `split` makes these; nothing is read.

    Attributes
    ----------
    label : hashable
        The label that its rows have.

    Examples
    --------
    >>> [part.label for part in ud.split([0.1, 0.7, 0.4], by=[0, 1, 0])]
    [0, 1]
    """

    _fields: tuple[Field, ...]
    _compound: bool
    _by: Field
    _labels: tuple[Any, ...]
    label: Hashable

    def __repr__(self) -> str:
        return f"<the rows with label {self.label!r}>"


def beside(part: Part, others: Sequence[Hashable]) -> Part:
    """The same rows, of a table that may also hold these labels."""
    return replace(part, _labels=(*part._labels, *others))


SampleLike: TypeAlias = Array | Part | tuple[Array, ...]
PerSample: TypeAlias = Array | Part | Sequence[Array | Part | None] | None
"""An option with a value for each row."""


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    fields: tuple[Field, ...]
    compound: bool
    """Given as a tuple, so that a user's kernel gets a tuple."""
    omit: bool = False
    roles: tuple[Role, ...] = ()
    """One for each field."""
    weights: Field | None = None
    between: Field | None = None
    """The key in which the rows of a tuple must differ."""
    between_role: Role = "label"
    """It is "id" where no tuple is drawn by that key, so that its hash will do."""
    part: Part | None = None
    by: Field | None = None
    ids: Field | None = None
    """Of the rows' clusters."""
    crossed: Field | None = None
    """The ids of other clusters, which cut across those."""
    times: Field | None = None
    tag: Tag | None = None
    """If given, a block's rows have tags."""
    place: int = 0
    """Among the samples of its run."""
    keys: tuple[Field, ...] = ()
    """Those of `groupby`, then those of `within`."""
    groupby: tuple[Hashable, ...] = ()
    """The names of the former."""
    key_role: Role = "class"
    """It is "label" where tuples are drawn by the keys, and the rows do not move to groups."""
    grid: OnGrid | None = None
    salt: int = 0
    """Of the tags of its keys."""
    finished: tuple[int, ...] = ()
    """The tags of groups whose rows are no longer needed."""

    @property
    def is_keyed(self) -> bool:
        """Whether its rows are in groups or strata, so that `key_cleaner` reads them."""
        return bool(self.keys) or self.grid is not None

    @property
    def _of_the_tag(self) -> tuple[Field | None, ...]:
        return self.ids, self.crossed, self.times

    @cached_property
    def stored(self) -> tuple[Field, ...]:
        """Every field that a block reads."""
        fields = *self.fields, self.weights, self.between, *self.keys, *self._of_the_tag, self.by
        return tuple(field for field in fields if field is not None)

    @property
    def table(self) -> str | None:
        """What a part of a split table shares with the other parts. None for any other sample."""
        if self.by is None:
            return None
        return self.by.token if self.by.lazy else f"at {id(self.by.data)}"

    @property
    def length(self) -> int:
        """The stored rows: those of the whole table, with any that are dropped."""
        return self.blocks[-1][1] if self.blocks else 0

    @cached_property
    def row_bytes(self) -> int:
        """The bytes of a row that a tuple's slot takes."""
        keys = self.keys if self.key_role == "label" else ()
        beside = self.weights, self.between, *keys
        return self.field_bytes + sum(field.row_bytes for field in beside if field is not None)

    @property
    def field_bytes(self) -> int:
        return sum(field.row_bytes for field in self.fields)

    @property
    def label_fields(self) -> list[Field]:
        """The columns that number the rows, so that tuples can be drawn by their values."""
        own = [field for field, role in zip(self.fields, self.roles) if role == "label"]
        own += [self.between] if self.between and self.between_role == "label" else []
        return own + list(self.keys if self.key_role == "label" else ())

    def each_field(self, change: Callable[[Field], Field]) -> Self:
        """The same sample, with every stored field changed."""
        single = {
            name: change(own)
            for name in ("weights", "between", "ids", "crossed", "times", "by")
            if (own := getattr(self, name)) is not None
        }
        fields, keys = tuple(map(change, self.fields)), tuple(map(change, self.keys))
        return replace(self, fields=fields, keys=keys, **single)  # type: ignore[arg-type]

    @cached_property
    def in_memory(self) -> bool:
        return not any(field.lazy for field in self.stored)

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        """Ranges of stored rows. They follow the chunks of the widest lazy field."""
        if self.grid is not None and self.grid.patches is not None:
            return list(
                pairwise(accumulate((n * self.grid.rows for n in self.grid.patches), initial=0))
            )
        # What a seed draws depends on the blocks, so the ids have no say in them.
        fields = [
            field for field in self.stored if all(field is not own for own in self._of_the_tag)
        ]
        weight = max(sum(field.row_bytes for field in fields), _LEAST_ROW_BYTES)
        leader = max(fields, key=lambda field: (field.lazy, field.row_bytes))
        most = max(memory.BLOCK_BYTES // weight, 1)
        whole = max(memory.CHUNK_BYTES // weight, 1) if leader.lazy else most
        sizes: list[int] = []
        for chunk in filter(None, present(leader.chunks)):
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
        stored, beside = list(self.stored), dict[str, Role]()
        if self.weights is not None:
            beside["weight"] = "weight"
        if self.between is not None:
            beside["between"] = self.between_role
        if self.grid is not None:  # the number of the cell is one more key
            stored.insert(len(self.fields) + len(beside), Field(None, "the cell", (), None))
        for place in range(len(self.keys) + (self.grid is not None)):
            beside[key_name(place)] = self.key_role
        if self.ids is not None:
            beside["tags"] = "id"
        if self.crossed is not None:
            beside["crossed"] = "id"
        if self.times is not None:
            beside["times"] = "order"
        of_part: tuple[Role, ...] = () if self.part is None else ("class",)
        return Cleaner(
            self.name,
            tuple(field.name for field in stored),
            (*self.roles, *beside.values(), *of_part),
            self.omit,
            tuple(field.zeros_masked for field in stored),
            None if self.part is None else plain_label(self.part.label),
            tuple(field.categories for field in stored),
            self.tag,
            self.place,
            beside=tuple(beside),
        )

    @cached_property
    def key_cleaner(self) -> KeyCleaner:
        before = len(self.fields) + (self.weights is not None) + (self.between is not None)
        counts = before, len(self.groupby), len(self.keys) - len(self.groupby)
        cells, cell_rows = self.grid[:2] if self.grid else (None, 0)
        return KeyCleaner(self.cleaner, *counts, cells, cell_rows, self.salt, self.finished)


_Sample = TypeVar("_Sample", bound=Sample)


_ROLES: dict[str, Role] = {
    "weights": "weight",
    "between": "label",
    "groupby": "class",
    "within": "class",
    "cluster": "id",
    "crossed": "id",
    "serial": "order",
}


_NO_KEYS = "weights", "serial"


class Extras(NamedTuple):
    """What a sample's rows may have besides their fields."""

    weights: object = None
    groupby: Mapping[Hashable, object] = {}
    within: Sequence[object] = ()
    ids: object = None
    between: object = None
    crossed: object = None
    times: object = None

    def named(self) -> list[tuple[str, object]]:
        """Each array with its option, in the order in which they follow the fields."""
        each = [("weights", self.weights), ("between", self.between)]
        each += [*(("groupby", key) for key in self.groupby.values())]
        each += [*(("within", key) for key in self.within), ("cluster", as_ids(self.ids))]
        each += [("crossed", as_ids(self.crossed)), ("serial", self.times)]
        given = [(option, own) for option, own in each if own is not None]
        return [(option, own if option in _NO_KEYS else as_written(own)) for option, own in given]

    def set_apart(self, sample: _Sample) -> _Sample:
        """The sample with these set apart, from one that has them all as fields."""
        options = [option for option, _ in self.named()]
        count, own = len(sample.fields) - len(options), defaultdict[str, list[Field]](list)
        for option, field in zip(options, sample.fields[count:]):
            own[option].append(
                field
                if option in _NO_KEYS
                else field.as_key()
                if option == "between"
                else field.as_ids()
            )
            check_field(own[option][-1], _ROLES[option])
        weights, between, ids, crossed, times = (
            next(iter(own[o]), None) for o in ("weights", "between", "cluster", "crossed", "serial")
        )
        return replace(
            sample,
            fields=sample.fields[:count],
            weights=weights,
            between=between,
            keys=(*own["groupby"], *own["within"]),
            ids=ids,
            crossed=crossed,
            times=times,
            groupby=tuple(self.groupby),
        )


def as_sample(
    item: object,
    position: int,
    dim: object,
    omit: bool,
    name: str | None = None,
) -> Sample:
    return sample_with(Extras(), item, name or f"sample {position + 1}", dim, omit)


def sample_with(extras: Extras, item: object, name: str, dim: object, omit: bool) -> Sample:
    if isinstance(item, Part):
        if dim is not None:
            raise ValueError(f"{name} comes from split, which has settled its rows; drop dim")
        return _part_sample(item, f"{name} (label {item.label!r})", omit, extras)
    items, names = named_fields(item, name, extras)
    name += title(item)
    fields = tuple(as_fields(items, names, dim, name))
    return extras.set_apart(Sample(name, fields, isinstance(item, tuple), omit))


def with_roles(sample: Sample, roles: Sequence[Role]) -> Sample:
    for field, role in zip(sample.fields, roles):
        check_field(field, role)
    keyed = {f for f, role in enumerate(roles) if role == "label"}
    fields = (own.as_key() if f in keyed else own for f, own in enumerate(sample.fields))
    return replace(sample, fields=tuple(fields), roles=tuple(roles))


def in_stored_order(sample: Sample) -> Sample:
    """The sample without the sort by its fields' labels, which only draws by label need."""
    return replace(sample, roles=tuple("class" if own == "label" else own for own in sample.roles))


def named_fields(item: object, name: str, extras: Extras) -> tuple[list[Any], list[str]]:
    """A sample's fields, then its extras; and their names."""
    items = list(field_items(item, name))
    names = [f"{name}, field {f + 1}{title(field)}" for f, field in enumerate(items)]
    names = names if isinstance(item, tuple) else [name + title(item)]
    for option, extra in extras.named():
        if isinstance(extra, Part):
            raise TypeError(f"the {option} of {name} come from split, but the sample does not")
        items.append(extra)
        names.append(f"{name}, {option}{title(extra)}")
    return items, names


def _part_sample(part: Part, name: str, omit: bool, extras: Extras) -> Sample:
    fields = [replace(field, name=f"{name}, {field.name}") for field in part._fields]
    by = replace(part._by, name=f"split: {part._by.name}")
    for option, extra in extras.named():
        if not isinstance(extra, Part):
            fields += as_fields([extra], [f"{name}, {option}{title(extra)}"], None, name)
        elif extra.label == part.label and len(extra._fields) == 1:
            fields.append(replace(extra._fields[0], name=f"{name}, {option}"))
        else:
            raise ValueError(f"the {option} of {name} must be one field, split by the same labels")
        table = f"{name}, which takes {option} for the whole table that was split"
        check_lengths([*fields, by], table)
        check_indexes([field.data for field in (*fields, by)], table)
    return extras.set_apart(Sample(name, tuple(fields), part._compound, omit, part=part, by=by))


def field_items(item: object, name: str) -> Sequence[Any]:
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


def title(item: object) -> str:
    """The user's own name for an array, if it has one."""
    labelled = hasattr(item, "attrs") or hasattr(item, "divisions")
    name = item if isinstance(item, str) and "://" not in item else None
    name = getattr(item, "name", None) if labelled else name
    return f" ({name!r})" if isinstance(name, str) else ""


def check_field(field: Field, role: Role) -> None:
    """Refuse what the metadata already shows to be wrong."""
    if role not in ("vector", "vector or gap", "any") and math.prod(field.row_shape) != 1:
        fact = f"{field.name} has rows of shape {field.row_shape}, but one value a row is needed"
        if role == "id":
            fact += f"; {ONE_ID}"
        elif field.feature_dims:
            fact += "; preserve_dims gives a statistic per cell"
        elif role == "order" and field.row_shape == (2,):
            fact += "; of predict_proba, pass [:, 1]"
        elif role == "order":
            fact += "; several scores go in a DataFrame or a dict"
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

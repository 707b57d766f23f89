"""Rows in memory, and how raw pieces of a user's data become them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from .._utils.errors import BadValue, MissingValue, Option
from .._utils.hashing import packed
from .._utils.sorting import grouped
from ..io.conventions import out_of_range
from .gaps import WITH_GAPS, with_gaps
from .indexes import check_indexes, has_own_index
from .tags import id_tags, own_tags, time_tags
from .values import Piece, Plain, Role, of_one_type, plain

Tag = Literal["id", "crossed", "position", "time"]
"""What a row's tag tells: its cluster, its two crossed ones, its stored position, or its time."""
_OF_THE_TAG = "tags", "crossed", "times"

ZEROS_MASKED = (
    "is a format-2 Zarr array with the fill value 0, so xarray reads every 0 as missing; "
    "open it with ustat_dask.open, or with mask_and_scale=False"
)


class Rows(tuple[np.ndarray, ...]):
    """Some rows: a tuple with an array for each of the statistic's fields.

    All else that a row has goes by name: its "weight", its "tags", its key of "between", and the
    hashes of its "groups" and "strata". Every array has the rows on its first axis.
    """

    named: Mapping[str, np.ndarray]

    def __new__(cls, fields: Iterable[np.ndarray] = (), **named: np.ndarray) -> Self:
        rows = super().__new__(cls, fields)
        rows.named = named
        return rows

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The rows with these `arrays`."""
        fields = (own for name, own in arrays.items() if name.isdigit())
        return cls(fields, **{name: own for name, own in arrays.items() if not name.isdigit()})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All arrays by name. A field is named by its number."""
        return {str(f): own for f, own in enumerate(self)} | dict(self.named)

    @property
    def size(self) -> int:
        return len(self[0]) if self else 0

    @property
    def weight(self) -> np.ndarray | None:
        return self.named.get("weight")

    @property
    def tags(self) -> np.ndarray | None:
        return self.named.get("tags")

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Rows":
        return Rows(map(function, self), **{n: function(own) for n, own in self.named.items()})

    def having(self, **named: np.ndarray) -> "Rows":
        return Rows(self, **{**self.named, **named})

    def under(self, prefix: str) -> "Rows":
        """The rows whose `arrays` have been stored here, with this before their names."""
        held = self.named.items()
        return Rows.of({n.removeprefix(prefix): own for n, own in held if n.startswith(prefix)})

    def without(self, *names: str) -> "Rows":
        return Rows(self, **{name: own for name, own in self.named.items() if name not in names})


def take(rows: Rows, which: np.ndarray | slice) -> Rows:
    if isinstance(which, slice):
        return rows.mapped(lambda own: own[which])
    return rows.mapped(lambda own: own.take(which, axis=0))


def by_number(rows: Rows, numbers: np.ndarray, count: int) -> tuple[Rows, np.ndarray]:
    """The rows in a stable order of their numbers, and the edges of each number's run."""
    arrays = rows.arrays
    arranged, edges = grouped(list(arrays.values()), numbers, count)
    return Rows.of(dict(zip(arrays, arranged))), edges


def each_number(rows: Rows, numbers: np.ndarray, count: int) -> Iterator[tuple[int, Rows]]:
    """Each number that occurs, with its rows."""
    rows, edges = by_number(rows, numbers, count)
    for number in np.flatnonzero(np.diff(edges)).tolist():
        yield number, take(rows, slice(edges[number], edges[number + 1]))


class Picked(NamedTuple):
    """One slot of a batch of tuples: tuple i has the row `rows[at[i]]`."""

    rows: Rows
    at: np.ndarray

    def gathered(self) -> Rows:
        """The fields of this slot's rows."""
        return Rows(own.take(self.at, axis=0) for own in self.rows)

    def field(self, f: int) -> np.ndarray:
        return self.rows[f].take(self.at, axis=0)

    def named(self, name: str) -> np.ndarray:
        return self.rows.named[name].take(self.at, axis=0)


def join(arrays: Sequence[np.ndarray], name: str = "a column") -> np.ndarray:
    # An empty piece has no say in the dtype.
    filled: Sequence[np.ndarray] = [array for array in arrays if len(array)] or arrays[:1]
    if len({array.dtype for array in filled}) > 1:
        filled = of_one_type(filled, name)
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def concatenate(parts: Sequence[Rows]) -> Rows:
    named = (
        {name: join([own.named[name] for own in parts]) for name in parts[0].named} if parts else {}
    )
    return Rows((join(field) for field in zip(*parts)), **named)


class Gaps(NamedTuple):
    """The missing values of one block."""

    dropped: np.ndarray
    """A mask of the rows that have one."""
    by_field: np.ndarray
    out_of_range: np.ndarray
    """By field, the values that only their valid range makes gaps."""


@dataclass(frozen=True)
class Cleaner:
    """Turns the raw pieces of one block into checked rows. Small: it travels with every task."""

    name: str
    field_names: tuple[str, ...]
    roles: tuple[Role, ...]
    omit: bool
    zeros_masked: tuple[bool, ...]
    selected: Hashable = None
    """For a part of a split table, its label. The last column is then the table's labels."""
    categories: tuple[tuple[Hashable, ...] | None, ...] = ()
    tag: Tag | None = None
    """If given, the rows get tags."""
    place: int = 0
    """Of the sample, among those of its run."""
    counts_unlabelled: bool = True
    beside: tuple[str, ...] = ()
    """The names of the columns that follow the fields. The ids of clusters are "tags"."""

    @property
    def _names(self) -> list[str]:
        """What `Rows.arrays` calls each column."""
        fields = len(self.roles) - len(self.beside) - (self.selected is not None)
        return [*map(str, range(fields)), *self.beside]

    def __call__(self, start: int, fields: Sequence[Sequence[Piece]]) -> Rows:
        if len(fields) > 1:
            self.check_alignment(fields)
        columns = [self._column(f, pieces) for f, pieces in enumerate(fields)]
        keep = None
        if self.selected is not None:
            labels, unlabelled = columns.pop()
            keep = np.asarray(labels == self.selected)
            if unlabelled is not None:
                self._refuse_missing(-1, start, unlabelled)
                keep &= ~unlabelled
        for f, (_, missing) in enumerate(columns):
            if missing is not None:
                self._refuse_missing(f, start, missing if keep is None else missing & keep)
                keep = ~missing if keep is None else keep & ~missing
        rows = Rows.of({name: values for name, (values, _) in zip(self._names, columns)})
        rows = self._tagged(rows, start)
        if keep is not None and not keep.all():
            rows = take(rows, np.flatnonzero(keep))
        arrays = rows.arrays
        for f, name in enumerate(self._names):
            if name not in _OF_THE_TAG:
                arrays[name] = self._shaped(f, arrays[name])
        return self.in_label_order(Rows.of(arrays))

    def gaps(self, fields: Sequence[Sequence[Piece]]) -> Gaps:
        """What `omit` drops of one block. Rows without a label count for the first of the parts."""
        columns = [self._column(f, pieces) for f, pieces in enumerate(fields)]
        masks = np.array([np.zeros(len(v), bool) if m is None else m for v, m in columns])
        if self.selected is not None:
            masks &= np.where(masks[-1], self.counts_unlabelled, columns[-1][0] == self.selected)
        ranged = [
            sum(out_of_range(own) for own in pieces if isinstance(own, np.ndarray))
            if mask.any()
            else 0
            for pieces, mask in zip(fields, masks)
        ]
        return Gaps(np.asarray(masks.any(axis=0)), masks.sum(axis=1), np.array(ranged))

    def _tagged(self, rows: Rows, start: int) -> Rows:
        given, rows = rows.named, rows.without(*_OF_THE_TAG)
        if self.tag is None:
            return rows
        if self.tag == "time":
            return rows.having(tags=time_tags(given["times"]))
        if self.tag == "crossed" and "crossed" in given:
            return rows.having(tags=packed(given["tags"], given["crossed"]))
        if self.tag == "id" and "tags" in given:
            return rows.having(tags=given["tags"])
        positions = np.arange(start, start + rows.size, dtype=np.uint64)
        return rows.having(
            tags=positions if self.tag == "position" else own_tags(positions, self.place)
        )

    def _label_columns(self, rows: Rows) -> list[np.ndarray]:
        if "label" not in self.roles:
            return []
        arrays = rows.arrays
        return [arrays[name] for name, role in zip(self._names, self.roles) if role == "label"]

    def labels(self, rows: Rows) -> np.ndarray:
        """Each row's label, by which tuples are drawn. Several columns make one, as a record."""
        columns = self._label_columns(rows)
        return columns[0] if len(columns) == 1 else np.asarray(np.rec.fromarrays(columns))

    def in_label_order(self, rows: Rows) -> Rows:
        labels = self._label_columns(rows)
        if len(labels) > 1 or any((own[1:] < own[:-1]).any() for own in labels):
            rows = take(rows, np.lexsort(labels[::-1]))
        return rows

    def check_alignment(self, fields: Sequence[Sequence[Piece]]) -> None:
        indexed = cast(list[list[pd.Series]], [own for own in fields if has_own_index(own[0])])
        if len(indexed) > 1:
            indexes = [pd.concat([piece.index.to_series() for piece in p]) for p in indexed]
            check_indexes(indexes, self.name)

    def _column(self, f: int, pieces: Sequence[Piece]) -> Plain:
        if self.roles[f] in WITH_GAPS:
            if self.zeros_masked[f]:
                raise ValueError(f"{self.field_names[f]} {ZEROS_MASKED}")
            return join(
                [with_gaps(own, self.roles[f], self.field_names[f]) for own in pieces]
            ), None
        if self.roles[f] == "order" and self.categories and self.categories[f] is not None:
            pieces = [self._categorical(f, np.ravel(piece)) for piece in pieces]
        if self.roles[f] == "id":
            parts = [id_tags(piece, self.field_names[f]) for piece in pieces]
        else:
            parts = [plain(piece, self.roles[f], self.field_names[f]) for piece in pieces]
        # A piece that holds only gaps has no say in the dtype.
        like = next((v[:1] for v, m in parts if len(v) and (m is None or not m.all())), None)
        filled = [
            v if like is None or m is None or not m.all() else like.repeat(len(v), axis=0)
            for v, m in parts
        ]
        values = join(filled, self.field_names[f])
        if all(missing is None for _, missing in parts):
            return values, None
        return values, join([np.zeros(len(v), bool) if m is None else m for v, m in parts])

    def _categorical(self, f: int, values: np.ndarray) -> pd.Categorical:
        categories, objects = pd.Index(self.categories[f]), values.astype(object)
        codes = categories.get_indexer(objects)
        if (strange := (codes < 0) & ~pd.isna(objects)).any():
            raise BadValue(
                f"{self.field_names[f]} holds {objects[strange][0]!r}, which its stored order lacks"
            )
        return pd.Categorical.from_codes(codes, categories, ordered=True)

    def _refuse_missing(self, f: int, start: int, missing: np.ndarray) -> None:
        if self.zeros_masked[f] and missing.any():
            raise ValueError(f"{self.field_names[f]} {ZEROS_MASKED}")
        if self.roles[f] == "weight" and missing.any():
            raise BadValue(f"{self.field_names[f]} has a NaN in row {start + missing.argmax()}")
        if not self.omit and missing.any():
            row = start + int(missing.argmax())
            fact = f"{self.field_names[f]} has a NaN or missing value in row {row}"
            raise MissingValue(fact, "; ", Option("nan_policy", "omit"), " drops such rows")

    def _shaped(self, f: int, values: np.ndarray) -> np.ndarray:
        role = self.roles[f]
        arithmetic = (
            role in ("number", "vector", "weight") and values.dtype.kind == "f" and values.size
        )
        if arithmetic and _has_infinity(values):
            raise BadValue(f"{self.field_names[f]} has an infinite value")
        if role == "weight" and values.size and values.min() < 0:
            raise BadValue(f"{self.field_names[f]} has a negative value, {values.min()}")
        if role in ("vector", "vector or gap"):
            values = values.reshape(len(values), int(np.prod(values.shape[1:])))
        elif role != "any":
            values = values.reshape(len(values))
        return np.ascontiguousarray(values)


@np.errstate(over="ignore", invalid="ignore")
def _has_infinity(values: np.ndarray) -> bool:
    """A sum takes one pass and no memory, and is finite if all values are, unless it overflows."""
    return not np.isfinite(np.einsum(values, list(range(values.ndim)), [])) and bool(
        np.isinf(values).any()
    )

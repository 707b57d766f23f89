"""Rows in memory, and how raw pieces of a user's data become them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from .._utils.errors import BadValue, MissingValue, Option
from ..io.conventions import out_of_range
from .gaps import WITH_GAPS, with_gaps
from .indexes import check_indexes, has_own_index
from .tags import id_tags, own_tags
from .values import Piece, Plain, Role, of_one_type, plain

Rows = tuple[np.ndarray, ...]
"""One plain array per field, rows on the first axis."""

Tag = Literal["id", "position"]
"""What a row's tag tells: its cluster, or its stored position."""

ZEROS_MASKED = (
    "is a format-2 Zarr array with the fill value 0, so xarray reads every 0 as missing; "
    "open it with ustat_dask.open, or with mask_and_scale=False"
)


def take(rows: Rows, which: np.ndarray | slice) -> Rows:
    if isinstance(which, slice):
        return tuple(field[which] for field in rows)
    return tuple(field.take(which, axis=0) for field in rows)


class Picked(NamedTuple):
    """One slot of a batch of tuples: tuple i has the row `rows[at[i]]`."""

    rows: Rows
    at: np.ndarray

    def gathered(self) -> Rows:
        return take(self.rows, self.at)

    def field(self, f: int) -> np.ndarray:
        return self.rows[f].take(self.at, axis=0)


def join(arrays: Sequence[np.ndarray], name: str = "a column") -> np.ndarray:
    # An empty piece has no say in the dtype.
    filled: Sequence[np.ndarray] = [array for array in arrays if len(array)] or arrays[:1]
    if len({array.dtype for array in filled}) > 1:
        filled = of_one_type(filled, name)
    return filled[0] if len(filled) == 1 else np.concatenate(filled)


def concatenate(parts: Sequence[Rows]) -> Rows:
    return tuple(join(field) for field in zip(*parts))


def label_fields(roles: Sequence[Role]) -> tuple[int, ...]:
    return tuple(f for f, role in enumerate(roles) if role == "label")


def labels_in(rows: Rows, fields: Sequence[int]) -> np.ndarray:
    """Several fields make one label, as a record."""
    columns = [rows[f] for f in fields]
    return columns[0] if len(columns) == 1 else np.asarray(np.rec.fromarrays(columns))


class Gaps(NamedTuple):
    """Those of one block."""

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
    selected: Any = None
    """For a part of a split table, its label. The last field is then the table's labels."""
    categories: tuple[tuple[Hashable, ...] | None, ...] = ()
    tag: Tag | None = None
    """If given, the rows get their tags as one more field."""
    place: int = 0
    """Of the sample, among those of its run."""
    counts_unlabelled: bool = True

    def __call__(self, start: int, fields: Sequence[Sequence[Any]]) -> Rows:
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
        rows = tuple(values for values, _ in columns)
        ids = None
        if "id" in self.roles:
            rows, ids = rows[:-1], rows[-1]
        tags = self._tags(start, len(rows[0]), ids)
        if keep is not None and not keep.all():
            kept = np.flatnonzero(keep)
            rows, tags = take(rows, kept), take(tags, kept)
        shaped = (self._shaped(f, values) for f, values in enumerate(rows))
        return self.in_label_order((*shaped, *tags))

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

    def _tags(self, start: int, count: int, ids: np.ndarray | None) -> Rows:
        """One field, or none."""
        if self.tag is None:
            return ()
        if self.tag == "id" and ids is not None:
            return (ids,)
        positions = np.arange(start, start + count, dtype=np.uint64)
        return (own_tags(positions, self.place) if self.tag == "id" else positions,)

    def in_label_order(self, rows: Rows) -> Rows:
        labels = [rows[f] for f in label_fields(self.roles)]
        if len(labels) > 1 or any((own[1:] < own[:-1]).any() for own in labels):
            rows = take(rows, np.lexsort(labels[::-1]))
        return rows

    def check_alignment(self, fields: Sequence[Sequence[Any]]) -> None:
        indexed = [pieces for pieces in fields if has_own_index(pieces[0])]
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

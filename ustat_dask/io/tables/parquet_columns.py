"""The columns of Parquet files as lazy arrays. A task reads one column of a few row groups."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from dask.base import tokenize

from ..._utils import memory
from .. import stores
from ..conventions import GAPS_ARE_NAN
from ..filters import Clauses, Range, columns_in, filtered, nothing_left, settled
from ..names import unused
from ..paths import File
from .column_types import HUGE, without
from .common_type import CommonType
from .parquet import Parquet
from .parquet_parts import Span, read
from .typed_table import LISTS, as_column, is_text, order_of

_JOINED_ROWS, _MOST_ROWS = 2**20, 2**23
_FIRST_ROWS = 16
_UNITS = {"milli": "ms", "micro": "us", "nano": "ns"}


@dataclass(frozen=True)
class _Column:
    """What a task needs to know of a column."""

    place: str
    key: str | None
    """Its name in the files; None if the folders hold it."""
    gap_marks: tuple[str, ...]
    kind: pa.DataType | None = None
    row_shape: tuple[int, ...] = ()

    def stored(self, file: File, span: Span, constant: pa.Array | None) -> pa.ChunkedArray:
        """The rows, unless the part has one `constant` for them all."""
        if constant is None and self.key is not None:
            return read(file, span, self.key, self.kind == pa.string())
        return pa.chunked_array([pa.repeat(pa.array(constant)[0], span.rows)])

    def outline(self, file: File, span: Span) -> "_Outline":
        """What a look at some rows shows."""
        chunks = [own for own in self.stored(file, span, None).chunks if len(own)]
        values = [as_column(own, self.gap_marks, self.place) for own in chunks]
        lengths = {own.type.list_size for own in values if isinstance(own.type, LISTS)}
        flat = (own.flatten() if lengths else own for own in values)
        return _Outline(list(map(_extremes, flat)), list(map(order_of, chunks)), lengths)

    def values(self, file: File, span: Span, constant: pa.Array | None) -> np.ndarray:
        if self.kind == pa.string():
            return np.asarray(self.coded(file, span, constant), object)
        parts = [self._of_kind(own) for own in self.stored(file, span, constant).chunks if len(own)]
        if self.kind == HUGE:
            whole = pa.chunked_array(parts).to_pylist()
            return np.array([np.nan if own is None else int(own) for own in whole], object)
        return np.asarray(pa.chunked_array(parts)).reshape(span.rows, *self.row_shape)

    def coded(self, file: File, span: Span, constant: pa.Array | None) -> pd.Series:
        """Text as categories, so that each distinct one is handled once."""
        parts = []
        for own in self.stored(file, span, constant).chunks:
            if not (pa.types.is_dictionary(own.type) and is_text(own.type.value_type)):
                own = self._of_kind(own).dictionary_encode()
            parts.append(own.cast(pa.dictionary(pa.int32(), pa.string())))
        whole = pa.chunked_array(parts).unify_dictionaries().combine_chunks()
        # Arrow's categories may repeat, and some may mark gaps.
        distinct = without(whole.dictionary, self.gap_marks).dictionary_encode()
        places = np.append(distinct.indices.fill_null(-1).to_numpy(), np.int32(-1))
        names = pd.Index(pd.arrays.ArrowExtensionArray(distinct.dictionary))
        codes = places.take(whole.indices.fill_null(-1).to_numpy())
        return pd.Series(pd.Categorical.from_codes(codes, names, validate=False), copy=False)

    def _of_kind(self, stored: pa.Array) -> pa.Array:
        values = as_column(stored, self.gap_marks, self.place)
        if self.row_shape and values.type == pa.null():
            values = pa.nulls(len(values) * self.row_shape[0])
        elif self.row_shape:
            if getattr(values.type, "list_size", None) != self.row_shape[0]:
                raise ValueError(f"{self.place} holds lists of different lengths")
            values = values.flatten()
        try:
            return values.cast(self.kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"{self.place} holds values that no one type keeps: {error}") from None


class _Outline(NamedTuple):
    extremes: list[pa.Array]
    """A few values that need the same type as all."""
    orders: list[list[str]]
    lengths: set[int]
    """Of any lists."""


def _extremes(values: pa.Array) -> pa.Array:
    if values.type == pa.null() or pa.types.is_floating(values.type):
        return values.take([0])
    ticks = values.view(pa.int64()) if pa.types.is_temporal(values.type) else values
    ends = [*pc.min_max(ticks).as_py().values(), *[None] * (values.null_count > 0)]
    return pa.array(ends, ticks.type).view(values.type)


class InPlace:
    """The row groups of a table that may hold rows which meet some conditions."""

    def __init__(self, table: Parquet, clauses: Clauses) -> None:
        self._table, self._groups = table, dict[int, list[int]]()
        self._clauses: Clauses = ()
        """Those that folders and footers do not settle."""
        self._leaves = [_leaves(own) for own in table.footers]
        for part, footer in enumerate(table.footers):
            for group in range(footer.num_row_groups):
                kept = settled(clauses, partial(self._range, part, group))
                if kept is not False and footer.row_group(group).num_rows:
                    self._groups.setdefault(part, []).append(group)
                    self._clauses = self._clauses if kept else clauses
        if not self._groups:
            raise (
                nothing_left(table.name, clauses)
                if clauses
                else ValueError(f"{table.name!r} has no rows")
            )

    def dataset(self, columns: Sequence[str]) -> xr.Dataset:
        table, wanted = self._table, list(dict.fromkeys([*columns, *columns_in(self._clauses)]))
        table.check_distinct(wanted)
        table.take_note_of(wanted)
        typed = dict(zip(wanted, map(self._typed, wanted)))
        table.report()
        widest = max(_dtype(own).itemsize * math.prod(own.row_shape) for own in typed.values())
        spans = list(self._spans(max(memory.CHUNK_BYTES // 2 // widest, 1)))
        variables = {name: self._variable(name, own, spans) for name, own in typed.items()}
        index = {name: variables.pop(name) for name in wanted if name == table.index}
        dataset = xr.Dataset(variables, xr.Coordinates(index, indexes={}))
        return filtered(dataset, self._clauses, table.name)[list(columns)]

    def _spans(self, most: int) -> Iterator[Span]:
        """Small row groups are joined, and those of over `most` rows cut."""
        most = min(most, _MOST_ROWS)
        for part, groups in self._groups.items():
            held = Span(part, (), 0)
            for group in groups:
                rows = self._table.footers[part].row_group(group).num_rows
                if held.rows and held.rows + rows > min(most // 2, _JOINED_ROWS):
                    yield held
                    held = Span(part, (), 0)
                if rows <= most:
                    held = Span(part, (*held.groups, group), held.rows + rows)
                else:
                    step = math.ceil(rows / math.ceil(rows / most))
                    yield from (
                        Span(part, (group,), min(step, rows - top), top)
                        for top in range(0, rows, step)
                    )
            yield from [held] * (held.rows > 0)

    def _stored_type(self, part: int, column: str) -> pa.DataType | None:
        schema, key = self._table.schemas[part], self._table.stored.get(column)
        return schema.field(key).type if key in schema.names else None

    def _constant(self, part: int, column: str) -> pa.Array | None:
        """The one value of a column that the part's file lacks."""
        if self._stored_type(part, column) is not None:
            return None
        in_folders = column not in self._table.stored
        return self._table.keys[column].take([part]) if in_folders else pa.nulls(1)

    def _told(self, part: int, group: int, column: str) -> pa.Array | None:
        """A row group's least and greatest value, then a null if it has one. None if unknown."""
        table, kind = self._table, self._stored_type(part, column)
        if kind is None:
            return None
        kind = kind.value_type if pa.types.is_dictionary(kind) or isinstance(kind, LISTS) else kind
        found = (
            table.footers[part]
            .row_group(group)
            .column(self._leaves[part][table.stored[column]])
            .statistics
        )
        plain = (pa.types.is_primitive(kind) and not pa.types.is_time(kind)) or is_text(kind)
        if (
            not plain
            or kind == pa.float16()
            or found is None
            or not (found.has_min_max and found.has_null_count)
        ):
            return None
        ends, gap = [found.min_raw, found.max_raw], [None] * (found.null_count > 0)
        if not pa.types.is_temporal(kind):
            return as_column(pa.array([found.min, found.max, *gap], kind), (), "")
        if found.physical_type == "INT96":
            return None
        # A file has no unit of seconds, and keeps dates as days.
        unit = re.search("timeUnit=(milli|micro|nano)", str(found.logical_type))
        if pa.types.is_date(kind):
            own = pa.array(ends + gap, pa.int32()).view(pa.date32())
        else:
            own = pa.array(ends + gap, pa.int64()).view(
                pa.timestamp(_UNITS[unit[1]], kind.tz) if unit else kind
            )
        return as_column(own.cast(kind, safe=False), (), "")

    def _range(self, part: int, group: int, column: str) -> Range | None:
        if column not in self._table.stored:
            return self._table.range_of_key(part, column)
        if (told := self._told(part, group, column)) is None or isinstance(
            self._stored_type(part, column), LISTS
        ):
            return None
        # A footer counts neither NaN nor our marks as gaps.
        gaps = len(told) > 2 or pa.types.is_floating(told.type) or bool(self._table.gap_marks)
        return Range(told[:2].to_numpy(zero_copy_only=False), gaps, getattr(told.type, "tz", None))

    def _typed(self, name: str) -> _Column:
        """The column with one type for all parts. Where the footers do not tell, tasks look."""
        table, common, looks = self._table, CommonType(), list[Span]()
        column = _Column(
            f"{table.name!r}, column {name!r}", table.stored.get(name), tuple(table.gap_marks)
        )
        lengths = set[int | None]()
        for part, groups in self._groups.items():
            kind = self._stored_type(part, name)
            if kind is None or kind == pa.null():
                constant = self._constant(part, name)
                common.add(pa.nulls(1) if constant is None else constant)
                continue
            if isinstance(kind, LISTS) and not lengths - {None}:
                rows = min(table.footers[part].row_group(groups[0]).num_rows, _FIRST_ROWS)
                looks.append(Span(part, (groups[0],), rows, 0))
            lengths.add(0 if isinstance(kind, LISTS) else None)
            for group in groups:
                if (told := self._type_by_footer(part, group, name, kind)) is not None:
                    common.add(told)
                else:
                    looks.append(
                        Span(part, (group,), table.footers[part].row_group(group).num_rows)
                    )
        look = dask.delayed(column.outline)
        for found in (
            dask.compute(*(look(table.files[own.part], own) for own in looks)) if looks else ()
        ):
            lengths |= found.lengths
            for order in found.orders:
                table.note_order(name, order)
            for values in found.extremes:
                common.add(values)
        if len(lengths := lengths - {0}) > 1:
            raise ValueError(f"{column.place} holds lists of different lengths")
        if common.needed == pa.string() and (common.has_numbers or common.has_times):
            table.notes.setdefault(("text", name), self._disagreement(name, column.place))
        return replace(column, kind=common.needed, row_shape=tuple(filter(None, lengths)))

    def _type_by_footer(
        self, part: int, group: int, name: str, kind: pa.DataType
    ) -> pa.Array | None:
        if getattr(kind, "ordered", False):
            return None
        own = kind.value_type if pa.types.is_dictionary(kind) or isinstance(kind, LISTS) else kind
        if pa.types.is_floating(own) or is_text(own):  # these keep their type beside gaps
            return as_column(pa.nulls(0, own), (), "")
        return None if self._table.gap_marks else self._told(part, group, name)

    def _disagreement(self, name: str, place: str) -> str:
        files = {
            self._stored_type(part, name): self._table.files[part]
            for part in reversed(self._groups)
        }
        each = [f"{kind} in {file.name!r}" for kind, file in files.items() if kind is not None]
        return f"{place} is text: nothing else fits, since it is {' and '.join(each)}"

    def _variable(self, name: str, column: _Column, spans: Sequence[Span]) -> xr.Variable:
        table = self._table
        constants = {part: self._constant(part, name) for part in self._groups}
        token = tokenize(
            name,
            [(own.path, own.size, own.version) for own in table.files],
            spans,
            str(column),
            str(constants),
        )

        places = np.fromiter(
            ((table.files[own.part], own, constants[own.part]) for own in spans), object
        ).reshape(-1, *(1 for _ in column.row_shape))

        def lazy(how: str) -> da.Array:
            return da.map_blocks(
                _of_its_place,
                da.from_array(places, 1, f"ustat-spans-{token}"),
                read=getattr(column, how),
                name=f"ustat-parquet-{how}-{token}",
                chunks=(tuple(own.rows for own in spans), *((n,) for n in column.row_shape)),
                meta=np.empty((0,) * places.ndim, _dtype(column)),
            )

        dims = [unused(own, table.columns) for own in ("row", f"{name}_feature")]
        is_plain_text = column.kind == pa.string()
        attrs = {stores.ZONE_ATTRIBUTE: getattr(column.kind, "tz", None)}
        attrs[stores.ORDER_ATTRIBUTE] = table.orders.get(name) if is_plain_text else None
        data, encoding = lazy("values"), dict[str, object]({GAPS_ARE_NAN: True})
        if is_plain_text:
            encoding[stores.CODED] = stores.Coded(data.name, lazy("coded"))
        return xr.Variable(
            dims[: data.ndim], data, {key: own for key, own in attrs.items() if own}, encoding
        )


def _of_its_place(place: np.ndarray, read: Callable[..., object]) -> object:
    return read(*place.item())


def _dtype(column: _Column) -> np.dtype:
    return np.dtype(pa.array([], column.kind).to_numpy(zero_copy_only=False).dtype)


def _leaves(footer: pa.parquet.FileMetaData) -> dict[str, int]:
    """The place of each column among those that are stored. A list has that of its items."""
    paths = [footer.schema.column(at).path for at in range(footer.num_columns)]
    of_lists = {re.sub(r"(\.(list|bag))?\.[^.]+$", "", own): at for at, own in enumerate(paths)}
    return of_lists | {own: at for at, own in enumerate(paths)}

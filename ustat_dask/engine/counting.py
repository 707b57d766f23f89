"""Counting rows, where the metadata does not say how many there are or which label they have."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import List

from .._utils import compat
from .._utils.errors import InputChanged, PastLimit, UnlistedLabels, present
from .._utils.messages import listed
from ..samples.fields import Field, check_lengths
from ..samples.frames import is_lazy_frame
from ..samples.layout import LabelCounts, Layout, rows_with
from ..samples.lazy_work import PERSIST, LazyWork
from ..samples.rows import Rows, join
from ..samples.sample import Sample
from ..samples.values import plain_label
from .graph import Graph, building, client_for
from .reading import SampleReader

if TYPE_CHECKING:
    from distributed import Client

MAX_SEGMENTS = 20_000_000
"""Distinct labels summed over the blocks: the client and every worker hold their counts."""

_Label = Callable[[Rows], np.ndarray] | None


def measured(samples: Sequence[Sample], show: bool | None) -> list[Sample]:
    """The samples with their lazy fields read together, and the length of every chunk known."""
    if all(sample.in_memory for sample in samples):
        return list(samples)
    client, done = client_for(samples), dict[tuple[str, ...], dict[str, Field]]()
    found = []
    for sample in samples:
        lazy = [field for field in sample.stored if field.lazy]
        works = {field.work for field in lazy}
        if lazy and not (len(works) == 1 and lazy[0].work and lazy[0].work.suits(client)):
            tokens = tuple(field.token for field in lazy)
            if tokens not in done:  # the parts of a split table are measured once
                done[tokens] = {field.token: field for field in _together(lazy, client, show)}
                _check_partitions(sample, list(done[tokens].values()), client, show)
                _check_order(sample, list(done[tokens].values()), client, show)
            sample = sample.each_field(partial(_like, done[tokens]))
            check_lengths(sample.stored, sample.name)
        found.append(sample)
    return found


def _like(measured: dict[str, Field], field: Field) -> Field:
    if not field.lazy:
        return field
    return replace(field, work=measured[field.token].work, chunks=measured[field.token].chunks)


@building()
def _together(fields: list[Field], client: "Client | None", show: bool | None) -> list[Field]:
    work = LazyWork([field.data for field in fields], client)
    # A frame's partitions can depend on which of its columns are read.
    fields = [
        replace(field, work=work, chunks=None if is_lazy_frame(field.data) else field.chunks)
        for field in fields
    ]
    unknown = [field for field in fields if field.chunks is None]
    lengths = iter(_chunk_lengths(unknown, client, show) if unknown else ())
    return [replace(f, chunks=next(lengths)) if f.chunks is None else f for f in fields]


def _chunk_lengths(
    fields: list[Field], client: "Client | None", show: bool | None
) -> list[tuple[int, ...]]:
    graph = Graph(client)
    reader = SampleReader(graph, Sample("", tuple(fields), True))
    counts = [graph.place("count", reader.chunk_lengths(i)) for i in range(reader.chunks)]
    by_field = zip(*_collect(graph, counts, "count rows", show))
    return [tuple(length for length in own if length is not None) for own in by_field]


def _check_partitions(
    sample: Sample, lazy: list[Field], client: "Client | None", show: bool | None
) -> None:
    """Dask joins Parquet parts by the columns read, and a merge orders its rows by the parts.

    So a column that was computed or made an array on its own may have an order of its own.
    """
    work = present(lazy[0].work)
    if len(sample.stored) == 1 or all(is_lazy_frame(field.data) for field in sample.stored):
        return
    steps = {field.token: work.order_steps(field.token, client) for field in lazy}
    outlines = {field.token: (field.chunks, list(map(len, steps[field.token]))) for field in lazy}
    for field in lazy:
        reads, shuffles, merges, sorts = steps[field.token]
        apart = [
            other
            for other in sample.stored
            if not (is_lazy_frame(field.data) and is_lazy_frame(other.data))
            and not (other.lazy and outlines[other.token] == outlines[field.token])
        ]
        if not (apart and reads and (shuffles or merges)):
            continue
        one_sort = sorts and not merges and len(compat.disk_shuffles(shuffles)) == 1
        if not (one_sort and _has_fixed_order([field], client, show)):
            raise InputChanged(
                f"{field.name} comes from a merge or shuffle of Parquet files, which puts its "
                f"rows in no fixed order, so they cannot be paired with those of {apart[0].name}; "
                f"pass the Dask DataFrame's own columns, without .values, or {PERSIST}"
            )


def _check_order(
    sample: Sample, lazy: list[Field], client: "Client | None", show: bool | None
) -> None:
    """A disk shuffle can leave the order of rows open, and then no other array can share it."""
    work = present(lazy[0].work)
    tokens = work.shuffled_on_disk(client)
    others = [field for field in sample.stored if not (field.lazy and field.token in tokens)]
    shuffled = [field for field in lazy if field.token in tokens]
    if shuffled and others and not _has_fixed_order(shuffled, client, show):
        raise InputChanged(
            f"{shuffled[0].name} comes from a merge or shuffle, which puts its rows in no fixed "
            f"order, so they cannot be paired with those of {others[0].name}; {PERSIST}"
        )


def _has_fixed_order(shuffled: list[Field], client: "Client | None", show: bool | None) -> bool:
    """True if the fields come out the same when their disk shuffles take the parts backwards."""
    work = present(shuffled[0].work)
    backwards = LazyWork(work.collections.values(), client, backwards=True)
    backwards.seen = work.seen
    if not {field.token for field in shuffled} <= {token for token, _ in work.seen}:
        _chunk_lengths(shuffled, client, show)
    try:
        _chunk_lengths([replace(field, work=backwards) for field in shuffled], client, show)
    except InputChanged:
        return False
    return True


def label_counts(sample: Sample, field: Field, omit: bool, show: bool | None) -> LabelCounts:
    """Per block of the sample, the distinct values of one field. Nothing else is read."""
    alone = Sample(sample.name, (field,), False, omit, ("class",))
    vars(alone)["blocks"] = sample.blocks
    return _count([(alone, itemgetter(0))], show)[0]


def checked_parts(samples: Sequence[Sample], show: bool | None) -> dict[int, LabelCounts]:
    """The label counts of each split table, which must hold just the labels of its parts."""
    tables: dict[int, LabelCounts] = {}
    for sample in samples:
        if sample.part and sample.by and (table := id(sample.part._by)) not in tables:
            tables[table] = label_counts(sample, sample.by, sample.omit, show)
            check_labels(distinct(tables[table]), sample.part._labels, sample.by.name)
    return tables


def layouts(samples: Sequence[Sample], thorough: bool, show: bool | None) -> list[Layout]:
    """Where the rows are. Only a `thorough` count reads the values, to drop rows with NaN."""
    tables, found = checked_parts(samples, show), []
    read = {
        k: (own, own.cleaner.labels if own.label_fields else None)
        for k, own in enumerate(samples)
        if (thorough and own.omit) or len(own.label_fields) > (own.part is None)
    }
    counted = dict(zip(read, _count(list(read.values()), show)))
    for k, sample in enumerate(samples):
        labelled = sample.label_fields
        if k in counted:
            found.append((Layout.of_labels if labelled else Layout.of_counts)(counted[k]))
        elif labelled:
            found.append(Layout.of_labels(label_counts(sample, labelled[0], sample.omit, show)))
        elif sample.part is not None:
            label = plain_label(sample.part.label)
            found.append(Layout.of_counts(rows_with(label, tables[id(sample.part._by)])))
        else:
            found.append(Layout.of_counts([stop - start for start, stop in sample.blocks]))
    return found


def distinct(counts: LabelCounts) -> np.ndarray:
    return np.unique(join([labels for labels, _ in counts])) if counts else np.empty(0)


def check_labels(held: np.ndarray, given: Sequence[object], name: str) -> None:
    if not len(held):
        raise ValueError(f"{name} has no label: it is empty, or all its values are missing")
    matches = [held == plain_label(label) for label in given]
    for label, match in zip(given, matches):
        if not np.any(match):
            raise ValueError(
                f"{name} holds {listed(held.tolist())}: no row has the label {label!r}"
            )
    others = held[~np.any(matches, axis=0)]
    if len(others):
        raise UnlistedLabels(
            f"{name} also holds {listed(others.tolist())}, which labels leaves out; list every "
            "label, so that no row is dropped unseen, then pick parts by .label or filter the rows"
        )


def _count(samples: Sequence[tuple[Sample, _Label]], show: bool | None) -> list[list[Any]]:
    """Per sample and block, its rows; or its labels, if the sample comes with their function."""
    if all(own.in_memory and len(own.blocks) == 1 for own, _ in samples):
        return [  # a graph would cost more than the count
            [_count_block(own.cleaner(0, [[f.data] for f in own.stored]), label, own.name, 1)]
            for own, label in samples
        ]
    graph, counts = Graph.over([own for own, _ in samples]), []
    for reader, label in [(SampleReader(graph, own), label) for own, label in samples]:
        name, blocks = reader.sample.name, len(reader.sample.blocks)
        each = (reader.block(block, True) for block in range(blocks))
        counts.append(
            List(*(graph.add("count", _count_block, b, label, name, blocks) for b in each))
        )
    return _collect(graph, counts, "count labels" if samples[0][1] else "count rows", show)


def _count_block(rows: Rows, label: _Label, name: str, blocks: int) -> Any:
    if label is None:
        return len(rows[0])
    labels, counts = _value_counts(label(rows))
    if len(labels) * blocks > MAX_SEGMENTS:
        raise PastLimit(
            f"{name} has {len(labels):,} distinct labels in one of its {blocks:,} blocks; "
            f"the limit is {MAX_SEGMENTS:,} for labels times blocks"
        )
    return labels, counts


def _value_counts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(values) and values.dtype.kind in "biuf":  # two classes need no sort
        ends = np.array([values.min(), values.max()])
        counts = np.array([np.count_nonzero(values == end) for end in ends])
        if counts.sum() == len(values):
            return ends, counts
    return np.unique(values, return_counts=True)


def _collect(graph: Graph, nodes: Sequence[object], title: str, show: bool | None) -> list[Any]:
    return graph.run(graph.add("collect", list, List(*nodes)), title, show) if nodes else []

"""Counting rows, where the metadata does not say how many there are or which label they have."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import List

from .._messages import listed
from ..samples.fields import Field, check_lengths
from ..samples.layout import Layout
from ..samples.rows import Rows, join
from ..samples.sample import Sample
from .graph import Graph
from .reading import FieldReader, SampleReader

MAX_CELLS = 20_000_000
"""Distinct labels summed over the blocks: the client and every worker hold this table."""

LabelCounts = list[tuple[np.ndarray, np.ndarray]]


def measured(samples: Sequence[Sample], show: bool | None) -> list[Sample]:
    """The samples with the length of every chunk known."""
    unknown = {id(f.data): f for sample in samples for f in sample.stored if f.chunks is None}
    if not unknown:
        return list(samples)
    graph = Graph()
    readers = [FieldReader(graph, field) for field in unknown.values()]
    counts = [
        List(*(graph.add("count", len, reader.chunk(i)) for i in range(len(reader.keys))))
        for reader in readers
    ]
    found = dict(zip(unknown, _collect(graph, counts, "count rows", show)))

    def sized(field: Field) -> Field:
        return (
            replace(field, chunks=tuple(found[id(field.data)])) if field.chunks is None else field
        )

    samples = [
        replace(s, fields=tuple(map(sized, s.fields)), by=s.by and sized(s.by)) for s in samples
    ]
    for sample in samples:
        check_lengths(sample.stored, sample.name)
    return samples


def label_counts(sample: Sample, field: Field, omit: bool, show: bool | None) -> LabelCounts:
    """Per block of the sample, the distinct values of one field. Nothing else is read."""
    alone = Sample(sample.name, (field,), False, omit, ("class",))
    vars(alone)["blocks"] = sample.blocks
    return _count(alone, 0, show)


def layouts(samples: Sequence[Sample], thorough: bool, show: bool | None) -> list[Layout]:
    """Where the rows are. Only a `thorough` count reads the values, to drop rows with NaN."""
    tables: dict[int, LabelCounts] = {}
    found = []
    for sample in samples:
        labelled = "label" in sample.roles
        if sample.part is not None and sample.by is not None:
            table = id(sample.part._by)
            if table not in tables:
                tables[table] = label_counts(sample, sample.by, sample.omit, show)
                check_labels(distinct(tables[table]), sample.part._labels, sample.by.name)
        if (thorough and sample.omit) or (labelled and sample.part is not None):
            counts = _count(sample, sample.roles.index("label") if labelled else None, show)
            found.append(Layout.of_labels(counts) if labelled else Layout.of_counts(counts))
        elif labelled:
            field = sample.fields[sample.roles.index("label")]
            found.append(Layout.of_labels(label_counts(sample, field, sample.omit, show)))
        elif sample.part is not None:
            label = sample.part.label
            found.append(Layout.of_counts([n[held == label].sum() for held, n in tables[table]]))
        else:
            found.append(Layout.of_counts([stop - start for start, stop in sample.blocks]))
    return found


def distinct(counts: LabelCounts) -> np.ndarray:
    return np.unique(join([labels for labels, _ in counts])) if counts else np.empty(0)


def check_labels(held: np.ndarray, given: Sequence[Any], name: str) -> None:
    for label in given:
        if not np.any(held == label):
            raise ValueError(
                f"{name} holds {listed(held.tolist())}: no row has the label {label!r}"
            )
    others = held[~np.any([held == label for label in given], axis=0)]
    if len(others):
        raise ValueError(
            f"{name} also holds {listed(others.tolist())}, which labels leaves out; list every "
            "label, so that no row is dropped unseen, then pick parts by .label or filter the rows"
        )


def _count(sample: Sample, label: int | None, show: bool | None) -> list[Any]:
    graph = Graph()
    reader = SampleReader(graph, sample)
    blocks = range(len(sample.blocks))
    counts = [
        graph.add("count", _count_block, reader.block(b), label, sample.name, len(blocks))
        for b in blocks
    ]
    return _collect(graph, counts, "count rows" if label is None else "count labels", show)


def _count_block(rows: Rows, label: int | None, name: str, blocks: int) -> Any:
    if label is None:
        return len(rows[0])
    labels, counts = _value_counts(rows[label])
    if len(labels) * blocks > MAX_CELLS:
        raise ValueError(
            f"{name} has {len(labels):,} distinct labels in one of its {blocks:,} blocks; "
            f"the limit is {MAX_CELLS:,} for labels times blocks"
        )
    return labels, counts


def _value_counts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(values) and values.dtype.kind in "biuf":  # two classes need no sort
        ends = np.array([values.min(), values.max()])
        counts = np.array([np.count_nonzero(values == end) for end in ends])
        if counts.sum() == len(values):
            return ends, counts
    return np.unique(values, return_counts=True)


def _collect(graph: Graph, nodes: Sequence[Any], title: str, show: bool | None) -> list[Any]:
    return graph.run(graph.add("collect", list, List(*nodes)), title, show) if nodes else []

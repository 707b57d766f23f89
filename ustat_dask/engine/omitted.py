"""What `nan_policy="omit"` has dropped. It takes one more pass, and only if rows are missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._utils.messages import counted
from ..io.conventions import RANGE_ATTRIBUTES
from ..samples.keys import KeyCleaner, Pieces
from ..samples.sample import Sample
from .graph import Graph
from .job import Job
from .reading import SampleReader


class Omitted(NamedTuple):
    rows: int
    gaps: Counter[str]
    """By the name of the field."""
    out_of_range: Counter[str]
    groups: np.ndarray
    """The tags of the groups that have lost rows."""
    by_group: np.ndarray

    @classmethod
    def of_block(cls, cleaner: KeyCleaner, start: int, pieces: Sequence[Pieces]) -> "Omitted":
        (dropped, *by_field), tags = cleaner.gaps(start, pieces)
        names = cleaner.cleaner.field_names
        gaps, ranged = (+Counter(dict(zip(names, own.tolist()))) for own in by_field)
        return cls(int(dropped.sum()), gaps, ranged, *np.unique(tags, return_counts=True))

    def merge(self, other: "Omitted") -> "Omitted":
        groups, places = np.unique(np.append(self.groups, other.groups), return_inverse=True)
        by_group = np.bincount(places, np.append(self.by_group, other.by_group)).astype(np.int64)
        gaps, ranged = self.gaps + other.gaps, self.out_of_range + other.out_of_range
        return Omitted(self.rows + other.rows, gaps, ranged, groups, by_group)

    @property
    def description(self) -> str:
        """How many rows, and for which columns. It is empty if there are none."""
        if len(self.gaps) < 2:
            return "".join(
                f"{counted(self.rows, 'row')} with a gap in {name}" for name in self.gaps
            )
        each = "; ".join(f"{count:,} in {name}" for name, count in sorted(self.gaps.items()))
        return f"{counted(self.rows, 'row')} with a gap: {each}"

    def warnings(self, samples: Sequence[Sample]) -> list[str]:
        """A valid range stays with a variable whose units are changed, and then drops good rows."""
        attrs = {field.name: field.attrs for sample in samples for field in sample.stored}
        found = []
        for name, count in self.out_of_range.items():
            keys = " and ".join(key for key in RANGE_ATTRIBUTES if key in attrs[name])
            found.append(
                f"{name} has {counted(count, 'value')} outside its {keys or 'valid_range'}, and "
                "such values are dropped; if they were rescaled since it was set, delete it"
            )
        return found


_NONE = Omitted(0, Counter(), Counter(), np.zeros(0, np.uint64), np.zeros(0, np.int64))


def omitted(job: Job, rows_used: int) -> Omitted:
    if rows_used == sum(job.table_lengths) or not job.samples[0].omit:
        return _NONE
    graph, blocks = Graph.over(job.samples), []
    readers = [SampleReader(graph, sample) for sample in job.samples]
    for k, reader in enumerate(readers):
        sample, is_first = reader.sample, job.tables.index(job.tables[k]) == k
        cleaner = replace(sample.cleaner, counts_unlabelled=is_first)
        count = partial(Omitted.of_block, replace(sample.key_cleaner, cleaner=cleaner))
        for block in range(len(sample.blocks)):
            blocks.append(graph.place("count", reader.block_by(count, block)))
    return graph.run(graph.merge(blocks), "count the gaps", job.progress)

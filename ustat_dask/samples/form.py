"""What the rows of a sample are like."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .layout import Layout
from .rows import Cleaner, Rows
from .sample import Sample
from .values import can_be_tiny

Counts = tuple[np.ndarray, np.ndarray]


class Form(NamedTuple):
    """What a sample's rows are like. Unlike its sample, a form can travel to a task."""

    row_bytes: int
    cleaner: Cleaner
    subtracted: tuple[int, ...]
    """The fields whose differences could underflow."""

    @classmethod
    def of(cls, sample: Sample) -> "Form":
        subtracted = tuple(
            f
            for f, (field, role) in enumerate(zip(sample.fields, sample.roles))
            if role in ("number", "vector", "any") and any(map(can_be_tiny, field.dtypes))
        )
        return cls(sample.row_bytes, sample.cleaner, subtracted)

    @property
    def labelled(self) -> bool:
        return "label" in self.cleaner.roles

    def counted(self, rows: Rows) -> Counts:
        """A block's distinct labels and the rows of each. Without labels, all its rows have 0."""
        if self.labelled:
            return np.unique(self.cleaner.labels(rows), return_counts=True)
        return np.zeros(1), np.array([rows.size])

    def layout(self, blocks: Sequence[Counts]) -> Layout:
        if self.labelled:
            return Layout.of_labels(blocks)
        return Layout.of_counts([count for _, (count,) in blocks])

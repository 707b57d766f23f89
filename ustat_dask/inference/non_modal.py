"""Whether values differ enough from their commonest to give an error bar."""

from collections import Counter
from typing import NamedTuple

import numpy as np

RARE = 30
"""With fewer values than this away from the commonest one, a variance says nothing."""


class NonModal(NamedTuple):
    """Per column, the count of each value; None once enough values differ from the commonest."""

    counts: tuple[Counter[float] | None, ...]

    @classmethod
    def of(cls, values: np.ndarray) -> "NonModal":
        # Any value that nearly all rows share is the median of the first few.
        head = np.sort(values[: 4 * RARE], axis=0)
        commonest = head[len(head) // 2]
        counts: list[Counter[float] | None] = [None] * values.shape[1]
        varied = ((head != commonest).sum(axis=0) >= RARE) & (len(values) >= 2 * RARE)
        for j in np.flatnonzero(~varied):
            others = values[values[:, j] != commonest[j], j]
            if len(others) < RARE or len(values) < 2 * RARE:
                count = Counter(others.tolist())
                count[float(commonest[j])] = len(values) - len(others)
                counts[j] = _unless_varied(count)
        return cls(tuple(counts))

    def merge(self, other: "NonModal") -> "NonModal":
        counts = [
            None if mine is None or theirs is None else _unless_varied(mine + theirs)
            for mine, theirs in zip(self.counts, other.counts)
        ]
        return NonModal(tuple(counts))

    @property
    def unusual(self) -> np.ndarray:
        """Per column, how many values differ from the commonest, up to `RARE`."""
        return np.array([RARE if c is None else c.total() - max(c.values()) for c in self.counts])


def _unless_varied(count: Counter[float]) -> Counter[float] | None:
    return count if count.total() - max(count.values()) < RARE else None

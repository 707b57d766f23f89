"""Mergeable summaries of kernel values."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._utils.jit import compiled, read_only, vectorised

RARE = 30
"""With fewer values than this away from the commonest one, a spread says nothing."""

_Key = TypeVar("_Key")


def merged(one: Mapping[_Key, Any], other: Mapping[_Key, Any]) -> dict[_Key, Any]:
    return {**one, **{key: one[key].merge(v) if key in one else v for key, v in other.items()}}


class Moments(NamedTuple):
    """Per column, the mean and the sum of squares about it. Constant columns stay exact."""

    n: int
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        mean, squares = _moments(read_only(values.reshape(len(values), -1)))
        return cls(len(values), mean.reshape(values.shape[1:]), squares.reshape(values.shape[1:]))

    def merge(self, other: "Moments") -> "Moments":
        n, gap = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * (self.n * other.n / n)
        return Moments(n, self.mean + gap * (other.n / n), squares)

    @property
    def variance(self) -> np.ndarray:
        return self.squares / (self.n - 1) if self.n > 1 else np.full_like(self.squares, np.nan)


@vectorised
def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, width = values.shape
    shift, squares = np.zeros(width), np.zeros(width)
    for i in range(n):
        for j in range(width):
            shift[j] += values[i, j] - values[0, j]
    mean = values[0] + shift / n
    for i in range(n):
        for j in range(width):
            squares[j] += (values[i, j] - mean[j]) ** 2
    return mean, squares


class Variety(NamedTuple):
    """Per column, the count of each value; None once enough values differ from the commonest."""

    counts: tuple[Counter[float] | None, ...]

    @classmethod
    def of(cls, values: np.ndarray) -> "Variety":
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

    def merge(self, other: "Variety") -> "Variety":
        pairs = zip(self.counts, other.counts)
        return Variety(tuple(a and b and _unless_varied(a + b) for a, b in pairs))

    @property
    def unusual(self) -> np.ndarray:
        """Per column, how many values differ from the commonest, up to `RARE`."""
        return np.array([RARE if c is None else c.total() - max(c.values()) for c in self.counts])


def _unless_varied(count: Counter[float]) -> Counter[float] | None:
    return count if count.total() - max(count.values()) < RARE else None


@compiled
def add_at(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(at)):
        for j in range(values.shape[1]):
            sums[at[i], j] += values[i, j]

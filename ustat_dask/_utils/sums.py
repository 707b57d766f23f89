"""Adding up: values by place, and the states of tasks."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from .jit import in_place, read_only


class Mergeable(Protocol):
    def merge(self, other: Self) -> Self: ...


_Key = TypeVar("_Key")
_State = TypeVar("_State", bound=Mergeable)


def merged(one: Mapping[_Key, _State], other: Mapping[_Key, _State]) -> dict[_Key, _State]:
    both = dict(one)
    for key, state in other.items():
        both[key] = one[key].merge(state) if key in one else state
    return both


def either(one: _State | None, other: _State | None) -> _State | None:
    """Both merged, or the one that is there."""
    if one is None or other is None:
        return other if one is None else one
    return one.merge(other)


class Added(NamedTuple):
    array: np.ndarray

    def merge(self, other: "Added") -> "Added":
        return Added(self.array + other.array)


def add_at(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    """Add each row of values to the first columns of the row of sums at which it is."""
    at, values = at.astype(np.int64, copy=False), values.astype(float, copy=False)
    _add_rows(sums, read_only(at), read_only(values))


def sums_by(at: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` places, the sum of the rows of values that are at it."""
    sums = np.zeros((count, values.shape[1]))
    add_at(sums, at, values)
    return sums


@in_place
def _add_rows(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(at)):
        for j in range(values.shape[1]):
            sums[np.uint64(at[i]), j] += values[i, j]


@_add_rows.in_numpy(5, lambda sums, at, values: values.size)
def _(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    for total, column in zip(sums.T, values.T):
        np.add.at(total, at, column)


def segment_numbers(edges: np.ndarray) -> np.ndarray:
    """The segment of each row, for segments that lie between the edges."""
    return np.arange(len(edges) - 1).repeat(np.diff(edges))


def run_edges(keys: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
    """The edges of the runs of equal keys. No run crosses the `edges` of a segment."""
    starts = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:-1])
    if edges is not None:
        starts[edges] = True
    return np.flatnonzero(starts)


def sums_before(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each row, the sum of the earlier rows of its segment, added up as a loop would.

    Segments of about one length are the rows of one padded table.
    """
    sums, sizes = np.zeros(len(values), values.dtype), np.diff(edges)
    if len(sizes) == 1:
        np.cumsum(values[:-1], out=sums[1:])
        return sums
    widths = np.frexp(sizes)[1]
    for width in np.unique(widths[sizes > 1]):
        firsts, lengths = edges[:-1][widths == width, None], sizes[widths == width, None]
        steps = np.arange(lengths.max() - 1)
        rows, inside = firsts + steps, steps < lengths - 1
        sums[rows[inside] + 1] = values.take(rows, mode="clip").cumsum(axis=1)[inside]
    return sums


def sums_after(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`sums_before`, from the other end."""
    return sums_before(values[::-1], edges[-1] - edges[::-1])[::-1]


def segment_sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The sums of the rows between each two edges, as floats."""
    sums, filled = np.zeros((len(edges) - 1, *values.shape[1:])), np.flatnonzero(np.diff(edges))
    wide = float if values.dtype.kind == "f" else np.int64
    sums[filled] = np.add.reduceat(values, edges[filled], dtype=wide)
    return sums

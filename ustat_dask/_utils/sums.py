"""Adding up: values by place, and the states of tasks."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from .jit import compiled, read_only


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


@compiled
def add_at(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(at)):
        for j in range(values.shape[1]):
            sums[at[i], j] += values[i, j]


def sums_by(at: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` places, the sum of the rows of values that are at it."""
    sums = np.zeros((count, values.shape[1]))
    _add_rows(
        sums,
        read_only(at.astype(np.int64, copy=False)),
        read_only(values.astype(float, copy=False)),
    )
    return sums


@compiled
def _add_rows(sums: np.ndarray, at: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(at)):
        for j in range(values.shape[1]):
            sums[np.uint64(at[i]), j] += values[i, j]


def segment_sums(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The sums of the rows between each two edges, as floats."""
    sums, filled = np.zeros((len(edges) - 1, *values.shape[1:])), np.flatnonzero(np.diff(edges))
    wide = float if values.dtype.kind == "f" else np.int64
    sums[filled] = np.add.reduceat(values, edges[filled], dtype=wide)
    return sums

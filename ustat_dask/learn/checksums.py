"""One number for all rows of some samples. It depends on their order, but not on their chunks.

Checkpoints store it, so the way in which it is computed is part of their format.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pandas.util import hash_array

from .._utils import memory
from ..designs.scheme import Problem, Scan
from ..engine.job import Job
from ..inference.statistic import BoundStatistic
from ..samples.rows import Rows
from ..samples.sample import Sample, in_stored_order
from ..samples.values import EXACT

_BATCH_CELLS = 2**16


def checksum_of(job: Job) -> str:
    """The checksum of every field and key of a job's samples, in one pass."""
    tagged = Job(_Cells(len(job.samples)), job.samples, 0, job.progress).tagged("position")
    return f"{tagged.run(_Summing(tagged.problem())).total:016x}"


class _Cells(BoundStatistic):
    """The samples' values, with the weights and keys as more fields and in stored order."""

    name = "checkpoint"

    def __init__(self, samples: int) -> None:
        self.degrees = (1,) * samples

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        bound = []
        for own in samples:
            more = tuple(field for field in (own.weights, own.between, *own.keys) if field)
            roles = own.cleaner.roles[: len(own.fields) + len(more)]
            plain = replace(own, fields=own.fields + more, roles=roles)
            bound.append(in_stored_order(replace(plain, weights=None, between=None, keys=())))
        return self, bound


class _Checksum(NamedTuple):
    total: int

    def merge(self, other: "_Checksum") -> "_Checksum":
        return _Checksum((self.total + other.total) % 2**64)


class _Summing(Scan):
    """The sum of a hash for each cell, of its value and of where it stands."""

    name = "checksum"

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, sum(problem.sizes)

    @property
    def task_bytes(self) -> int:
        return memory.TUPLE_BLOCK_BYTES

    def scan(self, k: int, block: int, rows: Rows) -> _Checksum:
        fields, positions = rows, rows.named["tags"]
        total = 0
        for f, field in enumerate(fields):
            width = int(np.prod(field.shape[1:]))
            starts = _hashed(_hashed(positions) + np.uint64(k << 32 | f))
            step = max(_BATCH_CELLS // max(width, 1), 1)
            for at in range(0, len(field), step):
                places = starts[at : at + step, None] + np.arange(width, dtype=np.uint64)
                cells = _bits(field[at : at + step].ravel())
                total += int(_hashed(_hashed(places.ravel()) ^ cells).sum())
        return _Checksum(total % 2**64)


def _hashed(bits: np.ndarray) -> np.ndarray:
    """pandas' hash, which stays the same from release to release."""
    return hash_array(bits.astype(np.uint64, copy=False))


def _bits(values: np.ndarray) -> np.ndarray:
    """64 bits for each value, whichever type a block holds it in."""
    if values.dtype.kind not in "biuf":
        return hash_array(np.array([str(value) for value in values], object), categorize=False)
    floats = values.astype(np.float64) + 0.0
    if values.dtype.kind == "f":
        return floats.view(np.uint64)
    return np.where(abs(floats) < EXACT, floats.view(np.uint64), _hashed(values))

"""Two scans for all columns and groups: some random rows give the encodings, and all are added."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._utils.errors import PastLimit, present
from ...designs.routing import route
from ...designs.runner import Runner, Waves
from ...designs.scheme import Problem, Scheme
from ...inference.statistic import BoundStatistic
from ...inference.time_order import TimeOrder
from ...samples.rows import Rows, concatenate, take
from .comparison import ColumnDrift, Units, compared
from .encodings import MOST_WIDTH, ROWS, Categories, Encoding, Numbers, Vectors
from .tables import Reading

_PILOT_ROWS, _PILOT_BYTES = 2**14, 2**25
_LEAST_UNITS, _MOST_UNITS = 32, 1024
"""Clusters are joined in buckets, and rows in time order in runs."""
_USUAL_SUMS, MAX_SUMS = 2**22, 2**25
_UNRANGED: dict[str, type[Categories | Vectors]] = {
    "category or gap": Categories,
    "vector or gap": Vectors,
}


class Drift(BoundStatistic):
    """Drift in rows of the columns and any keys.

    A second sample, without keys, is the reference.
    """

    name = "drift"

    def __init__(
        self, readings: Sequence[Reading], held: Sequence[np.ndarray], reference: int | None
    ) -> None:
        """`held` has each key's labels. Groups are numbered through all their combinations."""
        self.readings, self.held, self.groups = readings, held, math.prod(map(len, held))
        self.roles = [own.role for own in readings]
        self.degrees = (1,) if reference is not None else (1, 1)
        self.reference = self.groups if reference is None else reference
        self.groups += reference is None


class ColumnSums(NamedTuple):
    by_unit: list[np.ndarray]
    products: list[np.ndarray]

    def merge(self, other: "ColumnSums") -> "ColumnSums":
        return ColumnSums(*(list(map(np.add, *both)) for both in zip(self, other)))


class Pilot(NamedTuple):
    rows: tuple[Rows, ...]
    """Some random rows of each block: their columns, and then their groups."""
    ends: np.ndarray
    """For each column of numbers, the least and the greatest of the reference."""

    def merge(self, other: "Pilot") -> "Pilot":
        (low, high), (other_low, other_high) = self.ends.T, other.ends.T
        ends = np.column_stack([np.minimum(low, other_low), np.maximum(high, other_high)])
        return Pilot(self.rows + other.rows, ends)


class DriftScans(Scheme):
    name = "scans"
    statistic: Drift

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples, dependence = problem, sum(problem.sizes), problem.dependence
        self._units: Units = "clusters" if dependence.tagged else "rows"
        self._units = "runs" if isinstance(dependence, TimeOrder) else self._units
        roles, groups = self.statistic.roles, self.statistic.groups
        least = _LEAST_UNITS if dependence.tagged else 1
        self._sums = MOST_WIDTH * (least * len(roles) + MOST_WIDTH * roles.count("vector or gap"))
        if groups * self._sums > MAX_SUMS:
            raise PastLimit(
                f"{groups:,} groups are past the limit of {MAX_SUMS // self._sums:,} for these "
                f"{len(roles):,} columns; take fewer columns at a time"
            )
        count, rng = (
            min(_PILOT_ROWS, max(_PILOT_BYTES // max(problem.row_bytes), 256)),
            problem.rng(0),
        )
        numbers = [rng.choice(n, min(n, count), False, shuffle=False) for n in problem.sizes]
        self._pilot = [route(at, np.sort(own)) for at, own in zip(problem.layouts, numbers)]

    def run(self, on: Runner) -> Waves:
        encodings = on.broadcast(self.encode, on.merge(on.scan(self.sample_rows)))
        yield [on.task(self.compare, encodings, on.merge(on.scan(self.add_rows, encodings)))]

    @property
    def nanoseconds(self) -> float:
        return 50.0 * self.n_tuples * len(self.statistic.roles)

    @property
    def task_bytes(self) -> int:
        return 24 * max(self._sums * self.statistic.groups, _USUAL_SUMS)

    def _split(self, k: int, rows: Rows) -> tuple[Rows, np.ndarray, np.ndarray | None]:
        """The columns, each row's group, and its tag."""
        statistic = self.statistic
        groups = np.full(len(rows[0]), statistic.reference if k else 0)
        for held, key in zip(statistic.held, rows[len(statistic.roles) :]):
            groups = groups * len(held) + np.searchsorted(held, key)
        return Rows(map(_rounded, rows, statistic.readings)), groups, rows.tags

    def sample_rows(self, k: int, block: int, rows: Rows) -> Pilot:
        columns, groups, _ = self._split(k, rows)
        ends = np.tile([np.inf, -np.inf], (len(columns), 1))
        for f, values in enumerate(columns):
            if values.dtype.kind == "f" and values.ndim == 1:
                own = values[groups == self.statistic.reference]
                ends[f] = np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf)
        places = self._pilot[k].places(block)
        return Pilot((take(Rows([*columns, groups]), places),) if len(places) else (), ends)

    def encode(self, pilot: Pilot) -> list[Encoding]:
        *columns, groups = concatenate(pilot.rows)
        order = self.problem.rng(1).permutation(len(groups))
        reference = groups[order] == self.statistic.reference
        return [
            _UNRANGED[role](own) if role in _UNRANGED else Numbers(own, own[reference], ends)
            for role, own, ends in zip(self.statistic.roles, take(Rows(columns), order), pilot.ends)
        ]

    def _count_units(self, encodings: Sequence[Encoding]) -> int:
        fitting = _USUAL_SUMS // (self.statistic.groups * sum(own.width + 2 for own in encodings))
        return 1 if self._units == "rows" else min(max(fitting, _LEAST_UNITS), _MOST_UNITS)

    def add_rows(self, encodings: list[Encoding], k: int, block: int, rows: Rows) -> ColumnSums:
        (columns, groups, tags), dependence = self._split(k, rows), self.problem.dependence
        count, units = self.statistic.groups, self._count_units(encodings)
        places = groups * units
        if isinstance(dependence, TimeOrder):  # a second table follows the first
            each = units // len(dependence.lengths)
            places += k * each + present(tags).astype(np.int64) * each // dependence.lengths[k]
        elif tags is not None:
            places += (tags % np.uint64(units)).astype(np.int64)
        both = list(zip(encodings, columns))
        return ColumnSums(
            [
                own.sums(values, places, count * units).reshape(count, units, -1)
                for own, values in both
            ],
            [own.products(values, groups, count) for own, values in both],
        )

    def compare(self, encodings: list[Encoding], sums: ColumnSums) -> dict[int, list[ColumnDrift]]:
        """Each group's columns against the reference. It is empty if the reference has no rows."""
        reference, filled = self.statistic.reference, sums.by_unit[0][..., ROWS].sum(axis=1) > 0
        return {
            group: [
                _noted(
                    compared(
                        own, by_unit[[group, reference]], products[[group, reference]], self._units
                    ),
                    reading.note,
                )
                for own, reading, by_unit, products in zip(
                    encodings, self.statistic.readings, *sums
                )
            ]
            for group in np.flatnonzero(filled & filled[reference]).tolist()
            if group != reference
        }


@np.errstate(over="ignore")
def _rounded(values: np.ndarray, reading: Reading) -> np.ndarray:
    if values.dtype.kind != "f" or reading.precision == values.dtype:
        return values
    return values.astype(reading.precision).astype(float)


def _noted(found: ColumnDrift, note: str) -> ColumnDrift:
    return found._replace(note="; ".join(filter(None, [note, found.note])))

"""Running a sweep: on whole groups, or on one range of scores."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._utils.errors import BrokenSweep
from .keys import as_floats
from .sorted_rows import Function, Outside, SortedRows, SumsWanted

COLUMN = "column "
"""How the names of a sweep's inputs begin, among the other arrays that travel with its rows."""
BY_SUMS = "a sweep may learn of other rows only through rows.sums and rows.totals"
EQUALLY_OFTEN = "the sweep must call sums and totals equally often on any rows"
_RETURNS = "it must return a pair: the statistic's value, and then each row's influence value"


class Sweep(NamedTuple):
    function: Function
    undefined: str
    """Why its value can be NaN."""
    inputs: tuple[str, ...] = ()
    """The names of the columns that it reads, but for the score."""
    score: str | None = None
    """The name under which it reads the scores themselves, if it does. They are then float64."""

    @property
    def passes(self) -> int:
        """How often it asks for sums, as a trial on a few rows shows."""
        rows = self._trial(1)
        self._called(rows)
        return rows._calls

    def check(self) -> None:
        """Refuse the commonest faults, which would give a wrong number. It takes no data."""
        alone, beside = (np.array(self._called(self._trial(groups)))[:, :6] for groups in (1, 2))
        if not np.allclose(alone[0], alone[0, 0], rtol=1e-9, atol=1e-12, equal_nan=True):
            raise BrokenSweep(f"the sweep's value differs from row to row; {_RETURNS}")
        if not np.allclose(alone, beside, rtol=1e-9, atol=1e-12, equal_nan=True):
            raise BrokenSweep(f"the sweep's results change beside another group; {BY_SUMS}")

    def _trial(self, groups: int) -> SortedRows:
        n = 6 * groups
        columns = dict.fromkeys(self.inputs, np.array([0.0, 1, 0, 0, 1, 1, 1, 0, 1, 1, 0, 1])[:n])
        columns |= {} if self.score is None else {self.score: np.arange(1, n + 1) / 16}
        keys, weights = np.arange(n, dtype=np.uint64), np.arange(4, n + 4) / 8
        return SortedRows(keys, columns, weights, np.arange(0, n + 1, 6))

    def solved(
        self,
        keys: np.ndarray,
        records: Mapping[str, np.ndarray],
        edges: np.ndarray,
        outside: Outside | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each group's value, NaN without any weight; and each row's influence value."""
        rows, kept = self._rows(keys, records, edges, outside)
        try:
            value, influence = self._called(rows)
        except SumsWanted:
            raise BrokenSweep(EQUALLY_OFTEN) from None
        values, filled = np.full(len(edges) - 1, np.nan), np.diff(rows._edges) > 0
        values[filled] = value[rows._edges[:-1][filled]]
        if np.isnan(influence).any() and (np.isnan(influence) & np.isfinite(value)).any():
            raise BrokenSweep(
                "the sweep gives a row the influence value NaN, though it has a value"
            )
        if kept is None:
            return values, influence
        of_all = np.zeros(len(keys))
        of_all[kept] = influence
        return values, of_all

    def summed(
        self, keys: np.ndarray, records: Mapping[str, np.ndarray], outside: Outside
    ) -> np.ndarray:
        """One range's sums, up to the first that the other ranges have not told."""
        rows, _ = self._rows(keys, records, np.array([0, len(keys)]), outside)
        with suppress(SumsWanted):
            self._called(rows)
        return np.array(rows._summed)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _called(self, rows: SortedRows) -> tuple[np.ndarray, np.ndarray]:
        found = self.function(rows)
        if not isinstance(found, tuple) or len(found) != 2:
            raise BrokenSweep(f"the sweep gives a {type(found).__name__}; {_RETURNS}")
        return rows._per_row(found[0]), rows._per_row(found[1])

    def _rows(
        self,
        keys: np.ndarray,
        records: Mapping[str, np.ndarray],
        edges: np.ndarray,
        outside: Outside | None,
    ) -> tuple[SortedRows, np.ndarray | None]:
        """The rows without those of weight 0, which would make 0 / 0; and the places of
        those kept.
        """
        columns = {name: records[COLUMN + name].astype(float, copy=False) for name in self.inputs}
        if self.score is not None:
            columns[self.score] = as_floats(keys)
        weight, kept = records["weights"] if "weights" in records else np.ones(len(keys)), None
        if "weights" in records and not weight.all():
            kept = np.flatnonzero(weight)
            columns = {name: own[kept] for name, own in columns.items()}
            keys, weight, edges = keys[kept], weight[kept], np.searchsorted(kept, edges)
        for own in weight, *columns.values():  # other scores, and later passes, use them again
            own.flags.writeable = False
        return SortedRows(keys, columns, weight, edges, outside), kept

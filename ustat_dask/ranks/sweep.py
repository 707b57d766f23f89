"""Running a sweep: on whole groups, or on one range of scores."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._utils.errors import BrokenSweep
from .keys import as_floats
from .sorted_rows import Outside, SortedRows, SumsWanted

COLUMN = "column "
"""How the names of a sweep's inputs begin, among the other arrays that travel with its rows."""
BY_SUMS = "a sweep may learn of other rows only through rows.sums and rows.totals"
EQUALLY_OFTEN = "the sweep must call sums and totals equally often on any rows"
_RETURNS = "it must return a pair: the statistic's value, and then each row's influence value"


class Sweep(NamedTuple):
    function: Callable[[SortedRows], tuple[np.ndarray, ...]]
    """It gives each of its values, and then the rows' influence on each."""
    undefined: str = ""
    """Why its value can be NaN."""
    inputs: tuple[str, ...] = ()
    """The names of the columns that it reads, but for the score."""
    score: str | None = None
    """The name under which it reads the scores themselves, if it does. They are then float64."""
    values: int = 1
    hands_on: tuple[str, ...] = ()
    """A sweep of no values gives these columns instead, for a later sweep to read."""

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
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Its values, of shape (values, groups) and NaN without any weight; and each row's
        influence on each, or else the columns that it hands on.
        """
        rows, kept = self._rows(keys, records, edges, outside)
        try:
            found = self._called(rows)
        except SumsWanted:
            raise BrokenSweep(EQUALLY_OFTEN) from None
        values, filled = np.full((self.values, len(edges) - 1), np.nan), np.diff(rows._edges) > 0
        columns = found[self.values :]
        for out, value, influence in zip(values, found, columns):
            out[filled] = value[rows._edges[:-1][filled]]
            if np.isnan(influence).any() and (np.isnan(influence) & np.isfinite(value)).any():
                raise BrokenSweep(
                    "the sweep gives a row the influence value NaN, though it has a value"
                )
        return values, columns if kept is None else list(put_back(columns, kept, len(keys)))

    def named(self, columns: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The columns that it hands on, as records."""
        return {COLUMN + name: own for name, own in zip(self.hands_on, columns)}

    def summed(
        self, keys: np.ndarray, records: Mapping[str, np.ndarray], outside: Outside
    ) -> np.ndarray:
        """One range's sums, up to the first that the other ranges have not told."""
        rows, _ = self._rows(keys, records, np.array([0, len(keys)]), outside)
        with suppress(SumsWanted):
            self._called(rows)
        return np.array(rows._summed)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _called(self, rows: SortedRows) -> list[np.ndarray]:
        found = self.function(rows)
        if not isinstance(found, tuple) or len(found) != 2 * self.values + len(self.hands_on):
            raise BrokenSweep(f"the sweep gives a {type(found).__name__}; {_RETURNS}")
        return list(map(rows._per_row, found))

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


def put_back(columns: Sequence[np.ndarray], places: np.ndarray, rows: int) -> np.ndarray:
    """The columns, with each entry at its place among so many rows. The others are 0."""
    found = np.zeros((len(columns), rows))
    for out, own in zip(found, columns):
        out[places] = own
    return found

"""What a sweep sees: rows in the order of a score, and sums along that order.

A sweep is a function of such rows. It works row by row, and learns of the other rows only through
sums. So it runs unchanged on one table, on many groups side by side, and on one range of the
scores of a larger table, given what the other ranges add to each sum.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import BrokenSweep
from .._utils.sums import segment_sums
from .sums import sums_by_rank


class Sums(NamedTuple):
    """The sums of one mass over the rows of each row's group, by how their scores compare.

    Attributes
    ----------
    below, tied, above : ndarray
        For each row, over those with a lower score, the same score (itself too), and a higher one.
    total : ndarray
        For each row, over all three.

    Examples
    --------
    >>> rows = ud.testing.sorted_rows([1, 2, 2, 5])
    >>> (mass,) = rows.sums(rows.weight)
    >>> mass.below, mass.tied
    (array([0., 1., 1., 3.]), array([1., 2., 2., 1.]))
    """

    below: np.ndarray
    tied: np.ndarray
    above: np.ndarray
    total: np.ndarray


class Outside(NamedTuple):
    """What the other ranges of scores add to the masses that a sweep has summed so far."""

    below: np.ndarray
    above: np.ndarray
    total: np.ndarray
    tied: np.ndarray | None
    """For a range of one score, whose rows several tasks share: the sums over all of them."""

    @classmethod
    def of_ranges(cls, sums: np.ndarray, all_tied: list[bool]) -> list["Outside"]:
        """What lies outside each range, from the sums of all, lowest first, of shape (ranges,
        masses).
        """
        none = np.zeros_like(sums[:1])
        below = np.vstack([none, sums.cumsum(axis=0)[:-1]])
        above = np.vstack([sums[::-1].cumsum(axis=0)[-2::-1], none])
        total = sums.sum(axis=0)
        return [
            cls(low, high, total, own if tied else None)
            for low, high, own, tied in zip(below, above, sums, all_tied)
        ]


NOTHING_KNOWN = Outside(np.zeros(0), np.zeros(0), np.zeros(0), None)


class SumsWanted(Exception):
    """A sweep of one range has come to sums that need those of the other ranges."""


class SortedRows:
    """Rows in the order of their scores, as the function of a `Statistic` gets them.

    `rows[name]` is an input as floats. Each call of `sums` or `totals` costs a pass over rows that
    do not fit in memory, so ask for all that you can at once.

    Attributes
    ----------
    weight : ndarray
        Each row's weight: 1 without `sample_weight`, and never 0.

    Examples
    --------
    >>> rows = ud.testing.sorted_rows([3, 1, 2], ill=[1, 0, 1])
    >>> rows["ill"]
    array([0., 1., 1.])
    """

    weight: np.ndarray

    def __init__(
        self,
        keys: np.ndarray,
        columns: Mapping[str, np.ndarray],
        weight: np.ndarray,
        edges: np.ndarray,
        outside: Outside | None = None,
    ) -> None:
        self.weight, self._keys, self._columns = weight, keys, columns
        self._edges, self._outside = edges, outside
        self._summed: list[float] = []
        """For one range of scores: its own sum of every mass so far."""
        self._calls = 0

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            raise KeyError(
                f"the sweep asks for {name!r}, but has only {list(self._columns)}; a score can be "
                "read if its role is 'number'"
            )
        return self._columns[name]

    def sums(self, *masses: ArrayLike) -> list[Sums]:
        """Add up some masses below, at and above each row's score.

        Parameters
        ----------
        *masses : array
            Each has a number for every row, such as its weight.

        Returns
        -------
        list of Sums
            One for each mass, with `below`, `tied`, `above` and `total` for every row.

        Examples
        --------
        >>> rows = ud.testing.sorted_rows([1, 2, 3], ill=[0, 1, 1])
        >>> everyone, ill = rows.sums(rows.weight, rows.weight * rows["ill"])
        >>> (ill.tied + ill.above) / (everyone.tied + everyone.above)
        array([0.66666667, 1.        , 1.        ])
        """
        at, arrays = len(self._summed), list(map(self._per_row, masses))
        found = []
        for m, (mass, total) in enumerate(zip(arrays, self.totals(*arrays)), at):
            below, tied, above = sums_by_rank(self._keys, mass, self._edges)
            if (outside := self._outside) is not None:
                below += outside.below[m]
                above += outside.above[m]
                tied = tied if outside.tied is None else self._per_row(outside.tied[m])
            found.append(Sums(below, tied, above, total))
        return found

    def totals(self, *masses: ArrayLike) -> list[np.ndarray]:
        """Add up some masses over each row's whole group. It is faster than `sums`.

        Parameters
        ----------
        *masses : array
            Each has a number for every row.

        Returns
        -------
        list of ndarray
            For each mass, its total for every row.

        Examples
        --------
        >>> rows = ud.testing.sorted_rows([1, 2, 3], ill=[0, 1, 1])
        >>> rows.totals(rows["ill"])
        [array([2., 2., 2.])]
        """
        self._calls += 1
        arrays = list(map(self._per_row, masses))
        if self._outside is not None:
            at = len(self._summed)
            self._summed += [own.sum() for own in arrays]
            if len(self._summed) > len(self._outside.total):
                raise SumsWanted
            return list(map(self._per_row, self._outside.total[at : len(self._summed)]))
        if len(self._edges) == 2:
            return [self._per_row(own.sum()) for own in arrays]
        return [segment_sums(own, self._edges).repeat(np.diff(self._edges)) for own in arrays]

    def _per_row(self, values: ArrayLike) -> np.ndarray:
        if (shape := np.shape(values)) not in ((), self.weight.shape):
            raise BrokenSweep(
                f"the sweep has an array of the shape {shape} for {len(self.weight)} rows. "
                "Multiply by a mask rather than select by it, and unpack the lists of sums and "
                "totals, as in (total,) = rows.totals(x)"
            )
        return np.broadcast_to(np.asarray(values, float), self.weight.shape)


Function = Callable[[SortedRows], tuple[np.ndarray, np.ndarray]]
"""It gives each row the value of its group, and its influence value."""

"""What `binned` asks of each form of rank statistic.

With its keys replaced by their bins, a table is all ties. The rows of one cell of the histogram
then share their projection, and the algorithm that sorts can finish from those as from its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..._utils.bins import Bins
from ..._utils.jit import in_place, read_only
from ...samples.records import Records
from ..sorted.algorithm import Algorithm, State

_Algorithm = TypeVar("_Algorithm", bound=Algorithm)


class Cells(NamedTuple):
    """The histogram of each score."""

    masses: list[np.ndarray]
    """Their first axis may end early, where the rest is 0."""
    least: Sequence[np.ndarray] = ()
    """Arrays that merge by their minimum."""

    def merge(self, other: "Cells") -> "Cells":
        masses = list(map(_added, self.masses, other.masses))
        return Cells(masses, list(map(np.minimum, self.least, other.least)))


def _added(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    shorter, longer = sorted((one, other), key=len)
    total = longer.astype(float)
    total[: len(shorter)] += shorter
    return total


def tallied(
    shape: tuple[int, int, int], places: Sequence[np.ndarray | None], weights: np.ndarray | None
) -> np.ndarray:
    """The mass of each cell, from each row's place along the three axes. None stands for 0."""
    masses = np.zeros(shape, np.uint32 if weights is None else float)
    _tally(*(None if own is None else read_only(own) for own in (*places, weights)), masses)
    return masses


@in_place
def _tally(
    first: np.ndarray | None,
    second: np.ndarray | None,
    third: np.ndarray,
    weights: np.ndarray | None,
    masses: np.ndarray,
) -> None:
    for i in range(len(third)):
        a = np.uint64(0) if first is None else np.uint64(first[i])
        b = np.uint64(0) if second is None else np.uint64(second[i])
        masses[a, b, np.uint64(third[i])] += 1 if weights is None else weights[i]


@_tally.in_numpy(10, lambda first, second, third, *rest: len(third))
def _(*arguments: np.ndarray) -> None:
    *places, weights, masses = arguments
    cells = np.ravel_multi_index([0 if own is None else own for own in places], masses.shape)
    masses[:] = np.bincount(cells, weights, masses.size).reshape(masses.shape)


class BinnedForm(ABC, Generic[_Algorithm, State]):
    """A method's `algorithm` has been prepared with the totals of all rows."""

    most_bins: int
    """Of one key."""
    is_corrected = True
    """If not, `unseen` is all of its error."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.statistic, self.tagged = algorithm.statistic, algorithm.dependence.tagged

    @property
    def needs_rows(self) -> bool:
        """Whether the error takes a second scan, since the cells do not tell it."""
        several = self.statistic.shape or self.statistic.traits.paired
        return bool(self.tagged or self.statistic.weighted or several)

    @abstractmethod
    def counted(self, records: Records, bins: Sequence[Bins]) -> Cells: ...

    @abstractmethod
    def tables(self, algorithm: _Algorithm, histogram: Cells) -> list[Records]:
        """Per score, what the rows of each cell have."""

    @abstractmethod
    def of_rows(
        self,
        algorithm: _Algorithm,
        tables: list[Records],
        records: Records,
        binned: list[np.ndarray],
    ) -> State:
        """The algorithm's state of some rows, whose keys lie in the bins `binned`."""

    @abstractmethod
    def of_cells(self, algorithm: _Algorithm, tables: list[Records], histogram: Cells) -> State:
        """The algorithm's state of all rows, from the cells alone.

        It serves unless it `needs_rows`.
        """

    @abstractmethod
    def unseen(self, algorithm: _Algorithm, histogram: Cells, bins: Sequence[Bins]) -> np.ndarray:
        """Per statistic, a bound on what the bins can hide. It is 0 if they hide nothing."""

    def moves(self, algorithm: _Algorithm, table: Records, state: State) -> np.ndarray:
        """The influence of one row in each cell, from the table and the state of one score."""
        raise TypeError("this form has several values")

    def closer_edges(
        self, algorithm: _Algorithm, histogram: Cells, stage: int
    ) -> np.ndarray | None:
        """Any that another round should add to those of equal mass."""
        return None

    def totals(self, state: State) -> np.ndarray:
        """The sums over tuples in a state, of shape (statistics, columns)."""
        raise TypeError("this form is not corrected")

    def corrected(self, state: State, correction: np.ndarray) -> State:
        """The state with this added to its totals."""
        raise TypeError("this form is not corrected")

    def slopes(self, algorithm: _Algorithm, state: State) -> np.ndarray:
        """The derivatives of the statistics by the totals."""
        raise TypeError("this form is not corrected")

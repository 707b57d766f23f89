"""`Exact`: how a statistic gets its mean over all tuples without a visit to each.

A statistic that has such an algorithm hands it over. The designs, the groups and gossip ask the
algorithm, and know none by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...inference.statistic import BoundStatistic
from ...samples.rows import Rows
from ..groups.segments import Segments, Swept
from ..scheme import Estimator, Problem


@dataclass(frozen=True)
class Exact(ABC):
    numbers: Callable[[Rows], list[np.ndarray]] = list
    """What it reads of some rows: the keys of each order if it sorts, else floats."""
    orders: int = 1

    can_bin: ClassVar[bool] = False
    """Whether it has a `binned` form."""
    counts_signs: ClassVar[bool] = False
    """If so, a weighted statistic must take the kernel's values as they are, not centred."""
    sorts_classes: ClassVar[bool] = False
    """If so, a row of weight 0 is no unit of the error."""
    row_nanoseconds: ClassVar[float] = 100.0
    """A rough cost of one row of a small group."""

    @abstractmethod
    def scheme(self, problem: Problem) -> Estimator:
        """The passes for one group of any size."""

    @abstractmethod
    def shortcut(self, problem: Problem) -> str | None:
        """Why `scheme` costs little on this problem. None if it does not."""

    def check_rows(self, statistic: BoundStatistic, rows: int) -> None:
        """Refuse a number of rows that is past its limit."""
        return

    def takes(self, segments: Segments) -> np.ndarray:
        """The segments that `of_groups` can solve. The others take `scheme`, one at a time."""
        return np.ones(segments.count, bool)

    @abstractmethod
    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        """All `chosen` segments of a task at once. Unless `by_row`, no influence is needed."""

    def values_a_row(self, statistic: BoundStatistic) -> int:
        """How many floats `of_groups` holds for each row."""
        return self.orders * len(statistic.column_names)

    def binned(self, problem: Problem, pool_rows: int) -> Estimator:
        raise TypeError(f"{type(self).__name__} has no binned form")

    def with_weights(self) -> "Exact | None":
        """The algorithm for a kernel's rows with weights, if there is one."""
        return None

    def between(self) -> "Exact | None":
        """The algorithm without the pairs that share a key, if there is one."""
        return None

    def sums_over(self, own: Rows, others: Rows, k: int) -> np.ndarray | None:
        """For each row of sample k, the kernel's sum over some other rows, if that is quick."""
        return None


class HasExact(ABC):
    """A kernel or a statistic that may have an exact algorithm."""

    @abstractmethod
    def exact(self) -> Exact | None: ...


def exact_of(statistic: object) -> Exact | None:
    return statistic.exact() if isinstance(statistic, HasExact) else None

"""The passes of `balanced`: one draws pools of rows, and in the next every block meets them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from ..samples.rows import Rows
from .replicates import Replicated, Replicates
from .runner import Runner, Waves

_Pool = TypeVar("_Pool")


class Pooling(Replicated, Generic[_Pool]):
    name = "balanced"
    pool_rows: list[int]
    """Per sample."""
    pool_jobs: int
    pool_blocks: Sequence[Sequence[int]] | None = None
    """Per sample, those that hold the pools' rows, if not any block may."""

    @property
    def scanned(self) -> Sequence[int]:
        """The samples whose blocks meet the pool."""
        return range(len(self.problem.layouts))

    def run(self, on: Runner) -> Waves:
        numbers = on.task(self.draw_pool, multiplies=False)
        pool = on.broadcast(self.make_pool, on.take(numbers, self.pool_blocks), numbers)
        on.bytes_moved += int(np.dot(self.pool_rows, self.problem.row_bytes))
        within = on.map(self.pool_tuples, self.pool_jobs, pool)
        yield within + on.scan(self.meet_pool, pool, blocks=on.blocks_of(self.scanned))

    @abstractmethod
    def draw_pool(self) -> list[np.ndarray]:
        """The numbers of each sample's rows in the pools."""

    @abstractmethod
    def make_pool(self, rows: Sequence[Rows], numbers: Sequence[np.ndarray]) -> _Pool: ...

    @abstractmethod
    def pool_tuples(self, pool: _Pool, job: int) -> Replicates:
        """The state of some of the tuples that lie within the pools."""

    @abstractmethod
    def meet_pool(self, pool: _Pool, k: int, block: int, rows: Rows) -> Replicates: ...

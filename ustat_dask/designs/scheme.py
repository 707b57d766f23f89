"""What a design hands to the engine: pure steps, in one of a few shapes.

A scheme is a design fitted to a kernel, the samples' layouts, a budget and a seed. Its steps
return states with a `merge` method, and `finish` turns the merged state into an `Estimate`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import memory
from ..kernels.contract import Kernel
from ..samples.layout import Layout
from ..samples.rows import Picked, Rows


@dataclass(frozen=True, eq=False)
class Problem:
    kernel: Kernel
    layouts: tuple[Layout, ...]
    row_bytes: tuple[int, ...]
    seed: int
    round: int = 0

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(layout.size for layout in self.layouts)

    @cached_property
    def n_total(self) -> int:
        return math.prod(map(math.comb, self.sizes, self.kernel.degrees))

    def rng(self, *stream: int) -> np.random.Generator:
        """Streams are keyed by their place in the work, never by who runs them or when."""
        key = (self.round, *stream)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def fits_a_task(self, k: int) -> bool:
        return self.sizes[k] * max(self.row_bytes[k], 8) <= memory.GATHER_BYTES


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays have one entry per statistic of a vector-valued kernel."""

    value: np.ndarray
    data_variance: np.ndarray
    """Of the complete statistic about the population value. Unbiased, so it can be negative."""
    mc_variance: np.ndarray
    n_tuples: int
    rare: np.ndarray
    """Too little of what was drawn differs from its commonest value to give an error."""
    mc_freedom: float = math.inf
    doubt: np.ndarray | float = 0.0
    """The data variance that noise and second-order terms could give a degenerate kernel."""
    raw_variance: np.ndarray | None = None
    """The data variance without the correction for Monte Carlo noise."""
    exact: bool = False
    classes: tuple[int, ...] | None = None
    """The sizes of the samples, where they came as the classes of one table."""


class Home(NamedTuple):
    """A stored block that holds one slot's rows for a whole tuple block, so they need not move."""

    slot: int
    block: int
    first: int
    """The number of the block's first row."""


class Scheme(ABC):
    name: str
    problem: Problem
    n_tuples: int
    note = ""
    """What a plan should add about this scheme."""

    @property
    def kernel(self) -> Kernel:
        return self.problem.kernel

    @property
    def nanoseconds(self) -> float:
        return self.n_tuples * self.kernel.nanoseconds

    @property
    @abstractmethod
    def task_bytes(self) -> int:
        """Working memory of one step, beside the blocks it reads."""

    @abstractmethod
    def finish(self, state: Any) -> Estimate: ...


class Scan(Scheme):
    """One pass over the blocks, after an optional pool of rows has been broadcast."""

    pool_rows: Sequence[int] = ()
    """Per sample; empty if there is no pool."""
    pool_jobs = 0

    @property
    def scanned(self) -> Sequence[int]:
        return range(len(self.problem.layouts))

    def pool_numbers(self) -> list[np.ndarray]:
        return []

    def make_pool(self, rows: Sequence[Rows], numbers: Sequence[np.ndarray]) -> Any:
        return list(zip(rows, numbers))

    def visit_pool(self, pool: Any, job: int) -> Any:
        """The state of the tuples that lie within the pool; one call per job."""

    @abstractmethod
    def visit(self, pool: Any, k: int, block: int, rows: Rows) -> Any:
        """The state of one block of sample k."""


class TupleBlocks(Scheme):
    """Independent blocks of tuples, each of which names its rows by number."""

    block_tuples: np.ndarray
    """Tuples per block."""

    @abstractmethod
    def tuples(self, block: int) -> np.ndarray:
        """Row numbers, of shape (slots, tuples)."""

    @abstractmethod
    def home(self, block: int) -> Home | None: ...

    @abstractmethod
    def busiest(self, k: int) -> float:
        """The largest share of sample k's drawn rows that one stored block supplies."""

    @abstractmethod
    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> Any: ...


class Revisited(TupleBlocks):
    """Tuple blocks whose rows are kept, so that many functions can be applied to them."""

    @property
    @abstractmethod
    def kept_bytes(self) -> int:
        """Memory of all blocks together."""

    @abstractmethod
    def visited(self, function: Callable[..., object], *arguments: object) -> Self:
        """The same tuples, with `function(*arguments, slots)` as the state of a block."""


class Relay(TupleBlocks):
    """Tuple blocks that pass one state on, each to the next, in place of merging their own."""

    state: Any
    """The first."""

    @abstractmethod
    def advance(self, state: Any, evaluated: Any) -> Any: ...


class Unit(NamedTuple):
    """Some rows of one block, or of a whole gathered sample if `block` is None."""

    sample: int
    block: int | None
    rows: slice | np.ndarray
    size: int


class Tiles(Scheme):
    """Every tuple of some units of rows, one job per combination of units."""

    units: list[Unit]
    jobs: list[Any]

    def drawn(self) -> list[np.ndarray] | None:
        """Per sample, the rows to gather in place of the whole sample."""
        return None

    @abstractmethod
    def units_of(self, job: int) -> list[int]: ...

    @abstractmethod
    def evaluate(self, job: int, sources: Sequence[Rows]) -> Any:
        """`sources` holds the block, or gathered sample, of each of the job's units."""

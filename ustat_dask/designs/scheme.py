"""What a design hands to the engine: pure steps, in one of a few shapes.

A scheme is a design fitted to a statistic, the samples' layouts, a budget and a seed. Its steps
return states with a `merge` method. An `Estimator` turns the merged state into an `Estimate`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils import memory
from ..inference.dependence import Dependence, Influence, revised
from ..inference.estimate import Estimate
from ..inference.statistic import BoundStatistic
from ..samples.layout import Layout
from ..samples.rows import Picked, Rows


@dataclass(frozen=True, eq=False)
class Problem:
    statistic: BoundStatistic
    layouts: tuple[Layout, ...]
    row_bytes: tuple[int, ...]
    seed: int
    round: int = 0
    dependence: Dependence = field(default_factory=Dependence)
    lesson: object = None
    """What the round before has found that helps this one."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(layout.size for layout in self.layouts)

    @cached_property
    def n_total(self) -> int:
        return self.statistic.count_tuples(self.sizes)

    def rng(self, *stream: int) -> np.random.Generator:
        """Streams are keyed by their place in the work, never by who runs them or when."""
        key = (self.round, *stream)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def fits_a_task(self, k: int) -> bool:
        return self.sizes[k] * max(self.row_bytes[k], 8) <= memory.GATHER_BYTES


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
    def statistic(self) -> BoundStatistic:
        return self.problem.statistic

    @property
    def nanoseconds(self) -> float:
        return self.n_tuples * self.statistic.nanoseconds

    @property
    @abstractmethod
    def task_bytes(self) -> int:
        """Working memory of one step, beside the blocks it reads."""


class Estimator(Scheme):
    """A scheme that estimates its statistic, with the influence of each row."""

    can_grow = True
    """Whether a larger budget would still lower its Monte Carlo error."""
    influence_holds_the_draw = False
    """If so, the variance of its influence values is the data's and the draw's together."""

    @abstractmethod
    def finish(self, state: Any) -> Estimate:
        """With the error of independent rows."""

    @abstractmethod
    def influence(self, part: Any, whole: Any) -> Influence:
        """What the state of some steps adds to each tag, given the merged state of all."""

    def lesson(self, state: Any) -> object:
        """For the problem of the next round."""
        return None

    def with_dependence(self, found: Estimate, state: Any) -> Estimate:
        """The estimate, with the problem's kind of error."""
        dependence = self.problem.dependence
        if not dependence.tagged:
            return found
        error = dependence.error(self.influence(state, state), self.statistic.sample_names)
        return revised(self.statistic, found, error, self.influence_holds_the_draw)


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


class Stage(NamedTuple):
    """Of `Scans`. Its steps are named, so that a task can look them up."""

    visit: str
    """The step (known, k, block, rows) that gives the state of a block."""
    blocks: Sequence[tuple[int, int]]
    """With their samples."""
    learn: str = ""
    """The step (known, merged state) that gives what the next stage knows, or the outcome."""
    job: str = ""
    """A step (known, number) that gives a state without reading any row."""
    jobs: int = 0


class Scans(Scheme):
    """Passes over the blocks. What one has found is broadcast to the next."""

    stages: Sequence[Stage]
    """The first knows None."""
    broadcast_bytes = 0

    @property
    def all_blocks(self) -> list[tuple[int, int]]:
        return [(k, block) for k, own in enumerate(self.problem.layouts) for block in own.filled]


class Dealing(Scheme):
    """One exchange deals the rows into hands, and each hand is then evaluated by itself."""

    hands: int
    dealt: Sequence[int]
    """The samples that are dealt. Every hand has the others whole."""
    passes = 1
    """Over the hands. What one has found is broadcast to the next."""

    @abstractmethod
    def deal(self, k: int, block: int, rows: Rows) -> Iterator[tuple[int, Sequence[np.ndarray]]]:
        """The parcels of a stored block, each with its hand. Every round deals alike."""

    @abstractmethod
    def picked_up(self, hand: int, parcels: Sequence[Sequence[np.ndarray]]) -> Rows:
        """The fields of all dealt samples, one sample after the other."""

    @abstractmethod
    def evaluate(self, hand: int, known: Any, fields: Rows, *whole: Rows) -> Any:
        """The first pass knows None."""

    def learn(self, known: Any, state: Any) -> Any:
        """From the merged state of a pass, what the next knows."""


class TupleBlocks(Scheme):
    """Independent blocks of tuples, each of which names its rows by number."""

    block_tuples: np.ndarray
    """Tuples per block."""
    scanned: Sequence[int] = ()
    """The samples whose stored blocks it also visits, as a `Scan` does."""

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


class ByValues(TupleBlocks):
    """Tuple blocks whose state needs only the tuples' values, wherever those were computed."""

    @abstractmethod
    def columns(self, picked: Sequence[Picked]) -> np.ndarray: ...

    @abstractmethod
    def of_values(
        self, block: int, tuples: np.ndarray, picked: Sequence[Picked], values: np.ndarray
    ) -> Any:
        """Of the rows in `picked`, it reads only the tags."""

    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> Any:
        return self.of_values(block, tuples, picked, self.columns(picked))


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


class RowRange(NamedTuple):
    """Some rows of one block, or of a whole gathered sample if `block` is None."""

    sample: int
    block: int | None
    rows: slice | np.ndarray
    size: int


class Tiles(Scheme):
    """Every tuple of some ranges of rows, one job per combination of ranges."""

    ranges: list[RowRange]
    jobs: list[Any]

    def drawn(self) -> list[np.ndarray] | None:
        """Per sample, the rows to gather in place of the whole sample."""
        return None

    @abstractmethod
    def ranges_of(self, job: int) -> list[int]: ...

    @abstractmethod
    def evaluate(self, job: int, sources: Sequence[Rows]) -> Any:
        """`sources` holds the block, or gathered sample, of each of the job's ranges."""

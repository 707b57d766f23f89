"""A scheme: a design fitted to a statistic, the samples' layouts, a budget and a seed.

Its `run` says which steps take place, on a `Runner`. Its last steps return states with a `merge`
method. An `Estimator` turns the merged state into an `Estimate`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from .._utils import memory
from .._utils.sums import Mergeable
from ..inference.dependence import Dependence, revised
from ..inference.estimate import Estimate
from ..inference.statistic import BoundStatistic
from ..inference.tag_sums import Influence
from ..samples.layout import Layout
from ..samples.rows import Rows
from .runner import Ref, Runner, Waves

_State = TypeVar("_State")


@dataclass(frozen=True, eq=False)
class Problem:
    statistic: BoundStatistic
    layouts: tuple[Layout, ...]
    row_bytes: tuple[int, ...]
    seed: int
    round: int = 0
    dependence: Dependence = field(default_factory=Dependence)
    warm_start: object = None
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

    @property
    def held_bytes(self) -> int:
        """The bytes of the samples that a task holds whole."""
        small = filter(self.fits_a_task, range(len(self.sizes)))
        return sum(self.sizes[k] * self.row_bytes[k] for k in small)


class Scheme(ABC):
    name: str
    problem: Problem
    n_tuples: int
    note = ""
    """What a plan should add about this scheme."""
    revisits = False
    """Whether its later passes use rows that the runner has `kept`."""

    @abstractmethod
    def run(self, on: Runner) -> Waves: ...

    def check_size(self) -> None:
        """Refuse a graph that would be too large to build."""
        return

    def peak_bytes(self, on: Runner) -> int:
        """An estimate for the largest task: the block that it reads, and its own work."""
        return max(own.read_bytes for own in on.storage) + self.task_bytes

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


class Estimator(Scheme, Generic[_State]):
    """A scheme that estimates its statistic, with the influence of each row."""

    has_pilot = False
    can_grow = True
    """Whether a larger budget would still lower its Monte Carlo error."""
    influence_holds_the_draw = False
    """If so, the variance of its influence values is the data's and the draw's together."""

    @abstractmethod
    def finish(self, state: _State) -> Estimate:
        """The estimate of the merged state, with the error of independent rows."""

    @abstractmethod
    def influence(self, part: _State, whole: _State) -> Influence:
        """What the state of some steps adds to each tag, given the merged state of all."""

    def warm_start(self, state: _State) -> object:
        """What this round has found that helps the next one."""
        return None

    def pilot(self, on: Runner) -> Ref[object]:
        """A `warm_start` for the first round, or None, from a look at a few blocks."""
        raise TypeError("this scheme has no pilot")

    def was_misled(self, state: _State) -> bool:
        """Whether the rows have belied its pilot, so that the round must be run without one."""
        return False

    def with_dependence(self, found: Estimate, state: _State) -> Estimate:
        """The estimate, with the problem's kind of error."""
        dependence = self.problem.dependence
        if not dependence.tagged:
            return found
        error = dependence.error(self.influence(state, state), self.statistic.sample_names)
        return revised(found, error, self.influence_holds_the_draw)


class Scan(Scheme):
    """One pass over the blocks."""

    def run(self, on: Runner) -> Waves:
        yield on.scan(self.scan)

    @abstractmethod
    def scan(self, k: int, block: int, rows: Rows) -> Mergeable:
        """The state of one block of sample k."""

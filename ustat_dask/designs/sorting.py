"""Every tuple, by an algorithm that sorts: in one task if the rows fit, else slab by slab."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from .._utils.messages import counted
from ..kernels.exact.algorithm import Algorithm, Table
from ..samples.rows import Rows, concatenate
from .scheme import Estimate, Problem, Scheme

_KEYS_PER_SLAB = 256
_LARGEST_SLAB_BYTES = 320 * 2**20


def most_rows(algorithm: Algorithm) -> int:
    return _LARGEST_SLAB_BYTES // algorithm.working_bytes * algorithm.max_receivers


def check_rows(algorithm: Algorithm, name: str, rows: int) -> None:
    if rows > (most := most_rows(algorithm)):
        raise PastLimit(
            f"the exact {name} of {counted(rows, 'row')} is past the limit of {most:,} rows; ",
            Option("design", "balanced"),
            " estimates a kernel from two passes",
        )


class Survey(NamedTuple):
    totals: np.ndarray
    keys: tuple[np.ndarray, ...]
    """Per stage, a random sample."""

    def merge(self, other: "Survey") -> "Survey":
        return Survey(self.totals + other.totals, concatenate([self.keys, other.keys]))


class Cuts(NamedTuple):
    algorithm: Algorithm
    splitters: list[np.ndarray]
    """Per stage."""

    def send(self, stage: int, table: Table | None) -> Iterator[tuple[int, Table]]:
        return iter(()) if table is None else self.algorithm.cut(table, self.splitters[stage])

    def send_rows(self, k: int, *blocks: Rows) -> Iterator[tuple[int, Table]]:
        return self.send(0, concatenate([self.algorithm.table(k, rows) for rows in blocks]))

    def _slabs(self, stage: int, j: int, received: Sequence[Any]) -> dict[int, Table]:
        parcels = [tuple(parcel) for _, parcel in received]
        return self.algorithm.slabs(parcels, self.splitters[stage], j)

    def summarise(self, stage: int, j: int, received: Sequence[Any]) -> dict[int, np.ndarray]:
        receivers = len(self.splitters[stage]) + 1
        return {
            slab: self.algorithm.summarise(stage, slab, table, receivers)
            for slab, table in self._slabs(stage, j, received).items()
        }

    def contexts(self, stage: int, *summaries: dict[int, np.ndarray]) -> list[dict[int, Any]]:
        """Per receiver, those of its slabs."""
        added: dict[int, np.ndarray] = {}
        for own in summaries:
            added.update({slab: added[slab] + s if slab in added else s for slab, s in own.items()})
        added = dict(sorted(added.items()))
        contexts = dict(zip(added, self.algorithm.contexts(stage, added)))
        return [{slab: contexts[slab] for slab in own} for own in summaries]

    def solve(self, stage: int, j: int, received: Sequence[Any], contexts: dict[int, Any]) -> Any:
        solved = [
            self.algorithm.solve(stage, slab, table, contexts.get(slab))
            for slab, table in self._slabs(stage, j, received).items()
        ]
        if stage + 1 < self.algorithm.stages:
            return concatenate(solved) if solved else None
        return Sums(self.algorithm, tuple(solved))


class Sums(NamedTuple):
    algorithm: Algorithm
    states: tuple[Any, ...]
    """At most a few; none where a receiver got no rows."""

    def merge(self, other: "Sums") -> "Sums":
        states = self.states + other.states
        return Sums(self.algorithm, (reduce(lambda a, b: a.merge(b), states),) if states else ())


class Sorting(Scheme):
    name = "complete"
    note = "The kernel has an exact algorithm that sorts."

    def __init__(self, problem: Problem, algorithm: Algorithm) -> None:
        self.problem, self.algorithm, self.n_tuples = problem, algorithm, problem.n_total
        self.rows = sum(problem.sizes)
        self.slab_rows = max(memory.SLAB_BYTES // algorithm.working_bytes, 1)
        self.receivers = min(math.ceil(self.rows / self.slab_rows), algorithm.max_receivers)
        check_rows(algorithm, problem.kernel.name, self.rows)

    @property
    def nanoseconds(self) -> float:
        return 0.0 if self.receivers == 1 else 100.0 * self.rows

    @property
    def task_bytes(self) -> int:
        return math.ceil(self.rows / self.receivers) * self.algorithm.working_bytes

    def solve_whole(self, *samples: Rows) -> Sums:
        algorithm = self.algorithm
        table = concatenate([algorithm.table(k, rows) for k, rows in enumerate(samples)])
        keys = np.concatenate([k[:: len(k) // 1024 + 1] for k in algorithm.keys(0, table)])
        algorithm = algorithm.prepared(algorithm.totals(table), keys)
        return Sums(algorithm, (algorithm.solve_whole(table),))

    def survey(self, k: int, block: int, rows: Rows) -> Survey:
        algorithm = self.algorithm
        table = algorithm.table(k, rows)
        # The splitters only share out the work, so they do not take the user's seed.
        rng = np.random.default_rng([k, block])
        rate = _KEYS_PER_SLAB * self.receivers / self.rows

        def sample(keys: np.ndarray) -> np.ndarray:
            return keys[rng.integers(max(len(keys), 1), size=math.ceil(rate * len(keys)))]

        stages = range(algorithm.stages)
        keys = (np.concatenate(list(map(sample, algorithm.keys(s, table)))) for s in stages)
        return Survey(algorithm.totals(table), tuple(keys))

    def cuts(self, survey: Survey) -> Cuts:
        quantiles = np.arange(1, self.receivers)
        splitters = [np.sort(keys)[quantiles * len(keys) // self.receivers] for keys in survey.keys]
        return Cuts(self.algorithm.prepared(survey.totals, survey.keys[0]), splitters)

    def finish(self, state: Sums) -> Estimate:
        (merged,) = state.merge(state._replace(states=())).states
        value, variance, classes = state.algorithm.finish(merged)
        return Estimate(
            np.array([value], float),
            np.array([variance], float),
            np.zeros(1),
            self.n_tuples if classes is None else math.prod(classes),
            np.zeros(1, bool),
            exact=True,
            classes=classes,
        )

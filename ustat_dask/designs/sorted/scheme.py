"""Every tuple, by an algorithm that sorts: in one task if the rows fit, else by key ranges."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._utils import memory
from ..._utils.errors import Option, PastLimit
from ..._utils.messages import counted
from ..._utils.sums import Mergeable, either
from ...inference.dependence import MOST_CLUSTERS, Dependence
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...inference.tag_sums import Influence
from ...samples.messages import Received, Sent, joined
from ...samples.records import Records
from ...samples.rows import Rows, join, take
from ..exact.base import Exact
from ..runner import Ref, Runner, Waves
from ..scheme import Estimator, Problem
from .algorithm import Algorithm

_KEYS_PER_RANGE = 256
_CORES, _LEAST_ROWS = 64, 2**16
"""Up to so many cores each get a key range, if it has so many rows."""
_LEAST_SENDERS, _LEAST_SENT_ROWS, _MOST_SENT_ROWS = 16, 2**17, 2**20
_LEAST_TAGGED, _LEAST_PARTS = 8, 2
_LEAST_APART = 2**19
"""With so many values in all, each score gets a task."""
_COSTLY_ROWS = 10**7
_LARGEST_RANGE_BYTES = 320 * 2**20


@dataclass(frozen=True)
class Sorted(Exact):
    """An exact algorithm that sorts."""

    @abstractmethod
    def algorithm(self, statistic: BoundStatistic, dependence: Dependence) -> Algorithm: ...

    def scheme(self, problem: Problem) -> Estimator:
        self.check_rows(problem.statistic, sum(problem.sizes))
        return Sorting(problem, self.algorithm(problem.statistic, problem.dependence))

    def shortcut(self, problem: Problem) -> str | None:
        fits = sum(problem.sizes) <= self.most_rows(problem.statistic)
        return "it takes O(n log n) time" if fits else None

    def most_rows(self, statistic: BoundStatistic) -> int:
        """The limit for independent rows, so that the kind of error never changes the design."""
        algorithm = self.algorithm(statistic, Dependence())
        return _LARGEST_RANGE_BYTES // algorithm.working_bytes * algorithm.max_receivers

    def check_rows(self, statistic: BoundStatistic, rows: int) -> None:
        if rows > (most := self.most_rows(statistic)):
            raise PastLimit(
                f"the exact {statistic.name} of {counted(rows, 'row')} is past the limit of "
                f"{most:,} rows; ",
                Option("design", "binned" if self.can_bin else "balanced"),
                " estimates it from two passes",
            )


class SortedKeys(NamedTuple):
    totals: np.ndarray
    keys: tuple[np.ndarray, ...]
    """Per stage, a random sample."""
    sketch: np.ndarray
    """Of the tags."""

    def merge(self, other: "SortedKeys") -> "SortedKeys":
        keys = tuple(map(join, zip(self.keys, other.keys)))
        return SortedKeys(self.totals + other.totals, keys, self.sketch | other.sketch)


class Cuts(NamedTuple):
    algorithm: Algorithm
    splitters: list[np.ndarray]
    """Per stage."""

    def send(self, stage: int, records: Records | None) -> Sent:
        if records is None:
            return {}
        return self.algorithm.cut(stage, records, self.splitters[stage])

    def send_rows(self, k: int, *blocks: Rows) -> Sent:
        return self.send(0, joined([self.algorithm.records(k, rows) for rows in blocks]))

    def _key_ranges(self, stage: int, j: int, received: Received) -> dict[int, Records]:
        return self.algorithm.key_ranges(stage, received, self.splitters[stage], j)

    def summarise(
        self, stage: int, j: int, received: Received, contexts: dict[int, object]
    ) -> dict[int, np.ndarray]:
        receivers = len(self.splitters[stage]) + 1
        return {
            key_range: self.algorithm.summarise(
                stage, key_range, records, receivers, contexts.get(key_range)
            )
            for key_range, records in self._key_ranges(stage, j, received).items()
        }

    def contexts(self, stage: int, *summaries: dict[int, np.ndarray]) -> list[dict[int, object]]:
        """Per receiver, those of its key ranges."""
        added: dict[int, np.ndarray] = {}
        for own in summaries:
            added.update(
                {
                    key_range: added[key_range] + s if key_range in added else s
                    for key_range, s in own.items()
                }
            )
        added = dict(sorted(added.items()))
        contexts = dict(zip(added, self.algorithm.contexts(stage, added)))
        return [{key_range: contexts[key_range] for key_range in own} for own in summaries]

    def solve(
        self, stage: int, j: int, received: Received, contexts: dict[int, object]
    ) -> "Records | SortedSums | None":
        solved = [
            self.algorithm.solve(stage, key_range, records, contexts.get(key_range))
            for key_range, records in self._key_ranges(stage, j, received).items()
        ]
        if stage + 1 < self.algorithm.stages:
            return joined(solved) if solved else None
        return SortedSums(self.algorithm, reduce(either, solved, None))


class SortedSums(NamedTuple):
    algorithm: Algorithm
    state: Mergeable | None
    """None where a receiver got no rows."""

    def merge(self, other: "SortedSums") -> "SortedSums":
        return SortedSums(self.algorithm, either(self.state, other.state))


class Arranged(NamedTuple):
    """All rows in memory, for one task a score."""

    algorithm: Algorithm
    records: Records

    def solve_score(self, j: int) -> Records:
        return self.algorithm.solve_score(j, self.records)

    def summed(self, part: int, parts: int, *scores: Records) -> SortedSums:
        size = len(next(iter(scores[0].values())))
        rows = slice(size * part // parts, size * (part + 1) // parts)
        records, *own = ({n: v[rows] for n, v in r.items()} for r in (self.records, *scores))
        return SortedSums(self.algorithm, self.algorithm.summed(records, own))


class Sorting(Estimator[SortedSums]):
    name = "complete"

    def __init__(self, problem: Problem, algorithm: Algorithm) -> None:
        self.problem, self.algorithm, self.n_tuples = problem, algorithm, problem.n_total
        self.rows = sum(problem.sizes)
        self.range_rows = max(memory.RANGE_BYTES // algorithm.working_bytes, 1)
        shared = min(self.rows // _LEAST_ROWS, _CORES)
        if problem.dependence.tagged:  # each key range has sums for nearly all tags, to be merged
            shared = min(shared, max(self.rows // (4 * MOST_CLUSTERS), _LEAST_TAGGED))
        key_ranges = max(math.ceil(self.rows / self.range_rows), shared)
        self.receivers = min(key_ranges, algorithm.max_receivers)
        self._values = self.rows * max(algorithm.scores_apart, 1)
        are_apart = algorithm.scores_apart > 1 and self._values >= _LEAST_APART
        self._is_one_task = self.receivers == 1 and not are_apart
        self.note = "The kernel has an exact algorithm that sorts."
        if self.rows > _COSTLY_ROWS and algorithm.exact.can_bin:
            self.note += " It moves every row; the design 'binned' would only scan them."

    @property
    def nanoseconds(self) -> float:
        return 0.0 if self._is_one_task else 100.0 * self._values

    @property
    def task_bytes(self) -> int:
        return math.ceil(self.rows / self.receivers) * self.algorithm.working_bytes

    @property
    def sending_bytes(self) -> int:
        """The bytes of a sender's row: its record as made, joined and arranged, and its
        receiver.
        """
        return 3 * max(self.algorithm.sent_bytes, 8) + 12

    def _in_memory(self, on: Runner) -> bool:
        small = self.rows * self.algorithm.working_bytes <= memory.IN_MEMORY_BYTES
        return small and all(own.in_memory for own in on.storage)

    def _joined(self, on: Runner, k: int) -> int:
        """How many blocks a sender joins, so that it is as large as a key range."""
        rows = min(self.range_rows, 2 * memory.BLOCK_BYTES // self.problem.row_bytes[k])
        return min(max(rows // on.storage[k].block_rows, 1), len(on.layouts[k].filled))

    def peak_bytes(self, on: Runner) -> int:
        if self.receivers == 1 or self._in_memory(on):
            return self.rows * self.algorithm.working_bytes
        sending = max(
            own.read_bytes + self._joined(on, k) * own.block_rows * (row_bytes + self.sending_bytes)
            for k, (own, row_bytes) in enumerate(zip(on.storage, self.problem.row_bytes))
        )
        return max(sending, 3 * self.task_bytes // 2)  # a key range is there as messages too

    def run(self, on: Runner) -> Waves:
        scores, parts = self.algorithm.scores_apart, self.receivers
        if parts > 1 and not (scores > 1 and self._in_memory(on)):
            yield self._by_key_ranges(on, self._in_memory(on))
            return
        samples = list(map(on.whole, range(len(on.layouts))))
        if self._is_one_task:
            yield [on.task(self.solve_whole, *samples, multiplies=False)]
            return
        # Several scores in memory share out the work by score, which spares a shuffle for each.
        arranged = on.task(self.arranged, *samples, multiplies=False)
        solved = on.map(Arranged.solve_score, scores, arranged)
        parts = max(parts, _LEAST_PARTS)
        yield [on.task(Arranged.summed, arranged, part, parts, *solved) for part in range(parts)]

    def _by_key_ranges(self, on: Runner, in_memory: bool) -> Sequence[Ref[object]]:
        """A sample of the keys gives the splitters. Then each stage takes one shuffle."""
        algorithm, samples = self.algorithm, range(len(on.layouts))
        batches = [_slices(on, k) if in_memory else _blocks(on, k) for k in samples]
        sampled = [
            on.task(self.sample_keys, k, number, rows, multiplies=False)
            for k in samples
            for number, rows in enumerate(batches[k])
        ]
        cuts = on.task(self.cuts, on.merge(sampled), not in_memory, multiplies=False)
        if not in_memory:
            on.barrier(cuts)
        senders, most_rows = list[Ref[Sent]](), 0
        for k in samples:
            rows, step = (batches[k], 1) if in_memory else (_blocks(on, k), self._joined(on, k))
            tops = range(0, len(rows), step)
            senders += [on.nested(Cuts.send_rows, cuts, k, *rows[at : at + step]) for at in tops]
            most_rows = max(most_rows, step * int(on.layouts[k].counts.max()))
        for stage in range(algorithm.stages):
            most_bytes = most_rows * algorithm.sent_bytes
            arrived = on.shuffle("send-keys", senders, self.receivers, most_bytes, in_memory)
            on.bytes_moved += 0 if in_memory else self.rows * algorithm.sent_bytes
            contexts: Sequence[object] = [{}] * len(arrived)
            for _ in range(algorithm.passes(stage)):
                # A key range is read from the shuffle's files again, rather than held in between.
                summaries = [
                    on.task(Cuts.summarise, cuts, stage, j, *own, multiplies=False)
                    for j, own in enumerate(zip(arrived, contexts))
                ]
                prefixes = on.task(Cuts.contexts, cuts, stage, *summaries, multiplies=False)
                contexts = on.map(_context, len(arrived), prefixes)
            each = enumerate(zip(arrived, contexts))
            solved = [on.task(Cuts.solve, cuts, stage, j, *own) for j, own in each]
            if stage + 1 < algorithm.stages:
                senders = [on.nested(Cuts.send, cuts, stage + 1, own) for own in solved]
                most_rows = self.rows // self.receivers
        return solved

    def solve_whole(self, *samples: Rows) -> SortedSums:
        algorithm, records = self._whole(samples)
        return SortedSums(algorithm, algorithm.solve_whole(records))

    def arranged(self, *samples: Rows) -> Arranged:
        algorithm, records = self._whole(samples)
        return Arranged(algorithm, algorithm.arranged(records))

    def _whole(self, samples: Sequence[Rows]) -> tuple[Algorithm, Records]:
        algorithm = self.algorithm
        records = joined([algorithm.records(k, rows) for k, rows in enumerate(samples)])
        keys = np.concatenate([k[:: len(k) // 1024 + 1] for k in algorithm.keys(0, records)])
        if "tags" in records and self.rows > MOST_CLUSTERS:
            algorithm = algorithm.knowing(algorithm.sketch(records))
            records["tags"] = algorithm.dependence.shortened(records["tags"])
        return algorithm.prepared(algorithm.totals(records), keys), records

    def sample_keys(self, k: int, block: int, rows: Rows) -> SortedKeys:
        algorithm = self.algorithm
        records = algorithm.records(k, rows)
        # The splitters only share out the work, so they do not take the user's seed.
        rng = np.random.default_rng([k, block])
        rate = _KEYS_PER_RANGE * self.receivers / self.rows

        def sample(keys: np.ndarray) -> np.ndarray:
            return keys[rng.integers(max(len(keys), 1), size=math.ceil(rate * len(keys)))]

        stages = range(algorithm.stages)
        keys = (np.concatenate(list(map(sample, algorithm.keys(s, records)))) for s in stages)
        return SortedKeys(algorithm.totals(records), tuple(keys), algorithm.sketch(records))

    def cuts(self, sampled: SortedKeys, rows_travel: bool) -> Cuts:
        quantiles = np.arange(1, self.receivers)
        splitters = [
            self.algorithm.splitters(
                stage,
                np.sort(keys)[quantiles * len(keys) // self.receivers],
                self.rows // self.receivers,
            )
            for stage, keys in enumerate(sampled.keys)
        ]
        algorithm = self.algorithm.knowing(sampled.sketch)
        algorithm.rows_travel = rows_travel
        return Cuts(algorithm.prepared(sampled.totals, sampled.keys[0]), splitters)

    def finish(self, state: SortedSums) -> Estimate:
        return state.algorithm.finish(state.state)

    def influence(self, part: SortedSums, whole: SortedSums) -> Influence:
        return {} if part.state is None else whole.algorithm.influence(part.state, whole.state)


def _blocks(on: Runner, k: int) -> list[Ref[Rows]]:
    return [on.block(k, block) for block in on.layouts[k].filled]


def _slices(on: Runner, k: int) -> list[Ref[Rows]]:
    """Rows in memory, cut so that every core has some to send."""
    layout, slices = on.layouts[k], []
    most = np.clip(layout.size // _LEAST_SENDERS, _LEAST_SENT_ROWS, _MOST_SENT_ROWS)
    for block in layout.filled:
        rows = on.task(_read, on.block(k, block), multiplies=False)
        count = int(layout.counts[block])
        tops = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
        slices += [on.nested(take, rows, slice(*own)) for own in pairwise(tops)]
    return slices


def _read(rows: Rows) -> Rows:
    return rows


def _context(contexts: list[dict[int, object]], receiver: int) -> dict[int, object]:
    return contexts[receiver]

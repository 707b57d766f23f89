"""`binned` for a few large groups: each is counted in a histogram of its own, and no row moves."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..._utils.bins import Bins
from ..._utils.errors import Undefined
from ..._utils.hashing import numbered
from ..._utils.jit import read_only
from ..._utils.sums import Mergeable, merged
from ...samples.keys import Keyed, Labels
from ...samples.rows import Rows, each_number
from ..runner import Runner, Waves
from ..scheme import Scheme
from .scheme import BinnedScans, BinnedSums, Counted, Pool, Tabulated

MOST_GROUPS = 256
_State = TypeVar("_State", bound=Mergeable)


class TooManyGroups(Exception):
    """So many groups are small, and sorting each costs less than its histogram."""


class ByGroup(NamedTuple, Generic[_State]):
    states: dict[int, _State]
    """By the tag of the group."""
    labels: list[Labels]

    def merge(self, other: "ByGroup[_State]") -> "ByGroup[_State]":
        states, labels = merged(self.states, other.states), self.labels + other.labels
        if len(states) > MOST_GROUPS:
            raise TooManyGroups
        return ByGroup(states, labels and [Labels.joined(labels)])


class BinnedGroups(Scheme):
    """The steps of one `BinnedScans`, on the rows of each group. Its runner reads `Keyed` rows."""

    name = "binned"

    def __init__(self, whole: BinnedScans) -> None:
        self.each, self.problem = whole.for_groups(), whole.problem
        self.n_tuples, self.note = whole.n_tuples, whole.note

    def run(self, on: Runner) -> Waves:
        on.bytes_moved += self.each.broadcast_bytes
        pilot = on.merge(on.scan(self.sample_keys, blocks=self.each.pilot_blocks))
        cut = on.broadcast(self.each.cut_bins, pilot)
        counted = on.merge(on.scan(self.count, cut))
        known = on.broadcast(self.tabulate, cut, counted)
        parts = [on.task(_labels, counted), *on.map(self.correct, self.each.jobs, known)]
        yield parts + (on.scan(self.look_up, known) if self.each.form.needs_rows else [])

    @property
    def nanoseconds(self) -> float:
        return 2 * self.each.nanoseconds

    @property
    def task_bytes(self) -> int:
        return 2 * self.each.task_bytes

    def sample_keys(self, k: int, block: int, keyed: Keyed) -> Pool:
        if len(keyed.labels.tags) > MOST_GROUPS:
            raise TooManyGroups
        return self.each.sample_keys(k, block, keyed.rows)

    def count(self, cut: list[Bins], k: int, block: int, keyed: Keyed) -> ByGroup[Counted]:
        counts = {tag: self.each.count(cut, k, block, rows) for tag, rows in _each_group(keyed)}
        return ByGroup(counts, [keyed.labels])

    def tabulate(self, cut: list[Bins], counted: ByGroup[Counted]) -> dict[int, Tabulated]:
        known = {}
        for tag, own in counted.states.items():
            with suppress(Undefined):
                known[tag] = self.each.tabulate(cut, own)
        return known

    def correct(self, known: dict[int, Tabulated], job: int) -> ByGroup[BinnedSums]:
        return ByGroup({tag: self.each.correct(own, job) for tag, own in known.items()}, [])

    def look_up(
        self, known: dict[int, Tabulated], k: int, block: int, keyed: Keyed
    ) -> ByGroup[BinnedSums]:
        defined = ((tag, rows) for tag, rows in _each_group(keyed) if tag in known)
        return ByGroup({tag: self.each.look_up(known[tag], k, block, r) for tag, r in defined}, [])


def _labels(counted: ByGroup[Counted]) -> ByGroup[BinnedSums]:
    return ByGroup({}, counted.labels)


def _each_group(keyed: Keyed) -> Iterator[tuple[int, Rows]]:
    tags: np.ndarray = keyed.rows.named["groups"]
    numbers, first = numbered(read_only(tags))
    if len(first) > MOST_GROUPS:
        raise TooManyGroups
    for number, rows in each_number(keyed.rows.without("groups"), numbers, len(first)):
        yield int(tags[first[number]]), rows

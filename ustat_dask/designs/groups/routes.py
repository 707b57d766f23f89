"""Which task gets each row, so that a task has whole segments and none has too many rows.

A sample of the keys of a few random rows finds the large groups and strata. A large group of
strata is spread: its strata go their own ways. A large segment gets a receiver to itself, or
several if no task could hold it. All others are shared out by their tags.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._utils.hashing import mixed
from ..._utils.jit import also_in_loops, compiled, per_row, read_only
from ..._utils.sorting import group_by
from ...samples.keys import Keyed, Labels
from ...samples.messages import Received, Sent, dealt, joined
from ...samples.rows import Rows, by_number
from .segments import segment_tags

SAMPLED_PER_TASK = 256
_LARGE_SHARE = 1 / 4
"""Of a task's rows."""
_OF_LABELS = "label "
_NO_TAGS = np.zeros(0, np.uint64)


class KeySample(NamedTuple):
    keys: dict[str, np.ndarray]
    """Of some random rows."""

    def merge(self, other: "KeySample") -> "KeySample":
        return KeySample(joined([self.keys, other.keys]))


class Routes(NamedTuple):
    shared: int = 1
    """The first receivers, which share the small segments."""
    spread: np.ndarray = _NO_TAGS
    """The tags of the groups whose strata are spread, in order."""
    large: np.ndarray = _NO_TAGS
    """Those of the large segments, in order."""
    firsts: np.ndarray = np.ones(1, np.int64)
    """The first receiver of each, and then the number of all receivers."""
    groups_seen: int = 0
    window: int = 0
    """If given, rows whose tags lie in one window of this length have one receiver."""

    @classmethod
    def of(cls, sampled: KeySample, rate: float, task_rows: int, most_rows: int) -> "Routes":
        """`task_rows` is what a task should get, and `most_rows` what it can hold."""
        keys, least = sampled.keys, rate * task_rows * _LARGE_SHARE
        tags, counts = np.unique(segment_tags(keys), return_counts=True)
        groups, in_group = np.unique(keys.get("groups", np.zeros(1, np.uint64)), return_counts=True)
        large, rows = (counts >= least) & (counts > 0), counts / rate
        spread = _NO_TAGS
        if "strata" in keys:  # a group that holds a large stratum is large too
            spread = groups[in_group >= least] if "groups" in keys else groups
        receivers = np.where(rows > 1.5 * most_rows, np.ceil(rows / most_rows), 1)[large]
        shared = max(math.ceil(rows[~large].sum() / task_rows), 1)
        firsts = np.cumsum([shared, *receivers]).astype(np.int64)
        return cls(shared, spread, tags[large], firsts, len(groups))

    @property
    def receivers(self) -> int:
        return int(self.firsts[-1])

    @property
    def oversized(self) -> list[range]:
        """For each segment that no task could hold, its receivers."""
        return [range(a, b) for a, b in zip(self.firsts, self.firsts[1:]) if b - a > 1]

    def cut(self, k: int, block: Keyed) -> Sent:
        """Some rows of sample k, and the labels of their groups, by receiver."""
        rows, (tags, checks, columns) = block
        segments = segment_tags(rows.named)
        whole = rows.named.get("groups", segments)
        rows, edges = self._by_receiver(rows, whole, segments, self.large, self.window)
        labels = Rows(columns, tags=tags, checks=checks)
        labels, label_edges = self._by_receiver(labels, tags, tags, _NO_TAGS, 0)
        of_labels = dealt(labels.arrays, label_edges, f"{k} {_OF_LABELS}")
        return dealt(rows.arrays, edges, f"{k} ") | of_labels

    def _by_receiver(
        self, rows: Rows, groups: np.ndarray, segments: np.ndarray, large: np.ndarray, window: int
    ) -> tuple[Rows, np.ndarray]:
        windows = rows.named["tags"] // np.uint64(window) if window and len(large) else _NO_TAGS
        given = map(read_only, (groups, segments, windows, self.spread, large, self.firsts))
        return by_number(rows, _receivers(*given, self.shared), self.receivers)


def unpacked(received: Received) -> list[tuple[int, Keyed]]:
    """What `Routes.cut` sent of each sample, with its number. A label may come several times."""
    batches = []
    for k in sorted({int(name.partition(" ")[0]) for name in received}):
        rows = Rows(**received).under(f"{k} ")
        labels = rows.under(_OF_LABELS)
        rows = rows.without(*(_OF_LABELS + name for name in labels.arrays))
        named = Labels(labels.named["tags"], labels.named["checks"], Rows(labels))
        batches.append((k, Keyed(rows, named)))
    return batches


@per_row
def _place(tags: np.ndarray, tag: np.uint64) -> int:
    """The place of a tag among some tags in order, or -1."""
    place, size = 0, len(tags)
    while size > 1:  # a binary search without branches
        half = size >> 1
        place += half * (tags[place + half] <= tag)
        size -= half
    return place if size and tags[place] == tag else -1


@compiled
def _receivers(
    groups: np.ndarray,
    segments: np.ndarray,
    windows: np.ndarray,
    spread: np.ndarray,
    large: np.ndarray,
    firsts: np.ndarray,
    shared: int,
) -> np.ndarray:
    receivers, turns = np.empty(len(groups), np.int32), np.zeros(len(large), np.int64)
    for i in range(len(groups)):
        receivers[i] = _share(groups[i], shared)
    for i in range(len(groups) if len(spread) else 0):
        if groups[i] != segments[i] and _place(spread, groups[i]) >= 0:
            receivers[i] = _share(segments[i], shared)
    for i in range(len(groups) if len(large) else 0):
        j = _place(large, segments[i])
        if j >= 0:
            if len(windows):
                turns[j] = np.int64(windows[i]) % (firsts[j + 1] - firsts[j])
            receivers[i] = firsts[j] + turns[j]
            turns[j] = turns[j] + 1 if receivers[i] + 1 < firsts[j + 1] else 0
    return receivers


@_receivers.in_numpy(40)
def _(*arguments: np.ndarray) -> np.ndarray:
    groups, segments, windows, spread, large, firsts, shared = arguments
    shares = _share(np.where(np.isin(groups, spread), segments, groups), shared)  # type: ignore[arg-type]
    rows = np.flatnonzero(np.isin(segments, large))
    order, edges = group_by(places := np.searchsorted(large, segments[rows]), len(large))
    rows, places = rows[order], places[order]
    turns = windows[rows].view(np.int64) if len(windows) else np.arange(len(rows)) - edges[places]
    receivers = np.asarray(shares).astype(np.int32)
    receivers[rows] = firsts[places] + turns % np.diff(firsts)[places]
    return receivers


@also_in_loops
def _share(tag: np.uint64, shared: int) -> np.uint64:
    return (mixed(tag) >> np.uint64(32)) * np.uint64(shared) >> np.uint64(32)

"""Ranks of positions that no task holds together, from tasks that each hold whole windows."""

from typing import NamedTuple

import numpy as np

_SERIES_SHIFT = np.uint64(56)


class TimeWindows(NamedTuple):
    """A window is `length` consecutive positions of one series."""

    length: int
    numbers: np.ndarray
    """Those that hold rows, rising. Their top byte is the series."""
    counts: np.ndarray
    """How many positions of each have a row."""

    @classmethod
    def of(
        cls, length: int, series: np.ndarray, positions: np.ndarray
    ) -> tuple["TimeWindows", np.ndarray]:
        """The windows, and the positions moved to the start of theirs so that they leave no gap."""
        size, top = np.uint64(length), series.astype(np.uint64) << _SERIES_SHIFT
        distinct, ranks = np.unique(top + positions, return_inverse=True)
        windows = np.empty_like(distinct)
        windows[ranks] = top + positions // size
        numbers, firsts, counts = np.unique(windows, return_index=True, return_counts=True)
        within = (ranks - firsts.repeat(counts)[ranks]).astype(np.uint64)
        return cls(length, numbers, counts), positions // size * size + within

    def merge(self, other: "TimeWindows") -> "TimeWindows":
        numbers, first = np.unique(np.append(self.numbers, other.numbers), return_index=True)
        return TimeWindows(self.length, numbers, np.append(self.counts, other.counts)[first])

    def lengths(self, series: int) -> tuple[int, ...]:
        """How many positions of each series have a row."""
        own = (self.numbers >> _SERIES_SHIFT).astype(np.int64)
        return tuple(np.bincount(own, self.counts, series).astype(np.int64).tolist())

    def ranks(self, series: int, moved: np.ndarray) -> np.ndarray:
        """The ranks 0, 1, 2 and so on in the whole series, of positions that `of` has moved."""
        windows, within = np.divmod(moved, np.uint64(self.length))
        top, before = np.uint64(series) << _SERIES_SHIFT, self.counts.cumsum() - self.counts
        first = before[np.searchsorted(self.numbers, top + windows)]
        return (first - self.counts[self.numbers < top].sum()).astype(np.uint64) + within

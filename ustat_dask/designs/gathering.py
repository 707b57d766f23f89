"""A first stage of `Scans` that brings some rows, or all, to one task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..samples.layout import Layout
from ..samples.rows import Rows, concatenate, take
from .routing import route
from .scheme import Scans


class Gathered(NamedTuple):
    parts: dict[tuple[int, int], Rows]
    """By sample and block."""

    def merge(self, other: "Gathered") -> "Gathered":
        return Gathered(self.parts | other.parts)

    def of_sample(self, k: int) -> Rows:
        """In their stored order; () if it has none."""
        return concatenate([self.parts[own] for own in sorted(self.parts) if own[0] == k])


class Gathering:
    def __init__(self, layouts: Sequence[Layout], numbers: Sequence[np.ndarray] | None) -> None:
        self._places = None
        self.blocks = [(k, block) for k, layout in enumerate(layouts) for block in layout.filled]
        if numbers is not None:
            self._places = [route(at, np.sort(own)).places for at, own in zip(layouts, numbers)]
            self.blocks = [(k, block) for k, own in enumerate(self._places) for block in own]

    def picked(self, k: int, block: int, rows: Rows) -> Gathered:
        own = rows if self._places is None else take(rows, self._places[k][block])
        return Gathered({(k, block): own})


class GatheringScans(Scans):
    """Its first stage is "gather"."""

    _gathering: Gathering

    def gather(self, known: None, k: int, block: int, rows: Rows) -> Gathered:
        return self._gathering.picked(k, block, rows)

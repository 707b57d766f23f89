"""A node's own clock: Poisson ticks, at a rate that the network can keep up with.

If nodes woke as soon as they were free, a visitor that is slow to send or to evaluate would make
fewer hops and count for less. So ticks are set ahead in time, and leave room for the slowest
meeting. Neighbours tell each other their pace and progress, so that all finish at about one time.
"""

import time
from typing import NamedTuple

import numpy as np

_ROOM = 3.0
"""The time between ticks, over that of an exchange. Less makes neighbours too often busy."""
_MOST_BEHIND = 4
_LEAD = 16


class Pulse(NamedTuple):
    pace: float
    ticks: int


class Clock:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.ticks, self.due = rng, 0, time.monotonic()
        self.pace, self.slowest, self.lead = 1e-3, 1e-4, 0.0

    @property
    def pulse(self) -> Pulse:
        return Pulse(self.pace, self.ticks)

    def wait(self) -> float:
        """Seconds until the next tick."""
        interval = _ROOM * self.pace * min(max(1 + self.lead / _LEAD, 0.5), 8)
        now, self.ticks = time.monotonic(), self.ticks + 1
        self.due = max(self.due, now - _MOST_BEHIND * interval) + self.rng.exponential(interval)
        return self.due - now

    def pause(self, refusals: int) -> float:
        """Seconds before a busy neighbour is tried again."""
        return min(self.rng.exponential(self.pace * refusals), 0.5)

    def hear(self, other: Pulse) -> None:
        self.pace = (self.pace + other.pace) / 2
        self.lead += (self.ticks - other.ticks - self.lead) / 4

    def exchanged(self, seconds: float) -> None:
        # One outlier, such as a compilation, must not slow the whole network.
        self.pace += (min(max(seconds, 2 * self.slowest), 4 * self.pace) - self.pace) / 8

    def computed(self, seconds: float) -> None:
        self.slowest = min(max(seconds, 0.95 * self.slowest), 1.5 * self.slowest)

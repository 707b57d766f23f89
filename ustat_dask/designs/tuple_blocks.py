"""Blocks of independent tuples: one shuffle carries the requests for rows, another the rows."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit
from .._utils.messages import counted
from ..samples.messages import Dealt, Received, Sent, dealt
from ..samples.rows import Picked, Rows, take
from .routing import Route, route
from .runner import Ref, Runner
from .scheme import Scheme

MAX_TASKS = 2_000_000

_Value = TypeVar("_Value")


class Home(NamedTuple):
    """A stored block that holds one slot's rows for a whole tuple block, so they need not move."""

    slot: int
    block: int
    first: int
    """The number of the block's first row."""


class Fetched(NamedTuple):
    """One block of tuples."""

    block: int
    tuples: np.ndarray
    """Row numbers, of shape (slots, tuples)."""
    slots: list[Picked]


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

    def each_block(self, on: Runner, step: Callable[..., _Value]) -> Iterator[list[Ref[_Value]]]:
        """`step(fetched)` for each block of tuples, in waves."""
        for wave in self.fetched(on):
            yield [on.task(step, block) for block in wave]

    def fetched(self, on: Runner) -> Iterator[list[Ref[Fetched]]]:
        """The blocks of each shuffle, nested. Each wave should end in a barrier."""
        problem, far = self.problem, self.far(on)
        whole = [None if k in far else on.whole(k) for k in range(len(on.layouts))]
        if not far:
            yield [on.nested(self._with_rows, b, whole) for b in range(len(self.block_tuples))]
            return
        for ref in whole:
            if ref is not None:
                on.barrier(ref)
        on.bytes_moved += sum(int(self.moved(k).sum()) * (problem.row_bytes[k] + 4) for k in far)
        holders = on.blocks_of(far)
        directory = on.constant(np.array(holders).T.copy())
        for wave, most_bytes in self.waves(far):
            requests = [on.nested(self._request, directory, b, at) for at, b in enumerate(wave)]
            arrived = on.shuffle("draw-tuples", requests, len(holders), 1)
            replies = [
                on.nested(_reply, k, on.task(_requests, asked, multiplies=False), on.block(k, b))
                for asked, (k, b) in zip(arrived, holders)
            ]
            blocks = []
            for b, rows in zip(wave, on.shuffle("send-rows", replies, len(wave), most_bytes)):
                own = None
                if (home := self.home(b)) and (host := self.statistic.slots[home.slot]) in far:
                    own = on.block(host, home.block, once=False)
                blocks.append(on.nested(self._with_rows, b, whole, rows, own))
            yield blocks

    def far(self, on: Runner) -> list[int]:
        """The samples that no task holds whole."""
        fits = self.problem.fits_a_task
        return [k for k, own in enumerate(on.storage) if not (fits(k) or own.in_memory)]

    def peak_bytes(self, on: Runner) -> int:
        problem, sent = self.problem, 0
        if not all(map(problem.fits_a_task, range(len(problem.sizes)))):
            sent = min(memory.WAVE_BYTES, self.n_tuples * self.statistic.row_bytes)
        sending = max(own.read_bytes for own in on.storage) + 4 * sent
        return problem.held_bytes + max(sending, self.task_bytes)

    def check_size(self) -> None:
        problem = self.problem
        far = [k for k in range(len(problem.sizes)) if not problem.fits_a_task(k)]
        blocks = sum(len(problem.layouts[k].filled) for k in far)
        least_waves = len(self.block_tuples) / max(blocks, 1)
        if len(self.block_tuples) < MAX_TASKS and far:
            least_waves = len(self.waves(far))
        tasks = len(self.block_tuples) * (3 if far else 1) + int(2 * least_waves * blocks)
        if tasks > MAX_TASKS:
            raise PastLimit(
                f"{counted(self.n_tuples, 'tuple')} would take {counted(tasks, 'task')}, past the "
                f"limit of {MAX_TASKS:,}; ask for fewer, or use ",
                Option("design", "balanced"),
            )

    def moved(self, k: int) -> np.ndarray:
        """How many rows each tuple block fetches from sample k."""
        blocks = range(len(self.block_tuples))
        return self.block_tuples * [len(self._moving_slots(block, k)) for block in blocks]

    def waves(self, far: Sequence[int]) -> list[tuple[list[int], float]]:
        """The tuple blocks of each shuffle, and the most bytes that a stored block sends in it."""
        row_bytes = self.problem.row_bytes
        sent = [self.moved(k) * self.busiest(k) * max(row_bytes[k], 16) for k in far]
        load = np.cumsum(np.max(sent, axis=0))
        count = min(max(math.ceil(load[-1] / memory.WAVE_BYTES), 1), len(load))
        cuts = np.searchsorted(load, load[-1] * np.arange(1, count) / count, side="right")
        parts = np.split(np.arange(len(load)), cuts)
        return [(wave.tolist(), load[-1] / count) for wave in parts if len(wave)]

    def _moving_slots(self, block: int, k: int) -> list[int]:
        home, slots = self.home(block), enumerate(self.statistic.slots)
        return [s for s, sample in slots if sample == k and (home is None or s != home.slot)]

    def _route(self, block: int, tuples: np.ndarray, k: int) -> Route:
        return route(self.problem.layouts[k], tuples[self._moving_slots(block, k)].ravel())

    def _request(self, holders: np.ndarray, block: int, asker: int) -> Sent:
        """`holders` has their samples, in order, and their stored blocks."""
        tuples, (samples, blocks), positions, sizes = self.tuples(block), holders, [], []
        for k in np.unique(samples).tolist():
            own = self._route(block, tuples, k)
            positions.append(own.positions)
            sizes.append(np.diff(own.edges)[blocks[samples == k]])
        counts = np.concatenate(sizes)
        asked = np.column_stack([np.full(len(counts), asker), counts])[counts > 0]
        places = dealt({"places": np.concatenate(positions)}, np.append(0, counts.cumsum()))
        return places | dealt({"askers": asked}, np.append(0, np.cumsum(counts > 0)))

    def _with_rows(
        self,
        block: int,
        whole: Sequence[Rows | None],
        arrived: Received | None = None,
        own: Rows | None = None,
    ) -> Fetched:
        # Drawing the tuples again costs less than moving them.
        tuples, home = self.tuples(block), self.home(block)
        picked = {
            s: Picked(rows, tuples[s])
            for s, k in enumerate(self.statistic.slots)
            if (rows := whole[k]) is not None
        }
        if home is not None and own is not None:
            picked[home.slot] = Picked(own, tuples[home.slot] - home.first)
        for k in range(len(whole)):
            if rows := Rows(**(arrived or {})).under(f"{k} "):
                places = self._route(block, tuples, k).arrival.reshape(-1, tuples.shape[1])
                picked |= {
                    s: Picked(rows, at) for s, at in zip(self._moving_slots(block, k), places)
                }
        return Fetched(block, tuples, [picked[s] for s in range(len(tuples))])


def _requests(received: Received) -> Received:
    """A task of its own, since the block that answers them sends in turn."""
    return received


def _reply(k: int, requests: Received, rows: Rows) -> Sent:
    if not requests:
        return {}
    (askers, counts), arrays = requests["askers"].T, take(rows, requests["places"]).arrays
    stops = counts.cumsum()
    return {
        f"{k} {name}": Dealt(own, askers, stops - counts, stops) for name, own in arrays.items()
    }

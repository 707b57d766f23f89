"""A node as a Dask actor. Its methods are coroutines on the worker's event loop."""

import asyncio
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from distributed import get_worker

from .._utils.compat import actors_here, call_actor
from ..engine.schedulers import inline
from ..samples.rows import Rows, take
from .clock import Clock
from .disclosure import disclosed
from .holdings import Holding, OwnSamples
from .network import Network
from .pairs import Pairs
from .programs import Program
from .row_store import RowStore, stored

_INLINE_SECONDS = 2e-3
_FIRST_STEPS = 4


@dataclass(frozen=True, eq=False)
class Orders:
    """What all nodes are told at the start, and again when some have been lost."""

    epoch: int
    network: Network
    homes: Mapping[int, tuple[str, str]]
    """Per node that is left, its worker's address and its actor's key."""
    pairs: Pairs
    program: Callable[[RowStore, Network], Program] | None
    """None under a master."""
    marks: np.ndarray
    seed: int


class Status(NamedTuple):
    progress: float
    done: bool
    messages: int
    bytes_sent: int
    awaits: int | None
    computing: bool
    error: BaseException | None
    calls: int
    """The exchanges that it has started, on its own clock."""
    work: int = 0
    """It grows as long as the node is not stuck."""


class Node:
    """The actor. It outlives its `Life`, which starts afresh with each epoch."""

    def __init__(self, number: int, source: OwnSamples | Sequence[Rows]) -> None:
        self.number = number
        self.life: Life | None = None
        self.lasting: list[np.ndarray] = []
        """Of its programs, from one epoch to the next."""
        self._is_site = isinstance(source, OwnSamples)
        with inline():
            self.holding = source.read() if isinstance(source, OwnSamples) else Holding.of(source)

    def store(self, pairs: Pairs) -> RowStore:
        counts = np.array(self.holding.counts)[:, None]
        return stored(self.holding.rows, counts, np.array([self.number]), pairs.windows)

    def told(self, error: BaseException) -> BaseException:
        """An error as it may leave. Rows that were dealt are the client's own."""
        return disclosed(error) if self._is_site else error

    async def row(self, k: int, place: int) -> bytes:
        """One row of sample k, for the worker that tries the kernel."""
        return pickle.dumps(take(self.holding.rows[k], np.array([place])), 5)

    async def receive(self, message: bytes) -> bytes:
        epoch, method, content = pickle.loads(message)
        life = self.life
        current = life is not None and life.orders.epoch == epoch and life.error is None
        return pickle.dumps(await life.answer(method, content) if current and life else None, 5)


def actor_here(key: str) -> Node:
    return cast(Node, actors_here()[key])


class Life(ABC):
    """One node's part in one epoch."""

    def __init__(self, node: Node, store: RowStore, orders: Orders) -> None:
        self.number, self.store, self.orders = node.number, store, orders
        key = np.random.SeedSequence(orders.seed, spawn_key=(3, node.number))
        self.clock = Clock(np.random.default_rng(key))
        self.progress, self.done = 0.0, False
        self.calls = self.messages = self.bytes_sent = self.computing = self._computed = 0
        self.awaits: int | None = None
        self.error: BaseException | None = None
        self._tasks: set[asyncio.Future[Any]] = set()
        self._last_seconds = 0.0

    @abstractmethod
    async def prepare(self) -> None:
        """Whatever must be done before the first message."""

    @abstractmethod
    async def live(self) -> None:
        """What the node does of its own accord."""

    @abstractmethod
    def trace(self) -> np.ndarray:
        """The node's estimate at each mark."""

    def status(self) -> Status:
        counts = self.messages, self.bytes_sent
        return Status(
            self.progress,
            self.done,
            *counts,
            self.awaits,
            bool(self.computing),
            self.error,
            self.calls,
        )

    def spawn(self, work: Coroutine[object, object, object]) -> asyncio.Future[Any]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Future[object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self.error = self.error or task.exception()

    def end(self) -> None:
        for task in list(self._tasks):
            task.cancel()

    async def answer(self, method: str, content: object) -> Any:
        """The node's answer. None if it is busy, has failed or has been stopped."""
        task = self.spawn(getattr(self, method)(content))
        await asyncio.wait([task])  # unlike awaiting it, this survives the task's end
        return None if task.cancelled() or task.exception() else task.result()

    async def ask(self, peer: int, method: str, content: object) -> Any:
        """The peer's answer. If none ever comes, the watching client ends the epoch."""
        worker, (address, key) = get_worker(), self.orders.homes[peer]
        message = pickle.dumps((self.orders.epoch, method, content), 5)
        self.awaits = peer
        if address == worker.address:
            return pickle.loads(await actor_here(key).receive(message))
        while True:
            try:
                return pickle.loads(await call_actor(address, key, "receive", message))
            except OSError:  # the peer may or may not have had it
                await asyncio.sleep(0.1)

    async def compute(
        self, step: Callable[..., object], *arguments: object, slow: bool = False
    ) -> Any:
        """Heavy arithmetic goes to a thread, so that the worker keeps answering."""

        def timed() -> Any:
            started = time.perf_counter()
            value = step(*arguments)
            self._last_seconds = time.perf_counter() - started
            self.clock.computed(self._last_seconds)
            return value

        self._computed += 1
        slow |= max(self.clock.slowest, self._last_seconds / 4) > _INLINE_SECONDS
        if self._computed > _FIRST_STEPS and not slow:
            return timed()
        self.computing += 1
        try:
            return await asyncio.to_thread(timed)
        finally:
            self.computing -= 1

"""One actor per worker, through which the client starts, watches and stops that worker's nodes."""

import asyncio
from collections.abc import Sequence

import numpy as np
from distributed import get_worker

from .broadcasts import Listening
from .exchanges import Gossiping
from .holdings import Holding
from .node import Life, Node, Orders, Status, actor_here


class Steward:
    def __init__(self, key: str) -> None:
        self._key = key
        self._nodes: list[Node] = []
        self._guard: asyncio.Future[None] | None = None

    async def adopt(self, keys: Sequence[str]) -> dict[int, Holding]:
        """Take charge of these actors, and return a specimen of each one's rows."""
        self._nodes = list(map(actor_here, keys))
        self._guard = asyncio.ensure_future(self._stop_when_released())
        return {node.number: node.holding.specimen() for node in self._nodes}

    async def _stop_when_released(self) -> None:
        """The client may die without a word; Dask then drops the actors, but not their loops."""
        while self._key in get_worker().state.actors:
            await asyncio.sleep(0.2)
        await self.stop()

    async def prepare(self, orders: Orders) -> None:
        await self.stop()
        kind = Listening if orders.program is None else Gossiping
        for node in self._nodes:
            if node.number in orders.homes:
                life = kind(node.number, await asyncio.to_thread(node.shelf, orders.pairs), orders)
                await asyncio.wait([life.spawn(life.prepare())])
                node.life = life

    async def start(self) -> None:
        for life in self._lives:
            if life.error is None:
                life.spawn(life.live())

    async def statuses(self) -> dict[int, Status]:
        return {life.number: life.status() for life in self._lives}

    async def traces(self) -> dict[int, np.ndarray]:
        return {life.number: life.trace() for life in self._lives}

    async def stop(self) -> None:
        for life in self._lives:
            life.end()
        for node in self._nodes:
            node.life = None

    @property
    def _lives(self) -> list[Life]:
        return [node.life for node in self._nodes if node.life is not None]

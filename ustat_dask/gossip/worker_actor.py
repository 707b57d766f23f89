"""One actor per worker, through which the client starts, watches and stops that worker's nodes."""

import asyncio
import pickle
import time
from collections.abc import Mapping, Sequence

import numpy as np
from distributed import get_worker, secede

from .._utils.compat import actors_here, call_actor
from ..samples.rows import Rows, concatenate
from ..tuples.contract import Kernel
from .broadcasts import Listening
from .exchanges import Gossiping
from .holdings import Holding, Trial
from .node import Life, Node, Orders, Status, actor_here
from .programs import Ending

_RELEASE_SECONDS = 0.2


def stay(key: str) -> None:
    """A task that lasts as long as the actor, or an adaptive cluster would retire its worker."""
    secede()
    while key in actors_here() and not get_worker().status.name.startswith("clos"):
        time.sleep(_RELEASE_SECONDS / 4)


class WorkerActor:
    def __init__(self, key: str) -> None:
        self._key = key
        self._nodes: list[Node] = []
        self._guard: asyncio.Future[None] | None = None

    async def adopt(self, keys: Sequence[str]) -> dict[int, Holding]:
        """Take charge of these actors, and return an outline of each one's rows."""
        self._nodes = list(map(actor_here, keys))
        self._guard = asyncio.ensure_future(self._stop_when_released())
        return {node.number: node.holding.outline() for node in self._nodes}

    async def _stop_when_released(self) -> None:
        """The client may die without a word; Dask then drops the actors, but not their loops."""
        while self._key in actors_here():
            await asyncio.sleep(_RELEASE_SECONDS)
        await self.stop()

    async def calibrate(
        self, kernel: Kernel, trial: Trial, homes: Mapping[int, tuple[str, str]], seconds: float
    ) -> dict[int, Kernel]:
        """Try the kernel, if this worker has the trial's first node. Empty if one is silent."""

        async def fetched(k: int) -> Rows:
            places = zip(trial.nodes[k].tolist(), trial.places[k].tolist())
            rows = [await call_actor(*homes[node], "row", k, place) for node, place in places]
            return concatenate(list(map(pickle.loads, rows)))

        first = trial.owners[0]
        if homes[first][0] != get_worker().address:
            return {}
        try:
            async with asyncio.timeout(seconds):
                rows = [await fetched(k) for k in range(len(trial.nodes))]
        except OSError:
            return {}
        try:
            return {first: await asyncio.to_thread(kernel.calibrate, rows)}
        except Exception as error:
            told = actor_here(homes[first][1]).told(error)
        raise told  # outside the handler, or the full error would travel as its context

    async def prepare(self, orders: Orders) -> None:
        await self.stop()
        kind = Listening if orders.program is None else Gossiping
        for node in self._nodes:
            if node.number in orders.homes:
                life = kind(node, await asyncio.to_thread(node.store, orders.pairs), orders)
                await asyncio.wait([life.spawn(life.prepare())])
                node.life = life

    async def start(self) -> None:
        for life in self._lives:
            if life.error is None:
                life.spawn(life.live())

    async def statuses(self) -> dict[int, Status]:
        each = {node: node.life.status() for node in self._nodes if node.life is not None}
        return {
            node.number: status._replace(error=status.error and node.told(status.error))
            for node, status in each.items()
        }

    async def traces(self) -> dict[int, np.ndarray]:
        return {life.number: life.trace() for life in self._lives}

    async def endings(self) -> dict[int, Ending]:
        return {life.number: life.ending() for life in self._lives if isinstance(life, Gossiping)}

    async def stop(self) -> None:
        for life in self._lives:
            life.end()
        for node in self._nodes:
            node.life = None

    @property
    def _lives(self) -> list[Life]:
        return [node.life for node in self._nodes if node.life is not None]

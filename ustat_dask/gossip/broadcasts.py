"""The master baseline on actors. The master lives beside the first node, and reaches them all."""

import asyncio
from typing import Any, NamedTuple

import numpy as np

from . import master, rules
from .node import Life
from .row_store import Visitor, gathered, visitor


class Upload(NamedTuple):
    block: Visitor
    sums: np.ndarray


class Listening(Life):
    async def prepare(self) -> None:
        self._sums = [np.zeros(self.orders.pairs.width)]
        self._received: list[Visitor] = []
        self._lock = asyncio.Lock()

    async def live(self) -> None:
        nodes = sorted(self.orders.homes)
        if self.number == nodes[0]:
            await self._lead(nodes)
        self.progress, self.done, self.awaits = 1.0, True, None

    def trace(self) -> np.ndarray:
        known = [self._sums[self._rounds(mark)] for mark in self.orders.marks.tolist()]
        return self.orders.pairs.estimate(np.array(known))

    def _rounds(self, steps: int) -> int:
        return rules.master_rounds(steps, len(self.orders.homes), self.orders.pairs.sampled)

    async def _lead(self, nodes: list[int]) -> None:
        rounds, done = self._rounds(int(self.orders.marks[-1])), 0
        for draw_index, order in master.cycles(self.orders.seed, np.array(nodes), rounds):
            uploads = {node: await self._insist(node, "_upload", draw_index) for node in nodes}
            for origin in order.tolist():
                done += 1
                for node in nodes:
                    self._count(uploads[origin])
                    await self._insist(node, "_deliver", (done, uploads[origin]))
                self.progress = done / rounds

    async def _insist(self, node: int, method: str, content: object) -> Any:
        while (answer := await self.ask(node, method, content)) is None:
            await asyncio.sleep(0.1)
        return answer

    async def _upload(self, draw_index: int) -> Upload:
        pairs = self.orders.pairs
        sums = await self.compute(master.own_sums, pairs, self.store, 0, draw_index)
        return self._count(Upload(visitor(self.store, draw_index, pairs.windows), sums))

    async def _deliver(self, content: tuple[int, Upload]) -> bool:
        number, (block, own) = content
        async with self._lock:
            if number == len(self._sums):  # else it was sent again
                self._received = [
                    *(v for v in self._received if v.draw_index == block.draw_index),
                    block,
                ]
                self._sums.append(self._sums[-1] + own + await self.compute(self._cross_sums))
        return True

    def _cross_sums(self) -> np.ndarray:
        pairs, received = self.orders.pairs, self._received
        store = gathered(received, pairs.windows)
        return master.cross_sums(pairs, store, np.arange(len(received)), received[-1].draw_index)

    def _count(self, upload: Upload) -> Upload:
        (size,) = upload.block.store.visitor_bytes(self.orders.pairs.windows)
        self.messages += 1
        self.bytes_sent += int(size) + upload.sums.nbytes
        return upload

"""How a node exchanges with its neighbours.

An exchange is one call, and the caller holds its own lock until the answer comes. It changes no
state before then, however late that is. The callee remembers its last answer to each neighbour,
so a call that is sent again is not applied again. Nothing is thus lost or doubled.

A callee that is itself waiting for an answer lets lower nodes wait for it, and refuses the
others after a moment, so that no cycle of waits lasts. Under a global clock, all nodes draw the
same edges from the seed, and each takes its own in order.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._utils.errors import present
from .clock import Pulse
from .node import Life, Node, Orders, Status
from .programs import Ending, Offer, State
from .row_store import RowStore


class Letter(NamedTuple):
    sender: int
    serial: int
    offer: Offer
    pulse: Pulse


class Gossiping(Life):
    state: State

    def __init__(self, node: Node, store: RowStore, orders: Orders) -> None:
        super().__init__(node, store, orders)
        self.program = present(orders.program)(store, orders.network)
        self.program.lasting = node.lasting
        self.neighbours = orders.network.neighbours(node.number).tolist()
        self._traced: list[np.ndarray] = []
        self._lock, self._free = asyncio.Lock(), asyncio.Event()
        self._free.set()
        self._answers: dict[int, tuple[int, asyncio.Future[Letter]]] = {}
        self._letters: dict[int, asyncio.Queue[Letter]] = defaultdict(asyncio.Queue)

    async def prepare(self) -> None:
        program = self.program
        self.state = await self.compute(program.start if self.neighbours else program.isolated)

    async def live(self) -> None:
        if self.neighbours:
            await (self._by_global_clock if self.program.rule.synchronous else self._by_own_clock)()
        self.progress, self.done, self.awaits = 1.0, True, None

    def trace(self) -> np.ndarray:
        """Neighbours may still call after a node's own last tick, so the last mark is now."""
        marks = len(self.orders.marks)
        early = self._traced[: marks - 1]
        return np.array(early + [self.program.estimate(self.state)] * (marks - len(early)))

    def status(self) -> Status:
        return super().status()._replace(work=self.calls + self.program.work)

    def ending(self) -> Ending:
        return self.program.ending(self.state)

    async def _by_own_clock(self) -> None:
        callers = np.flatnonzero(self.orders.network.degrees).tolist()
        # Of the first so many steps of the network, this node starts its even share.
        due = (self.orders.marks + len(callers) - 1 - callers.index(self.number)) // len(callers)
        serial = 0
        for mark in due.tolist():
            while serial < mark and not self.program.is_done(self.state):
                await asyncio.sleep(self.clock.wait())
                serial, refusals = serial + 1, 0
                async with self._lock:  # or its state might be changing
                    peers = self.program.wanted(self.state) or self.neighbours
                peer = peers[int(self.clock.rng.integers(len(peers)))]
                while not await self._try(peer, serial):
                    refusals += 1
                    await asyncio.sleep(self.clock.pause(refusals))
                self.calls = serial
                self.progress = max(serial / due[-1], self.program.progress(self.state))
            if self.program.is_done(self.state):
                return
            self._traced.append(self.program.estimate(self.state))

    async def _try(self, peer: int, serial: int) -> bool:
        self._free.clear()  # from now on, whoever waits for the lock waits for this call too
        async with self._lock:
            started = time.perf_counter()
            reply = await self.ask(peer, "_asked", self._letter(serial, 0, peer))
            self._free.set()
            if reply is not None:
                await self._settle(reply, 0)
                self.clock.exchanged(time.perf_counter() - started)
        return reply is not None

    async def _asked(self, letter: Letter) -> Letter | None:
        if self._too_busy(letter):  # a short wait is cheaper than a second call
            with suppress(TimeoutError):
                async with asyncio.timeout(2 * self.clock.pace):
                    await self._free.wait()
        serial, answer = self._answers.get(letter.sender, (-1, None))
        if answer is not None and letter.serial <= serial:
            return await asyncio.shield(answer)
        if self._too_busy(letter):
            self.messages += 1
            return None
        answer = asyncio.get_running_loop().create_future()
        self._answers[letter.sender] = letter.serial, answer
        if self.program.rule.synchronous:
            self._letters[letter.sender].put_nowait(letter)
        else:
            async with self._lock:
                await self._reply(letter, 0)
        return await asyncio.shield(answer)

    def _too_busy(self, letter: Letter) -> bool:
        return letter.sender > self.number and not self._free.is_set()

    async def _reply(self, letter: Letter, slot: int) -> None:
        self._answers[letter.sender][1].set_result(self._letter(letter.serial, slot, letter.sender))
        await self._settle(letter, slot)

    async def _by_global_clock(self) -> None:
        each, marks = self.program.rule.edges_per_step, self.orders.marks.tolist()
        for first, edges in self.orders.network.schedule(self.orders.seed, marks[-1] * each):
            for e in np.flatnonzero((edges == self.number).any(axis=1)).tolist():
                (caller, callee), (tick, slot) = edges[e].tolist(), divmod(first + e + each, each)
                await self._reach(
                    tick, [mark for mark in marks[len(self._traced) :] if mark < tick]
                )
                if caller == self.number:
                    letter = self._letter(first + e, slot, callee)
                    while (reply := await self.ask(callee, "_asked", letter)) is None:
                        await asyncio.sleep(0.1)
                    await self._settle(reply, slot)
                else:
                    self.awaits = caller
                    await self._reply(await self._letters[caller].get(), slot)
            await asyncio.sleep(0)
        await self._reach(marks[-1], marks[len(self._traced) :])

    async def _reach(self, tick: int, marks: Sequence[int]) -> None:
        for mark in marks:
            self.state = await self.compute(self.program.caught_up, self.state, mark)
            self._traced.append(self.program.estimate(self.state))
        self.state = await self.compute(self.program.caught_up, self.state, tick)
        self.progress = tick / self.orders.marks[-1]
        self.done = self.program.is_done(self.state)  # it goes on, as others still need its calls

    def _letter(self, serial: int, slot: int, peer: int) -> Letter:
        offer = self.program.offer(self.state, slot, peer)
        self.messages += 1
        self.bytes_sent += self.program.size(offer)
        return Letter(self.number, serial, offer, self.clock.pulse)

    async def _settle(self, letter: Letter, slot: int) -> None:
        self.clock.hear(letter.pulse)
        step, slow = self.program.settled, self.program.is_slow(letter.offer)
        self.state = await self.compute(step, self.state, letter.offer, slot, slow=slow)

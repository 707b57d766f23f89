"""The actors of one run, as the client sees them. No wait here outlasts a dead or frozen worker."""

import time
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np

from .._utils.messages import listed
from ..tuples.contract import Kernel
from .holdings import Holding, Trial, by_node, named, on_node
from .network import Network
from .node import Node
from .worker_actor import WorkerActor, stay

_ROLL_CALL_SECONDS = 0.25
_TRIALS = 4
_PARTING_SECONDS = 1.0


def placed(client: Any, network: Network, workers: Any) -> list[str]:
    """Each node's worker. By default, runs of nodes in the graph's order share one."""
    present = client.scheduler_info(n_workers=-1)["workers"]
    if not present:
        raise ValueError("the cluster has no worker; wait for some with client.wait_for_workers")
    known = {info["name"]: address for address, info in present.items()} | {a: a for a in present}
    if isinstance(workers, Mapping):
        chosen = by_node("workers", workers, network)
    else:
        pool = sorted(present) if workers is None else workers
        if not isinstance(pool, list | tuple) or not pool:
            raise TypeError("workers must map each node to a worker, or list the workers to use")
        chosen = [pool[k * len(pool) // len(network)] for k in range(len(network))]
    if strangers := [worker for worker in dict.fromkeys(chosen) if worker not in known]:
        raise ValueError(f"the cluster has no worker {listed(strangers)}, only {listed(present)}")
    return [known[worker] for worker in chosen]


class Actors:
    def __init__(
        self, client: Any, labels: Sequence[Hashable], addresses: Sequence[str], timeout: float
    ) -> None:
        self.client, self.labels, self.timeout = client, labels, timeout
        self._token = uuid.uuid4().hex
        self.homes = {k: (at, f"ustat-node-{self._token}-{k}") for k, at in enumerate(addresses)}
        """Of the nodes that are left."""
        self._futures: list[Any] = []
        self._worker_actors: dict[str, Any] = {}
        self._heard = dict.fromkeys(addresses, (None, time.monotonic()))
        self._next_roll_call = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        stopping = [
            self._call(worker_actor, "stop") for worker_actor in self._worker_actors.values()
        ]
        deadline = time.monotonic() + _PARTING_SECONDS
        while time.monotonic() < deadline and not all(call.done() for call in stopping if call):
            time.sleep(0.005)
        self._worker_actors.clear()
        if self.client.status == "running":
            self.client.cancel(self._futures, force=True)

    def hire(self, sources: Sequence[Any]) -> dict[int, Holding]:
        """Start the actors, which read their rows. Returns an outline of each one's."""
        nodes = {k: self._actor(Node, *self.homes[k], k, own) for k, own in enumerate(sources)}
        keys = {at: f"ustat-worker-actor-{self._token}-{i}" for i, at in enumerate(self._heard)}
        worker_actors = {at: self._actor(WorkerActor, at, key, key) for at, key in keys.items()}

        def ready() -> bool:
            for k in list(self.homes):
                if nodes[k].status == "error" and self._is_still_there(k):
                    error = nodes[k].exception()
                    raise named(error, self.labels[k]) from error
            futures = [*(nodes[k] for k in self.homes), *(worker_actors[at] for at in self._heard)]
            return all(future.done() and future.status != "lost" for future in futures)

        self._wait(ready)
        for at in list(self._heard):
            try:
                self._worker_actors[at] = worker_actors[at].result(timeout=self.timeout)
            except (TimeoutError, RuntimeError):  # its worker has frozen, or died
                self._lose(at)
        for at in self._heard:
            staying = self.client.submit(
                partial(stay, keys[at]), key=f"stay-{keys[at]}", workers=[at]
            )
            self._futures.append(staying)
        own = {at: [key for home, key in self.homes.values() if home == at] for at in self._heard}
        return self.ask("adopt", lambda at: (own[at],))

    def calibrated(self, kernel: Kernel, counts: np.ndarray, rows_travel: bool) -> Kernel:
        """One worker tries the kernel on a few rows, so that none comes to the client."""
        failures = 0
        while failures < _TRIALS:
            homes = self.homes
            left = counts * np.isin(np.arange(len(self.labels)), list(homes))
            if not left.any(axis=1).all():
                raise RuntimeError("the nodes that are left hold no row of some sample")
            if (trial := Trial.of(kernel, left, rows_travel)) is None:
                return kernel
            request = kernel, trial, homes, self.timeout
            with on_node(*(self.labels[k] for k in trial.owners)):
                for calibrated in self.ask("calibrate", lambda _, own=request: own).values():  # type: ignore[misc]
                    return calibrated
            time.sleep(_ROLL_CALL_SECONDS)
            self._roll_call()
            failures = failures + 1 if len(self.homes) == len(homes) else 0
        raise RuntimeError("the workers cannot reach each other, which gossip needs")

    def _actor(self, kind: type, address: str, key: str, *arguments: Any) -> Any:
        future = self.client.submit(kind, *arguments, key=key, actor=True, workers=[address])
        self._futures.append(future)
        return future

    def ask(self, method: str, arguments: Callable[[str], tuple] = lambda at: ()) -> dict[int, Any]:
        """Call every worker actor, and join what they say of the nodes that are left."""
        calls = {at: self._call(s, method, *arguments(at)) for at, s in self._worker_actors.items()}
        self._wait(lambda: all(calls[at] is None or calls[at].done() for at in self._worker_actors))
        answers: dict[int, Any] = {}
        for at in list(self._worker_actors):
            try:
                if calls[at] is None:
                    raise ConnectionError
                answers |= calls[at].result() or {}
            except OSError:
                self._lose(at)
        return {k: answers[k] for k in self.homes if k in answers}

    @staticmethod
    def _call(worker_actor: Any, method: str, *arguments: Any) -> Any:
        with suppress(RuntimeError):  # Dask already knows that the worker is gone
            return getattr(worker_actor, method)(*arguments)

    def _wait(self, ready: Callable[[], bool]) -> None:
        pause = 0.001
        while not ready():
            time.sleep(pause)
            pause = min(2 * pause, 0.02)
            self._roll_call()

    def _is_still_there(self, node: int) -> bool:
        """Dask also marks an actor as failed when its worker dies."""
        self._next_roll_call = 0.0
        self._roll_call()
        return node in self.homes

    def _roll_call(self) -> None:
        """A worker is lost once it has left the cluster, or its heartbeat has stopped."""
        if time.monotonic() < self._next_roll_call:
            return
        present = self.client.scheduler_info(n_workers=-1)["workers"]
        now = time.monotonic()
        self._next_roll_call = now + _ROLL_CALL_SECONDS
        for at, (beat, when) in list(self._heard.items()):
            if at in present and present[at]["last_seen"] != beat:
                self._heard[at] = present[at]["last_seen"], now
            elif at not in present or now - when > self.timeout:
                self._lose(at)

    def _lose(self, address: str) -> None:
        del self._heard[address]
        self._worker_actors.pop(address, None)
        self.drop([k for k, (at, _) in self.homes.items() if at == address])

    def drop(self, nodes: Sequence[int]) -> None:
        self.homes = {k: home for k, home in self.homes.items() if k not in nodes}
        if not self.homes:
            raise RuntimeError(
                f"every node was lost: the workers died, or were silent for {self.timeout:g} s"
            )

"""The Dask work behind the fields of one table, and what its chunks have come out as."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
from dask.base import tokenize
from dask.core import flatten
from dask.typing import DaskCollection, Key
from dask.utils import get_default_shuffle_method

from .._utils import compat, memory
from .._utils.errors import InputChanged
from ..io import chunks
from .frames import is_lazy_frame

if TYPE_CHECKING:
    from distributed import Client

PERSIST = "persist() the whole table, or write it to a store, and take the columns from that"
_SHUFFLE, _SETTINGS = "dataframe.shuffle.method", threading.RLock()


class Lowered(NamedTuple):
    tasks: compat.Tasks
    keys: dict[str, list[Any]]
    """Per collection's token, the keys of its chunks, nested by axis."""
    stores: set[chunks.Reader]


class LazyWork:
    """The collections are optimised once, and together.

    Apart, each would get its own copy of a common ancestor, and perhaps its own partitions. The
    rows of a merged or shuffled frame would then no longer pair up.
    """

    def __init__(
        self,
        collections: Iterable[DaskCollection],
        client: "Client | None",
        backwards: bool = False,
    ) -> None:
        """`backwards` reverses the order that a disk shuffle leaves open."""
        self.collections = {tokenize(collection): collection for collection in collections}
        self.client_id, self._backwards = _id(client), backwards
        self.seen: dict[tuple[str, tuple[int, ...]], Any] = {}
        """Per chunk that has been read, its first fingerprint."""
        self._lowered: dict[str | None, Lowered] = {}
        readers = {token: _reader_of(own) for token, own in self.collections.items()}
        self.readers = (
            {t: own for t, own in readers.items() if own} if all(readers.values()) else {}
        )
        """If each collection is an array of a store just as it was opened: what reads it.

        Tasks then read it themselves, which spares Dask's graph and its task for every chunk.
        """

    def suits(self, client: "Client | None") -> bool:
        """Dask partitions a frame's work by the kind of scheduler."""
        return self.client_id == _id(client)

    def lowered(self, client: "Client | None") -> Lowered:
        if _id(client) not in self._lowered:
            self._lowered = {_id(client): self._lower(client)}
        return self._lowered[_id(client)]

    def shuffled_on_disk(self, client: "Client | None") -> set[str]:
        """The tokens of the collections whose rows pass through a disk shuffle."""
        tasks, keys, _ = self.lowered(client)
        shuffles = compat.disk_shuffles(tasks)
        if not shuffles:
            return set()
        return {token for token, own in keys.items() if shuffles & ancestry(tasks, own).keys()}

    def order_steps(self, token: str, client: "Client | None") -> compat.OrderSteps:
        tasks, keys, _ = self.lowered(client)
        return compat.order_steps(ancestry(tasks, keys[token]))

    def _lower(self, client: "Client | None") -> Lowered:
        if self.readers:
            of_chunks = {token: own.__dask_keys__() for token, own in self.collections.items()}
            return Lowered({}, of_chunks, set(self.readers.values()))
        frames = {token: own for token, own in self.collections.items() if is_lazy_frame(own)}
        arrays = {token: own for token, own in self.collections.items() if token not in frames}
        tasks: compat.Tasks = {}
        keys: dict[str, list[Any]] = {}
        stores: set[chunks.Reader] = set()
        if frames:
            with _shuffling_for(client):
                # Fusion would give each column its own copy of their common ancestors.
                own_tasks, own_keys = compat.optimised(list(frames.values()), len(frames) == 1)
            tasks |= own_tasks
            keys |= zip(frames, own_keys)
            stores |= chunks.readers_in(own_tasks)
        if arrays:
            graphs = [array.__dask_graph__() for array in arrays.values()]
            own_tasks, own_keys = compat.optimised(list(arrays.values()), fuse=True)
            if compat.disk_shuffles(own_tasks):  # optimising may have renamed a shuffle's tasks
                own_tasks = compat.as_nodes({k: v for graph in graphs for k, v in graph.items()})
                own_keys = [array.__dask_keys__() for array in arrays.values()]
            tasks |= own_tasks
            keys |= zip(arrays, own_keys)
            stores.update(*map(chunks.readers_in, graphs))
        if client is not None:  # optimising drops the chunks of a persisted array
            from distributed import futures_of

            tasks |= {future.key: future for future in futures_of(list(self.collections.values()))}
        tasks = ancestry(self._ordered(tasks), list(keys.values()))
        return Lowered(tasks, keys, stores)

    def _ordered(self, tasks: compat.Tasks) -> compat.Tasks:
        if not compat.disk_shuffles(tasks):
            return tasks
        ordered = compat.with_ordered_shuffles(tasks, self._backwards)
        if ordered is None:
            raise InputChanged(
                "the input comes from a disk shuffle, whose rows arrive in a new order each time, "
                f"and this version of Dask does not let that order be fixed; {PERSIST}"
            )
        return ordered


def _reader_of(collection: DaskCollection) -> chunks.Reader | None:
    """A chunk that is too large to be read again for each of its parts needs a task of its own."""
    if is_lazy_frame(collection):
        return None
    reader, graph = chunks.readers.get(getattr(collection, "name", "")), collection.__dask_graph__()
    # A persisted array keeps its name, but has only one layer.
    as_opened = reader is not None and len(getattr(graph, "layers", ())) > 1
    return reader if reader and as_opened and reader.chunk_bytes <= memory.CHUNK_BYTES else None


@contextmanager
def _shuffling_for(client: "Client | None") -> Iterator[None]:
    """Dask would take the peer-to-peer shuffle whenever some client is open, even one not in use.

    Its settings are global, and `set` restores what it saw, which may be another thread's.
    """
    with _SETTINGS, ExitStack() as stack:
        chosen = dask.config.get(_SHUFFLE, None)
        if client is None and not chosen and get_default_shuffle_method() != "disk":
            stack.enter_context(dask.config.set({_SHUFFLE: "disk"}))
        yield


def ancestry(tasks: compat.Tasks, keys: list[Any]) -> compat.Tasks:
    """The part of a graph that some keys need."""
    needed: compat.Tasks = {}
    waiting: list[Key] = list(flatten(keys))
    while waiting:
        key = waiting.pop()
        if key not in needed and key in tasks:
            needed[key] = tasks[key]
            waiting += getattr(tasks[key], "dependencies", ())
    return needed


def _id(client: "Client | None") -> str | None:
    return None if client is None else client.id

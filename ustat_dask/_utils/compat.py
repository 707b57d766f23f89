"""Every use of a library's private or undocumented API. tests/_utils/test_compat.py tests each.

Libraries are imported on first use, so that a layer that needs Numba does not import Dask.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from dask.task_spec import Task
    from dask.typing import Key
    from distributed import Client, Future
    from numba.core.base import BaseContext as Context  # noqa: F401
    from numba.core.typing.templates import Signature  # noqa: F401

T = TypeVar("T")
Tasks = dict["Key", Any]
"""Dask's graph nodes, and futures, by key."""

# Dask: graphs


def optimised(collections: Sequence[object], fuse: bool) -> tuple[Tasks, list[list[Any]]]:
    """One graph for collections of one kind, in which they share their common ancestors.

    Also gives each collection's chunk keys. `dask.optimize` treats them one by one.
    """
    from dask.base import collections_to_expr

    expression = collections_to_expr(list(collections))
    try:
        expression = expression.optimize(fuse=fuse)
    except (KeyError, ValueError):  # it dropped a column that a step needs, as under `categorize`
        expression = expression.lower_completely()
    return as_nodes(expression.__dask_graph__()), expression.__dask_keys__()


def as_nodes(graph: Mapping["Key", Any], outside: Iterable["Key"] = ()) -> Tasks:
    """Some of Dask's layers still give their tasks as tuples. They may use keys `outside`."""
    from dask._task_spec import convert_legacy_graph

    return convert_legacy_graph(dict(graph), {*graph, *outside})


def fused(tasks: Iterable["Task"]) -> "Task":
    """One task that runs these, of which all but one must feed another."""
    from dask.task_spec import Task

    return cast(Task, Task.fuse(*tasks))


def is_shuffle_barrier(node: object) -> bool:
    """True for a peer-to-peer shuffle's barrier. Its dependents are pinned to their workers."""
    return bool(getattr(node, "block_fusion", False))


def empty_frame(frame: Any) -> "pd.DataFrame":
    """A Dask DataFrame's columns and types, with no row."""
    return frame._meta


# Dask: the steps that decide the order of a frame's rows


class OrderSteps(NamedTuple):
    """The keys of a graph's tasks, those inside fused tasks too, by what they do to rows."""

    parquet_reads: set["Key"]
    shuffles: set["Key"]
    merges: set["Key"]
    """Only those whose rows come in an order that depends on the partitions."""
    sorts: set["Key"]


_SHUFFLES = ("zpartd-", "taskshuffle-", "simpleshuffle-", "p2pshuffle-", "hashjoinp2p-")


def order_steps(tasks: Tasks) -> OrderSteps:
    nodes = dict(_unfused(tasks))

    def named(*starts: str) -> set["Key"]:
        return {key for key in nodes if _layer(key).startswith(starts)}

    merges = {key for key in named("blockwisemerge-") if _reorders(key, nodes[key])}
    merges |= named("broadcastjoin-")
    return OrderSteps(named("read_parquet-"), named(*_SHUFFLES), merges, named("set_partitions_"))


def _layer(key: "Key") -> str:
    return str(key[0] if isinstance(key, tuple) else key)


def _unfused(tasks: Tasks) -> Iterator[tuple["Key", Any]]:
    for key, node in tasks.items():
        if getattr(getattr(node, "func", None), "__name__", "") == "_execute_subgraph":
            yield from _unfused(node.args[0])
        else:
            yield key, node


def _reorders(key: "Key", merge: Any) -> bool:
    """False if the merge keeps the order of its own partition of one side."""
    how = getattr(merge, "kwargs", {}).get("how")
    if how not in ("left", "inner", "leftsemi", "right"):
        return True
    leading = getattr(merge.args[1 if how == "right" else 0], "key", None)
    return not (isinstance(key, tuple) and isinstance(leading, tuple) and leading[-1] == key[-1])


# Dask: the shuffle of a local scheduler


def disk_shuffles(keys: Iterable["Key"]) -> set["Key"]:
    """The keys of the on-disk stores through which a graph shuffles dataframes."""
    return {key for key in keys if isinstance(key, tuple) and str(key[0]).startswith("zpartd-")}


def with_ordered_shuffles(tasks: Tasks, backwards: bool) -> Tasks | None:
    """The graph with disk shuffles that give their rows in the order of the input partitions.

    Left alone, they give them in the order in which threads happen to finish. None if a shuffle
    is not of the known shape: numbered tasks that each call `append` or `get` on its store.
    """
    from dask.task_spec import Task, TaskRef

    shuffles, ordered = disk_shuffles(tasks), dict(tasks)
    for key, node in tasks.items():
        for store in shuffles.intersection(getattr(node, "dependencies", ())):
            if not (isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], int)):
                return None
            own = (f"ordered-{key[0]}", key[1])
            ordered[own] = Task(
                own, _OrderedStore, TaskRef(store), -key[1] if backwards else key[1]
            )
            ordered[key] = node.substitute({store: own})
    return ordered


class _OrderedStore:
    """A shuffle's store as one task sees it. Rows carry their sender's rank while on disk."""

    _RANK = "__ustat_sender__"

    def __init__(self, store: Any, rank: int) -> None:
        self._store, self._rank = store, rank

    def append(self, frames: Mapping[int, "pd.DataFrame"], **options: bool) -> None:
        ranked = {part: frame.assign(**{self._RANK: self._rank}) for part, frame in frames.items()}
        self._store.append(ranked, **options)

    def get(self, part: int) -> "pd.DataFrame":
        frame = self._store.get(part)
        if not len(frame):
            return frame
        ranks = frame.pop(self._RANK).to_numpy().ravel()
        return frame.take(ranks.argsort(kind="stable"))

    def drop(self) -> None:
        self._store.drop()


# Dask: the shuffle of a cluster


class PeerShuffle(NamedTuple):
    transfers: list["Task"]
    """Per input, a task that needs that input alone and hands it over."""
    barrier: "Task"
    """It needs the transfers alone."""
    outputs: list["Task"]
    """Each needs the barrier alone."""


def peer_shuffle(
    tasks: Tasks, inputs: Sequence["Key"], outputs: Sequence["Key"]
) -> PeerShuffle | None:
    """A peer-to-peer shuffle's graph in three parts; None if it is not of that shape."""
    from dask.task_spec import Alias, Task

    barriers = [node for node in tasks.values() if is_shuffle_barrier(node)]
    if len(barriers) != 1 or not all(isinstance(node, Task | Alias) for node in tasks.values()):
        return None
    (barrier,) = barriers
    others = {key: node for key, node in tasks.items() if node is not barrier}
    if not {*barrier.dependencies, *outputs} <= others.keys():
        return None
    transfers = [_with_ancestors(others, key) for key in sorted(barrier.dependencies)]
    received = [_with_ancestors(others, key) for key in outputs]
    as_expected = (
        [task.dependencies for task in transfers] == [{key} for key in inputs]
        and all(task.dependencies == {barrier.key} for task in received)
        and type(barrier.substitute({transfers[0].key: inputs[0]})) is type(barrier)
    )
    return PeerShuffle(transfers, barrier, received) if as_expected else None


def _with_ancestors(tasks: Tasks, key: "Key") -> "Task":
    chain, waiting = {}, [key]
    while waiting:
        task = tasks[waiting.pop()]
        chain[task.key] = task
        waiting += [k for k in task.dependencies if k in tasks and k not in chain]
    return fused(chain.values())


# Dask: clients and workers


def client_behind(get: object) -> "Client | None":
    """The client whose method a scheduler's `get` is."""
    owner = getattr(get, "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def follow_progress(futures: Sequence["Future"], draw: Callable[[int, int], None]) -> None:
    """Until the futures end, report how many of the tasks behind them are done, and of how many."""
    from distributed.diagnostics.progressbar import TextProgressBar

    class Feed(TextProgressBar):
        def _draw_bar(self, remaining: int, all: int, **_: object) -> None:
            if remaining:
                draw(all - remaining, all)

        def _draw_stop(self, **_: object) -> None:
            pass

    Feed(futures, scheduler=futures[0].client.scheduler.address)


def actors_here() -> Mapping["Key", object]:
    """The actors of this worker."""
    from distributed import get_worker

    return get_worker().state.actors


async def call_actor(address: str, key: str, method: str, *arguments: object) -> Any:
    """Call another worker's actor from a worker. A handle would also open a client on this one."""
    from distributed import get_worker

    peer = get_worker().rpc(address)
    try:
        reply = await peer.actor_execute(actor=key, function=method, args=list(arguments))
    except KeyError:
        raise ConnectionError(f"the worker {address} has no actor {key}") from None
    if "result" not in reply:
        raise RuntimeError(f"the actor {key} gave no result for {method}: {reply}")
    return reply["result"]


# Zarr, xarray and scikit-learn


def on_zarr_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run a store's coroutine on the event loop that its connections belong to."""
    from zarr.core.sync import sync

    return sync(work)


def is_loaded(variable: "xr.Variable") -> bool:
    """False while the values are still in their file."""
    return variable._in_memory


class NotebookView:
    """Put before `BaseEstimator`, it shows `_html` in place of scikit-learn's diagram."""

    def _html(self) -> str | None:
        return None

    def _html_repr(self) -> str:
        return self._html() or super()._html_repr()  # type: ignore[misc]


# Numba

NO_REFERENCE_COUNTS = {"_nrt": False}
"""An option of `njit`, for functions that allocate nothing."""
ONLY_FROM_PYTHON: dict[str, Any] = {"no_cfunc_wrapper": True}
"""Another, which spares compiling a way in from C."""


def cache_on_disk(dispatcher: Any, stamp: str, holds: Callable[[], bool]) -> None:
    """Keep a compiled function's machine code under `stamp`, if that still `holds` for the code."""
    from numba.core.caching import FunctionCache

    # Either means that no folder is writable, and every process then compiles for itself.
    with suppress(RuntimeError, OSError):
        cache = FunctionCache(dispatcher.py_func)
        stem = Path(cache.cache_path, cache._impl.filename_base)
        cache._cache_file = _CodeFiles(stem, stamp, holds)
        dispatcher._cache = cache


def is_on_disk(dispatcher: Any, types: tuple[object, ...]) -> bool:
    """Whether `cache_on_disk` has kept the code for arguments of these types."""
    cache = dispatcher._cache
    if not isinstance(files := getattr(cache, "_cache_file", None), _CodeFiles):
        return False
    return files.load(cache._index_key(types, dispatcher.targetctx.codegen())) is not None


class _CodeFiles:
    """One file per signature and processor, which says what it holds.

    Numba numbers its files without a lock, so two processes can leave one's code under the
    other's signature. It also stamps code by one source file only, and raises if a write fails.
    """

    def __init__(self, stem: Path, stamp: str, holds: Callable[[], bool]) -> None:
        self._stem, self._stamp, self._holds = stem, f"{stamp}\n".encode(), holds

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def load(self, key: object) -> object:
        with (
            suppress(OSError, EOFError, pickle.UnpicklingError),
            self._path(key).open("rb") as file,
        ):
            if file.readline() == self._stamp:
                held_key, code = pickle.load(file)
                return code if held_key == key else None
        return None

    def save(self, key: object, code: object) -> None:
        from numba.core.serialize import dumps

        if not self._holds():
            return
        partial = Path(f"{self._stem}.{uuid.uuid4().hex[:16]}.partial")
        with suppress(OSError):
            try:
                partial.write_bytes(self._stamp + dumps((key, code)))
                os.replace(partial, self._path(key))
            finally:
                partial.unlink(missing_ok=True)

    def flush(self) -> None:
        """Stale code is never loaded, so none needs removing."""

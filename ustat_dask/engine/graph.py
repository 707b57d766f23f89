"""A task graph under construction, and its execution on whatever scheduler is active."""

import errno
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.optimization import cull
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from ..samples import stores
from . import progress
from .workers import check_cluster

MAX_TASKS = 2_000_000
_FAN_IN = 8
_INLINE_NANOSECONDS = 2e7


_inline_only = ContextVar("inline_only", default=False)


@contextmanager
def inline() -> Iterator[None]:
    """Inside a task, run graphs on the spot rather than on any scheduler."""
    token = _inline_only.set(True)
    try:
        yield
    finally:
        _inline_only.reset(token)


def span(label: str) -> AbstractContextManager[Any]:
    """The name under which a cluster's dashboard and metrics list what is submitted inside."""
    import distributed

    return distributed.span(f"ustat {label}")


def call(target: Any, method: str, *arguments: Any) -> Any:
    return getattr(target, method)(*arguments)


class Graph:
    """Passes over the samples run one after the other, so that no chunk is held between them."""

    def __init__(self) -> None:
        self.tasks: dict[Any, Any] = {}
        self.token = uuid.uuid4().hex
        self.barriers: list[list[Any]] = []
        self.on_disk: list[Callable[[str], None]] = []
        """Called with a scratch folder before a local run."""
        self.bytes_moved = 0
        self.lazy = False
        self._counts: Counter[str] = Counter()
        self._stores: set[stores.Reader] = set()

    def key(self, name: str) -> tuple[str, int]:
        # The dashboard shows a key's leading words, up to the first that is not all letters.
        self._counts[name] += 1
        return f"ustat-{name}-{self.token}", self._counts[name] - 1

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self.key(name)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def place(self, name: str, node: Task) -> TaskRef:
        """Give a nested node a key of its own."""
        return self.add(name, node.func, *node.args)

    def constant(self, name: str, value: Any) -> TaskRef:
        key = self.key(name)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def adopt(self, collection: Any) -> Any:
        """Add a Dask collection's tasks, and return the keys of its chunks."""
        is_frame = hasattr(collection, "divisions")
        optimised = collection.optimize() if is_frame else dask.optimize(collection)[0]
        self.tasks.update(optimised.__dask_graph__())
        if active_client() is not None:  # optimising drops the chunks of a persisted array
            from distributed import futures_of

            self.tasks.update({future.key: future for future in futures_of(collection)})
        self.lazy = True
        self._stores.update(stores.behind(collection))
        return optimised.__dask_keys__()

    def merge(self, states: Sequence[TaskRef]) -> TaskRef:
        """A tree of fixed shape: sums round the same way on every scheduler."""
        while len(states) > 1:
            groups = [states[i : i + _FAN_IN] for i in range(0, len(states), _FAN_IN)]
            states = [self.add("merge", _merge, *g) if len(g) > 1 else g[0] for g in groups]
        return states[0]

    def barrier(self, result: TaskRef, *others: TaskRef) -> TaskRef:
        """Finish these results, and leave them on the workers, before any later task starts."""
        self.barriers.append([ref.key for ref in (result, *others)])
        return result

    def delayed(self, output: TaskRef) -> Delayed:
        return Delayed(output.key, cull(self.tasks, [output.key])[0])

    def submit(self, outputs: Sequence[TaskRef], label: str) -> list[Any]:
        """Futures of some results, on the active cluster."""
        keys = [ref.key for ref in outputs]
        self._check_stores()
        with span(label):
            return active_client().get(cull(self.tasks, keys)[0], keys, sync=False)

    def run(self, output: TaskRef, label: str, show: bool | None, nanoseconds: float = 0) -> Any:
        with ExitStack() as stack:
            (value,) = self.keep([output], label, show, stack, nanoseconds)
            return value if active_client() is None else value.result()

    def keep(
        self,
        outputs: Sequence[TaskRef],
        label: str,
        show: bool | None,
        lifetime: ExitStack,
        nanoseconds: float = 0,
    ) -> list[Any]:
        """The results or, on a cluster, their futures, which last as long as `lifetime`."""
        # On a worker, asking for the scheduler would open a client there.
        get, client = None if _inline_only.get() else get_scheduler(), active_client()
        tasks, keys = dict(self.tasks), [ref.key for ref in outputs]
        small = not self.lazy and not self.on_disk and nanoseconds < _INLINE_NANOSECONDS
        if _inline_only.get() or (get is None and small and len(tasks) < 32 and not show):
            done: dict[Any, Any] = {}
            return [_inline(tasks, key, done) for key in keys]
        stages = self.barriers
        if not set(keys) <= {key for stage in stages for key in stage}:
            stages = [*stages, keys]
        titles = [f"{label}, step {n} of {len(stages)}" for n in range(1, len(stages) + 1)]
        staged = zip(stages, titles if len(stages) > 1 else [label])
        try:
            if client is None:
                return self._on_cores(get or dask.threaded.get, tasks, staged, keys, show)
            check_cluster(client)
            with span(label):
                return _on_cluster(client, tasks, staged, keys, show, lifetime)
        except OSError as error:
            if errno.ENOSPC not in (error.errno, getattr(error.__cause__, "errno", None)):
                raise
            place = "Dask's temporary_directory" if client is None else "a worker's local_directory"
            raise OSError(
                errno.ENOSPC,
                f"{label}: the disk of {place} is full; an exchange spills there what it moves",
            ) from error
        finally:
            self._check_stores()

    def _check_stores(self) -> None:
        for store in self._stores:
            store.check_shape()

    def _on_cores(
        self,
        get: Callable[..., Any],
        tasks: dict[Any, Any],
        staged: Iterable[tuple[list[Any], str]],
        keys: Sequence[Any],
        show: bool | None,
    ) -> list[Any]:
        with ExitStack() as stack:
            if self.on_disk:
                parent = dask.config.get("temporary_directory", None)
                scratch = stack.enter_context(tempfile.TemporaryDirectory(None, "ustat-", parent))
                for prepare in self.on_disk:
                    prepare(scratch)
                if get is dask.threaded.get and dask.config.get("pool", None) is None:
                    # Tasks that outlived an error or Ctrl-C would write the folder anew.
                    threads = dask.config.get("num_workers", None) or CPU_COUNT
                    pool = dask.threaded.ContextAwareThreadPoolExecutor(threads)
                    get = partial(get, pool=stack.enter_context(pool))
            for stage, title in staged:
                with progress.local(title, show):
                    values = get(cull(tasks, stage)[0], stage)
                tasks.update({key: DataNode(key, value) for key, value in zip(stage, values)})
        return [tasks[key].value for key in keys]


def _on_cluster(
    client: Any,
    tasks: dict[Any, Any],
    staged: Iterable[tuple[list[Any], str]],
    keys: Sequence[Any],
    show: bool | None,
    lifetime: ExitStack,
) -> list[Any]:
    kept = set(keys)
    with ExitStack() as passing:
        for stage, title in staged:
            futures = client.get(cull(tasks, stage)[0], stage, sync=False)
            for key, future in zip(stage, futures):
                (lifetime if key in kept else passing).callback(future.release)
            progress.wait(futures, title, show)
            tasks.update(zip(stage, futures))
    return [tasks[key] for key in keys]


def active_client() -> Any:
    """The distributed client behind the active scheduler, if there is one."""
    client = None if _inline_only.get() else getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def _merge(*states: Any) -> Any:
    return reduce(lambda one, other: one.merge(other), states)


def _inline(tasks: dict[Any, Any], key: Any, done: dict[Any, Any]) -> Any:
    """Small input in memory takes less time than a scheduler needs to start."""
    if key not in done:
        done[key] = tasks[key]({k: _inline(tasks, k, done) for k in tasks[key].dependencies})
    return done[key]

"""A task graph under construction, and its execution on a cluster or on the local cores."""

import gc
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Self

import dask
import dask.threaded
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from .._utils.compat import Tasks, is_shuffle_barrier
from .._utils.errors import needing_room, present
from .._utils.sums import Mergeable
from ..designs.runner import MOST_TASKS
from ..io.chunks import Reader
from ..samples.lazy_work import LazyWork, Lowered, ancestry
from ..samples.sample import Sample
from . import progress, schedulers
from .fingerprints import Checksums
from .pages import Reusing
from .workers import check_answers, check_cluster, check_room

if TYPE_CHECKING:
    from distributed import Client

_FAN_IN = 8
_INLINE_NANOSECONDS, _INLINE_TASKS = 2e7, 32

Stages = Iterable[tuple[list[Key], str]]
"""The keys that are computed together, and a title for them."""


def span(label: str) -> AbstractContextManager[Any]:
    """The name under which a cluster's dashboard and metrics list what is submitted inside."""
    import distributed

    return distributed.span(f"ustat {label}")


@contextmanager
def building() -> Iterator[None]:
    """A graph is many objects and no garbage, so searching it for cycles only doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Carried:
    """Results that one graph leaves for the next, and what keeps them until the run ends."""

    def __init__(self, lifetime: ExitStack) -> None:
        self.lifetime = lifetime
        self.results: list[Any] = []
        self.folder: str | None = None
        """On a local scheduler, where those of lazy input wait."""

    def made_folder(self) -> str:
        if self.folder is None:
            parent = dask.config.get("temporary_directory", None)
            self.folder = self.lifetime.enter_context(
                tempfile.TemporaryDirectory(None, "ustat-", parent)
            )
        return self.folder


class Graph:
    """Passes over the samples run one after the other, so that no chunk is held between them."""

    def __init__(self, client: "Client | None") -> None:
        self.client = client
        self.tasks: Tasks = {}
        self.token = uuid.uuid4().hex
        self.barriers: list[list[Key]] = []
        self.bytes_moved = 0
        self.largest_chunk = 0, ""
        """The bytes of the largest chunk that a task reads, and the name of its field."""
        self.checksums = Checksums()
        self.readers: Counter[Hashable] = Counter()
        """Per table, the samples that lie in it."""
        self.reads: defaultdict[Hashable, float] = defaultdict(float)
        """Per table, how many times its rows are read."""
        self.shared_reads: dict[Hashable, tuple[TaskRef | None, set[object]]] = {}
        """Since the last barrier: a read of a table's block, and the samples that have had it."""
        self.carried: Carried | None = None
        """If another graph of the same run may follow: what they pass on."""
        self.holding: list[TaskRef] = []
        """Results to leave in `carried`. They must be those of a barrier."""
        self._counts: Counter[str] = Counter()
        self._stores: set[Reader] = set()
        self._adopted: set[LazyWork] = set()
        self._folders: dict[str, TaskRef] = {}

    @classmethod
    def over(cls, samples: Sequence[Sample]) -> Self:
        """A graph for the scheduler that should read these samples."""
        return cls(client_for(samples))

    def key(self, name: str) -> tuple[str, int]:
        # The dashboard shows a key's leading words, up to the first that is not all letters.
        self._counts[name] += 1
        return f"ustat-{name}-{self.token}", self._counts[name] - 1

    def add(self, name: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = self.key(name)
        self.tasks[key] = Reusing(key, function, *arguments)
        return TaskRef(key)

    def place(self, name: str, node: Task) -> TaskRef:
        """Give a nested node a key of its own."""
        return self.add(name, node.func, *node.args)

    def constant(self, name: str, value: Any) -> TaskRef:
        key = self.key(name)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def replace(self, ref: TaskRef, value: object) -> None:
        """Give a constant another value."""
        self.tasks[ref.key] = DataNode(ref.key, value)

    def spill_folder(self) -> TaskRef:
        """A folder that lasts for one stage, on a local scheduler."""
        return self._folder("spill")

    def carried_folder(self) -> TaskRef:
        """A folder that lasts as long as `carried`, on a local scheduler."""
        return self._folder("carried")

    def report_folder(self) -> TaskRef | None:
        """A folder for fingerprints. Its value is None where tasks can reach the checksums."""
        return self._folder("reports") if self.client is None else None

    def _folder(self, name: str) -> TaskRef:
        if name not in self._folders:
            self._folders[name] = self.constant(name, None)
        return self._folders[name]

    def adopt(self, work: LazyWork) -> Lowered:
        """Add the tasks behind some lazy fields."""
        lowered = work.lowered(self.client)
        if work not in self._adopted:
            self._adopted.add(work)
            self.tasks.update(lowered.tasks)
            self._stores.update(lowered.stores)
            for store in lowered.stores:
                store.survey()
                self.largest_chunk = max(self.largest_chunk, (store.chunk_bytes, repr(store.name)))
        return lowered

    def merge(self, states: Sequence[TaskRef]) -> TaskRef:
        """A tree of fixed shape: sums round the same way on every scheduler."""
        while len(states) > 1:
            nodes = self._nested(states) if len(states) > MOST_TASKS else states
            states = [
                self.add("merge", _merge, *group) if len(group) > 1 else states[i]
                for i in range(0, len(states), _FAN_IN)
                for group in [nodes[i : i + _FAN_IN]]
            ]
        return states[0]

    def _nested(self, states: Sequence[TaskRef]) -> list[Task | TaskRef]:
        """The states' own nodes, where those need only what all workers hold anyway."""
        nodes = [self.tasks.get(ref.key) for ref in states]
        users = Counter(
            key for node in nodes if isinstance(node, Task) for key in node.dependencies
        )
        shared = {
            key
            for key, count in users.items()
            if count * _FAN_IN > len(states) and not is_shuffle_barrier(self.tasks.get(key))
        }
        finished = {key for stage in self.barriers for key in stage}
        return [
            node
            if isinstance(node, Task) and node.dependencies <= shared and ref.key not in finished
            else ref
            for ref, node in zip(states, nodes)
        ]

    def barrier(self, result: TaskRef, *others: TaskRef) -> TaskRef:
        """Finish these results, and leave them on the workers, before any later task starts."""
        self.barriers.append([ref.key for ref in (result, *others)])
        self.shared_reads = {}
        return result

    def delayed(self, output: TaskRef) -> Delayed:
        return Delayed(output.key, ancestry(self.tasks, [output.key]))

    def submit(self, outputs: Sequence[TaskRef], label: str) -> list[Any]:
        """Futures of some results, on the cluster. Errors stay in them."""
        keys = [ref.key for ref in outputs]
        self.checksums.listen(present(self.client))
        with span(label):
            futures = present(self.client).get(ancestry(self.tasks, keys), keys, sync=False)
        for future in futures if self._adopted else ():
            future.exception()
        self._check_input()
        return futures

    def run(self, output: TaskRef, label: str, show: bool | None, nanoseconds: float = 0) -> Any:
        with ExitStack() as stack:
            if self.client is not None:
                stack.enter_context(schedulers.waiting_for_cluster())
            lifetime = self.carried.lifetime if self.carried and self.holding else stack
            value, *held = self.keep([output, *self.holding], label, show, lifetime, nanoseconds)
            if self.carried and held:
                self.carried.results = held
            return value if self.client is None else value.result()

    def keep(
        self,
        outputs: Sequence[TaskRef],
        label: str,
        show: bool | None,
        lifetime: ExitStack,
        nanoseconds: float = 0,
    ) -> list[Any]:
        """The results or, on a cluster, their futures, which last as long as `lifetime`."""
        keys, stages = [ref.key for ref in outputs], self.barriers
        if self._is_light(nanoseconds, show):
            done: dict[Key, object] = {}
            return [_inline(self.tasks, key, done) for key in keys]
        if not set(keys) <= {key for stage in stages for key in stage}:
            stages = [*stages, keys]
        titles = [f"{label}, step {n} of {len(stages)}" for n in range(1, len(stages) + 1)]
        staged = zip(stages, titles if len(stages) > 1 else [label])
        check_room(self.client, *self.largest_chunk)
        try:
            if self.client is None:
                return self._on_cores(staged, keys, show)
            place = "the folder where a worker spills", "its local_directory"
            with schedulers.waiting_for_cluster(), span(label), needing_room(label, *place):
                check_cluster(self.client)
                futures = self._on_cluster(self.client, staged, keys, show, lifetime)
                check_cluster(self.client)  # workers may have joined meanwhile
                return futures
        finally:
            self._check_input()  # a change is the cause of any error that it brought about

    def _is_light(self, nanoseconds: float, show: bool | None) -> bool:
        """Small input in memory takes less time than a scheduler needs to start."""
        if self.client is not None or self._adopted or self._folders:
            return False
        small = nanoseconds < _INLINE_NANOSECONDS and len(self.tasks) < _INLINE_TASKS and not show
        return small and schedulers.local_scheduler() is None

    def _check_input(self) -> None:
        for store in self._stores:
            store.check_shape()
        self.checksums.check()

    def _on_cores(self, staged: Stages, keys: Sequence[Key], show: bool | None) -> list[Any]:
        tasks, get = dict(self.tasks), schedulers.local_scheduler() or dask.threaded.get
        threads = get is dask.threaded.get and dask.config.get("pool", None) is None
        folders = dict(self._folders)
        if threads or get is dask.get:
            folders.pop("reports", None)
        if self.carried and (ref := folders.pop("carried", None)):
            tasks[ref.key] = DataNode(ref.key, self.carried.made_folder())
        parent = dask.config.get("temporary_directory", None)
        for stage, title in staged:
            with ExitStack() as stack:
                compute = get
                if folders:
                    place = repr(parent or tempfile.gettempdir()), "Dask's temporary_directory"
                    stack.enter_context(needing_room(title, *place))
                    folder = stack.enter_context(
                        tempfile.TemporaryDirectory(None, "ustat-", parent)
                    )
                    tasks.update({ref.key: DataNode(ref.key, folder) for ref in folders.values()})
                    stack.callback(self.checksums.collect, folder)
                if folders and threads:  # after an error or Ctrl-C, no task outlives the folder
                    pool = ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT)
                    compute = partial(get, pool=stack.enter_context(pool))
                with progress.local(title, show) as options:
                    values = compute(ancestry(tasks, stage), stage, **options)
            self.checksums.check()
            tasks.update({key: DataNode(key, value) for key, value in zip(stage, values)})
        return [tasks[key].value for key in keys]

    def _on_cluster(
        self,
        client: "Client",
        staged: Stages,
        keys: Sequence[Key],
        show: bool | None,
        lifetime: ExitStack,
    ) -> list[Any]:
        tasks, kept = dict(self.tasks), set(keys)
        if self._adopted:
            self.checksums.listen(client)
        with ExitStack() as passing:
            for stage, title in staged:
                futures = client.get(ancestry(tasks, stage), stage, sync=False)
                for key, future in zip(stage, futures):
                    (lifetime if key in kept else passing).callback(future.release)
                progress.wait(futures, title, show, partial(check_answers, client))
                tasks.update(zip(stage, futures))
        return [tasks[key] for key in keys]


def client_for(samples: Sequence[Sample]) -> "Client | None":
    return schedulers.active_client(lazy=not all(sample.in_memory for sample in samples))


def _merge(*states: Mergeable) -> Mergeable:
    return reduce(lambda one, other: one.merge(other), states)


def _inline(tasks: Tasks, key: Key, done: dict[Key, object]) -> object:
    if key not in done:
        done[key] = tasks[key]({k: _inline(tasks, k, done) for k in tasks[key].dependencies})
    return done[key]

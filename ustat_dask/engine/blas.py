"""One BLAS thread to a task, since Dask owns the cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_Value = TypeVar("_Value")
_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The libraries whose limit holds for the process, and those with a limit for each thread."""
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls)

    loaded = ThreadpoolController().select(user_api="blas")
    paths: dict[bool, list[str]] = {False: [], True: []}
    for own in loaded.info():
        per_thread = own["internal_api"] == "mkl" or own.get("threading_layer") == "openmp"
        paths[per_thread].append(own["filepath"])
    return loaded.select(filepath=paths[False]), loaded.select(filepath=paths[True])


def _aside(change: Callable[[], object]) -> Any:
    """threadpoolctl ignores all other threads for as long as the first to set a limit lives."""
    with ThreadPoolExecutor(1) as short_lived:
        return short_lived.submit(change).result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The last task out lifts the limit of the process; each lifts that of its own thread."""
    with _lock:
        shared, per_thread = _libraries()
        needed = not _limits and any(own.num_threads > 1 for own in shared.lib_controllers)
        _limits.append(_aside(partial(shared.limit, limits=1)) if needed else None)
    own_limit = per_thread.limit(limits=1) if per_thread.lib_controllers else None
    try:
        yield
    finally:
        if own_limit is not None:
            own_limit.restore_original_limits()
        with _lock:
            if (limit := _limits.pop()) is not None:
                _aside(limit.restore_original_limits)


@one_blas_thread()
def on_one_blas_thread(function: Callable[..., _Value], *arguments: object) -> _Value:
    return function(*arguments)

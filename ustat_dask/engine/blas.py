"""One BLAS thread to a task, since Dask owns the cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls)

    return ThreadpoolController().select(user_api="blas")


def _aside(change: Callable[[], Any]) -> Any:
    """threadpoolctl ignores all other threads for as long as the first to set a limit lives."""
    with ThreadPoolExecutor(1) as short_lived:
        return short_lived.submit(change).result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is per process, so the last task out lifts it."""
    with _lock:
        needed = not _limits and any(own.num_threads > 1 for own in _libraries().lib_controllers)
        _limits.append(_aside(partial(_libraries().limit, limits=1)) if needed else None)
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                _aside(limit.restore_original_limits)

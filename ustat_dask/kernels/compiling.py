"""How inner loops are compiled and run: on first use, without the GIL, on one core each."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

_REORDER = {"reassoc", "contract", "nsz"}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Unless it is spelt out, a function inherits fastmath from its first caller.
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**options)(function)


def vectorised(function: Callable[..., Any]) -> Any:
    """Lets sums be reordered for SIMD. NaN and infinity keep their meaning."""
    return compiled(function, fastmath=_REORDER)


def per_row(function: Callable[..., Any]) -> Any:
    """`vectorised`, for a step so short that counting references to its arrays would show.

    It may not allocate.
    """
    return compiled(function, fastmath=_REORDER, _nrt=False)


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arrays apart, and workers receive both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls)

    return ThreadpoolController()


def _aside(change: Callable[[], Any]) -> Any:
    """threadpoolctl ignores all other threads for as long as the first to set a limit lives."""
    with ThreadPoolExecutor(1) as short_lived:
        return short_lived.submit(change).result()


_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Dask owns the cores. The limit is per process, so the last task out lifts it."""
    with _lock:
        _limits.append(
            None if _limits else _aside(partial(_thread_pools().limit, limits=1, user_api="blas"))
        )
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if limit is not None:
                _aside(limit.restore_original_limits)

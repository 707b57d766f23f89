"""Letting a task use its memory again.

A nanny tells glibc to hand freed memory back to the system at once. Every temporary array of a task
then gets fresh pages, and to touch those takes as long as all the work that is done on them.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from types import MappingProxyType

from dask.task_spec import Task
from dask.typing import Key

from .._utils.memory import MIB

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""glibc's numbers for its settings."""
_KEPT = {_TRIM_THRESHOLD: 32 * MIB, _MMAP_THRESHOLD: 32 * MIB}
_USUAL_MMAP_BYTES = 2**17
_LEAST_ROOM = 448 * MIB
"""Kept pages raise a task's peak by about 120 MB, which a worker with less room may not survive."""

_lock = threading.Lock()
_tasks: list[None] = []


@cache
def _worker_settings() -> dict[int, int]:
    """Those to put back. Empty unless freed memory is handed back at once."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_USUAL_MMAP_BYTES))
    if not (trim.isdigit() and mmap.isdigit()) or platform.libc_ver()[0] != "glibc":
        return {}
    return {_TRIM_THRESHOLD: int(trim), _MMAP_THRESHOLD: int(mmap)} if int(trim) < MIB else {}


def _has_room() -> bool:
    from distributed import get_worker

    try:
        worker = get_worker()
    except ValueError:
        return True
    limit = worker.memory_manager.memory_limit
    return not limit or limit - worker.monitor.get_process_memory() >= _LEAST_ROOM


def _set(settings: dict[int, int]) -> None:
    for number, value in settings.items():
        ctypes.CDLL(None).mallopt(number, value)


@cache
def reuse_large_arrays() -> None:
    """Elsewhere, glibc reuses blocks up to the size of the largest that has been freed."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31 * MIB)))


@contextmanager
def reusing_pages() -> Iterator[None]:
    """Keep freed memory until the task ends. The last task out puts the settings back."""
    if not (usual := _worker_settings()) or not _has_room():
        yield
        return
    with _lock:
        _tasks.append(None)
        _set(_KEPT)
    try:
        yield
    finally:
        with _lock:
            _tasks.pop()
            _set({} if _tasks else usual)
        ctypes.CDLL(None).malloc_trim(0)


class Reusing(Task):
    """A task that reuses its pages, in the nodes that are nested in it too."""

    __slots__ = ()

    def __call__(self, values: Mapping[Key, object] = MappingProxyType({})) -> object:
        with reusing_pages():
            return super().__call__(values)

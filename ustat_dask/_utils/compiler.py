"""Numba, which is imported only when a loop is first compiled or loaded from disk."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, cast

from . import sources
from .compat import ONLY_FROM_PYTHON, cache_on_disk, is_on_disk
from .messages import is_watched

_QUIET_SECONDS = 2.0
NOTICE = (
    "ustat_dask is compiling its loops for this processor. They are kept for later runs; "
    "'ustat warm' compiles them ahead."
)

_lock = threading.RLock()
_extensions: list[Callable[[], object]] = []
"""What Numba has yet to be told."""


class _Process:
    has_started = has_told = False
    seconds = 0.0
    """Spent on compiling."""


def has_started() -> bool:
    return _Process.has_started


def before_compiling(extend: Callable[[], object]) -> None:
    _extensions.append(extend)


def callable_in_loops(
    name: Callable[..., object], function: Callable[..., object], options: Mapping[str, Any]
) -> None:
    """Compiled code that calls `name` runs this function."""

    def extend() -> None:
        from numba.extending import overload

        overload(name, jit_options=cast(Any, dict(options)), strict=False)(
            lambda *arguments: function
        )

    before_compiling(extend)


@contextmanager
def compiling() -> Iterator[None]:
    """Tell Numba of our functions, and a waiting user why nothing seems to happen."""
    with _lock:
        _Process.has_started = True
        while _extensions:
            _extensions.pop()()
        # The context tells a notebook which cell the output belongs to.
        wait = max(_QUIET_SECONDS - _Process.seconds, 0.1)
        timer, started = threading.Timer(wait, copy_context().run, [_tell]), time.monotonic()
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            _Process.seconds += time.monotonic() - started


def _tell() -> None:
    if is_watched() and not _Process.has_told:
        _Process.has_told = True
        print(NOTICE, file=sys.stderr, flush=True)


class MachineCode:
    """The compiled forms of one function."""

    def __init__(self, function: Callable[..., object], options: Mapping[str, Any]) -> None:
        import numba

        self.run = numba.njit(**options, **ONLY_FROM_PYTHON)(function)
        self._is_python = self.run is function  # as under NUMBA_DISABLE_JIT
        if not self._is_python:
            # Loops take code and constants from other files, so any change makes them stale.
            cache_on_disk(self.run, f"{sources.DIGEST} {numba.__version__}", sources.untouched)

    def _types(self, arguments: tuple[object, ...]) -> tuple[object, ...]:
        return tuple(map(self.run.typeof_pyval, arguments))

    def is_cached(self, arguments: tuple[object, ...]) -> bool:
        return not self._is_python and is_on_disk(self.run, self._types(arguments))

    def prepare(self, arguments: tuple[object, ...]) -> None:
        """Compile the form that takes these arguments, or load it."""
        if not self._is_python:
            with compiling():
                self.run.compile(self._types(arguments))

"""Inner loops. Each has a plain form and a compiled one, and is compiled once that pays.

The plain form is the loop's twin in NumPy, or else the loop itself as Python runs it. A loop is
compiled for some types of arguments when its plain form has cost about as much as compiling will.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from typing import Any, ClassVar, TypeVar

import numpy as np

from . import compiler
from .compat import NO_REFERENCE_COUNTS

SETTING = "USTAT_COMPILE_AFTER"
_USUAL_SECONDS = 0.6
"""About what it takes to compile a loop."""
_IF_CACHED, _IF_LARGE = 1 / 30, 1 / 300
"""The shares of that after which a loop is loaded from disk, and compiled in a large run."""
_MOST_PLAIN_VALUES = 2**20
"""A larger array marks a large run. A twin's temporary copies of it could fill a worker."""
_REORDER = {"reassoc", "contract", "nsz"}
_Function = TypeVar("_Function", bound=Callable[..., object])


def _seconds_from_setting() -> float:
    text = os.environ.get(SETTING) or str(_USUAL_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError(f"{SETTING} is {text!r}; it must be some seconds, such as 0, 2 or inf")
    return seconds


class _Process:
    compile_after = _seconds_from_setting()
    plain_seconds = 0.0
    """Of all loops."""
    large_runs: ClassVar[list[None]] = []
    """An entry for each that is under way."""


class _Thread(threading.local):
    in_plain_form = False


_thread = _Thread()


class _Account:
    """Of one loop, for one combination of types."""

    seconds = 0.0
    is_compiled = cache_was_tried = False


def _largest(*arguments: object) -> float:
    sizes = (_largest(*own) if isinstance(own, tuple) else np.size(own) for own in arguments)  # type: ignore[arg-type]
    return max(sizes, default=0)


def _kind(argument: object) -> object:
    """What Numba tells apart."""
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return argument.dtype, argument.ndim, flags.writeable, flags.c_contiguous
    return tuple(map(_kind, argument)) if isinstance(argument, tuple) else type(argument)


class Loop:
    """A function that Numba can compile, to run without the GIL. Other loops may call it."""

    def __init__(self, function: Callable[..., object], **options: object) -> None:
        update_wrapper(self, function)
        # Unless it is spelt out, a function inherits fastmath from its first caller.
        self._options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}
        self.function = self.plain = function
        self._steps: Callable[..., float] = _largest
        self._nanoseconds = 1000.0
        self._accounts: dict[object, _Account] = {}
        compiler.callable_in_loops(self, function, self._options)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def in_numpy(
        self, nanoseconds: float = 20, steps: Callable[..., float] = _largest
    ) -> Callable[[_Function], _Function]:
        """Give the loop a twin, which takes so many nanoseconds for each of its `steps`.

        Those are counted from the arguments, and are by default the size of the largest.
        """

        def register(twin: _Function) -> _Function:
            self.plain, self._steps, self._nanoseconds = twin, steps, nanoseconds
            return twin

        return register

    def takes(self, steps: Callable[..., float]) -> None:
        """For a loop without a twin: how many statements Python would run for some arguments."""
        self._steps, self._nanoseconds = steps, 200.0

    @cached_property
    def machine_code(self) -> compiler.MachineCode:
        return compiler.MachineCode(self.function, self._options)

    def __call__(self, *arguments: object) -> Any:
        if _thread.in_plain_form:
            return self.plain(*arguments)
        kinds = tuple(map(_kind, arguments))
        account = self._accounts.get(kinds) or self._accounts.setdefault(kinds, _Account())
        if not account.is_compiled and self._pays(account, arguments):
            self.machine_code.prepare(arguments)
            account.is_compiled = True
        if account.is_compiled:
            return self.machine_code.run(*arguments)
        started = time.perf_counter()
        try:
            return self.plainly(*arguments)
        finally:
            seconds = time.perf_counter() - started
            account.seconds += seconds
            _Process.plain_seconds += seconds

    @np.errstate(all="ignore")  # as in machine code
    def plainly(self, *arguments: object) -> Any:
        _thread.in_plain_form = True
        try:
            return self.plain(*arguments)
        finally:
            _thread.in_plain_form = False

    def _pays(self, account: _Account, arguments: tuple[object, ...]) -> bool:
        coming, limit = 1e-9 * self._nanoseconds * self._steps(*arguments), _Process.compile_after
        seconds = account.seconds + coming
        is_large = _Process.large_runs or _largest(*arguments) > _MOST_PLAIN_VALUES
        if seconds >= limit * (_IF_LARGE if is_large else 1):
            return True
        if account.cache_was_tried or seconds < limit * _IF_CACHED:
            return False
        # Even a look into the cache has to start Numba.
        if not compiler.has_started() and _Process.plain_seconds + coming < limit / 2:
            return False
        account.cache_was_tried = True
        return self.machine_code.is_cached(arguments)


def compiled(function: Callable[..., object]) -> Loop:
    return Loop(function)


def vectorised(function: Callable[..., object]) -> Loop:
    """Lets sums be reordered for SIMD. NaN and infinity keep their meaning."""
    return Loop(function, fastmath=_REORDER)


def in_place(function: Callable[..., object]) -> Loop:
    """A loop that allocates nothing. It compiles sooner, and counts no references to arrays."""
    return Loop(function, **NO_REFERENCE_COUNTS)


def per_row(function: Callable[..., object]) -> Loop:
    """Both `vectorised` and `in_place`."""
    return Loop(function, fastmath=_REORDER, **NO_REFERENCE_COUNTS)


def also_in_loops(function: _Function) -> _Function:
    """A formula that NumPy applies to arrays, and compiled loops to single numbers."""
    compiler.callable_in_loops(function, function, {"error_model": "numpy", "fastmath": False})
    return function


@contextmanager
def large_run(is_large: bool = True) -> Iterator[None]:
    """Many more rows follow the first calls of each loop, so it is compiled at once."""
    _Process.large_runs += [None] * is_large
    try:
        yield
    finally:
        if is_large:
            _Process.large_runs.pop()


@contextmanager
def compiling_after(seconds: float) -> Iterator[None]:
    """Use another limit than the setting's, for loops that are not compiled yet."""
    restore = partial(setattr, _Process, "compile_after", _Process.compile_after)
    _Process.compile_after = seconds
    try:
        yield
    finally:
        restore()


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arrays apart, and workers receive both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view

"""How inner loops are compiled: on first use, to run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from . import sources
from .compat import NO_REFERENCE_COUNTS, cache_on_disk

_REORDER = {"reassoc", "contract", "nsz"}
_STAMP = f"{sources.DIGEST} {numba.__version__}"
"""It changes with any file of the package, since loops take code and constants from others."""


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Unless it is spelt out, a function inherits fastmath from its first caller.
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}
    dispatcher = numba.njit(**options)(function)
    if dispatcher is not function:  # which it is under NUMBA_DISABLE_JIT
        cache_on_disk(dispatcher, _STAMP, sources.untouched)
    return dispatcher


def vectorised(function: Callable[..., object]) -> Any:
    """Lets sums be reordered for SIMD. NaN and infinity keep their meaning."""
    return compiled(function, fastmath=_REORDER)


def per_row(function: Callable[..., object]) -> Any:
    """`vectorised`, for a step so short that counting references to its arrays would show.

    It may not allocate.
    """
    return compiled(function, fastmath=_REORDER, **NO_REFERENCE_COUNTS)


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles writable and read-only arrays apart, and workers receive both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view

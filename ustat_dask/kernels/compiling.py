"""How inner loops are compiled: on first use, to run without the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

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

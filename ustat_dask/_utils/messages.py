"""Wording and checks shared by every layer."""

import numbers
import os
import sys
import warnings
from collections.abc import Iterable

import numpy as np

from .errors import InputError, Option, PastLimit

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSIDE = _PACKAGE, os.path.dirname(np.__file__) + os.sep
"""NumPy's errstate wraps some of our functions."""


def warn(message: str) -> None:
    """Warn at the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def is_watched() -> bool:
    """Whether a person sees what is written to the standard error, as it is written."""
    return in_notebook() or bool(sys.stderr and sys.stderr.isatty())


def listed(items: Iterable[object], most: int = 8) -> str:
    texts = [repr(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    """A count with its noun. Tuple counts can exceed the range of a float."""
    if count >= 10**15:
        exponent = int((count.bit_length() - 1) * 0.30102999566)
        exponent += count >= 10 ** (exponent + 1)
        return f"{count * 100 // 10**exponent / 100}e{exponent} {noun}s"
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def positive_integer(name: str, value: object, most: int | None = None) -> int:
    """Accept 1e6 as well as 1_000_000."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a positive whole number, not {value!r}")
    if value < 1 or value % 1 != 0:
        raise InputError(Option(name), f" must be a positive whole number, not {value!r}")
    if most is not None and value > most:  # type: ignore[operator]
        raise PastLimit(Option(name), f" is {int(value):,}, past the limit of {most:,}")  # type: ignore[call-overload]
    return int(value)  # type: ignore[call-overload]


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a positive number, not {value!r}")
    if not 0 < float(value) < float("inf"):
        raise InputError(Option(name), f" must be a positive finite number, not {value!r}")
    return float(value)

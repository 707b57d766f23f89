"""What a user's function refers to outside itself. Numba freezes that when it compiles."""

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType

import numpy as np


def constants_of(function: Callable[..., object]) -> str:
    """A digest that changes when a global, an enclosing variable or a module's setting does."""
    digest, names = hashlib.sha256(), sorted(set(_names(getattr(function, "__code__", None))))
    scope = getattr(function, "__globals__", {})
    values = [scope[name] for name in names if name in scope]
    values += [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    modules = set()
    for value in values:  # the list grows
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
        elif isinstance(value, tuple):
            values += value
        elif isinstance(value, np.ndarray):
            digest.update(repr((value.dtype, value.shape)).encode() + value.tobytes())
        else:
            digest.update(f"{value!r} {id(value) if callable(value) else ''};".encode())
    return digest.hexdigest()


def _names(code: object) -> Iterator[str]:
    """The names of globals and attributes, in nested functions too."""
    if isinstance(code, CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names(constant)

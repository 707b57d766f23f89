"""The statistics that the package exports, for the command and for the manual's table."""

import sys
from collections.abc import Callable

from .. import _HOMES, __getattr__
from ..inference.result import Result
from .definition import Statistic
from .public import declared


def functions() -> dict[str, Callable[..., Result]]:
    """By name, those that give a `Result`."""
    exported = {name: __getattr__(name) for name in _HOMES if name.islower()}
    return {name: own for name, own in exported.items() if declared(own)}


def definitions() -> dict[str, Statistic]:
    """By name, those whose file has a `DEFINITION` by a sweep."""
    modules = {name: sys.modules[own.__module__] for name, own in functions().items()}
    return {name: own.DEFINITION for name, own in modules.items() if hasattr(own, "DEFINITION")}

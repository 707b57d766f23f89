"""The statistics that the package exports, for the command and for the manual's table."""

import inspect
from collections.abc import Callable
from functools import cache

from .. import _HOMES, __getattr__
from ..inference.result import Result
from .definition import ScoreOptions
from .public import declared


@cache
def functions() -> dict[str, Callable[..., object]]:
    """The functions of all statistics, by name."""
    exported = {name: __getattr__(name) for name in _HOMES if name.islower()}
    return {name: own for name, own in exported.items() if declared(own)}


def parameters_of(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """A statistic's parameters by name, with those that `**options` stands for."""
    parameters = dict(inspect.signature(function).parameters)
    for name in ScoreOptions.__annotations__ if parameters.pop("options", None) else ():
        parameters[name] = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
    refused = getattr(declared(function), "refuses", ())
    return {name: own for name, own in parameters.items() if name not in refused}


def gives_a_result(function: Callable[..., object]) -> bool:
    return issubclass(inspect.signature(function).return_annotation, Result)

"""A statistic's public function, made from the function that plans it."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar, cast

from .._utils.errors import Option, RefusedOption
from ..engine.plan import Plan
from ..inference.result import Result

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Result)

REASONS = {
    "no tuples": "it is no mean over tuples, so there are none to leave out",
    "no weighted form": "no weighted form of it and of its error has been derived",
    "not derived": "no form of it and of its error without those pairs has been derived",
    "no scores": "it has no score to set another against",
    "several": "give it several, and compare them by the result's pairwise method",
    "no influence": "a row moves a quantile by jumps, so it has no influence value",
}
"""Those for which several statistics refuse an option."""


class Declared(NamedTuple):
    """What a public function says of itself."""

    plan: Callable[..., Plan]
    refuses: Mapping[str, str]
    """By option, why it has no meaning."""


def public(**refuses: str) -> Callable[[Callable[_Arguments, Plan]], Callable[_Arguments, Result]]:
    """A decorator: the function runs its plan, and `ustat_dask.plan` can have the plan alone."""
    return public_as(_unchanged, **refuses)


def public_as(
    finish: Callable[[Result], _Result], /, **refuses: str
) -> Callable[[Callable[_Arguments, Plan]], Callable[_Arguments, _Result]]:
    """The same, for a statistic that has a kind of result of its own."""

    def decorate(planner: Callable[_Arguments, Plan]) -> Callable[_Arguments, _Result]:
        def plan(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Plan:
            check_refused(planner.__name__, refuses, options)
            made = planner(*arguments, **options)
            made._finish = finish
            return made

        @wraps(planner)
        def function(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
            return cast(_Result, plan(*arguments, **options).run())

        returned = finish.__annotations__["return"]
        function.__annotations__ = planner.__annotations__ | {"return": returned}
        signature = inspect.signature(planner).replace(return_annotation=returned)
        vars(function).update(__signature__=signature, _declared=Declared(plan, refuses))
        return function

    return decorate


def _unchanged(result: Result) -> Result:
    return result


def declared(function: object) -> Declared | None:
    """None for what is no statistic's function, such as a kernel."""
    return getattr(function, "_declared", None)


def planner(function: Callable[..., Result]) -> Callable[..., Plan]:
    """It takes the arguments of a statistic's function."""
    if (found := declared(function)) is None:
        raise TypeError(f"{function!r} is not a statistic")
    return found.plan


def check_refused(name: str, refuses: Mapping[str, str], options: Mapping[str, object]) -> None:
    for option in refuses.keys() & options.keys():
        raise RefusedOption(f"{name} takes no ", Option(option), f": {refuses[option]}")

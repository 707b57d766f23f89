"""A statistic's public function, made from the function that plans it."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar, cast, get_args

from .._utils.errors import Option, RefusedOption
from ..engine.plan import Plan

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")

REASONS = {
    "no tuples": "it is no mean over tuples, so there are none to leave out",
    "no weighted form": "no weighted form of it and of its error has been derived",
    "not derived": "no form of it and of its error without those pairs has been derived",
    "no scores": "it has no score to set another against",
    "several": "give it several, and compare them by the result's pairwise method",
    "no estimate": "it gives a p-value, and no estimate to weigh, average or move",
    "no influence": "a row moves a quantile by jumps, so it has no influence value",
}
"""Those for which several statistics refuse an option."""


class Declared(NamedTuple):
    """What a public function says of itself."""

    plan: Callable[..., Plan[object]]
    refuses: Mapping[str, str]
    """By option, why it has no meaning."""


def public(
    **refuses: str,
) -> Callable[[Callable[_Arguments, Plan[_Answer]]], Callable[_Arguments, _Answer]]:
    """A decorator: the function runs its plan, and `ustat_dask.plan` can have the plan alone."""

    def decorate(planner: Callable[_Arguments, Plan[_Answer]]) -> Callable[_Arguments, _Answer]:
        @wraps(planner)
        def plan(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Plan[_Answer]:
            check_refused(planner.__name__, refuses, options)
            return planner(*arguments, **options)

        @wraps(planner)
        def function(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Answer:
            return plan(*arguments, **options).run()

        (returned,) = get_args(planner.__annotations__["return"])
        function.__annotations__ = planner.__annotations__ | {"return": returned}
        signature = inspect.signature(planner).replace(return_annotation=returned)
        vars(function).update(__signature__=signature, _declared=Declared(plan, refuses))
        return function

    return decorate


def declared(function: object) -> Declared | None:
    """What a statistic's function declares. None for anything else, such as a kernel."""
    return getattr(function, "_declared", None)


def planner(function: Callable[..., _Answer]) -> Callable[..., Plan[_Answer]]:
    """The function that plans a statistic. It takes the statistic's own arguments."""
    if (found := declared(function)) is None:
        raise TypeError(f"{function!r} is not a statistic")
    return cast(Callable[..., Plan[_Answer]], found.plan)


def check_refused(name: str, refuses: Mapping[str, str], options: Mapping[str, object]) -> None:
    for option in refuses.keys() & options.keys():
        raise RefusedOption(f"{name} takes no ", Option(option), f": {refuses[option]}")

"""Every tuple: by the statistic's exact algorithm if it has one, else by tiles."""

from .exact.base import exact_of
from .scheme import Estimator, Problem
from .tiles import AllTiles


def complete(problem: Problem) -> Estimator:
    exact = exact_of(problem.statistic)
    return AllTiles(problem) if exact is None else exact.scheme(problem)


def shortcut(problem: Problem) -> str | None:
    """Why every tuple costs little, if it does without a visit to each."""
    exact = exact_of(problem.statistic)
    return None if exact is None else exact.shortcut(problem)

"""Every tuple: in one scan or by sorting where the kernel can, else by tiles."""

from .scheme import Estimator, Problem
from .sorted.scheme import Sorting, algorithm_for, most_rows
from .tiles import AllTiles
from .variance_scan import VarianceScan


def complete(problem: Problem) -> Estimator:
    exact = problem.statistic.exact()
    if exact is None:
        return AllTiles(problem)
    if exact.form == "variance":
        return VarianceScan(problem, exact)
    return Sorting(problem, algorithm_for(problem.statistic, exact, problem.dependence))


def shortcut(problem: Problem) -> str | None:
    """Why every tuple costs little, if it does without a visit to each."""
    exact = problem.statistic.exact()
    if exact is None:
        return None
    if exact.form == "variance":
        return "it takes one scan"
    fits = sum(problem.sizes) <= most_rows(problem.statistic, exact)
    return "it takes O(n log n) time" if fits else None

"""Every tuple: in one scan or by sorting where the kernel can, else by tiles."""

from . import centred_pairs
from .dot_scans import DotScans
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
    if exact.form == "dot":
        return DotScans(problem, exact)
    if exact.form == "centred":
        return centred_pairs.CentredPairs(problem, exact)
    return Sorting(problem, algorithm_for(problem.statistic, exact, problem.dependence))


def shortcut(problem: Problem) -> str | None:
    """Why every tuple costs little, if it does without a visit to each."""
    exact = problem.statistic.exact()
    if exact is None:
        return None
    if exact.form == "variance":
        return "it takes one scan"
    if exact.form == "dot":
        return "it takes two scans"
    if exact.form == "centred":
        return "it takes only sums over pairs" if centred_pairs.is_cheap(problem) else None
    fits = sum(problem.sizes) <= most_rows(problem.statistic, exact)
    return "it takes O(n log n) time" if fits else None

"""The errors of all nodes as one Result, with a warning wherever they could mislead."""

from dataclasses import replace

import numpy as np

from .._utils.errors import present
from .._utils.messages import counted, warn
from ..inference.conclusion import GroupAxes, as_result, warnings
from ..inference.result import Result
from ..inference.result_rows import ResultRows
from ..kernels.means import Mean
from ..tuples.contract import Kernel
from .result import BINNING_BOUND, Outcome

_HARMLESS_BINNING = 0.02
"""The bound is far above the usual cost, so a smaller one is no cause for a warning."""


def concluded(outcome: Outcome, kernel: Kernel, seed: int) -> tuple[bool, Result | None]:
    """Whether all nodes were done; and their errors, unless none has any."""
    if unfinished := sum(not own.done for own in present(outcome.endings).values()):
        warn(
            f"{counted(unfinished, 'node')} had not finished after {outcome.marks[-1]:,} steps, "
            "and the errors do not allow for that; raise steps, or leave it out"
        )
    each = {
        k: own.result_rows
        for k, own in present(outcome.endings).items()
        if own.result_rows is not None
    }
    if not each:
        return not unfinished, None
    statistic, last = Mean(kernel), outcome.trace[-1]
    lacking = ResultRows.undefined(np.zeros((1, len(kernel.degrees))))
    result_rows = ResultRows.joined([each.get(k, lacking) for k in range(len(last))])
    for warning in warnings(statistic, result_rows, None):
        warn(warning)
    bounds = result_rows.numbers.get(BINNING_BOUND, np.zeros(1))
    if (bounds > np.fmax(result_rows.numbers["standard_error"], _HARMLESS_BINNING)).any():
        warn(
            f"so many pairs share a bin that binning may have moved {kernel.name} by up to "
            f"{np.nanmax(bounds):.2g}, which the interval leaves out. Unless their values are "
            "equal too, use finer bins where the values lie"
        )
    axes = GroupAxes({"node": len(last)})
    result = as_result(statistic, result_rows, axes, "gossip", seed, not unfinished)
    return not unfinished, replace(
        result, estimate=axes.labelled("estimate", last.copy(), statistic)
    )

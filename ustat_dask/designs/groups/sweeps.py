"""Which segments of a task are solved together in a sweep, and by which."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..._utils.hashing import combined, numbered
from ..._utils.jit import read_only
from ...inference.statistic import BoundStatistic
from ...samples.rows import Rows, take
from ...samples.values import TINY, Role, can_be_tiny
from ..exact.base import exact_of
from ..policy import CHEAP_NANOSECONDS, Policy
from . import kernel_sweeps
from .segments import Segments, Swept, tuples_in

_PLAN_NANOSECONDS = 2e6


def sweep(
    segments: Segments, policy: Policy, roles: tuple[Role, ...], by_row: bool
) -> tuple[BoundStatistic, Swept | None, np.ndarray]:
    """The calibrated statistic, what was swept, and the segments left to be solved alone.

    A sweep takes every tuple, so it takes the segments for which the policy would do that.
    """
    statistic, wanted = segments.statistic, segments.has_tuples
    if statistic.support.startswith("same"):
        wanted = wanted & _has_comparable(segments, roles.index("label"))
    complete = wanted & policy.design.takes_all(segments.sizes) & (policy.n_tuples is None)
    if not complete.any() or statistic.traits.adapts_to_rows:
        return statistic, None, wanted
    if (numbers := statistic.pilot(np.diff(segments.tops).tolist())) is not None:
        pilot = [take(rows, at) if len(at) else Rows() for rows, at in zip(segments.rows, numbers)]
        statistic = statistic.calibrate(pilot).uncentred()
        segments = replace(segments, statistic=statistic)
    if statistic.traits.adapts_to_rows:
        return statistic, None, wanted
    chosen = complete & ~_are_tiny(segments, roles)
    if (exact := exact_of(statistic)) is None:
        swept, chosen = _of_cheap_ones(segments, chosen)
    else:
        chosen = chosen & exact.takes(segments)
        swept = exact.of_groups(segments, chosen, by_row) if chosen.any() else None
    if swept is not None and swept.conclude is not None:  # it counts on all that it has solved
        chosen = chosen | swept.defined
    return statistic, swept and swept._replace(defined=swept.defined & chosen), wanted & ~chosen


def _of_cheap_ones(segments: Segments, chosen: np.ndarray) -> tuple[Swept | None, np.ndarray]:
    statistic, sizes = segments.statistic, segments.sizes.T.astype(float)
    tuples, pairs = tuples_in(statistic, segments.sizes), statistic.compiled
    if pairs is not None and statistic.support == "all":
        count = sum(
            sizes[a] * (sizes[b] if a != b else (sizes[a] - 1) / 2) for a, b, _ in pairs.terms
        )
        chosen = chosen & (count * pairs.tile_nanoseconds <= CHEAP_NANOSECONDS)
        row_sums = kernel_sweeps.sums_by_tiles(segments, pairs, chosen)
        return kernel_sweeps.sweep_pairs(segments, row_sums, chosen), chosen
    orders = 1 if statistic.symmetric else special.factorial(statistic.degrees).prod()
    # Alone, a kernel of labels skips tuples and one of tiles is faster, which soon pays for a plan.
    most = (
        _PLAN_NANOSECONDS
        if statistic.on_tiles or statistic.support.startswith("same")
        else CHEAP_NANOSECONDS
    )
    chosen = chosen & (tuples * orders * statistic.nanoseconds <= most)
    return kernel_sweeps.sweep_tuples(segments, chosen, tuples) if chosen.any() else None, chosen


def _has_comparable(segments: Segments, field: int) -> np.ndarray:
    _, labels = np.unique(segments.rows[0][field], return_inverse=True)
    both = combined([segments.numbers.astype(np.uint64), labels.astype(np.uint64)])
    distinct = np.bincount(segments.numbers[numbered(read_only(both))[1]], minlength=segments.count)
    enough = 2 if segments.statistic.support == "same and other label" else 1
    return (distinct < segments.sizes[:, 0]) & (distinct >= enough)


def _are_tiny(segments: Segments, roles: tuple[Role, ...]) -> np.ndarray:
    """Where differences may underflow. Only a segment that is solved alone is checked for that."""
    tiny = np.zeros(segments.count, bool)
    for rows, edges in zip(segments.rows, segments.edges):
        filled, widest = np.flatnonzero(np.diff(edges)), np.zeros(segments.count)
        for field, role in zip(rows, roles):
            floats = field.dtype.kind == "f" and can_be_tiny(field.dtype)
            if role in ("number", "vector", "any") and floats and len(field):
                high, low = (end.reduceat(field, edges[filled]) for end in (np.maximum, np.minimum))
                with np.errstate(over="ignore", invalid="ignore"):
                    spread = (high - low).reshape(len(filled), -1).max(axis=1)
                widest[filled] = np.maximum(widest[filled], spread)
        tiny |= (widest > 0) & (widest <= TINY)
    return tiny

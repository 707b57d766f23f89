"""A result for each group, where a group is one segment."""

from dataclasses import replace

import numpy as np

from ..._utils.errors import present
from ...inference.dependence import Dependence, revised
from ...inference.estimate import Estimate, Status
from ...inference.moments import Powers, bessel
from ...inference.result_rows import ResultRows, judged
from ...inference.statistic import BoundStatistic
from ...inference.tails import tails_of
from ...inference.time_order import TimeOrder, serial_error
from ...inference.units import Units, weighed
from ..exact.base import exact_of
from .segments import Segments, Swept, tuples_in


def estimate_from(
    values: np.ndarray, sizes: np.ndarray, tuples: np.ndarray, powers: list[Powers]
) -> Estimate:
    """The estimate of many groups, with the error of independent units."""
    variance, covariance = weighed([(bessel(own.size), own) for own in powers])
    return Estimate(
        value=values,
        data_variance=variance,
        mc_variance=np.zeros(values.shape),
        tails=tails_of(powers),
        n_tuples=tuples,
        n_total=tuples,
        sizes=tuple(sizes.T[:, :, None]),
        rare=np.zeros(values.shape, bool),
        exact=True,
        data_covariance=covariance,
    )


def rows_of_swept(
    statistic: BoundStatistic,
    segments: Segments,
    swept: Swept,
    dependence: Dependence,
    lengths: np.ndarray | None,
) -> tuple[ResultRows, Units]:
    """The results of the defined segments, and their units.

    `lengths` has, for rows in stored order, those of each segment's series.
    """
    defined, sizes = swept.defined, segments.sizes[swept.defined]
    rows = segments.numbers, segments.records["classes"], swept.influence, segments.tags
    used = defined[segments.numbers] & are_units(statistic, swept)

    def units_by(shares: np.ndarray | None) -> Units:
        units = Units(*rows, segments.sizes.shape, shares)
        return (units if used.all() else units.taken(np.flatnonzero(used))).of_groups(defined)

    units = units_by(swept.weights)
    powers = units.powers()
    found = replace(
        estimate_from(swept.values[defined], sizes, tuples_in(statistic, sizes), powers),
        effective_sizes=[np.round(own.weighting.precise, 9) for own in powers if own.weighting],
        counts={name: own[defined] for name, own in (swept.counts or {}).items()},
        noise_floor=np.broadcast_to(swept.noise_floor, swept.values.shape)[defined],
        null_variance=np.broadcast_to(swept.null_variance, swept.values.shape)[defined],
    )
    if swept.variance is not None:
        found = replace(found, data_variance=swept.variance[defined], data_covariance=None)
    status = Status(found.data_variance < found.noise_floor, True)
    if isinstance(dependence, TimeOrder):
        found = revised(found, serial_error(units, dependence, present(lengths)[defined]))
    elif dependence.tagged:
        units = units if swept.shares is None else units_by(swept.shares)
        found = revised(found, dependence.of_units(units))
    if swept.conclude is not None:
        found = swept.conclude(found)
    return judged(statistic, found, status), units


def are_units(statistic: BoundStatistic, swept: Swept) -> np.ndarray | bool:
    """Whether each row is a unit of the error. Where classes are sorted, it needs some weight."""
    exact = exact_of(statistic)
    return swept.weights is None or exact is None or not exact.sorts_classes or swept.weights > 0

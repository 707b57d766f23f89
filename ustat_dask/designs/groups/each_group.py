"""A result for each group, where a group is one segment."""

from dataclasses import replace

import numpy as np

from ..._utils.sums import sums_by
from ...inference.dependence import revised
from ...inference.estimate import Estimate, Status
from ...inference.moments import Powers, bessel
from ...inference.result_rows import ResultRows, judged
from ...inference.statistic import BoundStatistic
from ...inference.time_order import TimeOrder, serial_error
from ...inference.units import Units, cluster_error, tails_of_groups, weighed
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
        tails=tails_of_groups(powers),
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
    time: tuple[TimeOrder, np.ndarray] | None,
) -> tuple[ResultRows, Units | None]:
    """The results of the defined segments; and with clusters, their sums in each.

    `time` has, for rows in time order, the lengths of each segment's series.
    """
    defined, sizes = swept.defined, segments.sizes[swept.defined]
    rows = segments.numbers, segments.records["classes"], swept.influence, segments.tags
    units, weights = Units(*rows, segments.sizes.shape).of_groups(defined), None
    if swept.weights is not None:
        kept = defined[segments.numbers]
        weights, used = swept.weights[kept], (kept & are_units(statistic, swept))[kept]
        if not used.all():
            units, weights = units.taken(used), weights[used]
    powers, worth = units.powers(), None
    if weights is not None:
        steady, worth = _worth(units, weights)
        powers = [own._replace(weighted_size=n) for own, n in zip(powers, steady)]
    found = estimate_from(swept.values[defined], sizes, tuples_in(statistic, sizes), powers)
    counts = {name: own[defined] for name, own in (swept.counts or {}).items()}
    found = replace(found, effective_sizes=worth, counts=counts)
    floor = np.broadcast_to(swept.noise_floor, swept.values.shape)[defined]
    status, together = Status(found.data_variance < floor, True), None
    if time is not None:
        found = revised(statistic, found, serial_error(units, time[0], time[1][defined]))
    elif units.tags is not None:
        found = revised(statistic, found, cluster_error(units, together := units.by_tag()))
    if swept.conclude is not None:
        found = swept.conclude(found)
    return judged(statistic, found, status), together


def are_units(statistic: BoundStatistic, swept: Swept) -> np.ndarray | bool:
    """Whether each row is a unit of the error. Where classes are sorted, it needs some weight."""
    exact = exact_of(statistic)
    return swept.weights is None or exact is None or not exact.sorts_classes or swept.weights > 0


def _worth(units: Units, weights: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Per sample and group, the equally weighted rows whose variance would be as steady, and those
    whose mean would be as precise.
    """
    parts, count = units.parts, units.shape[0] * units.shape[1]
    shares = weights / np.bincount(parts, weights, count)[parts]
    second, fourth = sums_by(parts, np.column_stack([shares**2, shares**4]), count).T
    both = np.array([second**2 / fourth, np.round(1 / second, 9)]).reshape(2, *units.shape, 1)
    steady, precise = both.swapaxes(1, 2)
    return list(steady), list(precise)

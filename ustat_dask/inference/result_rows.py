"""The numbers of a result from a design's estimate, with flags wherever they could mislead."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._utils.errors import BadValue
from .estimate import Estimate, Status, count_tuples
from .flags import Flag, flagged
from .intervals import has_range
from .moments import MOST_COMPARED, diagonal
from .statistic import BoundStatistic
from .tails import Tails, inflation_of

SMALLEST_ROOT = 1e-145
"""Below the square of this, a variance has lost its digits."""
_ROUNDING = 1e-14
_ERRORS_FROM_ZERO = 3
_MOST_TUPLES = 1e300
_OFTEN_ALIKE = (
    "monte_carlo_error",
    "_freedom",
    "_skew",
    "_adjusted_freedom",
    "_trials",
    "_inflation",
    "_null_error",
)
_BESIDE_AN_ERROR = Flag.FEW_CLUSTERS | Flag.TIED | Flag.OPEN
_ALL = slice(None)


class ResultRows(NamedTuple):
    """The results of some groups, which every array has on its first axis. There may be one."""

    numbers: dict[str, np.ndarray]
    """By the field of a Result that they become. The statistics are on their second axis, which
    has one entry where very many agree."""
    counts: dict[str, np.ndarray]
    sizes: np.ndarray
    """Of shape (groups, samples)."""
    tuples: np.ndarray
    """Of shape (groups, 2): those used, and all."""
    warnings: tuple[str, ...] = ()
    units: str = ""

    @classmethod
    def joined(
        cls, parts: Sequence["ResultRows"], order: np.ndarray | slice = _ALL
    ) -> "ResultRows":
        """The groups of all, in this order. The numbers that a part lacks are NaN, its counts 0."""
        if len(parts) == 1 and order is _ALL:
            return parts[0]
        lengths = [len(part.sizes) for part in parts]
        return cls(
            _joined([part.numbers for part in parts], lengths, np.nan, order),
            _joined([part.counts for part in parts], lengths, 0, order),
            np.concatenate([part.sizes for part in parts])[order],
            np.concatenate([np.minimum(part.tuples, _MOST_TUPLES).astype(float) for part in parts])[
                order
            ],
            tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
            next((part.units for part in parts if part.units), ""),
        )

    @classmethod
    def undefined(
        cls, sizes: np.ndarray, counts: dict[str, np.ndarray] | None = None
    ) -> "ResultRows":
        """Rows without numbers, until they are joined with some that tell their shapes."""
        return cls({}, counts or {}, sizes.astype(np.int64), np.zeros((len(sizes), 2)))


def _joined(
    parts: list[dict[str, np.ndarray]], lengths: list[int], gap: float, order: np.ndarray | slice
) -> dict[str, np.ndarray]:
    def part_of(
        name: str, like: np.ndarray, part: dict[str, np.ndarray], length: int
    ) -> np.ndarray:
        if name in part:
            return np.broadcast_to(part[name], (length, *like.shape[1:]))
        if name == "clusters" and length:  # a group without a value may well have some
            return np.full(length, np.nan)
        filling = Flag.UNDEFINED.value if name == "_doubts" else gap
        return np.full((length, *like.shape[1:]), filling, like.dtype)

    examples: dict[str, np.ndarray] = {}
    for part in sorted(parts, key=len, reverse=True):
        for name, own in part.items():
            if name not in examples or own.shape[1:] >= examples[name].shape[1:]:
                examples[name] = own
    joined = {
        name: np.concatenate([part_of(name, like, *own) for own in zip(parts, lengths)])[order]
        for name, like in examples.items()
    }
    if "clusters" in joined and np.isfinite(joined["clusters"]).all():
        joined["clusters"] = joined["clusters"].astype(np.int64)
    return joined


def underflows(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return (value != 0) & (np.abs(value) < SMALLEST_ROOT) & (variance < SMALLEST_ROOT**2)


def judged(statistic: BoundStatistic, found: Estimate, status: Status) -> ResultRows:
    name, (low, high) = statistic.name, statistic.bounds
    if not np.isfinite(found.value).all() or np.isinf(found.data_variance).any():
        raise BadValue(f"{name} overflows float64 on these samples; rescale them")
    data, mc = np.maximum(found.data_variance, 0), found.mc_variance
    vanished = underflows(found.value, data + mc)
    if vanished.any() and math.isinf(high - low):
        raise BadValue(f"{name} underflows float64 on these samples; rescale them")
    if statistic.weighted:  # sums of weights in two orders round apart
        data = np.where(np.sqrt(data) < _ROUNDING * np.abs(found.value), 0.0, data)
    # One tuple's worth of rows shows no variance.
    lone = reduce(np.logical_or, (n == d for n, d in zip(found.sizes, statistic.degrees)))
    data = np.where(vanished | lone, np.nan, data)  # no rescaling would help a tiny chance
    degenerate = status.degenerate & ~np.isnan(data)
    if found.raw_variance is not None:
        data = np.where(degenerate, found.raw_variance, data)
    mc = np.where(found.rare, np.nan, mc)
    error = np.sqrt(data + mc)
    if statistic.traits.degenerate_at_zero:
        degenerate = degenerate | (found.value < _ERRORS_FROM_ZERO * error)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Satterthwaite's rule for the Monte Carlo variance, which may come from few values.
        freedom = np.where(mc > 0, found.mc_freedom * (1 + data / mc) ** 2, np.inf)
    freedom = np.minimum(freedom, found.data_freedom)
    units = zip(found.effective_sizes or found.sizes, statistic.degrees)
    each = [n // d for n, d in units]
    trials = np.choose(statistic.share_of, each) if statistic.share_of else reduce(np.minimum, each)
    if statistic.counted_input is not None:  # as for two samples, the rarer label sets the limit
        positives = np.reshape(found.counts["positives"], np.shape(found.sizes[0]))
        trials = np.minimum(trials, np.minimum(positives, found.sizes[0] - positives))
    tails = _tails(statistic, found)
    adjusted = data * tails.inflation**2
    if found.exact:  # a mean of tuples varies at least as much as if they were independent
        least = found.noise_floor / (4 * len(statistic.slots))
        adjusted = np.where(degenerate, np.maximum(adjusted, least), adjusted)
    flags = found.flags | flagged(Flag.RARE, found.rare) | flagged(Flag.UNDERFLOW, vanished)
    flags |= flagged(Flag.NO_ERROR, np.isnan(error) & (flags & (~_BESIDE_AN_ERROR).value == 0))
    flags |= flagged(Flag.DEGENERATE, degenerate) | _of_the_value(statistic, found.value, error)
    flags |= flagged(Flag.CAPPED, status.cap is not None)
    numbers = {
        "estimate": found.value,
        "standard_error": error,
        "monte_carlo_error": np.sqrt(mc),
        "_freedom": freedom,
        "_skew": tails.skew,
        "_adjusted_freedom": np.minimum(freedom, tails.freedom),
        "_inflation": inflation_of(adjusted + mc, data + mc),
        "_null_error": np.sqrt(
            np.fmax(found.null_variance * found.design_effect, np.zeros(error.shape))
        ),
        "_trials": np.ones(error.shape) * np.maximum(trials, 1.0),
        "_doubts": flags,
        **found.extras,
    }
    if found.data_covariance is not None:
        numbers["_covariance"] = _covariance(found, found.data_covariance, error)
    n_total = found.n_total
    if n_total is None:
        n_total = count_tuples(list(map(int, found.sizes)), statistic.degrees)
    numbers |= {n: own.astype(float, copy=False) for n, own in numbers.items() if n != "_doubts"}
    if error.ndim == 1:
        numbers = {name: own[None] for name, own in numbers.items()}
        tuples = np.array([[found.n_tuples, n_total]], object)  # they may exceed any float
    else:
        tuples = np.column_stack([found.n_tuples, n_total])
    for name in _OFTEN_ALIKE if error.shape[-1] > MOST_COMPARED else ():
        first = numbers[name][:, :1]
        if np.array_equal(numbers[name], np.broadcast_to(first, numbers[name].shape), True):
            numbers[name] = first.copy()
    counts = {name: np.ravel(own) for name, own in found.counts.items()}
    sizes = np.column_stack(found.sizes).astype(np.int64)
    return ResultRows(numbers, counts, sizes, tuples, found.warnings, found.units)


def _tails(statistic: BoundStatistic, found: Estimate) -> Tails:
    tails = Tails(*(np.reshape(own, found.value.shape) for own in found.tails))
    if not has_range(statistic.bounds):
        return tails
    for name in {"positives", "events"} & found.counts.keys():  # the variance rests on these rows
        count = np.reshape(found.counts[name], np.shape(found.sizes[0]))
        tails = tails._replace(range_freedom=np.fmin(tails.range_freedom, np.maximum(count - 1, 2)))
    return tails.of_a_range()


def _of_the_value(statistic: BoundStatistic, value: np.ndarray, error: np.ndarray) -> np.ndarray:
    (low, high), reach = statistic.bounds, _ROUNDING * np.abs(value)
    outside = (value < low) | (value > high)
    at_a_bound = (error == 0) & ((value - reach <= low) | (value + reach >= high)) & ~outside
    flags = flagged(Flag.OUTSIDE, outside) | flagged(Flag.AT_A_BOUND, at_a_bound)
    return flags | flagged(Flag.ALIKE, (value == 0) & (error == 0) & statistic.traits.paired)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _covariance(found: Estimate, data: np.ndarray, error: np.ndarray) -> np.ndarray:
    """A covariance with the correlations that the design saw, and the errors that are reported."""
    if not found.exact:  # an unbiased estimate may give some contrast a negative variance
        unit = np.where(error > 0, error, 1.0)
        units = unit[..., :, None] * unit[..., None, :]
        roots, vectors = np.linalg.eigh(np.nan_to_num(data / units, posinf=0, neginf=0))
        data = (vectors * np.maximum(roots, 0)[..., None, :]) @ vectors.swapaxes(-1, -2) * units
    total = data + found.mc_covariance
    scale = np.where(error == 0, 0.0, error / np.sqrt(diagonal(total)))
    return total * scale[..., :, None] * scale[..., None, :]

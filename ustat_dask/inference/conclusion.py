"""A Result from its rows, with a warning wherever its errors could mislead."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._utils.aliases import Values
from .._utils.messages import counted
from .endpoints import ENDPOINT_NAMES
from .estimate import Estimate, Status
from .estimates import Estimates
from .flags import Flag
from .intervals import has_range
from .non_modal import RARE
from .result import Result
from .result_rows import ResultRows, judged
from .statistic import BoundStatistic


class GroupAxes(NamedTuple):
    """The dimensions along which the groups of some result rows lie."""

    sizes: Mapping[Hashable, int]
    coords: xr.Coordinates | None = None

    def labelled(
        self, name: str, values: np.ndarray, statistic: BoundStatistic | None = None
    ) -> Values:
        """For each group a value, or one for each of the statistic's."""
        own = () if statistic is None else statistic.axes
        if not self.sizes and not own:
            return shaped(values.ravel(), statistic is not None and bool(statistic.shape))
        sizes = dict([*self.sizes.items(), *((dim, len(labels)) for dim, labels in own)])
        if statistic is not None and statistic.shape and not own:
            sizes["statistic"] = statistic.shape[0]
        values = values.reshape(*sizes.values())
        values.flags.writeable = False
        array = xr.DataArray(values, self.coords, list(sizes), name)
        return array.assign_coords({dim: as_labels(labels) for dim, labels in own})


def as_labels(labels: Sequence[Hashable]) -> np.ndarray:
    if len(set(map(type, labels))) > 1 or isinstance(labels[0], tuple):
        return np.fromiter(labels, object)
    return np.asarray(labels)


def shaped(values: np.ndarray, several: bool) -> float | np.ndarray:
    """One statistic's value as a number, or those of several as an array that cannot change."""
    if not several:
        return values[0].item()
    values = values.copy()
    values.flags.writeable = False
    return values


def conclude(
    statistic: BoundStatistic, found: Estimate, status: Status, design: str, seed: int
) -> tuple[Result, list[str]]:
    """The result, and the warnings that go with it."""
    result_rows = judged(statistic, found, status)
    result = as_result(statistic, result_rows, GroupAxes({}), design, seed, status.converged)
    if found.share_that_counts < 1:
        mean = shaped(found.value / found.share_that_counts, bool(statistic.shape))
        result = replace(result, counts={**result.counts, "mean_of_comparable": mean})
    if found.curve is not None:
        result = replace(result, _curve=found.curve)
    return result, [
        *statistic.traits.warnings,
        *warnings(statistic, result_rows, status.cap, status.advice),
    ]


def as_result(
    statistic: BoundStatistic,
    result_rows: ResultRows,
    axes: GroupAxes,
    design: str,
    seed: int,
    converged: bool,
) -> Result:
    """A Result of the rows. Its sizes and tuples are the totals of all groups."""
    numbers, sizes = dict(result_rows.numbers), result_rows.sizes
    covariance = numbers.pop("_covariance", None)
    shape = numbers["estimate"].shape
    fields = {
        name: axes.labelled(name, np.broadcast_to(own, shape), statistic)
        for name, own in numbers.items()
    }
    extras = {name: fields.pop(name) for name in numbers if name not in Estimates.__annotations__}
    endpoints = tuple(extras.pop(name) for name in ENDPOINT_NAMES if name in extras)
    if covariance is not None:
        covariance = _along_the_last(covariance, np.shape(fields["estimate"]))
    counts = {"n": sizes.sum(axis=1)}
    if sizes.shape[1] > 1:
        names = statistic.size_names or [f"n_{k + 1}" for k in range(sizes.shape[1])]
        counts |= zip(names, sizes.T)
    if statistic.tuples_name:
        counts[statistic.tuples_name] = result_rows.tuples[:, 1].astype(np.int64)
    n_tuples, n_total = map(int, result_rows.tuples.sum(axis=0))
    return Result(
        **fields,  # type: ignore[arg-type]
        kernel=statistic.name,
        design=design,
        n_tuples=n_tuples,
        n_total=n_total,
        sizes=tuple(sizes.sum(axis=0).tolist()),
        seed=seed,
        converged=converged,
        approximate=bool((numbers["_doubts"] & Flag.DEGENERATE.value).any()),
        counts={
            name: axes.labelled(name, own) for name, own in (counts | result_rows.counts).items()
        }
        | extras,
        _bounds=statistic.bounds,
        _degenerate_at_zero=statistic.traits.degenerate_at_zero,
        _units=result_rows.units,
        _paired=statistic.traits.paired,
        _subtraction=statistic.subtraction,
        _covariance=covariance,
        _rungs=endpoints,
    )


def _along_the_last(covariance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The covariance along the last dimension alone, for values that lie on two."""
    blocks = covariance.reshape(
        len(covariance), *(covariance.shape[-1] // shape[-1], shape[-1]) * 2
    )
    return np.einsum("gsasb->gsab", blocks).reshape(*shape, -1)


def warnings(
    statistic: BoundStatistic, result_rows: ResultRows, cap: int | None, advice: str = ""
) -> Iterator[str]:
    name, (low, high) = statistic.name, statistic.bounds
    flags = Flag(int(np.bitwise_or.reduce(result_rows.numbers["_doubts"], axis=None)))
    yield from result_rows.warnings
    if Flag.RARE in flags:
        yield (
            f"{name}: fewer than {RARE} of the rows or tuples drawn differ from the commonest "
            "value. So rare an event gives no error bar, and the errors are NaN; raise n_tuples "
            "or use design='complete'."
        )
    if advice:
        yield f"{name}: work stopped before the Monte Carlo error met its aim; {advice}."
    elif cap is not None:
        yield (
            f"{name}: work stopped at its cap of {counted(cap, 'tuple')}, before the "
            "Monte Carlo error met its aim; n_tuples beside tolerance sets another cap."
        )
    if Flag.DEGENERATE in flags:
        yield (
            f"{name} looks degenerate on these samples: its first-order variance is not clearly "
            "positive, as for energy or MMD on equal distributions. The errors are approximate."
        )
    if Flag.OUTSIDE in flags:
        yield (
            f"{name}: the estimate lies outside the kernel's range [{low:g}, {high:g}]. It is left "
            "there, unbiased, and the interval is clipped; design='replacement' stays in range."
        )
    elif Flag.AT_A_BOUND in flags and not has_range(statistic.bounds):
        yield (
            f"{name} is at the bound of its range. The interval is degenerate: its width of 0 "
            "understates the uncertainty."
        )
    if Flag.UNDERFLOW in flags:
        yield f"{name} is so near 0 that its error underflows float64, and is NaN"

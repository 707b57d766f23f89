"""From findings to a Result, with a warning wherever its errors could mislead."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._utils.aliases import Values
from .._utils.messages import counted
from .doubts import Doubt
from .estimate import Estimate, Verdict
from .estimates import Estimates
from .findings import Findings, judged
from .result import Result
from .rungs import RUNG_NAMES
from .statistic import BoundStatistic
from .variety import RARE


class Axes(NamedTuple):
    """The dimensions along which the groups of some findings lie."""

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
    statistic: BoundStatistic, found: Estimate, verdict: Verdict, design: str, seed: int
) -> tuple[Result, list[str]]:
    """The result, and the warnings that go with it."""
    findings = judged(statistic, found, verdict)
    result = as_result(statistic, findings, Axes({}), design, seed, verdict.converged)
    if found.share_that_counts < 1:
        mean = shaped(found.value / found.share_that_counts, bool(statistic.shape))
        result = replace(result, counts={**result.counts, "mean_of_comparable": mean})
    if found.curve is not None:
        result = replace(result, _curve=found.curve)
    return result, [
        *statistic.traits.cautions,
        *cautions(statistic, findings, verdict.cap, verdict.advice),
    ]


def as_result(
    statistic: BoundStatistic,
    findings: Findings,
    axes: Axes,
    design: str,
    seed: int,
    converged: bool,
) -> Result:
    """Its sizes and tuples are the totals of all groups."""
    numbers, sizes = dict(findings.numbers), findings.sizes
    covariance = numbers.pop("_covariance", None)
    shape = numbers["estimate"].shape
    fields = {
        name: axes.labelled(name, np.broadcast_to(own, shape), statistic)
        for name, own in numbers.items()
    }
    extras = {name: fields.pop(name) for name in numbers if name not in Estimates.__annotations__}
    rungs = tuple(extras.pop(name) for name in RUNG_NAMES if name in extras)
    if covariance is not None:
        covariance = _along_the_last(covariance, np.shape(fields["estimate"]))
    counts = {"n": sizes.sum(axis=1)}
    if sizes.shape[1] > 1:
        names = statistic.size_names or [f"n_{k + 1}" for k in range(sizes.shape[1])]
        counts |= zip(names, sizes.T)
    n_tuples, n_total = map(int, findings.tuples.sum(axis=0))
    return Result(
        **fields,  # type: ignore[arg-type]
        kernel=statistic.name,
        design=design,
        n_tuples=n_tuples,
        n_total=n_total,
        sizes=tuple(sizes.sum(axis=0).tolist()),
        seed=seed,
        converged=converged,
        approximate=bool((numbers["_doubts"] & Doubt.DEGENERATE.value).any()),
        counts={name: axes.labelled(name, own) for name, own in (counts | findings.counts).items()}
        | extras,
        _bounds=statistic.bounds,
        _degenerate_at_zero=statistic.traits.degenerate_at_zero,
        _units=findings.units,
        _paired=statistic.traits.paired,
        _subtraction=statistic.subtraction,
        _covariance=covariance,
        _rungs=rungs,
    )


def _along_the_last(covariance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Of values on two dimensions, only those along the last are compared."""
    blocks = covariance.reshape(
        len(covariance), *(covariance.shape[-1] // shape[-1], shape[-1]) * 2
    )
    return np.einsum("gsasb->gsab", blocks).reshape(*shape, -1)


def cautions(
    statistic: BoundStatistic, findings: Findings, cap: int | None, advice: str = ""
) -> Iterator[str]:
    name, (low, high) = statistic.name, statistic.bounds
    doubts = Doubt(int(np.bitwise_or.reduce(findings.numbers["_doubts"], axis=None)))
    yield from findings.cautions
    if Doubt.RARE in doubts:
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
    if Doubt.DEGENERATE in doubts:
        yield (
            f"{name} looks degenerate on these samples: its first-order variance is not clearly "
            "positive, as for energy or MMD on equal distributions. The errors are approximate."
        )
    if Doubt.OUTSIDE in doubts:
        yield (
            f"{name}: the estimate lies outside the kernel's range [{low:g}, {high:g}]. It is left "
            "there, unbiased, and the interval is clipped; design='replacement' stays in range."
        )
    elif Doubt.AT_A_BOUND in doubts and not statistic.meets_its_bounds:
        cure = ""
        if math.isfinite(high - low):
            cure = " The adjusted one, method='adjusted' or --adjusted, allows for that."
        yield (
            f"{name} is at a bound of its range, as under perfect separation. The interval is "
            f"degenerate: its width of 0 understates the uncertainty.{cure}"
        )
    if Doubt.UNDERFLOW in doubts:
        yield f"{name} is so near 0 that its error underflows float64, and is NaN"

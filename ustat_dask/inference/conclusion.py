"""From a design's estimate to a Result, with a warning wherever its errors could mislead."""

import math
from collections.abc import Iterator

import numpy as np

from .._utils.errors import BadValue
from .._utils.messages import counted
from .estimate import Estimate, Verdict, count_tuples
from .result import Result
from .statistic import Statistic
from .variety import RARE

SMALLEST_ROOT = 1e-145
"""Below the square of this, a variance has lost its digits."""
_ROUNDING = 1e-14
_ERRORS_FROM_ZERO = 3


def underflows(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return (value != 0) & (np.abs(value) < SMALLEST_ROOT) & (variance < SMALLEST_ROOT**2)


def shaped(values: np.ndarray, several: bool) -> float | np.ndarray:
    """One statistic's value as a float, or those of several as an array that cannot change."""
    if not several:
        return float(values[0])
    values = values.copy()
    values.flags.writeable = False
    return values


def conclude(
    statistic: Statistic, found: Estimate, verdict: Verdict, design: str, seed: int
) -> tuple[Result, list[str]]:
    """The result, and the warnings that go with it."""
    name, (low, high), several = statistic.name, statistic.bounds, bool(statistic.shape)
    if not np.isfinite(found.value).all() or np.isinf(found.data_variance).any():
        raise BadValue(f"{name} overflows float64 on these samples; rescale them")
    data, mc = np.maximum(found.data_variance, 0), found.mc_variance
    vanished = underflows(found.value, data + mc)
    if vanished.any() and math.isinf(high - low):
        raise BadValue(f"{name} underflows float64 on these samples; rescale them")
    data = np.where(vanished, np.nan, data)  # a chance, which no rescaling would help
    if statistic.weighted:  # sums of weights in two orders round apart
        data = np.where(np.sqrt(data) < _ROUNDING * np.abs(found.value), 0.0, data)
    if any(n == degree for n, degree in zip(found.sizes, statistic.degrees)):
        data = np.full_like(data, np.nan)  # one tuple's worth of rows shows no variance
    degenerate = verdict.degenerate & ~np.isnan(data)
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
    cautions = [*statistic.traits.cautions, *found.cautions]
    cautions += _cautions(statistic, found, verdict, error, degenerate)
    if vanished.any():
        cautions.append(f"{name} is so near 0 that its error underflows float64, and is NaN")
    result = Result(
        estimate=shaped(found.value, several),
        standard_error=shaped(error, several),
        monte_carlo_error=shaped(np.sqrt(mc), several),
        kernel=name,
        design=design,
        n_tuples=found.n_tuples,
        n_total=count_tuples(found.sizes, statistic.degrees),
        sizes=found.sizes,
        seed=seed,
        converged=verdict.converged,
        approximate=bool(degenerate.any()),
        _freedom=shaped(freedom, several),
        _bounds=statistic.bounds,
        _degenerate_at_zero=statistic.traits.degenerate_at_zero,
        _skew=shaped(found.tails.skew, several),
        _adjusted_freedom=shaped(np.minimum(freedom, found.tails.freedom), several),
        _trials=shaped(np.full(len(error), max(min(n // d for n, d in units), 1.0)), several),
        _units=found.units,
    )
    return result, cautions


def _cautions(
    statistic: Statistic,
    found: Estimate,
    verdict: Verdict,
    error: np.ndarray,
    degenerate: np.ndarray,
) -> Iterator[str]:
    name, (low, high) = statistic.name, statistic.bounds
    if found.rare.any():
        yield (
            f"{name}: fewer than {RARE} of the rows or tuples drawn differ from the commonest "
            "value. So rare an event gives no error bar, and the errors are NaN; raise n_tuples "
            "or use design='complete'."
        )
    if verdict.cap is not None:
        yield (
            f"{name}: work stopped at its cap of {counted(verdict.cap, 'tuple')}, before the "
            "Monte Carlo error met its aim; n_tuples beside tolerance sets another cap."
        )
    if degenerate.any():
        yield (
            f"{name} looks degenerate on these samples: its first-order variance is not clearly "
            "positive, as for energy or MMD on equal distributions. The errors are approximate."
        )
    if ((found.value < low) | (found.value > high)).any():
        yield (
            f"{name}: the estimate lies outside the kernel's range [{low:g}, {high:g}]. It is left "
            "there, unbiased, and the interval is clipped; design='replacement' stays in range."
        )
    elif (error == 0).any():
        reach = _ROUNDING * np.abs(found.value)
        at_a_bound = (found.value - reach <= low) | (found.value + reach >= high)
        if (at_a_bound & (error == 0)).any():
            cure = ""
            if math.isfinite(high - low):
                cure = " The adjusted one, confidence_interval(method='adjusted'), allows for that."
            yield (
                f"{name} is at a bound of its range, as under perfect separation. The interval is "
                f"degenerate: its width of 0 understates the uncertainty.{cure}"
            )

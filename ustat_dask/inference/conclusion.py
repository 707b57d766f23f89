"""From a design's estimate to a Result, with a warning wherever its errors could mislead."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils.errors import BadValue
from .._utils.messages import counted
from ..designs.policy import Verdict
from ..designs.scheme import Estimate, Problem
from ..designs.sums import RARE
from .result import Result

SMALLEST_ROOT = 1e-145
"""Below the square of this, a variance has lost its digits."""


def underflows(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return (value != 0) & (np.abs(value) < SMALLEST_ROOT) & (variance < SMALLEST_ROOT**2)


def conclude(
    problem: Problem, design: str, found: Estimate, verdict: Verdict, asked: int | None
) -> tuple[Result, list[str]]:
    """The result, and the warnings that go with it. `asked` is the user's `n_tuples`."""
    kernel = problem.kernel
    if not np.isfinite(found.value).all() or np.isinf(found.data_variance).any():
        raise BadValue(f"{kernel.name} overflows float64 on these samples; rescale them")
    data, mc = np.maximum(found.data_variance, 0), found.mc_variance
    vanished = underflows(found.value, data + mc)
    if vanished.any() and math.isinf(kernel.bounds[1] - kernel.bounds[0]):
        raise BadValue(f"{kernel.name} underflows float64 on these samples; rescale them")
    data = np.where(vanished, np.nan, data)  # a chance, which no rescaling would help
    if any(n == degree for n, degree in zip(problem.sizes, kernel.degrees)):
        data = np.full_like(data, np.nan)  # one tuple's worth of rows shows no spread
    degenerate = verdict.degenerate & ~np.isnan(data)
    if found.raw_variance is not None:
        data = np.where(degenerate, found.raw_variance, data)
    mc = np.where(found.rare, np.nan, mc)
    error = np.sqrt(data + mc)
    if kernel.degenerate_at_zero:
        degenerate = degenerate | (found.value < 3 * error)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Satterthwaite: only the Monte Carlo variance comes from few values.
        freedom = np.where(mc > 0, found.mc_freedom * (1 + data / mc) ** 2, np.inf)
    cautions = [*kernel.cautions, *_cautions(problem, found, verdict, error, degenerate)]
    if vanished.any():
        cautions.append(f"{kernel.name} is so near 0 that its error underflows float64, and is NaN")
    if design == "balanced" and asked is not None and found.n_tuples > 1.25 * asked:
        cautions.append(
            f"balanced lets every row meet its pools, which took "
            f"{counted(found.n_tuples, 'tuple')} instead of the {asked:,} asked for"
        )

    def shaped(values: np.ndarray) -> Any:
        if not kernel.result_shape:
            return float(values[0])
        values = values.copy()
        values.flags.writeable = False
        return values

    result = Result(
        estimate=shaped(found.value),
        standard_error=shaped(error),
        monte_carlo_error=shaped(np.sqrt(mc)),
        kernel=kernel.name,
        design=design,
        n_tuples=found.n_tuples,
        n_total=found.n_tuples if found.classes else problem.n_total,
        sizes=found.classes or problem.sizes,
        seed=problem.seed,
        converged=verdict.converged,
        approximate=bool(degenerate.any()),
        _freedom=shaped(freedom),
        _bounds=kernel.bounds,
        _degenerate_at_zero=kernel.degenerate_at_zero,
    )
    return result, cautions


def _cautions(
    problem: Problem, found: Estimate, verdict: Verdict, error: np.ndarray, degenerate: np.ndarray
) -> Iterator[str]:
    name, (low, high) = problem.kernel.name, problem.kernel.bounds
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
    elif (((found.value == low) | (found.value == high)) & (error == 0)).any():
        yield (
            f"{name} is at a bound of its range, as under perfect separation. The interval is "
            "degenerate: its width of 0 understates the uncertainty."
        )

"""A smooth function of a result's values, with the error that its slopes give it."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .._utils.aliases import PerRow, Values
from .._utils.errors import Undefined
from .._utils.messages import counted
from .axes import Axes
from .endpoints import CARRIED_LEVELS, LEVELS
from .estimates import Estimates
from .families import kept_covariance
from .flags import Flag, flagged
from .intervals import Method

OfValues = Callable[..., ArrayLike | Mapping[str, ArrayLike]]
_STEP, _LEAST_STEP = 1e-3, 1e-8
"""As shares of the standard error, and of the estimate."""
_KEPT = (
    "design",
    "n_tuples",
    "n_total",
    "sizes",
    "seed",
    "converged",
    "approximate",
    "_units",
    "_group_dim",
    "_omitted",
)
_UNKNOWN_BETWEEN_GROUPS = "after apply, groups that share clusters can no longer be compared"
_NOT_INHERITED = Flag.OUTSIDE | Flag.ALIKE


class _Function:
    """A user's function, from values of shape (rows, inputs) to values of shape (rows, outputs)."""

    def __init__(self, function: OfValues, inputs: int, on_arrays: bool) -> None:
        self.function, self.on_arrays, self.several = function, on_arrays, False
        self.names: list[str] = []
        try:
            with suppress(ValueError):  # some built-in functions have no signature
                inspect.signature(function).bind(*range(inputs))
            fits = getattr(function, "nin", inputs) == inputs
        except TypeError:
            fits = False
        if not fits:
            raise TypeError(
                f"this result has {counted(inputs, 'value')}, so apply needs a function of "
                f"{counted(inputs, 'argument')}"
            )

    @np.errstate(all="ignore")
    def __call__(self, values: np.ndarray) -> np.ndarray:
        returned = self.function(*(values.T if self.on_arrays else values[0]))
        if isinstance(returned, Mapping):
            self.names, returned = list(returned), np.array(list(returned.values()))
        self.several = isinstance(returned, tuple | list) or np.ndim(returned) > self.on_arrays
        found = np.array(returned if self.several else [returned], float)
        if found.shape[1:] != (len(values),) * self.on_arrays:
            raise ValueError("the function of apply must return one value, or a tuple of them")
        self.outputs = len(found)
        return found.reshape(len(found), -1).T

    def or_nan(self, values: np.ndarray) -> np.ndarray:
        """The function's values. One of plain numbers may raise outside its domain."""
        try:
            return self(values)
        except (ValueError, ArithmeticError):
            return np.full((len(values), self.outputs), np.nan)


def applied(result: Estimates, function: OfValues, name: str | None) -> Estimates:
    axes = Axes(result)
    inputs = 1 if axes.value_dim is None else axes.shape[-1]
    outer = (
        axes.estimate
        if axes.value_dim is None
        else axes.estimate[..., 0].drop_vars(axes.value_dim, errors="ignore")
    )

    def by_row(values: Values) -> np.ndarray:
        return axes.flat(values).reshape(-1, inputs)

    values, errors = by_row(result.estimate), by_row(result.standard_error)
    call = _Function(function, inputs, outer.ndim > 0)
    found, slopes = call(values), _slopes(call, values, errors)
    if not outer.ndim and not np.isfinite(found).all() and not call.names:
        raise Undefined(f"the function of apply is not finite at {values[0].tolist()}")
    given = errors[:, :, None] ** 2 if inputs == 1 else kept_covariance(result, axes)
    used, unknown = slopes != 0, np.isnan(errors)[:, None]
    with np.errstate(invalid="ignore"):
        covariance = (
            slopes @ np.nan_to_num(given.reshape(-1, inputs, inputs)) @ slopes.swapaxes(1, 2)
        )
    error = np.sqrt(np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0))
    error = np.where((used & unknown).any(axis=2) | ~np.isfinite(found + error), np.nan, error)
    with np.errstate(invalid="ignore"):
        drawn = np.where(used, abs(slopes) * by_row(result.monte_carlo_error)[:, None], 0).sum(2)

    def least(values: Values) -> np.ndarray:
        return np.where(used, by_row(values)[:, None], math.inf).min(axis=2)

    def labelled(values: np.ndarray) -> Values:
        if not outer.ndim and not call.names:
            return values[0] if call.several else values.item()
        dims, own = (
            (*outer.dims, "statistic")[: outer.ndim + call.several],
            values.reshape(*outer.shape, -1),
        )
        array = xr.DataArray(own if call.several else own[..., 0], outer.coords, dims)
        return array.assign_coords(statistic=call.names) if call.names else array

    flags = np.bitwise_or.reduce(by_row(result._doubts).astype(np.uint16)[:, None] * used, axis=2)
    flags = flags & (~_NOT_INHERITED).value | flagged(Flag.UNDEFINED, ~np.isfinite(found))
    # With one value behind it, a function keeps that value's skew.
    skews = by_row(result._skew)[:, None]
    skew = np.where(used, np.sign(slopes) * skews, 0).sum(axis=2) * (used.sum(axis=2) == 1)
    inflation = np.where(used, by_row(result._inflation)[:, None], 1).max(axis=2)
    by_slopes = Estimates(
        **{own: getattr(result, own) for own in _KEPT},
        influence=None if outer.ndim else _influence(result.influence, slopes[0], call.several),
        kernel=name or f"{_name_of(function)}({result.kernel})",
        estimate=labelled(np.where(np.isfinite(found), found, np.nan)),
        standard_error=labelled(error),
        monte_carlo_error=labelled(np.minimum(drawn, error)),
        counts={
            n: own
            for n, own in result.counts.items()
            if _fits(own, outer) and n != "mean_of_comparable"
        },
        _freedom=labelled(least(result._freedom)),
        _adjusted_freedom=labelled(least(result._adjusted_freedom)),
        _skew=labelled(skew),
        _inflation=labelled(inflation),
        _doubts=labelled(flags),
        _covariance=covariance.reshape(*outer.shape, *covariance.shape[1:])
        if call.several
        else None,
        _group_correlation=None if result._group_correlation is None else _UNKNOWN_BETWEEN_GROUPS,
    )
    if inputs > 1 and (used.sum(axis=2) != 1).any():
        return by_slopes
    levels = LEVELS if result._rungs else CARRIED_LEVELS
    ends = np.array([[call.or_nan(by_row(end)) for end in side] for side in _ends(result, levels)])
    otherwise = np.array(_ends(by_slopes, levels)).reshape(ends.shape)
    carried = tuple(map(labelled, _carried(found, ends, otherwise, levels <= 0.95)))
    return replace(by_slopes, **{"_rungs" if result._rungs else "_carried": carried})  # type: ignore[arg-type]


def _influence(
    given: PerRow | tuple[PerRow, ...] | None, slopes: np.ndarray, several: bool
) -> PerRow | tuple[PerRow, ...] | None:
    def moved(values: PerRow) -> PerRow:
        found = values.reshape(len(values), -1) @ np.nan_to_num(slopes.T, posinf=0, neginf=0)
        return found if several else found[:, 0]

    if isinstance(given, tuple):
        return tuple(map(moved, given))
    return None if given is None else moved(given)


def _ends(result: Estimates, levels: np.ndarray) -> list[tuple[Values, ...]]:
    """The low ends at each level, and the high ones. A quantile's are adjusted when read."""
    method: Method = "normal" if levels is LEVELS else "adjusted"
    return list(zip(*(result.confidence_interval(own, method) for own in levels.tolist())))


@np.errstate(invalid="ignore")
def _carried(
    values: np.ndarray, ends: np.ndarray, otherwise: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """The ends that a function gives, where it is monotone over the `usual` levels.

    They have the shape (sides, levels, rows, outputs). Past the function's domain they are endless.
    """
    falls = np.fmax(ends[0, 0] - values, values - ends[1, 0]) > 0
    signs = np.reshape([-1, 1], (2, 1, 1, 1))
    outwards = signs * np.where(falls, ends[::-1], ends)
    outwards = np.where(np.isnan(outwards), np.inf, outwards)
    farthest = np.maximum(np.maximum.accumulate(outwards, axis=1), signs * values)
    monotone = (outwards == farthest)[:, usual].all(axis=(0, 1))
    return np.where(monotone, signs * farthest, otherwise).reshape(-1, *values.shape)


def _slopes(call: _Function, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The function's slopes, of shape (rows, outputs, inputs), by central differences."""
    steps = np.fmax(_STEP * errors, _LEAST_STEP * np.abs(values))
    steps, slopes = np.where(steps > 0, steps, _LEAST_STEP), []
    for j, unit in enumerate(np.eye(values.shape[1])):
        up, down = (values + sign * steps * unit for sign in (1, -1))
        with np.errstate(invalid="ignore"):
            slopes.append((call(up) - call(down)) / (up - down)[:, j, None])
    return np.stack(slopes, axis=-1)


def _name_of(function: OfValues) -> str:
    return getattr(function, "__name__", "f").replace("<lambda>", "f")


def _fits(counts: Values, outer: xr.DataArray) -> bool:
    return set(getattr(counts, "dims", range(np.ndim(counts)))) <= set(outer.dims)

"""The columns that a result's frame, Dataset and printed table share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._utils.aliases import Values
from .axes import Axes
from .estimates import Estimates, Interval
from .flags import Flag, flagged, notes
from .intervals import Method

NO_TEST = "an error of 0 gives no test"

_VISIBLE_SHIFT = 0.05
"""Views add the adjusted interval if an end moves by this share of the normal one's width."""
PER_ESTIMATE = (
    *("estimate", "standard_error", "monte_carlo_error"),
    *("_freedom", "_skew", "_adjusted_freedom", "_trials", "_doubts"),
)


def is_sampled(result: Estimates) -> bool:
    return result.design != "complete" or bool((np.asarray(result.monte_carlo_error) > 0).any())


def counts_of(result: Estimates) -> Mapping[str, Values]:
    return result.counts or {"n": sum(result.sizes)}


def flattened(result: Estimates, axes: Axes, positions: np.ndarray | None = None) -> Estimates:
    """The result with plain arrays of one axis: all of its rows, or those at the positions."""
    held = {name: getattr(result, name) for name in (*PER_ESTIMATE, *result._also_per_estimate)}
    arrays = {name: axes.flat(own, positions) for name, own in held.items() if own is not None}
    counts = {name: axes.flat(own, positions) for name, own in counts_of(result).items()}
    flags = arrays["_doubts"].astype(np.uint16)
    if not result.counts and not np.any(result._doubts):  # it has only the flags of the whole run
        flags |= flagged(Flag.CAPPED, not result.converged)
        flags |= flagged(Flag.DEGENERATE, result.approximate)
    arrays["_doubts"] = flags | flagged(Flag.UNDEFINED, np.isnan(arrays["estimate"]))
    endpoints = tuple(axes.flat(own, positions) for own in result._rungs)
    return replace(result, counts=counts, _rungs=endpoints, **arrays)  # type: ignore[arg-type]


def columns_of(
    result: Estimates, axes: Axes, level: float, method: Method
) -> dict[str, np.ndarray]:
    rows = flattened(result, axes)
    interval = rows.confidence_interval(level, method)
    columns = {
        "estimate": rows.estimate,
        "standard_error": rows.standard_error,
        "low": interval.low,
        "high": interval.high,
        **{name: _whole(np.asarray(own)) for name, own in rows.counts.items()},
    }
    if is_sampled(result):
        columns["monte_carlo_error"] = rows.monte_carlo_error
    if result._paired:
        columns["pvalue"] = pvalues(rows, method)
    skewed = method == "normal" and normal_misleads(rows, interval, level)
    columns["note"] = row_notes(rows, method, skewed)
    return {name: np.asarray(column) for name, column in columns.items()}


def normal_misleads(result: Estimates, normal: Interval, level: float = 0.95) -> np.ndarray:
    """For each estimate, whether the adjusted interval differs visibly."""
    if result._skew is None:
        return np.zeros(np.shape(result.estimate), bool)
    ends, adjusted = np.array(normal), np.array(result.confidence_interval(level, "adjusted"))
    return (np.abs(adjusted - ends) > _VISIBLE_SHIFT * (ends[1] - ends[0])).any(axis=0)


def pvalues(rows: Estimates, method: Method) -> np.ndarray:
    """The p-values of no difference, for flattened rows."""
    untested = has(rows._doubts, Flag.ALIKE) | _lacks_a_test(rows, method)
    return np.where(untested, np.nan, rows.test(0, method=method).pvalue)


def row_notes(rows: Estimates, method: Method, skewed: np.ndarray | bool = False) -> np.ndarray:
    flags = np.asarray(rows._doubts)
    # Any other doubt but a cap on the work already warns against the interval.
    trusted = ~has(flags, ~Flag.CAPPED)
    untested = _lacks_a_test(rows, method) & ~has(flags, Flag.ALIKE)
    texts = notes(flags | flagged(Flag.SKEWED, skewed & trusted & ~untested))
    return with_note(texts, NO_TEST, untested)


def has(flags: Values, any_of: Flag) -> np.ndarray:
    return np.asarray(flags) & any_of.value != 0


def with_note(texts: np.ndarray, note: str, where: np.ndarray) -> np.ndarray:
    texts[where & (texts != "")] += "; "
    texts[where] += note
    return texts


def _lacks_a_test(rows: Estimates, method: Method) -> np.ndarray:
    """The normal test would call any difference with an error of 0 certain."""
    bounded = np.isfinite(rows._bounds).all()
    adjusts = method == "adjusted" and bounded
    return (np.asarray(rows.standard_error) == 0) & (rows._paired and not adjusts)


def _whole(counts: np.ndarray) -> np.ndarray:
    """Integers, unless some are missing, weighted or past int64."""
    if counts.dtype.kind == "i":
        return counts.astype(np.int64, copy=False)
    counts = counts.astype(float)
    return counts.astype(np.int64) if are_whole(counts) else counts


def are_whole(counts: np.ndarray) -> bool:
    return bool(((counts == np.rint(counts)) & (counts < 2.0**63)).all())

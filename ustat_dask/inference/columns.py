"""The columns that a result's frame, Dataset and printed table share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._utils.aliases import Values
from .axes import Axes
from .estimates import Estimates
from .flags import Flag, flagged, notes
from .intervals import Method, has_range

NO_TEST = "an error of 0 gives no test"

PER_ESTIMATE = (
    *("estimate", "standard_error", "monte_carlo_error"),
    *("_freedom", "_skew", "_adjusted_freedom", "_trials", "_inflation", "_null_error", "_doubts"),
    "_is_ratio",
)


def is_sampled(result: Estimates) -> bool:
    """The error of a digest holds its thinning, but cannot tell that apart."""
    drawn = result.design not in ("complete", "digest")
    return drawn or bool((np.asarray(result.monte_carlo_error) > 0).any())


def counts_of(result: Estimates) -> Mapping[str, Values]:
    return result.counts or {"n": sum(result.sizes)}


def flattened(result: Estimates, axes: Axes, positions: np.ndarray | None = None) -> Estimates:
    """The result with plain arrays of one axis: all of its rows, or those at the positions."""
    held = {name: getattr(result, name) for name in (*PER_ESTIMATE, *result._also_per_estimate)}
    arrays = {name: axes.flat(own, positions) for name, own in held.items()}
    counts = {name: axes.flat(own, positions) for name, own in counts_of(result).items()}
    flags = arrays["_doubts"].astype(np.uint16)
    if not result.counts and not np.any(result._doubts):  # it has only the flags of the whole run
        flags |= flagged(Flag.CAPPED, not result.converged)
        flags |= flagged(Flag.DEGENERATE, result.approximate)
    arrays["_doubts"] = flags | flagged(Flag.UNDEFINED, np.isnan(arrays["estimate"]))
    rungs, carried = (
        tuple(axes.flat(own, positions) for own in ends)
        for ends in (result._rungs, result._carried)
    )
    return replace(result, counts=counts, _rungs=rungs, _carried=carried, **arrays)  # type: ignore[arg-type]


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
    if np.any(rows._is_ratio):
        columns["null"] = np.asarray(rows._is_ratio, float)
    columns["note"] = row_notes(rows, method)
    return {name: np.asarray(column) for name, column in columns.items()}


def pvalues(rows: Estimates, method: Method) -> np.ndarray:
    """The p-values of no difference, for flattened rows."""
    untested = has(rows._doubts, Flag.ALIKE) | _lacks_a_test(rows, method)
    return np.where(
        untested, np.nan, rows.test(np.asarray(rows._is_ratio, float), method=method).pvalue
    )


def row_notes(rows: Estimates, method: Method) -> np.ndarray:
    flags = np.asarray(rows._doubts)
    return with_note(notes(flags), NO_TEST, _lacks_a_test(rows, method) & ~has(flags, Flag.ALIKE))


def has(flags: Values, any_of: Flag) -> np.ndarray:
    return np.asarray(flags) & any_of.value != 0


def with_note(texts: np.ndarray, note: str, where: np.ndarray) -> np.ndarray:
    texts[where & (texts != "")] += "; "
    texts[where] += note
    return texts


def _lacks_a_test(rows: Estimates, method: Method) -> np.ndarray:
    """The normal test would call any difference with an error of 0 certain."""
    adjusts = method == "adjusted" and has_range(rows._bounds)
    return (np.asarray(rows.standard_error) == 0) & (rows._paired and not adjusts)


def _whole(counts: np.ndarray) -> np.ndarray:
    """Integers, unless some are missing, weighted or past int64."""
    if counts.dtype.kind == "i":
        return counts.astype(np.int64, copy=False)
    counts = counts.astype(float)
    return counts.astype(np.int64) if are_whole(counts) else counts


def are_whole(counts: np.ndarray) -> bool:
    return bool(((counts == np.rint(counts)) & (counts < 2.0**63)).all())

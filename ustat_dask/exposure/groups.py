"""A question for each group of consumers, and how the groups' answers depend on each other."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import xarray as xr

from ..inference.columns import PER_ESTIMATE
from ..inference.flags import Flag, flagged
from ..samples.labels import SEVERAL_KEYS
from ..statistics.keys import check_group_names
from .data import Data
from .distinct_keys import groups_of
from .result import ExposureResult, ExposureTable
from .survey import with_groups

_ROUNDS_A_GROUP = 10_000
"""Each group draws from streams of its own, so that their Monte Carlo errors are independent."""

Answer = Callable[[Data, int], ExposureResult]
"""From the data, and the number of the first round of draws."""


class Groups(NamedTuple):
    index: pd.Index  # type: ignore[assignment]
    data: list[Data]

    @classmethod
    def of(cls, data: Data, keys: Mapping[Hashable, object]) -> "Groups":
        check_group_names(list(keys), (), ("limit", "q", "food"))
        whole = replace(data, survey=with_groups(data.survey, keys))
        index, labels = groups_of(whole.counted, data.progress)
        each = [
            replace(
                whole,
                survey=replace(whole.counted, group=label),
                shared_dependence=whole.dependence,
                name=f"the group {name!r}",
            )
            for name, label in zip(index.tolist(), labels)
        ]
        return cls(index, each)

    def answered(self, answer: Answer) -> ExposureTable:
        results = [answer(own, _ROUNDS_A_GROUP * k) for k, own in enumerate(self.data, 1)]
        return as_table(results, self.index)


def as_table(results: Sequence[ExposureResult], groups: pd.Index | None = None) -> ExposureTable:
    """The results as one, with labels for any groups, and then the limits, quantiles or foods."""
    first, coords, dim = results[0], xr.Coordinates(), None
    if isinstance(groups, pd.MultiIndex):
        coords = xr.Coordinates.from_pandas_multiindex(groups, dim := SEVERAL_KEYS)
    elif groups is not None:
        coords = xr.Coordinates({(dim := groups.name): groups})  # type: ignore[assignment]
    counts = [own.sizes[0] for own in results]
    consumers = counts[0] if dim is None else xr.DataArray(counts, coords, dim, "n")
    dims = [] if dim is None else [dim]
    if first._points is not None:
        coords, dims = coords.assign(dict([first._points])), [*dims, first._points[0]]

    def stacked(name: str, each: Sequence[object]) -> xr.DataArray:
        values = np.array([np.broadcast_to(own, np.shape(first.estimate)) for own in each])  # type: ignore[call-overload]
        return xr.DataArray(values[0] if dim is None else values, coords, dims, name)

    numbers = {
        name: stacked(name, [getattr(own, name) for own in results])
        for name in (*PER_ESTIMATE, *first._also_per_estimate)
    }
    numbers["_doubts"] |= stacked("", [flagged(Flag.CAPPED, not own.converged) for own in results])
    drawn = [own for own in results if own.design != "complete"] or [first]
    facts: dict[str, Any] = {
        "design": drawn[0].design,
        "seed": drawn[0].seed,
        "n_tuples": sum(own.n_tuples for own in results),
        "n_total": sum(own.n_total for own in results),
        "sizes": (sum(counts), *first.sizes[1:]),
        "converged": all(own.converged for own in results),
        "approximate": any(own.approximate for own in results),
        "counts": {"n": consumers},
        "_group_dim": dim,
        "_group_correlation": _correlation(results, clustered=bool(first._units)),
    }
    if len({own._units for own in results}) > 1:
        facts["_units"] = "clusters" if "cluster" in first._units else "consumers in strata"
    return ExposureTable(**{**vars(first), **numbers, **facts}, _parts=tuple(results))


def naturally_sorted(result: ExposureResult) -> ExposureResult:
    """The result with groups such as the ages 0-2, 3-9 and 10-17 in the order of their numbers."""
    if not isinstance(result, ExposureTable) or result._group_dim is None:
        return result
    groups = cast(xr.DataArray, result.estimate).get_index(result._group_dim)
    several = (
        groups
        if isinstance(groups, pd.MultiIndex)
        else pd.MultiIndex([groups], [range(len(groups))])
    )
    ranks = [_ranks(level)[codes] for level, codes in zip(several.levels, several.codes)]
    order = np.lexsort(ranks[::-1])
    return as_table([result._parts[at] for at in order], groups[order])


def _ranks(labels: pd.Index) -> np.ndarray:
    """The natural rank of each label. Only text in alphabetical order moves; categories stay."""
    if labels.inferred_type != "string" or not labels.is_monotonic_increasing:
        return np.arange(len(labels))

    def key(at: int) -> list[str | float]:
        parts = re.split(r"(\d+(?:\.\d+)?)", labels[at].lstrip("<>=\u2264\u2265[( "))
        return [float(part) if place % 2 else part for place, part in enumerate(parts)]

    return np.argsort(sorted(range(len(labels)), key=key))


@np.errstate(divide="ignore", invalid="ignore")
def _correlation(results: Sequence[ExposureResult], clustered: bool) -> np.ndarray:
    """The groups' correlations, of shape (groups, groups, values), by measurements and clusters."""
    links = np.array([own._links for own in results])
    covariance = np.einsum("aus,bus->abs", links, links, optimize=True)
    # The noise of a draw must not let it exceed what the shared sources give each group.
    shared = np.sqrt([np.nansum(own._variances[1 - clustered : -1], axis=0) for own in results])
    most = shared[:, None] * shared
    errors = np.array([np.ravel(own.standard_error) for own in results])
    return np.clip(covariance, -most, most) / (errors[:, None] * errors)

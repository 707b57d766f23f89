"""The outcomes of all tasks as one Result, with its warnings."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..._utils.aliases import Values
from ..._utils.errors import PastLimit, Undefined, present
from ..._utils.hashing import places_in
from ..._utils.messages import counted
from ...inference.conclusion import GroupAxes, as_result, warnings
from ...inference.flags import Flag
from ...inference.group_covariance import MOST_COMPARED_GROUPS, GroupCovariance
from ...inference.result import Result
from ...inference.result_rows import ResultRows
from ...inference.time_order import TimeOrder
from ...samples.cells import Cells
from ...samples.grid import MAX_CELLS
from ...samples.keys import Labels
from ...samples.labels import SEVERAL_KEYS, group_index
from ...samples.sample import Sample
from .results import GroupResults, Remarks
from .scheme import Grouping

_FEW_STRATA = 10


class Places(NamedTuple):
    """Where the groups stand in the result."""

    tags: np.ndarray
    places: np.ndarray
    cells: Cells | None
    labels: pd.Index | None

    @classmethod
    def of(cls, results: GroupResults, sample: Sample) -> "Places":
        cells = sample.grid and sample.grid.cells
        if cells is None and not sample.groupby:
            return cls(np.zeros(1, np.uint64), np.zeros(1, int), None, None)
        if not any(len(own.tags) for own in results.labels):
            raise Undefined("no row has a group: every key is missing")
        tags, _, columns = Labels.joined(results.labels)
        places, index = np.zeros(len(tags), np.int64), None
        if sample.groupby:
            places, index = group_index(columns[cells is not None :], sample.keys, sample.groupby)
        if cells is not None:
            count = 1 if index is None else len(index)
            if cells.size * count > MAX_CELLS:
                raise PastLimit(
                    f"{cells.size:,} cells of {count:,} groups are past the limit of {MAX_CELLS:,}"
                )
            places = places + columns[0].astype(np.int64) * count
        return cls(tags, places, cells, index)

    @property
    def groups(self) -> int:
        """The number of groups in each cell."""
        return 1 if self.labels is None else len(self.labels)

    @property
    def size(self) -> int:
        return self.groups * (1 if self.cells is None else self.cells.size)

    @property
    def group_dim(self) -> Hashable:
        if isinstance(self.labels, pd.MultiIndex):
            return SEVERAL_KEYS
        return None if self.labels is None else self.labels.name

    @property
    def noun(self) -> str:
        return "cell" if self.labels is None else "group"

    def axes(self) -> GroupAxes:
        sizes, coords = {}, xr.Coordinates()
        if self.cells is not None:
            sizes, coords = (
                dict(zip(self.cells.dims, self.cells.shape)),
                xr.Coordinates(self.cells.coords),
            )
        if isinstance(self.labels, pd.MultiIndex):
            coords = coords.assign(xr.Coordinates.from_pandas_multiindex(self.labels, SEVERAL_KEYS))
        elif self.labels is not None:
            coords = coords.assign({self.group_dim: self.labels})
        return GroupAxes(
            sizes if self.labels is None else sizes | {self.group_dim: self.groups}, coords
        )

    def name(self, place: int) -> str:
        cell, group = divmod(place, self.groups)
        parts = [] if self.cells is None else [self.cells.name(cell)]
        if self.labels is not None:
            values = self.labels[group] if self.labels.nlevels > 1 else (self.labels[group],)
            parts += [f"{key}={value}" for key, value in zip(self.labels.names, values)]
        return ", ".join(parts)

    def of_tags(self, tags: np.ndarray) -> np.ndarray:
        return self.places[places_in(self.tags, tags)]

    def counts(self, name: str, tags: np.ndarray, counts: np.ndarray) -> Values:
        """The counts of some groups, with 0 for the others."""
        spread = np.zeros(self.size, np.int64)
        spread[self.of_tags(tags)] = counts
        return self.axes().labelled(name, spread)


def reported(
    grouping: Grouping, results: GroupResults, places: Places, seed: int
) -> tuple[Result, list[str]]:
    spread = grouping.finished(results.pooled)
    remarks, classes = results.pooled.remarks, len(grouping.statistic.degrees)
    failure = partial(_first_failure, results, places)
    if (statistic := remarks.statistic) is None:
        noun = "group" if grouping.averaging else places.noun
        raise Undefined(f"no {noun} has a value{failure()}")
    tables = [*results.tables, *spread.tables]
    tags = np.concatenate([np.zeros(0, np.uint64), *(own.tags for own in tables)])
    rows = np.full(places.size, len(tags))
    rows[places.of_tags(tags)] = np.arange(len(tags))
    without_rows = ResultRows.undefined(np.zeros((1, classes)))
    result_rows = ResultRows.joined([*(own.result_rows for own in tables), without_rows], rows)
    result_rows = result_rows._replace(warnings=(), units=_units(grouping, result_rows))
    result = as_result(
        statistic, result_rows, places.axes(), remarks.design[1], seed, remarks.converged
    )
    if places.cells is not None:
        fullest = np.argmax(result_rows.tuples[:, 0])
        n_tuples, n_total = map(int, result_rows.tuples[fullest])
        result = replace(
            result,
            n_tuples=n_tuples,
            n_total=n_total,
            sizes=tuple(result_rows.sizes[fullest].tolist()),
        )
    if places.labels is not None:
        correlation = _correlation(grouping, places, spread.pooled.covariances)
        result = replace(result, _group_dim=places.group_dim, _group_correlation=correlation)
    return result, list(_warnings(grouping, result_rows, remarks, places, failure))


def _first_failure(results: GroupResults, places: Places) -> str:
    """Where and why the statistic is undefined, to end a message."""
    failures = results.pooled.remarks.failures
    tags = np.array([tag for tag, _ in failures], np.uint64)
    found = (
        [*zip(places.of_tags(tags).tolist(), (reason for _, reason in failures))]
        if failures
        else []
    )
    place, reason = min(found, default=(None, "no row is left"))
    if place is None:  # a group without rows reaches no task
        solved = [table.tags for table in results.tables]
        solved.append(np.array(list(results.pooled.spread), np.uint64))
        reached = np.zeros(places.size, bool)
        reached[places.of_tags(np.concatenate(solved))] = True
        place = int(reached.argmin())
    name = places.name(place)
    return f"; at {name}: {reason}" if name else f"; in the first, {reason}"


def _units(grouping: Grouping, result_rows: ResultRows) -> str:
    """What the errors take to be independent."""
    if grouping.tag in ("position", "time"):
        of_strata = grouping.averaging and grouping.averaging.units != "rows"
        return "groups in time order" if of_strata else TimeOrder.description
    if grouping.tag == "crossed":
        return "crossed clusters"
    units = grouping.averaging.units if grouping.averaging else "clusters" if grouping.tag else None
    if units in (None, "rows"):
        return "" if units is None else "the rows of fixed groups"
    noun, counts = ("cluster", "clusters") if units == "clusters" else ("group", "groups_used")
    count, *others = result_rows.counts.get(counts, [np.nan])[:2]
    return f"{noun}s" if others or np.isnan(count) else counted(int(count), noun)


def _correlation(
    grouping: Grouping, places: Places, covariances: GroupCovariance | None
) -> np.ndarray | str | None:
    if grouping.tag == "crossed":
        return (
            "with crossed clusters, groups depend on each other in ways that were not measured; to "
            "compare them, pass one of the two ids as cluster"
        )
    if grouping.tag in ("position", "time"):
        return (
            "with serial, groups may depend on each other in ways that were not measured; to "
            "compare them, pass stretches of time, such as weeks, as cluster"
        )
    if grouping.averaging.units == "rows" if grouping.averaging else grouping.tag is None:
        return None
    if covariances is None or places.groups > MOST_COMPARED_GROUPS:
        return (
            "groups that may share clusters can be compared only if they are at most "
            f"{MOST_COMPARED_GROUPS}, and not on a grid"
        )
    return covariances.correlation(places.tags[np.argsort(places.places)])


def _warnings(
    grouping: Grouping,
    result_rows: ResultRows,
    remarks: Remarks,
    places: Places,
    failure: Callable[[], str],
) -> Iterator[str]:
    flags, several = (
        result_rows.numbers["_doubts"],
        places.cells is not None or places.labels is not None,
    )
    statistic, units = present(remarks.statistic), grouping.averaging and grouping.averaging.units
    own = [
        *statistic.traits.warnings,
        *remarks.warnings,
        *warnings(statistic, result_rows, remarks.cap),
    ]
    if (flags & Flag.ONE_CLUSTER.value).any():
        own.append(
            "only one group of within has a value, so the errors are NaN; cluster=False takes its "
            "rows as the units"
            if units == "strata"
            else "a sample or class lies in one cluster, so its errors are NaN"
        )
    used = result_rows.counts.get("groups_used", np.zeros(0))
    if units == "strata" and ((used > 1) & (used < _FEW_STRATA)).any():
        own.append(
            f"the error comes from the spread of fewer than {_FEW_STRATA} groups of within, as if "
            "they were a sample of many; if they are fixed, as strata are, pass cluster=False"
        )
    if units == "rows" and (flags & Flag.NO_ERROR.value).any():
        own.append(
            "a fixed group has too few rows for an error of its own, so the errors are NaN; "
            "average='tuples' needs none"
        )
    yield from (
        f"in some {places.noun}s, {text}" if several else text for text in dict.fromkeys(own)
    )
    if undefined := np.count_nonzero(flags[:, 0] & Flag.UNDEFINED.value):
        count = counted(int(undefined), places.noun)
        yield f"the statistic is undefined, and NaN, in {count}{failure()}"

"""A run with `groupby`, `within` or `preserve_dims`."""

import copy
import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr
from dask.task_spec import List

from .._utils import memory
from .._utils.aliases import PerRow
from .._utils.errors import Undefined, present
from .._utils.messages import counted
from .._utils.views import Lines
from ..designs import policy as policies
from ..designs.binned.groups import MOST_GROUPS
from ..designs.exact.base import exact_of
from ..designs.groups.averaging import Average, Averaging, UnitKind
from ..designs.groups.report import Places, reported
from ..designs.groups.results import GroupResults
from ..designs.groups.routes import SAMPLED_PER_TASK, KeySample, Routes
from ..designs.groups.scheme import Grouping, check_values
from ..designs.groups.segments import segment_tags
from ..designs.options import Binned
from ..designs.policy import Policy, Step
from ..designs.scheme import Problem
from ..inference.dependence import Dependence, most_tags
from ..inference.group_covariance import MOST_COMPARED_GROUPS
from ..inference.kinds import of_tag
from ..inference.result import Result
from ..inference.time_order import TimeOrder
from ..samples.keys import Labels, SharedTag
from ..samples.layout import Layout
from . import counting, group_shuffle
from .binned_groups import binned_results, built_for
from .estimating import Estimated, Estimating
from .graph_runner import GraphRunner
from .group_pass import GroupPass, row_nanoseconds
from .job import Built, Job

_LEAST_TASKS = 16
_WINDOWS_A_TASK = 64
_LEAST_SORTED_ROWS, _LEAST_ROWS = 2**17, 2**12
"""Fewer are not worth a task: if they are sorted, and if each of their tuples is visited."""


class ManyGroups(Estimating):
    """A run by groups. It shows the design and tuples of the largest, from a sample of the keys."""

    def __init__(
        self,
        job: Job,
        policy: Policy,
        seeded: bool,
        influence: bool,
        averaged: tuple[Average, UnitKind] | None,
    ) -> None:
        super().__init__(job, policy, seeded, influence)
        self._averaged, self._rows = averaged, sum(job.table_lengths)
        if not self._rows:
            raise Undefined(f"{job.samples[0].name} has no rows, so the statistic is undefined")
        grid = job.samples[0].grid
        check_values(job.statistic, 1 if grid is None else grid.cells.size)
        counting.checked_parts(job.samples, job.progress)

    @cached_property
    def _working_bytes(self) -> int:
        """The memory for each row of a task."""
        statistic = self.job.statistic
        exact, row_bytes = exact_of(statistic), max(own.row_bytes for own in self.job.samples)
        columns = statistic.width if exact is None else exact.orders * len(statistic.column_names)
        columns *= statistic.values_a_score
        return 3 * row_bytes + 48 + 24 * columns

    @cached_property
    def _most_rows(self) -> int:
        return max(2 * memory.RANGE_BYTES // self._working_bytes, 1)

    @cached_property
    def _task_rows(self) -> int:
        least = _LEAST_ROWS if row_nanoseconds(self.job.statistic) > 1000 else _LEAST_SORTED_ROWS
        return min(max(self._rows // _LEAST_TASKS, least), self._most_rows)

    @property
    def _rate(self) -> float:
        return min(SAMPLED_PER_TASK / min(self._task_rows, self._rows), 1)

    @cached_property
    def _key_sample(self) -> KeySample:
        return group_shuffle.sample_keys(self.job.samples, self._rate, self.job.progress)

    @cached_property
    def _grouping(self) -> Grouping:
        if self._rows <= self._task_rows or group_shuffle.in_patches(self.job.samples):
            return self._grouping_by(Routes())
        return self._grouping_by(
            Routes.of(self._key_sample, self._rate, self._task_rows, self._most_rows)
        )

    def _grouping_by(self, routes: Routes) -> Grouping:
        job = self.job
        first, statistic = job.samples[0], job.statistic
        lengths = [own.grid.rows for own in job.samples if own.grid] or job.table_lengths
        time = TimeOrder(tuple(job.tables), tuple(lengths), most_tags(statistic.width))
        renumbers = bool(first.groupby) and self._averaged is None
        if renumbers and first.tag == "position" and statistic.time_field is None:
            routes = routes._replace(window=max(self._most_rows // _WINDOWS_A_TASK, 1))
        averaging, shares_units = None, first.tag == "id"
        if self._averaged is not None:
            averaging = Averaging(*self._averaged, self._between_units(time))
            shares_units = averaging.units != "rows" and first.tag in (None, "id")
        return Grouping(
            statistic,
            self._policy,
            tuple(job.forms),
            job.seed,
            first.tag,
            time,
            averaging,
            renumbers=renumbers,
            routes=routes,
            correlated=shares_units
            and bool(first.groupby)
            and routes.groups_seen <= MOST_COMPARED_GROUPS
            and not first.grid,
        )

    def _between_units(self, time: TimeOrder) -> Dependence:
        """How the units of a mean over strata depend on each other."""
        (_, units), tag = present(self._averaged), self.job.samples[0].tag
        if tag is None or (tag == "id" and units == "rows"):
            return Dependence()
        if tag != "position":
            return of_tag(tag, 2 * self.job.statistic.width)
        return time if units == "rows" else of_tag("time", 2 * self.job.statistic.width)

    def solve(self) -> tuple[Result, list[str]]:
        try:
            return super().solve()
        except SharedTag:
            return self._with(salt=self.job.samples[0].salt + 2).solve()

    def _with(self, salt: int, finished: tuple[int, ...] = ()) -> "ManyGroups":
        job = copy.copy(self.job)
        job.samples = [replace(own, salt=salt, finished=finished) for own in job.samples]
        return ManyGroups(job, self._policy, self._seeded, self._influence, self._averaged)

    @property
    def _may_be_binned(self) -> bool:
        """Whether large groups can be counted where their rows lie."""
        first, plain = self.job.samples[0], self._averaged is None and not self._influence
        scanned = plain and first.grid is None and first.tag != "position"
        return scanned and isinstance(self._policy.design, Binned) and self._rows > self._task_rows

    def _results(self) -> tuple[Grouping, GroupResults]:
        if not self._may_be_binned:
            return self._shuffled()
        grouping = self._grouping_by(Routes())
        counted = binned_results(self.job, grouping)
        if not counted.tables:
            return self._shuffled()
        done = np.concatenate([table.tags for table in counted.tables])
        if len(done) == len(Labels.joined(counted.labels).tags):
            return grouping, counted
        grouping, rest = self._with(self.job.samples[0].salt, tuple(done.tolist()))._shuffled()
        return grouping, GroupResults.joined([counted, rest])

    def _shuffled(self) -> tuple[Grouping, GroupResults]:
        printed = "_printed_pass" in vars(self) and self._take(self._printed_pass.graph)
        own = self._printed_pass if printed else GroupPass(self.job, self._grouping)
        return self._grouping, own.results()

    def _estimated(self) -> Estimated:
        job, (grouping, results) = self.job, self._results()
        seed = job.seed if self._seeded or results.pooled.remarks.drew else 0
        places = Places.of(results, job.samples[0])
        check_values(job.statistic, places.size)
        result, warnings = reported(grouping, results, places, seed)
        if self._influence:
            known = {tag: own.totals for tag, own in results.pooled.spread.items()}
            by_row = replace(grouping, tag="position", known=known)
            shape = (results.pooled.remarks.statistic or job.statistic).shape
            arrays = GroupPass(job.tagged("position"), by_row).influence_values(shape)
            arrays = [self._on_grid(k, own) for k, own in enumerate(arrays)]
            result = replace(result, influence=arrays[0] if len(arrays) == 1 else tuple(arrays))
        return result, warnings, lambda lost: places.counts("dropped", lost.groups, lost.by_group)

    def _on_grid(self, k: int, values: PerRow) -> PerRow:
        if (grid := self.job.samples[k].grid) is None:
            return values
        (last, _), *_ = *self.job.statistic.axes, ("statistic", ())
        dims = (*grid.cells.dims, grid.row_dim, *(last for _ in values.shape[1:]))
        values = values.reshape(*grid.cells.shape, grid.rows, *values.shape[1:])
        return xr.DataArray(values, grid.cells.coords, dims, "influence")

    @cached_property
    def _printed_pass(self) -> GroupPass:
        return GroupPass(self.job, self._grouping)

    @cached_property
    def _binned(self) -> tuple[Step, Built] | None:
        few = self._may_be_binned and self._grouping.routes.groups_seen <= MOST_GROUPS
        return built_for(self.job, self._policy) if few else None

    @cached_property
    def _first(self) -> tuple[Step, Built]:
        if self._binned is not None:
            return self._binned
        job, run, share = self.job, self._printed_pass, 1.0
        if not group_shuffle.in_patches(job.samples) or job.samples[0].keys:
            _, counts = np.unique(segment_tags(self._key_sample.keys), return_counts=True)
            share = counts.max(initial=0) / self._rate / self._rows
            sizes = [
                own.length * min(share, 1) / job.tables[: len(job.samples)].count(t)
                for own, t in zip(job.samples, job.tables)
            ]
        else:
            sizes = [own.grid.rows for own in job.samples if own.grid]
        whole = job.statistic.class_sizes
        classes = tuple(max(round(n * sum(sizes) / sum(whole)), 1) for n in whole)
        statistic = job.statistic.replaced(support="all", class_sizes=classes)
        layouts = [Layout.of_counts([max(round(n), d)]) for n, d in zip(sizes, statistic.degrees)]
        row_bytes = tuple(own.row_bytes for own in job.samples)
        problem = Problem(statistic, tuple(layouts), row_bytes, job.seed)
        step, output = (
            self._policy.first(problem),
            run.graph.add("collect", list, List(*run.wanted)),
        )
        return step, Built(
            policies.build(problem, step), GraphRunner(run.graph, run.readers, layouts), output
        )

    @property
    def passes(self) -> int:
        return 1 if self._binned is None else super().passes

    @cached_property
    def seconds(self) -> float:
        return math.nan

    @property
    def peak_memory(self) -> int:
        if self._binned is not None:
            return super().peak_memory
        readers = self._printed_pass.readers
        rows = self._task_rows
        if group_shuffle.in_patches(self.job.samples):
            rows = sum(reader.block_rows for reader in readers)
        return (
            max(reader.read_bytes for reader in readers)
            + min(3 * rows // 2, self._rows) * self._working_bytes  # tasks come out uneven
        )

    @property
    def lines_of_groups(self) -> Lines:
        first, routes = self.job.samples[0], self._grouping.routes
        lines = []
        if first.grid is not None:
            sizes = zip(first.grid.cells.dims, first.grid.cells.shape)
            cells = " x ".join(f"{n:,} {dim}" for dim, n in sizes)
            lines.append(("cells", f"{cells}; rows and tuples are per cell"))
        if first.keys:
            keys = ", ".join(key.name for key in first.keys)
            whose = "those of all together" if self._binned else "about those of the largest"
            lines.append(("groups", f"by {keys}; rows and tuples are {whose}"))
        if routes.oversized and self._binned is None:
            count = counted(len(routes.oversized), "group")
            lines.append(("spilled", f"{count} too large for a task, for passes of their own"))
        return lines

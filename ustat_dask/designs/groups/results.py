"""What a task knows of its groups when it is done."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._utils.sums import either, merged
from ...inference.dependence import EachRow
from ...inference.estimate import Estimate, Status
from ...inference.group_covariance import GroupCovariance
from ...inference.result_rows import ResultRows
from ...inference.statistic import BoundStatistic
from ...inference.tag_sums import Influence
from ...inference.time_order import TimeOrder
from ...samples.keys import Labels
from ..rounds import LastRound, draws
from .averaging import SpreadGroup


class SegmentEstimate(NamedTuple):
    """A segment that was solved as a call on its rows alone would be."""

    statistic: BoundStatistic
    found: Estimate
    status: Status
    design: str
    drew: bool
    influence: Influence
    """By tag; empty for independent rows."""
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, last: LastRound) -> "SegmentEstimate":
        _, scheme, state, found, status, warnings = last
        dependence, statistic = scheme.problem.dependence, scheme.statistic
        influence = scheme.influence(state, state) if dependence.tagged else {}
        if isinstance(dependence, TimeOrder):  # as for any rows, the tags are to be positions
            influence = {
                k: own._replace(tags=dependence.start_of(dependence.series[k], own.tags))
                for k, own in influence.items()
            }
        if not isinstance(dependence, EachRow):
            found = scheme.with_dependence(found, state)
        drew, warnings = draws(scheme), (*statistic.traits.warnings, *warnings)
        return cls(statistic, found, status, scheme.name, drew, influence, warnings)


class Remarks(NamedTuple):
    """What holds for the run as a whole."""

    statistic: BoundStatistic | None = None
    """As calibrated, which tells its shape."""
    design: tuple[int, str] = (0, "complete")
    """The most rows of any segment, and the design that it had."""
    drew: bool = False
    converged: bool = True
    cap: int | None = None
    warnings: tuple[str, ...] = ()
    failures: tuple[tuple[int, str], ...] = ()
    """A few groups by their tags, and why some segment of each is undefined."""

    @classmethod
    def of(cls, alone: SegmentEstimate) -> "Remarks":
        design, (_, converged, cap, _) = (int(sum(alone.found.sizes)), alone.design), alone.status
        return cls(alone.statistic, design, alone.drew, converged, cap, alone.warnings)

    def merge(self, other: "Remarks") -> "Remarks":
        return Remarks(
            self.statistic or other.statistic,
            max(self.design, other.design),
            self.drew or other.drew,
            self.converged and other.converged,
            self.cap or other.cap,
            tuple(dict.fromkeys(self.warnings + other.warnings))[:8],
            (self.failures + other.failures)[:64],
        )


class GroupTable(NamedTuple):
    """The groups that a task has finished. Tables reach the client one by one."""

    tags: np.ndarray
    result_rows: ResultRows

    @classmethod
    def joined(cls, parts: Sequence["GroupTable"]) -> "GroupTable":
        tags, result_rows = zip(*parts)
        return cls(np.concatenate(tags), ResultRows.joined(result_rows))


class ByRow(NamedTuple):
    """Influence values, with the sample and the stored position of each row."""

    samples: np.ndarray
    positions: np.ndarray
    values: np.ndarray


class OverTasks(NamedTuple):
    """What is merged over the tasks."""

    remarks: Remarks = Remarks()
    spread: Mapping[int, SpreadGroup] = {}
    """By the tag of the group."""
    covariances: GroupCovariance | None = None

    def merge(self, other: "OverTasks") -> "OverTasks":
        spread, covariances = (
            merged(self.spread, other.spread),
            either(self.covariances, other.covariances),
        )
        return OverTasks(self.remarks.merge(other.remarks), spread, covariances)


class GroupResults(NamedTuple):
    labels: list[Labels]
    tables: list[GroupTable]
    pooled: OverTasks
    by_row: ByRow | None = None

    @classmethod
    def joined(cls, parts: Sequence["GroupResults"]) -> "GroupResults":
        if len(parts) == 1:
            return parts[0]
        by_row = [own.by_row for own in parts if own.by_row is not None and len(own.by_row.values)]
        return cls(
            [labels for own in parts for labels in own.labels],
            [table for own in parts for table in own.tables],
            reduce(OverTasks.merge, (own.pooled for own in parts)),
            ByRow(*map(np.concatenate, zip(*by_row))) if by_row else None,
        )

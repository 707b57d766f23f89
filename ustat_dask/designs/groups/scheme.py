"""The steps of a run by groups: a task takes whole segments, and sweeps over all of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..._utils.errors import PastLimit, Undefined, present
from ..._utils.hashing import numbered
from ..._utils.jit import read_only
from ..._utils.sorting import group_by, sort_order
from ...inference.dependence import Dependence, EachRow
from ...inference.group_covariance import MOST_COMPARED_GROUPS, GroupCovariance
from ...inference.kinds import of_tag
from ...inference.moments import MOST_COMPARED
from ...inference.result_rows import ResultRows, judged
from ...inference.statistic import BoundStatistic
from ...inference.tag_sums import Influence
from ...inference.time_order import TimeOrder, positions_in_time
from ...inference.windows import TimeWindows
from ...samples.form import Form
from ...samples.keys import Keyed, Labels
from ...samples.rows import Rows, Tag, concatenate, take
from ...samples.tags import time_tags
from ..exact.base import exact_of
from ..policy import Policy
from ..rounds import run_rounds
from ..work import InTask
from .averaging import Averaging, StrataValues, Totals, UnitColumns
from .each_group import rows_of_swept
from .results import ByRow, GroupResults, GroupTable, OverTasks, Remarks, SegmentEstimate
from .routes import Routes
from .segments import VALUES_AT_ONCE, Segments
from .solved import SegmentOutline, Solved
from .sweeps import sweep

MOST_VALUES = 2 * 10**7


def check_values(statistic: BoundStatistic, groups: int) -> None:
    """Refuse too many curves, which take far more memory than the rows behind them."""
    if (each := math.prod(statistic.shape)) > MOST_COMPARED and groups * each > MOST_VALUES:
        raise PastLimit(
            f"{groups:,} or more groups or cells with {each:,} values each are past the limit of "
            f"{MOST_VALUES:,} values; ask for fewer rates, or take fewer groups at a time"
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    statistic: BoundStatistic
    policy: Policy
    forms: tuple[Form, ...]
    seed: int
    tag: Tag | None
    time: TimeOrder
    """Of the whole tables, or of a grid's cell. It applies if the tag is a position."""
    averaging: Averaging | None
    renumbers: bool
    """Whether each group's rows are a series of their own, with the positions 0, 1, 2 and so on."""
    routes: Routes = field(default_factory=Routes)
    correlated: bool = False
    """Whether to keep what tells how the groups depend on each other."""
    known: Mapping[int, Totals] | None = None
    """For a run that finds each row's influence: the totals of the spread groups."""

    @property
    def dependence(self) -> Dependence:
        """The kind of error for a segment that is solved alone."""
        if self.known is not None:
            return EachRow()
        if self.tag is None or (self.averaging and self.averaging.units == "strata"):
            return Dependence()
        return self.time if self.tag == "position" else of_tag(self.tag, self.statistic.width)

    def needs_rows(self, segments: Segments | SegmentOutline) -> np.ndarray:
        """Per segment, whether the error takes the influence of its rows, not just its value."""
        units = self.averaging.units if self.averaging and self.known is None else "rows"
        if units == "clusters":
            return np.asarray(present(self.averaging).spans(segments.tag_ends).any(axis=1))
        return np.full(len(segments.sizes), units == "rows")

    def solve(self, batches: Sequence[tuple[int, Keyed]]) -> GroupResults:
        """The results of some rows that hold whole segments. Each batch has its sample's number."""
        labels = [Labels.joined([own.labels for _, own in batches])] if batches else []
        if (segments := self._segments(batches)) is None:
            return GroupResults(labels, [], OverTasks())
        if self.averaging is None:  # the other tasks have about as many groups
            check_values(self.statistic, max(segments.count * self.routes.shared * 3 // 4, 1))
        exact, parts = exact_of(self.statistic), [segments]
        if exact is not None and self.averaging is None:
            parts = segments.in_parts(VALUES_AT_ONCE // exact.values_a_row(self.statistic))
        return GroupResults.joined(list(map(self._solve_part, parts)))._replace(labels=labels)

    def _solve_part(self, segments: Segments) -> GroupResults:
        segments, lengths = self._in_time(segments)
        by_row = self.needs_rows(segments)
        statistic, swept, left = sweep(
            segments, self.policy, self.forms[0].cleaner.roles, bool(by_row.any())
        )
        remarks, alone = Remarks(), dict[int, SegmentEstimate]()
        if swept is not None and swept.defined.any():
            remarks = Remarks(
                statistic, (int(segments.sizes[swept.defined].sum(axis=1).max()), "complete")
            )
        solved = Solved(segments.keys, segments.sizes, alone, segments, swept)

        def alone_at(segment: int) -> None:
            dependence = self.dependence if by_row[segment] else Dependence()
            if lengths is not None and by_row[segment]:
                dependence = replace(self.time, lengths=tuple(lengths[segment].tolist()))
            alone[segment] = self._alone(segments.rows_of(segment), dependence)

        for segment in np.flatnonzero(left).tolist():
            with suppress(Undefined):
                alone_at(segment)
        for segment in np.flatnonzero(~solved.defined)[:1].tolist():
            try:  # only to learn why
                alone_at(segment)
            except Undefined as error:
                remarks = remarks._replace(
                    failures=((int(solved.group_tags[segment]), str(error)),)
                )
            alone.pop(segment, None)
        return self.concluded(solved, remarks, lengths)

    def _alone(self, samples: Sequence[Rows], dependence: Dependence) -> SegmentEstimate:
        """One segment, as a call on its rows would solve it. It may raise `Undefined`."""
        work = InTask(self.statistic, self.forms, samples, dependence, self.seed)
        alone = SegmentEstimate.of(
            run_rounds(work, self.policy, work.problem(), lambda _, own: work.run(own))
        )
        if not isinstance(dependence, EachRow):
            return alone
        influence = dict(alone.influence)
        for k, rows in enumerate(samples):  # a row that no tuple drew has the influence 0
            zeros = np.zeros((rows.size, *influence[k].sums.shape[1:]))
            influence[k] = influence[k].merge(
                dependence.sums(k, rows.named["tags"], zeros, np.zeros(1))
            )
        return alone._replace(influence=influence)

    def _segments(self, batches: Sequence[tuple[int, Keyed]]) -> Segments | None:
        """The rows arranged in segments, or None if there are no rows."""
        if not (batches := [(k, own) for k, own in batches if len(own.rows[0])]):
            return None
        by_sample = [[own.rows for k, own in batches if k == s] for s in range(len(self.forms))]
        rows = [concatenate(own or [take(batches[0][1].rows, slice(0))]) for own in by_sample]
        return Segments.of(self.statistic, rows)

    def part_of_oversized(
        self, batches: Sequence[tuple[int, Keyed]]
    ) -> tuple[Segments, SegmentOutline] | None:
        """Some rows of a segment that no task can hold. None if there are no rows."""
        if (segments := self._segments(batches)) is None:
            return None
        if not self.routes.window or self.known is not None:
            segments, windows = self._in_time(segments)[0], None
        else:
            series = np.take(self.time.series, segments.records["classes"])
            windows, tags = TimeWindows.of(self.routes.window, series, present(segments.tags))
            segments = replace(segments, tags=tags)
        return segments, SegmentOutline.of(segments, windows)

    def on_its_group(
        self, statistic: BoundStatistic, solved: Solved
    ) -> Callable[[Influence], Influence] | None:
        """What turns the rows' influence on an oversized stratum into that on its group."""
        if self.averaging is None or self.known is None:
            return None
        strata, whole = (
            solved.strata(statistic, self.averaging),
            self.known[int(solved.group_tags[0])],
        )
        gaps = (strata.values - whole.mean) * (self.averaging.average == "tuples")
        offsets = np.array(statistic.degrees)[:, None] * gaps
        return partial(_scaled, strata.weights.item() / whole.sums["weight"].item(), offsets)

    def _in_time(self, segments: Segments) -> tuple[Segments, np.ndarray | None]:
        """The segments with each row's position in its series, and the lengths of those series."""
        if self.tag != "position" or self.known is not None or segments.tags is None:
            return segments, None
        if (f := self.statistic.time_field) is not None:
            tags, lengths = positions_in_time(segments.rows[0][f], segments.edges[0])
            return replace(segments, tags=tags), lengths[:, None]
        series = np.take(self.time.series, segments.records["classes"])
        if not self.renumbers:
            tags = segments.tags % np.array(self.time.lengths, np.uint64)[series]
            lengths = np.tile(self.time.lengths, (segments.count, 1))
            return replace(segments, tags=tags), lengths
        count = len(self.time.lengths)
        by_series, edges = group_by(segments.numbers * count + series, segments.count * count)
        in_time, lengths = by_series[sort_order(segments.tags[by_series], edges)[0]], np.diff(edges)
        tags = np.empty_like(segments.tags)
        tags[in_time] = np.arange(len(tags)) - edges[:-1].repeat(lengths)
        return replace(segments, tags=tags), lengths.reshape(-1, count)

    def concluded(
        self, solved: Solved, remarks: Remarks, lengths: np.ndarray | None = None
    ) -> GroupResults:
        for own in solved.alone.values():
            remarks = remarks.merge(Remarks.of(own))
        statistic = remarks.statistic or self.statistic
        if self.averaging is not None:
            results = self._averaged(self.averaging, statistic, solved)
        elif self.known is not None:
            rows = solved.row_influence(statistic)
            results = GroupResults(
                [], [], OverTasks(), ByRow(rows.samples, rows.tags, rows.influence)
            )
        else:
            results = self._each_group(statistic, solved, lengths)
        return results._replace(pooled=results.pooled._replace(remarks=remarks))

    def _each_group(
        self, statistic: BoundStatistic, solved: Solved, lengths: np.ndarray | None
    ) -> GroupResults:
        tags, swept, undefined = solved.group_tags, solved.swept, ~solved.defined
        counts = {name: own[undefined] for name, own in ((swept and swept.counts) or {}).items()}
        tables, covariances = (
            [GroupTable(tags[undefined], ResultRows.undefined(solved.sizes[undefined], counts))],
            [],
        )
        correlated = self.correlated and len(tags) <= MOST_COMPARED_GROUPS
        if solved.segments is not None and swept is not None and swept.defined.any():
            result_rows, units = rows_of_swept(
                statistic, solved.segments, swept, self.dependence, lengths
            )
            tables.append(GroupTable(tags[swept.defined], result_rows))
            if correlated:
                covariances.append(GroupCovariance.of(units, tags[swept.defined]))
        for segment in list(solved.alone):
            own = solved.alone.pop(
                segment
            )  # a curve's is several times the size of its result rows
            result_rows = judged(own.statistic, own.found, own.status)
            tables.append(GroupTable(tags[segment : segment + 1], result_rows))
            if correlated and own.influence:
                covariances.append(GroupCovariance.of_one(int(tags[segment]), own.influence))
        return GroupResults(
            [],
            [GroupTable.joined(tables)],
            OverTasks(covariances=GroupCovariance.joined(covariances) if covariances else None),
        )

    def _averaged(
        self, averaging: Averaging, statistic: BoundStatistic, solved: Solved
    ) -> GroupResults:
        groups, first = numbered(read_only(solved.group_tags))
        tags, strata = solved.group_tags[first], solved.strata(statistic, averaging)
        totals = Totals.of(strata, groups, len(tags), statistic.degrees)
        spread = np.flatnonzero(np.isin(tags, self.routes.spread)).tolist()
        ways = self._unit_columns(averaging, statistic, solved, strata, groups, totals)
        mean, weight = totals.mean, totals.sums["weight"].copy()
        if self.known is not None:
            for g in spread:
                if weight[g]:
                    known = self.known[int(tags[g])]
                    mean[g], weight[g] = known.mean[0], known.sums["weight"][0]
            rows = ways[0].influence(mean - totals.centre, weight)
            return GroupResults(
                [], [], OverTasks(), ByRow(rows.samples, present(rows.tags), rows.influence)
            )
        pooled = OverTasks(
            spread={
                int(tags[g]): averaging.spread(statistic, totals, ways, g, self.correlated)
                for g in spread
            }
        )
        whole, defined = ~np.isin(tags, self.routes.spread), weight[:, 0] > 0
        tables = [GroupTable(tags[whole & ~defined], totals.taken(whole & ~defined).undefined())]
        if (done := whole & defined).any():
            units = [
                averaging.as_units(
                    statistic, own, own.influence(mean - totals.centre, weight)
                ).of_groups(done)
                for own in ways
            ]
            tables.append(
                GroupTable(tags[done], averaging.finish(statistic, totals.taken(done), units))
            )
            if self.correlated and len(tags) <= MOST_COMPARED_GROUPS:
                pooled = pooled._replace(covariances=GroupCovariance.of(units[0], tags[done]))
        return GroupResults([], [GroupTable.joined(tables)], pooled)

    def _unit_columns(
        self,
        averaging: Averaging,
        statistic: BoundStatistic,
        solved: Solved,
        strata: StrataValues,
        groups: np.ndarray,
        totals: Totals,
    ) -> list[UnitColumns]:
        """The units of the error, for each way in which they are added up."""
        if averaging.units == "rows" or self.known is not None:
            unbiased = self.known is None and not averaging.dependence.tagged
            rows = solved.row_influence(statistic, self.known is None)
            return [averaging.of_rows(strata, groups, rows, totals, unbiased)]
        if averaging.units == "strata":
            in_time = averaging.dependence.in_time
            tags = time_tags(solved.tag_ends[0]) if in_time else solved.keys["strata"]
            return [averaging.of_strata(strata, groups, tags, totals)]
        ways = []
        of_strata = solved.times() if self.tag == "time" else solved.tag_ends[2]
        for way, tags in enumerate(averaging.ways(of_strata)):
            spans, which = strata.spans[:, way], way if self.tag == "crossed" else None
            by_row = solved.row_influence(statistic, True, which) if spans.any() else None
            columns = averaging.of_clusters(strata, groups, tags, spans, by_row, totals)
            ways.append(columns._replace(folded=solved.is_folded(way)))
        return ways

    def finished(self, pooled: OverTasks) -> GroupResults:
        """The groups that were spread, now that all their strata are in."""
        tables, covariances = [], [] if pooled.covariances is None else [pooled.covariances]
        for tag, own in pooled.spread.items():
            result_rows = own.totals.undefined()
            if own.summaries and pooled.remarks.statistic is not None:
                result_rows, influence = present(self.averaging).finish_spread(
                    pooled.remarks.statistic, own
                )
                if self.correlated:
                    covariances.append(GroupCovariance.of_one(tag, influence))
            tables.append(GroupTable(np.array([tag], np.uint64), result_rows))
        return GroupResults(
            [],
            tables,
            pooled._replace(
                covariances=GroupCovariance.joined(covariances) if covariances else None
            ),
        )


def _scaled(factor: float, offsets: np.ndarray, influence: Influence) -> Influence:
    return {
        k: own._replace(sums=factor * (own.sums + own.masses[:, None, None] * offsets[k]))
        for k, own in influence.items()
    }

"""A task takes whole series: all those of its groups or cells, or the only one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._utils.errors import BadValue, PastLimit, Undefined
from ...designs.exact.base import Exact, HasExact
from ...designs.groups.segments import Segments, Swept
from ...designs.runner import Runner, Waves
from ...designs.scheme import Estimator, Problem
from ...inference.dependence import revised
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...inference.time_order import TimeOrder, positions_in_time
from ...samples.rows import Rows
from ...samples.sample import Sample, with_roles
from ...samples.values import EXACT
from .series import Series

MAX_ROWS = 10**7
_WORKING_BYTES = 256


class Trend(BoundStatistic, HasExact):
    """Sen's slope, of rows (y, x, and any keys of their season)."""

    name = "trend"
    degrees = (2,)
    time_field: int = 1
    names: Sequence[str]
    checks_residuals = False
    per: str | None = None
    unit: np.timedelta64 | None = None
    """If x holds times: the name of the slope's unit of time, and its length."""

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        (sample,) = samples
        bound = with_roles(sample, ["number", "order", *("class" for _ in sample.fields[2:])])  # type: ignore[list-item]
        return self.replaced(names=[field.name for field in sample.fields]), [bound]

    def exact(self) -> Exact:
        return AllSlopes(series=self.series)

    def series(self, rows: Rows, edges: np.ndarray) -> Series:
        y, x, *keys = rows
        if y.dtype.kind in "iu" and max(-int(y.min()), int(y.max())) > EXACT:
            raise BadValue(
                f"{self.names[0]} holds integers that float64 rounds; subtract an offset"
            )
        season = None
        for key in keys:
            distinct, codes = np.unique(key, return_inverse=True)
            season = codes if season is None else season * len(distinct) + codes
        times, origin = self._from_origin(x)
        for name, values in zip(self.names, (y := y.astype(float), times)):
            if math.isinf(float(values.max()) - float(values.min())):
                raise BadValue(f"the differences of {name} overflow float64; rescale it")
        return Series(times, y, season, edges, origin, self.checks_residuals)

    def _from_origin(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        """Times and long integers are subtracted before they are rounded."""
        if self.unit is not None:
            x = x.astype(np.result_type(x.dtype, f"{x.dtype.kind}8[D]"))  # months differ in length
            tick, day = np.ones(1, x.dtype.str.replace("M8", "m8"))[0], np.timedelta64(1, "D")
            ticks_a_day, days = day / tick, self.unit / day
            since, origin = _from_least(x.view(np.int64))
            return since / ticks_a_day / days, origin / ticks_a_day / days
        if x.dtype.kind in "iu" and x.itemsize == 8:
            return _from_least(x)
        if np.isinf(x := x.astype(float)).any():
            raise BadValue(f"{self.names[1]} has an infinite value")
        return x, 0.0

    def units_from(self, of_fields: Sequence[str]) -> str:
        of_y, of_x = of_fields[0], self.per or of_fields[1]
        return f"{of_y} per {of_x}" if of_y and of_x else ""


def _from_least(integers: np.ndarray) -> tuple[np.ndarray, float]:
    """A difference that overflows int64 is still right as an unsigned integer."""
    return (integers - integers.min()).astype(np.uint64).astype(float), float(integers.min())


@dataclass(frozen=True, kw_only=True)
class AllSlopes(Exact):
    series: Callable[[Rows, np.ndarray], Series]

    row_nanoseconds = 1e4

    def shortcut(self, problem: Problem) -> str:
        return "it selects among the slopes without listing all"

    def scheme(self, problem: Problem) -> Estimator:
        if (n := problem.sizes[0]) > MAX_ROWS:
            raise PastLimit(
                f"a series of {n:,} rows is past the limit of {MAX_ROWS:,} for a trend; take means "
                "over stretches of time first"
            )
        return OneSeries(problem)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        series = self.series(segments.rows[0], segments.edges[0])
        influence = series.fit(segments.tags is not None)[:, None]
        return Swept(series.slope[:, None], series.defined, influence, conclude=series.concluded)


class Fitted(NamedTuple):
    estimate: Estimate
    influence: Influence


class OneSeries(Estimator[Fitted]):
    name = "complete"
    statistic: Trend

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_tuples = problem, problem.n_total

    def run(self, on: Runner) -> Waves:
        yield [on.task(self.fit, on.whole(0))]

    @property
    def nanoseconds(self) -> float:
        return 1e4 * self.problem.sizes[0]

    @property
    def task_bytes(self) -> int:
        return _WORKING_BYTES * self.problem.sizes[0] + 2**25

    def fit(self, rows: Rows) -> Fitted:
        """The interval needs the rows again once the error is known, so that is found here too."""
        statistic, dependence, sizes = self.statistic, self.problem.dependence, self.problem.sizes
        tags = rows.tags
        series = statistic.series(rows, np.array([0, *sizes]))
        if not series.defined.all():
            where = " in each season" * (len(rows) > 2)
            raise Undefined(f"{statistic.names[1]} is constant{where}, so the trend is undefined")
        if isinstance(dependence, TimeOrder):
            tags, lengths = positions_in_time(rows[statistic.time_field], np.array([0, *sizes]))
            dependence = replace(dependence, lengths=(int(lengths[0]),))
        summary = Summary.of(dependence, 0, series.fit(tags is not None)[:, None, None], tags)
        of_s = Estimate.complete(series.slope, [summary.powers(np.ones((1, 1)))], sizes, (2,))
        influence = {}
        if tags is not None:
            influence = {0: summary.influence(summary, np.ones((1, 1)))}
            of_s = revised(of_s, dependence.error(influence, statistic.sample_names))
        return Fitted(series.concluded(of_s), influence)

    def finish(self, state: Fitted) -> Estimate:
        return state.estimate

    def influence(self, part: Fitted, whole: Fitted) -> Influence:
        """The rows' influence on S. It tells only how groups that share clusters are correlated."""
        return part.influence

    def with_dependence(self, found: Estimate, state: Fitted) -> Estimate:
        return found

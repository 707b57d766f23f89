"""The samples of a model, or of one of its groups."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from .._utils.errors import PastLimit, Undefined, present
from ..designs.scheme import Problem
from ..engine import counting
from ..engine.job import Job
from ..inference.dependence import Clusters, Dependence, most_tags
from ..inference.moments import Powers
from ..inference.summaries import Centred, weighted_direction
from .contamination import Measured, Pair
from .distinct_keys import strata_of
from .schemes import MeanScan, SurveyTotals
from .statistic import Exposures, Measurements
from .survey import Survey

_FEW_TUPLES, _FEW_COMBINATIONS = 10**7, 2**18
"""Up to so many, in all and for one consumer, every tuple is visited."""


@dataclass(frozen=True, eq=False)
class Data:
    """The survey is first read when its totals are needed."""

    survey: Survey
    substances: Sequence[Hashable]
    measured: dict[Pair, Measured]
    """By substance, and then in the order of the foods. None is empty."""
    chronic: bool
    """Every concentration is the mean of its measurements."""
    progress: bool | None
    shared_dependence: Dependence | None = None
    """For a group, that of the whole survey."""
    name: str = "the survey"

    def pairs(self, substances: Sequence[Hashable]) -> list[Pair]:
        return [pair for pair in self.measured if pair[0] in substances]

    def measurements(self, substances: Sequence[Hashable]) -> Measurements:
        place = {food: at for at, food in enumerate(self.survey.foods)}
        pairs = [
            (stream, substances.index(substance), place[food], own.values)
            for stream, ((substance, food), own) in enumerate(self.measured.items())
            if substance in substances
        ]
        return Measurements.of(pairs, len(substances))

    def concentrations(self, substances: Sequence[Hashable]) -> Measurements:
        """The concentrations that a tuple may have."""
        measurements = self.measurements(substances)
        return measurements.averaged() if self.chronic else measurements

    def count_tuples(self, substances: Sequence[Hashable]) -> int:
        return self.totals.consumers * math.prod(self.concentrations(substances).sizes.tolist())

    def are_few(self, substances: Sequence[Hashable]) -> bool:
        """Whether to visit every tuple."""
        count, consumers = self.count_tuples(substances), self.totals.consumers
        return count == consumers or count <= min(_FEW_TUPLES, consumers * _FEW_COMBINATIONS)

    def unit(self, substances: Sequence[Hashable]) -> str | None:
        """The unit of the exposures, if all these substances were measured in one."""
        units = {self.measured[pair].unit for pair in self.pairs(substances)}
        if len(units) > 1 or (unit := units.pop()) is None:
            return None
        return f"{unit} x amount" + (" / body weight" if self.survey.columns[-2] else "")

    @cached_property
    def counted(self) -> Survey:
        """The survey with the length of every chunk known."""
        survey = cast(Survey, counting.measured([self.survey], self.progress)[0])
        return replace(survey, tag="id") if survey.ids is not None or survey.stratified else survey

    @cached_property
    def dependence(self) -> Dependence:
        """Clusters without weight belong to the design too, but only a listing finds them."""
        if type(self._declared) is Clusters and self.totals.consumers < self.counted.length:
            by_tag = present(self.totals.expected[0].summary.by_tag)
            with suppress(PastLimit):  # then the error is that of the others, which is no less
                if not by_tag.folded:
                    design = strata_of(self.counted, self.progress)
                    return design if len(design.tags) > len(by_tag.tags) else self._declared
        return self._declared

    @cached_property
    def _declared(self) -> Dependence:
        if self.shared_dependence is not None:
            return self.shared_dependence
        if self.counted.tag is None:
            return Dependence()
        if self.survey.stratified or self.survey.groupby:
            return strata_of(self.counted, self.progress)
        return Clusters(most_tags(2 * len(self.substances)))

    def job(self, substances: Sequence[Hashable], seed: int) -> tuple[Job, Problem]:
        job = self._job(substances, seed)
        return job, replace(job.problem(), dependence=self.dependence)

    def _job(self, substances: Sequence[Hashable], seed: int) -> Job:
        return Job(Exposures(self.concentrations(substances)), [self.counted], seed, self.progress)

    @cached_property
    def totals(self) -> SurveyTotals:
        job = self._job(self.substances, 0)
        totals: SurveyTotals = job.run(MeanScan(replace(job.problem(), dependence=self._declared)))
        if not totals.consumers:
            raise Undefined("the survey's weights are all 0")
        with np.errstate(over="ignore", invalid="ignore"):
            squares = [own.root**2 for own in map(survey_influence, totals.expected.values())]
        sums = totals.intake, totals.highest, squares, sum(totals.weights.values())
        if not all(np.isfinite(own).all() for own in sums):
            raise ValueError("the exposures or the weights overflow float64; rescale them")
        return totals

    def highest(self, substance: Hashable) -> float:
        return float(self.totals.highest[self.substances.index(substance)])


def survey_influence(expected: Centred) -> Powers:
    """The influence of the consumers on the mean exposure to one substance."""
    return expected.summary.moments.powers(weighted_direction(expected), weighted=True)

"""Runs on the engine: the survey's totals, and shares and quantiles of drawn exposures."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import Undefined
from .._utils.messages import counted, positive_integer, warn
from ..designs.policy import ERROR_SHARE
from ..engine.job import Job
from ..inference.histograms import Histogram, edges_between
from ..inference.moments import Powers
from ..inference.summaries import Centred, weighted_direction
from ..inference.variety import RARE
from ..learn.point_scan import Summarise
from ..samples.sample import Sample
from .contamination import Measured, Pair
from .schemes import MAX_TUPLES, Averaging, Consume, Drawing, Totals
from .statistic import Exposures, Measurements
from .survey import Survey
from .tallies import Levels, Shares, Tally, limits_passed, summarised

_LEAST_TUPLES = 2**16
_OCTAVES = 40


class Data:
    """The samples of a model. The survey is first read when its totals are needed."""

    def __init__(
        self,
        survey: Survey,
        substances: Sequence[Hashable],
        measured: dict[Pair, Measured],
        progress: bool | None,
    ) -> None:
        self.survey, self.substances, self.progress = survey, substances, progress
        pairs = [(substance, food) for substance in substances for food in survey.foods]
        self.measured = {p: measured[p] for p in pairs if p in measured and len(measured[p].values)}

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

    @cached_property
    def _scanned(self) -> tuple[Sample, Totals]:
        statistic = Exposures(self.measurements(self.substances))
        job = Job(statistic, [self.survey], 0, self.progress).by_cluster()
        totals: Totals = job.run(Averaging(job.problem()))
        if not totals.consumers:
            raise Undefined("the survey's weights are all 0")
        with np.errstate(over="ignore", invalid="ignore"):
            squares = [own.root**2 for own in map(survey_influence, totals.expected.values())]
        sums = totals.intake, totals.highest, squares, sum(totals.weights.values())
        if not all(np.isfinite(own).all() for own in sums):
            raise ValueError("the exposures or the weights overflow float64; rescale them")
        return job.samples[0], totals

    @property
    def totals(self) -> Totals:
        return self._scanned[1]

    def highest(self, substance: Hashable) -> float:
        return float(self.totals.highest[self.substances.index(substance)])

    def job(self, substances: Sequence[Hashable], seed: int) -> Job:
        return Job(
            Exposures(self.measurements(substances)), [self._scanned[0]], seed, self.progress
        )


def survey_influence(expected: Centred) -> Powers:
    """Of the consumers on the mean exposure to one substance."""
    return expected.summary.moments.powers(weighted_direction(expected), weighted=True)


def tuples_asked(n_tuples: Any) -> int:
    if positive_integer("n_tuples", n_tuples) > MAX_TUPLES:
        raise ValueError(f"n_tuples is past the limit of {MAX_TUPLES:.0e}")
    return int(n_tuples)


class Draw(NamedTuple):
    """Some tuples. Every pass over them sees the same ones."""

    data: Data
    substances: Sequence[Hashable]
    n_tuples: int
    seed: int
    round: int = 0

    def run(self, consume: Consume) -> Any:
        job = self.data.job(self.substances, self.seed)
        problem = replace(job.problem(), round=self.round)
        scheme = Drawing(problem, self.data.totals, self.n_tuples, consume)
        return job.run(scheme).held

    def scan(self, summarise: Summarise) -> Any:
        return self.run(partial(summarised, summarise, len(self.substances)))

    def shares(self, levels: Levels, events: int = 1) -> Shares:
        m = self.data.measurements(self.substances)
        return self.run(partial(Tally.of, m, levels, events)).solve(m, self.data.totals.consumers)

    def above(self, limits: np.ndarray) -> Shares:
        """For one substance. Many limits take several passes, so that a tally stays small."""
        distinct, back = np.unique(limits, return_inverse=True)
        most = max(memory.MIB // len(self.data.measurements(self.substances).values), 1)
        groups = np.array_split(distinct, math.ceil(len(distinct) / most))
        parts = [self.shares(partial(limits_passed, own), len(own)) for own in groups]
        return Shares(*(np.concatenate(field, axis=-1) for field in zip(*parts))).at(back)

    def quantiles(self, q: np.ndarray) -> tuple[np.ndarray, Histogram]:
        """Bins are cut until one holds a single value, or too few ranks to matter."""
        highest = self.data.highest(self.substances[0])
        edges = edges_between(highest / 2**_OCTAVES, highest)
        ranks = np.maximum(np.ceil(np.round(q * self.n_tuples, 6)), 1)
        while True:
            found: Histogram = self.scan(partial(Histogram.of, edges))
            if (finer := found.narrowed(edges, ranks, q)) is None:
                return found.greatest[found.bins(ranks)], found
            edges = finer


class Settled(NamedTuple):
    draw: Draw
    shares: Shares
    extra: Any
    converged: bool


def settle(
    draw: Draw,
    n_tuples: int | None,
    work: Callable[[Draw], tuple[Shares, Any]],
    hopeless: Any = False,
) -> Settled:
    """Unless `n_tuples` is given, rounds grow until the Monte Carlo error is a small part.

    `hopeless` marks the events that no tuple is in.
    """
    if n_tuples is not None:
        draw = draw._replace(n_tuples=tuples_asked(n_tuples))
        return Settled(draw, *work(draw), True)
    consumers = draw.data.totals.consumers
    cap = min(max(128 * consumers, 10**8), MAX_TUPLES)
    draw = draw._replace(n_tuples=min(max(32 * consumers, _LEAST_TUPLES), cap))
    while True:
        shares, extra = work(draw)
        aim = ERROR_SHARE**2 / (1 - ERROR_SHARE**2) * shares.independent_variance
        # Noise can hide a small variance, so a round grows by no more than a rare event asks for.
        aim = np.maximum(aim, shares.mc_variance / 4)
        short = shares.mc_variance > aim
        growth = np.divide(2 * shares.mc_variance, aim, out=np.zeros(len(aim)), where=short)
        growth = np.where(hopeless, 0, np.where(shares.unusual_tuples < RARE, 8, growth))
        if growth.max() <= 1 or draw.n_tuples >= cap:
            if growth.max() > 1:
                warn(
                    f"work stopped at its cap of {counted(cap, 'tuple')}, before the Monte Carlo "
                    "error met its aim; n_tuples sets another number."
                )
            return Settled(draw, shares, extra, bool(growth.max() <= 1))
        larger = min(math.ceil(draw.n_tuples * growth.max()), cap)
        draw = draw._replace(n_tuples=larger, round=draw.round + 1)

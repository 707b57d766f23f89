"""Runs on the engine: shares and quantiles of drawn exposures, or of all."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .._utils import memory
from .._utils.errors import InputError, Option
from .._utils.messages import counted, positive_integer, warn
from ..designs.options import Rounds
from ..designs.policy import RARE_GROWTH, growth_for, usual_aim
from ..inference.histograms import Histogram, edges_between
from ..inference.non_modal import RARE
from ..inference.strata import Strata
from ..learn.point_scan import Summarise
from .data import Data
from .ratios import Question, Ratios, by_food, in_events, moved_means
from .schemes import MAX_TUPLES, Consume, Consumers, Drawing, Enumerating
from .statistic import Batch
from .tallies import Levels, Shares, Tally, limits_passed, summarised

_OCTAVES = 40


def tuples_asked(n_tuples: Any) -> int:
    if positive_integer("n_tuples", n_tuples) > MAX_TUPLES:
        raise ValueError(f"n_tuples is past the limit of {MAX_TUPLES:.0e}")
    return int(n_tuples)


class Draw(NamedTuple):
    """Some tuples. Every pass over them sees the same ones."""

    data: Data
    substances: Sequence[Hashable]
    n_tuples: int | None
    """None for every tuple."""
    seed: int
    round: int = 0

    def run(self, consume: Consume) -> Any:
        (job, problem), totals = self.data.job(self.substances, self.seed), self.data.totals
        problem = replace(problem, round=self.round)
        if self.n_tuples is None:
            count = self.data.count_tuples(self.substances)
            return job.run(Enumerating(problem, totals, count, consume)).held
        return job.run(Drawing(problem, totals, self.n_tuples, consume)).held

    def scan(self, summarise: Summarise) -> Any:
        return self.run(partial(summarised, summarise, len(self.substances)))

    def shares(self, levels: Levels, events: int = 1) -> Shares:
        if self.n_tuples is None:
            return self._ratios(partial(in_events, levels, events))
        m, data = self.data.concentrations(self.substances), self.data
        tally = self.run(partial(Tally.of, m, levels, events))
        return tally.solve(m, data.totals.consumers, data.dependence)

    def by_food(self, low: float, high: float) -> Shares:
        """Each measured food's share of the exposures between these."""
        return self._ratios(partial(by_food, low, high))

    def _ratios(self, question: Question) -> Shares:
        data, measured = self.data, self.data.measurements(self.substances)
        moved = moved_means(measured) if data.chronic else None
        ratios = self.run(partial(Ratios.of, question, data.concentrations(self.substances), moved))
        return ratios.solve(measured, moved, data.dependence)

    def above(self, limits: np.ndarray) -> Shares:
        """The shares above some limits of one substance.

        Many take several passes, to bound a tally.
        """
        distinct, back = np.unique(limits, return_inverse=True)
        rows = len(self.data.measurements(self.substances).values)
        if isinstance(self.data.dependence, Strata):
            rows += len(self.data.dependence.tags)
        most = max(memory.MIB // rows, 1)
        groups = np.array_split(distinct, math.ceil(len(distinct) / most))
        parts = [self.shares(partial(limits_passed, own), len(own)) for own in groups]
        return Shares(*(np.concatenate(field, axis=-1) for field in zip(*parts))).at(back)

    def quantiles(self, q: np.ndarray) -> tuple[np.ndarray, Histogram]:
        """Bins are cut until one holds a single value, or too few ranks to matter."""
        highest = self.data.highest(self.substances[0])
        edges = edges_between(highest / 2**_OCTAVES, highest)
        if self.n_tuples is None:  # sums of weights round, so a rank is met a little early
            ranks = q * self.data.count_tuples(self.substances) * (1 - 1e-12)
        else:
            ranks = np.maximum(np.ceil(np.round(q * self.n_tuples, 6)), 1)
        while True:
            if self.n_tuples is None:
                found: Histogram = self.run(partial(_weighted_histogram, edges))
            else:
                found = self.scan(partial(Histogram.of, edges))
            if (
                finer := found.narrowed(edges, ranks, None if self.n_tuples is None else q)
            ) is None:
                return found.greatest[found.bins(ranks)], found
            edges = finer


def _weighted_histogram(edges: np.ndarray, rows: Consumers, batches: Iterator[Batch]) -> Histogram:
    each = (
        Histogram.weighted(edges, own.exposures[:, 0], np.asarray(own.masses)) for own in batches
    )
    return reduce(Histogram.merge, each)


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
    """The last draw. Without `n_tuples` it has all tuples if few, or enough for a small error.

    `hopeless` marks the events that no tuple is in.
    """
    if n_tuples is not None and draw.data.chronic:
        raise InputError(
            "with mean concentrations a consumer has one exposure, and the answer is exact; drop ",
            Option("n_tuples"),
        )
    if n_tuples is not None or draw.data.are_few(draw.substances):
        draw = draw._replace(n_tuples=None if n_tuples is None else tuples_asked(n_tuples))
        return Settled(draw, *work(draw), True)
    rounds = Rounds(draw.data.totals.consumers, 0, first=32, least=2**16, limit=MAX_TUPLES)
    count, cap = min(rounds.start, rounds.cap), rounds.cap
    while True:
        draw = draw._replace(n_tuples=count)
        shares, extra = work(draw)
        # Noise can hide a small variance, so a round grows by no more than a rare event asks for.
        growth = growth_for(
            shares.mc_variance, np.maximum(usual_aim(shares.independent_variance), 0), rounds.margin
        )
        growth = np.where(
            shares.unusual_tuples < RARE, RARE_GROWTH, np.minimum(growth, RARE_GROWTH)
        )
        growth = np.where(hopeless, 0, growth)
        if growth.max() <= 1 or count >= cap:
            if growth.max() > 1:
                warn(
                    f"work stopped at its cap of {counted(cap, 'tuple')}, before the Monte Carlo "
                    "error met its aim; n_tuples sets another number."
                )
            return Settled(draw, shares, extra, bool(growth.max() <= 1))
        count = min(math.ceil(count * growth.max()), cap)
        draw = draw._replace(round=draw.round + 1)

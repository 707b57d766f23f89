"""`binned`: the statistic of the binned values of all rows, corrected by a pool.

    estimate = binned(all rows) + the mean over the pool's parts of exact(part) - binned(part)

Each part takes each row with a known chance, whatever the bins. So the estimate is unbiased, and
poor bins only widen the spread between the parts, which is its Monte Carlo error.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._utils.bins import Bins, edges_of_equal_mass
from ..._utils.errors import present
from ..._utils.sums import Mergeable, either
from ...inference.estimate import Estimate
from ...inference.tag_sums import Influence
from ...samples.messages import joined
from ...samples.records import Records, picked, without
from ...samples.rows import Rows
from ..runner import Runner, Waves
from ..scheme import Estimator, Problem
from ..sorted.algorithm import Algorithm, keys_of
from .form import BinnedForm, Cells

MOST_POOL_ROWS = 2**21
_JOBS, _POOL_OF_GROUPS = 8, 2
_PILOT_ROWS, _PILOT_SHARE, _LEAST_PILOT_BLOCKS = 2**18, 32, 4


class Pool(NamedTuple):
    records: Records
    """With the number of each row's "part"."""

    def merge(self, other: "Pool") -> "Pool":
        return Pool(joined([self.records, other.records]))


class Counted(NamedTuple):
    totals: np.ndarray
    sketch: np.ndarray
    histogram: Cells
    pool: Pool

    def merge(self, other: "Counted") -> "Counted":
        return Counted(
            self.totals + other.totals,
            self.sketch | other.sketch,
            self.histogram.merge(other.histogram),
            self.pool.merge(other.pool),
        )


class Tabulated(NamedTuple):
    """What the scan has found, which the later steps share."""

    algorithm: Algorithm
    bins: list[Bins]
    histogram: Cells
    tables: list[Records]
    pool: Records


class BinnedOutline(NamedTuple):
    """What the client needs of `Tabulated`."""

    algorithm: Algorithm
    unseen: np.ndarray
    next_edges: list[np.ndarray]


class BinnedSums(NamedTuple):
    state: Mergeable | None = None
    """The algorithm's, of the binned values."""
    corrections: tuple[np.ndarray, ...] = ()
    outline: BinnedOutline | None = None

    def merge(self, other: "BinnedSums") -> "BinnedSums":
        state, outline = either(self.state, other.state), self.outline or other.outline
        return BinnedSums(state, self.corrections + other.corrections, outline)


class BinnedScans(Estimator[BinnedSums]):
    name = "binned"

    def __init__(self, problem: Problem, pool_rows: int, form: BinnedForm, parts: int = 32) -> None:
        self.parts = parts
        self.problem, self.n_tuples, statistic = problem, problem.n_total, problem.statistic
        self.algorithm, self.form = form.algorithm, form
        self._sizes = np.maximum(statistic.class_sizes or problem.sizes, 1.0)
        self._pool_rows = min(pool_rows, MOST_POOL_ROWS)
        self._rates = self._rates_for(self._pool_rows / self.parts)
        self.broadcast_bytes = self._pool_rows * self.algorithm.sent_bytes
        self.note = (
            f"Rows are counted in about {self.form.most_bins:,} bins a key, and do not move."
        )

    def run(self, on: Runner) -> Waves:
        on.bytes_moved += self.broadcast_bytes
        cut = None
        if not self.problem.warm_start:
            pilot = on.merge(on.scan(self.sample_keys, blocks=self.pilot_blocks))
            cut = on.broadcast(self.cut_bins, pilot)
        known = on.broadcast(self.tabulate, cut, on.merge(on.scan(self.count, cut)))
        parts = on.map(self.correct, self.jobs, known)
        yield parts + (on.scan(self.look_up, known) if self.form.needs_rows else [])

    @property
    def jobs(self) -> int:
        """How many tasks share the parts of the pool."""
        return _JOBS if self.form.is_corrected else 1

    def for_groups(self) -> "BinnedScans":
        """A scheme for groups that share the bins and the pool, which has fewer, larger parts."""
        return BinnedScans(self.problem, _POOL_OF_GROUPS * self._pool_rows, self.form, _JOBS)

    def _rates_for(self, rows: float) -> np.ndarray:
        """Per class, the chance that gives as many rows of each, and so many in all."""
        return np.minimum(rows / len(self._sizes) / self._sizes, 1)

    @property
    def pilot_blocks(self) -> list[tuple[int, int]]:
        blocks = []
        for k, filled in enumerate(layout.filled for layout in self.problem.layouts):
            count = min(max(len(filled) // _PILOT_SHARE, _LEAST_PILOT_BLOCKS), len(filled))
            blocks += [(k, filled[(2 * i + 1) * len(filled) // (2 * count)]) for i in range(count)]
        return blocks

    @property
    def nanoseconds(self) -> float:
        return 20.0 * sum(self.problem.sizes) + 2e7

    @property
    def task_bytes(self) -> int:
        rows = max(int(layout.counts.max()) for layout in self.problem.layouts)
        algorithm = self.algorithm
        per_row = algorithm.working_bytes if self.form.needs_rows else 12 * algorithm.stages + 12
        return rows * per_row + 3 * self.broadcast_bytes + 2**26

    def sample_keys(self, k: int, block: int, rows: Rows) -> Pool:
        layouts, records = self.problem.layouts, self.algorithm.records(k, rows)
        share = sum(layouts[j].counts[b] for j, b in self.pilot_blocks) / sum(self.problem.sizes)
        rates = self._rates_for(_PILOT_ROWS / share)
        return _drawn(records, rates, 1, self.problem.rng(0, k, block))

    def cut_bins(self, pilot: Pool) -> list[Bins]:
        return list(map(Bins.of, self._edges(pilot.records)))

    def _edges(self, records: Records) -> list[np.ndarray]:
        keys = (records[keys_of(stage)] for stage in range(self.algorithm.stages))
        return [
            edges_of_equal_mass(own[:: len(own) // _PILOT_ROWS + 1], self.form.most_bins)
            for own in keys
        ]

    def _bins(self, cut: list[Bins] | None) -> list[Bins]:
        return cut or self.problem.warm_start  # type: ignore[return-value]

    def warm_start(self, state: BinnedSums) -> list[Bins]:
        """The pool is a fair sample of all rows, which a few blocks of a sorted store are not."""
        return list(map(Bins.of, present(state.outline).next_edges))

    def count(self, cut: list[Bins] | None, k: int, block: int, rows: Rows) -> Counted:
        algorithm, records = self.algorithm, self.algorithm.records(k, rows)
        pool = _drawn(records, self._rates, self.parts, self.problem.rng(1, k, block))
        histogram = self.form.counted(records, self._bins(cut))
        return Counted(algorithm.totals(records), algorithm.sketch(records), histogram, pool)

    def tabulate(self, cut: list[Bins] | None, counted: Counted) -> Tabulated:
        algorithm = self.algorithm.knowing(counted.sketch).prepared(counted.totals, np.zeros(0))
        tables = self.form.tables(algorithm, counted.histogram)
        return Tabulated(
            algorithm, self._bins(cut), counted.histogram, tables, counted.pool.records
        )

    def look_up(self, known: Tabulated, k: int, block: int, rows: Rows) -> BinnedSums:
        records = known.algorithm.records(k, rows)
        binned = _binned(records, known.bins)
        return BinnedSums(self.form.of_rows(known.algorithm, known.tables, records, binned))

    def correct(self, known: Tabulated, job: int) -> BinnedSums:
        """Some parts of the pool. The first job also sums up the histogram."""
        parts = range(job, self.parts, _JOBS) if self.form.is_corrected else ()
        corrections = tuple(self._correction(known, part) for part in parts)
        if job:
            return BinnedSums(None, corrections)
        algorithm, form, histogram = known.algorithm, self.form, known.histogram
        state = None if form.needs_rows else form.of_cells(algorithm, known.tables, histogram)
        edges = [
            own
            if (more := form.closer_edges(algorithm, histogram, j)) is None
            else np.union1d(own, more)
            for j, own in enumerate(self._edges(known.pool))
        ]
        unseen = form.unseen(algorithm, histogram, known.bins)
        return BinnedSums(state, corrections, BinnedOutline(algorithm, unseen, edges))

    def _correction(self, known: Tabulated, part: int) -> np.ndarray:
        """What one part says that the bins take from the totals of all tuples."""
        rows = np.flatnonzero(known.pool["part"] == part)
        if len(rows) < 2:
            return np.zeros(())
        records = picked(without(known.pool, "part"), rows)
        binned = {keys_of(j): own for j, own in enumerate(_binned(records, known.bins))}
        exact, rough = (
            self.form.totals(known.algorithm.solve_whole(own))
            for own in (dict(records), records | binned)
        )
        return (exact - rough) / np.prod(self._rates ** np.array(self.statistic.degrees))

    def _corrected(self, sums: BinnedSums) -> tuple[object, np.ndarray]:
        """The algorithm's state, and what each part adds to its totals."""
        if not self.form.is_corrected:
            return sums.state, np.zeros(())
        totals = self.form.totals(sums.state)
        each = np.array([np.broadcast_to(own, totals.shape) for own in sums.corrections])
        return self.form.corrected(sums.state, each.mean(axis=0)), each

    def finish(self, state: BinnedSums) -> Estimate:
        (algorithm, unseen, _), (corrected, each) = present(state.outline), self._corrected(state)
        found = algorithm.finish(corrected)
        found = replace(
            found,
            value=np.clip(found.value, *self.statistic.bounds),
            exact=not unseen.any(),
            mc_variance=unseen**2,
            negligible=1 / float(min(found.sizes)) ** 2,
            counts={name: own for name, own in found.counts.items() if name == "events"},
        )
        if not self.form.is_corrected:
            return found
        moves = (each * self.form.slopes(algorithm, corrected)).sum(axis=-1)
        covariance = np.atleast_2d(np.cov(moves.T)) / self.parts
        # The parts cannot show what is rarer than one in all their tuples.
        pairs = self.parts * _pairs_among(self._rates * np.array(found.sizes, float))
        floor = np.minimum(unseen, 1 / pairs if pairs else math.inf) ** 2
        covariance += np.diag(floor)
        return replace(
            found,
            mc_variance=covariance.diagonal(),
            mc_covariance=covariance,
            mc_freedom=self.parts - 1,
        )

    def influence(self, part: BinnedSums, whole: BinnedSums) -> Influence:
        if part.state is None:
            return {}
        return present(whole.outline).algorithm.influence(part.state, self._corrected(whole)[0])


def _pairs_among(rows: np.ndarray) -> float:
    """The pairs of the two smallest classes, or those within the only one."""
    return float(np.sort(rows)[:2].prod() if len(rows) > 1 else math.comb(int(rows[0]), 2))


def _binned(records: Records, bins: Sequence[Bins]) -> list[np.ndarray]:
    return [own.of_keys(records[keys_of(stage)]) for stage, own in enumerate(bins)]


def _drawn(records: Records, rates: np.ndarray, parts: int, rng: np.random.Generator) -> Pool:
    """Each part takes each row with the chance of its class."""
    count, chosen = len(records[keys_of(0)]), []
    for k, rate in enumerate(rates):
        # A rare class is found first; for a common one, a draw among all rows costs less.
        members = (
            np.flatnonzero(records["classes"] == k)
            if len(rates) > 1 and rate * parts > 0.02
            else None
        )
        trials = parts * (count if members is None else len(members))
        rows, part = np.divmod(
            rng.choice(trials, rng.binomial(trials, rate), False, shuffle=False), parts
        )
        if members is not None:
            rows = members[rows]
        elif len(rates) > 1:
            own = records["classes"][rows] == k
            rows, part = rows[own], part[own]
        chosen.append((rows, part.astype(np.uint8)))
    rows, part = map(np.concatenate, zip(*chosen))
    return Pool(picked(without(records, "tags"), rows) | {"part": part})

"""The exact silhouettes of some rows, or of all, each from its distances to every row.

A row moves the mean by its own silhouette, and by what it adds to the mean distances of the others.
A few thousand of those others tell the second part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ..._utils import memory
from ..._utils.errors import BadValue, Option, PastLimit, Undefined
from ..._utils.jit import read_only, vectorised
from ..._utils.sums import Added
from ...designs.exact.base import Exact, HasExact
from ...designs.groups.kernel_sweeps import one_by_one
from ...designs.groups.segments import Segments, Swept
from ...designs.options import Design, Rounds
from ...designs.runner import Runner, Waves
from ...designs.scheme import Estimator, Problem
from ...inference.estimate import Estimate, covariance_of
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...kernels.geometric import Distance
from ...samples.layout import Layout
from ...samples.rows import Rows
from ...tuples.tiles import side_for, square_tile, tiles_of

_CHEAP_NANOSECONDS = 4e10
_LEAST_ROWS, _STRIP_ROWS = 10_000, 2048
_WITNESSES, _WITNESSES_A_LABEL = 2048, 400
_FEW_LABELS, _FEW_SUMS = 64, 2**21


class Labellings(BoundStatistic, HasExact):
    """A statistic of rows that hold the features, and then each labelling's label."""

    distance: Distance
    held: Sequence[np.ndarray]
    """Per labelling, its distinct labels, rising."""
    names: Sequence[str]

    def exact(self) -> Exact:
        return EveryRow()


@dataclass(frozen=True)
class EveryRow(Exact):
    row_nanoseconds = 1e4

    def scheme(self, problem: Problem) -> Estimator:
        return SilhouetteScans(problem, problem.sizes[0])

    def shortcut(self, problem: Problem) -> None:
        return None

    def takes(self, segments: Segments) -> np.ndarray:
        return segments.sizes[:, 0] <= min(_STRIP_ROWS, _WITNESSES)

    def of_groups(self, segments: Segments, chosen: np.ndarray, by_row: bool) -> Swept:
        def solve(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
            problem = Problem(segments.statistic, (Layout.of_counts([rows.size]),), (0,), 0)
            silhouettes, moves = SilhouetteScans(problem, rows.size).in_one_strip(rows)
            return silhouettes.mean(axis=1), (moves.T - moves.mean(axis=1)) / rows.size

        return one_by_one(segments, chosen, solve)


def _most_rows(problem: Problem, against_themselves: bool) -> int:
    """Rows that are measured against the blocks have a sum for every label in each task."""
    statistic = cast(Labellings, problem.statistic)
    sums = 0 if against_themselves else 32 * sum(map(len, statistic.held))
    return memory.POOL_BYTES // (8 * statistic.distance.features + 48 * len(statistic.held) + sums)


@dataclass(frozen=True)
class MeasuredRows(Design):
    """A design whose budget is the rows that it measures."""

    name = "subsample"
    rows: int | None
    aims: bool

    def takes_all(self, sizes: np.ndarray) -> np.ndarray:
        return sizes[:, 0] <= (_LEAST_ROWS // 5 if self.aims else self.rows or _LEAST_ROWS)

    @property
    def fixes_tuples(self) -> bool:
        return not self.aims

    def rounds(self, problem: Problem) -> Rounds:
        (n,) = problem.sizes
        most = n if n <= _most_rows(problem, True) else _most_rows(problem, False)
        advice = "no more rows fit in a task, so raise the tolerance"
        return Rounds(1000, 0, first=2, most=0, least_cap=most, least=0, advice=advice)

    def build(self, problem: Problem, budget: int) -> Estimator:
        (n,), most = problem.sizes, _most_rows(problem, False)
        affordable = int(
            _CHEAP_NANOSECONDS
            / (n * cast(Labellings, problem.statistic).distance.tile_nanoseconds / 2)
        )
        rows = min(budget if self.aims else self.rows or max(affordable, _LEAST_ROWS), n)
        if rows > _most_rows(problem, rows == n):
            if self.rows is not None:
                raise PastLimit(Option("sample_size"), f" is past the limit of {most:,} such rows")
            rows = most
        return SilhouetteScans(problem, rows)


class Measures(NamedTuple):
    """What each measured row has under each labelling."""

    own: np.ndarray
    """Its mean distance to the other rows of its label."""
    other: np.ndarray
    nearest: np.ndarray
    """The label of `other`."""

    def merge(self, other: "Measures") -> "Measures":
        return Measures(*map(np.hstack, zip(self, other)))

    @np.errstate(invalid="ignore")
    def silhouettes(self) -> np.ndarray:
        """A row alone with its label has an `own` of NaN, and a row like all others 0 / 0."""
        return np.nan_to_num((self.other - self.own) / np.maximum(self.own, self.other))


class HeldRows(NamedTuple):
    points: np.ndarray
    codes: np.ndarray
    """Per labelling and row: its label's place among those of all labellings."""
    tags: np.ndarray | None
    counts: np.ndarray
    """Of each label, among all rows once those are known."""
    measures: Measures = Measures(*np.zeros((3, 0, 0)))


class SilhouetteSums(NamedTuple):
    silhouettes: Summary
    moves: Summary
    """Of what each row does to the mean of all."""

    def merge(self, other: "SilhouetteSums") -> "SilhouetteSums":
        return SilhouetteSums(
            self.silhouettes.merge(other.silhouettes), self.moves.merge(other.moves)
        )


class SilhouetteScans(Estimator[SilhouetteSums]):
    statistic: Labellings
    influence_holds_the_draw = True

    def __init__(self, problem: Problem, rows: int) -> None:
        self.problem, self.n_tuples, (n,) = problem, rows, problem.sizes
        self.name = "complete" if rows == n else "subsample"
        self._strips = -(-rows // _STRIP_ROWS)
        self._firsts = np.cumsum([0, *map(len, self.statistic.held)])
        self._dtype = self.statistic.distance.dtype_for(rows * n)
        self.note = f"{rows:,} rows are measured against all."

    def run(self, on: Runner) -> Waves:
        (n,), labels, strips = self.problem.sizes, self._firsts[-1], self._strips
        if self.n_tuples < n:
            numbers = self.problem.rng(0).choice(n, self.n_tuples, False, shuffle=False)
            known = on.broadcast(self.hold, on.take([np.sort(numbers)]))
            on.bytes_moved += self.n_tuples * self.problem.row_bytes[0]
            sums = on.merge(on.scan(self.add_distances, known))
            known = on.broadcast(self.measure_sums, known, sums)
        elif labels <= _FEW_LABELS and labels * n <= _FEW_SUMS:
            known = on.broadcast(self.hold, [on.whole(0)])
            sums = on.merge(on.map(self.add_strip, strips, known))
            known = on.broadcast(self.measure_sums, known, sums)
        else:
            known = on.broadcast(self.hold, [on.whole(0)])
            measures = on.merge(on.map(self.measure_strip, strips, known))
            known = on.broadcast(self.note_measures, known, measures)
        yield on.map(self.sum_strip, strips, known)

    @property
    def nanoseconds(self) -> float:
        return self.n_tuples * self.problem.sizes[0] * self.statistic.distance.tile_nanoseconds

    @property
    def task_bytes(self) -> int:
        summed = _STRIP_ROWS if self.name == "complete" else self.n_tuples
        rows = self.n_tuples + int(self.problem.layouts[0].counts.max())
        return (
            16 * rows * self.statistic.distance.features
            + 24 * summed * int(self._firsts[-1])
            + 2**25
            + 8 * _FEW_SUMS
        )

    def _coded(self, rows: Rows) -> HeldRows:
        (values, *labels), tags = rows, rows.tags
        codes = np.array(list(map(np.searchsorted, self.statistic.held, labels)))
        codes += self._firsts[:-1, None]
        counts = np.bincount(codes.ravel(), minlength=self._firsts[-1])
        return HeldRows(self.statistic.distance.as_float(values, self._dtype), codes, tags, counts)

    def hold(self, measured: Sequence[Rows]) -> HeldRows:
        return self._coded(measured[0])

    def _sums(self, rows: HeldRows, measured: np.ndarray) -> np.ndarray:
        """Per label, the sums of its rows' distances to each measured row."""
        sums = np.zeros((self._firsts[-1], len(measured)))
        for own, met in tiles_of(len(rows.points), len(measured), side_for(measured.shape[1])):
            squares = square_tile(rows.points[own], measured[met])
            _add_by_label(squares, read_only(rows.codes[:, own]), met.start, sums)
        return sums

    def _strip(self, strip: int) -> slice:
        return slice(*(self.n_tuples * s // self._strips for s in (strip, strip + 1)))

    def measure_strip(self, known: HeldRows, strip: int) -> Measures:
        own = self._strip(strip)
        return self._measures(
            self._sums(known, known.points[own]), known.counts, known.codes[:, own]
        )

    def add_strip(self, known: HeldRows, strip: int) -> Added:
        """A strip's sums.

        It meets the next half of the strips, so each distance serves both rows.
        """
        own, count = self._strip(strip), self._strips
        mine = known._replace(points=known.points[own], codes=known.codes[:, own])
        sums = np.zeros((self._firsts[-1], self.n_tuples + 1))
        sums[:, own], sums[:, -1] = self._sums(mine, mine.points), known.counts * (strip == 0)
        for step in range(1, count // 2 + 1):
            if 2 * step < count or strip < step:  # opposite strips meet once
                self._add_both_ways(known, own, self._strip((strip + step) % count), sums)
        return Added(sums)

    def _add_both_ways(self, known: HeldRows, own: slice, other: slice, sums: np.ndarray) -> None:
        points, others = known.points[own], known.points[other]
        has_label = np.zeros((len(others), len(sums)), points.dtype)
        has_label[np.arange(len(others)), known.codes[:, other]] = 1
        for rows, met in tiles_of(len(points), len(others), side_for(points.shape[1])):
            tile = square_tile(points[rows], others[met])
            codes = read_only(known.codes[:, own][:, rows])
            _add_by_label(tile, codes, other.start + met.start, sums)  # it takes the roots
            sums[:, own][:, rows] += (tile @ has_label[met]).T

    def note_measures(self, known: HeldRows, measures: Measures) -> HeldRows:
        return known._replace(measures=measures)

    def add_distances(self, known: HeldRows, k: int, block: int, rows: Rows) -> Added:
        coded = self._coded(rows)
        return Added(np.column_stack([self._sums(coded, known.points), coded.counts]))

    def measure_sums(self, known: HeldRows, added: Added) -> HeldRows:
        sums, counts = added.array[:, :-1], added.array[:, -1]
        return known._replace(counts=counts, measures=self._measures(sums, counts, known.codes))

    @np.errstate(divide="ignore", invalid="ignore")
    def _measures(self, sums: np.ndarray, counts: np.ndarray, codes: np.ndarray) -> Measures:
        rows, each = np.arange(sums.shape[1]), []
        for name, own, first, stop in zip(
            self.statistic.names, codes, self._firsts, self._firsts[1:]
        ):
            if not 1 < (held := np.count_nonzero(counts[first:stop])) < self.problem.sizes[0]:
                fact = "one cluster" if held == 1 else "a cluster for every row"
                raise Undefined(f"{name} has {fact}, so the silhouette is undefined")
            means = np.nan_to_num(
                sums[first:stop] / counts[first:stop, None], nan=np.inf, posinf=np.inf
            )
            means[own - first, rows] = np.inf
            nearest = means.argmin(axis=0)
            each.append(
                (sums[own, rows] / (counts[own] - 1), means[nearest, rows], nearest + first)
            )
        if not np.isfinite(sums).all():
            raise BadValue("the silhouette overflows float64 on these rows; rescale them")
        return Measures(*map(np.array, zip(*each)))

    def in_one_strip(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """What `_moves` gives, for so few rows that they are one strip."""
        known = self._coded(rows)
        return self._moves(self.note_measures(known, self.measure_strip(known, 0)), 0)

    def sum_strip(self, known: HeldRows, strip: int) -> SilhouetteSums:
        (silhouettes, moves), dependence = self._moves(known, strip), self.problem.dependence
        tags = None if known.tags is None else known.tags[self._strip(strip)]
        return SilhouetteSums(
            Summary.of(dependence, 0, silhouettes.T[:, :, None], None),
            Summary.of(dependence, 0, moves.T[:, :, None], tags),
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def _moves(self, known: HeldRows, strip: int) -> tuple[np.ndarray, np.ndarray]:
        """The silhouettes of a strip's rows, and those with what each row does to the others."""
        own, (n,) = self._strip(strip), self.problem.sizes
        most = max(_WITNESSES, _WITNESSES_A_LABEL * int(np.diff(self._firsts).max()))
        witnesses = (
            self.problem.rng(1).permutation(self.n_tuples)[:most]
            if most < self.n_tuples
            else np.arange(self.n_tuples)
        )
        codes, (a, b, nearest) = (
            known.codes[:, witnesses],
            (m[:, witnesses] for m in known.measures),
        )
        # A witness's slopes by one of its distances, times the rows that it stands for.
        scale = n / len(witnesses) / np.maximum(a, b) ** 2
        slopes = [-b * scale / (known.counts[codes] - 1), a * scale / known.counts[nearest]]
        terms = np.nan_to_num(
            np.stack([codes, nearest, *slopes, a, b], axis=-1), posinf=0, neginf=0
        )
        moves, points = np.zeros_like(known.codes[:, own], float), known.points[own]
        labels = known.codes[:, own].astype(float)
        for met, rows in tiles_of(len(witnesses), len(points), side_for(points.shape[1])):
            squares = square_tile(known.points[witnesses[met]], points[rows])
            _add_moves(squares, read_only(terms[:, met]), labels, rows.start, moves)
        here = np.flatnonzero((own.start <= witnesses) & (witnesses < own.stop))
        moves[:, witnesses[here] - own.start] += (
            terms[:, here, 2] * terms[:, here, 4]
        )  # met themselves
        silhouettes = Measures(*(m[:, own] for m in known.measures)).silhouettes()
        return silhouettes, silhouettes + moves

    @property
    def _direction(self) -> np.ndarray:
        return np.full(self.statistic.means_shape, 1 / self.n_tuples)

    def finish(self, state: SilhouetteSums) -> Estimate:
        drawn, moves = (own.powers(self._direction) for own in state)
        value, share = state.silhouettes.moments.mean[:, 0], self.n_tuples / self.problem.sizes[0]
        found = Estimate.complete(value, [moves], self.problem.sizes, (1,))
        if share == 1:
            return found
        mc_covariance = covariance_of([drawn], np.array([1 - share]))
        return replace(
            found,
            data_variance=share * moves.variance,
            data_covariance=covariance_of([moves], np.array([share])),
            mc_variance=(1 - share) * drawn.variance,
            mc_covariance=0.0 if mc_covariance is None else mc_covariance,
            mc_freedom=self.n_tuples - 1,
            n_tuples=self.n_tuples,
            exact=False,
        )

    def with_dependence(self, found: Estimate, state: SilhouetteSums) -> Estimate:
        """The estimate with its kind of error.

        Of the draw in its influence, only silhouettes count.
        """
        moves, left_out = (
            state.moves.powers(self._direction),
            1 - self.n_tuples / self.problem.sizes[0],
        )
        covariance = covariance_of([moves], np.array([left_out]))
        held = replace(
            found,
            mc_variance=left_out * moves.variance,
            mc_covariance=0.0 if covariance is None else covariance,
        )
        revised = super().with_dependence(held, state)
        return replace(revised, mc_variance=found.mc_variance, mc_covariance=found.mc_covariance)

    def influence(self, part: SilhouetteSums, whole: SilhouetteSums) -> Influence:
        return {0: part.moves.influence(whole.moves, self._direction)}


@vectorised
def _add_by_label(squares: np.ndarray, codes: np.ndarray, start: int, sums: np.ndarray) -> None:
    for i in range(len(squares)):
        row = squares[i]
        for j in range(len(row)):
            row[j] = np.sqrt(row[j])
        for labelling in range(len(codes)):
            own = sums[codes[labelling, i], start:]
            for j in range(len(row)):
                own[j] += row[j]


@_add_by_label.in_numpy(3, lambda squares, codes, *rest: squares.size * len(codes))
def _(squares: np.ndarray, codes: np.ndarray, start: int, sums: np.ndarray) -> None:
    met = sums[:, start : start + squares.shape[1]]
    for row, own in zip(np.sqrt(squares, out=squares), codes.T):
        met[own] += row


@vectorised
def _add_moves(
    squares: np.ndarray, terms: np.ndarray, labels: np.ndarray, start: int, moves: np.ndarray
) -> None:
    """Each witness has its label and the nearest, its slopes by each, and its means of each."""
    for w in range(len(squares)):
        row = squares[w]
        for i in range(len(row)):
            row[i] = np.sqrt(row[i])
        for labelling in range(len(terms)):
            own, nearest, by_own, by_other, a, b = terms[labelling, w]
            held, out = labels[labelling, start:], moves[labelling, start:]
            for i in range(len(row)):
                of_own = by_own * (row[i] - a) if held[i] == own else 0.0
                out[i] += by_other * (row[i] - b) if held[i] == nearest else of_own


@_add_moves.in_numpy(10, lambda squares, terms, *rest: squares.size * len(terms))
def _(
    squares: np.ndarray, terms: np.ndarray, labels: np.ndarray, start: int, moves: np.ndarray
) -> None:
    distances, met = np.sqrt(squares, out=squares), slice(start, start + squares.shape[1])
    for witnesses, held, out in zip(terms, labels[:, met], moves[:, met]):
        own, nearest, by_own, by_other, a, b = witnesses.T[:, :, None]
        of_own = np.where(held == own, by_own * (distances - a), 0)
        out += np.where(held == nearest, by_other * (distances - b), of_own).sum(axis=0)

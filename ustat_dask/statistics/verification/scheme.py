"""One shuffle shuffles whole identities into partitions. Two passes over the partitions follow.

A partition holds all the genuine pairs of its identities. Its rows, in a random order, are cut into
runs, and the impostor pairs within each are drawn. A pair weighs the inverse of its chance. The
first pass gives the curve, and the second what each row's pairs do to it.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import xarray as xr

from ..._utils import memory
from ..._utils.errors import Undefined, present
from ..._utils.hashing import combined
from ..._utils.jit import read_only
from ..._utils.sums import either
from ...designs import replicates
from ...designs.options import Design
from ...designs.partitioning import Partitioning
from ...designs.runner import Runner, Waves
from ...designs.scheme import Estimator, Problem
from ...inference.estimate import Estimate
from ...inference.statistic import BoundStatistic
from ...inference.summaries import Summary
from ...inference.tag_sums import Influence
from ...kernels.geometric import Distance
from ...kernels.pair_functions import unit_rows
from ...samples.layout import runs
from ...samples.rows import Rows, take
from ...tuples.tiles import side_for, square_tile, tiles_of
from . import pairs
from .rates import BINS, ErrorCurve, Masses, Rates

_LEAST_PAIRS, _PAIRS_A_ROW, _PAIRS_ACCEPTED = 2 * 10**8, 250, 2000
_PIECE_ROWS = 512
"""A larger identity is shuffled in random pieces, and only the pairs within each are drawn."""
_CORES, _ROWS_FOR_A_CORE = 16, 2**14
_FEW_ACCEPTED = 10
_CURVE_POINTS = 200


class Encoders(BoundStatistic):
    """A statistic of each encoder's features and the identity.

    Encoders vary fastest in its values.
    """

    distances: Sequence[Distance]
    names: Sequence[str]
    models: Sequence[Hashable]
    far: np.ndarray
    cosine: bool


@dataclass(frozen=True)
class ShuffledIdentities(Design):
    name = "partition"
    pairs: int | None

    @property
    def fixes_tuples(self) -> bool:
        return True

    def build(self, problem: Problem, budget: int) -> Estimator:
        wanted = (
            _PAIRS_A_ROW * problem.sizes[0],
            _PAIRS_ACCEPTED / cast(Encoders, problem.statistic).far.min(),
        )
        count = min(self.pairs or int(max(_LEAST_PAIRS, *wanted)), problem.n_total)
        replicates.check_count(count)
        return VerificationPartitions(problem, count)


class CountedPairs(NamedTuple):
    masses: list[Masses]
    """Per encoder."""
    drawn: np.ndarray
    """The genuine pairs, and the impostors."""

    def merge(self, other: "CountedPairs") -> "CountedPairs":
        return CountedPairs(
            list(map(Masses.merge, self.masses, other.masses)), self.drawn + other.drawn
        )


class CurveOutline(NamedTuple):
    """What the client needs of the curves."""

    values: np.ndarray
    variances: np.ndarray
    drawn: np.ndarray
    curve: xr.Dataset
    thresholds: np.ndarray

    def merge(self, other: "CurveOutline") -> "CurveOutline":
        return self


class PairInfluence(NamedTuple):
    summary: Summary | None
    outline: CurveOutline

    def merge(self, other: "PairInfluence") -> "PairInfluence":
        return PairInfluence(either(self.summary, other.summary), self.outline)


class Partition:
    """Some rows with each encoder's features. They have an "identity" and a "piece" of it."""

    def __init__(self, scheme: "VerificationPartitions", rows: Rows) -> None:
        self._features, self.tags, pieces = rows, rows.tags, rows.named["piece"]
        self._statistic, count = scheme.statistic, len(pieces)
        self.identities = read_only(rows.named["identity"])
        both = self.identities * scheme.most_pieces + pieces
        order = np.argsort(both, kind="stable")
        held, edges = runs(both[order])
        self.genuine = order, edges, scheme.pieces[held // scheme.most_pieces].astype(float)
        """The order of the pieces, their edges in it, and the weight of their pairs."""
        self.genuine_pairs = float(np.diff(edges) @ (np.diff(edges) - 1.0) / 2)
        self._runs = np.linspace(0, count, max(round(count / scheme.run_rows), 1) + 1).astype(int)
        drawn = np.diff(self._runs) @ (np.diff(self._runs) - 1.0)
        self.weight = scheme.partitions * count * (count - 1.0) / max(float(drawn), 1)
        """Of an impostor pair."""

    def points(self) -> Iterator[np.ndarray]:
        for distance, values in zip(self._statistic.distances, self._features):
            dtype = distance.dtype_for(len(values) ** 2)
            if self._statistic.cosine:
                yield read_only(unit_rows(values.astype(dtype, copy=False)))
            else:
                yield read_only(distance.as_float(values, dtype))

    def tiles(self, points: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
        """The first row and column of each, and its bins."""
        for first, stop in pairwise(self._runs.tolist()):
            run = points[first:stop]
            for rows, others in tiles_of(len(run), None, side_for(points.shape[1]) // 2):
                bins = pairs.bins_of_tile(square_tile(run[rows], run[others]))
                yield first + rows.start, first + others.start, bins


class VerificationPartitions(Partitioning, Estimator[PairInfluence]):
    statistic: Encoders
    revisits = True
    shuffled = (0,)
    influence_holds_the_draw = True

    def __init__(self, problem: Problem, n_pairs: int) -> None:
        self.problem, (n,), sizes = problem, problem.sizes, problem.layouts[0].group_sizes
        genuine = float(sizes @ (sizes - 1.0) / 2)
        self._all_pairs = np.array([genuine, problem.n_total - genuine])
        if not self._all_pairs.all():
            fact = "only one identity" if genuine else "no identity with two rows"
            raise Undefined(f"identity holds {fact}, so there is nothing to verify")
        size = n * (problem.row_bytes[0] + 16 * self.statistic.width)
        self._exact = n_pairs == problem.n_total and size <= memory.CHUNK_BYTES
        self.name = "complete" if self._exact else "partition"
        self.pieces = np.ones_like(sizes) if self._exact else -(-sizes // _PIECE_ROWS)
        self.most_pieces, self.run_rows = int(self.pieces.max()), max(2 * n_pairs / n + 1, 2)
        for_cores = min(n // _ROWS_FOR_A_CORE, _CORES, int(n / self.run_rows))
        self.partitions = 1 if self._exact else max(math.ceil(size / memory.BLOCK_BYTES), for_cores)
        self.n_tuples = min(n_pairs, int(problem.n_total / self.partitions))
        self.note = f"Pairs are taken within {self.partitions:,} partitions of whole identities."

    @property
    def nanoseconds(self) -> float:
        return self.n_tuples * sum(8 + own.tile_nanoseconds for own in self.statistic.distances)

    @property
    def task_bytes(self) -> int:
        row_bytes = 5 * self.problem.row_bytes[0] + 48 * self.statistic.width + 64
        return self.problem.sizes[0] // self.partitions * row_bytes + 32 * BINS

    def shuffle(self, k: int, block: int, rows: Rows) -> tuple[Rows, np.ndarray]:
        layout, encoders = self.problem.layouts[0], len(self.statistic.distances)
        segments = layout.segments(block)
        identities = layout.segment_group[segments].repeat(layout.segment_count[segments])
        pieces = self.problem.rng(0, block).integers(self.pieces[identities])
        salt = np.full(len(pieces), self.problem.rng(1).integers(2**62))
        partitions = (
            combined([own.astype(np.uint64) for own in (salt, identities, pieces)])
            % self.partitions
        )
        shuffled = Rows(rows[:encoders], **rows.named, identity=identities, piece=pieces)
        return shuffled, partitions.astype(np.int64)

    def picked_up(self, partition: int, k: int, rows: Rows) -> Rows:
        if self._exact or not rows:
            return rows
        return take(rows, self.problem.rng(2, partition).permutation(len(rows[0])))

    def run(self, on: Runner) -> Waves:
        known = on.broadcast(
            self._trace_curves, on.merge(self.each_partition(on, [], self._count_pairs))
        )
        yield self.each_partition(on, [], self._sum_pairs, known)

    def _sum_pairs(
        self, known: tuple[list[Rates], CurveOutline], number: int, samples: Sequence[Rows]
    ) -> PairInfluence:
        (rows,), (rates, outline) = samples, known
        return PairInfluence(self._summary(Partition(self, rows), rates) if rows else None, outline)

    def _count_pairs(self, number: int, samples: Sequence[Rows]) -> CountedPairs:
        if not samples[0]:
            nothing = Masses.of(np.zeros((2, 0)))
            return CountedPairs([nothing] * len(self.statistic.distances), np.zeros(2))
        partition = Partition(self, samples[0])
        masses, identities = [], partition.identities
        for points in partition.points():
            dense = np.zeros((2, BINS))
            pairs.count_genuine(points, *partition.genuine, dense[0])
            for top, start, bins in partition.tiles(points):
                own, others = (identities[at : at + n] for at, n in zip((top, start), bins.shape))
                pairs.count_impostors(bins, own, others, top == start, dense[1])
            held = Masses.of(dense)
            impostors = held.masses[1].sum()
            masses.append(held._replace(masses=held.masses * [[1], [partition.weight]]))
        return CountedPairs(masses, np.array([partition.genuine_pairs, impostors]))

    def _trace_curves(self, state: CountedPairs) -> tuple[list[Rates], CurveOutline]:
        if not state.drawn.all():
            raise Undefined("no pair of two identities was drawn; raise n_tuples")
        statistic, impostors = self.statistic, float(state.drawn[1])
        curves = list(map(ErrorCurve, state.masses, statistic.names))
        rates = [Rates.of(curve, statistic.far, impostors) for curve in curves]
        far = np.geomspace(min(1 / impostors, statistic.far.min()), 1, _CURVE_POINTS)
        heights = np.array([curve.true_accepts(far) for curve in curves])
        curve = xr.Dataset({"tar": (("model", "far"), heights)}, {"far": far})
        values = np.stack([own.values for own in rates], axis=-1).ravel()
        variances = np.stack([own.variances for own in rates], axis=-1).reshape(2, -1)
        thresholds = np.stack([own.thresholds(statistic.cosine) for own in rates], axis=-1).ravel()
        return rates, CurveOutline(values, variances, state.drawn, curve, thresholds)

    def _summary(self, partition: Partition, each: Sequence[Rates]) -> Summary:
        influence = []
        for points, rates in zip(partition.points(), each):
            sums = np.zeros((2, 1 + len(rates.values), len(points)))
            genuine, impostor = (
                (rates.first, read_only(own), read_only(rates.places)) for own in rates.ranks
            )
            pairs.sum_genuine(points, *partition.genuine, *genuine, sums[0])
            for top, start, bins in partition.tiles(points):
                pairs.sum_impostors(bins, partition.identities, top, start, *impostor, sums[1])
            # An identity is in a genuine pair once, though two of its rows are.
            factors = rates.factors * [[0.5], [partition.weight]]
            gaps = sums[:, 1:] - sums[:, :1] * rates.means[:, :, None]
            influence.append(np.einsum("kvi,kv->iv", gaps, factors))
        by_row = np.stack(influence, axis=-1).reshape(len(partition.identities), -1, 1)
        return Summary.of(self.problem.dependence, 0, by_row, partition.tags)

    def finish(self, state: PairInfluence) -> Estimate:
        (values, variances, drawn, curve, thresholds), statistic = state.outline, self.statistic
        powers = present(state.summary).powers(np.ones(statistic.means_shape))
        mc_variance = np.maximum(1 / drawn - 1 / self._all_pairs, 0) @ variances * (not self._exact)
        warnings = tuple(
            f"at the false-accept rate {far:g}, only {far * drawn[1]:.2g} pairs of two identities "
            "are accepted, so that rate and its error are only a guide"
            for far in statistic.far
            if far * drawn[1] < _FEW_ACCEPTED
        )
        return replace(
            Estimate.complete(values, [powers], self.problem.sizes, (2,)),
            n_tuples=int(drawn.sum()),
            exact=self._exact,
            mc_variance=mc_variance,
            mc_covariance=np.diag(mc_variance),
            counts={"genuine_pairs": int(drawn[0]), "impostor_pairs": int(drawn[1])},
            warnings=warnings,
            curve=curve,
            extras={"threshold": thresholds},
        )

    def influence(self, part: PairInfluence, whole: PairInfluence) -> Influence:
        if part.summary is None or whole.summary is None:
            return {}
        return {0: part.summary.influence(whole.summary, np.ones(self.statistic.means_shape))}

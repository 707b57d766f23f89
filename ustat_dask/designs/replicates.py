"""What `balanced` and `partition` share: independent replicates, and the errors they reveal.

Each replicate gives every row its projection: the sum over the row's slots of the kernel's mean
with that replicate's partners. How the replicates' estimates differ is the Monte Carlo error, and
the products of projections across replicates give the data variance free of that noise.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.errors import PastLimit, present
from .._utils.messages import counted
from .._utils.sums import Added, either, merged
from ..inference.estimate import Estimate
from ..inference.histograms import Histogram
from ..inference.moments import Moments, across, along, are_compared, diagonal
from ..inference.non_modal import RARE, NonModal
from ..inference.tag_sums import Influence, TagSums
from ..inference.tails import tails_of
from .block_means import BlockMeans
from .scheme import Estimator, Problem

MAX_TUPLES = 10**14
MIN_REPLICATES, USUAL_REPLICATES, MAX_REPLICATES = 4, 32, 64


def check_count(n_tuples: int) -> None:
    if n_tuples > MAX_TUPLES:
        raise PastLimit(f"{counted(n_tuples, 'tuple')} are past the limit of {MAX_TUPLES:.0e}")


def split_budget(
    per_row: float,
    replicates: int | None,
    most: int = USUAL_REPLICATES,
    least: int = MIN_REPLICATES,
) -> tuple[int, int]:
    """Replicates, and partners per row in each, that spend at most `per_row` where they can."""
    if replicates is not None:
        return replicates, max(int(per_row / replicates), 1)
    total = max(int(per_row), least)
    partners = math.ceil(total / most)
    return max((total // partners, partners), (most, total // most), key=math.prod)


def halves(by_replicate: np.ndarray) -> np.ndarray:
    """Two independent halves of the replicates on axis 1, whose mean is that of all."""
    count = by_replicate.shape[1]
    parts = np.split(by_replicate, [count // 2], axis=1)
    return np.stack([np.einsum("ir...->i...", part) for part in parts], axis=1) * (2 / count)


class RowMeans(NamedTuple):
    """Summaries of the projections of one sample's rows."""

    each: Moments
    """Of each statistic in each replicate."""
    total: Moments
    """Of their sum over the replicates."""
    non_modal: NonModal
    """Of that sum, then of each replicate."""
    by_tag: TagSums | None
    """Of their `halves`."""
    joint: Moments | None
    """Across statistics that are compared: of each replicate, and then of their sum."""

    @classmethod
    def of(
        cls, problem: Problem, k: int, projections: np.ndarray, tags: np.ndarray | None
    ) -> "RowMeans":
        """The summaries of projections of shape (rows, replicates, width)."""
        rows, shape = len(projections), problem.statistic.means_shape
        total = np.einsum("irq->iq", projections)
        counts = NonModal.of(total).counts + NonModal.of(projections.reshape(rows, -1)).counts
        by_tag = None
        if tags is not None:
            by_tag = problem.dependence.sums(k, tags, halves(projections).reshape(rows, 2, *shape))
        each = Moments.of(projections.reshape(rows, -1, shape[1]))
        joint = None
        if are_compared(shape[0]):
            joint = Moments.of(np.concatenate([projections, total[:, None]], axis=1))
        return cls(
            each, Moments.of(total.reshape(rows, *shape), 4), NonModal(counts), by_tag, joint
        )

    def merge(self, other: "RowMeans") -> "RowMeans":
        return RowMeans(
            self.each.merge(other.each),
            self.total.merge(other.total),
            self.non_modal.merge(other.non_modal),
            either(self.by_tag, other.by_tag),
            either(self.joint, other.joint),
        )


class PoolSums(NamedTuple):
    """The sums by row of a sample that is whole in every pool, and so is not scanned."""

    sums: np.ndarray
    """Of shape (rows, replicates, width + 1). The last column counts the row's tuples."""
    tags: np.ndarray | None

    def merge(self, other: "PoolSums") -> "PoolSums":
        return PoolSums(self.sums + other.sums, self.tags)


class Spread(NamedTuple):
    """The covariance of one replicate's estimates. Those of independent parts add up."""

    covariance: np.ndarray
    joint: np.ndarray | None
    """Across statistics that are compared."""

    @classmethod
    def of(cls, estimates: np.ndarray) -> "Spread":
        """The spread of estimates of shape (replicates, statistics, columns)."""
        joint = Moments.joint(estimates)
        return cls(Moments.of(estimates).covariance, None if joint is None else joint.covariance)

    def merge(self, other: "Spread") -> "Spread":
        joint = None if self.joint is None else self.joint + other.joint
        return Spread(self.covariance + other.covariance, joint)


class Replicates(NamedTuple):
    scanned: dict[int, RowMeans]
    unscanned: dict[int, PoolSums]
    totals: Added | None = None
    """Per replicate, of the tuples that the design also counts apart from any row."""
    spread: Spread | None = None
    histogram: Histogram | None = None
    """Of the values of all tuples, if one of the parts brings that."""
    by_block: Mapping[int, BlockMeans] | None = None
    """Of each sample's projections, if its pools come from only some of its blocks."""

    def merge(self, other: "Replicates") -> "Replicates":
        return Replicates(
            merged(self.scanned, other.scanned),
            merged(self.unscanned, other.unscanned),
            either(self.totals, other.totals),
            either(self.spread, other.spread),
            either(self.histogram, other.histogram),
            merged(self.by_block or {}, other.by_block or {}),
        )


class Replicated(Estimator[Replicates]):
    replicates: int
    within_weight: float
    """What the `totals` are multiplied by, before they leave the estimate."""

    @property
    @abstractmethod
    def patterns(self) -> Sequence[int]:
        """Per sample, how many different sets of partners its rows meet."""

    def _by_replicate(self, means: np.ndarray) -> np.ndarray:
        return means.reshape(self.replicates, *self.statistic.means_shape)

    def _estimates(self, state: Replicates) -> np.ndarray:
        """Each replicate's means of the columns."""
        rows = [state.scanned[k] for k in sorted(state.scanned)]
        estimates = self._by_replicate(np.sum([own.each.mean for own in rows], axis=0))
        if state.totals is not None:
            estimates -= self.within_weight * self._by_replicate(state.totals.array)
        return estimates

    def _row_means(self, state: Replicates, k: int) -> RowMeans:
        if k in state.scanned:
            return state.scanned[k]
        sums, degree = state.unscanned[k].sums, self.statistic.degrees[k]
        return RowMeans.of(self.problem, k, degree * sums[..., :-1] / sums[..., -1:], None)

    @np.errstate(over="ignore", invalid="ignore")
    def finish(self, state: Replicates) -> Estimate:
        statistic, count, each = self.statistic, self.replicates, self._estimates(state)
        means, spread = Moments.of(each).mean, state.spread or Spread.of(each)
        value, gradient = statistic.finalize(means), statistic.gradient(means)
        rows = [self._row_means(state, k) for k in range(len(self.problem.sizes))]
        data, raw = np.zeros((2, *spread.covariance.shape))
        noise = np.zeros(gradient.shape)
        for own, n, n_patterns in zip(rows, self.problem.sizes, self.patterns):
            single = own.each.covariance.reshape(count, *data.shape).mean(axis=0)
            clean = (own.total.covariance - count * single) / (count * (count - 1))
            scatter = np.maximum(diagonal(single - clean), 0)
            signal = np.maximum(diagonal(clean), 0)
            error = 2 * scatter**2 / (count * (count - 1)) + 4 * signal * scatter / count
            data += clean / n
            raw += own.total.covariance / count**2 / n
            noise += error / min(n_patterns, n) / n**2
        unusual = np.sum([own.non_modal.unusual for own in rows], axis=0).reshape(-1, *noise.shape)
        # An unusual row in a pool makes many rows look unusual. If the estimates agree all the
        # same, no two unusual rows have met, and their variance of 0 means nothing.
        agree = diagonal(spread.covariance) <= 1e-12 * np.abs(diagonal(data))
        unmet = (unusual[1:].min(axis=0) < RARE) & agree
        found = Estimate(
            value=value,
            data_variance=along(data, gradient),
            mc_variance=np.maximum(along(spread.covariance, gradient), 0) / count,
            tails=tails_of(
                [own.total.powers(gradient / own.total.size, statistic.weighted) for own in rows]
            ),
            n_tuples=self.n_tuples,
            sizes=self.problem.sizes,
            rare=statistic.rare((unusual[0] < RARE) | unmet),
            mc_freedom=count - 1,
            noise_floor=(3 * np.sqrt(noise) * gradient**2).sum(axis=1),
            raw_variance=along(raw, gradient),
        )
        if spread.joint is None:
            return found
        by_row = sum(own.joint.covariance / own.joint.size for own in rows if own.joint)
        clean = 2 * np.asarray(by_row)[-1:] - np.sum(by_row, axis=0)
        return replace(
            found,
            data_covariance=across(clean, gradient) / (count * (count - 1)),
            mc_covariance=across(spread.joint, gradient) / count,
        )

    def influence(self, part: Replicates, whole: Replicates) -> Influence:
        gradient = self.statistic.gradient(self._estimates(whole).mean(0))
        sizes, counted, influence = self.problem.sizes, self.statistic.counted_column, {}
        for k, own in part.scanned.items():
            (means,) = halves(self._by_replicate(whole.scanned[k].each.mean)[None])
            sums = present(own.by_tag)
            influence[k] = sums.as_influence(means, gradient / sizes[k], sizes[k], counted)
        for k, (by_row, tags) in part.unscanned.items():
            totals = whole.unscanned[k].sums
            means = (totals / totals[..., -1:]).mean(axis=0)
            own_means = by_row / totals[..., -1:]
            centred = own_means[..., :-1] - own_means[..., -1:] * means[:, :-1]
            direction = gradient * (self.statistic.degrees[k] / sizes[k])
            values = halves(centred).reshape(len(by_row), 2, *gradient.shape) * direction
            column = -1 if counted is None else counted
            shares = own_means[..., column].mean(axis=1) / means[:, column].mean() / sizes[k]
            shares = np.maximum(shares, np.finfo(float).tiny)
            influence[k] = self.problem.dependence.sums(k, present(tags), values.sum(-1), shares)
        return influence

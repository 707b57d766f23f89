"""Tuples drawn one by one: with replacement, without, or by Bernoulli trials.

Tuples drawn with replacement can be grouped by the stored block of their first row without
changing their distribution, and that row then stays where it is. Most are, when they are many.
Such a block's tuples are not alike in sorted data, so the others alone give the data variance.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from .._utils import memory
from .._utils.errors import Option, PastLimit, present
from .._utils.messages import counted
from .._utils.sums import either, merged
from ..inference.estimate import Estimate
from ..inference.moments import Moments, across, along, diagonal
from ..inference.non_modal import RARE
from ..inference.statistic import BoundStatistic
from ..inference.tag_sums import Influence, TagSums
from ..inference.tails import Tails, tails_of
from ..samples.rows import Picked, Rows
from .draws import Draws, bucket_sums
from .meetings import Meeting, Valued
from .numbering import MAX_RANK, permuted
from .runner import Runner, Waves
from .scheme import Estimator, Problem
from .spaces import AllTuples, Space, space_of
from .tuple_blocks import Fetched, Home, TupleBlocks

MAX_TUPLES = 10**11
_BLOCK_TUPLES = 2**19
_FREE_SHARE = 16
_LEAST_FREE_BLOCKS = 2
_SLOT_BYTES = 32  # a slot's number, its place in the order of arrival, and its row's sums


def distinct_count(problem: Problem, name: str, wanted: int, random: bool) -> int:
    """How many distinct tuples to draw: as wanted, or so many on average."""
    check_count(wanted)
    space = space_of(problem)
    size = space.size
    everything = round(size / space.fraction) if space.fraction < 1 else size
    if wanted > everything:
        raise PastLimit(
            f"{name} cannot draw {counted(wanted, 'distinct tuple')}: the samples have "
            f"{everything:,}; use ",
            Option("design", "complete"),
            " or 'replacement'",
        )
    if wanted >= size or not random:
        return min(wanted, size)
    rng, count = problem.rng(0), 0
    while count == 0:  # given any count, the tuples are uniform; none would give no estimate
        count = rng.binomial(size, wanted / size) if size < 2**63 else rng.poisson(wanted)
    return min(int(count), MAX_TUPLES)


def check_count(n_tuples: int) -> None:
    if n_tuples > MAX_TUPLES:
        raise PastLimit(
            f"{counted(n_tuples, 'tuple')} drawn one by one are past the limit of "
            f"{MAX_TUPLES:.0e}; ask for fewer, or use ",
            Option("design", "balanced"),
        )


class Sampler(TupleBlocks):
    """A scheme that draws the tuples, and leaves what to do with them to its subclasses."""

    grouped = True
    """Whether tuples may be grouped by the stored block of their first row."""

    def __init__(self, problem: Problem, name: str, n_tuples: int, distinct: bool = False) -> None:
        check_count(n_tuples)
        self.problem, self.name, self.distinct = problem, name, distinct
        self.space = space = self._space_of(problem)
        self.n_tuples = n_tuples
        if space.fraction < 1:
            self.note = "Tuples are drawn by label, since the kernel is 0 on all others."
        statistic = self.statistic
        self._tuple_bytes = (
            statistic.row_bytes
            + len(statistic.slots) * _SLOT_BYTES
            + 48 * (statistic.reserved_width - 1)
        )
        self.most_tuples = most = _block_size(self._tuple_bytes)
        self._host = k = int(np.argmax(np.multiply(problem.sizes, problem.row_bytes)))
        free = min(max(n_tuples // _FREE_SHARE, _LEAST_FREE_BLOCKS * most), n_tuples)
        # Reading a block again pays once it saves moving a fair part of its rows.
        pays = not problem.fits_a_task(k) and n_tuples - free >= problem.sizes[k] / 4
        if self.distinct or statistic.support != "all" or not (pays and self.grouped):
            free = n_tuples
        parts = [even_parts(free, most)]
        self._free_blocks = len(parts[0])
        self._homes = np.empty(0, int)
        if free < n_tuples:
            counts = problem.layouts[k].counts
            most = _block_size(self._tuple_bytes - problem.row_bytes[k])
            drawn = problem.rng(3).multinomial(n_tuples - free, counts / counts.sum())
            parts += [even_parts(count, most) for count in drawn.tolist()]
            self._homes = np.repeat(np.arange(len(counts)), [len(part) for part in parts[1:]])
        self.block_tuples = np.concatenate(parts)

    def _space_of(self, problem: Problem) -> Space:
        return space_of(problem)

    @property
    def task_bytes(self) -> int:
        return 3 * int(self.block_tuples[0]) * self._tuple_bytes

    def busiest(self, k: int) -> float:
        layout = self.problem.layouts[k]
        shares = self.space.shares(k)[layout.segment_group] * layout.segment_count
        return float(np.bincount(layout.segment_block, shares).max() / shares.sum())

    def home(self, block: int) -> Home | None:
        if block < self._free_blocks:
            return None
        layout, stored = (
            self.problem.layouts[self._host],
            int(self._homes[block - self._free_blocks]),
        )
        first = int(layout.segment_first[layout.segments(stored)[0]])
        return Home(self.statistic.slots.index(self._host), stored, first)

    def tuples(self, block: int) -> np.ndarray:
        count, size = int(self.block_tuples[block]), self.space.size
        # Past MAX_RANK, fewer than one draw in a million can repeat another.
        if self.distinct and size <= MAX_RANK:
            rng, start = self.problem.rng(1), int(self.block_tuples[:block].sum())
            ranks = permuted(start, start + count, size, rng.integers(2**62, size=8))
            # The rotation makes every tuple exactly as likely, whatever the permutation.
            return self.space.unrank((ranks + rng.integers(size)) % size)
        rng, home = self.problem.rng(2, block), self.home(block)
        if home is None:
            return self.space.draw(rng, count)
        rows = int(self.problem.layouts[self._host].counts[home.block])
        return cast(AllTuples, self.space).draw(
            rng, count, (home.slot, home.first, home.first + rows)
        )


class Drawn(NamedTuple):
    draws: Draws | None
    by_tag: dict[int, TagSums]
    """Per sample: in each half of the tuples, the sums of the columns and of 1."""
    excess: dict[int, TagSums]
    """Per sample, of `Space.excess` over all rows, drawn or not."""

    def merge(self, other: "Drawn") -> "Drawn":
        return Drawn(
            either(self.draws, other.draws),
            merged(self.by_tag, other.by_tag),
            merged(self.excess, other.excess),
        )


class Independent(Sampler, Meeting, Estimator[Drawn]):
    """A row's influence value is the sum of the residuals of its tuples, over all tuples drawn."""

    def __init__(self, problem: Problem, name: str, n_tuples: int, distinct: bool = False) -> None:
        super().__init__(problem, name, n_tuples, distinct)
        self.drawn_share = n_tuples / self.space.size if distinct else 0.0

    def run(self, on: Runner) -> Waves:
        if self.problem.dependence.tagged:
            yield on.scan(self._count_rows)
        if self.meeting_pays(on):
            yield on.map(self._sum_values, len(self.block_tuples), self.values_by_meeting(on))
        else:
            yield from self.each_block(on, self.sum_kernel)

    def sum_kernel(self, fetched: Fetched) -> Drawn:
        return self.of_values(*fetched, self.statistic.in_batches(fetched.slots))

    def _sum_values(self, valued: Valued, block: int) -> Drawn:
        first = int(self.block_tuples[:block].sum())
        own = np.arange(first, first + self.block_tuples[block])
        picked = [Picked(Rows(tags=tags), own) for tags in valued.tags.T]
        return self.of_values(block, self.tuples(block), picked, valued.values[own])

    def of_values(
        self, block: int, tuples: np.ndarray, picked: Sequence[Picked], values: np.ndarray
    ) -> Drawn:
        """The state of a block of tuples with these values. Of `picked` it reads only the tags."""
        drawn = self.summed(block, tuples, picked, values)
        if block or drawn.draws is None:
            return drawn
        by_row = tuple(Moments.of(own, 4) for own in self.bucket_sums(tuples, values))
        return drawn._replace(draws=drawn.draws._replace(by_row=by_row))

    def bucket_sums(self, tuples: np.ndarray, residuals: np.ndarray) -> list[np.ndarray]:
        residuals = residuals.reshape(len(residuals), *self.statistic.means_shape)
        return [bucket_sums(rows, residuals) for rows in self._by_sample(tuples)]

    def _by_sample(self, tuples: np.ndarray) -> list[np.ndarray]:
        return np.split(tuples, np.cumsum(self.statistic.degrees)[:-1])

    def summed(
        self, block: int, tuples: np.ndarray, picked: Sequence[Picked], values: np.ndarray
    ) -> Drawn:
        """The sums of a block of tuples. It leaves residuals in `values`, unless it has a home."""
        by_tag = self._by_tag(picked, values) if self.problem.dependence.tagged else {}
        values = values.reshape(len(values), *self.statistic.means_shape)
        if self.home(block) is not None:
            return Drawn(Draws.of_values(values), by_tag, {})
        excess = self.space.excess(tuples)
        draws = Draws.of(values, self._by_sample(tuples), self.problem.sizes, excess)
        return Drawn(draws, by_tag, {})

    def _by_tag(self, picked: Sequence[Picked], values: np.ndarray) -> dict[int, TagSums]:
        halves = np.zeros((len(values), 2, values.shape[1] + 1))
        for half in 0, 1:
            halves[half::2, half, :-1], halves[half::2, half, -1] = values[half::2], 1
        by_tag: dict[int, TagSums] = {}
        for k, slot in zip(self.statistic.slots, picked):
            sums = self.problem.dependence.sums(k, slot.named("tags"), halves, np.zeros(1))
            by_tag = merged(by_tag, {k: sums})
        return by_tag

    def _count_rows(self, k: int, block: int, rows: Rows) -> Drawn:
        layout = self.problem.layouts[k]
        segments = layout.segments(block)
        excess = self.space.excess(layout.segment_first[None, segments])
        each = np.zeros(len(segments)) if excess is None else excess
        values = each.repeat(layout.segment_count[segments])[:, None, None]
        return Drawn(None, {}, {k: self.problem.dependence.sums(k, rows.named["tags"], values)})

    def finish(self, state: Drawn) -> Estimate:
        rare = present(state.draws).non_modal.unusual.reshape(self.statistic.means_shape) < RARE
        tails = self._tails(present(state.draws))
        return self.estimate(self.statistic, present(state.draws), self.statistic.rare(rare), tails)

    def _tails(self, draws: Draws) -> Tails:
        statistic, means, influence = self.statistic, draws.moments.mean, []
        for own, degree in zip(draws.by_row, statistic.degrees):
            # With the means put back, a column of weights shows how uneven they are.
            whole = own._replace(
                anchor=own.anchor + means * degree * self.block_tuples[0] / own.size
            )
            influence.append(whole.powers(statistic.gradient(means), statistic.weighted))
        return tails_of(influence)

    @np.errstate(over="ignore", invalid="ignore")
    def estimate(
        self, statistic: BoundStatistic, draws: Draws, rare: np.ndarray, tails: Tails
    ) -> Estimate:
        """The estimate of any statistic of the columns that were drawn."""
        space, count, drawn = self.space, self.n_tuples, self.drawn_share
        sizes, degrees = np.array(self.problem.sizes, float), np.array(statistic.degrees)
        means = space.fraction * draws.moments.mean
        value, direction = statistic.finalize(means), space.fraction * statistic.gradient(means)
        variance = np.maximum(along(draws.moments.covariance, direction), 0)
        slots, pairs, once = int(degrees.sum()), max(draws.pairs, 1), 1 / space.size
        mean, tilt = ((own * direction).sum(axis=1) for own in (draws.moments.mean, draws.tilt))
        shared = along(draws.shared, direction) / pairs
        data = self._of_data(shared, variance, 2 * mean * tilt, mean**2)
        data_covariance, covariance = None, np.zeros(())
        if draws.joint is not None:
            covariance, tilts = across(draws.joint.covariance, direction), np.outer(mean, tilt)
            shared = across(np.asarray(draws.joint_shared), direction) / pairs
            data_covariance = self._of_data(
                shared, covariance, tilts + tilts.T, np.outer(mean, mean)
            )
        collisions = (degrees**2 / sizes).sum() + space.unevenness
        noise = math.sqrt(2 * collisions / pairs)
        own_square = slots * once if slots > 1 else 0.0  # a tuple shares every row with itself
        by_column = (diagonal(draws.moments.covariance) * direction**2).sum(axis=1)
        return Estimate(
            value=value,
            data_variance=data,
            mc_variance=variance / count * (1 - drawn) if drawn < 1 else np.zeros_like(value),
            tails=tails,
            n_tuples=count,
            sizes=self.problem.sizes,
            rare=rare & (drawn < 1),
            mc_freedom=count - 1,
            noise_floor=by_column * (4 * own_square + 3 * noise),
            raw_variance=np.maximum(data, 0) + slots * variance / count * (1 - drawn),
            exact=drawn == 1,
            data_covariance=data_covariance,
            mc_covariance=covariance / count * (1 - drawn),
        )

    def _of_data(
        self, shared: np.ndarray, variance: np.ndarray, tilts: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """The data's variances or, from products in place of squares, their covariances."""
        sizes, once = np.array(self.problem.sizes, float), 1 / self.space.size
        if self.distinct:
            shared = (shared + np.multiply.outer(self.statistic.degrees, variance * once)) * (
                1 - once
            )
        bessel = sizes / np.maximum(sizes - 1, 1)
        uneven = tilts / self.n_tuples + squares * self.space.unevenness
        return np.einsum("k,k...->...", bessel, shared) + bessel[0] * uneven

    def influence(self, part: Drawn, whole: Drawn) -> Influence:
        return self.influence_on(self.statistic, part, present(whole.draws).moments)

    def influence_on(self, statistic: BoundStatistic, part: Drawn, moments: Moments) -> Influence:
        means, fraction = moments.mean, self.space.fraction
        direction = fraction * statistic.gradient(fraction * means)
        halves = 1 if self.drawn_share == 1 else 2  # all the tuples leave no noise
        drawn, everyone, counted = {}, {}, statistic.counted_column
        for k, own in part.by_tag.items():
            sums = 2 * own.sums if halves == 2 else own.sums.sum(axis=1, keepdims=True)
            columns = sums[..., :-1].reshape(*sums.shape[:2], *means.shape)
            residuals = columns - sums[..., -1:, None] * means
            drawn[k] = own._replace(sums=(residuals * direction).sum(axis=-1) / self.n_tuples)
            if counted is not None:  # only the tuples tell what a row weighs
                of_all = means[0, counted] * self.n_tuples * statistic.degrees[k]
                drawn[k] = drawn[k].with_shares(columns[:, :, 0, counted].mean(axis=1) / of_all)
        for k, own in part.excess.items():
            excess = own.sums.repeat(halves, axis=1) * (means * direction).sum(axis=1)
            shares = own.masses * (counted is None) / self.problem.sizes[k]
            everyone[k] = own._replace(sums=excess).with_shares(shares)
        return merged(drawn, everyone)


def _block_size(tuple_bytes: int) -> int:
    return min(max(memory.TUPLE_BLOCK_BYTES // tuple_bytes, 16), _BLOCK_TUPLES)


def even_parts(total: int, most: int) -> np.ndarray:
    parts = math.ceil(total / most)
    return (total + np.arange(parts)[::-1]) // max(parts, 1)

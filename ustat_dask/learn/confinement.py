"""Training on just the tuples within groups, or between them. No other tuple's rows are fetched."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special

from .._utils.errors import Undefined
from ..designs.numbering import make_distinct
from ..designs.scheme import Problem
from ..designs.spaces import ApartTuples, Space
from ..kernels.between import check_keys
from ..kernels.means import OfKernel
from ..samples.rows import Rows, join
from ..samples.sample import Sample
from ..tuples.contract import Kernel

_TRIALS = 2**16
_LEAST_SHARE_APART = 1e-3


class Confined(OfKernel):
    """A risk on the tuples that the keys of `within` and `between` allow.

    The keys are labels, so the layouts number the rows by them, and tuples can be drawn by them.
    """

    def __init__(self, kernel: Kernel, between: bool, within: int) -> None:
        super().__init__(kernel)
        self.between, self.within, self.support = between, within, "different labels"

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        check_keys([own.between for own in samples if own.between is not None], "between")
        for each in zip(*(own.keys for own in samples)):
            check_keys(each, "within")
        kernel, bound = self.kernel.bind(samples)
        return self.with_kernel(kernel), [replace(own, key_role="label") for own in bound]

    def pilot(self, sizes: Sequence[int]) -> list[np.ndarray] | None:
        return self.kernel.pilot(sizes)

    def calibrate(self, rows: Sequence[Rows]) -> Self:
        return self.with_kernel(self.kernel.calibrate(rows))

    def space(self, problem: Problem) -> Space:
        only_apart = not self.within and self.kernel.support == "all"
        space = ApartTuples(problem) if only_apart else _ConfinedTuples(problem, self)
        if not space.size:
            raise Undefined(self.no_tuple)
        return space

    @property
    def no_tuple(self) -> str:
        needs = ["share the key of within"] * bool(self.within)
        needs += ["all differ in the key of between"] * self.between
        return f"{self.name} has no tuple whose rows {' and '.join(needs)}"


def outline_of(problem: Problem) -> list[int] | None:
    """What tells a checkpoint that the keys have changed."""
    if not isinstance(statistic := problem.statistic, Confined):
        return None
    squares = [int((own.group_sizes.astype(object) ** 2).sum()) for own in problem.layouts]
    return [statistic.between, statistic.within, *squares]


class _Cells:
    """A sample's rows that agree in all labels, ordered by group and then by the kernel's label.

    A place counts the rows in that order.
    """

    def __init__(
        self, sizes: np.ndarray, groups: np.ndarray, labels: np.ndarray, apart: np.ndarray
    ):
        self.order = order = np.lexsort((labels, groups))
        self.sizes, self.groups, self.labels, self.apart = (
            own[order] for own in (sizes, groups, labels, apart)
        )
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.first_rows = (np.cumsum(sizes) - sizes)[order]

    def found(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' numbers, and their keys of `between`."""
        cells = np.searchsorted(self.starts, places, "right") - 1
        return places + (self.first_rows - self.starts)[cells], self.apart[cells]


class _ConfinedTuples(Space):
    """A group is drawn by its tuples, and then a tuple in it. One that repeats a key is redrawn."""

    def __init__(self, problem: Problem, statistic: Confined) -> None:
        self._statistic, self._triplets = statistic, statistic.kernel.support != "all"
        self._cells = _cells_of(problem, statistic)
        count = max(own.groups[-1] for own in self._cells) + 1
        self._sizes = np.array([np.bincount(c.groups, c.sizes, count) for c in self._cells], int)
        self._starts = np.cumsum(self._sizes, axis=1) - self._sizes
        degrees = np.array(statistic.degrees)[:, None]
        self._of_groups = counts = special.perm(self._sizes, degrees).prod(axis=0)
        if self._triplets:
            counts = self._by_label()
        self.size, self._apart = math.ceil(counts.sum()), 1.0
        if not self.size:
            return
        self._chances, self.fraction = counts / counts.sum(), counts.sum() / self._of_groups.sum()
        if statistic.between:
            rng = np.random.default_rng(0)
            self._apart = self._kept(self._places(rng, _TRIALS)).shape[1] / _TRIALS
            if self._apart < _LEAST_SHARE_APART:
                raise Undefined(f"{statistic.no_tuple}, or too few to draw: under one in 1,000")
            if self._triplets:
                anywhere = self._anywhere(rng, _TRIALS, self._of_groups / self._of_groups.sum())
                self.fraction *= self._apart * _TRIALS / max(self._kept(anywhere).shape[1], 1)

    def _by_label(self) -> np.ndarray:
        """The triplets whose first two rows lie in each run of one group and one label."""
        (cells,) = self._cells
        changes = (np.diff(cells.groups, prepend=-1) != 0) | (
            np.diff(cells.labels, prepend=-1) != 0
        )
        firsts = np.flatnonzero(changes)
        sizes = np.add.reduceat(cells.sizes, firsts)
        self._runs = np.array([cells.groups[firsts], cells.starts[firsts], sizes])
        return sizes * (sizes - 1.0) * (self._sizes[0, cells.groups[firsts]] - sizes)

    def _anywhere(self, rng: np.random.Generator, count: int, chances: np.ndarray) -> np.ndarray:
        groups, places = rng.choice(len(chances), count, p=chances), []
        for sizes, starts, degree in zip(self._sizes, self._starts, self._statistic.degrees):
            digits = rng.integers(sizes[groups] - np.arange(degree)[:, None])
            make_distinct(digits)
            places.append(starts[groups] + digits)
        return np.vstack(places)

    def _places(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if not self._triplets:
            return self._anywhere(rng, count, self._chances)
        groups, starts, sizes = self._runs[
            :, rng.choice(len(self._chances), count, p=self._chances)
        ]
        pairs = rng.integers(sizes - np.arange(2)[:, None])
        make_distinct(pairs)
        strangers = self._starts[0, groups] + rng.integers(self._sizes[0, groups] - sizes)
        return np.vstack([starts + pairs, strangers + sizes * (strangers >= starts)])

    def _kept(self, places: np.ndarray) -> np.ndarray:
        found = [self._cells[k].found(own) for k, own in zip(self._statistic.slots, places)]
        tuples, keys = map(np.array, zip(*found))
        if not self._statistic.between:
            return tuples
        return tuples[:, np.diff(np.sort(keys, axis=0), axis=0).all(axis=0)]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        parts, left = [], count
        while left > 0:
            trials = min(math.ceil(left / self._apart), max(count, _TRIALS))
            parts.append(self._kept(self._places(rng, trials)))
            left -= parts[-1].shape[1]
        return np.hstack(parts)[:, :count]

    def unrank(self, ranks: np.ndarray) -> np.ndarray:
        raise TypeError("training draws its tuples with replacement")

    def shares(self, k: int) -> np.ndarray:
        """Roughly, by its group alone: it only sizes the waves."""
        cells = self._cells[k]
        shares = np.empty(len(cells.order))
        shares[cells.order] = self._of_groups[cells.groups] / self._sizes[k, cells.groups]
        return shares * self._statistic.degrees[k] / self._of_groups.sum()


def _cells_of(problem: Problem, statistic: Confined) -> list[_Cells]:
    """Each key is numbered over all samples together."""
    held = [own.labels for own in problem.layouts if own.labels is not None]
    everyone = join(held)
    columns = [everyone[name] for name in everyone.dtype.names or ()] or [everyone]
    codes = [np.unique(own, return_inverse=True)[1] for own in columns]
    zeros = np.zeros(len(everyone), int)
    labels = codes.pop(0) if statistic.kernel.support != "all" else zeros
    apart = codes.pop(0) if statistic.between else zeros
    groups = np.unique(codes, axis=1, return_inverse=True)[1].ravel() if codes else zeros
    each = np.split(np.array([groups, labels, apart]), np.cumsum(list(map(len, held)))[:-1], axis=1)
    return [_Cells(layout.group_sizes, *own) for layout, own in zip(problem.layouts, each)]

"""Several statistics on the same independent tuples, with their covariances.

The errors are those of `Independent`, with products between columns in place of squares, so that
any difference of two statistics has its paired error after one run.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..designs.independent import Draws, Independent
from ..designs.scheme import Estimate
from ..designs.sums import RARE, Moments, Variety, add_at
from ..samples.rows import Picked


class JointDraws(NamedTuple):
    own: Draws
    """Of each column by itself."""
    crossed: np.ndarray
    """Sums of products of residuals."""
    shared: np.ndarray
    """As in `Draws`, between columns."""
    differing: np.ndarray
    """The tuples on which two columns differ."""

    def merge(self, other: "JointDraws") -> "JointDraws":
        mine, theirs = self.own.moments, other.own.moments
        gap = theirs.mean - mine.mean
        between = np.outer(gap, gap) * (mine.n * theirs.n / (mine.n + theirs.n))
        return JointDraws(
            self.own.merge(other.own),
            self.crossed + other.crossed + between,
            self.shared + other.shared,
            self.differing + other.differing,
        )


class Joint(Independent):
    grouped = False

    def evaluate(self, block: int, tuples: np.ndarray, picked: Sequence[Picked]) -> JointDraws:  # type: ignore[override]
        values = self.values(picked)
        differing = np.array([(values != column[:, None]).sum(axis=0) for column in values.T])
        own = self.summed(block, tuples, values)
        crossed, shared = values.T @ values, []
        for rows in np.split(tuples, np.cumsum(self.kernel.degrees)[:-1]):
            distinct, places = np.unique(rows, return_inverse=True)
            sums = np.zeros((len(distinct), values.shape[1]))
            for at in places.reshape(rows.shape):
                add_at(sums, at, values)
            shared.append(sums.T @ sums - len(rows) * crossed)
        return JointDraws(own, crossed, np.array(shared), differing)

    def column(self, state: JointDraws, a: int) -> Estimate:
        own, at = state.own, slice(a, a + 1)
        moments = Moments(own.moments.n, own.moments.mean[at], own.moments.squares[at])
        variety = Variety(own.variety.counts[at])
        return self.finish(Draws(moments, variety, own.shared[:, at], own.pairs, own.tilt[at]))

    def difference(self, state: JointDraws, a: int, b: int) -> Estimate:
        """Column a minus column b."""
        contrast = np.zeros((1, self.kernel.width))
        contrast[0, a] += 1
        contrast[0, b] -= 1
        own = state.own
        squares = np.maximum(contrast @ state.crossed @ contrast[0], 0)
        moments = Moments(own.moments.n, contrast @ own.moments.mean, squares)
        differing = int(state.differing[a, b])
        counts = Counter({0.0: own.moments.n - differing, 1.0: differing})
        variety = Variety((counts if differing < RARE else None,))
        shared = (contrast @ state.shared @ contrast[0]).reshape(-1, 1)
        return self.finish(Draws(moments, variety, shared, own.pairs, contrast @ own.tilt))

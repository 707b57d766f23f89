"""What a task keeps of some independent tuples.

The data variance comes from the pairs of tuples that share a row: their covariance is the
variance of the kernel's projection. Pairs within a tuple block suffice, so nothing per row ever
leaves a task.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled, read_only
from .._utils.sorting import sort_order
from .._utils.sums import add_at, either, run_edges, sums_before
from ..inference.moments import Moments
from ..inference.non_modal import NonModal

_MOST_LOOPED_COLUMNS = 4
_LEAST_BUCKETS, _MOST_BUCKETS = 2**5, 2**10
_BUCKET_VALUES = 2**18


class Draws(NamedTuple):
    """Sums over drawn tuples. Some are 0 for tuples that were not searched for shared rows."""

    moments: Moments
    non_modal: NonModal
    shared: np.ndarray
    """Per sample, the sum of products of residuals over ordered pairs of tuples sharing a row."""
    pairs: int
    """Ordered pairs of tuples that were searched."""
    tilt: np.ndarray
    """The sum of residuals times `Space.excess`."""
    by_row: tuple[Moments, ...] = ()
    """Per sample, of the `bucket_sums` of one block. They show the tails."""
    joint: Moments | None = None
    joint_shared: np.ndarray | float = 0.0
    """As `moments` and `shared`, across statistics that are compared."""

    @classmethod
    def of_values(cls, values: np.ndarray) -> "Draws":
        """The sums of values of shape (tuples, statistics, columns), without their rows."""
        non_modal, nothing = NonModal.of(values.reshape(len(values), -1)), np.zeros(())
        return cls(Moments.of(values), non_modal, nothing, 0, nothing, joint=Moments.joint(values))

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        by_sample: Sequence[np.ndarray],
        sizes: Sequence[int],
        excess: np.ndarray | None,
    ) -> "Draws":
        """`by_sample` has the numbers of the tuples' rows. It leaves residuals in `values`."""
        draws, count = cls.of_values(values), len(values)
        values -= draws.moments.mean
        draws = draws._replace(shared=_shared(values, by_sample, sizes), pairs=count * (count - 1))
        if draws.joint is not None:
            joined = values.reshape(count, 1, -1)
            draws = draws._replace(joint_shared=_shared(joined, by_sample, sizes))
        if excess is not None:
            draws = draws._replace(tilt=np.einsum("t,tsc->sc", excess, values))
        return draws

    def merge(self, other: "Draws") -> "Draws":
        return Draws(
            self.moments.merge(other.moments),
            self.non_modal.merge(other.non_modal),
            self.shared + other.shared,
            self.pairs + other.pairs,
            self.tilt + other.tilt,
            self.by_row or other.by_row,
            either(self.joint, other.joint),
            self.joint_shared + other.joint_shared,
        )


def _shared(
    residuals: np.ndarray, by_sample: Sequence[np.ndarray], sizes: Sequence[int]
) -> np.ndarray:
    if residuals.shape[2] > _MOST_LOOPED_COLUMNS:
        return np.array([_by_matrix(rows, residuals) for rows in by_sample])
    return np.array(
        [_shared_products(read_only(r), residuals, n) for r, n in zip(by_sample, sizes)]
    )


def bucket_sums(rows: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The sums of the tuples' residuals, for buckets of one sample's rows.

    They are influence values with noise. Joining independent rows keeps the skew of their sum.
    """
    flat = residuals.reshape(len(residuals), -1)
    fitting = 2 ** (max(_BUCKET_VALUES // flat.shape[1], 1).bit_length() - 1)
    sums = _by_bucket(read_only(rows), flat, min(max(fitting, _LEAST_BUCKETS), _MOST_BUCKETS))
    return sums[sums[:, -1] > 0, :-1].reshape(-1, *residuals.shape[1:])


@compiled
def _by_bucket(rows: np.ndarray, residuals: np.ndarray, buckets: int) -> np.ndarray:
    width = residuals.shape[1]
    sums = np.zeros((buckets, width + 1))
    for slot in rows:
        for t in range(len(slot)):
            at = np.uint64(slot[t] & (buckets - 1))
            sums[at, width] += 1
            for j in range(width):
                sums[at, j] += residuals[t, j]
    return sums


@_by_bucket.in_numpy(10, lambda rows, residuals, buckets: rows.size * (1 + residuals.shape[1]))
def _(rows: np.ndarray, residuals: np.ndarray, buckets: int) -> np.ndarray:
    sums, counted = np.zeros((buckets, residuals.shape[1] + 1)), np.ones((len(residuals), 1))
    for slot in rows:
        add_at(sums, slot & (buckets - 1), np.hstack([residuals, counted]))
    return sums


def _shared_products(rows: np.ndarray, residuals: np.ndarray, n: int) -> np.ndarray:
    """The sum of products of residuals over the ordered pairs of tuples that share a row."""
    count, statistics, columns = residuals.shape
    size = 2 ** max(min(n, rows.size * 3 // 2) - 1, 1).bit_length()
    # The pages of np.zeros would fault twice, when first read and when first written.
    earlier = np.full((size, statistics * columns + 1), 0.0)
    total = np.zeros((statistics * columns, columns))
    _add_products(rows, residuals.reshape(count, -1), n <= size, earlier, total)
    one_order = total.reshape(statistics, columns, columns)
    return one_order + one_order.transpose(0, 2, 1)


@compiled
def _add_products(
    rows: np.ndarray,
    residuals: np.ndarray,
    direct: bool,
    earlier: np.ndarray,
    total: np.ndarray,
) -> None:
    """`earlier` hashes a row to the residuals of its earlier tuples, then its number plus 1."""
    (width, columns), mask = total.shape, len(earlier) - 1
    for s in range(len(rows)):
        for t in range(len(residuals)):
            row = rows[s, t]
            at = row if direct else ((row * 0x2545F4914F6CDD1D) >> 24) & mask
            while not direct and earlier[at, width] != row + 1 and earlier[at, width] != 0:
                at = (at + 1) & mask
            earlier[at, width] = row + 1
            if columns == 1:
                for j in range(width):
                    total[j, 0] += residuals[t, j] * earlier[at, j]
                    earlier[at, j] += residuals[t, j]
                continue
            for first in range(0, width, columns):
                for j in range(first, first + columns):
                    for c in range(columns):
                        total[j, c] += residuals[t, j] * earlier[at, first + c]
            for j in range(width):
                earlier[at, j] += residuals[t, j]


@_add_products.in_numpy(50, lambda rows, residuals, *rest: rows.size * residuals.shape[1])
def _(*arguments: np.ndarray) -> None:
    rows, residuals, _, _, total = arguments
    order, in_order = sort_order(rows.ravel())
    edges, columns = run_edges(in_order), total.shape[1]
    residuals = residuals.T.take(order % len(residuals), axis=1)
    for first in range(0, len(total), columns):
        own = residuals[first : first + columns]
        earlier = np.array([sums_before(column, edges) for column in own])
        total[first : first + columns] += np.einsum("jt,ct->jc", own, earlier)


def _by_matrix(rows: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The `bucket_sums` by matrix products, which pay for many columns."""
    distinct, places = np.unique(rows, return_inverse=True)
    products = []
    for own in map(np.ascontiguousarray, residuals.transpose(1, 0, 2)):
        sums = np.zeros((len(distinct), own.shape[1]))
        for at in places.reshape(rows.shape):
            add_at(sums, at, own)
        products.append(sums.T @ sums - len(rows) * (own.T @ own))
    return np.array(products)

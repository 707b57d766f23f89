"""Hinge losses of the squared Mahalanobis distance between labelled rows."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.messages import positive_number
from ...samples.rows import Picked
from ...samples.sample import Sample
from ...tuples.arithmetic import ArithmeticKernel
from .contract import Differentiable, Total


def psd(matrix: ArrayLike) -> np.ndarray:
    """The nearest symmetric matrix with no negative eigenvalue.

    As `project` in `minimize`, it keeps a matrix a metric.

    Parameters
    ----------
    matrix : array of shape (d, d)
        Any square matrix.

    Returns
    -------
    ndarray of shape (d, d)
        The positive semi-definite matrix that is nearest in the Frobenius norm.

    Examples
    --------
    >>> ud.learn.risks.psd([[1, 2], [2, 1]]).round(1).tolist()
    [[1.5, 1.5], [1.5, 1.5]]
    """
    values, vectors = np.linalg.eigh(np.add(matrix, np.transpose(matrix)) / 2)
    return (vectors * np.maximum(values, 0)) @ vectors.T


class Mahalanobis(Differentiable, ArithmeticKernel):
    """The parameters are the matrix M or, if `factored`, any L with M = L'L."""

    usage = "the tuple (X, label)"
    bounds = (0.0, math.inf)
    factored = False
    basis: np.ndarray | None = None
    """If given, the parameters apply to `rows @ basis`."""

    def bind(self, samples: Sequence[Sample]) -> tuple[Self, list[Sample]]:
        risk, bound = super().bind(samples)
        d, shape = math.prod(samples[0].fields[0].row_shape), self.x.shape
        if shape != ((shape[0] if self.factored else d), d):
            needed = f"(rank, {d})" if self.factored else (d, d)
            raise ValueError(f"{self.name} needs parameters of the shape {needed}, not {shape}")
        return risk, bound

    def floats(self, slot: Picked) -> tuple[np.ndarray, np.ndarray]:
        return self.as_float(slot.field(0)), np.arange(len(slot.at))

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self._hinge(self._distances(self.x, slots)[2], slots)[0]

    def batch_total(self, x: np.ndarray, slots: Sequence[Picked]) -> Total:
        gaps, mapped, distances = self._distances(x, slots)
        losses, slopes = self._hinge(distances, slots)
        active = np.flatnonzero(slopes)
        weights, gaps = slopes.ravel()[active, None], gaps[active]
        left = 2 * weights * mapped[active] if self.factored else weights * gaps
        return Total(losses.sum(), left.T @ gaps)

    def _distances(self, x: np.ndarray, slots: Sequence[Picked]) -> tuple[np.ndarray, ...]:
        """The first row's differences from the others, their images, and the squared distances."""
        first, *others = (self.floats(slot)[0] for slot in slots)
        gaps = np.concatenate([first - other for other in others])
        gaps = gaps if self.basis is None else gaps @ self.basis
        mapped = gaps @ x.T
        distances = np.einsum("ij,ij->i", mapped, mapped if self.factored else gaps)
        return gaps, mapped, distances.reshape(len(others), -1)

    def _hinge(
        self, distances: np.ndarray, slots: Sequence[Picked]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The losses, and their slopes in each distance."""
        raise TypeError(f"{type(self).__name__} does not define its loss")


class PairHinge(Mahalanobis):
    """The loss max(0, 1 - y (threshold - D)) on a sample (X, label); y is 1 for one label, or -1.

    D is the squared distance (x - x') M (x - x'), and the parameters are the matrix M.

    Parameters
    ----------
    threshold : float, default 2
        Rows of one label should lie 1 below it in D, and other rows 1 above.
    factored : bool, default False
        The parameters are a matrix L of shape (rank, features), with M = L'L, and not M itself.

    Examples
    --------
    >>> X, label = [[0], [2], [1], [3]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.learn.risks.PairHinge().at([[1]]), (X, label)):.1f}")
    2.0
    """

    name = "pair hinge"
    degrees = (2,)
    roles = ("vector", "class")

    def __init__(self, threshold: float = 2.0, *, factored: bool = False) -> None:
        self.threshold, self.factored = positive_number("threshold", threshold), factored

    def _hinge(
        self, distances: np.ndarray, slots: Sequence[Picked]
    ) -> tuple[np.ndarray, np.ndarray]:
        sign = np.where(slots[0].field(1) == slots[1].field(1), 1.0, -1.0)
        losses = np.maximum(1 - sign * (self.threshold - distances[0]), 0)
        return losses, sign * (losses > 0)


class TripletHinge(Mahalanobis):
    """The loss max(0, margin + D(first, second) - D(first, third)), on a sample (X, label).

    It counts where the first row shares its label with the second and not with the third, and is
    0 on other triples. D is as in `PairHinge`.

    Parameters
    ----------
    margin : float, default 1
        By how much, in D, a row should be nearer to one of its own label than to another.
    factored : bool, default False
        The parameters are a matrix L of shape (rank, features), with M = L'L, and not M itself.

    Examples
    --------
    >>> X, label = [[0], [2], [1], [3]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.learn.risks.TripletHinge().at([[1]]), (X, label)):.1f}")
    1.0
    """

    name = "triplet hinge"
    degrees = (3,)
    symmetric = False
    roles = ("vector", "label")
    support = "same and other label"

    def __init__(self, margin: float = 1.0, *, factored: bool = False) -> None:
        self.margin, self.factored = positive_number("margin", margin), factored

    def _hinge(
        self, distances: np.ndarray, slots: Sequence[Picked]
    ) -> tuple[np.ndarray, np.ndarray]:
        label, friend, stranger = (slot.field(1) for slot in slots)
        counts = (label == friend) & (label != stranger)
        losses = np.maximum(self.margin + distances[0] - distances[1], 0) * counts
        return losses, np.outer([1.0, -1.0], losses > 0)

"""Kernels of the Euclidean distance between rows."""

import math
from collections.abc import Sequence

import numpy as np

from .._utils.jit import read_only
from ..samples.rows import Picked
from ..tuples import tiles
from ..tuples.tile_kernels import Geometric, PairKernel, Term


class Distance(PairKernel):
    """The Euclidean distance between two rows.

    Examples
    --------
    The mean side of a triangle with the sides 3, 4 and 5:

    >>> print(f"{ud.ustat(ud.kernels.Distance(), [[0, 0], [3, 0], [0, 4]]):.1f}")
    4.0
    """

    name = "distance"
    power = 1
    degrees = (2,)
    roles = ("vector",)
    usage = "X"
    bounds = (0.0, math.inf)
    terms = (Term(0, 0, 1.0),)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.pair_values(*slots)


class Scatter(PairKernel):
    """The distance if two rows share their cluster, else 0, on a sample (X, cluster).

    Examples
    --------
    Two of the six pairs lie within a cluster, at the distances 1 and 2:

    >>> X, cluster = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.kernels.Scatter(), (X, cluster)):.1f}")
    0.5
    """

    name = "scatter"
    power = 1
    degrees = (2,)
    roles = ("vector", "label")
    usage = "the tuple (X, cluster)"
    bounds = (0.0, math.inf)
    support = "same label"
    terms = (Term(0, 0, 1.0),)

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        one, other = slots
        return self.pair_values(one, other) * (one.field(1) == other.field(1))


class Triplet(Geometric):
    """The triplet error, on a sample (X, label).

    It is 1 if the first row shares its label with the second, not with the third, and yet lies
    farther from the second. Distances that differ only by the rounding of the rows' values, as
    0.3 - 0.2 and 0.2 - 0.1 do, are tied, and so no error.

    Examples
    --------
    Of the 24 ordered triples of these rows, 6 are in error:

    >>> X, label = [[0], [2], [1], [3]], [0, 0, 1, 1]
    >>> print(f"{ud.ustat(ud.kernels.Triplet(), (X, label)):.2f}")
    0.25
    """

    name = "triplet"
    degrees = (3,)
    symmetric = False
    roles = ("vector", "label")
    usage = "the tuple (X, label)"
    bounds = (0.0, 1.0)
    support = "same and other label"

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        anchor, friend, stranger = slots
        rows = (own for slot in slots for own in self._floats(slot))
        errors = tiles.lies_farther(*map(read_only, rows))
        label = anchor.field(1)
        return errors * ((label == friend.field(1)) & (label != stranger.field(1)))

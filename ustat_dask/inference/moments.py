"""Sums of products of some columns about their means, which can be merged in any order."""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from .._utils.jit import compiled, per_row, read_only, vectorised

_LEAST_SCALE = 1e-300
_ROUNDING = 1e-13
"""A sum below this share of its terms is what cancelling has left of 0."""
_ROWS_AT_ONCE = 512
MOST_COMPARED = 64
"""The covariance of a result's values is kept for up to so many."""


def are_compared(statistics: int) -> bool:
    return 1 < statistics <= MOST_COMPARED


class Weighting(NamedTuple):
    """How unevenly some units share the weight of a sample. A unit has the share h."""

    precise: np.ndarray
    """The equal units whose mean would be as precise."""
    steady: np.ndarray
    """Those whose variance would be as steady."""
    heavy: np.ndarray
    leverage: np.ndarray
    """It is as if a part `heavy` of the variance came from units of the share `leverage`, and the
    rest from units without weight. That matches the first two moments of h."""

    @classmethod
    def even(cls, size: float | np.ndarray) -> "Weighting":
        count = np.maximum(size, 1.0)
        return cls(count, count, np.ones(()), 1 / count)

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(
        cls, squares: np.ndarray, fourths: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> "Weighting":
        """From the sums of h^2 and h^4, and the means of h and h^2 by shares of the variance."""
        largest = np.fmax(fourths, 0) ** 0.25
        first = np.fmin(np.fmax(first, 0), largest)
        leverage = np.fmin(np.fmax(second / first, first), largest)
        precise, steady = np.fmax(1 / squares, 1), np.fmax(squares**2 / fourths, 1)
        return cls(precise, steady, np.nan_to_num(first / leverage), leverage)

    def growth(self, power: int) -> np.ndarray:
        """The factor on the variance if each unit's square is divided by (1 - h)^power."""
        return 1 - self.heavy + self.heavy / rest_of(self.leverage) ** power


def rest_of(shares: np.ndarray) -> np.ndarray:
    """The share that the other units have. It stays above 0, so that it can divide."""
    return np.maximum(1 - shares, 1e-6)


class Powers(NamedTuple):
    """The second, third and fourth central sums s2, s3 and s4 of each statistic, scaled."""

    size: float | np.ndarray
    root: np.ndarray
    """The square root of s2."""
    third: np.ndarray
    """s3 / s2^1.5."""
    fourth: np.ndarray
    """s4 / s2^2."""
    weighting: Weighting | None = None
    """None if all values weigh alike."""
    products: np.ndarray | None = None
    """Like s2, for each two statistics."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Powers":
        """The powers of values of shape (rows, statistics)."""
        return Moments.of(values[:, :, None], 4).powers(np.ones((values.shape[1], 1)))

    def as_one_group(self) -> "Powers":
        """The powers with an axis of groups before the others."""
        return self._mapped(lambda own: np.atleast_1d(own)[None])

    def of_one_group(self) -> "Powers":
        """The powers without their axis of groups, of which there is one."""
        return self._mapped(lambda own: np.asarray(own)[0])._replace(
            size=np.ravel(self.size).item()
        )

    def _mapped(self, change: Callable[[float | np.ndarray], np.ndarray]) -> "Powers":
        size, root, third, fourth = map(change, self[:4])
        weighting = self.weighting and Weighting(*map(change, self.weighting))
        products = None if self.products is None else change(self.products)
        return Powers(size, root, third, fourth, weighting, products)

    @property
    @np.errstate(over="ignore")
    def variance(self) -> np.ndarray:
        """The variance of the sum of the values, if they are independent."""
        return self.root**2 * bessel(self.size)

    @property
    def covariance(self) -> np.ndarray | None:
        return None if self.products is None else self.products * bessel(self.size)


def bessel(count: float | np.ndarray) -> np.ndarray:
    """What makes a sum of squares about the mean unbiased. One value has no variance."""
    return np.where(count > 1, count / np.maximum(count - 1, 1), np.nan)


class Moments(NamedTuple):
    """The moments of several statistics at once, each with the same number of columns.

    With z = (1, (columns - anchor) / scale), `sums` holds the sum over the rows of every product
    of `order` entries of z. The anchor is near the mean, so that offsets cost no digits and
    constants stay exact. The scale keeps fourth powers within the range of floats.
    """

    size: float
    order: int
    anchor: np.ndarray
    """Of shape (statistics, columns), as is `scale`."""
    scale: np.ndarray
    sums: np.ndarray
    """Of shape (statistics, (1 + columns) ** order)."""

    @classmethod
    def of(cls, values: np.ndarray, order: int = 2) -> "Moments":
        """The moments of values of shape (rows, statistics, columns). The order is 2 or 4."""
        rows, statistics, columns = values.shape
        if order == 4:
            factors, places = _distinct_products(1 + columns)
            anchor, scale = np.empty((2, statistics, columns))
            sums = np.zeros((statistics, len(factors)))
            pairs = np.ones((1 + columns, 1 + columns, min(rows, _ROWS_AT_ONCE)))
            _fourth_order(read_only(values.transpose(1, 2, 0)), factors, pairs, anchor, scale, sums)
            return cls(rows, 4, anchor, scale, sums.take(places, axis=1))
        if columns > 1:
            return cls.counting(values, np.ones(rows))
        anchor, sums = _squares(read_only(values[:, :, 0]))
        return cls(rows, 2, anchor[:, None], np.ones((len(anchor), 1)), sums)

    @classmethod
    def joint(cls, values: np.ndarray) -> "Moments | None":
        """The moments of several statistics' columns as those of one, if they are to be compared.

        The last two axes are the statistics and their columns. One more after the rows is kept.
        """
        *_, statistics, columns = values.shape
        if not are_compared(statistics):
            return None
        return cls.of(values.reshape(len(values), -1, statistics * columns))

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def counting(cls, values: np.ndarray, counts: np.ndarray) -> "Moments":
        """The moments of order 2, where row i counts `counts[i]` times."""
        rows, statistics, columns = values.shape
        anchor, scale = np.empty((2, statistics, columns))
        z = np.empty((statistics, rows, 1 + columns))
        _standardise(read_only(values.astype(np.float64, copy=False)), counts, anchor, scale, z)
        sums = np.stack([own.T @ own for own in z]).reshape(statistics, -1)
        return cls(counts.sum(), 2, anchor, scale, sums)

    @classmethod
    def of_cells(cls, values: np.ndarray, counts: np.ndarray) -> "Moments":
        """The moments of order 4 of one statistic, where row i counts `counts[i]` times."""
        size = counts.sum()
        anchor = values[0] + counts @ (values - values[0]) / size
        scale = np.maximum(counts @ np.abs(values - anchor) / size, _LEAST_SCALE)
        z = np.vstack([np.ones(len(values)), ((values - anchor) / scale).T])
        pairs = (z[:, None] * z).reshape(-1, len(values))
        return cls(size, 4, anchor[None], scale[None], ((pairs * counts) @ pairs.T).reshape(1, -1))

    @classmethod
    def of_powers(cls, anchor: float, unit: float, powers: np.ndarray) -> "Moments":
        """The moments of one column, from the sums of the powers 0 to 4 of (column - anchor) /
        unit.
        """
        sums = powers.take(_distinct_products(2)[1])
        return cls(powers[0], 4, np.array([[anchor]]), np.array([[unit]]), sums[None])

    def merge(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        return Moments(size, self.order, *_merged(self._arrays, other._arrays, self.order))

    @np.errstate(over="ignore", invalid="ignore")
    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "Moments":
        """The moments of `matrix @ columns + offset`, with a matrix for each statistic."""
        scale = np.maximum(np.einsum("sij,sj->si", np.abs(matrix), self.scale), _LEAST_SCALE)
        change = np.zeros((len(scale), 1 + matrix.shape[1], 1 + matrix.shape[2]))
        change[:, 0, 0] = 1
        change[:, 1:, 1:] = matrix * self.scale[:, None, :] / scale[:, :, None]
        sums = _each_transformed(read_only(self.sums), change, self.order)
        anchor = np.einsum("sij,sj->si", matrix, self.anchor) + offset
        return Moments(self.size, self.order, anchor, scale, sums)

    @property
    def mean(self) -> np.ndarray:
        return self.anchor + self.scale * (self._second[:, 0, 1:] / self.size)

    @property
    def varies(self) -> np.ndarray:
        """Per column, whether it takes two values, even if their squares underflow."""
        return np.diagonal(self._second, axis1=1, axis2=2)[:, 1:] > 0

    @property
    @np.errstate(over="ignore", invalid="ignore")
    def products(self) -> np.ndarray:
        """About the means, of shape (statistics, columns, columns)."""
        first, second = self._second[:, 0, 1:], self._second[:, 1:, 1:]
        centred = second - first[:, :, None] * first[:, None, :] / self.size
        return centred * self.scale[:, :, None] * self.scale[:, None, :]

    @property
    def covariance(self) -> np.ndarray:
        return self.products / (self.size - 1 if self.size > 1 else np.nan)

    def powers(self, direction: np.ndarray, weighted: bool = False) -> Powers:
        """The powers of `direction @ (columns - mean)`. If `weighted`, column 0 holds weights."""
        root, third, fourth = _powers(self._arrays, read_only(direction))
        weighting = self._weighting(direction, root) if weighted else None
        return Powers(self.size, root, third, fourth, weighting)

    @property
    def effective_size(self) -> float:
        """The equally weighted rows that are as precise, if the first column holds weights."""
        weighting = self._weighting(np.zeros_like(self.scale), np.zeros(len(self.scale)))
        return round(float(weighting.precise[0]), 9)  # equal weights give a whole number

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _weighting(self, direction: np.ndarray, root: np.ndarray) -> Weighting:
        """From the sums of products of 1, a row's share, and its value in units of `root`."""
        change, total = (
            np.zeros((len(root), 3, 1 + direction.shape[1])),
            self.mean[:, 0] * self.size,
        )
        slopes = direction * self.scale / np.where(root > 0, root, np.inf)[:, None]
        change[:, 0, 0], change[:, 2, 1:] = 1, slopes
        change[:, 1, 0], change[:, 1, 1] = self.anchor[:, 0] / total, self.scale[:, 0] / total
        change[:, 2, 0] = -(slopes * self._second[:, 0, 1:]).sum(axis=1) / self.size
        sums = _each_transformed(read_only(self.sums), change, 4).T.reshape(3, 3, 3, 3, -1)
        return Weighting.of(sums[0, 0, 1, 1], sums[1, 1, 1, 1], sums[2, 2, 1, 0], sums[2, 2, 1, 1])

    @property
    def _second(self) -> np.ndarray:
        width = 1 + self.anchor.shape[1]
        return self.sums[:, : width * width].reshape(-1, width, width)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return read_only(self.anchor), read_only(self.scale), read_only(self.sums)


@np.errstate(over="ignore", invalid="ignore")
def along(covariance: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Per statistic, the variance of `direction @ columns`. Leading axes are kept."""
    terms = covariance * direction[:, :, None] * direction[:, None, :]
    if direction.shape[1] == 1:
        return terms[..., 0, 0]
    total = terms.sum(axis=(-2, -1))
    return np.where(np.abs(total) < _ROUNDING * np.abs(terms).sum(axis=(-2, -1)), 0.0, total)


@np.errstate(over="ignore", invalid="ignore")
def across(joint: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The covariance of the statistics' `direction @ columns`, from that of `Moments.joint`."""
    blocks = joint.reshape(*joint.shape[:-3], *direction.shape, *direction.shape)
    return np.einsum("...aibj,ai,bj->...ab", blocks, direction, direction)


def diagonal(covariance: np.ndarray) -> np.ndarray:
    return np.diagonal(covariance, axis1=-2, axis2=-1)


@cache
def _distinct_products(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The factors of each distinct product of four entries, and which one each product is."""
    distinct: list[tuple[int, ...]] = list(combinations_with_replacement(range(width), 4))
    places = [distinct.index(tuple(sorted(own))) for own in product(range(width), repeat=4)]
    return np.array(distinct), np.array(places)


# The two loops that reorder their sums call no other. Linked into a caller, such a loop is
# optimised anew, and rounds differently where it was compiled and where it came from the cache.
@vectorised
def _squares(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, width = values.shape
    mean, squares = np.zeros(width), np.zeros(width)
    if width == 1:  # the loops below vectorise across columns only
        column, shift, total = values.reshape(n), 0.0, 0.0
        first = column[0]
        for i in range(n):
            shift += column[i] - first
        centre = first + shift / n
        for i in range(n):
            total += (column[i] - centre) ** 2
        mean[0], squares[0] = centre, total
    else:
        for i in range(n):
            for j in range(width):
                mean[j] += values[i, j] - values[0, j]
        for j in range(width):
            mean[j] = values[0, j] + mean[j] / n
        for i in range(n):
            for j in range(width):
                squares[j] += (values[i, j] - mean[j]) ** 2
    sums = np.zeros((width, 4))
    for j in range(width):
        sums[j, 0], sums[j, 3] = n, squares[j]
    return mean, sums


@compiled
def _standardise(
    values: np.ndarray, counts: np.ndarray, anchor: np.ndarray, scale: np.ndarray, z: np.ndarray
) -> None:
    """Fill in `anchor`, `scale` and z, each row of which is multiplied by the root of its count."""
    rows, statistics, columns = values.shape
    size, most = 0.0, 0
    for i in range(rows):
        size, most = size + counts[i], i if counts[i] > counts[most] else most
    shift, distance = np.empty(columns), np.empty(columns)
    for s in range(statistics):
        first, centre = values[most, s], anchor[s]
        for c in range(columns):
            shift[c] = distance[c] = 0.0
        for i in range(rows):
            row, count = values[i, s], counts[i]
            for c in range(columns):
                shift[c] += count * (row[c] - first[c])
                distance[c] += count * abs(row[c] - first[c])
        for c in range(columns):
            centre[c] = first[c] + shift[c] / size
            scale[s, c] = max(distance[c] / size, _LEAST_SCALE)
            distance[c] = 1 / scale[s, c]
        for i in range(rows):
            row, out, root = values[i, s], z[s, i, 1:], np.sqrt(counts[i])
            z[s, i, 0] = root
            for c in range(columns):
                out[c] = (row[c] - centre[c]) * root * distance[c]


@per_row
def _fourth_order(
    values: np.ndarray,
    factors: np.ndarray,
    pairs: np.ndarray,
    anchor: np.ndarray,
    scale: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill in `anchor`, `scale` and `sums`. `pairs` is room for products of two entries of z."""
    statistics, columns, rows = values.shape
    for s in range(statistics):
        for c in range(columns):
            column, first, shift, distance = values[s, c], values[s, c, 0], 0.0, 0.0
            for i in range(rows):
                shift += column[i] - first
                distance += abs(column[i] - first)
            anchor[s, c], scale[s, c] = first + shift / rows, max(distance / rows, _LEAST_SCALE)
        for top in range(0, rows, _ROWS_AT_ONCE):
            size = min(_ROWS_AT_ONCE, rows - top)
            for c in range(1, 1 + columns):
                z, column = pairs[0, c], values[s, c - 1, top : top + size]
                centre, inverse = anchor[s, c - 1], 1 / scale[s, c - 1]
                for i in range(size):
                    z[i] = (column[i] - centre) * inverse
                for earlier in range(1, c + 1):
                    both, other = pairs[earlier, c], pairs[0, earlier]
                    for i in range(size):
                        both[i] = other[i] * z[i]
            for p in range(len(factors)):
                left, right = (
                    pairs[factors[p, 0], factors[p, 1]],
                    pairs[factors[p, 2], factors[p, 3]],
                )
                total = 0.0
                for i in range(size):
                    total += left[i] * right[i]
                sums[s, p] += total


@compiled
def _transformed(sums: np.ndarray, change: np.ndarray, order: int) -> np.ndarray:
    """The sums of products of `change @ z`, from those of z. One axis changes at a time."""
    new, old = change.shape
    current = sums.copy()
    for _ in range(order):
        rest = len(current) // old
        following = np.zeros(rest * new)
        for i in range(new):
            for j in range(old):
                if change[i, j] != 0:
                    for x in range(rest):
                        following[x * new + i] += change[i, j] * current[j * rest + x]
        current = following
    return current


@compiled
def _each_transformed(sums: np.ndarray, changes: np.ndarray, order: int) -> np.ndarray:
    out = np.empty((len(sums), changes.shape[1] ** order))
    for s in range(len(sums)):
        transformed = _transformed(sums[s], changes[s], order)
        for p in range(len(transformed)):
            out[s, p] = transformed[p]
    return out


@compiled
def _merged(one: tuple, other: tuple, order: int) -> tuple[np.ndarray, ...]:
    statistics, columns = one[0].shape
    anchor, scale = np.empty((statistics, columns)), np.empty((statistics, columns))
    sums, change = np.zeros(one[2].shape), np.zeros((1 + columns, 1 + columns))
    change[0, 0] = 1
    for s in range(statistics):
        share = other[2][s, 0] / (one[2][s, 0] + other[2][s, 0])
        for c in range(columns):
            gap = other[0][s, c] - one[0][s, c]
            anchor[s, c] = one[0][s, c] + gap * share
            scale[s, c] = max(one[1][s, c], other[1][s, c], abs(gap))
        for own_anchor, own_scale, own_sums in (one, other):
            for c in range(columns):
                change[1 + c, 0] = (own_anchor[s, c] - anchor[s, c]) / scale[s, c]
                change[1 + c, 1 + c] = own_scale[s, c] / scale[s, c]
            moved = _transformed(own_sums[s], change, order)
            for p in range(len(moved)):
                sums[s, p] += moved[p]
    return anchor, scale, sums


@compiled
def _powers(arrays: tuple, direction: np.ndarray) -> tuple[np.ndarray, ...]:
    _, scale, sums = arrays
    statistics, columns = direction.shape
    root, third, fourth = np.zeros(statistics), np.zeros(statistics), np.zeros(statistics)
    change = np.zeros((2, 1 + columns))
    change[0, 0] = 1
    for s in range(statistics):
        size, unit, terms = sums[s, 0], _LEAST_SCALE, 0.0
        for c in range(columns):
            unit = max(unit, abs(direction[s, c] * scale[s, c]))
        change[1, 0] = 0
        for c in range(1, 1 + columns):
            change[1, c] = direction[s, c - 1] * scale[s, c - 1] / unit
            change[1, 0] -= change[1, c] * sums[s, c] / size
            terms += change[1, c] ** 2 * sums[s, c * (1 + columns) + c]
        powers = _transformed(sums[s], change, 4)
        s2, s3, s4 = powers[0b0011], powers[0b0111], powers[0b1111]
        if not np.isfinite(s2):
            root[s] = np.inf
        elif s2 > _ROUNDING * terms:
            root[s] = unit * np.sqrt(s2)
            # Columns that nearly cancel leave no digit of the higher powers.
            known = (s2 / terms) ** 2 > _ROUNDING
            third[s] = min(max(s3 / s2**1.5, -1.0), 1.0) if known else 0.0
            fourth[s] = min(max(s4 / s2**2, 1 / size), 1.0) if known else 1 / size
    return root, third, fourth

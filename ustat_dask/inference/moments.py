"""Sums of products of some columns about their means, which can be merged in any order."""

from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from .._utils.jit import per_row, read_only

_LEAST_SCALE = 1e-300
_ROUNDING = 1e-13
"""A sum below this share of its terms is what cancelling has left of 0."""
_VALUES_IN_CACHE, _ROWS_AT_ONCE = 2**16, 512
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
        if order == 2 and values.shape[2] == 1:
            anchor, sums = _squares(values[:, :, 0])
            return cls(len(values), 2, anchor[:, None], np.ones((len(anchor), 1)), sums)
        rows, statistics, columns = values.shape
        if order == 2:
            return cls(rows, 2, *_standardised_sums(values, None, 2))
        (factors, places), (anchor, scale) = (
            _distinct(1 + columns),
            np.empty((2, *values.shape[1:])),
        )
        sums = np.zeros((statistics, len(factors)))
        room = np.ones((1 + columns, 1 + columns, min(rows, _ROWS_AT_ONCE)))
        values = read_only(values.astype(float, copy=False).transpose(1, 2, 0))
        _fourth_order(values, factors, anchor, scale, sums, room)
        return cls(rows, 4, anchor, scale, sums.take(places, axis=1))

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
    def counting(cls, values: np.ndarray, counts: np.ndarray, order: int = 2) -> "Moments":
        """The moments where row i counts `counts[i]` times."""
        return cls(counts.sum(), order, *_standardised_sums(values, counts, order))

    @classmethod
    def of_powers(cls, anchor: float, unit: float, powers: np.ndarray) -> "Moments":
        """The moments of one column, from the sums of the powers 0 to 4 of (column - anchor) /
        unit.
        """
        sums = powers.take(_distinct(2)[1])
        return cls(powers[0], 4, np.array([[anchor]]), np.array([[unit]]), sums[None])

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.anchor - self.anchor
        anchor = self.anchor + gap * (other.size / size)
        scale = np.fmax(np.fmax(self.scale, other.scale), np.abs(gap))
        width = 1 + anchor.shape[1]
        changes, columns = np.zeros((2, len(anchor), width, width)), np.arange(1, width)
        changes[..., 0, 0] = 1
        for change, own in zip(changes, (self, other)):
            change[:, 1:, 0] = (own.anchor - anchor) / scale
            change[:, columns, columns] = own.scale / scale
        both = _transformed(np.array([self.sums, other.sums]), changes, self.order)
        return Moments(size, self.order, anchor, scale, both[0] + both[1])

    @np.errstate(over="ignore", invalid="ignore")
    def mapped(self, matrix: np.ndarray, offset: np.ndarray) -> "Moments":
        """The moments of `matrix @ columns + offset`, with a matrix for each statistic."""
        scale = np.maximum(np.einsum("sij,sj->si", np.abs(matrix), self.scale), _LEAST_SCALE)
        change = np.zeros((len(scale), 1 + matrix.shape[1], 1 + matrix.shape[2]))
        change[:, 0, 0] = 1
        change[:, 1:, 1:] = matrix * self.scale[:, None, :] / scale[:, :, None]
        sums = _transformed(self.sums, change, self.order)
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
        root, third, fourth = self._powers(direction)
        weighting = self._weighting(direction, root) if weighted else None
        return Powers(self.size, root, third, fourth, weighting)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def _powers(self, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slopes, second = direction * self.scale, self._second
        unit = np.fmax(np.abs(slopes).max(axis=1), _LEAST_SCALE)
        change, slopes = np.zeros((len(unit), 2, 1 + slopes.shape[1])), slopes / unit[:, None]
        change[:, 0, 0], change[:, 1, 1:] = 1, slopes
        change[:, 1, 0] = -(slopes * second[:, 0, 1:]).sum(axis=1) / self.size
        terms = (slopes**2 * diagonal(second)[:, 1:]).sum(axis=1)
        s2, s3, s4 = _transformed(self.sums, change, 4)[:, [0b0011, 0b0111, 0b1111]].T
        finite = np.isfinite(s2)
        varies = finite & (s2 > _ROUNDING * terms)
        # Columns that nearly cancel leave no digit of the higher powers.
        known = varies & ((s2 / terms) ** 2 > _ROUNDING)
        root = np.where(varies, unit * np.sqrt(s2), np.where(finite, 0, np.inf))
        third = np.where(known, np.minimum(np.maximum(s3 / s2**1.5, -1), 1), 0)
        fourth = np.where(known, np.minimum(np.maximum(s4 / s2**2, 1 / self.size), 1), 0)
        return root, third, np.where(varies & ~known, 1 / self.size, fourth)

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
        sums = _transformed(self.sums, change, 4).T.reshape(3, 3, 3, 3, -1)
        return Weighting.of(sums[0, 0, 1, 1], sums[1, 1, 1, 1], sums[2, 2, 1, 0], sums[2, 2, 1, 1])

    @property
    def _second(self) -> np.ndarray:
        width = 1 + self.anchor.shape[1]
        return self.sums[:, : width * width].reshape(-1, width, width)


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
def _distinct(width: int) -> tuple[np.ndarray, np.ndarray]:
    """The factors of each distinct product of four entries, and which one each product is."""
    distinct: list[tuple[int, ...]] = list(combinations_with_replacement(range(width), 4))
    places = [distinct.index(tuple(sorted(own))) for own in product(range(width), repeat=4)]
    return np.array(distinct), np.array(places)


@cache
def _by_pairs(width: int) -> tuple[list[tuple[int, ...]], np.ndarray]:
    """The distinct pairs of entries, and for every product of four, which two pairs make it."""
    pairs: list[tuple[int, ...]] = list(combinations_with_replacement(range(width), 2))
    each = map(sorted, product(range(width), repeat=4))
    return pairs, np.array(
        [pairs.index((a, b)) * len(pairs) + pairs.index((c, d)) for a, b, c, d in each]
    )


@np.errstate(over="ignore", invalid="ignore")
def _squares(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gaps = np.subtract(values, values[0], dtype=float)
    mean = values[0] + np.einsum("ij->j", gaps) / len(values)
    np.subtract(values, mean, out=gaps)
    sums = np.zeros((len(mean), 4))
    sums[:, 0], sums[:, 3] = len(values), np.einsum("ij,ij->j", gaps, gaps)
    return mean, sums


@np.errstate(over="ignore", invalid="ignore")
def _standardised_sums(
    values: np.ndarray, counts: np.ndarray | None, order: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The anchor, the scale and the sums of `Moments`, a few rows at a time."""
    (rows, statistics, width), columns = values.shape, values.transpose(1, 2, 0)
    pairs, places = _by_pairs(1 + width) if order == 4 else ([], None)
    height = max(len(pairs), 1 + width)
    step = min(max(_VALUES_IN_CACHE // (statistics * height), 256), rows)
    pieces = [slice(top, top + step) for top in range(0, rows, step)]
    first = columns[..., 0 if counts is None else counts.argmax(), None].astype(float)
    room = np.empty((statistics, height, step))
    shift, distance = np.zeros((2, statistics, width))
    for own in pieces:
        gaps = room[:, 1 : 1 + width, : min(step, rows - own.start)]
        np.subtract(columns[..., own], first, out=gaps)
        if counts is not None:
            gaps *= counts[own]
        shift += gaps.sum(axis=2)
        distance += np.abs(gaps, out=gaps).sum(axis=2)
    size = rows if counts is None else counts.sum()
    anchor, scale = first[..., 0] + shift / size, np.maximum(distance / size, _LEAST_SCALE)
    room[:, 0], sums = 1, np.zeros((statistics, height, height))
    for own in pieces:
        z = room[..., : min(step, rows - own.start)]
        np.subtract(columns[..., own], anchor[..., None], out=z[:, 1 : 1 + width])
        z[:, 1 : 1 + width] *= 1 / scale[..., None]
        for p, (a, b) in enumerate(pairs[1 + width :], 1 + width):
            np.multiply(z[:, a], z[:, b], out=z[:, p])
        sums += (z if counts is None else z * counts[own]) @ z.swapaxes(1, 2)
    sums = sums.reshape(statistics, -1)
    return anchor, scale, sums if places is None else sums.take(places, axis=1)


# It calls no other loop. Linked into a caller, one that reorders its sums is optimised anew, and
# rounds differently where it was compiled and where it came from the cache.
@per_row
def _fourth_order(
    values: np.ndarray,
    factors: np.ndarray,
    anchor: np.ndarray,
    scale: np.ndarray,
    sums: np.ndarray,
    room: np.ndarray,
) -> None:
    """Fill in `anchor`, `scale` and `sums`. The `room` is for products of two entries of z."""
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
                z, column = room[0, c], values[s, c - 1, top : top + size]
                centre, inverse = anchor[s, c - 1], 1 / scale[s, c - 1]
                for i in range(size):
                    z[i] = (column[i] - centre) * inverse
                for earlier in range(1, c + 1):
                    both, other = room[earlier, c], room[0, earlier]
                    for i in range(size):
                        both[i] = other[i] * z[i]
            for p in range(len(factors)):
                left, right = (
                    room[factors[p, 0], factors[p, 1]],
                    room[factors[p, 2], factors[p, 3]],
                )
                total = 0.0
                for i in range(size):
                    total += left[i] * right[i]
                sums[s, p] += total


@_fourth_order.in_numpy(10)
def _(*arguments: np.ndarray) -> None:
    values, factors, anchor, scale, sums, room = arguments
    anchor[:], scale[:], of_all = _standardised_sums(values.transpose(2, 0, 1), None, 4)
    sums[:] = of_all[:, np.ravel_multi_index(factors.T, (len(room),) * 4)]


def _transformed(sums: np.ndarray, changes: np.ndarray, order: int) -> np.ndarray:
    """The sums of products of `change @ z`, from those of z. One axis changes at a time."""
    *leading, _, old = changes.shape
    for _ in range(order):
        sums = sums.reshape(*leading, old, -1).swapaxes(-1, -2) @ changes.swapaxes(-1, -2)
    return sums.reshape(*leading, -1)

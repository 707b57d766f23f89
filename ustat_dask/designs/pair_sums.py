"""Each row's sums of a statistic's columns over its pairs, a tile at a time.

A compiled kernel has loops of its own for this. Any other gives its tiles as arrays.
"""

import numpy as np

from .._utils.errors import BadValue, present
from .._utils.jit import read_only, vectorised
from .._utils.sorting import group_by
from ..inference.statistic import BoundStatistic
from ..samples.rows import Picked, Rows, take
from ..tuples.contract import not_finite
from ..tuples.tiles import own_copies, side_for, tiles_of

_TILE_VALUES = 2**23


def _side(statistic: BoundStatistic) -> int:
    return min(
        side_for(present(statistic.on_tiles).features), int((_TILE_VALUES / statistic.width) ** 0.5)
    )


def tile_bytes(statistic: BoundStatistic) -> int:
    """The bytes of a tile, with a few copies, as a function of NumPy makes them."""
    if statistic.on_tiles is None or statistic.compiled is not None:
        return 0
    return 8 * (statistic.width + 4) * _side(statistic) ** 2


def _floats(column: np.ndarray) -> np.ndarray:
    plain = column.dtype in (np.float32, np.float64, bool)
    return read_only(column if plain else column.astype(np.float64))


def _check(statistic: BoundStatistic, *sums: np.ndarray) -> None:
    if not all(np.isfinite(own).all() for own in sums):
        raise BadValue(not_finite(present(statistic.on_tiles)))


def row_sums(
    statistic: BoundStatistic, one: Rows, other: Rows | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sums over all pairs of two sets. Within one set, both arrays add up to them."""
    if statistic.compiled is not None:
        first, second = statistic.compiled.row_sums(one, other)
        return first[:, None], second[:, None]
    is_plain = other is not None and not statistic.weighted
    if is_plain and (sums := present(statistic.on_tiles).sums_of_rows(one, present(other))):
        return sums
    counts = len(one[0]), len((other or one)[0])
    first, second = (np.zeros((statistic.width, count)) for count in counts)
    dtype = present(statistic.on_tiles).dtype_for(counts[0] * counts[1])
    for rows, partners in tiles_of(
        counts[0], None if other is None else counts[1], _side(statistic)
    ):
        a, skipped = take(one, rows), None
        if other is None and rows == partners:
            skipped = np.eye(len(a[0]), dtype=bool)
            if len(skipped) == 1:
                continue
        b = take(other or one, partners) if skipped is None else a
        for c, column in enumerate(statistic.tile(a, b, dtype, skipped)):
            _add_both_ways(
                _floats(column), skipped is not None, first[c, rows], second[c, partners]
            )
    _check(statistic, first, second)
    return first.T, second.T


@vectorised
def _add_both_ways(tile: np.ndarray, above: bool, first: np.ndarray, second: np.ndarray) -> None:
    """Add a tile to its rows' and its columns' sums; if `above`, only the part above the
    diagonal.
    """
    for i in range(len(tile)):
        start, total = i + 1 if above else 0, 0.0
        values, sums = tile[i, start:], second[start:]
        for j in range(len(values)):
            sums[j] += np.float64(values[j])
            total += np.float64(values[j])
        first[i] += total


@_add_both_ways.in_numpy(1)
def _(tile: np.ndarray, above: bool, first: np.ndarray, second: np.ndarray) -> None:
    tile = np.triu(tile, 1) if above else tile
    first += tile.sum(axis=1, dtype=float)
    second += tile.sum(axis=0, dtype=float)


def meet_pool(
    statistic: BoundStatistic,
    rows: Rows,
    first: int,
    strips: np.ndarray,
    pool: tuple[Rows, np.ndarray],
    partners: int,
    weight: float,
    out: np.ndarray,
) -> None:
    """Do what `tuples.tiles.meet_pool` does, with the columns on the last axis of `out`."""
    (pooled, numbers), replicates, side = pool, out.shape[1], _side(statistic)
    width, step = partners * replicates, max(side // replicates, 1) * replicates
    order, edges = group_by(strips, len(numbers) // width)
    for strip in np.flatnonzero(np.diff(edges)).tolist():
        for top in range(edges[strip], edges[strip + 1], side):
            which = order[top : min(top + side, edges[strip + 1])]
            own = take(rows, which)
            for start in range(strip * width, (strip + 1) * width, step):
                met = slice(start, min(start + step, (strip + 1) * width))
                copies, places = own_copies(which, numbers[met] - first)
                skipped = None
                if len(copies):
                    skipped = np.zeros((len(which), met.stop - start), bool)
                    skipped[copies, places] = True
                    others = Picked(pooled, (start + places + replicates) % len(numbers))
                    instead = statistic.on_pairs(Picked(own, copies), others)
                    np.add.at(out, (which[copies], places % replicates), weight * instead)
                    if skipped.all():
                        continue
                tile = statistic.tile(
                    own, take(pooled, met), present(statistic.on_tiles).tile_dtype, skipped
                )
                for c, column in enumerate(tile):
                    if skipped is not None:
                        column = np.array(column)
                        column[copies, places] = 0
                    _add_by_replicate(_floats(column), which, weight, out, c)
    _check(statistic, out)


@vectorised
def _add_by_replicate(
    tile: np.ndarray, which: np.ndarray, weight: float, out: np.ndarray, column: int
) -> None:
    replicates = out.shape[1]
    sums = np.empty(replicates)
    for i in range(len(tile)):
        sums[:] = 0
        for start in range(0, tile.shape[1], replicates):
            values = tile[i, start:]
            for r in range(replicates):
                sums[r] += np.float64(values[r])
        for r in range(replicates):
            out[which[i], r, column] += weight * sums[r]


@_add_by_replicate.in_numpy(2, lambda tile, *rest: tile.size)
def _(tile: np.ndarray, which: np.ndarray, weight: float, out: np.ndarray, column: int) -> None:
    by_partner = tile.reshape(len(tile), -1, out.shape[1])
    out[which, :, column] += weight * by_partner.sum(axis=1, dtype=float)

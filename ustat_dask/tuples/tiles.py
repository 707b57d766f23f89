"""The tuned path: pair functions of the Euclidean distance, a tile of pairs at a time.

A tile's squared distances come from one matrix product, |a|^2 + |b|^2 - 2 a.b, of rows centred
on the tile's first row. Where that form has cancelled, the distance is taken again directly.
Few features need no product: differences are both exact and faster.

The distances of float32 rows are taken in float32, if no square can overflow or underflow there.
Their sums over more than one tile are in float64.

`rate` picks the pair function: 0 for the distance d, otherwise exp(-rate d^2).
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from .._utils.jit import compiled, in_place, per_row, read_only, vectorised
from .._utils.sorting import group_by

TILE = 256
_WIDE_FEATURES = 192
_LEAST_NARROW, _MOST_NARROW = 1e-10, 1e15
_DIRECT_FEATURES = 8
_ROUNDER = 1.5 * 2.0**52
_WIDEST_TIE = 2.0**-12
"""As a share of two squares. Rows that are rounded more coarsely are taken as they stand."""


@in_place
def _gaussian(values: np.ndarray, rate: float) -> None:
    """exp(-rate x) in place, in a form that compiles to SIMD, which a call of exp does not."""
    for j in range(len(values)):
        x = max(-rate * values[j], -708.0)
        exponent = np.rint(x * 1.4426950408889634)
        rounded = exponent + _ROUNDER  # puts the integer in the low bits
        r = (x - exponent * 6.93147180369123816490e-01) - exponent * 1.90821492927058770002e-10
        s = r * r
        # The [6/6] Pade form of exp(r), exact to rounding for |r| <= log(2) / 2.
        even = 665280.0 + s * (75600.0 + s * (840.0 + s))
        odd = r * (332640.0 + s * (10080.0 + s * 42.0))
        power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        values[j] = (even + odd) / (even - odd) * power if x > -708.0 else 0.0


@per_row
def squared_distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    total = 0.0
    for f in range(a.shape[1]):
        difference = np.float64(a[i, f]) - np.float64(b[j, f])
        total += difference * difference
    return total


@compiled
def paired_squares(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray) -> np.ndarray:
    squares = np.empty(len(i))
    for t in range(len(i)):
        squares[t] = squared_distance(a, i[t], b, j[t])
    return squares


def _features_met(a: np.ndarray, i: np.ndarray, *rest: np.ndarray) -> int:
    return len(i) * (a.shape[1] + 4)


@paired_squares.in_numpy(4, _features_met)
def _(a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray) -> np.ndarray:
    squares, step = np.empty(len(i)), TILE**2 // a.shape[1] + 1
    for own in (slice(top, top + step) for top in range(0, len(i), step)):
        gaps = np.subtract(a.take(i[own], axis=0), b.take(j[own], axis=0), dtype=float)
        squares[own] = np.einsum("tf,tf->t", gaps, gaps)
    return squares


@compiled
def _past_a_tie(anchor: np.ndarray, one: np.ndarray, other: np.ndarray, grain: float) -> float:
    """`lies_farther` for a close call. Its sums keep their order, so every processor agrees.

    A whole number is exact. Any other value may be off by the share `grain`.
    """
    first = second = slack = 0.0
    for f in range(len(anchor)):
        x, y, z = np.float64(anchor[f]), np.float64(one[f]), np.float64(other[f])
        first, second = first + (x - y) * (x - y), second + (x - z) * (x - z)
        off_x, off_y, off_z = _inexact(x), _inexact(y), _inexact(z)
        slack += 2 * grain * (abs(y - z) * off_x + abs(x - y) * off_y + abs(x - z) * off_z)
    both = first + second
    tie = min(slack, _WIDEST_TIE * both) + 2.0**-52 * (len(anchor) + 4) * both
    return np.float64(first - second > tie) if both < np.inf else np.nan


@compiled
def _inexact(value: float) -> float:
    return abs(value) * (value != np.rint(value))


@vectorised
def lies_farther(
    a: np.ndarray, i: np.ndarray, b: np.ndarray, j: np.ndarray, c: np.ndarray, k: np.ndarray
) -> np.ndarray:
    """1 where a[i] lies farther from b[j] than from c[k], else 0; NaN where that overflows.

    Distances that differ only by rounding are tied. Most are told apart in the rows' own type.
    """
    found, grain = np.empty(len(i)), 2.0**-23 if a.itemsize == 4 else 2.0**-50
    doubt, floor = 2 * grain * (a.shape[1] + 6), 1e-30 if a.itemsize == 4 else 1e-290
    for t in range(len(i)):
        x, y, z = np.uint64(i[t]), np.uint64(j[t]), np.uint64(k[t])
        to_b = to_c = norm = a.dtype.type(0)
        for f in range(np.uint64(a.shape[1])):
            one, other = a[x, f] - b[y, f], a[x, f] - c[z, f]
            to_b, to_c, norm = to_b + one * one, to_c + other * other, norm + a[x, f] * a[x, f]
        gap, both = np.float64(to_b) - np.float64(to_c), np.float64(to_b) + np.float64(to_c)
        # By Cauchy and Schwarz, this is more than any tie and the rounding of these sums.
        if abs(gap) > doubt * both + 6 * grain * np.sqrt(both) * np.sqrt(norm) + floor:
            found[t] = gap > 0
        else:
            found[t] = _past_a_tie(a[x], b[y], c[z], grain)
    return found


@lies_farther.in_numpy(10, _features_met)
def _(*arguments: np.ndarray) -> np.ndarray:
    a, i, b, j, c, k = arguments
    to_b, to_c = paired_squares(a, i, b, j), paired_squares(a, i, c, k)
    found, both = 1.0 * (to_b > to_c), to_b + to_c
    close = np.flatnonzero(~(np.abs(to_b - to_c) > 2 * _WIDEST_TIE * both + 1e-290))
    grain = 2.0**-23 if a.itemsize == 4 else 2.0**-50
    found[close] = [_past_a_tie(a[i[t]], b[j[t]], c[k[t]], grain) for t in close]
    return found


def _workspace(rows: np.ndarray, height: int, width: int) -> tuple[np.ndarray, ...]:
    """Made once a call: on Dask workers, freed memory goes back to the system at once."""
    features = rows.shape[1]
    shapes = max(height, _DIRECT_FEATURES) * width, (height, features), (width, features)
    return tuple(np.empty(shape, rows.dtype) for shape in (*shapes, height, width))


@per_row
def _centre(rows: np.ndarray, i: int, centre: np.ndarray, out: np.ndarray, t: int) -> float:
    norm = rows.dtype.type(0)
    for f in range(len(centre)):
        out[t, f] = rows[i, f] - centre[f]
        norm += out[t, f] * out[t, f]
    return norm


@vectorised
def _open_tile(
    a: np.ndarray,
    which: np.ndarray,
    new_rows: bool,
    b: np.ndarray,
    start: int,
    stop: int,
    workspace: tuple,
) -> tuple:
    """What `_squares` needs for the rows a[which] against b[start:stop]."""
    scratch, left, right, left_norms, right_norms = workspace
    height, width = len(which), stop - start
    if a.shape[1] <= _DIRECT_FEATURES:
        columns = scratch[: a.shape[1] * width].reshape(a.shape[1], width)
        for f in range(a.shape[1]):
            for j in range(width):
                columns[f, j] = b[start + j, f]
        return columns, left_norms, right_norms
    centre = a[which[0]]
    for t in range(height if new_rows else 0):
        left_norms[t] = _centre(a, which[t], centre, left, t)
    for j in range(width):
        right_norms[j] = _centre(b, start + j, centre, right, j)
    products = scratch[: height * width].reshape(height, width)
    np.dot(left[:height], right[:width].T, products)
    return products, left_norms, right_norms


@per_row
def _squares(
    tile: tuple, t: int, a: np.ndarray, i: int, b: np.ndarray, start: int, out: np.ndarray
) -> None:
    """The squared distances of a[i], the tile's row t."""
    held, left_norms, right_norms = tile
    features, real = a.shape[1], out.dtype.type
    if features <= _DIRECT_FEATURES:
        # Three features a sweep; a missing one repeats the last with weight 0.
        for f in range(0, features, 3):
            g, h = min(f + 1, features - 1), min(f + 2, features - 1)
            x, y, z = real(a[i, f]), real(a[i, g]), real(a[i, h])
            xs, ys, zs = held[f], held[g], held[h]
            has_y, has_z = real(g > f), real(h > g)
            for j in range(len(out)):
                dx, dy, dz = x - xs[j], (y - ys[j]) * has_y, (z - zs[j]) * has_z
                out[j] = (out[j] if f else real(0)) + dx * dx + dy * dy + dz * dz
        return
    narrow = a.itemsize == 4
    share, floor = real(2.0**-6 if narrow else 2.0**-10), real(1e-30 if narrow else 1e-290)
    products, norm = held[t], real(left_norms[t])
    doubtful = False
    for j in range(len(out)):
        norms = norm + right_norms[j]
        out[j] = norms - real(2) * products[j]
        doubtful |= not out[j] > share * norms + floor
    if doubtful:
        for j in range(len(out)):
            if not out[j] > share * (norm + right_norms[j]) + floor:
                out[j] = squared_distance(a, i, b, start + j)


@per_row
def _add_values(squares: np.ndarray, rate: float, sums: np.ndarray) -> float:
    """Add a row's pair values to `sums`, and return their total."""
    total = squares.dtype.type(0)
    if rate:
        _gaussian(squares, rate)
        for j in range(len(sums)):
            sums[j] += squares[j]
            total += squares[j]
    else:
        for j in range(len(sums)):
            value = np.sqrt(squares[j])
            sums[j] += value
            total += value
    return total


def suit_float32(*rows: np.ndarray) -> bool:
    """Whether no product of their values, or of differences, can overflow or underflow there."""
    floats = (own for own in rows if own.dtype == np.float32)
    return all(_in_range(read_only(own).reshape(-1)) for own in floats)


def _room_for_squares(rate: float, width: int, *rows: np.ndarray) -> np.ndarray:
    narrow = not rate and rows[0].dtype == np.float32 and suit_float32(*rows)
    return np.empty(width, np.float32 if narrow else np.float64)


@vectorised
def _in_range(values: np.ndarray) -> bool:
    outside = False
    for i in range(len(values)):
        size = abs(values[i])
        outside |= (size > np.float32(_MOST_NARROW)) | (
            (size < np.float32(_LEAST_NARROW)) & (size > 0)
        )
    return not outside


@_in_range.in_numpy(2)
def _(values: np.ndarray) -> bool:
    sizes = np.abs(values)
    return not ((sizes > _MOST_NARROW) | ((sizes < _LEAST_NARROW) & (sizes > 0))).any()


def _plain_squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A tile in NumPy, in float64."""
    if a.shape[1] <= 2:
        each = (np.subtract.outer(x, y, dtype=float) for x, y in zip(a.T, b.T))
        return reduce(np.add, (np.square(own, out=own) for own in each))
    left, right = (np.subtract(own, a[:1], dtype=float) for own in (a, b))
    norms = np.add.outer(*(np.einsum("if,if->i", own, own) for own in (left, right)))
    squares = (-2 * left) @ right.T
    squares += norms
    norms *= 2.0**-10
    norms += 1e-290
    i, j = np.divmod(np.flatnonzero(~(squares > norms)), len(b))
    squares[i, j] = paired_squares(a, i, b, j)
    return squares


def _plain_values(squares: np.ndarray, rate: float) -> np.ndarray:
    return np.exp(-rate * squares) if rate else np.sqrt(squares, out=squares)


def _with_features(pairs: float, rows: np.ndarray) -> float:
    return pairs * (1 + rows.shape[1] / 64)


def square_tile(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The squared distances of every row of a to every row of b."""
    a, b = read_only(a), read_only(b.astype(a.dtype, copy=False))
    out = np.empty((len(a), len(b)), _room_for_squares(0, 0, a, b).dtype)
    _square_tile(a, b, out, (np.arange(len(a)), _workspace(a, len(a), len(b))))
    return out


@compiled
def _square_tile(a: np.ndarray, b: np.ndarray, out: np.ndarray, room: tuple) -> None:
    tile = _open_tile(a, room[0], len(a) > 0, b, np.int64(0), len(b), room[1])
    for i in range(len(a)):
        _squares(tile, i, a, i, b, np.int64(0), out[i])


@_square_tile.in_numpy(4, lambda a, b, out, room: _with_features(out.size, a))
def _(a: np.ndarray, b: np.ndarray, out: np.ndarray, room: tuple) -> None:
    out[:] = _plain_squares(a, b)


def side_for(features: int) -> int:
    """The side of a tile for NumPy: it should stay in cache, unless its product costs far more."""
    return 4 * TILE if features > _WIDE_FEATURES else 2 * TILE


def tiles_of(rows: int, others: int | None, side: int) -> Iterator[tuple[slice, slice]]:
    """Tiles that hold each pair of two sets of rows; of one set, each pair in one order or both."""
    for top in range(0, rows, side):
        for start in range(top, rows, side) if others is None else range(0, others, side):
            yield slice(top, min(top + side, rows)), slice(start, min(start + side, others or rows))


def sum_pairs(
    a: np.ndarray, b: np.ndarray, spans: np.ndarray, same: bool, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's sum over the pairs of a[p:q] and b[r:s], for every (p, q, r, s) in `spans`.

    With `same`, a is b and a pair counts once, for its lower row in a and its higher in b.
    """
    side = 4 * TILE if a.itemsize == 4 or a.shape[1] > _WIDE_FEATURES else TILE
    squares, sums = _room_for_squares(rate, side, a, b), (np.zeros(len(a)), np.zeros(len(b)))
    workspace = _workspace(a, min(side, len(a)), min(side, len(b)))
    room = squares, np.empty_like(squares), np.empty(side, np.int64), workspace
    _sum_pairs(a, b, read_only(spans), same, float(rate), sums, room)
    return sums


@compiled
def _sum_pairs(
    a: np.ndarray,
    b: np.ndarray,
    spans: np.ndarray,
    same: bool,
    rate: float,
    totals: tuple,
    room: tuple,
) -> None:
    (a_sums, b_sums), (squares, in_tile, rows, workspace), side = totals, room, len(room[0])
    for span in range(len(spans)):
        for top in range(spans[span, 0], spans[span, 1], side):
            which, first = rows[: min(side, spans[span, 1] - top)], top if same else spans[span, 2]
            for t in range(len(which)):
                which[t] = top + t
            for start in range(first, spans[span, 3], side):
                stop = min(start + side, spans[span, 3])
                tile = _open_tile(a, which, start == first, b, start, stop, workspace)
                row, sums = squares[: stop - start], in_tile[: stop - start]
                for j in range(len(sums)):
                    sums[j] = 0
                for t in range(len(which)):
                    _squares(tile, t, a, top + t, b, start, row)
                    skipped = t + 1 if same and start == top else 0
                    a_sums[top + t] += _add_values(row[skipped:], rate, sums[skipped:])
                for j in range(len(sums)):
                    b_sums[start + j] += sums[j]


def _pairs_in(a: np.ndarray, b: np.ndarray, spans: np.ndarray, same: bool, *rest: object) -> float:
    heights, widths = (spans[:, 1::2] - spans[:, ::2]).T
    return _with_features(float(heights @ widths) / (1 + same), a) + 1e4 * len(spans)


@_sum_pairs.in_numpy(5, _pairs_in)
def _(
    a: np.ndarray,
    b: np.ndarray,
    spans: np.ndarray,
    same: bool,
    rate: float,
    totals: tuple,
    room: tuple,
) -> None:
    for p, q, r, s in spans.tolist():
        for rows, others in tiles_of(q - p, None if same else s - r, TILE):
            values = _plain_values(_plain_squares(a[p:][rows], b[r:][others]), rate)
            values = np.triu(values, 1) if same and rows == others else values
            totals[0][p:][rows] += values.sum(axis=1)
            totals[1][r:][others] += values.sum(axis=0)


def meet_pool(
    rows: np.ndarray,
    first: int,
    strips: np.ndarray,
    pool: np.ndarray,
    numbers: np.ndarray,
    partners: int,
    rate: float,
    weight: float,
    out: np.ndarray,
) -> None:
    """Add to out[i, r] `weight` times row i's sum over its partners in replicate r.

    The pool interleaves its replicates, so that a strip of it holds `partners` rows of each.
    Row i has the number `first + i` and meets strip `strips[i]`. In place of its own copy,
    which `numbers` reveals, it meets the next row of that replicate.
    """
    squares = _room_for_squares(rate, max(TILE // out.shape[1], 1) * out.shape[1], rows, pool)
    width, step = partners * out.shape[1], len(squares)
    workspace = _workspace(rows, min(TILE, len(rows)), min(step, width))
    by_strip = strips, *group_by(strips, len(pool) // width)
    room = squares, np.empty(step, np.int64), workspace
    _meet_pool(rows, first, by_strip, pool, numbers, width, float(rate), weight, out, room)


@compiled
def _meet_pool(
    rows: np.ndarray,
    first: int,
    by_strip: tuple,
    pool: np.ndarray,
    numbers: np.ndarray,
    width: int,
    rate: float,
    weight: float,
    out: np.ndarray,
    room: tuple,
) -> None:
    (strips, order, edges), (squares, copies, workspace) = by_strip, room
    replicates, step = out.shape[1], len(squares)
    for strip in range(len(edges) - 1):
        for top in range(edges[strip], edges[strip + 1], TILE):
            which = order[top : min(top + TILE, edges[strip + 1])]
            for start in range(strip * width, (strip + 1) * width, step):
                stop = min(start + step, (strip + 1) * width)
                n_copies = 0
                for j in range(start, stop):
                    if 0 <= numbers[j] - first < len(rows) and strips[numbers[j] - first] == strip:
                        copies[n_copies] = j
                        n_copies += 1
                tile = _open_tile(rows, which, start == strip * width, pool, start, stop, workspace)
                row = squares[: stop - start]
                for t in range(len(which)):
                    i = which[t]
                    _squares(tile, t, rows, i, pool, start, row)
                    for c in range(n_copies):
                        if numbers[copies[c]] == first + i:
                            other = (copies[c] + replicates) % len(pool)
                            row[copies[c] - start] = squared_distance(rows, i, pool, other)
                    _fold(row, rate, weight, out, i)


@_meet_pool.in_numpy(8, lambda rows, *rest: _with_features(len(rows) * rest[4], rows))
def _(*arguments: np.ndarray) -> None:
    rows, first, (_, order, edges), pool, numbers, width, rate, weight, out, _ = arguments
    replicates, height = out.shape[1], TILE**2 // width + 1
    for strip in np.flatnonzero(np.diff(edges)).tolist():
        met = slice(strip * width, (strip + 1) * width)
        for top in range(edges[strip], edges[strip + 1], height):
            which = order[top : min(top + height, edges[strip + 1])]
            squares = _plain_squares(rows.take(which, axis=0), pool[met])
            own, places = own_copies(which, numbers[met] - first)
            others = (met.start + places + replicates) % len(pool)
            squares[own, places] = paired_squares(rows, which[own], pool, others)
            values = _plain_values(squares, float(rate)).reshape(len(which), -1, replicates)
            out[which] += weight * np.einsum("ipr->ir", values)


def own_copies(rows: np.ndarray, pooled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a row, of some in rising order, would meet itself."""
    at = np.minimum(np.searchsorted(rows, pooled), len(rows) - 1)
    places = np.flatnonzero(rows[at] == pooled)
    return at[places], places


@per_row
def _fold(squares: np.ndarray, rate: float, weight: float, out: np.ndarray, i: int) -> None:
    """Add a row's pair values to out[i], replicate by replicate."""
    if rate:
        _gaussian(squares, rate)
    else:
        for j in range(len(squares)):
            squares[j] = np.sqrt(squares[j])
    replicates = out.shape[1]
    # Halving the run of partners keeps every loop long enough for SIMD.
    partners = len(squares) // replicates
    while partners > 1:
        half = partners // 2
        partners -= half
        upper = squares[partners * replicates :]
        for j in range(half * replicates):
            squares[j] += upper[j]
    for r in range(replicates):
        out[i, r] += weight * squares[r]

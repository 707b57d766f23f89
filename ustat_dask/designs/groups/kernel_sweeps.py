"""A kernel's mean over all tuples of each of many segments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..._utils.errors import Undefined
from ..._utils.jit import compiled, read_only
from ..._utils.sums import add_at, segment_sums
from ...samples.rows import Picked, Rows, take
from ...tuples import tiles
from ...tuples.tile_kernels import PairKernel, Term
from ..numbering import advance
from ..policy import LEAST_ROWS_FOR_DEGENERACY
from ..tiles import symmetrised
from .segments import Segments, Swept

RowSums = Callable[[int, int], tuple[np.ndarray, np.ndarray]]
"""For the rows of two samples: their sums of a pair function over the other's in their segment."""


def terms_of(segments: Segments) -> Sequence[Term]:
    pairs = segments.statistic.on_tiles
    return [Term(0, 0, 1.0)] if pairs is None else pairs.terms


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def sweep_pairs(segments: Segments, row_sums: RowSums, chosen: np.ndarray) -> Swept:
    """Sweep a kernel that is a sum of terms in one function of two rows."""
    sizes, degrees, tops = segments.sizes.T, segments.statistic.degrees, segments.tops
    values, influence = np.zeros(segments.count), np.zeros(tops[-1])
    for a, b, weight in terms_of(segments):
        sums = dict(zip((a, b), row_sums(a, b)))
        pairs = sizes[a] * (sizes[b] - float(a == b))
        totals = segment_sums(sums[a], segments.edges[a])
        values += weight * totals / pairs
        for k, own in sums.items():
            n = sizes[k]
            # Where a term leaves out one of a sample's slots, the row's partner there offsets it.
            factor = weight * (2.0 if a == b else (n - degrees[k]) / (n - 1)) / pairs
            influence[tops[k] : tops[k + 1]] += (own - (totals / n).repeat(n)) * factor.repeat(n)
    return Swept(np.clip(values, *segments.statistic.bounds)[:, None], chosen, influence[:, None])


def sums_by_tiles(segments: Segments, kernel: PairKernel, chosen: np.ndarray) -> RowSums:
    points = [read_only(kernel.as_float(rows[0])) for rows in segments.rows]
    spans = [np.column_stack([own[:-1], own[1:]])[chosen] for own in segments.edges]

    def row_sums(a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        both = np.hstack([spans[a], spans[b]])
        first, second = tiles.sum_pairs(points[a], points[b], both, a == b, kernel.rate)
        return (first + second,) * 2 if a == b else (first, second)

    return row_sums


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def sweep_tuples(segments: Segments, chosen: np.ndarray, tuples: np.ndarray) -> Swept:
    """Sweep any kernel. A batch holds the tuples of as many segments as it takes to fill it."""
    statistic, shape = segments.statistic, (segments.count, *segments.statistic.means_shape)
    sums, squares = _sums_by_row(segments, chosen)
    by_row = sums.reshape(len(sums), *shape[1:])
    of_first = segment_sums(sums[: segments.tops[1]], segments.edges[0]).reshape(shape)
    means = of_first / (statistic.degrees[0] * tuples)[:, None, None]
    defined = chosen & ~statistic.undefined(means)
    values, gradient = np.zeros(shape[:2]), np.zeros(shape)
    values[defined] = statistic.finalize(means[defined])
    gradient[defined] = statistic.gradient(means[defined])
    at, classes = segments.numbers, segments.records["classes"]
    held = (tuples[:, None] * statistic.degrees / segments.sizes)[at, classes]
    centred = by_row - held[:, None, None] * means[at]
    influence = np.einsum("isc,isc->is", centred, gradient[at]) / tuples[at, None]
    swept = Swept(values, defined, influence)
    if squares is not None:  # what the second-order term alone would add to the projections
        variances = squares.reshape(shape) / tuples[:, None, None] - means**2
        floor = 4 * len(statistic.slots) * (variances * gradient**2).sum(axis=2) / tuples[:, None]
        enough = segments.sizes.min(axis=1, keepdims=True) >= LEAST_ROWS_FOR_DEGENERACY
        told = (variances > 1e-10 * means**2).any(axis=2)
        swept = swept._replace(noise_floor=np.where(enough & told, floor, 0.0))
    if (counted := statistic.counted_column) is None:
        return swept
    weights = by_row[:, 0, counted]
    if statistic.support == "different labels":
        swept = swept._replace(tuple_weights=means[:, 0, counted] * tuples)
    return swept._replace(shares=weights / (means[:, 0, counted] * tuples)[at], weights=weights)


def _sums_by_row(segments: Segments, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The columns' sums over each row's tuples; and those of their squares by segment, if
    needed.
    """
    statistic, slots = segments.statistic, np.array(segments.statistic.slots)
    sums, squares = np.zeros((segments.tops[-1], statistic.width)), None
    if len(slots) > 1 and segments.sizes[chosen].min(axis=1).max() >= LEAST_ROWS_FOR_DEGENERACY:
        squares = np.zeros((segments.count, statistic.width))
    for batch in each_tuple(segments, chosen):
        values = symmetrised(statistic, batch)
        for k, slot in zip(slots, batch):
            add_at(sums[segments.tops[k] :], slot.at, values)
        if squares is not None:
            add_at(squares, segments.numbers[batch[0].at], values**2)
    return sums, squares


def each_tuple(segments: Segments, chosen: np.ndarray) -> Iterator[list[Picked]]:
    """All unordered tuples of some segments, in their order. A batch overwrites the one before."""
    statistic, slots = segments.statistic, np.array(segments.statistic.slots)
    edges, which = np.array(segments.edges), np.flatnonzero(chosen)
    before = np.array([list(slots[:s]).count(k) for s, k in enumerate(slots)])
    after = np.take(statistic.degrees, slots) - 1 - before
    low = edges[slots][:, which].T.copy()
    high = (edges[slots][:, which + 1] - after[:, None]).T.copy()
    current, done = low[0] + before, 0
    out = np.empty((len(slots), statistic.batch), np.int64)
    while done < len(which):
        count, done = _fill(current, done, low, high, before, out)
        yield [Picked(segments.rows[k], at[:count]) for k, at in zip(slots, out)]


@np.errstate(divide="ignore", invalid="ignore")
def of_row_sums(
    segments: Segments, sums: np.ndarray, tuples: np.ndarray, chosen: np.ndarray
) -> Swept:
    """Plain means over each segment's tuples, from their sums over the tuples of each row."""
    degrees, at = segments.statistic.degrees, segments.numbers
    means = (
        segment_sums(sums[: segments.tops[1]], segments.edges[0]) / (degrees[0] * tuples)[:, None]
    )
    shares = np.divide(degrees, segments.sizes)[at, segments.records["classes"]]
    return Swept(means, chosen, sums / tuples[at, None] - shares[:, None] * means[at])


def one_by_one(
    segments: Segments, chosen: np.ndarray, solve: Callable[[Rows], tuple[np.ndarray, np.ndarray]]
) -> Swept:
    """Segments of one sample, from a function that gives one's values and its rows' influence."""
    (rows,), (edges,), count = segments.rows, segments.edges, segments.statistic.means_shape[0]
    values, influence = np.zeros((segments.count, count)), np.zeros((rows.size, count))
    defined = np.zeros_like(chosen)
    for segment in np.flatnonzero(chosen).tolist():
        own = slice(edges[segment], edges[segment + 1])
        with suppress(Undefined):
            values[segment], influence[own] = solve(take(rows, own))
            defined[segment] = True
    return Swept(values, defined, influence)


@compiled
def _fill(
    current: np.ndarray,
    done: int,
    low: np.ndarray,
    high: np.ndarray,
    before: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int]:
    """Write the next tuples into `out`. Return their number, and that of the finished segments."""
    count, follows = 0, before > 0
    while count < out.shape[1] and done < len(low):
        count += advance(current, low[done], high[done], follows, out[:, count:])
        if current[0] >= high[done, 0]:
            done += 1
            for s in range(len(current) if done < len(low) else 0):
                current[s] = low[done, s] + before[s]
    return count, done


_fill.takes(lambda *arguments: 3 * arguments[-1].shape[1])

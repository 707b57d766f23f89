"""Spearman's correlation, as sweeps along x, along each y, and along x again."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..designs.exact.base import Exact
from ..designs.exact.swept import BySweep
from ..designs.sorted.chain import Chain
from ..ranks.sorted_rows import SortedRows, Sums
from ..ranks.sweep import Sweep
from ..samples.rows import Rows
from .rank_forms import OfTable


class Spearman(OfTable):
    """The mean product of the standardised midranks."""

    degrees, bounds = (1,), (-1.0, 1.0)

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        return {"classes": np.zeros(rows.size, np.uint8)} | self.weights_of(rows)

    def exact(self) -> Exact:
        first = Sweep(_along_x, values=0, hands_on=("x", "x ties"))
        each = [Sweep(_along_y, "", ("x",), None, 0, _handed(j)) for j in range(self.scores)]
        return BySweep(*self.orders.read, chain=Chain(each, first, _last))


def _handed(j: int) -> tuple[str, str, str]:
    return f"y {j}", f"y ties {j}", f"by y {j}"


def _ranks(mass: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Each row's midrank from -1 to 1, and 1 less the square of the share that ties with it.

    The mean of the latter is three times the variance of the ranks.
    """
    return (mass.below - mass.above) / mass.total, 1 - (mass.tied / mass.total) ** 2


def _along_x(rows: SortedRows) -> tuple[np.ndarray, ...]:
    return _ranks(*rows.sums(rows.weight))


def _along_y(rows: SortedRows) -> tuple[np.ndarray, ...]:
    """A row's weight also moves the rank of every other row."""
    mass, of_x = rows.sums(rows.weight, rows.weight * rows["x"])
    return *_ranks(mass), (of_x.above - of_x.below) / mass.total


def _last(scores: Sequence[int]) -> Sweep:
    inputs = "x", "x ties", *(name for j in scores for name in _handed(j))
    return Sweep(partial(_back, scores), "a column is constant", inputs, values=len(scores))


def _back(scores: Sequence[int], rows: SortedRows) -> tuple[np.ndarray, ...]:
    w, x = rows.weight, rows["x"]
    each = [[rows[name] for name in _handed(j)] for j in scores]
    sums = rows.sums(*(w * y for y, *_ in each))
    products = (w * y * other for y, *_ in each for other in (x, y))
    mass, of_x, *totals = rows.totals(w, w * x * x, *products)
    values, moves = [], []
    for (y, ties, by_y), by_x, both, of_y in zip(each, sums, totals[::2], totals[1::2]):
        root = np.sqrt(of_x * of_y)
        values.append(both / root)
        spreads = rows["x ties"] / of_x + ties / of_y
        moved = (x * y + by_y + (by_x.above - by_x.below) / mass) / root
        moves.append(w * (moved - values[-1] * spreads / 2))
    return *values, *moves

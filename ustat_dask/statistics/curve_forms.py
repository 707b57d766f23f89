"""The points of a ROC curve, or of one of precision against recall, as statistics."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Self

import numpy as np

from ..designs.exact.base import Exact
from ..designs.exact.curve import Heights, SwappedHeights
from ..designs.exact.swept import BySweep
from ..designs.sorted.chain import Chain
from ..designs.sorted.curve import Height
from ..ranks.sorted_rows import SortedRows
from ..ranks.sweep import COLUMN, Sweep
from ..samples.layout import LabelCounts
from ..samples.rows import Rows
from .marks import as_precise_as
from .rank_forms import ClassOrder


class RocCurve(ClassOrder):
    """The true-positive rate of each score at each false-positive rate."""

    rates: tuple[float, ...] = ()

    def at(self, rates: np.ndarray) -> Self:
        """The curve at some rising rates."""
        own = tuple(rates.tolist())
        shape = (math.prod(self.shape) * len(own),)
        return self.replaced(rates=own, shape=shape, axes=(*self.axes, ("fpr", own)))

    def exact(self) -> Exact:
        return Heights(*self.orders.read, self.rates)

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        scores = enumerate(rows[: self.scores])
        return {f"score {j}": own.astype(float) for j, own in scores} | super().beside_keys(k, rows)


class AtRecalls(RocCurve):
    """A height of each score at each share of the positives. Those are its first class."""

    axis, height = "tpr", Height.FPR

    def of_classes(self, labels: Sequence[Hashable], counts: LabelCounts = ()) -> Self:
        swapped = super().of_classes(labels[::-1], counts)
        return swapped.replaced(size_names=("positives", "negatives"))

    def at(self, rates: np.ndarray) -> Self:
        """The curve at some falling shares."""
        axes = (*self.axes, (self.axis, tuple(rates.tolist())))
        return super().at(1 - rates).replaced(axes=axes, turned=True)

    def exact(self) -> Exact:
        return SwappedHeights(*self.orders.read, self.rates, self.height)


class PrecisionCurve(AtRecalls):
    axis, height = "recall", Height.PRECISION


class AtThresholds(ClassOrder):
    """The share of each class that scores at least each of some rising thresholds."""

    def __init__(
        self, thresholds: np.ndarray, arguments: Sequence[str], models: Sequence[Hashable]
    ) -> None:
        super().__init__("roc_curve", arguments, models)
        self.thresholds = thresholds
        self.along("threshold", thresholds.tolist())
        self.share_of = (1,) * self.shape[0] + (0,) * self.shape[0]
        self.along("rate", ["tpr", "fpr"])

    def exact(self) -> Exact:
        count, passed = len(self.thresholds), [f"passed {j}" for j in range(self.scores)]
        each = [
            Sweep(partial(_shares, own, count), inputs=("y_true", own), values=2 * count)
            for own in passed
        ]
        return BySweep(*self.orders.read, chain=Chain(each))

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        found = super().beside_keys(k, rows)
        for j, scores in enumerate(rows[: self.scores]):
            passed = np.searchsorted(as_precise_as(scores, self.thresholds), scores, "right")
            found[f"{COLUMN}passed {j}"] = passed.astype(np.uint8)
        return found | {COLUMN + "y_true": found["classes"]}


def _shares(passed: str, thresholds: int, rows: SortedRows) -> tuple[np.ndarray, ...]:
    classes = rows.weight * rows["y_true"], rows.weight * (1 - rows["y_true"])
    cases = [(k, rows[passed] > t) for k in (0, 1) for t in range(thresholds)]
    totals = rows.totals(*classes, *(classes[k] * passes for k, passes in cases))
    rates = [total / totals[k] for total, (k, _) in zip(totals[2:], cases)]
    moves = [classes[k] * (passes - rate) / totals[k] for rate, (k, passes) in zip(rates, cases)]
    return *rates, *moves

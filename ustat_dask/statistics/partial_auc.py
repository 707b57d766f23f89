"""The area under the ROC curve up to a false-positive rate, scaled as in scikit-learn."""

from functools import partial

import numpy as np

from ..ranks.sorted_rows import SortedRows
from .definition import Statistic


def partial_auc(max_fpr: float) -> Statistic:
    least = (1 - max_fpr) / (2 - max_fpr)  # that of a score which ranks every negative first
    return Statistic(
        f"auc to fpr {max_fpr:g}",
        partial(_area, max_fpr),
        {"y_true": "class", "y_score": "order"},
        bounds=(least, 1.0),
    )


def _area(max_fpr: float, rows: SortedRows) -> tuple[np.ndarray, np.ndarray]:
    """A run of tied scores is a straight piece of the curve, of which some share lies in the area.

    A positive adds the way from its piece to `max_fpr`. A negative's part is the height of the
    curve where it stands, but no more than the `level` that the curve has at `max_fpr`.
    """
    positive = rows["y_true"] == 1
    negatives, positives = rows.sums(rows.weight * ~positive, rows.weight * positive)
    share = rows.weight / np.where(positive, positives.total, negatives.total)
    start, width = negatives.above / negatives.total, negatives.tied / negatives.total
    low, rise = positives.above / positives.total, positives.tied / positives.total
    inside = np.where(start + width <= max_fpr, 1, np.fmax((max_fpr - start) / width, 0))
    way = inside * (max_fpr - start - inside * width / 2)
    height = inside * (low + inside * rise / 2)  # plus `level`, for the share that lies outside
    of_positives, of_negatives = share * positive, share * ~positive
    area, level, mean_height, outside = rows.totals(
        of_positives * way,
        of_positives * inside,
        of_negatives * height,
        of_negatives * (1 - inside),
    )
    gap = np.where(positive, way - area, height - mean_height + level * (1 - inside - outside))
    slope = 1 / (max_fpr * (2 - max_fpr))
    return 1 - slope * (max_fpr - area), slope * share * gap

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
    on_positives = rows.weight * rows["y_true"]
    on_negatives = rows.weight - on_positives
    negatives, positives = rows.sums(on_negatives, on_positives)
    on_positives, on_negatives = on_positives / positives.total, on_negatives / negatives.total
    room, width = max_fpr - negatives.above / negatives.total, negatives.tied / negatives.total
    inside = np.fmax(np.fmin(room / width, 1), 0)  # an upright piece at `max_fpr` gives NaN, so 1
    half = inside / 2
    way = inside * (room - half * width)
    height = inside * (positives.above + half * positives.tied) / positives.total
    area, level, mean_height, mean_inside = rows.totals(
        on_positives * way, on_positives * inside, on_negatives * height, on_negatives * inside
    )
    rise = height - mean_height + level * (mean_inside - inside)
    slope = 1 / (max_fpr * (2 - max_fpr))
    return 1 - slope * (max_fpr - area), slope * (on_positives * (way - area) + on_negatives * rise)

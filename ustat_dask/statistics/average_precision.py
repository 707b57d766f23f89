"""Average precision: the area under the curve of precision against recall, taken in steps."""

from collections.abc import Hashable
from typing import Unpack

import numpy as np

from .._utils.aliases import Array, Scores
from ..engine.plan import Plan
from ..inference.result import Result
from ..ranks.sorted_rows import SortedRows
from .definition import ScoreOptions, Statistic
from .public import REASONS, planner, public


def _sweep(rows: SortedRows) -> tuple[np.ndarray, np.ndarray]:
    weight, y = rows.weight, rows["y_true"]
    everyone, positives = rows.sums(weight, weight * y)
    passed = everyone.tied + everyone.above
    precision = (positives.tied + positives.above) / passed
    share = weight * y / positives.total
    # A row also moves the precision of every positive that scores no higher than it does.
    mean, gain, loss = rows.sums(share * precision, share / passed, share * precision / passed)
    moved = y * (gain.below + gain.tied) - (loss.below + loss.tied)
    return mean.total, share * (precision - mean.total) + weight * moved


DEFINITION = Statistic(
    "average_precision",
    _sweep,
    {"y_true": "binary", "y_score": "order"},
    bounds=(0.0, 1.0),
    undefined="no positive has any weight",
)


@public(between=REASONS["no tuples"])
def average_precision(
    y_true: Array, y_score: Scores, *, pos_label: Hashable = None, **options: Unpack[ScoreOptions]
) -> Plan[Result]:
    """The mean over the positives of the precision at their scores, exactly, with its error.

    The precision at a score is the share of positives among the rows that score at least that.
    It depends on how common the positives are, and the error allows for that.

    Parameters
    ----------
    y_true, y_score, pos_label
        As for `auc`. There may be several scores.
    **options
        Those of `auc`: `data`, `sample_weight`, `baseline`, `groupby`, `within`, `average`,
        `cluster`, `serial`, `influence`, `nan_policy`, `dim`, `preserve_dims` and `progress`.

    Returns
    -------
    Result
        The value of scikit-learn's `average_precision_score`, with its standard error.

    Examples
    --------
    >>> result = ud.average_precision([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> print(f"{result:.3f} +- {result.standard_error:.3f}")
    0.833 +- 0.208
    """
    return planner(DEFINITION)(y_true, y_score, pos_label=pos_label, **options)

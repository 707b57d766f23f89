"""P-values that allow for how many there are."""

from typing import Literal

import numpy as np

from .._utils.errors import InputError, Option

Adjustment = Literal["holm", "bonferroni", "fdr"] | None


def check_adjustment(adjust: Adjustment) -> None:
    if adjust not in ("holm", "bonferroni", "fdr", None):
        raise InputError(
            Option("adjust"), f" must be 'holm', 'bonferroni', 'fdr' or None, not {adjust!r}"
        )


def adjusted_pvalues(pvalues: np.ndarray, adjust: Adjustment) -> np.ndarray:
    """The p-values, adjusted for the number of those that are not NaN."""
    shape, pvalues = np.shape(pvalues), np.ravel(pvalues)
    adjusted = pvalues.copy()
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    rising, count = pvalues[order], len(order)
    if adjust == "bonferroni":
        adjusted[order] = rising * count
    elif adjust == "holm":
        adjusted[order] = np.maximum.accumulate(rising * np.arange(count, 0, -1))
    elif adjust == "fdr" and count:
        from scipy.stats import false_discovery_control  # slow to import

        adjusted[order] = false_discovery_control(rising)
    return np.minimum(adjusted, 1).reshape(shape)

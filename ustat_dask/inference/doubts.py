"""What may be wrong with one row of a result, as flags, and how its note words them."""

from enum import IntFlag, auto

import numpy as np

FEW_CLUSTERS = 30
"""With fewer, intervals cover clearly less often than they should."""


class Doubt(IntFlag):
    """Saved results hold these numbers, so new ones go last."""

    UNDEFINED = auto()
    NO_ERROR = auto()
    ONE_CLUSTER = auto()
    FEW_CLUSTERS = auto()
    RARE = auto()
    CAPPED = auto()
    DEGENERATE = auto()
    OUTSIDE = auto()
    AT_A_BOUND = auto()
    UNDERFLOW = auto()
    ALIKE = auto()
    SKEWED = auto()


_NOTES = {
    Doubt.UNDEFINED: "undefined",
    Doubt.NO_ERROR: "too few rows for an error",
    Doubt.ONE_CLUSTER: "one cluster gives no error",
    Doubt.FEW_CLUSTERS: "few clusters",
    Doubt.RARE: "too rare for an error",
    Doubt.CAPPED: "not converged",
    Doubt.DEGENERATE: "approximate error",
    Doubt.OUTSIDE: "outside the range",
    Doubt.AT_A_BOUND: "at a bound, so the error is 0",
    Doubt.UNDERFLOW: "the error underflows",
    Doubt.ALIKE: "both rank alike",
    Doubt.SKEWED: "the adjusted interval differs",
}


def flagged(doubt: Doubt, where: np.ndarray | bool) -> np.ndarray:
    return np.multiply(where, doubt.value, dtype=np.uint16)


def notes(doubts: np.ndarray) -> np.ndarray:
    """A text for each set of flags, as objects. It is empty where there is no doubt."""
    distinct, places = np.unique(doubts, return_inverse=True)
    texts = ["; ".join(_NOTES[one] for one in Doubt(int(own))) for own in distinct]
    return np.array(texts, object)[places].reshape(np.shape(doubts))

"""What may be wrong with one row of a result, as flags, and how its note words them."""

from enum import IntFlag, auto

import numpy as np

FEW_CLUSTERS = 30
"""With fewer, intervals cover clearly less often than they should."""


class Flag(IntFlag):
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
    TIED = auto()
    OPEN = auto()
    AUTOCORRELATED = auto()


_NOTES = {
    Flag.UNDEFINED: "undefined",
    Flag.NO_ERROR: "too few rows for an error",
    Flag.ONE_CLUSTER: "one cluster gives no error",
    Flag.FEW_CLUSTERS: "few clusters",
    Flag.RARE: "too rare for an error",
    Flag.CAPPED: "not converged",
    Flag.DEGENERATE: "approximate error",
    Flag.OUTSIDE: "outside the range",
    Flag.AT_A_BOUND: "at a bound, so the error is 0",
    Flag.UNDERFLOW: "the error underflows",
    Flag.ALIKE: "both rank alike",
    Flag.TIED: "tied values, so the error is 0",
    Flag.OPEN: "too few rows to bound the interval",
    Flag.AUTOCORRELATED: "allows for autocorrelation",
}


def flagged(flag: Flag, where: np.ndarray | bool) -> np.ndarray:
    return np.multiply(where, flag.value, dtype=np.uint16)


def notes(flags: np.ndarray) -> np.ndarray:
    """A text for each set of flags, as objects. It is empty where there is no doubt."""
    distinct, places = np.unique(flags, return_inverse=True)
    texts = ["; ".join(_NOTES[one] for one in Flag(int(own))) for own in distinct]
    return np.array(texts, object)[places].reshape(np.shape(flags))

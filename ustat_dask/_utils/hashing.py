"""SplitMix64's output function: random bits from a counter or an id."""

import numpy as np

from .jit import compiled

GOLDEN_STEP = np.uint64(0x9E3779B97F4A7C15)


@compiled
def mixed(x: np.uint64) -> np.uint64:
    """No two inputs give the same output."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))

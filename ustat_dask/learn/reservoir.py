"""What `partial_fit` remembers: a uniform sample of bounded size of each class's rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.errors import present
from ..engine import counting, row_ranges
from ..samples.rows import join
from ..samples.sample import as_sample, check_field

BYTES = 32 * 2**20


class Reservoir(NamedTuple):
    """Each row drew a random key, and each class keeps those with its lowest keys."""

    X: np.ndarray
    y: np.ndarray
    keys: np.ndarray
    seen: int


def filled(held: Any, X: Any, y: Any, seed: int, by_class: bool) -> Reservoir:
    """`by_class` gives each class the same room, so that a rare one is kept whole."""
    sample = as_sample((X, y), 0, None, False, name="(X, y)")
    for field, role in zip(sample.fields, ("vector", "class")):
        check_field(field, role)  # type: ignore[arg-type]
    (sample,) = counting.measured([replace(sample, roles=("vector", "class"))], False)
    if not sample.blocks:
        raise ValueError("X has no row")
    reservoir = None if held is None else Reservoir(*held)
    for rows, labels in row_ranges.in_turn(sample):
        seen = reservoir.seen if reservoir else 0
        keys = np.random.default_rng([seed, seen]).random(len(rows))
        new = rows.astype(np.float64), labels, keys
        if reservoir and (reservoir.y.dtype.kind in "biuf") != (labels.dtype.kind in "biuf"):
            raise ValueError("y holds labels of another type than in earlier calls")
        parts = (
            [join(pair) for pair in zip((reservoir.X, reservoir.y, reservoir.keys), new)]
            if reservoir
            else list(new)
        )
        kept = _lowest(parts[1] if by_class else np.zeros(len(parts[1])), parts[2], rows.shape[1])
        reservoir = Reservoir(parts[0][kept], parts[1][kept], parts[2][kept], seen + len(rows))
    return present(reservoir)


def _lowest(groups: np.ndarray, keys: np.ndarray, features: int) -> np.ndarray:
    names, codes = np.unique(groups, return_inverse=True)
    order = np.lexsort((keys, codes))
    place = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return np.sort(order[place < max(BYTES // (8 * features + 16) // len(names), 2)])

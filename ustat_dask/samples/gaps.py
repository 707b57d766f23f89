"""Columns whose gaps count: they are marked in the values, and no row is dropped for them."""

import numpy as np

from .._utils.errors import BadValue
from .tags import id_tags
from .values import Piece, Role, plain

WITH_GAPS = "number or gap", "vector or gap", "category or gap"


def with_gaps(piece: Piece, role: Role, name: str) -> np.ndarray:
    """Floats with NaN for a gap; or the tags of categories, with 0."""
    if role == "category or gap":
        tags, missing = id_tags(piece, name)
        return tags if missing is None else np.where(missing, np.uint64(0), tags)
    values, missing = plain(piece, "order" if role == "number or gap" else "vector", name)
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
    floats = values.astype(float)
    if missing is not None:
        floats[missing] = np.nan
    if role == "vector or gap" and np.isinf(floats).any():
        raise BadValue(f"{name} has an infinite value")
    return floats

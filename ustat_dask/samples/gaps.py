"""Columns whose gaps count: they are marked in the values, and no row is dropped for them."""

import numpy as np
import pandas as pd
import pyarrow as pa

from .._utils.errors import BadValue
from .._utils.hashing import factorized
from ..io.tables import column_types, dates
from .tags import id_tags
from .values import Piece, Role, plain

WITH_GAPS = "number or gap", "date or gap", "vector or gap", "category or gap"
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(
    ["false", "f", "no", "n"], "0"
)


def with_gaps(piece: Piece, role: Role, name: str) -> np.ndarray:
    """Floats with NaN for a gap; or the tags of categories, with 0."""
    if role == "category or gap":
        tags, missing = id_tags(piece, name)
        return tags if missing is None else np.where(missing, np.uint64(0), tags)
    if role != "vector or gap" and piece.dtype.kind not in "biufmM":
        codes, distinct = factorized(piece.reshape(-1) if isinstance(piece, np.ndarray) else piece)
        is_text, floats = (
            np.array([isinstance(own, str) for own in distinct], bool),
            np.empty(len(distinct)),
        )
        floats[is_text] = _parsed(distinct[is_text], role)
        floats[~is_text] = _as_floats(distinct[~is_text], role, name)
        return np.append(floats, np.nan)[codes]
    return _as_floats(piece, role, name)


def _parsed(texts: np.ndarray, role: Role) -> np.ndarray:
    """Text among numbers or dates, as such. What is neither counts as above them all."""
    entries = column_types.present(column_types.as_text(pa.array(texts, pa.string())))
    if role == "date or gap":
        floats = dates.parsed(entries, None).cast(pa.int64()).to_numpy(False).astype(float)
    else:
        words = entries.to_pandas().str.lower().replace(_TRUTHS)
        floats = pd.to_numeric(words, errors="coerce").to_numpy(float, na_value=np.nan)
        spans = pd.to_timedelta(
            words.where(words.str.contains(":| day", na=False)), errors="coerce"
        )
        floats = np.where(spans.notna(), spans / pd.Timedelta(microseconds=1), floats)
    return np.where(np.isnan(floats) & entries.is_valid().to_numpy(False), np.inf, floats)


def _as_floats(piece: Piece, role: Role, name: str) -> np.ndarray:
    values, missing = plain(piece, "vector" if role == "vector or gap" else "order", name)
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
    floats = values.astype(float)
    if missing is not None:
        floats[missing] = np.nan
    if role == "vector or gap" and np.isinf(floats).any():
        raise BadValue(f"{name} has an infinite value")
    return floats

"""Values as unsigned integers in the same order, which every exact algorithm sorts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._utils.errors import BadValue
from .._utils.jit import in_place, read_only


def common_type(dtypes: Sequence[object]) -> np.dtype:
    """The type in which fields of these types are compared; `object` if only their values tell."""
    return np.result_type(*map(_plain_type, dtypes))


def _plain_type(dtype: object) -> np.dtype:
    if isinstance(dtype, pd.CategoricalDtype):
        return np.dtype(np.int32 if dtype.ordered else object)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return np.dtype(f"M8[{dtype.unit}]")
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) and plain.kind in "biufmM" else np.dtype(object)


def order_keys(values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """The keys are uint64. Those of narrow values are small, and so are the steps between them."""
    if dtype.kind == "O":
        dtype = np.dtype(f"{values.dtype.kind}8[us]" if values.dtype.kind in "mM" else np.float64)
    size = 4 if dtype.itemsize <= 4 else 8
    working = dtype if dtype.kind in "mM" else np.dtype(f"{dtype.kind.replace('b', 'u')}{size}")
    cast = values.astype(working, copy=False)
    if values.dtype != working and (values.itemsize >= 8 or not np.can_cast(values.dtype, working)):
        with np.errstate(invalid="ignore"):
            if not np.array_equal(cast.astype(values.dtype), values):
                raise BadValue(
                    f"{name}: {values.dtype} values would be rounded to compare them as "
                    f"{working}; give all the scores one type that holds them"
                )
    bits = read_only(cast.view(f"u{size}"))
    top = np.uint64(0 if working.kind == "u" else 1 << (8 * size - 1))
    keys = np.empty(len(bits), np.uint64)
    _flip(bits, top, working.kind == "f", keys)
    return keys


@in_place
def _flip(bits: np.ndarray, top: np.uint64, floats: bool, keys: np.ndarray) -> None:
    for i in range(len(bits)):
        # Negative floats run backwards. Negating their bits also puts -0 on +0.
        own = np.uint64(bits[i])
        keys[i] = top + top - own if floats and own >= top else own ^ top


@_flip.in_numpy(6)
def _(bits: np.ndarray, top: np.uint64, floats: bool, keys: np.ndarray) -> None:
    keys[:] = np.where(bits >= top, top + top - bits, bits ^ top) if floats else bits ^ top


def as_floats(keys: np.ndarray) -> np.ndarray:
    """The float64 values of their keys."""
    top = np.uint64(1 << 63)
    return np.where(keys >= top, keys ^ top, -keys).view(np.float64)

"""The labels of groups as an index, in the order and the type of their keys."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..io.stores import ZONE_ATTRIBUTE
from .fields import Field
from .values import plain

SEVERAL_KEYS = "group"
"""The name of their dimension, and of a key that has none."""


def group_index(
    columns: Sequence[np.ndarray], keys: Sequence[Field], names: Sequence[Hashable]
) -> tuple[np.ndarray, pd.Index]:
    """Each entry's place, and the distinct entries in order, from the plain values of each key."""
    codes, levels = zip(*(_level(column, key) for column, key in zip(columns, keys)))
    if len(levels) == 1:
        return codes[0], levels[0].rename(names[0])
    order = np.lexsort(codes[::-1])
    in_order = np.array(codes)[:, order]
    starts = np.append(True, (in_order[:, 1:] != in_order[:, :-1]).any(axis=0))
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(starts) - 1
    return places, pd.MultiIndex(levels, in_order[:, starts], names=names, verify_integrity=False)


def _level(column: np.ndarray, key: Field) -> tuple[np.ndarray, pd.Index]:
    dtype = key.dtypes[0]
    distinct, codes = np.unique(column, return_inverse=True)
    level = pd.Index(distinct.astype(np.float32) if distinct.dtype == np.float16 else distinct)
    if isinstance(dtype, pd.CategoricalDtype) and len(dtype.categories):
        spelt, _ = plain(pd.Series(dtype.categories), "class", key.name)
        places = pd.Index(spelt).get_indexer_for(level)
        if len(places) == len(level) and (places >= 0).all():  # Dask may not know the categories
            used, ranks = np.unique(places, return_inverse=True)
            return ranks[codes], dtype.categories[used]
    zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", key.attrs.get(ZONE_ATTRIBUTE))
    if zone is not None and distinct.dtype.kind == "M":
        return codes, pd.DatetimeIndex(level).tz_localize("UTC").tz_convert(zone)
    if isinstance(dtype, pd.PeriodDtype):
        return codes, pd.DatetimeIndex(level).to_period(dtype.freq)
    return codes, level

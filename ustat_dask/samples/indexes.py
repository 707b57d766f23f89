"""Whether the pandas indexes of two fields agree."""

from collections.abc import Sequence

import pandas as pd

BY_POSITION = "ustat_dask: by position"
"""The name of an index that the user never made, and that therefore need match no other."""


def check_indexes(pieces: Sequence[object], name: str) -> None:
    indexes = [piece.index for piece in pieces if has_own_index(piece)]  # type: ignore[attr-defined]
    for index in indexes[1:]:
        if not (same_levels(index.names, indexes[0].names) and index.equals(indexes[0])):
            raise ValueError(
                f"{name}: the pandas indexes of its fields disagree; make them columns of one "
                "table. Pass their values only if their rows are surely in one order, which "
                "columns of a Dask merge that were computed apart are not"
            )


def has_own_index(piece: object) -> bool:
    return isinstance(piece, pd.Series | pd.DataFrame) and not is_unnamed(piece.index)


def is_unnamed(index: pd.Index) -> bool:
    return index.name == BY_POSITION


def same_levels(one: Sequence[object], other: Sequence[object]) -> bool:
    """False if two indexes have a level in different places. pandas compares only their values."""
    return all(
        list(other[at : at + 1]) == [name] for at, name in enumerate(one) if name and name in other
    )

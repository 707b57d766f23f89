"""What a digest holds of its rows, and how two such tables become one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._utils.errors import Option, PastLimit
from .._utils.hashing import combined, places_in
from ..ranks.keys import order_keys
from ..samples.keys import Labels
from ..samples.records import Records
from ..samples.rows import Rows
from .cells import BUCKETS, CELLS_A_GROUP, Cells, thinned

MOST_GROUPS = 1024
_LEAST_ENTRIES = 64
_ENTRIES_BY_ROOT = 1.25
"""Thinning to K entries a cell adds a variance like 1 / K^3, so K grows as the rows' cube root."""
ONE_GROUP = Labels(np.zeros(1, np.uint64), np.zeros(1, np.uint64), Rows())


class Thinned(NamedTuple):
    labels: Labels
    rows: np.ndarray
    """Of shape (groups, classes)."""
    squares: np.ndarray
    """The sums of the squares of those rows' weights."""
    models: list[Cells]
    checksum: int
    """Of the rows in their order, however they were chunked."""
    seed: int
    """It depends on the rows too, so two days never draw with one stream."""

    @classmethod
    def of_rows(
        cls, records: Records, models: int, labels: Labels, top: int, seed: int
    ) -> "Thinned":
        """The rows from number `top` on. Without "tags", each row is dealt to a random bucket."""
        _check_groups(labels)
        classes, count = records["classes"], len(records["classes"])
        keys = [order_keys(records[f"score {j}"], np.dtype(float), "digest") for j in range(models)]
        weights = records.get("weights", np.ones(count)).astype(float, copy=False)
        places = np.arange(top, top + count, dtype=np.uint64)
        ids = [records[name] for name in ("tags", "groups") if name in records]
        hashed = combined([places, classes.astype(np.uint64), weights.view(np.uint64), *keys, *ids])
        checksum = int(hashed.sum())
        rng = np.random.default_rng([seed, top, checksum])
        buckets = (
            records["tags"] if "tags" in records else rng.integers(0, BUCKETS, count, np.uint16)
        )
        groups = places_in(labels.tags, records["groups"]) if "groups" in records else np.int32(0)
        cells = groups * CELLS_A_GROUP + 2 * (buckets.astype(np.int32) & (BUCKETS - 1)) + classes
        by_class, size = 2 * groups + classes, 2 * len(labels.tags)
        rows = np.bincount(by_class, minlength=size).reshape(-1, 2)
        squares = np.bincount(by_class, weights**2, size).reshape(-1, 2)
        seed = int(rng.integers(2**63))
        each = [thinned(cells, own, weights, _shares(rows, True), seed) for own in keys]
        return cls(labels, rows, squares, each, checksum, seed)

    def merge(self, other: "Thinned") -> "Thinned":
        return joined([self, other], True)


def joined(parts: Sequence[Thinned], fine: bool) -> Thinned:
    """One table for the rows of all. One that is `fine` has the room to be merged many times."""
    parts = sorted(parts, key=lambda part: part.seed)
    labels = Labels.joined([part.labels for part in parts])
    _check_groups(labels)
    rows, squares = np.zeros((len(labels.tags), 2), np.int64), np.zeros((len(labels.tags), 2))
    cells = []
    for part in parts:
        groups = places_in(labels.tags, part.labels.tags)
        rows[groups] += part.rows
        squares[groups] += part.squares
        cells.append(np.add.outer(groups * CELLS_A_GROUP, np.arange(CELLS_A_GROUP, dtype=np.int32)))
    seed = int(np.random.default_rng([part.seed for part in parts]).integers(2**63))
    models = [
        thinned(
            np.concatenate([own.ravel().repeat(one.sizes) for own, one in zip(cells, each)]),
            np.concatenate([one.keys for one in each]),
            np.concatenate([one.weights for one in each]),
            _shares(rows, fine),
            seed,
        )
        for each in zip(*(part.models for part in parts))
    ]
    return Thinned(labels, rows, squares, models, sum(p.checksum for p in parts) % 2**64, seed)


def _shares(rows: np.ndarray, fine: bool) -> np.ndarray:
    """By group, the entries that a thinned cell keeps."""
    entries = np.maximum(np.ceil(_ENTRIES_BY_ROOT * np.cbrt(rows.sum(axis=1))), _LEAST_ENTRIES)
    return entries.astype(np.int64) * (2 if fine else 1)


def _check_groups(labels: Labels) -> None:
    if len(labels.tags) > MOST_GROUPS:
        raise PastLimit(
            Option("groupby"), f" gives over {MOST_GROUPS:,} groups, which is a digest's limit; ",
            "users and other units of the error belong in ", Option("cluster"),
        )  # fmt: skip

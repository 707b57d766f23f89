"""The keys that put rows in groups and strata, as tags, and the labels that name the groups.

A group has a result of its own: its rows share `groupby` and their cell of any grid. A stratum is
the rows of one group that also share `within`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.errors import InputError
from .._utils.hashing import combined, numbered, places_in
from .._utils.jit import read_only
from .cells import Cells
from .rows import Cleaner, Gaps, Rows, join, take
from .tags import salted_tags
from .values import Piece, plain

Pieces = Sequence[Piece]


def key_name(place: int) -> str:
    """What rows call a key, before their keys are combined into "groups" and "strata"."""
    return f"key {place}"


class SharedTag(Exception):
    """Two groups have one tag, so the run must start again under another salt."""


class Labels(NamedTuple):
    """The labels of some groups."""

    tags: np.ndarray
    checks: np.ndarray
    """The groups' tags under another salt. They differ even where two groups share a tag."""
    columns: Rows
    """Any grid's cell by its number, then the value of each key."""

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """The labels of all parts, with each group once."""
        tags, checks = join([own.tags for own in parts]), join([own.checks for own in parts])
        columns = (join(own, "a key of groupby") for own in zip(*(p.columns for p in parts)))
        first = _first_of_each(tags, checks)
        return cls(tags[first], checks[first], take(Rows(columns), first))


def _first_of_each(tags: np.ndarray, checks: np.ndarray) -> np.ndarray:
    numbers, first = numbered(read_only(tags))
    if (checks[first].take(numbers) != checks).any():
        raise SharedTag
    return first


class Keyed(NamedTuple):
    """Rows with a tag for each of their keys that the call has."""

    rows: Rows
    """They have "groups", "strata" or both. A stratum has the same tag in every group."""
    labels: Labels
    """Also of the groups whose rows were all dropped."""


@dataclass(frozen=True)
class KeyCleaner:
    """The cleaner of a sample whose fields are followed by keys."""

    cleaner: Cleaner
    """It takes the keys' tags for fields, and so drops or refuses the missing ones."""
    fields: int
    """How many columns come before the keys."""
    groupby: int
    within: int
    cells: Cells | None
    cell_rows: int
    salt: int
    finished: tuple[int, ...] = ()

    def __call__(self, start: int, pieces: Sequence[Pieces]) -> Keyed:
        self.cleaner.check_alignment(pieces)
        first, last = self.fields, self.fields + self.groupby + self.within
        both = [self._tags(f, pieces[f], f < first + self.groupby) for f in range(first, last)]
        tags, checks = [own[0] for own in both], [own[1] for own in both[: self.groupby]]
        count = sum(map(len, pieces[0]))
        cells = self._cells(start, count)
        given = [*pieces[:first], *([own] for own in (*cells, *tags)), *pieces[last:]]
        try:
            rows = self.cleaner(start, given)
        except InputError:
            self._blame_a_cell(start, count, given)
            raise
        names = list(map(key_name, range(len(cells) + len(tags))))
        keys = self._keys([rows.named[name] for name in names])
        labels = self._labels(cells, tags[: self.groupby], checks, pieces[first:][: self.groupby])
        return Keyed(self._unfinished(rows.without(*names).having(**keys)), labels)

    def _unfinished(self, rows: Rows) -> Rows:
        if not self.finished:
            return rows
        places = places_in(np.array(self.finished, np.uint64), rows.named["groups"])
        return take(rows, np.flatnonzero(places >= len(self.finished)))

    def gaps(self, start: int, pieces: Sequence[Pieces]) -> tuple[Gaps, np.ndarray]:
        """What `omit` drops of one block, and the tag of each dropped row that has a group."""
        first, last = self.fields, self.fields + self.groupby + self.within
        tags = [self._tags(f, pieces[f], False)[0] for f in range(first, last)]
        cells = self._cells(start, sum(map(len, pieces[0])))
        gaps = self.cleaner.gaps([*pieces[:first], *([t] for t in (*cells, *tags)), *pieces[last:]])
        if not (keys := [*cells, *tags[: self.groupby]]):
            return gaps, np.zeros(gaps.dropped.sum(), np.uint64)
        rows = np.flatnonzero(gaps.dropped & ~np.any(list(map(np.ma.getmaskarray, keys)), axis=0))
        return gaps, combined([np.ma.getdata(own)[rows] for own in keys])

    def sampled(self, rate: float, start: int, pieces: Sequence[Pieces]) -> dict[str, np.ndarray]:
        """The keys of some random rows, from the pieces of the keys alone."""
        count, rng = sum(map(len, pieces[0])), np.random.default_rng(start)
        rows = np.sort(rng.choice(count, rng.binomial(count, min(rate, 1)), False, shuffle=False))
        tags = [
            self._tags(self.fields + f, _rows_of(pieces[f], rows), False)[0]
            for f in range(self.groupby + self.within)
        ]
        kept = ~np.any([np.zeros(len(rows), bool), *map(np.ma.getmaskarray, tags)], axis=0)
        cells = [own[rows] for own in self._cells(start, count)]
        keys = self._keys([np.ma.getdata(own)[kept] for own in (*cells, *tags)])
        return dict(self._unfinished(Rows(**keys)).named)

    def _cells(self, start: int, count: int) -> list[np.ndarray]:
        if self.cells is None:
            return []
        numbers = np.arange(start // self.cell_rows, (start + count - 1) // self.cell_rows + 2)
        edges = np.clip(numbers * self.cell_rows, start, start + count)
        return [numbers[:-1].astype(np.uint64).repeat(np.diff(edges))]

    def _keys(self, tags: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        groups = len(tags) - self.within
        both = {"groups": tags[:groups], "strata": tags[groups:]}
        return {name: combined(own) for name, own in both.items() if len(own)}

    def _tags(self, f: int, pieces: Pieces, checked: bool) -> list[np.ndarray]:
        """A key's tags, masked where it is missing; then, if it is `checked`, its checks."""
        name = self.cleaner.field_names[f + (self.cells is not None)]
        salts = range(self.salt, self.salt + 1 + checked)
        parts = [salted_tags(piece, name, salts) for piece in pieces]
        tags, *checks = map(join, zip(*(own for own, _ in parts)))
        if any(missing is not None for _, missing in parts):
            masks = [np.zeros(len(t[0]), bool) if m is None else m for t, m in parts]
            tags = np.ma.array(tags, mask=join(masks))
        return [tags, *checks]

    def _labels(
        self,
        cells: Sequence[np.ndarray],
        tags: Sequence[np.ndarray],
        checks: Sequence[np.ndarray],
        pieces: Sequence[Pieces],
    ) -> Labels:
        if not cells and not tags:
            return Labels(np.zeros(0, np.uint64), np.zeros(0, np.uint64), Rows())
        groups, check = combined([*cells, *map(np.ma.getdata, tags)]), combined([*cells, *checks])
        if masks := [np.ma.getmaskarray(own) for own in tags if np.ma.isMaskedArray(own)]:
            whole = np.flatnonzero(~np.any(masks, axis=0))
            first = whole[_first_of_each(groups[whole], check[whole])]
        else:
            first = _first_of_each(groups, check)
        names = self.cleaner.field_names[self.fields + len(cells) :]
        values = (
            join([plain(part, "class", name)[0].reshape(-1) for part in _rows_of(own, first)], name)
            for own, name in zip(pieces, names)
        )
        return Labels(groups[first], check[first], Rows([*(own[first] for own in cells), *values]))

    def _blame_a_cell(self, start: int, count: int, pieces: Sequence[Pieces]) -> None:
        """Raise the error again, with the cell and the row in it."""
        if self.cells is None:
            return
        for cell in range(start // self.cell_rows, (start + count - 1) // self.cell_rows + 1):
            top = cell * self.cell_rows
            rows = np.arange(max(top, start), min(top + self.cell_rows, start + count))
            try:
                self.cleaner(int(rows[0]) - top, [_rows_of(own, rows - start) for own in pieces])
            except InputError as error:
                raise error.at(f"at {self.cells.name(cell)}") from None


def _rows_of(pieces: Pieces, rows: np.ndarray) -> list[Piece]:
    """`rows` are in rising order, and count through all the pieces."""
    tops = np.cumsum([0, *map(len, pieces)])
    return [
        getattr(piece, "iloc", piece)[own - top]
        for piece, top, own in zip(pieces, tops, np.split(rows, np.searchsorted(rows, tops[1:-1])))
    ]

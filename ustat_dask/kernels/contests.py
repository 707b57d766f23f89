"""A pair of a treated row and a control, decided by the first outcome that tells them apart."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._utils.jit import in_place
from ..samples.rows import Picked, Rows
from ..samples.values import Role, as_events
from ..tuples.tile_kernels import Term, TileKernel

_MICROSECOND = np.timedelta64(1, "us")
_ROWS_IN_CACHE = 1024


class Rule(NamedTuple):
    """How one outcome decides a pair."""

    name: str
    values: int
    events: int | None
    """These are the numbers of fields."""
    margin: float | np.timedelta64
    higher_wins: bool

    def ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A row beats another if its first end lies above the other's second."""
        given, margin = rows[self.values], _as_floats(np.asarray(self.margin))
        values, seen = _as_floats(given), np.ones(rows.size, bool)
        if self.events is not None:
            seen = as_events(rows[self.events], f"the event of {self.name}")
        # 0.3 - 0.1 is not 0.2, yet a gap of just the margin must not depend on the units.
        eps = np.finfo(given.dtype if given.dtype.kind == "f" else float).eps
        slack = 2 * eps * (np.nan_to_num(abs(values), posinf=0) + margin) * (margin > 0)
        reach = np.where(
            seen & (margin == 0), values, np.nextafter(values - margin + slack, np.inf)
        )
        floor = np.where(seen, values, np.inf)
        return (reach, floor) if self.higher_wins else (-floor, -reach)


def _as_floats(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "D")
    return values / _MICROSECOND if values.dtype.kind == "m" else values.astype(float)


class Contest(TileKernel):
    """For each outcome, whether the treated row has won by then, and whether it has lost.

    The last field has the arm, so the two rows may come in either order.
    """

    name, degrees, bounds = "wins", (1, 1), (0.0, 1.0)
    terms = (Term(0, 1, 1.0),)

    def __init__(self, rules: Sequence[Rule], roles: Sequence[Role], treated: Hashable) -> None:
        self.rules, self.roles, self.treated = rules, tuple(roles), treated
        self.shape = (2 * len(rules),)

    @property
    def tile_nanoseconds(self) -> float:
        return len(self.rules) / 4

    def pilot(self, sizes: Sequence[int]) -> None:
        return None

    def calibrate(self, rows: Sequence[Rows]) -> "Contest":
        return self

    def _decided(self, a: Rows, b: Rows, all_pairs: bool) -> list[np.ndarray]:
        """The values, if the rows of a are the treated ones."""
        found: list[np.ndarray] = []
        for rule in self.rules:
            reach, floor = (own[:, None] if all_pairs else own for own in rule.ends(a))
            other_reach, other_floor = rule.ends(b)
            won, lost = reach > other_floor, floor < other_reach
            if found:
                won, lost = (won > found[-1]) | found[-2], (lost > found[-2]) | found[-1]
            found += [won, lost]
        return found

    def sums_of_rows(self, a: Rows, b: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a are the controls. Twice as many ranks as floats fit a vector."""
        ends = np.array([np.hstack([rule.ends(b), rule.ends(a)]) for rule in self.rules])
        ranks = np.unique(ends, return_inverse=True)[1].reshape(ends.shape).astype(np.int32)
        sums = np.zeros(ranks.shape, np.int32)
        _count_contests(ranks, b.size, sums, np.empty(_ROWS_IN_CACHE, np.int32))
        found = sums.cumsum(axis=0, dtype=float).reshape(self.shape[0], -1).T
        return found[b.size :], found[: b.size]

    def tile_of_rows(
        self, a: Rows, b: Rows, dtype: type[np.floating], skipped: np.ndarray | None
    ) -> list[np.ndarray]:
        found = self._decided(a, b, True)
        return found if a[-1][0] == self.treated else [found[at ^ 1] for at in range(len(found))]

    def pair_values(self, one: Picked, other: Picked) -> np.ndarray:
        a, b = one.gathered(), other.gathered()
        return np.array(self._decided(*((a, b) if a[-1][0] == self.treated else (b, a)), False)).T

    def values(self, slots: Sequence[Picked]) -> np.ndarray:
        return self.pair_values(*slots)


@in_place
def _count_contests(ends: np.ndarray, treated: int, sums: np.ndarray, room: np.ndarray) -> None:
    """Both arrays have the shape (outcomes, 2, rows), and the `treated` rows first."""
    for top in range(treated, ends.shape[2], len(room)):
        stop = min(top + len(room), ends.shape[2])
        for i in range(treated):
            for j in range(stop - top):
                room[j] = 1  # the pair is undecided
            for k in range(len(ends)):
                reach, floor, won, lost = ends[k, 0, i], ends[k, 1, i], np.int32(0), np.int32(0)
                reaches, floors = ends[k, 0][top:stop], ends[k, 1][top:stop]
                wins, losses = sums[k, 0][top:stop], sums[k, 1][top:stop]
                for j in range(stop - top):
                    win = np.int32(room[j] & (reach > floors[j]))
                    loss = np.int32(room[j] & (floor < reaches[j]))
                    room[j] -= win + loss
                    wins[j] += win
                    losses[j] += loss
                    won, lost = np.int32(won + win), np.int32(lost + loss)
                sums[k, 0, i] += won
                sums[k, 1, i] += lost


@_count_contests.in_numpy(2, lambda ends, treated, *rest: ends.size * treated)
def _(ends: np.ndarray, treated: int, sums: np.ndarray, room: np.ndarray) -> None:
    for top in range(0, treated, _ROWS_IN_CACHE // 8):
        rows, undecided = slice(top, min(top + _ROWS_IN_CACHE // 8, treated)), np.True_
        for (reach, floor), out in zip(ends, sums):
            won = undecided & (reach[rows, None] > floor[treated:])
            lost = undecided & (floor[rows, None] < reach[treated:])
            undecided = undecided & ~(won | lost)
            for own, total in zip((won, lost), out):
                total[rows] = own.sum(axis=1)
                total[treated:] += own.sum(axis=0, dtype=np.int32)

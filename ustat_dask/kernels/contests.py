"""A pair of a treated row and a control, decided by the first outcome that tells them apart."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..samples.rows import Picked, Rows
from ..samples.values import Role, as_events
from ..tuples.tile_kernels import Term, TileKernel

_MICROSECOND = np.timedelta64(1, "us")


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
        return len(self.rules)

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

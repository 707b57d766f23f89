"""The concordance and the AUC at a horizon, with the weights that make up for censoring."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from .._utils.errors import Undefined
from ..designs.exact.agreement import ForcedAgreement
from ..designs.exact.base import Exact
from ..designs.exact.swept import BySweep
from ..designs.sorted.chain import Chain
from ..ranks.sorted_rows import SortedRows
from ..ranks.sweep import COLUMN, Sweep
from ..samples.rows import Rows
from ..samples.values import as_events
from .marks import as_precise_as
from .rank_forms import OfPairs, OfTable

_WITHIN_FOLLOW_UP = "Choose between the first event and the last time, in the units of the times"


def _named(horizons: np.ndarray) -> str:
    return ", ".join(f"{own:g}" if horizons.dtype.kind == "f" else str(own) for own in horizons)


def _events(statistic: OfTable, rows: Rows) -> np.ndarray:
    if "event" not in statistic.arguments:
        return np.ones(rows.size, bool)
    return as_events(rows[statistic.arguments.index("event")])


def _stands_for(rows: SortedRows) -> tuple[np.ndarray]:
    """1 / G just before each event, and 0 for other rows. At one time, events leave first."""
    censored = rows.weight * (1 - rows["event"])
    everyone, lost = rows.sums(rows.weight, censored)
    fall = np.log1p(lost.tied / everyone.above) * censored / lost.tied
    (fallen,) = rows.sums(np.where((censored > 0) & (everyone.above > 0), fall, 0))
    return (np.exp(fallen.below) * rows["event"],)


class Concordance(OfPairs):
    """Risk should fall as time rises, so Harrell's C is (1 - signs / comparable pairs) / 2."""

    needs = "an event before another row's time"

    def __init__(
        self, name: str, arguments: Sequence[str], models: Sequence[Hashable] = ()
    ) -> None:
        super().__init__(name, arguments, models)
        self._name_columns("value", "pairs")
        self.counted_column = self.column_names.index("pairs")

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        return {"active": _events(self, rows)} | super().beside_keys(k, rows)

    def undefined(self, means: np.ndarray) -> np.ndarray:
        return np.asarray(self._is_empty(means, "pairs").any(axis=-1))

    def finalize(self, means: np.ndarray) -> np.ndarray:
        if self.undefined(means).any():
            raise Undefined(
                f"no pair is comparable, so the concordance is undefined: it needs {self.needs}"
            )
        signs, pairs = means[..., -2], means[..., -1]
        return self._within_bounds(((0 if self.traits.paired else pairs) - signs) / (2 * pairs))

    def gradient(self, means: np.ndarray) -> np.ndarray:
        signs, pairs = means[..., -2], means[..., -1]
        return self._stacked({"value": -1 / (2 * pairs), "pairs": signs / (2 * pairs**2)})


class WeightedConcordance(Concordance):
    """Uno's C, or either C up to a horizon."""

    def __init__(
        self,
        is_unos: bool,
        horizon: np.ndarray | None,
        arguments: Sequence[str],
        models: Sequence[Hashable],
    ) -> None:
        name = "Uno's concordance" if is_unos else "concordance"
        if horizon is not None:
            name += f" to {_named(horizon)}"
            self.needs = (
                f"an event by the horizon {_named(horizon)}, and a row that is followed as long "
                f"as that. {_WITHIN_FOLLOW_UP}"
            )
        # Its pairs have weights, whether or not its rows do.
        super().__init__(name, [*arguments, "sample_weight"], models)
        self.is_unos, self.horizon = is_unos, horizon

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        found, followed = super().beside_keys(k, rows), np.ones(rows.size, bool)
        if self.horizon is not None:
            horizon = as_precise_as(rows[0], self.horizon)
            found["active"], followed = found["active"] & (rows[0] <= horizon), rows[0] >= horizon
        return found | {COLUMN + "event": found["active"], COLUMN + "followed": followed}

    def exact(self) -> Exact:
        force, inputs = partial(_force, self.is_unos), ("event", "followed")
        sweep = Sweep(force, inputs=inputs, values=0, hands_on=("force",))
        return ForcedAgreement(*self.orders.read, sweep=sweep)


def _force(is_unos: bool, rows: SortedRows) -> tuple[np.ndarray]:
    force = _stands_for(rows)[0] ** 2 if is_unos else rows["event"]
    (followed,) = rows.totals(rows["followed"])
    return (force * (followed > 0),)


class AreaAtHorizons(OfTable):
    degrees = (1,)

    def __init__(
        self, horizons: np.ndarray, arguments: Sequence[str], models: Sequence[Hashable]
    ) -> None:
        super().__init__("survival_auc", arguments, models)
        self.horizons = horizons
        self.along("horizon", list(horizons))

    def beside_keys(self, k: int, rows: Rows) -> dict[str, np.ndarray]:
        outlasted = np.searchsorted(np.sort(as_precise_as(rows[0], self.horizons)), rows[0])
        columns = {"event": _events(self, rows), "outlasted": outlasted.astype(np.uint8)}
        found = {COLUMN + name: own for name, own in columns.items()}
        return found | {"classes": np.zeros(rows.size, np.uint8)} | self.weights_of(rows)

    def exact(self) -> Exact:
        places = self.horizons.argsort().argsort().tolist()
        first = Sweep(_stands_for, inputs=("event",), values=0, hands_on=("stands for",))
        why = (
            f"each horizon ({_named(self.horizons)}) needs an event by it, and a row that is "
            f"followed for longer. {_WITHIN_FOLLOW_UP}"
        )
        areas = Sweep(partial(_areas, places), why, ("stands for", "outlasted"), values=len(places))
        return BySweep(*self.orders.read, chain=Chain([areas] * self.scores, first))


def _areas(places: Sequence[int], rows: SortedRows) -> tuple[np.ndarray, ...]:
    """`places` has, for each horizon, how many are earlier. Cases and controls alternate."""
    as_case, outlast = rows.weight * rows["stands for"], [rows["outlasted"] > at for at in places]
    masses = [own for late in outlast for own in (as_case * ~late, rows.weight * late)]
    sums, placed = rows.sums(*masses), []
    for cases, controls in zip(sums[::2], sums[1::2]):
        placed.append((controls.below + controls.tied / 2) / controls.total)
        placed.append((cases.above + cases.tied / 2) / cases.total)
    shares = [mass / own.total for mass, own in zip(masses, sums)]
    values = rows.totals(*map(np.multiply, shares[::2], placed[::2]))
    return *values, *(
        shares[2 * h] * (placed[2 * h] - value) + shares[2 * h + 1] * (placed[2 * h + 1] - value)
        for h, value in enumerate(values)
    )

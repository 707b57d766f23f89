"""The exposure model, and the questions that it answers."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._utils import memory
from .._utils.messages import counted, listed
from .._utils.options import seed_of
from .._utils.views import as_html, as_text
from ..inference.result import Result
from ..inference.variety import RARE
from ..learn.volume import MinimumVolumeSet
from ..learn.volume_points import Cloud
from .contamination import as_contamination
from .result import ExposureResult
from .runs import Data, Draw, settle, tuples_asked
from .standard_errors import mean_result, quantile_result, share_result
from .survey import as_survey
from .tallies import Gathered, Shares, joint_excess

_REGION_TUPLES = 10**6
_WORTH_PER_CONSUMER = 16
# Later than any round of a question, so that a region is never tested on its own tuples.
_FIT_ROUND = 1000


class Exposure:
    """Every combination of one consumer with one measurement per food and substance.

    An exposure is the sum over foods of amount times concentration, over the body weight.

    Parameters
    ----------
    consumption : one row a consumer and one column a food: a pandas or Dask DataFrame, an xarray
        Dataset or DataArray, or a Zarr group or its path.
    contamination : {substance: {food: measurements}}, or a DataFrame with the columns
        'substance', 'food', 'concentration' and, if known, 'detection_limit' and 'detected'.
        A bare number in place of measurements is a concentration known exactly.
    foods : the survey's columns that are foods; by default all but the two below.
    body_weight, weights : a column's name, or one value a consumer. The scale of the survey
        weights does not matter.
    non_detects : 'zero', 'half' or 'limit': what replaces a measurement that is marked as not
        detected or, without such marks, is 0.
    detection_limits : {substance: limit} or {substance: {food: one limit, or one a measurement}}.
    progress : show a bar. By default long runs do, in a terminal or a notebook.
    """

    def __init__(
        self,
        consumption: Any,
        contamination: Any,
        *,
        foods: Sequence[Hashable] | None = None,
        body_weight: Any = None,
        weights: Any = None,
        cluster: Any = None,
        non_detects: str | None = None,
        detection_limits: Mapping[Any, Any] | None = None,
        progress: bool | None = None,
    ) -> None:
        substances, measured = as_contamination(contamination, detection_limits, non_detects)
        named = list(dict.fromkeys(food for _, food in measured))
        survey = as_survey(consumption, named, foods, body_weight, weights, cluster)
        self._data, self._non_detects = Data(survey, substances, measured, progress), non_detects
        if survey.in_memory:
            _ = self._data.totals  # what is at hand is checked at once

    @property
    def substances(self) -> tuple[Hashable, ...]:
        return tuple(self._data.substances)

    @property
    def foods(self) -> tuple[Hashable, ...]:
        return self._data.survey.foods

    def summary(self) -> pd.DataFrame:
        """Per substance and food, what was measured. A food with 0 measurements counts as 0."""
        index = pd.MultiIndex.from_product(
            [self.substances, self.foods], names=["substance", "food"]
        )
        rows = [
            (0, 0, 0.0, 0.0)
            if own is None
            else (len(own.values), own.non_detects, own.values.mean(), own.values.max())
            for own in map(self._data.measured.get, index)
        ]
        return pd.DataFrame(rows, index, ["measurements", "non_detects", "mean", "max"])

    def mean(self, substance: Hashable | None = None) -> ExposureResult:
        """The mean over every combination, exactly. One substance need not be named."""
        return mean_result(self._data, self._one(substance))

    def shares(self) -> pd.DataFrame:
        """Each food's share of the mean exposure: a row a food, and a column a substance."""
        m = self._data.measurements(self.substances)
        parts = (m.matrix(m.means, len(self.foods)) * self._data.totals.intake).T
        axes = pd.Index(self.foods, name="food"), pd.Index(self.substances, name="substance")
        table = pd.DataFrame(parts, *axes)
        return table / table.sum()

    def exceedance(
        self,
        limits: Any,
        *,
        how: str | None = None,
        n_tuples: int | None = None,
        rng: Any = None,
    ) -> ExposureResult:
        """The share of exposures strictly above a limit.

        Parameters
        ----------
        limits : {substance: limit}. A single substance may have a list of limits.
        how : for several substances, whether 'any' or 'all' must pass their limits.
        n_tuples : by default, enough for a Monte Carlo error below a quarter of the standard error.
        rng : a seed or a NumPy Generator. `Result.seed` replays a run.
        """
        if not isinstance(limits, Mapping) and len(self.substances) == 1:
            limits = {self.substances[0]: limits}
        if not isinstance(limits, Mapping):
            raise TypeError(f"limits must be {{substance: limit}}, not {limits!r}")
        substances = self._several(list(limits))
        if how not in ("any", "all") and (how is not None or len(substances) > 1):
            raise ValueError(f"how must say whether 'any' or 'all' limits are passed, not {how!r}")
        levels = [_numbers(f"the limit of {s!r}", limits[s], 0, math.inf) for s in substances]
        draw = Draw(self._data, substances, 0, seed_of(rng))
        beyond = [own >= self._data.highest(s) for s, own in zip(substances, levels)]
        if any(own.ndim for own in levels):
            if len(substances) > 1:
                raise ValueError("several substances take one limit each, not lists of limits")
            found = settle(draw, n_tuples, lambda d: (d.above(levels[0]), None), beyond[0])
            return share_result(found, f"share with {substances[0]} above", ("limit", levels[0]))
        event = partial(joint_excess, np.array(levels), len(levels) if how == "all" else 1)
        hopeless = any(beyond) if how == "all" else all(beyond)
        found = settle(draw, n_tuples, lambda d: (d.shares(event), None), hopeless)
        parts = [f"{substance} > {limit:g}" for substance, limit in zip(substances, levels)]
        return share_result(
            found, "share with " + (" and " if how == "all" else " or ").join(parts)
        )

    def quantile(
        self,
        q: Any,
        substance: Hashable | None = None,
        *,
        n_tuples: int | None = None,
        rng: Any = None,
    ) -> ExposureResult:
        """The least exposure that the share `q` does not exceed; `q` may be a list."""
        given = _numbers("q", q, np.nextafter(0, 1), 1)
        substance, shares = self._one(substance), np.atleast_1d(given)

        def work(draw: Draw) -> tuple[Shares, Any]:
            values, histogram = draw.quantiles(shares)
            # At an atom the shares above and from it differ: take the less certain.
            both = draw.above(np.append(values, np.nextafter(values, -1)))
            above, onward = both.mc_variance.reshape(2, -1)
            return both.at(np.arange(len(values)) + len(values) * (onward > above)), (
                values,
                histogram,
            )

        draw = Draw(self._data, [substance], 0, seed_of(rng))
        found = settle(draw, n_tuples, work, self._data.highest(substance) == 0)
        title = f"quantiles of {substance}" if given.ndim else f"{given:g} quantile of {substance}"
        return quantile_result(found, title, shares, ("q", given) if given.ndim else None)

    def sample(
        self, n_tuples: int, *, substances: Sequence[Hashable] | None = None, rng: Any = None
    ) -> pd.DataFrame:
        """Independent exposures, in memory: a row a tuple, and a column a substance."""
        draw = Draw(self._data, self._several(substances), tuples_asked(n_tuples), seed_of(rng))
        if 8 * draw.n_tuples * len(draw.substances) > memory.AT_HAND_BYTES:
            raise ValueError(f"{counted(draw.n_tuples, 'exposure')} are too many to gather")
        points = np.concatenate(draw.scan(Gathered.of).parts)
        order = np.random.default_rng(draw.seed).permutation(len(points))
        return pd.DataFrame(points[order], columns=pd.Index(draw.substances))

    def minimum_volume_set(
        self,
        mass: float = 0.95,
        *,
        substances: Sequence[Hashable] | None = None,
        n_tuples: int | None = None,
        rng: Any = None,
        **options: Any,
    ) -> MinimumVolumeSet:
        """The smallest region that holds the share `mass` of the joint exposures.

        It is fitted on `n_tuples` exposures, by default 10^6, and its `test_mass_` is found on
        10^6 fresh ones. `options` are those of `MinimumVolumeSet`.
        """
        region = MinimumVolumeSet(mass, **options)
        region._check_parameters()
        count = tuples_asked(_REGION_TUPLES if n_tuples is None else n_tuples)
        draw = Draw(self._data, self._several(substances), count, seed_of(rng), _FIT_ROUND)
        totals, sizes = self._data.totals, self._data.measurements(draw.substances).sizes.tolist()
        sampled = [self._data.measured[pair] for pair in self._data.pairs(draw.substances)]
        kappa = min([totals.effective_size, *(len(s.values) for s in sampled if not s.known)])
        # Tuples that share a consumer lie close together: they must not earn a box each.
        worth = min(count, _WORTH_PER_CONSUMER * totals.effective_size)
        names = [str(substance) for substance in draw.substances]
        n_total = totals.consumers * math.prod(sizes)
        region._fit(Cloud(draw.scan, count, len(names), names, kappa, n_total, worth))
        fresh = self._mass_of(region, _REGION_TUPLES, draw.seed, warns=False)
        # A plain Result can be saved.
        region.test_mass_ = Result(**{f.name: getattr(fresh, f.name) for f in fields(Result)})
        return region

    def mass_of(
        self, region: MinimumVolumeSet, *, n_tuples: int | None = None, rng: Any = None
    ) -> ExposureResult:
        """The share of fresh exposures in a region whose columns are named after substances."""
        if not isinstance(region, MinimumVolumeSet):
            raise TypeError(f"region must be a MinimumVolumeSet, not a {type(region).__name__}")
        return self._mass_of(region, n_tuples, seed_of(rng), warns=True)

    def _mass_of(
        self, region: MinimumVolumeSet, n_tuples: int | None, seed: int, warns: bool
    ) -> ExposureResult:
        inside = region._region().contains
        if not hasattr(region, "feature_names_in_"):
            raise ValueError("the region has no names for its columns; fit it on a DataFrame")
        by_name = {str(substance): substance for substance in self.substances}
        substances = self._several([by_name.get(name, name) for name in region.feature_names_in_])
        draw = Draw(self._data, substances, 0, seed)
        found = settle(draw, n_tuples, lambda d: (d.shares(inside), None))
        return share_result(found, "mass of the region", warns=warns)

    def _span(self, substance: Hashable, seed: int) -> np.ndarray:
        """Limits for a curve, between which enough consumers lie on either side."""
        values = self.sample(2**16, substances=[substance], rng=seed).to_numpy()
        tail = np.clip(2 * RARE / self._data.totals.effective_size, 0.002, 0.2)
        low, high = np.quantile(values, [tail, 1 - tail])
        return np.linspace(low, high if high > low else self._data.highest(substance), 50)

    def _several(self, substances: Sequence[Hashable] | None) -> list[Hashable]:
        if isinstance(substances, str):
            raise TypeError(f"substances must be a list of names, not {substances!r}")
        chosen = list(self.substances if substances is None else substances)
        if absent := [name for name in chosen if name not in self.substances]:
            raise ValueError(
                f"there is no substance {listed(absent)}, only {listed(self.substances)}"
            )
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"name some of the substances {listed(self.substances)}, each once")
        return chosen

    def _one(self, substance: Hashable | None) -> Hashable:
        if substance is None and len(self.substances) > 1:
            raise ValueError(f"name one of the substances {listed(self.substances)}")
        return self._several(None if substance is None else [substance])[0]

    def _lines(self) -> list[tuple[str, str]]:
        survey = self._data.survey
        known = [sum(field.chunks) for field in survey.fields if field.chunks is not None]
        kinds = zip(survey.columns[-2:], ("body weights", "survey weights"))
        held = [counted(len(self.foods), "food"), *(name for column, name in kinds if column)]
        if survey.ids is not None:
            held.append("clusters")
        lines = [("survey", ", ".join([counted(n, "consumer") for n in known[:1]] + held))]
        for substance in self.substances:
            own = {food: self._data.measured[s, food] for s, food in self._data.pairs([substance])}
            text = counted(sum(len(m.values) for m in own.values()), "measurement")
            text += f" of {counted(len(own), 'food')}"
            if self._non_detects is not None:
                unseen = counted(sum(m.non_detects for m in own.values()), "non-detect")
                text += f", {unseen} as {self._non_detects!r}"
            if absent := [food for food in self.foods if food not in own]:
                text += f"; not measured, so 0: {listed(absent, 30)}"
            lines.append((str(substance), text))
        return lines

    def __repr__(self) -> str:
        return f"Exposure\n{as_text(self._lines())}"

    def _repr_html_(self) -> str:
        return as_html("Exposure", self._lines())


def _numbers(name: str, given: Any, low: float, high: float) -> np.ndarray:
    """One number or a list of them, from `low` up to but without `high`."""
    values = np.array(given)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not values.size:
        raise TypeError(f"{name} must be a number or a list of numbers, not {given!r}")
    if not ((values >= low) & (values < high)).all():
        allowed = "be finite, and 0 or more" if high == math.inf else "lie between 0 and 1"
        raise ValueError(f"{name} must {allowed}, not {given!r}")
    return values.astype(np.float64)

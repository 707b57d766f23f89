"""The exposure model, and the questions that it answers."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Literal, TypeVar, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils import memory
from .._utils.aliases import Array, Key, Keys, Seed
from .._utils.messages import counted, listed
from .._utils.options import seed_of
from .._utils.views import as_html, as_text
from ..inference.non_modal import RARE
from ..inference.result import Result
from ..learn.volume import MinimumVolumeSet
from ..learn.volume_points import Cloud
from ..statistics.keys import named_keys
from . import questions
from .contamination import as_contamination
from .data import Data
from .groups import Answer, Groups, as_table
from .result import ExposureResult
from .runs import Draw, tuples_asked
from .standard_errors import mean_result
from .survey import as_survey, column_of, opened_table
from .tallies import Gathered

_REGION_TUPLES = 10**6
_WORTH_PER_CONSUMER = 16
# Later than any round of a question, so that a region is never tested on its own tuples.
_FIT_ROUND = 1000

Food = TypeVar("Food", bound=Hashable)


class Exposure:
    """Every combination of one consumer with one measurement per food and substance.

    An exposure is the sum over foods of amount times concentration, over the body weight.

    Parameters
    ----------
    consumption : table, xarray object or path
        One row a consumer and one column a food: a table of pandas, Dask, polars or Arrow, an
        xarray Dataset or DataArray, or a Zarr group or its path.
    contamination : dict, table or path
        `{substance: {food: measurements}}`, where a bare number is a concentration known exactly.
        Or a table with the columns "substance", "food", "concentration" and, if known,
        "detection_limit", "detected" and "unit".
    foods : sequence of str, optional
        The survey's columns that are foods. By default, all that the next four do not name. List
        them if it has others, such as an age group.
    body_weight : str or array, optional
        A column's name, or one value a consumer. Without it, exposures are per person.
    weights : str or array, optional
        Survey weights, given in the same way. Their scale does not matter.
    cluster : str or array, optional
        A column's name, or one id a consumer, such as the household or the sampling unit.
        Consumers who share an id may depend on each other. It changes only the survey's part of
        the errors. A missing id is an error.
    strata : str or array, optional
        A column's name, or one label a consumer: the parts of the population that were sampled
        apart. Each needs two clusters or more, whose ids may start anew in it.
    concentration : {"sampled", "mean"}, default "sampled"
        "sampled" takes one measurement of each food, for the exposure of one day. "mean" takes each
        food's mean, for the exposure over a long time; the errors allow for that of the means.
    non_detects : {"zero", "half", "limit"}, optional
        What replaces a measurement that is marked as not detected or, without such marks, is 0.
    detection_limits : dict, optional
        `{substance: limit}` or `{substance: {food: limit}}`. A food may have a limit for each
        measurement.
    progress : bool, optional
        Show a bar. By default long runs do, in a terminal or a notebook.

    Attributes
    ----------
    substances, foods : tuple
        Their names.

    Examples
    --------
    >>> import pandas as pd
    >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
    >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
    >>> print(f"{model.mean():.1f} +- {model.mean().standard_error:.0f}")
    99.5 +- 6

    Households of four who eat alike tell less than as many independent consumers:

    >>> measured = {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}}
    >>> homes = ud.exposure.Exposure(survey, measured, cluster=np.arange(200) // 4)
    >>> print(f"{homes.mean():.1f} +- {homes.mean().standard_error:.0f}")
    99.5 +- 9
    """

    def __init__(
        self,
        consumption: Array,
        contamination: Mapping[Key, Mapping[Food, ArrayLike]] | Array,
        *,
        foods: Sequence[Hashable] | None = None,
        body_weight: str | Array | None = None,
        weights: str | Array | None = None,
        cluster: str | Array | None = None,
        strata: str | Array | None = None,
        concentration: Literal["sampled", "mean"] = "sampled",
        non_detects: str | None = None,
        detection_limits: Mapping[Key, float | Mapping[Food, ArrayLike]] | None = None,
        progress: bool | None = None,
    ) -> None:
        if concentration not in ("sampled", "mean"):
            raise ValueError(f"concentration must be 'sampled' or 'mean', not {concentration!r}")
        substances, measured = as_contamination(contamination, detection_limits, non_detects)
        named = list(dict.fromkeys(food for _, food in measured))
        self._table, self._non_detects = opened_table(consumption), non_detects
        survey = as_survey(self._table, named, foods, body_weight, weights, cluster, strata)
        pairs = [(substance, food) for substance in substances for food in survey.foods]
        measured = {p: measured[p] for p in pairs if p in measured and len(measured[p].values)}
        self._data = Data(survey, substances, measured, concentration == "mean", progress)
        if survey.in_memory:
            _ = self._data.totals  # what is in memory is checked at once

    @property
    def substances(self) -> tuple[Hashable, ...]:
        """The names of the substances, in the order given."""
        return tuple(self._data.substances)

    @property
    def foods(self) -> tuple[Hashable, ...]:
        """The survey's columns that are foods."""
        return self._data.survey.foods

    def summary(self) -> pd.DataFrame:
        """What was measured. A food with no measurement of a substance counts as free of it.

        Returns
        -------
        DataFrame
            By substance and food: the number of `measurements` and `non_detects`, and the `mean`
            and `max` of the concentrations.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> model.summary().loc["mercury", "fish"].round(1).to_dict()
        {'measurements': 41.0, 'non_detects': 0.0, 'mean': 1.0, 'max': 1.5}
        """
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

    def mean(
        self, substance: Hashable | None = None, *, groupby: Keys | None = None
    ) -> ExposureResult:
        """The mean exposure over every combination, exactly.

        Parameters
        ----------
        substance : str, optional
            Needed if the model has several.
        groupby : str, array, or several, optional
            A column's name or a label for each consumer: there is an answer for each group.
            `pairwise` compares them, and allows for the measurements and clusters that they share.

        Returns
        -------
        ExposureResult
            The mean with its errors, and their `breakdown`.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> print(f"{model.mean('mercury'):.1f}")
        99.5
        """
        chosen = self._one(substance)
        return self._answered(lambda data, _: mean_result(data, chosen), groupby)

    @overload
    def shares(self, *, groupby: Keys | None = None) -> pd.DataFrame: ...

    @overload
    def shares(
        self,
        *,
        above: Mapping[Key, float] | float,
        groupby: Keys | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
    ) -> ExposureResult: ...

    def shares(
        self,
        *,
        above: Mapping[Key, float] | float | None = None,
        groupby: Keys | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame | ExposureResult:
        """Each food's share of the mean exposure, or of the exposures above a limit.

        Parameters
        ----------
        above : dict or float, optional
            `{substance: limit}` for one substance, or the limit alone if the model has no other.
            A limit of 0 gives the shares of the mean, with intervals.
        groupby, n_tuples, rng
            As for `exceedance`. The last two apply only with `above`.

        Returns
        -------
        DataFrame or ExposureResult
            Without `above`: a row a food, and a column a substance, which sums to 1 in each group.
            With it: the shares of the measured foods along "food", with their errors.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": [10, 30], "rice": [50, 70]})
        >>> model = ud.exposure.Exposure(survey, {"cadmium": {"fish": 1, "rice": 1}})
        >>> model.shares()["cadmium"].to_dict()
        {'fish': 0.25, 'rice': 0.75}
        >>> many = pd.concat([survey] * 40)
        >>> model = ud.exposure.Exposure(many, {"cadmium": {"fish": 1, "rice": 1}})
        >>> model.shares(above=80).estimate.to_series().round(2).to_dict()
        {'fish': 0.3, 'rice': 0.7}
        """
        if above is not None:
            substances, limits = self._limits("above", above)
            if len(substances) > 1 or limits[0].ndim:
                raise ValueError("above takes one limit of one substance")
            ask = partial(
                questions.foods_above, substances[0], float(limits[0]), n_tuples, seed_of(rng)
            )
            found = self._answered(ask, groupby)
            return as_table([found]) if groupby is None else found
        if n_tuples is not None:
            raise ValueError("the shares of the mean are exact, so n_tuples needs above")
        if groupby is None:
            return self._shares_of_the_mean(self._data)
        index, each = self._groups(groupby)
        tables = list(map(self._shares_of_the_mean, each))
        return pd.concat(tables, keys=index, names=[*index.names, "food"])

    def _shares_of_the_mean(self, data: Data) -> pd.DataFrame:
        m = data.measurements(self.substances)
        parts = (m.matrix(m.means, len(self.foods)) * data.totals.intake).T
        axes = pd.Index(self.foods, name="food"), pd.Index(self.substances, name="substance")
        table = pd.DataFrame(parts, *axes)
        return table / table.sum()

    def exceedance(
        self,
        limits: Mapping[Key, ArrayLike] | ArrayLike,
        *,
        how: str | None = None,
        groupby: Keys | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
    ) -> ExposureResult:
        """The share of exposures strictly above a limit.

        Parameters
        ----------
        limits : dict, float or list of float
            `{substance: limit}`. A single substance may have a list of limits, and a model of one
            substance needs no dict.
        how : {"any", "all"}, optional
            For several substances, how many must pass their limits.
        groupby : str, array, or several, optional
            As for `mean`.
        n_tuples : int, optional
            How many exposures to draw, in each group. By default all, if there are up to 10
            million; otherwise enough for a Monte Carlo error below a quarter of the standard error.
        rng : int or numpy.random.Generator, optional
            The seed. `Result.seed` replays a run.

        Returns
        -------
        ExposureResult
            The share, or one for each limit of a list, with its errors.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> print(f"{model.exceedance({'mercury': 160}, rng=0):.1f}")
        0.2
        """
        substances, levels = self._limits("limits", limits)
        if how not in ("any", "all") and (how is not None or len(substances) > 1):
            raise ValueError(f"how must say whether 'any' or 'all' limits are passed, not {how!r}")
        if len(substances) > 1 and any(own.ndim for own in levels):
            raise ValueError("several substances take one limit each, not lists of limits")
        ask = partial(
            questions.exceedance, substances, levels, how == "all", n_tuples, seed_of(rng)
        )
        return self._answered(ask, groupby)

    def quantile(
        self,
        q: ArrayLike,
        substance: Hashable | None = None,
        *,
        groupby: Keys | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
    ) -> ExposureResult:
        """The least exposure that the share `q` of exposures does not exceed.

        Parameters
        ----------
        q : float or list of float
            Between 0 and 1.
        substance : str, optional
            Needed if the model has several.
        groupby, n_tuples, rng
            As for `exceedance`.

        Returns
        -------
        ExposureResult
            The quantile, or one for each share of a list, with its errors.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> round(model.quantile(0.5, n_tuples=50_000, rng=0).estimate, -1)
        90.0
        """
        given = _numbers("q", q, np.nextafter(0, 1), 1)
        ask = partial(questions.quantile, self._one(substance), given, n_tuples, seed_of(rng))
        return self._answered(ask, groupby)

    def sample(
        self, n_tuples: int, *, substances: Sequence[Hashable] | None = None, rng: Seed = None
    ) -> pd.DataFrame:
        """Draw independent exposures into memory.

        Parameters
        ----------
        n_tuples : int
            How many.
        substances : sequence of str, optional
            By default all.
        rng : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        DataFrame
            A row a draw, and a column a substance.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> model.sample(5, rng=0).shape
        (5, 1)
        """
        count = tuples_asked(n_tuples)
        draw = Draw(self._data, self._several(substances), count, seed_of(rng))
        if 8 * count * len(draw.substances) > memory.IN_MEMORY_BYTES:
            raise ValueError(f"{counted(count, 'exposure')} are too many to gather")
        points = np.concatenate(draw.scan(Gathered.of).parts)
        order = np.random.default_rng(draw.seed).permutation(len(points))
        return pd.DataFrame(points[order], columns=pd.Index(draw.substances))

    def minimum_volume_set(
        self,
        mass: float = 0.95,
        *,
        substances: Sequence[Hashable] | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
        **options: float | str | None,
    ) -> MinimumVolumeSet:
        """The smallest region that holds the share `mass` of the joint exposures.

        Parameters
        ----------
        mass : float, default 0.95
            Between 0 and 1.
        substances : sequence of str, optional
            By default all.
        n_tuples : int, optional
            How many exposures it is fitted on. The default is a million.
        rng : int or numpy.random.Generator, optional
            The seed.
        **options
            Those of `ustat_dask.learn.MinimumVolumeSet`.

        Returns
        -------
        MinimumVolumeSet
            Fitted, with a column a substance. Its `test_mass_` is found on a million fresh draws.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> region = model.minimum_volume_set(0.8, n_tuples=10_000, rng=0)
        >>> print(f"{region.test_mass_:.1f}")
        0.8
        """
        settings: dict[str, Any] = options  # each is checked below, by its name
        region = MinimumVolumeSet(mass, **settings)
        region._check_parameters()
        count = tuples_asked(_REGION_TUPLES if n_tuples is None else n_tuples)
        draw = Draw(self._data, self._several(substances), count, seed_of(rng), _FIT_ROUND)
        totals, n_total = self._data.totals, self._data.count_tuples(draw.substances)
        sampled = [self._data.measured[pair] for pair in self._data.pairs(draw.substances)]
        kappa = min([totals.effective_units, *(len(s.values) for s in sampled if not s.known)])
        # Tuples that share a consumer lie close together: they must not earn a box each.
        worth = min(count, _WORTH_PER_CONSUMER * totals.effective_size)
        names = [str(substance) for substance in draw.substances]
        region._fit(Cloud(draw.scan, count, len(names), names, kappa, n_total, worth))
        tested = None if self._data.chronic else _REGION_TUPLES
        fresh = self._mass_of(region, False, tested, draw.seed)(self._data, 0)
        # A plain Result can be saved.
        region.test_mass_ = Result(**{f.name: getattr(fresh, f.name) for f in fields(Result)})
        return region

    def mass_of(
        self,
        region: MinimumVolumeSet,
        *,
        groupby: Keys | None = None,
        n_tuples: int | None = None,
        rng: Seed = None,
    ) -> ExposureResult:
        """The share of fresh exposures in a region.

        Parameters
        ----------
        region : MinimumVolumeSet
            Fitted on columns that are named after substances of this model.
        groupby, n_tuples, rng
            As for `exceedance`.

        Returns
        -------
        ExposureResult
            The share with its errors.

        Examples
        --------
        >>> import pandas as pd
        >>> survey = pd.DataFrame({"fish": np.arange(200.0)})
        >>> model = ud.exposure.Exposure(survey, {"mercury": {"fish": np.linspace(0.5, 1.5, 41)}})
        >>> region = ud.learn.MinimumVolumeSet(0.8).fit(model.sample(10_000, rng=0))
        >>> print(f"{model.mass_of(region, rng=1):.1f}")
        0.8
        """
        if not isinstance(region, MinimumVolumeSet):
            raise TypeError(f"region must be a MinimumVolumeSet, not a {type(region).__name__}")
        return self._answered(self._mass_of(region, True, n_tuples, seed_of(rng)), groupby)

    def _mass_of(
        self, region: MinimumVolumeSet, warns: bool, n_tuples: int | None, seed: int
    ) -> Answer:
        inside = region._region().contains
        if not hasattr(region, "feature_names_in_"):
            raise ValueError("the region has no names for its columns; fit it on a DataFrame")
        by_name = {str(substance): substance for substance in self.substances}
        substances = self._several([by_name.get(name, name) for name in region.feature_names_in_])
        return partial(questions.mass, substances, inside, warns, n_tuples, seed)

    def _answered(self, answer: Answer, groupby: Keys | None) -> ExposureResult:
        return answer(self._data, 0) if groupby is None else self._groups(groupby).answered(answer)

    def _groups(self, groupby: Keys) -> Groups:
        names = [groupby] if isinstance(groupby, str) else groupby
        if isinstance(names, list | tuple) and _are_names(names):
            groupby = {own: column_of(self._table, "groupby", str(own)) for own in names}
        return Groups.of(self._data, named_keys("groupby", groupby))

    def _limits(
        self, option: str, given: Mapping[Key, ArrayLike] | ArrayLike
    ) -> tuple[list[Hashable], list[np.ndarray]]:
        named: dict[Hashable, object]
        if isinstance(given, Mapping):
            named = dict(given.items())
        elif len(self.substances) == 1:
            named = {self.substances[0]: given}
        else:
            raise TypeError(f"{option} must be {{substance: limit}}, not {given!r}")
        substances = self._several(list(named))
        return substances, [
            _numbers(f"the limit of {s!r}", named[s], 0, math.inf) for s in substances
        ]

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
        held += ["strata"] * survey.stratified
        lines = [("survey", ", ".join([counted(n, "consumer") for n in known[:1]] + held))]
        for substance in self.substances:
            own = {food: self._data.measured[s, food] for s, food in self._data.pairs([substance])}
            text = counted(sum(len(m.values) for m in own.values()), "measurement")
            text += f" of {counted(len(own), 'food')}"
            if unit := next(iter(own.values())).unit:
                text += f", in {unit}"
            if self._non_detects is not None:
                unseen = counted(sum(m.non_detects for m in own.values()), "non-detect")
                text += f", {unseen} as {self._non_detects!r}"
            if absent := [food for food in self.foods if food not in own]:
                text += f"; not measured, so 0: {listed(absent, 30)}"
            lines.append((str(substance), text))
        if self._data.chronic:
            lines.append(("concentration", "each food's mean"))
        return lines

    def __repr__(self) -> str:
        return f"Exposure\n{as_text(self._lines())}"

    def _repr_html_(self) -> str:
        return as_html("Exposure", self._lines())


def _are_names(given: Sequence[object]) -> bool:
    """A label for each consumer would repeat."""
    return all(isinstance(own, str) for own in given) and 0 < len(set(given)) == len(given)


def _numbers(name: str, given: object, low: float, high: float) -> np.ndarray:
    """One number or a list of them, from `low` up to but without `high`."""
    values = np.array(given)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not values.size:
        raise TypeError(f"{name} must be a number or a list of numbers, not {given!r}")
    if not ((values >= low) & (values < high)).all():
        allowed = "be finite, and 0 or more" if high == math.inf else "lie between 0 and 1"
        raise ValueError(f"{name} must {allowed}, not {given!r}")
    return values.astype(np.float64)

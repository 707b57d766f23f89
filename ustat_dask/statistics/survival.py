"""How well a risk orders times that may be censored."""

from typing import Literal, Unpack

import numpy as np

from .._utils.aliases import Array, Dims, Keys, Scores, Seed, Table, Time
from .._utils.errors import InputError, Option, RefusedOption
from ..designs.groups.averaging import Average
from ..designs.options import Design
from ..engine.plan import Plan
from ..inference.result import Result
from ..samples.tags import CrossedIds
from .arguments import Options
from .definition import ScoreOptions, check_options
from .marks import checked_marks
from .one_table import check_given
from .public import REASONS, public
from .rank_plans import ScoreTable
from .survival_forms import AreaAtHorizons, Concordance, WeightedConcordance

_NO_BETWEEN = REASONS["not derived"]


@public()
def concordance(
    time: Array,
    *,
    data: Table | None = None,
    risk: Scores,
    event: Array | None = None,
    weighting: Literal["harrell", "uno"] = "harrell",
    horizon: Time | None = None,
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    design: Design | str | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    groupby: Keys | None = None,
    within: Keys | None = None,
    average: Average | None = None,
    between: Array | None = None,
    cluster: Array | CrossedIds | Literal[False] | None = None,
    serial: bool | Array = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Plan[Result]:
    """Harrell's or Uno's C: the share of comparable pairs whose earlier event has the higher risk.

    Parameters
    ----------
    time : array
        When each row had its event, or was last seen without it.
    risk : array
        The predicted risk: higher for an earlier event. It may be several, as for `auc`.
    data, sample_weight
        As for `auc`. A pair weighs the product of its rows' weights.
    event : array, optional
        True or 1 where the event was seen, and false or 0 where the time is censored. By default
        none is. An event precedes a censoring at the same time.
    weighting : {"harrell", "uno"}, default "harrell"
        Harrell's C counts the comparable pairs alike, so it depends on how rows were censored.
        Uno's weighs each by 1 / G^2, where G is the chance of being uncensored just before its
        event. That is Kaplan and Meier's curve of the row's group, and the error takes it as known.
    horizon : number, duration or date, optional
        Only the events up to and at this time count. Some row must be followed so long. Give one
        for Uno's C, whose latest events otherwise weigh very much.
    baseline : array, optional
        Other risks of the same rows. The result is then `risk` minus `baseline`.
    design, tolerance, rng
        As for `auc`.
    groupby, within, average, between, cluster, serial, influence
        As for `auc`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The value with its standard error.

    Examples
    --------
    >>> ud.concordance([2, 4, 6, 8], risk=[0.9, 0.4, 0.5, 0.1], event=[1, 1, 0, 1]).estimate
    0.8
    """
    options = Options.of(locals())
    if weighting not in ("harrell", "uno"):
        raise InputError(Option("weighting"), f" must be 'harrell' or 'uno', not {weighting!r}")
    table = _table(time, risk, event, sample_weight, baseline, options)
    if weighting == "harrell" and horizon is None:
        return table.plan(Concordance("concordance", table.arguments, table.models))
    if between is not None:
        own = Option("weighting", "uno") if horizon is None else Option("horizon")
        raise RefusedOption("with ", own, ", there is no ", Option("between"), f": {_NO_BETWEEN}")
    if np.asarray(horizon).ndim:
        raise InputError(Option("horizon"), " is one time; survival_auc takes several")
    marks = None if horizon is None else checked_marks(horizon, "horizon", table.sample.fields[0])
    return table.plan(WeightedConcordance(weighting == "uno", marks, table.arguments, table.models))


@public(between=_NO_BETWEEN)
def survival_auc(
    time: Array,
    *,
    risk: Scores,
    event: Array | None = None,
    horizons: Time | Array,
    **options: Unpack[ScoreOptions],
) -> Plan[Result]:
    """The chance that a row with an event by a horizon has a higher risk than one that outlasts it.

    It is the cumulative/dynamic AUC. An event stands in for the rows that were censored before it:
    it weighs 1 / G, with G as for Uno's `concordance`.

    Parameters
    ----------
    time, risk, event
        As for `concordance`. There may be several risks.
    horizons : number, duration or date; or up to 64 of them
        An event at a horizon has happened by it. Each needs such an event, and a row that is
        followed for longer.
    **options
        Those of `auc`: `data`, `sample_weight`, `baseline`, `groupby`, `within`, `average`,
        `cluster`, `serial`, `influence`, `nan_policy`, `dim`, `preserve_dims` and `progress`.

    Returns
    -------
    Result
        Along "horizon".

    Examples
    --------
    >>> time, risk, dead = [1, 2, 3, 4, 5, 6], [6, 3, 2, 5, 1, 4], [1, 0, 1, 1, 0, 1]
    >>> ud.survival_auc(time, risk=risk, event=dead, horizons=[1, 4]).estimate.values.round(3)
    array([1.   , 0.821])
    """
    check_options("survival_auc", options)
    weights, baseline = options.get("sample_weight"), options.get("baseline")
    table = _table(time, risk, event, weights, baseline, Options.of(options))
    marks = checked_marks(horizons, "horizons", table.sample.fields[0])
    return table.plan(AreaAtHorizons(marks, table.arguments, table.models))


def _table(
    time: Array,
    risk: Scores,
    event: Array | None,
    weights: Array | None,
    baseline: Array | None,
    options: Options,
) -> ScoreTable:
    check_given(time=time, risk=risk)
    columns = {"time": time, "risk": risk, "baseline": baseline, "event": event}
    return ScoreTable(columns | {"sample_weight": weights}, "risk", options)

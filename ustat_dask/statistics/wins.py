"""The wins and losses of a trial's treated rows against its controls, outcome by outcome."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr

from .._utils.aliases import Array, Time
from .._utils.errors import InputError, Option, RefusedOption
from .._utils.options import omits, seed_of
from ..engine import counting
from ..engine.plan import Plan
from ..inference.axes import apart
from ..inference.delta_method import applied
from ..inference.flags import Flag
from ..inference.moments import MOST_COMPARED
from ..inference.result import Result
from ..kernels.contests import Contest, Rule
from ..kernels.means import Mean
from ..kernels.weighted import WeightedMean
from ..samples.sample import Part, Sample, check_field
from ..samples.values import Role, plain_label
from .arguments import Options
from .definition import ScoreOptions, check_options
from .general import policy_of
from .keys import name_of
from .marks import checked_marks
from .one_table import Resolved
from .parser import field_name, one_sample
from .plans import planned
from .public import REASONS, public
from .rank_plans import two_classes


@dataclass(frozen=True, eq=False)
class Outcome:
    """What `outcome` has been given."""

    values: Array
    event: Array | None
    margin: Time
    higher_wins: bool


def outcome(
    values: Array,
    *,
    event: Array | None = None,
    margin: Time = 0,
    better: Literal["higher", "lower"] = "higher",
) -> Outcome:
    """One outcome of a trial, for `wins`.

    Parameters
    ----------
    values : array
        A measurement or a time for each row, or the name of that column.
    event : array, optional
        For a time: true where its event was seen, and false where it is censored. A time is known
        to be the shorter only if its event was seen. A censoring outlives an event at its time.
    margin : number or duration, default 0
        The least difference that decides a pair. With 0, any does.
    better : {"higher", "lower"}, default "higher"
        Which value wins.

    Returns
    -------
    Outcome
        Nothing is read.

    Examples
    --------
    >>> ud.outcome("pain", margin=1, better="lower").margin
    1
    """
    if better not in ("higher", "lower"):
        raise InputError(Option("better"), f" must be 'higher' or 'lower', not {better!r}")
    return Outcome(values, event, margin, better == "higher")


@public(
    baseline=REASONS["no scores"],
    between=REASONS["not derived"],
    preserve_dims="its arms are parts of one table; groupby gives a result for each group",
)
def wins(
    treated: Array,
    outcomes: Outcome | Sequence[Outcome],
    *,
    pos_label: Hashable = None,
    n_tuples: int | None = None,
    **options: Unpack[ScoreOptions],
) -> Plan[Result]:
    """The net benefit, win ratio and win odds of a treatment.

    Every treated row meets every control. The first outcome that tells the two apart decides the
    pair; if none does, it is a tie. Where there are too many pairs, some are drawn.

    Parameters
    ----------
    treated : array
        The arm of each row: one of two labels.
    outcomes : Outcome, or a list of up to 32
        From `outcome`, the most important first.
    pos_label : hashable, optional
        The label of the treated, as for `auc`.
    n_tuples : int, optional
        How many pairs to draw, as for `ustat`.
    **options
        Strata are `within`, with `cluster=False` if they are fixed. Their pairs are pooled, unless
        `average` says otherwise. `groupby` gives subgroups. `data`, `sample_weight`, `cluster`,
        `serial`, `influence`, `nan_policy`, `dim` and `progress` are as for `auc`, and `design`,
        `tolerance` and `rng` as for `ustat`.

    Returns
    -------
    Result
        With W and L for the shares of the pairs won and lost, it has along "statistic":
        "net_benefit", W - L; "win_ratio", W / L; and "win_odds", the same with half of the ties on
        each side. The intervals and tests of the ratios are on the log scale. Its `counts` have
        the pairs, and the wins and losses of each outcome.

    Examples
    --------
    >>> trial = {"treated": [1, 1, 1, 0, 0], "days": [9, 9, 4, 9, 5], "died": [0, 0, 1, 0, 1]}
    >>> trial["walk"] = [30, 22, 0, 20, 0]
    >>> outcomes = [ud.outcome("days", event="died"), ud.outcome("walk", margin=5)]
    >>> result = ud.wins("treated", outcomes, data=trial)
    >>> result.estimate.sel(statistic="win_ratio").item(), result.counts["wins_on_walk"]
    (1.5, 1)
    """
    check_options("wins", options)
    outcomes = [outcomes] if isinstance(outcomes, Outcome) else outcomes
    if not isinstance(outcomes, list | tuple) or not all(isinstance(o, Outcome) for o in outcomes):
        raise TypeError("outcomes must be a list such as [ustat_dask.outcome('walk', margin=5)]")
    if not 0 < len(outcomes) <= MOST_COMPARED // 2:
        raise InputError(f"wins takes from 1 to {MOST_COMPARED // 2} outcomes, not {len(outcomes)}")
    pools = options.get("within") is not None and options.get("average") is None
    own = Options.of({**options, "average": "tuples"} if pools else options)
    if own.influence and own.groupby is not None:
        raise RefusedOption(
            "wins gives the ", Option("influence"), " on one result, so drop ", Option("groupby")
        )
    sample, rules, own = _parsed(treated, outcomes, options.get("sample_weight"), own)
    check_field(arm := sample.fields[-1], "class")
    held = counting.label_counts(sample, arm, omits(own.nan_policy), own.progress)
    labels = tuple(
        two_classes("wins", "treated", pos_label, counting.distinct(held), arm.dtypes[0])
    )
    arms = [
        replace(sample, name=f"the arm {at!r}", by=arm, part=Part((), True, arm, labels, at))
        for at in labels
    ]
    compared = {rule.values for rule in rules}
    roles: list[Role] = ["order" if f in compared else "class" for f in range(len(sample.fields))]
    kernel = Contest(rules, roles, plain_label(labels[1]))
    shares = Mean(kernel) if sample.weights is None else WeightedMean(kernel, [True, True])
    shares = shares.replaced(size_names=("controls", "treated"), tuples_name="pairs")
    policy = policy_of(own.design or "auto", n_tuples, own.tolerance)
    plan = planned(shares, arms, own, policy, seed_of(own.rng), own.rng is not None)
    return plan._then(partial(_derived, [rule.name for rule in rules]))


def _parsed(
    treated: Array, outcomes: Sequence[Outcome], weights: Array | None, options: Options
) -> tuple[Sample, list[Rule], Options]:
    given: dict[str, object] = {}
    for number, own in enumerate(outcomes, 1):
        given[f"outcome {number}"] = own.values
        given |= {} if own.event is None else {f"the event of outcome {number}": own.event}
    given |= {"treated": treated} | ({} if weights is None else {"sample_weight": weights})
    columns, options = Resolved.of(given, ["sample_weight"], options)
    weights = columns.pop("sample_weight", None)
    fields = [(field_name(name, own), own) for name, own in columns.items()]
    sample, rules = one_sample(fields, options, weights=weights), list[Rule]()
    for number, own in enumerate(outcomes, 1):
        at = list(columns).index(argument := f"outcome {number}")
        name = own.values if isinstance(own.values, str) else name_of(own.values)
        (label,) = apart([name or f"outcome_{number}"], [rule.name for rule in rules])
        margins = (
            np.zeros(1)
            if own.margin == 0
            else checked_marks(own.margin, "margin", sample.fields[at], True)
        )
        if len(margins) > 1 or not 0 <= margins.astype(float)[0] < np.inf:
            raise InputError(Option("margin"), f" of {argument} must be one value, 0 or more")
        events = None if own.event is None else at + 1
        rules.append(Rule(str(label), at, events, margins[0], own.higher_wins))
    return sample, rules, options


def _measures(*shares: np.ndarray) -> dict[str, np.ndarray]:
    *_, won, lost = shares
    odds = (1 + won - lost) / (1 - won + lost)
    return {"net_benefit": won - lost, "win_ratio": won / lost, "win_odds": odds}


def _derived(names: Sequence[str], shares: Result) -> Result:
    found = applied(shares, _measures, "wins")
    estimate, counts = xr.DataArray(found.estimate), dict(found.counts)
    is_ratio = estimate["statistic"] != "net_benefit"
    no_error = is_ratio & (xr.DataArray(found.standard_error) == 0)  # as where no pair is won
    values = np.reshape(np.nan_to_num(shares.estimate), (*estimate.shape[:-1], len(names), 2))
    tallies = np.diff(values, axis=-2, prepend=0) * np.asarray(counts["pairs"])[..., None, None]
    for (k, side), word in zip(np.ndindex(len(names), 2), ["wins", "losses"] * len(names)):
        own = np.rint(tallies[..., k, side]).astype(np.int64)
        counts[f"{word}_on_{names[k]}"] = (
            xr.DataArray(counts["pairs"]).copy(data=own) if own.ndim else int(own)
        )
    changes: dict[str, Any] = {
        "counts": counts,
        "standard_error": xr.DataArray(found.standard_error).where(~no_error),
        "_doubts": found._doubts | no_error * np.uint16(Flag.NO_ERROR.value),
        "_bounds": (-1.0, 1.0),
        "_trials": estimate.copy(data=np.asarray(shares._trials)[..., [-1] * 3]),
        "_is_ratio": is_ratio,
        "_paired": True,
        "_carried": (),
    }
    return Result(**vars(found) | changes)

"""The result of a run from what its nodes end with, and a warning wherever it could mislead."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from .._utils.errors import Undefined, present
from .._utils.messages import counted, listed, warn
from ..inference.conclusion import GroupAxes, as_result, warnings
from ..inference.estimates import TestResult, named
from ..inference.result_rows import ResultRows
from ..inference.statistic import BoundStatistic
from ..kernels.means import Mean
from ..tuples.contract import Kernel
from .averaging import DualAveraging
from .programs import Ending, Findings
from .question import Question
from .result import BINNING_BOUND, GossipResult, Outcome, result_of
from .setting import Setting

_HARMLESS_BINNING = 0.02
"""The bound is far above the usual cost, so a smaller one is no cause for a warning."""
_PLAINLY = 1e-3
"""The p-value below which the sites plainly differ."""
_ROWS_A_DEVIATION = 5


def concluded(
    outcome: Outcome,
    setting: Setting,
    kernel: Kernel,
    algorithm: str | DualAveraging,
    question: Question | None,
) -> GossipResult:
    statistic = Mean(kernel) if question is None else question.statistic
    sizes = np.delete(setting.counts, list(outcome.lost), axis=1).sum(axis=1)
    facts: dict[str, object] = {
        "kernel": statistic.name,
        "algorithm": str(algorithm),
        "seed": setting.seed,
    }
    facts |= {"sizes": tuple(sizes.tolist())}
    endings, learns = outcome.endings, isinstance(algorithm, DualAveraging)
    if question is not None:
        facts |= _of_the_totals(question, present(endings), setting)
    else:
        _warn_of_blanks(outcome)
    if endings is not None:
        facts["converged"] = all(own.done for own in endings.values())
    if endings is not None and not learns:
        facts |= _errors(outcome, statistic, setting.seed)
    if question is not None and question.edges is not None:  # found bins are light, or of one value
        _warn_of_binning(present(endings), statistic.name)
    axis, models = "parameter" if learns else "statistic", question.models if question else ()
    return result_of(outcome, setting.network.labels, axis, models, **facts)


def _warn_of_blanks(outcome: Outcome) -> None:
    last = outcome.trace[-1].reshape(outcome.trace.shape[1], -1)
    if blank := int(np.isnan(last).any(axis=1).sum()) - len(outcome.lost):
        cure = "" if outcome.endings and outcome.lost else "; raise steps"
        warn(f"no pair has reached {counted(blank, 'node')}, whose estimate is NaN{cure}")


def _warn_of_binning(endings: Mapping[int, Ending], name: str) -> None:
    for numbers in (own.result_rows.numbers for own in endings.values() if own.result_rows):
        if (numbers[BINNING_BOUND] > np.fmax(numbers["standard_error"], _HARMLESS_BINNING)).any():
            return warn(
                f"so many pairs share a bin that binning may have moved {name} by up to "
                f"{numbers[BINNING_BOUND].max():.2g}, which the interval leaves out. Unless their "
                "values are equal too, use finer bins where the values lie"
            )


def _errors(outcome: Outcome, statistic: BoundStatistic, seed: int) -> dict[str, object]:
    """Those of all nodes, and of one that stands for all. Nothing if no node has any."""
    endings, last = present(outcome.endings), outcome.trace[-1]
    if unfinished := sum(not own.done for own in endings.values()):
        warn(
            f"{counted(unfinished, 'node')} had not finished after {outcome.marks[-1]:,} steps, "
            "and the errors do not allow for that; raise steps, or leave it out"
        )
    each = {k: own.result_rows for k, own in endings.items() if own.result_rows is not None}
    if not each:
        return {}
    lacking = ResultRows.undefined(np.zeros((1, len(statistic.degrees))))
    result_rows = ResultRows.joined([each.get(k, lacking) for k in range(len(last))])
    for warning in warnings(statistic, result_rows, None):
        warn(warning)
    axes, fullest = (
        GroupAxes({"node": len(last)}),
        max(each.values(), key=lambda own: own.sizes.sum()),
    )
    result = as_result(statistic, result_rows, axes, "gossip", seed, not unfinished)
    return {
        "_errors": replace(result, estimate=axes.labelled("estimate", last.copy(), statistic)),
        "_pooled": as_result(statistic, fullest, GroupAxes({}), "gossip", seed, not unfinished),
    }


def _of_the_totals(
    question: Question, endings: Mapping[int, Ending], setting: Setting
) -> dict[str, object]:
    parts = {own.findings.part: own.findings for own in endings.values() if own.findings}
    for own in parts.values():
        if own.fault:
            raise ValueError(f"some site has sent what no honest site could: {own.fault}")
    if exposed := [k for k, own in endings.items() if own.done and own.findings is None]:
        warn(
            f"too few nodes are left beside {listed(setting.network.labels[k] for k in exposed)} "
            "for masks to hide them, so they have no estimate; masked=False would give one"
        )
    sizes = tuple(np.sum([own.sizes for own in parts.values()], axis=0).tolist()) if parts else ()
    if lacking := [own for own in parts.values() if own.tests is None]:
        fact = f"{question.name} is undefined on the {' + '.join(map(str, lacking[0].sizes))} rows"
        fact += " of the nodes" + (", or a column is in one bin" if question.of_tau else "")
        fact += "" if question.epsilon is None else ", as the noise lets them be counted"
        if len(endings) == len(setting.network):
            raise Undefined(fact)
        warn(f"in a part of the network, {fact}")
    facts = {"sizes": sizes, "masked": question.masked, "epsilon": question.epsilon}
    facts |= {"_variant": "b" if "untied" in question.statistic.column_names else "a"}
    tested = [own for own in parts.values() if own.tests is not None]
    for text in dict.fromkeys(text for own in tested for text in _doubts(question.scores, own)):
        warn(text)
    if not tested:
        return dict(facts)
    tests = present(max(tested, key=lambda own: sum(own.sizes)).tests).T
    labels = {"model": question.scores}
    each = [xr.DataArray(own, labels) if len(own) > 1 else own.item() for own in tests]
    return {**facts, "heterogeneity": TestResult(*map(named, each, ("statistic", "pvalue")))}


def _doubts(scores: Sequence[str], findings: Findings) -> Iterator[str]:
    look = "With site_report, each site sees its own value"
    for name, (_, pvalue), apart in zip(scores, present(findings.tests), present(findings.apart)):
        where = f" for {name!r}" if len(scores) > 1 else ""
        if pvalue < _PLAINLY / len(scores):
            yield (
                f"the sites plainly disagree{where} (heterogeneity has the p-value {pvalue:.1g}), "
                f"as they would if one had flipped its labels. {look}"
            )
        if apart:
            yield (
                f"the values{where} of {counted(int(apart), 'site')} hardly overlap those of the "
                f"others, as if these or those were on another scale, such as per cent. {look}"
            )
    if min(findings.sizes) < _ROWS_A_DEVIATION * findings.blur:
        yield (
            f"the noise blurs a count of rows by {findings.blur:.0f}, so the interval is only a "
            "guide; use fewer bins, or a larger epsilon"
        )

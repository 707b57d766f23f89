"""`ustat run`: from flags to a result, as text and as files."""

import json
from argparse import Namespace

import pandas as pd
import xarray as xr

from .._utils.messages import positive_integer
from ..inference.result import Result
from ..statistics.hypotheses import Tested
from . import output, tables
from .calls import plan_of
from .checks import check_flags
from .digest import answer_of_digests, are_digests
from .report import MOST_ROWS_LISTED, curve_report, result_report, test_report
from .scheduler import connected
from .sources import Source, read_source


def run(arguments: Namespace) -> tuple[str, str]:
    """What to print, and any reason why --fail-below fails."""
    check_flags(arguments)
    if arguments.influence is not None:
        arguments.influence = positive_integer("--influence", arguments.influence, MOST_ROWS_LISTED)
    output.check_paths(arguments)
    with connected(arguments.scheduler):
        if are_digests(arguments.sources):
            return _reported(arguments, *answer_of_digests(arguments))
        sources = [read_source(own, arguments) for own in arguments.sources]
        plan = plan_of(arguments, sources)
        if arguments.plan:
            return json.dumps(plan.to_dict(), allow_nan=False) if arguments.json else repr(plan), ""
        return _reported(arguments, plan.run(), sources)


def _reported(arguments: Namespace, answer: object, sources: list[Source]) -> tuple[str, str]:
    match answer:
        case Result() as result:
            report = result_report(result, sources, arguments)
        case xr.Dataset() as curve:
            report = curve_report(curve, sources)
        case Tested() as tested:
            report = test_report(tested, sources)
    output.write(report, arguments)
    failure = "" if arguments.fail_below is None else _below(report.frame(), arguments.fail_below)
    return report.as_json() if arguments.json else report.text, failure


def _below(rows: pd.DataFrame, bound: float) -> str:
    if not rows["high"].notna().any():
        raise ValueError("no estimate has an interval, so --fail-below has nothing to judge")
    if (below := rows[rows["high"] < bound]).empty:
        return ""
    if len(rows) == 1:
        return f"the interval lies wholly below {bound:g}"
    which = tables.some_labels(below)
    return f"the interval lies wholly below {bound:g} in {len(below):,} of {len(rows):,}: {which}"

"""`ustat drift`."""

import json
from argparse import Namespace

import pandas as pd

from .._utils.aliases import Json
from ..io import opening
from ..io.reports import as_records, write_report
from ..io.tables.text import Spelling
from ..statistics.drift.function import drift as find_drift
from . import output, tables
from .scheduler import connected
from .sources import filters_of

_LEVEL = 0.05


def drift(arguments: Namespace) -> tuple[str, str]:
    """What to print, and any reason why --fail-above fails."""
    if (arguments.reference is None) == (arguments.second is None):
        raise ValueError(
            "give the reference as a second source, or as --reference beside --groupby"
        )
    arguments.sources = [arguments.source, *filter(None, [arguments.second])]
    output.check_paths(arguments)
    with connected(arguments.scheduler):
        spelling = vars(Spelling.of(**vars(arguments)))
        data, *other = (
            opening.open(own, filters=filters_of(arguments.where), **spelling)
            for own in arguments.sources
        )
        frame = find_drift(
            data,
            other[0] if other else arguments.reference,
            arguments.groupby or None,
            arguments.value or None,
            None if arguments.adjust == "none" else arguments.adjust,
            cluster=arguments.cluster,
            serial=arguments.serial or False,
            rng=arguments.seed,
            nan_policy=arguments.nan_policy,
            dim=arguments.dim,
        )
    facts: dict[str, Json] = {"kernel": "drift", "adjust": arguments.adjust}
    if arguments.output is not None:
        write_report(arguments.output, frame, None, facts)
    failure = "" if arguments.fail_above is None else _above(frame, arguments.fail_above)
    if arguments.json:
        return json.dumps(facts | {"rows": as_records(frame)}, allow_nan=False), failure
    return tables.of_drift(frame, arguments.adjust), failure


def _above(rows: pd.DataFrame, bound: float) -> str:
    pvalues = rows.get("pvalue_adjusted", rows["pvalue"])
    if not pvalues.notna().any():
        raise ValueError("no column could be tested, so --fail-above has nothing to judge")
    if (above := rows[(rows["effect"] > bound) & (pvalues < _LEVEL)]).empty:
        return ""
    return f"the effect is significant and above {bound:g} for {tables.some_labels(above)}"

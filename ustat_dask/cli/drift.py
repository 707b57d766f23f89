"""`ustat drift`."""

import json
from argparse import Namespace

from .._utils.aliases import Json
from ..io import opening
from ..io.reports import as_records, write_report
from ..io.tables.text import Spelling
from ..statistics.drift.function import drift as find_drift
from . import output, tables
from .run import connected
from .sources import filters_of


def drift(arguments: Namespace) -> str:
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
    if arguments.json:
        return json.dumps(facts | {"rows": as_records(frame)}, allow_nan=False)
    return tables.of_drift(frame, arguments.adjust)

"""The exact rank statistics of one source's columns."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from .._utils.errors import UnlistedLabels
from .._utils.messages import listed
from ..engine import counting
from ..engine.plan import Plan
from ..samples.sample import Part
from ..statistics import curves
from ..statistics.definition import SweepOfTable
from ..statistics.partial_auc import partial_auc
from ..statistics.rank_forms import ClassOrder, RocCurve
from ..statistics.rank_plans import Table
from ..statistics.ranks import concordance, kendall_tau
from ..statistics.splitting import checked_labels, in_own_order
from .checks import SWEPT
from .labels import is_kept, others_than, parse_labels
from .sources import Source, options_of, plan_by_flags


def plan_of_pairs(arguments: Namespace, source: Source) -> Plan:
    first, *rest = source.values
    score = source.models if source.scores else rest.pop(0)
    options = options_of(arguments, [source])
    others = {"sample_weight": source.weight, "baseline": source.baseline}
    if arguments.statistic == "kendall_tau":
        return plan_by_flags(kendall_tau, options, first, score, **others)
    event = rest[0] if rest else None
    return plan_by_flags(concordance, options, first, risk=score, event=event, **others)


def plan_of_classes(arguments: Namespace, source: Source) -> Plan:
    table, statistic = _with_classes(arguments, source)
    return table.plan(statistic)


def curve(arguments: Namespace, source: Source) -> xr.Dataset:
    rates = None if arguments.fpr is None else curves.checked_rates(arguments.fpr)
    table, statistic = _with_classes(arguments, source)
    assert isinstance(statistic, RocCurve)
    return curves.traced(table, statistic, rates, 0.95)


def _with_classes(arguments: Namespace, source: Source) -> tuple[Table, ClassOrder]:
    by, name = source.by, arguments.statistic
    assert by is not None
    flag = f"--by {by.name!r}"
    labels = None if arguments.labels is None else parse_labels(arguments.labels, by)

    def classes_of(held: np.ndarray, dtype: object) -> Sequence[Hashable]:
        classes = in_own_order(held, dtype, flag) if labels is None else labels
        if len(classes) < 2 or (name != "vus" and len(classes) > 2):
            count = "2 classes or more" if name == "vus" else "2 classes"
            holder = flag if labels is None else "--labels"
            raise ValueError(f"{name} takes {count}, but {holder} has {listed(classes)}")
        counting.check_labels(held, checked_labels(classes), flag)
        return checked_labels(classes)

    table = _table(arguments, source, None)
    statistic = _statistic(arguments, table)
    try:
        return table, table.with_classes(statistic, max(len(labels or ()), 2), classes_of)
    except UnlistedLabels:
        assert labels is not None
        kept = is_kept(by, others_than(labels, by, table.label_counts))
        statistic = statistic.of_classes(checked_labels(labels), table.label_counts)
        return _table(arguments, source, kept), statistic


def _statistic(arguments: Namespace, table: Table) -> ClassOrder:
    if arguments.max_fpr is not None and arguments.max_fpr < 1:
        return SweepOfTable(partial_auc(arguments.max_fpr), table.arguments, table.models)
    if arguments.statistic in SWEPT:
        return SweepOfTable(SWEPT[arguments.statistic], table.arguments, table.models)
    form = RocCurve if arguments.statistic == "roc_curve" else ClassOrder
    return form(arguments.statistic, table.arguments, table.models)


def _table(arguments: Namespace, source: Source, kept: xr.DataArray | None) -> Table:
    """Of the rows that are `kept`, if that is given. They keep their numbers in the source."""
    columns = {
        "y_score": source.models if source.scores else source.values[0],
        "baseline": source.baseline,
        "y_true": source.by,
        "sample_weight": source.weight,
        "kept": kept,
    }
    table = Table(columns, "y_score", options_of(arguments, [source]))
    flags = {"y_score": "--score" if source.scores else "--value", "y_true": "--by"}
    flags |= {"baseline": "--baseline", "sample_weight": "--weight", "kept": "--labels"}
    if table.sample.weights is not None:
        table.arguments.remove("sample_weight")
    fields = [
        replace(field, name=field.name.replace(argument, flags[argument], 1))
        for argument, field in zip(table.arguments, table.sample.fields)
    ]
    sample = table.sample
    if kept is not None:
        table.arguments.pop()
        mask = fields.pop()
        sample = replace(sample, by=mask, part=Part((), True, mask, (False, True), True))
    table.arguments += ["sample_weight"] * (sample.weights is not None)
    name = f"({', '.join(field.name for field in fields)})"
    table.sample = replace(sample, name=name, fields=tuple(fields))
    return table

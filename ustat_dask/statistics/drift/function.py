"""`drift`."""

import math
import os
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from ..._utils.aliases import Array, Dims, Keys, Seed, Table
from ..._utils.errors import InputError, Option, PastLimit, RefusedOption, Undefined
from ..._utils.messages import listed
from ..._utils.options import seed_of
from ...engine import counting
from ...engine.job import Job
from ...engine.omitted import omitted
from ...engine.plan import Plan
from ...engine.run import OneScheme
from ...inference.axes import apart
from ...inference.multiplicity import Adjustment, adjusted_pvalues, check_adjustment
from ...samples.labels import group_index
from ...samples.sample import Sample, check_field, with_roles
from ...samples.values import Role
from ..arguments import Options
from ..public import REASONS, public
from .comparison import ColumnDrift
from .scheme import Drift, DriftScans
from .tables import column_names, held_by, sample_of, shared_reading, with_codes_as_written

_MOST_GROUPS = 2**17


class _Groups:
    """All combinations of the keys' labels, numbered as the scheme does."""

    def __init__(self, sample: Sample, names: Sequence[Hashable], progress: bool | None) -> None:
        keys, self.held = sample.fields[len(sample.fields) - len(names) :], []
        for key in keys:
            check_field(key, "class")
            self.held.append(
                counting.distinct(counting.label_counts(sample, key, sample.omit, progress))
            )
        if (count := np.prod(list(map(len, self.held)), dtype=float)) > _MOST_GROUPS:
            raise PastLimit(f"the keys make {count:,.0f} groups; the limit is {_MOST_GROUPS:,}")
        self.places, self.index = np.zeros(1, int), None
        if keys and count:
            columns = [own.ravel() for own in np.meshgrid(*self.held, indexing="ij")]
            self.places, self.index = group_index(columns, keys, names)

    def number_of(self, label: object) -> int | None:
        if self.index is None or not (pd.api.types.is_scalar(label) or isinstance(label, tuple)):
            return None
        hits = np.zeros(len(self.index), bool)
        with suppress(KeyError, TypeError, pd.errors.InvalidIndexError):
            hits[self.index.get_loc(label)] = True
        if not hits.any() and isinstance(label, str):  # as it is typed in a shell
            spelt = self.index.to_frame().astype(str).agg(",".join, axis=1).to_numpy()
            hits = (spelt == label) | (spelt == f"{label}.0")
        return int(np.flatnonzero(hits[self.places])[0]) if hits.sum() == 1 else None


def _check_is_a_table(reference: object, groups: _Groups) -> None:
    if isinstance(reference, str) and (groups.index is None or "://" in reference):
        return
    if isinstance(reference, str) and os.path.exists(os.path.expanduser(reference)):
        return
    if reference is None or pd.api.types.is_scalar(reference) or isinstance(reference, tuple):
        if groups.index is None:
            raise InputError(
                f"the reference {reference!r} is no table; a group's label needs ",
                Option("groupby"),
            )
        raise ValueError(
            f"the reference {reference!r} is not one of the groups {listed(groups.index)}"
        )


def _lone_columns(
    wanted: Sequence[str], in_data: Collection[str], in_reference: Collection[str]
) -> dict[str, ColumnDrift]:
    """The rows of the columns that only one table has. Such a change needs no test."""
    lone, nan = {}, math.nan
    for name in wanted:
        if name not in in_data and name not in in_reference:
            raise ValueError(f"neither data nor the reference has a column {name!r}")
        if name not in in_data:
            lone[name] = ColumnDrift(1.0, 0.0, 1.0, nan, 0, "", "only in the reference")
        elif name not in in_reference:
            lone[name] = ColumnDrift(1.0, 0.0, nan, 1.0, 0, "", "not in the reference")
    if len(lone) == len(wanted):
        raise ValueError(f"data and the reference share none of the columns {listed(wanted)}")
    return lone


def _as_frame(
    found: dict[int, list[ColumnDrift]], groups: _Groups, names: Sequence[str]
) -> pd.DataFrame:
    numbers = sorted(found, key=groups.places.__getitem__)
    frame = pd.DataFrame([row for number in numbers for row in found[number]])
    if groups.index is None:
        return frame.set_axis(pd.Index(names, name="column"))
    labels = groups.index[groups.places[numbers].repeat(len(names))]
    levels = [labels.get_level_values(level) for level in range(labels.nlevels)]
    titles = apart(labels.names, ["column", "pvalue_adjusted", *frame.columns])
    columns = list(names) * len(numbers)
    return frame.set_axis(pd.MultiIndex.from_arrays([*levels, columns], names=[*titles, "column"]))


@public(
    sample_weight=REASONS["no weighted form"],
    baseline=REASONS["no scores"],
    within=REASONS["no estimate"],
    between=REASONS["not derived"],
    influence=REASONS["no estimate"],
    preserve_dims="it compares the columns of tables; make the cells a key of groupby",
)
def drift(
    data: Table,
    reference: Table | Hashable,
    groupby: Keys | None = None,
    columns: Sequence[str] | None = None,
    adjust: Adjustment = "holm",
    *,
    cluster: Array | None = None,
    serial: bool = False,
    rng: Seed = 0,
    nan_policy: str = "raise",
    dim: Dims = None,
    progress: bool | None = None,
) -> Plan[pd.DataFrame]:
    """Which columns of a table differ from a reference, and by how much. It takes two scans.

    Numbers, dates, text, categories and vectors are all compared, and so is the share missing.

    Parameters
    ----------
    data : table or path
        As for `ustat`.
    reference : table, path or label
        A table; or, beside `groupby`, the label of one group. A column that only one of two tables
        has gets the effect 1.
    groupby : name or array, or several, optional
        Each group is compared with the reference.
    columns : list of str, optional
        By default all but those that `groupby` and `cluster` name.
    adjust : {"holm", "bonferroni", "fdr", None}, default "holm"
        How `pvalue_adjusted` allows for all the p-values in the frame.
    cluster, serial, dim, progress
        As for `ustat`. With two tables, `cluster` names a column that both have.
    rng : int or numpy.random.Generator, default 0
        It picks the rows that set the bins, and so moves a result only a little.
    nan_policy : {"raise", "omit"}, default "raise"
        For a missing key or id. A gap in a column is never an error.

    Returns
    -------
    DataFrame
        Indexed by any groups and "column". `effect` runs from 0, for no change, to 1. For numbers
        it is Kolmogorov and Smirnov's distance, and for categories the share of rows that would
        have to change; or it is the change in the share missing, if that is larger. The frame also
        has `pvalue`, `pvalue_adjusted`, the shares `missing` and `missing_reference`, the group's
        rows `n`, the column's `kind`, and a `note`. For numbers and dates, `outside` is the share
        beyond the reference's range, and `pvalue_outside` its test.

    Examples
    --------
    >>> before = {"age": np.arange(100), "town": ["a", "b"] * 50}
    >>> after = {"age": np.arange(100), "town": ["a", "c"] * 50}
    >>> ud.drift(after, before).effect.to_dict()
    {'age': 0.0, 'town': 0.5}
    """
    options = replace(Options.of(locals()), data=None)
    options.check_time([dim])
    options.refuse_crossed("the distribution of its statistic under them has not been derived")
    if options.times is not None:
        raise RefusedOption(
            "drift takes no times as ", Option("serial"), ": it lets one table follow the other, "
            "so sort the rows, and pass ", Option("serial", True),
        )  # fmt: skip
    check_adjustment(adjust)
    wanted = column_names(data, columns, options)
    names = held_by(data, wanted) or wanted
    sample, keys = sample_of(data, names, options, "data")
    samples, groups = [sample], _Groups(sample, keys, progress)
    if (number := groups.number_of(reference)) is None:
        _check_is_a_table(reference, groups)
        table = cast(Table, reference)
        if cluster is not None and not isinstance(cluster, str):
            raise TypeError("with two tables, cluster must name a column that both have")
        if columns is None:
            others = column_names(table, None, options)
            shared = set(held_by(data, others))
            wanted += [name for name in others if name not in shared]
        lone = _lone_columns(wanted, names, held_by(table, wanted))
        fields = [own for f, own in enumerate(sample.fields) if not set(names[f:][:1]) & set(lone)]
        names, of_reference = (
            [name for name in names if name not in lone],
            replace(options, groupby=None),
        )
        samples = [
            replace(sample, fields=tuple(fields)),
            sample_of(table, names, of_reference, "reference")[0],
        ]
    else:
        lone = _lone_columns(wanted, names, names)
    samples = with_codes_as_written(samples, len(names))
    readings = [shared_reading([own.fields[f] for own in samples]) for f in range(len(names))]
    roles = [own.role for own in readings]
    of_keys: list[Role] = ["class"] * len(keys)
    samples = [with_roles(own, [*roles, *of_keys][: len(own.fields)]) for own in samples]
    job = Job(Drift(readings, groups.held, number), samples, seed_of(rng), progress)
    job = job.tagged("position") if serial and keys else job.dependent(serial)
    run = OneScheme(job, DriftScans)

    def solve() -> tuple[pd.DataFrame, list[str]]:
        if not (found := job.run(DriftScans(run.counted))):
            raise Undefined("drift needs rows in the reference, and in at least one other group")
        lost = omitted(job, sum(run.counted.sizes))
        for group, rows in found.items():
            by_name = dict(zip(names, rows))
            found[group] = [by_name.get(own) or lone[own]._replace(n=rows[0].n) for own in wanted]
        frame = _as_frame(found, groups, wanted)
        frame.insert(2, "pvalue_adjusted", adjusted_pvalues(frame["pvalue"].to_numpy(), adjust))
        if lost.rows:
            frame = frame.assign(omitted=lost.description)
        return frame, lost.warnings(job.samples)

    return Plan(run, solve)

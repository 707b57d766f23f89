"""The plans of the rank statistics: their arguments as one table, and its classes."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from .._utils.errors import InputError, Option, Undefined
from .._utils.messages import listed, positive_number
from .._utils.options import omits, seed_of
from ..designs.exact.base import exact_of
from ..designs.options import Auto, Binned, Complete, Design, as_design
from ..designs.policy import Policy
from ..engine import counting
from ..engine.plan import Plan
from ..inference.moments import MOST_COMPARED
from ..inference.result import Result
from ..inference.statistic import BoundStatistic
from ..samples.sample import Part, check_field
from ..samples.values import plain_label
from .arguments import Options
from .keys import lists_arrays, name_of, several
from .one_table import check_given, check_models, named_fields
from .parser import one_sample
from .plans import planned
from .rank_forms import ClassOrder
from .scorers import scores_are_turned
from .splitting import in_own_order

_SURELY_FEW_ROWS = 10**8
_OF_SCORES = "; the labels come first, the scores second, and vus ranks more classes"
_OfClasses = TypeVar("_OfClasses", bound=ClassOrder)

ClassesOf = Callable[[np.ndarray, Any], Sequence[Hashable]]
"""From the distinct labels and their dtype."""


class SomeLabels(NamedTuple):
    """A column of labels of which only some count. The other rows keep their numbers."""

    column: xr.DataArray
    labels: Sequence[Hashable]
    kept: xr.DataArray
    """Whether each row counts."""


class ScoreTable:
    """The arguments of a rank statistic, as one sample."""

    def __init__(
        self,
        columns: Mapping[str, object],
        scores: str,
        options: Options,
        numeric: Collection[str] = (),
    ) -> None:
        """`scores` names any argument that may be several, and `numeric` the others of numbers."""
        options.check_time([options.dim])
        self._design, self._tolerance = _checked_design(options.design), options.tolerance
        if options.tolerance is not None:
            self._tolerance = positive_number("tolerance", options.tolerance)
        given = {name: column for name, column in columns.items() if column is not None}
        self._some = next((own for own in given.values() if isinstance(own, SomeLabels)), None)
        given |= {name: own.column for name, own in given.items() if isinstance(own, SomeLabels)}
        columns, self.options = options.resolved(
            given, [scores, "baseline", "sample_weight", *numeric]
        )
        if names := getattr(getattr(columns.get("time"), "dtype", None), "names", None):
            raise TypeError(
                f"time is a structured array with the fields {listed(names)}; pass its time "
                f"field, and its event field as event=, as in concordance(y[{names[-1]!r}], "
                f"risk=..., event=y[{names[0]!r}])"
            )
        _check_named(columns.get(scores), scores)
        by_model = several(columns.get(scores), scores) or {}
        self.models, self.score_name = list(by_model), name_of(columns.get(scores))
        check_models(scores, len(by_model))
        fields, self.arguments = [], list[str]()
        weights = columns.pop("sample_weight", None)
        for argument, column in columns.items():
            own = named_fields(argument, column, by_model if argument == scores else {})
            fields += own
            self.arguments += [argument] * len(own)
        self.arguments += ["sample_weight"] * (weights is not None)
        self.arguments += ["between"] * (self.options.between is not None)
        fields += [] if self._some is None else [("the labels", self._some.kept)]
        self.sample = sample = one_sample(fields, self.options, weights=weights)
        if self._some is not None:
            *own_fields, kept = sample.fields
            part = Part((), True, kept, (False, True), True)
            self.sample = replace(sample, fields=tuple(own_fields), by=kept, part=part)

    def check_rows(self, statistic: BoundStatistic) -> None:
        """Refuse too many rows before any is read. Which are missing takes a pass to tell."""
        if (
            self.sample.length > _SURELY_FEW_ROWS
            and not self.sample.is_keyed
            and not self.is_binned(statistic)
            and (exact := exact_of(statistic.bind([self.sample])[0])) is not None
        ):
            exact.check_rows(statistic, self.sample.length)

    def with_classes(
        self, statistic: _OfClasses, least: int, classes_of: ClassesOf, named: bool = True
    ) -> _OfClasses:
        """Every group has the classes of the whole table, which are `least` or more."""
        self.check_rows(statistic.of_classes(range(least)))
        field = self.sample.fields[self.arguments.index(statistic.labelled)]
        check_field(field, "class")
        omit, progress = omits(self.options.nan_policy), self.options.progress
        counts = counting.label_counts(self.sample, field, omit, progress)
        held = counting.distinct(counts)
        if self._some is not None:
            held = held[np.isin(held, np.array(self._some.labels))]
        classes = classes_of(held, field.dtypes[0])
        turned = scores_are_turned(classes, named)
        return statistic.of_classes(classes, counts).replaced(turned=turned)

    def with_two_classes(self, statistic: _OfClasses, pos_label: Hashable) -> _OfClasses:
        classes_of = partial(two_classes, statistic.name, statistic.labelled, pos_label)
        return self.with_classes(statistic, 2, classes_of, pos_label is not None)

    def plan(self, statistic: BoundStatistic) -> Plan[Result]:
        self.check_rows(statistic)
        own, binned = self.options, self.is_binned(statistic)
        policy = Policy(Binned() if binned else Complete(), None, self._tolerance)
        seeded = own.rng is not None or not binned
        seed = seed_of(own.rng) if binned or own.rng is not None else 0
        return planned(statistic, [self.sample], own, policy, seed, seeded)

    def is_binned(self, statistic: BoundStatistic) -> bool:
        """A tolerance chooses it wherever it applies; elsewhere the exact value meets that."""
        if self._design is not None:
            return isinstance(self._design, Binned)
        if self._tolerance is None or self.sample.is_keyed:
            return False
        return (exact := exact_of(statistic)) is not None and exact.can_bin


def _checked_design(given: Design | str | None) -> Design | None:
    design = None if given is None else as_design(given)
    if design is None or isinstance(design, Auto):
        return None
    if not isinstance(design, Complete | Binned):
        raise InputError(
            "a rank statistic of a table takes every pair, by ", Option("design", "complete"),
            f" or 'binned', not {design.name!r}; ustat_dask.ustat draws tuples",
        )  # fmt: skip
    return design


def _check_named(given: Any, scores: str) -> None:
    if not lists_arrays(given) or not 1 < len(given) <= MOST_COMPARED:
        return
    if all(np.ndim(own) == 1 for own in given) and len(given[0]) > len(given):
        raise TypeError(
            f"{scores} is a list of {len(given)} arrays; to compare scores, name them in a "
            "mapping, as in {'old': ..., 'new': ...}"
        )


def scored(
    y_true: object, y_score: object, weights: object, baseline: object, options: Options
) -> ScoreTable:
    columns = {"y_score": y_score, "baseline": baseline, "y_true": y_true, "sample_weight": weights}
    check_given(y_true=y_true, y_score=y_score)
    return ScoreTable(columns, "y_score", options)


def check_classes(labels: Sequence[Hashable], argument: str) -> None:
    if len(labels) < 2:
        held = f"only one class, {labels[0]!r}" if len(labels) else "no class"
        raise Undefined(f"{argument} holds {held}, so the statistic is undefined")


def two_classes(
    name: str, argument: str, pos_label: Hashable, held: np.ndarray, dtype: object
) -> list[Hashable]:
    labels = list(held) if held.dtype.kind in "mM" else held.tolist()
    check_classes(labels, argument)
    if len(labels) > 2:
        raise ValueError(
            f"{argument} holds {len(labels):,} classes ({listed(labels)}), but {name} "
            "takes two" + (_OF_SCORES if argument == "y_true" else "")
        )
    if pos_label is None:
        if labels in ([0, 1], [-1, 1]):
            return labels
        if getattr(dtype, "ordered", False):
            return in_own_order(held, dtype, argument)
        raise ValueError(f"{argument} holds {listed(labels)}; name the positive one with pos_label")
    if (pos_label := plain_label(pos_label)) not in labels:
        raise ValueError(f"pos_label is {pos_label!r}, but {argument} holds {listed(labels)}")
    return labels if labels[1] == pos_label else labels[::-1]

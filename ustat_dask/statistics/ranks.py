"""Exact rank statistics of a table's columns, with their standard errors."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._utils.aliases import Array, Dims
from .._utils.errors import Undefined
from .._utils.messages import listed
from .._utils.options import omits
from ..designs.options import Complete
from ..designs.policy import Policy
from ..designs.sorted.scheme import check_rows
from ..engine import counting
from ..engine.grid_plan import GridPlan
from ..engine.job import Job
from ..engine.plan import Plan
from ..inference.result import Result
from ..samples.fields import as_fields
from ..samples.grid import Grid, as_grid, flattened, preserved
from ..samples.sample import Sample, check_field, last_as_ids, title
from ..samples.tags import as_ids
from ..samples.values import plain_label
from .arguments import Options
from .rank_forms import ClassOrder, Concordance, OfTable, TauA, TauB
from .splitting import checked_labels, in_own_order

_SURELY_FEW_ROWS = 10**8

ClassesOf = Callable[[np.ndarray | None, Any], Sequence[Hashable]]
"""From the distinct labels and their dtype. Without the labels, the fewest that there could be."""


def auc(
    y_true: Array,
    y_score: Array,
    *,
    pos_label: Hashable = None,
    sample_weight: Array | None = None,
    baseline: Array | None = None,
    cluster: Array | None = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Result:
    """The area under the ROC curve, exactly, with DeLong's standard error. Ties count 1/2.

    Parameters
    ----------
    y_true : array
        The class of each row: one of two labels.
    y_score : array
        The score of each row. The AUC is the chance that a positive scores above a negative.
    pos_label : hashable, optional
        The class that should score higher. It is inferred for booleans, 0/1 and -1/1, and is the
        higher of two ordered categories.
    sample_weight : array, optional
        Sampling weights. Their scale does not matter.
    baseline : array, optional
        Other scores of the same rows. The result is then the paired difference, `y_score` minus
        `baseline`, and its `test(0)` is DeLong's test.
    cluster : array, optional
        An id for each row, of any type. Rows that share one may depend on each other, as the
        clicks of one user do. It changes only the error.
    serial : bool, default False
        The rows are in time order, and may be autocorrelated. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The exact value with its standard error.

    Examples
    --------
    >>> ill, marker = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8]
    >>> result = ud.auc(ill, marker)
    >>> print(f"{result:.2f} +- {result.standard_error:.2f}")
    0.75 +- 0.20

    Two rows of one patient tell less than two patients do:

    >>> result = ud.auc(ill, marker, cluster=["a", "a", "b", "b", "c", "c", "d", "d"])
    >>> print(f"{result:.2f} +- {result.standard_error:.2f}")
    0.75 +- 0.35
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    return plan_auc(y_true, y_score, pos_label, sample_weight, baseline, options).run()


def vus(
    y_true: Array,
    y_score: Array,
    *,
    labels: Sequence[Hashable] | None = None,
    baseline: Array | None = None,
    cluster: Array | None = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Result:
    """The volume under the ROC surface: the chance that one row per class is ranked in order.

    Ties are broken at random, so a constant score gets 1/K! for K classes.

    Parameters
    ----------
    y_true, y_score : array
        The class and the score of each row.
    labels : sequence, optional
        The classes, lowest first. Numbers, booleans and ordered categoricals need none.
    baseline : array, optional
        Other scores of the same rows. The result is then `y_score` minus `baseline`.
    cluster : array, optional
        An id for each row, of any type. Rows that share one may depend on each other, as the
        clicks of one user do. It changes only the error.
    serial : bool, default False
        The rows are in time order, and may be autocorrelated. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The exact value with its standard error.

    Examples
    --------
    >>> ud.vus([0, 0, 1, 1, 2, 2], [1, 3, 2, 4, 5, 6]).estimate
    0.75
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    return plan_vus(y_true, y_score, labels, baseline, options).run()


def kendall_tau(
    x: Array,
    y: Array,
    *,
    variant: str = "b",
    cluster: Array | None = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Result:
    """Kendall's tau, exactly: the share of pairs that x and y order alike, less those they do not.

    Parameters
    ----------
    x, y : array
        Two values for each row.
    variant : {"b", "a"}, default "b"
        "b" corrects for ties, as SciPy does. "a" divides by all pairs.
    cluster : array, optional
        An id for each row, of any type. Rows that share one may depend on each other, as the
        clicks of one user do. It changes only the error.
    serial : bool, default False
        The rows are in time order, and may be autocorrelated. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The exact value with its standard error.

    Examples
    --------
    >>> ud.kendall_tau([1, 2, 3, 4, 5], [1, 3, 2, 4, 5]).estimate
    0.8
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    return plan_kendall_tau(x, y, variant, options).run()


def concordance(
    time: Array,
    *,
    risk: Array,
    event: Array | None = None,
    baseline: Array | None = None,
    cluster: Array | None = None,
    serial: bool = False,
    influence: bool = False,
    nan_policy: str = "raise",
    dim: Dims = None,
    preserve_dims: Dims = (),
    progress: bool | None = None,
) -> Result:
    """Harrell's C, exactly: the share of comparable pairs whose earlier event has the higher risk.

    Parameters
    ----------
    time : array
        When each row had its event, or was last seen without it.
    risk : array
        The predicted risk: higher for an earlier event.
    event : array, optional
        True or 1 where the event was seen, and false or 0 where the time is censored. By default
        none is. An event precedes a censoring at the same time.
    baseline : array, optional
        Other risks of the same rows. The result is then `risk` minus `baseline`.
    cluster : array, optional
        An id for each row, of any type. Rows that share one may depend on each other, as the
        clicks of one user do. It changes only the error.
    serial : bool, default False
        The rows are in time order, and may be autocorrelated. It changes only the error.
    influence : bool, default False
        Keep each row's influence value as `Result.influence`.
    nan_policy, dim, preserve_dims, progress
        As for `ustat`.

    Returns
    -------
    Result
        The exact value with its standard error.

    Examples
    --------
    >>> ud.concordance([2, 4, 6, 8], risk=[0.9, 0.4, 0.5, 0.1], event=[1, 1, 0, 1]).estimate
    0.8
    """
    options = Options(
        cluster=cluster,
        serial=serial,
        influence=influence,
        nan_policy=nan_policy,
        dim=dim,
        preserve_dims=preserve_dims,
        progress=progress,
    )
    return plan_concordance(time, risk, event, baseline, options).run()


def plan_auc(
    y_true: Any, y_score: Any, pos_label: Any, weights: Any, baseline: Any, options: Options
) -> Plan:
    def classes_of(held: np.ndarray | None, dtype: Any) -> Sequence[Hashable]:
        return [0, 1] if held is None else _two_classes(held, dtype, pos_label)

    columns = {"y_score": y_score, **_given(baseline=baseline), "y_true": y_true}
    return _plan_classes("auc", classes_of, columns | _given(sample_weight=weights), options)


def plan_vus(y_true: Any, y_score: Any, labels: Any, baseline: Any, options: Options) -> Plan:
    def classes_of(held: np.ndarray | None, dtype: Any) -> Sequence[Hashable]:
        if held is None:
            return [0, 1] if labels is None else checked_labels(labels)
        classes = checked_labels(in_own_order(held, dtype, "y_true") if labels is None else labels)
        counting.check_labels(held, classes, "y_true")
        _check_classes(classes)
        return classes

    columns = {"y_score": y_score, **_given(baseline=baseline), "y_true": y_true}
    return _plan_classes("vus", classes_of, columns, options)


def plan_kendall_tau(x: Any, y: Any, variant: str, options: Options) -> Plan:
    if variant not in ("a", "b"):
        raise ValueError(f"variant must be 'a' or 'b', not {variant!r}")
    kind, columns = TauA if variant == "a" else TauB, {"x": x, "y": y}
    return _Table(columns, options).plan(kind("kendall_tau", list(columns)))


def plan_concordance(time: Any, risk: Any, event: Any, baseline: Any, options: Options) -> Plan:
    if names := getattr(getattr(time, "dtype", None), "names", None):
        raise TypeError(
            f"time is a structured array with the fields {listed(names)}; pass its time field, "
            f"and its event field as event=, as in concordance(y[{names[-1]!r}], risk=..., "
            f"event=y[{names[0]!r}])"
        )
    columns = {"time": time, "risk": risk, **_given(baseline=baseline, event=event)}
    return _Table(columns, options).plan(Concordance("concordance", list(columns)))


def _given(**columns: Any) -> dict[str, Any]:
    return {name: column for name, column in columns.items() if column is not None}


def _plan_classes(
    name: str, classes_of: ClassesOf, columns: dict[str, Any], options: Options
) -> Plan:
    table, arguments = _Table(columns, options), list(columns)
    table.check_rows(ClassOrder(name, arguments).of_classes(classes_of(None, None)))
    classes = classes_of(*table.labels(arguments.index("y_true")))
    return table.plan(ClassOrder(name, arguments).of_classes(classes))


class _Table:
    """The arguments of a rank statistic, as one sample or as a grid of them."""

    def __init__(self, columns: dict[str, Any], options: Options) -> None:
        options.check_time([options.dim])
        columns = columns | _given(cluster=as_ids(options.cluster))
        self._items, self._options = list(columns.values()), options
        self._names = [
            key if title(item) == f" ({key!r})" else key + title(item)
            for key, item in columns.items()
        ]
        self._rows: Sample | Grid
        if dims := preserved(options.preserve_dims):
            self._rows = as_grid([self._items], [self._names], [options.dim], dims)
        else:
            sample = _sample(self._items, self._names, options, options.cluster is not None)
            (self._rows,) = counting.measured([sample], options.progress)

    def check_rows(self, statistic: OfTable) -> None:
        """Refuse too many rows before any is read. Which are missing takes a pass to tell."""
        if isinstance(self._rows, Sample):
            rows = sum(self._rows.fields[0].chunks or ())
            if rows > _SURELY_FEW_ROWS:
                check_rows(statistic, statistic.bind([self._rows])[0].exact(), rows)

    def labels(self, f: int) -> tuple[np.ndarray, Any]:
        """The distinct values of field f, and their dtype. Every cell has those of its grid."""
        omit, progress = omits(self._options.nan_policy), self._options.progress
        if isinstance(self._rows, Sample):
            sample, field = self._rows, self._rows.fields[f]
            check_field(field, "class")
        else:
            flat = flattened(self._items[f], self._names[f])
            sample = _sample([flat], [self._names[f]], self._options.of_a_cell(), False)
            (sample,) = counting.measured([sample], progress)
            (field,) = sample.fields
            if field.lazy:  # the cells read other chunks, so only a second count shows a change
                counting.label_counts(sample, field, omit, progress)
        counts = counting.label_counts(sample, field, omit, progress)
        return counting.distinct(counts), field.dtypes[0]

    def plan(self, statistic: OfTable) -> Plan:
        options = self._options
        self.check_rows(statistic)
        if isinstance(self._rows, Sample):
            return _plan_sample(statistic, self._rows, options)
        plan_of = partial(_plan_cell, statistic, self._names, options.of_a_cell())
        return GridPlan(self._rows, plan_of, options.progress, options.influence)


def _sample(items: Sequence[Any], names: Sequence[str], options: Options, has_ids: bool) -> Sample:
    name = f"({', '.join(names)})"
    fields = tuple(as_fields(items, names, options.dim, name))
    sample = Sample(name, fields, True, omits(options.nan_policy))
    return last_as_ids(sample) if has_ids else sample


def _plan_sample(statistic: OfTable, sample: Sample, options: Options) -> Plan:
    job = options.tagged(Job(statistic, [sample], 0, options.progress))
    return Plan(job, Policy(Complete(), None, None), influence=options.influence)


def _plan_cell(
    statistic: OfTable, names: Sequence[str], options: Options, arrays: Sequence[Any]
) -> Plan:
    has_ids = len(arrays) > len(statistic.arguments)
    return _plan_sample(statistic, _sample(arrays, names, options, has_ids), options)


def _check_classes(labels: Sequence[Any]) -> None:
    if len(labels) < 2:
        held = f"only one class, {labels[0]!r}" if len(labels) else "no class"
        raise Undefined(f"y_true holds {held}, so the statistic is undefined")


def _two_classes(held: np.ndarray, dtype: Any, pos_label: Any) -> list[Any]:
    labels = list(held) if held.dtype.kind in "mM" else held.tolist()
    _check_classes(labels)
    if len(labels) > 2:
        raise ValueError(
            f"y_true holds {len(labels):,} classes ({listed(labels)}), but auc takes two; "
            "the labels come first, the scores second, and vus ranks more classes"
        )
    if pos_label is None:
        if labels in ([0, 1], [-1, 1]):
            return labels
        if getattr(dtype, "ordered", False):
            return in_own_order(held, dtype, "y_true")
        raise ValueError(f"y_true holds {listed(labels)}; name the positive one with pos_label")
    if (pos_label := plain_label(pos_label)) not in labels:
        raise ValueError(f"pos_label is {pos_label!r}, but y_true holds {listed(labels)}")
    return labels if labels[1] == pos_label else labels[::-1]

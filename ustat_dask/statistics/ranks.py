"""Exact rank statistics of a table's columns, with their standard errors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._utils.errors import Undefined
from .._utils.messages import listed
from .._utils.options import omits
from ..designs.options import Complete
from ..designs.policy import Policy
from ..designs.sorting import check_rows
from ..engine import counting
from ..engine.grid_plan import GridPlan
from ..engine.job import Job
from ..engine.plan import Plan
from ..inference.result import Result
from ..kernels.contract import Kernel
from ..kernels.metrics import Agreement, ClassOrder
from ..samples.fields import as_fields
from ..samples.grid import as_grid, flattened, preserved
from ..samples.sample import Sample, check_field, title
from ..samples.values import plain_label
from .arguments import Options
from .splitting import checked_labels, in_own_order

_SURELY_FEW_ROWS = 10**8

KernelOf = Callable[[np.ndarray | None, Any], Kernel]
"""From the distinct labels and their dtype. Without the labels, the cheapest that it could be."""


def auc(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    baseline: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Result:
    """The area under the ROC curve, exactly, with DeLong's standard error. Ties count 1/2.

    Parameters
    ----------
    pos_label : the class that should score higher. It is inferred for booleans, 0/1 and -1/1,
        and is the higher of two ordered categories.
    sample_weight : sampling weights; their scale does not matter.
    baseline : other scores of the same rows. The result is then the paired difference, `y_score`
        minus `baseline`, and its `test(0)` is DeLong's test.
    """
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
    )
    return plan_auc(y_true, y_score, pos_label, sample_weight, baseline, options).run()


def vus(
    y_true: Any,
    y_score: Any,
    *,
    labels: Sequence[Any] | None = None,
    baseline: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Result:
    """The volume under the ROC surface: the chance that one row per class is ranked in order.

    `labels` lists the classes, lowest first; numbers, booleans and ordered categoricals need
    none. Ties are broken at random, so a constant score gets 1/K!. `baseline` is as in `auc`.
    """
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
    )
    return plan_vus(y_true, y_score, labels, baseline, options).run()


def kendall_tau(
    x: Any,
    y: Any,
    *,
    variant: str = "b",
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Result:
    """Kendall's tau, exactly. Variant 'b' corrects for ties; 'a' divides by all pairs."""
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
    )
    return plan_kendall_tau(x, y, variant, options).run()


def concordance(
    time: Any,
    *,
    risk: Any,
    event: Any = None,
    baseline: Any = None,
    nan_policy: str = "raise",
    dim: Any = None,
    preserve_dims: Any = (),
    progress: bool | None = None,
) -> Result:
    """Harrell's C, exactly: the share of comparable pairs whose earlier event has the higher risk.

    `event` is true or 1 where the event was seen, and false or 0 where the time is censored; by
    default none is. An event precedes a censoring at the same time. `baseline` is as in `auc`.
    """
    options = Options(
        nan_policy=nan_policy, dim=dim, preserve_dims=preserve_dims, progress=progress
    )
    return plan_concordance(time, risk, event, baseline, options).run()


def plan_auc(
    y_true: Any, y_score: Any, pos_label: Any, weights: Any, baseline: Any, options: Options
) -> Plan:
    def kernel_of(held: np.ndarray | None, dtype: Any) -> Kernel:
        classes = [0, 1] if held is None else _two_classes(held, dtype, pos_label)
        return ClassOrder("auc", classes, baseline is not None, weights is not None)

    columns = {"y_score": y_score, "baseline": baseline, "y_true": y_true, "sample_weight": weights}
    return _plan(kernel_of, columns, ("baseline", "sample_weight"), options)


def plan_vus(y_true: Any, y_score: Any, labels: Any, baseline: Any, options: Options) -> Plan:
    def kernel_of(held: np.ndarray | None, dtype: Any) -> Kernel:
        if held is None:
            known = [0, 1] if labels is None else checked_labels(labels)
            return ClassOrder("vus", known, baseline is not None, False)
        classes = checked_labels(in_own_order(held, dtype, "y_true") if labels is None else labels)
        counting.check_labels(held, classes, "y_true")
        _check_classes(classes)
        return ClassOrder("vus", classes, baseline is not None, False)

    columns = {"y_score": y_score, "baseline": baseline, "y_true": y_true}
    return _plan(kernel_of, columns, ("baseline",), options)


def plan_kendall_tau(x: Any, y: Any, variant: str, options: Options) -> Plan:
    if variant not in ("a", "b"):
        raise ValueError(f"variant must be 'a' or 'b', not {variant!r}")
    kernel = Agreement("kendall_tau", "tau-a" if variant == "a" else "tau-b")
    return _plan(kernel, {"x": x, "y": y}, (), options)


def plan_concordance(time: Any, risk: Any, event: Any, baseline: Any, options: Options) -> Plan:
    if names := getattr(getattr(time, "dtype", None), "names", None):
        raise TypeError(
            f"time is a structured array with the fields {listed(names)}; pass its time field, "
            f"and its event field as event=, as in concordance(y[{names[-1]!r}], risk=..., "
            f"event=y[{names[0]!r}])"
        )
    kernel = Agreement("concordance", "concordance", baseline is not None, event is not None)
    columns = {"time": time, "risk": risk, "baseline": baseline, "event": event}
    return _plan(kernel, columns, ("baseline", "event"), options)


def _plan(
    kernel: Kernel | KernelOf,
    columns: dict[str, Any],
    optional: Sequence[str],
    options: Options,
) -> Plan:
    dim, progress = options.dim, options.progress
    columns = {
        key: item for key, item in columns.items() if item is not None or key not in optional
    }
    names = [
        key if title(item) == f" ({key!r})" else key + title(item) for key, item in columns.items()
    ]
    items, omit, dims = (
        list(columns.values()),
        omits(options.nan_policy),
        preserved(options.preserve_dims),
    )
    grid = as_grid([items], [names], [dim], dims) if dims else None
    if grid is None:
        (table,) = counting.measured([_table(items, names, dim, omit)], progress)
        _check_rows(kernel if isinstance(kernel, Kernel) else kernel(None, None), table)
    if not isinstance(kernel, Kernel):
        f = list(columns).index("y_true")
        if grid is None:
            labels, field = table, table.fields[f]
            check_field(field, "class")
        else:  # every cell has the classes of the whole grid
            flat = flattened(items[f], names[f])
            (labels,) = counting.measured([_table([flat], [names[f]], None, omit)], progress)
            (field,) = labels.fields
            if field.lazy:  # the cells read other chunks, so only a second count shows a change
                counting.label_counts(labels, field, omit, progress)
        held = counting.distinct(counting.label_counts(labels, field, omit, progress))
        kernel = kernel(held, field.dtypes[0])
    if grid is None:
        return _plan_table(kernel, table, progress)
    return GridPlan(grid, partial(_plan_cell, kernel, names, omit), progress)


def _table(items: Sequence[Any], names: Sequence[str], dim: Any, omit: bool) -> Sample:
    name = f"({', '.join(names)})"
    return Sample(name, tuple(as_fields(items, names, dim, name)), True, omit)


def _check_rows(kernel: Kernel, table: Sample) -> None:
    """Refuse too many rows before any is read. Which of them are missing takes a pass to tell."""
    rows = sum(table.fields[0].chunks or ())
    if rows > _SURELY_FEW_ROWS and (algorithm := kernel.bind([table])[0].exact()) is not None:
        check_rows(algorithm, kernel.name, rows)


def _plan_table(kernel: Kernel, table: Sample, progress: bool | None) -> Plan:
    return Plan(Job(kernel, [table], 0, progress), Policy(Complete(), None, None))


def _plan_cell(kernel: Kernel, names: Sequence[str], omit: bool, arrays: Sequence[Any]) -> Plan:
    return _plan_table(kernel, _table(arrays, names, None, omit), False)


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
